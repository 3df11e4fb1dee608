"""Cuts an object down to what shows a fault, while its schema still allows it."""

from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from restow.model.paths import Path
from restow.model.schema.tree import ANYTHING, RESOURCE_KEYS, Schema, with_defaults
from restow.model.schema.validation import violations
from restow.model.values import Json, children, dig
from restow.rules.places import Draft

_MOST_TRIES = 400
_PLAINEST: dict[type, tuple[Any, ...]] = {str: ("a",), int: (1,), float: (1, 0.5)}


async def shrink(obj: Json, schema: Schema, fails: Callable[[Json], Awaitable[bool]]) -> None:
    """Offers `fails` ever smaller objects. From the top down, most of a large one goes in a few tries."""
    tries = 0
    pending: list[Path] = [()]
    while pending:
        path = pending.pop()
        for smaller in _smaller(dig(obj, *path), path, schema.at(path) or ANYTHING):
            draft = Draft({"root": obj})
            draft.put(("root", *path), smaller)
            complete = with_defaults(draft.value["root"], schema)  # as the API server would have it
            if any(violations(complete, ANYTHING, schema)):
                continue
            if (tries := tries + 1) > _MOST_TRIES:
                return
            if await fails(complete):
                obj = draft.value["root"]
                pending.append(path)
                break
        else:
            if path[-1:] != ("metadata",):
                steps = [step for step, _ in children(dig(obj, *path)) if step not in ("apiVersion", "kind")]
                pending += [(*path, step) for step in steps]


def _smaller(value: Any, path: Path, schema: Schema) -> Iterator[Any]:
    if isinstance(value, dict):
        needed = set(schema.raw.get("required", ()))
        if schema.embedded or not path:
            needed.update(RESOURCE_KEYS)
        if path[-1:] == ("metadata",):
            needed.update(("name", "namespace", "uid"))
        for gone in _runs([key for key in value if key not in needed]):
            yield {key: item for key, item in value.items() if key not in gone}
    elif isinstance(value, list):
        for gone in _runs(list(range(len(value)))):
            yield [item for index, item in enumerate(value) if index not in gone]
    elif "format" not in schema.raw and value not in (plainest := _PLAINEST.get(type(value), ())):
        yield from plainest


def _runs(steps: list[Any]) -> Iterator[set[Any]]:
    """Yields all of them, then halves, and so on down to each alone."""
    size = len(steps)
    while size:
        yield from ({*steps[start : start + size]} for start in range(0, len(steps), size))
        size = (size + 1) // 2 if size > 1 else 0
