from typing import Any

import click

from restow.cli import options
from restow.cli.common import Cluster, cluster_options


@click.command("repair")
@options.crd_names
@options.every_crd("Every CRD.")
@options.files(
    "The CRDs of the last release that had the version in which objects are stranded. "
    "With no name, these CRDs are repaired."
)
@click.option("--dry-run", is_flag=True, help="Write nothing, and say what would be mended.")
@click.option("--helm", is_flag=True, help="Also mend Helm's release records, as a new revision.")
@click.option(
    "--from",
    "also_old",
    metavar="VERSION",
    multiple=True,
    help="Count this served version as old, although it does not precede the storage version.",
)
@click.option(
    "--collect-orphans",
    is_flag=True,
    help="Also mend children whose owner is gone. The garbage collector then deletes them.",
)
@options.allow_loss
@options.backup
@options.settle
@options.max_rate
@options.max_write_rate
@options.retry_for
@options.output()
@cluster_options
def command(
    cluster: Cluster,
    names: tuple[str, ...],
    every: bool,
    files: tuple[str, ...],
    dry_run: bool,
    helm: bool,
    also_old: tuple[str, ...],
    collect_orphans: bool,
    **flags: Any,
) -> None:
    """Mend what still names an old version.

    That is objects stranded by a version removed too early, managedFields,
    owner references on any kind and, with --helm, release records.
    It also lets the deletion of a CRD go on that unreadable objects hold up.
    """
    from restow.cli.runner import run
    from restow.engine.job import Job
    from restow.files.reading import read_crds
    from restow.repair.repairing import repair_crds
    from restow.repair.result import Wishes
    from restow.report.repair import repair_report
    from restow.report.report import Report

    chosen = options.selection(names, every, () if names or every else files)
    earlier = chosen.in_files or (read_crds(files) if files else ())
    wishes = Wishes(
        earlier=earlier,
        maybe_not_earlier=bool(chosen.in_files),
        also_old=also_old,
        helm=helm,
        collect_orphans=collect_orphans,
        dry_run=dry_run,
    )

    async def work(job: Job) -> Report:
        done = await repair_crds(job, await chosen.resolve(job.api, lambda _: True), wishes)
        return repair_report(done, helm=helm)

    run(cluster, work, writes=not dry_run, **flags)
