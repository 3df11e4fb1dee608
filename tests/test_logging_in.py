"""What a kubeconfig comes to, with no server. `e2e/test_same_as_kubectl.py` holds that to kubectl."""

import json

import pytest

from restow.kube.client import connect
from restow.kube.errors import NoCluster
from restow.kube.login import Login, Target
from restow.report.wording import words
from restow.sandbox.processes import reserve_port
from tests.test_reaching_a_cluster import kubeconfig

SERVER = "https://127.0.0.1:1"  # a login sends no request


def plugin(**status):
    version = "client.authentication.k8s.io/v1"
    reply = json.dumps({"apiVersion": version, "status": status})
    return {"exec": {"apiVersion": version, "command": "echo", "args": [reply], "provideClusterInfo": True}}


@pytest.fixture
def logged_in(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBERC", "off")
    (tmp_path / "token").write_text("from-file\n")

    async def log_in(user=None, server=SERVER, text=None):
        file = kubeconfig(tmp_path, user, own=server)
        file.write_text(text or file.read_text())
        login = Login(Target(kubeconfig=str(file), may_prompt=False))
        await login.start()
        return login

    return log_in


@pytest.mark.parametrize(
    ("user", "authorization"),
    [
        ({"token": "inline", "tokenFile": "token"}, "Bearer from-file"),
        ({"token": "inline", "tokenFile": "missing"}, "Bearer inline"),
        ({"username": "me", "password": "you"}, "Basic bWU6eW91"),
        (plugin(token="fresh", expirationTimestamp="2099-01-01T00:00:00Z"), "Bearer fresh"),
    ],
)
async def test_a_credential_is_sent_only_over_tls(logged_in, user, authorization):
    login = await logged_in(user)
    assert (login.headers, login.expired) == ([("Authorization", authorization)], False)
    assert (await logged_in(user, "127.0.0.1:1")).headers == []


async def test_each_part_of_an_impersonation_is_a_header(logged_in):
    login = await logged_in({"as": "bob", "as-uid": "7", "as-groups": ["a"], "as-user-extra": {"a/b": ["x"]}})
    assert dict(login.headers) == {
        "Impersonate-User": "bob",
        "Impersonate-Uid": "7",
        "Impersonate-Group": "a",
        "Impersonate-Extra-a%2Fb": "x",
    }


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"text": "- hunter2"}, "config must be a mapping"),
        ({"text": "users: hunter2"}, "users must be a list"),
        ({"text": "users: [hunter2]"}, "users[0] must be a mapping"),
        ({"text": "users: [{name: [hunter2]}]"}, "users[0].name must be a string"),
        ({"text": "a: b\ntoken: [hunter2"}, "is not YAML at line"),
        ({"user": "hunter2"}, "users['me'].user must be a mapping"),
        ({"user": {"token": ["hunter2"]}}, "users['me'].user.token must be a string"),
        ({"user": {"as": "bob", "as-user-extra": {"a": "hunter2"}}}, "as-user-extra['a'] must be a list"),
        ({"user": {"token": "hunter2", "username": "me"}}, "has both token and username"),
        ({"user": {"token": "hunter2\nmore"}}, "holds a control character"),
        ({"user": {"tokenFile": "missing"}}, "No such file"),
        ({"user": {"client-certificate": "token"}}, "has no client-key"),
        ({"user": {"client-certificate": "token", "client-key": "token"}}, "not a pair"),
        (
            {"user": {"auth-provider": {"name": "oidc", "config": {"id-token": "hunter2"}}}},
            "no current id-token",
        ),
        ({"user": plugin(clientKeyData="hunter2")}, "neither a token nor a certificate"),
        ({"server": "https://me:hunter2@127.0.0.1:1"}, "with no user, password or query"),
    ],
)
async def test_a_refusal_names_the_cause_and_no_secret(logged_in, given, cause):
    with pytest.raises(NoCluster) as refusal:
        await logged_in(**given)
    assert cause in words(refusal.value) and "hunter2" not in words(refusal.value)


async def test_a_server_that_is_down_is_told_without_a_python_object(tmp_path):
    port = reserve_port()
    with pytest.raises(NoCluster) as refusal:
        async with connect(Target(kubeconfig=str(kubeconfig(tmp_path, own=f"https://127.0.0.1:{port}")))):
            pass
    assert f"Cannot connect to host 127.0.0.1:{port} [" in words(refusal.value)
