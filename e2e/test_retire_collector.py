"""The watch that kube-controller-manager keeps on an old version, and the clients that it could hide."""

import pytest
import yaml

from e2e.support.collector import (
    LEADER,
    await_collection,
    repeating,
    restart_controller_manager,
    upgraded_under_the_collector,
    watches,
)
from e2e.support.retiring import (
    CONFIG_MAPS,
    check_of,
    child_of,
    open_watch,
    reasons,
    reference,
    retire,
)
from e2e.support.waiting import eventually
from tests.support.schemas import PLAIN

PACKED = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"


def names(*kinds):
    return [kind.name for kind in kinds]


def checks(result, name):
    """By the name of the CRD."""
    return {
        crd["name"]: check for crd in result.json["crds"] for check in crd["checks"] if check["name"] == name
    }


@pytest.mark.main_path
def test_its_watch_is_discounted_and_hides_no_client(cluster, tmp_path):
    alone, watched, polled, streamed, owned, empty = kinds = upgraded_under_the_collector(cluster, 6)
    cluster.call("DELETE", empty.path("v1", "a"))
    assert cluster.restow("migrate", *names(*kinds), "--settle=0s").code == 0
    # It has never watched this one's old version, though it leads since before the last change.
    # With v1alpha1 alone at first, it might read discovery just then, and keep a watch.
    never = cluster.kind({"v1": PLAIN, "v1alpha1": PLAIN})
    never.seed("v1", {"a": {"size": 1}})
    for kind in watched, never:
        open_watch(kind, "v1alpha1", namespace=None)
    owner = cluster.create(CONFIG_MAPS, {"metadata": {"name": owned.group}})["metadata"]
    to_owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": owner["name"], "uid": owner["uid"]}
    cluster.patch(owned.path("v1", "a"), {"metadata": {"ownerReferences": [to_owner]}})
    child = child_of(cluster, reference(alone, "a", "v1"))
    release = tmp_path / "release.yaml"
    release.write_text(yaml.safe_dump(empty.edited(unserve=["v1alpha1"])))
    idle = alone.stored()

    def poll(_):
        cluster.get(polled.path("v1alpha1", namespace=None))
        open_watch(streamed, "v1alpha1", namespace=None).close()

    checked = cluster.restow("check", "-f", release, "--quiet-period=1s", "-o", "json")
    with repeating(poll):
        result = cluster.restow(
            "retire", *names(alone, watched, polled, owned, never), "--quiet-period=3s", "-o", "json"
        )
        hurried = cluster.restow("retire", streamed.name, "--quiet-period=3s", "--timeout=15s")

    assert (checked.code, "One watch was" in checked.stdout) == (0, True)
    assert (hurried.code, alone.stored()) == (1, idle)
    traffic = {name: (check["result"], check["message"]) for name, check in checks(result, "Traffic").items()}
    for kind, verdict, words in (
        (alone, "passed", "One watch was discounted as that of kube-controller-manager"),
        (watched, "failed", "2 watches are open"),
        (polled, "failed", "was called inside the quiet period"),
        (never, "failed", "It is not kube-controller-manager's"),
        (owned, "passed", "discounted"),
    ):
        assert traffic[kind.name][0] == verdict and words in traffic[kind.name][1], traffic[kind.name]
    assert "CollectorKeepsVersion" in [warning["reason"] for warning in result.json["crds"][0]["warnings"]]
    assert checks(result, "OwnerReferences")[owned.name]["responsible"] == ["kube-controller-manager"]
    assert [kind.name for kind in (*kinds, never) if kind.served() == ["v1"]] == [alone.name]

    # The naive way: with the version gone, the collector cannot delete what it knows by that version.
    owned.unserve("v1alpha1")
    await_collection(cluster.kind())  # so it has read discovery again
    await_collection(alone)  # or it would miss the deletion
    cluster.call("DELETE", f"{CONFIG_MAPS}/{owner['name']}")
    cluster.call("DELETE", alone.path("v1", "a"))
    eventually(lambda: cluster.request("GET", child).status_code == 404)  # whose owner went later
    assert list(owned.raw()) == ["a"]
    restart_controller_manager(cluster)
    eventually(lambda: not owned.raw())


def test_after_its_restart_a_watch_like_its_own_is_a_clients(cluster):
    (kind,) = upgraded_under_the_collector(cluster)
    assert cluster.migrate(kind).code == 0
    restart_controller_manager(cluster)
    eventually(lambda: not watches(kind))
    client = open_watch(kind, "v1alpha1", namespace=None, accept=PACKED)

    check = check_of(retire(kind, only=["Traffic"]), "Traffic")

    assert (check["result"], kind.served()) == ("failed", ["v1alpha1", "v1"])
    assert "when Kubernetes already preferred another version" in check["message"]
    client.close()
    eventually(lambda: not watches(kind))
    result = retire(kind, only=["Traffic"])
    assert (result.code, "CollectorKeepsVersion" in reasons(result, "warnings")) == (0, False)


def test_a_distribution_may_have_more_such_watches_and_no_leader(own_cluster):
    """OpenShift has a second quota controller, and k3s elects no leader on one node."""
    cluster = own_cluster
    cluster.plane.controller_manager.kill()
    cluster.request("DELETE", LEADER)
    alone, watched = kinds = [cluster.kind(upgrade=False) for _ in range(2)]
    for kind in alone, watched:
        kind.seed("v1alpha1", {"a": {"size": 1}})
    cluster.plane.start_controllers("garbagecollector", "resourcequota")
    cluster.plane.start_controllers("resourcequota")
    eventually(lambda: all(watches(kind) == 2 for kind in kinds))
    for kind in kinds:
        kind.flip("v1")
    assert cluster.restow("migrate", *names(*kinds), "--settle=0s").code == 0
    eventually(lambda: all(watches(kind) == 2 for kind in kinds))
    open_watch(watched, "v1alpha1", namespace=None)

    result = cluster.restow("retire", *names(alone, watched), "--quiet-period=2s", "-o", "json")

    traffic = checks(result, "Traffic")
    assert "2 watches were discounted" in traffic[alone.name]["message"], traffic
    assert "3 watches are open" in traffic[watched.name]["message"]
    assert (alone.served(), watched.served()) == (["v1"], ["v1alpha1", "v1"])
