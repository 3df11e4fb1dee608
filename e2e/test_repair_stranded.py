"""A CRD whose lists return 500, because a version was removed while etcd still held it."""

import signal

import pytest
import yaml

from e2e.support.collector import restart_controller_manager
from e2e.support.kinds import widgets
from e2e.support.proxy import Proxy
from e2e.support.retiring import child_of, labels_in_etcd, listing, reference, repair, strand
from e2e.support.upgrades import reasons
from e2e.support.waiting import eventually
from e2e.support.webhooks import Admission, Converter, rename_size
from tests.support.schemas import INTEGER, OPEN, PLAIN, STRING, WITH_LEGACY, with_spec

LEGACY = {"v1alpha1": WITH_LEGACY, "v1": PLAIN}
RENAMED = {"v1alpha1": PLAIN, "v1": with_spec(replicas=INTEGER, colour=STRING)}


def as_installed(kind):
    crd = kind.crd()
    return crd["spec"], crd["metadata"].get("annotations"), crd["status"]["storedVersions"]


def saved(manifest, folder):
    (folder / "earlier.yaml").write_text(yaml.safe_dump(manifest))
    return folder / "earlier.yaml"


@pytest.mark.main_path
def test_objects_stranded_in_two_versions_can_be_listed_and_applied_again(cluster):
    kind = cluster.kind({"v1alpha1": PLAIN, "v1beta1": PLAIN, "v1": PLAIN})
    specs = {"a": {"size": 1}, "b": {"size": 2}, "c": {"size": 3}}
    for version, name in zip(("v1alpha1", "v1beta1", "v1"), specs, strict=True):
        kind.seed(version, {name: specs[name]})
    strand(kind)
    installed, revision, raw = as_installed(kind), kind.crd()["metadata"]["resourceVersion"], kind.raw()

    result = repair(kind, "--dry-run")

    assert (result.code, result.crd["verdict"]) == (0, "damaged")
    assert (kind.crd()["metadata"]["resourceVersion"], kind.raw()) == (revision, raw)

    result = repair(kind)

    assert (result.code, result.crd["verdict"]) == (0, "repaired")
    assert result.crd["repairs"][0] == {
        "name": "StrandedObjects",
        "found": 2,
        "mended": 2,
        "subjects": ["v1alpha1", "v1beta1"],
    }
    assert (kind.versions_in_etcd(), kind.specs(), labels_in_etcd(kind)) == ({"v1": 3}, specs, {"v1"})
    assert as_installed(kind) == installed
    assert len(listing(kind).json()["items"]) == 3
    kind.apply("v1", specs)
    assert cluster.try_apply(kind.crd_path, kind.edited(unserve=["v1"]), "installer", dryRun="All").ok


def test_all_mends_each_stranded_crd_and_leaves_a_healthy_one_alone(own_cluster, tmp_path):
    *broken, healthy = kinds = [own_cluster.kind() for _ in range(3)]
    for kind in kinds:
        kind.seed("v1alpha1", widgets(2))
    for kind in broken:
        strand(kind)
    raw, file = healthy.raw(), saved(broken[0].manifest, tmp_path)
    named = own_cluster.restow("status", "-f", file, "-o", "json")
    assert (named.code, [crd["name"] for crd in named.json["crds"]]) == (1, [broken[0].name])

    assert own_cluster.restow("repair", "--all", "--settle=0s").code == 0

    assert [(kind.versions_in_etcd(), kind.specs()) for kind in broken] == [({"v1": 2}, widgets(2))] * 2
    assert (healthy.raw(), own_cluster.restow("status", "-f", file).code) == (raw, 0)


def test_a_field_that_would_be_lost_leaves_everything_as_it_was(cluster, tmp_path):
    kind = cluster.kind(LEGACY)
    kind.seed("v1alpha1", {"a": {"size": 1, "legacy": "secret-value"}, "b": {"size": 2}})
    # An even earlier release, whose schema would hide the field.
    misleading = kind.edited()
    misleading["spec"]["versions"][0]["schema"] = {"openAPIV3Schema": PLAIN}
    strand(kind)
    installed, raw = as_installed(kind), kind.raw()

    for flags in [], ["-f", saved(misleading, tmp_path)]:
        result = repair(kind, *flags)

        assert (result.code, reasons(result, "problems")) == (1, ["StrandedObjects"])
        (blocked,) = result.crd["blockedObjects"]
        assert (blocked["name"], blocked["reason"], blocked["paths"]) == ("a", "DataLoss", ["spec.legacy"])
        assert "secret-value" not in result.stdout + result.stderr
        assert (as_installed(kind), kind.raw()) == (installed, raw)


