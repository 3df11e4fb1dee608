"""Tries one object until there is an answer, and tells an object that is at fault from an outage."""

import asyncio
import contextlib
import random
import time
from collections.abc import Awaitable, Callable, Sequence

from restow.engine.failures import refusal
from restow.engine.job import Job
from restow.engine.outage import PASSING, Outage
from restow.engine.views import ObjectChanged, Views, key_of
from restow.kube import errors
from restow.kube.client import METADATA, Api
from restow.kube.conversion_webhook import WebhookRefused
from restow.kube.paging import Pager
from restow.model.findings import Cause, Finding, blocks
from restow.model.reasons import Reason

_MOST_CONFLICTS = 10
_CHANCE_FAILURES = 2  # of the API server itself, before restow asks whether other objects fail too
# An object that fails this often, or for this long, while others work is itself at fault.
_SUSPECT_TRIES, _SUSPECT_SECONDS = 7, 45
_CONTROLS_AT_ONCE = 3
_CONTROLS_PAUSE_SECONDS = 2  # between their tries during an outage

CONTENDED = Finding(Reason.REJECTED, cause=Cause.CONTENDED)


class Attempts:
    """Calls `once` for an object, and after a conflict again with `views.read` emptied.

    `versions` begins with the one that objects are written through. They are also read through the others.
    """

    def __init__(
        self,
        job: Job,
        outage: Outage,
        versions: Sequence[str],
        once: Callable[[Views], Awaitable[list[Finding]]],
    ) -> None:
        self._job = job
        self._outage = outage
        self._version = versions[0]
        self._once = once
        self._controls = _Controls(job.api, versions)

    async def see_through(self, views: Views) -> list[Finding]:
        began = time.monotonic()
        try:  # the first try is the hot path, and skips the machinery for retries
            return await self._until_unchanged(views)
        except PASSING as error:
            self._job.api.retries[type(error).__name__] += 1
            if isinstance(error, errors.Throttled):
                await self._outage.note(error)
            await asyncio.sleep(error.retry_after if isinstance(error, errors.ApiError) else 0)
        return await self._after_a_failure(views, began)

    async def _after_a_failure(self, views: Views, began: float) -> list[Finding]:
        tries = failed_alone = 0

        async def once_more() -> list[Finding]:
            nonlocal tries, failed_alone
            tries += 1
            try:
                return await self._until_unchanged(views)
            except (errors.WebhookDown, errors.Unavailable) as error:
                by_chance = isinstance(error, errors.Unavailable) and tries <= _CHANCE_FAILURES
                if by_chance or not await self._controls.work_despite(error, views):
                    failed_alone = 0
                    aside.close()
                    raise
                failed_alone += 1
                long = time.monotonic() - began > min(_SUSPECT_SECONDS, self._job.patience / 2)
                if failed_alone >= (2 if long else _SUSPECT_TRIES):
                    reason = Reason.CONVERSION_FAILED if error.in_conversion else Reason.REJECTED
                    return [refusal(error, views, reason)]
                if failed_alone == 1:
                    aside.enter_context(self._outage.throttle.aside())
                # It is worth another try, and is no outage.
                raise errors.Unavailable(500, {}, error.request) from error

        self._controls.suspects.add(key := (views.namespace, views.name))
        try:
            with contextlib.ExitStack() as aside:
                return await self._outage.outlast(once_more)
        finally:
            self._controls.suspects.discard(key)

    async def _until_unchanged(self, views: Views) -> list[Finding]:
        for _ in range(_MOST_CONFLICTS):
            try:
                findings = await self._once(views)
            except (errors.Conflict, ObjectChanged):
                self._job.api.retries["Conflict"] += 1
                views.read.clear()
                continue
            except errors.NotFound:
                return await self._confirm_gone(views)
            except errors.NamespaceMissing:  # usually the object went with its namespace
                there = await self._uid(views)
                return [Finding(Reason.NAMESPACE_MISSING, detail=views.namespace)] if there else []
            except (errors.ConversionFailed, WebhookRefused) as error:
                return [refusal(error, views, Reason.CONVERSION_FAILED)]
            except errors.Refused as error:
                return [refusal(error, views)]
            except RecursionError:
                return [Finding(Reason.REJECTED, cause=Cause.TOO_DEEP)]
            if not blocks(findings):
                self._controls.last_good = views
            return findings
        return [CONTENDED]

    async def _confirm_gone(self, views: Views) -> list[Finding]:
        """Only a plain read can show a deletion: a write's 404 may come from a subresource or a webhook."""
        # With nothing read, nothing was written, so that 404 came from a plain read too.
        if not views.read or await self._uid(views) != views.metadata["uid"]:
            return []  # gone, or created again since the pass began and so in the storage version
        return [Finding(Reason.REJECTED, cause=Cause.NOT_FOUND)]

    async def _uid(self, views: Views) -> str | None:
        path = views.path(next(iter(views.read), self._version))
        try:
            return str((await self._job.api.get(path, accept=METADATA, patience=0))["metadata"]["uid"])
        except errors.NotFound:
            return None


