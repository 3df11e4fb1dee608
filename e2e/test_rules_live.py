"""`--rules` on a real API server: owners, a client that writes all the while, kills, and the way back."""

import contextlib
import itertools
import json
import threading

import pytest
import yaml

from e2e.support.kinds import widgets
from e2e.support.proxy import Proxy
from e2e.support.releases import release
from e2e.support.upgrading import QUICK, pasted, saved, upgrade
from e2e.support.waiting import eventually
from e2e.support.webhooks import Converter, rename_size
from tests.support.schemas import INTEGER, STRING, fields, with_spec


def ports(**more):
    keyed = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]}
    return {"type": "array", "items": fields(name=STRING, **more) | {"required": ["name"]}} | keyed


OLD = with_spec(size=INTEGER, wait=INTEGER, host=STRING, ports=ports(port=INTEGER))
NEW = with_spec(replicas=INTEGER, wait=INTEGER, host=fields(name=STRING), routes=ports(number=INTEGER))
OLD["properties"]["status"] = fields(phase=STRING, lag=INTEGER)
NEW["properties"]["status"] = fields(state=STRING, lag=INTEGER)
BOTH = {"v1alpha1": OLD, "v1": NEW}
RENAME = {"rename": {"from": "spec.size", "to": "spec.replicas"}}
RULES = [
    RENAME,
    {"rename": {"from": "status.phase", "to": "status.state"}},
    {"multiply": {"from": "spec.wait", "by": 1000}},
    {"multiply": {"from": "status.lag", "by": 1000}},
    {"rename": {"from": "spec.host", "to": "spec.host.name"}},
    {"rename": {"from": "spec.ports[*].port", "to": "spec.routes[*].number"}},
]
SPEC = {"size": 1, "wait": 5, "host": "h", "ports": [{"name": "a", "port": 80}]}
MOVED = {"replicas": 1, "wait": 5000, "host": {"name": "h"}, "routes": [{"name": "a", "number": 80}]}
MOVING = "--skip-check=Writers"  # the objects' manifests move with the release


def by_rules(kind, folder, rules=RULES):
    document = {"group": kind.group, "kind": kind.kind, "hub": "v1", "versions": {"v1alpha1": rules}}
    (folder / "rules.yaml").write_text(yaml.safe_dump(document))
    return "--rules", folder / "rules.yaml", "--backup", folder / "backup"


def managers(obj):
    return {entry["manager"] for entry in obj["metadata"]["managedFields"]}


def test_each_owner_keeps_its_fields_there_and_back(cluster, tmp_path):
    kind = cluster.kind({"v1alpha1": OLD})
    first = saved(tmp_path, kind.manifest, name="first.yaml")
    kind.apply("v1alpha1", {"w": SPEC})
    kind.apply("v1alpha1", {"w": {"ports": [{"name": "b", "port": 81}]}}, manager="mesh")
    cluster.kubectl("apply", "-f", "-", stdin=json.dumps(kind.body("v1alpha1", "plain", SPEC)))
    cluster.patch(kind.path("v1alpha1", "w") + "/status", {"status": {"phase": "up"}}, fieldManager="it")
    before, flags = kind.specs(), by_rules(kind, tmp_path)

    result = upgrade(cluster, saved(tmp_path, release(kind, {"v1": NEW}, storage="v1")), *flags, MOVING)

    theirs = {"name": "b", "number": 81}
    assert (result.code, kind.versions_in_etcd()) == (0, {"v1": 2})
    assert kind.specs() == {"w": MOVED | {"routes": [*MOVED["routes"], theirs]}, "plain": MOVED}
    obj = kind.stored()["w"]
    (of_status,) = (
        entry["fieldsV1"] for entry in obj["metadata"]["managedFields"] if entry["manager"] == "it"
    )
    assert (managers(obj), obj["status"]) == ({"owner", "mesh", "it"}, {"state": "up"})
    assert of_status["f:status"].keys() - {"."} == {"f:state"}
    moved = kind.raw()
    kind.apply("v1", {"w": MOVED})
    cluster.kubectl("apply", "-f", "-", stdin=json.dumps(kind.body("v1", "plain", MOVED)))
    assert kind.raw() == moved
    assert kind.try_apply("v1", "w", {"replicas": 2}, manager="mesh").status_code == 409

    assert upgrade(cluster, first, *flags, MOVING, "--downgrade").code == 0
    assert (kind.specs(), kind.versions_in_etcd()) == (before, {"v1alpha1": 2})
    kind.apply("v1alpha1", {"w": {"size": 2}})
    assert kind.specs()["w"] == {"size": 2, "ports": [{"name": "b", "port": 81}]}


@contextlib.contextmanager
def labelling(kind, names):
    """A client that writes as kubectl does, through the version that the API server prefers at the time."""
    stop, written = threading.Event(), []

    def write():
        for count, name in enumerate(itertools.cycle(names)):
            version = kind.cluster.get(f"/apis/{kind.group}")["preferredVersion"]["version"]
            label, as_patch = {"metadata": {"labels": {"n": str(count)}}}, "application/merge-patch+json"
            if kind.cluster.request(
                "PATCH", kind.path(version, name), label, content_type=as_patch, fieldManager="kubectl-label"
            ).ok:
                written.append(version)
            if stop.wait(0.03):
                return

    thread = threading.Thread(target=write)
    thread.start()
    try:
        yield written
    finally:
        stop.set()
        thread.join()


