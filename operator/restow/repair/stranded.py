"""Moves the objects that etcd holds in a version which the CRD no longer lists.

The version is put back behind a fence that refuses updates, and every object is proven. Only then is the
fence lifted, for an ordinary migration. If a proof fails, the CRD is left as it was found: an object that
nobody can read is one that nobody can damage.
"""

from dataclasses import replace

from restow.engine.crd_watch import watched
from restow.engine.job import Job
from restow.engine.proof.plan import plan_proof
from restow.kube import errors
from restow.kube.client import Api
from restow.kube.crds import CrdChanged, read_crd
from restow.kube.editing import edit_crd
from restow.kube.paging import Pager, objects
from restow.kube.retries import retrying
from restow.kube.swapping import swap
from restow.migrate import steps
from restow.migrate.settle import await_discovery, settle
from restow.migrate.sweep import Mode, Sweep
from restow.model.crd import Crd
from restow.model.facts import Again, Fact, Notice, Problem, repeated, restow
from restow.model.findings import BLOCKING
from restow.model.outcome import Outcome
from restow.model.reasons import Reason
from restow.model.resources import CRDS
from restow.model.values import Json
from restow.repair.result import CrdRepair, Part
from restow.repair.revived_versions import FENCE, fenced, revived, stranded_version, unfenced, withdrawn
from restow.retire.old_versions import restored_versions

UNREADABLE = (errors.Stranded, errors.WebhookDown, errors.ConversionFailed)
_MISFITS = (*BLOCKING, Reason.MISSING_REQUIRED, Reason.FAILS_VALIDATION)


async def find_stranded(job: Job, repair: CrdRepair) -> None:
    """Notes the versions that an earlier run has put back, or else the first one that a list fails on."""
    for version in restored_versions(repair.crd):
        repair.part(Part.STRANDED).add(version)
    if not repair.stranded and (failure := await failure_to_list(job.api, repair.crd)):
        _note_version(repair, failure)


async def move_stranded(job: Job, repair: CrdRepair) -> None:
    """Puts the removed versions back, and moves every object out of them."""
    if not repair.stranded:
        return
    if repair.wishes.dry_run:
        revived(repair.crd, repair.stranded, repair.earlier)  # refuses an earlier CRD that lacks them
        fact = Fact("repair.not-proven-yet", versions=repair.stranded)
        repair.outcome.notices.append(Notice(Reason.NOT_PROVEN_YET, fact))
        return
    if any(children.tally.blocked_by_reason[Reason.OWNER_GONE] for children in repair.passes):
        fact = Fact("repair.orphans-at-stake", versions=repair.stranded)
        raise Problem(Reason.STRANDED_OBJECTS, fact, Again(("--collect-orphans",)))
    found = repair.crd
    try:
        proof = await retrying(lambda: _prove(job, repair), on=(errors.Stranded,), fewest_tries=10)
        _accept(job, repair, proof)
        await settle(job, found, None)  # by its last change before ours, which move no flag
    except BaseException:  # also Ctrl-C or --timeout, which may have cut an edit short
        await _take_edits_back(job.api, repair, found)
        raise
    await _migrate(job, repair)


async def withdraw_versions(job: Job, repair: CrdRepair) -> None:
    """Removes the versions again, and whatever else a run that was killed has left in the CRD."""
    if repair.stranded and not all(children.ok for children in repair.passes):
        # The garbage collector would take the version's 404 for the owner's, and delete such a child.
        fact = Fact("repair.children-at-stake", crd=repair.crd.name, versions=repair.stranded)
        raise Problem(Reason.VERSION_IN_USE, fact, Again())
    repair.crd = _unchanged(await read_crd(job.api, repair.crd.name), repair)
    await _change_crd(job.api, repair, withdrawn(repair.crd))
    for version in repair.stranded:
        await await_discovery(job, repair.crd, version)
        repair.part(Part.STRANDED).mended += 1


async def failure_to_list(api: Api, crd: Crd) -> errors.ApiError | None:
    """Lists all objects, and returns the error of the first one that cannot be read."""
    version = crd.storage if crd.storage in crd.served else next(iter(crd.served), crd.storage)
    try:
        async for _ in objects(api, crd.resource(version), metadata_only=True):
            pass
    except UNREADABLE as error:
        return error
    return None


def _note_version(repair: CrdRepair, error: errors.ApiError) -> None:
    version = stranded_version(error.message, repair.crd)
    if version is None:
        raise error
    if version not in repair.stranded:  # or else one API server has not heard of the edit yet
        repair.part(Part.STRANDED).add(version)


