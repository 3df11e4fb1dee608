"""Edits a CRD so that it has its removed versions back and stranded objects can be read, and undoes that.

Each edit leaves a mark in the CRD, so that a later run can finish or undo it.
"""

import re
from collections.abc import Iterable

from restow.model.crd import Crd
from restow.model.facts import Fact, Problem
from restow.model.reasons import Reason
from restow.model.schema.tree import CEL, EMBEDDED, PRESERVE
from restow.model.values import Json, decode, dig, encode
from restow.retire.old_versions import RESTORED, restored_versions

FENCE = "restow repair is reading stranded objects. If it has stopped, run it again"
_SAVED_CONVERSION = "restow.dev/conversion-before-repair"
# A rule that names oldSelf runs on every update, of the status too, and on no create.
_FENCE_RULE = {"rule": "self.kind != oldSelf.kind", "message": FENCE}


def stranded_version(message: str, crd: Crd) -> str | None:
    """Returns the version that the API server says it cannot convert from."""
    match = re.search(rf"invalid group/version: {re.escape(crd.group)}/([a-z][-a-z0-9]*)", message)
    return match[1] if match else None


def _edited(crd: Crd, annotations: Json, **spec: object) -> Crd:
    metadata = crd.metadata | {"annotations": annotations}
    return Crd(crd.raw | {"metadata": metadata, "spec": crd.spec | spec})


def revived(crd: Crd, names: Iterable[str], earlier: Crd | None) -> Crd:
    """Puts versions back. Without `earlier`, a version that an earlier run has put back keeps its schema."""
    kept = {} if earlier else crd.versions
    entries = {name: (kept.get(name) or _entry(crd, name, earlier)) | {"served": True} for name in names}
    crd = _edited(crd, crd.annotations, versions=list((crd.versions | entries).values()))
    if earlier is None or earlier.webhook is None or earlier.webhook_address == crd.webhook_address:
        return crd
    saved = {_SAVED_CONVERSION: encode(crd.spec["conversion"]).decode()}
    return _edited(crd, saved | crd.annotations, conversion=earlier.spec["conversion"])


def without_webhook(crd: Crd) -> Crd:
    return _edited(crd, crd.annotations, conversion={"strategy": "None"})


def _entry(crd: Crd, name: str, earlier: Crd | None) -> Json:
    if earlier and name not in earlier.versions:
        fact = Fact("repair.version-not-in-file", crd=crd.name, version=name)
        raise Problem(Reason.STRANDED_OBJECTS, fact)
    schema = dig(earlier.versions[name], "schema", "openAPIV3Schema") if earlier else None
    model = earlier.versions[name] if earlier else crd.versions[crd.storage]
    return {
        "name": name,
        "storage": False,
        "deprecated": True,
        "deprecationWarning": RESTORED,
        "schema": {"openAPIV3Schema": _opened(schema or {"type": "object"}, is_resource=True)},
    } | ({"subresources": {"status": {}}} if dig(model, "subresources", "status") is not None else {})


def _opened(schema: Json, *, is_resource: bool = False) -> Json:
    """Returns a schema that prunes nothing. The objects may come from a release with more fields."""
    is_resource = is_resource or bool(schema.get(EMBEDDED))
    node = dict(schema)
    if properties := schema.get("properties"):
        node["properties"] = {
            key: child if is_resource and key == "metadata" else _opened(child or {})
            for key, child in properties.items()
        }
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            node[key] = _opened(schema[key])
    if schema.get("type") == "object" and "additionalProperties" not in schema:
        node[PRESERVE] = True
    return node


def fenced(crd: Crd) -> Crd:
    """Refuses every update. Once a stranded object can be read, any client's write could lose its fields."""
    # Under a webhook, the proof is a dry run through the restored version.
    return _with_fence(crd, crd.versions.keys() - set(restored_versions(crd) if crd.webhook else ()))


def unfenced(crd: Crd) -> Crd:
    return _with_fence(crd, set())


def _with_fence(crd: Crd, names: set[str]) -> Crd:
    def edited(version: Json) -> Json:
        schema = dig(version, "schema", "openAPIV3Schema")
        if not schema:
            return version
        rules = [rule for rule in schema.get(CEL) or () if rule != _FENCE_RULE]
        rules += [_FENCE_RULE] if version["name"] in names else []
        rest = {key: value for key, value in schema.items() if key != CEL}
        return version | {"schema": {"openAPIV3Schema": rest | ({CEL: rules} if rules else {})}}

    return _edited(crd, crd.annotations, versions=[*map(edited, crd.versions.values())])


def withdrawn(crd: Crd) -> Crd:
    """Returns the CRD as its installer left it, but for restored versions that storedVersions still lists."""
    leaving = set(restored_versions(crd)) - set(crd.stored)
    staying = [version for name, version in crd.versions.items() if name not in leaving]
    crd = unfenced(_edited(crd, crd.annotations, versions=staying))
    if restored_versions(crd) or _SAVED_CONVERSION not in crd.annotations:
        return crd
    annotations = dict(crd.annotations)
    conversion = decode(annotations.pop(_SAVED_CONVERSION))
    return _edited(crd, annotations, conversion=conversion)
