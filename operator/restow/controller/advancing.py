"""This takes one Migration as far as it can go now, and keeps its status up to date."""

import asyncio
import copy
import dataclasses
import time

from restow.controller.retirements import Retirements
from restow.controller.saving import save
from restow.controller.showing import block, enter, show, show_dry_run
from restow.controller.sightings import Proof, Sighting
from restow.controller.turns import OperatorTurn, Postponed
from restow.engine.job import Job
from restow.engine.pacing import Pace, object_bucket
from restow.kube import errors
from restow.kube.client import METADATA_LIST
from restow.kube.crds import CrdChanged, read_crd
from restow.migrate import steps
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice
from restow.model.migration import transitions
from restow.model.migration.permits import Permit, UpTo, permit
from restow.model.migration.phases import Phase
from restow.model.migration.resource import Migration
from restow.model.outcome import Outcome, Progress, Stage
from restow.model.reasons import Reason
from restow.model.resources import MIGRATIONS
from restow.retire.search import Search

_SAVE_SECONDS = 1
_WAITS = (Stage.SETTLING, Stage.QUEUED, Stage.STANDING_BACK)


class Run:
    def __init__(
        self, job: Job, turn: OperatorTurn, sighting: Sighting, migration: Migration, crd: Crd, permit: Permit
    ) -> None:
        """`job` holds what all Migrations share."""
        own_rate = (object_bucket(migration.max_rate),) if migration.max_rate else ()
        turn.report = self._report
        self._job = dataclasses.replace(
            job,
            report=self._report,
            turn=turn,
            allow_loss=migration.allow_loss,
            pace=Pace(migration.spec.get("pace", Pace.GENTLE)),
            skip_checks=migration.skip_checks,
            object_rates=job.object_rates + own_rate,
            settle=0 if sighting.settled(crd) else job.settle,
        )
        self._api = job.api
        self._sighting = sighting
        self._migration = migration
        self._status = migration.status
        self._crd = crd
        self._permit = permit
        self._hold = permit.hold(UpTo.MIGRATE)
        self._outcome = steps.new_outcome(transitions.as_recorded(crd, self._status), self._status.target)
        # A retry that ends as the last one did must not flicker through Migrating.
        self._retrying = self._status.phase is Phase.BLOCKED and not migration.edited
        self._saved = float("-inf")
        self._reported = False

    async def advance(self, search: Search) -> float | None:
        """Gives the seconds until the next look, if time alone will change anything."""
        status, pauses = self._status, []
        status.next_window = self._permit.next_window
        own = Outcome(name=self._crd.name)  # for what goes wrong between the steps
        try:
            with self._job.recording(own):
                pauses = await self._next_step(search)
        except Postponed:
            await self._save()
            raise
        self._outcome.problems += own.problems
        if not self._outcome.ok:
            block(status, self._outcome)
        if status.phase is Phase.COMPLETED:
            status.next_window = None
        await self._save()
        pauses += [status.next_window - self._api.now()] if status.next_window else []
        return max(0.1, min(pauses)) if pauses else None

    async def _next_step(self, search: Search) -> list[float]:
        status = self._status
        unmigrated = (
            self._outcome.before_flip or self._outcome.sources or transitions.unproven(status, self._crd)
        )
        if self._retrying and status.reason == Reason.INVALID_MAINTENANCE_WINDOW and status.next_window:
            return []  # the last window was too short, and only the next can show otherwise
        unapproved = self._permit.up_to is UpTo.CHECK and status.retirements and not status.pruned_at
        if self._hold and (unmigrated or unapproved):
            return await self._check(self._hold)
        status.checked_generation = None
        if self._outcome.before_flip:
            return await self._move_flag()
        try:
            async with asyncio.timeout(self._permit.seconds_left):
                return await (self._migrate() if unmigrated else self._retire(search))
        except TimeoutError:
            if self._reported or not self._permit.from_the_start:
                raise  # the dispatcher looks again, and finds the checkpoint
            return self._too_short(Fact("migration.next-step"))

    async def _check(self, hold: Notice) -> list[float]:
        """Makes a dry run, also outside a maintenance window: what would block is better learnt before."""
        status, generation = self._status, self._crd.revision.generation
        outdated = self._migration.edited or status.checked_generation != generation
        if self._sighting.take_retry() or outdated or any(wait <= 0 for wait in self._until_fresh_proof()):
            status.checked_generation = None
        crd = transitions.as_recorded(self._crd, status)
        resumes = status.checkpoint if status.checkpoint and status.checkpoint.holds_for(crd) else None
        only_paused = self._permit.up_to is not UpTo.CHECK and resumes and not status.findings
        if status.checked_generation is None and not only_paused:
            before_flip = self._outcome.before_flip
            self._outcome = await (
                self._prove() if before_flip else steps.check(self._job, crd, status.target)
            )
            show_dry_run(status, self._outcome, done=resumes.tally.done if resumes else 0)
            status.checked_generation = generation if self._outcome.ok else None
        if self._outcome.ok:
            enter(status, Phase.PENDING, transitions.plan(status, self._crd, self._outcome, hold))
        return self._until_fresh_proof()

    def _slow_proof(self) -> Proof | None:
        """Gives the last proof, if it still holds and another may not fit into a maintenance window."""
        proof = self._sighting.proof
        holds = proof and proof.subject == (self._crd.revision, self._migration.generation)
        return proof if proof and holds and proof.seconds > self._permit.length / 2 else None

    def _until_fresh_proof(self) -> list[float]:
        """A slow proof is made again just ahead of the window, as a webhook may have changed meanwhile."""
        proof, opens = self._slow_proof(), self._permit.next_window
        if (
            not proof
            or not opens
            or self._permit.up_to is UpTo.CHECK
            or proof.began > opens - 4 * proof.seconds
        ):
            return []
        return [opens - 2 * proof.seconds - self._api.now()]

    async def _prove(self) -> Outcome:
        """Proves every object for the move of the flag. It only reads, so no window cuts it short."""
        self._sighting.proof, began = None, self._api.now()
        head = await self._api.get(MIGRATIONS.path(), {"limit": 1}, accept=METADATA_LIST)
        outcome = await steps.clear_to_move_flag(self._job, self._crd, self._status.target)
        if outcome.ok:
            subject, watermark = (self._crd.revision, self._migration.generation), head["metadata"]
            self._sighting.proof = Proof(
                subject, watermark["resourceVersion"], began, self._api.now() - began
            )
        return outcome

    async def _move_flag(self) -> list[float]:
        status, slow = self._status, self._slow_proof()
        if slow:  # only what has been written since needs another
            self._outcome = await steps.clear_to_move_flag(
                self._job, self._crd, status.target, proven_up_to=slow.watermark
            )
        else:
            self._outcome = await self._prove()
        show(status, self._outcome)
        if not self._outcome.ok:
            return []
        if self._permit_now().next_window:
            stuck = slow and self._permit.from_the_start
            status.done, status.checked_generation = 0, self._crd.revision.generation
            return self._too_short(Fact("migration.last-proof")) if stuck else [0]
        status.done, status.moving_generation = 0, self._crd.revision.generation
        moving = Fact("migration.moving-flag", target=status.target)
        enter(status, Phase.MIGRATING, Notice(Reason.MOVING_STORAGE_FLAG, moving))
        await self._save()
        try:
            async with asyncio.timeout(self._permit_now().seconds_left):
                await steps.move_flag(self._job, self._crd, status.target)
        except (errors.Refused, errors.MissingPermission):
            status.moving_generation = None
            raise
        status.flag_moved, status.moving_generation = True, None
        await self._save()
        raise CrdChanged(self._crd.name)

    async def _migrate(self) -> list[float]:
        status, crd = self._status, transitions.as_recorded(self._crd, self._status)
        # The pass counts on in its tally. One that no longer holds still tells what was at risk.
        checkpoint = copy.deepcopy(status.checkpoint)
        self._outcome = await steps.migrate(
            self._job,
            crd,
            checkpoint=checkpoint,
            changed_at=self._sighting.changed_at,
            vouch=bool(status.retirements),
        )
        show(status, self._outcome)
        if self._outcome.pruned:
            latest = await read_crd(self._api, crd.name)
            transitions.start_windows(status, crd, self._api.now())
            if not latest.revision.continues(crd.revision) or latest.stale:
                await self._save()
                raise CrdChanged(crd.name)
            enter(status, *transitions.conclude(status, latest, self._permit_now()))
        return [0] if status.phase is Phase.WAITING else []

    async def _retire(self, search: Search) -> list[float]:
        retirements = Retirements(self._job, search, self._migration, self._crd, self._permit)
        self._outcome, pauses = await retirements.advance()
        return pauses

    def _permit_now(self) -> Permit:
        return permit(self._migration.spec, self._api.now(), self._migration.name)

    def _too_short(self, step: Fact) -> list[float]:
        self._outcome.problems.append(self._permit.too_short(step))
        self._status.next_window, self._status.checked_generation = self._permit_now().next_window, None
        return []

    async def _report(self, progress: Progress) -> None:
        self._reported |= bool(progress.outcome) or progress.stage in (Stage.OUTAGE, *_WAITS)
        if not self._status.pruned_at:  # relabelling is no news
            await self._show(progress)
        if progress.stage is Stage.SETTLING:
            raise Postponed(self._sighting.settle(self._crd, progress.seconds))
        if progress.outcome and self._crd.stale and not self._sighting.stale:
            raise CrdChanged(self._crd.name)  # if that prune was restow's, the rest of this pass is needless

    async def _show(self, progress: Progress) -> None:
        status, stage = self._status, progress.stage
        if stage is Stage.REWRITING and (self._hold or self._outcome.before_flip):
            stage = Stage.PROVING
        checkpoint = progress.outcome.checkpoint if progress.outcome else None
        if checkpoint:
            status.checkpoint = checkpoint
        if self._retrying and stage is not Stage.SETTLING and not (checkpoint and checkpoint.token):
            return
        self._retrying = False
        was = status.phase, status.reason
        waits = self._hold or (stage in _WAITS and status.phase is not Phase.MIGRATING)
        phase = Phase.PENDING if waits else Phase.MIGRATING
        working = Fact("migration.working", stage=stage, target=status.target)
        enter(status, phase, Notice(stage, progress.fact or working))
        last = checkpoint and not checkpoint.token
        due = not status.total or time.monotonic() - self._saved > _SAVE_SECONDS
        if last or was != (phase, stage) or due:
            if progress.outcome and not self._hold:
                show(status, progress.outcome)
            await self._save()

    async def _save(self) -> None:
        self._saved = time.monotonic()
        await save(self._api, self._migration)
