"""Reads and writes JSON values, and finds how two of them differ."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Final, Literal, NoReturn

import msgspec

from restow.model.paths import Path

Json = dict[str, Any]

# What the server changes on any write, whatever is written.
_BOOKKEEPING = frozenset({"managedFields", "resourceVersion", "generation"})
ABSENT: Final = object()  # the value of a field that is not there, as None is that of a null
_UNPAIRED = object()  # `differences` has a mark of its own, as a caller may compare ABSENT with a value


class Deep(Mapping[str, Any]):
    """Stands for a part of a value too deep to examine. It looks empty, and is encoded as it came."""

    def __init__(self, text: bytes) -> None:
        self.text = text

    def __getitem__(self, key: str) -> NoReturn:
        raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        return iter(())

    def __len__(self) -> int:
        return 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Deep | dict | list) and encode(other) == self.text

    def __or__(self, other: object) -> NoReturn:
        raise RecursionError("a value is nested too deeply to merge")

    __ror__ = __or__


def decode(text: bytes | bytearray | str) -> Any:
    """Reads JSON, or raises msgspec.DecodeError. An API server's replies go through `nesting` instead."""
    try:
        return msgspec.json.decode(text)
    except RecursionError:
        raise msgspec.DecodeError("JSON is nested too deeply") from None


def encode(value: Any, *, sort_keys: bool = False) -> bytes:
    return msgspec.json.encode(value, enc_hook=_as_it_came, order="sorted" if sort_keys else None)


def _as_it_came(value: object) -> object:
    if isinstance(value, Deep):
        return msgspec.Raw(value.text)
    raise TypeError(f"JSON has no {type(value).__name__}")


@dataclass(frozen=True)
class Difference:
    kind: Literal["dropped", "changed", "added"]
    path: Path


def content(obj: Json) -> Json:
    """Returns an object without its version label and the server's bookkeeping."""
    metadata = {key: value for key, value in obj.get("metadata", {}).items() if key not in _BOOKKEEPING}
    return {key: value for key, value in obj.items() if key != "apiVersion"} | {"metadata": metadata}


def differences(before: Any, after: Any, path: Path = ()) -> Iterator[Difference]:
    """Yields the topmost paths at which two values differ."""
    pending = [(before, after, path)]
    while pending:
        old, new, here = pending.pop()
        if old is new:
            continue
        if old is _UNPAIRED or new is _UNPAIRED:
            yield Difference("added" if old is _UNPAIRED else "dropped", here)
        elif isinstance(old, dict) and isinstance(new, dict):
            for key in reversed(old | new):
                if (first := old.get(key, _UNPAIRED)) is not (second := new.get(key, _UNPAIRED)):
                    pending.append((first, second, (*here, key)))
        elif isinstance(old, list) and isinstance(new, list):
            pairs = enumerate(itertools.zip_longest(old, new, fillvalue=_UNPAIRED))
            pending += reversed([(first, second, (*here, index)) for index, (first, second) in pairs])
        elif old != new or isinstance(old, bool) != isinstance(new, bool):  # in Python, True == 1
            yield Difference("changed", here)


def same(first: Any, second: Any) -> bool:
    return next(differences(first, second), None) is None


def dig(value: Any, *path: object) -> Any:
    """Returns the value at a path of keys and indexes, or None."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return value


def value_at(value: Any, path: Path) -> Any:
    """Returns the value at a path, or ABSENT. Unlike `dig`, it tells a null from a missing field."""
    for step in path:
        if type(value) is dict:
            value = value.get(step, ABSENT)
        elif type(value) is list and type(step) is int and 0 <= step < len(value):
            value = value[step]
        else:
            return ABSENT
    return value


def has(value: Any, path: Path) -> bool:
    return value_at(value, path) is not ABSENT


def children(value: Any) -> Iterable[tuple[Any, Any]]:
    """Returns the keys of a mapping or the indexes of a list, each with its value. A scalar has none."""
    if type(value) is dict:
        return value.items()
    return enumerate(value) if type(value) is list else ()


def object_name(namespace: str | None, name: str) -> str:
    return f"{namespace}/{name}" if namespace else name


def name_of(metadata: Json) -> str:
    return object_name(metadata.get("namespace"), metadata["name"])
