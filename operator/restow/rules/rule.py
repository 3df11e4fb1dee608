"""Describes rules once they have been read, and what one of them did to an object."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from restow.model.facts import BadInput, Fact
from restow.model.paths import Path, Wildcard

Function = Callable[..., Any]
ONE_WAY = ("drop", "refuse")  # the actions that have no way back


@dataclass(frozen=True)
class Condition:
    """This tests a field of the listed version, in either direction. It has one of the other three parts."""

    field: Path
    values: tuple[Any, ...] = ()
    is_set: bool | None = None
    differs_from: Path = ()

    @property
    def paths(self) -> tuple[Path, ...]:
        return (self.field, self.differs_from) if self.differs_from else (self.field,)

    def excludes(self, other: Condition) -> bool:
        """Says whether the two can never hold together."""
        comparable = self.field == other.field and bool(self.values and other.values)
        return comparable and not any(value in other.values for value in self.values)


@dataclass(frozen=True, kw_only=True)
class Rule:
    """Sources are paths of one version and targets of the other, so the order of rules means nothing."""

    name: Fact = field(compare=False)
    action: str
    back: str  # the action of its way back
    sources: tuple[Path, ...]
    targets: tuple[Path, ...]
    backward: bool = False  # from the hub
    fills: bool = False  # it only gives a value to a field that has none
    conditions: tuple[Condition, ...] = ()  # only a rule with no way back has several
    options: dict[str, Any] = field(default_factory=dict, compare=False)  # all its keys, as written
    values: tuple[tuple[Any, Any], ...] = ()  # of mapValues
    functions: tuple[Function, ...] = ()  # this way, and back
    among: Path = ()  # the list of a lookup, in the listed version
    inner: tuple[Rule, ...] = ()  # for the item that a lookup finds

    @property
    def when(self) -> Condition | None:
        return self.conditions[0] if self.conditions else None

    @property
    def moves_whole(self) -> bool:
        return self.action in ("rename", "within", "fallback")

    @property
    def is_one_way(self) -> bool:
        return self.action in ONE_WAY

    @property
    def is_overlay(self) -> bool:
        """An overlay acts on the result of the other rules, which are called plain."""
        return self.fills or self.is_one_way or self.action == "constant" or bool(self.conditions)

    @property
    def layer(self) -> tuple[int, bool]:
        """Overlays act in this order. One with a condition replaces a value last, or fills a gap first."""
        if not self.fills:
            return 0, self.when is not None
        return 2 if self.action == "default" else 1, self.when is None

    @property
    def paths(self) -> list[Path]:
        return [*self.sources, *self.targets, *(path for test in self.conditions for path in test.paths)]

    @property
    def subject(self) -> Path:
        """A one-way rule is about this field: the one that it drops, or the innermost that it tests."""
        if self.sources:
            return self.sources[0]
        return max(self.paths, key=lambda path: len(collections_in(path)))

    def inverse(self) -> Rule:
        return dataclasses.replace(
            self,
            action=self.back,
            back=self.action,
            sources=self.targets,
            targets=self.sources,
            backward=not self.backward,
            values=tuple((new, old) for old, new in self.values),
            functions=self.functions[::-1],
            inner=tuple(rule.inverse() for rule in self.inner),
        )

    def implied(self) -> list[Rule]:
        """Returns a rule with the action `within` for each list or map on its way, which renames that."""
        pairs = zip(collections_in(self.sources[0]), collections_in(self.targets[0]), strict=True)
        return [
            Rule(name=self.name, action="within", back="within", sources=(source,), targets=(target,))
            for source, target in pairs
        ]


@dataclass(frozen=True, kw_only=True)
class RuleSet:
    """These are one kind's rules: for each listed version, how its fields become those of the hub."""

    place: str
    group: str
    kind: str
    hub: str
    versions: dict[str, list[Rule]]


@dataclass(frozen=True)
class Change:
    """A rule acted at one place. There are no sources if it set a value, and no targets if it removed one."""

    rule: Rule
    sources: tuple[Path, ...]
    targets: tuple[Path, ...]
    lossy: bool = False  # the targets got only a part of the value, or none of it


def collections_in(path: Path) -> list[Path]:
    """Returns the lists and maps that a path passes through."""
    return [path[:index] for index, step in enumerate(path) if isinstance(step, Wildcard)]


@contextlib.contextmanager
def about(place: Fact | str) -> Iterator[None]:
    """Adds to a fault where it was found."""
    try:
        yield
    except BadInput as error:
        raise BadInput(Fact("rules.at", place=place, fault=error)) from None
