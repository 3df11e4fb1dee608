"""Checks that rules fit a CRD's schemas, and each other."""

import dataclasses
import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact
from restow.model.paths import Path, Wildcard, covers
from restow.model.schema.tree import ANYTHING, Schema, fits
from restow.model.schema.validation import violations
from restow.rules.applying.actions import ACTIONS
from restow.rules.lifting import TEXT, is_annotation
from restow.rules.places import destination
from restow.rules.rule import Rule, RuleSet, about, collections_in
from restow.rules.scalars import UNREADABLE, holds, parse_as, types_of


class _Side(NamedTuple):
    """This is the listed version or the hub, from its root or from the item that a lookup finds."""

    version: str
    root: Schema

    def field(self, path: Path) -> Schema:
        if is_annotation(path):
            return TEXT
        node = self.root
        for depth, step in enumerate(path):
            container = list if step is Wildcard.ITEM else dict
            child = node.child(step)
            if child is None or container not in types_of(node) or (step is Wildcard.KEY and node.properties):
                raise BadInput(
                    Fact("rules.no-field", version=self.version, path=path, depth=depth, parent=node)
                )
            node = child
        return node

    def require_type(self, path: Path, types: frozenset[type]) -> None:
        if not types & types_of(field := self.field(path)):
            raise BadInput(Fact("rules.wrong-type", path=path, type=field.type, version=self.version))

    def require_allowed(self, value: Any, field: Schema, written: Any) -> None:
        if not (holds(field)(value) and fits(value, field)):
            raise BadInput(Fact("rules.value-not-allowed", version=self.version, value=written))


def check_rules(rules: RuleSet, crd: Crd) -> tuple[dict[str, list[Rule]], list[BadInput]]:
    """Returns the usable rules of each version other than the hub, and what is wrong with the rest."""
    # Rules outlive a version that is removed, and must not then keep the webhook from starting.
    # A name is taken for a mistake only if the CRD has a version that it could have meant.
    unlisted = crd.versions.keys() - {rules.hub, *rules.versions}
    named = [rules.hub, *rules.versions] if unlisted else [rules.hub]
    errors = [
        BadInput(
            Fact("rules.no-version", place=rules.place, crd=crd.name, version=name, known=[*crd.versions])
        )
        for name in named
        if name not in crd.versions
    ]
    if rules.hub not in crd.versions:
        return {}, errors
    hub = _Side(rules.hub, crd.schema(rules.hub))
    spokes = [_Side(name, crd.schema(name)) for name in crd.versions if name != rules.hub]
    return {
        old.version: _usable(rules.versions.get(old.version, ()), old, hub, errors) for old in spokes
    }, errors


def _usable(rules: Iterable[Rule], old: _Side, new: _Side, errors: list[BadInput]) -> list[Rule]:
    """Returns the rules that fit, with those that they imply. `errors` gains the faults of the others."""
    accepted: list[Rule] = []
    # Overlays are judged against what the plain rules do.
    for written in sorted(rules, key=lambda rule: (rule.fills, rule.is_overlay)):
        try:
            with about(written.name):
                _require_fitting(written, old, new)
                rule = dataclasses.replace(written, values=_typed_values(written, old, new))
                joined = _joined(accepted, [*_implied_by(rule), rule])
                _require_footing(rule, [other for other in joined if not other.is_overlay], new)
        except BadInput as error:
            errors.append(error)
            continue
        if rule.action == "lookup":
            item = _Side(old.version, old.field((*rule.among, Wildcard.ITEM)))
            copy = _Side(new.version, new.field(rule.targets[0]))
            joined[-1] = dataclasses.replace(rule, inner=tuple(_usable(rule.inner, item, copy, errors)))
        accepted = joined
    return accepted


def _require_fitting(rule: Rule, old: _Side, new: _Side) -> None:
    """Requires that a rule's fields exist, and have the types and allow the values that it needs."""
    sources, targets = [*map(old.field, rule.sources)], [*map(new.field, rule.targets)]
    for test in rule.conditions:
        for path in test.paths:
            # A later release may add a field of the hub to the listed version. One file serves both releases.
            if not (rule.is_one_way and new.root.at(path) and not old.root.at(path)):
                field = old.field(path)
                for value in test.values:
                    old.require_allowed(value, field, value)
    for path in rule.sources:
        old.require_type(path, ACTIONS[rule.action].takes)
    for path in rule.targets:
        new.require_type(path, ACTIONS[rule.back].takes)
    if "value" in rule.options:
        value = rule.options["value"]
        side, field = (old, sources[0]) if sources else (new, targets[0])
        side.require_allowed(value, field, value)
        if any(violations(value, ANYTHING, field)):
            raise BadInput(Fact("rules.value-not-allowed", version=side.version, value=value))
    elif rule.action == "lookup":
        old.field((*rule.among, Wildcard.ITEM, rule.options["key"]))
        _require_common_type(old.field((*rule.among, Wildcard.ITEM)), targets[0])
    elif rule.action == "toList":
        _require_common_type(sources[0], targets[0].items)
    elif rule.action == "toScalar":
        _require_common_type(sources[0].items, targets[0])
    elif rule.moves_whole:
        _require_common_type(sources[0], targets[0])


