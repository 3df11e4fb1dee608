"""Each CRD that needs work has one worker, which events wake, for as long as this replica leads."""

import asyncio
import contextlib
import contextvars
import math
from collections import defaultdict

import structlog
import tenacity

from restow.controller.reconciling import Next, Reconciler
from restow.controller.saving import Outdated
from restow.controller.sightings import Sighting
from restow.controller.turns import OperatorTurn, Postponed, Turns
from restow.kube.crds import CrdChanged
from restow.kube.errors import Conflict
from restow.model.crd import Crd
from restow.model.facts import RestowError
from restow.model.migration.automatic import settings_of
from restow.model.migration.succession import FOR_UID
from restow.model.values import Json
from restow.report.wording import one_line

_BACKOFF = tenacity.wait_exponential(multiplier=1, exp_base=1.5, max=600)
_SHOWN = ("phase", "reason", "progress", "retireAfter", "nextWindow")

log = structlog.get_logger()


class _Woken(Exception):
    pass


def _wait(state: tenacity.RetryCallState) -> float:
    assert state.outcome
    return min(_BACKOFF(state), state.outcome.result().pause or math.inf)


class _Worker:
    def __init__(self, reconciler: Reconciler, turn: OperatorTurn, name: str, sighting: Sighting) -> None:
        self._reconciler = reconciler
        self._turn = turn
        self._name = name
        self._sighting = sighting
        self._woken = asyncio.Event()
        self._look: asyncio.Timeout | None = None
        self.queued = False
        self.task = asyncio.create_task(self._work(), name=name)

    def wake(self, *, interrupt: bool) -> None:
        self._woken.set()
        if interrupt and self._look and not self._look.expired():
            self._look.reschedule(0)

    async def _work(self) -> None:
        structlog.contextvars.bind_contextvars(crd=self._name)
        while True:
            with contextlib.suppress(_Woken):
                retrying = tenacity.AsyncRetrying(
                    retry=tenacity.retry_if_result(lambda result: result.blocked),
                    wait=_wait,
                    sleep=self._nap,
                )
                result: Next = await retrying(self._once)
                if result.pause is None and not self._woken.is_set():
                    return
                await self._nap(result.pause or 0)

    async def _nap(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._woken.wait()
            raise _Woken  # which also resets the backoff

    async def _once(self) -> Next:
        try:
            async with asyncio.timeout(None) as self._look:
                return await self._in_turn()
        except (TimeoutError, CrdChanged, Outdated, Conflict):
            return Next(pause=0.1)
        except RestowError as error:
            log.warning("Will try again.", error=one_line(error))
        except Exception:  # one CRD's trouble must not stop the others
            log.exception("Unexpected error. Will try again.")
        finally:
            self._look, self.queued = None, False
            self._turn.end()
        return Next(blocked=True)

    async def _in_turn(self) -> Next:
        while True:
            await self._turn.look()
            self._woken.clear()
            try:
                return await self._reconciler.reconcile(self._name, self._sighting, self._turn)
            except Postponed as postponed:
                if postponed.seconds is not None:
                    return Next(pause=postponed.seconds)
            self.queued = True
            await self._turn.take()
            self.queued = False


class Dispatcher:
    def __init__(self, reconciler: Reconciler, turns: Turns) -> None:
        self.sightings: defaultdict[str, Sighting] = defaultdict(Sighting)
        self.leading = False
        self._reconciler = reconciler
        self._turns = turns
        self._workers: dict[str, _Worker] = {}
        self._granting: list[asyncio.Task[None]] = []

    def saw_crd(self, crd: Crd, *, deleted: bool) -> None:
        self._reconciler.grants.saw(crd.name, deleted=deleted)
        sighting = self.sightings[crd.name]
        # A pass watches the versions by itself. An opt-out has to reach it from here.
        interrupt = sighting.revision is not None and sighting.settings != settings_of(crd)
        if sighting.see(crd.revision):
            sighting.changed_at = self._reconciler.job.api.now() + 1
            interrupt = interrupt or (crd.name in self._workers and self._workers[crd.name].queued)
        sighting.revision, sighting.settings = None if deleted else sighting.revision, settings_of(crd)
        sighting.stale = 0 if deleted else len(crd.stale)
        if sighting.needs_a_look:
            self._wake(crd.name, interrupt=interrupt)
        elif deleted and crd.name not in self._workers:
            del self.sightings[crd.name]

    def saw_migration(self, raw: Json, *, deleted: bool) -> None:
        name, metadata, status = raw["spec"]["crd"], raw["metadata"], raw.get("status") or {}
        sighting, uid = self.sightings[name], metadata["uid"]
        before = sighting.migrations.pop(uid, None)
        if deleted:
            sighting.generations.pop(uid, None)
            self._wake(name, interrupt=True)
            return
        annotations = metadata.get("annotations") or {}
        sighting.migrations[uid] = {key: status[key] for key in _SHOWN if key in status} | {
            "name": metadata["name"],
            "annotations": annotations,
        }
        if metadata["generation"] > sighting.generations.get(uid, 0):
            self._wake(name, interrupt=True)
        elif before and (changed := dict(before["annotations"].items() ^ annotations.items())):
            sighting.retry_asked |= changed.keys() != {FOR_UID}  # this is how a user asks for a retry now
            self._wake(name)

    def saw_request(self, name: str, request: str, *, pending: bool) -> None:
        requests = self.sightings[name].requests
        if not pending:
            requests.discard(request)
        elif request not in requests:
            requests.add(request)
            self._wake(name, interrupt=True)

    def lead(self) -> None:
        self.leading = True
        self._granting = [asyncio.create_task(self._reconciler.grants.keep_current())]
        for name, sighting in self.sightings.items():
            if sighting.needs_a_look:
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
        started = self._workers[name] = _Worker(
            self._reconciler, OperatorTurn(self._turns), name, self.sightings[name]
        )
        started.task.add_done_callback(
            lambda _: self._workers.get(name) is started and self._workers.pop(name)
        )
