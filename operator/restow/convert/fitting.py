"""Finds what a version's schema has against a manifest, as a strict server-side apply would judge it."""

from collections.abc import Iterator
from typing import Any

from restow.convert.templates import HOLE
from restow.convert.trees import Keys
from restow.model.facts import Fact
from restow.model.paths import Path
from restow.model.schema.tree import ANYTHING, Schema, as_stored, mistyped
from restow.model.schema.validation import violations
from restow.model.values import Json, children, dig

_DIRECTIVES = ("$patch", "$retainKeys", "$setElementOrder/", "$deleteFromPrimitiveList/")
_NEED_THE_WHOLE = frozenset({"required", "allOf", "anyOf", "oneOf", "not", "minProperties", "minItems"})


def undeclared(value: Any, schema: Schema, path: Path = ()) -> Iterator[Path]:
    """Yields the topmost fields that the schema has no place for."""
    if schema is ANYTHING:
        return
    for step, item in children(value):
        child = schema.child(step)
        if child is None and not step.startswith(_DIRECTIVES):
            yield *path, step
        elif child and type(item) in (dict, list) and not (schema.embedded and step == "metadata"):
            yield from undeclared(item, child, (*path, step))


def directives(value: Any, path: Path = ()) -> Iterator[Path]:
    """Yields the keys of a patch that tell kustomize how to merge it."""
    for step, item in children(value):
        if isinstance(step, str) and step.startswith(_DIRECTIVES):
            yield *path, step
        else:
            yield from directives(item, (*path, step))


def invalid(obj: Json, schema: Schema, *, whole: bool, has_status: bool = False) -> dict[Path, Fact]:
    """Returns what is wrong at each path. An object that is not `whole` may lack what is required.

    If the version `has_status` as a subresource, the API server drops a manifest's before it tries any rule.
    """
    stored = as_stored(obj, schema)
    found = {
        item.path: Fact("convert.breaks", path=item.path, rule=item.rule)
        for item in violations(stored, ANYTHING, schema)
        if (whole or item.rule not in _NEED_THE_WHOLE) and not (has_status and item.path[:1] == ("status",))
    }
    found |= {
        path: Fact("convert.mistyped", path=path, type=(schema.at(path) or ANYTHING).type)
        for path in mistyped(stored, schema)
    }
    return {path: fault for path, fault in found.items() if not _is_filled_in_later(dig(obj, *path))}


def schemas_along(schema: Schema, keys: Keys) -> list[Schema]:
    """Returns the schema of each key in turn, through any lists, for as long as there is one."""
    found = []
    for key in keys:
        while schema.type == "array":
            schema = schema.items
        if (child := schema.child(key)) is None:
            break
        found.append(schema := child)
    return found


def _is_filled_in_later(value: Any) -> bool:
    """Tells whether Helm computes a value, or Flux or envsubst fill in a ${NAME}."""
    return isinstance(value, str) and ("${" in value or HOLE in value)
