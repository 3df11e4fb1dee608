"""What blocks one object, and what stops a whole migration."""

import pytest

from restow.migrate.steps import check_crd, migrate_crd, relabel
from restow.model.crd import Crd
from restow.model.paths import parse_path
from restow.report.migrate import migration_entry
from tests.support.engine import flipped, warned
from tests.support.schemas import INTEGER, PLAIN, STRING, WITH_LEGACY, fields, with_spec
from tests.support.standin import StandIn
from tests.support.standin.contract import managers


@pytest.fixture
def cluster():
    return StandIn()


def migrate(cluster, kind, target=None, allow=()):
    return cluster.run(migrate_crd(cluster.job(allow_loss=tuple(map(parse_path, allow))), kind.name, target))


def blocked(outcome):
    return {item.name: item.paths for item in outcome.tally.named}


def test_an_allowed_path_covers_what_is_below_it_and_nothing_else(cluster):
    def ports(**item):
        return {"type": "array", "items": fields(name=STRING, **item)}

    old = with_spec(ports=ports(host=INTEGER), tls=fields(key=STRING, mode=STRING), tlsMode=STRING)
    specs = {
        "list": {"ports": [{"name": "a"}, {"name": "b", "host": 80}]},
        "nested": {"tls": {"key": "k", "mode": "m"}},
        "sibling": {"tlsMode": "m"},
    }
    kind = flipped(cluster, specs, {"v1alpha1": old, "v1": with_spec(ports=ports(), tls=fields())})

    assert blocked(migrate(cluster, kind, allow=["spec.ports[*].host", "spec.tls"])) == {
        "sibling": ("spec.tlsMode",)
    }
    assert migrate(cluster, kind, allow=["*"]).pruned
    assert kind.specs() == {
        "list": {"ports": [{"name": "a"}, {"name": "b"}]},
        "nested": {"tls": {}},
        "sibling": {},
    }


def test_each_of_several_stored_versions_is_compared(cluster):
    versions = {"v1alpha1": WITH_LEGACY, "v1beta1": with_spec(shape=STRING), "v1": PLAIN}
    kind = cluster.kind(versions, scope="Cluster")
    kind.seed("v1alpha1", {"first": {"legacy": "x"}, "plain": {"size": 1}})
    kind.flip("v1beta1")
    kind.seed("v1beta1", {"second": {"shape": "round"}})
    kind.flip("v1")

    assert blocked(migrate(cluster, kind)) == {"first": ("spec.legacy",), "second": ("spec.shape",)}
    assert kind.versions_in_etcd() == {"v1alpha1": 1, "v1beta1": 1, "v1": 1}


def test_a_webhook_that_changes_a_value_blocks_the_object(cluster):
    def clamp(obj, source, target):
        obj["spec"]["size"] = min(obj["spec"]["size"], 10) if target == "v1" else obj["spec"]["size"]

    specs = {"small": {"size": 1}, "big": {"size": 99}}
    kind = flipped(cluster, specs, conversion=cluster.converter(clamp).conversion)

    assert (blocked(migrate(cluster, kind)), kind.specs()) == ({"big": ("spec.size",)}, specs)


def test_what_stops_a_whole_run_has_a_name(cluster):
    kind = flipped(cluster, metadata={"annotations": {"meta.helm.sh/release-name": "shop"}})
    before = kind.stored()

    outcomes = [migrate(cluster, kind, "v9"), migrate(cluster, kind, "v1alpha1")]
    kind.unserve("v1")
    outcomes.append(migrate(cluster, kind))

    reasons = [problem.reason for outcome in outcomes for problem in outcome.problems]
    assert reasons == ["VersionNotFound", "ManagedElsewhere", "StorageVersionNotServed"]
    assert (kind.stored(), kind.storage()) == (before, "v1")


def test_a_check_names_a_value_whose_type_a_release_has_changed(cluster):
    kind = cluster.kind({"v1": with_spec(port=STRING)})
    kind.seed("v1", {"old": {"port": 80}, "new": {"port": "80"}})

    outcome = cluster.run(check_crd(cluster.job(), kind.name))

    (finding,) = migration_entry(outcome, write=False).findings
    assert blocked(outcome) == {"old": ("spec.port",)}
    assert finding.remedies[0].arguments[:3] == ("edit", f"widgets.v1.{kind.group}", "old")


def test_entries_leave_a_served_version_on_request_and_a_renamed_field_is_named_as_unowned(cluster):
    def rename(obj, source, target):
        old, new = ("size", "replicas") if target == "v1" else ("replicas", "size")
        obj["spec"][new] = obj["spec"].pop(old)

    versions = {"v1alpha1": PLAIN, "v1": with_spec(replicas=INTEGER, colour=STRING)}
    specs = {"a": {"size": 1, "colour": "red"}}
    webhook = cluster.converter(rename)
    kind = flipped(cluster, specs, versions, conversion=webhook.conversion)
    assert migrate(cluster, kind).pruned
    assert managers(kind.stored()["a"]) == [("owner", "v1alpha1")]

    webhook.running = False
    outcome = cluster.run(relabel(cluster.job(), Crd(kind.crd()), leaving=["v1alpha1"]))

    assert ([*warned(outcome)], managers(kind.stored()["a"])) == (["OwnershipLost"], [("owner", "v1")])


def test_an_object_that_can_be_stored_but_not_relabelled_blocks_a_relabelling(cluster):
    def refuse(obj):
        raise ValueError("no")

    kind = flipped(cluster, {"a": {"size": 1}})
    cluster.admission[kind.name] = refuse  # which leaves the status

    outcome = cluster.run(relabel(cluster.job(), Crd(kind.crd())))

    assert [(item.name, item.reason) for item in outcome.tally.named] == [("a", "Rejected")]
    assert managers(kind.stored()["a"]) == [("owner", "v1alpha1")]
