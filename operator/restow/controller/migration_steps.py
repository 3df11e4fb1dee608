"""This takes the working Migration through its next step: dry run, move the flag, migrate, or retire."""

import asyncio
import copy
import dataclasses
import time

from restow.controller.look import Look, Proof, Queued, Settling
from restow.controller.retirement_steps import RetirementSteps
from restow.controller.status_updates import blocker, enter, save, show, show_dry_run
from restow.engine.pacing import Pace, object_bucket
from restow.kube import errors
from restow.kube.crds import CrdChanged, read_crd
from restow.kube.paging import peek
from restow.migrate import steps
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice
from restow.model.migration import lifecycle
from restow.model.migration.permits import Permit, UpTo, permit_for
from restow.model.migration.resource import Migration
from restow.model.migration.status import Phase
from restow.model.outcome import Outcome, Progress, Stage
from restow.model.reasons import Reason
from restow.model.resources import MIGRATIONS

_SAVE_SECONDS = 1
_WAITS = (Stage.SETTLING, Stage.QUEUED, Stage.STANDING_BACK)


class MigrationSteps:
    """Takes the steps of one look. `advance` chooses the next, and saves the status that it leads to."""

    def __init__(self, look: Look, migration: Migration, crd: Crd, permit: Permit) -> None:
        own_rate = (object_bucket(migration.max_rate),) if migration.max_rate else ()
        look.turn.report = self._report
        self._job = dataclasses.replace(
            look.job,
            report=self._report,
            turn=look.turn,
            allow_loss=migration.allow_loss,
            pace=Pace(migration.spec.get("pace", Pace.GENTLE)),
            skip_checks=migration.skip_checks,
            object_rates=look.job.object_rates + own_rate,
            settle=0 if look.memory.settled(crd) else look.job.settle,
        )
        self._api = look.job.api
        self._look = look
        self._migration = migration
        self._status = migration.status
        self._crd = crd
        self._permit = permit
        self._hold = permit.hold(UpTo.MIGRATE)  # why it may not write now
        self._outcome = steps.new_outcome(lifecycle.as_recorded(crd, self._status), self._status.target)
        # A retry that ends as the last one did must not flicker through Migrating.
        self._retrying = self._status.phase is Phase.BLOCKED and not migration.edited
        self._saved_at = float("-inf")
        self._progressed = False

    async def advance(self) -> None:
        status = self._status
        status.next_window = self._permit.next_window
        between_steps = Outcome(name=self._crd.name)
        try:
            with self._job.recording(between_steps):
                await self._next_step()
        except (Settling, Queued):
            await self._save()
            raise
        self._outcome.problems += between_steps.problems
        if not self._outcome.ok:
            enter(status, Phase.BLOCKED, blocker(self._outcome))
        if status.phase is Phase.COMPLETED:
            status.next_window = None
        await self._save()
        if status.next_window:
            self._look.again_at(status.next_window)

    async def _next_step(self) -> None:
        status, permit, before_flip = self._status, self._permit, self._outcome.before_flip
        if self._retrying and status.reason == Reason.INVALID_MAINTENANCE_WINDOW and status.next_window:
            return  # the last window was too short, and only the next can show otherwise
        unmigrated = before_flip or self._outcome.sources or lifecycle.unproven(status, self._crd)
        unapproved = permit.up_to is UpTo.CHECK and status.retirements and not status.pruned_at
        if self._hold and (unmigrated or unapproved):
            await self._dry_run(self._hold)
            return
        status.checked_generation = None
        if before_flip:
            await self._move_flag()
            return
        try:
            async with asyncio.timeout(permit.seconds_left):
                await (self._migrate() if unmigrated else self._retire())
        except TimeoutError:
            if self._progressed or not permit.from_the_start:
                raise  # the worker looks again, and finds the checkpoint
            self._window_is_too_short(Fact("migration.next-step"))

    # 1. While it may not write, it shows what it would do. What would block is better learnt before.

    async def _dry_run(self, hold: Notice) -> None:
        status, memory, generation = self._status, self._look.memory, self._crd.revision.generation
        renew_at = self._when_to_renew_proof()
        outdated = self._migration.edited or status.checked_generation != generation
        if outdated or memory.retry_asked or (renew_at and renew_at <= self._api.now()):
            status.checked_generation, memory.retry_asked = None, False
        crd, checkpoint = lifecycle.as_recorded(self._crd, status), status.checkpoint
        resumes = checkpoint if checkpoint and checkpoint.holds_for(crd) else None
        only_paused = self._permit.up_to is not UpTo.CHECK and resumes and not status.findings
        if status.checked_generation is None and not only_paused:
            if self._outcome.before_flip:
                await self._prove()
            else:
                self._outcome = await steps.check(self._job, crd, status.target)
            show_dry_run(status, self._outcome, crd, done=resumes.tally.done if resumes else 0)
            status.checked_generation = generation if self._outcome.ok else None
        if self._outcome.ok:
            enter(status, Phase.PENDING, lifecycle.plan(status, self._crd, self._outcome, hold))
        if renew_at := self._when_to_renew_proof():
            self._look.again_at(renew_at)

    async def _prove(self) -> None:
        """Proves every object for the move of the flag. It only reads, so no window cuts it short."""
        memory, began = self._look.memory, self._api.now()
        memory.proof = None
        head = await peek(self._api, MIGRATIONS)
        self._outcome = await steps.clear_to_move_flag(self._job, self._crd, self._status.target)
        if self._outcome.ok:
            subject = self._crd.revision, self._migration.generation
            memory.proof = Proof(subject, head["metadata"]["resourceVersion"], began, self._api.now() - began)

    def _slow_proof(self) -> Proof | None:
        """Gives the last proof, if it still holds and another may not fit into a maintenance window."""
        proof = self._look.memory.proof
        if proof is None or proof.subject != (self._crd.revision, self._migration.generation):
            return None
        return proof if proof.seconds > self._permit.length / 2 else None

    def _when_to_renew_proof(self) -> float | None:
        """A slow proof is made again just ahead of the window, as a webhook may have changed meanwhile."""
        proof, opens = self._slow_proof(), self._permit.next_window
        if not proof or not opens or self._permit.up_to is UpTo.CHECK:
            return None
        return opens - 2 * proof.seconds if proof.began <= opens - 4 * proof.seconds else None

    # 2. It moves the storage flag, unless a release has.

    async def _move_flag(self) -> None:
        job, crd, status = self._job, self._crd, self._status
        if slow := self._slow_proof():  # only what has been written since needs another
            self._outcome = await steps.clear_to_move_flag(job, crd, status.target, slow.watermark)
        else:
            await self._prove()
        show(status, self._outcome, crd)
        if not self._outcome.ok:
            return
        status.done = 0
        if self._permit_now().next_window:  # the proof has outlasted this one
            status.checked_generation = crd.revision.generation
            if slow and self._permit.from_the_start:
                self._window_is_too_short(Fact("migration.last-proof"))
            else:
                self._look.again_in(0)
            return
        status.moving_generation = crd.revision.generation
        moving = Fact("migration.moving-flag", target=status.target)
        enter(status, Phase.MIGRATING, Notice(Reason.MOVING_STORAGE_FLAG, moving))
        await self._save()
        try:
            async with asyncio.timeout(self._permit_now().seconds_left):
                await steps.move_flag(job, crd, status.target)
        except (errors.Refused, errors.MissingPermission):
            status.moving_generation = None
            raise
        status.flag_moved, status.moving_generation = True, None
        await self._save()
        raise CrdChanged(crd.name)

    # 3. It rewrites the objects and prunes.

    async def _migrate(self) -> None:
        status, crd = self._status, lifecycle.as_recorded(self._crd, self._status)
        self._outcome = await steps.migrate(
            self._job,
            crd,
            # The pass counts on in its tally. One that no longer holds still tells what was at risk.
            checkpoint=copy.deepcopy(status.checkpoint),
            changed_at=self._look.memory.changed_at,
            vouch=bool(status.retirements),
        )
        show(status, self._outcome, crd)
        if self._outcome.pruned:
            latest = await read_crd(self._api, crd.name)
            lifecycle.start_windows(status, crd, self._api.now())
            if not latest.revision.continues(crd.revision) or latest.stale:
                await self._save()
                raise CrdChanged(crd.name)
            enter(status, *lifecycle.conclude(status, latest, self._permit_now()))
        if status.phase is Phase.WAITING:
            self._look.again_in(0)

    # 4. It retires the old versions.

    async def _retire(self) -> None:
        retirement = RetirementSteps(self._look, self._job, self._migration, self._crd, self._permit)
        self._outcome = await retirement.advance()

    # All the while, it keeps the status up to date.

    async def _report(self, progress: Progress) -> None:
        memory = self._look.memory
        self._progressed |= bool(progress.outcome) or progress.stage in (Stage.OUTAGE, *_WAITS)
        if not self._status.pruned_at:  # relabelling is no news
            await self._show(progress)
        if progress.stage is Stage.SETTLING:
            self._look.again_in(memory.settle(self._crd, progress.seconds))
            raise Settling
        if progress.outcome and self._crd.stale and not memory.stale:
            raise CrdChanged(self._crd.name)  # if that prune was restow's, the rest of this pass is needless

    async def _show(self, progress: Progress) -> None:
        status, stage = self._status, progress.stage
        if stage is Stage.REWRITING and (self._hold or self._outcome.before_flip):
            stage = Stage.PROVING
        checkpoint = progress.outcome.checkpoint if progress.outcome else None
        status.checkpoint = checkpoint or status.checkpoint
        if self._retrying and stage is not Stage.SETTLING and not (checkpoint and checkpoint.token):
            return
        self._retrying = False
        waits = self._hold or (stage in _WAITS and status.phase is not Phase.MIGRATING)
        phase = Phase.PENDING if waits else Phase.MIGRATING
        changed = (status.phase, status.reason) != (phase, stage)
        working = Fact("migration.working", stage=stage, target=status.target)
        enter(status, phase, Notice(stage, progress.fact or working))
        finished = checkpoint and not checkpoint.token
        if finished or changed or not status.total or time.monotonic() - self._saved_at > _SAVE_SECONDS:
            if progress.outcome and not self._hold:
                show(status, progress.outcome, self._crd)
            await self._save()

    async def _save(self) -> None:
        self._saved_at = time.monotonic()
        await save(self._api, self._migration)

    def _permit_now(self) -> Permit:
        return permit_for(self._migration.spec, self._api.now(), self._migration.name)

    def _window_is_too_short(self, step: Fact) -> None:
        self._outcome.problems.append(self._permit.too_short(step))
        self._status.next_window, self._status.checked_generation = self._permit_now().next_window, None
