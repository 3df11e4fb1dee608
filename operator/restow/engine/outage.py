"""Waits out a webhook or a server that does not answer, and says so once."""

import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from restow.engine.job import Job
from restow.engine.pacing import Throttle
from restow.kube import errors
from restow.kube.conversion_webhook import webhook_url
from restow.kube.retries import TRANSIENT, retrying
from restow.model.facts import Fact, Notice, Problem
from restow.model.outcome import Progress, Stage
from restow.model.reasons import Reason
from restow.model.values import Json

T = TypeVar("T")

# An API server that is starting, or behind on the CRD, may not serve the version yet. If the version
# has really gone, the watch ends the wait.
PASSING = (*TRANSIENT, errors.WebhookDown, errors.NotServed)
_GATEWAY_TIMEOUT = 504
_REMIND_SECONDS = 5


class Outage:
    def __init__(self, job: Job, webhook: Json | None, throttle: Throttle, notices: list[Notice]) -> None:
        self._job = job
        self._webhook = webhook  # the resource's conversion webhook
        self.throttle = throttle
        self._notices = notices
        self._said: Fact | None = None
        self._reported = float("-inf")

    async def outlast(self, call: Callable[[], Awaitable[T]]) -> T:
        """Repeats a call for as long as the job has patience."""

        async def noting() -> T:
            try:
                return await call()
            except PASSING as error:
                await self.note(error)
                raise

        try:
            return await retrying(
                noting,
                on=PASSING,
                patience=self._job.patience,
                fewest_tries=3,
                before_retry=self._job.api.count_retry,
            )
        except PASSING as error:
            if fact := self._explain(error):
                raise Problem(Reason.WEBHOOK_UNAVAILABLE, Fact("engine.still-down", cause=fact)) from error
            raise

    async def note(self, error: Exception) -> None:
        """Slows down for a 429. For a webhook that is down, it says so and lets another CRD go first."""
        if isinstance(error, errors.Throttled):
            self.throttle.throttled()
        elif time.monotonic() - self._reported > _REMIND_SECONDS and (fact := self._explain(error)):
            if not self._said:
                self._said = fact
                self._notices.append(Notice(Reason.WEBHOOK_UNAVAILABLE, fact))
            self._reported = time.monotonic()
            await self._job.stand_aside(Progress(Stage.OUTAGE, self._said))

    def _explain(self, error: Exception) -> Fact | None:
        if not isinstance(error, errors.ApiError):
            return None
        down = isinstance(error, errors.WebhookDown)
        if down and not error.in_conversion:
            return Fact("engine.admission-down", error=error.fact)
        if self._webhook and (down or error.code == _GATEWAY_TIMEOUT):
            cause = error.fact if down else Fact("engine.request-timed-out")
            return Fact("engine.conversion-down", url=webhook_url(self._webhook), cause=cause)
        return None
