"""Reads a resource's objects from etcd between two censuses, to see which keys open them."""

import time
from collections import Counter

from restow.engine.job import Job
from restow.engine.scan import Scan, Visitor
from restow.engine.views import Views, key_of
from restow.keys.census import next_census
from restow.keys.counters import OPERATIONS, READ, Uses, ever, is_outside_configuration, plain
from restow.keys.removal import Holdings, KeySurvey
from restow.kube import errors
from restow.kube.client import METADATA
from restow.kube.paging import Pager
from restow.kube.retries import retrying
from restow.model.facts import Fact, Problem
from restow.model.findings import Finding
from restow.model.outcome import Outcome, Progress, Stage
from restow.model.reasons import Reason
from restow.model.resources import Resource
from restow.model.values import object_name

_TRIES = 3
# The objects of a small batch are each read several times, so that other clients' reads are lost in rounding.
_READS_TO_DROWN_NOISE = 48
_MOST_SEARCHES = 100  # each fetches every server's metrics, which are large
_SAMPLES = 5


class Attribution(Visitor):
    """Fills in `holdings`, so that what was seen is known even if the pass is cut short."""

    def __init__(self, job: Job, survey: KeySurvey, holdings: Holdings, resource: Resource) -> None:
        self._job = job
        self._resource = resource
        self._holdings = holdings
        self._key = survey.key  # the objects under it are named
        self._census = survey.first  # the latest
        self._scan = Scan(job, [resource], Outcome(name=holdings.name))  # its tally would count each read
        self._searches = 0
        self._reads = Counter[Views]()  # since that census

    async def run(self, outcome: Outcome) -> None:
        # No page is read ahead: a list can decrypt too, and would stand in for reads that were not counted.
        async for page in Pager(self._job.api, [self._resource], metadata_only=True).pages():
            outcome.tally.remaining = len(page.items) + page.remaining
            if page.items:
                await self._job.report(Progress(Stage.PROVING, outcome=outcome))
                await self._count([self._scan.views(*key_of(item)) for item in page.items])
            outcome.tally.done += len(page.items)
            outcome.tally.remaining = page.remaining

    async def _count(self, batch: list[Views]) -> None:
        holdings = self._holdings
        uses = plain(len(batch))
        if not holdings.outside:
            self._census = await next_census(self._job.api, self._census)  # after the list
            uses, batch = await self._bounds(batch)
        holdings.objects += len(batch)
        holdings.uses += uses
        holdings.exact &= uses.is_exact(len(batch))
        holdings.samples += batch[: _SAMPLES - len(holdings.samples)]
        await self._name(batch, uses)

    async def _name(self, batch: list[Views], uses: Uses) -> None:
        """Halves the batch until each part is wholly under the key, or free of it."""
        named, under = self._holdings.named, uses.of(self._key) if self._key else 0
        if not under or len(named) >= self._job.most_named:
            return
        if len(batch) == 1 or (under == len(batch) and uses.is_exact(len(batch))):
            room = self._job.most_named - len(named)
            named += [object_name(views.namespace, views.name) for views in batch[:room]]
            return
        if self._searches >= _MOST_SEARCHES:
            return
        named_before, middle = len(named), len(batch) // 2
        bounds, first = await self._search(batch[:middle])
        await self._name(first, bounds)
        if uses.is_exact(len(batch)) and bounds.is_exact(middle) and len(first) == middle:
            await self._name(batch[middle:], uses - bounds)
        elif len(named) - named_before < under:
            bounds, second = await self._search(batch[middle:])
            await self._name(second, bounds)

    async def _search(self, batch: list[Views]) -> tuple[Uses, list[Views]]:
        self._searches += 1
        return await self._bounds(batch, until_free_of=self._key)

    async def _bounds(self, batch: list[Views], until_free_of: str | None = None) -> tuple[Uses, list[Views]]:
        """Tells how many objects each key holds at most, and the objects that could be read."""
        best = None
        for _ in range(_TRIES):
            times = max(1, _READS_TO_DROWN_NOISE // max(1, len(batch)))
            rise, reads = await self._read(batch * times), self._reads.total()
            batch = [
                views for views in batch if self._reads[views] == times
            ]  # the rest are gone or unreadable
            if self._holdings.outside:
                return plain(len(batch)), batch
            if rise.total >= reads:
                bounds = rise.most_objects(len(batch), times)
                best = bounds if best is None else best & bounds
                if best.is_exact(len(batch)) or (until_free_of and not best.of(until_free_of)):
                    break
        if best is None:
            fact = Fact("keys.reads-uncounted", counted=rise.total, reads=reads, series=OPERATIONS)
            raise Problem(Reason.READS_UNACCOUNTED, fact)
        return best, batch

    async def _read(self, objects: list[Views]) -> Uses:
        """Reads the objects, and returns how far the counters have risen meanwhile."""
        name, before = self._holdings.name, self._census
        self._reads.clear()
        await self._scan.visit_all(self, objects)
        self._census = await next_census(self._job.api, before)
        self._holdings.outside = bool(self._reads) and is_outside_configuration(self._census, name)
        return ever(self._census, READ, name) - ever(before, READ, name)

    async def visit(self, views: Views) -> list[Finding]:
        """Reads one object. A GET with no resourceVersion always goes to etcd, and a list may not."""
        try:
            await retrying(lambda: self._get(views), patience=10, fewest_tries=3)
            self._reads[views] += 1
        except errors.NotFound:
            pass
        except (errors.NoCluster, errors.MissingPermission):
            raise
        except errors.ApiError:
            self._holdings.unreadable.add(object_name(views.namespace, views.name))
        return []

    async def _get(self, views: Views) -> None:
        version, began = self._resource.version, time.monotonic()
        try:
            views.read = {version: await self._job.api.get(views.path(version), accept=METADATA, patience=0)}
        except errors.Throttled:
            self._scan.throttle.throttled()
            raise
        self._scan.throttle.answered(began)
