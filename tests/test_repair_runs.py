"""Whole runs of `restow repair` on the stand-in: Helm's records, webhooks, deletions and Secrets."""

import base64

import pytest

from restow.model.resources import SECRETS
from restow.repair.repairing import repair_crds
from restow.repair.result import Wishes
from restow.report.repair import repair_entry
from restow.retire.checks.helm_releases import current_releases, encode
from tests.support.engine import flipped, widgets
from tests.support.schemas import INTEGER, PLAIN, WITH_LEGACY, with_spec
from tests.support.standin import StandIn
from tests.support.standin.server import CRD_KEY


@pytest.fixture
def cluster():
    return StandIn()


def repaired(cluster, kind, **wishes):
    (result,) = cluster.run(repair_crds(cluster.job(), [kind.name], Wishes(**wishes)))
    return repair_entry(result)


def reasons(notices):
    return [notice.reason for notice in notices]


def refuse(obj):
    raise ValueError("hunter2 is too short")


def strand(kind):
    kind.cluster.patch(f"{kind.crd_path}/status", {"status": {"storedVersions": ["v1"]}})
    kind.remove("v1alpha1")


def test_an_owner_that_went_with_its_version_is_reported_as_lost(cluster):
    def rename(obj, source, target):
        old, new = ("size", "replicas") if target == "v1" else ("replicas", "size")
        obj["spec"][new] = obj["spec"].pop(old)

    versions = {"v1alpha1": PLAIN, "v1": with_spec(replicas=INTEGER)}
    kind = flipped(cluster, {"a": {"size": 1}}, versions, conversion=cluster.converter(rename).conversion)
    strand(kind)

    entry = repaired(cluster, kind)

    assert (entry.verdict, kind.specs()) == ("repaired", {"a": {"replicas": 1}})
    assert "v1alpha1" not in str(kind.stored()["a"])
    assert {"OwnershipLost", "OwnershipNotMoved"} & set(reasons(entry.warnings)) == {"OwnershipLost"}


def test_a_refusal_never_quotes_a_child_that_is_a_secret(cluster):
    kind = cluster.kind()
    kind.flip("v1")
    reference = {"apiVersion": f"{kind.group}/v1alpha1", "kind": "Widget", "name": "a", "uid": "1"}
    data = {"password": base64.b64encode(b"hunter2").decode()}
    cluster.create(
        SECRETS.path("default"), {"metadata": {"name": "s", "ownerReferences": [reference]}, "data": data}
    )
    cluster.admission["secrets."] = refuse

    (blocked,) = repaired(cluster, kind).data["blockedObjects"]

    assert (blocked["resource"], blocked["reason"]) == ("secrets", "Rejected")
    assert "guard.example.com" in blocked["message"]
    assert "hunter2" not in blocked["message"]


def test_a_version_that_was_put_back_stays_while_a_child_names_it(cluster):
    kind, children = flipped(cluster, {"owner": {}}), cluster.kind({"v1": PLAIN})
    uid = kind.get("v1", "owner")["metadata"]["uid"]
    reference = {"apiVersion": f"{kind.group}/v1alpha1", "kind": "Widget", "name": "owner", "uid": uid}
    cluster.create(children.path("v1"), children.body("v1", "child", {}, ownerReferences=[reference]))
    strand(kind)
    cluster.admission[children.name] = refuse

    assert reasons(repaired(cluster, kind).problems) == ["VersionInUse"]
    assert (kind.versions_in_etcd(), kind.served()) == ({"v1": 1}, ["v1", "v1alpha1"])

    del cluster.admission[children.name]

    assert (repaired(cluster, kind).verdict, kind.served()) == ("repaired", ["v1"])
    assert "v1alpha1" not in str(children.stored())


def install(kind, name, status, spec):
    manifest = f"---\napiVersion: {kind.group}/v1alpha1\nkind: Widget\nspec: {spec}\n"
    content = {"name": name, "version": 1, "manifest": manifest, "info": {"status": status}}
    labels = {"owner": "helm", "name": name, "version": "1", "status": status}
    metadata = {"name": f"sh.helm.release.v1.{name}.v1", "labels": labels}
    kind.cluster.create(
        SECRETS.path("default"), {"metadata": metadata, "data": {"release": encode(content, SECRETS)}}
    )
    return manifest


def test_a_release_gets_a_new_revision_unless_helm_is_at_work_or_its_record_is_damaged(cluster):
    kind = flipped(cluster, {}, {"v1alpha1": WITH_LEGACY, "v1": PLAIN})
    manifest = install(kind, "fine", "deployed", "{legacy: x}")
    install(kind, "busy", "pending-upgrade", "{}")
    install(kind, "damaged", "deployed", "{{")

    def history():
        records = cluster.get(SECRETS.path("default"), labelSelector="name=fine")["items"]
        return [record["metadata"]["labels"]["status"] for record in records]

    async def current():
        return {item.name: item.content async for item in current_releases(cluster.api(), [])}

    repaired(cluster, kind, helm=True, dry_run=True)
    assert history() == ["deployed"]

    entry = repaired(cluster, kind, helm=True)

    assert history() == ["superseded", "deployed"]
    assert cluster.run(current())["default/fine"]["manifest"] == manifest.replace("/v1alpha1", "/v1")
    assert {item["name"]: item["reason"] for item in entry.data["blockedObjects"]} == {
        "busy": "HelmReleaseBusy",
        "damaged": "HelmReleaseUnreadable",
    }
    assert "HelmManifestDiffers" in reasons(entry.warnings)
    assert (entry.data["repairs"][-1]["mended"], entry.data["repairs"][-1]["found"]) == (1, 2)


@pytest.mark.parametrize("obstacle", ["a removed version", "a dead webhook", None])
def test_a_deletion_goes_on_once_its_objects_can_be_listed(cluster, obstacle):
    webhook = cluster.converter()
    kind = flipped(cluster, widgets(2), conversion=webhook.conversion)
    webhook.running = obstacle != "a dead webhook"
    if obstacle == "a removed version":
        strand(kind)
    raw = kind.crd()
    raw["metadata"]["deletionTimestamp"] = "2025-01-01T00:00:00Z"
    cluster.commit(CRD_KEY, ("", kind.name), raw)

    rehearsal = repaired(cluster, kind, dry_run=True)
    assert kind.crd()["spec"] == raw["spec"]
    entry = repaired(cluster, kind)

    assert cluster.request("GET", kind.path("v1")).ok
    assert (rehearsal.verdict, entry.verdict) == (("damaged", "repaired") if obstacle else ("blocked",) * 2)
    assert (kind.crd()["spec"]["conversion"]["strategy"] == "None") == (obstacle == "a dead webhook")
