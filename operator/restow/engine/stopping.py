"""Ends a run early, in such a way that each part of it can still say what it has done."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Iterator

from restow.model.facts import Notice


class Stop:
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
