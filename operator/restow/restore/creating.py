"""Creates a deleted object again from its copy."""

from collections.abc import Iterable, Sequence

from restow.kube import errors
from restow.kube.client import METADATA, Api
from restow.model.crd import Crd
from restow.model.findings import Cause, Finding
from restow.model.paths import Path
from restow.model.reasons import Reason
from restow.model.resources import Resource
from restow.model.schema.tree import as_stored, mistyped
from restow.model.values import Json, differences
from restow.restore.backup_files import Copy
from restow.restore.result import Obstacle
from restow.restore.writing import UNFINISHED


def owners_first(objects: Sequence[list[Copy]]) -> Iterable[list[list[Copy]]]:
    """Yields the objects in rounds, so that each comes after those of its owners that the backup holds."""
    while objects:
        waiting = {copies[0].uid for copies in objects}
        later = [copies for copies in objects if not waiting.isdisjoint(copies[0].owner_uids)]
        if len(later) == len(objects):  # they own each other
            later = []
        postponed = set(map(id, later))
        yield [copies for copies in objects if id(copies) not in postponed]
        objects = later


async def rehearse_creation(api: Api, crd: Crd, copy: Copy) -> None:
    """Raises an obstacle unless the object would come back with every value."""
    saved, schema = copy.saved, crd.schema(crd.storage)
    if crd.webhook and copy.version not in crd.served:
        raise Obstacle(Reason.NO_PLACE_FOR_VALUE, [(key,) for key in _values(saved)])
    if not crd.webhook:
        stored = as_stored(as_stored(saved, crd.schema(_version(crd, copy))), schema)
        if paths := _missing(crd, copy, saved, stored) + mistyped(stored, schema):
            raise Obstacle(Reason.NO_PLACE_FOR_VALUE, paths)
    body = _body(crd, copy, [])
    reply = await api.create(_collection(crd, copy), body, dry_run=True)
    if paths := _missing(crd, copy, body, reply):
        if crd.webhook and copy.version != crd.storage:
            raise Obstacle(Reason.NO_PLACE_FOR_VALUE, paths)
        raise Obstacle.of(Finding(Reason.REJECTED, paths[0], cause=Cause.ADMISSION_CHANGES))


async def create(api: Api, crd: Crd, copy: Copy) -> bool:
    """Creates the object, but for its status. Returns whether all its owners were found."""
    # The garbage collector would delete an object whose owner has another UID now, or is gone.
    references = copy.saved["metadata"].get("ownerReferences") or ()
    found = [item | {"uid": uid} for item in references if (uid := await _uid_now(api, item, copy.namespace))]
    await api.create(_collection(crd, copy), _body(crd, copy, found))
    return len(found) == len(references)


def _version(crd: Crd, copy: Copy) -> str:
    return copy.version if crd.webhook else crd.storage


def _collection(crd: Crd, copy: Copy) -> str:
    return crd.resource(_version(crd, copy)).path(copy.namespace)


def _body(crd: Crd, copy: Copy, references: list[Json]) -> Json:
    version, body = _version(crd, copy), copy.saved
    body["metadata"]["ownerReferences"] = references
    body["metadata"].setdefault("annotations", {})[UNFINISHED] = "true"
    if crd.has_status(version):
        body.pop("status", None)
    return body | {"apiVersion": crd.api_version(version)}


def _values(obj: Json) -> Json:
    return {key: value for key, value in obj.items() if key not in ("apiVersion", "kind", "metadata")}


def _missing(crd: Crd, copy: Copy, before: Json, after: Json) -> list[Path]:
    found = differences(_values(before), _values(after))
    return copy.without_defaults(crd, [item.path for item in found if item.kind != "added"])


async def _uid_now(api: Api, reference: Json, namespace: str) -> str | None:
    group, _, version = reference["apiVersion"].rpartition("/")
    try:
        served = await api.get(f"/apis/{group}/{version}" if group else f"/api/{version}")
        for item in served["resources"]:
            if item["kind"] == reference["kind"] and "/" not in item["name"]:
                where = namespace if item["namespaced"] else None
                path = Resource(group, version, item["name"]).path(where, reference["name"])
                return str((await api.get(path, accept=METADATA))["metadata"]["uid"])
    except (errors.NotFound, errors.NotServed, errors.NamespaceMissing):
        pass
    return None
