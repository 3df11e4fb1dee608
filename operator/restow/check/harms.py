"""What a release does to objects, gathered by cause in a size that does not depend on their number."""

import enum
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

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
    """A finding, with the version whose schema causes it."""

    version: str = ""
    when: When = When.ON_WRITE
    new: bool = True  # if not, the object is in the same danger without the release


@dataclass
class Harm:
    """The objects that share a cause, whatever the paths."""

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
        """Whether the release itself makes objects lose a value, or unfit to be read, written or applied."""
        return self.new and (self.blocks or self.reason in (Reason.STILL_STORED, Reason.STALE_MANAGED_FIELDS))

    def fact(self, group: Group | None = None) -> Fact:
        """The fact about all its paths, or about one."""
        part = group or self
        return Fact(
            "check_objects.harm",
            reason=self.reason,
            versions=self.versions,
            when=self.when,
            count=part.count,
            example=part.example,
            groups=(group,) if group else tuple(self.groups.values()),
        )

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
        by_version: dict[tuple[str, str, When, bool], dict[str, Effect]] = {}
        for item in effects:
            by_version.setdefault((item.version, item.reason, item.when, item.new), {})[item.subject] = item
        alike: dict[object, list[dict[str, Effect]]] = {}
        for (_, *cause), own in by_version.items():
            alike.setdefault((*cause, frozenset(own)), []).append(own)
        for twins in alike.values():
            first = next(iter(twins[0].values()))
            versions = tuple(sorted({item.version for own in twins for item in own.values()}))
            key = first.reason, versions, first.when, first.new
            harm = self._by_cause.setdefault(key, Harm(*key, example=name))
            harm.count += 1
            for subject, item in twins[0].items():
                if subject in harm.groups:
                    harm.groups[subject].count += 1
                elif len(harm.groups) < _MOST_SUBJECTS:
                    harm.groups[subject] = Group(
                        reason=item.reason,
                        subject=subject,
                        count=1,
                        example=name,
                        cause=item.cause,
                        detail=item.detail,
                    )
