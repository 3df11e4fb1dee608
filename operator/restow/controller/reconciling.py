"""The operator's story starts here, with one look at a CRD and its Migrations.

A look reads both afresh, so an event is only a reason to look. It makes a Migration if one is wanted,
decides which Migration works, ends the others, and lets `advancing` take that one as far as it can go.
"""

from dataclasses import dataclass

import structlog

from restow.controller.advancing import Run
from restow.controller.grants import Grants
from restow.controller.saving import Outdated, save
from restow.controller.showing import enter, warn
from restow.controller.sightings import Sighting
from restow.controller.storage_version_migrations import Requests
from restow.controller.turns import OperatorTurn, Postponed
from restow.engine.job import Job
from restow.kube import errors
from restow.kube.crds import find_crd
from restow.kube.editing import hand_back
from restow.kube.paging import objects
from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact, Notice, RestowError
from restow.model.installers import handed_back
from restow.model.migration import transitions
from restow.model.migration.automatic import (
    Policy,
    annotation_faults,
    automatic_migration,
    follow_annotations,
    follow_flags,
)
from restow.model.migration.permits import UpTo, permit
from restow.model.migration.phases import Phase
from restow.model.migration.resource import Migration
from restow.model.migration.succession import Ruling, arbitrate, fault_of, uid_mark
from restow.model.reasons import Reason
from restow.model.resources import MIGRATIONS
from restow.model.values import Json
from restow.report.wording import words
from restow.retire.search import Search

log = structlog.get_logger()


@dataclass(frozen=True)
class Next:
    blocked: bool = False  # try again, with backoff
    pause: float | None = None  # at the latest after so many seconds


