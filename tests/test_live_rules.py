"""`--rules` on the stand-in: each way to move objects, with a kill or a client's write at each moment."""

import asyncio
import contextlib
import itertools
import json
import random
from dataclasses import replace

import pytest
import yaml

from restow.check.live_check import check_release
from restow.check.request import Request
from restow.engine.write.sizes import ETCD_LIMIT
from restow.files.parsing import parse_documents
from restow.files.reading import read_release
from restow.kube.crds import Selection
from restow.migrate.by_rules.moving import migrate_crds
from restow.migrate.by_rules.summary import Moves
from restow.migrate.steps import migrate_crd
from restow.model.allowances import parse_allowances
from restow.model.checks import CHECKS
from restow.model.crd import Crd
from restow.model.reasons import Reason
from restow.model.scaffold import scaffold, taken_down
from restow.model.schema.tree import fits, prune
from restow.report.check import release_report
from restow.report.commands import Invocation
from restow.report.formats import text as as_text
from restow.report.live import before_the_release, with_moves
from restow.report.migrate import migration_report
from restow.report.upgrade import upgrade_report
from restow.restore.backup_files import read_backup
from restow.restore.restoring import restore
from restow.restore.result import Choices
from restow.rules.rulebook import Rulebook
from restow.rules.syntax import parse_rule_files
from restow.upgrade.planning import Order
from restow.upgrade.upgrading import upgrade
from tests.support import edits
from tests.support.schemas import INTEGER, STRING, fields, with_spec
from tests.support.standin import DROP_REPLY, StandIn
from tests.support.standin.managers import owned
from tests.support.standin.processes import migrations, start_operator

OLD = with_spec(size=INTEGER, wait=INTEGER, host=STRING, legacy=STRING)
NEW = with_spec(replicas=INTEGER | {"maximum": 9}, wait=INTEGER, host=fields(name=STRING), mode=STRING)
BOTH = with_spec(size=INTEGER, replicas=INTEGER, wait=INTEGER, host=STRING, legacy=STRING)
RENAME = {"rename": {"from": "spec.size", "to": "spec.replicas"}}
FALLBACK = {"fallback": {"from": "spec.size", "to": "spec.replicas"}}
RULES = [
    RENAME,
    {"multiply": {"from": "spec.wait", "by": 1000}},
    {"rename": {"from": "spec.host", "to": "spec.host.name"}},
    {"default": {"to": "spec.mode", "value": "fast"}},
    {"refuse": {"when": {"field": "spec.legacy", "is": "manual"}, "advice": "Ask the vendor."}},
]
SPECS = {name: {"size": size, "wait": 5, "host": "h"} for size, name in enumerate("ab", 1)}
MOVED = {
    name: {"replicas": spec["size"], "wait": 5000, "host": {"name": "h"}, "mode": "fast"}
    for name, spec in SPECS.items()
}
HEAD = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}


class Killed(BaseException):
    pass


