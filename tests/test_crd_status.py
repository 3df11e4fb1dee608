"""The next step that `restow status` names, and when it warns about a certificate."""

import base64

import pytest

from restow.model.crd import Crd
from restow.model.durations import format_time
from restow.model.facts import Fact, restow
from restow.model.migration.resource import Migration
from restow.report.formats.text import narrow
from restow.report.status import product_of, status_report
from restow.sandbox.authority import Authority
from restow.status.crd_status import readable_versions, status_of
from restow.status.stages import stage_of
from restow.status.survey import is_held
from restow.status.webhook_health import bundle_expiry, expiry_notice

DAY = 86400


def crd(versions, stored=None, labels=None, conditions=(), group="a.io"):
    """The first version is stored, and one that ends in ! is not served."""
    listed = [
        {"name": name.rstrip("!"), "served": "!" not in name, "storage": index == 0}
        for index, name in enumerate(versions.split())
    ]
    return Crd(
        {
            "metadata": {"name": f"ws.{group}", "labels": labels},
            "spec": {"group": group, "names": {"plural": "ws", "kind": "W"}, "versions": listed},
            "status": {"storedVersions": stored or [listed[0]["name"]], "conditions": list(conditions)},
        }
    )


@pytest.mark.parametrize(
    ("versions", "stored", "state", "step", "readable"),
    [
        ("v1 v1beta1", ["v1beta1", "v1"], "NeedsMigration", "migrate ws.a.io", "v1 v1beta1"),
        ("v1 v1beta1!", ["v1beta1", "v1"], "NeedsMigration", "migrate ws.a.io", "v1"),
        ("v1! v1beta1", ["v1beta1", "v1"], "NeedsMigration", "retire ws.a.io v1 --undo", "v1beta1"),
        ("v1 v1beta1 v1alpha1", None, "OldVersionServed", "retire ws.a.io v1alpha1", "v1"),
        ("v1 v1beta1!", None, "OldVersionListed", "retire ws.a.io v1beta1 --remove", "v1"),
        ("v1beta1 v1 v2", None, "NewerVersionServed", "check ws.a.io --to v2", "v1beta1"),
        ("v1 v2beta1", None, "Current", None, "v1"),
    ],
)
def test_the_next_step_and_the_versions_that_may_be_read(versions, stored, state, step, readable):
    stage = stage_of(crd(versions, stored))
    assert (stage.state, stage.remedy) == (state, step and restow(*step.split()))
    assert readable_versions(crd(versions, stored)) == readable.split()


def test_the_report_begins_with_the_answer_and_advises_no_edit_of_a_vendors_crd():
    helm = {"app.kubernetes.io/managed-by": "Helm"}
    crds = [
        crd("v1 v1beta1", ["v1beta1", "v1"], group="source.toolkit.fluxcd.io"),
        crd("v1 v1beta1", group="helm.toolkit.fluxcd.io"),
        crd("v1 v1beta1!", labels=helm, group="cert-manager.io"),
        crd("v1", group="single.example.com"),
    ]
    statuses = [status_of(item, []) for item in crds]

    bare, everything = status_report(statuses, [], asked=False), status_report(statuses, [], asked=True)

    text = narrow([bare], False)
    assert bare.answer == "4 CRDs: 1 has a step for you, 2 await their vendor, 1 needs nothing."
    assert [item.name in text for item in crds] == [True, False, False, False]
    assert "restow migrate ws.source.toolkit.fluxcd.io" in text
    assert "cert-manager.io (1), fluxcd.io (1)" in text
    assert [len(report.to_json()["crds"]) for report in (bare, everything)] == [3, 4]
    assert all(item.name in narrow([everything], False) for item in crds)
    assert "retire" not in text + narrow([everything, status_report(statuses[2:3], [], asked=True)], True)
    assert bare.to_json()["crds"][2]["next"].startswith("wait for a release that removes v1beta1")


@pytest.mark.parametrize(
    ("group", "product"),
    [
        ("source.toolkit.fluxcd.io", "fluxcd.io"),
        ("gateway.networking.k8s.io", "gateway.networking.k8s.io"),
        ("bootstrap.cluster.x-k8s.io", "cluster.x-k8s.io"),
    ],
)
def test_unrelated_projects_under_one_domain_are_different_products(group, product):
    assert product_of(group) == product


def test_an_operator_is_gone_once_it_has_released_its_lease_or_let_it_lapse():
    lease = {"holderIdentity": "a", "leaseDurationSeconds": 15, "renewTime": format_time(DAY, "microseconds")}
    assert [is_held(lease, DAY + later) for later in (10, 30, 60)] == [True, True, False]
    assert not is_held(lease | {"holderIdentity": ""}, DAY)


def test_only_conditions_that_are_bad_news_are_shown():
    states = {
        "Established": "True",
        "NamesAccepted": "False",
        "NonStructuralSchema": "True",
        "Novel": "False",
    }
    status = status_of(
        crd("v1", conditions=[{"type": key, "status": value} for key, value in states.items()]), []
    )
    assert [item.reason for item in status.problems] == ["NameClash"]
    assert [item.reason for item in status.warnings] == ["NonStructuralSchema"]


def test_a_bundle_lasts_as_long_as_its_last_certificate(tmp_path):
    authority = Authority(tmp_path)
    old, new = authority.issue("old", days=-1).certificate.read_bytes(), authority.certificate.read_bytes()
    ends = [bundle_expiry(base64.b64encode(pem).decode()) for pem in (old, old + new, new)]
    assert ends[0] < ends[1] == ends[2]
    assert [bundle_expiry(text) for text in ("Cg==", "not base64")] == [None, None]


@pytest.mark.parametrize(
    ("days", "reason"), [(-1, "WebhookCertificateInvalid"), (27, "WebhookCertificateExpiring"), (30, None)]
)
def test_a_certificate_is_expiring_once_its_renewal_is_overdue(days, reason):
    notice = expiry_notice(Fact("status.certificate"), 100 * DAY + days * DAY, 100 * DAY)
    assert (notice and notice.reason) == reason


def migration(phase, reason, **spec):
    status = {"phase": phase, "reason": reason, "message": "Why."}
    metadata = {"name": "m", "uid": "1", "generation": 1, "creationTimestamp": format_time(DAY)}
    spec |= {"crd": "ws.a.io", "rollbackWindow": "1d"}
    return Migration({"metadata": metadata, "spec": spec, "status": status})


@pytest.mark.parametrize(
    ("running", "operated", "verdict", "verb"),
    [
        (migration("Migrating", "Rewriting"), True, "migrating", "wait"),
        (migration("Migrating", "Rewriting", suspend=True), True, "actionable", "patch"),
        (migration("Blocked", "DataLoss"), True, "broken", "describe"),
        (migration("Migrating", "Rewriting"), False, "actionable", "migrate"),
    ],
)
def test_a_migration_gives_the_next_step_only_while_an_operator_runs_it(running, operated, verdict, verb):
    status = status_of(crd("v1 v1beta1", ["v1beta1", "v1"]), [running], operated=operated)

    (entry,) = status_report([status], [], asked=True).entries

    assert (entry.verdict, entry.data["next"].arguments[0]) == (verdict, verb)
    assert [item.reason for item in entry.warnings] == ([] if operated else ["OperatorNotRunning"])
