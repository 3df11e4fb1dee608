"""The plan of an upgrade, and the CRDs that it writes, are functions of the check's findings."""

import copy
import random

import pytest

from restow.check.comparing import paired
from restow.model.checks import Check, Result
from restow.model.crd import Crd
from restow.model.facts import Again, Fact, Notice, restow
from restow.model.reasons import Reason
from restow.model.scaffold import without_borrowed
from restow.model.schema.tree import fits
from restow.upgrade.interim import bridge, while_migrating
from restow.upgrade.manifest import adopted, body_of, own_apply
from restow.upgrade.planning import Mending, Order, plan_release, steps_of
from tests.support import edits
from tests.support.releases import crd
from tests.support.schemas import PLAIN

BUNDLE = "LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0t"
HOOK = {
    "conversion": {
        "strategy": "Webhook",
        "webhook": {"clientConfig": {"url": "https://hook.invalid", "caBundle": BUNDLE}},
    }
}
FLUX = {"labels": {"kustomize.toolkit.fluxcd.io/name": "crds"}}
HELM = {"labels": {"app.kubernetes.io/managed-by": "Helm"}}
BUNDLE_FIELDS = {"f:conversion": {"f:webhook": {"f:clientConfig": {"f:caBundle": {}}}}}


def owner(manager, operation="Update", **spec):
    return {"manager": manager, "operation": operation, "fieldsV1": {"f:spec": spec}}


INSTALLER = owner(
    "installer", "Apply", **{"f:group": {}, "f:versions": {}, "f:conversion": {"f:strategy": {}}}
)
INJECTOR = owner("injector", **BUNDLE_FIELDS)


def files(*versions, metadata=None, **options):
    """The first version is stored."""
    manifest = crd(**dict.fromkeys(versions, PLAIN), **options)
    return Crd(manifest | {"metadata": manifest["metadata"] | (metadata or {})})


def live(*versions, stored=None, metadata=None, owners=(INSTALLER,), **options):
    metadata = {"uid": "1", "generation": 1, "managedFields": list(owners)} | (metadata or {})
    raw = files(*versions, metadata=metadata, **options).raw
    return Crd(raw | {"status": {"storedVersions": stored or [versions[0]]}})


def plan(present, release, *problems, may_prepare=True, **order):
    checked = paired(present, release, ())
    checked.problems += problems
    (planned,) = plan_release([checked], Order(**order), may_prepare=may_prepare)
    return planned, list(steps_of([planned], Order(**order)))


def reasons(planned):
    return [problem.reason for problem in planned.checked.problems]


def held(name, version, *, mendable=True):
    check = Check(name, Result.FAILED, remedies=(restow("repair"),) * mendable)
    return Notice(
        Reason.VERSION_IN_USE, Fact("retire.withdrawn", version=version, removed=True, check=check, why=None)
    )


def found(reason):
    return Notice(reason, Fact("upgrade.terminating"))  # the plan reads no words


@pytest.mark.parametrize(
    ("present", "release", "problems", "first", "steps"),
    [
        (None, files("v1"), [], "", ["apply"]),
        (live("v1"), files("v1"), [], "", []),
        (live("v2", "v1", stored=["v1", "v2"]), files("v2", "v1"), [], "", ["migrate"]),
        (live("v1"), files("v2", "v1"), [], "", ["apply", "migrate"]),
        (live("v1", "v2"), files("v2"), [], "v2", ["migrate-first", "apply"]),
        (live("v1", "v2"), files("v3", "v2"), [], "v2", ["migrate-first", "apply", "migrate"]),
        (live("v1"), files("v3", "v2"), [], "", ["bridge", "apply"]),
        (live("v2", "v1"), files("v2"), [found(Reason.FOREIGN_PRUNE)], "v2", ["migrate-first", "apply"]),
        (live("v2", "v1"), files("v2"), [found(Reason.STALE_MANAGED_FIELDS)], "", ["mend", "apply"]),
        (live("v2", "v1"), files("v2"), [held("OwnerReferences", "v1")], "", ["mend", "apply"]),
        (
            live("v1", "v2", spec=HOOK),
            files("v2", "v1"),
            [found(Reason.STILL_STORED)],
            "v2",
            ["migrate-first", "apply"],
        ),
        (
            live("v1"),
            files("v2", "v1", unserved=["v1"]),
            [held("OwnerReferences", "v1")],
            "",
            ["bridge", "mend", "apply"],
        ),
    ],
)
def test_the_steps_clear_what_restow_can_clear(present, release, problems, first, steps):
    planned, actions = plan(present, release, *problems)
    assert (planned.migrates_first_to, actions, reasons(planned)) == (first, steps, [])


