"""Finds where a schema is not structural. The API server refuses a new one that is not."""

from collections.abc import Iterator

from restow.model.facts import Fact
from restow.model.paths import Path, Wildcard
from restow.model.schema.tree import (
    EMBEDDED,
    INT_OR_STRING,
    INTEGER_OR_STRING,
    LIST_KEYS,
    LIST_TYPE,
    MAP_TYPE,
    PRESERVE,
)
from restow.model.values import Json

_RESOURCE_TYPES = {"apiVersion": "string", "kind": "string", "metadata": "object"}
_EXTENSIONS = (PRESERVE, EMBEDDED, INT_OR_STRING, LIST_TYPE, LIST_KEYS, MAP_TYPE)
_OUTSIDE_ONLY = ("type", "title", "description", "nullable", *_EXTENSIONS)
_MOST_FAULTS = 100

Fault = tuple[Path, Fact]


def structural_faults(root: Json | None) -> list[Fact]:
    if root is None:
        return [Fact("schema.none")]
    faults = [*_root_faults(root), *_faults(root, ()), *_undeclared(_branches(root), root, ())]
    distinct = [item for index, item in enumerate(faults[:_MOST_FAULTS]) if item not in faults[:index]]
    return [Fact("schema.fault", path=path, fault=fault) for path, fault in distinct]


def _root_faults(root: Json) -> Iterator[Fault]:
    if root.get("type") not in ("object", None):
        yield (), Fact("schema.wrong-type", wanted="object")
    if root.get("additionalProperties") is not None:
        yield (), Fact("schema.open-root")
    metadata = _properties(root).get("metadata", {})
    said = {key for key, value in metadata.items() if value} - {"type", "properties", "default", "example"}
    if said - {"externalDocs"} or _properties(metadata).keys() - {"name", "generateName"}:
        yield ("metadata",), Fact("schema.metadata")


def _faults(node: Json, path: Path) -> Iterator[Fault]:
    properties, others = _properties(node), node.get("additionalProperties")
    if not (node.get("type") or node.get(INT_OR_STRING) or node.get(PRESERVE)):
        yield path, Fact("schema.no-type")
    if node.get("type") == "array" and "items" not in node:
        yield path, Fact("schema.no-items")
    if properties and others not in (None, True):
        yield path, Fact("schema.both")
    if node.get(INT_OR_STRING) and (node.get(PRESERVE) or node.get(EMBEDDED)):
        yield path, Fact("schema.scalar-with-fields")
    holds_fields = node.get("type") == "object" and others is None and (properties or node.get(PRESERVE))
    if node.get(EMBEDDED) and not holds_fields:
        yield path, Fact("schema.embedded")
    if node.get(EMBEDDED) or not path:
        for key, wanted in _RESOURCE_TYPES.items():
            if key in properties and properties[key].get("type") != wanted:
                yield (*path, key), Fact("schema.wrong-type", wanted=wanted)
    for branch in _branches(_without_int_or_string(node)):
        yield from _branch_faults(branch, path)
    for key, child in properties.items():
        yield from _faults(child, (*path, key))
    for step, below in ((Wildcard.ITEM, node.get("items")), (Wildcard.KEY, others)):
        if isinstance(below, dict):
            yield from _faults(below, (*path, step))


def _without_int_or_string(node: Json) -> Json:
    """Takes out the two forms in which a junctor may name a type."""
    if node.get("anyOf") == INTEGER_OR_STRING:
        node = node | {"anyOf": []}
    first, *rest = node.get("allOf") or [{}]
    if first.get("anyOf") == INTEGER_OR_STRING:
        node = node | {"allOf": [first | {"anyOf": []}, *rest]}
    return node


def _branch_faults(branch: Json, path: Path) -> Iterator[Fault]:
    """A junctor may restrict a value, and say nothing of its shape."""
    said = [key for key in _OUTSIDE_ONLY if branch.get(key)]
    said += ["default"] if branch.get("default") is not None else []
    # 1.30 refuses false too. With a cluster, the dry run of the release finds that.
    said += ["additionalProperties"] if branch.get("additionalProperties") not in (None, False) else []
    said += ["metadata"] if "metadata" in _properties(branch) else []
    yield from ((path, Fact("schema.in-junctor", key=key)) for key in said)
    for inner in _branches(branch):
        yield from _branch_faults(inner, path)
    for key, child in _properties(branch).items():
        yield from _branch_faults(child, (*path, key))
    if "items" in branch:
        yield from _branch_faults(branch["items"], (*path, Wildcard.ITEM))


def _undeclared(branches: list[Json], node: Json | None, path: Path) -> Iterator[Fault]:
    """The API server holds only the root's junctors to this."""
    for branch in branches:
        if node is None:
            yield path, Fact("schema.only-in-junctor")
            return
        yield from _undeclared(_branches(branch), node, path)
        for key, child in _properties(branch).items():
            yield from _undeclared([child], _properties(node).get(key), (*path, key))
        if "items" in branch:
            yield from _undeclared([branch["items"]], node.get("items"), (*path, Wildcard.ITEM))


def _branches(node: Json) -> list[Json]:
    lists = (node.get(key) or () for key in ("allOf", "anyOf", "oneOf"))
    return [branch for branches in lists for branch in branches] + ([node["not"]] if "not" in node else [])


def _properties(node: Json) -> dict[str, Json]:
    return {key: child or {} for key, child in (node.get("properties") or {}).items()}
