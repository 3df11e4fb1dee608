"""Gives a CRD's versions places for each other's fields, so that no write erases one while objects move.

A migration borrows the new version's fields. Rules need a scaffold, in which each version holds both shapes.
Either works if it stays, and the descriptions in it are how a later run knows what to take out.
"""

from collections.abc import Collection
from typing import Any

from restow.model.crd import Crd
from restow.model.schema.tree import EMBEDDED, PRESERVE, RESOURCE_KEYS
from restow.model.values import Json, dig

_LENT = "Lent by restow while --rules moves values."
_PLACE: Json = {"description": _LENT, "nullable": True, PRESERVE: True}
_BORROWED = _PLACE | {
    "description": "restow upgrade has added this field while it migrates, and will remove it again."
}
_ORIGINAL = "example"  # the keyword that may hold anything: here, the schema that a place stands in for
# A rule that changes a value where it is needs no other place, and the scaffold must still be known.
_SIGN = "restowMovesValues"
_BELOW = ("items", "additionalProperties")


def scaffold(present: Crd, release: Crd, target: str) -> Crd:
    """Returns the cluster's CRD with the release's storage and `target` versions, and its storage flag."""
    own = {name: release.versions[name] | {"served": True} for name in (release.storage, target)}
    versions = taken_down(present).versions | own
    shapes: list[Any] = [
        *map(_schema, (*present.versions.values(), *own.values())),
        {"properties": {_SIGN: {}}},
    ]
    widened = [
        _holding(version, shapes, _PLACE) | {"storage": name == release.storage}
        for name, version in versions.items()
    ]
    conversion = {"conversion": {"strategy": "None"}} if present.webhook else {}
    return present.with_spec(versions=widened, **conversion)


def is_scaffold(crd: Crd) -> bool:
    return any(dig(_schema(version), "properties", _SIGN) == _PLACE for version in crd.versions.values())


def taken_down(crd: Crd) -> Crd:
    return crd.with_spec(versions=_narrowed(crd.spec["versions"], _PLACE)) if is_scaffold(crd) else crd


def borrowing(crd: Crd, old: Collection[str], new: str) -> Crd:
    """Gives the `old` versions a place for each field that only `new` has.

    Without a webhook, the API server erases an object's managedFields on any write that leaves it with
    a field, even a default, which the version of one entry lacks. Until it is migrated, it has such entries.
    """
    shapes = [_schema(crd.versions[new])]
    versions = [
        _holding(item, shapes, _BORROWED) if name in old else item for name, item in crd.versions.items()
    ]
    return crd.with_spec(versions=versions)


def without_borrowed(crd: Crd) -> Crd:
    """Returns the very same CRD if no version has a borrowed field."""
    versions = _narrowed(crd.spec["versions"], _BORROWED)
    return crd if versions == crd.spec["versions"] else crd.with_spec(versions=versions)


def _holding(version: Json, shapes: list[Any], place: Json) -> Json:
    """Returns the version with a `place` wherever it could not hold a value of one of the schemas."""
    if not (schema := _schema(version)):
        return version
    for shape in shapes:
        schema = _widened(schema, shape, place, root=True)
    return version | {"schema": {"openAPIV3Schema": schema}}


def _schema(version: Json) -> Any:
    return dig(version, "schema", "openAPIV3Schema")


def _is_lent(node: Any) -> bool:
    return isinstance(node, dict) and node.get("description") == _LENT


def _widened(own: Any, other: Any, place: Json, *, root: bool = False) -> Any:
    if not (isinstance(own, dict) and isinstance(other, dict)) or _is_lent(own):
        return own
    if place is _PLACE and not root and _differ(own, other):
        return _PLACE | {_ORIGINAL: own}
    below = {key: _widened(own[key], other.get(key), place) for key in _BELOW if key in own}
    has, wanted = own.get("properties") or {}, other.get("properties") or {}
    fixed = RESOURCE_KEYS if root or own.get(EMBEDDED) else ()
    prunes = own.get("type") == "object" and not own.get(PRESERVE) and "additionalProperties" not in own
    fields = {key: place for key in wanted if (prunes or key == _SIGN) and key not in fixed}
    for key, node in has.items():
        fields[key] = node if key in fixed else _widened(node, wanted.get(key), place)
    return own | below | ({"properties": fields} if fields else {})


def _differ(own: Json, other: Json) -> bool:
    """Says whether more fields would not be enough for one schema to hold the other's values."""
    if own.get(PRESERVE) and "type" not in own:
        return False
    if _is_lent(other):
        return _ORIGINAL in other
    opens = bool(own.get(PRESERVE)) != bool(other.get(PRESERVE))
    is_map = ("additionalProperties" in own) != ("additionalProperties" in other)
    return own.get("type") != other.get("type") or (own.get("type") == "object" and (opens or is_map))


def _narrowed(value: Any, place: Json) -> Any:
    if isinstance(value, list):
        return [_narrowed(item, place) for item in value]
    if not isinstance(value, dict):
        return value
    if place is _PLACE and _is_lent(value):
        return _narrowed(value[_ORIGINAL], place)
    kept = {key: _narrowed(item, place) for key, item in value.items() if item != place}
    emptied = value.get("properties") and not kept.get("properties")
    return {key: item for key, item in kept.items() if not (emptied and key == "properties")}
