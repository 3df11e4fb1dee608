"""Kopf watches the cluster, handles signals and serves the health probe.

Only event handlers are used. Kopf's other kinds leave annotations or finalizers on what they watch,
and its peering is not leader election.
"""

import asyncio
import gc
import itertools
import logging
import signal
import sys
from collections.abc import Awaitable, Callable
from typing import Any, cast

import kopf

from restow.controller.storage_version_migrations import REQUESTS, crd_named_by, is_pending
from restow.controller.workers import Dispatcher
from restow.guard.history import History
from restow.kube.login import Login
from restow.kube.session import open_session
from restow.model.crd import Crd
from restow.model.resources import CRDS, MIGRATIONS
from restow.report.wording import words

# The StorageVersionMigration CRD has this category only where restow was asked to serve it.
_COMPAT_CATEGORY = "restow"
_SECONDS_BETWEEN_LOGINS = 2
_DEEPEST_CALL = 25_000  # the API server takes JSON of 10,000 levels


class WatchFailed(Exception):
    pass


def _registry(
    login: Login, dispatcher: Dispatcher, history: History, stop: Callable[[], Awaitable[None]]
) -> kopf.OperatorRegistry:
    registry = kopf.OperatorRegistry()
    # Kopf answers each 401 by logging in and asking again, with no pause of its own.
    pauses = itertools.chain([0], itertools.repeat(_SECONDS_BETWEEN_LOGINS))

    @kopf.on.login(registry=registry)
    async def log_in(**_: Any) -> kopf.AiohttpSession:
        await asyncio.sleep(next(pauses))
        return kopf.AiohttpSession(server=login.server, aiohttp_session=open_session(login))

    @kopf.on.event(CRDS.group, CRDS.version, CRDS.plural, registry=registry)
    async def crd_event(event: Any, **_: Any) -> None:
        crd, deleted = Crd(event["object"]), event["type"] == "DELETED"
        history.saw(crd, deleted=deleted, listed=event["type"] != "MODIFIED")
        dispatcher.saw_crd(crd, deleted=deleted)

    @kopf.on.event(MIGRATIONS.group, MIGRATIONS.version, MIGRATIONS.plural, registry=registry)
    async def migration_event(event: Any, **_: Any) -> None:
        dispatcher.saw_migration(event["object"], deleted=event["type"] == "DELETED")

    @kopf.on.event(
        group=REQUESTS.group, version=REQUESTS.version, category=_COMPAT_CATEGORY, registry=registry
    )
    async def request_event(event: Any, **_: Any) -> None:
        request = event["object"]
        pending = event["type"] != "DELETED" and is_pending(request)
        dispatcher.saw_request(crd_named_by(request), request["metadata"]["name"], pending=pending)

    @kopf.on.probe(id="leading", registry=registry)
    async def leading(**_: Any) -> bool:
        return dispatcher.leading

    @kopf.on.cleanup(registry=registry)
    async def clean_up(**_: Any) -> None:
        await stop()

    return registry


class _ForEver:
    def __iter__(self) -> Any:
        return itertools.chain((0.5, 1, 2), itertools.repeat(4))


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.networking.error_backoffs = _ForEver()
    settings.networking.connect_timeout = 10
    # A CRD can be a megabyte, and ten times that once parsed. These keep few of them in memory.
    settings.watching.chunk_size = 5
    settings.queueing.idle_timeout = 0.05
    return settings


def _worth_logging(record: logging.LogRecord) -> bool:
    """Most clusters have no StorageVersionMigration CRD, and Kopf would warn of that at each CRD's change."""
    return not (record.getMessage().startswith("Unresolved") and MIGRATIONS.group not in record.getMessage())


async def watch(
    login: Login,
    dispatcher: Dispatcher,
    history: History,
    *,
    health_url: str | None,
    stop_flag: asyncio.Event,
    on_stop: Callable[[], Awaitable[None]],
) -> None:
    """Passes events on until SIGTERM, SIGINT or `stop_flag`."""
    # Kopf parses every CRD with the standard library, and one that it cannot parse ends the watch.
    sys.setrecursionlimit(_DEEPEST_CALL)
    # A look that ends in an exception leaves its CRD in a cycle, which only a full collection frees.
    gc.set_threshold(10_000, 1, 1)
    logging.getLogger("kopf._core.reactor.observation").addFilter(_worth_logging)
    try:
        await kopf.operator(
            registry=_registry(login, dispatcher, history, on_stop),
            settings=_settings(),
            standalone=True,
            clusterwide=True,
            identity=cast(Any, "restow"),  # or Kopf looks up the user's name, which a pod's UID may lack
            liveness_endpoint=health_url,
            stop_flag=stop_flag,
        )
    except Exception as error:  # Kopf's errors are private, and share no base class
        raise WatchFailed(f"{type(error).__name__}: {words(error)}") from error
    finally:
        for ending in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().remove_signal_handler(ending)
