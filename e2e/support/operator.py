"""The operator and its Migrations, as a test sees them."""

import uuid

import requests
from prometheus_client.parser import text_string_to_metric_families

from e2e.support.cluster import Cluster
from e2e.support.proxy import Proxy
from e2e.support.waiting import eventually
from restow.sandbox.installation import account_token, start_operator

MIGRATIONS = "/apis/restow.dev/v1alpha1/migrations"
LEASE = "/apis/coordination.k8s.io/v1/namespaces/restow-system/leases/restow"


class Migration:
    def __init__(self, cluster, name):
        self.cluster = cluster
        self.name = name
        self.path = f"{MIGRATIONS}/{name}"

    def get(self):
        return self.cluster.get(self.path)

    @property
    def status(self):
        return self.get()["status"]

    def edit(self, **spec):
        self.cluster.patch(self.path, {"spec": spec})

    def reaches(self, phase, reason=None):
        """Its status, once that describes the present spec and is in this phase."""

        def probe():
            raw = self.get()
            status = raw["status"]
            assert status["observedGeneration"] == raw["metadata"]["generation"], status
            assert (status["phase"], status["reason"]) == (phase, reason or status["reason"]), status
            return status

        return eventually(probe)

    def conditions(self):
        return {item["type"] for item in self.status["conditions"] if item["status"] == "True"}

    def events(self):
        selector = f"involvedObject.uid={self.get()['metadata']['uid']}"
        items = self.cluster.get("/api/v1/namespaces/default/events", fieldSelector=selector)["items"]
        return [item["reason"] for item in sorted(items, key=lambda e: int(e["metadata"]["resourceVersion"]))]


class Operated(Cluster):
    def __init__(self, plane):
        super().__init__(plane)
        self.defer(lambda: self.request("DELETE", MIGRATIONS))
        self.defer(self.forget_lease)

    def operator(self, *arguments, **options):
        """It ends with the test. `Kind.flip` waits for the flip to take effect, so it settles briefly."""
        pod = start_operator(self.plane, "--settle=1s", *arguments, **options)
        self.adopt(pod.process)
        eventually(lambda: "Waiting for the Lease" in pod.process.log.read_text())
        return pod

    def operator_proxy(self):
        return Proxy(self, account_token(self.plane))

    def try_migration(self, **spec):
        head = {"apiVersion": "restow.dev/v1alpha1", "kind": "Migration"}
        body = head | {"metadata": {"name": f"m-{uuid.uuid4().hex[:8]}"}, "spec": spec}
        return self.request("POST", MIGRATIONS, body, fieldValidation="Strict")

    def migration(self, kind, **spec):
        response = self.try_migration(crd=getattr(kind, "name", kind), **spec)
        assert response.ok, response.text
        return Migration(self, response.json()["metadata"]["name"])

    def migrations_of(self, kind):
        return [
            item["metadata"]["name"]
            for item in self.get(MIGRATIONS)["items"]
            if item["spec"]["crd"] == kind.name
        ]

    def automatic(self, kind, suffix="v1"):
        name = f"{kind.name}-{suffix}"
        eventually(lambda: name in self.migrations_of(kind))
        return Migration(self, name)

    def forget_lease(self):
        """Saves the wait for a killed operator's Lease to lapse."""
        self.request("DELETE", LEASE)

    def leader(self):
        return self.request("GET", LEASE).json().get("spec", {}).get("holderIdentity")


def fetch(url):
    with requests.Session() as session:
        session.trust_env = False
        try:
            return session.get(url, timeout=30)
        except requests.ConnectionError as error:
            raise AssertionError(f"nothing answers at {url}") from error


def metrics(pod, name, **labels):
    """The values of the samples that have this name and these labels."""
    return [
        sample.value
        for family in text_string_to_metric_families(fetch(pod.metrics_url).text)
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    ]
