"""The webhook's catalog and the round-trip test, beside an API server in memory."""

import asyncio
import functools

import pytest

from restow.authoring.roundtrip.tester import Plan
from restow.authoring.roundtrip.trips import Tolerance
from restow.authoring.webhook.catalog import Catalog
from restow.model.crd import Crd
from restow.report.roundtrip import roundtrip_report
from restow.report.wording import words
from restow.rules.syntax import RULES_ANNOTATION
from tests.support.schemas import INTEGER, STRING, fields, with_spec
from tests.support.standin import StandIn

VERSIONS = {"v1alpha1": with_spec(size=INTEGER, note=STRING), "v1": with_spec(replicas=INTEGER)}
RENAME = "{hub: v1, versions: {v1alpha1: [rename: {from: spec.size, to: spec.replicas}]}}"
ANNOTATED = {"annotations": {RULES_ANNOTATION: RENAME}}


@pytest.fixture
def cluster():
    return StandIn()


def followed(cluster, change):
    """Returns a catalog that has started on the cluster, and has seen what `change` does to it."""
    catalog, api = Catalog({}), cluster.api()

    async def follow():
        crds, revision = await catalog.wanted(api)
        catalog.start(crds)
        following = asyncio.create_task(catalog.follow(api, revision))
        await asyncio.sleep(1)
        change()
        await asyncio.sleep(1)
        assert not following.done()
        following.cancel()

    cluster.run(follow())
    return catalog


def in_v1(catalog, kind):
    obj = {"apiVersion": f"{kind.group}/v1alpha1", "kind": "Widget", "spec": {"size": 2}}
    return catalog.conversions[kind.group, "Widget"].convert(obj, f"{kind.group}/v1", [])["spec"]


def test_the_catalog_takes_each_annotated_crd_however_late_it_comes(cluster):
    kinds = [cluster.kind(VERSIONS, metadata=ANNOTATED if number in (0, 19) else {}) for number in range(20)]

    catalog = followed(cluster, lambda: kinds.append(cluster.kind(VERSIONS, metadata=ANNOTATED)))

    assert len(catalog.conversions) == 3
    assert [in_v1(catalog, kinds[number]) for number in (0, 19, 20)] == [{"replicas": 2}] * 3


def test_a_crd_with_too_deep_a_schema_does_not_stop_the_webhook(cluster):
    deep = functools.reduce(lambda inner, _: fields(a=inner), range(70), STRING)
    kind, versions = cluster.kind(VERSIONS, metadata=ANNOTATED), VERSIONS | {"v1": with_spec(a=deep)}
    cluster.kind(versions, metadata=ANNOTATED)

    catalog = followed(cluster, lambda: cluster.kind(versions, metadata=ANNOTATED))

    assert in_v1(catalog, kind) == {"replicas": 2}
    faults = [words(error) for errors in catalog.errors.values() for error in errors]
    assert ["nested too deeply for rules" in fault for fault in faults] == [True, True]


def live_report(cluster, kind, *, annotated=False):
    unused = dict.fromkeys(("url", "ca_file", "tls_server_name"))
    plan = Plan(rules={}, tolerance=Tolerance(), annotated=annotated, live=True, count=1, seed=0, **unused)
    results = cluster.run(plan.test([Crd(kind.crd())], cluster.job()))
    return roundtrip_report(results, None).to_json()["crds"][0]


def test_live_objects_are_named_without_their_values_and_only_read(cluster):
    kind = cluster.kind(VERSIONS, metadata=ANNOTATED)
    kind.seed(
        "v1alpha1", {f"w{number:02}": {"size": number} for number in range(60)} | {"x": {"note": "secret"}}
    )

    plain, by_rules = live_report(cluster, kind), live_report(cluster, kind, annotated=True)

    assert [(found["path"], found["count"], found["objects"]) for found in plain["findings"]] == [
        ("spec.note", 1, ["default/x"]),
        ("spec.size", 60, [f"default/w0{number}" for number in range(5)]),
    ]
    assert [warning["reason"] for warning in plain["warnings"]] == ["RulesNotInUse"]
    assert (by_rules["verdict"], by_rules["versions"]) == ("safe", {"v1alpha1": {"objects": 61}})
    assert "secret" not in str([plain, by_rules])
    assert {request.method for request in cluster.requests} == {"GET"}


def test_a_live_object_that_is_too_deep_to_keep_is_refused_as_the_webhook_would(cluster):
    open_note = {"x-kubernetes-preserve-unknown-fields": True}
    kind = cluster.kind(VERSIONS | {"v1alpha1": with_spec(size=INTEGER, note=open_note)}, metadata=ANNOTATED)
    kind.seed(
        "v1alpha1", {"deep": {"note": functools.reduce(lambda inner, _: [inner], range(260), 1)}, "flat": {}}
    )

    (finding,) = live_report(cluster, kind, annotated=True)["findings"]

    assert (finding["kind"], finding["objects"]) == ("refused", ["default/deep"])


def test_a_cluster_with_no_objects_is_said_to_have_none(cluster):
    report = live_report(cluster, cluster.kind(VERSIONS))

    assert [warning["reason"] for warning in report["warnings"]] == ["NoObjects"]
