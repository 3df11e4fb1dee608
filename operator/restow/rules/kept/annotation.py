"""Writes a record into an annotation, and reads it back.

These annotations are stored in etcd and in backups, so every later release must read format 1.
"""

import base64
import contextlib
import re
import zlib

from restow.model import values
from restow.model.nesting import is_too_deep
from restow.model.schema.tree import RESOURCE_KEYS
from restow.model.values import Json

KEPT_PREFIX = "kept.restow.dev/"  # followed by the version that owns the values
NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
KEY = re.compile(rf"(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{NAME}")  # of a label or an annotation
_FORMAT = 1
_PACKED = "zlib:"
_MOST_BYTES = 256 << 10  # the API server's limit on all keys and values together
_MOST_UNPACKED_BYTES = 4 << 20  # more than etcd takes for a whole object
_MOST_LEVELS = 255  # with more, what is restored could be too deep to convert or to send


def encode(fields: Json) -> str:
    """Returns the text of a record. Raises RecursionError for one that `decode` would not take."""
    # Sorted, so that converting an unchanged object again is no change to the API server.
    text = values.encode({"format": _FORMAT, "fields": fields}, sort_keys=True)
    if is_too_deep(text, _MOST_LEVELS):
        raise RecursionError
    return text.decode()


def decode(text: str) -> Json | None:
    """Returns the record, or None if it is damaged."""
    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError, zlib.error):
        data = text.encode()
        if text.startswith(_PACKED):
            packed = base64.b64decode(text.removeprefix(_PACKED))
            data = zlib.decompressobj().decompress(packed, _MOST_UNPACKED_BYTES)
        record: Json = values.decode(data)
        is_known = record["format"] == _FORMAT and record["fields"].keys().isdisjoint(RESOURCE_KEYS)
        return record if is_known and not is_too_deep(data, _MOST_LEVELS) else None
    return None


def any_kept(annotations: dict[str, str]) -> bool:
    return any(key.startswith(KEPT_PREFIX) for key in annotations)


def fits(annotations: dict[str, str]) -> bool:
    """Says whether the API server would take this much."""
    return len("".join([*annotations, *annotations.values()]).encode()) <= _MOST_BYTES


def squeezed(annotations: dict[str, str], damaged: list[str]) -> dict[str, str]:
    """Makes room without losing a value: damaged records go, and the others are compressed."""
    return {
        key: _packed(text) if key.startswith(KEPT_PREFIX) else text
        for key, text in annotations.items()
        if not key.startswith(KEPT_PREFIX) or (key not in damaged and decode(text))
    }


def _packed(text: str) -> str:
    data = text.encode()
    if text.startswith(_PACKED) or len(data) > _MOST_UNPACKED_BYTES:
        return text
    return min(text, _PACKED + base64.b64encode(zlib.compress(data, 9)).decode(), key=len)
