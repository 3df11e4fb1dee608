"""Follows a rule's path through an object, and from one version to the other."""

from collections.abc import Iterable, Iterator
from typing import Any

from restow.model.paths import Path, Wildcard, covers
from restow.model.schema.tree import Schema
from restow.model.values import ABSENT, Json, children, value_at
from restow.rules.rule import Rule


def destination(path: Path, rules: Iterable[Rule], target: Schema) -> Path | None:
    """Returns the one field that gets this one's value, by these rules or by its name."""
    readers = [(source, rule) for rule in rules for source in rule.sources if covers(source, path)]
    if readers:
        source, rule = max(readers, key=lambda reader: len(reader[0]))
        if not rule.moves_whole and (rule.sources != (path,) or len(rule.targets) > 1):
            return None
        path = rule.targets[0] + path[len(source) :]
    return path if target.at(path) else None


def elements(value: Any, path: Path) -> Iterator[Path]:
    """Yields, for each list item or map value on the path, the indexes and keys of its wildcards."""
    at = next((index for index, step in enumerate(path) if isinstance(step, Wildcard)), None)
    if at is None:
        yield ()
    elif type(collection := value_at(value, path[:at])) is (list if path[at] is Wildcard.ITEM else dict):
        for step, item in children(collection):
            yield from ((step, *inner) for inner in elements(item, path[at + 1 :]))


def bound(path: Path, element: Path) -> Path:
    """Returns the path within one of `elements`. Wildcards beyond that element stay."""
    if not element:
        return path
    steps = iter(element)
    return tuple([next(steps, step) if type(step) is Wildcard else step for step in path])


class Draft:
    """This edits an object that shares parts with another, copying each part at most once."""

    def __init__(self, value: Json) -> None:
        self.value = value.copy()
        self._own: dict[int, Any] = {}

    def put(self, path: Path, item: Any) -> bool:
        """Sets a value, and makes the mappings above it. Fails at a missing item. ABSENT empties a field."""
        parent: Any = self.value
        for depth, step in enumerate(path[:-1], 1):
            inner = parent.get(step) if type(parent) is dict else parent[step]
            wanted = list if type(path[depth]) is int else dict
            if wanted is list and value_at(inner, path[depth : depth + 1]) is ABSENT:
                return False
            if id(inner) not in self._own or type(inner) is not wanted:
                inner = parent[step] = inner.copy() if type(inner) is wanted else {}
                self._own[id(inner)] = inner
            parent = inner
        if item is not ABSENT:
            parent[path[-1]] = item
        elif type(parent) is dict:
            parent.pop(path[-1], None)
        return True

    def remove(self, path: Path) -> None:
        if value_at(self.value, path) is not ABSENT:
            self.put(path, ABSENT)
