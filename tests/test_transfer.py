"""Converting an object for good: what each rule did, what is lost, and what is left to a person."""

import copy
import dataclasses
import re
from random import Random

import pytest

from restow.authoring.roundtrip.generating import Generator
from restow.model.facts import BadInput
from restow.model.paths import covers, format_path
from restow.model.values import dig, same, value_at
from restow.report.wording import words
from restow.rules.accounting import Refusal
from restow.rules.checking import check_rules
from restow.rules.conversion import Conversion, Transfer
from tests.conversions import BOOLEAN, NUMBER, crd_of, listed, random_conversion, read, rules_of, widget
from tests.support.schemas import INTEGER, OPEN, STRING, fields


def moved(old, new, rules, spec, way=("v1alpha1", "v1")):
    """Returns the spec, the changes and the losses, or a refusal's words. A webhook must lose nothing."""
    crd, rules, obj = crd_of(v1alpha1=old, v1=new), rules_of(v1alpha1=rules), widget(way[0], spec)
    webhook, before = Conversion.checked(crd, rules), copy.deepcopy(obj)
    assert read(webhook, read(webhook, obj, way[1]), way[0]) == obj
    result = Transfer(rules, crd).apply(obj, way[1])
    assert obj == before
    if isinstance(result, Refusal):
        return words(result.fact)
    assert result.obj == widget(way[1], read(webhook, obj, way[1])["spec"])
    changes = {
        " ".join([*map(format_path, change.sources), change.rule.action, *map(format_path, change.targets)])
        for change in result.changes
    }
    return (
        result.obj["spec"],
        {text.replace("spec.", "") for text in changes},
        [*map(format_path, result.lost)],
    )


BACK = ("v1", "v1alpha1")
A, B, BOTH = fields(a=STRING), fields(b=STRING), fields(a=STRING, b=STRING)


def test_a_field_with_no_place_is_lost_unless_a_rule_drops_it():
    assert moved(A, B, [], {"a": "x"}) == ({}, set(), ["spec.a"])
    assert moved(A, B, [], {}) == moved(A, B, ["drop: {from: spec.a}"], {}) == ({}, set(), [])
    assert moved(A, B, ["drop: {from: spec.a}"], {"a": "x"}) == ({}, {"a drop"}, [])


def test_a_drop_covers_only_its_own_path_and_only_where_its_condition_holds():
    old = fields(items=listed(fields(type=STRING, trace=fields(a=STRING, b=STRING))), gone=BOTH)
    new = fields(items=old["properties"]["items"])
    rules = [
        "drop: {from: 'spec.items[*].trace', when: {field: 'spec.items[*].type', is: old}}",
        "drop: {from: spec.gone.a}",
    ]
    items = [{"type": kind, "trace": {"a": "x"}} for kind in ("new", "old")]

    assert moved(old, new, rules, {"items": items, "gone": {"a": "x", "b": "y"}}) == (
        {"items": [items[0], {"type": "old"}]},
        {"items[1].trace drop", "gone.a drop"},
        ["spec.gone.b"],
    )


@pytest.mark.parametrize(
    ("rule", "old", "new", "value", "result"),
    [
        ("toScalar: {from: spec.a}", listed(STRING), STRING, ["x", "y"], {"a": "x"}),
        ("toSeconds: {from: spec.a}", STRING, INTEGER, "1.5s", {"a": 1}),
        ("toObject: {from: spec.a}", STRING, B, "{b: x, c: y}", {"a": {"b": "x"}}),
        ("toList: {from: spec.a}", BOTH, listed(B), {"a": "x", "b": "y"}, {"a": [{"b": "y"}]}),
        ("toNumber: {from: spec.a}", STRING, INTEGER, "many", {}),
        ("divide: {from: spec.a, by: 1000}", INTEGER, INTEGER, 1500, {}),
        ("divide: {from: spec.a, by: 3}", INTEGER, NUMBER, 1, {}),
        ("multiply: {from: spec.a, by: 1000}", INTEGER, INTEGER | {"format": "int32"}, 3_000_000, {}),
    ],
)
def test_a_value_that_arrives_in_part_or_not_at_all_is_lost(rule, old, new, value, result):
    spec, _, lost = moved(fields(a=old), fields(a=new), [rule], {"a": value})

    part = {"toScalar": "[1]", "toList": ".a"}.get(rule.partition(":")[0], "")
    assert (spec, lost) == (result, [f"spec.a{part}"])


