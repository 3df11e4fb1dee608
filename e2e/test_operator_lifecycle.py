"""What becomes of a Migration when people and installers change things under it."""

from e2e.support.kinds import widgets
from e2e.support.upgrades import flipped
from e2e.support.waiting import eventually
from tests.support.schemas import PLAIN, WITH_LEGACY

THREE = {"v1alpha1": PLAIN, "v1beta1": PLAIN, "v1": PLAIN}


def test_suspending_stops_the_writes_and_resuming_goes_on(operated):
    kind = flipped(operated, widgets(60))
    operated.operator("--auto=off")
    migration = operated.migration(kind, maxRate=2)
    eventually(lambda: kind.versions_in_etcd().get("v1"))
    migration.edit(suspend=True)
    migration.reaches("Pending", "Suspended")
    assert migration.conditions() == set()
    held = kind.versions_in_etcd()

    operated.migration(flipped(operated)).reaches("Completed")  # time passes, and its turn is free
    assert held["v1alpha1"] - 1 <= kind.versions_in_etcd()["v1alpha1"]  # one may have been in flight
    migration.edit(suspend=False, maxRate=None)
    assert migration.reaches("Completed")["progress"] == {"total": 60, "done": 60, "blocked": 0}
    assert kind.versions_in_etcd() == {"v1": 60}


def test_deleting_a_migration_leaves_the_crd_and_frees_its_turn(operated):
    slow, queued = flipped(operated, widgets(200)), flipped(operated)
    operated.operator("--auto=off")
    first = operated.migration(slow, maxRate=1)
    first.reaches("Migrating")
    second = operated.migration(queued)
    second.reaches("Pending", "Queued")
    assert queued.versions_in_etcd() == {"v1alpha1": 3}

    operated.call("DELETE", first.path)
    second.reaches("Completed")
    assert slow.stored_versions() == ["v1alpha1", "v1"]


def test_opting_out_pauses_an_automatic_migration(operated):
    kind = flipped(operated, widgets(200))
    operated.operator("--max-rate=1")
    migration = operated.automatic(kind)
    migration.reaches("Migrating")
    operated.patch(kind.crd_path, {"metadata": {"labels": {"restow.dev/auto": "false"}}})
    migration.reaches("Pending", "OptedOut")
    assert kind.stored_versions() == ["v1alpha1", "v1"]


def test_an_edit_reopens_a_completed_migration(operated):
    kind = flipped(operated, versions=THREE)
    operated.operator("--auto=off")
    migration = operated.migration(kind)
    migration.reaches("Completed", "Migrated")
    migration.edit(storageVersion="v1beta1")
    assert migration.reaches("Completed")["from"] == ["v1"]
    assert kind.versions_in_etcd() == {"v1beta1": 3}
    migration.edit(retire=["v1alpha1"], rollbackWindow="0")
    migration.reaches("Completed", "Retired")
    assert kind.served() == ["v1beta1", "v1"]


def test_moving_the_flag_back_migrates_in_reverse_with_the_same_proof_and_retires_nothing(operated):
    kind = flipped(operated, versions={"v1alpha1": PLAIN, "v1": WITH_LEGACY})
    operated.operator()
    forward = operated.automatic(kind)
    forward.reaches("Waiting")
    kind.seed("v1", {"new": {"legacy": "only v1 has this"}})

    kind.flip("v1alpha1")
    forward.reaches("Superseded", "StorageVersionMoved")
    reverse = operated.automatic(kind, "v1alpha1")
    reverse.reaches("Blocked", "DataLoss")
    assert kind.versions_in_etcd() == {"v1alpha1": 3, "v1": 1}
    operated.call("DELETE", kind.path("v1", "new"))
    reverse.reaches("Completed", "Migrated")
    assert (kind.stored_versions(), kind.served()) == (["v1alpha1"], ["v1alpha1", "v1"])


def test_a_users_migration_moves_the_flag_only_once(operated):
    kind = operated.kind()
    kind.seed("v1alpha1", widgets(3))
    operated.operator("--auto=off")
    migration = operated.migration(kind, storageVersion="v1", retire=["v1alpha1"])
    migration.reaches("Waiting")
    kind.install(kind.manifest)
    migration.reaches("Superseded", "StorageVersionMoved")
    assert kind.storage() == "v1alpha1"


def test_a_deleted_crd_ends_its_migrations_and_one_created_again_starts_afresh(operated):
    watched, own = flipped(operated), flipped(operated, metadata={"labels": {"restow.dev/auto": "false"}})
    operated.operator()
    automatic, users = operated.automatic(watched), operated.migration(own, retire=["v1alpha1"])
    for migration, kind in ((automatic, watched), (users, own)):
        migration.reaches("Waiting")
        operated.remove_crd(kind.name)
    automatic.reaches("Superseded", "CRDDeleted")
    users.reaches("Blocked", "CRDNotFound")

    own.install(own.manifest)
    users.reaches("Superseded", "CRDRecreated")
    watched.install(watched.edited(storage="v1alpha1"))
    watched.seed("v1alpha1", widgets(2))
    watched.flip("v1")
    operated.automatic(watched, "v1-2").reaches("Waiting")
    assert watched.versions_in_etcd() == {"v1": 2}


def test_someone_elses_early_prune_is_not_taken_on_trust(operated):
    kind = flipped(operated, widgets(100))
    operated.operator("--auto=off")
    migration = operated.migration(kind, maxRate=1)
    migration.reaches("Migrating")
    operated.patch(f"{kind.crd_path}/status", {"status": {"storedVersions": ["v1"]}})
    migration.edit(maxRate=None)
    migration.reaches("Completed")
    assert kind.versions_in_etcd() == {"v1": 100}
