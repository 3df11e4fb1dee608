"""Printing. Reports go to standard output; progress and errors go to standard error."""

import io
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click
import orjson

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def buffer_stdout() -> None:
    """Under PYTHONUNBUFFERED, Python drops the rest of a write that a signal, or uvloop's end, cuts short."""
    if isinstance(raw := getattr(sys.stdout, "buffer", None), io.RawIOBase):
        sys.stdout = io.TextIOWrapper(
            io.BufferedWriter(raw), sys.stdout.encoding, sys.stdout.errors, line_buffering=True
        )


def inert(text: str) -> str:
    """Text from a cluster or a file must not steer the terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def say(text: str = "", *, colour: str | None = None, err: bool = False) -> None:
    click.secho(inert(text), fg=colour, err=err)


def print_json(document: Any) -> None:
    click.echo(orjson.dumps(document, option=orjson.OPT_INDENT_2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Columns as kubectl prints them: never wrapped, so that commands in them can be copied."""
    lines = [header, *([inert(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        say("   ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())