class World:
    def __init__(self, folder):
        self.cluster, self.folder = StandIn(), folder

    def start(self, versions, specs=SPECS, rules=RULES, **options):
        self.cluster.hook = lambda request: None
        self.kind = kind = self.cluster.kind(versions, **options)
        kind.seed("v1alpha1", specs)
        text = yaml.safe_dump(
            {"group": kind.group, "kind": "Widget", "hub": "v1", "versions": {"v1alpha1": rules}}
        )
        self.rules = parse_rule_files(parse_documents(text.encode(), "rules.yaml"))
        self.backup = self.folder / kind.group
        return kind

    def job(self, *, to_storage=False, allow=None):
        return self.cluster.job(
            rules=Rulebook(self.rules, to_storage),
            backup=self.backup,
            skip_checks=frozenset(CHECKS),
            allowances=tuple(parse_allowances(allow)) if allow else (),
        )

    def migrate(self, target=None, *, write=True, allow=None):
        job, chosen = self.job(to_storage=bool(target), allow=allow), Selection(names=[self.kind.name])
        outcomes = self.cluster.run(migrate_crds(job, chosen, target, write=write))
        return with_moves(migration_report(outcomes, write=write), outcomes, job.backup)

    def release(self, storage, **schemas):
        versions = [
            {"name": name, "served": True, "storage": name == storage}
            | {"schema": {"openAPIV3Schema": schema}, "subresources": {"status": {}}}
            for name, schema in schemas.items()
        ]
        self.wanted = HEAD | {"metadata": {"name": self.kind.name}}
        self.wanted["spec"] = self.kind.manifest["spec"] | {"versions": versions}
        self.wanted["spec"].pop("conversion", None)
        (self.folder / "release.json").write_text(json.dumps(self.wanted))
        return Request(files=read_release([str(self.folder / "release.json")]), quiet=0)

    def check(self, request):
        results = self.cluster.run(check_release(self.job(), request))
        return before_the_release(with_moves(release_report(results, request), results), results)

    def upgrade(self, request, allow=None, **order):
        job = self.job(to_storage=order.get("downgrade", False), allow=allow)
        return upgrade_report(self.cluster.run(upgrade(job, request, Order(**order))), request, job.backup)

    def owners(self, name):
        entries = self.kind.stored()[name]["metadata"]["managedFields"]
        return {entry["manager"]: {".".join(path) for path in owned(entry)} for entry in entries}


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


def entry(report):
    (only,) = report.to_json()["crds"]
    return only


def is_write(request):
    return request.method != "GET" and "dryRun" not in request.query


def by_migrate(world):
    kind = world.start({"v1alpha1": OLD, "v1": NEW})
    world.wanted = kind.edited(storage="v1")
    return lambda: world.migrate("v1")


def after_a_flip(world):
    kind = world.start({"v1alpha1": OLD, "v1": NEW})
    kind.flip("v1")
    world.wanted = kind.manifest
    return world.migrate


def by_a_release_with_both(world):
    world.start({"v1alpha1": OLD})
    request = world.release("v1", v1alpha1=OLD, v1=NEW)
    return lambda: world.upgrade(request)


def by_a_release_that_shares_nothing(world):
    world.start({"v1alpha1": OLD})
    request = world.release("v1", v1=NEW)
    return lambda: world.upgrade(request)


WAYS = [by_migrate, after_a_flip, by_a_release_with_both, by_a_release_that_shares_nothing]


def assert_arrived(world, specs=MOVED):
    kind = world.kind
    assert (kind.specs(), kind.versions_in_etcd(), kind.stored_versions()) == (specs, {"v1": 2}, ["v1"])
    assert kind.crd()["spec"]["versions"] == world.wanted["spec"]["versions"]
    assert not kind.crd()["metadata"].get("annotations")
    for name in specs:
        owners = world.owners(name)
        assert owners.keys() <= {"owner", "test"}
        assert set().union(*owners.values()) >= {"spec.replicas", "spec.wait", "spec.host.name", "spec.mode"}


@pytest.mark.parametrize("way", WAYS)
def test_killed_at_any_write_the_next_run_converts_each_value_once(world, way):
    for moment in itertools.count():
        run, writes = way(world), itertools.count()

        def kill(request, writes=writes, moment=moment):
            if is_write(request) and next(writes) >= moment:
                raise Killed

        world.cluster.hook = kill
        try:
            assert run().ok
            break
        except* Killed:
            world.cluster.hook = lambda request: None
        assert run().ok, moment
        assert_arrived(world)
        assert {copy.name: copy.saved["spec"] for copy in read_backup(world.backup)[0]} == SPECS
    assert moment > 8
    assert run().ok
    assert_arrived(world)


@pytest.mark.parametrize("way", WAYS)
def test_a_write_whose_reply_is_lost_is_not_made_twice(world, way):
    for moment in range(14):
        run, writes = way(world), itertools.count()
        world.cluster.hook = lambda r, writes=writes, at=moment: (
            DROP_REPLY if is_write(r) and next(writes) == at else None
        )
        assert run().ok, moment
        assert_arrived(world)


