"""Holds what the user asks of a restore, and what it did to the objects of one CRD."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from restow.model.crd import Crd
from restow.model.facts import Fact, Notice, failed_verdict
from restow.model.findings import Finding
from restow.model.paths import Path, format_path, generalise
from restow.model.reasons import Reason
from restow.restore.backup_files import Copy


@dataclass(frozen=True, kw_only=True)
class Choices:
    only: Sequence[Path] = ()
    overwrite: bool = False
    create: bool = False  # also the objects that were deleted one by one
    dry_run: bool = False


class Obstacle(Exception):
    """Says why one object is not, or not wholly, restored."""

    def __init__(self, reason: str, paths: Sequence[Path] = (), *, cause: Fact | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.paths = sorted({format_path(generalise(path)) for path in paths})
        self.cause = cause

    @classmethod
    def of(cls, *findings: Finding) -> Self:
        """Returns the obstacle for what the engine has found. The first finding gives the reason."""
        first, paths = findings[0], [finding.path for finding in findings if finding.path]
        paths_explain_it = paths and first.reason != Reason.REJECTED
        return cls(first.reason, paths, cause=None if paths_explain_it else first.fact)


@dataclass(kw_only=True)
class CrdRestore:
    crd: Crd
    total: int
    restored: int = 0
    created: int = 0  # of those restored
    intact: int = 0
    paths: Counter[str] = field(default_factory=Counter)
    held: list[tuple[Copy, Obstacle]] = field(default_factory=list)
    remarks: list[tuple[Copy, Obstacle]] = field(default_factory=list)  # these hold nothing back
    problems: list[Notice] = field(default_factory=list)

    def record(self, copy: Copy, paths: list[Path], obstacle: Obstacle | None, *, created: bool) -> None:
        """Counts one object, with the paths that were put back into it."""
        if not created:
            self.paths.update({format_path(generalise(path)) for path in paths})
        if obstacle:
            self.held.append((copy, obstacle.with_traceback(None)))
        elif paths or created:
            self.restored += 1
            self.created += created
        else:
            self.intact += 1

    def verdict(self, *, dry_run: bool) -> str:
        if any(obstacle.reason != Reason.UNPROVEN for _, obstacle in self.held):
            return "blocked"
        if self.held or self.problems:
            return failed_verdict(self.problems)
        if not self.restored:
            return "intact"
        return "restorable" if dry_run else "restored"
