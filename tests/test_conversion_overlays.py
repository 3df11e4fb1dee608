"""Rules for text with a form, annotations, constants, fallbacks and conditions."""

import re

import pytest

from restow.model.facts import BadInput
from restow.rules.kept.record import kept_paths
from tests.conversions import BOOLEAN, NUMBER, conversion_of, listed, read, store, widget
from tests.support.schemas import INTEGER, OPEN, STRING, fields
from tests.support.words import raises

NOTE = 'metadata.annotations["example.com/size"]'


def assert_clean(conversion, old, new):
    """Each way, with no annotation."""
    assert read(conversion, widget("v1alpha1", old), "v1") == widget("v1", new)
    assert read(conversion, widget("v1", new), "v1alpha1") == widget("v1alpha1", old)


def assert_kept(conversion, old, new):
    converted = read(conversion, widget("v1alpha1", old), "v1")
    assert converted["spec"] == new
    assert list(converted["metadata"]["annotations"]) == ["kept.restow.dev/v1alpha1"]
    assert read(conversion, converted, "v1alpha1") == widget("v1alpha1", old)
    return converted


def one_field(rule, new):
    return conversion_of(fields(a=STRING), fields(a=new), rule)


SECONDS = one_field("toSeconds: {from: spec.a}", INTEGER | {"format": "int32"})
GROUP = one_field("toGroup: {from: spec.a, version: v1}", STRING)
OBJECT = one_field("toObject: {from: spec.a}", OPEN)


@pytest.mark.parametrize(
    ("conversion", "text", "value"),
    [
        *(
            (SECONDS, *pair)
            for pair in {"0s": 0, "45s": 45, "5m0s": 300, "25h0m1s": 90001, "-10s": -10}.items()
        ),
        (one_field("toSeconds: {from: spec.a}", NUMBER), "1m0.25s", 60.25),
        (GROUP, "apps/v1", "apps"),
        (GROUP, "v1", ""),
        (OBJECT, "a:\n- 1\n- b: null\n", {"a": [1, {"b": None}]}),
        (OBJECT, "'n': '1e3'\n'on': '0o7'\nz: 日本\n", {"z": "日本", "on": "0o7", "n": "1e3"}),
        (one_field("toObject: {from: spec.a, format: json}", OPEN), '{"a":1,"b":"x"}', {"b": "x", "a": 1}),
    ],
)
def test_text_with_a_form_converts_each_way(conversion, text, value):
    assert_clean(conversion, {"a": text}, {"a": value})


@pytest.mark.parametrize(
    ("conversion", "text", "shown"),
    [
        *((SECONDS, text, {"a": 90}) for text in ("1.5m", "+90s", "90999ms", "1m30000000µs")),
        *((SECONDS, text, {}) for text in ("", "5", "1d", "Never", "1 s", "999999h", "9" * 5000 + "s")),
        (GROUP, "apps/v1beta1", {"a": "apps"}),
        *((GROUP, text, {}) for text in ("", "a/b/c")),
        (OBJECT, "\ufeff# why\r\nb: 1\r\n", {"a": {"b": 1}}),
        *(
            (OBJECT, text, {})
            for text in ("", "word", "[1]", "{", "a: 1\n---\nb: 1", "a: {b: 1, b: 2}", "\0")
        ),
        (one_field("toObject: {from: spec.a}", fields(b=INTEGER)), "{b: 1, c: 2}", {"a": {"b": 1}}),
    ],
    ids=lambda value: repr(value[:12]) if isinstance(value, str) else "",
)
def test_other_spellings_and_other_text_are_kept(conversion, text, shown):
    assert_kept(conversion, {"a": text}, shown)


def test_a_default_that_the_server_adds_does_not_rewrite_the_text():
    conversion = one_field("toObject: {from: spec.a}", fields(b=INTEGER, c=INTEGER | {"default": 2}))

    stored = store(conversion, widget("v1alpha1", {"a": "b: 1\n"}), "v1")

    assert stored["spec"] == {"a": {"b": 1, "c": 2}}
    assert read(conversion, stored, "v1alpha1")["spec"] == {"a": "b: 1\n"}


def test_a_kept_version_goes_when_a_client_changes_the_group():
    converted = assert_kept(one_field("toGroup: {from: spec.a}", STRING), {"a": "apps/v2"}, {"a": "apps"})

    assert read(GROUP, converted | {"spec": {"a": "batch"}}, "v1alpha1")["spec"] == {"a": "batch/v1"}


def test_a_filler_stands_for_absent_parts():
    rule = "split: {from: spec.at, separator: ' ', filler: '*', to: [spec.at.minute, spec.at.hour]}"
    conversion = conversion_of(fields(at=STRING), fields(at=fields(minute=STRING, hour=INTEGER)), rule)

    assert_clean(conversion, {"at": "* 3"}, {"at": {"hour": 3}})
    assert_clean(conversion, {"at": "* *"}, {"at": {}})
    assert_clean(conversion, {}, {})
    assert_kept(conversion, {"at": "@daily"}, {})


