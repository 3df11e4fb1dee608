"""An upgrade around the user's Helm command: judge, prepare, apply what Helm would not, run it, migrate.

It keeps no state. Each run asks Helm and the cluster afresh.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from restow.check.foreseen import Foreseen
from restow.check.installer_apply import without_bundle
from restow.check.request import Request
from restow.engine.job import Job, each
from restow.files.reading import Release
from restow.helm.arguments import Verb
from restow.helm.checking import Outlook, look_ahead
from restow.helm.program import Helm
from restow.helm.writing import apply_ahead, apply_from_folder, passes_for
from restow.kube.crds import find_crd
from restow.migrate.steps import migrate_crd
from restow.model.facts import Fact, Notice, Problem
from restow.model.outcome import Outcome, Progress, Stage
from restow.model.reasons import Reason
from restow.upgrade.planning import CrdPlan, Order
from restow.upgrade.result import Upgrade, recording
from restow.upgrade.upgrading import upgrade

_MOST_ROUNDS = 3


@dataclass
class HelmUpgrade:
    crds: Upgrade
    problems: list[Notice] = field(default_factory=list)  # of the command as a whole
    first: Sequence[str] = ()  # the CRDs that restow applies before Helm runs
    status: int | None = None  # Helm's, once it has ended

    def absorb(self, later: Upgrade) -> None:
        self.crds.began |= later.began and any(work.jobs for work in later.work.values())
        for name, work in later.work.items():
            self.crds.work[name].jobs += work.jobs
            self.crds.work[name].problems += work.problems
            self.crds.work[name].finished = work.finished


async def upgrade_with_helm(job: Job, helm: Helm, request: Request, order: Order) -> HelmUpgrade:
    order = replace(order, applies=False, downgrade=order.downgrade or helm.command.verb is Verb.ROLLBACK)
    run = _Run(job, helm, request, order)
    with job.recording(Outcome(name="", problems=run.result.problems)):
        if outlook := await run.prepare():
            await run.run_helm(outlook)
            await run.migrate(outlook)
    return run.result


class _Run:
    def __init__(self, job: Job, helm: Helm, request: Request, order: Order) -> None:
        self.result = HelmUpgrade(Upgrade(order))
        self._job = job
        self._helm = helm
        self._request = request
        self._order = order
        self._plans: dict[str, CrdPlan] = {}
        self._from_folder: set[str] = set()  # the CRDs of crds/ that restow has applied
        self._ahead: set[str] = set()  # and those of the templates

    async def prepare(self) -> Outlook | None:
        """Returns what Helm will do, if it may. A chart can render otherwise once restow has written."""
        job, result = self._job, self.result
        outlook = await look_ahead(job, self._helm, helped=True)
        if revision := outlook.forecast.revision:  # a repair adds one, and so changes which is the previous
            self._helm = replace(self._helm, command=self._helm.command.back_to(revision))
        for _ in range(_MOST_ROUNDS):
            request = outlook.request(self._request, but=frozenset(self._from_folder))
            prepared = await upgrade(job, request, self._order)
            result.absorb(prepared)
            self._plans |= {plan.name: plan for plan in prepared.plans}
            result.crds.plans = list(self._plans.values())
            early = {*outlook.effects.first, *outlook.effects.by_restow} - self._ahead
            first = [plan for plan in prepared.plans if plan.name in early and plan.differs]
            result.first = [plan.name for plan in first]
            if not prepared.finished:
                return None
            await self._apply_first(outlook, first)
            if not result.crds.ok:
                return None
            if not result.crds.began:
                return outlook
            earlier, outlook = outlook, await look_ahead(job, self._helm, helped=True)
            if _gist(outlook) == _gist(earlier):
                return outlook
        raise Problem(Reason.UNPROVEN, Fact("helm.unsteady"))

    async def _apply_first(self, outlook: Outlook, plans: Sequence[CrdPlan]) -> None:
        job, crds = self._job, self.result.crds
        if plans:
            await job.report(Progress(Stage.REWRITING, Fact("upgrade.applying", count=len(plans))))
        for plan in plans:
            if crds.ok:
                with recording(job, plan.name, crds.work[plan.name]):
                    crds.began = True
                    if plan.name in outlook.effects.by_restow:
                        await apply_from_folder(job, plan, outlook.forecast)
                        self._from_folder.add(plan.name)
                    else:
                        await apply_ahead(job, plan, outlook.forecast, self._helm.command.releases[0])
                        self._ahead.add(plan.name)

    async def run_helm(self, outlook: Outlook) -> None:
        command, result = self._helm.command, self.result
        plans = [self._plans[name] for name in outlook.effects.by_helm]
        async with passes_for(self._job.api, plans, edited=self._ahead):
            result.crds.began = True
            result.status = await self._helm.carry_out()
        if result.status:
            raise Problem(Reason.HELM_FAILED, Fact("helm.failed", verb=command.verb, status=result.status))
        for plan in result.crds.plans:
            result.crds.work[plan.name].applied = plan.differs

    async def migrate(self, outlook: Outlook) -> None:
        """It comes after Helm, which may have brought the conversion webhook."""
        crds, effects = self.result.crds, outlook.effects

        async def migrate(job: Job, name: str) -> None:
            with recording(job, name, work := crds.work[name]):
                if (crd := await find_crd(job.api, name)) and crd.stale:
                    work.add(await migrate_crd(job, name))
                work.finished = work.ok

        async def finish_folder() -> None:
            deleted = {item.name for item in effects.foreseen.deletions}
            own = [crd for name, crd in effects.by_restow.items() if name in self._from_folder | deleted]
            files, foreseen = Release((), own, [], set()), Foreseen(releases=effects.foreseen.releases)
            request = replace(self._request, files=files, foreseen=foreseen, strict=False, manifests=())
            order = replace(self._order, applies=True, overrules_installer=True)
            self.result.absorb(finished := await upgrade(self._job, request, order))
            blocked = {plan.name: plan for plan in finished.plans if not plan.checked.ok}
            crds.plans = [blocked.get(plan.name, plan) for plan in crds.plans]

        await asyncio.gather(each(self._job, list(effects.by_helm), migrate), finish_folder())
        crds.finished = crds.ok


def _gist(outlook: Outlook) -> object:
    """A chart may make a new certificate each time."""
    effects = outlook.effects
    by_helm, by_restow = (
        {name: without_bundle(crd.raw)["spec"] for name, crd in crds.items()}
        for crds in (effects.by_helm, effects.by_restow)
    )
    return by_helm, by_restow, effects.foreseen.deletions, effects.foreseen.problems
