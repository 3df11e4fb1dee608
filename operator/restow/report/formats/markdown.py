"""Draws a report to paste into a pull request or a change ticket."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from restow.report.formats.outline import Block, Command, Diff, Heading, Table, Words, outline
from restow.report.inert import inert
from restow.report.phrases import plural
from restow.report.report import Report

# A code span is the only place where hosts make no link, mention or emoji of a word.
_PLAIN_WORD = re.compile(
    r"\(?(?:[A-Za-z]+(?:['-][A-Za-z]+)*'?|[A-Za-z0-9]*[A-Za-z][0-9]+|\d{1,3}(?:,\d{3})*|-)\)?[.,:;]?"
)
_LANGUAGES: dict[type, str] = {Command: "sh", Diff: "diff"}
_PUNCTUATION = re.compile(r"(\(?)(.+?)(\)?[.,:;]?)")
_MOST_OPEN = 5


@dataclass(frozen=True)
class Fold:
    summary: str
    blocks: Sequence[Block]


def render(reports: Sequence[Report], fleet: bool) -> str:
    whole = [replace(report, digest=False) for report in reports]  # it folds the warnings instead
    blocks = outline(whole, fleet, everything=False)
    return "\n".join(_blocks(_folded(blocks, warnings_fail=any(report.strict for report in reports)))).strip()


def _blocks(blocks: Iterable[Block | Fold], level: str = "##") -> Iterator[str]:
    for block in blocks:
        if isinstance(block, Fold):
            yield f"<details><summary>{block.summary}</summary>\n"
            yield from _blocks(block.blocks, level)
            yield "</details>"
        elif isinstance(block, Table):
            rule = ["---"] * len(block.header)
            rows = [[_text(cell).replace("|", "\\|") for cell in row] for row in (block.header, *block.rows)]
            yield from (f"| {' | '.join(cells)} |" for cells in (rows[0], rule, *rows[1:]))
        elif isinstance(block, Command | Diff) or "\n" in block.text:
            fence = _backticks(block.text, 3)
            yield f"{fence}{_LANGUAGES.get(type(block), '')}\n{inert(block.text)}\n{fence}"
        elif not block.text:
            continue
        elif isinstance(block, Heading) or level == "##":
            yield f"{level} {_text(block.text)}"
            level = "###"
        else:
            yield _text(block.text)
        yield ""


def _folded(blocks: Iterable[Block], *, warnings_fail: bool) -> Iterator[Block | Fold]:
    """Folds away what a reviewer need not read at once: the warnings, and the middle of a long list."""
    for warns, marked in itertools.groupby(_marked(blocks), key=lambda pair: pair[0] and not warnings_fail):
        part = [block for _, block in marked]
        if warns:
            yield Fold(plural(sum(map(_opens_warning, part)), "warning"), part)
            continue
        for is_listed, grouped in itertools.groupby(part, key=_is_listed):
            if len(run := list(grouped)) > _MOST_OPEN and is_listed:
                yield from (*run[:3], Fold(f"{len(run) - 4:,} more lines", run[3:-1]), run[-1])
            else:
                yield from run


def _is_listed(block: Block) -> bool:
    return type(block) is Words and block.depth > 0


def _opens_warning(block: Block) -> bool:
    """A warning about the whole run stays open, as it qualifies the answer."""
    return (
        isinstance(block, Words) and block.tone == "wary" and (isinstance(block, Heading) or block.depth > 0)
    )


def _marked(blocks: Iterable[Block]) -> Iterator[tuple[bool, Block]]:
    """Says of each block whether it belongs to a warning."""
    depth = None  # of the warning that is open
    for block in blocks:
        if isinstance(block, Diff):
            depth = None
        elif _opens_warning(block):
            depth = block.depth
        elif depth is not None and block.depth <= depth:
            depth = None
        yield depth is not None, block


def _text(text: str) -> str:
    return " ".join(word if _PLAIN_WORD.fullmatch(word) else _code(word) for word in inert(text).split())


def _code(word: str) -> str:
    match = _PUNCTUATION.fullmatch(word)
    assert match
    before, core, after = match.groups()
    fence, pad = _backticks(core, 1), " " * ("`" in core)
    return f"{before}{fence}{pad}{core}{pad}{fence}{after}"


def _backticks(text: str, fewest: int) -> str:
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", text))])
