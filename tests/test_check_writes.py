"""What later writes do to an object short of a loss, and what the check cannot see, on the stand-in."""

import pytest

from tests.support.checking import check, next_release, told
from tests.support.engine import flipped, widgets
from tests.support.releases import found
from tests.support.schemas import INTEGER, PLAIN, STRING, WITH_LEGACY, with_spec
from tests.support.standin import StandIn

BOTH = {"v1alpha1": PLAIN, "v1": PLAIN}


@pytest.fixture
def cluster():
    return StandIn()


def test_a_changed_default_concerns_only_the_objects_whose_manifest_does_not_set_it(cluster):
    kind = cluster.kind({"v1": with_spec(size=INTEGER, colour=STRING | {"default": "red"})})
    kind.seed("v1", {"unset": {"size": 1}, "set": {"colour": "red"}, "other": {"colour": "green"}})
    blue = with_spec(size=INTEGER, colour=STRING | {"default": "blue"})

    report = check(kind, next_release(kind, {"v1": blue}, storage="v1"))

    assert told(report, "DefaultChanged")["message"].startswith("1 object (default/unset) would have another")


def test_another_way_of_merging_concerns_only_the_objects_that_hold_something_there(cluster):
    labels = {"type": "object", "additionalProperties": STRING}
    kind = cluster.kind({"v1": with_spec(labels=labels)})
    kind.seed("v1", {"full": {"labels": {"a": "b"}}, "empty": {"labels": {}}, "none": {}})
    atomic = with_spec(labels=labels | {"x-kubernetes-map-type": "atomic"})

    report = check(kind, next_release(kind, {"v1": atomic}, storage="v1"))

    assert told(report, "MergeChanged")["message"].startswith(
        "1 object (default/full) would have spec.labels"
    )


def test_a_new_scale_subresource_freezes_an_object_with_a_negative_number(cluster):
    kind = cluster.kind({"v1": PLAIN})
    kind.seed("v1", {"negative": {"size": -1}, "zero": {"size": 0}, "unset": {}})
    manifest = next_release(kind, {"v1": PLAIN}, storage="v1")
    scale = {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}
    manifest["spec"]["versions"][0]["subresources"]["scale"] = scale

    blocked = check(kind, manifest)["blockedObjects"]

    assert [(item["name"], item["reason"]) for item in blocked] == [("negative", "ObjectFrozen")]


def test_a_status_that_is_no_longer_a_subresource_is_named_with_its_writer(cluster):
    kind = cluster.kind({"v1": PLAIN})
    kind.seed("v1", widgets(1))
    cluster.patch(
        f"{kind.path('v1', 'w00000')}/status", {"status": {"phase": "up"}}, fieldManager="controller"
    )
    manifest = next_release(kind, {"v1": PLAIN}, storage="v1")
    del manifest["spec"]["versions"][0]["subresources"]

    assert "(removed; written by controller)" in told(check(kind, manifest), "SubresourceChanged")["message"]


def test_unserving_a_stored_version_warns_and_is_then_unprovable(cluster):
    versions = {"v1alpha1": WITH_LEGACY, "v1": PLAIN}
    kind = flipped(cluster, widgets(1), versions)
    manifest = next_release(kind, versions, storage="v1", unserve=["v1alpha1"])

    before = check(kind, manifest)
    kind.install(manifest)
    after = check(kind, manifest)

    assert (before["verdict"], told(before, "UnprovableAfterwards")["paths"]) == ("safe", ["spec.legacy"])
    assert told(after, "Unprovable")["commands"] == [f"restow retire {kind.name} v1alpha1 --undo"]
    assert check(kind, manifest, allow="spec.legacy")["verdict"] == "safe"


def test_a_webhook_that_the_cluster_does_not_use_yet_is_not_asked(cluster):
    kind = cluster.kind()
    kind.seed("v1alpha1", widgets(1))
    manifest = next_release(kind, BOTH, storage="v1", conversion=cluster.converter().conversion)

    report = check(kind, manifest)

    assert told(report, "Unproven")["commands"] == [f"restow check {kind.name} --to v1"]
    assert "ConversionTrusted" in found(check(kind, manifest, skip=["Conversion"]))


@pytest.mark.parametrize(("reachable", "verdict"), [(True, "blocked"), (False, "unproven")])
def test_a_webhook_in_use_is_asked_what_it_drops(cluster, reachable, verdict):
    webhook = cluster.converter(lambda obj, source, target: obj["spec"].pop("size", None))
    kind = cluster.kind(conversion=webhook.conversion)
    kind.seed("v1alpha1", {"w": {"size": 7}})
    webhook.reachable = reachable

    assert check(kind, next_release(kind, BOTH, storage="v1"))["verdict"] == verdict


def test_an_object_that_would_lose_a_value_is_saved(cluster, tmp_path):
    kind = cluster.kind({"v1": WITH_LEGACY})
    kind.seed("v1", {"plain": {"size": 1}, "old": {"legacy": "keep me"}})

    check(kind, next_release(kind, {"v1": PLAIN}, storage="v1"), backup=tmp_path)

    (file,) = tmp_path.iterdir()
    assert "_old_" in file.name and "keep me" in file.read_text()
