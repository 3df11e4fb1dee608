"""Recognising the items of a list again after a client has edited, moved, added or removed some."""

import zlib
from collections import defaultdict
from typing import Any

import orjson

from restow.model.schema import Schema

_MOST_COMPARISONS = 40_000


def identifying_keys(items: list[Any], schema: Schema) -> list[str]:
    """The schema's list-map keys, or else `name`, if they tell these items apart."""
    keys: list[str] = schema.raw.get("x-kubernetes-list-map-keys") or ["name"]
    identities = {identity(item, keys) for item in items}
    return keys if len(identities) == len(items) and None not in identities else []


def identity(item: Any, keys: list[str]) -> tuple[Any, ...] | None:
    if type(item) is not dict:
        return None
    values = tuple(map(item.get, keys))
    for value in values:
        if type(value) is not str and type(value) is not int:
            return None
    return values


def fingerprint(item: Any) -> list[int]:
    """A checksum for each field. These are stored, so the way to compute them is fixed."""
    parts = item.items() if type(item) is dict else [item]
    return sorted([zlib.crc32(orjson.dumps(part, option=orjson.OPT_SORT_KEYS)) for part in parts])


def match_by_content(earlier: list[list[int]], items: list[Any]) -> dict[int, int]:
    """Where each earlier item is now: equal ones first, then the most alike, then by position."""
    current = [fingerprint(item) for item in items]
    same_length = len(earlier) == len(current)
    matches = {old: old for old in range(len(earlier)) if same_length and earlier[old] == current[old]}
    free = defaultdict(list)
    for new in reversed(range(len(current))):
        if new not in matches:
            free[tuple(current[new])].append(new)
    for old, checksums in enumerate(earlier):
        if old not in matches and (equal := free.get(tuple(checksums))):
            matches[old] = equal.pop()

    olds = [old for old in range(len(earlier)) if old not in matches]
    news = {new for indexes in free.values() for new in indexes}
    pairs = [(old, old) for old in olds if old in news]
    if len(olds) * len(news) <= _MOST_COMPARISONS:
        pairs = [(old, new) for old in olds for new in news]
    shared = {(old, new): len({*earlier[old]} & {*current[new]}) for old, new in pairs}
    for old, new in sorted(pairs, key=lambda pair: (-shared[pair], abs(pair[0] - pair[1]), pair)):
        alike = 2 * shared[old, new] >= max(1, len(earlier[old]))
        if old not in matches and new in news and (alike or (same_length and old == new)):
            matches[old] = new
            news.remove(new)
    return matches
