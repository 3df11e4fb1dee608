from dataclasses import replace
from typing import Any

import click

from restow.cli import options
from restow.cli.common import Cluster, cluster_options, run_loop
from restow.cli.pull_request import releases_in, render_option
from restow.cli.webhook_options import webhook_options


@click.command("convert")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(allow_dash=True))
@click.option(
    "--crd",
    "crd_paths",
    metavar="PATH",
    multiple=True,
    help="Take the CRDs from this file or folder, or - for standard input. Default: from the cluster.",
)
@render_option
@click.option("--to", metavar="VERSION", help="Default: each kind's storage version.")
@click.option("--write", is_flag=True, help="Edit the files in place. Without it, print a diff.")
@click.option("--rules", "rule_paths", metavar="PATH", multiple=True, help="Convert by these rules.")
@webhook_options
@options.allow_loss
@options.output("sarif")
@cluster_options
def command(
    cluster: Cluster,
    paths: tuple[str, ...],
    crd_paths: tuple[str, ...],
    rule_paths: tuple[str, ...],
    render: bool,
    to: str | None,
    write: bool,
    output: str,
    **settings: Any,
) -> None:
    """Move manifests in files to each kind's storage version, changing only the text that must change.

    It exits 1 if anything would change, or is left for a person.
    With --crd it reads no cluster, unless --context or --kubeconfig names one.
    --render takes the CRDs from what --crd pins, or else from what PATH pins.
    """
    from restow.cli.printing import finish
    from restow.cli.rule_files import read_rules
    from restow.convert.converting import convert_files
    from restow.convert.request import Request
    from restow.files.disk import is_pipe
    from restow.kube.client import Api
    from restow.report.convert import report_of
    from restow.report.pull_request import with_pins
    from restow.report.report import Report

    if [*paths, *crd_paths, *rule_paths].count("-") > 1:
        raise click.UsageError("Only one argument can be - for standard input.")
    if write and "-" in paths:
        raise click.UsageError(
            "--write edits files, so it cannot take standard input. Leave it out for a diff."
        )
    cluster.require_one()
    rules = read_rules(rule_paths)
    if render and not crd_paths:
        crd_paths = paths
    releases = releases_in(crd_paths, render=render) if crd_paths else None
    crds, root = (releases.require_crds(), releases.root) if releases else (None, None)
    request = Request(paths=paths, crds=crds, root=root, to=to, write=write, rules=rules, **settings)
    can_repeat = not any(map(is_pipe, (*paths, *crd_paths, *rule_paths)))

    async def work(api: Api | None) -> Report:
        converted = await convert_files(request, api)
        report = report_of(converted, written=write, itemised=output == "sarif", can_repeat=can_repeat)
        if releases:  # manifests of the kinds that are known can move, whatever else is pinned
            warnings = releases.problems + releases.warnings
            report = with_pins(report, replace(releases, problems=[], warnings=warnings))
        return report

    if crd_paths and not (cluster.contexts or cluster.kubeconfig):
        finish(run_loop(work(None)), output)

    from restow.cli.runner import run

    run(cluster, lambda job: work(job.api), writes=True, output=output)
