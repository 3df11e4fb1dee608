"""What `check -f` and `upgrade` say of random releases, against what a real API server then does.

RESTOW_ROUNDS=1000 runs more rounds, and RESTOW_ROUNDS=200:240 a range of them.
"""

import asyncio
import copy
import itertools
import json
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from e2e.support.harms import Clients, leaves
from e2e.support.kinds import Kind
from e2e.support.proxy import Proxy
from e2e.support.waiting import eventually
from e2e.support.webhooks import Converter
from e2e.support.worlds import FIRST, World
from restow.check.request import Request
from restow.engine.job import Job
from restow.files.reading import read_release
from restow.kube.client import connect
from restow.kube.login import Target
from restow.report.upgrade import upgrade_report
from restow.upgrade.planning import Order
from restow.upgrade.upgrading import upgrade

ROUNDS = range(*map(int, os.environ.get("RESTOW_ROUNDS", "24").split(":")))
AT_ONCE = 25
# The clients of a version that goes are taken to move with the release. Those checks have tests of their own.
SKIPPED = ("Traffic", "OwnerReferences", "HelmReleases", "Configuration")
CANNOT_KNOW = {"StillStored", "StaleManagedFields"}  # these block for what no read can rule out


class Round:
    def __init__(self, cluster, world):
        self.cluster, self.world, self.kind = cluster, world, Kind(cluster, world.first)
        self.clients = Clients(self.kind, world)
        self.requests, self.meddled = None, False
        old = [
            item["name"]
            for item in world.release["spec"]["versions"]
            if item["served"] and not item["storage"]
        ]
        # The manifests of a version that stays do not move, so what they do without the webhook counts.
        self.skipped = SKIPPED if world.drops_webhook and FIRST in old else (*SKIPPED, "Writers")

    def install(self, manifest):
        return self.cluster.try_apply(self.kind.crd_path, manifest, "installer", force="true")

    def populate(self):
        for name, (_, status) in self.world.contents.items():
            eventually(lambda name=name: self.clients.apply(FIRST, name).ok)
            assert self.clients.set_status(FIRST, name, status).ok
        assert self.install(self.world.present).ok

    def age(self):
        """Somebody else rewrites some objects or all, and prunes."""
        for name in self.world.rewritten:
            assert self.clients.patch("v2", name, {}).ok
        path, pruned = f"{self.kind.crd_path}/status", {"storedVersions": ["v2"]}
        if self.world.prune == "patch":
            self.cluster.patch(path, {"status": pruned})
        for status in (pruned, {}) if self.world.prune == "apply" else ():  # the second leaves no owner
            body = {key: self.world.first[key] for key in ("apiVersion", "kind", "metadata")}
            assert self.cluster.try_apply(path, body | {"status": status}, "migrator", force="true").ok
        self.clients.look()
        self.raw = self.kind.raw()

    def meddle(self, request):
        """Edits the CRD as its installer, at some moment after restow has read it to judge it."""
        self.requests = self.requests or ("dryRun" in request.query and itertools.count())
        if not (self.world.meddling and self.requests and next(self.requests) == self.world.meddling[1]):
            return
        crd = self.kind.crd()
        manifest = copy.deepcopy(self.world.first | {"spec": crd["spec"]})
        manifest["metadata"]["resourceVersion"] = crd["metadata"]["resourceVersion"]
        match self.world.meddling[0]:
            case "annotation":
                manifest["metadata"]["annotations"] = {"meddled": "yes"}
            case "short name":
                manifest["spec"]["names"]["shortNames"] = ["meddled"]
            case "field":
                for version in manifest["spec"]["versions"]:
                    version["schema"]["openAPIV3Schema"]["properties"]["meddled"] = {"type": "string"}
        self.meddled = self.install(manifest).ok

    async def upgrade(self, api, folder):
        file = folder / f"{self.world.seed}.json"
        file.write_text(json.dumps(self.world.release))
        job = Job(api=api, settle=1, patience=5, skip_checks=frozenset(self.skipped))
        request = Request(files=read_release([str(file)]), quiet=0)
        self.result = await upgrade(job, request, Order(downgrade=True))
        (self.report,) = upgrade_report(self.result, request).to_json()["crds"]

    def try_everything(self):
        self.ok = self.report["verdict"] in ("safe", "current", "upgraded")
        if self.world.by_upgrade:
            self.left, self.crd = self.kind.raw(), self.kind.crd()
            self.harms = self.clients.harms(writing=self.ok) if self.result.began else set()
        else:
            self.harms = set() if self.refused else self.clients.harms()

    def disagreement(self):
        warnings = self.report["warnings"]
        if self.ok and (harms := [h for h in self.harms if not any(map(h.is_named_by, warnings))]):
            return f"it passed, and nothing names {sorted(harms, key=lambda harm: harm.kind != 'lost')[0]}"
        return self._against_upgrade() if self.world.by_upgrade else self._against_check()

    def _against_check(self):
        report = self.report
        if report["refused"] != self.refused:
            return "the refusal of the CRD was misjudged"
        certain = not CANNOT_KNOW & {problem["reason"] for problem in report["problems"]}
        if report["verdict"] == "blocked" and certain and not (self.harms or self.refused):
            return "blocked, and no harm followed"
        reasons = {item["name"]: item["reason"] for item in report["blockedObjects"]}
        refusals = {
            (harm.name, harm.version)
            for harm in self.harms
            if (harm.kind, harm.write) == ("refused", "label")
        }
        for name in () if self.refused else self.world.contents:
            if reasons.get(name) == "ObjectFrozen" and all(name != refused for refused, _ in refusals):
                return f"{name} is not frozen"
            if self.ok and {(name, FIRST), (name, report["to"])} & refusals:
                return f"{name} is frozen"
        return None

    def _against_upgrade(self):
        if self.meddled and "meddled" not in json.dumps(
            [self.crd["spec"], self.crd["metadata"].get("annotations")]
        ):
            return "somebody else's edit was overwritten"
        if any(harm.kind in ("lost", "unreadable") for harm in self.harms):
            return "the upgrade lost a value"
        if not self.result.began:
            return None if self.left == self.raw else "blocked, and objects were written"
        if self.meddled:
            return None
        if not self.ok:
            return "it stopped halfway"
        stored = [json.loads(value) for value in self.left.values()]
        versions = {obj["apiVersion"].partition("/")[2] for obj in stored}
        if not {*self.crd["status"]["storedVersions"]} == versions == {self.report["to"]}:
            return "it passed, and the objects are not all in the storage version"
        if not all("owner" in json.dumps(obj["metadata"].get("managedFields")) for obj in stored):
            return "the upgrade erased the owners"
        return "the CRD is not the release's" if "restow" in json.dumps(self.crd["spec"]) else None

    def account(self, fault):
        world = self.world
        said = [
            f"  {notice['reason']}: {notice['message']}"
            for key in ("findings", "problems", "warnings")
            for notice in self.report[key]
        ]
        past = {"webhook": world.webhook, "rewritten": world.rewritten, "prune": world.prune}
        command = "upgrade" if world.by_upgrade else "check -f"
        before, after = (leaves(_by_name(crd)) for crd in (world.present, world.release))
        versions = [
            [(v["name"], v["served"], v["storage"]) for v in crd["spec"]["versions"]]
            for crd in (world.present, world.release)
        ]
        past |= {
            "webhook in": ["conversion" in crd["spec"] for crd in (world.present, world.release)],
            "versions": versions,
        }
        first = {
            key.removeprefix(FIRST): value for key, value in before.items() if key.startswith(f"{FIRST}.")
        }
        edits = {
            name: sorted(
                first.items()
                ^ {
                    key.removeprefix(name): v for key, v in after.items() if key.startswith(f"{name}.")
                }.items()
            )
            for name in _by_name(world.release)
        }
        head = f"Round {world.seed}, {command}, {self.report['verdict']}: {fault}"
        return "\n".join([head, *said, *map(str, [past, edits, world.contents])])


