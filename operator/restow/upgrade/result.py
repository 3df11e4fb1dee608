"""Records what an upgrade has done to each CRD."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from restow.engine.job import Job, each
from restow.model.crd import Crd
from restow.model.facts import Notice, failed_verdict
from restow.model.outcome import Outcome
from restow.repair.result import CrdRepair
from restow.upgrade.planning import CrdPlan, Order

T = TypeVar("T", Crd, CrdPlan)


@dataclass(frozen=True)
class Migration:
    outcome: Outcome
    rehearsed: bool = False

    @property
    def ok(self) -> bool:
        return self.outcome.ok


@dataclass
class Work:
    """Holds the work on one CRD, less a rehearsal that went well and a job that had nothing to do."""

    jobs: list[Migration | CrdRepair] = field(default_factory=list)
    problems: list[Notice] = field(default_factory=list)  # of restow's own reads and writes of the CRD
    applied: bool = False
    finished: bool = False

    @property
    def ok(self) -> bool:
        return not self.problems and all(job.ok for job in self.jobs)

    def add(self, outcome: Outcome, *, rehearsed: bool = False) -> None:
        if not outcome.ok or (not rehearsed and (outcome.pruned or outcome.warnings)):
            self.jobs.append(Migration(outcome, rehearsed))


Step = Callable[[Job, T, Work], Awaitable[None]]


@dataclass
class Upgrade:
    order: Order
    plans: list[CrdPlan] = field(default_factory=list)  # the latest
    work: defaultdict[str, Work] = field(default_factory=lambda: defaultdict(Work))
    began: bool = False  # to write
    finished: bool = False

    @property
    def ok(self) -> bool:
        return all(work.ok for work in self.work.values()) and all(plan.checked.ok for plan in self.plans)

    async def side_by_side(self, job: Job, crds: Iterable[T], step: Step[T]) -> None:
        """Takes a step for all the CRDs at once. Whatever stops it for one becomes a problem of that one."""
        by_name = {crd.name: crd for crd in crds}

        async def take(job: Job, name: str) -> None:
            with job.recording(Outcome(name=name, problems=self.work[name].problems)):
                await step(job, by_name[name], self.work[name])

        await each(job, list(by_name), take)

    async def in_turn(self, job: Job, plans: Iterable[CrdPlan], step: Step[CrdPlan]) -> None:
        """Takes a step for one CRD after another, until any has a problem."""
        for plan in plans:
            if self.ok:
                await self.side_by_side(job, [plan], step)

    def verdict(self, plan: CrdPlan) -> str:
        checked, work = plan.checked, self.work[plan.name]
        if not work.ok:
            outcomes = [checked, *(job.outcome for job in work.jobs if not job.ok)]
            problems = [*work.problems, *(problem for outcome in outcomes for problem in outcome.problems)]
            objects_held = any(outcome.tally.blocked for outcome in outcomes)
            return "blocked" if objects_held or not problems else failed_verdict(problems)
        if not (checked.ok and checked.release):
            return checked.verdict
        if plan.differs and not work.applied:
            return "prepared" if self.finished else "safe"
        if not work.finished and (plan.prepares or plan.migrates_after):
            return "safe"
        return "upgraded" if work.applied or work.jobs else "current"
