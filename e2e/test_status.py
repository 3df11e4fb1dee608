"""`restow status`: where a CRD stands, the next step, and what endangers it."""

import base64
import json
import shlex
import time

import pytest

from e2e.support.advice import paste_all
from e2e.support.kinds import CRDS, widgets
from e2e.support.proxy import Proxy
from e2e.support.releases import follow, notice, reader
from e2e.support.retiring import never_stored, set_stored_versions
from e2e.support.upgrades import BOTH, LOSSY, flipped, flipped_with_webhook, reasons
from e2e.support.waiting import eventually
from e2e.support.webhooks import Converter
from restow.sandbox.authority import Authority
from tests.support.schemas import INTEGER, PLAIN, STRING, with_spec


def status(kind, *arguments, **options):
    return kind.cluster.restow("status", kind.name, "-o", "json", *arguments, **options)


@pytest.mark.main_path
def test_its_next_steps_lead_through_a_whole_life(cluster):
    kind, single = cluster.kind(), cluster.kind({"v1": PLAIN})
    kind.seed("v1alpha1", widgets(120))
    assert status(kind).crd["next"] == f"restow check {kind.name} --to v1"
    kind.flip("v1")

    result = cluster.restow("status")
    (row,) = (line.split(None, 3) for line in result.stdout.splitlines() if line.startswith(f"  {kind.name}"))
    assert (row[1:], result.commands) == (
        ["v1", "120", "to migrate from v1alpha1"],
        [f"restow migrate {kind.name}"],
    )
    assert (result.code, single.name in result.stdout) == (0, False)
    assert single.name in cluster.restow("status", "--all").stdout

    follow(cluster, [status(kind).crd["next"]])
    for state in ("OldVersionServed", "OldVersionListed"):
        report = status(kind).crd
        assert report["state"] == state
        follow(cluster, [f"{report['next']} --quiet-period=0s"])
    report = status(kind).crd
    assert (report["state"], report["versions"], report["next"], report["migration"]) == (
        "Current",
        ["v1"],
        None,
        None,
    )


def test_it_writes_nothing_and_sends_nothing_through_a_pruned_version(cluster):
    webhook = Converter(cluster)
    kind, proxy = never_stored(cluster, conversion=webhook.conversion), Proxy(cluster)
    kind.seed("v1", widgets(2))

    result = status(kind, kubeconfig=proxy.kubeconfig)
    assert (result.code, result.crd["webhook"]["seconds"] is not None, result.crd["objects"]) == (0, True, 2)

    webhook.stop()
    result = status(kind, kubeconfig=proxy.kubeconfig)
    assert (result.code, webhook.url in notice(result, "WebhookUnavailable")["message"]) == (1, True)
    assert {request.method for request in proxy.requests} == {"GET"}
    assert not [request.path for request in proxy.requests if f"{kind.group}/v1alpha1" in request.path]


@pytest.mark.parametrize("outage", ["refuses", "hangs"])
def test_in_an_outage_it_says_where_each_object_is_stored(cluster, outage):
    kind, webhook = flipped_with_webhook(cluster, widgets(12))
    for name in ("w00000", "w00003", "w00004", "w00011"):
        cluster.patch(kind.path("v1", name), {})
    for version in BOTH:  # the server's caches now hold every object in both versions
        cluster.get(kind.path(version), resourceVersion="0")
    if outage == "hangs":
        webhook.answers.clear()
    else:
        healthy = status(kind).crd
        assert (healthy["problems"], healthy["unreadable"]) == ([], None)
        webhook.stop()

    result = status(kind)

    assert (result.code, reasons(result, "problems")) == (1, ["WebhookUnavailable"])
    assert webhook.url in result.crd["problems"][0]["message"]
    unreadable = result.crd["unreadable"]
    in_etcd = {name: obj["apiVersion"].partition("/")[2] for name, obj in kind.stored().items()}
    assert {item["name"]: item["storedIn"] for item in unreadable["objects"]} == in_etcd
    assert (unreadable["complete"], unreadable["byVersion"]) == (True, {"v1": 4, "v1alpha1": 8})
    if outage == "refuses":
        assert (
            "Stored in v1, and readable only there: 4 objects" in cluster.restow("status", kind.name).stdout
        )


