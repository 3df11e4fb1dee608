"""Lets the deletion of a CRD go on. The API server never gets past an object that it cannot read."""

from restow.engine.job import Job
from restow.kube import errors
from restow.kube.crds import find_crd
from restow.kube.editing import edit_crd
from restow.kube.retries import retrying
from restow.model.crd import Crd
from restow.model.facts import Again, Fact, Notice, Problem
from restow.model.reasons import Reason
from restow.repair.result import CrdRepair, Part
from restow.repair.revived_versions import revived, stranded_version, unfenced, without_webhook
from restow.repair.stranded import UNREADABLE, failure_to_list
from restow.retire.old_versions import restored_versions


async def let_deletion_go_on(job: Job, repair: CrdRepair) -> None:
    found, damage, dry_run = repair.crd, repair.part(Part.STRANDED), repair.wishes.dry_run
    failure = await failure_to_list(job.api, found)
    if failure is None and not restored_versions(found):
        raise Problem(Reason.TERMINATING, Fact("repair.deletion-not-held"))
    if job.backup:
        raise Problem(Reason.BACKUP_FAILED, Fact("repair.deletion-cannot-save"), Again(without=("--backup",)))
    wanted = _without_obstacle(repair, failure)

    async def attempt() -> None:
        """Each list shows one obstacle, and another may lie behind it."""
        nonlocal wanted
        if wanted.spec != repair.crd.spec:
            repair.crd = await edit_crd(job.api, repair.crd, wanted)
        if failure := await failure_to_list(job.api, repair.crd):
            wanted = _without_obstacle(repair, failure)
            raise failure

    if not dry_run:
        try:
            await retrying(attempt, on=UNREADABLE, fewest_tries=10)
        except (Problem, errors.NotFound, errors.NotServed):
            if await find_crd(job.api, found.name):  # or else the deletion has already ended
                raise
        damage.mended = damage.found
    drops_webhook = bool(found.webhook) and not wanted.webhook
    fact = Fact("repair.deletion-goes-on", dry_run=dry_run, drops_webhook=drops_webhook)
    repair.outcome.notices.append(Notice(Reason.DELETION_GOES_ON, fact))


def _without_obstacle(repair: CrdRepair, failure: errors.ApiError | None) -> Crd:
    """Counts what made a list fail, and returns the CRD with the version that it lacks or with no webhook.

    It leaves no fence, as controllers have their finalizers to remove.
    """
    crd, damage = repair.crd, repair.part(Part.STRANDED)
    if failure is None:
        return unfenced(crd)
    if version := stranded_version(failure.message, crd):
        if version not in damage.subjects:
            damage.add(version)
        return unfenced(revived(crd, [version], repair.earlier))
    if not damage.found:
        damage.add(*crd.stale)
    return unfenced(without_webhook(crd))