@pytest.mark.parametrize(
    ("present", "release", "problems", "reason"),
    [
        (live("v1"), files("v3", "v2", spec=HOOK), [], "NoSharedVersion"),
        (live("v1", "v2", unserved=["v2"]), files("v2"), [], "StoredVersionRemoved"),
        (live("v2", "v1"), files("v2"), [held("OwnerReferences", "v1", mendable=False)], "VersionInUse"),
        (live("v2", "v1"), files("v2"), [held("Configuration", "v1")], "VersionInUse"),
        (live("v1", metadata={"deletionTimestamp": "now"}), files("v1"), [], "Terminating"),
    ],
)
def test_what_it_cannot_clear_stays(present, release, problems, reason):
    assert reasons(plan(present, release, *problems)[0]) == [reason]


def test_the_last_plan_clears_nothing():
    planned, _ = plan(live("v1", "v2"), files("v2"), may_prepare=False)
    assert (planned.prepares, reasons(planned)) == (False, ["StoredVersionRemoved"])


def test_a_bridge_waits_until_the_webhook_has_converted_every_object():
    waiting, steps = plan(live("v2", "v1", stored=["v1", "v2"], spec=HOOK), files("v3"))
    assert (waiting.migrates_first_to, waiting.bridge, steps) == (
        "v2",
        None,
        ["migrate-first", "bridge", "apply"],
    )

    built = plan(live("v2", "v1", spec=HOOK), files("v3"))[0].bridge
    assert (built.served, built.storage, built.webhook) == (["v2", "v3"], "v2", None)


@pytest.mark.parametrize(
    ("now", "then", "back"),
    [("v2", "v1", True), ("v1", "v1beta1", True), ("v2beta1", "v1", True), ("v1", "v2beta1", False)],
)
def test_going_back_needs_the_flag(now, then, back):
    planned, _ = plan(live(now, then), files(then, now))
    asked = [(Reason.DOWNGRADE, (Again(adding=("--downgrade",)),))]
    assert [(problem.reason, problem.remedies) for problem in planned.checked.problems] == asked * back
    assert reasons(plan(live(now, then), files(then, now), downgrade=True)[0]) == []


def test_going_back_mends_the_later_versions_too():
    holds = [held("OwnerReferences", "v3"), held("HelmReleases", "v2")]
    planned, _ = plan(live("v3", "v2", "v1"), files("v1"), *holds, downgrade=True)
    assert (planned.migrates_first_to, planned.mending) == ("v1", Mending(also_old=("v2", "v3"), helm=True))


@pytest.mark.parametrize(
    ("marks", "release", "order", "adding"),
    [
        (FLUX, files("v2", "v1"), {}, [("--no-apply",)]),
        (FLUX, files("v2", "v1"), {"applies": False}, []),
        (FLUX, files("v2", "v1"), {"overrules_installer": True}, []),
        (FLUX, files("v1"), {}, []),
        (FLUX, files("v2"), {"applies": False}, [("--skip-check", "ManagedElsewhere")]),
        (HELM, files("v2"), {"applies": False}, []),
    ],
)
def test_an_installer_keeps_its_crds(marks, release, order, adding):
    planned, _ = plan(live("v1", metadata=marks), release, **order)
    assert [problem.remedies[0].adding for problem in planned.checked.problems] == adding


