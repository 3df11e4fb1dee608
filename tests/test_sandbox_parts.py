"""The local control plane's own logic, with scripts in place of Kubernetes' programs."""

import base64
import json
import os
import sys
import tempfile
import urllib.error
from datetime import UTC, datetime

import pytest
from cryptography import x509

from restow.model.facts import BadInput
from restow.sandbox.authority import Authority
from restow.sandbox.binaries import SandboxError, control_plane_binaries
from restow.sandbox.controlplane import Sandboxes
from restow.sandbox.etcd import prefix_of
from tests.support.etcd import WritableEtcd
from tests.support.words import raises

# Answers every call with a revision, after it has noted its process id.
ETCD = """
import http.server, os, pathlib, sys

class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"header": {"revision": "1"}}')

pathlib.Path(__file__).with_name("pid").write_text(str(os.getpid()))
(url,) = [flag for flag in sys.argv if flag.startswith("--listen-client-urls=")]
http.server.HTTPServer(("127.0.0.1", int(url.rpartition(":")[2])), Handler).serve_forever()
"""
APISERVER = """
import sys
print("Kubernetes v1.37.1" if sys.argv[1:] == ["--version"] else "unknown flag")
"""


def test_an_api_server_that_does_not_start_is_named_and_leaves_nothing_behind(monkeypatch, tmp_path):
    for name, script in (("etcd", ETCD), ("kube-apiserver", APISERVER)):
        (tmp_path / name).write_text(f"#!{sys.executable}\n{script}")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    with raises(SandboxError, match="kube-apiserver did not start.*\nunknown flag"), Sandboxes() as sandboxes:
        sandboxes.like("v1.31.0")

    assert not list(tmp_path.glob("restow-*"))
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


def test_text_that_is_no_version_is_never_looked_up():
    with raises(BadInput, match="is not a Kubernetes version"):
        control_plane_binaries("1.34 ../other")


def test_an_issued_certificate_names_its_user_and_loopback_and_is_signed_by_the_authority(tmp_path):
    authority = Authority(tmp_path)
    pair = authority.issue("alice", group="system:masters", days=2)

    issued, own = (
        x509.load_pem_x509_certificate(each.certificate.read_bytes()) for each in (pair, authority)
    )

    issued.verify_directly_issued_by(own)
    assert [name.value for name in issued.subject] == ["alice", "system:masters"]
    hosts = issued.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert [str(host.value) for host in hosts] == ["localhost", "127.0.0.1"]
    assert (issued.not_valid_after_utc - datetime.now(UTC)).days == 1


class Gateway(WritableEtcd):
    """etcd's JSON gateway in memory. It has etcd's limit on a transaction, and passes on 70 keys at most."""

    def __init__(self):
        self.keys = {}

    def call(self, method, request):
        if method == "kv/txn":
            assert len(request["success"]) <= 128
            puts = [operation["request_put"] for operation in request["success"]]
            self.keys |= {base64.b64decode(put["key"]): put for put in puts}
            return {}
        first, end = base64.b64decode(request["key"]), base64.b64decode(request["range_end"])
        found = [put for key, put in sorted(self.keys.items()) if first <= key < end]
        if len(page := found[: request["limit"]]) > 70:
            raise urllib.error.HTTPError("", 429, "too large", {}, None)
        return {"kvs": page, "more": len(found) > len(page)}


def test_every_object_is_counted_once_however_small_the_pages_must_be():
    etcd = Gateway()
    for crd, count in (("widgets.example.com", 300), ("widgetsets.example.com", 5)):
        values = (
            json.dumps({"apiVersion": f"example.com/v{number % 3}"}).encode() for number in range(count)
        )
        etcd.put((f"{prefix_of(crd)}default/{number}", value) for number, value in enumerate(values))

    assert etcd.versions("widgets.example.com") == {"v0": 100, "v1": 100, "v2": 100}
