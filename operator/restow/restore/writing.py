"""Writes values into one object, exactly, and leaves every field with the owner that it had.

The API server gives restow each field that it writes, so a second write hands them back. In between, the
object carries a mark with their owners, from which a later run finishes after a kill.
"""

import contextlib

import msgspec

from restow.engine.failures import objection_to
from restow.kube import errors
from restow.kube.client import Api
from restow.kube.swapping import swap
from restow.model.crd import Crd
from restow.model.next_apply import failing_entries
from restow.model.ownership import (
    MANAGER,
    entries_of,
    given_back,
    identity,
    relabel,
    version_of,
    with_entries,
    written_at,
)
from restow.model.schema.tree import with_defaults
from restow.model.values import Json, decode, dig, same
from restow.restore.backup_files import Copy
from restow.restore.result import Obstacle

MARK = "restow.dev/restoring"


class Mark(msgspec.Struct):
    owners: list[Json] = []
    created: bool = False  # the restore made this object, and may have yet to write its status


def mark_of(obj: Json) -> Mark | None:
    with contextlib.suppress(msgspec.DecodeError):
        return msgspec.json.decode(dig(obj, "metadata", "annotations", MARK) or "", type=Mark)
    return None


def marked(obj: Json, mark: Mark) -> Json:
    annotations = (obj["metadata"].get("annotations") or {}) | {MARK: msgspec.json.encode(mark).decode()}
    return obj | {"metadata": obj["metadata"] | {"annotations": annotations}}


def former_owners(copy: Copy, live: Json, crd: Crd) -> list[Json]:
    """Returns the saved entries that get their fields back, as a value that goes takes its claim along.

    A manager that has applied the object since has let go of them, unless rules had moved them.
    """
    later = (entry for entry in entries_of(live) if written_at(entry) > copy.last_write)
    let_go = {identity(entry) for entry in later if entry.get("operation") == "Apply" and not copy.by_rules}
    entries = [entry for entry in decode(copy.packed_entries) if identity(entry) not in let_go]
    return relabel(entries, range(len(entries)), crd.api_version(crd.storage))


async def write_values(
    api: Api, crd: Crd, live: Json, wanted: Json, former: list[Json], *, dry_run: bool
) -> None:
    """Takes both objects in the storage version, as a write through any other can drop fields."""
    metadata, schema = live["metadata"], crd.schema(crd.storage)
    path = crd.resource(crd.storage).path(metadata.get("namespace"), metadata["name"])
    owners = _trackable(crd, wanted)

    async def send(address: str, before: Json, values: Json, *, dry_run: bool) -> Json:
        # A merge patch cannot write null. No field of the root is null, so there it means removal.
        patch = [
            {"op": "remove" if value is None else "add", "path": f"/{_escaped(key)}", "value": value}
            for key, value in values.items()
        ]
        guard = {"resourceVersion": before["metadata"]["resourceVersion"], "managedFields": owners}
        patch += [{"op": "add", "path": f"/metadata/{key}", "value": value} for key, value in guard.items()]
        reply = await api.patch(address, patch, dry_run=dry_run)
        asked = {key: value for key, value in (before | values).items() if value is not None}
        # The status takes no managedFields, and what a real write erases is put back afterwards.
        expected = with_entries(with_defaults(asked, schema), owners if dry_run and address == path else [])
        if objection := objection_to(expected, with_defaults(reply, schema)):
            raise Obstacle.of(objection)
        return reply

    taken: list[Json] = []
    for address, values in _changes(crd, path, live, wanted).items():
        reply = await send(address, live, values, dry_run=True)
        taken += [entry for entry in entries_of(reply) if entry.get("manager") == MANAGER]
    if dry_run:
        return
    if heirs := given_back(taken, _others(owners + former)):
        mark = mark_of(live) or Mark()
        wanted = marked(wanted, Mark(mark.owners + heirs, mark.created))
    latest = live
    for address, values in _changes(crd, path, live, wanted).items():
        try:
            latest = await send(address, latest, values, dry_run=False)
        except (Obstacle, errors.Refused):  # it is not tried again, so a part that was written is finished
            await hand_back_fields(api, path, owners + former)
            raise
    await hand_back_fields(api, path, owners + former)


def _changes(crd: Crd, path: str, live: Json, wanted: Json) -> dict[str, Json]:
    """Returns the fields of the root that differ, by the address that takes them."""
    values = {key: wanted.get(key) for key in live | wanted if not same(live.get(key), wanted.get(key))}
    status = {"status": values.pop("status")} if crd.has_status(crd.storage) and "status" in values else {}
    return {address: part for address, part in ((path, values), (f"{path}/status", status)) if part}


def _escaped(key: str) -> str:
    return key.replace("~", "~0").replace("/", "~1")


def _trackable(crd: Crd, obj: Json) -> list[Json]:
    """Relabels each entry whose version cannot hold the object, or the server would erase them all."""
    entries, failing = entries_of(obj), {version for _, version in failing_entries(crd, obj, crd.storage)}
    moving = [index for index, entry in enumerate(entries) if version_of(entry) in failing]
    return relabel(entries, moving, crd.api_version(crd.storage))


def _others(entries: list[Json]) -> list[Json]:
    return [entry for entry in entries if entry.get("manager") != MANAGER]


async def hand_back_fields(api: Api, path: str, earlier: list[Json]) -> None:
    """Gives restow's fields to those who own them in `earlier` or in the mark, and removes the mark."""

    def handing_back(obj: Json) -> Json | None:
        mark, found = mark_of(obj), entries_of(obj)
        owed = mark.owners if mark else []
        heirs = _others(earlier + owed)
        # A migration since the kill has removed restow's entry, so the mark also says what restow took.
        taken = [entry | {"manager": MANAGER} for entry in owed]
        entries = given_back(found + taken, heirs) if found else relabel(heirs, (), "")
        metadata = {"managedFields": entries or [{}]}  # the server ignores an empty list
        if mark:
            return {"metadata": metadata | {"annotations": {MARK: None}}}
        return {"metadata": metadata} if entries != found else None

    await swap(api, path, handing_back)