@pytest.mark.parametrize("way", [way for way in WAYS if way is not after_a_flip])
def test_a_client_that_labels_through_every_version_all_the_while_erases_nothing(world, way):
    run, count = way(world), itertools.count()
    kind, every = world.kind, random.Random(1)

    def label(request):
        schemas = str(kind.crd()["spec"])
        # Outside a run with rules, one of these versions lacks a value that the objects have.
        versions = kind.served() if "Lent by" in schemas else [kind.storage()]
        for version, name in itertools.product(versions if every.random() < 0.15 else (), SPECS):
            world.cluster.patch(kind.path(version, name), {"metadata": {"labels": {"n": str(next(count))}}})

    world.cluster.hook = label
    assert run().ok
    assert_arrived(world)
    assert next(count) > 8


def test_without_the_scaffold_that_client_erases_the_value(world):
    run = after_a_flip(world)
    world.cluster.patch(world.kind.path("v1", "a"), {"metadata": {"labels": {"n": "1"}}})
    assert "size" not in world.kind.specs()["a"]
    run()
    assert "replicas" not in world.kind.specs()["a"]


@pytest.mark.parametrize("way", WAYS)
def test_the_old_shape_that_a_client_writes_back_after_the_move_is_moved_again(world, way):
    run, done = way(world), []

    def write_back(request):
        if not done and request.path.endswith("/status") and is_write(request):  # the prune
            done.append(
                world.cluster.patch(world.kind.path("v1alpha1", "a"), {"spec": {"size": 7, "wait": 6}})
            )

    world.cluster.hook = write_back
    assert run().ok
    assert_arrived(world, MOVED | {"a": MOVED["a"] | {"replicas": 7, "wait": 6000}})


def test_an_object_that_gets_the_old_shape_just_before_its_write_is_converted_after_all(world):
    kind, done = world.start({"v1alpha1": BOTH, "v1": BOTH}, {"a": {"host": "h"}}, [RULES[1]]), []
    kind.flip("v1")

    def write_first(request):
        if not done and request.rewrites(kind):
            done.append(world.cluster.patch(kind.path("v1alpha1", "a"), {"spec": {"wait": 6}}))

    world.cluster.hook = write_first
    assert world.migrate().ok
    assert kind.specs() == {"a": {"host": "h", "wait": 6000}}


def test_the_old_shape_that_follows_a_lost_reply_keeps_its_label_and_is_converted(world):
    run, writes = after_a_flip(world), itertools.count(1)

    def interfere(request):
        number = next(writes) if is_write(request) and request.path.endswith("/widgets/a") else 0
        if number == 3:  # the second hands the fields back, and this repeats it
            world.cluster.patch(world.kind.path("v1alpha1", "a"), {"spec": {"wait": 6}})
        return DROP_REPLY if number == 2 else None

    world.cluster.hook = interfere
    assert run().ok
    assert world.kind.specs()["a"]["wait"] == 6000


@pytest.mark.parametrize("way", WAYS)
def test_a_client_that_never_stops_writing_the_old_shape_is_named_and_loses_nothing(world, way):
    run = way(world)

    def write_back(request):
        listing = request.method == "GET" and request.path.endswith("/widgets")
        if listing and "Lent by" in str(world.kind.crd()["spec"]):
            world.cluster.patch(world.kind.path("v1alpha1", "a"), {"spec": {"size": 7}}, fieldManager="cron")

    world.cluster.hook = write_back
    problem, *_ = entry(run())["problems"]
    assert (problem["reason"], "the manager cron" in problem["message"]) == (Reason.MOVE_UNFINISHED, True)
    world.cluster.hook = lambda request: None
    assert run().ok
    assert world.kind.specs()["a"]["replicas"] == 7


