"""Reads the words of a Helm command as Helm does."""

import enum
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from restow.model.facts import BadInput, Fact

# It stands for a value in a repeated command. Helm refuses it in --set, so it cannot become one by accident.
WITHHELD = "<as before>"

SETTINGS = ("--set", "--set-string", "--set-json", "--set-literal")
VALUES = ("--values", "--set-file", *SETTINGS)
# These flags take a value. The first go with every command, and the second say where the chart is.
_GLOBAL = (
    *("--namespace", "--kubeconfig", "--kube-context", "--kube-apiserver", "--kube-as-user"),
    *("--kube-as-group", "--kube-ca-file", "--kube-tls-server-name", "--kube-token", "--burst-limit"),
    *("--qps", "--registry-config", "--repository-cache", "--repository-config", "--content-cache"),
)
_CHART = (
    *("--version", "--repo", "--username", "--password", "--ca-file", "--cert-file", "--key-file"),
    *("--keyring", "--name-template"),
)
_WITH_VALUE = {
    *(*_GLOBAL, *_CHART, *VALUES, "--description", "--history-max", "--labels", "--output", "--timeout"),
    *("--post-renderer", "--post-renderer-args", "--cascade", "--color", "--colour"),
}
GLOBAL = (*_GLOBAL, "--kube-insecure-skip-tls-verify")
RENDERING = (
    *(*GLOBAL, *_CHART, *VALUES, "--devel", "--verify", "--plain-http", "--pass-credentials"),
    *("--insecure-skip-tls-verify", "--generate-name", "--enable-dns", "--skip-schema-validation"),
)
_SHORT = {
    "f": "--values",
    "g": "--generate-name",
    "h": "--help",
    "i": "--install",
    "l": "--labels",
    "n": "--namespace",
    "o": "--output",
}
_SECRET = (*SETTINGS, "--password", "--kube-token", "--post-renderer-args")
_LOGIN_IN_URL = re.compile(r"://[^/]*@|://.*\?")
_OFF = ("false", "f", "0", "none")


class Verb(enum.StrEnum):
    UPGRADE = enum.auto()
    INSTALL = enum.auto()
    ROLLBACK = enum.auto()
    UNINSTALL = enum.auto()


_VERBS = {verb.value: verb for verb in Verb} | dict.fromkeys(("delete", "del", "un"), Verb.UNINSTALL)


@dataclass(frozen=True)
class Word:
    """This is a flag by its long name, or an operand if `flag` is empty."""

    flag: str
    value: str | None = None

    @property
    def text(self) -> str:
        if self.value is None:
            return self.flag
        return f"{self.flag}={self.value}" if self.flag else self.value


@dataclass(frozen=True)
class HelmCommand:
    verb: Verb
    words: tuple[Word, ...]

    @property
    def operands(self) -> list[str]:
        return [word.text for word in self.words if not word.flag]

    @property
    def releases(self) -> list[str]:
        """Returns the names of the releases, or none if Helm makes one up."""
        if self.verb is Verb.UNINSTALL:
            return self.operands
        return [] if self.verb is Verb.INSTALL and len(self.operands) < 2 else self.operands[:1]

    def value(self, flag: str) -> str | None:
        """Returns the last value of a flag. One that stands alone is true."""
        given = ["true" if word.value is None else word.value for word in self.words if word.flag == flag]
        return given[-1] if given else None

    def has(self, *flags: str) -> bool:
        return any((self.value(flag) or "none").lower() not in _OFF for flag in flags)

    def only(self, flags: Collection[str]) -> list[Word]:
        return [word for word in self.words if word.flag in flags]

    def without(self, *flags: str) -> "HelmCommand":
        return replace(self, words=tuple(word for word in self.words if word.flag not in flags))

    def back_to(self, revision: int) -> "HelmCommand":
        operands = Word("", self.operands[0]), Word("", str(revision))
        return replace(self, words=(*operands, *self.without("").words))

    def repeated(self) -> list[str]:
        """Returns the command as a report may show it."""
        shown = [
            replace(word, value=WITHHELD)
            if word.flag in _SECRET or _LOGIN_IN_URL.search(word.value or "")
            else word
            for word in self.words
        ]
        return ["helm", self.verb, *(word.text for word in shown)]


def parse_command(arguments: Sequence[str]) -> HelmCommand:
    """Reads the arguments that follow the word helm."""
    words = list(_words(arguments))
    first = next((word for word in words if not word.flag), None)
    if first is None or first.text not in _VERBS:
        raise BadInput(Fact("helm.no-verb", verbs=tuple(Verb)))
    words.remove(first)
    command = HelmCommand(_VERBS[first.text], tuple(words))
    if any(word.value == WITHHELD for word in words):
        raise BadInput(Fact("helm.withheld", placeholder=WITHHELD))
    if command.has("--help") or not command.operands:
        raise BadInput(Fact("helm.no-release", verb=command.verb))
    revision = command.operands[1:] if command.verb is Verb.ROLLBACK else []
    if not all(re.fullmatch("[0-9]{1,9}", item) for item in revision):
        raise BadInput(Fact("helm.bad-revision"))
    return command


def _words(arguments: Sequence[str]) -> Iterator[Word]:
    rest = iter(arguments)

    def value_of(flag: str) -> str:
        if (value := next(rest, None)) is None:
            raise BadInput(Fact("helm.no-value", flag=flag))
        return value

    # `helm install --server-side` is a switch, and that of the other commands takes a value.
    verb = next((item for item in arguments if item in _VERBS), "")
    with_value = _WITH_VALUE if verb == Verb.INSTALL else {*_WITH_VALUE, "--server-side"}
    for argument in rest:
        if argument == "--":
            yield from (Word("", item) for item in rest)
        elif argument.startswith("--"):
            flag, equals, value = argument.partition("=")
            if equals:
                yield Word(flag, value)
            else:
                yield Word(flag, value_of(flag) if flag in with_value else None)
        elif argument.startswith("-") and argument != "-":
            letters = argument[1:]
            while letters:  # as in -if values.yaml, -nshop and -n=shop
                flag, letters = _SHORT.get(letters[0], f"-{letters[0]}"), letters[1:]
                if flag in with_value or letters.startswith("="):
                    yield Word(flag, letters.removeprefix("=") if letters else value_of(flag))
                    break
                yield Word(flag)
        else:
            yield Word("", argument)
