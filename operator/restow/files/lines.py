"""The lines that an entry of a block mapping takes up, and the comments that go with it."""

import bisect
import functools
import re
from collections.abc import Iterable

from restow.files.layout import Node

Edit = tuple[int, int, str]  # start, end, and what replaces that

_COMMENT = re.compile(r"(?<!\S)#[^\r\n]*")
_INDENT = re.compile(r"[ \t]*")
_FIRST_INDENT = re.compile(r"\n([ \t]+)")
_NESTED_KEY = re.compile(r"^( *)[\w\"'][^\n#]*:\s*\n\1( +)[\w\"']", re.M)
_NESTED_ITEM = re.compile(r"^( *)[\w\"'][^\n#]*:\s*\n\1( *)- ", re.M)


class Lines:
    def __init__(self, text: str) -> None:
        self.newline = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
        self.text = text if text.endswith("\n") else text + self.newline
        self._starts = [0, *(match.end() for match in re.finditer("\n", self.text))]

    @functools.cached_property
    def step(self) -> int:
        """The number of columns by which this text indents."""
        return len(match[2]) if (match := _NESTED_KEY.search(self.text)) else 2

    @functools.cached_property
    def list_step(self) -> int:
        return len(match[2]) if (match := _NESTED_ITEM.search(self.text)) else self.step

    @functools.cached_property
    def json_step(self) -> int:
        return len(match[1]) if (match := _FIRST_INDENT.search(self.text)) else 2

    def start_of(self, offset: int) -> int:
        return self._starts[bisect.bisect_right(self._starts, offset) - 1]

    def end_of(self, offset: int) -> int:
        return self._starts[bisect.bisect_right(self._starts, offset, hi=len(self._starts) - 1)]

    def column(self, offset: int) -> int:
        return offset - self.start_of(offset)

    def indent(self, offset: int) -> str:
        return match[0] if (match := _INDENT.match(self.text, self.start_of(offset), offset)) else ""

    def span(self, entry: Node, floor: int) -> tuple[int, int]:
        """Returns an entry's lines without a list's dash, and with the comments above it up to `floor`."""
        start = self.start_of(entry.begin)
        if self.text[start : entry.begin].strip():
            return entry.begin, self.end_of(entry.end)
        while start > floor and self.text[self.start_of(start - 1) : start].lstrip().startswith("#"):
            start = self.start_of(start - 1)
        return start, self.end_of(entry.end)

    def comments(self, entry: Node, start: int, end: int) -> dict[int, str]:
        """Returns the comments by their offsets. A # inside a scalar is none."""
        found: dict[int, str] = {}
        for scalar in (*entry.scalars(), Node(end, end)):
            stop = self.end_of(scalar.start) if scalar.style in ("|", ">") else scalar.start
            found |= {match.start(): match[0] for match in _COMMENT.finditer(self.text, start, stop)}
            start = scalar.end
        return found

    def joined(self, lines: Iterable[str], column: int) -> str:
        return "".join((line and " " * column + line) + self.newline for line in lines)

    def edited(self, start: int, end: int, edits: Iterable[Edit]) -> str:
        pieces = []
        for begin, stop, text in sorted(edits, key=lambda edit: edit[:2]):
            pieces += [self.text[start:begin], text]
            start = stop
        return "".join(pieces) + self.text[start:end]


def shifted(text: str, columns: int) -> str:
    if columns < 0:
        return re.sub(rf"(?m)^ {{1,{-columns}}}", "", text)
    return re.sub(r"(?m)^(?=[^\r\n])", " " * columns, text)