def test_a_unit_changes_exactly_and_changes_back():
    case = fields(s=NUMBER), fields(ms=INTEGER), ["multiply: {from: spec.s, to: spec.ms, by: 1000}"]

    assert moved(*case, {"s": 1.1}) == ({"ms": 1100}, {"s multiply ms"}, [])
    assert moved(*case, {"ms": 1100}, BACK) == ({"s": 1.1}, {"ms divide s"}, [])


def test_a_value_that_a_rule_overwrites_is_lost():
    result = moved(BOTH, B, ["rename: {from: spec.a, to: spec.b}"], {"a": "x", "b": "y"})

    assert result == ({"b": "x"}, {"a rename b"}, ["spec.b"])


def test_a_condition_takes_the_place_of_a_plain_rule_and_its_field_is_no_loss():
    rules = [
        "rename: {from: spec.port, to: spec.https, when: {field: spec.secure, is: true}}",
        "rename: {from: spec.port, to: spec.http}",
    ]
    case = fields(secure=BOOLEAN, port=INTEGER), fields(http=INTEGER, https=INTEGER), rules

    assert moved(*case, {"secure": True, "port": 1}) == ({"https": 1}, {"port rename https"}, [])


def test_any_rule_can_yield_to_the_successor():
    new = fields(all=listed(STRING))
    old, rule = (
        fields(one=STRING, all=listed(STRING)),
        "toList: {from: spec.one, to: spec.all, fallback: true}",
    )

    for spec in ({"one": "x"}, {"one": "x", "all": []}):
        assert moved(old, new, [rule], spec) == ({"all": ["x"]}, {"one toList all"}, [])
    both = {"one": "x", "all": ["y"]}
    assert moved(old, new, [rule], both) == ({"all": ["y"]}, set(), ["spec.one"])
    assert moved(old, new, [rule, "drop: {from: spec.one}"], both) == ({"all": ["y"]}, {"one drop"}, [])
    assert moved(old, new, [rule], {"all": ["y"]}, BACK) == ({"all": ["y"]}, set(), [])
    assert moved(fields(one=STRING), new, [rule], {"all": ["y"]}, BACK) == (
        {"one": "y"},
        {"all toScalar one"},
        [],
    )


def test_a_fallback_takes_its_key_out_of_an_open_map():
    schema = fields(config=OPEN, id=STRING)
    case = schema, schema, ["fallback: {from: 'spec.config[\"group.id\"]', to: spec.id}"]

    assert moved(*case, {"config": {"group.id": "x", "b": 1}})[0] == {"config": {"b": 1}, "id": "x"}
    assert moved(*case, {"config": {"group.id": "x"}}) == (
        {"id": "x"},
        {'config["group.id"] fallback id'},
        [],
    )


def test_a_default_never_hides_a_value_that_did_not_convert():
    rules = [
        "toNumber: {from: spec.a, to: spec.n, fallback: true}",
        "drop: {from: spec.a}",
        "default: {to: spec.n, value: 1}",
    ]

    assert moved(A, fields(n=INTEGER), rules, {"a": "many"}) == ({"n": 1}, {"default n"}, ["spec.a"])


HOSTS = fields(
    main=STRING,
    hosts=listed(fields(name=STRING, port=STRING, note=STRING)),
    links=listed(fields(to=STRING, via=STRING)),
)
HOST = fields(name=STRING, port=INTEGER)
INLINE = fields(main=HOST, links=listed(fields(host=HOST)))
LOOKUP = {"in": "spec.hosts", "key": "name", "rules": [{"toNumber": {"from": "port"}}]}
LOOKUPS = [{"lookup": LOOKUP | {"from": "spec.links[*].to", "to": "spec.links[*].host"}}]


