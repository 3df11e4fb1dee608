"""Recovers what the user typed, so that a report can advise the same command with a change."""

from collections.abc import Sequence

import click

from restow.helm.arguments import parse_command
from restow.report.commands import Flag, Invocation

TYPED = "restow.typed"  # in the context's `meta`: the subcommand's arguments, before they are parsed
_CHOOSE_A_CLUSTER = ("--kubeconfig", "--context", "--as", "--as-group")
_LEFT_OUT = (*_CHOOSE_A_CLUSTER, "--all-contexts", "--output")


def helm_arguments() -> list[str] | None:
    """Returns what follows `-- helm`, if the user has typed that."""
    typed = list(click.get_current_context().meta[TYPED])
    after = typed[typed.index("--") + 1 :] if "--" in typed else []
    return after[1:] if after[:1] == ["helm"] else None


def invocation(cluster_flags: Sequence[Flag] = ()) -> Invocation:
    context = click.get_current_context()
    given, _, _ = context.command.make_parser(context).parse_args(list(context.meta[TYPED]))
    operands: list[str] = []
    flags: list[Flag] = []
    for parameter in context.command.params:
        value = given.get(parameter.name or "")
        values = value if isinstance(value, list | tuple) else [value] if isinstance(value, str) else []
        if not isinstance(parameter, click.Option):
            operands += values
        elif max(parameter.opts, key=len) not in _LEFT_OUT:
            name = "-f" if "-f" in parameter.opts else max(parameter.opts, key=len)
            flags += [(name,)] if value is True else [(name, item) for item in values]
    helm = helm_arguments() if context.info_name in ("check", "upgrade") else None
    return Invocation(
        verb=context.info_name or "",
        operands=() if helm else operands,
        flags=flags,
        cluster_flags=cluster_flags,
        last=("--", *parse_command(helm).repeated()) if helm else (),
    )
