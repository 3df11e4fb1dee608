"""Moves live objects by rules: prove them, put a scaffold up, rewrite, prune, and take it down.

A value can move only once the CRD has a place for it, and without the scaffold any client's write could erase
it from then on. No step keeps a state, so a run that follows a kill does what is left.
"""

from dataclasses import replace

from restow.engine.crd_watch import watched
from restow.engine.job import Job, each
from restow.engine.proof.plan import ProofPlan, plan_proof
from restow.kube import errors
from restow.kube.client import Api
from restow.kube.crds import CrdChanged, Selection, read_crd
from restow.kube.editing import edit_crd, hand_back, take_back_pass
from restow.kube.retries import retrying
from restow.migrate import steps
from restow.migrate.by_rules.reshaping import Reshaper
from restow.migrate.by_rules.rule_pass import RulePass
from restow.migrate.by_rules.summary import Moved, Moves
from restow.migrate.prune import keep_on_record, prune_stored_versions
from restow.migrate.settle import await_discovery, settle
from restow.migrate.sweep import Mode
from restow.model import guard
from restow.model.crd import Crd
from restow.model.facts import Problem
from restow.model.outcome import Outcome
from restow.model.prunes import distrusted, is_proven
from restow.model.reasons import Reason
from restow.model.scaffold import is_scaffold, scaffold, taken_down

_MOST_CATCH_UPS = 3
_LEAST_SETTLE_SECONDS = 1  # a server that has yet to see the scaffold would hide one shape from a read


async def migrate_crds(job: Job, chosen: Selection, target: str | None, *, write: bool) -> list[Outcome]:
    """Does all of `restow migrate` or `restow check`, by the rules where the job has any for a CRD."""

    def needs_it(crd: Crd) -> bool:
        ruled = job.rules and (crd.group, crd.kind) in job.rules.by_kind
        return bool(ruled or distrusted(crd).stale)

    async def one(job: Job, name: str) -> Outcome:
        if job.rules:
            outcome = Outcome(name=name)
            with job.recording(outcome):
                crd = await (hand_back if write else read_crd)(job.api, name)
                if moved := await _by_rules(job, crd, target or crd.storage, write=write):
                    return moved
            if not outcome.ok:
                return outcome
        if write:
            return await steps.migrate_crd(job, name, target, vouch=True)
        return await steps.check_crd(job, name, target)

    return await each(job, await chosen.resolve(job.api, needs_it), one)


async def _by_rules(job: Job, crd: Crd, storage: str, *, write: bool) -> Moved | None:
    """Returns None if the rules have no part in this migration."""
    crd.require_served_storage(storage)
    wanted = taken_down(crd).with_storage(storage)
    reshaper = None if crd.deleting else Reshaper.of(job.rules, crd, wanted, job.allow_loss)
    if reshaper is None:
        return None
    flips = storage != crd.storage
    if write:
        await take_back_pass(job.api, crd)  # that a kill has left
    if write and flips:
        steps.require_no_installer(job, crd, storage)
    # Once the flag has moved, each moment without the scaffold can cost a value, so no proof goes first.
    urgent = write and not flips and (crd.stale or is_scaffold(crd))
    if not urgent:
        proof = _outcome(job, crd, storage, reshaper)
        with job.recording(proof):
            await _sweep(job, plan_proof(crd, storage, job.allow_loss), proof, Mode.PROVE, reshaper)
        if not (write and proof.ok):
            return proof
        if not proof.moves.objects and not is_scaffold(crd):
            return None
    return await move_objects(job, crd, wanted, take_down=True)


async def move_objects(job: Job, present: Crd, release: Crd, *, take_down: bool) -> Moved:
    """Moves every object under a scaffold. Without `take_down`, that stays until the release replaces it."""
    reshaper = Reshaper.of(job.rules, present, release, job.allow_loss)
    assert reshaper
    outcome = _outcome(job, present, release.storage, reshaper)
    with job.recording(outcome):
        unproven = () if is_proven(present) else present.versions
        crd, wanted, changed_at = present, scaffold(present, release, reshaper.target), None
        if wanted.spec != crd.spec:
            crd, changed_at = await _edit(job.api, crd, wanted), job.api.now() + 1
            await await_discovery(job, crd, reshaper.target)
        await settle(replace(job, settle=max(job.settle, _LEAST_SETTLE_SECONDS)), crd, changed_at)
        plan = plan_proof(distrusted(crd).as_if_storing(unproven), crd.storage, job.allow_loss)
        await _sweep(job, replace(plan, staying=[reshaper.target]), outcome, Mode.REWRITE, reshaper)
        if take_down and outcome.ok:
            await _take_down(job, crd, outcome, reshaper)
    return outcome


async def _take_down(job: Job, scaffolded: Crd, outcome: Moved, reshaper: Reshaper) -> None:
    """Takes the scaffold down, once a pass finds that no client has written the old shape again."""
    for _ in range(_MOST_CATCH_UPS):
        crd = await read_crd(job.api, scaffolded.name)
        if not crd.revision.continues(scaffolded.revision):
            raise CrdChanged(crd.name)
        again = _outcome(job, crd, crd.storage, reshaper)
        await _sweep(job, plan_proof(crd, crd.storage, job.allow_loss), again, Mode.REWRITE, reshaper)
        if not again.ok:
            outcome.take(again)
            return
        if not again.moves.objects:
            await _edit(job.api, crd, taken_down(crd))
            return
    raise Problem(Reason.MOVE_UNFINISHED, again.moves.unending())


def _outcome(job: Job, crd: Crd, storage: str, reshaper: Reshaper) -> Moved:
    plain = steps.new_outcome(crd, storage)
    plain.allow_loss = job.allow_loss
    return Moved(**vars(plain), moves=Moves(reshaper.target, job.rules))


async def _sweep(job: Job, plan: ProofPlan, outcome: Moved, mode: Mode, reshaper: Reshaper) -> None:
    outcome.notices += plan.warnings
    async with watched(job.api, plan.crd) as watch:
        async with job.turn():
            await RulePass(job, plan, watch, outcome, mode, reshaper).run()
        if mode is Mode.REWRITE and plan.sources and not outcome.tally.blocked:
            await prune_stored_versions(job.api, plan, watch)
            outcome.pruned = bool(outcome.sources)


async def _edit(api: Api, crd: Crd, wanted: Crd) -> Crd:
    """Edits the CRD with a pass for the guard, which judges objects as they are and knows no rules."""

    async def record() -> None:
        await keep_on_record(api, await read_crd(api, crd.name))

    await retrying(record, on=(errors.Conflict,))
    edited = await edit_crd(api, crd, Crd(guard.judged(crd.raw | {"spec": wanted.spec}, crd)))
    await take_back_pass(api, edited)
    return edited
