"""One manifest in another version: what it becomes, where its values go, and which of them are lost."""

import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from restow.convert.fitting import undeclared
from restow.convert.trees import children, has, put, without
from restow.model.crd import Crd
from restow.model.durations import parse_duration
from restow.model.facts import BadInput, Fact, RestowError
from restow.model.paths import Path
from restow.model.schema.tree import ANYTHING, Schema, as_stored, prune, with_defaults
from restow.model.values import Json, differences, dig, same
from restow.rules.annotation import KEPT_PREFIX
from restow.rules.transfer import Refusal, Transfer

Converter = Callable[[Json, str], Awaitable[Json]]  # takes an object and an apiVersion
Heirs = dict[Path, list[Path]]

_EMPTY: tuple[Any, ...] = (None, "", 0, [], {})


class Refused(RestowError):
    """The converter cannot convert this object. Its fact holds none of its values."""

    def __init__(self, fact: Fact, path: Path = ()) -> None:
        super().__init__(fact)
        self.path = path


@dataclass
class Carried:
    obj: Json
    moves: Heirs = field(default_factory=dict)  # nowhere, for what is removed
    lost: list[Path] = field(default_factory=list)
    rewritten: list[Path] = field(default_factory=list)
    other_defaults: list[Path] = field(default_factory=list)
    dropped: list[Path] = field(default_factory=list)  # on purpose, by a rule
    constants: list[Path] = field(default_factory=list)  # what a rule adds from no value of the manifest


def relabelled(obj: Json, crd: Crd, source: str, target: str) -> Carried:
    """Carries a manifest under strategy None."""
    schema = crd.schema(target)
    dropped = list(undeclared(obj, schema))
    carried = Carried(without(obj, dropped) | {"apiVersion": crd.api_version(target)})
    carried.moves = {path: [] for path in dropped}
    carried.lost = [path for path in dropped if dig(obj, *path) is not None]
    if source != target and source in crd.versions:
        old = crd.schema(source)
        if old.has_defaults or schema.has_defaults:
            before = without(with_defaults(obj, old), dropped)
            carried.other_defaults = _differing(before, with_defaults(carried.obj, schema))
    return carried


def transferred(obj: Json, crd: Crd, source: str, target: str, transfer: Transfer) -> Carried:
    """Carries a manifest by rules, which tell what they do."""
    schema, result = crd.schema(target), transfer.apply({"metadata": {}} | obj, target)
    if isinstance(result, Refusal):
        raise Refused(result.fact, result.path)
    carried = Carried(_tidied(obj, result.obj, schema), result.moves, result.lost)
    for change in result.changes:
        carried.dropped += change.sources if not change.targets else ()
        carried.constants += change.targets if not change.sources else ()
    if not isinstance(back := transfer.apply(result.obj, source), Refusal):
        carried.lost = [path for top in result.lost for path in _not_back(top, obj, back.obj)]
        pairs = ((path, dig(obj, *path), dig(back.obj, *path)) for path, to in result.moves.items() if to)
        carried.rewritten = [path for path, *both in pairs if _is_respelled(*both)]
    if source in crd.versions and (crd.schema(source).has_defaults or schema.has_defaults):
        before = transfer.apply({"metadata": {}} | with_defaults(obj, crd.schema(source)), target)
        if not isinstance(before, Refusal):
            carried.other_defaults = _differing(
                _tidied(obj, before.obj, schema), as_stored(carried.obj, schema)
            )
    return carried


async def traced(
    obj: Json, crd: Crd, source: str, target: str, converter: Converter, known: Heirs
) -> Carried:
    """Carries a manifest through a webhook. `known` gains what is learnt about this pair of versions."""
    schema = crd.schema(target)

    async def forth(value: Json) -> Json:
        return await converter({"metadata": {}} | value, crd.api_version(target))

    tracer = _Tracer(obj, _tidied(obj, await forth(obj), schema), forth, schema, known)
    with contextlib.suppress(Refused):
        tracer.back = await converter({"metadata": {}} | tracer.result, obj["apiVersion"])
    carried = await tracer.trace()
    if source in crd.versions and (crd.schema(source).has_defaults or schema.has_defaults):
        with contextlib.suppress(Refused):  # the API server fills in the old defaults before it converts
            before = _tidied(obj, await forth(with_defaults(obj, crd.schema(source))), schema)
            carried.other_defaults = _differing(prune(before, schema), as_stored(tracer.result, schema))
    return carried


