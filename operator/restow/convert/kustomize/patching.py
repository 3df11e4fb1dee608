"""Applies a patch to a custom resource, closely enough to compare two versions of one patch."""

from collections.abc import Iterator
from typing import Any

from restow.convert.trees import Keys, keys_of, moved, put, without
from restow.model.paths import Moves, Path
from restow.model.values import Json, children, dig, has, same

_IDENTITY = [("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace")]


def patched(obj: Json, patch: Any) -> tuple[Json, int]:
    """Returns the result, and how many operations failed. After an earlier patch they may not."""
    if isinstance(patch, dict):
        return _merged(obj, without(patch, _IDENTITY)), 0
    misses = 0
    for _, operation in children(patch):
        name = dig(operation, "op")
        path, source = _steps(obj, dig(operation, "path")), _steps(obj, dig(operation, "from"))
        if not path or path in _IDENTITY:
            continue
        value = dig(obj, *source) if source else operation.get("value")
        is_there = dig(obj, *path[:-1]) is not None if name == "add" else has(obj, source or path)
        if not is_there or (name == "test" and not same(dig(obj, *path), value)):
            misses += 1
        if name in ("remove", "move"):
            obj = without(obj, [source or path])
        if name in ("add", "replace", "move", "copy"):
            obj = _set(obj, path, value, insert=name != "replace")
    return obj, misses


def touched(patch: Any) -> Iterator[Keys]:
    """Yields the fields that a patch reads or sets. A merge patch sets no name, kind or version."""
    if isinstance(patch, dict):
        yield from _merged_into(without(patch, _IDENTITY), ())
        return
    for _, operation in children(patch):
        for pointer in (dig(operation, "path"), dig(operation, "from")):
            if isinstance(pointer, str):
                yield keys_of(_steps(None, pointer))


def _merged_into(patch: Json, keys: Keys) -> Iterator[Keys]:
    for key, item in patch.items():
        is_mapping = isinstance(item, dict) and not {"apiVersion", "kind"} <= item.keys()
        if is_mapping and (item or key == "metadata"):
            yield from _merged_into(item, (*keys, key))
        elif not key.startswith("$"):
            yield *keys, key


def _merged(value: Any, patch: Any) -> Any:
    """Applies a merge patch. Kustomize knows no custom resource's list keys, so a list replaces a list."""
    if not isinstance(patch, dict):
        return patch
    result = dict(value) if isinstance(value, dict) and patch.get("$patch") != "replace" else {}
    for key, item in patch.items():
        if item is None or dig(item, "$patch") == "delete":
            result.pop(key, None)
        elif not key.startswith("$"):
            result[key] = _merged(result.get(key), item)
    return result


def _steps(obj: Any, pointer: Any) -> Path:
    """Turns a JSON pointer into a path of an object."""
    path: Path = ()
    for text in pointer.split("/")[1:200] if isinstance(pointer, str) else ():
        parent = dig(obj, *path)
        if not isinstance(parent, dict) and text == "-":
            path += (len(parent) if isinstance(parent, list) else 0,)
        elif not isinstance(parent, dict) and text.isdecimal() and len(text) < 9:
            path += (int(text),)
        else:
            path += (text.replace("~1", "/").replace("~0", "~"),)
    return path


def _set(value: Any, path: Path, item: Any, *, insert: bool) -> Any:
    if not path:
        return item
    step, inner = path[0], _set(dig(value, path[0]), path[1:], item, insert=insert)
    if not isinstance(step, int):
        return (value if isinstance(value, dict) else {}) | {step: inner}
    items = value if isinstance(value, list) else []
    rest = items[step:] if insert and len(path) == 1 else items[step + 1 :]
    return [*items[:step], inner, *rest]


def redirected(operations: list[Any], obj: Json, moves: Moves) -> list[Any]:
    """Returns a JSON patch whose paths follow the fields that move: the same list, if none does."""
    for index, operation in enumerate(operations):
        for key in ("path", "from"):
            path = _steps(obj, dig(operation, key))
            if (now := moved(path, moves)) != path:
                texts = [str(step).replace("~", "~0").replace("/", "~1") for step in now]
                texts[-1] = "-" if operation[key].endswith("/-") else texts[-1]
                operations = put(operations, (index, key), "/" + "/".join(texts))
    return operations
