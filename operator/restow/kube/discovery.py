"""What the API server says that it serves."""

from restow.kube import errors
from restow.kube.client import Api
from restow.kube.paging import objects
from restow.model.crd import Crd
from restow.model.resources import Resource, group_path
from restow.model.values import Json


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
