"""Writes a release's CRDs. Each write is refused unless the CRD is still the one that restow has judged."""

from restow.check.installer_apply import has_placeholder
from restow.kube import errors
from restow.kube.client import Api
from restow.kube.crds import find_crd
from restow.kube.editing import edit_crd, hand_back, owners_patch, patch_as_read, take_back_pass
from restow.kube.retries import retrying
from restow.migrate.prune import keep_on_record
from restow.model import guard
from restow.model.crd import Crd
from restow.model.facts import Fact, Problem
from restow.model.reasons import Reason
from restow.model.resources import CRDS
from restow.model.scaffold import without_borrowed
from restow.model.values import Json
from restow.upgrade.manifest import adopted, body_of, is_same, manager_of


class ChangedMeanwhile(Problem):
    def __init__(self) -> None:
        super().__init__(Reason.CRD_CHANGED, Fact("upgrade.changed-meanwhile"))


async def apply_crd(api: Api, release: Crd, judged: Crd | None) -> Crd:
    """Raises ChangedMeanwhile if somebody has changed, created or deleted the CRD since it was `judged`."""
    if judged:
        await hand_back(api, release.name)

    async def attempt() -> Crd:
        present = await find_crd(api, release.name)
        if not _is_as_judged(present, judged, release):
            if present and is_same(present, await _send(api, release, present, dry_run=True)):
                return present  # an earlier try went through, and only its reply was lost
            raise ChangedMeanwhile
        if present is None:
            return await create_by_apply(api, body_of(release, None), manager_of(None))
        present = await keep_on_record(api, present)
        if patch := owners_patch(adopted(present, release)):
            present = await patch_as_read(api, present, patch)
        return await _send(api, release, present)

    applied = await retrying(attempt, on=(errors.Conflict,))
    await take_back_pass(api, applied)
    return applied


def _is_as_judged(present: Crd | None, judged: Crd | None, release: Crd) -> bool:
    if present is None or judged is None:
        return present is judged
    return (
        is_same(present, judged, but_for_the_bundle=has_placeholder(release))  # an injector may renew it
        and present.revision.continues(judged.revision)
        and set(present.stored) <= set(judged.stored)
    )


async def _send(api: Api, release: Crd, present: Crd, *, dry_run: bool = False) -> Crd:
    body, path = guard.judged(body_of(release, present), present), CRDS.path(name=release.name)
    body["metadata"] |= {"uid": present.uid, "resourceVersion": present.metadata["resourceVersion"]}
    return Crd(await api.apply(path, body, manager=manager_of(present), dry_run=dry_run))


async def create_by_apply(api: Api, body: Json, manager: str) -> Crd:
    """Creates a CRD by server-side apply, and raises Conflict if it exists."""
    metadata = body["metadata"] | {"resourceVersion": "1"}  # a creation ignores it, and no CRD has it
    return Crd(
        await api.apply(CRDS.path(name=metadata["name"]), body | {"metadata": metadata}, manager=manager)
    )


async def return_borrowed(api: Api, crd: Crd) -> Crd:
    """Takes out the fields that the old versions had borrowed for a migration, if any."""
    narrow = without_borrowed(crd)
    return crd if narrow is crd else await edit_crd(api, crd, narrow)
