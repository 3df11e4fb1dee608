"""Says which scalars a schema can hold, and reads and prints them as text."""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any, Final

import yaml

from restow.model.schema.tree import PYTHON_TYPES, Schema

UNREADABLE: Final = object()  # what a function here returns for a value that it cannot convert
ANY_TYPE = frozenset({dict, list, str, int, float, bool})
SECOND = 10**9  # in nanoseconds

_INT64 = 1 << 63  # Go's integers, and its durations in nanoseconds, are below this
_EXACT_IN_A_FLOAT = 1 << 53
_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")
_DECIMAL = re.compile(r"[-+]?(?:[0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})(?:[eE][-+]?[0-9]{1,3})?")
_UNITS = {"ns": 1, "ms": 10**6, "s": SECOND, "m": 60 * SECOND, "h": 3600 * SECOND}
_UNITS |= dict.fromkeys(("us", "\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s"), 1000)
_PART = re.compile(rf"([0-9]{{1,19}}(?:\.[0-9]{{0,19}})?|\.[0-9]{{1,19}})({'|'.join(_UNITS)})")
_DURATION = re.compile(rf"[-+]?(?:0|(?:{_PART.pattern}){{1,16}})")


def types_of(schema: Schema) -> frozenset[type]:
    return frozenset(PYTHON_TYPES.get(schema.type or "", ANY_TYPE))


def integer_limit(schema: Schema) -> int:
    """Returns the bound of a field's integers. A typed client cannot decode a list in which one overflows."""
    return 1 << 31 if schema.raw.get("format") == "int32" else _INT64


def holds(schema: Schema) -> Callable[[Any], bool]:
    """Returns a test of a value's type and enum. The schema's other rules do not change what it means."""
    types, limit, enum = types_of(schema), integer_limit(schema), schema.raw.get("enum")

    def check(value: Any) -> bool:
        kind = type(value)
        if kind not in types:
            return value is None and schema.nullable
        if kind is int and float not in types and not -limit <= value < limit:
            return False
        return not enum or kind in (dict, list) or value in enum

    return check


def holds_all(source: Schema, target: Schema) -> bool:
    """Says whether `holds(target)` is true of everything that `source` holds."""
    enum, narrower = source.raw.get("enum") or [], target.raw.get("enum")
    return (
        types_of(source) <= types_of(target)
        and source.nullable <= target.nullable
        and integer_limit(source) <= integer_limit(target)
        and (not narrower or (bool(enum) and all(value in narrower for value in enum)))
    )


def parse_as(kind: str | None, text: str) -> Any:
    """Reads text as a schema's type."""
    if kind in ("integer", "number"):
        return parse_number(text)
    if kind == "boolean":
        return {"true": True, "false": False}.get(text, UNREADABLE)
    if kind == "int-or-string" and type(number := parse_number(text)) is int:
        return number
    return text


def parse_number(text: str) -> Any:
    if _INTEGER.fullmatch(text) and -_INT64 <= (whole := int(text)) < _INT64:
        return whole
    if not _DECIMAL.fullmatch(text) or not math.isfinite(number := float(text)):
        return UNREADABLE
    if not number.is_integer():
        return number
    # The API server prints a whole float as an integer, with digits that a large one never had.
    return int(number) if abs(number) < _EXACT_IN_A_FLOAT else UNREADABLE


def as_stored_number(exact: Fraction) -> Any:
    """Returns the number, unless JSON would round it."""
    if abs(exact) >= _INT64:
        return UNREADABLE
    if exact.denominator == 1:
        return int(exact)
    return float(exact) if Fraction(str(float(exact))) == exact else UNREADABLE


def as_text(value: Any) -> Any:
    if type(value) is bool:
        return "true" if value else "false"
    return str(value) if type(value) in (str, int, float) else UNREADABLE


def nanoseconds_in(duration: Any) -> Any:
    """Reads a Go duration, such as 5m0s, and ignores its sign."""
    if type(duration) is not str or not _DURATION.fullmatch(duration):
        return UNREADABLE
    length = sum(int(Decimal(number) * _UNITS[unit]) for number, unit in _PART.findall(duration))
    return length if length < _INT64 else UNREADABLE


def as_duration(seconds: float) -> Any:
    """Prints seconds as Go does: 300 is 5m0s."""
    if abs(seconds) * SECOND >= _INT64:
        return UNREADABLE
    minutes, rest = divmod(round(abs(seconds) * SECOND), 60 * SECOND)
    text = f"{rest // SECOND}.{rest % SECOND:09}".rstrip("0").removesuffix(".") + "s"
    if minutes:
        text = f"{minutes % 60}m{text}"
    if minutes >= 60:
        text = f"{minutes // 60}h{text}"
    return f"-{text}" if seconds < 0 else text


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def ignore_aliases(self, _: Any) -> bool:
        return True


# Text that Go's parsers read as a boolean or a number, and that PyYAML would leave unquoted.
_Dumper.add_implicit_resolver("!quoted", re.compile(r"(?:[yYnN]|[-+]?[0-9.][-+0-9a-fA-FoOxX._]*)$"), None)


def as_yaml(value: Any) -> Any:
    try:
        return yaml.dump(value, Dumper=_Dumper, allow_unicode=True, width=1 << 30)
    except yaml.YAMLError:  # a part is nested too deeply to have been read
        return UNREADABLE
