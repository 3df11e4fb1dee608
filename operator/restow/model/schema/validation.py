"""Tests a value against the rules of its schema. Types are `mistyped`'s job, and CEL an API server's."""

import functools
import math
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import re2

from restow.model.paths import Path
from restow.model.schema.tree import ANYTHING, LIST_KEYS, LIST_TYPE, UNSPECIFIED, Schema
from restow.model.values import Json, children, encode

_LOGIC = ("allOf", "anyOf", "oneOf", "not")
_KEYWORDS = (
    *("required", "enum", "pattern", "minLength", "maxLength", "minimum", "maximum", "multipleOf"),
    *("exclusiveMinimum", "exclusiveMaximum", "minItems", "maxItems", "minProperties", "maxProperties"),
    *_LOGIC,
)


@dataclass(frozen=True)
class Violation:
    rule: str  # the schema's keyword
    path: Path


def constraints(old: Schema, new: Schema) -> Json:
    """Returns the new node's own rules, if it has any that the old node lacks."""
    rules = {key: new.raw[key] for key in _KEYWORDS if key in new.raw}
    return rules if any(old.raw.get(key) != rule for key, rule in rules.items()) else {}


def violations(value: Any, old: Schema, new: Schema, path: Path = ()) -> Iterator[Violation]:
    """Yields what a value that is valid under `old` breaks under `new`. With ANYTHING, every rule counts."""
    pending: list[tuple[Any, Schema, Schema, Path]] = [(value, old, new, path)]
    while pending:
        value, old, new, path = pending.pop()
        if value is None or new is ANYTHING or new is UNSPECIFIED:
            continue
        if (validator := _validator(new)) and (old is ANYTHING or constraints(old, new)):
            yield from (Violation(rule, path) for rule in _broken(validator, value))
        if type(value) is dict:
            required = new.raw.get("required") or ()
            yield from (Violation("required", (*path, key)) for key in required if key not in value)
        elif type(value) is not list:
            continue
        elif _keyed_anew(old, new) and _has_duplicates(value, new):
            yield Violation(LIST_TYPE, path)
        for step, item in reversed([*children(value)]):
            pending.append((item, old.child(step) or ANYTHING, new.child(step) or ANYTHING, (*path, step)))


def meets_logic(value: Any, schema: Schema) -> bool:
    """Tests the node's allOf, anyOf, oneOf and not."""
    if schema.raw.keys().isdisjoint(_LOGIC):
        return True
    return set(_LOGIC).isdisjoint(_broken(_validator(schema), value))


def matches(pattern: str, text: str) -> bool:
    """Matches as Go does, in linear time. A pattern that RE2 cannot compile goes unchecked."""
    compiled = _compiled(pattern)
    return compiled is None or compiled.search(text.encode()) is not None


@functools.lru_cache(maxsize=512)
def _compiled(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors, options.never_capture = False, True
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error:
        return None


def _keyed_anew(old: Schema, new: Schema) -> bool:
    return any(old.raw.get(key) != new.raw.get(key) for key in (LIST_TYPE, LIST_KEYS))


def _has_duplicates(items: list[Any], schema: Schema) -> bool:
    if schema.raw.get(LIST_TYPE) == "map":
        keys = schema.raw.get(LIST_KEYS) or ()
        items = [[item.get(key) for key in keys] for item in items if type(item) is dict]
    elif schema.raw.get(LIST_TYPE) != "set":
        return False
    return len({encode(item, sort_keys=True) for item in items}) < len(items)


def _broken(validator: Any, value: Any) -> list[str]:
    try:
        return [str(error.validator) for error in validator.iter_errors(value)]
    except (TypeError, AttributeError, RecursionError):
        # Keywords that a CRD may not have; or a value too deep for the library to quote in its message.
        return [next(iter(validator.schema))]


_validators: weakref.WeakKeyDictionary[Schema, Any] = weakref.WeakKeyDictionary()  # each goes with its CRD


def _validator(schema: Schema) -> Any:
    """Returns None for a node with no rules. `required` is left out, as it has a path of its own."""
    if schema not in _validators:
        rules = {key: schema.raw[key] for key in _KEYWORDS if key in schema.raw and key != "required"}
        _validators[schema] = _dialect()(rules) if rules else None
    return _validators[schema]


@functools.cache
def _dialect() -> Any:
    """Returns draft 4, which CRDs use, with the API server's reading of patterns and fractions."""
    import jsonschema  # slow to import, and most runs never get here

    def pattern(_: Any, wanted: str, value: Any, __: Any) -> Iterator[Exception]:
        if type(value) is str and not matches(wanted, value):
            yield jsonschema.ValidationError("pattern")

    def multiple_of(_: Any, factor: float, value: Any, __: Any) -> Iterator[Exception]:
        if type(value) is type(factor) is int:
            exact = value % factor == 0
        elif type(value) in (int, float) and math.isfinite(times := value / factor):
            exact = math.isclose(times, round(times))  # 0.3 is a multiple of 0.1
        else:
            return
        if not exact:
            yield jsonschema.ValidationError("multipleOf")

    extend: Any = jsonschema.validators.extend
    dialect = extend(jsonschema.Draft4Validator, {"pattern": pattern, "multipleOf": multiple_of})
    # Only inside allOf and its like, where real schemas tell one kind of address from another.
    return functools.partial(dialect, format_checker=jsonschema.FormatChecker(("ipv4", "ipv6")))
