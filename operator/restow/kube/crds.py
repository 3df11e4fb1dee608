"""Finds CRDs by the names that kubectl takes."""

import fnmatch
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass

from restow.kube import errors
from restow.kube.client import Api
from restow.kube.paging import objects
from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact, Problem, kubectl
from restow.model.reasons import Reason
from restow.model.resources import CRDS

_LIST_CRDS = kubectl("get", "crds")


class CrdChanged(Problem):
    """What was decided from an earlier reading of the CRD no longer holds."""

    def __init__(self, name: str) -> None:
        super().__init__(Reason.CRD_CHANGED, Fact("kube.crd-changed", name=name))


async def find_crd(api: Api, name: str) -> Crd | None:
    try:
        return Crd(await api.get(CRDS.path(name=name)))
    except errors.NotFound:
        return None


async def read_crd(api: Api, name: str) -> Crd:
    crd = await find_crd(api, name)
    if crd is None:
        raise crd_not_found(name)
    return crd


def crd_not_found(name: str) -> Problem:
    return Problem(Reason.CRD_NOT_FOUND, Fact("kube.no-crd", name=name), _LIST_CRDS)


async def all_crds(api: Api) -> AsyncIterator[Crd]:
    async for raw in objects(api, CRDS):
        yield Crd(raw)


async def crd_names(api: Api) -> list[str]:
    return [crd["metadata"]["name"] async for crd in objects(api, CRDS, metadata_only=True)]


async def resolve_names(api: Api, names: Sequence[str]) -> list[str]:
    """Returns full names for globs, and for plurals, singulars, kinds and short names with any group."""
    found: list[str] = []
    known = await crd_names(api) if any(map(is_glob, names)) else []
    for name in names:
        matches = fnmatch.filter(known, name.lower()) if is_glob(name) else [await _resolve(api, name)]
        if not matches:
            raise BadInput(Fact("kube.no-crd-matches", name=name), _LIST_CRDS)
        found += matches
    return list(dict.fromkeys(found))


def is_glob(name: str) -> bool:
    return bool({"*", "?", "["} & set(name))


@dataclass(frozen=True, kw_only=True)
class Selection:
    """These are the CRDs that a command was asked about."""

    names: Sequence[str] = ()
    in_files: Sequence[Crd] = ()
    every: bool = False

    async def resolve(self, api: Api, wanted: Callable[[Crd], object]) -> list[str]:
        """Returns their names, less those of the files that the cluster lacks. `wanted` narrows --all."""
        found = await resolve_names(api, self.names)
        found += [crd.name for crd in self.in_files if await find_crd(api, crd.name)]
        if self.every:
            found += [crd.name async for crd in all_crds(api) if wanted(crd)]
        return list(dict.fromkeys(found))


async def _resolve(api: Api, name: str) -> str:
    wanted = name.lower()
    # A full name needs no right to list.
    if "." in wanted.strip(".") and not {"/", "%"} & set(wanted) and await find_crd(api, wanted):
        return wanted
    matches = [crd.name async for crd in all_crds(api) if wanted in _aliases(crd)]
    if not matches:
        raise BadInput(Fact("kube.no-crd", name=name), _LIST_CRDS)
    if len(matches) > 1:
        raise BadInput(Fact("kube.ambiguous", name=name, matches=matches))
    return matches[0]


def _aliases(crd: Crd) -> set[str]:
    names = crd.spec["names"]
    short = {crd.plural, crd.kind.lower(), names.get("singular"), *names.get("shortNames", ())} - {None}
    groups = [crd.group, *(f"{version}.{crd.group}" for version in crd.versions)]
    return short | {f"{name}.{group}" for name in short for group in groups}
