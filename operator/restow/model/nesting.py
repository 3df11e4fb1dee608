"""Keeps one deeply nested object from harming the others in a reply.

The API server stores JSON that is nested 10,000 levels deep, and any tenant can create such an object. No
Python parser reads that, nor skips it in a list. So what lies below `DEEPEST` is carried along unread, and
no code that walks a value can run out of stack.
"""

import re
from typing import Any

import msgspec

from restow.model.values import Deep

DEEPEST = 128

_ALL_BUT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_ONE_KIND = bytes.maketrans(b"{}", b"[]")
_TOKEN = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"?|(?P<opens>[\[{])|(?P<closes>[\]}])')
_PLACEHOLDER = "-0.00E"  # with an index, a number that Go never writes


def decode_reply(text: bytes | bytearray) -> Any:
    """Decodes JSON, with a `Deep` for each part below the limit. Raises msgspec.DecodeError."""
    shallow, parts = _without_deep_parts(text) if is_too_deep(text) else (text, {})
    number = (lambda digits: parts[digits] if digits in parts else float(digits)) if parts else None
    return msgspec.json.Decoder(float_hook=number).decode(shallow)


def is_too_deep(text: bytes | bytearray, most_levels: int = DEEPEST) -> bool:
    """Every reply comes through here, so no step looks at single characters from Python."""
    if len(text) <= 2 * most_levels:  # each level takes two brackets
        return False
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in text else text
    structure = unescaped.translate(_ONE_KIND, _ALL_BUT_STRUCTURE).replace(b'""', b"")
    brackets = b"".join(structure.split(b'"')[::2])
    # Each round takes the innermost level away.
    return all(brackets := brackets.replace(b"[]", b"") for _ in range(most_levels))


def _without_deep_parts(text: bytes | bytearray) -> tuple[bytes, dict[str, Deep]]:
    pieces: list[bytes | bytearray] = []
    parts: dict[str, Deep] = {}
    depth = start = 0
    for token in _TOKEN.finditer(text):
        if token["opens"] and (depth := depth + 1) == DEEPEST + 1:
            pieces.append(text[start : token.start()])
            start = token.start()
        elif token["closes"] and (depth := depth - 1) == DEEPEST:
            placeholder = f"{_PLACEHOLDER}{len(parts)}"
            parts[placeholder], start = Deep(bytes(text[start : token.end()])), token.end()
            pieces.append(placeholder.encode())
    if depth:
        raise msgspec.DecodeError("JSON is malformed: its brackets do not match")
    return b"".join([*pieces, text[start:]]), parts
