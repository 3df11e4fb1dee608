from typing import Any

import click

from restow.cli import options
from restow.cli.common import DURATION, Cluster, cluster_options, output_option
from restow.cli.runs import job_settings, run_on_crds

_SKIPPABLE = ("Traffic", "Writers", "OwnerReferences", "HelmReleases", "Conversion")


@click.command("check")
@options.crd_names
@options.every_crd
@click.option(
    "-f",
    "--filename",
    "files",
    metavar="PATH",
    multiple=True,
    help="Check the release in this file or folder before it is applied. - is standard input.",
)
@click.option(
    "--against",
    metavar="PATH",
    multiple=True,
    help="With -f: compare with this earlier release, not a cluster.",
)
@click.option("--to", "target", metavar="VERSION", help="Check a move of the storage flag to this version.")
@options.allow_loss
@options.backup
@click.option(
    "--skip-check",
    "skip_checks",
    type=click.Choice(_SKIPPABLE),
    multiple=True,
    help="With -f: leave this check out.",
)
@click.option(
    "--quiet-period",
    type=DURATION,
    default="5s",
    show_default=True,
    help="With -f: how long to watch for calls to a version that the release unserves or removes.",
)
@options.max_rate
@options.retry_for
@output_option
@cluster_options
def command(
    cluster: Cluster,
    names: tuple[str, ...],
    every: bool,
    files: tuple[str, ...],
    against: tuple[str, ...],
    target: str | None,
    skip_checks: tuple[str, ...],
    quiet_period: float,
    retry_for: float,
    output: str,
    **settings: Any,
) -> None:
    """Say what an upgrade or a migration would break. Writes nothing.

    Run it with -f before every upgrade.
    """
    if sum(map(bool, (names, every, files))) != 1:
        raise click.UsageError("Choose the CRDs in one way: by name, with --all, or with -f.")
    if not files and (against or skip_checks):
        raise click.UsageError(f"{'--against' if against else '--skip-check'} goes with -f.")
    if files and target:
        raise click.UsageError("With -f, the files say which version is stored. Leave out --to.")
    if against and (skip_checks or settings["backup"]):
        raise click.UsageError("--against reads no cluster, so it takes neither --backup nor --skip-check.")
    if "-" in files and "-" in against:
        raise click.UsageError("Only one of -f and --against can read standard input.")
    settings = job_settings(patience=retry_for, skip_checks=frozenset(skip_checks), **settings)
    if not files:
        run_on_crds(cluster, names, every=every, target=target, write=False, settings=settings, output=output)
        return

    from restow.cli.previews import check_against, check_on_cluster

    if against:
        check_against(files, against, settings["allow_loss"], output)
    else:
        check_on_cluster(cluster, files, quiet_period, settings, output)
