"""Does what surrounds a command's work: it logs in, shows progress, stops, prints the report and exits."""

import asyncio
import contextlib
import signal
import sys
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import click

from restow.cli.common import Cluster, Exit, exit_status, run_loop
from restow.cli.invocation import invocation
from restow.cli.printing import print_reports
from restow.cli.progress import Display, showing_progress
from restow.engine.failures import notice_of
from restow.engine.job import Job, Stop
from restow.engine.pacing import byte_bucket, object_bucket
from restow.kube.client import connect
from restow.kube.errors import NoCluster
from restow.kube.login import Target
from restow.model.facts import Fact, Notice, Problem, RestowError
from restow.model.reasons import Reason
from restow.report.report import Report

Work = Callable[[Job], Awaitable[Report]]

_MOST_NAMED = 1000
_MOST_CLUSTERS_AT_ONCE = 32
_GRACE_SECONDS = 30  # for work that has been stopped to put things back
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def run(
    cluster: Cluster, work: Work, *, writes: bool, output: str, strict: bool = False, **flags: Any
) -> NoReturn:
    """Calls `work` once for each cluster. `flags` are those of `cli.options` that make up a Job."""
    if writes:
        cluster.require_one()
    if cluster.fleet and flags.get("backup"):
        raise click.UsageError("--backup saves one cluster's objects. Give one --context.")
    runs = [_Run(cluster, target, work, flags) for target in cluster.targets()]
    reports = [replace(report, strict=strict) for report in run_loop(_side_by_side(runs))]
    print_reports(reports, output, fleet=cluster.fleet)
    sys.exit(max(max(map(_status, reports)), *(item.failure for item in runs)))


def _status(report: Report) -> Exit:
    problems = [*report.problems, *(problem for entry in report.entries for problem in entry.problems)]
    if any(problem.reason == Reason.NO_CLUSTER for problem in problems):
        return Exit.NO_CLUSTER
    return Exit.OK if report.ok else Exit.BLOCKED


class _Run:
    """A run is the command's work on one cluster."""

    def __init__(self, cluster: Cluster, target: Target, work: Work, flags: dict[str, Any]) -> None:
        self.failure = Exit.OK
        self._cluster = cluster
        self._target = target
        self._work = work
        self._flags = flags
        self._stop = Stop()
        self._deadline: asyncio.Timeout | None = None
        self._context = target.context
        self._server_version: str | None = None

    def stop(self, cause: Notice) -> None:
        """Lets work that has begun end as a report. A second request, or one not heeded, cuts it off."""
        grace = _GRACE_SECONDS if self._stop.began and not self._stop.cause else 0
        self._stop.request(cause)
        if self._deadline and not self._deadline.expired():
            self._deadline.reschedule(asyncio.get_running_loop().time() + grace)

    async def report(self, display: Display) -> Report:
        try:
            report = await self._until_stopped(display)
        except RestowError as error:
            if not self._cluster.fleet:
                raise
            self.failure, report = exit_status(error), Report(problems=[notice_of(error, "CRD")])
        target = self._target
        given = [("--kubeconfig", target.kubeconfig), ("--context", target.context), ("--as", target.as_user)]
        flags = [(flag, value) for flag, value in given if value] + [
            ("--as-group", name) for name in target.as_groups
        ]
        return replace(
            report, context=self._context, server_version=self._server_version, invocation=invocation(flags)
        )

    async def _until_stopped(self, display: Display) -> Report:
        timeout, late = self._cluster.timeout, Notice(Reason.TIMEOUT, self._cluster.unfinished)
        timer = asyncio.get_running_loop().call_later(timeout, self.stop, late) if timeout else None
        try:
            async with asyncio.timeout(0 if self._stop.cause else None) as self._deadline:
                return await self._connected(display)
        except TimeoutError:
            cause = self._stop.cause or late
            if cause is late and self._server_version is None:
                raise NoCluster(self._cluster.unanswered) from None
            raise Problem(cause.reason, cause.fact) from None
        finally:
            self._deadline = None
            if timer:
                timer.cancel()

    async def _connected(self, display: Display) -> Report:
        async with connect(self._target) as api:
            self._context = api.login.context
            self._server_version = api.server_version
            prefix = self._context if self._cluster.fleet else ""
            settings = _job_settings(**self._flags)
            job = Job(api=api, report=display.of(prefix), stop=self._stop, **settings)
            api.patience = job.patience
            return await self._work(job)


def _job_settings(
    *,
    max_rate: float | None = None,
    max_write_rate: int = 0,
    retry_for: float = Job.patience,
    skip_checks: Sequence[str] = (),
    **others: Any,
) -> dict[str, Any]:
    return others | {
        "most_named": _MOST_NAMED,
        "patience": retry_for,
        "skip_checks": frozenset(skip_checks),
        "object_rates": (object_bucket(max_rate),) if max_rate else (),
        "byte_rate": byte_bucket(max_write_rate) if max_write_rate else None,
    }


async def _side_by_side(runs: list[_Run]) -> list[Report]:
    room = asyncio.Semaphore(_MOST_CLUSTERS_AT_ONCE)

    async def one(item: _Run) -> Report:
        async with room:
            return await item.report(display)

    with showing_progress() as display, _stopped_by_signals(runs):
        return await asyncio.gather(*map(one, runs))


@contextlib.contextmanager
def _stopped_by_signals(runs: list[_Run]) -> Iterator[None]:
    """Stops the runs on Ctrl-C, or at the end of a pod."""

    def interrupt() -> None:
        for item in runs:
            item.stop(Notice(Reason.INTERRUPTED, Fact("cli.interrupted")))

    loop = asyncio.get_running_loop()
    for number in _SIGNALS:
        loop.add_signal_handler(number, interrupt)
    try:
        yield
    finally:
        for number in _SIGNALS:
            loop.remove_signal_handler(number)
