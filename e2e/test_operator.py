"""From a moved storage flag to served: false, with nobody at the keyboard."""

import json
import time
from datetime import datetime

import pytest

from e2e.support.kinds import widgets
from e2e.support.operator import fetch, metrics
from e2e.support.waiting import eventually
from tests.support.corpus import Case
from tests.support.schemas import INTEGER, PLAIN, STRING, WITH_LEGACY, fields, with_spec


def annotated(**values):
    return {"annotations": {f"restow.dev/{key.replace('_', '-')}": value for key, value in values.items()}}


@pytest.mark.main_path
def test_a_real_upgrade_is_migrated_and_unserved_after_the_window(operated):
    case = Case("gateway-httproute")
    routes = case.install(operated)
    before = routes.specs()
    operated.operator("--rollback-window=6s")
    case.upgrade(routes)

    migration = operated.automatic(routes)
    deadline = datetime.fromisoformat(eventually(lambda: migration.status.get("retireAfter"))).timestamp()
    assert routes.versions_in_etcd() == {"v1": 10}
    assert routes.specs() == before
    assert routes.stored_versions() == ["v1"]
    eventually(lambda: routes.served() == ["v1"])
    assert time.time() >= deadline

    status = migration.reaches("Completed", "Retired")
    assert deadline - datetime.fromisoformat(status["prunedAt"]).timestamp() == 6
    assert migration.conditions() == {"Migrated", "Retired", "Ready"}
    eventually(lambda: migration.events() == ["Pending", "Migrating", "Waiting", "Completed"])
    reapplied = operated.try_apply(routes.crd_path, routes.manifest, "installer", dryRun="All")
    assert reapplied.ok, "the installer's next apply must not conflict"


@pytest.mark.main_path
def test_a_users_migration_moves_the_flag_and_leaves_no_marks(operated):
    kind = operated.kind()
    kind.apply("v1alpha1", widgets(30))
    pod = operated.operator()
    migration = operated.migration(kind, storageVersion="v1", retire=["v1alpha1"], rollbackWindow="0")

    operated.kubectl("wait", "--for=condition=Migrated", f"migration/{migration.name}", "--timeout=90s")
    assert kind.versions_in_etcd() == {"v1": 30}
    migration.reaches("Completed", "Retired")
    assert (kind.storage(), kind.served(), kind.stored_versions()) == ("v1", ["v1"], ["v1"])
    for obj in [kind.crd(), *kind.stored().values()]:
        assert not {"annotations", "finalizers", "labels"} & set(obj["metadata"])
    header, row = operated.kubectl("get", "migrations", "-o", "wide").splitlines()
    assert " ".join(header.split()) == "NAME CRD FROM TO PHASE PROGRESS RETIRE-AFTER AGE MESSAGE"
    assert row.split()[1:6] == [kind.name, "v1alpha1", "v1", "Completed", "30/30"]

    kind.install(kind.edited(storage="v1", remove=["v1alpha1"]))
    assert kind.try_apply("v1", "w00001", {"size": 5}).ok
    assert fetch(pod.health_url).ok
    assert {json.loads(line)["level"] for line in pod.process.log.read_text().splitlines()} == {"info"}


def test_flips_made_while_it_was_down_are_found_in_crds_of_every_shape(operated):
    three = operated.kind({"v1alpha1": PLAIN, "v1beta1": PLAIN, "v1": PLAIN}, scope="Cluster", status=False)
    three.seed("v1alpha1", {"a": {"size": 1}})
    three.flip("v1beta1")
    three.seed("v1beta1", {"b": {"size": 2}})
    three.flip("v1")
    empty = operated.kind()
    empty.flip("v1")
    untouched = operated.kind()
    operated.operator()

    status = operated.automatic(three).reaches("Waiting")
    assert three.versions_in_etcd() == {"v1": 2}
    assert status["from"] == operated.automatic(three).get()["spec"]["retire"] == ["v1alpha1", "v1beta1"]
    assert three.served() == ["v1alpha1", "v1beta1", "v1"]
    assert operated.automatic(three).conditions() == {"Migrated", "Ready"}
    assert operated.automatic(empty).reaches("Waiting")["progress"] == {"total": 0, "done": 0, "blocked": 0}
    assert three.stored_versions() == empty.stored_versions() == ["v1"]
    assert operated.migrations_of(untouched) == []


@pytest.mark.parametrize(("auto", "chosen"), [("all", {"true", None}), ("opt-in", {"true"}), ("off", set())])
def test_the_flag_and_the_label_choose_the_crds(operated, auto, chosen):
    kinds = {
        label: operated.kind(metadata=label and {"labels": {"restow.dev/auto": label}})
        for label in ("true", "false", None)
    }
    for kind in kinds.values():
        kind.flip("v1")
    pod = operated.operator(f"--auto={auto}", "--rollback-window=never")
    for label in chosen:
        operated.automatic(kinds[label]).reaches("Completed", "Migrated")
        assert kinds[label].served() == ["v1alpha1", "v1"]
    eventually(lambda: len(metrics(pod, "restow_crd_stale_versions")) == 3 - len(chosen))
    operated.migration("absent.example.com").reaches("Blocked")  # so the operator has had its turn
    assert {label for label, kind in kinds.items() if operated.migrations_of(kind)} == chosen


