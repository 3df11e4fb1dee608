"""A file that may hold manifests, and a value's spot in one. YAML may also stand as text at a spot."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from restow.convert.templates import is_in_chart, read_template
from restow.files.parsing import text_of
from restow.files.source import Source
from restow.model.facts import BadInput, Place
from restow.model.paths import Path
from restow.model.values import dig


@dataclass(eq=False)
class File:
    path: str
    data: bytes
    source: Source  # of a template, with its actions masked
    is_template: bool = False
    is_given: bool = True  # restow edits no other
    is_terraform: bool = False  # one of its files, or one that it reads
    host: Spot | None = None  # the text in another file that this one was read from

    @classmethod
    def parsed(cls, path: str, name: str, data: bytes) -> File:
        """Reads YAML or a Helm template, or raises BadFile."""
        if b"{{" not in data:
            return cls(path, data, Source(data, name))
        if not (in_chart := is_in_chart(path)):
            with contextlib.suppress(BadInput):  # here braces are usually text, as in an alert's description
                return cls(path, data, Source(data, name))
        return cls(path, data, read_template(text_of(data, name), name, in_chart=in_chart), is_template=True)

    @property
    def text(self) -> str:
        return text_of(self.data, self.source.name)

    @functools.cached_property
    def is_encrypted(self) -> bool:
        own = any(dig(value, "sops", "mac") for value in self.source.values)
        return own or (self.host is not None and self.host.file.is_encrypted)

    def place(self, line: int) -> Place:
        """Returns where one of its lines is on disk. Of a text in quotes, only the beginning is known."""
        if self.host is None:
            return Place(self.source.name, line)
        start, style = self.host.place, self.host.file.source.root.nearest(self.host.at).style
        return Place(start.file, start.line + line) if style == "|" else start


@dataclass(frozen=True)
class Spot:
    """`spot / key` goes into a mapping, in any case as kustomize does. Iterating goes into a list."""

    file: File
    at: Path  # it begins with a document's index

    @property
    def value(self) -> Any:
        return dig(self.file.source.values, *self.at)

    @property
    def text(self) -> str:
        return value if isinstance(value := self.value, str) else ""

    @property
    def place(self) -> Place:
        return self.file.place(self.file.source.line(self.at))

    def __truediv__(self, key: str) -> Spot:
        keys = value if isinstance(value := self.value, dict) else ()
        return Spot(self.file, (*self.at, next((own for own in keys if own.lower() == key.lower()), key)))

    def __iter__(self) -> Iterator[Spot]:
        items = value if isinstance(value := self.value, list) else ()
        return (Spot(self.file, (*self.at, index)) for index in range(len(items)))

    def with_hosts(self) -> list[Spot]:
        """Returns this spot and the texts in which it stands, from the inside out."""
        return [self, *self.file.host.with_hosts()] if self.file.host else [self]

    def as_file(self) -> File | None:
        """Reads the text here as YAML, if it is."""
        try:
            file = File.parsed(self.file.path, self.file.source.name, self.text.encode())
        except BadInput:
            return None
        file.is_given, file.is_terraform, file.host = self.file.is_given, self.file.is_terraform, self
        return file
