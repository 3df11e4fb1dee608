"""This is a migration, from top to bottom.

`migrate_crd` and `check_crd` do all of it in one go, for a command. The operator takes the later steps one by
one, and keeps its state in between. Each step works on one reading of a CRD, and returns its outcome.
"""

from collections.abc import Collection
from dataclasses import replace

from restow.engine.crd_watch import CrdWatch, watched
from restow.engine.job import Job
from restow.engine.proof.plan import ProofPlan, plan_proof
from restow.kube import errors
from restow.kube.conversion_webhook import WebhookUnreachable, webhook_of
from restow.kube.crds import CrdChanged, read_crd
from restow.kube.editing import edit_crd, hand_back
from restow.migrate.nothing_to_move import check_in_place
from restow.migrate.other_migrator import other_migrator
from restow.migrate.prune import prune_stored_versions
from restow.migrate.resuming import ResumableSweep
from restow.migrate.settle import await_discovery, settle
from restow.migrate.sweep import Mode, Sweep
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice, Problem, restow
from restow.model.installers import change_at_source
from restow.model.migration.checkpoint import Checkpoint
from restow.model.outcome import Outcome
from restow.model.prunes import distrusted, is_proven
from restow.model.reasons import Reason
from restow.model.scaffold import is_scaffold


async def check_crd(job: Job, name: str, target: str | None = None) -> Outcome:
    """Finds what a migration would block on. It starts again if the CRD changes."""
    while True:
        outcome = Outcome(name=name, target=target or "")
        with job.recording(outcome):
            crd = await read_crd(job.api, name)
        if outcome.ok:
            outcome = await check(job, crd, target)
        if outcome.ok and not outcome.sources:
            with job.recording(outcome):
                await check_in_place(job, crd, outcome)
        if not outcome.stopped_by(Reason.CRD_CHANGED):
            return outcome


async def migrate_crd(job: Job, name: str, target: str | None = None, *, vouch: bool = False) -> Outcome:
    """Moves the storage flag to `target`, if any, and migrates. It starts again if the CRD changes."""
    outcome = Outcome(name=name, target=target or "")
    may_move_flag, changed_at, checkpoint = True, None, None
    while True:
        earlier, outcome = outcome, replace(outcome, problems=[])
        with job.recording(outcome):
            crd = await hand_back(job.api, name)
        if outcome.problems:
            return outcome
        if earlier.target not in ("", target or crd.storage):
            job = replace(job, allow_loss=())  # someone has turned it around, and they were for the way there
        # What has been written stays written, and the next pass cannot see what it cost.
        notices = earlier.warnings if earlier.rewriting else earlier.notices
        checkpoint = earlier.checkpoint or checkpoint
        if target and target != crd.storage:
            crd, outcome = await _prove_and_move_flag(job, crd, target, may_move_flag)
            outcome.notices = notices = notices + outcome.notices
            may_move_flag, changed_at = may_move_flag and outcome.before_flip, job.api.now() + 1
        if target in (None, crd.storage) and not outcome.problems:
            may_move_flag = False
            outcome = await migrate(
                job, crd, checkpoint=checkpoint, changed_at=changed_at, bookmarked=True, vouch=vouch
            )
            outcome.notices[:0] = notices
        if not outcome.stopped_by(Reason.CRD_CHANGED):
            return outcome
        changed_at = job.api.now() + 1


def new_outcome(crd: Crd, target: str | None = None) -> Outcome:
    target = target or crd.storage
    sources = tuple(version for version in crd.stored if version != target)
    return Outcome(name=crd.name, sources=sources, target=target, before_flip=target != crd.storage)


def _plan(job: Job, crd: Crd, outcome: Outcome, unlikely: Collection[str] = ()) -> ProofPlan:
    if crd.deleting:
        raise Problem(Reason.CRD_NOT_FOUND, Fact("migrate.being-deleted", crd=crd.name))
    trusts = "Conversion" in job.skip_checks
    plan = plan_proof(crd, outcome.target, job.allow_loss, unlikely=unlikely, trusts_conversion=trusts)
    if job.backup and plan.loses_unseen:
        version = next(version for version in plan.sources if version not in crd.served)
        fact = Fact("migrate.unserved-backup", version=version)
        raise Problem(Reason.BACKUP_FAILED, fact, restow("retire", crd.name, version, "--undo"))
    outcome.allow_loss = job.allow_loss
    outcome.notices += plan.warnings
    return plan


