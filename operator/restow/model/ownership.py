"""Reads and edits managedFields entries, so that an object leaves old versions and keeps its owners."""

import contextlib
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from restow.model.durations import parse_time
from restow.model.values import ABSENT, Json, decode, dig, encode

MANAGER = "restow"
_HEIRS, _HEIRS_FIELD = "restow-heirs", "f:restowHeirs"


def entries_of(obj: Json) -> list[Json]:
    return entries_in(obj["metadata"])


def entries_in(metadata: Json) -> list[Json]:
    return metadata.get("managedFields") or []


def with_entries(obj: Json, entries: list[Json]) -> Json:
    return obj | {"metadata": obj["metadata"] | {"managedFields": entries}}


def setting_entries(entries: list[Json]) -> Json:
    """Returns the merge patch that replaces managedFields. The server would ignore an empty list."""
    return {"metadata": {"managedFields": entries or [{}]}}


def fields_of(entry: Json) -> Json:
    return entry.get("fieldsV1") or {}


def owns(entry: Json, *keys: str) -> bool:
    """Tells whether an entry claims the field at these keys, or a part of it."""
    return dig(entry, "fieldsV1", *(f"f:{key}" for key in keys)) is not None


def is_apply(entry: Json) -> bool:
    return entry.get("operation") == "Apply"


def manager_of(entry: Json) -> str:
    return str(entry.get("manager", "unknown"))


def written_at(entry: Json) -> float:
    return parse_time(entry["time"]) if entry.get("time") else 0


def version_of(entry: Json) -> str:
    return str(entry.get("apiVersion", "")).rpartition("/")[2]


def relabel(entries: list[Json], moving: Collection[int], api_version: str) -> list[Json]:
    """Returns the entries, with those at the indexes in `moving` labelled `api_version`.

    The server keeps one entry for each identity and silently drops a twin, so twins are merged.
    """
    merged: dict[tuple[Any, ...], Json] = {}
    for index, original in enumerate(entries):
        entry: Json = original | {"apiVersion": api_version} if index in moving else original
        twin = merged.get(identity(entry))
        if twin is not None:
            times = [item["time"] for item in (twin, entry) if item.get("time")]
            fields = union(fields_of(twin), fields_of(entry))
            entry = entry | {"fieldsV1": fields} | ({"time": max(times)} if times else {})
        merged[identity(entry)] = entry
    return list(merged.values())


def identity(entry: Json) -> tuple[Any, ...]:
    version = entry.get("apiVersion") if entry.get("operation") == "Update" else None
    return entry.get("manager"), entry.get("operation"), entry.get("subresource"), version


def union(first: Json, second: Json) -> Json:
    """Joins two field sets. An empty node is owned itself, which a node with children writes as "."."""
    joined = first | second
    for key in first.keys() & second.keys():
        joined[key] = union(first[key], second[key])
        if bool(first[key]) != bool(second[key]):
            joined[key]["."] = {}
    return joined


def _common(first: Json, second: Json) -> Json | None:
    """Returns what both field sets own, or None."""
    shared = {key: _common(first[key], second[key]) for key in (first.keys() & second.keys()) - {"."}}
    below = {key: fields for key, fields in shared.items() if fields is not None}
    if all(not fields or "." in fields for fields in (first, second)):
        return below | {".": {}} if below else {}
    return below or None


def lost_owners(sent: Iterable[Json], reply: Json) -> bool:
    """Tells whether a write erased managedFields, as the server does when it cannot track them."""
    return any(entry.get("fieldsV1") for entry in sent) and not entries_of(reply)


def as_sent(sent: Iterable[Json], found: Iterable[Json]) -> bool:
    """Tells whether the same managers have the same labels. The server may spell their fields differently."""
    first, second = (
        {(identity(entry), entry.get("apiVersion")) for entry in entries if entry.get("fieldsV1")}
        for entries in (sent, found)
    )
    return first == second


def owns_fields(entries: Iterable[Json]) -> bool:
    """Tells whether restow does. A write that adds a default takes it, with any atomic list around it."""
    return any(entry.get("manager") in (MANAGER, _HEIRS) for entry in entries)


def with_heirs(entries: list[Json], api_version: str) -> list[Json]:
    """Adds a copy of the entries that claims no real field, so that a kill cannot lose what a write takes."""
    copies = {f"f:{encode(entry | {'fieldsV1': None}).decode()}": fields_of(entry) for entry in entries}
    record = {"manager": _HEIRS, "operation": "Apply", "apiVersion": api_version, "fieldsType": "FieldsV1"}
    return [*entries, record | {"fieldsV1": {_HEIRS_FIELD: copies}}] if entries else []


def unwritten_status(entries: list[Json], api_version: str) -> list[Json]:
    """Returns entries that claim the status as the versions other than `api_version` wrote it.

    They go with a write that relabels the owners before the status is converted. The server ends each claim
    when its value changes, so they tell a later run which values still have the old shape.
    """
    marks = [
        {
            "manager": _HEIRS,
            "operation": "Update",
            "apiVersion": entry["apiVersion"],
            "fieldsType": "FieldsV1",
        }
        | {"fieldsV1": {"f:status": status}}
        for entry in entries
        if entry.get("apiVersion") != api_version and (status := fields_of(entry).get("f:status"))
    ]
    return relabel(marks, (), api_version)  # which merges twins


def _heirs(entries: Iterable[Json]) -> Iterator[Json]:
    for record in (entry for entry in entries if entry.get("manager") == _HEIRS):
        for key, fields in (dig(record, "fieldsV1", _HEIRS_FIELD) or {}).items():
            with contextlib.suppress(ValueError, TypeError):  # whoever can write the object can write this
                yield decode(key[2:]) | {"fieldsV1": fields}


def given_back(found: list[Json], sent: list[Json]) -> list[Json]:
    """Returns `found` without restow, whose fields return to those who had them in `sent`."""
    entries = {identity(entry): entry for entry in found if not owns_fields([entry])}
    for ours in (entry for entry in found if entry.get("manager") == MANAGER):
        for heir in sent or _heirs(found):
            if taken := _common(fields_of(heir), fields_of(ours)):
                kept = dig(entries.get(identity(heir)), "fieldsV1")
                fields = union(kept, taken) if kept else taken
                entries[identity(heir)] = entries.get(identity(heir), heir) | {"fieldsV1": fields}
    return list(entries.values())


def moves_with_conversion(fields: Json, before: Any, after: Any) -> bool:
    """Tells whether conversion took an owned value away from its path. A new label would orphan it."""
    for step, below in fields.items():
        old = ABSENT if step == "." else follow(before, step)
        if old is ABSENT:
            continue
        new = follow(after, step)
        if new is ABSENT or isinstance(old, dict) != isinstance(new, dict):
            return True
        if isinstance(old, list) != isinstance(new, list) or moves_with_conversion(below, old, new):
            return True
    return False


def follow(value: Any, step: str) -> Any:
    """Returns the part of a value that one step of a field set names, or ABSENT."""
    kind, _, argument = step.partition(":")
    if kind == "f":
        return value.get(argument, ABSENT) if isinstance(value, dict) else ABSENT
    items = value if isinstance(value, list) else []
    wanted = decode(argument.encode())
    if kind == "i":
        return items[wanted] if wanted < len(items) else ABSENT
    if kind == "v":
        return wanted if wanted in items else ABSENT
    return next((item for item in items if all(dig(item, key) == wanted[key] for key in wanted)), ABSENT)
