"""A kubeconfig may lead to something that is no cluster, or name a plugin that the user has forbidden."""

import http.server
import threading

import pytest
import yaml

from restow.kube.exec_plugin import allows
from restow.sandbox.processes import reserve_port
from tests.support.command import run_restow
from tests.support.corpus import ROOT


def kubeconfig(folder, user=None, **servers):
    config = {
        "current-context": next(iter(servers)),
        "clusters": [{"name": name, "cluster": {"server": url}} for name, url in servers.items()],
        "users": [{"name": "me", "user": user or {}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": "me"}} for name in servers],
    }
    (folder / "config").write_text(yaml.safe_dump(config))
    return folder / "config"


class Stranger(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        bodies = {"empty": b"{}", "list": b"[]", "page": b"<html>", "half": b'{"gitVersion": "v1.34.0"}'}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(bodies[self.path.split("/")[1]])

    def log_message(self, *_):
        pass


@pytest.mark.parametrize(
    "words", [["status"], ["check", "--all"], ["check", "-f", ROOT / "examples/quickstart/release-1.yaml"]]
)
def test_a_server_that_answers_anything_with_200_is_no_cluster(tmp_path, words):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Stranger) as server:
        threading.Thread(target=server.serve_forever).start()
        urls = {
            name: f"http://127.0.0.1:{server.server_port}/{name}"
            for name in ("empty", "list", "page", "half")
        }
        try:
            result = run_restow(
                *words, "--all-contexts", "-ojson", "--kubeconfig", kubeconfig(tmp_path, **urls)
            )
        finally:
            server.shutdown()

    assert result.code == 3
    for report in result.json["clusters"]:
        problems = [*report["problems"], *(item for crd in report["crds"] for item in crd["problems"])]
        assert {problem["reason"] for problem in problems} == {"NoCluster"}


@pytest.mark.parametrize(
    ("policy", "entries", "allowed"),
    [
        (None, None, True),
        ("AllowAll", None, True),
        ("DenyAll", None, False),
        ("denyall", None, False),
        (None, [{"name": "sh"}], False),
        ("Allowlist", None, False),
        ("Allowlist", "sh", False),
        ("Allowlist", [{"name": "env"}, "sh"], False),
        ("Allowlist", [{"name": "sh"}], True),
        ("Allowlist", [{"command": "sh"}], True),
        ("Allowlist", [{"command": "/elsewhere/sh"}], False),
    ],
)
def test_the_policy_on_plugins_is_read_as_kubectl_reads_it(policy, entries, allowed):
    assert allows({"credentialPluginPolicy": policy, "credentialPluginAllowlist": entries}, "sh") == allowed


@pytest.mark.parametrize(("variables", "runs"), [({}, False), ({"KUBERC": "off"}, True)])
def test_a_plugin_that_kuberc_denies_is_not_run(tmp_path, variables, runs):
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube/kuberc").write_text("kind: Preference\ncredentialPluginPolicy: DenyAll\n")
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "touch",
        "args": [f"{tmp_path}/ran"],
    }
    file = kubeconfig(tmp_path, {"exec": plugin}, own=f"https://127.0.0.1:{reserve_port()}")

    result = run_restow("status", "--kubeconfig", file, env={"HOME": str(tmp_path)} | variables)

    assert (result.code, (tmp_path / "ran").exists()) == (3, runs)
    assert ("does not allow the credential plugin touch" in result.stderr) != runs
