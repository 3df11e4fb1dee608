"""Elects a leader by a Lease. Only the time that passes here counts, so clocks need not agree."""

import asyncio
import contextlib
import math
import time

from restow.kube import errors
from restow.kube.client import Api
from restow.kube.retries import TRANSIENT, retrying
from restow.kube.swapping import as_read
from restow.model.durations import format_time, parse_time
from restow.model.ownership import MANAGER, entries_of
from restow.model.resources import LEASES
from restow.model.values import Json

_LONGEST_POLL_SECONDS = 2


class Lease:
    def __init__(self, api: Api, namespace: str, name: str, *, identity: str, duration: float) -> None:
        self._api = api
        self._namespace = namespace
        self._name = name
        self._path = LEASES.path(namespace, name)
        self._identity = identity
        self._duration = duration
        self._renewed = float("-inf")  # when the last renewal that went through was sent

    async def acquire(self) -> None:
        seen, since = None, time.monotonic()
        while True:
            with contextlib.suppress(errors.Conflict, *TRANSIENT):
                lease = await self._read()
                spec = lease.get("spec", {})
                if spec != seen:
                    seen, since = spec, time.monotonic()
                lapsed = time.monotonic() - since > spec.get("leaseDurationSeconds", self._duration)
                if lapsed or spec.get("holderIdentity", "") in ("", self._identity):
                    transitions = spec.get("leaseTransitions", -1) + 1
                    term = {"acquireTime": self._now(), "leaseTransitions": transitions}
                    return self._set_clock(await self._claim(lease, term))
            await asyncio.sleep(min(_LONGEST_POLL_SECONDS, self._duration / 5))

    async def keep(self) -> None:
        """Returns once the Lease is lost, or well before another replica may take it."""
        with contextlib.suppress(TimeoutError, errors.KubeError):
            while True:
                async with asyncio.timeout(self._renewed + self._duration * 0.75 - time.monotonic()):
                    await asyncio.sleep(self._duration / 4)
                    if not await retrying(self._renew, on=(errors.Conflict, *TRANSIENT)):
                        return

    async def release(self) -> None:
        """Lets another replica take over at once."""
        with contextlib.suppress(TimeoutError, errors.KubeError):
            async with asyncio.timeout(5):
                ours = {"op": "test", "path": "/spec/holderIdentity", "value": self._identity}
                await self._api.patch(self._path, [ours, ours | {"op": "replace", "value": ""}], patience=0)

    async def _renew(self) -> bool:
        lease = await self._api.get(self._path, patience=0)
        if lease["spec"].get("holderIdentity") != self._identity:
            return False
        await self._claim(lease, {})
        return True

    async def _read(self) -> Json:
        try:
            return await self._api.get(self._path, patience=0)
        except errors.NotFound:
            return await self._api.create(LEASES.path(self._namespace), {"metadata": {"name": self._name}})

    async def _claim(self, lease: Json, more: Json) -> Json:
        sent = time.monotonic()
        spec = {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": math.ceil(self._duration),
            "renewTime": self._now(),
        }
        claimed = await self._api.patch(self._path, as_read(lease, {"spec": spec | more}), patience=0)
        self._renewed = sent
        return claimed

    def _set_clock(self, claimed: Json) -> None:
        """Takes the time from the stamp on that write, as a Date header may be a proxy's, and wrong."""
        for entry in entries_of(claimed):
            if entry.get("manager") == MANAGER and "time" in entry:
                self._api.set_clock(parse_time(entry["time"]))

    def _now(self) -> str:
        return format_time(self._api.now(), "microseconds")
