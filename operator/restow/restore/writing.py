"""Writes values into one object, exactly, and leaves every field with the owner that it had.

The API server gives restow each field that it writes, so a last write hands them back. In between, the
object's managedFields say who those owners are, for a run that follows a kill.
"""

from restow.engine.failures import objection_to
from restow.engine.write.guarded import replacing
from restow.kube import errors
from restow.kube.client import Api
from restow.kube.swapping import swap
from restow.model import ownership
from restow.model.crd import Crd
from restow.model.next_apply import failing_entries
from restow.model.ownership import entries_of, identity, is_apply, relabel
from restow.model.schema.tree import with_defaults
from restow.model.values import Json, decode, dig, same
from restow.restore.backup_files import Copy
from restow.restore.result import Obstacle

# This annotation marks an object that a restore has created, until it has its status and its owners.
UNFINISHED = "restow.dev/restoring"


def is_unfinished(obj: Json) -> bool:
    return dig(obj, "metadata", "annotations", UNFINISHED) is not None


def former_owners(copy: Copy, live: Json, crd: Crd) -> list[Json]:
    """Returns the saved entries that get their fields back, as a value that goes takes its claim along.

    A manager that has applied the object since has let go of them, unless rules had moved them.
    """
    later = (entry for entry in entries_of(live) if ownership.written_at(entry) > copy.last_write)
    let_go = {identity(entry) for entry in later if is_apply(entry) and not copy.by_rules}
    entries = [entry for entry in decode(copy.packed_entries) if identity(entry) not in let_go]
    return relabel(entries, range(len(entries)), crd.api_version(crd.storage))


async def write_values(
    api: Api, crd: Crd, live: Json, wanted: Json, former: list[Json], *, dry_run: bool
) -> None:
    """Takes both objects in the storage version, as a write through any other can drop fields."""
    path = crd.resource(crd.storage).path_of(live["metadata"])
    owners, schema = _trackable(crd, wanted), crd.schema(crd.storage)
    record = ownership.with_heirs(_heirs(owners + former), crd.api_version(crd.storage))[-1:]
    entries = owners + record if owners else []
    values = {key: wanted.get(key) for key in live | wanted if not same(live.get(key), wanted.get(key))}
    writes = {path: values}
    if crd.has_status(crd.storage) and "status" in values:
        writes[f"{path}/status"] = {"status": values.pop("status")}

    async def send(address: str, before: Json, *, dry_run: bool) -> Json:
        patch = replacing(before, writes[address], {"managedFields": entries})
        reply = await api.patch(address, patch, dry_run=dry_run)
        asked = {key: value for key, value in (before | writes[address]).items() if value is not None}
        # The status takes no managedFields, and what a real write erases is put back afterwards.
        expected = ownership.with_entries(asked, owners if dry_run and address == path else [])
        if objection := objection_to(with_defaults(expected, schema), with_defaults(reply, schema)):
            raise Obstacle.of(objection)
        return reply

    for address in writes:
        await send(address, live, dry_run=True)
    if dry_run:
        return
    try:
        for address in writes:
            live = await send(address, live, dry_run=False)
    except (Obstacle, errors.Refused):  # it is not tried again, so a part that was written is finished
        await hand_back_fields(api, path, owners + former)
        raise
    await hand_back_fields(api, path, owners + former)


def _trackable(crd: Crd, obj: Json) -> list[Json]:
    """Relabels each entry whose version cannot hold the object, or the server would erase them all."""
    entries, failing = entries_of(obj), {version for _, version in failing_entries(crd, obj, crd.storage)}
    moving = [index for index, entry in enumerate(entries) if ownership.version_of(entry) in failing]
    return relabel(entries, moving, crd.api_version(crd.storage))


def _heirs(entries: list[Json]) -> list[Json]:
    """Returns one entry for each manager other than restow."""
    return relabel([entry for entry in entries if not ownership.owns_fields([entry])], (), "")


async def hand_back_fields(api: Api, path: str, earlier: list[Json]) -> None:
    """Gives restow's fields to those who own them in `earlier`, and ends an object's creation."""

    def handing_back(obj: Json) -> Json | None:
        found = entries_of(obj)
        entries = ownership.given_back(found, _heirs(earlier)) if found else _heirs(earlier)
        metadata = {"managedFields": entries or [{}]}  # the server ignores an empty list
        if is_unfinished(obj):
            return {"metadata": metadata | {"annotations": {UNFINISHED: None}}}
        return {"metadata": metadata} if entries != found else None

    await swap(api, path, handing_back)
