"""Whole runs of `restow restore` and `restow repair`, on the stand-in."""

import pytest

from restow.engine import backup
from restow.migrate.steps import migrate_crd
from restow.model.crd import Crd
from restow.model.facts import Again, restow
from restow.repair.repairing import repair_crds
from restow.repair.result import Wishes
from restow.report.repair import repair_entry
from restow.report.restore import restore_report
from restow.report.wording import words
from restow.restore.backup_files import read_backup
from restow.restore.restoring import restore
from restow.restore.result import Choices
from tests.support.engine import flipped, widgets
from tests.support.schemas import INTEGER, PLAIN, STRING, WITH_LEGACY, with_spec
from tests.support.standin import Refusal, StandIn

LOSSY = {"v1alpha1": WITH_LEGACY, "v1": PLAIN}
MOVABLE = with_spec(size=INTEGER, pause=STRING, state=STRING)


@pytest.fixture
def cluster():
    return StandIn()


def restored(cluster, folder, **choices):
    copies, faults = read_backup(folder)
    results = cluster.run(restore(cluster.job(settle=0), copies, Choices(**choices)))
    (entry,) = restore_report(results, copies, faults, Choices(**choices)).entries
    return entry


def owners(kind):
    return {
        (name, entry["manager"]): entry["fieldsV1"]
        for name, obj in kind.stored().items()
        for entry in obj["metadata"]["managedFields"]
    }


def save_unseen(kind, folder, name, spec, **more):
    """Saves an object that the cluster does not have."""
    obj = kind.body("v1alpha1", name, spec, namespace="default", uid=name) | more
    backup.save(folder, kind.name, obj, obj | {"spec": {}})


@pytest.mark.parametrize("stopped_at", range(5))
def test_a_restore_that_stops_at_any_write_ends_with_the_values_and_their_owners(
    cluster, tmp_path, stopped_at
):
    kind, specs = cluster.kind({"v1": MOVABLE}), widgets(2, pause="yes")
    kind.seed("v1", specs)
    owned = owners(kind)
    for name, spec in specs.items():
        obj, moved = kind.get("v1", name), {"size": spec["size"], "state": "paused"}
        backup.save_before_change(tmp_path, kind.name, obj, obj | {"spec": moved})
        assert kind.try_apply("v1", name, moved).ok
    writes = []

    def stop(request):
        if request.method == "PATCH" and "dryRun" not in request.query:
            writes.append(request)
        return Refusal(401, "Unauthorized") if len(writes) > stopped_at else None

    cluster.hook = stop
    assert restored(cluster, tmp_path).ok == (stopped_at == 4)
    cluster.hook = lambda request: None

    assert restored(cluster, tmp_path).ok
    assert (kind.specs(), owners(kind)) == (specs, owned)
    assert not any(obj["metadata"].get("annotations") for obj in kind.stored().values())


def test_the_way_back_from_rules_gives_up_only_what_they_added(cluster, tmp_path):
    versions = {"v1alpha1": with_spec(pause=STRING), "v1": with_spec(state=STRING)}
    kind = flipped(cluster, {"a": {"pause": "yes"}}, versions)
    obj = kind.get("v1alpha1", "a")
    backup.save_before_change(tmp_path, kind.name, obj, obj | {"spec": {"state": "paused"}})
    assert kind.try_apply("v1", "a", {"state": "paused"}).ok

    (finding,) = restored(cluster, tmp_path).findings

    flags = "--backup", "backup-before-restore", "--allow-loss", "spec.state"
    assert finding.remedies == (restow("migrate", kind.name, "--to", "v1alpha1", *flags), Again())
    assert kind.specs() == {"a": {"state": "paused"}}


def test_a_default_that_somebody_has_applied_since_is_an_edit(cluster, tmp_path):
    kind = cluster.kind({"v1": with_spec(size=INTEGER, mode=STRING | {"default": "auto"})})
    kind.seed("v1", {name: {"mode": "manual"} for name in ("filled", "chosen")})
    for name in ("filled", "chosen"):
        obj = kind.get("v1", name)
        backup.save(tmp_path, kind.name, obj, obj | {"spec": {}})
    cluster.wait(5)
    assert kind.try_apply("v1", "filled", {"size": 1}).ok
    assert kind.try_apply("v1", "chosen", {"mode": "auto"}).ok

    (finding,) = restored(cluster, tmp_path).findings

    assert finding.reason == "EditedSince"
    assert kind.specs() == {"filled": {"size": 1, "mode": "manual"}, "chosen": {"mode": "auto"}}


def test_an_object_that_was_deleted_by_itself_is_created_only_on_request(cluster, tmp_path):
    kind = cluster.kind(LOSSY)
    save_unseen(kind, tmp_path, "a", {"legacy": "x"})
    (file,) = map(str, tmp_path.iterdir())
    assert restored(cluster, tmp_path).findings[0].remedies == (Again(("--create",), ("--create",), (file,)),)

    save_unseen(kind, tmp_path, "a", {"legacy": "x"}, status={"ready": True})
    (create,) = restored(cluster, tmp_path).findings[0].remedies
    assert (create.adding, kind.stored()) == (("--create",), {})

    assert restored(cluster, tmp_path, create=True).data["created"] == 1
    assert (kind.specs(), kind.stored()["a"]["status"]) == ({"a": {"legacy": "x"}}, {"ready": True})