@pytest.mark.parametrize("key", ["legacy", "size"], ids=["no field", "a field that takes no null"])
def test_a_stored_null_that_has_no_place_is_a_loss_as_it_is_without_rules(world, key):
    nullable = {"nullable": True}
    old = with_spec(size=INTEGER | nullable, wait=INTEGER, host=STRING, legacy=STRING | nullable)
    specs = {"a": SPECS["a"] | {key: None}}
    kind = world.start({"v1alpha1": old, "v1": NEW}, specs)

    (left,) = entry(world.migrate("v1"))["blockedObjects"]

    assert (left["reason"], left["paths"], kind.specs()) == (Reason.DATA_LOSS, [f"spec.{key}"], specs)
    assert world.migrate("v1", allow=f"spec.{key}").ok
    assert None not in kind.specs()["a"].values()


def test_a_check_counts_each_rule_and_names_what_is_left_and_who_writes_back(world):
    specs = SPECS | {"big": {"size": 10}, "manual": {"legacy": "manual"}, "lossy": {"legacy": "x"}}
    kind = world.start({"v1alpha1": OLD}, specs)
    marks = {"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": "web"}
    world.cluster.patch(kind.path("v1alpha1", "a"), {"metadata": {"annotations": marks}})
    before = kind.stored()

    found = entry(world.check(world.release("v1", v1alpha1=OLD, v1=NEW)))

    assert {(x["rule"], *x["from"], *x["to"]): x["count"] for x in found["rules"]["changes"]} == {
        ("rename", "spec.size", "spec.replicas"): 2,
        ("multiply", "spec.wait", "spec.wait"): 2,
        ("rename", "spec.host", "spec.host.name"): 2,
        ("default", "spec.mode"): 2,
    }
    assert {x["name"]: (x["reason"], *x["paths"]) for x in found["blockedObjects"]} == {
        "big": (Reason.LEFT_BY_RULES, "spec.replicas"),
        "manual": (Reason.LEFT_BY_RULES, "spec.legacy"),
        "lossy": (Reason.DATA_LOSS, "spec.legacy"),
    }
    assert "Ask the vendor" in str(found["blockedObjects"])
    assert found["rules"]["writers"] == ["Helm (release web/shop)", "the manager owner"]
    assert kind.stored() == before


def test_before_the_flip_one_object_that_is_left_keeps_all_as_they_are(world):
    kind = world.start({"v1alpha1": OLD, "v1": NEW}, SPECS | {"big": {"size": 10}})
    before = kind.stored(), kind.crd()
    assert not world.migrate("v1").ok
    assert (kind.stored(), kind.crd()) == before


def test_after_the_flip_an_object_that_is_left_is_protected_until_it_is_settled(world):
    kind = world.start({"v1alpha1": OLD, "v1": NEW}, SPECS | {"lossy": {"size": 3, "legacy": "x"}})
    kind.flip("v1")
    (finding,) = entry(world.migrate())["findings"]
    world.cluster.patch(kind.path("v1", "lossy"), {"metadata": {"labels": {"n": "1"}}})

    assert (kind.specs()["lossy"], kind.specs()["a"]) == ({"size": 3, "legacy": "x"}, MOVED["a"])
    assert finding["command"].endswith(f"--allow-loss {kind.name}:spec.legacy")
    assert world.cluster.run(migrate_crd(world.cluster.job(), kind.name)).stopped_by(Reason.MOVE_UNFINISHED)
    assert world.migrate(allow="spec.legacy").ok
    assert kind.specs()["lossy"] == {"replicas": 3, "mode": "fast"}


