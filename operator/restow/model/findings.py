"""Holds what a pass found, in a size that does not depend on the number of objects."""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from restow.model.facts import Fact, Notice
from restow.model.paths import Path, Wildcard, allowed, format_path, generalise, parse_path
from restow.model.reasons import Gravity, Reason
from restow.model.values import object_name

BLOCKING = tuple(reason for reason in Reason if reason.gravity is Gravity.BLOCKS_OBJECT)
OTHER_CAUSES = "others"

_MOST_GROUPS_PER_REASON = 20
_MOST_PATHS = 50
_MOST_OTHER_LOSSES = 300
_MOST_WRITERS = 20
_LONGEST_TEXT = 400


class Cause(enum.StrEnum):
    """Tells apart the findings of one reason. Checkpoints store these values."""

    ADMISSION_CHANGES = "AdmissionChanges"
    VALIDATION_REFUSES = "ValidationRefuses"  # `detail` has the fields
    REFUSED = "Refused"  # in words that may quote the object. `detail` has by whom, if that is known.
    NO_CONVERSION = "NoConversion"
    CONTENDED = "Contended"
    NOT_FOUND = "NotFound"
    TOO_DEEP = "TooDeep"
    AT_SIZE_LIMIT = "AtSizeLimit"
    OWNERS_ERASED = "OwnersErased"
    OWNERS_KEPT = "OwnersKept"
    NOT_WRITTEN = "NotWritten"
    RENAMED = "Renamed"  # `detail` has the manager
    MERGED_DIFFERENTLY = "MergedDifferently"  # `detail` has the manager
    RULE_REFUSES = "RuleRefuses"  # `detail` has the rule's advice
    NO_ITEM = "NoItem"
    INVALID_AFTERWARDS = "InvalidAfterwards"
    NO_PLACE = "NoPlace"  # `detail` has the storage version
    SHAPE_UNKNOWN = "ShapeUnknown"
    IN_NO_SCHEMA = "InNoSchema"  # only managedFields show the value


@dataclass(frozen=True)
class Finding:
    """This is one thing about one object. Nothing in it holds a value."""

    reason: str
    path: Path = ()
    detail: str = ""  # a name, a second path, or a server's redacted words
    cause: str = ""  # a Cause

    @property
    def subject(self) -> str:
        """Returns what findings of the same cause have in common. It is empty for the object as a whole."""
        return _shortened(generalise(self.path)) or (self.detail or str(self.cause))[:_LONGEST_TEXT]

    @property
    def fact(self) -> Fact:
        """Returns its particulars as a clause, without its reason."""
        return Fact("engine.particulars", subject=self.subject, cause=self.cause, detail=self.detail)


def _shortened(path: Path) -> str:
    """Returns the path as text, or as much of it as a status can hold."""
    while len(text := format_path(path)) >= _LONGEST_TEXT:
        path = path[:-1]
    return text


def blocks(findings: Iterable[Finding]) -> bool:
    return any(finding.reason in BLOCKING for finding in findings)


def path_of(subject: str) -> Path | None:
    """Returns the path that a subject names, or None for one that an earlier release cut short."""
    return parse_path(subject) if len(subject) < _LONGEST_TEXT else None


@dataclass(frozen=True, kw_only=True)
class BlockedObject:
    namespace: str
    name: str
    reason: str
    paths: tuple[str, ...]
    detail: str
    cause: str = ""

    def as_group(self, *, count: int, example: str) -> Group:
        """Returns its findings as one group, which is what the words of a report take."""
        subject = ", ".join(self.paths) or self.detail
        particulars = {"subject": subject, "cause": self.cause, "detail": self.detail}
        return Group(reason=self.reason, count=count, example=example, **particulars)


@dataclass(kw_only=True)
class Group:
    """This is all the objects that share one cause."""

    reason: str
    subject: str
    count: int
    example: str
    cause: str = ""
    detail: str = ""

    def warning(self, target: str) -> Notice:
        return Notice(self.reason, Fact("engine.warning", group=replace(self), target=target))