def test_a_slow_webhook_and_an_expiring_certificate_are_warnings(cluster):
    webhook = Converter(cluster, days=3)
    kind = flipped(cluster, widgets(1), conversion=webhook.conversion)
    webhook.convert = lambda *_: time.sleep(1.1)

    result = status(kind)

    assert (result.code, reasons(result, "warnings")) == (0, ["WebhookCertificateExpiring", "WebhookSlow"])
    assert result.crd["webhook"]["certificateExpires"] in result.crd["warnings"][0]["message"]


def test_a_bad_certificate_is_told_from_an_outage(cluster, tmp_path):
    expired = flipped(cluster, conversion=Converter(cluster, days=-1).conversion)
    conversion = Converter(cluster).conversion
    bundle = base64.b64encode(Authority(tmp_path).certificate.read_bytes()).decode()
    conversion["webhook"]["clientConfig"]["caBundle"] = bundle
    untrusted = never_stored(cluster, conversion=conversion)

    result = cluster.restow("status", expired.name, untrusted.name, "-o", "json")

    first, second = result.json["crds"]
    assert [item["reason"] for item in first["problems"] + second["problems"]] == [
        "WebhookCertificateInvalid"
    ] * 2
    assert "expired" in first["problems"][0]["message"]
    assert first["unreadable"]["byVersion"] == {"v1alpha1": 3}


def test_a_webhook_behind_a_service_is_judged_by_its_endpoints(cluster):
    conversion = Converter(cluster).conversion
    client = conversion["webhook"]["clientConfig"]
    client["service"] = {"namespace": "default", "name": f"hook-{client.pop('url').split(':')[2][:4]}"}
    kind, name = cluster.kind(conversion=conversion), client["service"]["name"]  # no object, so no call
    assert "Service does not exist" in notice(status(kind), "WebhookUnavailable")["message"]

    spec = {"clusterIP": "None", "ports": [{"port": 443}]}
    cluster.create("/api/v1/namespaces/default/services", {"metadata": {"name": name}, "spec": spec})
    assert "no ready endpoint" in notice(status(kind), "WebhookUnavailable")["message"]

    metadata = {"name": name, "labels": {"kubernetes.io/service-name": name}}
    endpoints = [{"addresses": ["hook.invalid.example"], "conditions": {"ready": True}}]
    body = {"metadata": metadata, "addressType": "FQDN", "endpoints": endpoints}
    cluster.create("/apis/discovery.k8s.io/v1/namespaces/default/endpointslices", body)
    result = status(kind)
    assert (result.code, result.crd["webhook"]["state"]) == (0, "unknown")


def test_a_crd_from_before_structural_schemas_shows_its_condition(cluster):
    kind = cluster.kind()
    key = f"/registry/apiextensions.k8s.io/customresourcedefinitions/{kind.name}"
    ((_, raw),) = cluster.etcd.items(key)
    legacy = json.loads(raw)  # no API takes such a CRD any more
    legacy["spec"]["preserveUnknownFields"] = True
    legacy["metadata"]["generation"] += 1
    cluster.etcd.put([(key, json.dumps(legacy).encode())])
    eventually(lambda: "NonStructuralSchema" in str(cluster.get(f"{CRDS}/{kind.name}")["status"]))

    result = status(kind)

    assert (result.code, "preserveUnknownFields" in notice(result, "NonStructuralSchema")["message"]) == (
        0,
        True,
    )


def test_stranded_objects_and_missing_rights_are_named(cluster):
    kind = flipped(cluster)
    result = status(kind, reader(cluster))
    assert (result.code, result.crd["objects"], result.crd["verdict"]) == (1, None, "unproven")
    assert 'cannot list resource "widgets"' in notice(result, "MissingPermission")["message"]

    set_stored_versions(kind, ["v1"])
    kind.remove("v1alpha1")
    assert notice(status(kind), "StrandedObjects")["commands"] == [f"restow repair {kind.name}"]


