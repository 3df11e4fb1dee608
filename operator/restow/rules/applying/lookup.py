"""Applies the overlay `lookup`, which puts an item of a list where its name stood."""

from collections.abc import Callable
from typing import Any

from restow.model.paths import Path
from restow.model.values import Json, dig, encode, same, value_at
from restow.rules.applying.actions import Unfit
from restow.rules.applying.overlays import Overlay, Work, is_unset
from restow.rules.applying.plain import PlainRules
from restow.rules.places import bound
from restow.rules.rule import Change, Rule

_MOST_BYTES = 3 << 20  # of all copies together: the API server takes no larger object
_ByItsRules = Callable[[Json, list[Unfit], list[Change]], Json]


class Lookup(Overlay):
    def __init__(self, rule: Rule, plain: PlainRules, convert_item: _ByItsRules) -> None:
        super().__init__(rule, plain)
        self._key: str = rule.options["key"]
        self._convert_item = convert_item

    def write(self, work: Work, places: list[Path]) -> None:
        pairs = []
        for element in places:
            source, target = bound(self.rule.sources[0], element), bound(self.rule.targets[0], element)
            if not (self._stays or is_unset(value_at(work.obj, source))) and self._is_gap(work.draft, target):
                pairs.append((source, target))
        if not self.rule.backward:
            self._copy_items(work, pairs)
        elif pairs:
            self._list_again(work, pairs)

    def _copy_items(self, work: Work, pairs: list[tuple[Path, Path]]) -> None:
        items, indexes = self._items(work.obj)
        room = _MOST_BYTES
        for source, target in pairs:
            index = indexes.get(_name(value_at(work.obj, source)))
            if index is None:
                work.log.append(Change(self.rule, (source,), (), lossy=True))
            elif room < 0 or (room := room - len(encode(items[index]))) < 0:
                work.log.append(Change(self.rule, (source, (*self.rule.among, index)), (), lossy=True))
            else:
                work.draft.put(target, self._converted(work, (*self.rule.among, index), target))
                work.log.append(Change(self.rule, (source,), ((*target, self._key),)))

    def _list_again(self, work: Work, pairs: list[tuple[Path, Path]]) -> None:
        """On the way back, each value joins the list, unless it is there. Two of one name cannot."""
        items, indexes = self._items(work.draft.value)
        for source, target in pairs:
            if (name := _name(dig(value_at(work.obj, source), self._key))) is None:
                continue
            index, logged = indexes.setdefault(name, len(items)), len(work.log)
            item = self._converted(work, source, (*self.rule.among, index))
            if index == len(items):
                items.append(item)
            if same(items[index], item):
                work.draft.put(target, name)
                work.log.append(Change(self.rule, ((*source, self._key),), (target,)))
            else:
                work.log[logged:] = [Change(self.rule, (source,), (), lossy=True)]
        if items:
            work.draft.put(self.rule.among, items)

    def _items(self, obj: Json) -> tuple[list[Any], dict[Any, int]]:
        """Returns a copy of the list, and the index of the first item of each name."""
        items = [*found] if type(found := value_at(obj, self.rule.among)) is list else []
        names = [(_name(dig(item, self._key)), index) for index, item in enumerate(items)]
        return items, {name: index for name, index in reversed(names) if name is not None}

    def _converted(self, work: Work, source: Path, target: Path) -> Json:
        log: list[Change] = []
        converted = self._convert_item(value_at(work.obj, source), work.unfits, log)
        work.log.append(Change(self.rule, (source,), (target,)))
        for change in log:
            sources = tuple(source + path for path in change.sources)
            targets = tuple(target + path for path in change.targets)
            work.log.append(Change(change.rule, sources, targets, change.lossy))
        return converted


def _name(value: Any) -> Any:
    return value if type(value) in (str, int) else None
