"""A job holds what a front end asks of the engine, and the means to stop it."""

from __future__ import annotations

import asyncio
import contextlib
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path as Folder
from typing import TYPE_CHECKING, TypeVar

from restow.engine.failures import notice_of
from restow.engine.pacing import DEFAULT_BYTES_PER_SECOND, Bucket, Pace, byte_bucket
from restow.engine.scheduling import Turn
from restow.kube import errors
from restow.kube.client import Api
from restow.kube.tasks import task_group
from restow.model.allowances import Allowance, allowed_for
from restow.model.facts import Fact, Notice, Problem
from restow.model.outcome import Outcome, Progress
from restow.model.paths import Path

if TYPE_CHECKING:
    from restow.rules.rulebook import Rulebook

T = TypeVar("T")

_MOST_AT_ONCE = 64  # each holds its CRD, and a watch on it


class Stop:
    """Ends a run early, in such a way that each part of it can still say what it has done."""

    def __init__(self) -> None:
        self.cause: Notice | None = None
        self.began = False  # whether any part has
        self._depths: Counter[asyncio.Task[object]] = Counter()

    def request(self, cause: Notice) -> None:
        if self.cause is None:
            self.cause = cause
            for task in self._depths:
                if task is not asyncio.current_task():
                    task.cancel()

    @contextlib.contextmanager
    def part(self, problems: list[Notice]) -> Iterator[None]:
        """A stop ends the body, now or at its first wait, and is added to `problems`."""
        task = asyncio.current_task()
        assert task
        self.began = True
        self._depths[task] += 1
        late = asyncio.get_running_loop().call_soon(self._cancel_if_stopped, task)
        try:
            yield
        except asyncio.CancelledError:
            if self.cause is None:
                raise
            task.uncancel()
            if self.cause not in problems:
                problems.append(self.cause)
        finally:
            late.cancel()
            self._depths -= Counter([task])
            if self.cause and task in self._depths:  # the part around this one ends too
                asyncio.get_running_loop().call_soon(self._cancel_if_stopped, task)

    def _cancel_if_stopped(self, task: asyncio.Task[object]) -> None:
        if self.cause and task in self._depths and not task.cancelling():
            task.cancel()


async def _ignore(_: Progress) -> None:
    pass


@dataclass(frozen=True, kw_only=True)
class Job:
    api: Api
    report: Callable[[Progress], Awaitable[None]] = _ignore
    allowances: tuple[Allowance, ...] = ()  # as the user gave them, for any CRD
    allow_loss: tuple[Path, ...] = ()  # for the CRD in hand
    skip_checks: frozenset[str] = frozenset()
    settle: float = 40.0
    patience: float = 120.0  # with a webhook or a server that does not answer
    backup: Folder | None = None
    rules: Rulebook | None = None  # only a command has any, as the operator changes no value
    most_named: int = 20  # blocked objects that are listed by name
    pace: Pace = Pace.GENTLE
    # Buckets may be shared between jobs, to cap them together.
    object_rates: tuple[Bucket, ...] = ()
    byte_rate: Bucket | None = field(default_factory=lambda: byte_bucket(DEFAULT_BYTES_PER_SECOND))
    # Held for the length of a pass, so that only so many CRDs are rewritten at once.
    turn: Turn = field(default_factory=Turn)
    since: str = ""  # a revision of etcd. With one, a pass visits only the objects written after it.
    stop: Stop = field(default_factory=Stop)
    passing: tuple[type[Exception], ...] = ()  # errors that the front end deals with, in place of a report

    def about(self, name: str) -> Job:
        """Returns the job for one CRD or resource, with its allowed losses, and its name on progress."""

        async def report(progress: Progress) -> None:
            await self.report(replace(progress, subject=progress.subject or name))

        return replace(self, allow_loss=allowed_for(self.allowances, name), report=report)

    async def await_object_rate(self) -> None:
        """Waits until the cap on objects a second allows one more."""
        for bucket in self.object_rates:
            await bucket.wait_for(1)

    async def await_byte_rate(self, size: int) -> None:
        """Waits until the cap on bytes a second allows a write of this size."""
        if self.byte_rate:
            await self.byte_rate.wait_for(size)

    async def stand_aside(self, progress: Progress) -> None:
        """Says what the pass waits for, and lets another CRD go first."""
        if not self.turn.stand_aside():
            raise Problem(progress.stage, Fact("engine.will-try-again", cause=progress.fact))
        await self.report(progress)

    @contextlib.contextmanager
    def recording(self, outcome: Outcome) -> Iterator[None]:
        """Makes whatever stops the body a problem of `outcome`, so that what was done is still known."""
        with self.stop.part(outcome.problems):
            try:
                yield
            except self.passing:
                raise
            except (Problem, errors.KubeError) as error:
                outcome.problems.append(notice_of(error, outcome.name))
                if isinstance(error, errors.NoCluster):
                    self.stop.request(outcome.problems[-1])


async def each(job: Job, names: Sequence[str], work: Callable[[Job, str], Awaitable[T]]) -> list[T]:
    """Works on many CRDs as one job. They wait side by side, and take turns at their passes."""
    room = asyncio.Semaphore(_MOST_AT_ONCE)

    async def one(name: str) -> T:
        async with room:
            return await work(replace(job, turn=Turn(job.turn.scheduler)).about(name), name)

    async with task_group() as group:
        tasks = [group.create_task(one(name)) for name in names]
    return [task.result() for task in tasks]
