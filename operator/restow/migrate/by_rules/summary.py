"""Sums up what rules did to one CRD's objects, or would do, in a size that does not grow with them."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from restow.migrate.by_rules.reshaping import Reshaped
from restow.model.facts import Fact, Notice, repeated, restow
from restow.model.installers import Installer, installer_of
from restow.model.outcome import Outcome
from restow.model.paths import Path, Wildcard, generalise
from restow.model.reasons import Reason
from restow.rules.rule import Change
from restow.rules.rulebook import Rulebook

_MOST_WRITERS = 20


@dataclass(frozen=True)
class Move:
    action: str
    sources: tuple[Path, ...]
    targets: tuple[Path, ...]


@dataclass
class Moves:
    target: str
    book: Rulebook | None
    objects: int = 0  # that the rules change
    stands_in: bool = False  # for a dead webhook, which hides the objects until it is gone
    unfinished: int = 0  # objects whose fields a killed run has yet to give back
    counts: Counter[Move] = field(default_factory=Counter)  # of objects
    writers: list[Installer | Fact] = field(default_factory=list)  # of the old shape
    clients: set[str] = field(default_factory=set)  # whose next write would erase a moved value

    def record(self, reshaped: Reshaped) -> None:
        self.objects += bool(reshaped.changes)
        self.counts.update({*map(_move, reshaped.changes)})
        if len(self.clients) < _MOST_WRITERS:
            self.clients |= reshaped.clients
        if reshaped.writers and len(self.writers) < _MOST_WRITERS:
            installer = installer_of(reshaped.before["metadata"])
            managers = [Fact("live.manager", name=name) for name in reshaped.writers]
            found: Sequence[Installer | Fact] = [installer] if installer else managers
            self.writers += (writer for writer in found if writer not in self.writers)

    def warnings(self) -> list[Notice]:
        files = self.book.files if self.book else ()
        rules = repeated("--rules", map(os.path.abspath, files))  # the command is run in another folder
        convert = restow("convert", ".", "--to", self.target, *rules, "--write")
        fact = Fact("live.writes-back", writers=tuple(self.writers), target=self.target)
        return [Notice(Reason.WRITES_OLD_SHAPE, fact, remedies=(convert,))] if self.writers else []

    def erasers(self) -> Notice:
        fact = Fact("live.clients-erase", managers=tuple(sorted(self.clients)), target=self.target)
        return Notice(Reason.VERSION_IN_USE, fact)

    def unending(self) -> Fact:
        return Fact("live.keeps-writing", writers=tuple(self.writers))


def _move(change: Change) -> Move:
    rule = change.rule
    return Move(rule.action, _general(change.sources, rule.sources), _general(change.targets, rule.targets))


def _general(paths: tuple[Path, ...], patterns: tuple[Path, ...]) -> tuple[Path, ...]:
    """Returns the paths for any item. The keys of a map may be without end, so the rule's stand for them."""
    through_a_map = any(Wildcard.KEY in pattern for pattern in patterns)
    return patterns if paths and through_a_map else tuple(dict.fromkeys(map(generalise, paths)))


@dataclass(kw_only=True)
class Moved(Outcome):
    moves: Moves
