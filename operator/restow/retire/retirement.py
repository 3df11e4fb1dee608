"""This is `restow retire`, from start to end: check, prove if need be, unserve, relabel and remove."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field

from restow.callers.call_log import CallLog
from restow.engine.job import Job, each
from restow.kube.crds import CrdChanged, Selection, read_crd
from restow.kube.editing import edit_crd, hand_back, set_served
from restow.kube.tasks import task_group
from restow.migrate import steps
from restow.migrate.settle import await_discovery
from restow.model.checks import RECORDS, Check, Result
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice, Problem, restow
from restow.model.installers import change_at_source, managed_by
from restow.model.migration.automatic import Policy
from restow.model.outcome import Outcome
from restow.model.prunes import is_proven, other_pruners
from restow.model.reasons import Reason
from restow.model.versions import ranked
from restow.retire.checks.writers import labelled
from restow.retire.evidence import Evidence
from restow.retire.search import Search

_LONG_LOOK_SECONDS = 7 * 86400


@dataclass(frozen=True, kw_only=True)
class Order:
    """This is what the user asked for."""

    version: str | None = None  # or else every one that precedes the storage version
    alone: bool = False  # one CRD was named, so a version that it lacks is a mistake
    quiet: float = 60
    remove: bool = False
    undo: bool = False
    audit_log: CallLog | None = None

    def versions_of(self, crd: Crd) -> list[str]:
        if self.version:
            return [self.version] if self.alone or self.version in crd.versions else []
        return crd.older

    def concerns(self, crd: Crd) -> bool:
        """Tells whether --all takes the CRD. Like the operator, it leaves alone one that has opted out."""
        old = set(self.versions_of(crd)) - {crd.storage}
        return bool(old if self.remove else old & set(crd.served)) and Policy().chooses(crd)


class State(enum.StrEnum):
    UNKNOWN = "unknown"
    SERVED = "served"
    UNSERVED = "unserved"
    REMOVED = "removed"


@dataclass
class Retirement:
    """This is where one version stands. It is kept up to date, so that a run cut short can be reported."""

    version: str
    outcome: Outcome
    checks: list[Check] = field(default_factory=list)
    state: State = State.UNKNOWN

    @property
    def ok(self) -> bool:
        held = any(check.holds for check in self.checks)
        return self.outcome.ok and not held and not self.waits_for_an_event

    @property
    def about_to_go(self) -> bool:
        """Tells whether nothing is in its way, or only that its installer must make the edit."""
        holds = {check.name for check in self.checks if check.holds}
        return self.outcome.ok and self.state is not State.REMOVED and holds <= {"ManagedElsewhere"}

    @property
    def waits_for_an_event(self) -> bool:
        return any(check.result is Result.WATCHING for check in self.checks)

    def see(self, crd: Crd) -> None:
        listed = State.UNSERVED if self.version in crd.versions else State.REMOVED
        self.state = State.SERVED if self.version in crd.served else listed


async def retire_crds(job: Job, chosen: Selection, order: Order) -> dict[str, list[Retirement]]:
    names, search = await chosen.resolve(job.api, order.concerns), Search(job.api)
    of_each = await each(job, names, lambda own, name: _OldVersions(own, search, order).retire(name))
    return dict(zip(names, of_each, strict=True))


class _OldVersions:
    """Watches one CRD's old versions side by side, and then edits them one after another."""

    def __init__(self, job: Job, search: Search, order: Order) -> None:
        self._job = job
        self._search = search
        self._order = order
        self._crd: Crd

    async def retire(self, name: str) -> list[Retirement]:
        job, order, reading = self._job, self._order, Outcome(name=name)
        with job.recording(reading):
            self._crd = await hand_back(job.api, name)
        if not reading.ok:
            return [Retirement(order.version or "", reading)]
        versions = order.versions_of(self._crd)
        items = [Retirement(version, Outcome(name=name, target=self._crd.storage)) for version in versions]
        for item in items:
            item.see(self._crd)
        if not order.undo:
            await self._check_all(items)
            # A proof reads through the versions that must be quiet, so it comes after the checks.
            if not is_proven(self._crd):
                await self._prove([item for item in items if item.about_to_go or item.waits_for_an_event])
                await self._check_all([item for item in items if item.outcome.ok and item.waits_for_an_event])
        for item in items:
            with job.recording(item.outcome):
                await (self._serve(item) if order.undo else self._end(item))
        return items

    async def _check_all(self, items: Sequence[Retirement]) -> None:
        async with task_group() as group:
            for item in items:
                group.create_task(self._check(item))

    async def _check(self, item: Retirement) -> None:
        job, order, crd = self._job, self._order, self._crd
        if order.remove and item.version not in crd.versions:
            fact = Fact("retire.not-listed", crd=crd.name, version=item.version)
            item.outcome.notices.append(Notice(Reason.VERSION_NOT_FOUND, fact))
            return
        with job.recording(item.outcome):
            _require_retirable(crd, item.version)
            evidence = Evidence(
                api=job.api,
                crd=crd,
                version=item.version,
                quiet=order.quiet,
                skip=job.skip_checks,
                search=self._search,
                audit_log=order.audit_log,
                may_touch=True,
            )
            if item.version in crd.served:
                await self._check_served(evidence)
            elif order.remove:
                await evidence.look_at(*RECORDS, "ManagedElsewhere")
            else:
                await evidence.look_at(*RECORDS)
            item.checks = evidence.checks
            item.outcome.notices += evidence.warnings

    async def _check_served(self, evidence: Evidence) -> None:
        await evidence.look_at("Traffic")
        if evidence.unidentified and not is_proven(evidence.crd):
            return  # no object may be touched before the proof
        while True:
            await evidence.wait_for_quiet(self._job)
            await evidence.look_further()
            if not evidence.watching:
                return

    async def _prove(self, going: Sequence[Retirement]) -> None:
        """Rewrites every object, as storedVersions may have been pruned while etcd still held some."""
        if not going:
            return
        crd = self._crd
        proof = await steps.migrate(self._job, crd, vouch=True)
        fact = Fact("retire.rewrote-first", pruners=other_pruners(crd), count=proof.tally.done)
        for item in going:
            item.outcome.sources, item.outcome.allow_loss = proof.sources, proof.allow_loss
            item.outcome.take(proof)
            item.outcome.notices.append(Notice(Reason.FOREIGN_PRUNE, fact))
            with self._job.recording(item.outcome):
                self._crd = await self._unchanged()

    async def _end(self, item: Retirement) -> None:
        job, version = self._job, item.version
        # Relabelling helps an unserved version whatever holds it, but not before the objects are proven.
        unproven = not is_proven(self._crd) and not item.about_to_go
        if not item.outcome.ok or version not in self._crd.versions or unproven:
            return
        if version in self._crd.served:
            if not item.ok:
                return
            self._crd = await set_served(job.api, await self._unchanged(), version, False)
            item.see(self._crd)
            self._warn_of_a_short_look(item)
        item.outcome.notices[:] = item.outcome.warnings  # the next pass takes the tally's place
        item.outcome.take(await relabel_rest(job, self._crd, version))
        if self._order.remove and item.ok:
            self._crd = await _remove(job, self._crd, version)
            item.see(self._crd)

    async def _serve(self, item: Retirement) -> None:
        """Serves the version again. People run this in an outage, so no check holds it up."""
        job, version = self._job, item.version
        self._crd.require_version(version)
        if version in self._crd.served:
            return
        self._crd = await set_served(job.api, self._crd, version, True)
        item.see(self._crd)
        if fact := change_at_source(self._crd, Fact("retire.set-served", version=version, served=True)):
            item.outcome.notices.append(Notice(Reason.MANAGED_ELSEWHERE, fact))
        await await_discovery(job, self._crd, version)

    async def _unchanged(self) -> Crd:
        """Reads the CRD again. An installer may have claimed it while restow watched."""
        checked, crd = self._crd, await read_crd(self._job.api, self._crd.name)
        claimed = managed_by(crd) != managed_by(checked)
        if claimed or not crd.revision.continues(checked.revision) or crd.stored != checked.stored:
            raise CrdChanged(crd.name)
        return crd

    def _warn_of_a_short_look(self, item: Retirement) -> None:
        quiet = self._order.quiet
        if quiet < _LONG_LOOK_SECONDS and item.checks[0].result is Result.PASSED:
            undo = restow("retire", self._crd.name, item.version, "--undo")
            fact = Fact("retire.short-look", quiet=quiet)
            item.outcome.notices.append(Notice(Reason.SHORT_QUIET_PERIOD, fact, remedies=(undo,)))


