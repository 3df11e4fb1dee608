"""Turns a remedy into a command that can be pasted, and acts on the cluster that the report is about."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from restow.model.facts import Again, Command, Remedy

Flag = tuple[str, ...]  # its long name, and its value if it takes one

_HELM_FLAGS = {"--context": "--kube-context", "--as": "--kube-as-user", "--as-group": "--kube-as-group"}
_ON_THE_CLUSTER = ("restow", "kubectl", "helm")
_TAKE_MANY_CRDS = ("check", "migrate", "repair", "status")


@dataclass(frozen=True, kw_only=True)
class Invocation:
    """An invocation is the command that the user typed."""

    verb: str = ""
    operands: Sequence[str] = ()
    flags: Sequence[Flag] = ()  # but for those that choose the cluster or the form of the report
    cluster_flags: Sequence[Flag] = ()
    last: Sequence[str] = ()  # `--` and a Helm command, with its values withheld

    def spell(self, remedy: Remedy) -> str:
        command = self._again(remedy) if isinstance(remedy, Again) else remedy
        names = _HELM_FLAGS if command.program == "helm" else {}
        aim: list[str] = []
        for flag, value in self.cluster_flags:
            if command.program in _ON_THE_CLUSTER and flag not in command.arguments:
                aim += names.get(flag, flag), value
        piped = f" | {self.spell(command.piped_to)}" if command.piped_to else ""
        return shlex.join([command.program, *aim, *command.arguments]) + piped

    def _again(self, remedy: Again) -> Command:
        operands = self.operands if remedy.operands is None else remedy.operands
        kept = (word for flag in self.flags if flag[0] not in remedy.without for word in flag)
        return Command("restow", (remedy.verb or self.verb, *operands, *kept, *remedy.adding, *self.last))


def merged(remedies: Iterable[tuple[str, Remedy]]) -> list[Remedy]:
    """Joins the commands that differ only in their CRD. Each remedy comes with its CRD's name."""
    crds: dict[Remedy, list[str]] = {}
    for name, remedy in remedies:
        if isinstance(remedy, Command) and _names_only(remedy, name):
            rest = replace(remedy, arguments=(remedy.arguments[0], *remedy.arguments[2:]))
            crds[rest] = [*crds.pop(rest, []), name]  # it stands where the last of them stood
        else:
            crds.setdefault(remedy, [])
    return [
        replace(remedy, arguments=(remedy.arguments[0], *dict.fromkeys(names), *remedy.arguments[1:]))
        if names and isinstance(remedy, Command)
        else remedy
        for remedy, names in crds.items()
    ]


def _names_only(command: Command, crd: str) -> bool:
    verb, first, *rest = *command.arguments, ""
    if command.program != "restow" or first != crd:
        return False
    if verb == "retire":  # but not with --undo, which must stay ahead of the command that it prepares
        return len(command.arguments) == 3
    return verb in _TAKE_MANY_CRDS and rest[0][:1] in ("", "-")
