"""CRDs and other resources are found by the names that kubectl takes."""

import pytest

from restow.kube.crds import resolve_names
from restow.kube.discovery import served_resources
from restow.kube.stored_resources import choose_resources
from restow.model.facts import BadInput
from restow.model.resources import Resource
from restow.report.wording import words
from tests.support.standin import Refusal, StandIn


@pytest.fixture
def cluster():
    cluster = StandIn()
    cluster.built_in[Resource("apiregistration.k8s.io", "v1", "apiservices")] = "APIService"
    return cluster


def test_each_spelling_names_the_crd_until_another_shares_it(cluster):
    kind = cluster.kind()
    for name in (kind.name, "Widget", "widgets", f"widget.v1.{kind.group}", "*.example.com"):
        assert cluster.run(resolve_names(cluster.api(), [name, name])) == [kind.name]

    cluster.kind()
    for name, cause in (("widgets", "could mean"), ("gadgets", "no CRD named"), ("gadget*", "matches")):
        with pytest.raises(BadInput) as refusal:
            cluster.run(resolve_names(cluster.api(), [name]))
        assert cause in words(refusal.value)


def test_a_resource_comes_in_its_storage_version_and_not_the_preferred_one(cluster):
    kind = cluster.kind()

    choice = cluster.run(choose_resources(cluster.api(), ["secret,*.example.com"]))

    assert [item.resource for item in choice.chosen] == [
        Resource("", "v1", "secrets"),
        Resource(kind.group, "v1alpha1", "widgets"),
    ]
    with pytest.raises(BadInput):
        cluster.run(choose_resources(cluster.api(), ["gadgets"]))


@pytest.mark.parametrize(
    "refusal", [Refusal(503, "down"), Refusal(403, 'forbidden: User "me" cannot get path "/apis"')]
)
def test_a_group_that_does_not_answer_is_named_and_not_taken_for_empty(cluster, refusal):
    kind = cluster.kind()
    cluster.hook = lambda request: refusal if request.path.startswith(f"/apis/{kind.group}/") else None
    versions = [f"{kind.group}/v1", f"{kind.group}/v1alpha1"]

    assert cluster.run(served_resources(cluster.api()))[1] == versions
    assert cluster.run(choose_resources(cluster.api(), [])).unseen == [kind.name, *versions]
