"""Patches an object only if nobody has written it since it was read."""

from collections.abc import Callable

from restow.kube import errors
from restow.kube.client import Api
from restow.kube.retries import retrying
from restow.model.values import Json


def as_read(obj: Json, patch: Json) -> Json:
    """Returns the merge patch in a form that conflicts if `obj` has been written since it was read."""
    guard = {"resourceVersion": obj["metadata"]["resourceVersion"]}
    return patch | {"metadata": patch.get("metadata", {}) | guard}


async def swap(api: Api, path: str, edit: Callable[[Json], Json | None], subresource: str = "") -> Json:
    """Reads an object and sends the merge patch that `edit` makes for it, if any. Returns the result.

    After a conflict it reads the object again, and asks `edit` anew.
    """

    async def attempt() -> Json:
        obj = await api.get(path)
        if (patch := edit(obj)) is None:
            return obj
        return await api.patch(f"{path}/{subresource}".rstrip("/"), as_read(obj, patch))

    return await retrying(attempt, on=(errors.Conflict,))
