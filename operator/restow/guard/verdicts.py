"""Lets a verdict take longer than one request, and never gives one that may be stale.

The work goes on while the client is asked to retry. A pass that an earlier request began is first brought
up to date, by judging the objects that have been written since.
"""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from restow.guard.review import NO_VERDICT, Review, Verdict
from restow.kube import errors

# Takes a revision: only objects that are newer are judged. If it is empty, all are.
Judge = Callable[[Review, str], Awaitable[Verdict]]

_MOST_AT_ONCE, _MOST_KEPT = 4, 16
_FRESH_SECONDS = 5  # for a refusal. The client was told to come back in one.
_ABANDONED_SECONDS = 600


@dataclass
class _Case:
    task: asyncio.Task[Verdict]
    asked: float
    ended: float = 0


class Verdicts:
    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._room = asyncio.Semaphore(_MOST_AT_ONCE)
        self._cases: dict[bytes, _Case] = {}

    async def on(self, review: Review, within: float) -> Verdict | None:
        """Returns None if there is no verdict yet, so that the client has to ask again."""
        key = review.key
        self._forget_abandoned()
        with contextlib.suppress(TimeoutError, *NO_VERDICT):
            async with asyncio.timeout(within):
                earlier = None
                if case := self._cases.get(key):
                    earlier = await self._outcome(key, case)
                    if earlier.harms and time.monotonic() - case.ended < _FRESH_SECONDS:
                        return earlier
                if key in self._cases or len(self._cases) < _MOST_KEPT:
                    return await self._outcome(key, self._cases.get(key) or self._open(key, review, earlier))
        return None

    def _open(self, key: bytes, review: Review, earlier: Verdict | None) -> _Case:
        case = self._cases[key] = _Case(asyncio.create_task(self._work(review, earlier)), time.monotonic())
        case.task.add_done_callback(lambda _: setattr(case, "ended", time.monotonic()))
        return case

    async def _outcome(self, key: bytes, case: _Case) -> Verdict:
        case.asked = time.monotonic()
        await asyncio.wait([case.task])  # which leaves the task running when this wait is cut short
        if self._cases.get(key) is case:
            del self._cases[key]
        return case.task.result()

    async def _work(self, review: Review, earlier: Verdict | None) -> Verdict:
        if earlier and not earlier.harms and not earlier.revision:
            return earlier
        async with self._room:
            if earlier and not earlier.harms:
                with contextlib.suppress(errors.Expired):
                    since = await self._judge(review, earlier.revision)
                    return replace(
                        since, allowed=earlier.allowed or since.allowed, doubts=earlier.doubts or since.doubts
                    )
            return await self._judge(review, "")

    def _forget_abandoned(self) -> None:
        """A finished case also makes room for a new one, as it only saves time."""
        full = len(self._cases) >= _MOST_KEPT
        for key, case in list(self._cases.items()):
            idle = time.monotonic() - case.asked
            if idle > _ABANDONED_SECONDS or (full and case.task.done() and idle > 2 * _FRESH_SECONDS):
                self._cases.pop(key).task.cancel()
