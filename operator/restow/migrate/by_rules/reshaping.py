"""Decides what the rules make of one live object, which may be in either shape or in a mix of both."""

import contextlib
import functools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from restow.engine.proof.losses import is_default, judge, loss_at
from restow.migrate.by_rules.owners import Claims, claims_of, moved_entries, nearest, touch
from restow.model.crd import Crd
from restow.model.findings import Cause, Finding, blocks
from restow.model.ordinary_writes import erased, preferred_version
from restow.model.ownership import entries_of, given_back, manager_of, owns_fields, version_of, with_entries
from restow.model.paths import Path, allowed, covers
from restow.model.reasons import Reason
from restow.model.scaffold import taken_down
from restow.model.schema.claims import claims_beyond, holds
from restow.model.schema.tree import ANYTHING, Schema, as_stored, fits, prune
from restow.model.schema.validation import violations
from restow.model.values import Json, content, decode, differences, dig, encode, same
from restow.model.versions import ranked
from restow.rules.actions import ABSENT
from restow.rules.lifting import lowered
from restow.rules.places import Draft, bound, elements, value_at
from restow.rules.rule import Change
from restow.rules.rulebook import Rulebook
from restow.rules.syntax import RuleSet
from restow.rules.transfer import Refusal, Transfer, Transferred

_LAST_APPLIED = ("metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration")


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
        """If not, it fares as it would without rules."""
        return bool(self.changes) or any(item.reason == Reason.LEFT_BY_RULES for item in self.findings)


