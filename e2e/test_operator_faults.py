"""Whatever happens to the operator or its cluster, no version is pruned early and no write is lost."""

import itertools
import json
import random
import time

import pytest

from e2e.support.kinds import widgets
from e2e.support.operator import metrics
from e2e.support.proxy import DROP, DROP_REPLY, Status
from e2e.support.upgrades import flipped
from e2e.support.waiting import eventually
from restow.sandbox.installation import account_token, install
from tests.support.etcd import WritableEtcd
from tests.support.schemas import PLAIN, WITH_LEGACY

QUICK_TAKEOVER = "--lease-duration=8s"


def seeded(cluster, count):
    kind = cluster.kind()
    kind.seed("v1alpha1", widgets(count))
    return kind


def rewritten(proxy, kind):
    return [request.path.rpartition("/")[2] for request in proxy.requests if request.rewrites(kind)]


def test_killed_at_each_step_of_a_versions_life_it_resumes(operated):
    kind = seeded(operated, 120)
    migration = operated.migration(kind, storageVersion="v1", retire=["v1alpha1"], rollbackWindow="1s")

    def edits_crd(text):
        return lambda request: request.is_write and request.path == kind.crd_path and text in request.body

    def saves(text):
        return lambda request: (
            request.is_write and request.path.startswith(migration.path) and text in request.body
        )

    deadlines, settling = set(), saves(b"Settling")
    for step, passed in [
        (edits_crd(b'"storage"'), 0),  # proven, and about to move the flag
        (edits_crd(b"managedFields"), 0),  # moved, and about to hand the field back
        (settling, 0),
        (lambda request: request.rewrites(kind), 50),
        (lambda request: request.prunes(kind), 0),
        (saves(b"prunedAt"), 0),  # pruned, with no record of it
        (edits_crd(b'"served":false'), 0),
        (edits_crd(b"managedFields"), 0),
        (saves(b"Completed"), 0),
    ]:
        proxy = operated.operator_proxy()
        hold = proxy.hold(step, after=passed)
        # The flip may be long past by the time that this operator starts.
        pod = operated.operator(f"--settle={'1h' if step is settling else '1s'}", kubeconfig=proxy.kubeconfig)
        hold.wait()
        pod.process.kill()
        operated.forget_lease()
        assert set(kind.versions_in_etcd()) <= set(kind.stored_versions())
        deadlines.add(migration.status.get("retireAfter"))

    operated.operator()
    status = migration.reaches("Completed", "Retired")
    assert deadlines == {None, status["retireAfter"]}
    assert status["progress"] == {"total": 120, "done": 120, "blocked": 0}
    assert (kind.versions_in_etcd(), kind.specs(), kind.served()) == ({"v1": 120}, widgets(120), ["v1"])
    assert operated.try_apply(kind.crd_path, kind.manifest, "installer", dryRun="All").ok


def test_only_the_leader_works_and_its_successor_goes_on_from_the_checkpoint(operated):
    kind = seeded(operated, 300)
    first, second = operated.operator_proxy(), operated.operator_proxy()
    hold = first.hold(lambda request: request.rewrites(kind), after=200)
    leader = operated.operator(QUICK_TAKEOVER, kubeconfig=first.kubeconfig)
    eventually(operated.leader)
    standby = operated.operator(QUICK_TAKEOVER, kubeconfig=second.kubeconfig)
    kind.flip("v1")
    hold.wait()
    eventually(lambda: kind.versions_in_etcd()["v1"] == 200)
    assert (metrics(leader, "restow_leader"), metrics(standby, "restow_leader")) == ([1], [0])
    assert not any(request.is_write and request.code == 200 for request in second.requests)

    leader.process.kill()
    checkpointed = operated.automatic(kind).status["checkpoint"]["done"]
    assert operated.automatic(kind).reaches("Waiting")["progress"]["done"] == 300
    assert kind.versions_in_etcd() == {"v1": 300}
    assert 0 < checkpointed == 300 - len(set(rewritten(second, kind)))


def test_sigterm_ends_it_cleanly_and_frees_the_lease(operated):
    kind = flipped(operated, widgets(200))
    pod = operated.operator("--max-rate=2")
    operated.automatic(kind).reaches("Migrating")
    assert pod.process.terminate() == 0
    assert not operated.leader()
    assert {json.loads(line)["level"] for line in pod.process.log.read_text().splitlines()} == {"info"}
    assert kind.stored_versions() == ["v1alpha1", "v1"]


def test_a_leader_that_cannot_renew_its_lease_stops_until_it_can(operated):
    kind = flipped(operated, widgets(200))
    proxy = operated.operator_proxy()
    pod = operated.operator("--auto=off", "--lease-duration=4s", kubeconfig=proxy.kubeconfig)
    migration = operated.migration(kind, maxRate=2)
    migration.reaches("Migrating")
    proxy.hook = lambda request: Status(503) if "/leases/" in request.path else None
    eventually(lambda: metrics(pod, "restow_leader") == [0])

    migration.edit(maxRate=None)
    refused = len(proxy.requests)
    eventually(lambda: sum("/leases/" in request.path for request in proxy.requests[refused:]) > 2)
    assert migration.status["observedGeneration"] == 1
    proxy.hook = lambda request: None
    migration.reaches("Completed")
    assert kind.versions_in_etcd() == {"v1": 200}


