"""Watches a resource, through cut connections and expired revisions."""

import asyncio
import contextlib
import functools
import time
from collections.abc import Awaitable, Callable

from restow.kube.client import Api, Params
from restow.kube.errors import Expired
from restow.kube.retries import TRANSIENT, retrying
from restow.model.nesting import decode_reply
from restow.model.resources import Resource
from restow.model.values import Json

_WATCH_SECONDS = 60  # below the client's read timeout, so that a silent connection is noticed
_SHORTEST_ROUND_SECONDS = 0.5  # some proxies end every watch at once


async def watch(
    api: Api,
    resource: Resource,
    *,
    catch_up: Callable[[str], Awaitable[str]],
    seen: Callable[[Json | None], None],
    retry: Callable[[Callable[[], Awaitable[None]]], Awaitable[None]],
    connected: Callable[[bool], None] = lambda _: None,
    selector: Params | None = None,
    namespace: str | None = None,
    revision: str = "",
) -> None:
    """Calls `seen` with each new state of an object, or None for a deletion. Never returns.

    Each round begins with `catch_up`, which takes the revision reached and gives the one to watch from.
    After a failure it gets none, and must list. `retry` runs a round, and decides which errors end the watch.
    """
    params = {**(selector or {}), "watch": "true", "allowWatchBookmarks": "true"}

    async def one_round() -> None:
        nonlocal revision
        since, revision = revision, ""
        since = await catch_up(since)
        async with api.lines(
            resource.path(namespace), {**params, "resourceVersion": since, "timeoutSeconds": _WATCH_SECONDS}
        ) as lines:
            connected(True)
            try:
                with contextlib.suppress(*TRANSIENT, ValueError):  # cut off: begin again
                    async for line in lines:
                        event = decode_reply(line)
                        if event["type"] == "ERROR":
                            return
                        since = event["object"]["metadata"]["resourceVersion"]
                        if event["type"] != "BOOKMARK":
                            seen(None if event["type"] == "DELETED" else event["object"])
                    revision = since
            finally:
                connected(False)

    while True:
        earliest = time.monotonic() + _SHORTEST_ROUND_SECONDS
        await retry(one_round)
        await asyncio.sleep(earliest - time.monotonic())


async def follow(
    api: Api,
    resource: Resource,
    name: str,
    *,
    seen: Callable[[Json | None], None],
    connected: Callable[[bool], None] = lambda _: None,
    namespace: str | None = None,
) -> None:
    """Calls `seen` with each state of one object, or None while it is missing. Never returns."""
    selector = {"fieldSelector": f"metadata.name={name}"}

    async def read(_: str) -> str:
        """Reads it in every round, so that a change between two watches is seen before `connected`."""
        listing = await api.get(resource.path(namespace), selector, patience=0)
        seen(next(iter(listing["items"]), None))
        return str(listing["metadata"]["resourceVersion"])

    retry = functools.partial(
        retrying, on=(*TRANSIENT, Expired), patience=api.patience, before_retry=api.count_retry
    )
    await watch(
        api,
        resource,
        catch_up=read,
        seen=seen,
        retry=retry,
        connected=connected,
        selector=selector,
        namespace=namespace,
    )
