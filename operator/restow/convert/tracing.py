"""Finds where a webhook puts each value, by converting the manifest once more without it.

That needs no knowledge of the conversion, so it serves any webhook.
"""

from collections.abc import Awaitable, Callable
from typing import Any

from restow.convert.carried import Carried, Refused, is_respelled, same_duration
from restow.convert.trees import put, without
from restow.model.paths import Moves, Path, covers
from restow.model.schema.tree import ANYTHING, Schema
from restow.model.values import Json, children, differences, dig, has, same

_EMPTY: tuple[Any, ...] = (None, "", 0, [], {})


class Tracer:
    """`convert` has made `result` of `obj`, and that converts `back` so. A value's heirs depend on it.

    `known` has the heirs that earlier manifests showed, and gains those of this one.
    """

    def __init__(
        self,
        obj: Json,
        result: Json,
        back: Json,
        convert: Callable[[Json], Awaitable[Json]],
        schema: Schema,
        known: Moves,
    ) -> None:
        self.obj, self.result, self.back = obj, result, back
        self._convert, self._schema, self._known = convert, schema, known
        self._carried = Carried(result)

    async def trace(self) -> Carried:
        changes = list(differences(self.obj, self.result))
        for item in changes:
            if item.path != ("apiVersion",) and item.kind != "added":
                await self._follow(item.path)
        heirs = [heir for heirs in self._carried.moves.values() for heir in heirs]
        added = (item.path for item in changes if item.kind == "added")
        unasked = [path for top in added for path in self._unasked(top, heirs)]
        self._carried.obj = without(self._carried.obj, unasked)
        return self._carried

    async def _follow(self, path: Path) -> None:
        """Notes what has become of a value that the result lacks, or has changed."""
        value, carried = dig(self.obj, *path), self._carried
        if has(self.result, path) and same_duration(value, dig(self.result, *path)):
            carried.obj = put(carried.obj, path, value)  # Go writes 5m as 5m0s
            return
        heirs = await self._heirs(path)
        whole = next((heir for heir in heirs if same(dig(self.result, *heir), value)), None)
        if whole:
            carried.moves[path] = [whole]
        elif value and isinstance(value, dict | list) and heirs:
            if len(heirs) == 1:
                carried.moves[path] = heirs
            for step, _ in children(value):
                await self._follow((*path, step))
        elif heirs:
            carried.moves[path] = heirs
            if is_respelled(value, dig(self.back, *path)):
                carried.rewritten.append(path)
        elif value in _EMPTY and self._has_room_for(path):  # Go's omitempty
            carried.obj = put(carried.obj, path, value)
        elif value is not None and not same(dig(self.back, *path), value):
            carried.moves[path] = []
            carried.lost.append(path)

    async def _heirs(self, path: Path) -> list[Path]:
        """Returns what in the result depends on the value at a path."""
        value = dig(self.obj, *path)
        # A value that comes back is not lost. Then its heirs only place comments, and the last ones will do.
        last = self._known.get(path)
        if last and same(dig(self.back, *path), value) and all(has(self.result, heir) for heir in last):
            return last
        if isinstance(path[-1], int) and value and isinstance(value, dict):
            probe = put(self.obj, path, {})  # removing it would shift the items that follow
        else:
            probe = without(self.obj, [path])
        try:
            lacking = await self._convert(probe)
        except Refused:
            return [path] if same(dig(self.back, *path), value) else []
        changed = [item.path for item in differences(self.result, lacking) if item.kind != "added"]
        self._known[path] = [self._innermost(heir, value) for heir in changed]
        return self._known[path]

    def _innermost(self, path: Path, value: Any) -> Path:
        """Goes down from a path of the result, through the mappings that exist only to hold a value."""
        inner = dig(self.result, *path)
        while _has_one_key(inner) and not same(inner, value):
            if _has_one_key(value) and not _holds(inner, value):
                break
            path = (*path, *inner)
            inner = dig(self.result, *path)
        return path

    def _has_room_for(self, path: Path) -> bool:
        parent = dig(self._carried.obj, *path[:-1])
        return isinstance(parent, dict) and path[-1] not in parent and self._schema.at(path) is not None

    def _unasked(self, path: Path, heirs: list[Path]) -> list[Path]:
        """Returns the nulls and defaults at or below a path that no value of the manifest asked for."""
        value = dig(self.result, *path)
        if any(covers(heir, path) for heir in heirs):
            return []
        node = self._schema.at(path) or ANYTHING
        is_default = not node.nullable if value is None else same(value, node.default)
        if is_default and isinstance(path[-1], str) and not any(covers(path, heir) for heir in heirs):
            return [path]
        return [found for step, _ in children(value) for found in self._unasked((*path, step), heirs)]


def _has_one_key(value: Any) -> bool:
    return isinstance(value, dict) and len(value) == 1


def _holds(outer: Json, value: Json) -> bool:
    return any(
        same(item, value) or (isinstance(item, dict) and _holds(item, value)) for item in outer.values()
    )
