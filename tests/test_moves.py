"""A value that a webhook moves is said to have moved, and one that it drops never passes for that."""

import json
import random

import pytest

from restow.engine.proof.losses import judge
from restow.engine.proof.moved_values import with_moves
from restow.model.paths import format_path
from restow.model.schema.tree import ANYTHING, compile_schema
from tests.support.schemas import OPEN, STRING, fields

NEW = compile_schema(fields(spec=OPEN | fields(tier=STRING | {"default": "free"})))
NOTE = 'metadata.annotations["a.io/kept"]'


def obj(spec, kept=None):
    return {"metadata": {} if kept is None else {"annotations": {"a.io/kept": kept}}, "spec": spec}


def told(before, stored, after):
    findings = with_moves(judge(before, after, ANYTHING, []), before, after, stored, NEW)
    return [(item.reason, format_path(item.path), item.detail) for item in findings]


RULES = {"strategy": {"rules": [{"name": "a"}, {"name": "b"}]}}


@pytest.mark.parametrize(
    ("before", "stored", "after", "home"),
    [
        ({"checks": ["a", "b"]}, RULES, RULES, "spec.strategy.rules"),
        ({"checks": ["a", "b"]}, RULES, {}, "spec.strategy.rules"),
        ({"checks": ["a"]}, {"rules": [{"name": "a"}]}, {}, "spec.rules[*].name"),
        (
            {"checks": {"on": True, "every": 30}},
            {"probe": {"enabled": True, "period": 30}},
            {},
            "spec.probe.period",
        ),
        ({"checks": True}, {"probe": {"checks": True}}, {}, "spec.probe.checks"),
    ],
)
def test_a_value_that_the_new_version_holds_elsewhere_has_moved(before, stored, after, home):
    assert told(obj(before), obj(stored), obj(after)) == [("ValueMoved", "spec.checks", home)]


@pytest.mark.parametrize(
    ("before", "stored", "after"),
    [
        ({"checks": ["a", "b", "c"]}, RULES, {}),  # a part of it
        ({"checks": "red", "colour": "red"}, {"colour": "red"}, {"colour": "red"}),  # another field's value
        ({"checks": 5, "size": 5}, {"replicas": 5}, {"size": 5}),  # which was renamed
        ({"checks": 5, "size": 5}, {"least": 5, "most": 5}, {"size": 5}),  # or copied
        ({"checks": True}, {"enabled": True}, {}),
        ({"checks": "free"}, {"tier": "free"}, {}),  # a default
        ({"checks": []}, {"rules": []}, {}),
        ({"checks": 99}, {"checks": 10, "asked": 99}, {"checks": 10}),  # it is changed where it stands
    ],
)
def test_chance_is_no_move(before, stored, after):
    assert told(obj(before), obj(stored), obj(after)) == [("DataLoss", "spec.checks", "")]


@pytest.mark.parametrize("kept", ["hello", json.dumps({"note": "hello"}), "H4sIAAAA"])
def test_a_field_that_only_an_annotation_will_hold_is_named(kept):
    before = obj({"note": "hello", "size": 1})

    assert told(before, obj({"size": 1}, kept), before) == [("OnlyInAnnotation", "spec.note", NOTE)]


def test_a_rename_that_comes_back_is_no_news():
    before = obj({"size": 5})

    assert told(before, obj({"replicas": 5}, '{"size": 5}'), before) == []


@pytest.mark.parametrize("stale", ['{"size": 1}', None])
def test_the_copy_that_a_webhook_keeps_in_the_old_version_may_change(stale):
    assert told(obj({"size": 2}, stale), obj({"size": 2}), obj({"size": 2}, '{"size": 2}')) == []


def test_an_annotation_of_the_users_may_neither_change_nor_go():
    assert told(obj({}, "a"), obj({}, "b"), obj({}, "b")) == [("DataLoss", NOTE, "")]
    assert told(obj({}, "a"), obj({}), obj({})) == [("DataLoss", "metadata.annotations", "")]


def test_a_dropped_value_is_never_hidden_by_the_moves_beside_it():
    source = random.Random(0)
    for _ in range(500):
        spec = {f"k{index}": source.choice([True, 1, 5, "a", "b", ["a", 5]]) for index in range(5)}
        dropped, *moved = source.sample(sorted(spec), 3)
        after = {key: value for key, value in spec.items() if key not in (dropped, *moved)}
        stored = after | {"inner": {key: spec[key] for key in moved}}

        assert ("DataLoss", f"spec.{dropped}", "") in told(obj(spec), obj(stored), obj(after))
