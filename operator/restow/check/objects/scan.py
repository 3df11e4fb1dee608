"""Passes over a CRD's live objects, and counts what the release would do to each."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence

from restow.check.checked_crd import CheckedCrd
from restow.check.objects.conversion import Conversion
from restow.check.objects.harms import Effect
from restow.check.objects.losses import Losses
from restow.check.objects.rules import Rules
from restow.check.objects.writes import Writes
from restow.engine import backup
from restow.engine.job import Job
from restow.engine.proof.losses import AT_RISK
from restow.engine.scan import Scan, Visitor
from restow.engine.views import Views
from restow.kube import errors
from restow.model.crd import Crd
from restow.model.findings import Finding
from restow.model.outcome import Outcome, Progress, Stage
from restow.model.values import Json, object_name

Observer = Callable[[Json], None]  # it is shown each object's metadata


class MetadataScan(Visitor):
    def __init__(self, job: Job, crd: Crd, outcome: Outcome, observers: Sequence[Observer]) -> None:
        self._job = job
        self._crd = crd
        self._outcome = outcome
        self._observers = observers

    async def run(self) -> None:
        crd = self._crd
        # Listing through a version that objects are stored in needs no conversion.
        if versions := [item for item in crd.stored if item in crd.served] or crd.served[:1]:
            resources = [*map(crd.resource, versions)]
            await Scan(self._job, resources, self._outcome, webhook=crd.webhook, metadata_only=True).run(self)

    def skips(self, views: Views) -> bool:
        for observe in self._observers:
            observe(views.metadata)
        return True


class ObjectScan(Visitor):
    """Reads each object through every version that some part of the check needs."""

    def __init__(
        self,
        job: Job,
        checked: CheckedCrd,
        losses: Losses,
        conversion: Conversion,
        writes: Sequence[Writes],
        rules: Rules | None,
        observers: Sequence[Observer],
    ) -> None:
        self._job = job
        self._checked = checked
        self._losses = losses
        self._conversion = conversion
        self._writes = [item for item in writes if item.matter]
        self._rules = rules
        self._observers = observers
        self._crd = crd = losses.upgrade.present
        wanted = [*losses.versions, *conversion.versions, *(item.through for item in self._writes)]
        wanted = rules.versions(wanted) if rules else wanted
        served = dict.fromkeys(version for version in wanted if version in crd.served)
        self._versions = sorted(served, key=lambda version: version not in crd.stored)
        self._shown: dict[Views, dict[str, Json]] = {}  # the page in hand, each object by version
        self._on_writes: dict[Views, list[Effect]] = {}

    async def run(self) -> None:
        job, crd, checked = self._job, self._crd, self._checked
        if not self._versions:
            await MetadataScan(job, crd, checked, self._observers).run()
            return
        self._scan = Scan(job, [*map(crd.resource, self._versions)], checked, webhook=crd.webhook)
        async with self._conversion.asking(checked, self._scan):
            await self._scan.run(self)

    def versions(self) -> list[str]:
        return self._versions

    async def preview(self, batch: Sequence[Views]) -> None:
        """An API server judges CEL rules for a whole page at once."""
        self._shown = {views: await self._read(views) for views in batch}
        self._on_writes = {views: [] for views in batch}
        for writes in self._writes:
            for views, effects in (await writes.effects(self._shown)).items():
                self._on_writes[views] += effects
        if self._rules:
            await self._rules.preview(self._shown)

    async def visit(self, views: Views) -> list[Finding]:
        for observe in self._observers:
            observe(views.metadata)
        name, shown = object_name(views.namespace, views.name), self._shown.pop(views)
        if self._rules and self._rules.decide(views):
            return self._checked.count(name, self._rules.effects(views))
        effects = [*self._losses.effects(shown), *self._conversion.effects(shown)]
        if (folder := self._job.backup) and any(effect.reason in AT_RISK for effect in effects):
            for route in (route for route in self._losses.routes if route.version in shown):
                obj = shown[route.version]
                await asyncio.to_thread(backup.save, folder, self._crd.name, obj, route.afterwards(obj))
        effects += self._on_writes[views] + await self._conversion.ask(views)
        return self._checked.count(name, dict.fromkeys(effects))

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
