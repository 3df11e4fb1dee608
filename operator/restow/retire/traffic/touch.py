"""This makes an event on every watch of an idle CRD, and leaves its objects as they were.

A write that changes nothing makes no event. So one object gets a managedFields entry that owns no real
field, and loses it again. Should restow be killed in between, the next touch takes the entry away.
"""

import contextlib

from restow.kube import errors
from restow.kube.client import Api
from restow.kube.retries import retrying
from restow.kube.swapping import as_read
from restow.model.crd import Crd
from restow.model.ownership import entries_of, setting_entries, with_entries
from restow.model.prunes import is_proven
from restow.model.values import Json

_MANAGER = "restow-touch"
_MOST_TRIED = 5
_REFUSALS = (errors.Refused, errors.Conflict, errors.NotFound, errors.MissingPermission)


async def touch(api: Api, crd: Crd) -> bool:
    """Tells whether an object was touched. None is, unless all are known to be in the storage version."""
    if crd.stale or not is_proven(crd):
        return False
    resource = crd.resource(crd.storage)
    mark = {
        "manager": _MANAGER,
        "operation": "Update",
        "apiVersion": resource.api_version,
        "fieldsType": "FieldsV1",
        "fieldsV1": {"f:metadata": {"f:annotations": {"f:restow.dev/touch": {}}}},
    }
    for obj in (await api.get(resource.path(), {"limit": _MOST_TRIED}))["items"]:
        path = resource.path_of(obj["metadata"])
        if all(shows_all(obj, entry.get("fieldsV1", {})) for entry in _real_entries(obj)):
            with contextlib.suppress(*_REFUSALS):
                if await _set_entries(api, path, obj, [*_real_entries(obj), mark]):
                    await _unmark(api, path)
                    return True
    return False


async def _unmark(api: Api, path: str) -> None:
    async def once() -> None:
        obj = await api.get(path)
        await _set_entries(api, path, obj, _real_entries(obj))

    with contextlib.suppress(errors.ApiError):
        await retrying(once, on=(errors.Conflict,))


async def _set_entries(api: Api, path: str, obj: Json, entries: list[Json]) -> bool:
    """Writes only if a dry run shows that nothing else would change, as admission might make it."""
    patch = as_read(obj, setting_entries(entries))
    tried = await api.patch(path, patch, dry_run=True)
    same_owners = len(entries_of(tried)) == len(entries) and all(
        item in entries for item in entries_of(tried)
    )
    if not same_owners or with_entries(tried, []) != with_entries(obj, []):
        return False
    await api.patch(path, patch)
    return True


def _real_entries(obj: Json) -> list[Json]:
    return [entry for entry in entries_of(obj) if entry.get("manager") != _MANAGER]


def shows_all(value: object, owned: Json) -> bool:
    """Tells whether a read shows every owned field. A write would erase one that the schema hides."""

    def shows(key: str, below: Json) -> bool:
        if key.startswith("f:"):
            return isinstance(value, dict) and key[2:] in value and shows_all(value[key[2:]], below)
        if key.startswith("k:"):
            return isinstance(value, list) and any(shows_all(item, below) for item in value)
        return True

    return all(shows(key, below) for key, below in owned.items())