# 1. Prove, and write nothing.


async def check(job: Job, crd: Crd, target: str | None = None, proven_up_to: str = "") -> Outcome:
    """Finds what migrating to `target` would block on. `proven_up_to` skips objects by resourceVersion."""
    crd = distrusted(crd)
    outcome = new_outcome(crd, target)
    with job.recording(outcome):
        plan = _plan(job, crd, outcome)
        if plan.sources:
            async with watched(job.api, crd) as watch:
                if plan.before_flip:
                    await _check_before_flip(job, plan, watch, outcome, proven_up_to)
                else:
                    await _check_after_flip(job, plan, watch, outcome)
    return outcome


async def _check_before_flip(
    job: Job, plan: ProofPlan, watch: CrdWatch, outcome: Outcome, proven_up_to: str
) -> None:
    try:
        async with job.turn(), webhook_of(plan.crd) as webhook:
            sweep = Sweep(job, plan, watch, outcome, Mode.PROVE, webhook)
            sweep.proven_up_to = proven_up_to
            await sweep.run()
    except WebhookUnreachable as error:
        raise Problem(Reason.UNPROVEN, Fact("migrate.webhook-out-of-reach", error=error)) from error


async def _check_after_flip(job: Job, plan: ProofPlan, watch: CrdWatch, outcome: Outcome) -> None:
    await await_discovery(job, plan.crd, plan.target)
    async with job.turn():
        try:
            await Sweep(job, plan, watch, outcome, Mode.CHECK).run()
        except errors.MissingPermission as error:
            if not error.request.startswith("PATCH"):
                raise
            if plan.crd.webhook and plan.witnesses:
                raise Problem(Reason.UNPROVEN, Fact("migrate.no-right-to-prove", error=error)) from error
            fact = Fact("migrate.no-dry-runs", error=error)
            outcome.notices.append(Notice(Reason.ADMISSION_NOT_CHECKED, fact))
            await Sweep(job, plan, watch, outcome, Mode.PROVE).run()


# 2. Move the storage flag, unless a release has.


async def _prove_and_move_flag(job: Job, crd: Crd, target: str, may: bool) -> tuple[Crd, Outcome]:
    outcome = await clear_to_move_flag(job, crd, target) if may else new_outcome(crd, target)
    with job.recording(outcome):
        if not may:
            raise Problem(Reason.SUPERSEDED, Fact("migrate.flag-moved", crd=crd.name, version=crd.storage))
        if outcome.ok:
            crd, outcome.before_flip = await move_flag(job, crd, target), False
            if crd.storage != target:
                raise CrdChanged(crd.name)
    return crd, outcome


async def clear_to_move_flag(job: Job, crd: Crd, target: str, proven_up_to: str = "") -> Outcome:
    """Proves every object first, since any client's write can lose data once the flag has moved."""
    outcome = new_outcome(crd, target)
    with job.recording(outcome):
        crd.require_served_storage(target)
        require_no_installer(job, crd, target)
    if outcome.ok:
        outcome = await check(job, crd, target, proven_up_to)
    if outcome.stopped_by(Reason.UNPROVEN) and "Conversion" in job.skip_checks:
        outcome.problems.clear()
        outcome.notices.append(Notice(Reason.CONVERSION_TRUSTED, Fact("migrate.flag-moved-unproven")))
    return outcome


def require_no_installer(job: Job, crd: Crd, target: str) -> None:
    """Refuses to move a flag that the CRD's installer would move back."""
    change = Fact("migrate.move-flag", source=crd.storage, target=target)
    if "ManagedElsewhere" not in job.skip_checks and (fact := change_at_source(crd, change)):
        raise Problem(Reason.MANAGED_ELSEWHERE, fact)


