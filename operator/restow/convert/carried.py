"""Holds what becomes of one manifest in another version: where its values go, and which are lost."""

from dataclasses import dataclass, field
from typing import Any

from restow.model.durations import parse_duration
from restow.model.facts import BadInput, Fact, RestowError
from restow.model.paths import Moves, Path
from restow.model.values import Json, same


class Refused(RestowError):
    """The conversion cannot take this object. Its fact holds none of the object's values."""

    def __init__(self, fact: Fact, path: Path = ()) -> None:
        super().__init__(fact)
        self.path = path


@dataclass
class Carried:
    obj: Json
    moves: Moves = field(default_factory=dict)
    lost: list[Path] = field(default_factory=list)
    rewritten: list[Path] = field(default_factory=list)  # these convert back to another text
    dropped: list[Path] = field(default_factory=list)  # on purpose, by a rule
    constants: list[Path] = field(default_factory=list)  # what a rule adds from no value of the manifest


def is_respelled(value: Any, back: Any) -> bool:
    return isinstance(back, str | int | float) and not same(back, value) and not same_duration(back, value)


def same_duration(first: Any, second: Any) -> bool:
    try:
        return type(first) is type(second) is str and parse_duration(first) == parse_duration(second)
    except BadInput:
        return False
