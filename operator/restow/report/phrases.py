"""Puts counts and lists as messages do."""

from collections.abc import Iterable

_MOST_NAMED = 10


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(names)[:_MOST_NAMED])


def listed(names: Iterable[str]) -> str:
    everything = list(names)
    more = len(everything) - _MOST_NAMED
    return ", ".join(first_few(everything)) + (f" and {more:,} more" if more > 0 else "")
