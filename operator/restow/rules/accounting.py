"""Works out what became of each value of an object that is converted for good: moved, dropped or lost."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

from restow.model.facts import Fact
from restow.model.paths import Path
from restow.model.values import ABSENT, Json, children, differences, same, value_at
from restow.rules.lifting import lowered
from restow.rules.rule import Change


@dataclass(frozen=True)
class Refusal:
    """The rules leave an object to a person. The fact holds none of the object's values."""

    fact: Fact
    path: Path = ()


@dataclass(frozen=True)
class Transferred:
    obj: Json  # it shares unchanged parts with the original
    changes: list[Change]  # sources are paths of the original, and targets paths of `obj`
    lost: list[Path]  # values of the original that `obj` lacks, and that no rule drops on purpose

    @property
    def moves(self) -> dict[Path, list[Path]]:
        """This says where the value at each old path went: nowhere, if it was dropped or lost."""
        moves: dict[Path, list[Path]] = {path: [] for path in self.lost}
        for change in self.changes:
            for source in change.sources:
                moves.setdefault(source, []).extend(change.targets)
        return moves


def refusal_in(log: Sequence[Change]) -> Refusal | None:
    """Finds the first reason to refuse. A lookup's comes first, as it may be why a condition holds."""
    for change in log:
        rule = change.rule
        if rule.action == "lookup" and change.lossy and not rule.backward:
            kind = "rules.no-item" if len(change.sources) == 1 else "rules.too-many-copies"
            path = lowered(change.sources[0])
            return Refusal(Fact(kind, path=path, among=rule.among, key=rule.options["key"]), path)
    for change in log:
        if change.rule.action == "refuse":
            path = lowered(change.sources[0])
            return Refusal(Fact("rules.refused", path=path, advice=change.rule.options["advice"]), path)
    return None


def account(
    obj: Json, converted: Json, log: list[Change], way_back: Callable[[], Json], *, live: bool
) -> tuple[list[Change], list[Path]]:
    """Returns the changes that took effect on one leg, and the paths of the values that were lost."""

    def is_value(path: Path) -> bool:
        """A null that an API server has stored is a value. In a manifest it only stands for none."""
        return live or value_at(obj, path) is not None

    changes = _in_force([change for change in log if not change.rule.is_one_way])
    drops = {change.sources[0]: change.rule for change in log if change.rule.action == "drop"}
    drops = {path: rule for path, rule in drops.items() if value_at(obj, path) is not ABSENT}
    taken = {path for change in changes if not change.lossy for path in change.sources}
    # What a rule could not convert is lost, even if another would drop it: a default might take its place.
    failed = [path for change in changes if change.lossy for path in change.sources if path not in taken]
    missed = list(filter(is_value, failed))
    changes = [change for change in changes if change.targets and not _is_trivial(change, obj, converted)]
    for top, path in _left_out(obj, converted, changes, {*taken, *failed}, drops):
        if not is_value(path):
            continue
        if dropped := next((above for above in _between(top, path) if above in drops), None):
            changes.append(Change(drops[dropped], (path,), ()))
        else:
            missed.append(path)
    # The way back may give a part of a list, or imply a value: a constant, or a condition's field.
    returned = way_back() if missed else obj
    partly_converted, lost = set(failed), []
    for path in dict.fromkeys(missed):
        if gone := _gone(value_at(obj, path), value_at(returned, path), path):
            lost += gone if path in partly_converted else [path]
    return changes, lost


def _in_force(log: list[Change]) -> list[Change]:
    """Leaves out what a later rule has undone, by taking the same source or writing the same target."""
    read: set[Path] = set()
    written: set[Path] = set()
    standing = []
    for change in reversed(log):
        rule = change.rule
        if written.isdisjoint(change.targets) and (rule.is_overlay or read.isdisjoint(change.sources)):
            standing.append(change)
            written.update(change.targets)
            if rule.conditions and not rule.fills:
                read.update(change.sources)
    return standing[::-1]


def _is_trivial(change: Change, obj: Json, converted: Json) -> bool:
    in_place = change.sources == change.targets
    return in_place and all(same(value_at(obj, path), value_at(converted, path)) for path in change.sources)


def _left_out(
    obj: Json, converted: Json, changes: list[Change], read: Set[Path], drops: Iterable[Path]
) -> Iterator[tuple[Path, Path]]:
    """Compares all that moved whole with what it became. Yields its path, and that of each value left out."""
    whole = [change for change in changes if change.rule.moves_whole or change.rule.action == "lookup"]
    above = {path[:depth] for path in (*read, *drops) for depth in range(len(path))}
    for top, target in [((), ()), *((change.sources[0], change.targets[0]) for change in whole)]:
        pending = _gone(value_at(obj, top), value_at(converted, target), top)[::-1]
        while pending:
            path = pending.pop()
            if not read.isdisjoint(_between(top, path)):
                continue
            value = value_at(obj, path)
            if path in above and value is not None:  # rules name a part of it, so each part has its own fate
                pending += reversed([(*path, step) for step, _ in children(value)])
            else:
                yield top, path


def _between(top: Path, path: Path) -> list[Path]:
    """Returns the paths below `top` that lead to `path`, and that itself."""
    return [path[:depth] for depth in range(len(top) + 1, len(path) + 1)]


def _gone(before: Any, after: Any, path: Path) -> list[Path]:
    return [difference.path for difference in differences(before, after, path) if difference.kind != "added"]


def joined(first: Transferred, second: Transferred) -> Transferred:
    """Puts the two legs of a way through the hub in the terms of its two ends."""
    heirs = second.moves
    origins = {target: change.sources for change in first.changes for target in change.targets}
    changes = [replace(change, targets=_followed(change.targets, heirs)) for change in first.changes]
    changes += [
        replace(change, sources=_followed(change.sources, origins))
        for change in second.changes
        if origins.keys().isdisjoint(change.sources)
    ]
    changes = [change for change in changes if change.sources or change.targets]
    return Transferred(second.obj, changes, [*first.lost, *_followed(second.lost, origins)])


def _followed(paths: Iterable[Path], moves: Mapping[Path, Sequence[Path]]) -> tuple[Path, ...]:
    """Returns where paths lead. Each goes with the innermost move that contains it, and otherwise stays."""
    found: list[Path] = []
    for path in paths:
        top = next((above for above in reversed(_between((), path)) if above in moves), ())
        found += [other + path[len(top) :] for other in moves.get(top, [()])]
    return tuple(dict.fromkeys(found))
