"""Whole upgrades around a Helm command, with stand-ins for the cluster and for Helm."""

import pytest

from restow.check.request import Request
from restow.files.reading import Release
from restow.helm.checking import check_command
from restow.helm.upgrading import upgrade_with_helm
from restow.model.checks import CHECKS
from restow.model.guard import JUDGED
from restow.report.helm import command_report, helm_upgrade_report
from restow.upgrade.planning import Order
from tests.support.engine import widgets
from tests.support.schemas import INTEGER, PLAIN, with_spec
from tests.support.standin import StandIn
from tests.support.standin.cluster import Kind
from tests.support.standin.helm import MARKS, Shop
from tests.test_helm_commands import crd, widget

UPGRADE = "upgrade shop chart"
REQUEST = Request(files=Release((), [], [], set()), quiet=0)
FLIPPED = crd(v2=PLAIN, v1=PLAIN)


@pytest.fixture
def shop():
    return Shop(StandIn())


@pytest.fixture
def kind(shop):
    """Helm has installed it from the chart's templates."""
    shop.deploy([crd()])
    kind = Kind(shop.cluster, crd())
    kind.seed("v1", widgets(3))
    return kind


def upgraded(shop, line=UPGRADE, **order):
    job = shop.cluster.job(skip_checks=frozenset(CHECKS))
    result = shop.cluster.run(upgrade_with_helm(job, shop.helm(line), REQUEST, Order(**order)))
    return helm_upgrade_report(result, REQUEST)


def reasons(report):
    return [
        item.reason for item in (*report.problems, *(x for entry in report.entries for x in entry.blockers))
    ]


def test_a_crd_that_the_charts_objects_need_goes_ahead_of_helm_and_a_rollback_goes_back(shop, kind):
    shop.templates = [FLIPPED, widget("v2", size=7)]

    assert upgraded(shop, dry_run=True).notes == [
        "1. Apply ahead of Helm: widgets.",
        "2. Run Helm.",
        "3. Settle once, then migrate to the new storage versions: widgets.",
    ]
    assert (kind.served(), shop.runs) == (["v1"], 0)

    assert upgraded(shop).answer == "Helm has run, and the cluster has the release. 1 CRD: 1 upgraded."
    assert (kind.versions_in_etcd(), kind.stored_versions()) == ({"v2": 4}, ["v2"])
    assert kind.crd()["metadata"]["annotations"] == MARKS

    assert upgraded(shop, "rollback shop").ok
    assert (kind.versions_in_etcd(), kind.served()) == ({"v1": 4}, ["v1"])
    assert kind.specs() == widgets(3) | {"own": {"size": 7}}


def test_a_new_crd_is_created_as_helms_own(shop):
    shop.templates = [crd(), widget("v1", size=7)]

    report = upgraded(shop, "install shop chart")

    kind = Kind(shop.cluster, crd())
    assert (report.ok, kind.specs()) == (True, {"own": {"size": 7}})
    assert {entry["manager"] for entry in kind.crd()["metadata"]["managedFields"]} == {"helm"}


def test_the_crds_folder_keeps_the_recorded_version_served_until_helm_has_run(shop):
    kind = shop.cluster.install(crd())
    shop.deploy([widget("v1", size=7)])
    later = crd(v2=PLAIN, v1=PLAIN)
    later["spec"]["versions"][1]["served"] = False
    shop.crds, shop.templates, shop.fails = [later], [widget("v2", size=7)], True

    assert (reasons(upgraded(shop)), kind.served()) == (["HelmFailed"], ["v2", "v1"])

    shop.fails = False
    assert upgraded(shop).ok
    assert (kind.crd()["spec"]["versions"], kind.versions_in_etcd()) == (later["spec"]["versions"], {"v2": 1})


def test_when_helm_fails_its_pass_for_the_guard_is_taken_back(shop, kind):
    shop.templates, shop.fails = [FLIPPED], True

    report = upgraded(shop)

    assert (report.answer.startswith("Helm has failed"), report.data["helmStatus"]) == (True, 1)
    assert JUDGED not in kind.crd()["metadata"]["annotations"]
    assert any(JUDGED in str(request.body) for request in shop.cluster.requests)


@pytest.mark.parametrize(
    ("line", "templates", "status", "reason"),
    [
        (UPGRADE, [crd(v1=with_spec(colour=INTEGER))], "deployed", "DataLoss"),
        (UPGRADE, [], "deployed", "CRDWouldBeDeleted"),
        ("uninstall shop", [], "deployed", "CRDWouldBeDeleted"),
        (UPGRADE, [crd()], "pending-upgrade", "HelmReleaseBusy"),
        (UPGRADE, [crd(), widget("v1") | {"kind": "Gadget"}], "deployed", "HelmFailed"),
        ("install shop chart", [crd()], "deployed", "HelmFailed"),
        ("rollback shop 5", [], "deployed", "HelmFailed"),
    ],
)
def test_helm_is_not_run_if_anything_blocks(shop, kind, line, templates, status, reason):
    shop.templates, shop.status, before = templates, status, kind.crd()

    report = upgraded(shop, line)

    assert (reasons(report), shop.runs, kind.crd()) == ([reason], 0, before)
    assert report.answer.startswith("Blocked, and Helm was not run")


def test_only_an_uninstall_may_ignore_that_there_is_no_release(shop):
    assert reasons(upgraded(shop, "rollback shop --ignore-not-found")) == ["HelmFailed"]
    assert upgraded(shop, "uninstall shop --ignore-not-found", dry_run=True).ok


def test_a_check_blocks_where_helm_alone_would_fail(shop, kind):
    shop.templates = [FLIPPED, widget("v2", size=7)]

    results = shop.cluster.run(check_command(shop.cluster.job(), shop.helm(UPGRADE), REQUEST))

    assert reasons(command_report(results, REQUEST)) == ["ManifestWouldNotApply"]
