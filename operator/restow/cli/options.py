"""The flags that more than one command takes."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from restow.cli.common import DURATION, Command, Parsed, complete_crds
from restow.model.allowances import parse_allowances
from restow.model.facts import BadInput, Fact
from restow.report.formats import FORMATS

if TYPE_CHECKING:
    from restow.kube.crds import Selection

_BYTE_UNITS = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30}


def _parse_bytes(text: str) -> int:
    match = re.fullmatch(f"([0-9]{{1,12}})({'|'.join(_BYTE_UNITS)})", text)
    if match is None:
        raise BadInput(Fact("cli.no-bytes", text=text))
    return int(match[1]) * _BYTE_UNITS[match[2]]


def _parse_rate(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0.01 <= float(text) <= 1e9:
            return float(text)
    raise BadInput(Fact("cli.no-rate", text=text))


def output(*more: str) -> Callable[[Command], Command]:
    """Makes the flag -o. `more` adds sarif, for findings that have a file and a line."""
    forms = click.Choice([form for form in FORMATS if form != "sarif" or form in more])
    return click.option("-o", "--output", type=forms, default="text", help="The form of the report.")


def every_crd(meaning: str) -> Callable[[Command], Command]:
    return click.option("--all", "every", is_flag=True, help=meaning)


def files(meaning: str = "The CRDs that these files name.") -> Callable[[Command], Command]:
    return click.option("-f", "--filename", "files", metavar="PATH", multiple=True, help=meaning)


def skip_checks(names: Sequence[str], meaning: str) -> Callable[[Command], Command]:
    return click.option("--skip-check", "skip_checks", type=click.Choice(names), multiple=True, help=meaning)


def selection(
    names: Sequence[str], every: bool, paths: Sequence[str] = (), *, needed: bool = True
) -> Selection:
    """Chooses CRDs by `crd_names`, `every_crd` or `files`. Files are read before any cluster is asked."""
    from restow.files.reading import read_crds
    from restow.kube.crds import Selection

    ways = sum(map(bool, (names, every, paths)))
    if ways > 1 or (needed and not ways):
        raise click.UsageError("Choose the CRDs in one way: by name, with --all, or with -f.")
    return Selection(names=names, every=every, in_files=read_crds(paths) if paths else ())


crd_names = click.argument("names", metavar="[CRD]...", nargs=-1, shell_complete=complete_crds)
strict = click.option("--strict", is_flag=True, help="Fail on warnings too.")
allow_loss = click.option(
    "--allow-loss",
    "allowances",
    type=Parsed("[CRD:]PATH", parse_allowances),
    multiple=True,
    callback=lambda _context, _option, lists: tuple(path for paths in lists for path in paths),
    help="Accept losing this path and all below it, such as spec.items[*].old; '*' is any loss. "
    "With a CRD or a glob in front, only there.",
)
backup = click.option(
    "--backup",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Save each object that is at risk here, before anything is written.",
)
settle = click.option(
    "--settle",
    type=DURATION,
    default="40s",
    show_default=True,
    help="How old a move of the storage flag must be before objects are rewritten.",
)
pace = click.option(
    "--pace",
    type=click.Choice(["gentle", "full"]),
    default="gentle",
    show_default=True,
    help="gentle leaves the API server quick for others. full is as fast as it can go.",
)
max_rate = click.option(
    "--max-rate",
    metavar="N",
    type=Parsed("rate", _parse_rate),
    help="Objects a second. Default: as --pace allows.",
)
max_write_rate = click.option(
    "--max-write-rate",
    type=Parsed("bytes", _parse_bytes),
    default="1Mi",
    show_default=True,
    help="Bytes written to etcd a second, after a burst of 256 seconds' worth. 0 lifts the cap.",
)
retry_for = click.option(
    "--retry-for",
    type=DURATION,
    default="2m",
    show_default=True,
    help="How long to wait for a webhook or a server that fails.",
)