class Reshaper:
    """For one CRD. It raises BadInput if the rules do not fit."""

    def __init__(self, rules: RuleSet, present: Crd, release: Crd, target: str, allow_loss: tuple[Path, ...]):
        self.target, self.release = target, release
        self._allow_loss = allow_loss
        self._stored = present.stored
        present = taken_down(present)
        self._schemas = {name: crd.schema(name) for crd in (present, release) for name in crd.versions}
        self._schema = self._schemas[target]
        self._sources = ranked([*self._schemas.keys() & {rules.hub, *rules.versions} - {target}])
        self._transfer = Transfer(rules, release, present)
        # A place that rules both read and write holds a value of either version, and only its owner tells.
        moving = [rule for own in rules.versions.values() for rule in own]
        sources, targets = (
            [
                lowered(path)
                for rule in moving
                if rule.sources and rule.targets
                for path in getattr(rule, side)
            ]
            for side in ("sources", "targets")
        )
        self.shared = {min(a, b, key=len) for a in sources for b in targets if covers(a, b) or covers(b, a)}
        self._ends = [lowered(path) for rule in moving for path in (*rule.sources, *rule.targets)]
        self._roots = {f"f:{lowered(path)[0]}" for rule in moving for path in rule.paths}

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
        """Takes the object through each version that it may be stored in. None if it needs nothing."""
        obj = functools.reduce(_joined, views.values())
        entries = given_back(entries_of(obj), [])
        labels = {version_of(item) for item in entries if self._roots & (item.get("fieldsV1") or {}).keys()}
        unfinished = owns_fields(entries_of(obj))  # a run was killed between an object's writes
        source = min(self._sources, key=lambda name: (name not in labels, name not in self._stored))
        before = obj | {"apiVersion": self.release.api_version(source)}
        after = obj | {"apiVersion": self.release.api_version(self.target)}
        if labels == {self.target} and self._is_in_shape(obj):
            return Reshaped(before, with_entries(after, entries)) if unfinished else None
        owners = [
            (item, claims_of(item, obj, self._schemas.get(version_of(item), ANYTHING))) for item in entries
        ]
        result = self._converted(before, source, owners)
        if isinstance(result, Finding):
            return Reshaped(before, after, [result])
        after = self._as_stored(result.obj)
        changes = [change for change in result.changes if _took_effect(change, obj, after)]
        earlier = self._moved_earlier(before, source, owners)
        findings = [
            *self._losses(before, source, result, after),
            *self._erased_earlier(obj, entries, earlier),
        ]
        if blocks(findings) or not (changes or findings or unfinished or earlier):
            return Reshaped(before, after, findings, changes) if findings else None
        moves = earlier | Transferred(after, changes, []).moves
        added = [path for change in changes if not change.sources for path in change.targets]
        after = with_entries(after, moved_entries(owners, moves, added, after, self._schema))
        writers = {
            manager_of(entry)
            for entry, claims in owners
            if version_of(entry) != self.target or any(touch(claims, path) for path in moves)
            if not entry.get("subresource") and any(touch(claims, path[:1]) for path in (*moves, *added))
        }
        clients = {
            manager_of(entry)
            for entry in entries
            if not manager_of(entry).startswith("kubectl")  # which follows the preferred version
            and self._erases(version_of(entry), moves)
        }
        return Reshaped(before, self._with_last_applied(after), findings, changes, writers, clients - writers)

    def _erases(self, version: str, moves: Mapping[Path, list[Path]]) -> bool:
        if version not in self.release.served:
            return False
        return any(self._schemas[version].at(path) is None for paths in moves.values() for path in paths)

    def _is_in_shape(self, obj: Json) -> bool:
        return fits(obj, self._schema) and not any(violations(obj, ANYTHING, self._schema))

    def _as_stored(self, obj: Json) -> Json:
        return as_stored(as_stored(obj, self._schema), self._schemas[self.release.storage])

    def _converted(self, obj: Json, source: str, owners: list[tuple[Json, Claims]]) -> Transferred | Finding:
        """Rules know only the old shape, so the values that are in the new one are carried past them."""
        old, hidden, kept = self._schemas[source], Draft(obj), list[Path]()

        def is_new(path: Path) -> bool | None:
            if not _has_place(obj, path, old) or not _has_place(obj, path, self._schema):
                return _has_place(obj, path, self._schema)
            labels = {version_of(entry) == self.target for entry, _ in nearest(owners, path)}
            return labels.pop() if len(labels) == 1 else None

        for pattern in self.shared:
            for path in (bound(pattern, element) for element in elements(obj, pattern)):
                if value_at(obj, path) is not ABSENT and (new := is_new(path)) is not False:
                    if new is None:
                        return Finding(Reason.LEFT_BY_RULES, path, cause=Cause.SHAPE_UNKNOWN)
                    hidden.remove(path)
                    kept.append(path)
        result = self._transfer.apply(hidden.value, self.target)
        if isinstance(result, Refusal):
            advice = result.fact.particulars.get("advice", "")
            cause = Cause.RULE_REFUSES if advice else Cause.NO_ITEM
            return Finding(Reason.LEFT_BY_RULES, result.path, advice.strip().rstrip("."), cause)
        read = [
            path for change in result.changes for path in change.sources if change.rule.action != "within"
        ]
        newer = [
            path
            for path in result.lost
            if any(covers(end, path) or covers(path, end[: len(path)]) for end in self._ends)
            and not any(covers(other, path) for other in read)
            and _has_place(obj, path, self._schema)
            and (value_at(result.obj, path) is ABSENT or is_new(path))
        ]
        # Where both shapes have a value, a client has written the old one since the move.
        written = [
            path
            for change in result.changes
            if not all(is_default(obj, item, old) for item in change.sources)
            for path in change.targets
        ]
        draft, lost = Draft(result.obj), [path for path in result.lost if path not in newer]
        for path in (*kept, *newer):
            overtaken = any(covers(other, path) for other in written)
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
            if item.kind == "dropped" and any(covers(a, item.path) or covers(item.path, a) for a in moved):
                yield Finding(Reason.LEFT_BY_RULES, item.path, self.release.storage, Cause.NO_PLACE)
        if (preferred := preferred_version(self.release)) not in (None, self.target) and result.changes:
            yield from map(self._loss, erased(self.release, after, str(preferred)))

    def _loss(self, path: Path) -> Finding:
        return Finding(loss_at(path, self._allow_loss), path)

    def _moved_earlier(
        self, obj: Json, source: str, owners: list[tuple[Json, Claims]]
    ) -> dict[Path, list[Path]]:
        """Finds what a webhook has moved on storing the object, while its owners still claim the old path."""
        old = (path for entry, claims in owners if version_of(entry) != self.target for path in claims)
        if all(holds(obj, path) for path in old):
            return {}
        back = self._transfer.apply(obj | {"apiVersion": self.release.api_version(self.target)}, source)
        forth = self._transfer.apply(back.obj, self.target) if isinstance(back, Transferred) else back
        moves = forth.moves if isinstance(forth, Transferred) else {}
        return {path: targets for path, targets in moves.items() if targets and not holds(obj, path)}

    def _erased_earlier(self, obj: Json, entries: list[Json], moved: Iterable[Path]) -> Iterator[Finding]:
        """A value that a version prunes leaves its claim behind."""
        for entry in (entry for entry in entries if version_of(entry) in self._sources):
            for path in claims_beyond(entry.get("fieldsV1") or {}, self._schema):
                explained = allowed(self._allow_loss, path) or any(covers(path, item) for item in moved)
                if not holds(obj, path) and not explained:
                    yield Finding(Reason.LOST_TO_ANOTHER_WRITER, path)

    def _with_last_applied(self, obj: Json) -> Json:
        """A client-side apply removes only the fields that its own record has."""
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
    """Each version hides what only the other has."""
    if isinstance(first, dict) and isinstance(second, dict):
        return second | {key: _joined(item, second.get(key)) for key, item in first.items()}
    if isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        return [*map(_joined, first, second)]
    return first


def _has_place(obj: Json, path: Path, schema: Schema) -> bool:
    node = schema.at(path)
    return node is not None and fits(value_at(obj, path), node)


def _took_effect(change: Change, before: Json, after: Json) -> bool:
    ends = (*change.sources, *change.targets)
    return any(not same(dig(before, *path), dig(after, *path)) for path in ends)
