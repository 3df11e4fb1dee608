"""Drops the old versions from status.storedVersions, and keeps restow's proof of that on record."""

from restow.engine.crd_watch import CrdWatch
from restow.engine.proof.plan import ProofPlan
from restow.kube import errors
from restow.kube.client import Api
from restow.kube.crds import CrdChanged, read_crd
from restow.kube.editing import patch_as_read
from restow.kube.retries import retrying
from restow.migrate.bookmark import without_bookmark
from restow.model.crd import Crd
from restow.model.prunes import is_proven, on_record, prune_adopted
from restow.model.values import Json


async def prune_stored_versions(
    api: Api, plan: ProofPlan, watch: CrdWatch, *, bookmarked: bool = False
) -> None:
    """Prunes by a compare-and-swap on the CRD under which every object was rewritten."""

    async def swap() -> None:
        proven_under = watch.latest.revision  # taken first, as the watch may overtake the read
        crd = await read_crd(api, plan.crd.name)
        if not crd.revision.continues(proven_under) or not set(crd.stale) <= set(plan.sources):
            raise CrdChanged(crd.name)
        status: Json = {"storedVersions": [plan.target]} if crd.stale else {}
        # Only a command leaves notes, and the operator's admission policy would refuse it their removal.
        if bookmarked and (rest := without_bookmark(crd)) != crd.conditions:
            status["conditions"] = rest
        if status:
            crd = await patch_as_read(api, crd, {"status": status})
        await _record(api, crd)

    await retrying(swap, on=(errors.Conflict,))


async def keep_on_record(api: Api, crd: Crd) -> Crd:
    """Records that storedVersions is right, while the generation shows it. An edit of the spec ends that."""
    return await _record(api, crd) if is_proven(crd) and crd.versions.keys() - crd.stored else crd


async def _record(api: Api, crd: Crd) -> Crd:
    if on_record(crd):
        return crd
    return await patch_as_read(api, crd, {"metadata": {"managedFields": prune_adopted(crd, api.now())}})