def test_it_shows_the_phase_of_a_live_migration(operated):
    kind = flipped(operated, widgets(2, legacy="x"), LOSSY)
    migration = operated.migration(kind, retire=["v1alpha1"])
    assert status(kind).crd["migration"]["phase"] == "Pending"
    operated.operator("--auto=off")
    migration.reaches("Blocked")

    result = status(kind)
    assert (result.code, result.crd["migration"]["progress"]["blocked"]) == (1, 2)
    assert "spec.legacy" in operated.kubectl(*shlex.split(result.crd["next"])[1:])

    migration.edit(allowLoss=["spec.legacy"])
    deadline = migration.reaches("Waiting")["retireAfter"]
    result = operated.restow("status", kind.name)
    assert (result.code, "Waiting 2/2" in result.stdout) == (0, True)
    assert f"ends on {deadline.partition('T')[0]}" in result.stdout
    assert status(kind).crd["migration"]["retireAfter"] == deadline


def test_it_names_what_a_label_by_kubectl_erases(cluster):
    kind = cluster.kind(LOSSY)
    kind.seed("v1alpha1", {"a": {"size": 1, "legacy": "x"}, "b": {"size": 2}})

    result = status(kind)

    erased = notice(result, "DataLoss")
    assert (result.code, erased["paths"], "1 object (default/a)" in erased["message"]) == (
        1,
        ["spec.legacy"],
        True,
    )
    cluster.kubectl("label", kind.name, "a", "team=x")
    assert (kind.specs()["a"], status(kind).code) == ({"size": 1}, 0)


def test_it_names_a_value_of_the_wrong_type_that_a_release_left(cluster):
    kind = cluster.kind({"v1": with_spec(port=INTEGER)})
    kind.seed("v1", {"a": {"port": 80}, "b": {}})
    release = kind.edited()
    release["spec"]["versions"][0]["schema"] = {"openAPIV3Schema": with_spec(port=STRING)}
    kind.install(release)

    result = status(kind)

    wrong = notice(result, "InvalidInTarget")
    assert (result.code, "(default/a), spec.port" in wrong["message"]) == (1, True)
    assert wrong["commands"] == [f"kubectl edit widgets.v1.{kind.group} a -n default"]
    cluster.patch(kind.path("v1", "a"), {"spec": {"port": "80"}})
    assert status(kind).code == 0


@pytest.mark.parametrize("fault", ["is gone", "fails on one object"])
def test_its_advice_ends_a_deletion_that_a_webhook_holds_up(cluster, fault):
    kind, webhook = flipped_with_webhook(cluster)
    if fault == "is gone":
        webhook.stop()
    else:
        cluster.patch(kind.path("v1", "w00000"), {})
        webhook.convert = lambda obj, *_: 1 / (obj["spec"].get("size") != 2)
    cluster.call("DELETE", kind.crd_path)
    eventually(lambda: "InstanceDeletionFailed" in str(kind.crd()["status"]))

    assert paste_all(cluster, cluster.restow("status", kind.name)) == [f"restow repair {kind.name}"]

    eventually(lambda: cluster.request("GET", kind.crd_path).status_code == 404)
    assert kind.raw() == {}


def test_it_says_when_an_object_holds_a_field_that_its_old_writer_would_erase(cluster):
    kind = flipped(cluster, widgets(2), {"v1alpha1": PLAIN, "v1": with_spec(size=INTEGER, shape=STRING)})
    assert "DataLoss" not in status(kind).stdout
    cluster.patch(kind.path("v1", "w00001"), {"spec": {"shape": "round"}})

    erased = notice(status(kind), "DataLoss")["message"]

    assert "through v1alpha1 erases spec.shape from 1 object (default/w00001)" in erased
    cluster.patch(kind.path("v1alpha1", "w00001"), {"spec": {"size": 5}})
    assert kind.specs()["w00001"] == {"size": 5}
