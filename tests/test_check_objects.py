"""What a release does to the objects of a cluster, on the stand-in."""

import json

import pytest

from restow.check.waivers import Waiver
from restow.migrate.steps import migrate_crd
from restow.model.schema.claims import LAST_APPLIED
from tests.support.checking import check, judge, next_release, told
from tests.support.engine import flipped, widgets
from tests.support.releases import found
from tests.support.schemas import INTEGER, PLAIN, STRING, WITH_LEGACY, fields, with_spec
from tests.support.standin import StandIn

BOTH = {"v1alpha1": PLAIN, "v1": PLAIN}


@pytest.fixture
def cluster():
    return StandIn()


def holding_legacy(cluster, versions, **options):
    kind = cluster.kind(versions, **options)
    kind.seed(kind.storage(), {"plain": {"size": 1}, "old": {"size": 2, "legacy": "x"}})
    return kind


def label(kind, version, name, manager="kubectl-label"):
    kind.cluster.patch(
        kind.path(version, name), {"metadata": {"labels": {"a": manager}}}, fieldManager=manager
    )


def in_thousands(obj, source, target):
    obj["spec"]["size"] = obj["spec"]["size"] * 1000 if target == "v1" else obj["spec"]["size"] // 1000


def migrate(kind, target=None):
    assert kind.cluster.run(migrate_crd(kind.cluster.job(settle=0), kind.name, target)).ok


def harms(verdict):
    found = (notice.fact.particulars["harm"] for notice in verdict.harms)
    return [(harm.reason, harm.paths, harm.count, harm.example) for harm in found]


@pytest.mark.parametrize(
    ("before", "after", "unserve"),
    [
        ({"v1beta1": WITH_LEGACY}, {"v1beta1": WITH_LEGACY, "v1": PLAIN}, []),
        ({"v1beta1": WITH_LEGACY, "v1": WITH_LEGACY}, {"v1beta1": WITH_LEGACY, "v1": PLAIN}, []),
        (*[{"v1beta1": WITH_LEGACY, "v1": PLAIN, "v2": WITH_LEGACY}] * 2, ["v2"]),
    ],
    ids=["added", "narrowed", "left as the first"],
)
def test_a_value_that_kubectls_version_would_erase_blocks(cluster, before, after, unserve):
    kind = holding_legacy(cluster, before)
    manifest = next_release(kind, after, storage="v1beta1", unserve=unserve)

    report = check(kind, manifest)

    assert (report["verdict"], [item["name"] for item in report["blockedObjects"]]) == ("blocked", ["old"])
    assert "spec.legacy on any write by kubectl, which will prefer v1." in told(report, "DataLoss")["message"]
    assert harms(judge(kind, manifest)) == [("DataLoss", ("spec.legacy",), 1, "default/old")]
    assert check(kind, manifest, allow="widgets:spec.legacy")["verdict"] == "safe"
    allowed = judge(kind, manifest, allow_loss=(("spec", "legacy"),))
    assert (allowed.harms, allowed.allowed[0].paths) == ((), ("spec.legacy",))
    kind.install(manifest)
    label(kind, "v1", "old")
    assert kind.specs()["old"] == {"size": 2}


def test_a_danger_that_was_there_before_blocks_the_check_and_is_no_harm_of_the_change(cluster):
    kind = holding_legacy(cluster, {"v1beta1": WITH_LEGACY, "v1": PLAIN})
    stricter = with_spec(size=INTEGER | {"minimum": 0}, colour=STRING)
    manifest = next_release(kind, {"v1beta1": WITH_LEGACY, "v1": stricter}, storage="v1beta1")

    assert check(kind, manifest)["verdict"] == "blocked"
    judgement = judge(kind, manifest)
    assert (judgement.harms, "DataLoss" in [risk.reason for risk in judgement.doubts]) == ((), True)


def test_a_version_that_any_objects_client_uses_counts_as_kubectls_does(cluster):
    kind = holding_legacy(cluster, {"v1": WITH_LEGACY, "v1beta1": WITH_LEGACY})
    manifest = next_release(kind, {"v1": WITH_LEGACY, "v1beta1": PLAIN}, storage="v1")
    assert check(kind, manifest)["verdict"] == "safe"

    label(kind, "v1beta1", "plain", "controller")

    assert "through v1beta1, which a client uses" in told(check(kind, manifest), "DataLoss")["message"]
    assert harms(judge(kind, manifest)) == [("DataLoss", ("spec.legacy",), 1, "default/old")]


