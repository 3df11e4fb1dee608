"""Divides a value among its owners as server-side apply does, in one version and in another.

A field set is a tree of steps: `f:name` for a key, `k:{…}` for an item of a keyed list, `v:…` for a member
of a set. A node with nothing below it is owned itself, as is one with the step ".".
"""

from collections.abc import Iterator
from typing import Any

from restow.model.ownership import follow, union
from restow.model.paths import Path, Wildcard
from restow.model.schema.comparison import pairs
from restow.model.schema.tree import ANYTHING, LIST_KEYS, LIST_TYPE, MAP_TYPE, Schema
from restow.model.values import ABSENT, Json, encode

_ATOMIC, _BY_FIELD, _SET = "atomic", "granular", "set"
_CONTAINERS: tuple[Any, ...] = ({}, [])


def _division(value: Any, schema: Schema) -> str | tuple[str, ...]:
    """Says how a value is divided among owners. For a keyed list, it returns the keys."""
    if isinstance(value, dict):
        return str(schema.raw.get(MAP_TYPE, _BY_FIELD))
    kind = schema.raw.get(LIST_TYPE, _ATOMIC) if isinstance(value, list) else _ATOMIC
    return tuple(sorted(schema.raw.get(LIST_KEYS, ()))) if kind == "map" else str(kind)


def is_atomic(value: Any, schema: Schema) -> bool:
    return _division(value, schema) == _ATOMIC


def _below(schema: Schema, step: str) -> Schema:
    return (schema.child(step[2:]) or ANYTHING) if step.startswith("f:") else schema.items


def may_be_redivided(old: Schema, new: Schema) -> bool:
    """Looks at the schemas alone, which spares most migrations a walk through every entry."""
    key = may_be_redivided, old
    if key not in new.memo:
        new.memo[key] = any(
            after is not None and _division(value, before) != _division(value, after)
            for _, before, after in (*pairs(old, new), *pairs(new, old))
            for value in _CONTAINERS
        )
    return bool(new.memo[key])


def redivided(fields: Json, value: Any, old: Schema, new: Schema, path: Path = ()) -> Iterator[Path]:
    """Yields the lists and maps that `fields` has a part in, and that the versions divide differently."""
    if _division(value, old) != _division(value, new):
        yield path
    elif old is not new:
        for step, below in fields.items():
            if step != "." and isinstance(part := follow(value, step), dict | list):
                here = (*path, step[2:] if step.startswith("f:") else Wildcard.ITEM)
                yield from redivided(below, part, _below(old, step), _below(new, step), here)


def translated(fields: Json, value: Any, old: Schema, new: Schema) -> Json:
    """Returns the field set that owns under `new` all that `fields` owns of `value` under `old`."""
    before, after = _division(value, old), _division(value, new)
    if old is new or value is ABSENT:
        return fields
    if after == _ATOMIC:
        return {}
    if before == _ATOMIC:
        return _whole(value, new)
    result: Json = {}
    for step, below in fields.items():
        part = ABSENT if step == "." else follow(value, step)
        if part is ABSENT or before == after:
            result[step] = translated(below, part, _below(old, step), _below(new, step))
        elif key := item_step(part, new):
            result = union(result, {key: translated(below, part, old.items, new.items)})
    return result


def _whole(value: Any, schema: Schema) -> Json:
    if _division(value, schema) == _ATOMIC or not value:
        return {}
    if isinstance(value, dict):
        parts = [(f"f:{key}", item) for key, item in value.items()]
    else:
        parts = [(step, item) for item in value if (step := item_step(item, schema))]
    return {".": {}} | {step: _whole(part, _below(schema, step)) for step, part in parts}


def item_step(item: Any, schema: Schema) -> str | None:
    """Returns None for an item that lacks a key, which nobody can own."""
    keys = _division([], schema)
    if keys == _SET:
        return f"v:{encode(item, sort_keys=True).decode()}"
    if not isinstance(item, dict):
        return None
    named = {key: item.get(key, (schema.items.child(key) or ANYTHING).default) for key in keys}
    return None if None in named.values() else f"k:{encode(named).decode()}"
