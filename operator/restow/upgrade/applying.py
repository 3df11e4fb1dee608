"""Writes a release's CRDs. Each write is refused unless the CRD is still the one that restow has judged."""

from restow.check.installer_apply import has_placeholder
from restow.kube import errors
from restow.kube.client import Api
from restow.kube.crds import find_crd, read_crd
from restow.kube.editing import edit_crd, hand_back
from restow.kube.retries import retrying
from restow.migrate.prune import keep_on_record
from restow.model import guard
from restow.model.crd import Crd
from restow.model.facts import Fact, Problem
from restow.model.reasons import Reason
from restow.model.resources import CRDS
from restow.model.values import Json
from restow.upgrade.interim import without_borrowed
from restow.upgrade.manifest import adopted, body_of, is_same, manager_of


class ChangedMeanwhile(Problem):
    def __init__(self) -> None:
        super().__init__(Reason.CRD_CHANGED, Fact("upgrade.changed-meanwhile"))


async def apply_crd(api: Api, release: Crd, judged: Crd | None) -> Crd:
    """Raises ChangedMeanwhile if somebody has changed, created or deleted the CRD since it was `judged`."""
    if judged:
        await hand_back(api, release.name)

    async def swap() -> Crd:
        present = await find_crd(api, release.name)
        if not _is_as_judged(present, judged, release):
            if present and is_same(present, await _send(api, release, present, dry_run=True)):
                return present  # an earlier try went through, and only its reply was lost
            raise ChangedMeanwhile
        if present is None:
            return await _create(api, release)
        present = await keep_on_record(api, present)
        return await _send(api, release, await _with_owners(api, present, adopted(present, release)))

    return await take_back_pass(api, await retrying(swap, on=(errors.Conflict,)))


def _is_as_judged(present: Crd | None, judged: Crd | None, release: Crd) -> bool:
    if present is None or judged is None:
        return present is judged
    return (
        is_same(present, judged, but_for_the_bundle=has_placeholder(release))  # an injector may renew it
        and present.revision.continues(judged.revision)
        and set(present.stored) <= set(judged.stored)
    )


async def _send(api: Api, release: Crd, present: Crd, *, dry_run: bool = False) -> Crd:
    body = guard.judged(body_of(release, present), present)
    body["metadata"] |= {"uid": present.uid, "resourceVersion": present.metadata["resourceVersion"]}
    return Crd(
        await api.apply(CRDS.path(name=release.name), body, manager=manager_of(present), dry_run=dry_run)
    )


async def _create(api: Api, release: Crd) -> Crd:
    body = body_of(release, None)
    body["metadata"]["resourceVersion"] = "1"  # a creation ignores it, and no existing CRD has it
    return Crd(await api.apply(CRDS.path(name=release.name), body, manager=manager_of(None)))


async def take_back_pass(api: Api, crd: Crd) -> Crd:
    """Removes the annotation that has let restow's apply past the guard, and returns `crd` as it was."""
    if guard.JUDGED in crd.annotations:
        await api.patch(CRDS.path(name=crd.name), {"metadata": {"annotations": {guard.JUDGED: None}}})
    return crd


async def _with_owners(api: Api, crd: Crd, entries: list[Json] | None) -> Crd:
    if entries is None:
        return crd
    metadata = {"resourceVersion": crd.metadata["resourceVersion"], "managedFields": entries}
    return Crd(await api.patch(CRDS.path(name=crd.name), {"metadata": metadata}))


async def hand_over_webhook(api: Api, release: Crd) -> None:
    """Makes the installer the owner of the whole webhook, so that its apply can remove it."""

    async def swap() -> None:
        present = await read_crd(api, release.name)
        await _with_owners(api, present, adopted(present, release, with_kubectl=False))

    await retrying(swap, on=(errors.Conflict,))


async def try_bridge(api: Api, bridge: Crd) -> None:
    """Raises the API server's refusal, if it would refuse the bridge."""
    patch = [{"op": "replace", "path": "/spec", "value": bridge.spec}]
    await api.patch(CRDS.path(name=bridge.name), patch, dry_run=True)


async def return_borrowed(api: Api, crd: Crd) -> Crd:
    narrow = without_borrowed(crd)
    return crd if narrow is crd else await edit_crd(api, crd, narrow)
