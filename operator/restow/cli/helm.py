"""Runs the Helm command that `check` and `upgrade` take after `--`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import click

from restow.cli.common import Cluster
from restow.cli.invocation import helm_arguments
from restow.cli.release_options import requested

if TYPE_CHECKING:
    from restow.engine.job import Job
    from restow.report.report import Report
    from restow.upgrade.planning import Order


def names_helm(operands: Sequence[str], **others: object) -> bool:
    """Says whether there is a Helm command, and then refuses each of the `others` flags that is set."""
    if helm_arguments() is None and not (operands[1:] and operands[0] == "helm"):
        return False
    if [*operands[1:]] != helm_arguments():
        raise click.UsageError("Put the Helm command last, after --: restow check -- helm upgrade NAME CHART")
    if given := [name for name, value in others.items() if value]:
        raise click.UsageError(f"A Helm command takes no --{given[0].replace('_', '-')} before the --.")
    return True


def run_with_helm(cluster: Cluster, flags: dict[str, Any], order: Order | None = None) -> NoReturn:
    """Upgrades around the Helm command, or without an `order` only checks it."""
    from restow.cli.runner import run
    from restow.helm.arguments import parse_command
    from restow.helm.checking import check_command
    from restow.helm.program import Helm, read_pipes
    from restow.helm.upgrading import upgrade_with_helm
    from restow.report.helm import command_report, helm_upgrade_report

    if flags["manifests"]:
        raise click.UsageError("--manifests goes with -f. The chart's own objects are checked anyway.")
    flags.pop("rules", None)
    command = parse_command(helm_arguments() or ())
    if order and command.has("--dry-run"):  # restow would prepare and migrate for real
        raise click.UsageError("For a dry run, put --dry-run before the --.")
    pipes = read_pipes(command)
    if "-" in pipes and "-" in (flags["waivers"], *flags["audit_log"]):
        raise click.UsageError("Only one flag can read standard input.")
    with requested(cluster, (), flags) as request:

        async def work(job: Job) -> Report:
            helm = Helm(command, pipes).aimed(cluster.targets()[0], job.api.login)
            if order is None:
                return command_report(await check_command(job, helm, request), request)
            return helm_upgrade_report(await upgrade_with_helm(job, helm, request, order), request)

        run(cluster, work, writes=order is not None and not order.dry_run, **flags)