async def move_flag(job: Job, crd: Crd, target: str) -> Crd:
    return await edit_crd(job.api, crd, crd.with_storage(target))


# 3. Settle, rewrite and prune.


async def migrate(
    job: Job,
    crd: Crd,
    *,
    checkpoint: Checkpoint | None = None,
    changed_at: float | None = None,
    bookmarked: bool = False,
    vouch: bool = False,
    writes_all: bool = False,
    leaving: Collection[str] = (),
) -> Outcome:
    """Settles, proves and rewrites every object, and prunes if none is left behind.

    A `checkpoint` that no longer holds still tells what was at risk. `bookmarked` is for a caller that cannot
    keep one. With `vouch`, which a removal needs, there is a pass even if no version is stale, unless
    storedVersions is proven. No managedFields entry stays in a version that is `leaving`.
    """
    rules_have_begun = crd.stale and is_scaffold(crd)
    crd = distrusted(crd)
    unlikely = [] if crd.stale or not vouch or is_proven(crd) else [*crd.versions]
    crd = crd.as_if_storing(unlikely)
    outcome = replace(new_outcome(crd), vouching=bool(unlikely))
    with job.recording(outcome):
        if rules_have_begun:  # this would store the old shape as if they had converted it
            raise Problem(Reason.MOVE_UNFINISHED, Fact("live.unfinished"))
        plan = replace(_plan(job, crd, outcome, unlikely), writes_all=writes_all, leaving=leaving)
        if not plan.sources and not writes_all:
            return outcome
        async with watched(job.api, crd) as watch:
            if not (checkpoint and checkpoint.holds_for(crd)):
                await _forestall_other_migrator(job, plan, watch, outcome)
                await settle(job, crd, changed_at, waits=bool(plan.sources))
                await _forestall_other_migrator(job, plan, watch, outcome)
            async with job.turn(), webhook_of(crd) as webhook:
                if job.backup:  # it is complete before the first write
                    await Sweep(job, plan, watch, outcome, Mode.PROVE, webhook).run()
                sweep = ResumableSweep(job, plan, watch, outcome, Mode.REWRITE, webhook)
                await sweep.resume(checkpoint, bookmarked=bookmarked)
            if plan.sources and not outcome.tally.blocked:
                await prune_stored_versions(job.api, plan, watch, bookmarked=bookmarked)
                outcome.pruned = True
    return outcome


async def rewrite_all(job: Job, crd: Crd) -> Outcome:
    """Writes every object even if no version is stale, as a new encryption key needs."""
    return await migrate(job, crd, vouch=True, writes_all=True)


async def _forestall_other_migrator(job: Job, plan: ProofPlan, watch: CrdWatch, outcome: Outcome) -> None:
    """Names and saves, before any wait, what Kubernetes' migrator would drop, as that proves nothing."""
    if outcome.tally.total or not plan.sources:
        return
    if way_out := await other_migrator(job.api, watch.latest, or_about_to=True):
        await await_discovery(job, plan.crd, plan.target)
        async with job.turn():
            await Sweep(job, plan, watch, outcome, Mode.PROVE).run()
        if outcome.tally.blocked_by_reason[Reason.DATA_LOSS]:
            raise Problem(Reason.OTHER_MIGRATOR_RUNNING, Fact("migrate.migrator-will-drop"), way_out)


# 4. Relabel what the migration had to leave.


async def relabel(job: Job, crd: Crd, leaving: Collection[str] = ()) -> Outcome:
    """Moves the managedFields entries of unserved, removed and `leaving` versions to the storage version."""
    stored, crd = crd.stored, distrusted(crd)  # its write stores an object anew, as any write does
    outcome = new_outcome(crd)
    with job.recording(outcome):
        plan = replace(_plan(job, crd, outcome), leaving=leaving, staying={*crd.stored} - {*stored})
        async with watched(job.api, crd) as watch:
            await settle(job, crd, None, waits=bool(plan.sources))
            async with job.turn():
                await Sweep(job, plan, watch, outcome, Mode.RELABEL).run()
    return outcome
