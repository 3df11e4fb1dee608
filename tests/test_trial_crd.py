"""What the validator makes of a server's answer to a trial CRD. `e2e/test_judging.py` asks a real one."""

import pytest

from restow.engine.validation.ratcheting import is_forgiven
from restow.engine.validation.validator import Validator
from restow.kube import errors
from restow.model.crd import Crd
from restow.model.schema.tree import compile_schema
from tests.support.schemas import INTEGER, STRING, fields

CEL = "x-kubernetes-validations"
_FIELD = "spec.validation.openAPIV3Schema.properties[{}].default"
_FAILS = 'Invalid value: "integer": restow-failed'
_BREAKS = 'Invalid value: "integer": division by zero evaluating rule: restow-failed'
_RAN_OUT = "validation failed due to running out of cost budget, no further validation rules will be run"


class Bench:
    """Answers a trial with what `say` gives for each value. It runs out of budget past `most` values."""

    def __init__(self, say, most=1000):
        self.say, self.most, self.asked = say, most, []

    async def create(self, path, crd, *, dry_run):
        assert dry_run
        default = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["t0"]["default"]
        values = [*default.values()] if isinstance(default, dict) else default
        self.asked.append(values)
        said = [(f"{_FIELD.format('t0')}[{index}]", self.say(value)) for index, value in enumerate(values)]
        said += [(_FIELD.format(name), "restow-reached") for name in ("t0", "last")]
        if len(values) > self.most:
            said = [(_FIELD.format("t0"), _RAN_OUT)]
        causes = [{"field": field, "message": message} for field, message in said if message]
        raise errors.Refused(422, {"details": {"causes": causes}}, f"POST {path}")


def validator(bench, rule="self < 5"):
    schema = fields(spec=fields(size=INTEGER | {CEL: [{"rule": rule}]}))
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    spec = {"group": "example.com", "names": {"kind": "Widget", "plural": "widgets"}, "versions": [version]}
    return Validator(bench, Crd({"metadata": {"name": "widgets.example.com"}, "spec": spec}), "v1")


async def reasons(judge, *sizes):
    found = await judge.findings([{"metadata": {"name": "a"}, "spec": {"size": size}} for size in sizes])
    return [" ".join(finding.reason for finding in own) for own in found]


async def test_each_value_is_asked_about_once_and_its_answer_goes_to_every_object_that_has_it():
    bench = Bench({0: _BREAKS, 1: None, 9: _FAILS}.get)

    assert await reasons(validator(bench), 9, 1, 0, 9) == [
        "FailsValidation",
        "",
        "ObjectFrozen",
        "FailsValidation",
    ]
    assert bench.asked == [[9, 1, 0]]


async def test_a_rule_on_the_old_value_is_never_forgiven():
    assert await reasons(validator(Bench({9: _FAILS}.get), "oldSelf < 5"), 1, 9) == ["", "ObjectFrozen"]


async def test_a_trial_that_costs_too_much_is_halved():
    bench = Bench({9: _FAILS}.get, most=2)

    assert await reasons(validator(bench), 1, 2, 3, 9) == ["", "", "", "FailsValidation"]
    assert bench.asked == [[1, 2, 3, 9], [1, 2], [3, 9]]


async def test_a_rule_that_does_not_compile_is_named_as_not_tried():
    judge = validator(Bench(lambda value: "rule compile error"))

    assert await reasons(judge, 1) == [""]
    assert [notice.fact.particulars["paths"] for notice in judge.not_checked()] == [("spec.size",)]


_BY_NAME = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]}
_ITEMS = {"type": "array", "items": fields(name=STRING, size=INTEGER)}


@pytest.mark.parametrize(
    ("ports", "value", "path", "forgiven"),
    [
        (_ITEMS | _BY_NAME, [{"name": "a", "size": 9}], ("spec", "ports", 0, "size"), True),
        (_ITEMS, [{"size": 9}], ("spec", "ports", 0, "size"), True),
        (_ITEMS | _BY_NAME, [{"size": 9}], ("spec", "ports", 0, "size"), False),
        (
            _ITEMS | _BY_NAME,
            [{"name": "a", "size": 1}, {"name": "a", "size": 9}],
            ("spec", "ports", 1),
            False,
        ),
        (_ITEMS, [], (), False),
    ],
    ids=["keyed item", "atomic list", "item without its key", "second item with a key", "root"],
)
def test_an_invalid_value_is_forgiven_where_the_server_finds_it_unchanged(ports, value, path, forgiven):
    schema = compile_schema(fields(spec=fields(ports=ports)))
    assert is_forgiven({"spec": {"ports": value}}, schema, path) == forgiven
