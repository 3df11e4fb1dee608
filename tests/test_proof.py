"""Schemas, comparisons and the choice of proof. e2e/test_predicted_loss.py holds them to a real server."""

import copy
import random

import pytest

from restow.engine.proof.losses import broken_rules, judge, wrong_types
from restow.engine.proof.plan import plan_proof
from restow.engine.write.admission import may_mutate
from restow.engine.write.sizes import ETCD_LIMIT, at_limit, stored_size
from restow.model.crd import Crd
from restow.model.findings import Tally
from restow.model.migration.checkpoint import Checkpoint, written_since
from restow.model.paths import allowed, format_path, parse_path
from restow.model.schema.comparison import lossy_paths, needs_comparison
from restow.model.schema.object_meta import malformed, tidied
from restow.model.schema.tree import as_stored, compile_schema, fits
from restow.model.values import differences, same
from tests.support import generated
from tests.support.schemas import INTEGER, PLAIN, STRING, WITH_LEGACY, fields, with_spec

WEBHOOK = {"url": "https://127.0.0.1/hook", "caBundle": "first"}


def crd(old=PLAIN, new=PLAIN, *, served=True, webhook=None, storage="v1", **metadata):
    versions = [
        {"name": name, "served": is_served, "storage": name == storage, "schema": {"openAPIV3Schema": schema}}
        for name, schema, is_served in (("v1alpha1", old, served), ("v1", new, True))
    ]
    spec = {"group": "example.com", "names": {"kind": "Widget", "plural": "widgets"}, "versions": versions}
    return Crd(
        {
            "metadata": {"name": "widgets.example.com", "uid": "1", "generation": 5} | metadata,
            "spec": spec | {"conversion": {"webhook": {"clientConfig": webhook}}},
            "status": {"storedVersions": ["v1alpha1", "v1"]},
        }
    )


def told(findings):
    return [(finding.reason, format_path(finding.path)) for finding in findings]


def test_the_schemas_alone_never_hide_a_loss():
    source, losses = random.Random(0), 0
    for _ in range(1500):
        raw = generated.schema(source)
        old, new = (compile_schema(with_spec(side)) for side in (raw, generated.edited(source, raw)))
        before = as_stored({"spec": generated.value(source, raw)}, old)
        untouched = copy.deepcopy(before)

        after = as_stored(before, new)

        assert before == untouched
        assert same(as_stored(after, new), after)
        assert not needs_comparison(old, old)
        if not needs_comparison(old, new):
            assert same(before, after)
            assert fits(after, new) or not fits(before, old)
        for difference in differences(before, after):
            assert difference.kind == "added" or allowed(lossy_paths(old, new), difference.path)
            losses += difference.kind != "added"
    assert losses > 100


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({"size": 1}, {"size": 1.0}, []),
        ({"size": 1}, {"size": True}, [("DataLoss", "spec.size")]),
        ({"size": 1}, {"size": "1"}, [("DataLoss", "spec.size")]),
        ({"size": None}, {}, [("DataLoss", "spec.size")]),
        ({"tags": []}, {}, [("DataLoss", "spec.tags")]),
        ({"tags": ["a", "b"]}, {"tags": ["a"]}, [("DataLoss", "spec.tags[1]")]),
        ({"mode": "auto"}, {}, [("DefaultDropped", "spec.mode")]),
        ({"mode": "auto"}, {"mode": "manual"}, [("DataLoss", "spec.mode")]),
        ({"mode": "manual"}, {}, [("DataLoss", "spec.mode")]),
        ({"old": {"a": 1}}, {"new": 1}, [("AllowedLoss", "spec.old"), ("ValueAdded", "spec.new")]),
    ],
)
def test_judging_one_object(before, after, expected):
    old = compile_schema(with_spec(mode=STRING | {"default": "auto"}))

    assert told(judge({"spec": before}, {"spec": after}, old, [parse_path("spec.old")])) == expected


def test_the_servers_bookkeeping_is_no_loss_but_a_label_is():
    before = {"apiVersion": "g/old", "metadata": {"resourceVersion": "1", "labels": {"a.b": "c"}}}
    after = {"apiVersion": "g/new", "metadata": {"generation": 2, "labels": {}}}

    assert told(judge(before, after, compile_schema(PLAIN), [])) == [("DataLoss", 'metadata.labels["a.b"]')]


