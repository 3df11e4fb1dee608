"""Edits to a CRD's versions that leave its installer the owner."""

from collections.abc import Callable
from typing import Any

from restow.kube import errors
from restow.kube.client import Api
from restow.kube.crds import CrdChanged, read_crd
from restow.kube.retries import retrying
from restow.model.crd import Crd
from restow.model.installers import handed_back
from restow.model.resources import CRDS
from restow.model.values import Json


async def edit_crd(api: Api, crd: Crd, wanted: Crd) -> Crd:
    """Write the spec and annotations of `wanted`, unless the CRD has changed since `crd` was read."""
    changes = {key: value for key, value in wanted.spec.items() if value != crd.spec[key]}
    marks = crd.annotations.keys() | wanted.annotations.keys()
    annotations = {
        key: wanted.annotations.get(key)
        for key in marks
        if wanted.annotations.get(key) != crd.annotations.get(key)
    }

    async def swap() -> None:
        latest = await read_crd(api, crd.name)
        if latest.uid == crd.uid and changes and all(latest.spec[key] == changes[key] for key in changes):
            return  # an earlier try went through, and only its reply was lost
        if not latest.revision.continues(crd.revision) or latest.stored != crd.stored:
            raise CrdChanged(crd.name)
        metadata = {"resourceVersion": latest.metadata["resourceVersion"]}
        spec = {key: _replacing(latest.spec[key], value) for key, value in changes.items()}
        marked = {"annotations": annotations} if annotations else {}
        await api.patch(CRDS.path(name=crd.name), {"metadata": metadata | marked, "spec": spec})

    await retrying(swap, on=(errors.Conflict,))
    return await hand_back(api, crd.name, before_edit=crd)


def _replacing(old: Any, new: Any) -> Any:
    """The merge patch that leaves nothing of `old`."""
    if not isinstance(old, dict) or not isinstance(new, dict):
        return new
    return dict.fromkeys(old) | {key: _replacing(old.get(key), value) for key, value in new.items()}


async def edit_versions(api: Api, crd: Crd, edit: Callable[[list[Json]], list[Json]]) -> Crd:
    versions = edit(crd.spec["versions"])
    return await edit_crd(api, crd, Crd(crd.raw | {"spec": crd.spec | {"versions": versions}}))


async def set_served(api: Api, crd: Crd, version: str, served: bool) -> Crd:
    return await edit_versions(
        api,
        crd,
        lambda items: [item | {"served": served} if item["name"] == version else item for item in items],
    )


async def hand_back(api: Api, name: str, *, before_edit: Crd | None = None) -> Crd:
    """Without `before_edit`, this finishes an edit that a crash cut short."""

    async def swap() -> Crd:
        crd = await read_crd(api, name)
        entries = handed_back(crd, before_edit)
        if entries is None:
            return crd
        metadata = {"resourceVersion": crd.metadata["resourceVersion"], "managedFields": entries}
        return Crd(await api.patch(CRDS.path(name=name), {"metadata": metadata}))

    return await retrying(swap, on=(errors.Conflict,))
