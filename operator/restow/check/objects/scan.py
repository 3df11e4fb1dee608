"""Passes over a CRD's live objects, and counts what the release would do to each."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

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


@dataclass
class _MetadataScan(Visitor):
    observers: Sequence[Observer]

    def skips(self, views: Views) -> bool:
        for observe in self.observers:
            observe(views.metadata)
        return True


async def read_metadata(job: Job, crd: Crd, outcome: Outcome, observers: Sequence[Observer]) -> None:
    if versions := [version for version in crd.listable if version in crd.stored] or crd.served[:1]:
        scan = Scan(job, [*map(crd.resource, versions)], outcome, webhook=crd.webhook, metadata_only=True)
        await scan.run(_MetadataScan(observers))


@dataclass
class ObjectScan(Visitor):
    """Reads each object through every version that some part of the check needs."""

    job: Job
    checked: CheckedCrd
    losses: Losses
    conversion: Conversion
    writes: Sequence[Writes]
    rules: Rules | None
    observers: Sequence[Observer]

    def __post_init__(self) -> None:
        self._crd = self.losses.upgrade.present
        wanted = [*self.losses.versions, *self.conversion.versions, *(item.through for item in self.writes)]
        wanted = self.rules.versions(wanted) if self.rules else wanted
        self._versions = [version for version in self._crd.listable if version in wanted]
        self._shown: dict[Views, dict[str, Json]] = {}  # the page in hand, each object by version
        self._on_writes: dict[Views, list[Effect]] = {}

    async def run(self) -> None:
        job, crd, checked = self.job, self._crd, self.checked
        if not self._versions:
            await read_metadata(job, crd, checked, self.observers)
            return
        self._scan = Scan(job, [*map(crd.resource, self._versions)], checked, webhook=crd.webhook)
        async with self.conversion.asking(checked, self._scan):
            await self._scan.run(self)

    def versions(self) -> list[str]:
        return self._versions

    async def preview(self, batch: Sequence[Views]) -> None:
        """An API server judges CEL rules for a whole page at once."""
        self._shown = {views: await self._read(views) for views in batch}
        self._on_writes = {views: [] for views in batch}
        for writes in self.writes:
            for views, effects in (await writes.effects(self._shown)).items():
                self._on_writes[views] += effects
        if self.rules:
            await self.rules.preview(self._shown)

    async def visit(self, views: Views) -> list[Finding]:
        for observe in self.observers:
            observe(views.metadata)
        name, shown = object_name(views.namespace, views.name), self._shown.pop(views)
        if self.rules and self.rules.decide(views):
            return self.checked.count(name, self.rules.effects(views))
        effects = [*self.losses.effects(shown), *self.conversion.effects(shown)]
        if (folder := self.job.backup) and any(effect.reason in AT_RISK for effect in effects):
            for route in (route for route in self.losses.routes if route.version in shown):
                obj = shown[route.version]
                await asyncio.to_thread(backup.save, folder, self._crd.name, obj, route.afterwards(obj))
        effects += self._on_writes[views] + await self.conversion.ask(views)
        return self.checked.count(name, dict.fromkeys(effects))

    async def finished_up_to(self, token: str) -> None:
        await self.job.report(Progress(Stage.PROVING, outcome=self.checked))

    async def _read(self, views: Views) -> dict[str, Json]:
        """Each view is judged by itself, so they need not be of one moment."""
        shown = {}
        for version in self._versions:
            # An object that cannot be converted to a version is not stored in it.
            with contextlib.suppress(errors.NotFound, errors.ConversionFailed):
                shown[version] = views.read.get(version) or await self._get(views.path(version))
        return shown

    async def _get(self, path: str) -> Json:
        return await self._scan.outage.outlast(lambda: self.job.api.get(path, patience=0))