def test_the_earlier_crd_brings_its_webhook_for_as_long_as_the_repair_takes(cluster, tmp_path):
    kind = cluster.kind(RENAMED, conversion=Converter(cluster, rename_size).conversion)
    kind.seed("v1alpha1", widgets(2, colour="red"))
    earlier = saved(kind.manifest, tmp_path)
    strand(kind, conversion={"strategy": "None"})
    restart_controller_manager(cluster)  # or it may still know the version, and delete the child at once
    installed, child, proxy = as_installed(kind), child_of(cluster, reference(kind, "w00000")), Proxy(cluster)

    result = repair(kind, "-f", earlier, kubeconfig=proxy.kubeconfig)

    assert (result.code, reasons(result, "warnings")) == (0, ["OwnershipLost"])  # of the renamed field
    # The garbage collector can delete a child whose reference names a version that has only just gone.
    assert [request.path for request in proxy.requests if request.is_write][:3] == [
        child,
        child,
        kind.crd_path,
    ]
    assert kind.specs() == {f"w0000{n}": {"replicas": n, "colour": "red"} for n in range(2)}
    assert (as_installed(kind), labels_in_etcd(kind)) == (installed, {"v1"})


def test_a_webhook_that_has_forgotten_the_version_is_not_trusted(cluster):
    webhook = Converter(cluster)  # it changes nothing but the apiVersion
    kind = cluster.kind(RENAMED, conversion=webhook.conversion)
    kind.seed("v1alpha1", widgets(1))
    strand(kind)
    raw = kind.raw()

    assert (reasons(repair(kind), "problems"), kind.raw()) == (["StrandedObjects"], raw)

    webhook.convert = rename_size
    assert (repair(kind).code, kind.specs()) == (0, {"w00000": {"replicas": 0}})


def test_an_object_that_only_survives_the_new_schema_needs_the_earlier_crd(cluster):
    kind = cluster.kind({"v1alpha1": PLAIN, "v1": with_spec(OPEN | {"required": ["replicas"]})})
    kind.seed("v1alpha1", widgets(1))
    strand(kind)

    result = repair(kind)

    assert reasons(result, "problems") == ["StrandedObjects"]
    assert "spec.replicas" in result.crd["problems"][0]["message"]
    assert kind.versions_in_etcd() == {"v1alpha1": 1}


def test_no_client_can_lose_a_field_during_the_proof_nor_after_a_kill(cluster):
    kind = cluster.kind(LEGACY)
    kind.seed("v1alpha1", {"a": {"size": 1, "legacy": "x"}})
    earlier = kind.edited(storage="v1")
    strand(kind)
    installed, raw = as_installed(kind), kind.raw()
    proxy = Proxy(cluster)

    def stop_during_the_proof(number):
        hold = proxy.hold(lambda request: request.path == kind.path("v1alpha1", namespace=None))
        process = cluster.spawn_restow("repair", kind.name, "--settle=0s", kubeconfig=proxy.kubeconfig)
        hold.wait()
        process.popen.send_signal(number)
        return process.popen.wait()

    def write(version, suffix=""):
        path, merge = kind.path(version, "a") + suffix, "application/merge-patch+json"
        return cluster.request("PATCH", path, {"status": {"ready": True}}, content_type=merge)

    assert (stop_during_the_proof(signal.SIGINT), as_installed(kind)) == (1, installed)
    stop_during_the_proof(signal.SIGKILL)

    eventually(lambda: listing(kind).ok)
    for response in write("v1"), write("v1", "/status"), write("v1alpha1", "/status"):
        assert (response.status_code, "restow repair" in response.text) == (422, True)
    assert reasons(repair(kind), "problems") == ["StrandedObjects"]
    assert (as_installed(kind), kind.raw()) == (installed, raw)

    kind.install(earlier)  # putting the version back by hand gives no such protection
    eventually(lambda: write("v1", "/status").ok)
    assert kind.specs() == {"a": {"size": 1}}


def test_an_object_that_cannot_be_written_keeps_its_version_until_a_later_repair(cluster):
    kind = cluster.kind(status=False)
    kind.seed("v1alpha1", widgets(2))
    strand(kind)
    installed = as_installed(kind)

    def refuse_one(obj):
        if obj["spec"]["size"] == 1:
            raise ValueError("frozen")

    admission = Admission(kind, refuse_one)

    result = repair(kind)

    assert (result.code, reasons(result, "problems")) == (1, ["StillStored"])
    assert [(item["name"], item["reason"]) for item in result.crd["blockedObjects"]] == [
        ("w00001", "Rejected")
    ]
    assert (kind.versions_in_etcd(), kind.stored_versions()) == ({"v1": 1, "v1alpha1": 1}, ["v1alpha1", "v1"])
    assert listing(kind).ok

    admission.admit = lambda obj: None

    assert repair(kind).code == 0
    assert (kind.versions_in_etcd(), kind.specs(), as_installed(kind)) == ({"v1": 2}, widgets(2), installed)


def test_a_version_is_not_put_back_while_that_would_cost_a_child(cluster):
    kind = cluster.kind()
    kind.seed("v1alpha1", widgets(1))
    gone = reference(kind, "w00000") | {"name": "gone"}
    strand(kind)
    restart_controller_manager(cluster)  # or it may still know the version, and delete the child at once
    child, raw = child_of(cluster, gone), kind.raw()

    result = repair(kind)

    assert (reasons(result, "problems")[0], kind.raw()) == ("StrandedObjects", raw)
    assert cluster.get(child)["metadata"]["ownerReferences"] == [gone]
    assert (repair(kind, "--collect-orphans").code, kind.versions_in_etcd()) == (0, {"v1": 1})
