"""An object's managedFields once its values have moved: each manager owns what has become of its own."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from restow.model.ownership import ABSENT, follow, relabel, union
from restow.model.paths import Path, covers
from restow.model.schema.merging import is_atomic, item_step
from restow.model.schema.tree import ANYTHING, Schema
from restow.model.values import Json, dig

# The paths that a manager owns, each with whether it owns all below it too.
Claims = dict[Path, bool]


def claims_of(entry: Json, obj: Json, schema: Schema) -> Claims:
    return dict(_claims(entry.get("fieldsV1") or {}, obj, schema, ()))


def _claims(fields: Json, value: Any, schema: Schema, path: Path) -> Iterator[tuple[Path, bool]]:
    if path and (not fields or "." in fields):
        yield path, not fields and is_atomic(value, schema)
    for step, below in fields.items():
        part = ABSENT if step == "." else follow(value, step)
        if step.startswith("f:"):
            yield from _claims(below, part, schema.child(step[2:]) or ANYTHING, (*path, step[2:]))
        elif part is not ABSENT:
            yield from _claims(below, part, schema.items, (*path, value.index(part)))


def touch(claims: Claims, path: Path) -> bool:
    """Says whether the claims are on the value at a path, or on a part of it."""
    return any(covers(path, own) or (whole and covers(own, path)) for own, whole in claims.items())


def nearest(owners: Sequence[tuple[Json, Claims]], path: Path) -> list[tuple[Json, Claims]]:
    """Returns the owners of a value, or else those of the least that holds it."""
    found = ([item for item in owners if touch(item[1], path[:depth])] for depth in range(len(path), 0, -1))
    return next(filter(None, found), [])


def moved_entries(
    owners: Sequence[tuple[Json, Claims]],
    moves: Mapping[Path, Sequence[Path]],
    added: Sequence[Path],
    after: Json,
    schema: Schema,
) -> list[Json]:
    """Returns the entries in the version of `after`, whose schema this is.

    A value that was `added` goes to whoever owns the most around it, as their converted manifest has it too.
    """
    heirs = {
        path: max(found, key=lambda item: (item[0].get("operation") == "Apply", len(item[1])))[0]
        for path in added
        if (found := nearest(owners, path))
    }
    entries = []
    for entry, claims in owners:
        # No rule reaches finalizers or owner references, which no CRD's schema describes.
        metadata = dig(entry, "fieldsV1", "f:metadata")
        fields: Json = {"f:metadata": metadata} if metadata else {}
        gained = {path: True for path, heir in heirs.items() if heir is entry}
        for path, whole in (*_followed(claims, moves, after), *gained.items()):
            if dig(after, *path) is not None and (path[0] != "metadata" or path not in claims):
                fields = union(fields, _claim(after, schema, path, whole))
        entries += [entry | {"fieldsV1": fields}] if fields else []
    return relabel(entries, range(len(entries)), after["apiVersion"])


def _followed(
    claims: Claims, moves: Mapping[Path, Sequence[Path]], after: Json
) -> Iterator[tuple[Path, bool]]:
    for path, whole in claims.items():
        source = next((path[:depth] for depth in range(len(path), 0, -1) if path[:depth] in moves), None)
        if source is None:
            yield path, whole
        for target in moves[source] if source else ():
            inside = target + path[len(source or ()) :]
            # A rule that makes another kind of value leaves nothing to follow inside it.
            yield (target, True) if dig(after, *inside) is None and whole else (inside, whole)
        for inner, targets in moves.items() if whole else ():
            yield from (
                (target, True) for target in targets if len(inner) > len(path) and covers(path, inner)
            )


def _claim(value: Any, schema: Schema, path: Path, whole: bool) -> Json:
    """Returns the field set that an apply of the value at a path would leave."""
    if is_atomic(value, schema) or not (path or whole):
        return {}
    fields: Json = {}
    for step in path[:1] or (value if isinstance(value, dict) else range(len(value))):
        part, child = value[step], schema.child(step) or ANYTHING
        key = f"f:{step}" if isinstance(step, str) else item_step(part, schema)
        if key:
            below = _claim(part, child, path[1:], whole)
            fields[key] = below | (
                {".": {}} if below and len(path) <= 1 and step not in schema.properties else {}
            )
    return fields
