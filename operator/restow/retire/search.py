"""This reads what the checks need from the whole cluster, once for all the CRDs that ask together."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from restow.kube.apiservers import Roll
from restow.kube.client import Api
from restow.retire.checks.configuration import find_configuration
from restow.retire.checks.helm_releases import find_releases
from restow.retire.checks.owner_references import find_references
from restow.retire.traffic.counters import read_counters
from restow.retire.traffic.watch_events import Listener

T = TypeVar("T")

_GATHERING_SECONDS = 0.05
_FRESH_SECONDS = 10  # a search of a large cluster is itself longer than that


class Shared(Generic[T]):
    """A result serves all who asked before it was begun, and for `fresh` seconds any who have not had it."""

    def __init__(self, read: Callable[[], Awaitable[T]], fresh: float) -> None:
        self._read = read
        self._fresh = fresh
        self._lock = asyncio.Lock()
        self._began = self._stale_at = float("-inf")
        self._served: set[Hashable] = set()
        self._result: T

    async def get(self, asker: Hashable) -> T:
        asked = time.monotonic()
        async with self._lock:
            if asked > self._began and (asked > self._stale_at or asker in self._served):
                await asyncio.sleep(_GATHERING_SECONDS)
                began = time.monotonic()
                self._result = await self._read()
                self._began, self._served = began, set()
                self._stale_at = time.monotonic() + self._fresh if self._fresh else began
            self._served.add(asker)
            return self._result


class Search:
    """Holds what all checks share, for a command's run or for the operator's life."""

    def __init__(self, api: Api) -> None:
        roll = Roll()
        self.counters = Shared(lambda: read_counters(api, roll), 0)
        self.references = Shared(lambda: find_references(api), _FRESH_SECONDS)
        self.releases = Shared(lambda: find_releases(api), _FRESH_SECONDS)
        self.configuration = Shared(lambda: find_configuration(api), _FRESH_SECONDS)
        self.listeners: defaultdict[Hashable, Listener] = defaultdict(Listener)
