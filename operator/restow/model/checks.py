"""This is what each retirement check says about a version."""

import enum
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from restow.model.facts import Fact, Remedy
from restow.model.installers import Installer
from restow.model.reasons import Reason

RECORDS = ("OwnerReferences", "HelmReleases", "Configuration")  # these matter for an unserved version too
CHECKS = ("Traffic", "Writers", *RECORDS, "ManagedElsewhere")

_MOST_NAMED = 10
_SHORTEST_QUIET, _LONGEST_QUIET = 5.0, 8 * 86400.0  # eight days see a weekly job


class Result(enum.StrEnum):
    PASSED = "passed"
    SKIPPED = "skipped"
    WATCHING = "watching"  # nothing has been seen yet, and the quiet period is not over
    FAILED = "failed"
    UNREADABLE = "unreadable"


@dataclass(frozen=True)
class Check:
    name: str
    result: Result
    fact: Fact | None = None
    responsible: tuple[str | Installer, ...] = ()
    remedies: tuple[Remedy, ...] = ()

    @property
    def reason(self) -> Reason:
        """The reason under which a check that holds its version is reported."""
        if self.name == "ManagedElsewhere":
            return Reason.MANAGED_ELSEWHERE
        return Reason.UNPROVEN if self.result is Result.UNREADABLE else Reason.VERSION_IN_USE

    @property
    def holds(self) -> bool:
        return self.result in (Result.FAILED, Result.UNREADABLE)


class Counts(Counter[str]):
    """Counts the objects of each field manager or resource, and keeps one of them as an example."""

    def __init__(self) -> None:
        self.examples: dict[str, str] = {}

    def count(self, names: Iterable[str], example: str) -> None:
        for name in names:
            self[name] += 1
            self.examples.setdefault(name, example)

    @property
    def facts(self) -> list[Fact]:
        return [
            Fact("retire.some", name=name, count=self[name], example=self.examples[name]) for name in self
        ]


def first_few(names: Iterable[str]) -> tuple[str, ...]:
    """Picks those that a check or a message names."""
    return tuple(sorted(names)[:_MOST_NAMED])


def quiet_period(window: float) -> float:
    return max(_SHORTEST_QUIET, min(window, _LONGEST_QUIET))
