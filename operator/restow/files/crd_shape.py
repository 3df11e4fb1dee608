"""Checks that a document is a CRD that restow can read. The API server checks those of a cluster."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from restow.model.facts import Fact
from restow.model.paths import Path
from restow.model.schema.tree import CEL, EMBEDDED, INT_OR_STRING, LIST_KEYS, LIST_TYPE, PRESERVE
from restow.model.values import Json, dig

# A shape is a type, a list with the shape of its items, or a mapping with the shapes of its keys.
# The key * stands for all, and one that ends in ! is required.
_SCHEMA: Json = {
    **dict.fromkeys(("type", "format", "pattern", LIST_TYPE), str),
    **dict.fromkeys(("nullable", "exclusiveMinimum", "exclusiveMaximum", INT_OR_STRING), bool),
    **dict.fromkeys((PRESERVE, EMBEDDED), bool),
    **{f"{end}{what}": int for end in ("min", "max") for what in ("Length", "Items", "Properties")},
    **dict.fromkeys(("minimum", "maximum", "multipleOf"), float),
    "enum": list,
    "required": [str],
    LIST_KEYS: [str],
    CEL: [dict],
}
_SCHEMA |= {"properties": {"*": _SCHEMA}, "items": _SCHEMA, "not": _SCHEMA, "additionalProperties": _SCHEMA}
_SCHEMA |= {key: [_SCHEMA] for key in ("allOf", "anyOf", "oneOf")}
_TYPES = ("object", "array", "string", "integer", "number", "boolean")
_VERSION = {
    "name!": str,
    "served": bool,
    "storage": bool,
    "schema": {"openAPIV3Schema": _SCHEMA},
    "subresources": dict,
}
_WEBHOOK = {"conversionReviewVersions": list, "clientConfig": {"url": str, "caBundle": str, "service": dict}}
_CRD = {
    "metadata!": {"name!": str, "labels": {"*": str}, "annotations": {"*": str}},
    "spec!": {
        "group!": str,
        "names!": {"kind!": str, "plural!": str, "singular": str, "shortNames": list},
        "versions!": [_VERSION],
        "preserveUnknownFields": bool,
        "conversion": {"webhook": _WEBHOOK},
    },
    "status": {"storedVersions": [str], "conditions": list},
}


def crd_faults(raw: Json) -> Iterator[Fact]:
    """Yields what is wrong. Take only the first: each check relies on those before it."""
    if raw.get("apiVersion") != "apiextensions.k8s.io/v1":
        yield Fact("files.crd-api-version", found=raw.get("apiVersion"))
    yield from _faults(raw, _CRD, ())
    at = ("spec", "conversion", "webhook", "clientConfig")
    if (client := dig(raw, *at)) is not None and not client.get("url"):
        yield from _faults(client, {"service!": {"name!": str, "namespace!": str}}, at)
    names = Counter(version["name"] for version in raw["spec"]["versions"])
    yield from (Fact("files.crd-version-twice", version=name) for name, count in names.items() if count > 1)
    storage = [version["name"] for version in raw["spec"]["versions"] if version.get("storage")]
    if len(storage) != 1:
        yield Fact("files.crd-storage", versions=storage)


def _faults(value: Any, shape: Any, path: Path) -> Iterator[Fact]:
    wanted = shape if isinstance(shape, type) else type(shape)
    if value is None:
        yield Fact("files.crd-missing", path=path)
    elif type(value) is not wanted and (type(value), wanted) != (int, float):
        yield Fact("files.crd-mistyped", path=path, wanted=wanted, found=type(value))
    elif isinstance(shape, list):
        for index, item in enumerate(value):
            yield from _faults(item, shape[0], (*path, index))
    elif shape is _SCHEMA:
        yield from _schema_faults(value, path)
    elif isinstance(shape, dict):
        for written, inner in shape.items():
            for key in value if written == "*" else [written.removesuffix("!")]:
                if written.endswith("!") and value.get(key) in (None, ""):
                    yield Fact("files.crd-missing", path=(*path, key))
                elif value.get(key) is not None:
                    yield from _faults(value[key], inner, (*path, key))


def _schema_faults(schema: Json, path: Path) -> Iterator[Fact]:
    for key, value in list(schema.items()):
        if key in _SCHEMA and value is None:
            del schema[key]  # to the API server a null keyword is an absent one
        elif key in _SCHEMA and not (key == "additionalProperties" and isinstance(value, bool)):
            yield from _faults(value, _SCHEMA[key], (*path, key))
    if schema.get("type") and schema["type"] not in _TYPES:
        yield Fact("files.crd-type", path=(*path, "type"), types=_TYPES)
    if schema.get("multipleOf", 1) <= 0:
        yield Fact("files.crd-not-positive", path=(*path, "multipleOf"))
