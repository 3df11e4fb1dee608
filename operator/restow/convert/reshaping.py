"""Compiles rules and two schemas into a function that gives an object the other version's shape.

The function visits only the parts in which the versions differ, and shares the rest with its input.
"""

from collections.abc import Callable
from typing import Any

from restow.convert import actions
from restow.convert.actions import ABSENT, Convert, Unfit, unchanged, unfit
from restow.convert.routing import Routes, Scope
from restow.convert.rules import Rule
from restow.convert.scalars import holds, holds_all, types_of
from restow.model.paths import Path, Wildcard
from restow.model.schema import ANYTHING, UNSPECIFIED, Schema, prune
from restow.model.values import Json

# Reads from the first mapping and writes to the second.
_Move = Callable[[Json, Json, list[Unfit]], None]
_BOX = "element"


class Reshaping:
    def __init__(self, source: Schema, target: Schema, rules: list[Rule]) -> None:
        self.target = target
        self._paired: set[Schema] = {ANYTHING, UNSPECIFIED}
        self._parents: set[Schema] = set()
        self.apply = self._value(source, target, Scope(tuple(rules)))
        # Mappings that have no counterpart in the source, and exist only to hold what rules write.
        self.scaffolds = self._parents - self._paired

    def without_unfit(self, value: Any, schema: Schema) -> Any:
        if type(value) is list:
            return [self.without_unfit(item, schema.items) for item in value if type(item) is not Unfit]
        if type(value) is not dict:
            return value
        kept = {}
        for key, item in value.items():
            child = schema.child(key) or ANYTHING
            cleaned = self.without_unfit(item, child)
            if type(item) is not Unfit and not (item and cleaned == {} and child in self.scaffolds):
                kept[key] = cleaned
        return kept

    def _value(self, source: Schema, target: Schema, scope: Scope) -> Convert:
        if target is ANYTHING and not scope:
            return unchanged
        if target is UNSPECIFIED:
            return unchanged if source is UNSPECIFIED else lambda value, _: prune(value, UNSPECIFIED)
        shared = types_of(source) & types_of(target)
        mapping = self._mapping(source, target, scope) if dict in shared else unchanged
        item = (
            self._element(source.items, target.items, scope, Wildcard.ITEM) if list in shared else unchanged
        )
        if mapping is unchanged and item is unchanged and holds_all(source, target):
            return unchanged
        if mapping is not unchanged and item is unchanged:
            return mapping
        fits = holds(target)

        def convert(value: Any, made: list[Unfit]) -> Any:
            if type(value) is list and item is not unchanged:
                return [item(each, made) for each in value]
            if not fits(value):
                return unfit(value, made)
            return mapping(value, made) if type(value) is dict else value

        return convert

    def _element(self, source: Schema, target: Schema, scope: Scope, step: Wildcard) -> Convert:
        """An element has no key for a rule to name, so it is put in a box that gives it one."""
        boxed = scope.elements(step, _BOX)
        routes = Routes(boxed)
        if not routes.here:
            return self._value(source, target, routes.under_key(_BOX))
        box = self._mapping(Schema(properties={_BOX: source}), Schema(properties={_BOX: target}), boxed)

        def convert(value: Any, made: list[Unfit]) -> Any:
            converted = box({_BOX: value}, made)
            return converted[_BOX] if _BOX in converted else unfit(value, made)

        return convert

    def _mapping(self, source: Schema, target: Schema, scope: Scope) -> Convert:
        self._paired.add(target)
        routes = Routes(scope)
        named = {*source.properties, *target.properties, *scope.first_keys(), *routes.claimed}
        passing, children = set(), []
        loses = source.others is not None and target.others is None
        for key in sorted(named):
            old, new = _child(source, key), _child(target, key)
            if new is None or key in routes.claimed:
                loses = loses or old is not None
                continue
            passing.add(key)
            if old and (child := self._value(old, new, routes.under_key(key))) is not unchanged:
                children.append((key, child))
        other: Convert = unchanged
        if source.others and target.others:
            other = self._element(source.others, target.others, scope, Wildcard.KEY)
        moves = [self._move(rule, source, target, routes) for rule in routes.here]
        normalises = target.embedded and not source.embedded
        if not (loses or children or moves or normalises) and other is unchanged:
            return unchanged
        closed, fits = target.others is None, holds(target)

        def convert(value: Any, made: list[Unfit]) -> Any:
            if type(value) is not dict:
                return value if fits(value) else unfit(value, made)
            result = value.copy()
            for key in value:
                if key not in passing:
                    if closed or key in named:
                        del result[key]
                    else:
                        result[key] = other(value[key], made)
            for key, child in children:
                if key in result:
                    result[key] = child(value[key], made)
            for move in moves:
                move(value, result, made)
            return prune(result, target) if normalises else result

        return convert

    def _move(self, rule: Rule, source: Schema, target: Schema, routes: Routes) -> _Move:
        old = source.at(rule.sources[0]) or ANYTHING
        new = [target.at(path) or ANYTHING for path in rule.targets]
        self._parents.update(
            target.at(path[:depth]) or ANYTHING for path in rule.targets for depth in range(1, len(path))
        )
        if rule.action == "split":
            return _one_to_many(rule.sources[0], rule.targets, actions.split(rule, new))
        if rule.action == "join":
            return _many_to_one(rule.sources, rule.targets[0], actions.join(rule, new[0]))
        if rule.moves_whole:
            convert = self._value(old, new[0], routes.under_rule(rule))
        elif rule.action == "toList":
            convert = actions.to_list(self._value(old, new[0].items, Scope()))
        elif rule.action == "toScalar":
            convert = actions.to_scalar(self._value(old.items, new[0], Scope()))
        else:
            convert = actions.scalar_action(rule, new[0])
        return _one_to_one(rule.sources[0], rule.targets[0], convert)