@pytest.mark.parametrize(
    "refusal",
    [
        Status(401),
        Status(403, message='leases is forbidden: User "restow" cannot get resource "leases"'),
        Status(500, message='failed calling webhook "guard.example.com"'),
    ],
    ids=lambda refusal: refusal.code,
)
def test_it_waits_out_a_cluster_that_refuses_it_for_longer_than_its_lease(operated, refusal):
    kind, proxy = seeded(operated, 3), operated.operator_proxy()
    pod = operated.operator("--lease-duration=4s", kubeconfig=proxy.kubeconfig)
    eventually(operated.leader)

    proxy.hook = lambda request: refusal
    proxy.cut()
    before, began = len(proxy.requests), time.monotonic()
    eventually(lambda: "Cannot get the Lease" in pod.process.log.read_text() or pod.process.popen.poll())
    assert pod.process.popen.poll() is None
    assert len(proxy.requests) - before < 30 + 10 * (time.monotonic() - began), "it must pause between tries"
    kind.flip("v1")
    proxy.hook = lambda request: None

    operated.automatic(kind).reaches("Waiting")
    assert kind.versions_in_etcd() == {"v1": 3}
    assert pod.process.terminate() == 0


def test_throttling_errors_and_dropped_connections_only_delay_it(operated):
    kind = seeded(operated, 150)
    proxy, dice = operated.operator_proxy(), random.Random(7)
    pod = operated.operator("--rollback-window=0", kubeconfig=proxy.kubeconfig)
    faults = itertools.cycle([Status(429, retry_after=1), Status(500), DROP, Status(503), DROP_REPLY])
    proxy.hook = lambda request: next(faults) if dice.random() < 0.08 else None
    kind.flip("v1")
    proxy.cut()
    operated.automatic(kind).reaches("Completed", "Retired")
    assert (kind.versions_in_etcd(), kind.specs()) == ({"v1": 150}, widgets(150))
    assert sum(metrics(pod, "restow_api_retries_total")) > 0
    assert operated.migrations_of(kind) == [f"{kind.name}-v1"]


def test_a_watch_that_kopf_gives_up_on_is_started_again(operated):
    kind = seeded(operated, 3)
    proxy = operated.operator_proxy()
    proxy.hook = lambda request: Status(404) if request.is_watch else None
    pod = operated.operator(kubeconfig=proxy.kubeconfig)
    eventually(lambda: "Starting over" in pod.process.log.read_text())
    proxy.hook = lambda request: None
    kind.flip("v1")
    operated.automatic(kind).reaches("Waiting")
    assert kind.versions_in_etcd() == {"v1": 3}
    assert pod.process.terminate() == 0


def test_a_retry_writes_only_the_object_that_was_blocked(operated):
    kind = operated.kind({"v1alpha1": WITH_LEGACY, "v1": PLAIN})
    kind.seed("v1alpha1", widgets(80) | {"old": {"legacy": "x"}})
    kind.flip("v1")
    proxy = operated.operator_proxy()
    operated.operator(kubeconfig=proxy.kubeconfig)
    migration = operated.automatic(kind)
    migration.reaches("Blocked")
    proxy.requests.clear()
    migration.edit(allowLoss=["spec.legacy"])
    migration.reaches("Waiting")
    assert rewritten(proxy, kind) == ["old"]
    assert not any(request.path == kind.path("v1alpha1", namespace=None) for request in proxy.requests)


def test_a_flag_moved_away_and_back_while_it_was_down_voids_the_checkpoint(operated):
    kind = flipped(operated, widgets(100))
    proxy = operated.operator_proxy()
    hold = proxy.hold(lambda request: request.prunes(kind))
    pod = operated.operator(kubeconfig=proxy.kubeconfig)
    hold.wait()
    pod.process.kill()
    operated.forget_lease()

    kind.flip("v1alpha1")
    operated.patch(kind.path("v1alpha1", "w00000"), {"spec": {"size": -1}})
    kind.flip("v1")
    assert kind.versions_in_etcd() == {"v1alpha1": 1, "v1": 99}  # a prune now would be early
    operated.operator()
    operated.automatic(kind).reaches("Waiting")
    assert kind.versions_in_etcd() == {"v1": 100}
    assert kind.specs()["w00000"] == {"size": -1}


def test_the_command_and_the_operator_can_work_on_one_crd_at_once(operated):
    kind = flipped(operated, widgets(300))
    operated.operator("--auto=off")
    migration = operated.migration(kind, maxRate=20)
    migration.reaches("Migrating")
    assert operated.migrate(kind).code == 0
    migration.edit(maxRate=None)
    migration.reaches("Completed")
    assert (kind.versions_in_etcd(), kind.specs()) == ({"v1": 300}, widgets(300))


@pytest.mark.main_path
def test_it_outlives_a_restart_of_the_api_server_a_compaction_and_a_rotated_token(own_operated, tmp_path):
    cluster, plane = own_operated, own_operated.plane
    install(plane)
    kind = flipped(cluster, widgets(300))
    token = tmp_path / "token"
    token.write_text(account_token(plane))
    pod = cluster.operator("--auto=off", kubeconfig=plane.write_kubeconfig("pod", {"tokenFile": str(token)}))
    migration = cluster.migration(kind, maxRate=2)
    eventually(lambda: migration.status.get("checkpoint", {}).get("continue"))

    cluster.kubectl("-n", "restow-system", "delete", "serviceaccount/restow")  # which voids its tokens
    install(plane)
    token.write_text(account_token(plane))
    plane.apiserver.kill()
    WritableEtcd(plane.etcd.url).compact()
    plane.apiserver.start()
    plane.wait_ready(plane.server, plane.apiserver)

    migration.edit(maxRate=None)
    assert migration.reaches("Completed")["progress"] == {"total": 300, "done": 300, "blocked": 0}
    assert kind.versions_in_etcd() == {"v1": 300}
    assert pod.process.terminate() == 0
