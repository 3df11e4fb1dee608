"""Holds a webhook's reply to what the API server demands, and lets other conversions reply as one."""

import re
from collections.abc import Awaitable, Callable
from typing import Any

from restow.kube.conversion_webhook import WebhookRefused
from restow.model.facts import Fact, RestowError, quoted
from restow.model.values import Json, dig, same
from restow.rules.conversion import Conversion, Inconvertible
from restow.rules.kept import annotation

# Takes objects and the apiVersion that they should get. Gives the UID that was sent, and the reply.
Review = Callable[[list[Json], str], Awaitable[tuple[str, Json]]]

_EDITABLE = ("labels", "annotations")
_LABEL_VALUE = re.compile(rf"(?:{annotation.NAME})?")


class Breach(RestowError):
    """A reply cannot be used at all."""


async def strategy_none(objects: list[Json], api_version: str) -> tuple[str, Json]:
    converted = [obj | {"apiVersion": api_version} for obj in objects]
    response = {"uid": "", "result": {"status": "Success"}, "convertedObjects": converted}
    return "", {"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview", "response": response}


def by_rules(conversion: Conversion) -> Review:
    async def review(objects: list[Json], api_version: str) -> tuple[str, Json]:
        try:
            return await strategy_none(
                [conversion.convert(obj, api_version, []) for obj in objects], api_version
            )
        except Inconvertible as error:
            raise WebhookRefused(error.fact) from None

    return review


def converted_objects(
    sent: list[Json], api_version: str, uid: str, reply: Any, faults: list[Fact]
) -> list[Json]:
    """Returns the objects as the API server would take them. `faults` gains those that leave them usable."""
    if not isinstance(dig(reply, "response"), dict):
        raise Breach(Fact("authoring.no-response"))
    group = str(reply.get("apiVersion")).partition("/")[0]
    if (group, reply.get("kind")) != ("apiextensions.k8s.io", "ConversionReview"):
        faults.append(Fact("authoring.reply-head"))
    if dig(reply, "response", "uid") != uid:
        faults.append(Fact("authoring.reply-uid"))
    if dig(reply, "response", "result", "status") != "Success":
        said = dig(reply, "response", "result", "message")
        raise WebhookRefused(quoted(str(said)) if said else Fact("authoring.no-success"))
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
    for key in (before | after).keys() - _EDITABLE:
        if not same(before.get(key) or None, after.get(key) or None):
            faults.append(Fact("authoring.metadata-changed", key=key))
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
        return all(map(annotation.KEY.fullmatch, entries)) and all(
            map(_LABEL_VALUE.fullmatch, entries.values())
        )
    return all(annotation.KEY.fullmatch(key.lower()) for key in entries) and annotation.fits(entries)