@pytest.mark.main_path
def test_killed_again_and_again_beside_a_client_that_writes_it_loses_nothing(cluster, tmp_path):
    kind, proxy = cluster.kind({"v1alpha1": OLD}), Proxy(cluster)
    kind.apply("v1alpha1", dict.fromkeys("abcd", SPEC))
    cluster.patch(kind.path("v1alpha1", "a") + "/status", {"status": {"lag": 7}}, fieldManager="kubectl-edit")
    manifest = release(kind, BOTH, storage="v1")
    file, flags = saved(tmp_path, manifest), by_rules(kind, tmp_path)
    steps = (
        lambda request: request.rewrites(kind),
        lambda request: request.rewrites(kind) and request.path.endswith("/status"),
        lambda request: request.rewrites(kind) and request.body.startswith(b"{"),  # it hands fields back
        lambda request: request.prunes(kind),
    )

    with labelling(kind, "abcd") as written:
        for step in steps:
            hold = proxy.hold(step)
            process = cluster.spawn_restow(
                *map(str, ("upgrade", "-f", file, *QUICK, *flags)), kubeconfig=proxy.kubeconfig
            )
            hold.wait()
            process.kill()
        assert upgrade(cluster, file, *flags).code == 0

    assert {*written} == {"v1alpha1", "v1"}
    assert (kind.specs(), kind.versions_in_etcd()) == (dict.fromkeys("abcd", MOVED), {"v1": 4})
    assert (kind.crd()["spec"]["versions"], kind.stored_versions()) == (manifest["spec"]["versions"], ["v1"])
    others = {name: managers(obj) - {"owner"} for name, obj in kind.stored().items()}
    assert others == {name: {"kubectl-label"} for name in "bcd"} | {"a": {"kubectl-label", "kubectl-edit"}}
    assert kind.stored()["a"]["status"] == {"lag": 7000}
    assert kind.try_apply("v1", "a", {"replicas": 2}, manager="other").status_code == 409


def test_applied_first_the_release_lets_that_client_erase_a_value(cluster, tmp_path):
    old, new = with_spec(size=INTEGER), with_spec(replicas=INTEGER)
    kind = cluster.kind({"v1alpha1": old, "v1": new})
    kind.seed("v1alpha1", {"hit": {"size": 1}, "spared": {"size": 2}})
    kind.flip("v1")
    with labelling(kind, ["hit"]) as written:
        eventually(lambda: written)

    assert cluster.migrate(kind, *by_rules(kind, tmp_path, [RENAME])).code == 0
    assert kind.specs() == {"hit": {}, "spared": {"replicas": 2}}


def test_where_storage_stays_the_printed_restore_undoes_the_move(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    old, new = with_spec(size=INTEGER, replicas=INTEGER), with_spec(replicas=INTEGER)
    kind = cluster.kind({"v1alpha1": old})
    kind.seed("v1alpha1", widgets(2))
    file = saved(tmp_path, release(kind, {"v1alpha1": old, "v1": new}, storage="v1alpha1"))
    rules = by_rules(kind, tmp_path, [{"fallback": RENAME["rename"]}])[:2]

    foreseen = cluster.restow("check", "-f", file, *rules)
    assert (foreseen.code, "2 fallback spec.size -> spec.replicas" in foreseen.said) == (0, True)
    (carry_out,) = (command for command in foreseen.commands if "upgrade" in command)
    result = pasted(cluster, f"{carry_out} --settle=1s")
    cluster.kubectl("label", kind.name, "--all", "a=b")

    assert kind.specs() == {name: {"replicas": spec["size"]} for name, spec in widgets(2).items()}
    (undo,) = (command for command in result.commands if "restore" in command)
    assert (str(tmp_path / "state") in undo, pasted(cluster, undo).code) == (True, 0)
    assert (kind.specs(), kind.versions_in_etcd()) == (widgets(2), {"v1alpha1": 2})


def test_rules_stand_in_for_a_dead_webhook(cluster, tmp_path):
    versions, webhook = (
        {"v1alpha1": with_spec(size=INTEGER), "v1": with_spec(replicas=INTEGER)},
        Converter(cluster, rename_size),
    )
    kind = cluster.kind(versions, conversion=webhook.conversion)
    kind.apply("v1alpha1", {"old": {"size": 1}})
    kind.flip("v1")
    kind.apply("v1alpha1", {"new": {"size": 2}})
    webhook.stop()
    assert kind.versions_in_etcd() == {"v1alpha1": 1, "v1": 1}
    manifest = kind.edited(remove=["v1alpha1"])
    del manifest["spec"]["conversion"]

    flags = (*by_rules(kind, tmp_path, [RENAME]), MOVING, "--retry-for=1s")
    assert upgrade(cluster, saved(tmp_path, manifest), *flags).code == 0

    assert (kind.specs(), kind.versions_in_etcd()) == (
        {"old": {"replicas": 1}, "new": {"replicas": 2}},
        {"v1": 2},
    )
    assert kind.crd()["spec"]["conversion"] == {"strategy": "None"}
    for name in ("old", "new"):
        assert kind.try_apply("v1", name, {"replicas": 9}, manager="other").status_code == 409
