"""Progress on standard error: a bar on a terminal, plain lines elsewhere."""

import contextlib
import sys
import time
from collections.abc import Iterator

from restow.cli.output import inert, say
from restow.model.outcome import Progress, Stage

_LINE_SECONDS = 5


class Lines:
    def __init__(self, name: str) -> None:
        self._name = inert(name)
        self._last_message = ""
        self._stage: Stage | None = None
        self._began = self._printed = time.monotonic()

    async def report(self, progress: Progress) -> None:
        if progress.message and progress.message != self._last_message:
            self._last_message = progress.message
            self._say(f"{self._name}: {progress.message}")
        if tally := progress.tally:
            seen = tally.done + tally.blocked
            if progress.stage != self._stage:
                self._stage, self._began, self._first = progress.stage, time.monotonic(), seen
            elapsed = time.monotonic() - self._began
            rate = f"{(seen - self._first) / elapsed:,.0f}/s" if seen > self._first else ""
            self._count(f"{self._name}: {progress.stage.lower()}", seen, tally.total, rate)

    def _say(self, text: str) -> None:
        say(text, err=True)

    def _count(self, label: str, seen: int, total: int, rate: str) -> None:
        if seen == total or time.monotonic() - self._printed > _LINE_SECONDS:
            self._printed = time.monotonic()
            say(f"{label} {seen:,}/{total:,} {rate}".rstrip(), err=True)


class _Bar(Lines):
    def __init__(self, name: str) -> None:
        from rich import console, progress

        super().__init__(name)
        self.bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TextColumn("{task.fields[rate]}"),
            progress.TimeRemainingColumn(),
            console=console.Console(stderr=True),
            transient=True,
        )
        self._task = self.bar.add_task(self._name, total=None, rate="")

    def _say(self, text: str) -> None:
        self.bar.console.out(inert(text), highlight=False)

    def _count(self, label: str, seen: int, total: int, rate: str) -> None:
        if seen < self.bar.tasks[0].completed:
            self.bar.reset(self._task)
        self.bar.update(self._task, description=label, completed=seen, total=total, rate=rate)


@contextlib.contextmanager
def showing_progress(name: str) -> Iterator[Lines]:
    if sys.stderr.isatty():
        display = _Bar(name)
        with display.bar:
            yield display
    else:
        yield Lines(name)
