"""Asks the API server what it serves."""

from dataclasses import dataclass

from restow.kube import errors
from restow.kube.client import Api
from restow.kube.paging import objects
from restow.model.crd import Crd, storage_hash
from restow.model.resources import Resource, group_path
from restow.model.values import Json


async def served_storage_hash(api: Api, crd: Crd, version: str) -> str | None:
    """Returns the storage hash that discovery shows under `version`, if it lists the CRD there."""
    try:
        listing = await api.get(group_path(crd.group, version))
    except (errors.NotServed, errors.NotFound):
        return None
    hashes = (item.get("storageVersionHash") for item in listing["resources"] if item["name"] == crd.plural)
    return next(hashes, None)


async def optional_objects(api: Api, group: str, plural: str) -> list[Json]:
    """Lists a small resource that only some clusters serve, at whichever version they do."""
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


@dataclass(frozen=True)
class Served:
    """This is a resource as discovery lists it."""

    resource: Resource
    verbs: frozenset[str]
    aliases: frozenset[str]  # its plural, singular, kind and short names, in lower case
    categories: frozenset[str]

    @property
    def name(self) -> str:
        return full_name(self.resource)

    @property
    def is_event(self) -> bool:
        return self.name == "events" or self.is_twin

    @property
    def is_twin(self) -> bool:
        """Says whether it only shows the objects of another resource."""
        return self.name == "events.events.k8s.io"


def full_name(resource: Resource) -> str:
    """Names a resource as kubectl and an encryption configuration do."""
    return f"{resource.plural}.{resource.group}".removesuffix(".")


async def api_versions(api: Api) -> dict[str, list[Json] | None]:
    """Returns the resources of each API version, or None if it did not answer. Preferred ones come first."""
    groups = (await api.get("/apis"))["groups"]
    found: dict[str, list[Json] | None] = {}
    for name in ("v1", *(item["groupVersion"] for group in groups for item in group["versions"])):
        group, _, version = name.rpartition("/")
        try:
            found[name] = (await api.get(group_path(group, version), patience=2))["resources"]
        except (errors.NotServed, errors.NotFound):
            continue
        except (errors.Unavailable, errors.MissingPermission):
            found[name] = None
    return found


async def served_resources(api: Api) -> tuple[list[Served], list[str]]:
    """Returns every resource, in kubectl's order of preference, and the API versions that did not answer.

    Each comes in its storage version where that is served: reading it there converts nothing,
    and is no traffic on a version that is on its way out.
    """
    listings = await api_versions(api)
    chosen: dict[tuple[str, str], Served] = {}
    for name, items in listings.items():
        group, _, version = name.rpartition("/")
        for item in items or ():
            plural = item["name"]
            stored_here = item.get("storageVersionHash") == storage_hash(group, version, item["kind"])
            if "/" not in plural and (stored_here or (group, plural) not in chosen):
                chosen[group, plural] = _served(Resource(group, version, plural), item)
    return list(chosen.values()), [name for name, items in listings.items() if items is None]


def _served(resource: Resource, item: Json) -> Served:
    aliases = {item["name"], item.get("singularName"), item["kind"].lower(), *(item.get("shortNames") or ())}
    verbs, categories = frozenset(item["verbs"] or ()), frozenset(item.get("categories") or ())
    return Served(resource, verbs, frozenset(filter(None, aliases)), categories)


async def collectable_resources(api: Api) -> tuple[list[Resource], list[str]]:
    """Returns the resources that the garbage collector looks after, and the versions that did not answer."""
    served, silent = await served_resources(api)
    verbs = {"list", "watch", "delete"}
    return [item.resource for item in served if verbs <= item.verbs and not item.is_event], silent
