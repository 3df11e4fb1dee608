"""The operator trusts restow's own prune of storedVersions, and nobody else's."""

import copy
from asyncio import sleep

import pytest

from restow.engine.pacing import object_bucket
from restow.migrate import steps
from restow.model.crd import Crd
from restow.model.migration.given_up import given_up_condition
from restow.model.paths import parse_path
from tests.support.schemas import PLAIN, STRING, WITH_LEGACY, with_spec
from tests.support.simulated_operator import Operated, sizes


@pytest.fixture
def cluster():
    return Operated()


def prune_by_hand(cluster, kind):
    cluster.patch(f"{kind.crd_path}/status", {"status": {"storedVersions": ["v1"]}}, fieldManager="a-person")


def prune_and_let_go(cluster, kind):
    prune_by_hand(cluster, kind)
    entries = [entry for entry in kind.crd()["metadata"]["managedFields"] if entry["manager"] != "a-person"]
    cluster.patch(kind.crd_path, {"metadata": {"managedFields": entries}})


def store_one_in_the_old_version(kind, spec):
    kind.flip("v1alpha1")
    kind.seed("v1alpha1", {"late": spec})
    kind.flip("v1")


@pytest.mark.parametrize("prune", [prune_by_hand, prune_and_let_go])
@pytest.mark.parametrize("spec", [{"size": 1}, {"legacy": "x"}])
def test_a_prune_during_the_rollback_window_is_proven_before_the_version_goes(cluster, prune, spec):
    kind = cluster.flipped(sizes(2), {"v1alpha1": WITH_LEGACY, "v1": PLAIN})
    migration = cluster.automatic(kind)
    cluster.operate(60, window="100s")
    assert migration.state == ("Waiting", "RollbackWindow")
    store_one_in_the_old_version(kind, spec)
    prune(cluster, kind)
    cluster.operate(600)

    assert kind.specs()["late"] == spec
    if "legacy" in spec:
        assert (migration.state, kind.served()) == (("Blocked", "DataLoss"), ["v1alpha1", "v1"])
    else:
        assert (migration.state, kind.versions_in_etcd()) == (("Completed", "Retired"), {"v1": 3})


def test_a_new_migration_proves_a_list_with_no_owner_before_it_retires(cluster):
    kind = cluster.flipped(sizes(2))
    prune_and_let_go(cluster, kind)
    migration = cluster.migration(kind, retire=["v1alpha1"], rollbackWindow="1m")
    cluster.operate(600)
    assert (migration.state, kind.versions_in_etcd()) == (("Completed", "Retired"), {"v1": 2})


def test_a_completed_migration_takes_back_its_word_after_someone_elses_prune(cluster):
    kind = cluster.flipped(sizes(2))
    migration = cluster.migration(kind)
    cluster.operate(60)
    store_one_in_the_old_version(kind, {"size": 1})
    prune_by_hand(cluster, kind)
    cluster.operate(60)
    assert migration.state == ("Completed", "ForeignPrune") and "Migrated" not in migration.conditions()
    assert migration.status["message"].endswith(f"restow migrate {kind.name}")


@pytest.mark.parametrize("controls", [{"upTo": "Check"}, {}], ids=["awaiting approval", "settling"])
def test_no_object_is_written_again_after_a_command_has_migrated_them(cluster, controls):
    kind = cluster.flipped(sizes(20))
    migration = cluster.automatic(kind)

    async def script():
        await sleep(10)
        assert migration.state[0] == "Pending"
        assert (await steps.migrate(cluster.job(settle=0), Crd(kind.crd()))).pruned
        cluster.requests.clear()
        await sleep(10)
        migration.edit(upTo="Retire")
        await sleep(100)

    cluster.operate(script(), controls=controls)
    assert migration.state == ("Waiting", "RollbackWindow")
    assert not [
        item for item in cluster.requests if item.method == "PATCH" and f"/{kind.group}/" in item.path
    ]


@pytest.mark.parametrize("controls", [{"upTo": "Check"}, {}], ids=["awaiting approval", "blocked"])
@pytest.mark.parametrize("also_lost", [False, True])
def test_what_a_command_was_allowed_to_lose_is_not_put_down_to_another_writer(cluster, controls, also_lost):
    wider = copy.deepcopy(WITH_LEGACY)
    wider["properties"]["spec"]["properties"]["zone"] = {"type": "string"}
    specs = {f"w{index:02}": {"legacy": "x"} for index in range(30)} | {"z": {"zone": "a"}}
    kind = cluster.flipped(specs, {"v1alpha1": wider, "v1": PLAIN})
    migration = cluster.automatic(kind)
    slow = {"settle": 0, "object_rates": (object_bucket(1),)}

    async def script():
        await sleep(45)
        assert migration.state == ("Blocked", "DataLoss")
        await steps.migrate_crd(cluster.job(allow_loss=(parse_path("spec.legacy"),), **slow), kind.name)
        assert kind.versions_in_etcd() == {"v1": 30, "v1alpha1": 1}
        if also_lost:
            cluster.patch(kind.path("v1", "z"), {})
        await sleep(700)

    cluster.operate(script(), controls=controls)
    lost = [item["message"] for item in migration.status.get("warnings", ())]
    assert ["spec.zone" in message for message in lost] == ([True] if also_lost else [])


@pytest.mark.parametrize(("target", "warnings"), [("v1", []), ("v1alpha1", ["LostToAnotherWriter"])])
def test_a_commands_note_allows_the_operator_no_loss_and_explains_none_elsewhere(cluster, target, warnings):
    kind = cluster.flipped({"old": {"legacy": "x"}}, {"v1alpha1": WITH_LEGACY, "v1": PLAIN})
    note = given_up_condition(Crd(kind.crd()).with_storage(target), [("spec", "legacy")], 0)
    cluster.patch(f"{kind.crd_path}/status", {"status": {"conditions": [note]}})
    cluster.operate(100)
    assert (cluster.automatic(kind).state, kind.specs()) == (
        ("Blocked", "DataLoss"),
        {"old": {"legacy": "x"}},
    )
    cluster.patch(kind.path("v1", "old"), {})
    cluster.operate(100)
    assert cluster.automatic(kind).warnings() == warnings


def test_a_note_explains_no_loss_once_the_flag_has_been_away(cluster):
    kind = cluster.flipped({"old": {"legacy": "x"}}, {"v1alpha1": WITH_LEGACY, "v1": PLAIN})
    note = given_up_condition(Crd(kind.crd()), [("spec", "legacy")], 0)
    cluster.patch(f"{kind.crd_path}/status", {"status": {"conditions": [note]}})
    kind.flip("v1alpha1")
    kind.flip("v1")
    cluster.operate(100)

    cluster.patch(kind.path("v1", "old"), {})
    cluster.operate(100)

    assert cluster.automatic(kind).warnings() == ["LostToAnotherWriter"]


def test_what_one_command_gave_up_stays_explained_when_the_next_gives_up_more(cluster):
    old = with_spec(legacy=STRING, zone=STRING, tier=STRING)
    specs = {name: {name: "x"} for name in ("legacy", "zone", "tier")}
    kind = cluster.flipped(specs, {"v1alpha1": old, "v1": PLAIN})

    async def script():
        for path in ("spec.legacy", "spec.zone"):
            await sleep(700)
            await steps.migrate_crd(cluster.job(allow_loss=(parse_path(path),), settle=0), kind.name)
        await sleep(700)

    cluster.operate(script())

    assert kind.versions_in_etcd() == {"v1": 2, "v1alpha1": 1}
    assert cluster.automatic(kind).warnings() == []
