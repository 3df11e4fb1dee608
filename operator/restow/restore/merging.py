"""Puts lost values back into an object that has lived on: a merge of the saved, the left and the live."""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from restow.model.paths import Path
from restow.model.schema.tree import LIST_KEYS, Schema, with_defaults
from restow.model.values import ABSENT, Json, differences, dig, same, value_at


@dataclass(frozen=True)
class Loss:
    """Names a place at which a write changed an object. If it added a value, the saved object lacks it."""

    path: Path
    left: Any = ABSENT  # what the write put there instead


def after_losses(saved: Json, losses: Iterable[Loss]) -> Json:
    """Returns the object as the write left it."""
    left = copy.deepcopy(saved)
    # Backwards, so that a parent comes after its children and removing an item moves no other.
    for loss in sorted(losses, key=lambda loss: loss.path, reverse=True):
        parent, last = value_at(left, loss.path[:-1]), loss.path[-1]
        if value_at(left, loss.path) is ABSENT and (loss.left is ABSENT or not isinstance(parent, dict)):
            continue
        if loss.left is ABSENT:
            del parent[last]
        else:
            parent[last] = loss.left
    return left


def _is_default(value: Any, path: Path, schemas: Iterable[Schema]) -> bool:
    nodes = (schema.at(path) for schema in schemas)
    return any(
        node and node.default is not None and same(value, with_defaults(node.default, node)) for node in nodes
    )


class Merge:
    """Makes `wanted`: the live object, with the saved value wherever it still shows what the write left."""

    def __init__(
        self,
        saved: Json,
        left: Json,
        live: Json,
        schemas: Sequence[Schema],
        *,
        overwrite: bool = False,
        was_set: Callable[[Path], bool] = lambda _: False,
    ) -> None:
        """`was_set` says whether somebody has written a path since, if only with its default."""
        self._was_set = was_set
        self.restored: list[Path] = []  # as paths into `saved`
        self.conflicts: list[Path] = []
        self._schemas = schemas
        self._overwrite = overwrite
        self.wanted: Json = self._merge(saved, left, live, ())

    def _merge(self, saved: Any, left: Any, live: Any, path: Path) -> Any:
        if same(saved, left) or same(saved, live) or (left is ABSENT and _contains(live, saved)):
            return live
        if saved is ABSENT and _is_default(live, path, self._schemas):
            return live  # the server would fill it in again
        if all(isinstance(value, dict) for value in (saved, left, live)):
            merged = live | {
                key: self._merge(
                    saved.get(key, ABSENT), left.get(key, ABSENT), live.get(key, ABSENT), (*path, key)
                )
                for key in saved | left
            }
            return {key: value for key, value in merged.items() if value is not ABSENT}
        if all(isinstance(value, list) for value in (saved, left, live)) and len(saved) == len(left):
            places = self._places(saved, left, live, path)
            if places is not None:
                items = list(live)
                for index, place in places.items():
                    items[place] = self._merge(saved[index], left[index], live[place], (*path, index))
                return items
        if self._overwrite or self._is_untouched(left, live, path):
            self.restored.append(path)
            return saved
        self.conflicts.append(path)
        return live

    def _is_untouched(self, left: Any, live: Any, path: Path) -> bool:
        """The server fills a gap with the default, which is nobody's edit."""
        return all(
            value_at(left, item.path) is ABSENT
            and _is_default(value_at(live, item.path), (*path, *item.path), self._schemas)
            and not self._was_set((*path, *item.path))
            for item in differences(left, live)
        )

    def _places(
        self, saved: list[Any], left: list[Any], live: list[Any], path: Path
    ) -> dict[int, int] | None:
        """Returns where each damaged item is now, or None if one cannot be told from the rest."""

        def alike(index: int, place: int) -> bool:
            lost = {item.path for item in differences(saved[index], left[index])}
            return all(
                any(item.path[: len(known)] == known for known in lost)
                or (
                    item.kind == "added"
                    and _is_default(
                        value_at(live[place], item.path), (*path, place, *item.path), self._schemas
                    )
                )
                for item in differences(saved[index], live[place])
            )

        damaged = [index for index in range(len(saved)) if not same(saved[index], left[index])]
        nodes = (schema.at(path) for schema in self._schemas)
        declared = (node.raw.get(LIST_KEYS) for node in nodes if node)
        keys = next(filter(None, declared), ["name"])
        if len(live) == len(saved) and all(alike(index, index) for index in range(len(saved))):
            return {index: index for index in damaged}
        places: dict[int, int] = {}
        for index in damaged:
            key = [dig(saved[index], name) for name in keys]
            found = [place for place, item in enumerate(live) if [dig(item, name) for name in keys] == key]
            if len(found) != 1 or key == [None] * len(keys):
                found = [place for place in range(len(live)) if alike(index, place)]
            if len(found) != 1 or found[0] in places.values():
                return None
            places[index] = found[0]
        return places


def _contains(live: Any, saved: Any) -> bool:
    """One version may show more fields of a value than another, and the server adds defaults."""
    return all(item.kind == "added" and isinstance(item.path[-1], str) for item in differences(saved, live))
