"""YAML and JSON, read as kubectl reads them, within limits."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from restow.files.events import MERGE, json_events, key_text, scalar_value, until_end, yaml_events
from restow.files.slips import first_slip
from restow.model.facts import BadInput, Fact, Place

_MOST_LEVELS = 128  # schemas and values are walked recursively, with a few frames for each level
_MOST_ALIAS_BYTES = 32 << 20
_FREE_ALIAS_BYTES = 1 << 20
_MOST_GROWTH = 1000  # of a text through its aliases, beyond those free bytes: about what kubectl allows
_MOST_TAG_DIRECTIVES = 1000  # libyaml compares each with all before it
_BYTES_OF_A_VALUE = 16

_JSON_START = re.compile(r'\s*+(?:\[\s*+)?\{\s*+"')


class BadFile(BadInput):
    """A file that cannot be read, or does not parse."""

    def __init__(self, place: Place, fault: Fact, *, whole: bool = False) -> None:
        super().__init__(fault if whole else Fact("files.at", place=place, fault=fault))
        self.place = place


@dataclass(frozen=True)
class Document:
    value: Any
    source: str
    line: int
    repeated_key: BadFile | None = None  # an error that counts only if the document is used
    is_json: bool = False
    aliased: int = 0  # the bytes that aliases have added to the file so far

    @property
    def place(self) -> str:
        return f"{self.source}:{self.line}"

    def require_distinct_keys(self) -> None:
        if self.repeated_key:
            raise self.repeated_key


def encoding_of(data: bytes) -> str:
    return {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}.get(data[:2], "utf-8")


def text_of(data: bytes, source: str) -> str:
    """Decodes a file, without its byte order mark."""
    try:
        return data.decode(encoding_of(data)).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        place = Place(source, data.count(b"\n", 0, error.start) + 1)
        raise BadFile(place, Fact("files.not-text", cause=error.reason)) from None


def parse_documents(data: bytes, source: str) -> list[Document]:
    """Returns every document that is not empty."""
    text = text_of(data, source)
    if _JSON_START.match(text):
        # YAML can begin like JSON, and its parser names the line of a fault in either.
        with contextlib.suppress(ValueError, BadFile):
            return list(_Reader(source, text, is_json=True).documents())
    if text.count("%TAG") > _MOST_TAG_DIRECTIVES:
        raise BadFile(Place(source, 1), Fact("files.too-many-tags", most=_MOST_TAG_DIRECTIVES))
    try:
        return list(_Reader(source, text, is_json=False).documents())
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        begun = error.context_mark.line + 1 if error.context_mark else line
        # A slip often shows only on the line after it.
        slip = first_slip(text, slice(line - 1, line)) or first_slip(text, slice(max(begun - 2, 0), line))
        fault = Fact("files.not-yaml", problem=error.problem, context=error.context, begun=begun, slip=slip)
        raise BadFile(Place(source, line), fault) from None
    except yaml.reader.ReaderError as error:
        place = Place(source, text.encode().count(b"\n", 0, error.position) + 1)
        raise BadFile(place, Fact("files.not-text", cause=error.reason)) from None
    except UnicodeDecodeError as error:  # in the %-escapes of a tag
        raise BadFile(Place(source, 1), Fact("files.not-text", cause=error.reason)) from None


class _Reader:
    """Builds values from a parser's events. A `level` is the number of collections around a value."""

    def __init__(self, source: str, text: str, *, is_json: bool) -> None:
        self._source, self._text, self._is_json = source, text, is_json
        self._events = json_events(text) if is_json else yaml_events(text)
        self._anchors: dict[str, Any] = {}
        self._measures: dict[int, tuple[int, int, Any]] = {}  # by id, each with the value that has that id
        self._aliased = 0
        self._repeated_key: BadFile | None = None

    def documents(self) -> Iterator[Document]:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and (value := self._value(event, 0)) is not None:
                line = self._place(event).line
                yield Document(value, self._source, line, self._repeated_key, self._is_json, self._aliased)
                self._repeated_key = None

    def _value(self, event: Any, level: int) -> Any:
        """Reads the value that an event begins."""
        kind = type(event)  # quicker than isinstance
        if kind is yaml.ScalarEvent:
            value = scalar_value(event)
        elif kind is yaml.AliasEvent:
            return self._expanded(event, level)
        elif level >= _MOST_LEVELS:
            raise BadFile(self._place(event), Fact("files.too-deep", most=_MOST_LEVELS))
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(level + 1)
        elif kind is yaml.SequenceStartEvent:
            value = [self._value(item, level + 1) for item in until_end(self._events)]
        else:
            raise ValueError  # a key has no value, which only the events of bad JSON can show
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _mapping(self, level: int) -> dict[str, Any]:
        mapping, merged = dict[str, Any](), set[str]()
        for event in until_end(self._events):
            key = self._value(event, level)
            if type(key) is dict or type(key) is list:
                raise BadFile(self._place(event), Fact("files.key-not-text"))
            if key == MERGE and type(event) is yaml.ScalarEvent and not (event.style or event.tag):
                others = self._value(next(self._events), level)
                for other in reversed(others) if type(others) is list else [others]:
                    if type(other) is not dict:
                        raise BadFile(self._place(event), Fact("files.bad-merge"))
                    mapping.update(other)
                    merged.update(other)
                continue
            key = key_text(key)
            if key in mapping and key not in merged:
                self._note_repeated(key, self._place(event), at_root=level == 1)
            mapping[key] = self._value(next(self._events), level)
        return mapping

    def _note_repeated(self, key: str, place: Place, *, at_root: bool) -> None:
        slip = first_slip(self._text, slice(place.line - 1, place.line)) if at_root else None
        self._repeated_key = BadFile(place, Fact("files.repeated-key", key=key, slip=slip))
        if at_root:  # two documents run together, and the second would hide the first
            raise self._repeated_key

    def _expanded(self, alias: Any, level: int) -> Any:
        if alias.anchor not in self._anchors:
            raise BadFile(self._place(alias), Fact("files.no-anchor", anchor=alias.anchor))
        size, levels = self._measured(self._anchors[alias.anchor])
        self._aliased += size
        most = min(_MOST_ALIAS_BYTES, _FREE_ALIAS_BYTES + _MOST_GROWTH * len(self._text))
        if self._aliased > most:
            raise BadFile(self._place(alias), Fact("files.too-many-aliases", most=most >> 20))
        if level + levels > _MOST_LEVELS:
            raise BadFile(self._place(alias), Fact("files.too-deep", most=_MOST_LEVELS))
        return self._anchors[alias.anchor]

    def _measured(self, value: Any) -> tuple[int, int]:
        """Returns about how many bytes a value takes, and its levels. It walks no collection twice."""
        if type(value) is not dict and type(value) is not list:
            return _BYTES_OF_A_VALUE + len(str(value)), 0
        if id(value) not in self._measures:
            parts = [
                self._measured(item) for item in ([*value, *value.values()] if type(value) is dict else value)
            ]
            size = _BYTES_OF_A_VALUE + sum(size for size, _ in parts)
            self._measures[id(value)] = size, 1 + max((levels for _, levels in parts), default=0), value
        return self._measures[id(value)][:2]

    def _place(self, event: Any) -> Place:
        return Place(self._source, event.start_mark.line + 1)
