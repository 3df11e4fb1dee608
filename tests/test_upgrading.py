"""Whole upgrades on the stand-in, with a fault or somebody else's edit at each moment."""

import copy
import itertools
import json
from unittest import mock

import pytest

from restow.check import version_users
from restow.check.request import Request
from restow.files.reading import read_release
from restow.model.checks import CHECKS
from restow.report.formats.outline import Command, outline
from restow.report.formats.text import narrow
from restow.report.upgrade import upgrade_report
from restow.upgrade.planning import Order
from restow.upgrade.upgrading import upgrade
from tests.support.engine import flipped, widgets
from tests.support.schemas import INTEGER, PLAIN, STRING, WITH_LEGACY, with_spec
from tests.support.standin import DROP_REPLY, Refusal, StandIn

GROWN = with_spec(size=INTEGER, colour=STRING, shape=STRING | {"default": "round"})


@pytest.fixture
def cluster():
    return StandIn()


@pytest.fixture
def upgraded(cluster, tmp_path):
    def run(*manifests, skipped=CHECKS, **order):
        head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
        (tmp_path / "release.json").write_text(json.dumps([head | manifest for manifest in manifests]))
        request = Request(files=read_release([str(tmp_path / "release.json")]), quiet=0)
        job = cluster.job(skip_checks=frozenset(skipped))
        return upgrade_report(cluster.run(upgrade(job, request, Order(**order))), request)

    return run


def filled(cluster, versions=None):
    kind = cluster.kind(versions or {"v1alpha1": PLAIN})
    kind.seed("v1alpha1", widgets(3))
    return kind


def release(kind, *, unserve=(), **schemas):
    """The last version is stored."""
    versions = [
        {"name": name, "served": name not in unserve, "storage": name == [*schemas][-1]}
        | {"schema": {"openAPIV3Schema": schema}, "subresources": {"status": {}}}
        for name, schema in schemas.items()
    ]
    return kind.manifest | {"spec": kind.manifest["spec"] | {"versions": versions}}


def verdicts(report):
    return [entry["verdict"] for entry in report.to_json()["crds"]]


def is_write(request):
    return request.method != "GET" and "dryRun" not in request.query


RELEASES = {
    "a flip": {"v1alpha1": PLAIN, "v1": GROWN},
    "a flip that unserves": {"v1alpha1": PLAIN, "v1": GROWN, "unserve": ["v1alpha1"]},
    "a bridge": {"v1": GROWN},
}


@pytest.mark.parametrize("name", RELEASES)
def test_killed_at_any_write_the_next_run_leaves_the_release(cluster, upgraded, name):
    class Killed(BaseException):
        pass

    for moment in itertools.count():
        kind, writes = filled(cluster), itertools.count()
        manifest = release(kind, **RELEASES[name])

        def kill(request, writes=writes, moment=moment):
            if is_write(request) and next(writes) >= moment:
                raise Killed

        cluster.hook = kill
        try:
            upgraded(manifest)
            break
        except* Killed:
            cluster.hook = lambda request: None
        assert kind.versions_in_etcd().keys() <= set(kind.stored_versions()) <= set(kind.served())
        assert upgraded(manifest).ok, moment
        assert (kind.crd()["spec"]["versions"], kind.stored_versions()) == (
            manifest["spec"]["versions"],
            ["v1"],
        )
        assert ({spec["size"] for spec in kind.specs().values()}, kind.versions_in_etcd()) == (
            {0, 1, 2},
            {"v1": 3},
        )
        assert not kind.crd()["metadata"].get("annotations")
    assert moment > 5


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("a flip", "field"),
        ("a flip", "label"),
        ("a flip that unserves", "annotation"),
        ("a bridge", "short name"),
        ("a bridge", "field"),
    ],
)
def test_no_edit_of_somebody_elses_is_overwritten(cluster, upgraded, name, edit):
    for moment in itertools.count():
        kind, requests, edited = filled(cluster), itertools.count(), []

        def meddle(request, kind=kind, requests=requests, moment=moment, edited=edited):
            judged = any("dryRun" in item.query and kind.name in item.path for item in cluster.requests)
            if judged and kind.name in request.path and next(requests) == moment:
                manifest = copy.deepcopy(kind.manifest | {"spec": kind.crd()["spec"]})
                if edit == "short name":
                    manifest["spec"]["names"]["shortNames"] = ["meddled"]
                elif edit == "field":
                    for version in manifest["spec"]["versions"]:
                        version["schema"]["openAPIV3Schema"]["properties"]["meddled"] = STRING
                else:
                    manifest["metadata"][f"{edit}s"] = {"meddled": ""}
                edited.append(kind.install(manifest))

        cluster.hook, cluster.requests = meddle, []
        report = upgraded(release(kind, **RELEASES[name]))
        if not edited:
            break
        crd = kind.crd()
        assert "meddled" in json.dumps([crd["spec"], crd["metadata"] | {"managedFields": []}]), moment
        assert {problem.reason for problem in report.entries[0].problems} <= {"CRDChanged"}
        assert not report.ok or kind.stored_versions() == ["v1"]
    assert moment > 5


