"""This finds the objects of any kind whose owner reference names an old version.

Once that version is unserved, the garbage collector cannot look the owner up, and never deletes them.
"""

from collections import defaultdict
from collections.abc import AsyncIterator

from restow.kube import errors
from restow.kube.client import Api
from restow.kube.discovery import collectable_resources, full_name
from restow.kube.paging import objects
from restow.model.checks import Check, Counts, Result, first_few
from restow.model.crd import Crd
from restow.model.facts import Fact
from restow.model.ownership import entries_in, manager_of
from restow.model.resources import Resource
from restow.model.values import Json, dig, name_of
from restow.retire.old_versions import repair_command


def references_of(metadata: Json) -> list[Json]:
    return metadata.get("ownerReferences") or []


def setters(metadata: Json, references: list[Json]) -> set[str]:
    """Returns the field managers that own these references."""
    keys = {f'k:{{"uid":"{reference["uid"]}"}}' for reference in references}
    return {
        manager_of(entry)
        for entry in entries_in(metadata)
        if keys.intersection(dig(entry, "fieldsV1", "f:metadata", "f:ownerReferences") or ())
    }


async def children_in(api: Api, resource: Resource, unread: list[str | Fact]) -> AsyncIterator[Json]:
    """Yields the metadata of each object that has an owner. A resource that fails is added to `unread`."""
    try:
        async for obj in objects(api, resource, metadata_only=True):
            if references_of(obj["metadata"]):
                yield obj["metadata"]
    except errors.NoCluster:
        raise
    except errors.ApiError as error:
        # A CRD that was deleted since discovery has no objects. One that lost this version may have.
        gone = isinstance(error, errors.NotServed | errors.NotFound) and await _gone(api, resource)
        if not gone:
            unread.append(unlisted(full_name(resource), error))


def unlisted(resource: str, error: errors.ApiError) -> str | Fact:
    denied = isinstance(error, errors.MissingPermission)
    return Fact("retire.denied", resource=resource) if denied else resource


async def _gone(api: Api, resource: Resource) -> bool:
    resources, _ = await collectable_resources(api)
    return full_name(resource) not in map(full_name, resources)


class References:
    """This is a summary of every owner reference in the cluster."""

    def __init__(self, unread: list[str | Fact]) -> None:
        self.unread = unread
        self.owned = Counts()  # the objects that have any owner, by resource
        # These two are by the owner's apiVersion and kind.
        self.children: defaultdict[tuple[str, str], Counts] = defaultdict(Counts)
        self.setters: defaultdict[tuple[str, str], tuple[str, ...]] = defaultdict(tuple)

    def add(self, resource: str, metadata: Json) -> None:
        name = name_of(metadata)
        self.owned.count([resource], name)
        by_owner = defaultdict(list)
        for reference in references_of(metadata):
            by_owner[reference["apiVersion"], reference["kind"]].append(reference)
        for owner, references in by_owner.items():
            self.children[owner].count([resource], name)
            self.setters[owner] = first_few({*self.setters[owner], *setters(metadata, references)})


async def find_references(api: Api) -> References:
    resources, unread = await collectable_resources(api)
    found = References([*unread])
    for resource in resources:
        async for metadata in children_in(api, resource, found.unread):
            found.add(full_name(resource), metadata)
    return found


def check_owner_references(found: References, crd: Crd, version: str, *, collector_watches: bool) -> Check:
    owner = crd.api_version(version), crd.kind
    if children := found.children.get(owner):
        managers = found.setters[owner]
        fact = Fact("retire.references", version=version, kinds=children.facts, managers=managers)
        responsible = managers or first_few(children)
        return Check("OwnerReferences", Result.FAILED, fact, responsible, (repair_command(crd, version),))
    if collector_watches and (count := found.owned[crd.name]):
        # The collector files each object under the version in which it first saw it, for good.
        example = found.owned.examples[crd.name]
        fact = Fact("retire.collector-needs", version=version, count=count, example=example)
        return Check("OwnerReferences", Result.FAILED, fact, ("kube-controller-manager",))
    if found.unread:
        fact = Fact("retire.unread", what=found.unread, name="OwnerReferences")
        return Check("OwnerReferences", Result.UNREADABLE, fact)
    return Check("OwnerReferences", Result.PASSED, Fact("retire.no-reference", version=version))
