"""Each old version of a migrated CRD waits out its window, and is then checked, unserved and relabelled."""

import dataclasses

from restow.controller.saving import save
from restow.controller.showing import enter, show_blocked, stored_checks, warn
from restow.engine.job import Job
from restow.kube import errors
from restow.kube.editing import set_served
from restow.model.checks import quiet_period
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice
from restow.model.migration import transitions
from restow.model.migration.permits import Permit, UpTo
from restow.model.migration.phases import Fate, Phase, Retirement
from restow.model.migration.resource import Migration
from restow.model.outcome import Outcome
from restow.model.reasons import Reason
from restow.retire.evidence import Evidence
from restow.retire.search import Search
from restow.retire.unserve import relabel_rest

_SHORTEST_SAMPLE_SECONDS, _LONGEST_SAMPLE_SECONDS = 2, 3600


class Retirements:
    def __init__(self, job: Job, search: Search, migration: Migration, crd: Crd, permit: Permit) -> None:
        self._job = job
        self._search = search
        self._api = job.api
        self._migration = migration
        self._status = migration.status
        self._crd = crd
        self._permit = permit

    async def advance(self) -> tuple[Outcome, list[float]]:
        """Also gives the seconds after which each version that waits needs another look."""
        status, pauses, outcome = self._status, [], Outcome(name=self._crd.name)
        transitions.start_windows(status, self._crd, self._api.now())
        transitions.note_serving(status, self._crd)
        for item in status.retirements:
            if item.fate is Fate.PENDING:
                pauses += await self._examine(item)
            if item.fate is Fate.UNSERVED and not self._permit.hold(UpTo.MIGRATE):
                outcome = await self._relabel(item)
            if not outcome.ok:
                break
        show_blocked(status, outcome)
        if outcome.ok:
            permit = dataclasses.replace(self._permit, now=self._api.now())
            enter(status, *transitions.conclude(status, self._crd, permit))
        return outcome, pauses

    def _evidence(self, item: Retirement) -> Evidence:
        return Evidence(
            api=self._api,
            search=self._search,
            crd=self._crd,
            version=item.version,
            quiet=quiet_period(self._migration.window),
            skip=self._migration.skip_checks,
            baselines=item.baselines,
            may_touch=self._api.now() >= (item.after or 0) and not self._permit.hold(UpTo.MIGRATE),
        )

    async def _examine(self, item: Retirement) -> list[float]:
        """Unserves the version if its time has come."""
        evidence, after = self._evidence(item), item.after or 0
        due = self._api.now() >= after
        await (evidence.gather() if due else evidence.watch_traffic())
        item.baselines, item.checks = list(evidence.baselines), stored_checks(evidence.checks) if due else []
        if not due or evidence.watching:
            # Counters die with their server, so they are read all through the window.
            soonest = (
                evidence.quiet_at if due else min(after, evidence.quiet_at) if evidence.listening else after
            )
            return [_bounded(evidence.quiet / 5), soonest - self._api.now()]
        warn(self._status, evidence.warnings)
        if self._migration.automatic and any(check.name == "ManagedElsewhere" for check in evidence.holds):
            item.fate = Fate.LEFT_TO_INSTALLER
        elif self._permit.hold(UpTo.RETIRE):
            return [_bounded(self._api.now() - after)]  # the checks stay current, less and less often
        elif not evidence.holds:
            await self._unserve(item)
        return []

    async def _unserve(self, item: Retirement) -> None:
        item.unserving_generation = self._crd.revision.generation
        unserving = Fact("migration.unserving", version=item.version)
        enter(self._status, Phase.WAITING, Notice(Reason.UNSERVING, unserving))
        await save(self._api, self._migration)  # fails if the Migration was edited during the checks
        try:
            self._crd = await set_served(self._api, self._crd, item.version, False)
        except (errors.Refused, errors.MissingPermission):
            item.unserving_generation = None
            raise
        item.fate, item.baselines = Fate.UNSERVED, []
        await save(self._api, self._migration)

    async def _relabel(self, item: Retirement) -> Outcome:
        found = await relabel_rest(self._job, self._crd, item.version)
        if not found.ok:
            return found
        warn(self._status, found.warnings, in_place_of=Reason.OWNERSHIP_NOT_MOVED)
        fate = Fate.RETIRED
        if item.unserving_generation is None:  # someone else unserved it, perhaps without looking
            evidence = self._evidence(item)
            await evidence.look_at("OwnerReferences")
            item.checks = stored_checks(evidence.checks)
            fate = Fate.STILL_REFERENCED if evidence.holds else fate
        item.fate, item.baselines = fate, []
        return found


def _bounded(seconds: float) -> float:
    return min(_LONGEST_SAMPLE_SECONDS, max(seconds, _SHORTEST_SAMPLE_SECONDS))
