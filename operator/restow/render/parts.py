"""The parts of a repository that take a program to render, and what comes of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from restow.files.source import Source
from restow.model.facts import BadInput, Fact, Place, RestowError
from restow.model.paths import Path
from restow.model.values import Json, dig


class Unfollowed(RestowError):
    """Why a part cannot be rendered."""


class Rendered(Source):
    """A program's output. It is in no file, so all of it stands at the place that asked for it."""

    def __init__(self, data: bytes, place: Place, *, by_helm: bool = False) -> None:
        try:
            super().__init__(data, place.file)
        except BadInput:  # its words may quote a value
            raise Unfollowed(Fact("render.not-yaml")) from None
        self._line = place.line
        if not by_helm:  # only Helm itself treats crds/ apart from templates/
            self.helm_sources = []

    def line(self, path: Path) -> int:
        return self._line


@dataclass(frozen=True)
class Output:
    source: Source
    unknown: Sequence[Fact] = ()  # what may differ on the cluster


@dataclass(frozen=True, kw_only=True)
class Part:
    name: str
    version: str = ""
    place: Place
    inputs: object  # all that decides its output. A part that has the same at both revisions has not changed.
    render: Callable[[], Output]
    obstacle: Fact | None = None  # if it is known without running anything


def unfollowed(name: str, place: Place, inputs: object, error: RestowError) -> Part:
    def fail() -> Output:
        raise Unfollowed(error.fact, *error.remedies)

    return Part(name=name, place=place, inputs=(name, inputs), render=fail, obstacle=error.fact)


def text(value: Any, *path: object) -> str:
    """Like the two below, it takes a value of the wrong type for one that is absent."""
    found = dig(value, *path)
    return str(found) if isinstance(found, str | int | float) else ""


def items(value: Any, *path: object) -> list[Any]:
    return found if isinstance(found := dig(value, *path), list) else []


def mapping(value: Any, *path: object) -> Json:
    return found if isinstance(found := dig(value, *path), dict) else {}