class _Controls:
    """Tries other objects as controls. If they work, a failure is one object's fault and no outage."""

    def __init__(self, api: Api, versions: Sequence[str]) -> None:
        self.last_good: Views | None = None
        self.suspects: set[tuple[str, str]] = set()  # they fail now, and so are no controls
        self._api = api
        self._versions = versions
        self._lock = asyncio.Lock()
        self._answers: dict[bool, tuple[bool, float]] = {}  # and until when each answers a failure
        self._pager: Pager | None = None
        self._token = ""

    async def work_despite(self, error: errors.ApiError, suspect: Views) -> bool:
        """Tells whether other objects work, by a try that begins after this call."""
        converts, asked = error.in_conversion, time.monotonic()
        if isinstance(error, errors.Throttled | errors.EtcdUnavailable):
            return False  # a dry run never reaches etcd
        if converts and len(self._versions) == 1:
            return False  # through one version alone, no read is sure to need the webhook
        async with self._lock:
            works, until = self._answers.get(converts, (False, float("-inf")))
            if asked > until:
                began = time.monotonic()
                works = await self._any_works(suspect, only_read=converts)
                until = began if works else time.monotonic() + _CONTROLS_PAUSE_SECONDS
                self._answers[converts] = works, until
            return works

    async def _any_works(self, suspect: Views, *, only_read: bool) -> bool:
        if self.last_good and await self._works(self.last_good, only_read):
            return True
        strangers = await self._strangers(suspect)
        return any(await asyncio.gather(*(self._works(views, only_read) for views in strangers)))

    async def _works(self, views: Views, only_read: bool) -> bool:
        with contextlib.suppress(errors.KubeError):
            for version in self._versions:
                await self._api.get(views.path(version), accept=METADATA, patience=0)
            if not only_read:
                path = views.path(self._versions[0])
                await self._api.patch(path, {}, dry_run=True, accept=METADATA, patience=0)
            return True
        return False

    async def _strangers(self, suspect: Views) -> list[Views]:
        """Picks objects from further and further down the list, as bad ones often sort together."""
        written, *read = map(suspect.resource, self._versions)
        self._pager = self._pager or Pager(self._api, [*read, written], metadata_only=True)
        keys: list[tuple[str, str]] = []
        with contextlib.suppress(errors.KubeError):
            for _ in range(2):  # the first page is a short one
                page = await self._pager.page(self._token, patience=0)
                keys += [key for key in map(key_of, page.items) if key not in self.suspects]
                self._token = page.token
                if not page.token:
                    break
        chosen = random.sample(keys, min(_CONTROLS_AT_ONCE, len(keys)))
        return [Views(self._api, written, *key) for key in chosen]