def _require_retirable(crd: Crd, version: str) -> None:
    crd.require_version(version)
    if version == crd.storage:
        fact = Fact("retire.is-storage", crd=crd.name, version=version)
        others = ranked([name for name in crd.served if name != version])
        moves = [restow("migrate", crd.name, "--to", name) for name in others[:1]]
        raise Problem(Reason.RETIRES_STORAGE_VERSION, fact, *moves)
    crd.require_served_storage(crd.storage)
    if version in crd.stored:
        fact = Fact("retire.still-stored", crd=crd.name, version=version)
        raise Problem(Reason.STILL_STORED, fact, restow("migrate", crd.name))


async def relabel_rest(job: Job, crd: Crd, version: str) -> Outcome:
    """Relabels what names a version that `crd` no longer serves. Until discovery agrees, clients can."""
    outcome = steps.new_outcome(crd)
    with job.recording(outcome):
        await await_discovery(job, crd, version)
    return await steps.relabel(job, crd) if outcome.ok else outcome


async def _remove(job: Job, crd: Crd, version: str) -> Crd:
    async for name, _ in labelled(job.api, crd, lambda named: named == version):
        fact = Fact("retire.still-labelled", name=name, version=version)
        raise Problem(Reason.OWNERSHIP_NOT_MOVED, fact, restow("repair", crd.name))
    rest = [item for name, item in crd.versions.items() if name != version]
    return await edit_crd(job.api, crd, crd.with_spec(versions=rest))
