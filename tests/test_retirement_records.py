"""The records that the retirement checks rest on: Leases, relabelled entries and webhook rules."""

import asyncio
import itertools
import random

import pytest

from restow.kube.apiservers import Roll
from restow.model.crd import Crd
from restow.model.former_labels import Census, former_labels, noted, origins, with_former_labels
from restow.retire.checks.configuration import depends_on, setting_of
from restow.retire.search import Shared


def test_a_server_is_dropped_only_when_its_lease_was_seen_to_stand_still():
    def counts(*readings):
        roll = Roll()
        return [(seen.servers, seen.doubtful) for seen in (roll.call(*reading) for reading in readings)]

    start = {"a": 1000, "b": 500}, 0
    assert counts(start, ({"a": 1030, "b": 500}, 30), ({"a": 1060, "b": 500}, 60)) == [(2, 1), (2, 1), (1, 0)]
    assert counts(start, ({"a": 1060, "b": 560}, 60)) == [(2, 1), (2, 0)]


async def test_a_search_is_shared_and_never_given_twice_to_one_asker():
    runs = []

    async def read():
        runs.append(None)
        return len(runs)

    shared, unshared = Shared(read, 60), Shared(read, 0)
    assert await asyncio.gather(*map(shared.get, "abc")) == [1, 1, 1]
    assert [await shared.get(asker) for asker in "dab"] == [1, 2, 2]
    assert [await unshared.get(asker) for asker in "ab"] == [3, 4]


def crd(*entries):
    versions = [{"name": name, "storage": name == "v1"} for name in ("v1alpha1", "v1beta1", "v1", "v2")]
    spec = {"group": "g", "scope": "Namespaced", "names": {"kind": "W", "plural": "ws"}, "versions": versions}
    metadata = {"name": "ws.g", "uid": "1", "managedFields": list(entries)}
    return Crd(
        {"apiVersion": "a/v1", "metadata": metadata, "spec": spec, "status": {"storedVersions": ["v1"]}}
    )


def test_a_relabelled_entry_keeps_its_origin_until_it_is_written_again():
    def entry(version, manager="flux", time="2025-01-01T00:00:00Z"):
        return {"manager": manager, "apiVersion": f"g/{version}", "time": time}

    formers = noted({}, [entry("v1alpha1")], "v1", 0)
    formers = former_labels(crd(*with_former_labels(crd(), noted(formers, [entry("v1")], "v2", 0))))

    assert origins(entry("v1"), formers) == origins(entry("v2"), formers) == ["v1alpha1"]
    assert origins(entry("v1beta1"), formers) == ["v1beta1"]
    assert origins(entry("v1", "helm"), formers) == ["v1"]
    assert origins(entry("v1", time="2025-01-02T00:00:00Z"), formers) == ["v1"]
    many = noted({}, [entry("v1alpha1", f"job-{number}") for number in range(99)], "v1", 0)
    assert len(many["v1alpha1"].managers) < 25
    assert origins(entry("v1", "job-98"), many) == ["v1alpha1"]


@pytest.mark.parametrize("seed", range(20))
def test_each_object_keeps_its_own_origin_through_two_relabellings(seed):
    rng, versions, formers = random.Random(seed), ["v1alpha1", "v1beta1", "v1"], {}
    truth = {f"uid-{number}": (rng.choice("ab"), rng.choice(versions)) for number in range(40)}
    entries = {
        uid: {
            "manager": manager,
            "apiVersion": f"g/{version}",
            "time": f"2025-01-0{rng.randint(1, 3)}T00:00:00Z",
        }
        for uid, (manager, version) in truth.items()
    }
    for leaving, label in itertools.pairwise(versions):
        census = Census(formers, {leaving}, label)
        for uid, entry in entries.items():
            census.observe({"uid": uid, "managedFields": [entry]})
            entry["apiVersion"] = entry["apiVersion"].replace(leaving, label)
        formers = former_labels(crd(*with_former_labels(crd(), census.record)))
        assert {uid: origins(entry, formers, uid) for uid, entry in entries.items()} == {
            uid: [version] for uid, (_, version) in truth.items()
        }


def test_two_versions_that_are_relabelled_at_once_are_kept_apart():
    entries = {
        version: {"manager": "flux", "apiVersion": f"g/{version}", "time": "2025-01-01T00:00:00Z"}
        for version in ("v1alpha1", "v1beta1", "v1")
    }
    formers = {}
    for leaving in ("v1beta1", "v1alpha1"):  # the second census comes before any entry is written
        census = Census(formers, {leaving}, "v1")
        for uid, entry in entries.items():
            census.observe({"uid": uid, "managedFields": [entry]})
        formers = census.record

    assert {uid: origins(entries["v1"], formers, uid) for uid in entries} == {uid: [uid] for uid in entries}


def test_a_record_that_reaches_later_differs_in_more_than_its_time():
    """The API server takes a write that changes only the times of managedFields for no change."""

    def record(time):
        formers = noted({}, [{"manager": "flux", "apiVersion": "g/v1beta1", "time": time}], "v1", 0)
        return [entry | {"time": None} for entry in with_former_labels(crd(), formers)]

    assert record("2025-01-01T00:00:00Z") != record("2025-01-02T00:00:00Z")


def rule(*versions, resources=("ws",), operations=("*",), **more):
    return {
        "apiGroups": ["g"],
        "apiVersions": versions,
        "resources": resources,
        "operations": operations,
    } | more


@pytest.mark.parametrize(
    ("rules", "holds"),
    [
        ([rule("v1alpha1")], True),
        ([rule("v1alpha1", resources=["*/*"], apiGroups=["*"])], True),
        ([rule("v1alpha1"), rule("v1", operations=["CREATE"])], True),
        ([rule("v1alpha1", resources=["ws/status"]), rule("v1")], True),
        ([rule("v1alpha1"), rule("v1")], False),
        ([rule("*")], False),
        ([rule("v1alpha1", resources=["others"])], False),
        ([rule("v1alpha1", scope="Cluster")], False),
    ],
)
def test_a_webhook_holds_a_version_whose_requests_it_would_no_longer_get(rules, holds):
    setting = setting_of("webhooks", {"metadata": {"name": "w"}, "webhooks": [{"rules": rules}]})
    assert depends_on(setting, crd(), "v1alpha1", "v1") == holds


def mutator(*versions):
    return {"applyTo": [{"groups": ["g"], "versions": versions, "kinds": ["W"]}]}


def policy(expression, group="g"):
    rules = {"resourceRules": [rule("*", apiGroups=[group])]}
    return {"matchConstraints": rules, "matchConditions": [{"expression": expression}]}


@pytest.mark.parametrize(
    ("spec", "holds"),
    [
        (mutator("v1alpha1"), True),
        (mutator("v1alpha1", "v1"), False),
        (policy("object.apiVersion == 'g/v1alpha1'"), True),
        (policy('request.kind.version == "v1alpha1"'), True),
        (policy("request.kind.version in ['v1alpha1', 'v1']"), False),
        (policy("request.kind.version == 'v1alpha1'", group="other"), False),
    ],
)
def test_a_mutator_or_an_expression_that_names_only_the_old_version_holds_it(spec, holds):
    setting = setting_of("policies", {"metadata": {"name": "p"}, "spec": spec})
    assert depends_on(setting, crd(), "v1alpha1", "v1") == holds
