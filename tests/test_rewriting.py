"""What a pass costs: in owners, in requests, and when it is run again."""

import asyncio
import itertools

import pytest

from restow.engine.job import Job
from restow.migrate import bookmark
from restow.migrate.steps import check_crd, migrate_crd
from restow.model.migration.given_up import given_up
from tests.support.engine import flipped, warned, widgets
from tests.support.schemas import INTEGER, PLAIN, STRING, WITH_LEGACY, fields, with_spec
from tests.support.standin import DROP, DROP_REPLY, StandIn
from tests.support.standin.contract import managers
from tests.support.standin.managers import owned
from tests.support.standin.processes import Process


@pytest.fixture
def cluster():
    return StandIn()


def ports(**extra):
    return with_spec(ports={"type": "array", "items": fields(name=STRING, **extra)}, colour=STRING)


GAINS_DEFAULT = {"v1alpha1": ports(), "v1": ports(protocol=STRING | {"default": "TCP"})}


@pytest.mark.parametrize("mishap", ["none", "lost reply", "conflict"])
def test_a_list_that_gains_a_default_goes_back_to_its_owner(cluster, mishap):
    kind = flipped(cluster, {"a": {"ports": [{"name": "web"}]}}, GAINS_DEFAULT)
    kind.unserve("v1alpha1")  # which leaves only the write that takes the list
    writes = itertools.count(1)

    def interfere(request):
        number = next(writes) if request.rewrites(kind) else 0
        if (mishap, number) == ("conflict", 2):
            cluster.patch(kind.path("v1", "a"), {"spec": {"colour": "red"}}, fieldManager="painter")
        return DROP_REPLY if (mishap, number) == ("lost reply", 1) else None

    cluster.hook = interfere

    assert cluster.run(migrate_crd(cluster.job(), kind.name)).pruned
    entries = kind.stored()["a"]["metadata"]["managedFields"]
    assert {entry["manager"]: owned(entry) for entry in entries} == {"owner": {("spec", "ports")}} | (
        {"painter": {("spec", "colour")}} if mishap == "conflict" else {}
    )


def test_the_list_goes_back_even_after_a_kill_between_the_two_writes(cluster):
    kind = flipped(cluster, {"a": {"ports": [{"name": "web"}]}}, GAINS_DEFAULT)
    kind.unserve("v1alpha1")
    writes = itertools.count(1)

    async def hang(request):
        if request.rewrites(kind) and next(writes) == 2:
            await asyncio.sleep(60)
            return DROP
        return None

    async def killed():
        run = Process(cluster, lambda api: migrate_crd(Job(api=api), kind.name))
        await asyncio.sleep(50)
        await run.kill()

    cluster.hook = hang
    cluster.run(killed())
    assert "restow" in dict(managers(kind.stored()["a"]))

    assert cluster.run(migrate_crd(cluster.job(), kind.name)).pruned
    entries = kind.stored()["a"]["metadata"]["managedFields"]
    assert {entry["manager"]: owned(entry) for entry in entries} == {"owner": {("spec", "ports")}}


def test_while_the_old_version_is_served_one_write_takes_nothing(cluster):
    kind = flipped(cluster, {"a": {"ports": [{"name": "web"}]}}, GAINS_DEFAULT)

    assert cluster.run(migrate_crd(cluster.job(), kind.name)).pruned

    assert sum(request.rewrites(kind) for request in cluster.requests) == 1
    assert (managers(kind.stored()["a"]), kind.stored()["a"]["metadata"]["generation"]) == (
        [("owner", "v1")],
        1,
    )


def test_labels_that_the_server_keeps_are_noticed(cluster):
    def no_beta(obj, source, target):
        if broken and target == "v1beta1":
            raise ValueError("no")

    broken, cluster.keeps_untrackable_managers = False, True
    versions = dict.fromkeys(("v1alpha1", "v1beta1", "v1"), PLAIN)
    kind = cluster.kind(versions, conversion=cluster.converter(no_beta).conversion)
    kind.seed("v1alpha1", {"a": {"size": 1}})
    cluster.patch(kind.path("v1beta1", "a"), {"spec": {"colour": "red"}}, fieldManager="painter")
    kind.flip("v1")
    broken = True

    assert cluster.run(migrate_crd(cluster.job(), kind.name)).pruned
    assert managers(kind.stored()["a"]) == [("owner", "v1"), ("painter", "v1")]


def test_unlisted_admission_that_no_sample_met_is_reported_and_then_held_off(cluster):
    def repaint(obj):
        obj["spec"]["colour"] = "beige" if obj["spec"]["size"] >= 20 else "red"

    kind = flipped(cluster, widgets(60, colour="red"), status=False)
    cluster.admission[kind.name] = repaint

    outcome = cluster.run(migrate_crd(cluster.job(), kind.name))

    changed = sum(spec["colour"] == "beige" for spec in kind.specs().values())
    assert 1 <= changed <= 16  # those that were in flight
    assert f"In {changed} object" in warned(outcome)["ChangedByAdmission"]
    assert (outcome.tally.blocked, outcome.pruned) == (40 - changed, False)


@pytest.mark.parametrize(
    ("plugin", "dry_runs"), [("MutatingAdmissionWebhook", True), ("ValidatingAdmissionPolicy", False)]
)
def test_every_write_is_tried_first_where_the_server_loads_mutating_admission_from_disk(
    cluster, plugin, dry_runs
):
    kind, job = flipped(cluster, widgets(40)), cluster.job()
    job.api.server_version = "v1.36.1"
    line = f'apiserver_manifest_admission_config_controller_last_config_info{{plugin="{plugin}"}} 1\n'
    cluster._metrics = line.encode

    assert cluster.run(migrate_crd(job, kind.name)).pruned
    assert (sum("dryRun" in request.query for request in cluster.requests) == 40) == dry_runs