def _child(schema: Schema, key: str) -> Schema | None:
    """Embedded metadata is kept whatever its declared schema says."""
    return ANYTHING if schema.embedded and key == "metadata" else schema.child(key)


def _one_to_one(source: Path, target: Path, convert: Convert) -> _Move:
    old, new = str(source[0]), str(target[0])

    def between_siblings(value: Json, result: Json, made: list[Unfit]) -> None:
        if old in value:
            result[new] = value[old] if convert is unchanged else convert(value[old], made)

    def move(value: Json, result: Json, made: list[Unfit]) -> None:
        if (found := _read(value, source)) is not ABSENT:
            _write(result, target, convert(found, made))

    return between_siblings if len(source) == len(target) == 1 else move


def _one_to_many(source: Path, targets: tuple[Path, ...], convert: Convert) -> _Move:
    def move(value: Json, result: Json, made: list[Unfit]) -> None:
        if (found := _read(value, source)) is not ABSENT:
            for target, part in zip(targets, convert(found, made), strict=True):
                _write(result, target, part)

    return move


def _many_to_one(sources: tuple[Path, ...], target: Path, convert: Convert) -> _Move:
    nothing = [ABSENT] * len(sources)

    def move(value: Json, result: Json, made: list[Unfit]) -> None:
        if (parts := [_read(value, source) for source in sources]) != nothing:
            _write(result, target, convert(parts, made))

    return move


def _read(value: Any, path: Path) -> Any:
    for key in path:
        if type(value) is not dict:
            return ABSENT
        value = value.get(key, ABSENT)
    return value


def _write(result: dict[Any, Any], path: Path, value: Any) -> None:
    if len(path) > 1:
        for key in path[:-1]:
            inner = result.get(key)
            inner = result[key] = inner.copy() if type(inner) is dict else {}  # it may be the input's own
            result = inner
    result[path[-1]] = value
