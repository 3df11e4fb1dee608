"""What people, installers and commands do to a CRD or its Migration while the operator works."""

from asyncio import sleep

import pytest

from restow.controller.metrics import Metrics
from restow.controller.storage_version_migrations import REQUESTS
from tests.support.schemas import PLAIN, WITH_LEGACY
from tests.support.simulated_operator import Operated, sizes

THREE = {"v1alpha1": PLAIN, "v1beta1": PLAIN, "v1": PLAIN}
LOSSY = {"v1alpha1": WITH_LEGACY, "v1": PLAIN}
HELM = {"annotations": {"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": "apps"}}


@pytest.fixture
def cluster():
    return Operated()


def annotate(cluster, kind, **values):
    annotations = {f"restow.dev/{key.replace('_', '-')}": value for key, value in values.items()}
    cluster.patch(kind.crd_path, {"metadata": {"annotations": annotations}})


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({"crd": "absent.example.com"}, "CRDNotFound"),
        ({"storageVersion": "v9"}, "VersionNotFound"),
        ({"retire": ["v9"]}, "VersionNotFound"),
        ({"retire": ["v1"]}, "RetiresStorageVersion"),
        ({"storageVersion": "v1beta1"}, "StorageVersionNotServed"),
    ],
)
def test_a_migration_that_makes_no_sense_is_blocked_and_changes_nothing(cluster, spec, reason):
    kind = cluster.flipped(sizes(3), THREE)
    kind.unserve("v1beta1")
    before, migration = (kind.crd(), kind.stored()), cluster.migration(kind, **spec)
    cluster.operate(100, auto="off")
    assert (migration.state, (kind.crd(), kind.stored())) == (("Blocked", reason), before)


def test_a_users_migration_takes_over_from_an_automatic_one_but_a_typo_does_not(cluster):
    kind = cluster.flipped(sizes(3))
    automatic = cluster.automatic(kind)
    cluster.operate(100)
    pruned_at = automatic.status["prunedAt"]

    typo = cluster.migration(kind, retire=["v1alpha"], rollbackWindow="1d")
    cluster.operate(10)
    assert (typo.state, automatic.state[0]) == (("Blocked", "VersionNotFound"), "Waiting")
    typo.edit(retire=["v1alpha1"])
    cluster.operate(10)
    assert (typo.state[0], automatic.state) == ("Waiting", ("Superseded", "Replaced"))
    assert typo.status["retirements"][0]["prunedAt"] == pruned_at


def test_the_next_flip_takes_over_a_pending_retirement_with_its_deadline(cluster):
    kind = cluster.kind(THREE)
    kind.seed("v1alpha1", sizes(3))
    kind.flip("v1beta1")
    cluster.operate(100)
    (first,) = cluster.automatic(kind, "v1beta1").status["retirements"]
    kind.flip("v1")
    cluster.operate(100)
    inherited, own = cluster.automatic(kind).status["retirements"]
    assert (inherited["version"], inherited["after"]) == ("v1alpha1", first["after"])
    assert own["version"] == "v1beta1" and own["after"] > first["after"]
    assert kind.versions_in_etcd() == {"v1": 3}


def test_the_crds_annotations_steer_an_automatic_migration_under_way(cluster):
    kind = cluster.flipped({"old": {"legacy": "x"}}, LOSSY)
    migration = cluster.automatic(kind)
    annotate(cluster, kind, rollback_window="soon", allow_loss="spec..legacy")
    cluster.operate(100)
    assert (migration.state, migration.warnings()) == (("Blocked", "DataLoss"), ["InvalidAnnotation"] * 2)
    assert migration.get()["spec"].keys().isdisjoint({"retire", "allowLoss"})

    annotate(cluster, kind, rollback_window="3d", allow_loss="spec.legacy")
    cluster.operate(100)
    assert (migration.status["windowSeconds"], migration.warnings()) == (3 * 86400, ["AllowedLoss"])
    annotate(cluster, kind, rollback_window="never")
    cluster.operate(100)
    assert (migration.state, kind.served()) == (("Completed", "Migrated"), ["v1alpha1", "v1"])


