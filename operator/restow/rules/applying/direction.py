"""Takes an object to the hub, or from it: first by the plain rules, then by the overlays, and then tidies."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any

from restow.model.paths import Path, Wildcard, covers
from restow.model.schema.tree import ANYTHING, Schema
from restow.model.values import ABSENT, Json, same, value_at
from restow.rules.applying.actions import Unfit
from restow.rules.applying.lookup import Lookup
from restow.rules.applying.overlays import Constant, Move, OneWay, Overlay, Work
from restow.rules.applying.plain import PlainRules
from restow.rules.places import Draft, bound, destination, elements
from restow.rules.rule import Change, Rule, collections_in


class Direction:
    def __init__(self, source: Schema, target: Schema, rules: Sequence[Rule]) -> None:
        self.target = target
        self._plain = plain = PlainRules(source, target, [rule for rule in rules if not rule.is_overlay])
        self._carry = plain.carrier()
        self._overlays = [
            _overlay(rule, plain)
            for rule in sorted(rules, key=lambda rule: rule.layer)
            if rule.is_overlay and not (rule.is_one_way and rule.backward)
        ]
        # Mappings that have no counterpart in the source, and exist only to hold what rules write.
        compiled = [plain, *(overlay.alone for overlay in self._overlays if isinstance(overlay, Move))]
        paired = {node for each in compiled for node in each.paired}
        self.scaffolds = {node for each in compiled for node in each.parents} - paired
        # Mappings that rules may leave empty, the innermost first.
        emptying = [rule for rule in rules if not (rule.fills or rule.is_one_way)]
        emptying += [overlay.rule for overlay in self._overlays if overlay.open_keys]
        hollows = [hollow for rule in emptying for hollow in self._hollows_of(rule)]
        self._hollows = sorted(hollows, key=lambda hollow: -len(hollow[1]))
        # Whether a default that the API server adds to the source can change a value, and not only add one.
        self.reads_defaults = any(
            rule.is_overlay or "filler" in rule.options or rule.action in ("toText", "python")
            for rule in rules
        )
        # `==` is quicker than `same`, but takes true for 1. Only these rules can bring one back as the other.
        may_retype = any(rule.functions or rule.conditions or rule.inner for rule in rules)
        self.equal = same if may_retype else operator.eq

    def apply(self, obj: Json, unfits: list[Unfit], log: list[Change] | None = None) -> Json:
        """Returns a new object, which has an Unfit where a value did not fit. `unfits` gains those."""
        draft = Draft(self._carry(obj, unfits))
        self._plain.write(obj, draft, (), unfits, log)
        if self._overlays:
            work = Work(obj, draft, unfits, [] if log is None else log)
            acting = [(overlay, overlay.places(obj, draft.value)) for overlay in self._overlays]
            for overlay, places in acting:
                for element in places:
                    overlay.clear(draft, element)
            for overlay, places in acting:
                overlay.write(work, places)
        return draft.value

    def without_emptied(self, obj: Json, converted: Json) -> Json:
        """Removes the mappings that rules have emptied."""
        if not self._hollows:
            return converted
        draft = Draft(converted)
        for source, mapping in self._hollows:
            for element in elements(obj, source[:-1]):
                taken = value_at(obj, bound(source, element)) is not ABSENT
                if taken and value_at(draft.value, path := bound(mapping, element)) == {}:
                    draft.remove(path)
        return draft.value

    def without_unfit(self, value: Any, schema: Schema) -> Any:
        """Removes each Unfit, and the scaffolds that held nothing else."""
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

    def _hollows_of(self, rule: Rule) -> Iterator[tuple[Path, Path]]:
        """Pairs each source with the optional mappings of the target that it leaves. A spec stays."""
        for source in rule.sources:
            innermost = max(map(len, collections_in(source)), default=-1)
            for depth in range(innermost + 2, len(source)):
                mapping = destination(source[:depth], self._plain.rules, self.target)
                if not mapping or not isinstance(mapping[-1], str) or mapping == ("spec",):
                    continue
                required = (self.target.at(mapping[:-1]) or ANYTHING).raw.get("required") or ()
                if mapping[-1] not in required and not any(covers(mapping, path) for path in rule.targets):
                    yield source, mapping


def _overlay(rule: Rule, plain: PlainRules) -> Overlay:
    if rule.is_one_way:
        return OneWay(rule, plain)
    if "value" in rule.options:
        return Constant(rule, plain)
    if rule.action != "lookup":
        return Move(rule, plain)
    item = (*rule.among, Wildcard.ITEM)
    old, new = (rule.sources[0], item) if rule.backward else (item, rule.targets[0])
    inner = Direction(plain.source.at(old) or ANYTHING, plain.target.at(new) or ANYTHING, rule.inner)
    return Lookup(
        rule, plain, lambda obj, unfits, log: inner.without_emptied(obj, inner.apply(obj, unfits, log))
    )
