"""`check -f` on what later reads and writes will do, against what they then really do."""

import base64
import json
import shlex

import pytest
import yaml

from e2e.support.kinds import widgets
from e2e.support.releases import check_release, check_releases, follow, notice, release
from e2e.support.waiting import eventually
from e2e.support.webhooks import Converter
from restow.model.paths import format_path, generalise
from restow.model.values import differences
from tests.support.corpus import CORPUS
from tests.support.releases import found
from tests.support.schemas import INTEGER, PLAIN, STRING, with_spec

STRIMZI = CORPUS.parent / "releases" / "strimzi"
HIT = ("KafkaConnect", "KafkaConnector", "KafkaMirrorMaker2")
BOTH = ["v1alpha1", "v1"]


def load(*files):
    return [item for file in files for item in yaml.load_all(file.read_bytes(), yaml.CSafeLoader) if item]


def label(kind, name):
    body, merge = {"metadata": {"labels": {"a": "b"}}}, "application/merge-patch+json"
    return kind.cluster.request("PATCH", kind.path("v1", name), body, content_type=merge)


def in_thousands(obj, source, target):
    obj["spec"]["size"] = obj["spec"]["size"] * 1000 if target == "v1" else obj["spec"]["size"] // 1000


def test_all_that_a_label_takes_from_strimzis_objects_is_foreseen(cluster, tmp_path):
    if not STRIMZI.is_dir():
        pytest.skip("the releases are not beside the corpus; set RESTOW_CORPUS")
    earlier, later = (
        [item for item in load(*(STRIMZI / name).iterdir()) if item["spec"]["names"]["kind"] in HIT]
        for name in ("0.48.0", "0.49.1")
    )
    (tmp_path / "release.yaml").write_text(json.dumps(later))
    kinds = {kind.kind: kind for kind in map(cluster.install, earlier)}
    objects = load(STRIMZI / "objects.yaml")
    for name, kind in kinds.items():
        kind.apply_bodies([obj for obj in objects if obj["kind"] == name])

    result = cluster.restow("check", "-f", tmp_path / "release.yaml", "-o", "json")

    findings = [(report["name"], item) for report in result.json["crds"] for item in report["findings"]]
    (accepting,) = {item["command"] for _, item in findings if item["reason"] == "DataLoss"}
    waivers = [line for _, item in findings for line in item["waivers"]]
    (tmp_path / "waivers.yaml").write_text("\n".join(["waivers:", *waivers]))
    words = [tmp_path / word if word == "backup" else word for word in shlex.split(accepting)[1:]]
    assert (result.code, cluster.restow(*words, "--waivers", tmp_path / "waivers.yaml").code) == (1, 0)

    lost, harmed = set(), set()
    for manifest in later:
        (kind := kinds[manifest["spec"]["names"]["kind"]]).install(manifest)
        before = kind.specs()
        harmed |= {(kind.name, name) for name in before if not label(kind, name).ok}
        for name, spec in kind.specs().items():
            for change in differences(before[name], spec, ("spec",)):
                lost.add((kind.name, format_path(generalise(change.path))))
                harmed.add((kind.name, name))
    assert ("kafkamirrormaker2s.kafka.strimzi.io", "spec.clusters") in lost
    assert lost <= {(name, item["subject"]) for name, item in findings if item["reason"] == "DataLoss"}
    assert harmed == {(r["name"], item["name"]) for r in result.json["crds"] for item in r["blockedObjects"]}


@pytest.mark.main_path
def test_a_webhook_may_go_only_once_the_objects_have_been_through_it(cluster):
    conversion = Converter(cluster, in_thousands).conversion
    kind, naive = cluster.kind(conversion=conversion), cluster.kind(conversion=conversion)
    manifests = {}
    for item in (kind, naive):
        item.seed("v1alpha1", {"w": {"size": 5}})
        item.flip("v1")
        manifests[item] = release(item, BOTH, storage="v1", conversion={"strategy": "None"})

    result = check_release(kind, manifests[kind])

    assert result.code == 1
    follow(cluster, notice(result, "StillStored")["commands"])
    assert notice(check_release(kind, manifests[kind]), "VersionInUse")["paths"] == ["spec.size"]
    assert check_release(kind, manifests[kind], "--skip-check=Writers").code == 0
    for item, manifest in manifests.items():
        item.install(manifest)
        label(item, "w")
    assert (kind.specs(), naive.specs()) == ({"w": {"size": 5000}}, {"w": {"size": 5}})
    kind.apply("v1alpha1", {"w": {"size": 5}})  # the manifest that had not moved after all
    assert kind.specs() == {"w": {"size": 5}}


def test_what_only_the_applied_release_would_show_is_foreseen(cluster):
    webhook = Converter(cluster)
    untrusted, kept, named = cluster.kind(conversion=webhook.conversion), cluster.kind(), cluster.kind()
    owned, pruned = cluster.kind({"v1alpha1": PLAIN}), cluster.kind()
    for kind in (untrusted, owned, pruned):
        kind.seed("v1alpha1", widgets(1))
    cluster.patch(kept.crd_path, {"spec": {"conversion": webhook.conversion}}, fieldManager="other")
    pruned.flip("v1")
    cluster.patch(f"{pruned.crd_path}/status", {"status": {"storedVersions": ["v1"]}})
    stranger = cluster.plane.authority.issue("stranger").certificate.read_bytes()
    conversion = webhook.conversion
    conversion["webhook"]["clientConfig"]["caBundle"] = base64.b64encode(stranger).decode()
    names = named.manifest["spec"]["names"] | {"shortNames": ["wd", "widget"]}
    tiered = with_spec(size=INTEGER, colour=STRING, tier=STRING | {"default": "a"})
    releases = {
        untrusted: release(untrusted, BOTH, storage="v1alpha1", conversion=conversion),
        kept: kept.manifest,
        named: release(named, BOTH, storage="v1alpha1", names=names),
        owned: release(owned, {"v1alpha1": PLAIN, "v1": tiered}, storage="v1"),
        pruned: pruned.edited(remove=["v1alpha1"]),
    }

    reports = check_releases(cluster, releases.values(), "--skip-check=Traffic", "--skip-check=Writers").json[
        "crds"
    ]

    assert [(report["verdict"], found(report)) for report in reports] == [
        ("blocked", ["WebhookCertificateInvalid"]),
        ("current", ["ClusterDiffers"]),
        ("blocked", ["NameClash"]),
        ("safe", ["NoRollback", "FieldDropped", "OwnershipLost", "ValueAdded"]),
        ("blocked", ["ForeignPrune", "StaleManagedFields"]),
    ]
    for kind, manifest in releases.items():
        kind.install(manifest)
    for kind in (untrusted, pruned):
        eventually(lambda kind=kind: cluster.request("GET", kind.path("v1")).status_code == 500)
    assert kept.crd()["spec"]["conversion"]["strategy"] == "Webhook"
    eventually(
        lambda: (
            ("NamesAccepted", "False")
            in ((i["type"], i["status"]) for i in named.crd()["status"]["conditions"])
        )
    )
    assert "managedFields" not in label(owned, "w00000").json()["metadata"]
    pruned.install(release(pruned, BOTH, storage="v1"))  # or it could not be deleted