def hide_size(obj, source, target):
    """Loses nothing, and converts nothing."""
    if target == "v1":
        obj["metadata"]["annotations"] = {"kept": str(obj["spec"].pop("size"))}
    else:
        obj["spec"]["size"] = int(obj["metadata"].pop("annotations")["kept"])


@pytest.mark.parametrize("flip_first", [False, True])
def test_a_conversion_whose_result_is_invalid_is_blocked(cluster, flip_first):
    versions = {"v1alpha1": PLAIN, "v1": with_spec(fields(replicas=INTEGER) | {"required": ["replicas"]})}
    kind = cluster.kind(versions, conversion=cluster.converter(hide_size).conversion)
    kind.seed("v1alpha1", widgets(2))
    if flip_first:
        kind.flip("v1")
    before = kind.stored(), kind.storage()

    outcome = cluster.run(migrate_crd(cluster.job(), kind.name, "v1"))

    assert {(item.reason, item.paths) for item in outcome.tally.named} == {
        ("InvalidConversion", ("spec.replicas",))
    }
    assert (kind.stored(), kind.storage()) == before
    skipping = cluster.job(skip_checks=frozenset({"Conversion"}))
    assert "MissingRequired" in warned(cluster.run(migrate_crd(skipping, kind.name, "v1")))
    assert kind.stored_versions() == ["v1"]


@pytest.mark.parametrize("reachable", [True, False])
def test_a_webhook_within_reach_proves_a_page_at_a_time(cluster, reachable):
    webhook = cluster.converter()
    specs = widgets(120) | {"w00100": {"size": 1, "legacy": "x"}}
    kind = flipped(cluster, specs, {"v1alpha1": WITH_LEGACY, "v1": PLAIN}, conversion=webhook.conversion)
    webhook.reachable = reachable

    outcome = cluster.run(migrate_crd(cluster.job(), kind.name))

    assert [(item.name, item.reason) for item in outcome.tally.named] == [("w00100", "DataLoss")]
    proofs = sum("dryRun" in request.query and "/v1alpha1/" in request.path for request in cluster.requests)
    assert proofs == (16 + 1 if reachable else 120)  # the first page is a short one
    assert (kind.specs(), kind.versions_in_etcd()) == (specs, {"v1": 119, "v1alpha1": 1})


def test_a_command_notes_on_the_crd_what_it_may_lose_from_its_first_write_until_it_prunes(cluster):
    kind, noted = flipped(cluster, {"a": {"legacy": "x"}}, {"v1alpha1": WITH_LEGACY, "v1": PLAIN}), []
    cluster.hook = lambda request: (
        noted.append(given_up(cluster.crds[kind.name])) if request.rewrites(kind) else None
    )

    assert cluster.run(migrate_crd(cluster.job(allow_loss=(("spec", "legacy"),)), kind.name)).pruned

    assert (noted, given_up(cluster.crds[kind.name])) == ([(("spec", "legacy"),)], ())


class TestRunningAgain:
    @pytest.fixture
    def kind(self, cluster, monkeypatch):
        """Its first run was killed at 90%."""
        monkeypatch.setattr("restow.migrate.resuming.FEWEST_OBJECTS", 50)
        kind = flipped(cluster, widgets(100))

        async def hang(request):
            if request.rewrites(kind) and request.path.rpartition("/")[2] >= "w00090":
                await asyncio.sleep(60)

        async def killed():
            run = Process(cluster, lambda api: migrate_crd(Job(api=api), kind.name))
            await asyncio.sleep(50)
            await run.kill()

        cluster.hook = hang
        cluster.run(killed())
        cluster.hook = lambda request: None
        cluster.requests.clear()
        return kind

    def writes(self, cluster, kind, **settings):
        outcome = cluster.run(migrate_crd(cluster.job(**settings), kind.name))
        assert (outcome.pruned, outcome.tally.done, kind.versions_in_etcd()) == (True, 100, {"v1": 100})
        assert bookmark.without_bookmark(cluster.crds[kind.name]) == cluster.crds[kind.name].conditions
        return sum(request.rewrites(kind) for request in cluster.requests)

    def test_it_writes_only_what_is_left(self, cluster, kind):
        assert self.writes(cluster, kind) == 10

    def test_a_flip_back_and_forth_ends_the_trust(self, cluster, kind):
        kind.flip("v1alpha1")
        cluster.patch(kind.path("v1", "w00000"), {"spec": {"colour": "red"}})
        kind.flip("v1")

        assert self.writes(cluster, kind) == 100

    def test_a_run_that_settled_for_less_long_is_not_trusted(self, cluster, kind):
        assert self.writes(cluster, kind, settle=90) == 100

    def test_a_check_still_tries_every_object(self, cluster, kind):
        assert cluster.run(check_crd(cluster.job(), kind.name)).ok
        assert sum("dryRun" in request.query for request in cluster.requests) == 100


@pytest.mark.parametrize("distance", [0.001, 0.025])
def test_the_gentle_pace_keeps_about_one_write_in_the_server_however_far_it_is(cluster, distance):
    kind, service, began = flipped(cluster, widgets(300)), 0.006, []
    cluster.latency = distance

    async def work(request):
        if request.rewrites(kind):
            began.append(cluster.clock.elapsed)
            await asyncio.sleep(service)

    cluster.hook = work

    assert cluster.run(migrate_crd(cluster.job(), kind.name)).pruned
    assert 1.0 < 150 * service / (began[-1] - began[-151]) < 1.3
