"""Reading rules, and refusing those that cannot be right."""

import contextlib
import copy
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from restow.authoring.webhook.catalog import Catalog
from restow.model.crd import Crd
from restow.model.facts import BadInput
from restow.model.paths import Wildcard, format_path
from restow.report.wording import one_line
from restow.rules.conversion import Conversion
from restow.rules.syntax import RULES_ANNOTATION, rules_for
from tests.conversions import conversion_of, crd_of, listed, parse_rules, read, rules_of, widget
from tests.support.schemas import INTEGER, STRING, fields
from tests.support.words import raises

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)

OLD = fields(size=INTEGER, count=INTEGER, address=STRING, disks=listed(fields(path=STRING)))
NEW = fields(
    replicas=INTEGER,
    host=STRING,
    port=INTEGER,
    mode=STRING | {"enum": ["On"]},
    disks=listed(fields(mount=STRING)),
)
RENAME = "rename: {from: spec.size, to: spec.replicas}"
ANNOTATION = f"hub: v1\nversions:\n  v1alpha1:\n  - {RENAME}"


@pytest.mark.parametrize(
    ("rule", "fault"),
    [
        ("renam: {from: spec.count, to: spec.port}", "not renam"),
        ("rename: {from: spec.count, too: spec.port}", "unknown key 'too'"),
        ("rename: {from: spec.count}", "the key to is missing"),
        ("rename: {from: spec.cuont, to: spec.port}", "v1alpha1 has no spec.cuont: spec has size, count"),
        ("rename: {from: spec.count, to: spec.prot}", "v1 has no spec.prot"),
        (
            "rename: {from: spec.count, to: spec.replicas}",
            "writes spec.replicas, and so does rules.yaml:1: rule 1",
        ),
        ("rename: {from: spec.size, to: spec.port}", "reads spec.size, and so does rules.yaml:1: rule 1"),
        ("rename: {from: spec.address, to: spec.port}", "type string into a field of type integer"),
        ("rename: {from: spec..count, to: spec.port}", "is not a path"),
        ("rename: {from: metadata.name, to: spec.host}", "cannot reach metadata.name"),
        ("rename: {from: 'spec.disks[0].path', to: spec.host}", "names one item"),
        ("rename: {from: 'spec.disks[*].path', to: spec.host}", "the same [*] and .* steps"),
        ("rename: {from: 'spec.address[*]', to: 'spec.disks[*].mount'}", "spec.address is of type string"),
        ("split: {from: spec.address, separator: '', to: [spec.host, spec.port]}", "separator must be text"),
        ("split: {from: spec.address, separator: ':', to: [spec.host]}", "two or more paths"),
        ("split: {from: spec.address, separator: ':', to: [spec.host, spec.host]}", "spec.host twice"),
        (
            "split: {from: spec.count, separator: ':', to: [spec.host, spec.port]}",
            "cannot work on spec.count",
        ),
        ("toList: {from: spec.address, to: spec.host}", "cannot work on spec.host"),
        ("mapValues: {from: spec.address, to: spec.mode, values: {a: b}}", "does not allow the value 'b'"),
        ("mapValues: {from: spec.address, to: spec.mode, values: {a: On}}", "Quote words such as on"),
        ("mapValues: {from: spec.address, to: spec.mode, values: []}", "values must map"),
    ],
)
def test_a_bad_rule_is_refused_by_name(rule, fault):
    with raises(BadInput, match=f"^rules.yaml:1: rule 2 of v1alpha1.*{re.escape(fault)}"):
        conversion_of(OLD, NEW, RENAME, rule)


@pytest.mark.parametrize(
    ("rest", "fault"),
    [
        ("hub: v1\nversions: {}\nhubb: v1", "unknown key 'hubb'"),
        ("versions: {}", "the key hub is missing"),
        ("hub: v1\nversions: {v1: []}", "v1 is the hub"),
        ("hub: v1\nversions: {v1alpha1: {rename: {}}}", "Begin each with a dash"),
        ("hub: v1\nversions: {v1alpha1: [], v1alpha1: []}", "appears twice"),
        ("hub: v1\nversions: {}\n---\n{group: example.com, kind: Widget, hub: v1, versions: {}}", "Merge"),
        ("hub: v2\nversions: {}", "has no version v2"),
        ("hub: v1\nversions: {v1alpah1: []}", "has no version v1alpah1"),
    ],
)
def test_a_bad_file_is_refused(rest, fault):
    with raises(BadInput, match=f"^rules.yaml:.*{fault}"):
        Conversion.checked(
            crd_of(v1alpha1=OLD, v1=NEW), parse_rules(f"group: example.com\nkind: Widget\n{rest}")
        )


LOOKUP = {"from": "spec.a", "in": "spec.all", "key": "name", "to": "spec.b"}