def _by_name(crd):
    return {v["name"]: v["schema"]["openAPIV3Schema"] | v["subresources"] for v in crd["spec"]["versions"]}


async def upgrade_each(rounds, kubeconfig, folder):
    """In this process, as a command takes longer to start than a round to run."""
    async with connect(Target(kubeconfig=str(kubeconfig))) as api:
        await asyncio.gather(*(item.upgrade(api, folder) for item in rounds))


@pytest.mark.parametrize("first", ROUNDS[::AT_ONCE])
def test_the_verdict_on_a_random_release_is_what_then_happens(cluster, first, tmp_path):
    marker, proxy, by_group = cluster.kind(), Proxy(cluster), {}

    def convert(obj, source, target):
        world = by_group[obj["apiVersion"].partition("/")[0]].world
        obj.setdefault("metadata", {})  # an apply has parts of an object converted too
        if "spec" in obj:
            obj["spec"] = world.in_version(world.in_first_version(obj["spec"], source), target)

    def meddle(request):
        if item := by_group.get(request.path.removesuffix("/status").rpartition("/")[2].partition(".")[2]):
            item.meddle(request)

    def each(step, rounds):
        with ThreadPoolExecutor(10) as pool:  # as many as the client keeps connections
            return list(pool.map(step, rounds))

    conversion, proxy.hook = Converter(cluster, convert).conversion, meddle
    for seed in (seed for seed in ROUNDS if 0 <= seed - first < AT_ONCE):
        group = f"r{seed}.{marker.group}"
        by_group[group] = Round(cluster, World(seed, group, conversion))
    rounds = list(by_group.values())
    cluster.defer(lambda: each(lambda item: cluster.remove_crd(item.kind.name), rounds))
    assert all(reply.ok for reply in each(lambda item: item.install(item.world.first), rounds))
    each(Round.populate, rounds)
    marker.flip("v1")  # the server learns of changes to CRDs in their order
    each(Round.age, rounds)

    for skipped in {item.skipped for item in rounds if not item.world.by_upgrade}:
        checked = [item for item in rounds if not item.world.by_upgrade and item.skipped == skipped]
        releases = json.dumps([item.world.release for item in checked])
        flags = ["--quiet-period=0s", "-o", "json", *(f"--skip-check={name}" for name in skipped)]
        reports = cluster.restow("check", "-f", "-", *flags, stdin=releases).json["crds"]
        for item, report in zip(checked, reports, strict=True):
            item.report, item.refused = report, not item.install(item.world.release).ok
    asyncio.run(upgrade_each([item for item in rounds if item.world.by_upgrade], proxy.kubeconfig, tmp_path))
    marker.flip("v1alpha1")
    each(Round.try_everything, rounds)

    seen = Counter(f"{item.report['verdict']}, {'harm' if item.harms else 'no harm'}" for item in rounds)
    print(f"Rounds from {first}: {dict(seen)}")
    wrong = [item.account(fault) for item in rounds if (fault := item.disagreement())]
    if wrong:
        pytest.fail("\n\n".join(wrong), pytrace=False)
    assert len(rounds) < 20 or len(seen) > 2, "the releases are too much alike to show anything"