def test_a_field_that_a_managers_version_will_lack_is_named_with_the_manager(cluster):
    kind = cluster.kind({"v1alpha1": PLAIN})
    kind.seed("v1alpha1", widgets(1))

    report = check(kind, next_release(kind, {"v1alpha1": PLAIN, "v1": WITH_LEGACY}, storage="v1"))

    assert (report["verdict"], found(report)) == ("safe", ["NoRollback", "FieldDropped"])
    assert "A write by owner through v1alpha1 will erase spec.legacy" in report["warnings"][1]["message"]


def test_a_default_that_would_erase_the_owners_is_foreseen(cluster):
    kind = cluster.kind({"v1alpha1": PLAIN})
    kind.seed("v1alpha1", widgets(1))
    tiered = with_spec(size=INTEGER, colour=STRING, tier=STRING | {"default": "a"})
    manifest = next_release(kind, {"v1alpha1": PLAIN, "v1": tiered}, storage="v1")

    report = check(kind, manifest)

    assert (report["verdict"], told(report, "OwnershipLost")["paths"]) == ("safe", ["spec.tier"])
    assert told(report, "FieldDropped")["paths"] == ["spec.tier"]
    kind.install(manifest)
    label(kind, "v1", "w00000")
    assert "managedFields" not in kind.stored()["w00000"]["metadata"]


def test_another_type_in_kubectls_version_blocks_until_it_is_waived(cluster):
    kind = holding_legacy(cluster, {"v1beta1": WITH_LEGACY})
    retyped = with_spec(size=INTEGER, colour=STRING, legacy=INTEGER)
    manifest = next_release(kind, {"v1beta1": WITH_LEGACY, "v1": retyped}, storage="v1beta1")

    assert told(check(kind, manifest), "ApplyBroken")["subject"] == "spec.legacy"
    waiver = Waiver(crd="*", reason="ApplyBroken", why="Reviewed.")
    assert check(kind, manifest, waivers=[waiver])["verdict"] == "safe"


def test_a_field_that_only_the_release_has_is_to_be_set_afterwards(cluster):
    kind = holding_legacy(cluster, {"v1beta1": WITH_LEGACY})
    spec = fields(size=INTEGER, colour=STRING, legacy=STRING, groupId=STRING)
    versions = {"v1beta1": with_spec(spec), "v1": with_spec(spec | {"required": ["groupId"]})}

    message = told(check(kind, next_release(kind, versions, storage="v1beta1")), "MissingRequired")["message"]

    assert "spec.groupId, which v1 requires" in message and "set it right after the upgrade" in message


@pytest.mark.parametrize("flag_has_moved", [True, False])
def test_a_webhook_may_go_only_once_no_stored_object_needs_it(cluster, flag_has_moved):
    kind = cluster.kind(conversion=cluster.converter(in_thousands).conversion)
    kind.seed("v1alpha1", {"w": {"size": 5}})
    if flag_has_moved:
        kind.flip("v1")
    manifest = next_release(kind, BOTH, storage="v1", conversion=None)

    report = check(kind, manifest, waivers=[Waiver(crd="*", reason="StillStored", why="No.")])

    command = f"restow migrate {kind.name}" + " --to v1" * (not flag_has_moved)
    assert (report["verdict"], told(report, "StillStored")["commands"]) == ("blocked", [command])
    assert harms(judge(kind, manifest)) == [("StillStored", ("spec.size",), 1, "default/w")]
    migrate(kind, "v1")
    assert (check(kind, manifest)["verdict"], judge(kind, manifest).harms) == ("safe", ())


def overwritten(kind, **options):
    """The paths that an applier of v1alpha1 would overwrite once the webhook is gone."""
    report = check(kind, next_release(kind, BOTH, storage="v1", conversion=None), run=["Writers"], **options)
    return [path for item in report["problems"] if item["reason"] == "VersionInUse" for path in item["paths"]]


