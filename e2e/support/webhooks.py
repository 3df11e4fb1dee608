"""Conversion and admission webhooks on loopback, whose behaviour a test can change."""

import base64
import copy
import json
import ssl
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from e2e.support.waiting import eventually
from restow.sandbox.processes import reserve_port


class Webhook:
    """Serves `answer(request)` until the test ends."""

    def __init__(self, cluster, *, days=365):
        self.cluster = cluster
        self.port = reserve_port()
        self.url = f"https://127.0.0.1:{self.port}/hook"
        self.calls = 0
        self.turns_away = lambda path: False
        self.answers = threading.Event()  # while it is clear, requests hang
        self.answers.set()
        pair = cluster.plane.authority.issue(f"webhook-{self.port}", days=days)
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(pair.certificate, pair.key)
        self._server = None
        self.start()
        cluster.defer(self.stop)
        cluster.defer(self.answers.set)

    @property
    def client_config(self):
        bundle = base64.b64encode(self.cluster.plane.authority.certificate.read_bytes()).decode()
        return {"url": self.url, "caBundle": bundle}

    def start(self):
        webhook = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                webhook.answers.wait()
                # A connection that was kept alive outlives its server.
                if self.server is not webhook._server or webhook.turns_away(self.path):
                    self.close_connection = True
                    return
                webhook.calls += 1
                request = review.pop("request")
                body = json.dumps(review | {"response": {"uid": request["uid"]} | webhook.answer(request)})
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body.encode())

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

            def handle_error(self, *_):
                pass  # the API server drops connections freely

        self._server = server = Server(("127.0.0.1", self.port), Handler)
        server.socket = self._tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()

    def stop(self):
        server, self._server = self._server, None
        if server:
            server.shutdown()
            server.server_close()


class Converter(Webhook):
    """`convert(obj, source, target)` edits an object in place, or raises ValueError to fail."""

    def __init__(self, cluster, convert=lambda obj, source, target: None, **options):
        self.convert = convert
        super().__init__(cluster, **options)

    @property
    def conversion(self):
        webhook = {"conversionReviewVersions": ["v1"], "clientConfig": self.client_config}
        return {"strategy": "Webhook", "webhook": webhook}

    def answer(self, request):
        wanted = request["desiredAPIVersion"]
        try:
            for obj in request["objects"]:
                self.convert(obj, obj["apiVersion"].partition("/")[2], wanted.partition("/")[2])
                obj["apiVersion"] = wanted
        except ValueError as error:
            return {"result": {"status": "Failure", "message": str(error)}}
        return {"result": {"status": "Success"}, "convertedObjects": request["objects"]}


def rename_size(obj, source, target):
    """spec.size is called spec.replicas in v1."""
    old, new = ("size", "replicas") if target == "v1" else ("replicas", "size")
    if old in obj.get("spec", {}):
        obj["spec"][new] = obj["spec"].pop(old)


class Admission(Webhook):
    """`admit(obj)` may edit the spec in place, or raise ValueError to deny."""

    def __init__(
        self, kind, admit, *, mutating=False, operations=("UPDATE",), subresources=("",), timeout=30
    ):
        self.admit = admit
        super().__init__(kind.cluster)
        rule = {
            "apiGroups": [kind.group],
            "apiVersions": ["*"],
            "resources": [kind.plural + suffix for suffix in subresources],
            "operations": list(operations),
        }
        canary = rule | {"apiGroups": [""], "resources": ["configmaps"], "operations": ["CREATE"]}
        hook = {
            "name": "guard.example.com",
            "clientConfig": self.client_config,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": timeout,
            "rules": [rule],
        }
        name = f"guard-{uuid.uuid4().hex[:8]}"
        probe = hook | {
            "name": "canary.example.com",
            "rules": [canary],
            "objectSelector": {"matchLabels": {name: ""}},
        }
        flavour = "mutating" if mutating else "validating"
        collection = f"/apis/admissionregistration.k8s.io/v1/{flavour}webhookconfigurations"
        self.path = f"{collection}/{name}"
        self.cluster.create(collection, {"metadata": {"name": name}, "webhooks": [hook, probe]})

        def in_force():
            body = {"metadata": {"name": name, "labels": {name: ""}}}
            self.cluster.request("POST", "/api/v1/namespaces/default/configmaps", body, dryRun="All")
            return self.calls

        eventually(in_force)

    def answer(self, request):
        if request["kind"]["kind"] == "ConfigMap":
            return {"allowed": True}
        obj = copy.deepcopy(request["object"])
        try:
            self.admit(obj)
        except ValueError as error:
            return {"allowed": False, "status": {"message": str(error)}}
        if obj == request["object"]:
            return {"allowed": True}
        patch = json.dumps([{"op": "add", "path": "/spec", "value": obj["spec"]}])
        return {"allowed": True, "patchType": "JSONPatch", "patch": base64.b64encode(patch.encode()).decode()}
