"""Chooses among the resources in the cluster's etcd, built-in or custom, by the names that kubectl takes."""

import fnmatch
import re
from collections.abc import Sequence
from dataclasses import dataclass

from restow.kube import errors
from restow.kube.client import Api
from restow.kube.crds import crd_names, find_crd
from restow.kube.discovery import Served, full_name, served_resources
from restow.kube.paging import objects
from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact, kubectl
from restow.model.resources import API_SERVICES, Resource
from restow.model.values import dig

_VERSION = re.compile(r"v[0-9]+((alpha|beta)[0-9]+)?")


@dataclass(frozen=True, kw_only=True)
class Choice:
    chosen: list[Served]
    known: list[Served]  # every resource that is stored, wherever
    elsewhere: list[str]  # the groups of aggregated API servers, which have storage of their own
    unseen: list[str]  # what was asked for and cannot be listed: CRDs that serve nothing, and API versions


async def choose_resources(api: Api, names: Sequence[str]) -> Choice:
    """Finds the resources of these names, or with no name all that this etcd holds."""
    served, silent = await served_resources(api)
    known = [item for item in served if {"list", "patch"} <= item.verbs]
    if names:
        found = [item for name in ",".join(names).split(",") for item in _named(name, served, known)]
        try:
            elsewhere = await _aggregated_groups(api)
        except errors.MissingPermission:
            elsewhere = []
        return Choice(chosen=list(dict.fromkeys(found)), known=known, elsewhere=elsewhere, unseen=[])
    elsewhere = await _aggregated_groups(api)
    unseen = sorted({*await crd_names(api)} - {item.name for item in known})
    unseen += [version for version in silent if version.partition("/")[0] not in elsewhere]
    chosen = [item for item in known if item.resource.group not in elsewhere and not item.is_twin]
    return Choice(chosen=chosen, known=known, elsewhere=elsewhere, unseen=unseen)


async def _aggregated_groups(api: Api) -> list[str]:
    specs = [service["spec"] async for service in objects(api, API_SERVICES)]
    return sorted({spec["group"] for spec in specs if dig(spec, "service")})


def _named(name: str, served: list[Served], stored: list[Served]) -> list[Served]:
    wanted = name.lower()
    alias, _, group = wanted.partition(".")
    version, _, rest = group.partition(".")
    groups = [group, rest] if _VERSION.fullmatch(version) else [group]
    candidates = [item for item in served if alias in item.aliases]
    # As in kubectl, a name without a group means the first that has it, and a plural beats a short name.
    candidates.sort(key=lambda item: item.resource.plural != alias)
    if match := next((item for item in candidates if not group or item.resource.group in groups), None):
        if match not in stored:
            raise BadInput(Fact("kube.not-stored", name=match.name))
        return [match]
    several = [item for item in stored if wanted in item.categories or fnmatch.fnmatch(item.name, wanted)]
    if not several:
        raise BadInput(Fact("kube.no-resource", name=name), kubectl("api-resources"))
    return several


async def defining_crd(api: Api, resource: Resource) -> Crd | None:
    return await find_crd(api, full_name(resource)) if "." in resource.group else None