def _differing(before: Json, after: Json) -> list[Path]:
    return [item.path for item in differences(before, after) if item.path[0] not in ("apiVersion", "status")]


def _tidied(obj: Json, result: Json, schema: Schema) -> Json:
    """Without what belongs in etcd and not in a manifest: the kept record, and what Go's structs add."""
    had = dig(obj, "metadata", "annotations") or {}
    kept = [key for key in dig(result, "metadata", "annotations") or () if key.startswith(KEPT_PREFIX)]
    result = without(result, [("metadata", "annotations", key) for key in kept if key not in had])
    result = without(result, undeclared(result, schema))
    for path in (("status",), ("metadata", "annotations"), ("metadata",)):
        if not has(obj, path) and (path == ("status",) or not dig(result, *path)):
            result = without(result, [path])
    return result


class _Tracer:
    """Finds where a value goes by converting the manifest once more without it.

    That needs no knowledge of the conversion, so it serves any webhook.
    """

    def __init__(
        self, obj: Json, result: Json, forth: Callable[[Json], Awaitable[Json]], schema: Schema, known: Heirs
    ) -> None:
        self.obj, self.result, self.back = obj, result, Json()
        self._forth, self._schema, self._known = forth, schema, known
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
        value, carried = dig(self.obj, *path), self._carried
        if has(self.result, path) and _same_duration(value, dig(self.result, *path)):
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
            if _is_respelled(value, dig(self.back, *path)):
                carried.rewritten.append(path)
        elif value in _EMPTY and self._has_room_for(path):  # Go's omitempty
            carried.obj = put(carried.obj, path, value)
        elif value is not None and not same(dig(self.back, *path), value):
            carried.moves[path] = []
            carried.lost.append(path)

    async def _heirs(self, path: Path) -> list[Path]:
        """What in the result depends on the value at a path."""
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
            lacking = await self._forth(probe)
        except Refused:
            return [path] if same(dig(self.back, *path), value) else []
        changed = [item.path for item in differences(self.result, lacking) if item.kind != "added"]
        self._known[path] = [self._innermost(heir, value) for heir in changed]
        return self._known[path]

    def _innermost(self, path: Path, value: Any) -> Path:
        """Below the mappings that exist only to hold the value."""
        while (
            isinstance(inner := dig(self.result, *path), dict) and len(inner) == 1 and not same(inner, value)
        ):
            if isinstance(value, dict) and len(value) == 1 and not _holds(inner, value):
                break
            path = (*path, *inner)
        return path

    def _has_room_for(self, path: Path) -> bool:
        parent = dig(self._carried.obj, *path[:-1])
        return isinstance(parent, dict) and path[-1] not in parent and self._schema.at(path) is not None

    def _unasked(self, path: Path, heirs: list[Path]) -> list[Path]:
        """The nulls and defaults at or below a path that no value of the manifest asked for."""
        value = dig(self.result, *path)
        if any(path[: len(heir)] == heir for heir in heirs):
            return []
        node = self._schema.at(path) or ANYTHING
        is_default = not node.nullable if value is None else same(value, node.default)
        if is_default and isinstance(path[-1], str) and not any(heir[: len(path)] == path for heir in heirs):
            return [path]
        return [found for step, _ in children(value) for found in self._unasked((*path, step), heirs)]


def _holds(outer: Json, value: Json) -> bool:
    return any(
        same(item, value) or (isinstance(item, dict) and _holds(item, value)) for item in outer.values()
    )


def _not_back(path: Path, obj: Json, back: Json) -> list[Path]:
    """Narrows a loss to the parts that do not convert back, such as all items of a list but the first."""
    found = differences(dig(obj, *path), dig(back, *path), path)
    return [item.path for item in found if item.kind != "added"] or [path]


def _is_respelled(value: Any, back: Any) -> bool:
    return isinstance(back, str | int | float) and not same(back, value) and not _same_duration(back, value)


def _same_duration(first: Any, second: Any) -> bool:
    try:
        return type(first) is type(second) is str and parse_duration(first) == parse_duration(second)
    except BadInput:
        return False
