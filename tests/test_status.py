"""What `restow status` finds in objects and webhooks, on the stand-in."""

from unittest import mock

import pytest

from restow.kube.crds import Selection
from restow.migrate.steps import migrate_crd
from restow.model.crd import Crd
from restow.model.facts import restow
from restow.model.findings import Finding
from restow.model.resources import Resource
from restow.report.formats.text import narrow
from restow.report.status import status_report
from restow.report.wording import words
from restow.status.crd_status import status_of
from restow.status.harms import Harms
from restow.status.survey import survey
from tests.support.engine import flipped, widgets
from tests.support.schemas import INTEGER, PLAIN, STRING, WITH_LEGACY, fields, with_spec
from tests.support.standin import StandIn

LOSSY = {"v1alpha1": WITH_LEGACY, "v1": PLAIN}


@pytest.fixture
def cluster():
    return StandIn()


def status(cluster):
    (found,), _ = cluster.run(survey(cluster.job(), Selection()))
    report = status_report([found], [], asked=True)
    assert "secret" not in narrow([report], True) + str(report.to_json())
    return found


def losses(notices):
    return [notice for notice in notices if notice.reason == "DataLoss"]


@pytest.mark.parametrize("flips", [False, True])
def test_a_value_that_an_ordinary_write_erases_is_a_problem(cluster, flips):
    kind = cluster.kind(LOSSY)
    kind.seed("v1alpha1", widgets(2, legacy="secret") | {"safe": {"size": 1}})
    if flips:
        kind.flip("v1")

    (erased,) = status(cluster).problems

    assert (erased.reason, erased.paths) == ("DataLoss", ("spec.legacy",))
    assert "2 objects (such as default/w00000)" in words(erased)


@pytest.mark.parametrize("flips", [False, True])
@pytest.mark.parametrize(
    ("legacy", "spec", "annotations"),
    [
        (STRING, {"size": 1}, {}),
        (STRING | {"default": "x"}, {"size": 1}, {}),
        (STRING, {"legacy": "x"}, {"restow.dev/allow-loss": "spec.legacy"}),
    ],
)
def test_an_unused_field_a_default_and_an_allowed_loss_raise_no_alarm(
    cluster, legacy, spec, annotations, flips
):
    versions = {"v1alpha1": with_spec(size=INTEGER, legacy=legacy), "v1": PLAIN}
    kind = cluster.kind(versions, metadata={"annotations": annotations})
    kind.seed("v1alpha1", {"a": spec})
    if flips:
        kind.flip("v1")

    found = status(cluster)

    assert (found.problems, losses(found.warnings)) == ([], [])


@pytest.mark.parametrize("relabelled", [False, True])
def test_a_manager_of_an_old_version_is_named_once_an_object_holds_a_newer_field(cluster, relabelled):
    kind = flipped(cluster, widgets(2), {"v1alpha1": PLAIN, "v1": with_spec(size=INTEGER, shape=STRING)})
    if relabelled:
        assert cluster.run(migrate_crd(cluster.job(), kind.name)).ok
    assert not losses(status(cluster).warnings)
    cluster.patch(kind.path("v1", "w00001"), {"spec": {"shape": "secret"}}, fieldManager="editor")

    (erased,) = losses(status(cluster).warnings)

    who = "owner" if relabelled else "any client"  # the edit has erased managedFields that named v1alpha1
    assert f"by {who} through v1alpha1 erases spec.shape from 1 object (default/w00001)" in words(erased)


def test_a_value_of_the_wrong_type_is_found_at_any_depth(cluster):
    items = {"type": "array", "items": fields(port=STRING)}
    kind = cluster.kind(dict.fromkeys(("v1", "v1beta1"), with_spec(ports=items)))
    kind.seed("v1", {"a": {"ports": [{"port": "53"}, {"port": 80}, {"port": 81}]}, "b": {}})

    (wrong,) = status(cluster).problems

    assert (wrong.reason, "1 object (default/a), spec.ports[*].port" in words(wrong)) == (
        "InvalidInTarget",
        True,
    )


