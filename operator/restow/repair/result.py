"""Holds what the user asks of a repair, and how far the repair of one CRD has come."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field

from restow.model.crd import Crd
from restow.model.outcome import Outcome
from restow.retire.old_versions import is_outdated


@dataclass(frozen=True, kw_only=True)
class Wishes:
    earlier: Sequence[Crd] = ()  # the CRDs of an earlier release
    maybe_not_earlier: bool = False  # they were given to choose the CRDs, and may be the installed ones
    also_old: Sequence[str] = ()
    helm: bool = False
    collect_orphans: bool = False
    dry_run: bool = False


class Part(enum.StrEnum):
    """These are the things that can name an old version."""

    STRANDED = "StrandedObjects"
    REFERENCES = "OwnerReferences"
    LABELS = "ManagedFields"
    RELEASES = "HelmReleases"


@dataclass
class Damage:
    """Counts the versions, objects or releases that one part of a repair has found."""

    found: int = 0
    mended: int = 0
    subjects: set[str] = field(default_factory=set)

    def add(self, *subjects: str) -> None:
        self.found += 1
        self.subjects.update(subjects)


@dataclass(eq=False)
class CrdRepair:
    outcome: Outcome  # for its problems and notices
    wishes: Wishes
    crd: Crd = field(init=False)  # from the first step on, and kept up to date
    earlier: Crd | None = None  # its definition in an earlier release
    damage: dict[Part, Damage] = field(default_factory=dict)
    passes: list[Outcome] = field(default_factory=list)  # over its objects, or over others that name it
    failed_proof: Outcome | None = None  # the pass that showed that the stranded objects cannot move

    def part(self, part: Part) -> Damage:
        """Returns a part's counts. A report shows only the parts that have asked for theirs."""
        return self.damage.setdefault(part, Damage())

    def take(self, finished: Outcome) -> None:
        """Adds a pass that has ended. What stopped it is a problem of the whole repair."""
        self.passes.append(finished)
        self.outcome.problems += finished.problems

    def is_old(self, version: str) -> bool:
        named = version in self.wishes.also_old and version != self.crd.storage
        return named or is_outdated(self.crd, version)

    @property
    def stranded(self) -> list[str]:
        """Returns the removed versions in which objects were found."""
        return sorted(self.part(Part.STRANDED).subjects)

    @property
    def ok(self) -> bool:
        return all(outcome.ok for outcome in (self.outcome, *self.passes))

    @property
    def verdict(self) -> str:
        if not self.ok:
            return "blocked"
        if not any(damage.found for damage in self.damage.values()):
            return "intact"
        return "damaged" if self.wishes.dry_run else "repaired"
