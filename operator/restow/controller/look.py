"""A look is one attempt to bring a CRD's Migrations forward. This is what it has to work with.

A parsed CRD can take megabytes. So a look that would have to wait ends, and the next reads the CRD again.
"""

import contextlib
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field

from restow.controller.grants import Grants
from restow.engine.job import Job
from restow.engine.scheduling import Scheduler, Turn
from restow.model.crd import Crd, Revision
from restow.model.facts import Fact
from restow.model.migration.automatic import Policy
from restow.model.outcome import Progress, Stage
from restow.model.values import Json
from restow.retire.search import Search

_SHORTEST_PAUSE = 0.1


class Settling(Exception):
    """This ends a look, as the API servers may not all have seen the CRD's last change yet."""


class Queued(Exception):
    """This ends a look, as it is another CRD's turn to have its objects visited."""


@dataclass(frozen=True)
class Proof:
    """A dry run found that no object would lose anything if the storage flag moved."""

    subject: tuple[Revision, int]  # the CRD, and the Migration's generation
    watermark: str  # etcd's revision before it began
    began: float
    seconds: float


@dataclass(kw_only=True)
class Memory:
    """This is the little that the operator remembers of a CRD between looks. A restart may lose it."""

    revision: Revision | None = None
    settings: tuple[object, ...] = ()  # what else on the CRD a look depends on
    stale: int = 0  # versions
    changed_at: float | None = None  # when this process saw its versions change
    migrations: dict[str, Json] = field(default_factory=dict)  # by UID; what the metrics need of each
    generations: dict[str, int] = field(default_factory=dict)  # by UID; the latest that a look has read
    requests: set[str] = field(default_factory=set)  # the StorageVersionMigrations that name it
    retry_asked: bool = False
    proof: Proof | None = None
    _settling: Revision | None = None
    _settled_at: float = 0  # by the monotonic clock

    @property
    def needs_a_look(self) -> bool:
        return bool(self.stale or self.migrations or self.requests)

    def see(self, revision: Revision) -> bool:
        """Notes the CRD of an event, and tells whether its versions may have changed since the last."""
        if self._is_settling(revision):
            self._settling = revision
        earlier, self.revision = self.revision, revision
        return earlier is not None and not revision.continues(earlier)

    def settle(self, crd: Crd, seconds: float) -> float:
        """Begins a wait of `seconds`, unless one has begun for this state of the CRD. Gives the rest."""
        if not self._is_settling(crd.revision):
            self._settling, self._settled_at = crd.revision, time.monotonic() + seconds
        return self._settled_at - time.monotonic() + 0.01

    def settled(self, crd: Crd) -> bool:
        return self._is_settling(crd.revision) and time.monotonic() >= self._settled_at

    def _is_settling(self, revision: Revision) -> bool:
        return self._settling is not None and revision.continues(self._settling)


class OperatorTurn(Turn):
    """A CRD has a place among those that are looked at, and trades it for one to visit its objects."""

    def __init__(self, looks: Scheduler, passes: Scheduler) -> None:
        super().__init__(passes)
        self.report: Callable[[Progress], Awaitable[None]] | None = None  # of the Migration that is at work
        self._look = Turn(looks)
        self._begun = False

    @contextlib.asynccontextmanager
    async def __call__(self) -> AsyncIterator[None]:
        if not self.free and not self._begun:  # after that, to come back would be to repeat a pass
            await self._say(Progress(Stage.QUEUED, Fact("migration.queued")))
            raise Queued
        self._begun = True
        await self.take()
        await self._say(Progress(Stage.REWRITING))
        yield  # the turn lasts until the end of the look

    async def begin_look(self) -> None:
        if not self.held:
            await self._look.take()

    async def take(self) -> None:
        self._look.leave()
        await super().take()

    def end_look(self) -> None:
        self.report, self._begun = None, False
        self._look.leave()
        self.leave()

    async def _say(self, progress: Progress) -> None:
        if self.report:
            await self.report(progress)


@dataclass(kw_only=True)
class Look:
    # All CRDs share these.
    job: Job
    policy: Policy
    grants: Grants
    search: Search
    # These are one CRD's.
    name: str
    memory: Memory
    turn: OperatorTurn
    # These say when the next look is due, if no event comes first.
    blocked: bool = False  # after a backoff
    pause: float = math.inf  # at the latest after so many seconds

    def again_in(self, seconds: float) -> None:
        self.pause = min(self.pause, max(seconds, _SHORTEST_PAUSE))

    def again_at(self, moment: float) -> None:
        self.again_in(moment - self.job.api.now())
