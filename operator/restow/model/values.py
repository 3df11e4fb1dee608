"""JSON values, and how two of them differ."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from restow.model.paths import Path

Json = dict[str, Any]

# What the server changes on any write, whatever is written.
_BOOKKEEPING = frozenset({"managedFields", "resourceVersion", "generation"})


@dataclass(frozen=True)
class Difference:
    kind: Literal["dropped", "changed", "added"]
    path: Path


def content(obj: Json) -> Json:
    """An object without its version label and the server's bookkeeping."""
    metadata = {key: value for key, value in obj.get("metadata", {}).items() if key not in _BOOKKEEPING}
    return {key: value for key, value in obj.items() if key != "apiVersion"} | {"metadata": metadata}


def differences(before: Any, after: Any, path: Path = ()) -> Iterator[Difference]:
    """The topmost paths at which two values differ."""
    if before is after:
        return
    if isinstance(before, dict) and isinstance(after, dict):
        for key, value in before.items():
            if key not in after:
                yield Difference("dropped", (*path, key))
            elif value is not after[key]:
                yield from differences(value, after[key], (*path, key))
        yield from (Difference("added", (*path, key)) for key in after if key not in before)
    elif isinstance(before, list) and isinstance(after, list):
        for index, (old, new) in enumerate(zip(before, after, strict=False)):
            yield from differences(old, new, (*path, index))
        yield from (Difference("dropped", (*path, index)) for index in range(len(after), len(before)))
        yield from (Difference("added", (*path, index)) for index in range(len(before), len(after)))
    elif before != after or isinstance(before, bool) != isinstance(after, bool):  # in Python, True == 1
        yield Difference("changed", path)


def same(first: Any, second: Any) -> bool:
    return next(differences(first, second), None) is None


def dig(value: Any, *path: object) -> Any:
    """The value at a path of keys and indexes, or None."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return value


def object_name(namespace: str | None, name: str) -> str:
    return f"{namespace}/{name}" if namespace else name
