from typing import Any

import click

from restow.cli import options
from restow.cli.common import Cluster, cluster_options
from restow.cli.helm import names_helm, run_with_helm
from restow.cli.live_rules import read_rulebook, rules_option
from restow.cli.release_options import release_options, requested


@click.command("upgrade")
@click.argument("operands", metavar="[-- helm ...]", nargs=-1)
@options.files("The release, in a file or folder. - is standard input.")
@click.option("--dry-run", is_flag=True, help="Print the plan, and write nothing.")
@click.option(
    "--no-apply", is_flag=True, help="Leave applying the CRDs to their installer. Run it before and after."
)
@click.option("--downgrade", is_flag=True, help="Go back to a release that stores an earlier version.")
@rules_option
@options.allow_loss
@options.backup
@release_options
@options.settle
@options.pace
@options.max_rate
@options.max_write_rate
@options.retry_for
@options.strict
@options.output("sarif")
@cluster_options
def command(
    cluster: Cluster,
    operands: tuple[str, ...],
    files: tuple[str, ...],
    dry_run: bool,
    no_apply: bool,
    downgrade: bool,
    **flags: Any,
) -> None:
    """Take the cluster to a release's CRDs: check, prepare, apply and migrate.

    If anything in the release is blocked, nothing is changed. It applies CRDs only, and deletes none.

    In place of -f, give your own Helm command, which it runs: restow upgrade -- helm upgrade shop ./chart
    """
    from restow.cli.runner import run
    from restow.engine.job import Job
    from restow.report.report import Report
    from restow.report.upgrade import upgrade_report
    from restow.upgrade.planning import Order
    from restow.upgrade.upgrading import upgrade

    with_helm = names_helm(operands, filename=files, no_apply=no_apply, rules=flags["rules"])
    if not with_helm and (operands or not files):
        raise click.UsageError("Give the release's CRDs with -f, or your Helm command after --.")
    overrules = "ManagedElsewhere" in flags["skip_checks"]
    order = Order(applies=not no_apply, dry_run=dry_run, downgrade=downgrade, overrules_installer=overrules)
    if with_helm:
        run_with_helm(cluster, flags, order)
    read_rulebook(flags, writes=not dry_run, to_storage=downgrade)
    with requested(cluster, files, flags) as request:

        async def work(job: Job) -> Report:
            return upgrade_report(await upgrade(job, request, order), request, job.backup)

        run(cluster, work, writes=not dry_run, **flags)
