"""restow trusts only a prune that it can prove, and every doubt has a way out."""

import pytest

from restow.migrate.prune import keep_on_record
from restow.migrate.steps import migrate_crd, relabel
from restow.model.crd import Crd
from restow.model.prunes import is_proven, shows_a_prune
from restow.rewrite.rewriting import rewrite_resource
from tests.support.checking import check
from tests.support.engine import flipped, widgets
from tests.support.schemas import PLAIN, WITH_LEGACY
from tests.support.standin import StandIn


@pytest.fixture
def cluster():
    return StandIn()


def by_hand(cluster, kind):
    cluster.patch(f"{kind.crd_path}/status", {"status": {"storedVersions": ["v1"]}}, fieldManager="kubectl")


def without_a_trace(cluster, kind):
    entries = kind.crd()["metadata"]["managedFields"]
    by_hand(cluster, kind)
    cluster.patch(kind.crd_path, {"metadata": {"managedFields": entries}})


def by_a_failed_migrator(cluster, kind):
    failed = {"type": "StorageMigrating", "status": "True", "reason": "MigrationFailed"}
    cluster.patch(f"{kind.crd_path}/status", [{"op": "add", "path": "/status/conditions/-", "value": failed}])
    by_hand(cluster, kind)


PRUNES = {by_hand: "ForeignPrune", without_a_trace: "ForeignPrune", by_a_failed_migrator: "StillStored"}


def doubt(cluster, kind):
    """Gives the reason why `check -f` holds a release that removes the old version."""
    problems = check(kind, kind.edited(remove=["v1alpha1"]))["problems"]
    return next((problem["reason"] for problem in problems), None)


def described(kind):
    kind.install(kind.edited() | {"spec": kind.edited()["spec"] | {"preserveUnknownFields": False}})


@pytest.mark.parametrize("prune", PRUNES)
def test_a_prune_by_another_holds_a_removal_until_restow_has_migrated(cluster, prune):
    kind = flipped(cluster)
    prune(cluster, kind)
    assert doubt(cluster, kind) == PRUNES[prune]

    assert cluster.run(migrate_crd(cluster.job(), kind.name, vouch=True)).ok

    assert (kind.versions_in_etcd(), doubt(cluster, kind)) == ({"v1": 3}, None)
    assert cluster.run(migrate_crd(cluster.job(), kind.name, vouch=True)).verdict == "current"


@pytest.mark.parametrize("prune", PRUNES)
def test_a_rewrite_after_a_prune_by_another_still_proves_each_object(cluster, prune):
    kind = flipped(cluster, {"a": {"legacy": "x"}}, {"v1alpha1": WITH_LEGACY, "v1": PLAIN})
    prune(cluster, kind)

    outcome = cluster.run(rewrite_resource(cluster.job(), Crd(kind.crd()).resource("v1")))

    assert (outcome.verdict, kind.specs()) == ("blocked", {"a": {"legacy": "x"}})


def test_restows_record_goes_with_the_next_prune_by_another(cluster):
    kind = flipped(cluster)
    cluster.run(migrate_crd(cluster.job(), kind.name))
    assert is_proven(Crd(kind.crd()))

    kind.flip("v1alpha1")
    kind.flip("v1")
    by_hand(cluster, kind)

    assert shows_a_prune(Crd(kind.crd()))


@pytest.mark.parametrize("known_by", ["generation", "record", "no objects", "later writes", None])
def test_a_version_that_was_never_stored_raises_no_alarm_where_that_can_be_known(cluster, known_by):
    kind = cluster.kind({"v1": PLAIN, "v1alpha1": PLAIN})
    kind.seed("v1", {} if known_by == "no objects" else widgets(2))
    if known_by == "record":
        cluster.run(keep_on_record(cluster.api(), Crd(kind.crd())))
    if known_by != "generation":
        described(kind)
    cluster.wait(60)
    for name in widgets(2) if known_by == "later writes" else ():
        cluster.patch(kind.path("v1", name), {"spec": {"size": 7}})

    assert doubt(cluster, kind) == (None if known_by else "ForeignPrune")


def test_an_unserved_version_that_nothing_shows_to_have_been_stored_holds_nothing_back(cluster):
    kind = cluster.kind({"v1": PLAIN, "v1alpha1": WITH_LEGACY})
    kind.seed("v1", widgets(2))
    manifest = kind.edited()
    manifest["spec"]["versions"][1]["served"] = False
    kind.install(manifest)

    assert cluster.run(migrate_crd(cluster.job(), kind.name, vouch=True)).ok
    assert doubt(cluster, kind) is None


def test_relabelling_after_a_prune_by_another_proves_what_it_writes(cluster):
    kind = cluster.kind({"v1alpha1": WITH_LEGACY, "v1beta1": WITH_LEGACY, "v1": PLAIN})
    kind.seed("v1alpha1", {"a": {"legacy": "x"}, "untouched": {"size": 1}})
    cluster.patch(kind.path("v1beta1", "a"), {"spec": {"size": 1}}, fieldManager="editor")
    kind.install(kind.edited(storage="v1", unserve=["v1beta1"]))
    by_hand(cluster, kind)
    before = kind.stored()

    outcome = cluster.run(relabel(cluster.job(), Crd(kind.crd())))

    assert (outcome.ok, kind.stored()) == (False, before)


def test_an_apply_of_the_status_is_no_sign_of_a_prune_where_the_flag_has_never_moved(cluster):
    kind = cluster.kind({"v1": PLAIN, "v1alpha1": PLAIN})
    raw = kind.crd()
    theirs = {"manager": "migrator", "operation": "Apply", "subresource": "status"}
    metadata = raw["metadata"] | {"managedFields": [theirs]}

    assert is_proven(Crd(raw | {"metadata": metadata}))
    assert shows_a_prune(Crd(raw | {"metadata": metadata | {"generation": 2}}))
