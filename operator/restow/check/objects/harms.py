"""Gathers by cause what a release does to objects, in a size that does not depend on their number."""

import enum
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from restow.model.facts import Fact, Notice, Remedy
from restow.model.findings import BLOCKING, Finding, Group
from restow.model.reasons import Reason

_MOST_SUBJECTS = 1000


class When(enum.Enum):
    AT_ONCE = enum.auto()  # the release changes the version that the object is stored in
    ON_WRITE = enum.auto()
    BY_KUBECTL = enum.auto()  # on a write through the version that kubectl will prefer
    BY_CLIENT = enum.auto()  # on a write through a version that a client is seen to use
    UNTIL_SET = enum.auto()  # on a write, for want of a field that only the release has


@dataclass(frozen=True, kw_only=True)
class Effect(Finding):
    """This is a finding, with the version whose schema causes it."""

    version: str = ""
    when: When = When.ON_WRITE
    new: bool = True  # if not, the object is in the same danger without the release


@dataclass
class Harm:
    """This is all the objects that share a cause, whatever the paths."""

    reason: str
    versions: tuple[str, ...]
    when: When
    new: bool
    example: str
    count: int = 0
    groups: dict[str, Group] = field(default_factory=dict)  # by path, which is empty for the whole object

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(sorted(filter(None, self.groups)))

    @property
    def blocks(self) -> bool:
        return self.reason in BLOCKING

    @property
    def certain(self) -> bool:
        """Says whether the release itself takes a value, or stops reads, writes or applies."""
        return self.new and (self.blocks or self.reason in (Reason.STILL_STORED, Reason.STALE_MANAGED_FIELDS))

    def add(self, name: str, effects: dict[str, Effect]) -> None:
        """Counts one more object, given its effects by subject."""
        self.count += 1
        for subject, item in effects.items():
            if subject in self.groups:
                self.groups[subject].count += 1
            elif len(self.groups) < _MOST_SUBJECTS:
                particulars = {"subject": subject, "cause": item.cause, "detail": item.detail}
                self.groups[subject] = Group(reason=self.reason, count=1, example=name, **particulars)

    def fact(self, group: Group | None = None) -> Fact:
        """Returns the fact about all its paths, or about one."""
        if group is None:
            return Fact("check_objects.harm", harm=self)
        part = replace(self, count=group.count, example=group.example, groups={group.subject: group})
        return Fact("check_objects.harm", harm=part)

    def notice(self, *remedies: Remedy) -> Notice:
        return Notice(self.reason, self.fact(), self.paths, remedies=remedies)


class Harms:
    def __init__(self) -> None:
        self._by_cause: dict[object, Harm] = {}

    def __iter__(self) -> Iterator[Harm]:
        return iter(sorted(self._by_cause.values(), key=lambda harm: (harm.reason, -harm.count)))

    def of(self, reason: Reason) -> list[Harm]:
        return [harm for harm in self if harm.reason == reason]

    def record(self, name: str, effects: Iterable[Effect]) -> None:
        """Counts one object. Versions that do the same to it share a harm."""
        by_version: dict[tuple[str, str, When, bool], dict[str, Effect]] = defaultdict(dict)
        for item in effects:
            by_version[item.version, item.reason, item.when, item.new][item.subject] = item
        alike: dict[tuple[str, When, bool, frozenset[str]], list[str]] = defaultdict(list)
        for (version, reason, when, new), own in by_version.items():
            alike[reason, when, new, frozenset(own)].append(version)
        for (reason, when, new, _), versions in alike.items():
            key = reason, tuple(sorted(versions)), when, new
            harm = self._by_cause.setdefault(key, Harm(*key, example=name))
            harm.add(name, by_version[versions[0], reason, when, new])
