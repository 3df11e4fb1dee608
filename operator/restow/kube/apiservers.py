"""Tells how many API servers there are, and what time they keep, from the Lease that each renews.

Their clocks, a proxy's and restow's may all differ. So a time is compared only with its own clock,
or in a way that can only make restow wait longer.
"""

import asyncio
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass

from restow.kube import errors
from restow.kube.client import Api
from restow.kube.paging import objects
from restow.model.durations import parse_time
from restow.model.resources import LEASES
from restow.model.values import dig

TRIES_PER_SERVER = 8  # a balancer that picks at random then hides one of three once in 5,000 readings
RENEWAL_SECONDS = 10
NEWEST_KNOWN = 37  # the latest minor version of Kubernetes whose source restow was checked against

_IDENTITY = {"labelSelector": "apiserver.kubernetes.io/identity=kube-apiserver"}
_SILENT_SECONDS = 60  # a Lease outlives its server by an hour


async def renewals(api: Api) -> dict[str, float]:
    """Returns when each server last renewed its Lease, by its own clock."""
    leases = objects(api, LEASES, namespace="kube-system", selectors=_IDENTITY)
    return {
        lease["metadata"]["name"]: parse_time(renewed)
        async for lease in leases
        if (renewed := dig(lease, "spec", "renewTime"))
    }


async def _clocks(api: Api) -> list[float]:
    try:
        return list((await renewals(api)).values())
    except errors.NoCluster:
        raise
    except errors.ApiError:
        return []


async def age_of(api: Api, stamp: float) -> float:
    """Returns the least time that has passed since an API server, whichever it was, wrote `stamp`."""
    return max(0, min(await _clocks(api), default=stamp) - stamp)


async def servers_now(api: Api) -> float:
    """Returns `Api.now`, unless that is ahead of every API server, as a proxy's clock may be."""
    return min(api.now(), max(await _clocks(api), default=float("inf")) + RENEWAL_SECONDS)


@dataclass(frozen=True, kw_only=True)
class Attendance:
    servers: int
    doubtful: int  # those of them that look dead, and have not been watched long enough to be sure
    clock: float  # every one of their clocks has passed this


class Roll:
    """Counts API servers. One counts until restow has itself seen its Lease stand still."""

    def __init__(self) -> None:
        self._still_since: dict[tuple[str, float], float] = {}
        self._moved: set[str] = set()

    def call(self, renewed: Mapping[str, float], now: float) -> Attendance:
        before = self._still_since
        self._moved |= {name for name, stamp in before if renewed.get(name, stamp) != stamp}
        self._moved &= renewed.keys()
        self._still_since = {lease: before.get(lease, now) for lease in renewed.items()}
        present = dict(lease for lease, since in self._still_since.items() if now - since < _SILENT_SECONDS)
        newest = max(present.values(), default=0)
        behind = {name for name, stamp in present.items() if newest - stamp > _SILENT_SECONDS}
        return Attendance(
            servers=max(1, len(present)),
            doubtful=len(behind - self._moved),
            clock=min(present.values(), default=float("-inf")),
        )


async def count_servers(api: Api) -> int:
    """Counts the API servers, which takes a minute if one has ended lately."""
    roll = Roll()
    while (attendance := roll.call(await renewals(api), time.monotonic())).doubtful:  # noqa: ASYNC110
        await asyncio.sleep(RENEWAL_SECONDS / 2)
    return attendance.servers


def minor_version(server_version: str) -> int:
    """Reads 34 from a version such as v1.34.3-eks-1a2b. One of another form counts as newer than any."""
    match = re.match(r"v?1\.([0-9]{1,3})\b", server_version)
    return int(match[1]) if match else 1000
