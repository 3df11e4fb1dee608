"""Takes a census: the counters of every API server, as a balancer may send any request to any of them."""

import re

from restow.keys.counters import SERIES, Census, Server, parse_server
from restow.kube.apiservers import TRIES_PER_SERVER
from restow.kube.client import Api
from restow.kube.retries import retrying
from restow.model.facts import Fact, Problem
from restow.model.reasons import Reason

_WANTED = re.compile(rf"\n(?:{'|'.join(SERIES)})[^\n]*".encode())  # the page runs to megabytes


async def first_census(api: Api, servers: int) -> Census:
    """Reads as many of the `servers` as answer."""
    found: dict[float | None, Server] = {}
    for _ in range(servers * TRIES_PER_SERVER):
        server = await _any_server(api)
        found[server.started] = server
        if len(found) >= servers:
            break
    return found


async def next_census(api: Api, first: Census) -> Census:
    """Reads the same processes with the same configuration: counts across a change would mean nothing."""
    found: dict[float | None, Server] = {}
    for _ in range(len(first) * TRIES_PER_SERVER * 3):  # it is taken many times, and one miss ends the run
        server = await _any_server(api)
        was = first.get(server.started)
        if was is None or (was.configuration, was.reloads) != (server.configuration, server.reloads):
            raise Problem(Reason.SERVERS_DISAGREE, Fact("keys.server-changed"))
        found[server.started] = server
        if len(found) == len(first):
            return found
    raise Problem(Reason.SERVERS_UNSEEN, Fact("keys.server-stopped"))


async def _any_server(api: Api) -> Server:
    async def read() -> Server:
        async with api.reconnected() as fresh:
            page = await fresh.read_at_most("/metrics", {}, accept="text/plain", max_bytes=float("inf"))
        return parse_server(_WANTED.findall(page))

    server = await retrying(read, patience=10)
    if server.started is None:
        raise Problem(Reason.SERVERS_UNSEEN, Fact("keys.servers-alike"))
    return server
