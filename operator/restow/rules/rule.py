"""One rule, the rule that is its way back, and what a rule did to an object."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from restow.model.facts import BadInput, Fact
from restow.model.paths import Path, Wildcard


class Document(Protocol):
    @property
    def value(self) -> Any: ...
    @property
    def place(self) -> str: ...
    @property
    def aliased(self) -> int: ...
    def require_distinct_keys(self) -> None: ...


# Reads YAML or JSON, given its bytes and a name for them. It raises BadInput.
Parse = Callable[[bytes, str], Sequence[Document]]
Function = Callable[..., Any]


@dataclass(frozen=True)
class Condition:
    """A test of a field of the listed version, in either direction. It has one of the other three parts."""

    field: Path
    values: tuple[Any, ...] = ()
    is_set: bool | None = None
    differs_from: Path = ()

    @property
    def paths(self) -> tuple[Path, ...]:
        return (self.field, self.differs_from) if self.differs_from else (self.field,)

    def excludes(self, other: Condition) -> bool:
        return self.field == other.field and not any(value in other.values for value in self.values)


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
    parse: Parse | None = None

    @property
    def when(self) -> Condition | None:
        return self.conditions[0] if self.conditions else None

    @property
    def moves_whole(self) -> bool:
        """`within` is the rename of a list or a map that a path through it implies."""
        return self.action in ("rename", "within", "fallback")

    @property
    def is_one_way(self) -> bool:
        return self.action in ("drop", "refuse")

    @property
    def is_overlay(self) -> bool:
        """An overlay acts on the result of the other rules."""
        return self.fills or self.is_one_way or self.action == "constant" or bool(self.conditions)

    @property
    def layer(self) -> tuple[int, bool]:
        """Overlays act in this order: a condition lets one replace a value, or fill a gap, before others."""
        return self.fills + (self.action == "default"), (self.when is None) == self.fills

    @property
    def paths(self) -> list[Path]:
        return [*self.sources, *self.targets, *(path for test in self.conditions for path in test.paths)]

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

    def collections(self) -> Iterator[Rule]:
        """A rule through a list or a map implies that the collection on one side is that on the other."""
        for source, target in zip(*map(collections_in, (self.sources[0], self.targets[0])), strict=True):
            yield Rule(name=self.name, action="within", back="within", sources=(source,), targets=(target,))


@dataclass(frozen=True)
class Change:
    """What a rule did at one place. It has no sources if it set a value, and no targets if it removed one."""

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
