"""Upgrades around the user's Helm command: judge, prepare, apply what Helm would not, run it, migrate.

It keeps no state. Each run asks Helm and the cluster afresh.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from restow.check.foreseen import Foreseen
from restow.check.installer_apply import without_bundle
from restow.check.request import Request
from restow.engine.job import Job
from restow.files.reading import Release
from restow.helm.arguments import Verb
from restow.helm.checking import look_ahead, request_for
from restow.helm.effects import Effects
from restow.helm.program import Helm
from restow.helm.writing import apply_ahead, apply_from_folder, passes_for
from restow.kube.crds import find_crd
from restow.migrate.settle import await_discovery
from restow.migrate.steps import migrate_crd
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice, Problem
from restow.model.outcome import Outcome, Progress, Stage
from restow.model.reasons import Reason
from restow.upgrade.planning import CrdPlan, Order
from restow.upgrade.result import Upgrade, Work
from restow.upgrade.upgrading import upgrade

_MOST_ROUNDS = 3


@dataclass
class HelmUpgrade:
    crds: Upgrade
    problems: list[Notice] = field(default_factory=list)  # of the command as a whole
    first: Sequence[str] = ()  # the CRDs that restow applies before Helm runs
    status: int | None = None  # Helm's, once it has ended

    def absorb(self, later: Upgrade) -> None:
        """Adds the work of an upgrade that was one part of this one."""
        self.crds.began |= later.began and any(work.jobs for work in later.work.values())
        for name, work in later.work.items():
            self.crds.work[name].jobs += work.jobs
            self.crds.work[name].problems += work.problems
            self.crds.work[name].finished = work.finished


async def upgrade_with_helm(job: Job, helm: Helm, request: Request, order: Order) -> HelmUpgrade:
    order = replace(order, applies=False, downgrade=order.downgrade or helm.command.verb is Verb.ROLLBACK)
    run = _Run(job, helm, request, order)
    with job.recording(Outcome(name="", problems=run.result.problems)):
        if effects := await run.prepare():
            await run.run_helm(effects)
            # This comes after Helm, which may have brought the conversion webhook.
            await asyncio.gather(run.migrate(effects), run.finish_folder(effects))
            run.result.crds.finished = run.result.crds.ok
    return run.result


class _Run:
    def __init__(self, job: Job, helm: Helm, request: Request, order: Order) -> None:
        self._job = job
        self._helm = helm
        self._request = request
        self._crds = Upgrade(order)
        self._from_folder: set[str] = set()  # the CRDs of crds/ that restow has applied
        self._ahead: set[str] = set()  # and those of the templates
        self.result = HelmUpgrade(self._crds)

    async def prepare(self) -> Effects | None:
        """Returns what Helm will do, if it may. A chart can render otherwise once restow has written."""
        job, crds = self._job, self._crds
        effects = await look_ahead(job, self._helm, helped=True)
        if revision := effects.forecast.revision:  # a repair adds one, and so changes which is the previous
            self._helm = replace(self._helm, command=self._helm.command.back_to(revision))
        for _ in range(_MOST_ROUNDS):
            prepared = await upgrade(
                job, request_for(effects, self._request, but=self._from_folder), crds.order
            )
            self.result.absorb(prepared)
            crds.plans = list({plan.name: plan for plan in (*crds.plans, *prepared.plans)}.values())
            early = {*effects.first, *effects.by_restow} - self._ahead
            first = [plan for plan in prepared.plans if plan.name in early and plan.differs]
            self.result.first = [plan.name for plan in first]
            if not prepared.finished:
                return None
            await self._apply_first(effects, first)
            if not crds.ok:
                return None
            if not crds.began:
                return effects
            earlier, effects = effects, await look_ahead(job, self._helm, helped=True)
            if _gist(effects) == _gist(earlier):
                return effects
        raise Problem(Reason.UNPROVEN, Fact("helm.unsteady"))

    async def _apply_first(self, effects: Effects, plans: list[CrdPlan]) -> None:
        async def apply(job: Job, plan: CrdPlan, _: Work) -> None:
            self._crds.began = True
            if plan.name in effects.by_restow:
                crd = await apply_from_folder(job.api, plan, effects.forecast)
                self._from_folder.add(plan.name)
            else:
                crd = await apply_ahead(job.api, plan, effects.forecast, self._helm.command.releases[0])
                self._ahead.add(plan.name)
            for version in crd.served:
                await await_discovery(job, crd, version)

        if plans:
            await self._job.report(Progress(Stage.REWRITING, Fact("upgrade.applying", count=len(plans))))
        await self._crds.in_turn(self._job, plans, apply)

    async def run_helm(self, effects: Effects) -> None:
        command, crds = self._helm.command, self._crds
        changing = [plan for plan in crds.plans if plan.name in effects.by_helm and plan.differs]
        async with passes_for(self._job.api, changing, edited=self._ahead):
            crds.began = True
            status = self.result.status = (
                await self._helm.run(command.verb, command.words, shown=True)
            ).status
        if status:
            raise Problem(Reason.HELM_FAILED, Fact("helm.failed", verb=command.verb, status=status))
        for plan in crds.plans:
            crds.work[plan.name].applied = plan.differs

    async def migrate(self, effects: Effects) -> None:
        """Migrates the objects of the CRDs that Helm has applied."""

        async def migrate(job: Job, release: Crd, work: Work) -> None:
            if (crd := await find_crd(job.api, release.name)) and crd.stale:
                work.add(await migrate_crd(job, crd.name))
            work.finished = work.ok

        await self._crds.side_by_side(self._job, effects.by_helm.values(), migrate)

    async def finish_folder(self, effects: Effects) -> None:
        """Takes the CRDs of crds/ the rest of the way, now that Helm needs their old versions no more."""
        deleted = {item.name for item in effects.foreseen.deletions}
        own = [crd for name, crd in effects.by_restow.items() if name in self._from_folder | deleted]
        files, foreseen = Release((), own, [], set()), Foreseen(releases=effects.foreseen.releases)
        request = replace(self._request, files=files, foreseen=foreseen, strict=False)
        order = replace(self._crds.order, applies=True, overrules_installer=True)
        self.result.absorb(finished := await upgrade(self._job, request, order))
        blocked = {plan.name: plan for plan in finished.plans if not plan.checked.ok}
        self._crds.plans = [blocked.get(plan.name, plan) for plan in self._crds.plans]


def _gist(effects: Effects) -> object:
    """Returns what two forecasts must agree in. A chart may make a new certificate each time."""
    by_helm, by_restow = (
        {name: without_bundle(crd.raw)["spec"] for name, crd in crds.items()}
        for crds in (effects.by_helm, effects.by_restow)
    )
    return by_helm, by_restow, effects.foreseen.deletions, effects.foreseen.problems
