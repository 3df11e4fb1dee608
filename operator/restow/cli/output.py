"""Prints reports to standard output, and progress and errors to standard error."""

import io
import os
import sys
from typing import Any, TextIO

import click

from restow.report.formats.as_json import pretty
from restow.report.inert import inert


def fill_closed_streams() -> None:
    """Keeps the next file from taking a closed standard stream's number: libuv aborts on closing that."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)


def buffer_stdout() -> None:
    """Undoes PYTHONUNBUFFERED, which drops the rest of a write that a signal or uvloop's end cuts short."""
    if isinstance(raw := getattr(sys.stdout, "buffer", None), io.RawIOBase):
        sys.stdout = io.TextIOWrapper(
            io.BufferedWriter(raw), sys.stdout.encoding, sys.stdout.errors, line_buffering=True
        )


def emit(text: str, *, err: bool = False) -> None:
    """Prints text that is inert already. A stream that takes nothing must not stop work under way."""
    try:
        click.echo(text, err=err)
    except OSError as error:
        _discard(sys.stderr if err else sys.stdout)
        if not err and not isinstance(error, BrokenPipeError):  # a reader that has left wants no more
            emit(f"{text}\nrestow: Cannot write to standard output: {error.strerror}.", err=True)
            sys.exit(1)


def _discard(stream: TextIO) -> None:
    """Discards a broken stream, or Python would fail on it again as it exits and change the exit status."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def say(text: str = "", *, colour: str | None = None, err: bool = False) -> None:
    emit(click.style(inert(text), fg=colour) if colour else inert(text), err=err)


def print_json(document: Any) -> None:
    emit(pretty(document))