def test_a_webhook_may_not_go_while_it_converts_for_an_applier(cluster):
    kind = cluster.kind(conversion=cluster.converter(in_thousands).conversion)
    kind.seed("v1alpha1", {"w": {"size": 5}})
    kind.flip("v1")
    assert overwritten(kind) == ["spec.size"]

    migrate(kind)  # which relabels the applier, and leaves its manifest as it is

    assert (overwritten(kind), overwritten(kind, allow="spec.size")) == (["spec.size"], [])
    kind.install(next_release(kind, BOTH, storage="v1", conversion=None))
    assert kind.try_apply("v1alpha1", "w", {"size": 5}).ok
    assert kind.specs() == {"w": {"size": 5}}  # and no longer 5000


@pytest.mark.parametrize(
    ("manifest", "paths"), [(None, []), ("v1", []), ("v1alpha1", ["spec.size"])], ids=str
)
def test_an_object_that_was_created_counts_by_its_last_client_side_apply(cluster, manifest, paths):
    kind = cluster.kind(conversion=cluster.converter(in_thousands).conversion)
    notes = {LAST_APPLIED: json.dumps(kind.body(manifest, "w", {}))} if manifest else {}
    cluster.create(kind.path("v1alpha1"), kind.body("v1alpha1", "w", {"size": 5}, annotations=notes))
    kind.flip("v1")
    migrate(kind)

    assert overwritten(kind) == paths


def test_an_applier_holds_no_webhook_that_changes_nothing_or_is_dead(cluster):
    webhooks = cluster.converter(), cluster.converter(in_thousands)
    kinds = [flipped(cluster, conversion=webhook.conversion) for webhook in webhooks]
    for kind in kinds:
        migrate(kind)
    webhooks[1].running = False

    for kind in kinds:
        report = check(kind, next_release(kind, BOTH, storage="v1", conversion=None), run=["Writers"])
        assert (report["verdict"], found(report)) == ("safe", ["ConversionRemoved"])


def test_the_edit_that_mends_an_object_goes_through_the_stored_version(cluster):
    kind = holding_legacy(cluster, {"v1beta1": WITH_LEGACY, "v1": WITH_LEGACY})
    retyped = with_spec(size=INTEGER, colour=STRING, legacy=INTEGER)

    report = check(kind, next_release(kind, {"v1beta1": retyped, "v1": retyped}, storage="v1beta1"))

    command = f"kubectl edit widgets.v1beta1.{kind.group} old -n default"
    assert {item["command"] for item in report["findings"]} == {command}


def test_a_webhook_may_not_go_while_it_converts_for_kubectl(cluster):
    same, scaled = (
        cluster.kind(conversion=cluster.converter(*how).conversion) for how in ([], [in_thousands])
    )
    verdicts = []
    for kind in (same, scaled):
        kind.seed("v1alpha1", {"w": {"size": 5}})
        manifest = next_release(kind, BOTH, storage="v1alpha1", conversion=None)
        verdicts.append(check(kind, manifest)["verdict"])

    assert verdicts == ["safe", "blocked"]
    assert harms(judge(scaled, manifest)) == [("DataLoss", ("spec.size",), 1, "default/w")]
    assert check(scaled, manifest, allow="spec.size")["verdict"] == "safe"


def test_a_dead_webhook_may_go_once_every_object_is_migrated(cluster):
    webhook = cluster.converter(in_thousands)
    kind = flipped(cluster, conversion=webhook.conversion)
    migrate(kind)
    webhook.running = False

    assert check(kind, next_release(kind, BOTH, storage="v1", conversion=None))["verdict"] == "safe"


def test_a_preferred_version_that_only_a_webhook_can_fill_is_unproven(cluster):
    conversion = cluster.converter().conversion
    kind = holding_legacy(cluster, {"v1beta1": WITH_LEGACY})
    lacking, whole = (
        next_release(kind, {"v1beta1": WITH_LEGACY, "v1": schema}, storage="v1beta1", conversion=conversion)
        for schema in (PLAIN, WITH_LEGACY)
    )

    report = check(kind, lacking)

    assert (report["verdict"], told(report, "Unproven")["paths"]) == ("unproven", ["spec.legacy"])
    assert judge(kind, lacking).harms == ()
    assert check(kind, lacking, skip=["Conversion"])["verdict"] == check(kind, whole)["verdict"] == "safe"