def test_where_storage_stays_values_move_to_the_field_that_both_have_and_restore_undoes_it(world):
    kind = world.start({"v1alpha1": BOTH, "v1": with_spec(replicas=INTEGER)}, {"a": {"size": 1}}, [FALLBACK])

    assert entry(world.migrate())["verdict"] == "migrated"
    world.cluster.patch(kind.path("v1", "a"), {"metadata": {"labels": {"n": "1"}}})
    assert (kind.specs(), kind.versions_in_etcd()) == ({"a": {"replicas": 1}}, {"v1alpha1": 1})
    assert world.owners("a")["owner"] == {"spec.replicas"}

    world.cluster.run(restore(world.cluster.job(), read_backup(world.backup)[0], Choices()))
    assert (kind.specs(), world.owners("a")["owner"]) == ({"a": {"size": 1}}, {"spec.size"})


def test_a_storage_version_that_stays_must_have_a_place_for_the_value(world):
    kind = world.start({"v1alpha1": OLD, "v1": NEW}, {"a": {"size": 1}}, [RENAME])
    (left,) = entry(world.migrate())["blockedObjects"]
    assert (left["paths"], kind.specs()) == (["spec.replicas"], {"a": {"size": 1}})


def test_a_value_that_changes_in_place_is_left_if_no_owner_shows_its_version(world):
    kind = world.start({"v1alpha1": OLD, "v1": NEW})
    world.cluster.patch(kind.path("v1alpha1", "a"), {"metadata": {"managedFields": [{}]}})
    (left,) = entry(world.migrate("v1"))["blockedObjects"]
    assert (left["name"], left["paths"]) == ("a", ["spec.wait"])


def test_the_old_default_that_a_write_brings_back_does_not_replace_the_moved_value(world):
    old = with_spec(size=INTEGER | {"default": 4})
    kind = world.start({"v1alpha1": old, "v1": NEW}, {"a": {"size": 1}}, [RENAME])

    def touch(request):
        if request.path.endswith("/status") and is_write(request):
            world.cluster.patch(kind.path("v1alpha1", "a"), {"metadata": {"labels": {"n": "1"}}})

    world.cluster.hook = touch
    assert world.migrate("v1").ok
    assert kind.get("v1", "a")["spec"] == {"replicas": 1}


def test_admission_that_would_drop_the_new_field_keeps_the_object_as_it_was(world):
    run = after_a_flip(world)
    world.cluster.admission[world.kind.name] = lambda obj: obj["spec"].pop("replicas", None)
    assert {left["reason"] for left in entry(run())["blockedObjects"]} == {Reason.REJECTED}
    assert world.kind.specs() == SPECS


def test_an_object_that_would_lose_its_owners_at_the_size_limit_is_left_as_it_is(world):
    specs = {"a": {"size": 1, "host": "h" * (ETCD_LIMIT - 2000)}}
    kind = world.start({"v1alpha1": OLD, "v1": NEW}, specs)
    kind.flip("v1")
    (left,) = entry(world.migrate())["blockedObjects"]
    assert (left["reason"], "size limit" in left["message"]) == (Reason.REJECTED, True)
    assert kind.specs() == specs


def test_a_value_that_no_schema_shows_any_more_blocks_an_object_that_the_rules_change(world):
    specs = {"a": {"size": 1, "forgotten": "x"}}  # an earlier release took the field out
    kind = world.start({"v1alpha1": OLD, "v1": NEW}, specs, [RENAME])
    kind.flip("v1")

    (left,) = entry(world.migrate())["blockedObjects"]

    assert (left["reason"], left["paths"], kind.specs()) == (Reason.DATA_LOSS, ["spec.forgotten"], specs)
    assert world.migrate(allow="spec.forgotten").ok
    assert kind.specs() == {"a": {"replicas": 1}}


def test_a_status_moves_through_its_subresource_and_keeps_its_owner(world):
    old, new = (fields(spec=fields(), status=fields(**{name: STRING})) for name in ("phase", "state"))
    kind = world.start(
        {"v1alpha1": old, "v1": new}, {"a": {}}, [{"rename": {"from": "status.phase", "to": "status.state"}}]
    )
    world.cluster.patch(
        kind.path("v1alpha1", "a") + "/status", {"status": {"phase": "up"}}, fieldManager="it"
    )
    assert world.migrate("v1").ok
    assert (kind.stored()["a"]["status"], world.owners("a")) == ({"state": "up"}, {"it": {"status.state"}})


