"""YAML and JSON as one stream of parser events, and what their scalars mean to kubectl.

PyYAML's own loader recurses in C without a bound, and its scalars are not kubectl's: it makes dates,
and reads 1e3 as text and 1:30 as a number.
"""

import itertools
import math
import re
from collections.abc import Iterator
from typing import Any

import yaml

from restow.model.values import decode, encode

MERGE = "<<"

ENDS = (yaml.MappingEndEvent, yaml.SequenceEndEvent)
_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "true", "True", "TRUE"), True),
    **dict.fromkeys(("n", "N", "no", "No", "NO", "off", "Off", "OFF", "false", "False", "FALSE"), False),
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
}
_INTEGER = re.compile(
    r"[-+]?(?:(?P<octal>0[0-7]{1,22})|0|[1-9][0-9]{0,19}|0x[0-9a-f]{1,16}|0o[0-7]{1,22}|0b[01]{1,64})", re.I
)
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_TYPED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("bool", "int", "float", "null")}
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]|[^ \t\r\n\[\]{},:]+')
_MARKED_DOCUMENT = re.compile(r"(?m)^---(\r?\n)\ufeff")


def plain_value(text: str) -> Any:
    """Returns what a scalar without quotes means."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] in "+-.0123456789":
        digits = text.replace("_", "")
        if match := _INTEGER.fullmatch(digits):
            return _number(int(digits, 8 if match["octal"] else 0))
        if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)):
            return _number(float(digits))
    return text


def scalar_value(event: Any) -> Any:
    is_typed = not event.style if event.tag is None else event.tag in _TYPED_TAGS
    return plain_value(event.value) if is_typed else event.value


def _number(number: float) -> int | float:
    """Returns a number as kubectl sends it in JSON: 1.0 is 1, and an integer past 64 bits is a float."""
    return int(number) if -(1 << 63) <= number < 1 << 63 and number == int(number) else float(number)


def key_text(key: Any) -> str:
    return key if type(key) is str else encode(key).decode()


def until_end(events: Iterator[Any]) -> Iterator[Any]:
    """Yields the first event of each item of a collection. The caller reads the rest of that item."""
    return itertools.takewhile(lambda event: type(event) not in ENDS, events)


def yaml_events(text: str) -> Iterator[Any]:
    # Files that were joined can each begin with a byte order mark. A space keeps every offset as it is.
    text = _MARKED_DOCUMENT.sub(r"--- \1", text)
    return iter(getattr(yaml, "CSafeLoader", yaml.SafeLoader)(text).get_event, None)


def json_events(text: str) -> Iterator[Any]:
    """Yields for JSON the events that YAML has. It raises ValueError by the end of a value that is no JSON.

    JSON is nearly YAML, but for surrogate pairs, long keys and values that follow each other.
    """
    depth = line = counted = begun = 0
    for token in _JSON_TOKEN.finditer(text):
        word, (start, end) = token[0], token.span()
        line, counted = line + text.count("\n", counted, start), start
        marks: Any = yaml.Mark("", start, line, 0, None, 0), yaml.Mark("", end, line, 0, None, 0)
        depth += (word in "[{") - (word in "]}")
        if depth <= 0:
            decode(text[begun:end])
            begun = end
        if word in "[{":
            opening = yaml.MappingStartEvent if word == "{" else yaml.SequenceStartEvent
            yield opening(None, None, True, marks[0], marks[1], True)
        elif word in "]}":
            yield yaml.MappingEndEvent(*marks)
        else:
            value, style = (decode(word), '"') if word[0] == '"' else (word, "")
            yield yaml.ScalarEvent(None, None, (True, True), value, marks[0], marks[1], style)
    if depth:
        raise ValueError
