"""Edits to a CRD's versions that leave its installer the owner."""

from collections.abc import Callable

from restow.kube import errors
from restow.kube.client import Api
from restow.kube.crds import CrdChanged, read_crd
from restow.kube.retries import retrying
from restow.model.crd import Crd
from restow.model.installers import handed_back
from restow.model.resources import CRDS
from restow.model.values import Json


async def edit_versions(api: Api, crd: Crd, edit: Callable[[list[Json]], list[Json]]) -> Crd:
    """Replace spec.versions with `edit` of it, unless the CRD has changed since `crd` was read."""
    versions = edit(crd.spec["versions"])

    async def swap() -> None:
        latest = await read_crd(api, crd.name)
        if latest.uid == crd.uid and latest.spec["versions"] == versions:
            return  # an earlier try went through, and only its reply was lost
        if not latest.revision.continues(crd.revision) or latest.stored != crd.stored:
            raise CrdChanged(crd.name)
        guard = {"resourceVersion": latest.metadata["resourceVersion"]}
        await api.patch(CRDS.path(name=crd.name), {"metadata": guard, "spec": {"versions": versions}})

    await retrying(swap, on=(errors.Conflict,))
    return await hand_back(api, crd.name, before_edit=crd)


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
