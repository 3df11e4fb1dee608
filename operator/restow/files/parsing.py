"""YAML and JSON, read as kubectl reads them, within limits."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from restow.files.events import json_events, key_text, scalar_value, yaml_events
from restow.files.slips import first_slip
from restow.model.facts import BadInput, Fact, Place

_MOST_LEVELS = 128  # schemas and values are walked recursively, with a few frames for each level
_MOST_ALIAS_BYTES = 32 << 20
_FREE_ALIAS_BYTES = 1 << 20
_MOST_GROWTH = 1000  # of a text through its aliases, beyond those free bytes: about what kubectl allows
_MOST_TAG_DIRECTIVES = 1000  # libyaml compares each with all before it
_BYTES_OF_A_VALUE = 16

_JSON_START = re.compile(r'\s*+(?:\[\s*+)?\{\s*+"')
_NO_KEY, _MERGE = object(), object()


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
            return list(_Reader(source, text).documents(is_json=True))
    if text.count("%TAG") > _MOST_TAG_DIRECTIVES:
        raise BadFile(Place(source, 1), Fact("files.too-many-tags", most=_MOST_TAG_DIRECTIVES))
    try:
        return list(_Reader(source, text).documents(is_json=False))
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


@dataclass(slots=True)
class _Collection:
    """A mapping or a list whose end has not been read yet."""

    value: Any
    anchor: str | None = None
    key: Any = _NO_KEY
    size: int = _BYTES_OF_A_VALUE
    levels: int = 0
    merged: set[str] = field(default_factory=set)

    @property
    def wants_key(self) -> bool:
        return self.key is _NO_KEY and type(self.value) is dict


class _Reader:
    def __init__(self, source: str, text: str) -> None:
        self._source, self._text = source, text
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._aliased = 0
        self._most_aliased = min(_MOST_ALIAS_BYTES, _FREE_ALIAS_BYTES + _MOST_GROWTH * len(text))
        self._repeated_key: BadFile | None = None

    def documents(self, *, is_json: bool) -> Iterator[Document]:
        stack = [_Collection([])]
        for event in (json_events if is_json else yaml_events)(self._text):
            kind = type(event)  # quicker than isinstance
            if len(stack) == 1:
                line = event.start_mark.line + 1 if event.start_mark else 1
            if kind is yaml.ScalarEvent:
                value, anchor, levels = scalar_value(event), event.anchor, 0
                size = len(event.value) + _BYTES_OF_A_VALUE
                if value == "<<" and not (event.style or event.tag) and stack[-1].wants_key:
                    value = _MERGE
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                self._require_within(len(stack), event)
                stack.append(_Collection({} if kind is yaml.MappingStartEvent else [], event.anchor))
                continue
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                done = stack.pop()
                value, anchor, size, levels = done.value, done.anchor, done.size, done.levels + 1
            elif kind is yaml.AliasEvent:
                anchor, (value, size, levels) = None, self._expand(event)
                self._require_within(len(stack) - 1 + levels, event)
            else:
                continue
            if anchor:
                self._anchors[anchor] = "<<" if value is _MERGE else value, size, levels
            if len(stack) > 1:
                parent = stack[-1]
                parent.size += size
                if levels > parent.levels:
                    parent.levels = levels
                self._add(parent, value, event, at_root=len(stack) == 2)
            elif value is not None:
                yield Document(value, self._source, line, self._repeated_key, is_json, self._aliased)
                self._repeated_key = None

    def _error(self, event: Any, fault: Fact) -> BadFile:
        return BadFile(Place(self._source, event.start_mark.line + 1), fault)

    def _require_within(self, levels: int, event: Any) -> None:
        if levels > _MOST_LEVELS:
            raise self._error(event, Fact("files.too-deep", most=_MOST_LEVELS))

    def _expand(self, alias: Any) -> tuple[Any, int, int]:
        if alias.anchor not in self._anchors:
            raise self._error(alias, Fact("files.no-anchor", anchor=alias.anchor))
        self._aliased += self._anchors[alias.anchor][1]
        if self._aliased > self._most_aliased:
            raise self._error(alias, Fact("files.too-many-aliases", most=self._most_aliased >> 20))
        return self._anchors[alias.anchor]

    def _add(self, parent: _Collection, value: Any, event: Any, *, at_root: bool) -> None:
        if type(parent.value) is list:
            parent.value.append(value)
        elif parent.key is _NO_KEY:
            if type(value) is dict or type(value) is list:
                raise self._error(event, Fact("files.key-not-text"))
            parent.key = value if value is _MERGE else key_text(value)
            if parent.key in parent.value and parent.key not in parent.merged:
                line = event.start_mark.line
                slip = first_slip(self._text, slice(line, line + 1)) if at_root else None
                self._repeated_key = self._error(event, Fact("files.repeated-key", key=parent.key, slip=slip))
                if at_root:  # two documents run together, and the second would hide the first
                    raise self._repeated_key
        elif parent.key is _MERGE:
            for mapping in reversed(value) if type(value) is list else [value]:
                if type(mapping) is not dict:
                    raise self._error(event, Fact("files.bad-merge"))
                parent.value.update(mapping)
                parent.merged.update(mapping)
            parent.key = _NO_KEY
        else:
            parent.value[parent.key] = value
            parent.key = _NO_KEY
