"""`restow rewrite` on built-in resources, on the stand-in."""

import itertools

import pytest

from restow.model.resources import Resource
from restow.report.migrate import rewrite_report
from restow.rewrite.rewriting import rewrite_resources
from tests.support.standin import Refusal, StandIn

_EVERY_UPDATE = {"operations": ["UPDATE"], "apiGroups": ["*"], "resources": ["*"]}


@pytest.fixture
def cluster():
    cluster = StandIn()
    cluster.built_in[Resource("apiregistration.k8s.io", "v1", "apiservices")] = "APIService"
    return cluster


def create(cluster, plural, *names):
    for name in names:
        body = {"metadata": {"name": name}, "data": {"password": "aHVudGVyMg=="}}
        cluster.create(f"/api/v1/namespaces/default/{plural}", body)


def admit(cluster, plural, function):
    configurations = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
    cluster.create(configurations, {"metadata": {"name": "all"}, "webhooks": [{"rules": [_EVERY_UPDATE]}]})
    cluster.admission[f"{plural}."] = function


def rewrite(cluster, plural):
    (entry,) = rewrite_report(cluster.run(rewrite_resources(cluster.job(), [plural]))).to_json()["resources"]
    return entry


def written(cluster):
    return sorted(request.path.rpartition("/")[2] for request in cluster.requests if request.is_write)


def test_secrets_take_one_patch_each_and_are_never_read(cluster):
    create(cluster, "secrets", "a", "b")

    entry = rewrite(cluster, "secrets")

    assert (entry["verdict"], entry["done"], written(cluster)) == ("rewritten", 2, ["a", "b"])
    asked = [request.headers["Accept"] for request in cluster.requests if "/secrets" in request.path]
    assert len(asked) == 3 and all("PartialObjectMetadata" in accept for accept in asked)


def test_what_admission_would_change_is_left_and_what_it_changes_unforeseen_is_named(cluster):
    def inject(obj):
        name = obj["metadata"]["name"]
        if name == "injected" or (name == "sly" and next(sly)):
            obj["data"]["sidecar"] = "x"

    sly = itertools.count()
    create(cluster, "configmaps", "fine", "injected", "sly")
    admit(cluster, "configmaps", inject)

    entry = rewrite(cluster, "configmaps")

    assert [(item["name"], item["paths"]) for item in entry["blockedObjects"]] == [
        ("injected", ["data.sidecar"])
    ]
    assert [warning["reason"] for warning in entry["warnings"]] == ["ChangedByAdmission"]
    assert written(cluster) == ["fine", "sly"]


def test_no_word_of_a_refusal_of_a_secret_is_repeated(cluster):
    def refuse(obj):
        raise ValueError("hunter2 is too weak")

    create(cluster, "secrets", "a")
    admit(cluster, "secrets", refuse)

    entry = rewrite(cluster, "secrets")

    assert 'admission webhook "guard.example.com" refuses it' in entry["blockedObjects"][0]["message"]
    assert "hunter2" not in str(entry)


def test_a_missing_right_names_the_verbs_that_the_resource_needs(cluster):
    create(cluster, "secrets", "a")
    forbidden = Refusal(403, 'secrets "a" is forbidden: User "me" cannot patch resource "secrets"')
    cluster.hook = lambda request: forbidden if request.is_write else None

    (problem,) = rewrite(cluster, "secrets")["problems"]

    assert (problem["reason"], problem["commands"]) == ("MissingPermission", [])
    assert "needs get, list, patch" in problem["message"]