def test_a_filler_makes_no_text_for_a_mapping_that_is_only_renamed():
    conversion = conversion_of(
        fields(old=listed(fields(a=STRING, b=STRING))),
        fields(new=listed(fields(at=STRING))),
        "join: {from: ['spec.old[*].a', 'spec.old[*].b'], separator: ' ', filler: '*', to: 'spec.new[*].at'}",
    )

    assert_clean(conversion, {"old": [{}, {"b": "3"}]}, {"new": [{}, {"at": "* 3"}]})


def test_a_part_of_an_object_comes_back_with_metadata():
    part = {"apiVersion": "example.com/v1alpha1", "kind": "Widget"}

    assert read(GROUP, part, "v1") == part | {"apiVersion": "example.com/v1", "metadata": {}}


def test_null_stays_null_where_both_versions_allow_it():
    old, new = (fields(a=kind | {"nullable": True}) for kind in (STRING, INTEGER))

    assert_clean(conversion_of(old, new, "toNumber: {from: spec.a}"), {"a": None}, {"a": None})


def test_an_empty_successor_is_a_value_as_stored_records_expect():
    old, new = fields(a=listed(STRING), b=listed(STRING)), fields(b=listed(STRING))

    assert_kept(
        conversion_of(old, new, "fallback: {from: spec.a, to: spec.b}"), {"a": ["x"], "b": []}, {"b": []}
    )


def test_an_annotation_is_a_field_like_any_other():
    conversion = conversion_of(
        fields(a=STRING), fields(size=INTEGER), {"toNumber": {"from": NOTE, "to": "spec.size"}}
    )

    def old(text):
        return widget("v1alpha1", {}, annotations={"example.com/size": text, "other": "x"})

    assert read(conversion, old("3"), "v1") == widget("v1", {"size": 3}, annotations={"other": "x"})
    for text, shown in (("3", {"size": 3}), ("03", {"size": 3}), ("many", {})):
        converted = read(conversion, old(text), "v1")
        assert (converted["spec"], read(conversion, converted, "v1alpha1")) == (shown, old(text))
    assert kept_paths(converted, "v1alpha1") == [("metadata", "annotations", "example.com/size")]


def test_a_constant_is_set_wherever_its_mapping_is():
    conversion = conversion_of(
        fields(refs=listed(fields(name=STRING)), owner=fields(name=STRING)),
        fields(
            refs=listed(fields(name=STRING, kind=STRING)),
            owner=fields(name=STRING, kind=STRING),
            tls=fields(on=BOOLEAN),
        ),
        "constant: {to: 'spec.refs[*].kind', value: Secret}",
        "constant: {to: spec.owner.kind, value: Team}",
        "constant: {to: 'spec.tls.on', value: true}",
    )
    old = {"refs": [{"name": "a"}, {}]}
    new = {"refs": [{"name": "a", "kind": "Secret"}, {"kind": "Secret"}], "tls": {"on": True}}
    other = widget("v1", {"owner": {"kind": "User"}, "refs": [{}]})

    assert_clean(conversion, old, new)
    assert read(conversion, read(conversion, other, "v1alpha1"), "v1") == other


def test_a_default_fills_only_a_gap():
    conversion = one_field("default: {to: spec.a, value: x}", STRING)

    assert_clean(conversion, {"a": "own"}, {"a": "own"})
    assert_kept(conversion, {}, {"a": "x"})


SCALING = fields(most=INTEGER, least=INTEGER)
DEPRECATED, CURRENT = fields(most=INTEGER, scaling=SCALING), fields(scaling=SCALING)


def test_a_deprecated_field_falls_back_and_never_outlives_an_edit():
    conversion = conversion_of(DEPRECATED, CURRENT, "fallback: {from: spec.most, to: spec.scaling.most}")

    assert_clean(conversion, {"scaling": {"most": 3}}, {"scaling": {"most": 3}})
    assert_kept(conversion, {"most": 2, "scaling": {"most": 3}}, {"scaling": {"most": 3}})
    converted = assert_kept(conversion, {"most": 2}, {"scaling": {"most": 2}})
    for edited in ({"scaling": {"most": 5}}, {"scaling": {}}, {}):
        assert read(conversion, converted | {"spec": edited}, "v1alpha1") == widget("v1alpha1", edited)


def test_a_field_that_a_rule_writes_carries_over_when_the_rule_has_nothing_to_write():
    conversion = conversion_of(DEPRECATED, CURRENT, "rename: {from: spec.most, to: spec.scaling.most}")
    mirrored = conversion_of(CURRENT, DEPRECATED, "rename: {from: spec.scaling.most, to: spec.most}")

    assert_kept(conversion, {"scaling": {"most": 3}}, {"scaling": {"most": 3}})
    assert_kept(conversion, {"most": 2, "scaling": {"most": 3}}, {"scaling": {"most": 2}})
    assert read(mirrored, widget("v1", {"scaling": {"most": 3}}), "v1alpha1")["spec"] == {
        "scaling": {"most": 3}
    }


