"""What the API server says that it serves."""

from restow.kube import errors
from restow.kube.client import Api
from restow.kube.paging import objects
from restow.model.crd import Crd, storage_hash
from restow.model.resources import Resource, group_path
from restow.model.values import Json

_IGNORED_BY_COLLECTOR = {("", "events"), ("events.k8s.io", "events")}


async def served_storage_hash(api: Api, crd: Crd, version: str) -> str | None:
    """The storage hash that discovery shows under `version`, or None if it does not list the CRD there."""
    try:
        listing = await api.get(group_path(crd.group, version))
    except (errors.NotServed, errors.NotFound):
        return None
    hashes = (item.get("storageVersionHash") for item in listing["resources"] if item["name"] == crd.plural)
    return next(hashes, None)


async def optional_objects(api: Api, group: str, plural: str) -> list[Json]:
    """All objects of a small resource that only some clusters serve, at whichever version they do."""
    try:
        versions = (await api.get(group_path(group)))["versions"]
    except (errors.NotServed, errors.NotFound):
        return []
    for version in versions:
        try:
            return [item async for item in objects(api, Resource(group, version["version"], plural))]
        except (errors.NotServed, errors.NotFound):
            continue
    return []


async def collectable_resources(api: Api) -> tuple[list[Resource], list[str]]:
    """Every resource that the garbage collector looks after, and the API versions that did not answer.

    Each comes in its storage version where that is served: reading it there converts nothing,
    and is no traffic on a version that is on its way out.
    """
    groups = (await api.get("/apis"))["groups"]
    versions = [
        ("", "v1"),
        *((group["name"], item["version"]) for group in groups for item in group["versions"]),
    ]
    chosen: dict[tuple[str, str], Resource] = {}
    silent = []
    for group, version in versions:  # the most preferred version of a group comes first
        try:
            listing = await api.get(group_path(group, version), patience=2)
        except (errors.NotServed, errors.NotFound):
            continue
        except errors.Unavailable:
            silent.append(f"{group}/{version}")
            continue
        for item in listing["resources"]:
            key = group, item["name"]
            if key in _IGNORED_BY_COLLECTOR or not {"list", "watch", "delete"} <= set(item["verbs"] or ()):
                continue
            if key not in chosen or item.get("storageVersionHash") == storage_hash(
                group, version, item["kind"]
            ):
                chosen[key] = Resource(group, version, item["name"])
    return list(chosen.values()), silent
