"""Holds what a run reports while it goes, and when it ends."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field

from restow.model.facts import Fact, Notice, failed_verdict
from restow.model.findings import Tally
from restow.model.migration.checkpoint import Checkpoint
from restow.model.paths import Path
from restow.model.reasons import Reason


class Stage(enum.StrEnum):
    """These are the reasons that a run under way can have."""

    SETTLING = Reason.SETTLING
    QUEUED = Reason.QUEUED
    STANDING_BACK = Reason.OTHER_MIGRATOR_RUNNING
    PROVING = Reason.PROVING
    REWRITING = Reason.REWRITING
    RELABELLING = Reason.RELABELLING
    OUTAGE = Reason.WEBHOOK_UNAVAILABLE


@dataclass(frozen=True)
class Progress:
    stage: Stage
    fact: Fact | None = None
    outcome: Outcome | None = None  # so far. The pass goes on counting in it.
    subject: str = ""  # the CRD or resource
    seconds: float = 0  # how long the wait is, where that is known


@dataclass(kw_only=True)
class Outcome:
    name: str
    sources: tuple[str, ...] = ()
    target: str = ""
    before_flip: bool = False
    allow_loss: tuple[Path, ...] = ()
    rewriting: bool = False  # the tally describes real writes
    tally: Tally = field(default_factory=Tally)
    checkpoint: Checkpoint | None = None
    pruned: bool = False
    vouching: bool = False  # no version was stale, and the sources were only not ruled out
    problems: list[Notice] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)

    @property
    def own_warnings(self) -> list[Notice]:
        """Returns its notices, each once, but for those that went on to stop the run."""
        stopped_by = {problem.reason for problem in self.problems}
        return [
            notice
            for index, notice in enumerate(self.notices)
            if notice.reason not in stopped_by and notice not in self.notices[:index]
        ]

    @property
    def warnings(self) -> list[Notice]:
        return self.own_warnings + self.tally.warnings(self.target)

    @property
    def verdict(self) -> str:
        if not self.ok:
            return "blocked" if self.tally.blocked else failed_verdict(self.problems)
        return "migrated" if self.pruned else "safe" if self.sources else "current"

    @property
    def ok(self) -> bool:
        return not self.tally.blocked and not self.problems

    def take(self, step: Outcome) -> None:
        """Adds what a later step found, whose pass replaces any before it."""
        self.tally = step.tally
        self.problems += step.problems
        self.notices += step.notices

    def stopped_by(self, reason: Reason) -> bool:
        return any(problem.reason == reason for problem in self.problems)
