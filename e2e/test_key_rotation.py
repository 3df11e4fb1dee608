"""A key is rotated on two API servers beside other clients, and each answer is checked against etcd."""

import base64
import contextlib
import itertools
import json
import re
import shlex
import threading
from collections import Counter
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from e2e.support.cluster import Cluster
from e2e.support.encryption import encrypted_plane, provider
from e2e.support.proxy import Proxy, Via
from e2e.support.waiting import eventually
from e2e.support.webhooks import Admission
from restow.sandbox.binaries import kubernetes_version
from tests.support.etcd import WritableEtcd
from tests.support.schemas import PLAIN

SECRETS, CONFIG_MAPS = (f"/api/v1/namespaces/default/{plural}" for plural in ("secrets", "configmaps"))
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
DATA = {"password": base64.b64encode(b"hunter2").decode()}

pytestmark = pytest.mark.skipif(
    int(kubernetes_version().split(".")[1]) < 34, reason="API servers show their configuration from 1.34"
)


def providers(*names):
    return {"secrets": [provider("aescbc", *names)], "configmaps": [provider("secretbox", *names)]}


def renewal():
    return {"renewTime": datetime.now(UTC).isoformat(timespec="microseconds")}


def reasons(result):
    holders = [result.json, *result.json["resources"]]
    return sorted({problem["reason"] for holder in holders for problem in holder["problems"]})


def entry(result, name):
    return next(item for item in result.json["resources"] if item["name"] == name)


def advised(result):
    (line,) = [line for problem in result.json["problems"] for line in problem["commands"]]
    return shlex.split(line)[1:]


@contextlib.contextmanager
def at_work(step):
    done, failures = threading.Event(), []

    def work():
        try:
            for number in itertools.count():
                step(number)
                if done.wait(0.25):
                    return
        except Exception as error:
            failures.append(error)

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    assert not failures


@pytest.fixture
def site():
    with encrypted_plane(**providers("old", "new")) as encrypted:
        cluster = Cluster(encrypted.plane)
        yield SimpleNamespace(encrypted=encrypted, cluster=cluster)
        cluster.clean_up()