def test_a_field_that_kubectls_version_drops_is_lost_under_a_webhook_too(cluster):
    versions = {"v1beta1": WITH_LEGACY, "v1": WITH_LEGACY}
    kind = holding_legacy(cluster, versions, conversion=cluster.converter().conversion)

    report = check(kind, next_release(kind, versions | {"v1": PLAIN}, storage="v1beta1"))

    assert told(report, "DataLoss")["subject"] == "spec.legacy"


@pytest.mark.parametrize("change", ["removed", "narrowed", "unconverted"])
def test_a_prune_by_hand_leaves_a_release_unproven_until_a_migration(cluster, change):
    conversion = cluster.converter().conversion if change == "unconverted" else None
    kind = flipped(cluster, conversion=conversion)
    for name, obj in kind.stored().items():  # so that no entry gives the old version away
        cluster.commit(
            kind.name, ("default", name), obj | {"metadata": obj["metadata"] | {"managedFields": []}}
        )
    cluster.patch(f"{kind.crd_path}/status", {"status": {"storedVersions": ["v1"]}})
    versions = {"removed": {"v1": PLAIN}, "narrowed": BOTH | {"v1alpha1": with_spec(size=INTEGER)}}.get(
        change, BOTH
    )
    manifest = next_release(kind, versions, storage="v1", conversion=None)

    assert told(check(kind, manifest), "ForeignPrune")["commands"] == [f"restow migrate {kind.name}"]
    assert check(kind, manifest)["verdict"] == "unproven"
    migrate(kind)
    assert check(kind, manifest)["verdict"] == "safe"


@pytest.mark.parametrize(
    "versions",
    [
        {"v1alpha1": PLAIN, "v1": WITH_LEGACY},
        {"v1alpha1": WITH_LEGACY, "v1": PLAIN},
        {"v1alpha1": PLAIN | {"description": "New."}, "v1": PLAIN},
        BOTH | {"v2": PLAIN},
    ],
)
@pytest.mark.parametrize("storage", ["v1alpha1", "v1"])
def test_a_change_that_the_schemas_show_to_be_harmless_makes_no_request(cluster, versions, storage):
    kind = cluster.kind()
    kind.seed("v1alpha1", widgets(3))

    assert judge(kind, next_release(kind, versions, storage=storage)).harms == ()
    assert cluster.requests == []


def test_entries_of_a_version_that_goes_are_a_certain_harm(cluster):
    kind = holding_legacy(cluster, {"v1": WITH_LEGACY, "v1beta1": WITH_LEGACY})
    label(kind, "v1beta1", "plain")

    judgement = judge(kind, kind.edited(remove=["v1beta1"]))

    assert harms(judgement) == [("StaleManagedFields", (), 1, "default/plain")]


def test_one_command_allows_every_lost_path(cluster):
    many = {f"f{number:02}": STRING for number in range(60)}
    kind = cluster.kind({"v1": with_spec(**many)})
    kind.seed("v1", {"w": dict.fromkeys(many, "x")})
    manifest = next_release(kind, {"v1": with_spec(size=INTEGER)}, storage="v1")

    (command,) = {item["command"] for item in check(kind, manifest)["findings"]}

    assert check(kind, manifest, allow=command.split()[-1])["verdict"] == "safe"


def test_objects_in_two_versions_are_judged_through_both_on_every_page(cluster):
    shaped = with_spec(size=INTEGER, shape=STRING, colour=STRING)
    kind = flipped(cluster, widgets(300, legacy="x"), {"v1alpha1": WITH_LEGACY, "v1": shaped})
    kind.seed("v1", {"round": {"shape": "round"}, "red": {"colour": "red"}, "z": {}})
    versions = {"v1alpha1": WITH_LEGACY, "v1": with_spec(size=INTEGER, colour=INTEGER)}

    report = check(kind, next_release(kind, versions, storage="v1"))

    assert {(item["reason"], item["subject"]): item["count"] for item in report["findings"]} == {
        ("DataLoss", "spec.legacy"): 300,
        ("DataLoss", "spec.shape"): 1,
        ("InvalidInTarget", "spec.colour"): 1,
    }
    assert (report["total"], report["done"]) == (303, 1)
