"""Helm templates, read as far as they can be without rendering them.

Each action becomes a hole: a value, or a key, of which nothing is known. Lines keep their numbers.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any

from restow.files.source import Source
from restow.model.facts import BadInput
from restow.model.paths import Path
from restow.model.schema.comparison import needs_comparison
from restow.model.schema.tree import ANYTHING, Schema
from restow.model.values import children

HOLE = "restow_hole_"

_ACTION = r"\{\{(?:[^{}]|\{(?!\{)|\}(?!\}))*+\}\}"
_ALONE_OR_INLINE = re.compile(
    rf"^(?P<indent>[ \t]*+)(?P<alone>(?:{_ACTION}[ \t]*)++)(?=\r?$)|{_ACTION}", re.M
)
_PRINTS_NOTHING = re.compile(r"\{\{-?\s*(?:/\*|\$\w+\s*:?=|(?:if|else|end|range|with|define|fail)\b)")
_INDENT = re.compile(r"\b(n?)indent\s+([0-9]{1,3})\b")
_HEAD = re.compile(r"(?:apiVersion|kind):|---")


def is_in_chart(path: str) -> bool:
    steps = os.path.abspath(path).split(os.sep)
    charts = (
        os.sep.join([*steps[:at], "Chart.yaml"]) for at, step in enumerate(steps) if step == "templates"
    )
    return any(map(os.path.isfile, charts))


def read_template(text: str, name: str, *, in_chart: bool) -> Source:
    """Parses a template with holes for its actions. If that fails, only apiVersion and kind are known."""
    masked = _ALONE_OR_INLINE.sub(_masked, text)
    try:
        source = Source(masked.encode(), name)
        if not any(document.repeated_key for document in source.documents):  # as in two branches
            return source
    except BadInput:
        if not in_chart:
            return Source(b"", name)
    with contextlib.suppress(BadInput):
        heads = (_head(line, number) for number, line in enumerate(masked.split("\n")))
        source = Source("\n".join(heads).encode(), name)
        for value in source.values:
            if isinstance(value, dict):
                value[HOLE] = "x"
        return source
    return Source(b"", name)


def _head(line: str, number: int) -> str:
    if line.startswith("metadata:"):
        return f"{HOLE}{number}: x"
    return line if _HEAD.match(line) else ""


def _masked(match: re.Match[str]) -> str:
    """Returns what stands for an action: a value inside a line, and a key on a line of its own."""
    breaks = "\n" * match[0].count("\n")
    if match["alone"] is None:
        return HOLE + breaks
    if all(map(_PRINTS_NOTHING.match, re.findall(_ACTION, match[0]))):
        return breaks
    column = 0 if match["alone"].startswith("{{-") else len(match["indent"])
    if indent := _INDENT.search(match[0]):
        column = int(indent[2]) + (0 if indent[1] else column)
    return f"{' ' * column}{HOLE}{match.start()}: x{breaks}"


def holes(value: Any, path: Path = ()) -> Iterator[Path]:
    """Yields the topmost values that the template decides, at least in part."""
    texts = [value] if type(value) is str else [key for key, _ in children(value) if type(key) is str]
    if any(HOLE in text for text in texts):
        yield path
    else:
        for step, item in children(value):
            yield from holes(item, (*path, step))


def without_holes(value: Any) -> Any:
    """Drops the keys that the template decides. What has no other key may be of any type: it is a hole."""
    if type(value) is not dict:
        return list(map(without_holes, value)) if type(value) is list else value
    known = {key: without_holes(item) for key, item in value.items() if HOLE not in key}
    return known if known or not value else HOLE


def fits_whatever_fills(hole: Path, old: Schema | None, new: Schema) -> bool:
    """Tells whether the new schema takes whatever the old one took in a hole, under strategy None."""
    before, after = old.at(hole) if old else None, new.at(hole)
    if after is None or after is ANYTHING:
        return True  # a field that is lost is named as in any manifest
    if before is None:
        return after.scalar and after.type is not None  # only a scalar is sure to hide no field
    return not needs_comparison(before, after)