def test_a_key_is_rotated_and_removed(site):
    encrypted, cluster, plane = site.encrypted, site.cluster, site.cluster.plane
    in_etcd = encrypted.keys_in_etcd
    for number in range(6):
        cluster.call("POST", SECRETS, {"metadata": {"name": f"s{number:02}"}, "data": DATA})
        cluster.call("POST", CONFIG_MAPS, {"metadata": {"name": f"c{number:02}"}})
    plain = {"apiVersion": "v1", "kind": "Secret", "data": DATA, "type": "Opaque"}
    plain["metadata"] = {"name": "plain", "namespace": "default", "uid": "1"}
    WritableEtcd(plane.etcd.url).put([("/registry/secrets/default/plain", json.dumps(plain).encode())])
    under_old_key = dict(plane.etcd.items("/registry/secrets/"))["default/s00"]

    # One server has the new key first, and the other not yet.
    encrypted.configure(**providers("new", "old"))
    second, process = plane.start_apiserver()
    # A server's Lease is named after its host, so these two share one. This is the other host's.
    metadata = {"name": "second", "labels": {"apiserver.kubernetes.io/identity": "kube-apiserver"}}
    cluster.call("POST", LEASES, {"metadata": metadata, "spec": {"leaseDurationSeconds": 3600, **renewal()}})
    # It balances each request by itself, so no connection leads to one server.
    balancer, scrapes, others = Proxy(cluster), *(itertools.cycle([plane.server, second]) for _ in range(2))
    balancer.hook = lambda request: Via(next(scrapes if request.path == "/metrics" else others))

    def restow(*arguments, kubeconfig=balancer.kubeconfig):
        if process.popen.poll() is None:
            cluster.patch(f"{LEASES}/second", {"spec": renewal()})
        result = cluster.restow(*arguments, "-o", "json", kubeconfig=kubeconfig)
        assert not {"hunter2", DATA["password"]} & set(re.findall(r"[\w=]+", result.stdout + result.stderr))
        return result

    def ask(**options):
        return restow("keys", "secrets", "cm", "--without", "old", **options)

    halfway = ask()
    assert (halfway.code, halfway.json["verdict"]) == (1, "in-use")
    assert reasons(halfway) == ["KeyInUse", "KeyStillWrites", "ServersDisagree"]
    assert (
        entry(halfway, "secrets")["keys"] == Counter(in_etcd("secrets").values()) == {"old": 6, "identity": 1}
    )
    assert entry(halfway, "configmaps")["keys"] == Counter(in_etcd("configmaps").values())
    assert list(entry(halfway, "configmaps")["providers"]) == ["secretbox"]

    encrypted.restart()
    admission = Admission(
        SimpleNamespace(cluster=cluster, group="", plural="secrets"), lambda secret: refuse("s03", secret)
    )
    through_second = Cluster(
        plane, plane.write_kubeconfig("second", {"token": plane.token}, {"server": second})
    )
    cluster.defer(through_second.clean_up)
    eventually(
        lambda: (
            through_second.request(
                "PUT", f"{SECRETS}/s03", cluster.get(f"{SECRETS}/s03"), dryRun="All"
            ).status_code
            >= 400
        )
    )
    cluster.call("POST", SECRETS, {"metadata": {"name": "busy"}, "data": DATA})
    writer = Cluster(plane, balancer.kubeconfig)
    cluster.defer(writer.clean_up)

    def write(number):
        writer.patch(f"{SECRETS}/busy", {"metadata": {"labels": {"round": str(number)}}})

    def named_old():
        return sorted(name for name, key in in_etcd("secrets").items() if key == "old")

    with at_work(write):
        before = ask()
        assert (before.code, reasons(before)) == (1, ["KeyInUse"])
        assert entry(before, "secrets")["objectsUnderKey"] == named_old()
        assert len(named_old()) == 6

        refused = restow("rewrite", "secrets", "configmaps")
        assert refused.code == 1
        assert [item["name"] for item in entry(refused, "secrets")["blockedObjects"]] == ["s03"]
        # Its reader moves the old key's counter all the while, and no other object may be blamed.
        with at_work(lambda _: cluster.get(f"{SECRETS}/s03")):
            one_left = ask()
        assert (one_left.code, one_left.json["verdict"]) == (1, "in-use")
        assert entry(one_left, "secrets")["objectsUnderKey"] == named_old() == ["default/s03"]
        assert entry(one_left, "configmaps")["underKey"] == 0

        admission.admit = lambda secret: None
        assert restow("rewrite", "secrets").code == 0
        after = ask()
        assert (after.code, after.json["verdict"]) == (0, "removable")
        assert {*in_etcd("secrets").values(), *in_etcd("configmaps").values()} == {"new"}

    assert reasons(ask(kubeconfig=plane.kubeconfig)) == ["ServersUnseen"]

    process.kill()
    cluster.call("DELETE", f"{LEASES}/second")
    encrypted.configure(**providers("new"))
    encrypted.restart()
    assert [item["data"] for item in cluster.get("/api/v1/secrets")["items"]] == [DATA] * 8
    assert len(cluster.get(CONFIG_MAPS)["items"]) == 6

    # Nothing has been written since the restart, so only a probe shows which key would be used.
    stored = dict(plane.etcd.items("/registry/secrets/"))
    quiet = restow("keys", "secrets", "--without", "identity", kubeconfig=plane.kubeconfig)
    assert (quiet.code, reasons(quiet)) == (1, ["WriteKeyUnknown"])
    assert restow(*advised(quiet), kubeconfig=plane.kubeconfig).code == 0
    assert dict(plane.etcd.items("/registry/secrets/")) == stored

    several = restow("keys", "secrets,ns,pods", kubeconfig=plane.kubeconfig)
    verdicts = {name: entry(several, name)["verdict"] for name in ("secrets", "namespaces", "pods")}
    assert verdicts == {"secrets": "encrypted", "namespaces": "unencrypted", "pods": "empty"}

    # What one object under a removed key does.
    WritableEtcd(plane.etcd.url).put([("/registry/secrets/default/s00", under_old_key)])
    eventually(lambda: cluster.request("GET", "/api/v1/secrets", timeoutSeconds=5).status_code == 500)
    lost = restow("keys", "secrets", kubeconfig=plane.kubeconfig)
    assert (lost.code, entry(lost, "secrets")["verdict"]) == (1, "unproven")
    assert "Put the key back" in lost.stdout
    WritableEtcd(plane.etcd.url).put([("/registry/secrets/default/s04", under_old_key)])
    for command in ("keys", "rewrite"):
        lost = restow(command, "secrets", kubeconfig=plane.kubeconfig)
        (problem,) = entry(lost, "secrets")["problems"]
        assert re.findall(r"default/\w+", problem["message"]) == ["default/s00", "default/s04"]


def test_a_key_cannot_go_while_it_holds_a_resource_that_was_not_named(site):
    encrypted, cluster = site.encrypted, site.cluster
    kind = cluster.kind({"v1": PLAIN})

    def use(*names):
        encrypted.configure(**providers(*names), **{kind.name: [provider("aescbc", *names)]})
        encrypted.restart()

    use("old", "new")
    eventually(lambda: kind.try_apply("v1", "one", {"size": 1}).ok)
    cluster.call("POST", SECRETS, {"metadata": {"name": "one"}, "data": DATA})
    use("new", "old")
    assert cluster.restow("rewrite", "secrets", "configmaps").code == 0

    held = cluster.restow("keys", "secrets", "--without", "old", "-o", "json")
    assert (held.code, held.json["verdict"]) == (1, "in-use")
    assert entry(held, kind.name)["objectsUnderKey"] == ["default/one"]
    assert cluster.restow("rewrite", kind.name).code == 0
    free = cluster.restow("keys", "secrets", "--without", "old")
    assert free.code == 0 and "namespaces" not in free.stdout
    use("new")
    assert eventually(lambda: kind.get("v1", "one"))["spec"] == {"size": 1}


def refuse(name, secret):
    if secret["metadata"]["name"] == name:
        raise ValueError(f"hunter2, or {secret['data']['password']}, is too short")