def test_a_lost_reply_is_no_change_by_somebody_else(cluster, upgraded):
    kind, lost = filled(cluster), itertools.cycle([DROP_REPLY, None])
    cluster.hook = lambda request: next(lost) if is_write(request) and "force" in request.query else None
    assert verdicts(upgraded(release(kind, **RELEASES["a flip that unserves"]))) == ["upgraded"]
    assert kind.served() == ["v1"]


def test_each_verdict_says_what_became_of_the_crd(cluster, upgraded):
    kind = filled(cluster)
    manifest = release(kind, v1alpha1=PLAIN, v1=PLAIN)
    assert verdicts(upgraded(manifest, dry_run=True)) == ["safe"]
    assert verdicts(upgraded(manifest, applies=False)) == ["prepared"]

    cluster.hook = lambda request: (
        Refusal(403, "no") if is_write(request) and "/widgets/" in request.path else None
    )
    (refused,) = upgraded(manifest).to_json()["crds"]
    assert (refused["verdict"], refused["applied"], refused["blocked"], refused["pruned"]) == (
        "blocked",
        True,
        3,
        False,
    )

    cluster.hook = lambda request: None
    assert verdicts(upgraded(manifest, dry_run=True)) == ["safe"]
    (done,) = upgraded(manifest).to_json()["crds"]
    assert (done["verdict"], done["pruned"]) == ("upgraded", True)
    assert verdicts(upgraded(manifest)) == verdicts(upgraded(manifest, dry_run=True)) == ["current"]


def test_the_crds_before_a_refused_one_are_migrated_and_those_after_it_left(cluster, upgraded):
    kinds = [filled(cluster) for _ in range(3)]
    refused = kinds[1].crd_path
    cluster.hook = lambda request: (
        Refusal(422, "no") if is_write(request) and request.path == refused else None
    )

    report = upgraded(*(release(kind, v1alpha1=PLAIN, v1=PLAIN) for kind in kinds))

    assert (verdicts(report), report.answer.startswith("Stopped halfway")) == (
        ["upgraded", "blocked", "safe"],
        True,
    )
    assert [kind.stored_versions() for kind in kinds] == [["v1"], ["v1alpha1"], ["v1alpha1"]]


def test_an_upgrade_that_is_stuck_can_be_taken_back(cluster, upgraded):
    kind = filled(cluster)
    earlier = kind.manifest
    cluster.hook = lambda request: (
        Refusal(403, "no")
        if is_write(request) and "/widgets/" in request.path and kind.storage() == "v1"
        else None
    )
    assert not upgraded(release(kind, **RELEASES["a flip"])).ok

    assert upgraded(earlier, downgrade=True).ok

    assert (kind.crd()["spec"]["versions"], kind.specs()) == (earlier["spec"]["versions"], widgets(3))


