"""The operator's dispatcher on the stand-in, whose changes reach it as Kopf's events would."""

import asyncio
import contextvars
import itertools

import yaml

from restow.controller.storage_version_migrations import REQUESTS, crd_named_by, is_pending
from restow.controller.workers import Dispatcher
from restow.kube.crds import CrdChanged
from restow.kube.errors import NoCluster
from restow.model.crd import Crd
from restow.model.migration.automatic import Policy
from restow.model.resources import CRDS, MIGRATIONS
from tests.support.corpus import ROOT
from tests.support.standin import StandIn

_CRDS = [yaml.load(file.read_bytes(), yaml.CSafeLoader) for file in ROOT.glob("manifests/*/crd.yaml")]
_EVENT = contextvars.ContextVar("event")  # Kopf keeps the event in its handler's context


class Operated(StandIn):
    def __init__(self):
        super().__init__()
        for manifest in _CRDS:
            self.install(manifest)
        self._numbers = itertools.count()

    def flipped(self, specs, versions=None, **options):
        kind = self.kind(versions, **options)
        kind.seed("v1alpha1", specs)
        kind.flip("v1")
        return kind

    def migration(self, kind, *, metadata=None, **spec):
        head = {"apiVersion": MIGRATIONS.api_version, "kind": "Migration"}
        metadata = {"name": f"m{next(self._numbers)}"} | (metadata or {})
        self.create(MIGRATIONS.path(), head | {"metadata": metadata, "spec": {"crd": kind.name} | spec})
        return Migration(self, metadata["name"])

    def automatic(self, kind, suffix="v1"):
        return Migration(self, f"{kind.name}-{suffix}")

    def ask(self, kind):
        """Makes a StorageVersionMigration, and gives a function that tells its condition."""
        name, resource = f"r{next(self._numbers)}", {"group": kind.group, "resource": kind.plural}
        head = {"apiVersion": REQUESTS.api_version, "kind": "StorageVersionMigration"}
        self.create(REQUESTS.path(), head | {"metadata": {"name": name}, "spec": {"resource": resource}})
        return lambda: self.get(REQUESTS.path(name=name))["status"]["conditions"][0]

    def operate(self, script, *, controls=None, auto="all", window="14d", **settings):
        """Runs an operator until `script` ends: a coroutine, or a number of simulated seconds."""

        async def run():
            job = self.job(passing=(CrdChanged, NoCluster), **settings)
            await job.api.get("/version")
            policy = Policy(auto=auto, window=window, controls=controls or {})
            dispatcher = self.dispatcher = Dispatcher(job, policy, 1)

            def observe(_revision, name, _key, before, after):
                asyncio.get_running_loop().call_later(0.01, _deliver, dispatcher, name, before, after)

            for name, objects in self.etcd.items():
                for obj in objects.values():
                    contextvars.Context().run(_deliver, dispatcher, name, None, obj)
            self.observers.append(observe)
            dispatcher.lead()
            try:
                await (asyncio.sleep(script) if isinstance(script, int | float) else script)
            finally:
                self.observers.remove(observe)
                await dispatcher.stand_down()

        self.run(run(), within=90 * 86400)


def _deliver(dispatcher, name, before, after):
    obj, plural = after or before, name.partition(".")[0]
    if plural == CRDS.plural:
        _EVENT.set(crd := Crd(obj))
        dispatcher.saw_crd(crd, deleted=not after)
    elif plural == MIGRATIONS.plural:
        dispatcher.saw_migration(obj, deleted=not after)
    elif plural == REQUESTS.plural:
        pending = bool(after) and is_pending(obj)
        dispatcher.saw_request(crd_named_by(obj), obj["metadata"]["name"], pending=pending)


class Migration:
    def __init__(self, cluster, name):
        self.cluster, self.name, self.path = cluster, name, MIGRATIONS.path(name=name)

    def get(self):
        return self.cluster.get(self.path)

    @property
    def status(self):
        return self.get()["status"]

    @property
    def state(self):
        return self.status["phase"], self.status.get("reason")

    def conditions(self):
        return {item["type"] for item in self.status["conditions"] if item["status"] == "True"}

    def warnings(self):
        return [item["reason"] for item in self.status.get("warnings", ())]

    def edit(self, **spec):
        self.cluster.patch(self.path, {"spec": spec})

    def annotate(self, key, value):
        self.cluster.patch(self.path, {"metadata": {"annotations": {key: value}}})

    def tamper(self, patch):
        self.cluster.patch(f"{self.path}/status", {"status": patch})


def sizes(count):
    return {f"w{index:04}": {"size": index} for index in range(count)}