def test_an_entry_of_a_removed_version_is_a_problem_that_a_repair_mends(cluster):
    kind = flipped(cluster, widgets(1))
    cluster.patch(kind.path("v1", "w00000"), {})
    cluster.patch(f"{kind.crd_path}/status", {"status": {"storedVersions": ["v1"]}})
    kind.remove("v1alpha1")

    (fails,) = status(cluster).problems

    assert (fails.reason, fails.remedies) == ("NextApplyFails", (restow("repair", kind.name),))


def test_a_dead_webhook_is_left_by_moving_the_flag_back(cluster):
    webhook = cluster.converter()
    kind = flipped(cluster, conversion=webhook.conversion)
    webhook.running = False

    # The stand-in's webhook has no address to dial.
    with mock.patch("asyncio.open_connection", side_effect=ConnectionRefusedError):
        found = status(cluster)

    (down,) = found.problems
    assert (down.reason, found.unreadable.counts) == ("WebhookUnavailable", {"v1alpha1": 3})
    assert down.remedies == (restow("migrate", kind.name, "--to", "v1alpha1"),)


def test_a_crd_that_is_being_deleted_is_told_only_what_holds_it_up(cluster):
    kind = flipped(cluster, {"a": {"legacy": "x"}}, LOSSY)
    raw, shown = kind.crd(), {version: kind.get(version, "a") for version in LOSSY}
    crd = Crd(raw | {"metadata": raw["metadata"] | {"deletionTimestamp": "2025-01-01T00:00:00Z"}})
    shown["v1"]["metadata"]["finalizers"] = ["example.com/cleanup"]
    harms = Harms(crd, migrating=False)

    harms.examine(shown, [])

    ((held, grave),) = harms.notices()
    assert (grave, "example.com/cleanup of 1 object (default/a)" in words(held)) == (True, True)
    assert status_of(crd, []).stage.remedy is None


def test_a_manager_is_not_blamed_for_an_object_that_it_always_wrote_through_the_new_version(cluster):
    kind = flipped(cluster, widgets(1), {"v1alpha1": PLAIN, "v1": with_spec(size=INTEGER, shape=STRING)})
    kind.seed("v1", {"new": {"shape": "secret"}})

    assert cluster.run(migrate_crd(cluster.job(), kind.name)).ok

    assert not losses(status(cluster).warnings)


@pytest.mark.parametrize("served", [("v1", "v1alpha1"), ("v1",)])
def test_a_webhook_with_no_service_is_a_problem_only_while_something_needs_it(cluster, served):
    cluster.built_in[Resource("", "v1", "services")] = "Service"
    config = {"service": {"namespace": "default", "name": "hook"}}
    conversion = {"strategy": "Webhook", "webhook": {"clientConfig": config}}
    kind = cluster.kind({"v1": PLAIN, "v1alpha1": PLAIN}, conversion=conversion)
    kind.seed("v1", widgets(2))
    if "v1alpha1" not in served:
        kind.unserve("v1alpha1")

    found = status(cluster)

    _, down = found.problems if "v1alpha1" in served else found.warnings  # the first is the empty caBundle
    retire = restow("retire", kind.name, "v1alpha1", "--skip-check", "Traffic")
    assert ("its Service does not exist" in words(down), found.objects) == (True, 2)
    assert down.remedies == ((retire,) if "v1alpha1" in served else ())


def test_an_object_that_the_webhook_fails_on_is_found_behind_the_first_page(cluster):
    def convert(obj, source, target):
        if obj["spec"]["size"] == 30:
            raise ValueError("secret")

    kind = flipped(cluster, widgets(40), conversion=cluster.converter(convert).conversion)

    with mock.patch("asyncio.open_connection", side_effect=ConnectionRefusedError):
        found = status(cluster)

    (failing,) = found.problems
    assert (failing.reason, found.unreadable.named) == (
        "ConversionFailed",
        [("default", "w00030", "v1alpha1")],
    )
    assert failing.remedies == (restow("migrate", kind.name, "--to", "v1alpha1"),)


def test_a_rule_on_the_root_is_said_to_be_about_the_whole_object(cluster):
    kind = flipped(cluster, {"a": {}})
    harms = Harms(Crd(kind.crd()), migrating=False)

    harms.examine({"v1": kind.get("v1", "a")}, [Finding("ObjectFrozen")])

    ((frozen, grave),) = harms.notices()
    assert (grave, "(default/a), the object as a whole fails a rule of v1" in words(frozen)) == (True, True)
