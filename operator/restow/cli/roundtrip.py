"""restow roundtrip"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from restow.cli import options
from restow.cli.common import Cluster, Parsed, cluster_options, complete_crds, run_loop
from restow.cli.webhook_options import webhook_options
from restow.model.allowances import Allowance, parse_allowances
from restow.model.facts import BadInput, Fact

if TYPE_CHECKING:
    from restow.engine.job import Job
    from restow.model.crd import Crd
    from restow.report.report import Report


@click.command("roundtrip")
@click.argument("name", metavar="[CRD]", required=False, shell_complete=complete_crds)
@click.option(
    "-f", "--filename", "paths", metavar="PATH", multiple=True, help="CRDs in a file, a folder or -."
)
@click.option(
    "--rules", "rule_paths", metavar="PATH", multiple=True, help="Test these rules, with no server."
)
@click.option("--annotated", is_flag=True, help="Test the rules in the CRD's annotation, with no server.")
@webhook_options
@click.option("--live", is_flag=True, help="Use the cluster's objects. Their values are never printed.")
@click.option(
    "--count", type=click.IntRange(1), default=1000, show_default=True, help="Objects for each version."
)
@click.option("--seed", type=int, default=0, show_default=True, help="The same seed gives the same objects.")
@options.allow_loss
@click.option(
    "--allow-invalid",
    type=Parsed("[CRD:]PATH", parse_allowances),
    multiple=True,
    callback=lambda _context, _option, lists: tuple(path for paths in lists for path in paths),
    help="Accept that a converted object breaks its new schema at this path, or below.",
)
@click.option("--ignore-empty", is_flag=True, help='Accept losing "", 0, false, null, [] and {}.')
@click.option("--allow-refusals", is_flag=True, help="Skip objects that the webhook refuses to convert.")
@options.output()
@cluster_options
def command(
    cluster: Cluster,
    name: str | None,
    paths: tuple[str, ...],
    rule_paths: tuple[str, ...],
    allowances: tuple[Allowance, ...],
    allow_invalid: tuple[Allowance, ...],
    ignore_empty: bool,
    allow_refusals: bool,
    output: str,
    **settings: Any,
) -> None:
    """Test a conversion: send objects to every other version and back. Writes nothing.

    It tests the CRD's own webhook, or strategy None, unless --rules, --annotated or --url names another.
    """
    from restow.authoring.roundtrip.tester import Plan
    from restow.authoring.roundtrip.trips import Tolerance
    from restow.cli.printing import finish
    from restow.cli.rule_files import read_rules
    from restow.cli.runner import run
    from restow.files.reading import read_crds
    from restow.kube.crds import read_crd, resolve_names
    from restow.report.roundtrip import roundtrip_report

    if not name and not paths:
        raise click.UsageError("Name a CRD of the cluster, or give files with -f.")
    if settings["url"] and (rule_paths or settings["annotated"]):
        raise click.UsageError("Test one conversion at a time: --url, or rules.")
    tolerance = Tolerance(allowances, allow_invalid, ignore_empty, allow_refusals)
    plan = Plan(rules=read_rules(rule_paths), tolerance=tolerance, **settings)
    crds = _named(read_crds(paths), name) if paths else []
    if crds and not plan.live:
        finish(roundtrip_report(run_loop(plan.test(crds)), plan.seed), output)

    async def on_cluster(job: Job) -> Report:
        chosen = crds or [await read_crd(job.api, full) for full in await resolve_names(job.api, [str(name)])]
        return roundtrip_report(await plan.test(chosen, job), None if plan.live else plan.seed)

    run(cluster, on_cluster, writes=False, output=output)


def _named(crds: list[Crd], name: str | None) -> list[Crd]:
    chosen = [crd for crd in crds if not name or name.lower() in (crd.name, crd.plural, crd.kind.lower())]
    if not chosen:
        raise BadInput(Fact("authoring.no-such-name", name=name, known=[crd.name for crd in crds]))
    return chosen
