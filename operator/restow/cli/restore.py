from pathlib import Path
from typing import Any

import click

from restow.cli import options
from restow.cli.common import Cluster, Parsed, cluster_options
from restow.model.paths import Path as FieldPath
from restow.model.paths import parse_path


@click.command("restore")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--dry-run", is_flag=True, help="Write nothing, and say what would be put back.")
@click.option(
    "--path",
    "only",
    type=Parsed("path", parse_path),
    multiple=True,
    help="Put back only what was lost at this path, such as spec.items[*].old.",
)
@click.option(
    "--overwrite", is_flag=True, help="Also where the path was edited, or the object created again."
)
@click.option("--create", is_flag=True, help="Also create the objects that somebody has deleted since.")
@options.settle
@options.max_rate
@options.retry_for
@options.output()
@cluster_options
def command(
    cluster: Cluster,
    folder: Path,
    dry_run: bool,
    only: tuple[FieldPath, ...],
    overwrite: bool,
    create: bool,
    **flags: Any,
) -> None:
    """Put back the values and objects that --backup saved.

    DIR is that folder, or one file of it. Later edits to other fields stay.
    Nothing is written to an object unless its CRD can hold the values.
    """
    from restow.cli.runner import run
    from restow.engine.job import Job
    from restow.report.report import Report
    from restow.report.restore import restore_report
    from restow.restore.backup_files import read_backup
    from restow.restore.restoring import restore
    from restow.restore.result import Choices

    copies, faults = read_backup(folder)
    choices = Choices(only=only, overwrite=overwrite, create=create, dry_run=dry_run)

    async def work(job: Job) -> Report:
        return restore_report(await restore(job, copies, choices), copies, faults, choices)

    run(cluster, work, writes=not dry_run, **flags)
