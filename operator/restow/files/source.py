"""One file's text, with its values and their places. A path into it begins with a document's index."""

import bisect
import functools
import re

from restow.files.events import json_events, yaml_events
from restow.files.helm_output import by_source
from restow.files.layout import Node, lay_out
from restow.files.parsing import encoding_of, parse_documents, text_of
from restow.model.paths import Path
from restow.model.values import dig

_LINE_END = re.compile(r"\r\n?|\n")


def encoded_like(data: bytes, text: str) -> bytes:
    """Encodes a file's new text as its old `data` were."""
    encoding = encoding_of(data)
    mark = "\ufeff" if data.decode(encoding).startswith("\ufeff") else ""
    return (mark + text).encode(encoding)


class Source:
    """Raises BadFile if the data does not parse. Places are worked out only when they are asked for."""

    def __init__(self, data: bytes, name: str) -> None:
        self.data = data
        self.name = name
        self.documents = parse_documents(data, name)
        self.values = [document.value for document in self.documents]
        self.is_json = any(document.is_json for document in self.documents)

    @functools.cached_property
    def text(self) -> str:
        return text_of(self.data, self.name)

    @functools.cached_property
    def root(self) -> Node:
        return lay_out(self.text, (json_events if self.is_json else yaml_events)(self.text))

    @functools.cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in _LINE_END.finditer(self.text))]

    @functools.cached_property
    def helm_sources(self) -> list[tuple[int, str]]:
        """The line and the name of each file of a chart that Helm's comments name."""
        found, line = [], 1
        for name, text in by_source(self.text):
            found.append((line, name))
            line += len(_LINE_END.findall(text))
        return found[1:]

    def line(self, path: Path) -> int:
        """Returns the line of a path's key, or of its nearest parent that exists."""
        if path[1:] == ("apiVersion",):  # asked of every manifest, and nearly always its first line
            first: int = dig(self.documents, path[0]).line
            if self.text.startswith("apiVersion:", dig(self._line_starts, first - 1)):
                return first
        return bisect.bisect_right(self._line_starts, self.root.nearest(path).begin)
