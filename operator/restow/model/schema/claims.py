"""Reads from managedFields what no view of an object shows: who set a value, and that it was there.

Pruning a value leaves the claim on it in place, and removing a value ends it.
"""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from restow.model.ownership import entries_in, fields_of, follow, is_apply
from restow.model.paths import Path, Step, Wildcard
from restow.model.schema.tree import ANYTHING, Schema
from restow.model.values import Json, decode, dig

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def _step(key: str) -> Step:
    return key[2:] if key.startswith("f:") else Wildcard.ITEM


def _child(schema: Schema, key: str) -> Schema | None:
    """Embedded metadata is kept whatever its declared schema says."""
    return ANYTHING if key == "." or (schema.embedded and key == "f:metadata") else schema.child(_step(key))


def claims_beyond(fields: Json, schema: Schema, path: Path = ()) -> Iterator[Path]:
    """Yields the paths in a field set that the schema has no place for."""
    for key, below in fields.items():
        if (child := _child(schema, key)) is None:
            yield (*path, _step(key))
        elif below and child is not ANYTHING:
            yield from claims_beyond(below, child, (*path, _step(key)))


def claims_within(fields: Json, schema: Schema) -> Json:
    """Returns the field set without those paths. A node that was only a parent of theirs goes with them."""
    if schema is ANYTHING or not fields:
        return fields
    left = {
        key: claims_within(below, child) for key, below in fields.items() if (child := _child(schema, key))
    }
    return {key: below for key, below in left.items() if below or not fields[key]}


def values_at(value: Any, pattern: Path, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yields each value that a path with wildcards names, with its own path."""
    if not pattern:
        yield path, value
        return
    step = pattern[0]
    chosen: Iterable[Any] = ()
    if isinstance(value, dict):
        chosen = value if step is Wildcard.KEY else value.keys() & {step}
    elif isinstance(value, list) and step is Wildcard.ITEM:
        chosen = range(len(value))
    elif isinstance(value, list) and isinstance(step, int) and step < len(value):
        chosen = [step]
    for key in chosen:
        yield from values_at(value[key], pattern[1:], (*path, key))


def holds(value: Any, path: Path) -> bool:
    """Tells whether there is a value at the path, in any item where it names them all."""
    return any(True for _ in values_at(value, path))


def last_applied(metadata: Json) -> Json:
    """Returns the manifest of the last client-side apply. It is empty if there was none."""
    with contextlib.suppress(ValueError):
        if isinstance(manifest := decode(dig(metadata, "annotations", LAST_APPLIED) or "{}"), dict):
            return manifest
    return {}


def was_applied(obj: Json, path: Path) -> bool:
    """Tells whether a manifest set the value. Other writes also claim the defaults that they were given."""
    metadata = obj.get("metadata") or {}
    applies = (entry for entry in entries_in(metadata) if is_apply(entry))
    claimed = any(is_claimed(fields_of(entry), obj, path) for entry in applies)
    return claimed or holds(last_applied(metadata), path)


def is_claimed(fields: Json, value: Any, path: Path) -> bool:
    """Tells whether a field set names a path. `value` shows which list item an index means."""
    if not path:
        return True
    part = dig(value, path[0])
    if isinstance(path[0], str):
        keys = [f"f:{path[0]}"]
    else:
        keys = [key for key in fields if key.startswith("k:") and follow(value, key) is part]
    return any(key in fields and is_claimed(fields[key], part, path[1:]) for key in keys)
