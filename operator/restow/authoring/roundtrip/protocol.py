"""What the API server demands of a webhook's reply."""

import re
from collections.abc import Awaitable, Callable
from typing import Any

from restow.model.facts import Fact, RestowError, quoted
from restow.model.values import Json, dig, same
from restow.rules.kept import annotation

# Takes objects and the apiVersion that they should get. Gives the UID that was sent, and the reply.
Review = Callable[[list[Json], str], Awaitable[tuple[str, Json]]]

_EDITABLE = ("labels", "annotations")
_LABEL_VALUE = re.compile(rf"(?:{annotation.NAME})?")


class Breach(RestowError):
    """A reply that cannot be used at all."""


class Refusal(RestowError):
    """The webhook would not convert an object. Its own words may quote an object's values."""


def converted_objects(
    sent: list[Json], api_version: str, uid: str, reply: Any, faults: list[Fact]
) -> list[Json]:
    """Returns the objects as the API server would take them. `faults` gains those that leave them usable."""
    if not isinstance(dig(reply, "response"), dict):
        raise Breach(Fact("authoring.no-response"))
    if reply.get("kind") != "ConversionReview" or not str(reply.get("apiVersion")).startswith(
        "apiextensions."
    ):
        faults.append(Fact("authoring.reply-head"))
    if dig(reply, "response", "uid") != uid:
        faults.append(Fact("authoring.reply-uid"))
    if dig(reply, "response", "result", "status") != "Success":
        said = dig(reply, "response", "result", "message")
        raise Refusal(quoted(str(said)) if said else Fact("authoring.no-success"))
    objects = reply["response"].get("convertedObjects")
    if not isinstance(objects, list) or len(objects) != len(sent):
        raise Breach(Fact("authoring.reply-count"))
    if not all(isinstance(dig(obj, "metadata"), dict) for obj in objects):
        raise Breach(Fact("authoring.reply-metadata"))
    expected, found = ([str(obj["metadata"].get("uid")) for obj in batch] for batch in (sent, objects))
    if found != expected and sorted(found) == sorted(expected):
        faults.append(Fact("authoring.reply-order"))
        by_uid = dict(zip(found, objects, strict=True))
        objects = [by_uid[each] for each in expected]
    return [_accepted(old, new, api_version, faults) for old, new in zip(sent, objects, strict=True)]


def _accepted(old: Json, new: Json, api_version: str, faults: list[Fact]) -> Json:
    if new.get("apiVersion") != api_version:
        faults.append(Fact("authoring.reply-version"))
    if new.get("kind") != old["kind"]:
        faults.append(Fact("authoring.reply-kind"))
    before, after = old["metadata"], new["metadata"]
    if before != after:
        faults.extend(
            Fact("authoring.metadata-changed", key=key)
            for key in {*before, *after}.difference(_EDITABLE)
            if not same(before.get(key) or None, after.get(key) or None)
        )
    metadata = {key: value for key, value in before.items() if key not in _EDITABLE}
    for key in _EDITABLE:
        if after.get(key) and (after[key] == before.get(key) or _is_valid(key, after[key])):
            metadata[key] = after[key]
        elif after.get(key):
            faults.append(Fact("authoring.metadata-invalid", key=key))
    return new | {"apiVersion": api_version, "kind": old["kind"], "metadata": metadata}


def _is_valid(field: str, entries: Any) -> bool:
    if not isinstance(entries, dict) or not all(isinstance(text, str) for text in entries.values()):
        return False
    if field == "labels":
        return all(
            annotation.KEY.fullmatch(key) and _LABEL_VALUE.fullmatch(text) for key, text in entries.items()
        )
    return all(annotation.KEY.fullmatch(key.lower()) for key in entries) and annotation.fits(entries)
