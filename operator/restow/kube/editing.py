"""Edits a CRD without overwriting anybody's change, and leaves its installer the owner of its versions."""

from collections.abc import Callable
from typing import Any

from restow.kube import errors
from restow.kube.client import Api
from restow.kube.crds import CrdChanged, crd_not_found
from restow.kube.swapping import as_read, swap
from restow.model.crd import Crd
from restow.model.guard import JUDGED
from restow.model.installers import handed_back
from restow.model.resources import CRDS
from restow.model.values import Json


async def patch_as_read(api: Api, crd: Crd, patch: Json) -> Crd:
    """Sends a merge patch, to the status if it has one. Raises Conflict if `crd` has been written since."""
    path = CRDS.path(name=crd.name) + ("/status" if "status" in patch else "")
    return Crd(await api.patch(path, as_read(crd.raw, patch)))


async def swap_crd(api: Api, name: str, edit: Callable[[Crd], Json | None]) -> Crd:
    """Sends the merge patch that `edit` makes for the CRD as it now is, if any, and returns the result."""
    try:
        return Crd(await swap(api, CRDS.path(name=name), lambda raw: edit(Crd(raw))))
    except errors.NotFound:
        raise crd_not_found(name) from None


def owners_patch(entries: list[Json] | None) -> Json | None:
    """Returns the patch that replaces managedFields, or no patch for None."""
    return None if entries is None else {"metadata": {"managedFields": entries}}


async def edit_crd(api: Api, crd: Crd, wanted: Crd) -> Crd:
    """Writes the spec and annotations of `wanted`, unless the CRD has changed since `crd` was read."""
    changes = {key: value for key, value in wanted.spec.items() if value != crd.spec[key]}
    annotations = {
        key: wanted.annotations.get(key)
        for key in crd.annotations | wanted.annotations
        if wanted.annotations.get(key) != crd.annotations.get(key)
    }

    def patch(latest: Crd) -> Json | None:
        if latest.uid == crd.uid and changes and all(latest.spec[key] == changes[key] for key in changes):
            return None  # an earlier try went through, and only its reply was lost
        if not latest.revision.continues(crd.revision) or latest.stored != crd.stored:
            raise CrdChanged(crd.name)
        spec = {key: _replacing(latest.spec[key], value) for key, value in changes.items()}
        return {"metadata": {"annotations": annotations} if annotations else {}, "spec": spec}

    await swap_crd(api, crd.name, patch)
    return await hand_back(api, crd.name, before_edit=crd)


def _replacing(old: Any, new: Any) -> Any:
    """Returns the merge patch that leaves nothing of `old`."""
    if not isinstance(old, dict) or not isinstance(new, dict):
        return new
    return dict.fromkeys(old) | {key: _replacing(old.get(key), value) for key, value in new.items()}


async def set_served(api: Api, crd: Crd, version: str, served: bool) -> Crd:
    versions = crd.versions | {version: crd.versions[version] | {"served": served}}
    return await edit_crd(api, crd, crd.with_spec(versions=list(versions.values())))


async def hand_back(api: Api, name: str, *, before_edit: Crd | None = None) -> Crd:
    """Gives spec.versions back to its owners. Without `before_edit`, it ends an edit that was cut short."""
    return await swap_crd(api, name, lambda crd: owners_patch(handed_back(crd, before_edit)))


async def take_back_pass(api: Api, crd: Crd) -> None:
    """Removes the annotation that lets a change past restow's guard, if `crd` has it."""
    if JUDGED in crd.annotations:
        await api.patch(CRDS.path(name=crd.name), {"metadata": {"annotations": {JUDGED: None}}})
