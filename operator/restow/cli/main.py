"""The `restow` command: finds the subcommand, and turns errors into one line and an exit status."""

import importlib
import sys
from typing import Any

import click

from restow import __version__
from restow.cli.common import Cluster, cluster_options, exit_status
from restow.cli.invocation import TYPED
from restow.cli.output import buffer_stdout, fill_closed_streams, say
from restow.model.facts import RestowError

# Each is `command` in the module of that name, in the order in which a user meets them.
COMMANDS = (
    *("status", "check", "convert", "upgrade", "migrate", "retire", "callers", "repair", "restore"),
    *("rewrite", "keys", "operator", "guard-setup", "rbac", "webhook", "roundtrip", "demo", "completion"),
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = f"restow.cli.{cmd_name.replace('-', '_')}"
        return importlib.import_module(module).command if cmd_name in COMMANDS else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        ctx.meta[TYPED] = args[1:]
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        fill_closed_streams()
        buffer_stdout()
        try:
            return super().invoke(ctx)
        except RestowError as error:
            from restow.report.wording import one_line

            say(f"restow: {one_line(error)}", err=True)
            sys.exit(exit_status(error))


@click.group("restow", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="restow")
@cluster_options
def main(cluster: Cluster) -> None:
    """Upgrade the CRDs of a Kubernetes product without losing data or breaking a client.

    Begin with `restow status`. `restow check` says what a release would do, and `restow upgrade` does it.

    Exit status: 0 done or safe, 1 blocked or unsafe, 2 bad usage, 3 no cluster.
    """
