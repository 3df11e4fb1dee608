"""Lets the deletion of a CRD go on. The API server never gets past an object that it cannot read."""

from restow.engine.job import Job
from restow.kube import errors
from restow.kube.crds import find_crd
from restow.kube.editing import edit_crd
from restow.kube.paging import Pager
from restow.kube.retries import retrying
from restow.model.crd import Crd
from restow.model.facts import Again, Fact, Notice, Problem
from restow.model.reasons import Reason
from restow.repair.result import CrdRepair
from restow.repair.revived_versions import revived, stranded_version, unfenced, without_webhook
from restow.retire.old_versions import restored_versions

_UNREADABLE = (errors.Stranded, errors.WebhookDown, errors.ConversionFailed)


async def let_deletion_go_on(job: Job, crd: Crd, earlier: Crd | None, result: CrdRepair) -> None:
    had_webhook, damage = bool(crd.webhook), result.begin("StrandedObjects")

    def readable(error: errors.ApiError | None) -> Crd:
        """Leaves no fence, as controllers have their finalizers to remove."""
        if error is None:
            return unfenced(crd)
        version = stranded_version(error.message, crd)
        if not damage.found or (version and version not in damage.subjects):
            damage.add(*([version] if version else crd.stale))
        return unfenced(revived(crd, [version], earlier) if version else without_webhook(crd))

    failure = await _failure_to_list(job, crd)
    if failure is None and not restored_versions(crd):
        raise Problem(Reason.TERMINATING, Fact("repair.deletion-not-held"))
    if job.backup:
        raise Problem(Reason.BACKUP_FAILED, Fact("repair.deletion-cannot-save"), Again(without=("--backup",)))

    async def attempt() -> None:
        """Each list shows one obstacle, and another may lie behind it."""
        nonlocal crd, failure
        if (wanted := readable(failure)).spec != crd.spec:
            crd = await edit_crd(job.api, crd, wanted)
        if failure := await _failure_to_list(job, crd):
            raise failure

    if result.dry_run:
        crd = readable(failure)
    else:
        try:
            await retrying(attempt, on=_UNREADABLE, fewest_tries=10)
        except (Problem, errors.NotFound, errors.NotServed):
            if await find_crd(job.api, crd.name):
                raise
        damage.mended = damage.found
    drops_webhook = had_webhook and not readable(failure).webhook
    fact = Fact("repair.deletion-goes-on", dry_run=result.dry_run, drops_webhook=drops_webhook)
    result.outcome.notices.append(Notice(Reason.DELETION_GOES_ON, fact))


async def _failure_to_list(job: Job, crd: Crd) -> errors.ApiError | None:
    version = crd.storage if crd.storage in crd.served else next(iter(crd.served), crd.storage)
    pager = Pager(job.api, [crd.resource(version)], metadata_only=True)
    try:
        page = await pager.page()
        while page.token:
            page = await pager.page(page.token)
    except _UNREADABLE as error:
        return error
    return None
