"""Says what each kind of rule does to a value. To add one, write its two actions and list both in ACTIONS.

An action need not be reversible: whatever the way back does not give is kept in an annotation.
"""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from restow.files.parsing import parse_documents
from restow.model.facts import BadInput
from restow.model.schema.tree import ANYTHING, Schema
from restow.model.values import ABSENT, decode, encode
from restow.rules import scalars
from restow.rules.rule import Rule
from restow.rules.scalars import ANY_TYPE, SECOND, UNREADABLE, holds

_SCALARS = (str, int, float, bool, type(None))
_MOST_GROWTH = 100  # of text through its aliases


@dataclass(slots=True)
class Unfit:
    """This stands where a value would go if the target could hold it.

    It tells a field that the client left empty from one that it set to something inconvertible.
    The annotation stores it by this field's name.
    """

    unfit: Any


# Takes a value, and a list to which it adds an Unfit for all that it leaves out. It never changes the value.
Convert = Callable[[Any, list[Unfit]], Any]


def unfit(value: Any, unfits: list[Unfit]) -> Unfit:
    unfits.append(mark := Unfit(value))
    return mark


def unchanged(value: Any, _: list[Unfit]) -> Any:
    return value


@dataclass(frozen=True)
class Site:
    """An action is made of this: a rule, with the schemas of its first source and of its targets."""

    rule: Rule
    old: Schema
    targets: list[Schema]
    carrier: Callable[[Schema, Schema], Convert]  # takes a value to another schema, leaving what that holds

    @property
    def new(self) -> Schema:
        return self.targets[0]

    def scalar(self, function: Callable[[Any], Any], *types: type) -> Convert:
        """Makes an action of a function that takes those types, and returns a scalar or UNREADABLE."""
        fits = holds(self.new)

        def convert(value: Any, unfits: list[Unfit]) -> Any:
            result = function(value) if type(value) in types else UNREADABLE
            return result if fits(result) else unfit(value, unfits)

        return convert


def _to_list(site: Site) -> Convert:
    carry = site.carrier(site.old, site.new.items)
    return lambda value, unfits: item if type(item := carry(value, unfits)) is Unfit else [item]


def _to_scalar(site: Site) -> Convert:
    carry = site.carrier(site.old.items, site.new)

    def convert(value: Any, unfits: list[Unfit]) -> Any:
        if type(value) is not list or not value:
            return unfit(value, unfits)
        if len(value) > 1:
            unfit(value[1:], unfits)
        return carry(value[0], unfits)

    return convert


def _to_number(site: Site) -> Convert:
    # A field with no type, such as a key of an open map, gets back the text that toString passed on.
    takes_text = site.rule.backward and site.new.type is None

    def number(value: Any) -> Any:
        read = scalars.parse_number(value) if type(value) is str else value
        return value if read is UNREADABLE and takes_text else read

    return site.scalar(number, *_SCALARS)


def _to_string(site: Site) -> Convert:
    return site.scalar(lambda value: None if value is None else scalars.as_text(value), *_SCALARS)


def _scale(site: Site) -> Convert:
    by = Fraction(str(site.rule.options["by"]))
    factor = by if site.rule.action == "multiply" else 1 / by
    return site.scalar(lambda value: scalars.as_stored_number(Fraction(str(value)) * factor), int, float)


def _map_values(site: Site) -> Convert:
    # In Python True == 1, so booleans are told apart. Of several values with one image, the first wins.
    table = {(old, type(old) is bool): new for old, new in reversed(site.rule.values)}
    return site.scalar(lambda value: table.get((value, type(value) is bool), value), *_SCALARS)


def _to_seconds(site: Site) -> Convert:
    fits, takes_fractions = holds(site.new), float in scalars.types_of(site.new)

    def convert(value: Any, unfits: list[Unfit]) -> Any:
        if (length := scalars.nanoseconds_in(value)) is UNREADABLE:
            return unfit(value, unfits)
        seconds, rest = divmod(length, SECOND)
        if rest and takes_fractions:
            seconds = length / SECOND
        elif rest:
            unfit(rest, unfits)
        seconds = -seconds if value.startswith("-") else seconds
        return seconds if fits(seconds) else unfit(value, unfits)

    return convert


def _to_duration(site: Site) -> Convert:
    return site.scalar(scalars.as_duration, int, float)


def _to_group(site: Site) -> Convert:
    def group(api_version: str) -> Any:
        return api_version.rpartition("/")[0] if api_version and api_version.count("/") < 2 else UNREADABLE

    return site.scalar(group, str)


def _to_api_version(site: Site) -> Convert:
    version = site.rule.options.get("version")  # without one, only a kept value can fill the field

    def api_version(group: str) -> Any:
        return f"{group}/{version}".lstrip("/") if version and "/" not in group else UNREADABLE

    return site.scalar(api_version, str)


def _to_object(site: Site) -> Convert:
    carry = site.carrier(ANYTHING, site.new)

    def convert(value: Any, unfits: list[Unfit]) -> Any:
        try:
            (document,) = parse_documents(value.encode(), "") if type(value) is str else []
            document.require_distinct_keys()
        except (BadInput, ValueError):
            return unfit(value, unfits)
        if type(document.value) in (dict, list) and document.aliased <= _MOST_GROWTH * len(value):
            return carry(document.value, unfits)
        return unfit(value, unfits)

    return convert


