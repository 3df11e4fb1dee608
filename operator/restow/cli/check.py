from typing import Any

import click

from restow.cli import options
from restow.cli.common import Cluster, cluster_options, output_option
from restow.cli.runs import job_settings, run_on_crds


@click.command("check")
@options.crd_names
@options.every_crd
@click.option("--to", "target", metavar="VERSION", help="Check a move of the storage flag to this version.")
@options.allow_loss
@options.backup
@options.max_rate
@options.retry_for
@output_option
@cluster_options
def command(
    cluster: Cluster,
    names: tuple[str, ...],
    every: bool,
    target: str | None,
    retry_for: float,
    output: str,
    **settings: Any,
) -> None:
    """Say what a migration would block on. Writes nothing."""
    if bool(names) == every:
        raise click.UsageError("Choose the CRDs in one way: by name or with --all.")
    settings = job_settings(patience=retry_for, **settings)
    run_on_crds(cluster, names, every=every, target=target, write=False, settings=settings, output=output)
