"""Defines what the layers tell each other in place of sentences: facts, remedies, notices and errors.

Only `report` puts a fact into words, and adds the cluster's flags and the quoting to a remedy.
"""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from restow.model.reasons import Gravity, Reason

_UNPROVEN = frozenset(reason for reason in Reason if reason.gravity is Gravity.UNPROVEN)


class Fact:
    """One thing that a person may need to know: its kind, and the particulars.

    The kind `check.field-dropped` has its words under `field-dropped` in `report/words/check.py`.
    """

    def __init__(self, kind: str, /, **particulars: Any) -> None:
        self.kind = kind
        # An error stands for its fact, so that two which say the same are equal.
        self.particulars = {
            name: value.fact if isinstance(value, Exception) and hasattr(value, "fact") else value
            for name, value in particulars.items()
        }

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fact) and (self.kind, self.particulars) == (other.kind, other.particulars)

    def __hash__(self) -> int:
        plain = (value for value in self.particulars.values() if isinstance(value, str | int))
        return hash((self.kind, frozenset(plain)))

    def __repr__(self) -> str:
        return f"Fact({self.kind!r}, {self.particulars})"


def quoted(text: str) -> Fact:
    """Words that are not restow's to choose now: a server's, a library's, or those of a stored status."""
    return Fact("common.quoted", text=text)


@dataclass(frozen=True)
class Command:
    """A command that a person can run about a finding."""

    program: str
    arguments: tuple[str, ...]
    piped_to: "Command | None" = None


@dataclass(frozen=True)
class Again:
    """The command that the user typed, with the flags that they gave it."""

    adding: tuple[str, ...] = ()
    without: tuple[str, ...] = ()  # flags by their long names (but -f), each with its values
    operands: tuple[str, ...] | None = None  # in place of the user's
    verb: str = ""  # in place of the user's


Remedy = Command | Again


def restow(*arguments: str, piped_to: Command | None = None) -> Command:
    return Command("restow", arguments, piped_to)


def kubectl(*arguments: str) -> Command:
    return Command("kubectl", arguments)


def helm(*arguments: str, piped_to: Command | None = None) -> Command:
    return Command("helm", arguments, piped_to)


def repeated(flag: str, values: Iterable[str]) -> tuple[str, ...]:
    return tuple(word for value in values for word in (flag, value))


@dataclass(frozen=True)
class Place:
    file: str
    line: int


@dataclass(frozen=True)
class Notice:
    """A problem or a warning, with what is needed to act on it."""

    reason: str  # a Reason, unless it was read from a Migration that another release wrote
    fact: Fact
    paths: tuple[str, ...] = ()
    _: KW_ONLY
    remedies: tuple[Remedy, ...] = ()  # to be run in this order
    place: Place | None = None
    waivers: tuple[str, ...] = ()  # lines for a file of waivers that would accept it


def failed_verdict(problems: Iterable[Notice]) -> str:
    return "unproven" if all(problem.reason in _UNPROVEN for problem in problems) else "blocked"


class RestowError(Exception):
    """An error that a person can act on. The words of its fact name the cause and the fix."""

    def __init__(self, fact: Fact | None = None, *remedies: Remedy) -> None:
        super().__init__(fact)
        self.remedies = remedies

    @property
    def fact(self) -> Fact:
        return self.args[0] or quoted(type(self).__name__)


class BadInput(RestowError):
    """An argument or a file that restow cannot use."""


class Problem(RestowError):
    """Something that stops a whole run, under a reason that is part of the public interface."""

    def __init__(self, reason: str, fact: Fact, *remedies: Remedy) -> None:
        super().__init__(fact, *remedies)
        self.reason = reason
