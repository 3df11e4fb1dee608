"""`restow check` judges a release, a Helm command or a migration, and writes nothing."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn

import click

from restow.cli import options
from restow.cli.common import Cluster, cluster_options, run_loop
from restow.cli.helm import names_helm, run_with_helm
from restow.cli.live_rules import read_rulebook, rules_option
from restow.cli.pull_request import base_option, render_option
from restow.cli.release_options import OWN_FLAGS, release_options, requested

if TYPE_CHECKING:
    from restow.check.request import Request
    from restow.engine.job import Job
    from restow.kube.crds import Selection
    from restow.model.values import Json
    from restow.report.report import Report


@click.command("check")
@options.crd_names
@options.every_crd("Every CRD that still lists an old stored version.")
@options.files("Check the release in this file or folder before it is applied. - is standard input.")
@click.option(
    "--against",
    metavar="PATH",
    multiple=True,
    help="With -f: compare with this earlier release, not a cluster.",
)
@base_option
@render_option
@click.option("--to", "target", metavar="VERSION", help="Check a move of the storage flag to this version.")
@rules_option
@options.allow_loss
@options.backup
@release_options
@options.max_rate
@options.retry_for
@options.strict
@options.output("sarif")
@cluster_options
def command(
    cluster: Cluster,
    names: tuple[str, ...],
    every: bool,
    files: tuple[str, ...],
    against: tuple[str, ...],
    target: str | None,
    **flags: Any,
) -> None:
    """Say what an upgrade or a migration would break. Writes nothing.

    With -f, it tries a release on your objects. restow upgrade does that too, and then carries it out.

    In place of -f, give your own Helm command: restow check -- helm upgrade shop ./chart
    """
    of_files = {name: flags[name] for name in ("base", "render", "rules")}
    if names_helm(names, filename=files, all=every, against=against, to=target, **of_files):
        run_with_helm(cluster, flags)
    if files and (names or every):
        raise click.UsageError("Choose the CRDs in one way: by name, with --all, or with -f.")
    if not files:
        of_releases = {name: flags.pop(name) for name in (*OWN_FLAGS, "base", "render")}
        of_releases |= {"against": against, "skip_check": flags["skip_checks"]}
        if given := [name for name, value in of_releases.items() if value and name != "quiet_period"]:
            raise click.UsageError(f"--{given[0].replace('_', '-')} goes with -f.")
    if files and target:
        raise click.UsageError("With -f, the files say which version is stored. Leave out --to.")
    offline = "--against" if against else flags.get("base") and "--base"
    if offline and (flags["skip_checks"] or flags["backup"] or flags["audit_log"]):
        raise click.UsageError(
            f"{offline} reads no cluster, so it takes no --backup, --skip-check or --audit-log."
        )
    if "-" in against and "-" in (*files, *flags["manifests"], flags["waivers"]):
        raise click.UsageError("Only one flag can read standard input.")
    if offline and flags["rules"]:
        raise click.UsageError("--rules is tried on live objects. For manifests, use restow convert.")
    read_rulebook(flags, writes=False, to_storage=bool(target))
    if not files:
        _check_migrations(cluster, options.selection(names, every), target, flags)
    with requested(cluster, files, flags, against) as request:
        if offline:
            _check_against(request, flags)
        _check_on_cluster(cluster, request, flags)


def _check_migrations(cluster: Cluster, chosen: Selection, target: str | None, flags: Json) -> NoReturn:
    from restow.cli.runner import run
    from restow.migrate.by_rules.moving import migrate_crds
    from restow.report.live import with_moves
    from restow.report.migrate import migration_report

    async def work(job: Job) -> Report:
        outcomes = await migrate_crds(job, chosen, target, write=False)
        return with_moves(migration_report(outcomes, write=False), outcomes)

    run(cluster, work, writes=False, **flags)


def _check_against(request: Request, flags: Json) -> NoReturn:
    from restow.check.comparing import compare_releases
    from restow.cli.printing import finish
    from restow.report.check import check_report
    from restow.report.pull_request import with_pins

    assert request.releases
    results = run_loop(compare_releases(request.releases.earlier or (), request, flags["allowances"]))
    report = with_pins(check_report(results, request, live=False), request.releases)
    finish(report, flags["output"], strict=flags["strict"])


def _check_on_cluster(cluster: Cluster, request: Request, flags: Json) -> NoReturn:
    from restow.check.live_check import check_release
    from restow.cli.runner import run
    from restow.report.check import check_report
    from restow.report.live import before_the_release, with_moves
    from restow.report.pull_request import with_pins

    async def work(job: Job) -> Report:
        results = await check_release(job, request)
        report = with_pins(with_moves(check_report(results, request), results), request.releases)
        return before_the_release(report, results)

    run(cluster, work, writes=False, **flags)