def _to_text(site: Site) -> Convert:
    """Prints with sorted keys, as the API server keeps no order."""
    if site.rule.options.get("format") == "json":
        return site.scalar(lambda value: encode(value, sort_keys=True).decode(), dict, list)
    return site.scalar(scalars.as_yaml, dict, list)


def _split(site: Site) -> Convert:
    separator, filler = site.rule.options["separator"], site.rule.options.get("filler")
    fields = [(target.type, holds(target)) for target in site.targets]

    def convert(given: list[Any], unfits: list[Unfit]) -> list[Any]:
        (value,) = given
        parts = []
        if type(value) is str and len(texts := value.split(separator)) == len(fields):
            for text, (kind, fits) in zip(texts, fields, strict=True):
                part = ABSENT if text == filler else scalars.parse_as(kind, text)
                if part is ABSENT or fits(part):
                    parts.append(part)
        return parts if len(parts) == len(fields) else [unfit(value, unfits)] * len(fields)

    return convert


def _join(site: Site) -> Convert:
    separator, filler = site.rule.options["separator"], site.rule.options.get("filler", UNREADABLE)
    fits = holds(site.new)

    def convert(parts: list[Any], unfits: list[Unfit]) -> list[Any]:
        texts = [filler if part is ABSENT else scalars.as_text(part) for part in parts]
        if UNREADABLE not in texts:
            text = separator.join(texts)
            if text.split(separator) == texts and fits(text):
                return [text]
        return [unfit([None if part is ABSENT else part for part in parts], unfits)]

    return convert


def _call(site: Site) -> Convert:
    """Calls an author's Python function. Nothing that it raises or returns can lose a value."""
    function, count = site.rule.functions[0], len(site.targets)
    carries = [site.carrier(ANYTHING, target) for target in site.targets]

    def convert(parts: list[Any], unfits: list[Unfit]) -> list[Any]:
        given = [None if part is ABSENT else part for part in parts]
        try:
            # It gets a copy, which it may change. The keys are sorted, as the API server keeps no order.
            result = function(*decode(encode(given, sort_keys=True)))
            values = _as_stored([result] if count == 1 else result)
            if type(values) is list:
                pairs = zip(values, carries, strict=True)
                return [ABSENT if value is None else carry(value, unfits) for value, carry in pairs]
        except (Exception, SystemExit):
            pass
        return [unfit(given, unfits)] * count

    return convert


def _as_stored(value: Any) -> Any:
    """Returns a function's result as the way back will really get it: the API server makes 1 of 1.0."""
    if isinstance(value, dict) and all(type(key) is str for key in value):
        return {key: _as_stored(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_as_stored, value))
    value = scalars.parse_number(str(value)) if type(value) in (int, float) else value
    if value is UNREADABLE or isinstance(value, dict | set | frozenset | bytes):
        raise ValueError
    return decode(encode(value))


@dataclass(frozen=True)
class Action:
    back: str  # the action that is its way back. It gives the types that this one takes.
    takes: frozenset[type] = ANY_TYPE
    make: Callable[[Site], Convert] | None = None
    keys: str = "from"
    optional: str = "to fallback"  # and `when`
    in_parts: bool = False  # it takes and gives a list, with a value or ABSENT for each path


_TEXT, _NUMBER, _LIST = frozenset({str}), frozenset({int, float}), frozenset({list})
_SCALAR = _TEXT | _NUMBER | {bool}
ACTIONS = {
    "toList": Action("toScalar", ANY_TYPE - _LIST, _to_list),
    "toScalar": Action("toList", _LIST, _to_scalar),
    "toNumber": Action("toString", _TEXT, _to_number),
    "toString": Action("toNumber", _NUMBER, _to_string),
    "multiply": Action("divide", _NUMBER, _scale, "from by"),
    "divide": Action("multiply", _NUMBER, _scale, "from by"),
    "toSeconds": Action("toDuration", _TEXT, _to_seconds),
    "toDuration": Action("toSeconds", _NUMBER, _to_duration),
    "toGroup": Action("toApiVersion", _TEXT, _to_group, optional="to version fallback"),
    "toApiVersion": Action("toGroup", _TEXT, _to_api_version, "from version"),
    "toObject": Action("toText", _TEXT, _to_object, optional="to format fallback"),
    "toText": Action("toObject", ANY_TYPE - _SCALAR, _to_text, optional="to format fallback"),
    "mapValues": Action("mapValues", _SCALAR, _map_values, "from values"),
    "split": Action("join", _TEXT, _split, "from separator to", "filler", in_parts=True),
    "join": Action("split", _SCALAR, _join, "from separator to", "filler", in_parts=True),
    "python": Action("python", ANY_TYPE, _call, "from call back", "to", in_parts=True),
    # These carry a value as it is,
    "rename": Action("rename", keys="from to", optional=""),
    "fallback": Action("fallback", keys="from to", optional=""),
    # and each of these is a kind of overlay.
    "constant": Action("constant", keys="value", optional="from to"),
    "default": Action("default", keys="value", optional="from to"),
    "lookup": Action("lookup", keys="from in key to", optional="rules"),
    "drop": Action("drop", optional=""),
    "refuse": Action("refuse", keys="when advice", optional=""),
}
