"""Draws a report for a terminal. Commands stay fit to paste, however long they are."""

import re
import sys
import textwrap
from collections.abc import Iterator, Sequence

import click

from restow.report.formats.outline import Block, Command, Diff, Heading, Table, outline
from restow.report.inert import inert
from restow.report.report import Report

WIDTH = 100
_ENDLESS = 1_000_000
_COLOURS = {"good": "green", "bad": "red", "wary": "yellow"}
# A word of a shell command, with the flag that it belongs to.
_WORD = r"""(?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[^\s'"\\])+|\S+"""
_ARGUMENT = re.compile(rf"--?[a-z][a-z-]* (?!-)(?:{_WORD})|{_WORD}")
# A line of prose that began with a program's name would look like a command to paste.
_BEFORE_A_PROGRAM = re.compile(r" (?=(?:restow|kubectl|helm) )")
_GLUE = "\0"  # inert() leaves none in a text


def narrow(reports: Sequence[Report], fleet: bool) -> str:
    return _drawn(outline(reports, fleet, everything=False), WIDTH)


def wide(reports: Sequence[Report], fleet: bool) -> str:
    return _drawn(outline(reports, fleet, everything=True), _ENDLESS)


def _drawn(blocks: Iterator[Block], width: int) -> str:
    return "\n".join(line for block in blocks for line in _lines(block, width)).lstrip("\n")


def _lines(block: Block, width: int) -> Iterator[str]:
    if isinstance(block, Diff):  # redirected, it must still apply, byte for byte
        shown = sys.stdout and sys.stdout.isatty()
        yield from ("", inert(block.text.replace("\r\n", "\n")) if shown else block.text)
        return
    indent = "  " * block.depth
    if isinstance(block, Table):
        yield from (indent + line for line in _table(block, width - len(indent)))
    elif isinstance(block, Command):
        yield click.style(_continued(inert(block.text), indent, width), fg="cyan")
    else:
        if isinstance(block, Heading):
            yield ""
        for line in _wrapped(inert(block.text), indent, width):
            yield click.style(line, fg=_COLOURS[block.tone]) if block.tone else line


def _wrapped(text: str, indent: str, width: int) -> list[str]:
    if "\n" in text:
        return textwrap.indent(text, indent).splitlines()
    lines = textwrap.wrap(
        _BEFORE_A_PROGRAM.sub(_GLUE, text),
        width,
        initial_indent=indent,
        subsequent_indent=f"{indent}  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [line.replace(_GLUE, " ") for line in lines]


def _continued(command: str, indent: str, width: int) -> str:
    if len(indent + command) <= width or "\n" in command:
        return indent + command
    room = width - len(f"{indent}   \\")
    pairs = _ARGUMENT.findall(command)
    first, *others = (
        part for pair in pairs for part in (re.findall(_WORD, pair) if len(pair) > room else [pair])
    )
    lines = [indent + first]
    for argument in others:
        if len(f"{lines[-1]} {argument} \\") > width:
            lines.append(f"{indent}  {argument}")
        else:
            lines[-1] += f" {argument}"
    return " \\\n".join(lines)


def _table(table: Table, width: int) -> Iterator[str]:
    """Draws a table as kubectl does. After a cell too long for the page, the row goes on below."""
    rows = [table.header, *([inert(cell).replace("\n", " ") for cell in row] for row in table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    widths[0] = max(len(table.header[0]), widths[0] - max(0, sum(widths) + 3 * len(widths[1:]) - width))
    for first, *rest in rows:
        if len(first) > widths[0]:
            yield first
            first = ""
        yield "   ".join(map(str.ljust, [first, *rest], widths)).rstrip()
