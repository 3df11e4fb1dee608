"""Writing a value down, in the manner of the text that it replaces."""

import re
from typing import Any

from restow.files.events import plain_value
from restow.model.values import encode

# Narrower than YAML allows, so that it is safe in brackets too.
_PLAIN = re.compile(r"[\w/.][\w./@+=-]*(?:(?::| )[\w./@+=-]+)*")
# What some parser takes for infinity, NaN, a date, a time, a number of any size, or a document's end.
_AMBIGUOUS = re.compile(
    r"\.(?:inf|nan)$|[0-9_]++[-:][0-9]|0[xob]\w*$|(?!e)[0-9_]*+\.?[0-9_]*+(?:e[-+]?[0-9_]+)?$|\.\.\.", re.I
)
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")  # YAML refuses or folds these
_PROPERTIES = re.compile(r"(?:[&!]\S*\s+)*")
_TAG = re.compile(r"(?<!\S)!\S*\s+")
_WORD = re.compile(r"[\w./-]+")


def inline(value: Any, quote: str = "") -> str:
    """Writes a value on one line. With a double quote, it is JSON."""
    if isinstance(value, dict):
        pairs = (f"{inline(key, quote)}: {inline(item, quote)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(inline(item, quote) for item in value) + "]"
    if isinstance(value, str) and value.isprintable():
        if quote == "'":
            return "'" + value.replace("'", "''") + "'"
        if (
            not quote
            and _PLAIN.fullmatch(value)
            and plain_value(value) == value
            and not _AMBIGUOUS.match(value)
        ):
            return value
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", encode(value).decode())


def literal(value: Any) -> tuple[str, list[str]] | None:
    """Returns the header and the lines of a block, for text that reads better as one."""
    if not isinstance(value, str) or "\n" not in value or value[0].isspace() or value.endswith("\n\n"):
        return None
    lines = value.removesuffix("\n").split("\n")
    return ("|" if value.endswith("\n") else "|-", lines) if all(map(str.isprintable, lines)) else None


def respelled(raw: str, style: str, old: Any, new: Any) -> str:
    """Gives a scalar's text another value. Its anchor, its quotes and its line breaks stay."""
    cut = match.end() if (match := _PROPERTIES.match(raw)) else 0
    properties, body = raw[:cut], raw[cut:]
    if type(old) is not type(new):
        properties = _TAG.sub("", properties)
    elif isinstance(new, str) and "\n" in body and (reworded := _reworded(body, style, old, new)):
        return properties + reworded
    return (properties if raw else " ") + inline(new, style if style in ("'", '"') else "")


def _reworded(body: str, style: str, old: str, new: str) -> str | None:
    """Gives a text of several lines a new value, if its line breaks can stay."""
    if style == "|" and (first := re.search(r"(\r?\n)( *)\S", body)):
        newline, indent = first.groups()
        lines = new.removesuffix("\n").split("\n")
        return newline.join([body.splitlines()[0], *(line and indent + line for line in lines)])
    swaps = dict(zip(_WORD.findall(old), _WORD.findall(new), strict=False))
    body, changed = (_WORD.sub(lambda word: swaps.get(word[0], word[0]), text) for text in (body, old))
    return body if changed == new and not _AMBIGUOUS.match(new) else None
