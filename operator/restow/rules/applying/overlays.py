"""Applies the rules that act on the result of the plain ones.

An overlay fills a gap, has a condition, or only sets or removes a value. It finds the list items and map
values in which it acts, clears what the plain rules carried over from its sources there, and then writes.
"""

import dataclasses
from typing import Any

from restow.model.paths import Path, Wildcard, covers
from restow.model.schema.tree import ANYTHING
from restow.model.values import ABSENT, Json, same, value_at
from restow.rules.applying.actions import Unfit, unfit
from restow.rules.applying.plain import PlainRules
from restow.rules.places import Draft, bound, destination, elements
from restow.rules.rule import Change, Condition, Rule, collections_in


@dataclasses.dataclass
class Work:
    """This is one object, while overlays act on it."""

    obj: Json
    draft: Draft
    unfits: list[Unfit]
    log: list[Change]


class Overlay:
    def __init__(self, rule: Rule, plain: PlainRules) -> None:
        self.rule, self._plain = rule, plain
        carried = [path for path in map(self._carried_to, rule.sources) if path]
        self._cleared = [] if rule.fills else carried
        self._scope = next(iter(rule.targets or self._cleared), ())  # it acts in each of this path's elements
        self._implied = self._implied_condition()
        # On the way back, a value stays in the field that replaced a deprecated one, if there is that field.
        has_place = all(
            plain.target.at(path) or destination(path, plain.rules, plain.target) for path in rule.sources
        )
        self._stays = rule.fills and rule.backward and has_place
        # The key of an open map is no field of the target, so a rule that takes its value takes it too.
        open_keys = [
            path for path in carried if path[-1] not in (plain.target.at(path[:-1]) or ANYTHING).properties
        ]
        self.open_keys = [] if self._stays else open_keys

    def _carried_to(self, source: Path) -> Path | None:
        """Finds where the plain rules put a value that this rule takes away."""
        path = destination(source, self._plain.rules, self._plain.target)
        others = [rule for rule in self._plain.rules if not any(covers(own, source) for own in rule.sources)]
        return None if path and any(covers(path, own) for rule in others for own in rule.targets) else path

    def _implied_condition(self) -> Condition | None:
        """Returns the condition if it cannot be tested, on the way back from a hub that lacks its field."""
        when = self.rule.when
        if not (when and self.rule.backward):
            return None
        there = [rule.inverse() for rule in self._plain.rules]
        converted = any(
            covers(path, when.field) for rule in there if not rule.moves_whole for path in rule.sources
        )
        is_in_hub = converted or destination(when.field, there, self._plain.source)
        return when if when.field in self.rule.targets or not is_in_hub else None

    def places(self, obj: Json, result: Json) -> list[Path]:
        """Returns the elements in which its conditions hold."""
        rule = self.rule
        found = elements(obj if rule.is_one_way else result, self._scope)
        if self._implied:
            return [element for element in found if not self._stays and self._has_acted(obj, element)]
        listed = result if rule.backward else obj
        return [
            element
            for element in found
            if all(self._holds(test, listed, element) for test in rule.conditions)
        ]

    def _holds(self, test: Condition, listed: Json, element: Path) -> bool:
        """Tests the object as the listed version has it."""
        schema = self._plain.target if self.rule.backward else self._plain.source

        def read(path: Path) -> Any:
            value = value_at(listed, bound(path, element))
            if value is ABSENT:  # a manifest has not had its defaults yet
                return (schema.at(path) or ANYTHING).default
            return value

        found = read(test.field)
        if test.is_set is not None:
            return (found is not None) == test.is_set
        if test.differs_from:
            other = read(test.differs_from)
            return found is not None and other is not None and not same(found, other)
        return any(same(found, value) for value in test.values)

    def _has_acted(self, obj: Json, element: Path) -> bool:
        """Says whether the hub's object shows that the rule acted on the way there."""
        return any(value_at(obj, bound(path, element)) is not ABSENT for path in self.rule.sources)

    def _is_gap(self, draft: Draft, path: Path) -> bool:
        value = value_at(draft.value, path)
        if value is ABSENT or type(value) is Unfit:
            return True
        if self.rule.action in ("default", "fallback"):  # stored records rely on these taking [] for a value
            return value is None and not (self._plain.target.at(path) or ANYTHING).nullable
        return not self._stays and is_unset(value)

    def clear(self, draft: Draft, element: Path) -> None:
        for path in self._cleared:
            draft.remove(bound(path, element))
        if self._implied and self._implied.field not in self.rule.targets:
            draft.put(bound(self._implied.field, element), self._implied.values[0])

    def write(self, work: Work, places: list[Path]) -> None:
        raise NotImplementedError


