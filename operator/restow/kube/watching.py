"""Following one object."""

import asyncio
import contextlib
import time
from collections.abc import Callable

import orjson

from restow.kube.client import Api
from restow.kube.errors import Expired
from restow.kube.retries import TRANSIENT, retrying
from restow.model.resources import Resource
from restow.model.values import Json

_WATCH_SECONDS = 60  # below the client's read timeout, so that a silent connection is noticed
_SHORTEST_ROUND_SECONDS = 0.5  # some proxies end every watch at once


async def follow(
    api: Api,
    resource: Resource,
    name: str,
    *,
    seen: Callable[[Json | None], None],
    connected: Callable[[bool], None],
) -> None:
    """Call `seen` with each state of the object, or None while it is missing. Never returns."""
    selector = {"fieldSelector": f"metadata.name={name}"}

    async def watch() -> None:
        listing = await api.get(resource.path(), selector, patience=0)
        seen(next(iter(listing["items"]), None))
        since = {"watch": "true", "resourceVersion": listing["metadata"]["resourceVersion"]}
        async with api.lines(
            resource.path(), {**selector, **since, "timeoutSeconds": _WATCH_SECONDS}
        ) as lines:
            connected(True)
            try:
                with contextlib.suppress(*TRANSIENT, orjson.JSONDecodeError):  # cut off: begin again
                    async for line in lines:
                        event = orjson.loads(line)
                        if event["type"] == "ERROR":
                            return
                        seen(None if event["type"] == "DELETED" else event["object"])
            finally:
                connected(False)

    while True:
        earliest = time.monotonic() + _SHORTEST_ROUND_SECONDS
        await retrying(watch, on=(*TRANSIENT, Expired), patience=api.patience, before_retry=api.count_retry)
        await asyncio.sleep(earliest - time.monotonic())
