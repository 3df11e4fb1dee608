from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from restow.cli import options
from restow.cli.common import DURATION

if TYPE_CHECKING:
    from restow.callers.call_log import CallLog

_PATH = click.Path(exists=True, allow_dash=True)
_FORMS = "JSON lines, plain or gzipped; a folder of them; or - for standard input."

audit_log_option = click.option(
    "--audit-log",
    type=_PATH,
    multiple=True,
    help=f"The API server's audit log, to name who calls a version: {_FORMS}",
)
ignore_caller_option = click.option(
    "--ignore-caller",
    metavar="USER",
    multiple=True,
    help="With --audit-log: this user's calls hold nothing. A glob; repeatable.",
)


def read_log(paths: Sequence[str], ignored: Sequence[str]) -> "CallLog | None":
    """Reads what --audit-log and --ignore-caller were given."""
    from restow.callers.audit_log import read_audit_log

    if ignored and not paths:
        raise click.UsageError("--ignore-caller needs --audit-log, as only a log names callers.")
    return read_audit_log(paths, ignored) if paths else None


@click.command("callers")
@click.argument("names", metavar="[CRD]...", nargs=-1)
@click.option("--audit-log", type=_PATH, multiple=True, required=True, help=_FORMS)
@ignore_caller_option
@click.option(
    "--version",
    "versions",
    metavar="VERSION",
    multiple=True,
    help="An old version. Default: each that is deprecated, or older than another one in the log.",
)
@click.option(
    "--quiet-period",
    type=DURATION,
    default="8d",
    show_default=True,
    help="How long no client may have called. The log has to cover that time.",
)
@options.output()
def command(
    names: tuple[str, ...],
    audit_log: tuple[str, ...],
    ignore_caller: tuple[str, ...],
    versions: tuple[str, ...],
    quiet_period: float,
    output: str,
) -> None:
    """Name who calls old versions, from an audit log.

    It needs no cluster. A CRD is a full name, a plural, or a glob such as '*.fluxcd.io'.
    """
    from restow.callers.audit_log import read_audit_log
    from restow.cli.printing import finish
    from restow.report.callers import callers_report

    finish(callers_report(read_audit_log(audit_log, ignore_caller), names, versions, quiet_period), output)
