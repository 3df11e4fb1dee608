"""Whether rules fit a CRD's schemas and each other."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact
from restow.model.paths import Path, Wildcard, covers
from restow.model.schema.tree import ANYTHING, Schema, mistyped, prune
from restow.model.schema.validation import violations
from restow.model.values import same
from restow.rules.annotation import is_annotation
from restow.rules.lifting import TEXT
from restow.rules.overlays import subject_of
from restow.rules.places import destination
from restow.rules.rule import Rule, about, collections_in
from restow.rules.scalars import UNREADABLE, holds, parser_for, types_of
from restow.rules.syntax import RuleSet
from restow.rules.table import ACTIONS

_Side = tuple[str, Schema]


def check_rules(rules: RuleSet, crd: Crd) -> tuple[dict[str, list[Rule]], list[BadInput]]:
    """Returns the usable rules of each version other than the hub, and what is wrong with the rest."""
    # Rules outlive a version that is removed, and must not then keep the webhook from starting.
    # A name is taken for a mistake only if the CRD has a version that it could have meant.
    unlisted = crd.versions.keys() - {rules.hub, *rules.versions}
    errors = [
        BadInput(
            Fact("rules.no-version", place=rules.place, crd=crd.name, version=name, known=[*crd.versions])
        )
        for name in (rules.hub, *(rules.versions if unlisted else ()))
        if name not in crd.versions
    ]
    if rules.hub not in crd.versions:
        return {}, errors
    hub = rules.hub, crd.schema(rules.hub)
    spokes = [(name, crd.schema(name)) for name in crd.versions if name != rules.hub]
    return {old[0]: _usable(rules.versions.get(old[0], ()), old, hub, errors) for old in spokes}, errors


def _usable(rules: Iterable[Rule], old: _Side, new: _Side, errors: list[BadInput]) -> list[Rule]:
    accepted: list[Rule] = []
    # Overlays are judged against what the other rules do.
    for rule in sorted(rules, key=lambda rule: (rule.fills, rule.is_overlay)):
        try:
            with about(rule.name):
                typed = _checked(rule, old, new)
                joined = _joined(accepted, [*_collections_of(typed), typed])
                _require_footing(typed, [other for other in joined if not other.is_overlay], new)
            if rule.action == "lookup":
                item, found = _schema_at((*rule.among, Wildcard.ITEM), old), _schema_at(rule.targets[0], new)
                joined[-1] = dataclasses.replace(
                    typed, inner=tuple(_usable(rule.inner, (old[0], item), (new[0], found), errors))
                )
            accepted = joined
        except BadInput as error:
            errors.append(error)
    return accepted


def _checked(rule: Rule, old: _Side, new: _Side) -> Rule:
    sources = [_schema_at(path, old) for path in rule.sources]
    targets = [_schema_at(path, new) for path in rule.targets]
    for test in rule.conditions:
        for path in test.paths:
            # A later release may add a field of the hub to the listed version. One file serves both releases.
            if not (rule.is_one_way and new[1].at(path) and not old[1].at(path)):
                field = _schema_at(path, old)
                for value in test.values:
                    _allowed(value, value, field, old)
    if "value" in rule.options:
        value, schema, side = rule.options["value"], (sources or targets)[0], old if sources else new
        if next(violations(_allowed(value, value, schema, side), ANYTHING, schema), None):
            raise BadInput(Fact("rules.value-not-allowed", version=side[0], value=value))
    elif rule.action == "lookup":
        _schema_at((*rule.among, Wildcard.ITEM, rule.options["key"]), old)
        _require_common_type(_schema_at((*rule.among, Wildcard.ITEM), old), targets[0])
    elif rule.moves_whole:
        _require_common_type(sources[0], targets[0])
    takes, gives = ACTIONS[rule.action].takes, ACTIONS[rule.back].takes
    for paths, schemas, types, (version, _) in (
        (rule.sources, sources, takes, old),
        (rule.targets, targets, gives, new),
    ):
        for path, schema in zip(paths, schemas, strict=True):
            if not types & types_of(schema):
                raise BadInput(Fact("rules.wrong-type", path=path, type=schema.type, version=version))
    if rule.action == "toList":
        _require_common_type(sources[0], targets[0].items)
    elif rule.action == "toScalar":
        _require_common_type(sources[0].items, targets[0])
    values = tuple(
        (_allowed(meaning, key, sources[0], old), _allowed(value, value, targets[0], new))
        for key, value in rule.values
        for meaning in _meanings(key, sources[0])
    )
    return dataclasses.replace(rule, values=values)


def _meanings(key: str, schema: Schema) -> list[Any]:
    """A YAML key is always text. In a field with no type, it may also stand for a number or a boolean."""
    others = [] if schema.type else [parser_for(Schema(type=kind))(key) for kind in ("boolean", "number")]
    return [parser_for(schema)(key), *(other for other in others if other is not UNREADABLE)]


def _schema_at(path: Path, side: _Side) -> Schema:
    version, node = side
    if is_annotation(path):
        return TEXT
    for index, step in enumerate(path):
        container = list if step is Wildcard.ITEM else dict
        child = node.child(step)
        if child is None or container not in types_of(node) or (step is Wildcard.KEY and node.properties):
            raise BadInput(Fact("rules.no-field", version=version, path=path, depth=index, parent=node))
        node = child
    return node


def _require_common_type(old: Schema, new: Schema) -> None:
    if not types_of(old) & types_of(new):
        raise BadInput(Fact("rules.types-differ", old=old.type, new=new.type))


def _allowed(value: Any, written: Any, schema: Schema, side: _Side) -> Any:
    if (
        value is UNREADABLE
        or not holds(schema)(value)
        or mistyped(value, schema)
        or not same(value, prune(value, schema))
    ):
        raise BadInput(Fact("rules.value-not-allowed", version=side[0], value=written))
    return value


def _collections_of(rule: Rule) -> list[Rule]:
    for paths in (rule.sources, rule.targets):
        if any(collections_in(path) != collections_in(paths[0]) for path in paths):
            raise BadInput(Fact("rules.parts-apart"))
    moves_them = rule.sources and rule.targets and (not rule.fills or rule.action == "lookup")
    return list(rule.collections()) if moves_them else []


def _require_footing(rule: Rule, base: list[Rule], new: _Side) -> None:
    """A condition may look only into the list items and map values in which the rule acts."""
    ours = collections_in(subject_of(rule) if rule.is_one_way else (rule.targets or rule.sources)[0])
    for path in (path for test in rule.conditions for path in test.paths):
        theirs = [
            destination(outer, base, new[1]) if rule.targets else outer for outer in collections_in(path)
        ]
        if theirs != ours[: len(theirs)]:
            raise BadInput(Fact("rules.condition-apart", path=path))


def _joined(accepted: list[Rule], added: list[Rule]) -> list[Rule]:
    joined = list(accepted)
    for rule in added:
        twin = next((other for other in joined if _same_move(rule, other)), None)
        if twin is None:
            for other in joined:
                _require_apart(rule, other)
            _require_distinct(rule)
            joined.append(rule)
        elif rule.action == "rename":
            joined[joined.index(twin)] = rule
    return joined


def _same_move(one: Rule, other: Rule) -> bool:
    implied = {one.action, other.action} in ({"within"}, {"within", "rename"})
    return (
        implied
        and not (one.when or other.when)
        and (one.sources, one.targets) == (other.sources, other.targets)
    )


def _require_distinct(rule: Rule) -> None:
    for paths in (rule.sources, rule.targets):
        for path in paths:
            if sum(covers(path, other) for other in paths) > 1:
                raise BadInput(Fact("rules.path-twice", path=path))


def _require_apart(rule: Rule, other: Rule) -> None:
    layered = rule.layer != other.layer
    if (layered and (rule.fills or other.fills)) or (rule.is_one_way and other.is_one_way):
        return
    if rule.when and other.when and rule.when.values and other.when.values and rule.when.excludes(other.when):
        return
    for writes, ours, theirs in ((True, rule.targets, other.targets), (False, rule.sources, other.sources)):
        for path, taken in ((path, taken) for path in ours for taken in theirs):
            if path == taken:
                clash = not layered  # a rule with a condition may make an exception to one without
            else:
                outer = other if covers(taken, path) else rule if covers(path, taken) else None
                # Only a plain rename or a drop leaves the inside of a value open to further rules.
                is_open = outer is None or outer.is_one_way or (outer.moves_whole and not outer.is_overlay)
                clash = not is_open
            if clash:
                raise BadInput(Fact("rules.clash", writes=writes, path=path, other=other.name))
