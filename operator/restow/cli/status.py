from typing import Any

import click

from restow.cli import options
from restow.cli.common import Cluster, cluster_options


@click.command("status")
@options.crd_names
@options.every_crd("List every CRD, also those that need nothing.")
@options.files()
@options.strict
@options.output()
@cluster_options
def command(
    cluster: Cluster, names: tuple[str, ...], every: bool, files: tuple[str, ...], **flags: Any
) -> None:
    """Say which CRDs need something, and what. Writes nothing.

    Exit status 0 means that every CRD is healthy.
    """
    from restow.cli.runner import run
    from restow.engine.job import Job
    from restow.report.report import Report
    from restow.report.status import status_report
    from restow.status.survey import survey

    chosen = options.selection(names, every, files, needed=False)

    async def work(job: Job) -> Report:
        statuses, warnings = await survey(job, chosen)
        return status_report(statuses, warnings, asked=bool(names or chosen.in_files or every))

    run(cluster, work, writes=False, **flags)
