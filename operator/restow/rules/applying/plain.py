"""Gives an object the other version's shape by the plain rules, in two steps.

First every field that no rule reads carries over under its own name. Then each rule reads the original and
writes into that result. Parts in which the versions do not differ are not visited, and stay shared.

A webhook does this on every read. So the usual rule, which stays within one mapping, acts already while
that mapping is carried over. It then follows no path, which makes a review three times as fast.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from restow.model.paths import Path, Step, Wildcard, covers
from restow.model.schema.tree import ANYTHING, UNSPECIFIED, Schema, prune
from restow.model.values import ABSENT, Json, same, value_at
from restow.rules.applying.actions import ACTIONS, Convert, Site, Unfit, unchanged, unfit
from restow.rules.places import Draft, bound, destination, elements
from restow.rules.rule import Change, Rule
from restow.rules.scalars import holds, holds_all, types_of


@dataclass(frozen=True)
class _Reach:
    """These are the paths that rules read and write below a node of the source and one of the target."""

    read: frozenset[Path] = frozenset()
    written: frozenset[Path] = frozenset()
    at: Path | None = None  # the path of both nodes, unless a rule has led to them

    def below(self, source: Path, target: Path, at: Path | None = None) -> _Reach:
        def inside(paths: frozenset[Path], top: Path) -> frozenset[Path]:
            return frozenset(path[len(top) :] for path in paths if path[: len(top)] == top and path != top)

        return _Reach(inside(self.read, source), inside(self.written, target), at)


class PlainRules:
    """This compiles rules for two schemas. It ignores their conditions."""

    def __init__(self, source: Schema, target: Schema, rules: Sequence[Rule]) -> None:
        self.source, self.target, self.rules = source, target, rules
        self.paired: set[Schema] = {ANYTHING, UNSPECIFIED}  # mappings that have a counterpart in the source
        self.parents = {  # of what rules write
            target.at(path[:depth]) or ANYTHING
            for rule in rules
            for path in rule.targets
            for depth in range(1, len(path))
        }
        acting = [rule for rule in rules if not (_stays_put(rule) and _is_undisturbed(rule, rules))]
        # Other rules may write inside what moves whole, so that comes first.
        acting.sort(key=lambda rule: (not rule.moves_whole, len(rule.targets[0])))
        self._reach = _Reach(
            read=frozenset(path for rule in acting for path in rule.sources),
            written=frozenset(path for rule in acting for path in rule.targets),
            at=(),
        )
        self._writers = [_Writer(rule, self._action(rule), self._enclosure(rule)) for rule in acting]
        self._by_home: dict[Path | None, list[_Writer]] = {}
        for writer in self._writers:
            self._by_home.setdefault(_home(writer.rule, rules), []).append(writer)

    def carrier(self) -> Convert:
        """Compiles the first step."""
        return self._value(self.source, self.target, self._reach)

    def write(
        self, obj: Any, draft: Draft, within: Path, unfits: list[Unfit], log: list[Change] | None
    ) -> None:
        """Takes the second step, in one list item or map value, or else everywhere.

        Only here are paths known, so for a log the rules that have acted in their home act again.
        """
        for writer in self._by_home.get(None, ()) if log is None else self._writers:
            for inner in elements(obj, bound(writer.rule.sources[0], within)):
                change = writer.write(obj, draft, within + inner, unfits)
                if change and log is not None:
                    log.append(change)

    def _enclosure(self, rule: Rule) -> Path:
        """Finds the mapping around the parts of a text with a filler. Even empty, it stands for the text."""
        if "filler" not in rule.options:
            return ()
        (text,), parts = sorted((rule.sources, rule.targets), key=len)
        parent, joins = parts[0][:-1], rule.action == "join"
        # It does not if it holds the text too, under its own name or under that of the other version.
        moves = [other if joins else other.inverse() for other in self.rules if other.moves_whole]
        renamed = destination(parent, moves, self.target if joins else self.source) or parent
        holds_text = covers(parent, text[:-1]) or covers(renamed, text[:-1])
        return parent if all(part[:-1] == parent for part in parts) and not holds_text else ()

    def _action(self, rule: Rule) -> Convert:
        old = self.source.at(rule.sources[0]) or ANYTHING
        new = [self.target.at(path) or ANYTHING for path in rule.targets]
        if not rule.moves_whole and (make := ACTIONS[rule.action].make):
            return make(Site(rule, old, new, self._carrier_in_action))
        return self._value(old, new[0], self._reach.below(rule.sources[0], rule.targets[0]))

    def _carrier_in_action(self, old: Schema, new: Schema) -> Convert:
        """Within an action there is no path by which to name a field that is left out, so it is counted."""
        carry = self._value(old, new, _Reach())

        def convert(value: Any, unfits: list[Unfit]) -> Any:
            carried = carry(value, unfits)
            if carried is not value and not same(carried, value):
                unfit(value, unfits)
            return carried

        return unchanged if carry is unchanged else convert

    def _value(self, source: Schema, target: Schema, reach: _Reach) -> Convert:
        """Compiles what carries a value of any type from one node to the other."""
        if target is ANYTHING and not (reach.read or reach.written):
            return unchanged
        if target is UNSPECIFIED:
            return unchanged if source is UNSPECIFIED else lambda value, _: prune(value, UNSPECIFIED)
        shared = types_of(source) & types_of(target)
        mapping: Convert = self._mapping(source, target, reach) if dict in shared else unchanged
        item: Convert = unchanged
        if list in shared:
            item = self._child(source, target, Wildcard.ITEM, reach) or unfit
        if item is unchanged and (mapping is not unchanged or holds_all(source, target)):
            return mapping
        fits = holds(target)

        def convert(value: Any, unfits: list[Unfit]) -> Any:
            if type(value) is dict and dict in shared:
                return mapping(value, unfits)
            if type(value) is list and item is not unchanged:
                return [item(each, unfits) for each in value]
            return value if fits(value) else unfit(value, unfits)

        return convert

    def _mapping(self, source: Schema, target: Schema, reach: _Reach) -> Convert:
        self.paired.add(target)
        keys = {*source.properties, *target.properties, *(path[0] for path in reach.read | reach.written)}
        named = {key: self._child(source, target, key, reach) for key in keys if type(key) is str}
        other = (self._child(source, target, Wildcard.KEY, reach) or unfit) if target.others else None
        at_home = [] if reach.at is None else self._by_home.get(reach.at, [])
        normalises = target.embedded and not source.embedded
        alike = all(carry is unchanged for key, carry in named.items() if source.child(key))
        if alike and (other is unchanged or not source.others) and not (normalises or at_home):
            return unchanged
        fits = holds(target)
        moves = [(each.old_keys[0], each.new_keys[0], each.convert) for each in at_home if not each.in_parts]
        exchanges = [each.exchange for each in at_home if each.in_parts]

        def convert(value: Any, unfits: list[Unfit]) -> Any:
            if type(value) is not dict:
                return value if fits(value) else unfit(value, unfits)
            result = {}
            for key, item in value.items():
                if (carry := named.get(key, other)) is unchanged:
                    result[key] = item
                elif carry:
                    result[key] = carry(item, unfits)
            for old, new, action in moves:
                if old in value:
                    result[new] = value[old] if action is unchanged else action(value[old], unfits)
            for exchange in exchanges:
                exchange(value, result, unfits)
            return prune(result, target) if normalises else result

        return convert

    def _child(self, source: Schema, target: Schema, step: Step, reach: _Reach) -> Convert | None:
        """Returns None if the value at this step does not carry over."""
        # Embedded metadata is kept whatever its declared schema says.
        old = ANYTHING if source.embedded and step == "metadata" else source.child(step)
        new = ANYTHING if target.embedded and step == "metadata" else target.child(step)
        if new is None or (step,) in reach.read:
            return None
        below = reach.below((step,), (step,), None if reach.at is None else (*reach.at, step))
        # A field that rules only write carries over too, for objects in which they find nothing to write.
        if (step,) in reach.written and (below.read or not (old and types_of(old) & types_of(new))):
            return None
        return self._value(old, new, below) if old else unchanged


class _Writer:
    """This is one rule with its compiled action."""

    def __init__(self, rule: Rule, convert: Convert, enclosure: Path) -> None:
        self.rule, self.convert, self._enclosure = rule, convert, enclosure
        self.in_parts = not rule.moves_whole and ACTIONS[rule.action].in_parts
        self.old_keys = [str(path[-1]) for path in rule.sources]
        self.new_keys = [str(path[-1]) for path in rule.targets]

    def exchange(self, mapping: Json, result: Json, unfits: list[Unfit]) -> None:
        """Acts in parts, within its home."""
        if not mapping.keys().isdisjoint(self.old_keys):
            parts = self.convert([mapping.get(key, ABSENT) for key in self.old_keys], unfits)
            for key, part in zip(self.new_keys, parts, strict=True):
                if part is not ABSENT:
                    result[key] = part

    def write(self, obj: Any, draft: Draft, element: Path, unfits: list[Unfit]) -> Change | None:
        """Acts in one of `elements`. Returns None if there is nothing to read."""
        rule, before, enclosure = self.rule, len(unfits), bound(self._enclosure, element)
        sources = [bound(path, element) for path in rule.sources]
        given = [value_at(obj, path) for path in sources]
        found = tuple(path for path, value in zip(sources, given, strict=True) if value is not ABSENT)
        if not found and not (enclosure and rule.action == "join" and type(value_at(obj, enclosure)) is dict):
            return None
        if enclosure and rule.action == "split" and type(value_at(draft.value, enclosure)) is not dict:
            draft.put(enclosure, {})
        results = self.convert(given, unfits) if self.in_parts else [self.convert(given[0], unfits)]
        filled = []
        for target, result in zip(rule.targets, results, strict=True):
            path = bound(target, element)
            if result is not ABSENT and draft.put(path, result) and type(result) is not Unfit:
                filled.append(path)
        is_partial = len(unfits) > before and not rule.moves_whole
        return Change(rule, found, tuple(filled), lossy=is_partial or not filled)


def _home(rule: Rule, rules: Sequence[Rule]) -> Path | None:
    """Returns the mapping that has all the rule's fields in both versions, if there is one."""
    paths = rule.sources + rule.targets
    home = paths[0][:-1]
    together = all(path[:-1] == home and type(path[-1]) is str for path in paths)
    # A map's value is no home, as another rule may name one of the map's keys.
    return home if together and Wildcard.KEY not in home and _is_undisturbed(rule, rules) else None


def _stays_put(rule: Rule) -> bool:
    """A list or a map that keeps its place needs no rule: it carries over by its name."""
    return rule.action == "within" and rule.sources == rule.targets


def _is_undisturbed(rule: Rule, rules: Sequence[Rule]) -> bool:
    """Says whether the mappings above a rule's fields simply carry over."""
    above = {path[:depth] for path in rule.sources + rule.targets for depth in range(len(path))}
    return all(above.isdisjoint(other.sources + other.targets) for other in rules if not _stays_put(other))
