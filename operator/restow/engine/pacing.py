"""Decides how fast to go: by the user's caps on objects and bytes, and by how the API server is coping."""

import asyncio
import contextlib
import enum
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import median

from restow.kube import errors
from restow.kube.client import JSON, Api
from restow.model.values import Json

# etcd keeps every revision for five to ten minutes. These hold a run's share of that history
# to 256 MiB + 600 s of 1 MiB/s = 856 MiB, well inside the usual quota of 2 GiB.
DEFAULT_BYTES_PER_SECOND = 1 << 20
_BYTES_BURST_SECONDS = 256
_OBJECTS_BURST_SECONDS = 0.04  # makes up for a late timer, and stays within 5% in any one second


class Pace(enum.StrEnum):
    GENTLE = "gentle"
    FULL = "full"


@dataclass
class Bucket:
    """This is a token bucket that goes into debt, so that callers wait in the order in which they came."""

    rate: float
    burst_seconds: float
    _free_at: float = float("-inf")

    def take(self, amount: float, now: float) -> float:
        """Returns how long to wait before spending `amount`."""
        self._free_at = max(self._free_at, now - self.burst_seconds) + amount / self.rate
        return max(0.0, self._free_at - now)

    async def wait_for(self, amount: float) -> None:
        if wait := self.take(amount, time.monotonic()):
            await asyncio.sleep(wait)


def object_bucket(per_second: float) -> Bucket:
    return Bucket(per_second, _OBJECTS_BURST_SECONDS)


def byte_bucket(per_second: float) -> Bucket:
    return Bucket(per_second, _BYTES_BURST_SECONDS)


MOST_IN_FLIGHT = 128
# Requests of ours that wait inside the server: enough to keep it busy, few enough for others to get by.
_FEWEST_QUEUED, _MOST_QUEUED = 8, 14
_SAMPLES = 24


@dataclass
class Window:
    """Decides how many requests to keep in flight, by their latency, as TCP Vegas does."""

    size: int = 4
    _best: float = float("inf")
    _samples: list[float] = field(default_factory=list)
    _calm_until: float = float("-inf")

    def answered(self, latency: float, now: float) -> None:
        self._samples.append(latency)
        if len(self._samples) < (max(_SAMPLES, self.size) if latency < 1 else self.size):
            return
        typical = median(self._samples)
        self._samples.clear()
        self._best = min(self._best, typical)
        queued = self.size * (1 - self._best / typical) if typical else 0
        if typical > max(8 * self._best, 0.1):
            self.size = max(1, self.size // 2)
            self._best *= 1.5  # a server that stays slower becomes the new normal
        elif queued > _MOST_QUEUED:
            self.size -= max(1, int(queued - _MOST_QUEUED) // 2)
        elif queued < _FEWEST_QUEUED and now >= self._calm_until:
            room = min(self.size, int(_FEWEST_QUEUED - queued))
            self.size = min(MOST_IN_FLIGHT, self.size + max(1, room // 2))

    def throttled(self, now: float) -> None:
        # The requests of one burst are refused together, and count once.
        if now >= self._calm_until:
            self.size = max(1, self.size // 2)
            self._calm_until = now + 1
        self._samples.clear()


# How many of our requests the server works on, on average, at the gentle pace. Others' latency follows
# this, and not the rate: at one they hardly notice, and at two they do.
GENTLE_LOAD = 1.2
_GENTLE_SAMPLES = 12
_LEAST_INSIDE = 1 / 16  # of a request's time. It bounds the harm of a round trip that was measured too long.
_TIMER_SECONDS = 0.001
_PINGS, _PING_SECONDS = 3, 10


class _Spacer:
    """Keeps the gentle pace: requests are as far apart as the server takes over one."""

    def __init__(self, api: Api) -> None:
        self.most_in_flight = Window.size
        self._api = api
        self._round_trip = 0.0  # of a request that asks nothing of the server
        self._spacing = 0.0
        self._samples: list[float] = []
        self._next = self._pinged = float("-inf")

    def answered(self, latency: float) -> None:
        self._samples.append(latency)
        if len(self._samples) >= _GENTLE_SAMPLES and (typical := median(self._samples)):
            self._samples.clear()
            self._spacing = max(typical - self._round_trip, typical * _LEAST_INSIDE) / GENTLE_LOAD
            self.most_in_flight = math.ceil(typical / self._spacing)

    async def wait(self) -> None:
        """Waits until the next request is due."""
        if not self._spacing:
            return
        if time.monotonic() - self._pinged > _PING_SECONDS:
            await self._measure_round_trip()
        now = time.monotonic()
        start = max(self._next, now - _TIMER_SECONDS)
        self._next = start + self._spacing
        if start > now:
            await asyncio.sleep(start - now)

    async def _measure_round_trip(self) -> None:
        self._pinged, times = time.monotonic(), []
        with contextlib.suppress(errors.KubeError):
            for _ in range(_PINGS):
                began = time.monotonic()
                await self._api.get("/version", patience=0)
                times.append(time.monotonic() - began)
            self._round_trip = min(times)


class Throttle:
    """Holds the objects and the requests of one pass back, by how the server answers."""

    def __init__(self, api: Api, pace: Pace) -> None:
        self._api = api
        self._window = Window()
        self._spacer = _Spacer(api) if pace == Pace.GENTLE else None
        self._in_flight = 0
        self._freed = asyncio.Event()

    async def admit(self) -> None:
        """Waits for room for one more object. There is one caller at a time."""
        while self._in_flight >= self._window.size:
            self._freed.clear()
            await self._freed.wait()
        self._in_flight += 1

    def release(self) -> None:
        self._in_flight -= 1
        self._freed.set()

    @contextlib.contextmanager
    def aside(self) -> Iterator[None]:
        """Frees the room of an object that has a trouble of its own to wait out."""
        self.release()
        try:
            yield
        finally:
            self._in_flight += 1

    async def patch(
        self,
        path: str,
        body: Json | list[Json],
        *,
        dry_run: bool = False,
        accept: str = JSON,
        only_while: asyncio.Event | None = None,
    ) -> Json:
        """Makes one try at a patch, when the pace allows it and the event is set."""
        if self._spacer:
            await self._spacer.wait()
        if only_while:
            await only_while.wait()
        began = time.monotonic()
        reply = await self._api.patch(path, body, dry_run=dry_run, accept=accept, patience=0)
        self.answered(began)
        return reply

    def answered(self, began: float) -> None:
        now = time.monotonic()
        self._window.answered(now - began, now)
        if self._spacer:
            self._spacer.answered(now - began)
            self._window.size = min(self._window.size, self._spacer.most_in_flight)

    def throttled(self) -> None:
        self._window.throttled(time.monotonic())