def _unchanged(latest: Crd, repair: CrdRepair) -> Crd:
    if not latest.revision.continues(repair.crd.revision):
        raise CrdChanged(latest.name)
    return latest


async def _change_crd(api: Api, repair: CrdRepair, wanted: Crd) -> None:
    if (wanted.spec, wanted.annotations) != (repair.crd.spec, repair.crd.annotations):
        repair.crd = await edit_crd(api, repair.crd, wanted)


async def _prove(job: Job, repair: CrdRepair) -> Outcome:
    """Puts back the versions that are known so far, behind the fence, and proves every object."""
    await _change_crd(job.api, repair, fenced(revived(repair.crd, repair.stranded, repair.earlier)))
    for version in repair.stranded:
        await await_discovery(job, repair.crd, version)
    crd = repair.crd.as_if_storing(repair.stranded)
    # The fence is gone by the time that the objects are written, so it is no rule for them to pass.
    plan, proof = plan_proof(unfenced(crd), crd.storage, job.allow_loss), steps.new_outcome(crd)
    try:
        async with watched(job.api, crd) as watch:
            await Sweep(job, plan, watch, proof, Mode.PROVE).run()
    except errors.Stranded as error:  # the server names one version at a time
        _note_version(repair, error)
        raise
    return proof


def _accept(job: Job, repair: CrdRepair, proof: Outcome) -> None:
    """Raises a problem unless the proof lets every object move."""
    has_earlier = repair.earlier is not None
    conversion_known = has_earlier or bool(repair.crd.webhook)
    causes = [(reason, subject) for reason, subject in proof.tally.groups if reason in _MISFITS]
    # Unless something vouches for the conversion, a broken rule shows that one is missing.
    if proof.tally.blocked or (causes and not conversion_known and not job.allow_loss):
        repair.failed_proof = proof
        repair.take(proof)
        lost = proof.tally.lost_paths
        fact = Fact(
            "repair.cannot-move",
            versions=repair.stranded,
            target=proof.target,
            causes=causes,
            earlier=has_earlier,
            lossy=bool(lost),
        )
        give_up = Again(("--backup", "backup", *repeated("--allow-loss", lost)), without=("--backup",))
        raise Problem(Reason.STRANDED_OBJECTS, fact, *([give_up] if lost else []))
    if not conversion_known:
        fact = Fact("repair.conversion-assumed", versions=repair.stranded)
        repair.outcome.notices.append(Notice(Reason.CONVERSION_ASSUMED, fact))


async def _take_edits_back(api: Api, repair: CrdRepair, found: Crd) -> None:
    ours, repair.crd = repair.crd, await read_crd(api, found.name)
    # What an earlier run had to leave in the CRD goes back to how that run left it.
    resumed = restored_versions(found) and repair.crd.revision == ours.revision
    await _change_crd(api, repair, withdrawn(found if resumed else repair.crd))


async def _migrate(job: Job, repair: CrdRepair) -> None:
    api, name = job.api, repair.crd.name

    def record_as_stored(raw: Json) -> Json:
        """From here on, the API server refuses an installer's attempt to remove the versions again."""
        latest = _unchanged(Crd(raw), repair)
        return {"status": {"storedVersions": latest.as_if_storing(repair.stranded).stored}}

    repair.crd = Crd(await swap(api, CRDS.path(name=name), record_as_stored, "status"))
    await _change_crd(api, repair, unfenced(repair.crd))
    await retrying(lambda: _require_lifted_fence(api, repair.crd), on=(errors.Refused,))
    # The proof has saved what is at risk, and no managedFields entry can stay in a version that goes.
    outcome = await steps.migrate(replace(job, backup=None, settle=0), repair.crd, leaving=repair.stranded)
    repair.take(outcome)
    if not outcome.ok:
        fact = Fact("repair.still-stored", crd=name, versions=repair.stranded)
        raise Problem(Reason.STILL_STORED, fact, restow("repair", name))


async def _require_lifted_fence(api: Api, crd: Crd) -> None:
    """Tries a write, as discovery does not show a change of schema."""
    resource = crd.resource(crd.storage)
    for obj in (await Pager(api, [resource], metadata_only=True, most_items=1).page()).items:
        path = resource.path_of(obj["metadata"])
        try:
            await api.patch(path, {}, dry_run=True, patience=0)
        except errors.ApiError as error:  # any other is for the migration to report
            if FENCE in error.message:
                raise