def test_a_lookup_puts_each_item_where_its_name_stood_and_the_way_back_lists_them():
    old = {"hosts": [{"name": "b", "port": "2"}, {"name": "a"}], "links": [{"to": name} for name in "bab"]}
    a, b = {"host": {"name": "a"}}, {"host": {"name": "b", "port": 2}}

    spec, changes, lost = moved(HOSTS, INLINE, LOOKUPS, old)

    assert (spec, lost) == ({"links": [b, a, b]}, [])
    assert {"hosts[1] lookup links[1].host", "hosts[0].port toNumber links[2].host.port"} < changes
    assert moved(HOSTS, INLINE, LOOKUPS, spec, BACK)[::2] == (old, [])
    other = {"links": [b, {"host": {"name": "b", "port": 3}}]}
    assert moved(HOSTS, INLINE, LOOKUPS, other, BACK)[2] == ["spec.links[1].host"]


def test_dropping_the_list_gives_up_unused_items_and_nothing_of_a_used_one():
    old = {"hosts": [{"name": "a", "note": "x"}, {"name": "b"}], "links": [{"to": "a"}]}

    _, changes, lost = moved(HOSTS, INLINE, [*LOOKUPS, "drop: {from: spec.hosts}"], old)

    assert ("hosts[1] drop" in changes, lost) == (True, ["spec.hosts[0].note"])


def test_a_name_that_no_item_has_is_refused_and_so_are_copies_without_end():
    assert moved(HOSTS, INLINE, LOOKUPS, {"links": [{"to": "secret"}]}).startswith(
        "spec.links[0].to is not the name of any item of spec.hosts"
    )
    large = {"hosts": [{"name": "a", "note": "x" * 100_000}], "links": [{"to": "a"}] * 40}
    assert "spec.links[31].to" in moved(HOSTS, INLINE, LOOKUPS, large)


@pytest.mark.parametrize(
    ("when", "refused"),
    [
        ({"field": "spec.links[*].to", "is": ["b", "c"]}, "spec.links[1].to"),
        ({"field": "spec.links[*].via", "set": False}, "spec.links[0].via"),
        ({"field": "spec.hosts", "set": True}, None),
        ({"field": "spec.links[*].to", "differsFrom": "spec.main"}, "spec.links[1].to"),
        ({"field": "spec.links[*].via", "differsFrom": "spec.main"}, None),
        (
            [{"field": "spec.main", "is": "a"}, {"field": "spec.links[*].via", "set": True}],
            "spec.links[1].via",
        ),
        ([{"field": "spec.links[*].to", "is": "a"}, {"field": "spec.links[*].via", "set": True}], None),
    ],
)
def test_a_refusal_names_the_place_and_gives_the_advice(when, refused):
    spec = {"main": "a", "links": [{"to": "a"}, {"to": "b", "via": "a"}]}
    case = HOSTS, HOSTS, [{"refuse": {"when": when, "advice": "Ask\nAnn."}}], spec

    assert moved(*case) == (
        f"the rules leave {refused} to a person: Ask Ann" if refused else (spec, set(), [])
    )
    assert moved(*case, BACK) == (spec, set(), [])


def test_a_way_through_the_hub_is_told_in_the_terms_of_its_ends():
    crd = crd_of(v1alpha1=fields(a=STRING, x=STRING), v1beta1=fields(c=STRING), v1=fields(b=STRING, y=STRING))
    rules = rules_of(
        v1alpha1=["rename: {from: spec.a, to: spec.b}", "rename: {from: spec.x, to: spec.y}"],
        v1beta1=["rename: {from: spec.c, to: spec.b}"],
    )

    result = Transfer(rules, crd).apply(widget("v1alpha1", {"a": "1", "x": "2"}), "v1beta1")

    assert (result.obj, result.lost) == (widget("v1beta1", {"c": "1"}), [("spec", "x")])
    assert result.moves == {("spec", "a"): [("spec", "c")], ("spec", "x"): []}