def test_the_plan_names_each_step_and_writes_nothing(cluster, upgraded):
    behind, far = flipped(cluster), filled(cluster)

    report = upgraded(release(behind, v1=PLAIN, v2=PLAIN), release(far, v2=PLAIN), dry_run=True)

    assert [(step["action"], step["crds"], step["reversible"]) for step in report.to_json()["plan"]] == [
        ("migrate-first", [behind.name], True),
        ("bridge", [far.name], True),
        ("apply", [behind.name, far.name], False),
        ("migrate", [behind.name], True),
    ]
    assert (len(report.notes), [*filter(is_write, cluster.requests)]) == (4, [])


def test_a_blocked_release_is_told_briefly_with_its_command_once(cluster, upgraded):
    kinds = [cluster.kind({"v1alpha1": WITH_LEGACY}) for _ in range(10)]
    for kind in kinds:
        kind.seed("v1alpha1", widgets(2, legacy="kept"))

    report = upgraded(*(release(kind, v1=PLAIN) for kind in kinds), skipped=set(CHECKS) - {"Writers"})

    brief, wide = ([*outline([report], False, everything=everything)] for everything in (False, True))
    (command,) = (block for block in brief if isinstance(block, Command))
    assert (len(brief) < 20, len(wide) > len(brief) + 10, command.text.count("--allow-loss")) == (
        True,
        True,
        10,
    )


def test_a_command_that_would_fill_the_screen_is_left_to_the_wide_report(cluster, upgraded):
    doomed = {f"aFieldThatTheReleaseDrops{index}": STRING for index in range(30)}
    kinds = [cluster.kind({"v1alpha1": with_spec(size=INTEGER, **doomed)}) for _ in range(7)]
    for count, kind in enumerate(kinds, 1):
        kind.seed("v1alpha1", widgets(count, **dict.fromkeys(doomed, "kept")))

    report = upgraded(*(release(kind, v1=PLAIN) for kind in kinds))

    brief = narrow([report], False)
    assert (len(brief.splitlines()) <= 24, "--allow-loss" in brief, "--rules" in brief) == (True, False, True)
    assert all(kind.name.partition(".")[0] in brief for kind in kinds)
    (command,) = (block for block in outline([report], False, everything=True) if isinstance(block, Command))
    assert command.text.count("spec.aFieldThatTheReleaseDrops") == 7 * 30


@pytest.mark.parametrize(
    ("unserved", "dry_run", "touching"),
    [(["v1alpha1"], False, {"v1alpha1"}), (["v1alpha1"], True, set()), (["v1alpha1", "v1"], False, {"v1"})],
)
def test_only_a_real_run_may_make_an_event_and_no_check_disturbs_another(
    cluster, upgraded, unserved, dry_run, touching
):
    kind = cluster.kind({"v1": PLAIN, "v1alpha1": PLAIN})
    manifest = release(kind, v1alpha1=PLAIN, v1=PLAIN, v2=PLAIN, unserve=unserved)
    with mock.patch.object(version_users, "Evidence", wraps=version_users.Evidence) as evidence:
        assert upgraded(manifest, dry_run=dry_run).ok
    assert {
        call.kwargs["version"] for call in evidence.call_args_list if call.kwargs["may_touch"]
    } == touching


def test_a_bridge_does_not_hide_what_the_first_check_said(cluster, upgraded):
    (entry,) = upgraded(release(filled(cluster), v1=PLAIN)).entries
    assert (entry.verdict, "NoRollback" in [item.reason for item in entry.warnings]) == ("upgraded", True)


def test_a_dry_run_takes_no_borrowed_field_for_lost(cluster, upgraded):
    kind = filled(cluster)
    manifest = release(kind, **RELEASES["a flip"])
    cluster.hook = lambda request: (
        Refusal(403, "no") if is_write(request) and "/w00002" in request.path else None
    )
    assert not upgraded(manifest).ok

    assert verdicts(upgraded(manifest, dry_run=True)) == ["safe"]