@pytest.mark.parametrize("mishap", ["kill", "another write"])
@pytest.mark.parametrize("moment", range(3))
def test_a_status_that_changes_in_place_is_converted_exactly_once(world, mishap, moment):
    schema = fields(spec=fields(wait=INTEGER), status=fields(wait=INTEGER, phase=STRING))
    rules = [{"multiply": {"from": f"{part}.wait", "by": 1000}} for part in ("spec", "status")]
    kind, writes = (
        world.start({"v1alpha1": schema, "v1": schema}, {"a": {"wait": 2}}, rules),
        itertools.count(),
    )
    status = {"status": {"wait": 5, "phase": "up"}}
    world.cluster.patch(kind.path("v1alpha1", "a") + "/status", status, fieldManager="it")

    def interfere(request):
        if is_write(request) and "/widgets/a" in request.path and next(writes) == moment:
            if mishap == "kill":
                raise Killed
            world.cluster.patch(kind.path("v1", "a"), {"metadata": {"labels": {"n": "1"}}}, fieldManager="x")

    world.cluster.hook = interfere
    with contextlib.suppress(BaseExceptionGroup):
        world.migrate("v1")
    assert world.migrate("v1").ok

    stored, owners = kind.stored()["a"], world.owners("a")
    assert (stored["spec"], stored["status"]) == ({"wait": 2000}, {"wait": 5000, "phase": "up"})
    assert owners.keys() - {"x"} == {"owner", "it"}
    assert owners["it"] == {"status.wait", "status.phase"}


@pytest.mark.parametrize("seed", range(40))
def test_whatever_comes_between_its_writes_an_object_ends_with_the_value_that_was_written_last(world, seed):
    chance, numbers = random.Random(seed), iter(range(5, 10))
    schema = fields(spec=fields(wait=INTEGER), status=fields(wait=INTEGER))
    rules = [{"multiply": {"from": f"{part}.wait", "by": 1000}} for part in ("spec", "status")]
    kind = world.start({"v1alpha1": schema, "v1": schema}, {"a": {"wait": 2}}, rules)
    meant = {"spec": {"wait": 2000}}

    def interfere(request):
        if not (is_write(request) and "/widgets/a" in request.path and chance.random() < 0.6):
            return None
        number, mishap = next(numbers, None), chance.choice(["kill", "lost reply", "spec", "status"])
        if number and mishap == "kill":
            raise Killed
        if number and mishap != "lost reply":
            version, factor = chance.choice([("v1alpha1", 1000), ("v1", 1)])
            path = kind.path(version, "a") + ("/status" if mishap == "status" else "")
            world.cluster.patch(path, {mishap: {"wait": number}}, fieldManager=chance.choice("xy"))
            meant[mishap] = {"wait": number * factor}
        return DROP_REPLY if number and mishap == "lost reply" else None

    world.cluster.hook = interfere
    for _ in range(6):
        with contextlib.suppress(BaseExceptionGroup):
            if world.migrate("v1").ok:
                break

    stored = kind.stored()["a"]
    entries = stored["metadata"]["managedFields"]
    assert {part: stored[part] for part in meant} == meant
    assert {path for item in entries for path in owned(item)} == {(part, "wait") for part in meant}
    assert {item["manager"] for item in entries} <= {"owner", "x", "y"}


def test_a_dry_run_plans_the_move_and_writes_nothing(world):
    kind = world.start({"v1alpha1": OLD})
    report = world.upgrade(world.release("v1", v1=NEW), dry_run=True)
    assert [step["action"] for step in report.to_json()["plan"]] == ["move", "apply"]
    assert (entry(report)["rules"]["objects"], kind.specs()) == (2, SPECS)
    assert not any(map(is_write, world.cluster.requests))