def test_no_object_is_created_without_one_of_its_values(cluster, tmp_path):
    kind = flipped(cluster, {}, LOSSY)
    save_unseen(kind, tmp_path, "a", {"legacy": "x"})

    (finding,) = restored(cluster, tmp_path, create=True).findings

    assert (finding.reason, finding.paths, kind.stored()) == ("NoPlaceForValue", ("spec.legacy",), {})


def test_a_backup_before_a_deletion_has_what_only_the_old_version_shows(cluster, tmp_path):
    kind = flipped(cluster, {"a": {"size": 1, "legacy": "x"}}, LOSSY)

    cluster.run(backup.save_before_deletion(cluster.api(), tmp_path, Crd(kind.crd())))

    copies, _ = read_backup(tmp_path)
    assert {copy.version: copy.saved["spec"] for copy in copies if copy.deleted} == {
        "v1": {"size": 1},
        "v1alpha1": {"size": 1, "legacy": "x"},
    }


def repaired(cluster, kind, **wishes):
    (result,) = cluster.run(repair_crds(cluster.job(), [kind.name], Wishes(**wishes)))
    return repair_entry(result)


def stranded(cluster, specs):
    kind = flipped(cluster, specs, LOSSY)
    cluster.patch(f"{kind.crd_path}/status", {"status": {"storedVersions": ["v1"]}})
    kind.remove("v1alpha1")
    return kind


def test_stranded_objects_move_and_the_crd_ends_as_it_was(cluster):
    kind = stranded(cluster, widgets(2))
    spec = kind.crd()["spec"]

    verdicts = [repaired(cluster, kind, dry_run=dry_run).verdict for dry_run in (True, False, False)]

    assert verdicts == ["damaged", "repaired", "intact"]
    assert (kind.versions_in_etcd(), kind.specs(), kind.crd()["spec"]) == ({"v1": 2}, widgets(2), spec)


def test_a_stranded_object_that_would_lose_a_value_stops_them_all(cluster):
    kind = stranded(cluster, {"a": {"legacy": "x"}, "b": {"size": 1}})

    (refusal,) = repaired(cluster, kind).problems

    assert refusal.remedies[0].adding == ("--backup", "backup", "--allow-loss", "spec.legacy")
    assert kind.versions_in_etcd() == {"v1alpha1": 2}


def test_references_are_mended_but_for_those_of_a_child_whose_owner_is_gone(cluster):
    kind, children = cluster.kind({"v1": PLAIN}), cluster.kind({"v1": PLAIN})
    kind.seed("v1", {"owner": {}})
    uid = kind.get("v1", "owner")["metadata"]["uid"]
    for name in ("owner", "gone"):
        reference = {"apiVersion": f"{kind.group}/v1alpha1", "kind": "Widget", "name": name, "uid": uid}
        cluster.create(children.path("v1"), children.body("v1", name, {}, ownerReferences=[reference]))

    entry = repaired(cluster, kind)

    assert [(item["name"], item["reason"]) for item in entry.data["blockedObjects"]] == [
        ("gone", "OwnerGone")
    ]
    assert {
        name: obj["metadata"]["ownerReferences"][0]["apiVersion"].partition("/")[2]
        for name, obj in children.stored().items()
    } == {"owner": "v1", "gone": "v1alpha1"}


def test_a_value_returns_to_its_owner_unless_that_has_applied_without_it(cluster, tmp_path):
    kind = flipped(cluster, widgets(2, legacy="x"), LOSSY)
    assert cluster.run(
        migrate_crd(cluster.job(backup=tmp_path, allow_loss=(("spec", "legacy"),)), kind.name)
    ).ok
    cluster.wait(5)
    assert kind.try_apply("v1", "w00001", {"size": 7}).ok
    kind.flip("v1alpha1")

    assert restored(cluster, tmp_path).ok

    assert [spec["legacy"] for spec in kind.specs().values()] == ["x", "x"]
    assert ["f:legacy" in claims["f:spec"] for claims in owners(kind).values()] == [True, False]


def test_a_restore_that_admission_would_spoil_says_how(cluster, tmp_path):
    kind = flipped(cluster, {"a": {"size": 1}}, dict.fromkeys(LOSSY, WITH_LEGACY), status=False)
    obj = kind.get("v1", "a")
    backup.save(tmp_path, kind.name, obj | {"spec": {"size": 1, "legacy": "x"}}, obj)
    cluster.admission[kind.name] = lambda obj: obj["spec"].update(size=2)

    (finding,) = restored(cluster, tmp_path).findings

    assert "cannot be written: mutating admission would change spec.size" in words(finding)
    assert finding.paths == ("spec.size",)
    assert kind.specs() == {"a": {"size": 1}}
