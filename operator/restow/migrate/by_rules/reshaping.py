"""Decides what the rules make of one live object, which may be in either shape or in a mix of both."""

import contextlib
import functools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from restow.engine.proof.losses import is_default, judge, loss_at
from restow.migrate.by_rules.owners import Owners, claims_of, moved_entries, nearest, touch
from restow.model.crd import Crd
from restow.model.findings import Cause, Finding, blocks
from restow.model.ordinary_writes import erased, preferred_version
from restow.model.ownership import (
    entries_of,
    fields_of,
    given_back,
    manager_of,
    owns_fields,
    version_of,
    with_entries,
)
from restow.model.paths import Path, allowed, covers
from restow.model.reasons import Reason
from restow.model.scaffold import taken_down
from restow.model.schema.claims import LAST_APPLIED, claims_beyond, holds
from restow.model.schema.tree import ANYTHING, Schema, as_stored, fits, prune
from restow.model.schema.validation import violations
from restow.model.values import ABSENT, Json, content, decode, differences, dig, encode, same, value_at
from restow.model.versions import ranked
from restow.rules.accounting import Refusal, Transferred
from restow.rules.conversion import Transfer
from restow.rules.places import Draft, bound, elements
from restow.rules.rule import Change, RuleSet
from restow.rules.rulebook import Rulebook

_LAST_APPLIED = ("metadata", "annotations", LAST_APPLIED)


@dataclass
class Reshaped:
    before: Json  # all of it, under the version whose shape it has
    after: Json  # as it is to be stored, under the target version and with its new owners
    findings: list[Finding] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    writers: set[str] = field(default_factory=set)  # the managers of the values in the old shape
    clients: set[str] = field(default_factory=set)  # others, whose version has no place for a moved value

    @property
    def by_rules(self) -> bool:
        """Tells whether the object fares otherwise than it would without rules."""
        return bool(self.changes) or any(item.reason == Reason.LEFT_BY_RULES for item in self.findings)


