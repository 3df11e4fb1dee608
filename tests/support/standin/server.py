"""Routing, lists, discovery and metrics, over an etcd that is a dictionary."""

import json
from collections import Counter
from urllib.parse import unquote

from restow.model.crd import Crd, storage_hash
from restow.model.durations import format_time
from restow.model.resources import CRDS, LEASES, Resource
from restow.model.values import encode
from restow.model.versions import ranked
from tests.support.standin.clock import Clock
from tests.support.standin.handlers import Handler
from tests.support.standin.wire import Refusal, Reply

_ADMISSION = "admissionregistration.k8s.io"
BUILT_IN = {
    CRDS: "CustomResourceDefinition",
    Resource("", "v1", "namespaces"): "Namespace",
    Resource("", "v1", "configmaps"): "ConfigMap",
    Resource("", "v1", "secrets"): "Secret",
    Resource("", "v1", "events"): "Event",
    LEASES: "Lease",
    Resource(_ADMISSION, "v1", "mutatingwebhookconfigurations"): "MutatingWebhookConfiguration",
    Resource(_ADMISSION, "v1", "validatingwebhookconfigurations"): "ValidatingWebhookConfiguration",
    Resource(_ADMISSION, "v1", "validatingadmissionpolicies"): "ValidatingAdmissionPolicy",
    Resource(_ADMISSION, "v1", "validatingadmissionpolicybindings"): "ValidatingAdmissionPolicyBinding",
}
CRD_KEY = f"{CRDS.plural}.{CRDS.group}"
_VERBS = ["create", "delete", "get", "list", "patch", "update", "watch"]


class NoRoute(Exception):
    pass