class OneWay(Overlay):
    """`drop` only clears, and `refuse` does nothing. They are logged, for a caller that keeps no record."""

    def __init__(self, rule: Rule, plain: PlainRules) -> None:
        super().__init__(rule, plain)
        self._scope = rule.subject

    def write(self, work: Work, places: list[Path]) -> None:
        work.log += [Change(self.rule, (bound(self._scope, element),), ()) for element in places]


class Constant(Overlay):
    """This is `constant` or `default`. On its way back it has no target, and only `clear` acts."""

    def __init__(self, rule: Rule, plain: PlainRules) -> None:
        super().__init__(rule, plain)
        if self._implied and not self._scope:
            self._scope = self._implied.field
        self._stays = rule.fills
        # It brings no optional mapping into being that the object could have had, or a rule could have made.
        filled = {plain.target.at(path) for other in plain.rules for path in other.targets}
        known = plain.paired | plain.parents | filled
        parents = [path[:depth] for path in rule.targets for depth in range(1, len(path))]
        anchors = [path for path in parents if plain.target.at(path) in known or type(path[-1]) is Wildcard]
        self._anchor = max(anchors, key=len, default=())

    def _has_acted(self, obj: Json, element: Path) -> bool:
        paths = [path for path in self.rule.sources if len(collections_in(path)) == len(element)]
        return any(same(value_at(obj, bound(path, element)), self.rule.options["value"]) for path in paths)

    def write(self, work: Work, places: list[Path]) -> None:
        draft, value = work.draft, self.rule.options["value"]
        for path in (bound(target, element) for element in places for target in self.rule.targets):
            is_anchored = type(value_at(draft.value, path[: len(self._anchor)])) in (dict, list)
            if is_anchored and (not self.rule.fills or self._is_gap(draft, path)):
                if not same(value_at(draft.value, path), value):
                    work.log.append(Change(self.rule, (), (path,)))
                draft.put(path, value)


class Move(Overlay):
    """This rule would be plain, but for its condition or for being a fallback. So it is compiled alone."""

    def __init__(self, rule: Rule, plain: PlainRules) -> None:
        super().__init__(rule, plain)
        # It acts in each item of a list that the plain rules carry. Another list moves whole, or not at all.
        own = rule.implied()
        self._scope = ()
        while own and destination(own[0].sources[0], plain.rules, plain.target) == own[0].targets[0]:
            self._scope = rule.targets[0][: len(own.pop(0).targets[0]) + 1]
        self.alone = PlainRules(plain.source, plain.target, [*own, rule])

    def write(self, work: Work, places: list[Path]) -> None:
        draft, fills, outermost = work.draft, self.rule.fills, self.alone.rules[0]
        for element in places:
            given = value_at(work.obj, bound(outermost.sources[0], element))
            path = bound(outermost.targets[0], element)
            if fills and (is_unset(given) or not self._is_gap(draft, path)):
                continue
            if not self._stays:
                self.alone.write(work.obj, draft, element, work.unfits, work.log)
                if fills and not self._is_gap(draft, path):
                    for key in self.open_keys:
                        draft.remove(bound(key, element))
            elif type(value_at(draft.value, path[:-1])) is dict:
                # The deprecated field stays empty. The mark ties its kept value to what that became.
                draft.put(path, unfit(given, work.unfits))


def is_unset(value: Any) -> bool:
    return value in (ABSENT, None, [], {})