def test_a_loss_holds_back_its_object_and_the_prune_until_it_is_allowed(operated):
    kind = operated.kind({"v1alpha1": WITH_LEGACY, "v1": PLAIN})
    kind.seed("v1alpha1", widgets(5) | {f"old{n:02}": {"legacy": "s3cret"} for n in range(25)})
    before = kind.raw()
    pod = operated.operator()
    kind.flip("v1")

    migration = operated.automatic(kind)
    status = migration.reaches("Blocked", "DataLoss")
    assert status["progress"] == {"total": 30, "done": 5, "blocked": 25, "blockedByReason": {"DataLoss": 25}}
    assert [item["paths"] for item in status["blockedObjects"]] == [["spec.legacy"]] * 20
    assert migration.conditions() == {"Stalled"}
    assert all(value == before[name] for name, value in kind.raw().items() if name.startswith("old"))
    assert kind.stored_versions() == ["v1alpha1", "v1"]
    eventually(lambda: metrics(pod, "restow_migration_blocked_objects", reason="DataLoss") == [25])

    migration.edit(allowLoss=["spec.legacy"])
    status = migration.reaches("Waiting")
    assert kind.versions_in_etcd() == {"v1": 30}
    assert [warning["reason"] for warning in status["warnings"]] == ["AllowedLoss"]
    eventually(lambda: metrics(pod, "restow_migration_done_objects", crd=kind.name) == [30])
    assert 13 * 86400 < metrics(pod, "restow_migration_seconds_to_retirement")[0] < 15 * 86400
    events = operated.kubectl("get", "events", "-o", "json")
    assert "s3cret" not in events + json.dumps(status) + pod.process.log.read_text()


def test_a_loss_that_another_writer_causes_leaves_a_lasting_warning(operated):
    kind = operated.kind({"v1alpha1": with_spec(legacy=STRING, zone=STRING), "v1": PLAIN})
    kind.seed("v1alpha1", {"old": {"legacy": "x"}, "zoned": {"zone": "a"}})
    kind.flip("v1")
    operated.operator()
    migration = operated.automatic(kind)
    migration.reaches("Blocked", "DataLoss")
    assert operated.migrate(kind, "--allow-loss=spec.zone").code == 1  # which is no such loss
    eventually(lambda: migration.status["progress"]["blocked"] == 1)

    operated.patch(kind.path("v1", "old"), {})  # the naive rewrite
    assert kind.specs() == {"old": {}, "zoned": {}}
    (warning,) = migration.reaches("Waiting")["warnings"]
    assert warning["reason"] == "LostToAnotherWriter" and "default/old" in warning["message"]
    assert "spec.legacy" in warning["message"]
    migration.edit(retire=[])
    assert migration.reaches("Completed")["warnings"] == [warning]


def test_the_flag_stays_where_it_is_if_moving_it_would_put_data_at_risk(operated):
    kind = operated.kind({"v1alpha1": WITH_LEGACY, "v1": PLAIN})
    kind.seed("v1alpha1", widgets(3) | {"old": {"legacy": "x"}})
    before = kind.raw()
    operated.operator()
    migration = operated.migration(kind, storageVersion="v1")
    migration.reaches("Blocked", "DataLoss")
    assert (kind.storage(), kind.raw()) == ("v1alpha1", before)

    operated.patch(kind.path("v1alpha1", "old"), {"spec": {"legacy": None}})
    migration.reaches("Completed")  # by the retry alone
    assert kind.versions_in_etcd() == {"v1": 4}


def test_the_crds_annotations_set_the_window_and_the_allowed_losses(operated):
    kind = operated.kind({"v1alpha1": WITH_LEGACY, "v1": PLAIN}, metadata=annotated(rollback_window="soon"))
    kind.seed("v1alpha1", {"old": {"legacy": "x"}})
    kind.flip("v1")
    operated.operator()
    migration = operated.automatic(kind)
    assert migration.reaches("Blocked")["warnings"][0]["reason"] == "InvalidAnnotation"
    assert "retire" not in migration.get()["spec"]

    operated.patch(kind.crd_path, {"metadata": annotated(rollback_window="3d", allow_loss="spec.legacy")})
    status = migration.reaches("Waiting")
    assert status["windowSeconds"] == 3 * 86400
    assert [warning["reason"] for warning in status["warnings"]] == ["AllowedLoss"]
    assert kind.versions_in_etcd() == {"v1": 1}


def test_defaults_that_only_the_new_version_has_get_past_the_operators_own_policy(operated):
    defaulted = with_spec(fields(size=INTEGER, mode={"type": "string", "default": "fast"}))
    kind = operated.kind({"v1alpha1": PLAIN, "v1": defaulted}, status=False)
    kind.apply("v1alpha1", widgets(3))
    kind.flip("v1")
    operated.operator()
    operated.automatic(kind).reaches("Waiting")
    assert kind.versions_in_etcd() == {"v1": 3}
    assert kind.get("v1", "w00002")["spec"] == {"size": 2, "mode": "fast"}


@pytest.mark.parametrize("name", ["flux-gitrepository", "gateway-grpcroute", "strimzi-kafka"])
def test_real_upgrades_get_past_the_operators_own_policy(operated, name):
    case = Case(name)
    kind = case.install(operated)
    count = len(kind.raw())
    case.upgrade(kind)
    operated.operator("--rollback-window=0")
    operated.automatic(kind).reaches("Completed", "Retired")
    assert kind.versions_in_etcd() == {"v1": count}
