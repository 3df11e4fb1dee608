"""Each old version of a migrated CRD waits out its window, and is then checked, unserved and relabelled."""

from dataclasses import dataclass, replace

from restow.controller.look import Look
from restow.controller.status_updates import enter, save, show_blocked, stored_checks, warn
from restow.engine.job import Job
from restow.kube import errors
from restow.kube.editing import set_served
from restow.model.checks import quiet_period
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice
from restow.model.migration import lifecycle
from restow.model.migration.permits import Permit, UpTo
from restow.model.migration.resource import Migration
from restow.model.migration.status import Fate, Phase, Retirement
from restow.model.outcome import Outcome
from restow.model.reasons import Reason
from restow.retire.evidence import Evidence
from restow.retire.retirement import relabel_rest

_SHORTEST_SAMPLE_SECONDS, _LONGEST_SAMPLE_SECONDS = 2, 3600


@dataclass
class RetirementSteps:
    look: Look
    job: Job
    migration: Migration
    crd: Crd
    permit: Permit

    async def advance(self) -> Outcome:
        api, status, outcome = self.job.api, self.migration.status, Outcome(name=self.crd.name)
        lifecycle.start_windows(status, self.crd, api.now())
        lifecycle.note_serving(status, self.crd)
        for item in status.retirements:
            if item.fate is Fate.PENDING and await self._may_unserve(item):
                await self._unserve(item)
            if item.fate is Fate.UNSERVED and not self.permit.hold(UpTo.MIGRATE):
                outcome = await self._relabel(item)
            if not outcome.ok:
                break
        show_blocked(status, outcome)
        if outcome.ok:
            enter(status, *lifecycle.conclude(status, self.crd, replace(self.permit, now=api.now())))
        return outcome

    async def _may_unserve(self, item: Retirement) -> bool:
        """Watches the version's traffic, and runs the other checks once its time has come."""
        after = item.after or 0
        due = self.job.api.now() >= after
        evidence = self._evidence(item, may_touch=due and not self.permit.hold(UpTo.MIGRATE))
        await evidence.look_at("Traffic")
        if due and not evidence.watching:
            await evidence.look_further()
        item.baselines = list(evidence.traffic.baselines)
        item.checks = stored_checks(evidence.checks) if due else []
        if not due or evidence.watching:
            self._sample_in(evidence.quiet / 5)  # counters die with their server, so they are read all along
            if not due:
                self.look.again_at(after)
            if due or evidence.traffic.looks_soon:
                self.look.again_at(evidence.traffic.look_again_at)
            return False
        warn(self.migration.status, evidence.warnings)
        if self.migration.automatic and "ManagedElsewhere" in (check.name for check in evidence.holds):
            item.fate = Fate.LEFT_TO_INSTALLER
        elif self.permit.hold(UpTo.RETIRE):
            self._sample_in(self.job.api.now() - after)  # the checks stay current, less and less often
            return False
        return not evidence.holds

    async def _unserve(self, item: Retirement) -> None:
        api, unserving = self.job.api, Fact("migration.unserving", version=item.version)
        item.unserving_generation = self.crd.revision.generation
        enter(self.migration.status, Phase.WAITING, Notice(Reason.UNSERVING, unserving))
        await save(api, self.migration)  # fails if the Migration was edited during the checks
        try:
            self.crd = await set_served(api, self.crd, item.version, False)
        except (errors.Refused, errors.MissingPermission):
            item.unserving_generation = None
            raise
        item.fate, item.baselines = Fate.UNSERVED, []
        await save(api, self.migration)

    async def _relabel(self, item: Retirement) -> Outcome:
        outcome = await relabel_rest(self.job, self.crd, item.version)
        if not outcome.ok:
            return outcome
        warn(self.migration.status, outcome.warnings, in_place_of=Reason.OWNERSHIP_NOT_MOVED)
        evidence = self._evidence(item)
        if item.unserving_generation is None:  # someone else unserved it, perhaps without looking
            await evidence.look_at("OwnerReferences")
            item.checks = stored_checks(evidence.checks)
        item.fate, item.baselines = Fate.STILL_REFERENCED if evidence.holds else Fate.RETIRED, []
        return outcome

    def _evidence(self, item: Retirement, *, may_touch: bool = False) -> Evidence:
        return Evidence(
            api=self.job.api,
            search=self.look.search,
            crd=self.crd,
            version=item.version,
            quiet=quiet_period(self.migration.window),
            skip=self.migration.skip_checks,
            baselines=item.baselines,
            may_touch=may_touch,
        )

    def _sample_in(self, seconds: float) -> None:
        self.look.again_in(min(_LONGEST_SAMPLE_SECONDS, max(seconds, _SHORTEST_SAMPLE_SECONDS)))
