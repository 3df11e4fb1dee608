"""Tries a call again, for a limited time."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import tenacity

from restow.kube.errors import ApiError, Unavailable, Unreachable

T = TypeVar("T")

TRANSIENT = (Unavailable, Unreachable)
PATIENCE_SECONDS = 60.0  # outlasts an API server's restart
_BACKOFF = tenacity.wait_random_exponential(multiplier=0.1, min=0.05, max=4)


def backoff(state: tenacity.RetryCallState) -> float:
    """Returns a wait that grows, with jitter, and is never shorter than the server's Retry-After."""
    error = state.outcome.exception() if state.outcome else None
    return max(_BACKOFF(state), error.retry_after if isinstance(error, ApiError) else 0)


def logged(write: Callable[..., None], message: str) -> Callable[[tenacity.RetryCallState], None]:
    """Returns a `before_retry` that logs each failure with its error."""
    return lambda state: write(message, error=state.outcome and state.outcome.exception())


async def retrying(
    call: Callable[[], Awaitable[T]],
    *,
    on: tuple[type[Exception], ...] = TRANSIENT,
    patience: float = PATIENCE_SECONDS,
    fewest_tries: int = 1,
    before_retry: Callable[[tenacity.RetryCallState], None] | None = None,
) -> T:
    async for attempt in tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception_type(on),
        stop=tenacity.stop_after_delay(patience) & tenacity.stop_after_attempt(fewest_tries),
        wait=backoff,
        before_sleep=before_retry,
        reraise=True,
    ):
        with attempt:
            result = await call()
    return result
