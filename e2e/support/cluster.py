"""One test's view of a control plane: through pykube, and straight into etcd."""

import json
import uuid

import pykube
from pykube.http import KubernetesHTTPAdapter
from urllib3 import Retry

from e2e.support.kinds import CRDS, Kind
from e2e.support.waiting import eventually
from restow.sandbox.etcd import prefix_of
from tests.support.command import RESTOW, run_restow
from tests.support.etcd import WritableEtcd
from tests.support.schemas import PLAIN

# A healthy API server turns a request away with Retry-After while it rebuilds a CRD's handler or cache.
# Such a request was not carried out, so it is sent again as client-go would. Nothing else is.
_WHEN_TOLD_TO = Retry(total=10, connect=0, read=False, other=0, allowed_methods=None, raise_on_status=False)


def client_for(kubeconfig):
    config = pykube.KubeConfig.from_file(str(kubeconfig))
    client = pykube.HTTPClient(config, http_adapter=KubernetesHTTPAdapter(config, max_retries=_WHEN_TOLD_TO))
    client.session.trust_env = False
    return client


class Cluster:
    def __init__(self, plane, kubeconfig=None):
        self.plane = plane
        self.etcd = WritableEtcd(plane.etcd.url)
        self.kubectl = plane.kubectl
        self.kubeconfig = kubeconfig or plane.kubeconfig
        self._client = client_for(self.kubeconfig)
        self._undo = []

    def request(self, method, path, body=None, *, content_type="application/json", **params):
        """The response, whatever its status."""
        return self._client.session.request(
            method,
            self._client.url + path,
            data=None if body is None else json.dumps(body),
            headers={"Content-Type": content_type},
            params=params,
            timeout=90,
        )

    def call(self, *arguments, **options):
        response = self.request(*arguments, **options)
        assert response.ok, response.text
        return response.json()

    def get(self, path, **params):
        return self.call("GET", path, **params)

    def patch(self, path, body, **params):
        kind = "json" if isinstance(body, list) else "merge"
        return self.call("PATCH", path, body, content_type=f"application/{kind}-patch+json", **params)

    def try_apply(self, path, body, manager, **params):
        content_type = "application/apply-patch+yaml"
        return self.request("PATCH", path, body, content_type=content_type, fieldManager=manager, **params)

    def create(self, collection, body):
        """An object that is deleted when the test ends."""
        created = self.call("POST", collection, body)
        self.defer(lambda: self.request("DELETE", f"{collection}/{created['metadata']['name']}"))
        return created

    def namespace(self, name):
        response = self.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        assert response.status_code in (201, 409), response.text
        return name

    def kind(
        self, versions=None, *, scope="Namespaced", status=True, conversion=None, metadata=None, upgrade=True
    ):
        """A new Widget CRD in a group of its own. `versions` maps names to schemas.

        The first is stored, and the others come with an upgrade. `upgrade=False` stops before that.
        """
        versions = versions or {"v1alpha1": PLAIN, "v1": PLAIN}
        group = f"t{uuid.uuid4().hex[:8]}.example.com"
        spec = {
            "group": group,
            "scope": scope,
            "names": {"plural": "widgets", "singular": "widget", "kind": "Widget", "shortNames": ["wd"]},
            "versions": [
                {"name": name, "served": True, "storage": index == 0, "schema": {"openAPIV3Schema": schema}}
                | ({"subresources": {"status": {}}} if status else {})
                for index, (name, schema) in enumerate(versions.items())
            ],
        } | ({"conversion": conversion} if conversion else {})
        manifest = {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"widgets.{group}"} | (metadata or {}),
            "spec": spec,
        }
        kind = Kind(self, manifest)
        self.defer(lambda: self.remove_crd(kind.name))
        first = manifest | {"spec": spec | {"versions": spec["versions"][:1]}}
        response = self.try_apply(kind.crd_path, first, "installer")
        assert response.ok, response.text
        if upgrade:
            kind.install(manifest)
        return kind

    def install(self, manifest):
        kind = Kind(self, manifest)
        self.defer(lambda: self.remove_crd(kind.name))
        kind.install(manifest)
        return kind

    def remove_crd(self, name):
        """Also works when the CRD's objects cannot be read, which would hold its finalizer for ever."""
        self.etcd.delete(prefix_of(name))
        path = f"{CRDS}/{name}"
        self.request("DELETE", path)

        def gone():
            body, content_type = {"metadata": {"finalizers": None}}, "application/merge-patch+json"
            return self.request("PATCH", path, body, content_type=content_type).status_code == 404

        eventually(gone)

    def restow(self, *arguments, kubeconfig=None, stdin=""):
        return run_restow(*arguments, env={"KUBECONFIG": str(kubeconfig or self.kubeconfig)}, stdin=stdin)

    def migrate(self, kind, *arguments, **options):
        """`Kind.flip` has already waited for the flip to take effect."""
        return self.restow("migrate", kind.name, "--settle=0s", "-o", "json", *arguments, **options)

    def spawn_restow(self, *arguments, kubeconfig=None):
        """In the background, until the test ends. Both of its streams go to `.log`."""
        env = {"KUBECONFIG": str(kubeconfig or self.kubeconfig)}
        return self.adopt(self.plane.spawn(f"restow-{uuid.uuid4().hex[:8]}", [*RESTOW, *arguments], env))

    def adopt(self, process):
        self.defer(lambda: print(process.log.read_text()[-6000:]))
        self.defer(process.kill)
        return process

    def defer(self, undo):
        self._undo.append(undo)

    def clean_up(self):
        while self._undo:
            self._undo.pop()()
        self._client.session.close()
