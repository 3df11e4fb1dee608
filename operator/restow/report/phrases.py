"""Puts counts and lists as messages do."""

from collections.abc import Iterable

from restow.model.checks import first_few


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str]) -> str:
    everything = list(names)
    named = first_few(everything)
    more = len(everything) - len(named)
    return ", ".join(named) + (f" and {more:,} more" if more > 0 else "")
