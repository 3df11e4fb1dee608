"""The command and the operator as processes on the stand-in, which a test can kill."""

import asyncio
import contextlib
from pathlib import Path
from unittest import mock

import yaml

from restow.controller import process
from restow.controller.process import Settings
from restow.model.crd import Crd
from restow.model.migration.automatic import Policy
from restow.model.resources import MIGRATIONS
from tests.support.standin.server import CRD_KEY
from tests.support.standin.wire import copied

_MIGRATION_CRD = yaml.load(
    (Path(__file__).parents[3] / "manifests" / "base" / "crd.yaml").read_bytes(), yaml.CSafeLoader
)
_MIGRATION_KEY = f"{MIGRATIONS.plural}.{MIGRATIONS.group}"


class Process:
    """`work(api)` in a task of its own."""

    def __init__(self, cluster, work):
        self._api = cluster.api()
        self.task = asyncio.ensure_future(work(self._api))

    async def kill(self):
        """As SIGKILL does: no handler of the cancellation gets another request through."""
        self._api.cut_off()
        self.task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await self.task


def start_operator(cluster, *, window="14d", **settings):
    """All of it but Kopf, whose events come straight from the stand-in's etcd."""
    if _MIGRATION_KEY not in cluster.crds:
        cluster.install(_MIGRATION_CRD)
    defaults = {"settle": 40, "retry_for": 120, "max_rate": None, "max_write_rate": 0, "parallel": 1}
    defaults |= {"listen": "", "metrics_port": 0, "health_port": 0, "namespace": None, "lease_duration": 60}

    async def watch(_login, dispatcher, _history, *, stop_flag, **_):
        def tell(name, obj, deleted):
            if name == CRD_KEY:
                dispatcher.saw_crd(Crd(copied(obj)), deleted=deleted)
            elif name == _MIGRATION_KEY:
                dispatcher.saw_migration(copied(obj), deleted=deleted)

        events = asyncio.Queue()
        for name in (CRD_KEY, _MIGRATION_KEY):
            for obj in cluster.etcd.get(name, {}).values():
                events.put_nowait((name, obj, False))

        def observe(_revision, name, _key, before, after):
            if name in (CRD_KEY, _MIGRATION_KEY):
                events.put_nowait((name, after or before, not after))

        cluster.observers.append(observe)
        try:
            while not stop_flag.is_set():
                event = await events.get()
                await asyncio.sleep(cluster.latency + cluster.watch_lag)
                tell(*event)
        finally:
            cluster.observers.remove(observe)

    async def operate(api):
        with mock.patch.object(process, "watch", watch):
            await process.operate(
                api, Settings(policy=Policy(window=window), guard="off", guard_port=0, **defaults | settings)
            )

    return Process(cluster, operate)


def migrations(cluster):
    """The oldest first."""
    return sorted(cluster.etcd.get(_MIGRATION_KEY, {}).values(), key=lambda obj: obj["metadata"]["uid"])


async def until(probe, *, within=3600):
    for _ in range(within):
        if found := probe():
            return found
        await asyncio.sleep(1)
    raise AssertionError(f"not within {within} simulated seconds")
