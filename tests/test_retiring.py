"""`restow retire` on the stand-in, from the records that hold a version to the report."""

import pytest
import yaml

from restow.callers.call_log import Caller, CallLog
from restow.kube.crds import Selection
from restow.migrate import steps
from restow.model.resources import SECRETS, Resource
from restow.report.retire import retire_report
from restow.retire.checks.helm_releases import encode
from restow.retire.retirement import Order, retire_crds
from tests.support.engine import flipped
from tests.support.schemas import PLAIN, WITH_LEGACY
from tests.support.standin import StandIn


@pytest.fixture
def cluster():
    return StandIn()


def migrated(cluster, **options):
    kind = flipped(cluster, **options)
    assert cluster.run(steps.migrate_crd(cluster.job(), kind.name)).pruned
    return kind


def retire(cluster, kind, version="v1alpha1", **flags):
    """Gives the CRD's entry in the JSON report."""
    order = Order(version=version, alone=True, quiet=5, **flags)
    found = cluster.run(retire_crds(cluster.job(), Selection(names=[kind.name]), order))
    (entry,) = retire_report(found, version, alone=True).to_json()["crds"]
    return entry


def holds(entry):
    return {
        check["name"]: (check["result"], check["responsible"])
        for check in entry["checks"]
        if check["result"] != "passed"
    }


def release(cluster, revision, status, manifest=None):
    """Without a manifest, its record is damaged."""
    labels = {"owner": "helm", "name": "shop", "version": str(revision), "status": status}
    text = encode({"manifest": yaml.safe_dump(manifest)}, SECRETS) if manifest else "AAAA"
    record = {"metadata": {"name": f"shop.v{revision}", "labels": labels}, "data": {"release": text}}
    cluster.create(SECRETS.path("default"), record)


def test_a_version_is_unserved_served_again_and_removed(cluster):
    kind = migrated(cluster)
    entry = retire(cluster, kind)
    assert (entry["verdict"], holds(entry), kind.served()) == ("retired", {}, ["v1"])
    assert "ShortQuietPeriod" in [warning["reason"] for warning in entry["warnings"]]
    assert (retire(cluster, kind, undo=True)["verdict"], kind.served()) == ("served", ["v1alpha1", "v1"])
    assert retire(cluster, kind, remove=True)["verdict"] == "removed"
    assert [version["name"] for version in kind.crd()["spec"]["versions"]] == ["v1"]
    assert retire(cluster, kind, None)["verdict"] == "current"


@pytest.mark.parametrize(
    ("version", "reason"), [("v1", "RetiresStorageVersion"), ("v1alpha1", "StillStored")]
)
def test_a_version_that_is_stored_stays(cluster, version, reason):
    kind = flipped(cluster)
    assert [problem["reason"] for problem in retire(cluster, kind, version)["problems"]] == [reason]
    assert kind.served() == ["v1alpha1", "v1"]


@pytest.mark.parametrize(
    ("revisions", "result"),
    [
        ([("deployed", "v1alpha1")], "failed"),
        ([("superseded", "v1alpha1"), ("deployed", "v1")], None),
        ([("deployed", "v1alpha1"), ("failed", "v1")], "failed"),
        ([("superseded", "v1alpha1"), ("uninstalled", "v1alpha1")], None),
        ([("deployed", None)], "unreadable"),
    ],
)
def test_only_the_revision_that_helm_upgrades_from_holds_a_version(cluster, revisions, result):
    kind = migrated(cluster)
    for number, (status, version) in enumerate(revisions, start=9):
        listed = version and {"apiVersion": "v1", "kind": "List", "items": [kind.body(version, "a", {})]}
        release(cluster, number, status, listed)
    responsible = ["default/shop"] if result == "failed" else []
    assert holds(retire(cluster, kind)) == ({"HelmReleases": (result, responsible)} if result else {})
    assert ("v1alpha1" in kind.served()) == bool(result)


def test_the_children_of_the_old_version_are_counted_and_hold_it(cluster):
    kind = migrated(cluster)
    for name, version in (("a", "v1alpha1"), ("b", "v1alpha1"), ("c", "v1")):
        owner = {"apiVersion": f"{kind.group}/{version}", "kind": "Widget", "name": "w00000", "uid": "1"}
        metadata = {"name": name, "ownerReferences": [owner]}
        cluster.create("/api/v1/namespaces/default/configmaps", {"metadata": metadata})
    entry = retire(cluster, kind)
    (check,) = (check for check in entry["checks"] if check["result"] != "passed")
    assert "configmaps (2 objects, such as default/a)" in check["message"]
    assert (entry["verdict"], check["commands"]) == ("blocked", [f"restow repair {kind.name}"])


@pytest.mark.parametrize(
    ("spec", "verdict", "stored"), [({"size": 1}, "retired", "v1"), ({"legacy": "x"}, "blocked", "v1alpha1")]
)
def test_a_prune_by_hand_is_proven_before_the_version_goes(cluster, spec, verdict, stored):
    kind = flipped(cluster, {}, {"v1alpha1": WITH_LEGACY, "v1": PLAIN})
    kind.flip("v1alpha1")
    cluster.create(kind.path("v1alpha1"), kind.body("v1alpha1", "a", spec))
    kind.flip("v1")
    cluster.patch(f"{kind.crd_path}/status", {"status": {"storedVersions": ["v1"]}}, fieldManager="a-person")
    cluster.wait(100)
    entry = retire(cluster, kind)
    assert (entry["verdict"], holds(entry)) == (verdict, {})
    assert (kind.specs(), kind.versions_in_etcd()) == ({"a": spec}, {stored: 1})


@pytest.mark.parametrize(
    ("ignored", "age", "unlogged_watch", "result"),
    [
        ([], 0, False, "failed"),
        (["back*"], 0, False, "passed"),
        (["back*"], 7200, False, "failed"),  # the log is too old to explain what the servers count
        (["back*"], 0, True, "failed"),
    ],
)
def test_a_log_outvotes_the_metrics_only_if_it_explains_them(cluster, ignored, age, unlogged_watch, result):
    kind, end = migrated(cluster), cluster.clock.now() - age
    callers = {
        "v1alpha1": [Caller(user="backup", client="backup/v1", verbs={"get"}, count=9, last=end)],
        "v1": [Caller(user="shop", client="shop/v1", verbs={"list", "watch", "patch"}, count=9, last=end)],
    }
    times = {"first": end - 86400, "unbroken_since": end - 86400, "last": end}
    log = CallLog(callers={kind.name: callers}, events=18, ignored=ignored, **times)
    old = Resource(kind.group, "v1alpha1", kind.plural)
    cluster.watches[old] += unlogged_watch
    cluster.hook = lambda _: cluster.calls.update([old])  # the backup never rests

    (traffic, *_) = retire(cluster, kind, audit_log=log)["checks"]

    assert (traffic["result"], "v1alpha1" in kind.served()) == (result, result == "failed")
    assert traffic["responsible"] == ([] if ignored else ["backup (backup/v1)"])
