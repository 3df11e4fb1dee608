"""Recognises the items of a list again after a client has edited, moved, added or removed some."""

import zlib
from collections import defaultdict
from typing import Any

from restow.model.values import encode

_MOST_COMPARISONS = 40_000


def identity(item: Any, keys: list[str]) -> tuple[Any, ...]:
    """Returns the item's values for these keys, or nothing if it lacks one."""
    if type(item) is not dict:
        return ()
    values: tuple[Any, ...] = ()
    for key in keys:
        if type(value := item.get(key)) not in (str, int):
            return ()
        values += (value,)
    return values


def fingerprint(item: Any) -> list[int]:
    """Returns a checksum for each field. These are stored, so the way to compute them is fixed."""
    parts = item.items() if type(item) is dict else [item]
    return sorted([zlib.crc32(encode(part, sort_keys=True)) for part in parts])


def match_by_content(earlier: list[list[int]], items: list[Any], budget: int) -> tuple[dict[int, int], int]:
    """Finds where each earlier item is now: equal ones first, then the most alike, then by position.

    It also counts the pairs that it compared. Past the budget, it compares only items in the same position.
    """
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
    if len(olds) * len(news) <= min(budget, _MOST_COMPARISONS):
        pairs = [(old, new) for old in olds for new in news]
    before, after = {old: {*earlier[old]} for old in olds}, {new: {*current[new]} for new in news}
    shared = {(old, new): len(before[old] & after[new]) for old, new in pairs}
    for old, new in sorted(pairs, key=lambda pair: (-shared[pair], abs(pair[0] - pair[1]), pair)):
        alike = 2 * shared[old, new] >= max(1, len(earlier[old]))
        if old not in matches and new in news and (alike or (same_length and old == new)):
            matches[old] = new
            news.remove(new)
    return matches, len(pairs)