@dataclass(kw_only=True)
class Reconciler:
    job: Job
    policy: Policy

    def __post_init__(self) -> None:
        self.grants = Grants(self.job.api)
        self._search = Search(self.job.api)  # all CRDs share its readings of the cluster

    async def reconcile(self, name: str, sighting: Sighting, turn: OperatorTurn) -> Next:
        api = self.job.api
        crd, names, migrations = await find_crd(api, name), set(), []
        async for raw in objects(api, MIGRATIONS):
            names.add(raw["metadata"]["name"])
            if raw["spec"]["crd"] == name:
                migrations.append(sighting.know(Migration(raw)))
        if crd:
            await self.grants.cover(name)
        requests = await Requests.read(self.job, self.policy, turn, name, sighting)
        ruling = arbitrate(crd, migrations)
        # One that cannot be read may be the one that holds this CRD back on purpose.
        unclaimed = ruling.active is None and not any(item.live and item.damage for item in migrations)
        if crd and crd.stale and not crd.deleting and unclaimed:  # noqa: SIM102
            if wanted := self._wanted(crd, ruling, names) or requests.migration_for(crd, names):
                migrations.append(sighting.know(Migration(await api.create(MIGRATIONS.path(), wanted))))
                ruling = arbitrate(crd, migrations)
        for follow in (follow_annotations, follow_flags):
            if crd and ruling.active and (patch := follow(ruling.active, crd, self.policy)):
                patched = await api.patch(MIGRATIONS.path(name=ruling.active.name), patch)
                ruling.active = sighting.know(Migration(patched))
        await requests.accept(crd, ruling.active)
        result = await self._carry_out(ruling, crd, migrations, sighting, turn)
        pauses = [
            pause for pause in (result.pause, await requests.answer(ruling.active)) if pause is not None
        ]
        return Next(result.blocked, min(pauses, default=None))

    def _wanted(self, crd: Crd, ruling: Ruling, names: set[str]) -> Json | None:
        if not self.policy.chooses(crd):
            return None
        return automatic_migration(crd, self.policy, [earlier for earlier, _ in ruling.superseded], names)

    async def _carry_out(
        self,
        ruling: Ruling,
        crd: Crd | None,
        migrations: list[Migration],
        sighting: Sighting,
        turn: OperatorTurn,
    ) -> Next:
        active = ruling.active
        for migration in migrations:
            if not migration.live and not (active and migration.name == active.name):
                await self._review(migration, crd)
        fault = fault_of(active, crd) if crd and active else None
        if crd and active and not fault:
            predecessors = [earlier for earlier, _ in ruling.superseded]
            await self._mark(active)
            active.status = transitions.begin(active, crd, predecessors)
            if predecessors:  # what it inherits must be stored before they end
                cause = Notice(Reason.TAKING_OVER, Fact("migration.taking-over"))
                await self._enter(active, Phase.PENDING, cause)
        for migration, cause in ruling.superseded:
            migration.status.checkpoint = None
            await self._mark(migration)
            await self._enter(migration, Phase.SUPERSEDED, cause)
        for migration, cause in ruling.refused + ([(active, fault)] if active and fault else []):
            await self._enter(migration, Phase.BLOCKED, cause)
        if crd is None or active is None or fault:
            return Next()
        return await self._work(active, crd, sighting, turn)

    async def _work(self, migration: Migration, crd: Crd, sighting: Sighting, turn: OperatorTurn) -> Next:
        api, status = self.job.api, migration.status
        try:
            allowed = permit(migration.spec, api.now(), migration.name)
        except BadInput as error:
            await self._enter(migration, Phase.BLOCKED, Notice(Reason.INVALID_MAINTENANCE_WINDOW, error.fact))
            return Next()
        # An edit of its own that was cut short is finished at any time, or the installer's next apply fails.
        if (status.edited_crd or not allowed.hold(UpTo.MIGRATE)) and handed_back(crd, None) is not None:
            await hand_back(api, crd.name)
            return Next(pause=0)
        if migration.automatic:
            warn(status, annotation_faults(crd, self.policy), in_place_of=Reason.INVALID_ANNOTATION)
        # A StorageVersionMigration may be for a new encryption key, so it counts no pass but this one.
        if not sighting.requests and transitions.finished_by_a_command(status, crd):
            transitions.start_windows(status, crd, api.now())
        if cause := self._paused(migration, crd):
            await self._enter(migration, Phase.PENDING, cause)
            return Next()
        try:
            pause = await Run(self.job, turn, sighting, migration, crd, allowed).advance(self._search)
        except (Postponed, Outdated, TimeoutError, RestowError):
            raise
        except Exception as error:
            log.exception("Unexpected error. Will try again.")
            status.checkpoint, pause = None, None  # in case that is the cause
            bug = Fact("migration.internal-error", kind=type(error).__name__)
            await self._enter(migration, Phase.BLOCKED, Notice(Reason.INTERNAL_ERROR, bug))
        return Next(status.phase is Phase.BLOCKED, pause)

    def _paused(self, migration: Migration, crd: Crd) -> Notice | None:
        if migration.suspend:
            return Notice(Reason.SUSPENDED, Fact("migration.suspended"))
        if migration.automatic and not self.policy.chooses(crd):
            return Notice(Reason.OPTED_OUT, Fact("migration.opted-out"))
        return None

    async def _review(self, migration: Migration, crd: Crd | None) -> None:
        status = migration.status
        await self._mark(migration)
        if crd and status.phase is Phase.COMPLETED and status.crd_uid == crd.uid:
            enter(status, *transitions.review(status, crd, self.job.api.now()))
        if not migration.damage:
            await save(self.job.api, migration)

    async def _mark(self, migration: Migration) -> None:
        if patch := uid_mark(migration):
            try:
                migration.raw = await self.job.api.patch(MIGRATIONS.path(name=migration.name), patch)
            except errors.Refused as error:
                log.warning(
                    "Cannot mark the Migration, so a restored copy would run again.", error=words(error)
                )

    async def _enter(self, migration: Migration, phase: Phase, cause: Notice) -> None:
        enter(migration.status, phase, cause)
        migration.status.next_window = migration.status.checked_generation = None
        await save(self.job.api, migration)