@pytest.mark.parametrize(
    ("rules", "fault"),
    [
        ([RENAME] * 501, "more than 500 rules"),
        ([{"lookup": LOOKUP | {"rules": [{"drop": {"from": "a"}}] * 500}}], "more than 500 rules"),
        ([{"lookup": LOOKUP | {"rules": [{"lookup": LOOKUP}]}}], r"rule 1\.1 .* cannot hold another lookup"),
        ([{"lookup": LOOKUP | {"rules": {}}}], "rules must be a list of rules"),
        ([{"drop": {"from": "spec" + ".a" * 32}}], "at most 32 steps"),
        ([{"multiply": {"from": "spec.a", "by": True}}], "by must be a number above 0"),
    ],
)
def test_rules_that_could_fit_no_crd_are_refused_as_they_are_read(rules, fault):
    with raises(BadInput, match=fault):
        rules_of(v1alpha1=rules)


def test_rules_for_a_version_that_has_been_removed_do_no_harm():
    conversion = Conversion.checked(
        crd_of(v1beta1=OLD, v1=NEW), rules_of(v1alpha1=[RENAME], v1beta1=[RENAME])
    )

    assert read(conversion, widget("v1beta1", {"size": 2}), "v1")["spec"] == {"replicas": 2}


def annotated(text, group="example.com", **specs):
    raw = copy.deepcopy(crd_of(**specs or {"v1alpha1": OLD, "v1": NEW}).raw)
    raw["metadata"] = {"name": f"widgets.{group}", "annotations": {RULES_ANNOTATION: text}}
    raw["spec"]["group"] = group
    return Crd(raw)


def test_the_annotation_adds_to_a_file():
    crd = annotated(ANNOTATION)
    rules = rules_for(crd, rules_of(v1alpha1=["rename: {from: spec.count, to: spec.port}"]))

    converted = read(Conversion.checked(crd, rules), widget("v1alpha1", {"size": 2, "count": 3}), "v1")

    assert converted["spec"] == {"replicas": 2, "port": 3}


def test_one_faulty_annotation_in_a_cluster_stops_only_a_webhook_with_nothing_else_to_serve():
    good, bad = annotated(ANNOTATION), annotated("hub: v1", "other.example.com")
    catalog = Catalog({})

    catalog.start([bad, good])

    assert list(catalog.conversions) == [("example.com", "Widget")]
    assert len(catalog.errors[bad.name]) == 1
    for crds, files in (([bad], []), ([good, bad], ["here"])):
        with raises(BadInput, match=r"widgets\.other\.example\.com.*: the key versions is missing"):
            Catalog({}).start(crds, files)


@pytest.mark.parametrize("text", [ANNOTATION, "{", ""])
def test_a_crd_that_changes_under_its_rules_loses_nothing(text):
    catalog = Catalog({})
    catalog.start([annotated(ANNOTATION)])

    assert catalog.update(annotated(text, v1alpha1=OLD, v1=fields(host=STRING)))

    (conversion,) = catalog.conversions.values()
    obj = widget("v1alpha1", {"size": 2})
    assert read(conversion, read(conversion, obj, "v1"), "v1alpha1") == obj


steps = st.lists(st.text(max_size=5) | st.sampled_from(Wildcard), max_size=5)


@seeded
@given(steps)
def test_any_path_that_can_be_written_is_read_back(below):
    path = ("spec", *below)

    (rule,) = rules_of(v1alpha1=[{"toString": {"from": format_path(path)}}]).versions["v1alpha1"]

    assert rule.sources == rule.targets == (path,)
    assert rule.inverse().inverse() == rule


@seeded
@given(st.text('spec.[]*"\\u0d8 ', max_size=14) | st.text(max_size=8).map("spec.{}".format))
def test_any_text_is_a_path_or_is_refused(text):
    with contextlib.suppress(BadInput):
        (rule,) = rules_of(v1alpha1=[{"toString": {"from": text}}]).versions["v1alpha1"]
        (again,) = rules_of(v1alpha1=[{"toString": {"from": format_path(rule.sources[0])}}]).versions[
            "v1alpha1"
        ]
        assert again == rule


words = st.sampled_from(
    ["spec", "spec.size", "spec.address", "spec.host", "spec.port", "spec.disks[*]", ":", ""]
)
keys = st.sampled_from(["from", "to", "separator", "values", "1"])
values = st.recursive(
    words | st.none() | st.booleans() | st.integers(-2, 2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=5,
)
actions = st.sampled_from(
    ["rename", "split", "join", "toList", "toScalar", "toNumber", "mapValues", "within"]
)
bodies = st.fixed_dictionaries(
    {"from": words | values, "to": words | values}, optional={"separator": words, "values": values}
)


@seeded
@given(st.lists(st.dictionaries(actions, bodies | values, max_size=2) | values, min_size=1, max_size=2))
def test_any_rule_is_refused_by_name_or_loses_nothing(rules):
    raw = {"group": "example.com", "kind": "Widget", "hub": "v1", "versions": {"v1alpha1": rules}}
    obj = widget("v1alpha1", {"size": 1, "address": "a:1", "disks": [{"path": "/"}]})
    try:
        conversion = Conversion.checked(crd_of(v1alpha1=OLD, v1=NEW), parse_rules(json.dumps(raw)))
    except BadInput as error:
        assert re.match(r"rules\.yaml:1: rule [12] of v1alpha1", one_line(error))
    else:
        assert read(conversion, read(conversion, obj, "v1"), "v1alpha1") == obj
