"""Finds which version each object is stored in, while the conversion webhook fails.

No reply says so. But reading an object through the version that it is stored in converts nothing,
so that is the one read that still works. Only a GET shows this: a list may come from a cache.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field

from restow.kube import errors
from restow.kube.client import METADATA, METADATA_LIST, Api, Params
from restow.kube.retries import retrying
from restow.kube.tasks import task_group
from restow.model.crd import Crd
from restow.model.values import Json
from restow.status.crd_status import Unreadable, readable_versions

PATIENCE_SECONDS = 10
_FAILURES = (errors.WebhookDown, errors.ConversionFailed, errors.Unavailable)
_SEARCH_SECONDS = 20
_GRACE_SECONDS = 3
_AT_ONCE = 32
_LONGEST_PAGE = 256
_MOST_NAMED = 1000


@dataclass
class Replies:
    """Holds the answers by version, and the errors. A version with neither did not answer in time."""

    answered: dict[str, Json] = field(default_factory=dict)
    failed: list[errors.ApiError] = field(default_factory=list)


async def _race(
    api: Api, paths: Mapping[str, str], params: Params, accept: str, *, patience: float, grace: float
) -> Replies:
    """Asks through each version at once.

    A webhook that hangs holds a request for half a minute, so the others get `grace` after one answer.
    """
    replies = Replies()

    async def ask(version: str, deadline: asyncio.Timeout) -> None:
        try:
            replies.answered[version] = await retrying(
                lambda: api.get(paths[version], params, accept=accept, patience=0), on=(errors.Throttled,)
            )
        except _FAILURES as error:
            replies.failed.append(error)
        else:
            if len(replies.answered) == 1 and not deadline.expired():
                deadline.reschedule(asyncio.get_running_loop().time() + grace)

    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(patience) as deadline, task_group() as group:
            for version in paths:
                group.create_task(ask(version, deadline))
    return replies


async def list_page(api: Api, crd: Crd, params: Params, patience: float = PATIENCE_SECONDS) -> Replies:
    paths = {version: crd.resource(version).path() for version in readable_versions(crd)}
    return await _race(api, paths, params, METADATA_LIST, patience=patience, grace=0)


async def read_through_each(api: Api, crd: Crd, metadata: Json, grace: float = PATIENCE_SECONDS) -> Replies:
    paths = {version: crd.resource(version).path_of(metadata) for version in readable_versions(crd)}
    return await _race(api, paths, {}, METADATA, patience=PATIENCE_SECONDS, grace=grace)


async def locate(api: Api, crd: Crd, token: str = "") -> Unreadable:
    """Reads each object from the continue token on through every stored version, while there is time."""
    found, room = Unreadable(), asyncio.Semaphore(_AT_ONCE)
    unserved = [version for version in crd.stored if version not in crd.served]

    async def visit(metadata: Json) -> None:
        try:
            replies = await read_through_each(api, crd, metadata, grace=_GRACE_SECONDS)
        except errors.NotFound:
            return
        finally:
            room.release()
        if len(replies.answered) < len(readable_versions(crd)):
            homes = list(replies.answered) or unserved
            home = homes[0] if len(homes) == 1 else None
            found.counts[home] += 1
            if len(found.named) < _MOST_NAMED:
                found.named.append((metadata.get("namespace", ""), metadata["name"], home))

    reached_end = False
    with contextlib.suppress(TimeoutError, errors.Expired):
        async with asyncio.timeout(_SEARCH_SECONDS), task_group() as group:
            async for page in _pages(api, crd, token):
                for item in page.get("items") or ():
                    await room.acquire()
                    group.create_task(visit(item["metadata"]))
                reached_end = not page["metadata"].get("continue")
        found.complete = reached_end
    return found


async def _pages(api: Api, crd: Crd, token: str) -> AsyncIterator[Json]:
    """Yields pages. One fails if it mixes versions, so it shrinks to one object, and ends if that fails."""
    limit = _LONGEST_PAGE
    while True:
        params: Params = {"limit": limit, "continue": token}
        replies = await list_page(api, crd, params, 1 if limit > 1 else PATIENCE_SECONDS)
        if page := next(iter(replies.answered.values()), None):
            yield page
            limit, token = min(_LONGEST_PAGE, limit * 2), page["metadata"].get("continue", "")
            if not token:
                return
        elif limit == 1:
            return
        else:
            limit = 1
