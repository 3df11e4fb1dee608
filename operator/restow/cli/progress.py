"""Shows progress on standard error: bars on a terminal, plain lines elsewhere."""

import asyncio
import contextlib
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from restow.cli.output import say
from restow.model.findings import Tally
from restow.model.outcome import Progress
from restow.report.inert import inert
from restow.report.wording import fill, words

_LINE_SECONDS = 5
_TICK_SECONDS = 0.1


@dataclass
class _Pass:
    doing: str
    tally: Tally
    first: int
    seen: int = -1
    began: float = field(default_factory=time.monotonic)
    printed: float = field(default_factory=time.monotonic)


class Display:
    def __init__(self) -> None:
        self._said: dict[str, str] = {}
        self._unsaid: dict[tuple[str, str], tuple[str, list[str]]] = {}
        self._passes: dict[str, _Pass] = {}

    def of(self, cluster: str) -> Callable[[Progress], Awaitable[None]]:
        """Returns what takes one cluster's progress. The name is empty where there is only one."""

        async def report(progress: Progress) -> None:
            name = ": ".join(filter(None, (cluster, progress.subject)))
            if (message := words(progress.fact)) and message != self._said.get(name):
                self._said[name] = message
                # CRDs that wait together differ by a second at most, and get one line.
                alike = cluster, progress.stage if progress.seconds else message
                self._unsaid.setdefault(alike, (message, []))[1].append(name)
            if progress.outcome:
                tally, known = progress.outcome.tally, self._passes.get(name)
                if known is None or known.tally is not tally:
                    self._passes[name] = _Pass(progress.stage.lower(), tally, tally.done + tally.blocked)
                self.tick()

        return report

    def tick(self) -> None:
        """Shows what is new. Reports come once a page, but their tallies go on counting in between."""
        for (cluster, _), (message, names) in self._unsaid.items():
            who = [names[0]] if len(names) == 1 else [cluster, fill("{:#CRD}", len(names))]
            self._say(": ".join(filter(None, (*who, message))))
        self._unsaid.clear()
        for name, item in self._passes.items():
            if (seen := item.tally.done + item.tally.blocked) != item.seen:
                item.seen, elapsed = seen, time.monotonic() - item.began
                fast = seen > item.first and elapsed > _TICK_SECONDS
                self._count(name, item, f"{(seen - item.first) / elapsed:,.0f}/s" if fast else "")

    def _say(self, text: str) -> None:
        say(text, err=True)

    def _count(self, name: str, item: _Pass, rate: str) -> None:
        if item.seen and (item.seen == item.tally.total or time.monotonic() - item.printed > _LINE_SECONDS):
            item.printed = time.monotonic()
            self._say(f"{name}: {item.doing} {item.seen:,}/{item.tally.total:,} {rate}".rstrip())


class _Bars(Display):
    def __init__(self) -> None:
        from rich import console, progress

        super().__init__()
        self.bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=None),
            progress.MofNCompleteColumn(),
            progress.TextColumn("{task.fields[rate]}"),
            progress.TimeRemainingColumn(),
            console=console.Console(stderr=True),
            transient=True,
            expand=True,
        )
        self._tasks: dict[str, Any] = {}

    def _say(self, text: str) -> None:
        with contextlib.suppress(OSError):
            self.bars.console.out(inert(text), highlight=False)

    def _count(self, name: str, item: _Pass, rate: str) -> None:
        label = inert(name.partition(".")[0])  # a full name would leave no room for the bar
        if name not in self._tasks:
            self._tasks[name] = self.bars.add_task(label, rate="")
        state: dict[str, Any] = {"completed": item.seen, "total": item.tally.total, "rate": rate}
        self.bars.update(self._tasks[name], description=f"{label}: {item.doing}", **state)
        if item.seen == item.tally.total:
            self.bars.remove_task(self._tasks.pop(name))


@contextlib.contextmanager
def showing_progress() -> Iterator[Display]:
    async def tick() -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            display.tick()

    display = _Bars() if sys.stderr and sys.stderr.isatty() else Display()
    ticking = asyncio.create_task(tick())
    try:
        if isinstance(display, _Bars):
            display.bars.start()
        yield display
    finally:
        ticking.cancel()
        display.tick()
        if isinstance(display, _Bars):
            with contextlib.suppress(OSError):  # the terminal may have gone
                display.bars.stop()
