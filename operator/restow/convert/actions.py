"""What each kind of rule does to a value.

An action need not be reversible: whatever the way back does not give is kept in an annotation.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Final

from restow.convert.rules import Rule
from restow.convert.scalars import UNREADABLE, as_text, holds, parse_number, parser_for
from restow.model.schema import Schema

ABSENT: Final = object()


@dataclass(slots=True)
class Unfit:
    """Stands where a value would go if the target could hold it.

    It tells a field that the client left empty from one that it set to something inconvertible.
    The annotation stores it by this field's name.
    """

    unfit: Any


# Takes a value, and a list to which it adds every Unfit that it makes. It never changes the value.
Convert = Callable[[Any, list[Unfit]], Any]


def unfit(value: Any, made: list[Unfit]) -> Unfit:
    made.append(marker := Unfit(value))
    return marker


def unchanged(value: Any, _: list[Unfit]) -> Any:
    return value


def split(rule: Rule, targets: list[Schema]) -> Convert:
    """Gives a list with one value for each target."""
    separator, count = rule.separator, len(targets)
    typed = [
        (index, parser_for(target), holds(target))
        for index, target in enumerate(targets)
        if target.type != "string" or "enum" in target.raw
    ]

    def convert(value: Any, made: list[Unfit]) -> list[Any]:
        if type(value) is not str or len(parts := value.split(separator)) != count:
            return [unfit(value, made)] * count
        for index, parse, fits in typed:
            parts[index] = part = parse(parts[index])
            if not fits(part):
                return [unfit(value, made)] * count
        return parts

    return convert


def join(rule: Rule, target: Schema) -> Convert:
    """Takes a list with one value, or ABSENT, for each source."""
    separator, fits = rule.separator, holds(target)

    def convert(parts: list[Any], made: list[Unfit]) -> Any:
        texts = list(map(as_text, parts))
        if (
            UNREADABLE not in texts
            and (text := separator.join(texts)).split(separator) == texts
            and fits(text)
        ):
            return text
        return unfit([None if part is ABSENT else part for part in parts], made)

    return convert


def to_list(item: Convert) -> Convert:
    def convert(value: Any, made: list[Unfit]) -> Any:
        converted = item(value, made)
        return converted if type(converted) is Unfit else [converted]

    return convert


def to_scalar(item: Convert) -> Convert:
    return lambda value, made: item(value[0], made) if type(value) is list and value else unfit(value, made)


def scalar_action(rule: Rule, target: Schema) -> Convert:
    fits = holds(target)
    # In Python True == 1. Of several values with one image, the first is the way back.
    table = {(type(old) is bool, old): new for old, new in reversed(rule.values)}
    changes: dict[str, Callable[[Any], Any]] = {
        "toNumber": lambda value: parse_number(value) if type(value) is str else value,
        "toString": lambda value: None if value is None else as_text(value),
        "mapValues": lambda value: table.get((type(value) is bool, value), value),
    }
    change = changes[rule.action]

    def convert(value: Any, made: list[Unfit]) -> Any:
        if type(value) is not dict and type(value) is not list and fits(changed := change(value)):
            return changed
        return unfit(value, made)

    return convert