class Server:
    def __init__(self):
        self.clock = Clock()
        self.etcd = {}  # by plural.group, then by (namespace, name); the objects are never edited in place
        self.revision = 1
        self.history = []  # (revision, plural.group, key, before, after)
        self.observers = []  # each is called with every new item of the history
        self.answering = None  # the request that observers are told of
        self.crds = {}
        self.built_in = dict(BUILT_IN)
        self.webhooks = {}  # by URL
        self.admission = {}  # by plural.group: edits an object, or raises ValueError. No API lists it.
        self.full = False  # etcd is out of space
        self.keeps_untrackable_managers = False  # as Kubernetes 1.37, where earlier ones erase them
        self.calls = Counter()  # by Resource
        self.watches = Counter({CRDS: 1})  # every API server watches CRDs itself
        self._started = self.clock.now() - 3600
        self._snapshots = {}

    def commit(self, name, key, obj):
        """Straight into etcd. None deletes."""
        self.revision += 1
        objects = self.etcd.setdefault(name, {})
        before = objects.pop(key, None)
        if obj:
            obj = objects[key] = obj | {"metadata": obj["metadata"] | {"resourceVersion": str(self.revision)}}
        if name == CRD_KEY and obj:
            self.crds[key[1]] = Crd(obj)
        elif name == CRD_KEY:
            del self.crds[key[1]]
            self.etcd.get(key[1], {}).clear()
        self.history.append(change := (self.revision, name, key, before, obj))
        for observe in list(self.observers):
            observe(*change)
        return obj

    def compact(self):
        """Every continue token expires."""
        self._snapshots.clear()

    def begin(self, request):
        """A function that gives the Reply. However late it is called, it sees the CRD as it is now."""
        try:
            work = self._route(request)
        except NoRoute:
            return lambda: Reply(404, b"404 page not found\n")

        def answer():
            self.answering = request
            try:
                result = work()
            except Refusal as refusal:
                return Reply(refusal.code, encode(refusal.status))
            finally:
                self.answering = None
            return Reply(200, result if isinstance(result, bytes) else encode(result))

        return answer

    def locate(self, path):
        """The handler, and the namespace, name and subresource."""
        group, version, *rest = _parts(path)
        namespace = ""
        if len(rest) > 2 and rest[0] == "namespaces":
            _, namespace, *rest = rest
        plural, name, subresource = [*rest, None, None][:3]
        resource, crd = Resource(group, version, plural), self.crds.get(f"{plural}.{group}")
        if not (version in crd.served if crd else resource in self.built_in):
            raise NoRoute
        handler = Handler(self, resource, crd.kind if crd else self.built_in[resource], crd)
        return handler, namespace, name, subresource

    def _route(self, request):
        if request.path == "/version":
            return lambda: {"major": "1", "minor": "34", "gitVersion": "v1.34.0"}
        if request.path == "/metrics":
            return self._metrics
        if not request.path.startswith("/api"):
            raise NoRoute
        if len(parts := _parts(request.path)) < 3:
            document = self._discovery(*parts)
            return lambda: document
        handler, namespace, name, subresource = self.locate(request.path)
        self.calls[handler.resource] += 1
        if request.method == "GET" and not name:
            return lambda: self._list(request, handler, namespace)
        key = namespace, name or request.body["metadata"]["name"]

        def work():
            if subresource and not handler.has_status:
                handler.read(("no", "such subresource"))
            if request.method in ("GET", "DELETE"):
                obj = handler.read(key)
                if request.method == "DELETE":
                    self.commit(handler.name, key, None)
                return as_asked(request, obj)
            return as_asked(request, handler.write(request, key, subresource))

        return work

    def _list(self, request, handler, namespace):
        if handler.resource == LEASES:
            handler.objects["kube-system", "apiserver"] = self._own_lease()
        token = request.query.get("continue")
        revision, last = json.loads(token) if token else (self.revision, [])
        if not token:
            self._snapshots[handler.name, revision] = sorted(handler.objects.items())
        elif (handler.name, revision) not in self._snapshots:
            self._snapshots[handler.name, self.revision] = sorted(handler.objects.items())
            onwards = {"continue": json.dumps([self.revision, last])}
            raise Refusal(410, "the continue parameter is too old", reason="Expired", metadata=onwards)
        found = [
            (key, obj)
            for key, obj in self._snapshots[handler.name, revision]
            if key > tuple(last) and namespace in ("", key[0]) and selected(request, obj)
        ]
        page = found[: int(request.query.get("limit", 0)) or None]
        metadata = {"resourceVersion": str(revision)}
        if left := len(found) - len(page):
            metadata |= {"continue": json.dumps([revision, page[-1][0]]), "remainingItemCount": left}
        items = [as_asked(request, handler.shown(obj)) for _, obj in page]
        return {"kind": "List", "metadata": metadata, "items": items}

    def _own_lease(self):
        labels = {"apiserver.kubernetes.io/identity": "kube-apiserver"}
        metadata = {"namespace": "kube-system", "name": "apiserver", "labels": labels}
        return {"metadata": metadata, "spec": {"renewTime": format_time(self.clock.now() // 10 * 10)}}

    def _discovery(self, group=None, version=None):
        served = [(resource, kind, resource.version, None) for resource, kind in self.built_in.items()] + [
            (crd.resource(name), crd.kind, crd.storage, crd)
            for crd in self.crds.values()
            for name in crd.served
        ]
        if group is None:
            return {
                "kind": "APIGroupList",
                "groups": [self._discovery(name) for name in sorted({r.group for r, *_ in served} - {""})],
            }
        served = [item for item in served if item[0].group == group and version in (None, item[0].version)]
        if not served:
            raise NoRoute
        if version is None:
            names = ranked(list({resource.version for resource, *_ in served}))
            versions = [{"groupVersion": f"{group}/{name}", "version": name} for name in names]
            return {"kind": "APIGroup", "name": group, "versions": versions, "preferredVersion": versions[0]}
        return {
            "groupVersion": served[0][0].api_version,
            "kind": "APIResourceList",
            "resources": [
                {"name": resource.plural, "singularName": kind.lower(), "kind": kind, "verbs": _VERBS}
                | {"namespaced": crd.namespaced if crd else resource.group in ("", "coordination.k8s.io")}
                | {"storageVersionHash": storage_hash(group, storage, kind)}
                for resource, kind, storage, crd in served
            ],
        }

    def _metrics(self):
        series = {"apiserver_request_total": self.calls, "apiserver_longrunning_requests": self.watches}
        lines = [f"process_start_time_seconds {self._started}\n"] + [
            f'{name}{{group="{item.group}",resource="{item.plural}",version="{item.version}"}} {count}\n'
            for name, counts in series.items()
            for item, count in counts.items()
        ]
        return "".join(lines).encode()


def _parts(path):
    root, *rest = map(unquote, path.strip("/").split("/"))
    return ["", *rest] if root == "api" else rest


def selected(request, obj):
    """By `key` or `key=value` among the labels, and by name."""
    labels, name = obj["metadata"].get("labels", {}), obj["metadata"]["name"]
    terms = [term.partition("=") for term in request.query.get("labelSelector", "").split(",") if term]
    return request.query.get("fieldSelector") in (None, f"metadata.name={name}") and all(
        key in labels and (not equals or labels[key] == value) for key, equals, value in terms
    )


def as_asked(request, obj):
    if "as=PartialObjectMetadata" in request.headers.get("Accept", ""):
        return {"kind": "PartialObjectMetadata", "apiVersion": "meta.k8s.io/v1", "metadata": obj["metadata"]}
    return obj