@dataclass(frozen=True, kw_only=True)
class AtRisk:
    """These objects were left blocked on DataLoss. Any other client's write takes their values."""

    watermark: str  # etcd's revision when that pass began
    counts: dict[str, int]  # by subject
    named: tuple[BlockedObject, ...]
    blocked_otherwise: int

    def without(self, namespace: str, name: str) -> AtRisk:
        """Takes out an object that nobody has written, and that is safe now."""
        item = next((item for item in self.named if (item.namespace, item.name) == (namespace, name)), None)
        if item is None:
            return self
        subjects = {format_path(generalise(path)) for path in map(path_of, item.paths) if path}
        counts = {subject: count - (subject in subjects) for subject, count in self.counts.items()}
        return replace(self, counts=counts, named=tuple(other for other in self.named if other is not item))


@dataclass(kw_only=True)
class Tally:
    """Counts the objects of one pass, and groups their findings. A checkpoint stores it."""

    most_named: int = 20
    done: int = 0
    remaining: int = 0
    blocked_by_reason: Counter[str] = field(default_factory=Counter)
    named: list[BlockedObject] = field(default_factory=list)
    groups: dict[tuple[str, str], Group] = field(default_factory=dict)
    writers: set[str] = field(default_factory=set)
    other_losses: list[str] = field(default_factory=list)  # the paths of the group OTHER_CAUSES
    # What an earlier pass found at risk, until this one has seen every object.
    at_risk: AtRisk | None = None

    @property
    def blocked(self) -> int:
        return self.blocked_by_reason.total()

    @property
    def total(self) -> int:
        return self.done + self.blocked + self.remaining

    @property
    def lost_paths(self) -> list[str]:
        """Returns paths that together cover every value that blocks an object."""
        subjects = {subject for reason, subject in self.groups if reason == Reason.DATA_LOSS}
        return sorted({*subjects, *self.other_losses} - {OTHER_CAUSES})

    @property
    def named_in_order(self) -> list[BlockedObject]:
        return sorted(self.named, key=lambda blocked: (blocked.namespace, blocked.name))

    def warnings(self, target: str) -> list[Notice]:
        return [group.warning(target) for key, group in sorted(self.groups.items()) if key[0] not in BLOCKING]

    def record(self, namespace: str, name: str, findings: list[Finding]) -> None:
        self.remaining = max(0, self.remaining - 1)
        if blocking := [finding for finding in findings if finding.reason in BLOCKING]:
            findings = blocking  # warnings describe a write, and there was none
            self._block(namespace, name, blocking)
        else:
            self.done += 1
        counted = set()
        for finding in findings:
            if (key := self._group_for(finding, object_name(namespace, name))) not in counted:
                counted.add(key)
                self.groups[key].count += 1

    def count(self, reason: str, subject: str, example: str, objects: int = 1) -> None:
        self.groups[self._group_for(Finding(reason, detail=subject), example)].count += objects

    def _group_for(self, finding: Finding, example: str) -> tuple[str, str]:
        reason, subject = str(finding.reason), finding.subject
        if (reason, subject) not in self.groups:
            if sum(known == reason for known, _ in self.groups) >= _MOST_GROUPS_PER_REASON:
                if reason == Reason.DATA_LOSS and subject not in self.other_losses:
                    self._note_other_loss(subject)
                finding, subject = Finding(reason), OTHER_CAUSES
            particulars = {"cause": str(finding.cause), "detail": finding.detail[:_LONGEST_TEXT]}
            group = Group(reason=reason, subject=subject, count=0, example=example, **particulars)
            self.groups.setdefault((reason, subject), group)
        return reason, subject

    def _note_other_loss(self, subject: str) -> None:
        """Notes a lost path. Where objects have keys without end, the paths give way to what holds them."""
        self.other_losses.append(subject)
        while len(self.other_losses) > _MOST_OTHER_LOSSES:
            paths = [*map(parse_path, self.other_losses)]
            crowded, _ = Counter(path[:-1] for path in paths).most_common(1)[0]
            folded = (crowded or (Wildcard.KEY,) if path[:-1] == crowded else path for path in paths)
            self.other_losses = [*dict.fromkeys(map(format_path, folded))]

    def note_writer(self, writer: str) -> None:
        if len(self.writers) < _MOST_WRITERS:
            self.writers.add(writer)

    def _block(self, namespace: str, name: str, findings: list[Finding]) -> None:
        reason = min((finding.reason for finding in findings), key=BLOCKING.index)
        self.blocked_by_reason[str(reason)] += 1  # JSON takes only plain strings as keys
        if len(self.named) < self.most_named:
            own = [finding for finding in findings if finding.reason == reason]
            paths = dict.fromkeys(_shortened(finding.path) for finding in own if finding.path)
            self.named.append(
                BlockedObject(
                    namespace=namespace,
                    name=name,
                    reason=reason,
                    paths=tuple(paths)[:_MOST_PATHS],
                    detail=own[0].detail[:_LONGEST_TEXT],
                    cause=str(own[0].cause),
                )
            )

    def risks(self, watermark: str, may_be_lost: Callable[[Path], bool]) -> AtRisk | None:
        """Returns what is at risk, for the next pass to account for."""
        counts = {
            subject: group.count
            for (reason, subject), group in self.groups.items()
            if reason == Reason.DATA_LOSS and subject != OTHER_CAUSES
            if (path := path_of(subject)) is None or may_be_lost(path)
        }
        named = tuple(item for item in self.named if item.reason == Reason.DATA_LOSS)
        found = AtRisk(
            watermark=watermark, counts=counts, named=named, blocked_otherwise=self._blocked_otherwise
        )
        return self.at_risk or (found if counts else None)

    def note_losses_since(self, before: Tally, allow_loss: Sequence[Path] = ()) -> None:
        """Counts what has gone since `before`, for a pass that has no checkpoint to follow it through."""
        self.at_risk = before.risks("", lambda path: not allowed(allow_loss, path))
        self.note_losses(before)

    def note_losses(self, allowed_before: Tally | None = None) -> None:
        """Counts, after a whole pass, what neither blocks nor was allowed as gone by another hand."""
        risk, self.at_risk = self.at_risk, None
        if risk is None:
            return
        still = {(item.namespace, item.name) for item in self.named}
        vanished = [
            object_name(x.namespace, x.name) for x in risk.named if (x.namespace, x.name) not in still
        ]
        all_named = len(risk.named) >= max(risk.counts.values(), default=0) and self.blocked == len(still)
        # An object that is now blocked for another reason was never compared.
        uncompared = max(0, self._blocked_otherwise - risk.blocked_otherwise)
        for subject, count in risk.counts.items():
            blocked = self._count_of(Reason.DATA_LOSS, subject)
            if not blocked and self._count_of(Reason.DATA_LOSS, OTHER_CAUSES):
                continue  # it may be among those
            accepted = self._count_of(Reason.ALLOWED_LOSS, subject)
            if allowed_before:
                accepted -= allowed_before._count_of(Reason.ALLOWED_LOSS, subject)
            known = self._count_of(Reason.LOST_TO_ANOTHER_WRITER, subject)  # their managedFields showed it
            if (gone := count - blocked - accepted - known - uncompared) > 0:
                example = vanished[0] if vanished and all_named and not accepted else ""
                self.count(Reason.LOST_TO_ANOTHER_WRITER, subject, example, gone)

    def _count_of(self, reason: str, subject: str) -> int:
        group = self.groups.get((reason, subject))
        return group.count if group else 0

    @property
    def _blocked_otherwise(self) -> int:
        return self.blocked - self.blocked_by_reason[Reason.DATA_LOSS]

    def copy(self) -> Tally:
        """Returns a copy that counts by itself. It is made for each page, so it shares what never changes."""
        return replace(
            self,
            blocked_by_reason=self.blocked_by_reason.copy(),
            named=[*self.named],
            other_losses=[*self.other_losses],
            groups={key: replace(group) for key, group in self.groups.items()},
            writers={*self.writers},
        )

    def without_blocked(self) -> Tally:
        """Returns the tally from which a retry of the blocked objects starts."""
        groups = {key: replace(group) for key, group in self.groups.items() if group.reason not in BLOCKING}
        return Tally(
            most_named=self.most_named,
            done=self.done,
            remaining=self.blocked,
            groups=groups,
            writers=set(self.writers),
        )