def test_the_objects_are_protected_until_the_installer_applies_the_release(world):
    kind = world.start({"v1alpha1": OLD})
    request = world.release("v1", v1=NEW)
    assert entry(world.upgrade(request, applies=False))["verdict"] == "prepared"
    world.cluster.patch(kind.path("v1alpha1", "a"), {"metadata": {"labels": {"n": "1"}}})
    assert world.upgrade(request, applies=False).ok

    kind.install(world.wanted)
    assert world.upgrade(request, applies=False).ok
    assert kind.specs() == MOVED


def test_an_installer_that_would_take_the_scaffold_down_must_be_suspended(world):
    marks = {"labels": {"kustomize.toolkit.fluxcd.io/name": "crds"}}
    kind = world.start({"v1alpha1": BOTH}, {"a": {"size": 1}}, [FALLBACK], metadata=marks)
    request = world.release("v1alpha1", v1alpha1=BOTH, v1=with_spec(replicas=INTEGER))
    (problem,) = entry(world.upgrade(request, applies=False))["problems"]
    assert (problem["reason"], kind.specs()) == (Reason.MANAGED_ELSEWHERE, {"a": {"size": 1}})


def test_a_downgrade_runs_the_rules_backwards_once(world):
    assert by_a_release_with_both(world)().ok
    earlier = world.release("v1alpha1", v1alpha1=OLD)
    assert not world.upgrade(earlier).ok
    for _ in range(2):
        assert world.upgrade(earlier, downgrade=True, allow="spec.mode").ok
        assert (world.kind.specs(), world.kind.versions_in_etcd()) == (SPECS, {"v1alpha1": 2})


@pytest.mark.parametrize(("rules", "spec"), [([RENAME], {"replicas": 1}), (RULES, {"size": 1})])
def test_only_rules_that_show_what_is_converted_stand_in_for_a_dead_webhook(world, rules, spec):
    webhook = world.cluster.converter()
    kind = world.start({"v1alpha1": OLD, "v1": NEW}, {"a": {"size": 1}}, rules, conversion=webhook.conversion)
    kind.flip("v1")
    webhook.running = False
    report = world.upgrade(world.release("v1", v1=NEW))
    assert (report.ok, kind.specs()) == (rules != RULES, {"a": spec})


def test_a_controller_whose_version_would_erase_the_moved_values_blocks_the_release(world):
    kind = world.start({"v1alpha1": OLD})
    world.cluster.patch(kind.path("v1alpha1", "a") + "/status", {"status": {"up": True}}, fieldManager="it")
    request = world.release("v1", v1alpha1=OLD, v1=NEW)
    job = replace(world.job(), skip_checks=frozenset())
    (checked,) = world.cluster.run(check_release(job, request))
    assert [(x.reason, x.fact.particulars["managers"]) for x in checked.problems] == [
        (Reason.VERSION_IN_USE, ("it",))
    ]


def test_after_a_downgrade_restore_brings_back_what_a_rule_dropped(world):
    specs = {"a": {"size": 1, "legacy": "x"}}
    kind = world.start({"v1alpha1": OLD}, specs, [RENAME, {"drop": {"from": "spec.legacy"}}])
    assert world.upgrade(world.release("v1", v1=NEW)).ok
    saved, world.backup = world.backup, world.folder / "on-the-way-back"
    assert world.upgrade(world.release("v1alpha1", v1alpha1=OLD), downgrade=True).ok
    assert kind.specs() == {"a": {"size": 1}}

    world.cluster.run(restore(world.cluster.job(), read_backup(saved)[0], Choices()))
    assert kind.specs() == specs