class Reshaper:
    """Serves one CRD. It raises BadInput if the rules do not fit."""

    def __init__(self, rules: RuleSet, present: Crd, release: Crd, target: str, allow_loss: tuple[Path, ...]):
        self.target, self.release = target, release
        self._allow_loss = allow_loss
        self._stored = present.stored
        present = taken_down(present)
        self._schemas = {name: crd.schema(name) for crd in (present, release) for name in crd.versions}
        self._schema = self._schemas[target]
        self._sources = ranked([*self._schemas.keys() & {rules.hub, *rules.versions} - {target}])
        self._transfer = Transfer(rules, release, present)
        every = [rule for own in rules.versions.values() for rule in own]
        self._ends = [path for rule in every for path in (*rule.sources, *rule.targets)]
        self._roots = {f"f:{path[0]}" for rule in every for path in rule.paths}
        # A place that rules both read and write holds a value of either version, and only its owner tells.
        moving = [rule for rule in every if rule.sources and rule.targets]
        read = [path for rule in moving for path in rule.sources]
        written = [path for rule in moving for path in rule.targets]
        self.shared = {min(a, b, key=len) for a in read for b in written if _overlap(a, b)}

    @classmethod
    def of(
        cls, book: Rulebook | None, present: Crd, release: Crd, allow_loss: tuple[Path, ...]
    ) -> "Reshaper | None":
        """Returns None if the rules have nothing to convert between, or the release's webhook does that."""
        rules = book.by_kind.get((release.group, release.kind)) if book else None
        if not (book and rules) or release.webhook:
            return None
        target, known = book.target(present, release), {rules.hub, *rules.versions}
        if target not in known or not known & {*present.versions, *release.versions} - {target}:
            return None
        return cls(rules, present, release, target, allow_loss)

    def reshape(self, views: Mapping[str, Json]) -> Reshaped | None:
        """Takes the object through each version that it may be stored in. None means it needs nothing."""
        obj = functools.reduce(_joined, views.values())
        entries = given_back(entries_of(obj), [])
        # A run that ended between an object's writes has left entries of restow's own.
        ours = [entry for entry in entries_of(obj) if owns_fields([entry])]
        unwritten = [entry for entry in ours if version_of(entry) != self.target]
        labels = {version_of(item) for item in entries + unwritten if self._roots & fields_of(item).keys()}
        source = min(self._sources, key=lambda name: (name not in labels, name not in self._stored))
        before = obj | {"apiVersion": self.release.api_version(source)}
        after = obj | {"apiVersion": self.release.api_version(self.target)}
        if labels == {self.target} and self._is_in_shape(obj):
            return Reshaped(before, with_entries(after, entries)) if ours else None

        owners = self._with_claims(entries, obj)
        result = self._converted(before, source, owners, self._with_claims(unwritten, obj))
        if isinstance(result, Finding):
            return Reshaped(before, after, [result])
        after = as_stored(as_stored(result.obj, self._schema), self._schemas[self.release.storage])
        changes = [change for change in result.changes if _took_effect(change, obj, after)]
        earlier = self._moved_earlier(before, source, owners)
        findings = [*self._losses(before, source, result, after)]
        findings += self._erased_earlier(obj, entries, earlier)
        if blocks(findings):
            return Reshaped(before, after, findings, changes)
        if not (changes or findings or ours or earlier):
            return None

        moves = earlier | Transferred(after, changes, []).moves
        added = [path for change in changes if not change.sources for path in change.targets]
        after = with_entries(after, moved_entries(owners, moves, added, after, self._schema))
        writers = {
            manager_of(entry)
            for entry, claims in owners
            if version_of(entry) != self.target or any(touch(claims, path) for path in moves)
            if not entry.get("subresource") and any(touch(claims, path[:1]) for path in (*moves, *added))
        }
        clients = {manager_of(entry) for entry in entries if self._would_erase(entry, moves)}
        return Reshaped(before, self._with_last_applied(after), findings, changes, writers, clients - writers)

    def _with_claims(self, entries: list[Json], obj: Json) -> Owners:
        return [
            (item, claims_of(item, obj, self._schemas.get(version_of(item), ANYTHING))) for item in entries
        ]

    def _would_erase(self, entry: Json, moves: Mapping[Path, list[Path]]) -> bool:
        """Tells whether a manager writes through a version that has no place for a moved value."""
        version = version_of(entry)
        if version not in self.release.served or manager_of(entry).startswith("kubectl"):
            return False  # kubectl follows the preferred version
        return any(self._schemas[version].at(path) is None for paths in moves.values() for path in paths)

    def _is_in_shape(self, obj: Json) -> bool:
        return fits(obj, self._schema) and not any(violations(obj, ANYTHING, self._schema))

    def _converted(self, obj: Json, source: str, owners: Owners, unwritten: Owners) -> Transferred | Finding:
        """Applies the rules. They know only the old shape, so values in the new one are carried past them."""
        old = self._schemas[source]

        def is_new(path: Path) -> bool | None:
            """Tells whether a value has the new shape, if its type or its owners show that."""
            if not _has_place(obj, path, old) or not _has_place(obj, path, self._schema):
                return _has_place(obj, path, self._schema)
            if any(touch(claims, path) for _, claims in unwritten):
                return False
            labels = {version_of(entry) == self.target for entry, _ in nearest(owners, path)}
            return labels.pop() if len(labels) == 1 else None

        hidden, carried = Draft(obj), list[Path]()
        for pattern in self.shared:
            for path in (bound(pattern, element) for element in elements(obj, pattern)):
                new = value_at(obj, path) is not ABSENT and is_new(path)
                if new is None:
                    return Finding(Reason.LEFT_BY_RULES, path, cause=Cause.SHAPE_UNKNOWN)
                if new:
                    hidden.remove(path)
                    carried.append(path)
        result = self._transfer.apply(hidden.value, self.target, live=True)
        if isinstance(result, Refusal):
            advice = result.fact.particulars.get("advice", "")
            cause = Cause.RULE_REFUSES if advice else Cause.NO_ITEM
            return Finding(Reason.LEFT_BY_RULES, result.path, advice.strip().rstrip("."), cause)

        # The rules call a value lost that stands where they would put one. It may have the new shape.
        read = [path for item in result.changes if item.rule.action != "within" for path in item.sources]
        lost = []
        for path in result.lost:
            at_an_end = any(covers(end, path) or covers(path, end[: len(path)]) for end in self._ends)
            unread = at_an_end and not any(covers(other, path) for other in read)
            free = value_at(result.obj, path) is ABSENT or is_new(path)
            if unread and free and _has_place(obj, path, self._schema):
                carried.append(path)
            else:
                lost.append(path)

        # Where both shapes have a value, a client has written the old one since the move.
        chosen = [item for item in result.changes if not all(is_default(obj, x, old) for x in item.sources)]
        draft = Draft(result.obj)
        for path in carried:
            overtaken = any(covers(other, path) for item in chosen for other in item.targets)
            if not overtaken and not draft.put(path, value_at(obj, path)):
                lost.append(path)
        return Transferred(draft.value, result.changes, lost)

    def _losses(self, before: Json, source: str, result: Transferred, after: Json) -> Iterator[Finding]:
        old = self._schemas[source]
        for path in result.lost:
            without = Draft(before)
            without.remove(path)
            found = judge(before, without.value, old, self._allow_loss) or [self._loss(path)]
            # Where the old version stays stored, its defaults come back.
            yield from (item for item in found if value_at(after, path) != value_at(before, path))
        moved = [path for change in result.changes if change.sources for path in change.targets]
        for item in differences(content(prune(result.obj, self._schema)), content(after)):
            if item.kind == "dropped" and any(_overlap(path, item.path) for path in moved):
                yield Finding(Reason.LEFT_BY_RULES, item.path, self.release.storage, Cause.NO_PLACE)
        preferred = preferred_version(self.release)
        if preferred and preferred != self.target and result.changes:
            yield from map(self._loss, erased(self.release, after, preferred))

    def _loss(self, path: Path) -> Finding:
        return Finding(loss_at(path, self._allow_loss), path)

    def _moved_earlier(self, obj: Json, source: str, owners: Owners) -> dict[Path, list[Path]]:
        """Finds what a webhook has moved on storing the object, while its owners still claim the old path."""
        old = (path for entry, claims in owners if version_of(entry) != self.target for path in claims)
        if all(holds(obj, path) for path in old):
            return {}
        back = self._transfer.apply(obj | {"apiVersion": self.release.api_version(self.target)}, source)
        forth = self._transfer.apply(back.obj, self.target) if isinstance(back, Transferred) else back
        moves = forth.moves if isinstance(forth, Transferred) else {}
        return {path: targets for path, targets in moves.items() if targets and not holds(obj, path)}

    def _erased_earlier(self, obj: Json, entries: list[Json], moved: Iterable[Path]) -> Iterator[Finding]:
        """Finds the values that a client's write has pruned already, by the claims that they left."""
        for entry in (entry for entry in entries if version_of(entry) in self._sources):
            for path in claims_beyond(fields_of(entry), self._schema):
                explained = allowed(self._allow_loss, path) or any(covers(path, item) for item in moved)
                if not holds(obj, path) and not explained:
                    yield Finding(Reason.LOST_TO_ANOTHER_WRITER, path)

    def _with_last_applied(self, obj: Json) -> Json:
        """Converts kubectl's record too, since a client-side apply removes only the fields that it has."""
        with contextlib.suppress(ValueError):
            record = decode(dig(obj, *_LAST_APPLIED) or "null")
            if isinstance(dig(record, "metadata"), dict) and isinstance(record.get("apiVersion"), str):
                result = self._transfer.apply(record, self.target)
                if isinstance(result, Transferred) and result.obj is not record:
                    draft = Draft(obj)
                    draft.put(_LAST_APPLIED, encode(result.obj, sort_keys=True).decode() + "\n")
                    return draft.value
        return obj


def _joined(first: Any, second: Any) -> Any:
    """Joins two views of a value, each of which hides what only the other version has."""
    if isinstance(first, dict) and isinstance(second, dict):
        return second | {key: _joined(item, second.get(key)) for key, item in first.items()}
    if isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        return [*map(_joined, first, second)]
    return first


def _overlap(first: Path, second: Path) -> bool:
    return covers(first, second) or covers(second, first)


def _has_place(obj: Json, path: Path, schema: Schema) -> bool:
    node = schema.at(path)
    return node is not None and fits(value_at(obj, path), node)


def _took_effect(change: Change, before: Json, after: Json) -> bool:
    ends = (*change.sources, *change.targets)
    return any(not same(dig(before, *path), dig(after, *path)) for path in ends)
