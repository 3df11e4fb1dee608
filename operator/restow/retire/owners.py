"""Objects of any kind whose owner reference names an old version.

Once that version is unserved, the garbage collector cannot look the owner up, and never deletes them.
"""

import shlex
from collections import Counter
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from restow.kube import errors
from restow.kube.client import Api
from restow.kube.discovery import collectable_resources
from restow.kube.paging import objects
from restow.model.checks import Check, Result, first_few, listed
from restow.model.crd import Crd
from restow.model.resources import Resource
from restow.model.values import Json, object_name


@dataclass(frozen=True)
class Child:
    resource: Resource
    metadata: Json

    @property
    def name(self) -> str:
        return object_name(self.metadata.get("namespace"), self.metadata["name"])


def resource_name(resource: Resource) -> str:
    return f"{resource.plural}.{resource.group}".rstrip(".")


def owner_version(reference: Json, crd: Crd) -> str | None:
    """The version that an owner reference names, if it points to one of this CRD's objects."""
    group, _, version = reference["apiVersion"].rpartition("/")
    return version if (group, reference["kind"]) == (crd.group, crd.kind) else None


async def children(
    api: Api, crd: Crd, is_old: Callable[[str], bool], unread: list[str]
) -> AsyncIterator[Child]:
    """What could not be listed is added to `unread`."""
    resources, silent = await collectable_resources(api)
    unread += silent
    for resource in resources:
        try:
            async for obj in objects(api, resource, metadata_only=True):
                versions = (owner_version(item, crd) for item in obj["metadata"].get("ownerReferences") or ())
                if any(version and is_old(version) for version in versions):
                    yield Child(resource, obj["metadata"])
        except errors.ApiError as error:
            # A CRD that was deleted since discovery has no objects. One that lost this version may have.
            gone = isinstance(error, errors.NotServed | errors.NotFound) and await _gone(api, resource)
            if not gone:
                denied = isinstance(error, errors.MissingPermission)
                unread.append(resource_name(resource) + (" (no permission to list)" if denied else ""))


async def _gone(api: Api, resource: Resource) -> bool:
    resources, _ = await collectable_resources(api)
    return resource_name(resource) not in map(resource_name, resources)


async def check_owner_references(api: Api, crd: Crd, version: str) -> Check:
    counts: Counter[str] = Counter()
    examples: dict[str, str] = {}
    unread: list[str] = []
    async for child in children(api, crd, lambda named: named == version, unread):
        kind = resource_name(child.resource)
        counts[kind] += 1
        examples.setdefault(kind, child.name)
    if counts:
        kinds = (f"{kind} ({count:,}, such as {examples[kind]})" for kind, count in counts.items())
        message = (
            f"Owner references name {version} in {listed(kinds)}. Without {version}, deleting an owner "
            f"leaves these behind. Mend them: {shlex.join(['restow', 'repair', crd.name])}"
        )
        return Check("OwnerReferences", Result.FAILED, message, first_few(map(" ".join, examples.items())))
    if unread:
        message = (
            f"Owner references could not be read in {listed(unread)}. "
            "Make those readable, or skip the check OwnerReferences."
        )
        return Check("OwnerReferences", Result.UNREADABLE, message)
    return Check("OwnerReferences", Result.PASSED, f"No owner reference names {version}.")