def test_types_and_rules_of_the_target():
    spec = fields(size=INTEGER | {"minimum": 1}, colour=STRING | {"pattern": r"\p{L}"}, zone=STRING)
    old, new = compile_schema(PLAIN), compile_schema(with_spec(spec | {"required": ["zone"]}))

    assert told(wrong_types({"spec": {"size": True, "colour": "x"}}, new)) == [
        ("InvalidInTarget", "spec.size")
    ]
    assert told(broken_rules({"spec": {"size": 0, "colour": "x"}}, old, new)) == [
        ("MissingRequired", "spec.zone"),
        ("FailsValidation", "spec.size"),
    ]


def test_embedded_metadata_is_tidied_unless_it_is_malformed():
    untidy = {"name": "n", "labels": {}, "other": 1, "creationTimestamp": "2025-01-01T01:00:00.5+01:00"}

    assert tidied(untidy) == {"name": "n", "creationTimestamp": "2025-01-01T00:00:00Z"}
    assert tidied({"name": 5, "other": 1}) == {"name": 5, "other": 1}
    assert malformed({"kind": "Pod", "metadata": untidy}) == []
    assert malformed({"kind": None, "metadata": {"labels": {"k": 1}}}) == ["kind", "metadata"]


@pytest.mark.parametrize(
    ("subject", "witnesses", "warnings"),
    [
        (crd(), (), []),
        (crd(new=WITH_LEGACY), (), []),
        (crd(old=WITH_LEGACY), ("v1alpha1",), []),
        (crd(webhook=WEBHOOK), ("v1alpha1",), []),
        (crd(served=False), (), []),
        (crd(old=WITH_LEGACY, served=False, webhook=WEBHOOK), (), ["Unproven"]),
    ],
)
def test_the_cheapest_sound_proof_is_chosen(subject, witnesses, warnings):
    plan = plan_proof(subject, "v1", [])

    assert (plan.witnesses, [warning.reason for warning in plan.warnings + plan.obstacles]) == (
        witnesses,
        warnings,
    )


def test_an_unserved_version_needs_all_of_its_own_paths_allowed():
    subject = crd(old=WITH_LEGACY, served=False)

    (obstacle,) = plan_proof(subject, "v1", [parse_path("spec.legacy.below")]).obstacles
    assert obstacle.paths == ("spec.legacy",)
    assert plan_proof(subject, "v1", [parse_path("spec")]).loses_unseen


@pytest.mark.parametrize(
    ("change", "holds"),
    [
        ({}, True),
        ({"generation": 6, "webhook": WEBHOOK | {"caBundle": "second"}}, True),
        ({"generation": 6, "webhook": WEBHOOK | {"url": "https://127.0.0.1/other"}}, False),
        ({"generation": 6, "storage": "v1alpha1"}, False),
        ({"generation": 6, "old": WITH_LEGACY}, False),
        ({"generation": 7}, False),  # the flag may have been away and back
        ({"uid": "2"}, False),
    ],
)
def test_which_changes_to_a_crd_void_the_work_done(change, holds):
    revision = crd(webhook=WEBHOOK).revision
    checkpoint = Checkpoint(revision=revision, sources=("v1alpha1",), watermark="9", token="", tally=Tally())

    assert checkpoint.holds_for(crd(**{"webhook": WEBHOOK} | change)) == holds


def test_only_a_later_number_shows_a_later_write():
    assert written_since("9", "10")
    assert not any(written_since(*pair) for pair in [("9", "9"), ("", "10"), ("9", ""), ("9", "x1")])


def test_size_counts_the_escapes_that_go_writes():
    size = stored_size({"spec": "<" * (ETCD_LIMIT // 6)})

    assert at_limit(size - 100, size)
    assert not at_limit(1000, 2000)
    assert not at_limit(2 * ETCD_LIMIT, 2 * ETCD_LIMIT)  # this etcd takes more


@pytest.mark.parametrize(
    ("change", "matches"),
    [
        ({}, True),
        ({"apiGroups": ["*"], "resources": ["*/*"], "operations": ["*"]}, True),
        ({"resources": ["widgets/status"]}, True),
        ({"operations": ["CREATE"]}, False),
        ({"apiGroups": ["apps"]}, False),
    ],
)
def test_which_admission_rules_call_for_a_dry_run(change, matches):
    rule = {"apiGroups": ["example.com"], "resources": ["widgets"], "operations": ["UPDATE"]} | change

    assert may_mutate([{"webhooks": [{"rules": [rule]}]}], crd()) == matches
    assert may_mutate([{"spec": {"matchConstraints": {"resourceRules": [rule]}}}], crd()) == matches