def test_what_a_webhook_has_kept_comes_back():
    crd, rules = crd_of(v1alpha1=A, v1=BOTH), rules_of(v1alpha1=[])
    obj = widget("v1", {"a": "x", "b": "y"})

    assert Transfer(rules, crd).apply(read(Conversion(crd, rules), obj, "v1alpha1"), "v1").obj == obj


@pytest.mark.parametrize(
    ("rule", "fault"),
    [
        ("multiply: {from: spec.main, by: 0}", "by must be a number above 0"),
        ("drop: {from: spec.mian}", "v1alpha1 has no spec.mian"),
        ("drop: {from: 'spec.links[*]'}", "must end with a field's name"),
        ("drop: {from: spec.main, when: {field: 'spec.links[*].to', is: a}}", "that the rule is not in"),
        ("refuse: {when: {field: spec.main, is: a}}", "the key advice is missing"),
        ("refuse: {when: {field: spec.mian, set: true}, advice: x}", "v1alpha1 has no spec.mian"),
        ("refuse: {when: {field: spec.main, is: a, set: true}, advice: x}", "exactly one of is, set"),
        ("refuse: {when: [], advice: x}", "expected a mapping"),
        ("toList: {from: spec.main, fallback: true}", "from and to must be two fields"),
        ("rename: {from: spec.main, to: spec.main.name, when: {field: spec.main, set: true}}", "unknown key"),
        (
            "lookup: {from: 'spec.links[*].to', in: spec.main, key: name, to: 'spec.links[*].host'}",
            "of type string",
        ),
        ({"lookup": LOOKUPS[0]["lookup"] | {"key": "alias"}}, "has no spec.hosts[*].alias"),
        ({"lookup": LOOKUPS[0]["lookup"] | {"rules": [{"drop": {"from": "x"}}]}}, "1.1 of v1alpha1 (drop)"),
        ({"lookup": LOOKUPS[0]["lookup"] | {"rules": LOOKUPS}}, "cannot hold another lookup"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_rule_is_refused_by_name(rule, fault):
    with pytest.raises(BadInput) as refusal:
        Transfer(rules_of(v1alpha1=[rule]), crd_of(v1alpha1=HOSTS, v1=INLINE))

    assert re.match(f"rules.yaml:1: rule .*{re.escape(fault)}", words(refusal.value))


def leaves(value, path=()):
    steps = value if type(value) is dict else range(len(value)) if type(value) is list else None
    return (
        [path] if steps is None else [leaf for step in steps for leaf in leaves(value[step], (*path, step))]
    )


@pytest.mark.parametrize("seed", range(40))
def test_every_value_stays_or_is_accounted_for(seed):
    live = seed % 2 == 1  # where a null is a value too
    conversion = random_conversion(Random(seed))
    transfer = Transfer(fitting(conversion), conversion.crd)
    for source, target in (("v1alpha1", "v1"), ("v1", "v1alpha1")):
        for obj in Generator(conversion.crd, source, seed).objects(15):
            result = transfer.apply(obj, target, live=live)
            back = conversion.convert(result.obj, obj["apiVersion"], [])
            for leaf in leaves(obj.get("spec", {}), ("spec",)):
                value, now = dig(obj, *leaf), shifted(leaf, result.lost)
                there = any(same(value, value_at(each, now)) for each in (result.obj, back))
                there |= value is None and not live
                assert there or any(covers(path, leaf) for path in result.moves), (leaf, obj, result)


def shifted(path, lost):
    """Returns where a value is once the lost items before it have left their lists."""
    return tuple(
        step - sum((*path[:depth], index) in lost for index in range(step)) if type(step) is int else step
        for depth, step in enumerate(path)
    )


def fitting(conversion):
    """Returns the rules without those that do not fit."""
    usable, _ = check_rules(conversion.rules, conversion.crd)
    versions = {
        version: [rule for rule in rules if any(rule.name is other.name for other in usable[version])]
        for version, rules in conversion.rules.versions.items()
    }
    return dataclasses.replace(conversion.rules, versions=versions)
