"""The passes over a CRD's live objects that find what a release would cost each of them."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence

from restow.check.checked_crd import CheckedCrd
from restow.check.harms import Effect
from restow.check.loss_plan import LossPlan
from restow.check.object_trials import ObjectTrials
from restow.engine import backup
from restow.engine.job import Job
from restow.engine.object_migrator import ObjectMigrator
from restow.engine.proof_plan import AT_RISK, plan_proof
from restow.engine.prover import Prover
from restow.engine.scan import Scan, Visitor
from restow.engine.views import Views
from restow.kube import errors
from restow.kube.conversion_webhook import WebhookUnreachable, webhook_of
from restow.model.crd import Crd
from restow.model.facts import RestowError
from restow.model.findings import Finding
from restow.model.outcome import Outcome, Progress, Stage
from restow.model.values import Json, object_name

Observer = Callable[[Json], None]  # it is shown each object's metadata


class MetadataScan(Visitor):
    def __init__(self, job: Job, crd: Crd, outcome: Outcome, observe: Observer) -> None:
        self._job = job
        self._crd = crd
        self._outcome = outcome
        self._observe = observe

    async def run(self) -> None:
        crd = self._crd
        # Listing through a version that objects are stored in needs no conversion.
        if versions := [item for item in crd.stored if item in crd.served] or crd.served[:1]:
            resources = [*map(crd.resource, versions)]
            await Scan(self._job, resources, self._outcome, webhook=crd.webhook, metadata_only=True).run(self)

    def skips(self, views: Views) -> bool:
        self._observe(views.metadata)
        return True

    async def visit(self, views: Views) -> list[Finding]:
        return []

    async def finished_up_to(self, token: str) -> None:
        pass


class ObjectScan(Visitor):
    """Counts into `checked`. If it `asks`, the conversion webhook is tried on each object too."""

    def __init__(
        self,
        job: Job,
        checked: CheckedCrd,
        losses: LossPlan,
        trials: ObjectTrials,
        observe: Observer,
        *,
        asks: bool,
    ) -> None:
        self.obstacle: RestowError | None = None  # why the webhook could not be asked after all
        self._job = job
        self._checked = checked
        self._losses = losses
        self._trials = trials
        self._observe = observe
        self._asks = asks
        self._crd = crd = losses.upgrade.present
        wanted = dict.fromkeys(
            [*losses.versions, *trials.versions, *([losses.upgrade.release.storage] * asks)]
        )
        self._versions = sorted(wanted, key=lambda version: version not in crd.stored)
        self._page: dict[Views, tuple[dict[str, Json], list[Effect]]] = {}
        self._converter: ObjectMigrator | None = None

    async def run(self) -> None:
        job, crd, checked = self._job, self._crd, self._checked
        if not self._versions:
            await MetadataScan(job, crd, checked, self._observe).run()
            return
        listed = dict.fromkeys(
            [*self._versions, *(item for item in crd.stored if item in crd.served and self._asks)]
        )
        stored_first = sorted(listed, key=lambda version: version not in crd.stored)
        self._scan = Scan(job, [*map(crd.resource, stored_first)], checked, webhook=crd.webhook)
        async with webhook_of(crd) as webhook:
            if self._asks:
                plan = plan_proof(crd, checked.target, job.allow_loss)
                checked.notices += plan.warnings
                prover = Prover(job.api, plan, webhook if plan.before_flip else None)
                self._converter = ObjectMigrator(job, plan, prover, None, self._scan.outage)
            await self._scan.run(self)

    def versions(self) -> list[str]:
        return self._versions

    async def preview(self, batch: Sequence[Views]) -> None:
        shown = [await self._read(views) for views in batch]
        self._page = dict(
            zip(batch, zip(shown, await self._trials.findings(shown), strict=True), strict=True)
        )

    async def visit(self, views: Views) -> list[Finding]:
        self._observe(views.metadata)
        shown, tried = self._page.pop(views)
        effects = self._losses.effects(shown)
        if (folder := self._job.backup) and any(effect.reason in AT_RISK for effect in effects):
            for route in (route for route in self._losses.routes if route.version in shown):
                obj = shown[route.version]
                await asyncio.to_thread(backup.save, folder, self._crd.name, obj, route.afterwards(obj))
        effects += tried + await self._converted(views)
        return self._checked.count(object_name(views.namespace, views.name), dict.fromkeys(effects))

    async def finished_up_to(self, token: str) -> None:
        await self._job.report(Progress(Stage.PROVING, outcome=self._checked))

    async def _read(self, views: Views) -> dict[str, Json]:
        """Each view is judged by itself, so they need not be of one moment."""
        shown = {}
        for version in self._versions:
            # An object that cannot be converted to a version is not stored in it.
            with contextlib.suppress(errors.NotFound, errors.ConversionFailed):
                shown[version] = views.read.get(version) or await self._get(views.path(version))
        return shown

    async def _get(self, path: str) -> Json:
        return await self._scan.outage.outlast(lambda: self._job.api.get(path, patience=0))

    async def _converted(self, views: Views) -> list[Effect]:
        try:
            findings = await self._converter.visit(views, in_target=False) if self._converter else []
        except (WebhookUnreachable, errors.MissingPermission) as error:
            self._converter, self.obstacle = None, error  # the schemas are still worth the pass
            return []
        target, new = self._checked.target, self._losses.upgrade.flips
        return [
            Effect(item.reason, item.path, item.detail, item.cause, version=target, new=new)
            for item in findings
        ]
