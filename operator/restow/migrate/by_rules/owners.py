"""Works out managedFields for an object whose values have moved: each manager owns what its own became."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from restow.model.ownership import fields_of, follow, is_apply, relabel, union
from restow.model.paths import Path, covers
from restow.model.schema.merging import is_atomic, item_step
from restow.model.schema.tree import ANYTHING, Schema
from restow.model.values import ABSENT, Json, dig

# The paths that a manager owns, each with whether it owns all below it too.
Claims = dict[Path, bool]
Owners = list[tuple[Json, Claims]]  # each entry of an object, with its claims


def claims_of(entry: Json, obj: Json, schema: Schema) -> Claims:
    return dict(_claims(fields_of(entry), obj, schema, ()))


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


def nearest(owners: Owners, path: Path) -> Owners:
    """Returns the owners of a value, or else those of the least that holds it."""
    for depth in range(len(path), 0, -1):
        if found := [(entry, claims) for entry, claims in owners if touch(claims, path[:depth])]:
            return found
    return []


def moved_entries(
    owners: Owners,
    moves: Mapping[Path, Sequence[Path]],
    added: Sequence[Path],
    after: Json,
    schema: Schema,
) -> list[Json]:
    """Returns the entries in the version of `after`, whose schema this is.

    A value that was `added` goes to whoever owns the most around it, as their converted manifest has it too.
    """
    heirs = {
        path: max(found, key=lambda item: (is_apply(item[0]), len(item[1])))[0]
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
        if fields:
            entries.append(entry | {"fieldsV1": fields})
    return relabel(entries, range(len(entries)), after["apiVersion"])


def _followed(
    claims: Claims, moves: Mapping[Path, Sequence[Path]], after: Json
) -> Iterator[tuple[Path, bool]]:
    """Yields the claims as they stand after the moves."""
    for path, whole in claims.items():
        source = next((path[:depth] for depth in range(len(path), 0, -1) if path[:depth] in moves), None)
        if source is None:
            yield path, whole
        else:
            for target in moves[source]:
                inside = target + path[len(source) :]
                # A rule that makes another kind of value leaves nothing to follow inside it.
                yield (target if whole and dig(after, *inside) is None else inside), whole
        for inner, targets in moves.items():
            if whole and inner != path and covers(path, inner):  # a part has moved out of what it owns whole
                yield from ((target, True) for target in targets)


def _claim(value: Any, schema: Schema, path: Path, whole: bool) -> Json:
    """Returns the field set that an apply of the value at a path would leave."""
    if is_atomic(value, schema) or not (path or whole):
        return {}
    fields: Json = {}
    parts = value if isinstance(value, dict) else range(len(value))
    for step in path[:1] or parts:
        if key := f"f:{step}" if isinstance(step, str) else item_step(value[step], schema):
            fields[key] = _claim(value[step], schema.child(step) or ANYTHING, path[1:], whole)
            if fields[key] and len(path) <= 1 and step not in schema.properties:
                fields[key]["."] = {}  # an item of a list or a map is owned itself, too
    return fields