def _require_common_type(old: Schema, new: Schema) -> None:
    if not types_of(old) & types_of(new):
        raise BadInput(Fact("rules.types-differ", old=old.type, new=new.type))


def _typed_values(rule: Rule, old: _Side, new: _Side) -> tuple[tuple[Any, Any], ...]:
    """Returns the pairs of `mapValues`, whose keys YAML has as text, with the type of their field."""
    pairs = []
    for key, value in rule.values:
        source = old.field(rule.sources[0])
        meanings = [parse_as(source.type, key)]
        if source.type is None:  # the key may also stand for a boolean or a number
            others = parse_as("boolean", key), parse_as("number", key)
            meanings += [other for other in others if other is not UNREADABLE]
        for meaning in meanings:
            old.require_allowed(meaning, source, key)
            new.require_allowed(value, new.field(rule.targets[0]), value)
            pairs.append((meaning, value))
    return tuple(pairs)


def _implied_by(rule: Rule) -> list[Rule]:
    for paths in (rule.sources, rule.targets):
        if any(collections_in(path) != collections_in(paths[0]) for path in paths):
            raise BadInput(Fact("rules.parts-apart"))
    moves_them = rule.sources and rule.targets and (not rule.fills or rule.action == "lookup")
    return rule.implied() if moves_them else []


def _require_footing(rule: Rule, plain: list[Rule], new: _Side) -> None:
    """Requires that a condition looks only into the list items and map values in which its rule acts."""
    ours = collections_in(rule.subject if rule.is_one_way else (rule.targets or rule.sources)[0])
    for path in (path for test in rule.conditions for path in test.paths):
        theirs = [
            destination(outer, plain, new.root) if rule.targets else outer for outer in collections_in(path)
        ]
        if theirs != ours[: len(theirs)]:
            raise BadInput(Fact("rules.condition-apart", path=path))


def _joined(accepted: list[Rule], added: list[Rule]) -> list[Rule]:
    """Adds rules that clash with none of the others. A move that is only implied stands once."""
    joined = list(accepted)
    for rule in added:
        twin = next((other for other in joined if _same_move(rule, other)), None)
        if twin is None:
            for other in joined:
                _require_apart(rule, other)
            for paths in (rule.sources, rule.targets):
                if twice := [path for path in paths if sum(covers(path, other) for other in paths) > 1]:
                    raise BadInput(Fact("rules.path-twice", path=twice[0]))
            joined.append(rule)
        elif rule.action == "rename":
            joined[joined.index(twin)] = rule
    return joined


def _same_move(one: Rule, other: Rule) -> bool:
    is_implied = {one.action, other.action} in ({"within"}, {"within", "rename"})
    same_ends = (one.sources, one.targets) == (other.sources, other.targets)
    return is_implied and same_ends and not (one.when or other.when)


def _require_apart(rule: Rule, other: Rule) -> None:
    """Requires that two rules do not read or write one value, unless it is clear which of them wins."""
    layered = rule.layer != other.layer
    if (layered and (rule.fills or other.fills)) or (rule.is_one_way and other.is_one_way):
        return
    if rule.when and other.when and rule.when.excludes(other.when):
        return
    for writes, ours, theirs in ((True, rule.targets, other.targets), (False, rule.sources, other.sources)):
        for path, taken in itertools.product(ours, theirs):
            if path == taken:
                clash = not layered  # a rule with a condition may make an exception to one without
            elif covers(taken, path):
                clash = not _leaves_open(other)
            else:
                clash = covers(path, taken) and not _leaves_open(rule)
            if clash:
                raise BadInput(Fact("rules.clash", writes=writes, path=path, other=other.name))


def _leaves_open(rule: Rule) -> bool:
    """Only a plain rename or a drop leaves the inside of a value open to further rules."""
    return rule.is_one_way or (rule.moves_whole and not rule.is_overlay)
