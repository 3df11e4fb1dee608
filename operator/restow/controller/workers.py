"""This decides when a CRD is looked at. Each that needs work has a worker, while this replica leads."""

import asyncio
import contextlib
import contextvars
import math
from collections import defaultdict
from dataclasses import replace

import structlog

from restow.controller.grants import Grants
from restow.controller.look import Look, Memory, OperatorTurn, Queued, Settling
from restow.controller.reconcile import reconcile
from restow.controller.status_updates import Outdated
from restow.engine.job import Job
from restow.engine.scheduling import Scheduler
from restow.kube.crds import CrdChanged
from restow.kube.errors import Conflict
from restow.model.crd import Crd
from restow.model.facts import RestowError
from restow.model.migration.automatic import Policy, settings_of
from restow.model.migration.given_up import given_up
from restow.model.migration.precedence import FOR_UID
from restow.model.values import Json
from restow.report.wording import one_line
from restow.retire.search import Search

_LOOKS_AT_ONCE = 4
_MOST_ASIDE = 4
_LAPSE_SECONDS = 15  # well above the time of a page, and below that of a request to a webhook that hangs
_SHORTEST_BACKOFF, _LONGEST_BACKOFF = 1.0, 600.0
_FOR_METRICS = ("phase", "reason", "progress", "retireAfter", "nextWindow")

log = structlog.get_logger()


class _Worker:
    """Looks at one CRD again and again, until neither time nor an event calls for another look."""

    def __init__(self, first: Look) -> None:
        self._first = first
        self._woken = asyncio.Event()
        self._deadline: asyncio.Timeout | None = None  # of the look under way
        self.queued = False
        self.task = asyncio.create_task(self._work(), name=first.name)

    def wake(self, *, interrupt: bool) -> None:
        self._woken.set()
        if interrupt and self._deadline and not self._deadline.expired():
            self._deadline.reschedule(0)

    async def _work(self) -> None:
        structlog.contextvars.bind_contextvars(crd=self._first.name)
        backoff = _SHORTEST_BACKOFF
        while True:
            look = await self._look()
            if look.blocked:
                look.again_in(backoff)
            if not self._woken.is_set():
                if look.pause == math.inf:
                    return
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(look.pause):
                        await self._woken.wait()
            no_news = look.blocked and not self._woken.is_set()
            backoff = min(backoff * 1.5, _LONGEST_BACKOFF) if no_news else _SHORTEST_BACKOFF

    async def _look(self) -> Look:
        try:
            async with asyncio.timeout(None) as self._deadline:
                return await self._look_in_turn()
        except (TimeoutError, CrdChanged, Outdated, Conflict):
            return replace(self._first, pause=0.1)
        except RestowError as error:
            log.warning("Will try again.", error=one_line(error))
        except Exception:  # one CRD's trouble must not stop the others
            log.exception("Unexpected error. Will try again.")
        finally:
            self._deadline, self.queued = None, False
            self._first.turn.end_look()
        return replace(self._first, blocked=True)

    async def _look_in_turn(self) -> Look:
        while True:
            look = replace(self._first)
            await look.turn.begin_look()
            self._woken.clear()
            with contextlib.suppress(Queued):
                with contextlib.suppress(Settling):
                    await reconcile(look)
                return look
            self.queued = True
            await look.turn.take()
            self.queued = False


class Dispatcher:
    """Notes each event, and wakes the worker of the CRD that it is about."""

    def __init__(self, job: Job, policy: Policy, parallel: int) -> None:
        self.memories: defaultdict[str, Memory] = defaultdict(Memory)
        self.leading = False
        self._job = job
        self._policy = policy
        self._grants = Grants(job.api)
        self._search = Search(job.api)
        self._looks = Scheduler(_LOOKS_AT_ONCE, most_aside=_MOST_ASIDE, lapse=_LAPSE_SECONDS)
        self._passes = Scheduler(parallel, most_aside=_MOST_ASIDE, lapse=_LAPSE_SECONDS)
        self._workers: dict[str, _Worker] = {}
        self._granting: list[asyncio.Task[None]] = []

    def saw_crd(self, crd: Crd, *, deleted: bool) -> None:
        self._grants.saw(crd.name, deleted=deleted)
        memory, worker = self.memories[crd.name], self._workers.get(crd.name)
        # A pass watches the versions by itself. An opt-out has to reach it from here.
        settings = *settings_of(crd), given_up(crd)
        interrupt = memory.revision is not None and memory.settings != settings
        if memory.see(crd.revision):
            memory.changed_at = self._job.api.now() + 1
            interrupt |= worker is not None and worker.queued
        memory.settings, memory.stale = settings, len(crd.stale)
        if deleted:
            memory.revision, memory.stale = None, 0
        if memory.needs_a_look:
            self._wake(crd.name, interrupt=interrupt)
        elif deleted and not worker:
            del self.memories[crd.name]

    def saw_migration(self, raw: Json, *, deleted: bool) -> None:
        name, metadata, status = raw["spec"]["crd"], raw["metadata"], raw.get("status") or {}
        memory, uid = self.memories[name], metadata["uid"]
        before = memory.migrations.pop(uid, None)
        if deleted:
            memory.generations.pop(uid, None)
            self._wake(name, interrupt=True)
            return
        annotations = metadata.get("annotations") or {}
        shown = {key: status[key] for key in _FOR_METRICS if key in status}
        memory.migrations[uid] = shown | {"name": metadata["name"], "annotations": annotations}
        if metadata["generation"] > memory.generations.get(uid, 0):
            self._wake(name, interrupt=True)
        elif before and (changed := dict(before["annotations"].items() ^ annotations.items())):
            memory.retry_asked |= changed.keys() != {FOR_UID}  # this is how a user asks for a retry now
            self._wake(name)

    def saw_request(self, name: str, request: str, *, pending: bool) -> None:
        requests = self.memories[name].requests
        if not pending:
            requests.discard(request)
        elif request not in requests:
            requests.add(request)
            self._wake(name, interrupt=True)

    def lead(self) -> None:
        self.leading = True
        self._granting = [asyncio.create_task(self._grants.keep_current())]
        for name, memory in self.memories.items():
            if memory.needs_a_look:
                self._wake(name)

    async def stand_down(self) -> None:
        self.leading = False
        tasks = self._granting + [worker.task for worker in self._workers.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _wake(self, name: str, *, interrupt: bool = False) -> None:
        if not self.leading:
            return
        worker = self._workers.get(name)
        if worker and not worker.task.done():
            worker.wake(interrupt=interrupt)
        else:
            # A task keeps the context that it was made in, and Kopf's holds the whole CRD of the event.
            contextvars.Context().run(self._start, name)

    def _start(self, name: str) -> None:
        def forget(_: object) -> None:
            if self._workers.get(name) is worker:
                del self._workers[name]

        look = Look(
            job=self._job,
            policy=self._policy,
            grants=self._grants,
            search=self._search,
            name=name,
            memory=self.memories[name],
            turn=OperatorTurn(self._looks, self._passes),
        )
        worker = self._workers[name] = _Worker(look)
        worker.task.add_done_callback(forget)
