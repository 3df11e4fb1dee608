"""Webhooks and validators quote an object's values in their messages. This takes them out."""

import re
from collections.abc import Iterator
from typing import Any

from restow.model.values import Json

_WORD = re.compile(r"\w+")
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"|(?<!\w)\'[^\']*\'')
# The server's own framing, which names the webhook or the policy.
_FRAME = re.compile(
    r'admission webhook "[^"]*" denied the request'
    r"|ValidatingAdmissionPolicy '[^']*'(?: with binding '[^']*')? denied request"
)
_CONVERSION = re.compile(r"conversion webhook for \S+ Kind=\w+ (?:failed: )?")


def redact(message: str, objects: list[Json]) -> str:
    """Keeps the words that are in none of the objects' values, and nothing that was quoted."""
    frame = _FRAME.search(message)
    rest = message[frame.end() :] if frame else _CONVERSION.split(message)[-1]
    secret = {word.lower() for obj in objects for text in _values(obj) for word in _WORD.findall(text)}
    cleaned = _WORD.sub(lambda word: "…" if word[0].lower() in secret else word[0], _QUOTED.sub("…", rest))
    return " ".join(((frame[0] if frame else "") + re.sub(r"…(?:\W{0,2}…)+", "…", cleaned)).split())


def _values(obj: Json) -> Iterator[str]:
    # The name goes too, so that objects with the same cause share one message.
    metadata = {key: obj["metadata"].get(key) for key in ("name", "labels", "annotations")}
    pending: list[Any] = [metadata, *(obj[key] for key in obj.keys() - {"apiVersion", "kind", "metadata"})]
    while pending:
        value = pending.pop()
        if isinstance(value, dict | list):
            pending.extend(value.values() if isinstance(value, dict) else value)
        elif value is not None:
            yield str(value)