def test_the_operator_leaves_the_objects_to_a_run_that_was_cut_short(world):
    run = by_migrate(world)

    def kill(request):
        if is_write(request) and "/namespaces/default/widgets/" in request.path:
            raise Killed

    async def operate():
        operator = start_operator(world.cluster)
        await asyncio.sleep(900)
        await operator.kill()
        return [item["status"]["phase"] for item in migrations(world.cluster)]

    world.cluster.hook = kill
    with pytest.raises(BaseExceptionGroup):
        run()
    world.cluster.hook = lambda request: None
    assert (world.cluster.run(operate()), world.kind.versions_in_etcd()) == (["Blocked"], {"v1alpha1": 2})
    assert run().ok
    assert_arrived(world)
    assert "Blocked" not in world.cluster.run(operate())


@pytest.mark.parametrize("seed", range(60))
def test_a_scaffold_holds_both_shapes_and_comes_down_whole(seed):
    chance = random.Random(seed)
    first = edits.first_release(chance, "example.com", "things")
    edited = edits.next_release(chance, first)
    later = edited | {"spec": edited["spec"] | {"versions": [edited["spec"]["versions"][0] | {"name": "v9"}]}}
    present, release = Crd(first), Crd(later)

    built = scaffold(present, release, "v9")

    assert scaffold(built, release, "v9").spec == built.spec
    old = present.versions[present.storage] | {"storage": False}
    assert taken_down(built).spec["versions"] == [old, release.versions["v9"]]
    for crd, manifest in ((present, first), (release, later)):
        obj = prune({"spec": edits.contents(chance, manifest)[0]}, crd.schema(crd.storage))
        assert all(fits(obj, built.schema(version)) for version in built.versions)


def test_values_do_not_move_back_while_kubectl_prefers_a_version_that_would_erase_them(world):
    assert by_migrate(world)().ok
    findings = entry(world.migrate("v1alpha1", allow="spec.mode"))["findings"]
    assert [(item["reason"], item["subject"]) for item in findings] == [(Reason.DATA_LOSS, "spec.size")]
    assert (world.kind.specs(), world.kind.stored_versions()) == (MOVED, ["v1"])


@pytest.mark.parametrize("kept", [{}, {"v1alpha1": OLD}], ids=["blocked", "safe"])
def test_a_check_with_rules_advises_the_upgrade_with_the_same_flags(world, kept):
    world.start({"v1alpha1": OLD, "v1": NEW})
    typed = Invocation(verb="check", flags=[("-f", "crds"), ("--rules", "r"), ("--skip-check", "Writers")])

    report = replace(world.check(world.release("v1", **kept, v1=NEW)), invocation=typed)

    told = as_text.narrow([report], False)
    assert report.ok == bool(kept)
    assert "restow upgrade -f crds --rules r --skip-check Writers" in told and "restow migrate" not in told


def test_the_advised_conversion_finds_its_rules_from_the_manifests_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    (warning,) = Moves("v1", Rulebook([], files=("rules.yaml",)), writers=["flux"]).warnings()

    assert str(tmp_path / "rules.yaml") in warning.remedies[0].arguments


@pytest.mark.parametrize("dry_run", [True, False])
def test_a_whole_products_upgrade_names_what_the_rules_drop_and_leaves_the_rest_to_wide(world, dry_run):
    specs = {name: spec | {"legacy": "x"} for name, spec in SPECS.items()}
    world.start({"v1alpha1": OLD}, specs, [*RULES, {"drop": {"from": "spec.legacy"}}])
    one = world.upgrade(world.release("v1", v1alpha1=OLD, v1=NEW), dry_run=dry_run)
    report = replace(one, entries=[replace(one.entries[0], name=f"k{n}.io") for n in range(4)])

    narrow, wide = (" ".join(draw([report], False).split()) for draw in (as_text.narrow, as_text.wide))

    assert narrow.count(f"2 objects for v1, and {'drop' if dry_run else 'dropped'} spec.legacy.") == 4
    assert "2 rename spec.size -> spec.replicas" in wide and "spec.size" not in narrow
    assert "restow convert . --to v1" in narrow
    # A finished upgrade cannot be run again for the warnings.
    assert ("-o wide" in narrow, "The release both adds v1" in narrow) == (dry_run, not dry_run)
