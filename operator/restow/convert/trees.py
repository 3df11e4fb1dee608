"""Changed copies of JSON values. The original is never touched, and shares what is alike."""

from collections.abc import Iterable, Iterator
from typing import Any

from restow.model.paths import Moves, Path
from restow.model.values import Json, children, dig, has

Keys = tuple[str, ...]  # a path without its steps into lists


def put(value: Any, path: Path, item: Any) -> Any:
    """Sets the value at a path, all of which but the last step must exist."""
    if not path:
        return item
    copy = value.copy()
    copy[path[0]] = put(value[path[0]], path[1:], item) if path[1:] else item
    return copy


def without(value: Json, paths: Iterable[Path]) -> Json:
    """Removes the values at some paths, which are in the order of the value."""
    for path in reversed(list(paths)):  # so that no index shifts before its turn
        if has(value, path):
            parent = dig(value, *path[:-1]).copy()
            del parent[path[-1]]
            value = put(value, path[:-1], parent)
    return value


def leaves(value: Any, path: Path = ()) -> Iterator[Path]:
    if not (value and isinstance(value, dict | list)):
        yield path
    for step, item in children(value):
        yield from leaves(item, (*path, step))


def moved(path: Path, moves: Moves) -> Path:
    """Returns where a value is after some moves: below its nearest parent that went to just one place."""
    for depth in range(len(path), 0, -1):
        if len(heirs := moves.get(path[:depth], [])) == 1:
            return (*heirs[0], *path[depth:])
    return path


def keys_of(path: Path) -> Keys:
    return tuple(step for step in path if isinstance(step, str))
