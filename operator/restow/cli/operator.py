from typing import Any

import click

from restow.cli import options
from restow.cli.common import DURATION, Cluster, Parsed, cluster_options
from restow.cli.logs import configure_logging, log_format_option
from restow.model.migration.automatic import Policy, check_window
from restow.model.migration.maintenance import parse_maintenance
from restow.model.values import Json

_PORT = click.IntRange(1, 65535)


def _controls(flags: dict[str, Any]) -> Json:
    """Takes the flags that become fields of a Migration, and gives those that are not at their default."""
    controls: Json = {}
    if (up_to := flags.pop("up_to")) != "Retire":
        controls["upTo"] = up_to
    if (pace := flags.pop("pace")) != "gentle":
        controls["pace"] = pace
    given = {
        "schedule": flags.pop("maintenance_schedule"),
        "duration": flags.pop("maintenance_duration"),
        "timeZone": flags.pop("maintenance_time_zone"),
    }
    if maintenance := {key: " ".join(value.split()) for key, value in given.items() if value is not None}:
        if not {"schedule", "duration"} <= maintenance.keys():
            raise click.UsageError(
                "A maintenance window needs --maintenance-schedule and --maintenance-duration."
            )
        parse_maintenance(maintenance)
        controls["maintenance"] = maintenance
    return controls


@click.command("operator", context_settings={"show_default": True})
@click.option(
    "--auto",
    type=click.Choice(["all", "opt-in", "off"]),
    default="all",
    help="Which CRDs get a Migration by themselves. A CRD opts in or out with the label restow.dev/auto.",
)
@click.option(
    "--rollback-window",
    type=Parsed("duration", check_window),
    default="14d",
    help="How long an automatic Migration keeps an old version served, or 'never' to retire none.",
)
@click.option(
    "--up-to",
    type=click.Choice(["Check", "Migrate", "Retire"], case_sensitive=False),
    metavar="[Check|Migrate|Retire]",
    default="Retire",
    help="How far an automatic Migration may go before a person raises its spec.upTo. Check writes nothing.",
)
@click.option(
    "--maintenance-schedule",
    metavar="CRON",
    help="When automatic Migrations may begin to write, such as '0 1 * * 6'. Default: at any time.",
)
@click.option("--maintenance-duration", metavar="DURATION", help="For how long, such as 4h.")
@click.option("--maintenance-time-zone", metavar="ZONE", help="Such as Europe/Berlin. Default: UTC.")
@click.option(
    "--pace", type=click.Choice(["gentle", "full"]), default="gentle", help="Of automatic Migrations."
)
@click.option(
    "--parallel", metavar="N", type=click.IntRange(min=1), default=1, help="CRDs rewritten at once."
)
@options.settle
@options.max_rate
@options.max_write_rate
@options.retry_for
@click.option("-n", "--namespace", metavar="NAME", help="Of the Lease. Default: its own, else restow-system.")
@click.option(
    "--lease-duration", type=DURATION, default="30s", help="How soon a replica takes over from one that died."
)
@click.option(
    "--listen",
    metavar="ADDRESS",
    envvar="RESTOW_LISTEN",
    show_envvar=True,
    help="Serve the guard, /healthz and /metrics here. Default: nowhere.",
)
@click.option("--health-port", metavar="PORT", type=_PORT, default=8081, envvar="RESTOW_HEALTH_PORT")
@click.option("--metrics-port", metavar="PORT", type=_PORT, default=8080, envvar="RESTOW_METRICS_PORT")
@click.option("--guard-port", metavar="PORT", type=_PORT, default=8443, envvar="RESTOW_GUARD_PORT")
@click.option(
    "--guard",
    type=click.Choice(["enforce", "warn", "off"]),
    default="enforce",
    help="Whether a change to a CRD that would destroy data is refused, only warned of, or not looked at.",
)
@log_format_option
@cluster_options
def command(cluster: Cluster, auto: str, rollback_window: str, log_format: str | None, **flags: Any) -> None:
    """Run the operator."""
    from restow.controller.process import Settings, operate

    if flags["lease_duration"] < 1:
        raise click.BadParameter("It must be 1s or more.", param_hint="--lease-duration")
    configure_logging(log_format)
    policy = Policy(auto=auto, window=rollback_window, controls=_controls(flags))
    settings = Settings(policy=policy, **flags)
    cluster.run(lambda api: operate(api, settings))