def test_a_mapping_that_only_a_rule_has_made_needs_no_annotation():
    conversion = conversion_of(
        fields(keySize=INTEGER, key=fields(algorithm=STRING)),
        fields(key=fields(algorithm=STRING, size=INTEGER)),
        "rename: {from: spec.keySize, to: spec.key.size}",
    )

    assert_clean(conversion, {"keySize": 1}, {"key": {"size": 1}})
    assert_clean(
        conversion, {"keySize": 1, "key": {"algorithm": "a"}}, {"key": {"size": 1, "algorithm": "a"}}
    )
    assert_clean(conversion, {"key": {}}, {"key": {}})
    assert_kept(conversion, {"keySize": 1, "key": {}}, {"key": {"size": 1}})


@pytest.mark.parametrize("hub_has_type", [True, False])
def test_a_condition_chooses_a_rule_for_each_item(hub_has_type):
    new = fields(url=STRING, port=INTEGER, target=STRING, **({"type": STRING} if hub_has_type else {}))
    conversion = conversion_of(
        fields(old=listed(fields(type=STRING, target=STRING))),
        fields(new=listed(new)),
        *(
            {
                action: {
                    "from": "spec.old[*].target",
                    "to": f"spec.new[*].{key}",
                    "when": {"field": "spec.old[*].type", "is": word},
                }
            }
            for action, key, word in (("rename", "url", ["URL", "Link"]), ("toNumber", "port", "Port"))
        ),
    )
    old = [{"type": "URL", "target": "x"}, {"type": "Port", "target": "80"}, {"target": "y"}]
    types = [{"type": "URL"}, {"type": "Port"}, {}] if hub_has_type else [{}] * 3
    items = [
        own | kind for own, kind in zip([{"url": "x"}, {"port": 80}, {"target": "y"}], types, strict=True)
    ]

    assert_clean(conversion, {"old": old}, {"new": items})


def test_a_condition_makes_an_exception_to_a_rule_without_one():
    conversion = conversion_of(
        fields(secure=BOOLEAN, port=INTEGER),
        fields(http=INTEGER, https=INTEGER),
        "rename: {from: spec.port, to: spec.https, when: {field: spec.secure, is: true}}",
        "rename: {from: spec.port, to: spec.http}",
    )

    assert_clean(conversion, {"secure": True, "port": 1}, {"https": 1})
    assert_clean(conversion, {"port": 1}, {"http": 1})


WHEN = "when: {field: spec.mode, is: a}"


@pytest.mark.parametrize(
    ("rules", "fault"),
    [
        (["constant: {from: spec.text, to: spec.name, value: x}"], "give either to"),
        (["constant: {to: spec.size, value: x}"], "v1 does not allow the value 'x'"),
        (["default: {to: spec.size, value: -1}"], "v1 does not allow the value -1"),
        (["fallback: {from: spec.items, to: spec.items}"], "from and to must be two fields"),
        (["toApiVersion: {from: spec.text, to: spec.name}"], "the key version is missing"),
        (["toObject: {from: spec.text, to: spec.items, format: toml}"], "format must be yaml or json"),
        (["toSeconds: {from: spec.text, to: spec.name}"], "cannot work on spec.name"),
        (
            ["split: {from: spec.text, separator: ':', filler: ':', to: [spec.name, spec.size]}"],
            "filler must",
        ),
        (
            ["rename: {from: 'metadata.annotations[\"kept.restow.dev/v1\"]', to: spec.name}"],
            "cannot be a rule's",
        ),
        (["rename: {from: 'metadata.labels.a', to: spec.name}"], "cannot reach metadata.labels.a"),
        (["constant: {to: spec.size, value: 1, when: {field: spec.mode, is: c}}"], "allow the value 'c'"),
        (
            ["constant: {to: spec.size, value: 1, when: {field: spec.mood, is: a}}"],
            "v1alpha1 has no spec.mood",
        ),
        (["constant: {to: spec.size, value: 1, when: {field: spec.mode}}"], "when: the key is is missing"),
        (
            ["constant: {to: spec.size, value: 1, when: {field: 'spec.items[*]', is: a}}"],
            "that the rule is not in",
        ),
        (
            [f"constant: {{to: spec.size, value: {value}, {WHEN}}}" for value in (1, 2)],
            "writes spec.size, and so",
        ),
        (["constant: {to: spec.name, value: x}", "rename: {from: spec.text, to: spec.name}"], "and so does"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_rule_is_refused_by_name(rules, fault):
    old = fields(text=STRING, mode=STRING | {"enum": ["a", "b"]}, items=listed(STRING))
    new = fields(name=STRING, size=INTEGER | {"minimum": 0}, items=listed(STRING))

    with raises(BadInput, match=f"^rules.yaml:1: rule . of v1alpha1.*{re.escape(fault)}"):
        conversion_of(old, new, *rules)