def test_opting_out_stops_a_pass(cluster):
    kind = cluster.flipped(sizes(50))
    migration = cluster.automatic(kind)

    async def script():
        await sleep(10)
        migration.edit(maxRate=1)
        await sleep(45)
        cluster.patch(kind.crd_path, {"metadata": {"labels": {"restow.dev/auto": "false"}}})
        await sleep(200)

    cluster.operate(script())
    assert migration.state == ("Pending", "OptedOut") and 0 < kind.versions_in_etcd()["v1"] < 25


def test_a_deleted_crd_ends_its_automatic_migration_and_a_new_one_ends_the_users(cluster):
    kind, own = cluster.flipped(sizes(1)), cluster.flipped(sizes(1))
    automatic, users = cluster.automatic(kind), cluster.migration(own, retire=["v1alpha1"])
    cluster.operate(100)
    for each in kind, own:
        cluster.call("DELETE", each.crd_path)
    cluster.operate(10)
    assert (automatic.state, users.state) == (("Superseded", "CRDDeleted"), ("Blocked", "CRDNotFound"))
    own.install(own.manifest)
    cluster.operate(10)
    assert users.state == ("Superseded", "CRDRecreated")


@pytest.mark.parametrize("child", [False, True])
def test_a_version_that_was_left_to_its_installer_is_finished_once_that_unserves_it(cluster, child):
    kind = cluster.flipped(sizes(1), metadata=HELM)
    migration = cluster.automatic(kind)
    cluster.operate(300, window="10s")
    assert (migration.state, kind.served()) == (("Completed", "ManagedElsewhere"), ["v1alpha1", "v1"])
    if child:
        owner = {"apiVersion": f"{kind.group}/v1alpha1", "kind": "Widget", "name": "w0000", "uid": "1"}
        metadata = {"name": "child", "ownerReferences": [owner]}
        cluster.create("/api/v1/namespaces/default/configmaps", {"metadata": metadata})
    kind.unserve("v1alpha1")
    cluster.operate(100)
    assert migration.state == ("Completed", "OwnerReferences" if child else "Retired")


@pytest.mark.parametrize(
    ("resource", "ending"),
    [
        ({"resource": "configmaps"}, ("Succeeded", "Migrated")),
        ({"resource": "config*"}, ("Failed", "BadInput")),
        ({"resource": "widgets", "version": "v1"}, ("Succeeded", "Migrated")),
        ({"resource": "widgets", "version": "v9"}, ("Failed", "VersionNotFound")),
    ],
)
def test_a_request_is_answered_only_for_the_very_resource_that_it_names(cluster, resource, ending):
    kind = cluster.flipped(sizes(2))
    group = {"group": kind.group} if "version" in resource else {}
    head = {"apiVersion": REQUESTS.api_version, "kind": "StorageVersionMigration", "metadata": {"name": "r"}}
    cluster.create(REQUESTS.path(), head | {"spec": {"resource": resource | group}})
    cluster.operate(100, auto="off")
    (condition,) = cluster.get(REQUESTS.path(name="r"))["status"]["conditions"]
    assert (condition["type"], condition["reason"]) == ending
    assert (kind.versions_in_etcd() == {"v1": 2}) == (resource.get("version") == "v1")


def test_the_metrics_show_what_is_blocked_and_what_is_about_to_be_retired(cluster):
    plain, lossy = cluster.flipped(sizes(2)), cluster.flipped(sizes(2) | {"old": {"legacy": "x"}}, LOSSY)
    values = {}

    async def script():
        await sleep(100)
        api = cluster.api()
        await api.get("/version")  # which sets its clock
        for family in Metrics(api, cluster.dispatcher).collect():
            values.update({(item.name, item.labels.get("crd")): item.value for item in family.samples})

    cluster.operate(script(), window="1h")
    assert 3500 < values.pop(("restow_migration_seconds_to_retirement", plain.name)) < 3600
    assert values == {
        ("restow_leader", None): 1,
        ("restow_crd_stale_versions", lossy.name): 1,
        ("restow_migration_phase", plain.name): 1,
        ("restow_migration_phase", lossy.name): 1,
        ("restow_migration_objects", plain.name): 2,
        ("restow_migration_objects", lossy.name): 3,
        ("restow_migration_done_objects", plain.name): 2,
        ("restow_migration_done_objects", lossy.name): 2,
        ("restow_migration_blocked_objects", lossy.name): 1,
    }
