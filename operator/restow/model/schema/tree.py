"""Does to a value what the API server does under a structural schema: prunes, defaults and types it.

The results share their unchanged parts with the input. Treat both as read-only.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from restow.model.facts import Fact, Problem
from restow.model.paths import Path, Step, Wildcard
from restow.model.reasons import Reason
from restow.model.schema.object_meta import malformed, tidied
from restow.model.values import Deep, Json, same

EMBEDDED, PRESERVE = "x-kubernetes-embedded-resource", "x-kubernetes-preserve-unknown-fields"
LIST_TYPE, LIST_KEYS = "x-kubernetes-list-type", "x-kubernetes-list-map-keys"
MAP_TYPE, INT_OR_STRING = "x-kubernetes-map-type", "x-kubernetes-int-or-string"
CEL = "x-kubernetes-validations"
INTEGER_OR_STRING = [{"type": "integer"}, {"type": "string"}]  # the one choice of types that anyOf may have
_NESTED = ("properties", "items", "additionalProperties")
RESOURCE_KEYS = ("apiVersion", "kind", "metadata")
PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
    "int-or-string": (int, str),
}


@dataclass(eq=False, repr=False, kw_only=True)
class Schema:
    """This is one node of an openAPIV3Schema, with the server's rules for its children worked out."""

    raw: Json = field(default_factory=dict)
    type: str | None = None
    nullable: bool = True
    default: Any = None
    embedded: bool = False
    properties: dict[str, Schema] = field(default_factory=dict)
    others: Schema | None = None  # for keys outside `properties`; None drops them
    items: Schema = field(init=False)
    has_defaults: bool = False  # anywhere below
    # For what is worked out from this node. A cache elsewhere would keep every reading of a CRD alive.
    memo: dict[object, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.usual_type = PYTHON_TYPES.get(self.type or "", (None,))[0]
        self.scalar = self.usual_type not in (dict, list)

    def child(self, step: Step) -> Schema | None:
        """Returns the schema of a key or item, or None where the server drops it."""
        if isinstance(step, str):
            return self.properties.get(step, self.others)
        return self.others if step is Wildcard.KEY else self.items

    def at(self, path: Path) -> Schema | None:
        node: Schema | None = self
        for step in path:
            node = node.child(step) if node else None
        return node


# Below x-kubernetes-preserve-unknown-fields, everything stays.
ANYTHING = Schema()
ANYTHING.others = ANYTHING.items = ANYTHING
# Where there is no schema, as below `additionalProperties: true`, scalars stay and objects are emptied.
UNSPECIFIED = Schema()
UNSPECIFIED.items = UNSPECIFIED


def compile_schema(raw: Json | None, *, prunes: bool = True) -> Schema:
    """Compiles a version's root. `prunes` is false under the legacy spec.preserveUnknownFields."""
    root = _compile(raw or {}, keeps=not raw, prunes=prunes)
    root.properties |= dict.fromkeys(RESOURCE_KEYS, ANYTHING)
    root.embedded = False  # the server has already normalised the root's metadata
    return root


def _compile(raw: Json, *, keeps: bool, prunes: bool) -> Schema:
    if any(isinstance(part, Deep) for part in (raw, *map(raw.get, _NESTED))):
        raise Problem(Reason.UNPROVEN, Fact("engine.schema-too-deep"))
    keeps = keeps or not prunes or bool(raw.get(PRESERVE))
    node = Schema(
        raw=raw,
        type="int-or-string" if raw.get(INT_OR_STRING) else raw.get("type"),
        nullable=bool(raw.get("nullable")) or not prunes,
        default=raw.get("default"),
        embedded=bool(raw.get(EMBEDDED)),
    )
    for key, child in (raw.get("properties") or {}).items():
        node.properties[key] = _compile({} if child is None else child, keeps=False, prunes=prunes)
    additional = raw.get("additionalProperties")
    if isinstance(additional, dict):
        node.others = _compile(additional, keeps=False, prunes=prunes)
    elif additional is not None and prunes:
        node.others = UNSPECIFIED
    elif keeps:
        node.others = ANYTHING
    if isinstance(raw.get("items"), dict):
        # A list that preserves unknown fields passes that on to its items, but no further.
        node.items = _compile(raw["items"], keeps=keeps, prunes=prunes)
    else:
        node.items = ANYTHING if keeps else UNSPECIFIED
    if node.embedded:
        for key in RESOURCE_KEYS:
            node.properties.setdefault(key, ANYTHING)
    children = [*node.properties.values(), node.items, node.others or UNSPECIFIED]
    node.has_defaults = any(child.default is not None or child.has_defaults for child in children)
    return node


def prune(value: Any, schema: Schema) -> Any:
    """Drops unknown fields, and nulls that are neither allowed nor defaulted."""
    if schema is ANYTHING:
        return value
    if type(value) is list:
        return [prune(item, schema.items) for item in value]
    if type(value) is not dict:
        return value
    kept = {}
    for key, item in value.items():
        child = schema.properties.get(key, schema.others)
        if child is None or (item is None and not child.nullable and child.default is None):
            continue
        if schema.embedded and key == "metadata":
            kept[key] = tidied(item)
        else:
            kept[key] = prune(item, child) if type(item) in (dict, list) else item
    return kept


def with_defaults(value: Any, schema: Schema) -> Any:
    if value is None and not schema.nullable:
        value = schema.default
    if not schema.has_defaults:
        return value
    if type(value) is list:
        return [with_defaults(item, schema.items) for item in value]
    if type(value) is not dict:
        return value
    missing = {
        key: child.default
        for key, child in schema.properties.items()
        if child.default is not None and key not in value
    }
    return {
        key: with_defaults(item, schema.child(key) or ANYTHING) for key, item in (value | missing).items()
    }


def as_stored(obj: Json, schema: Schema) -> Json:
    """Returns an object as a version holds it once it has been written in that version."""
    stored: Json = with_defaults(prune(obj, schema), schema)
    return stored


def mistyped(value: Any, schema: Schema) -> list[Path]:
    """Returns the paths of values whose type the schema does not take. It builds one only for a fault."""
    found: list[Path] = []
    kind = type(value)
    if kind is not schema.usual_type and not _has_type(value, schema):
        return [()]
    if kind is list and schema.items is not ANYTHING:
        for index, item in enumerate(value):
            if below := mistyped(item, schema.items):
                found += [(index, *path) for path in below]
    elif kind is dict:
        if schema.embedded:
            found += [(key,) for key in malformed(value)]
        properties, others = schema.properties, schema.others
        for key, item in value.items():
            child = properties.get(key, others)
            if child is None or child is ANYTHING or (type(item) is child.usual_type and child.scalar):
                continue
            if below := mistyped(item, child):
                found += [(key, *path) for path in below]
    return found


def keeps_all(obj: Json, schema: Schema) -> bool:
    """Tells whether a version has a place for every field of an object."""
    return same(obj, prune(obj, schema))


def fits(obj: Json, schema: Schema) -> bool:
    """Tells whether a version can hold all of an object."""
    return keeps_all(obj, schema) and not mistyped(obj, schema)


def _has_type(value: Any, schema: Schema) -> bool:
    types = PYTHON_TYPES.get(schema.type or "")
    if types is None or type(value) in types:
        return True
    if value is None:
        return schema.nullable
    return int in types and type(value) is float and value.is_integer()
