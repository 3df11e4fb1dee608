"""Passes over every object of a resource, a page at a time. A visitor says what happens to each."""

import asyncio
import contextlib
import dataclasses
from collections.abc import Iterable, Sequence

from restow.engine.job import Job
from restow.engine.outage import Outage
from restow.engine.pacing import Pace, Throttle
from restow.engine.views import Views, key_of
from restow.kube import errors
from restow.kube.client import Params
from restow.kube.paging import MOST_ITEMS, Page, Pager, peek
from restow.kube.tasks import task_group
from restow.model.findings import Finding
from restow.model.migration.checkpoint import written_since
from restow.model.nesting import decode_reply
from restow.model.outcome import Outcome
from restow.model.resources import Resource
from restow.model.values import Json, encode

_GENTLE_ITEMS = 125  # a long page takes a whole core of the API server for a while
_CATCH_UP_SECONDS = 1
_PAGE_SECONDS = 2  # under a rate limit, so that progress and checkpoints keep coming


class Visitor:
    """A scan calls these methods for each page, in this order. A visitor overrides those that it needs."""

    async def prepare(self) -> None:
        """Runs before each page."""

    def versions(self) -> Sequence[str]:
        """Returns the versions that a visit will read. Listing them saves a request for each object."""
        return ()

    def skips(self, views: Views) -> bool:
        """Tells whether the object counts as done with no visit."""
        return False

    async def preview(self, batch: Sequence[Views]) -> None:
        """Gets the objects that are about to be visited, for what is cheaper done for many at once."""

    async def visit(self, views: Views) -> list[Finding]:
        """Works on one object. Several visits run at once."""
        return []

    async def finished_up_to(self, token: str) -> None:
        """Learns that every object before this continue token has been counted. It is empty at the end."""


class Scan:
    """Counts into `outcome.tally`, so that what was done is known even if the pass is cut short."""

    def __init__(
        self,
        job: Job,
        resources: Sequence[Resource],
        outcome: Outcome,
        *,
        webhook: Json | None = None,
        metadata_only: bool = False,
    ) -> None:
        """`resources` are versions of one resource. A page is listed through the first that shows it."""
        self.throttle = Throttle(job.api, job.pace)
        self.outage = Outage(job, webhook, self.throttle, outcome.notices)
        self.began_at = ""  # etcd's revision at the first page
        self._job = job
        self._resource = resources[0]
        self._outcome = outcome
        rates = [int(bucket.rate * _PAGE_SECONDS) or 1 for bucket in job.object_rates]
        most_items = min([_GENTLE_ITEMS if job.pace == Pace.GENTLE else MOST_ITEMS, *rates])
        self._pager = Pager(job.api, resources, metadata_only=metadata_only, most_items=most_items)

    def views(self, namespace: str, name: str) -> Views:
        return Views(self._job.api, self._resource, namespace, name)

    async def run(self, visitor: Visitor, token: str = "") -> None:
        await visitor.prepare()
        if self._job.since:
            await self._run_over_changes(visitor)
            return
        page, batch = await self._read(visitor, token)
        self.began_at = self.began_at or page.revision
        while True:
            self._outcome.tally.remaining = len(batch) + page.remaining
            async with task_group() as group:
                upcoming = group.create_task(self._read_ahead(visitor, page.token))
                await self.visit_all(visitor, batch)
            await visitor.finished_up_to(page.token)
            if not page.token:
                return
            await self._job.turn.go_on()
            await visitor.prepare()
            page, batch = upcoming.result() or await self._read(visitor, page.token)

    async def visit_all(self, visitor: Visitor, batch: Iterable[Views]) -> None:
        wanted = []
        for views in batch:
            if visitor.skips(views):
                self._outcome.tally.record(views.namespace, views.name, [])
            else:
                wanted.append(views)
        if wanted:
            await visitor.preview(wanted)
        async with task_group() as group:
            for views in wanted:
                await self.throttle.admit()
                await self._job.await_object_rate()
                group.create_task(self._visit(visitor, views))
        await asyncio.sleep(0)  # a page of skipped objects must not starve the watch

    async def _visit(self, visitor: Visitor, views: Views) -> None:
        try:
            findings = await visitor.visit(views)
        finally:
            self.throttle.release()
        self._outcome.tally.record(views.namespace, views.name, findings)

    async def _read(self, visitor: Visitor, token: str) -> tuple[Page, list[Views]]:
        page = await self.outage.outlast(lambda: self._pager.page(token, patience=0))
        return await self._with_views(visitor, page)

    async def _read_ahead(self, visitor: Visitor, token: str) -> tuple[Page, list[Views]] | None:
        """Returns None for a failure, which waits its turn so that the page in hand is finished first."""
        if token:
            with contextlib.suppress(errors.KubeError):
                return await self._with_views(visitor, await self._pager.page(token, patience=0))
        return None

    async def _with_views(self, visitor: Visitor, page: Page) -> tuple[Page, list[Views]]:
        batch = {key_of(item): self._views_of(item, page.resource.version) for item in page.items}
        for version in visitor.versions():
            if version != page.resource.version and not all(map(visitor.skips, batch.values())):
                view = dataclasses.replace(page.resource, version=version)
                for item in await self._pager.same_page(page, view):
                    if twin := batch.get(key_of(item)):
                        twin.offer(version, item)
        return dataclasses.replace(page, items=[]), list(batch.values())

    def _views_of(self, obj: Json, version: str) -> Views:
        views = self.views(*key_of(obj))
        views.offer(version, obj)
        return views

    async def _run_over_changes(self, visitor: Visitor) -> None:
        """Visits what was written after `job.since`. It raises Expired if etcd no longer has that history."""
        self.began_at = reached = self._job.since
        head = await peek(self._job.api, self._resource)
        # A watch ends after its time, whether or not it has delivered all that there is.
        while written_since(reached, head["metadata"]["resourceVersion"]):
            events = await self._changes(reached)
            latest = {key_of(event["object"]): event for event in events}
            written = [event["object"] for event in latest.values() if event["type"] != "DELETED"]
            await self.visit_all(visitor, [self._views_of(obj, self._resource.version) for obj in written])
            revisions = (event["object"]["metadata"]["resourceVersion"] for event in events)
            began, reached = reached, max([reached, *revisions], key=int)
            if reached == began:
                break
        await visitor.finished_up_to("")

    async def _changes(self, since: str) -> list[Json]:
        """Returns the next events, a page of them at most."""
        path, events = self._resource.path(), []
        params: Params = {"watch": "true", "resourceVersion": since, "timeoutSeconds": _CATCH_UP_SECONDS}
        async with self._job.api.lines(path, params) as lines:
            async for line in lines:
                events.append(event := decode_reply(line))
                if event["type"] == "ERROR":
                    status = event["object"]
                    raise errors.error_from(status.get("code", 500), encode(status), {}, f"GET {path}")
                if len(events) == _GENTLE_ITEMS:
                    break
        return events