@pytest.mark.parametrize(
    ("cluster", "in_files", "differs"),
    [
        ({}, {"annotations": {"helm.sh/resource-policy": "keep"}}, True),
        ({"labels": {"release": "1"}}, {"labels": {"release": "2"}}, True),
        ({"labels": {"release": "1", "more": ""}}, {"labels": {"release": "1"}}, False),
        (HELM, {"labels": {"app.kubernetes.io/managed-by": "kustomize"}}, False),
    ],
)
def test_a_label_or_an_annotation_is_part_of_the_release(cluster, in_files, differs):
    assert (
        plan(live("v1", metadata=cluster), files("v1", metadata=in_files), applies=False)[0].differs
        == differs
    )


def test_an_injectors_part_of_a_webhook_that_goes_passes_to_the_installer():
    present = live("v1", spec=HOOK, owners=[INSTALLER, INJECTOR])
    refusal = Notice(Reason.RELEASE_REFUSED, Fact("check_apply.webhook-part-stays"))

    planned, steps = plan(present, files("v1"), refusal, applies=False)

    assert (steps, reasons(planned)) == (["hand-over-webhook", "await-installer"], [])
    (entry,) = adopted(present, files("v1"))
    assert (entry["manager"], *entry["fieldsV1"]["f:spec"]["f:conversion"]) == (
        "installer",
        "f:strategy",
        "f:webhook",
    )
    assert own_apply(present, files("v1")).body["spec"]["conversion"] is None


def test_what_others_own_stays_theirs_unless_the_release_takes_it_away():
    installer = owner("installer", "Apply", **{"f:group": {}, "f:versions": {}})
    product = owner("product", **{"f:conversion": {"f:strategy": {}, "f:webhook": {}}})
    present = live("v1", spec=HOOK, owners=[installer, product])
    assert adopted(present, files("v1")) is None
    assert len(adopted(present, files("v1", spec={"conversion": {"strategy": "None"}}))) == 1

    creator = owner("kubectl-create", **{"f:group": {}, "f:preserveUnknownFields": {}})
    legacy = live("v1", spec={"preserveUnknownFields": True}, owners=[creator])
    assert adopted(legacy, files("v1"))[0]["fieldsV1"] == {"f:spec": {"f:group": {}}}


@pytest.mark.parametrize(
    ("owners", "sent"), [([INSTALLER, INJECTOR], None), ([owner("kubectl", **BUNDLE_FIELDS)], BUNDLE)]
)
def test_a_placeholder_never_replaces_the_real_bundle(owners, sent):
    placeholder = copy.deepcopy(HOOK)
    placeholder["conversion"]["webhook"]["clientConfig"]["caBundle"] = "Cg=="
    body = body_of(files("v1", spec=placeholder), live("v1", spec=HOOK, owners=owners))
    assert body["spec"]["conversion"]["webhook"]["clientConfig"].get("caBundle") == sent


def test_a_stored_version_is_unserved_last():
    release = files("v3", "v2", "v1", unserved=["v1", "v2"])
    assert while_migrating(release, live("v2", "v1")).served == ["v3", "v2"]
    assert while_migrating(release, None).spec == release.spec


@pytest.mark.parametrize("seed", range(40))
def test_the_old_version_borrows_every_field_of_the_new_one_and_gives_it_back(seed):
    source = random.Random(seed)
    full = edits.first_release(source, "example.com", "widgets")
    (new,) = full["spec"]["versions"]
    old = copy.deepcopy(new) | {"name": "v1beta1"}
    spec = old["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
    for fields in (spec["inner"]["properties"], spec["ports"]["items"]["properties"], spec):
        for name in source.sample(sorted(fields), source.randrange(len(fields) + 1)):
            del fields[name]
    spec.get("inner", {}).get("properties") or spec.get("inner", {}).pop("properties", None)
    spec.get("ports", {"items": {}})["items"].get("properties") or spec.pop("ports", None)
    spec["note"] = {"type": "string"}
    present = Crd(Crd(full).with_spec(versions=[old]).raw | {"status": {"storedVersions": ["v1beta1"]}})
    release = Crd(full).with_spec(versions=[old | {"storage": False}, new])
    obj = dict(zip(("spec", "status"), edits.contents(source, full), strict=True))

    for interim in (while_migrating(release, present), bridge(present, release)):
        assert fits(obj, interim.schema("v1beta1"))
        assert without_borrowed(interim).versions["v1beta1"]["schema"] == old["schema"]
