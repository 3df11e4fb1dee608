"""Field ownership: moving managedFields entries off old versions without losing an owner."""

from collections.abc import Collection, Iterable
from typing import Any

import orjson

from restow.model.values import Json, dig

MANAGER = "restow"


def entries_of(obj: Json) -> list[Json]:
    return obj["metadata"].get("managedFields") or []


def relabel(entries: list[Json], moving: Collection[int], api_version: str) -> list[Json]:
    """The entries, with those at the indexes in `moving` labelled `api_version`.

    The server keeps one entry for each identity and silently drops a twin, so twins are merged.
    """
    merged: dict[tuple[Any, ...], Json] = {}
    for index, original in enumerate(entries):
        entry: Json = original | {"apiVersion": api_version} if index in moving else original
        twin = merged.get(identity(entry))
        if twin is not None:
            times = [item["time"] for item in (twin, entry) if item.get("time")]
            fields = union(twin.get("fieldsV1") or {}, entry.get("fieldsV1") or {})
            entry = entry | {"fieldsV1": fields} | ({"time": max(times)} if times else {})
        merged[identity(entry)] = entry
    return list(merged.values())


def identity(entry: Json) -> tuple[Any, ...]:
    version = entry.get("apiVersion") if entry.get("operation") == "Update" else None
    return entry.get("manager"), entry.get("operation"), entry.get("subresource"), version


def union(first: Json, second: Json) -> Json:
    """Two field sets as one. An empty node is owned itself, which a node with children writes as "."."""
    joined = first | second
    for key in first.keys() & second.keys():
        joined[key] = union(first[key], second[key])
        if bool(first[key]) != bool(second[key]):
            joined[key]["."] = {}
    return joined


def lost_owners(sent: Iterable[Json], reply: Json) -> bool:
    """Whether a write erased managedFields, which the server does silently when it cannot track them."""
    return any(entry.get("fieldsV1") for entry in sent) and not entries_of(reply)


_ABSENT = object()


def moves_with_conversion(fields: Json, before: Any, after: Any) -> bool:
    """Whether conversion took an owned value away from its path. Relabelling would orphan that value."""
    for step, below in fields.items():
        old = _ABSENT if step == "." else _follow(before, step)
        if old is _ABSENT:
            continue
        new = _follow(after, step)
        if new is _ABSENT or isinstance(old, dict) != isinstance(new, dict):
            return True
        if isinstance(old, list) != isinstance(new, list) or moves_with_conversion(below, old, new):
            return True
    return False


def _follow(value: Any, step: str) -> Any:
    kind, _, argument = step.partition(":")
    if kind == "f":
        return value.get(argument, _ABSENT) if isinstance(value, dict) else _ABSENT
    items = value if isinstance(value, list) else []
    wanted = orjson.loads(argument)
    if kind == "i":
        return items[wanted] if wanted < len(items) else _ABSENT
    if kind == "v":
        return wanted if wanted in items else _ABSENT
    return next((item for item in items if all(dig(item, key) == wanted[key] for key in wanted)), _ABSENT)
