"""How each difference between two CRDs is classified, and how a finding is waived."""

import json
import random
import re

import pytest
import yaml

from restow.check.crd_change import CrdChange
from restow.check.differences.keywords import KEYWORDS
from restow.check.differences.schemas import changes
from restow.model.crd import Crd
from restow.model.schema.tree import ANYTHING, as_stored, compile_schema
from restow.model.schema.validation import violations
from tests.support import edits
from tests.support.corpus import CORPUS
from tests.support.manual import page
from tests.support.releases import against, crd, found, restow
from tests.support.schemas import INTEGER, OPEN, PLAIN, STRING, fields, with_spec

CEL, LIST_TYPE, LIST_KEYS = edits.CEL, edits.LIST_TYPE, edits.LIST_KEYS
NUMBER, TIGHTER = {"type": "number"}, "ValidationTightened"
PORTS = {"type": "array", "items": fields(a=STRING, b=STRING) | {"required": ["a", "b"]}}


def keyed(*keys):
    return {LIST_TYPE: "map", LIST_KEYS: list(keys)}


def rules(*texts, **more):
    return {CEL: [{"rule": text} | more for text in texts]}


# A field, its keywords before and after, and the reason, if there is one.
KEYWORD_CHANGES = [
    (STRING, {}, {"minLength": 0, "description": "a", "title": "b", "example": "c"}, None),
    (STRING, {"maxLength": 3, "pattern": "a", "format": "ipv4", "enum": ["a"]}, {}, None),
    (STRING, {"maxLength": 3}, {"maxLength": 2}, TIGHTER),
    (STRING, {"enum": ["a", "b"]}, {"enum": ["c", "b", "a"]}, None),
    (STRING, {"enum": ["a", "b"]}, {"enum": ["a", "b"], "maxLength": 1, "pattern": "^[ab]$"}, None),
    (STRING, {"enum": ["a", "bb"]}, {"enum": ["a", "bb"], "maxLength": 1}, TIGHTER),
    (STRING, {}, {"format": "date-time"}, TIGHTER),
    (STRING, {}, {"format": "password"}, None),
    (INTEGER, {"format": "int32"}, {"format": "int64"}, None),
    (INTEGER, {"format": "int64"}, {"format": "int32"}, TIGHTER),
    (INTEGER, {"minimum": 1}, {"minimum": 0, "exclusiveMinimum": True}, None),
    (NUMBER, {"minimum": 0}, {"minimum": 0, "exclusiveMinimum": True}, TIGHTER),
    (NUMBER, {"maximum": 1, "exclusiveMaximum": True}, {"maximum": 1}, None),
    (NUMBER, {"multipleOf": 0.3}, {"multipleOf": 0.1}, None),
    (INTEGER, {"multipleOf": 2}, {"multipleOf": 4}, TIGHTER),
    (STRING, {"anyOf": [{"maxLength": 1}]}, {"anyOf": [{"minLength": 5}, {"maxLength": 1}]}, None),
    (STRING, {"oneOf": [{"maxLength": 1}]}, {"oneOf": [{"maxLength": 5}, {"maxLength": 1}]}, TIGHTER),
    (STRING, {"allOf": [{"maxLength": 9}, {"minLength": 1}]}, {"allOf": [{"minLength": 1}]}, None),
    (STRING, {}, {"not": {"enum": ["a"]}}, TIGHTER),
    ({"x-kubernetes-int-or-string": True}, {}, {"anyOf": [INTEGER, STRING]}, None),
    (STRING, rules("self != 'a'", "self != 'b'"), rules("self !=\n  'b'\n", message="Not b."), None),
    (STRING, rules("self != 'a b'"), rules("self != 'a  b'"), TIGHTER),
    (STRING, rules("oldSelf != ''"), rules("oldSelf != ''", optionalOldSelf=True), TIGHTER),
    (STRING, rules("true"), rules("true", severity="soft"), "Unclassified"),
    (STRING, {}, {"x-kubernetes-immutable": True}, "Unclassified"),
    (STRING, {"x-own": 1}, {"x-own": 1, "description": "a"}, None),
    (STRING, {}, {"$ref": "#/a"}, "ReleaseRefused"),
    ({"type": "boolean"}, {"default": True}, {"default": False}, "DefaultChanged"),
    (PORTS, {}, {LIST_TYPE: "atomic"}, None),
    (PORTS, {}, keyed("a"), TIGHTER),
    (PORTS, keyed("a", "b"), keyed("b", "a"), None),
    (PORTS, keyed("a", "b"), keyed("a"), TIGHTER),
    (PORTS, keyed("a"), keyed("a", "b"), "MergeChanged"),
    (PORTS, keyed("a"), {}, "MergeChanged"),
    (OPEN, {}, {"x-kubernetes-map-type": "granular"}, None),
    (OPEN, {}, {"x-kubernetes-map-type": "atomic"}, "MergeChanged"),
    ({"type": "object"}, {"additionalProperties": True}, {"additionalProperties": False}, TIGHTER),
]


@pytest.mark.parametrize(("field", "before", "after", "reason"), KEYWORD_CHANGES)
def test_a_keyword_is_harmless_or_has_a_reason(field, before, after, reason):
    old, new = (compile_schema(with_spec(it=field | keywords)) for keywords in (before, after))
    assert [(item.reason, item.path) for item in changes(old, new)] == [(reason, ("spec", "it"))] * bool(
        reason
    )


def test_whatever_refuses_or_changes_a_valid_object_is_among_the_changes():
    harmed = 0
    for seed in range(150):
        source = random.Random(seed)
        first = edits.first_release(source, "example.com", "widgets")
        old, new = (
            compile_schema(item["spec"]["versions"][0]["schema"]["openAPIV3Schema"])
            for item in (first, edits.next_release(source, first))
        )
        for _ in range(4):
            obj = as_stored(dict(zip(("spec", "status"), edits.contents(source, first), strict=True)), old)
            if as_stored(obj, new) != obj or any(violations(obj, ANYTHING, new)):
                harmed += 1
                assert changes(old, new), seed
    assert harmed > 40


def with_version(**more):
    manifest = crd(v1=PLAIN)
    manifest["spec"]["versions"][0] |= more
    return manifest


def named(**names):
    return crd(v1=PLAIN, spec={"names": {"plural": "widgets", "kind": "Widget"} | names})


SCALE = {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}
COLUMN = {"name": "Size", "type": "integer", "jsonPath": ".spec.size"}
NAME_RULE = PLAIN | {"properties": PLAIN["properties"] | {"metadata": fields(name=STRING | {"maxLength": 9})}}
HOOK = {"strategy": "Webhook", "webhook": {"clientConfig": {"service": {"name": "a", "namespace": "b"}}}}
# The earlier release, the later one, the verdict and the reasons.
DEFINITION_CHANGES = {
    "a column goes": (
        with_version(additionalPrinterColumns=[COLUMN]),
        with_version(deprecated=True),
        "safe",
        [],
    ),
    "blanks": (with_version(), with_version(deprecated=False, subresources={}), "current", []),
    "names spelt out": (named(), named(singular="widget", listKind="WidgetList"), "current", []),
    "a short name goes": (named(shortNames=["w"]), named(shortNames=["wd"]), "safe", ["NameRemoved"]),
    "status comes": (
        with_version(),
        with_version(subresources={"status": {}}),
        "blocked",
        ["SubresourceChanged"],
    ),
    "scale comes": (with_version(), with_version(subresources={"scale": SCALE}), "safe", []),
    "scale goes": (
        with_version(subresources={"scale": SCALE}),
        with_version(),
        "blocked",
        ["SubresourceChanged"],
    ),
    "a selectable field goes": (
        with_version(selectableFields=[{"jsonPath": ".spec.size"}]),
        with_version(),
        "blocked",
        ["SelectableFieldRemoved"],
    ),
    "a rule on the name": (crd(v1=PLAIN), crd(v1=NAME_RULE), "blocked", [TIGHTER]),
    "an unknown field": (
        with_version(),
        with_version(subresources={"log": {}}),
        "unproven",
        ["Unclassified"],
    ),
    "an unknown part": (crd(v1=PLAIN), crd(v1=PLAIN, spec={"sharding": 2}), "unproven", ["Unclassified"]),
    "no caBundle": (
        crd(v1=PLAIN),
        crd(v1=PLAIN, v2=PLAIN, spec={"conversion": HOOK}),
        "safe",
        ["WebhookNotTrusted", "ConversionNotChecked"],
    ),
    "one version loosened": (
        crd(v1=with_spec(a=STRING | {"enum": ["a"]}), v0=with_spec(a=STRING | {"enum": ["a"]})),
        crd(v1=with_spec(a=STRING | {"enum": ["a"]}), v0=with_spec(a=STRING)),
        "safe",
        [],
    ),
    "a field beside an old difference": (
        crd(v1=with_spec(a=STRING), v0=with_spec(a=STRING, old=INTEGER)),
        crd(v1=with_spec(a=STRING, new=INTEGER), v0=with_spec(a=STRING, old=INTEGER)),
        "safe",
        [],
    ),
}


@pytest.mark.parametrize("change", DEFINITION_CHANGES)
def test_the_rest_of_a_crd_is_compared_too(change, tmp_path):
    earlier, later, verdict, reasons = DEFINITION_CHANGES[change]
    report = against(tmp_path, earlier, later).crd
    assert (report["verdict"], found(report)) == (verdict, reasons)


def test_of_crdifys_cases_the_harmful_ones_fail_and_no_others():
    if not (folder := CORPUS.parent / "peers" / "crdify").is_dir():
        pytest.skip("crdify's cases are not beside the corpus; set RESTOW_CORPUS")
    codes = {
        case.name: restow("check", "-f", case / "b.yaml", "--against", case / "a.yaml").exit_code
        for case in folder.iterdir()
    }
    harmless = {"validchanges", "descriptionchanged", "enumvalueadded", "nullableadded", "patternremoved"}
    assert {name for name, code in codes.items() if code == 0} == harmless | {"requiredfieldadded"}
    assert list(codes.values()).count(1) == 16


@pytest.mark.parametrize(
    ("earlier", "later", "keep", "reasons"),
    [
        ("templates", None, False, ["CRDWouldBeDeleted"]),
        ("templates", None, True, ["CRDRemoved"]),
        ("crds", None, False, ["CRDRemoved"]),
        ("templates/crds", "charts/part/crds", False, ["CRDWouldBeDeleted"]),
        ("crds", "templates", False, ["HelmWillNotAdopt"]),
        ("templates", "templates/crds", False, []),
    ],
)
def test_a_crd_that_leaves_a_chart_or_moves_within_it(earlier, later, keep, reasons, tmp_path):
    manifest = crd(v1=PLAIN)
    manifest["metadata"]["annotations"] = {"helm.sh/resource-policy": "keep"} if keep else {}
    before, after = (
        f"---\n# Source: shop/{folder or 'templates'}/a.yaml\n"
        + yaml.safe_dump(manifest if folder else {"kind": "Role"})
        for folder in (earlier, later)
    )
    assert found(against(tmp_path, before, after).crd) == reasons


LOOSE = crd(v1=with_spec(size=INTEGER, colour=STRING | {"default": "red"}, legacy=STRING))
STRICT = crd(v1=with_spec(size=INTEGER | {"minimum": 1}, colour=STRING | {"maxLength": 9}))


def waive(tmp_path, *waivers, flags=()):
    (tmp_path / "waivers.yaml").write_text(yaml.safe_dump({"waivers": list(waivers)}))
    return against(tmp_path, LOOSE, STRICT, "--waivers", tmp_path / "waivers.yaml", *flags)


def test_the_waivers_that_a_report_prints_accept_its_findings(tmp_path):
    printed = re.findall(r"^ *- \{crd.*", against(tmp_path, LOOSE, STRICT, "-o", "text").stdout, re.M)

    result = waive(tmp_path, *yaml.safe_load("\n".join(map(str.strip, printed))), flags=["--strict"])

    assert (len(printed), result.code, result.crd["verdict"]) == (4, 0, "safe")
    assert sorted(item["reason"] for item in result.crd["waived"]) == sorted(
        ["DefaultChanged", "FieldDropped", TIGHTER, TIGHTER]
    )


def test_a_waiver_accepts_only_its_crd_reason_and_path_and_only_until_its_day(tmp_path):
    base = {"crd": "*.example.com", "why": "We checked."}

    result = waive(
        tmp_path,
        base | {"reason": TIGHTER, "path": "spec.size", "until": "2999-01-01"},
        base | {"reason": "DefaultChanged", "until": "2020-01-01"},
        base | {"reason": "FieldDropped", "crd": "gadgets.*"},
        base | {"reason": "DataLoss"},
    )

    assert {item["reason"]: item["paths"] for item in result.crd["problems"]} == {
        TIGHTER: ["spec.colour"],
        "DefaultChanged": ["spec.colour"],
        "FieldDropped": ["spec.legacy"],
    }
    (waived,) = result.crd["waived"]
    assert (waived["paths"], waived["message"].endswith("2999-01-01: We checked.")) == (["spec.size"], True)
    assert [item["reason"] for item in result.json["warnings"]] == ["WaiverExpired", *["WaiverUnused"] * 2]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("- {crd: a}", "one key, waivers"),
        ("waivers: [a]", "Waiver 1 of .* not a mapping"),
        ("waivers: [{crd: a, reason: DefaultChanged}]", "needs why"),
        ("waivers: [{crd: a, reason: DefaultChange, why: b}]", "Is it DefaultChanged"),
        ("waivers: [{crd: a, reason: DefaultChanged, why: b, paths: c}]", "paths is not one of"),
        ("waivers: [{crd: a, reason: DefaultChanged, why: b, path: 'a..b'}]", "is not a path"),
        ("waivers: [{crd: a, reason: DefaultChanged, why: b, until: soon}]", "not a date"),
    ],
)
def test_a_faulty_waiver_is_refused(text, said, tmp_path):
    (tmp_path / "waivers.yaml").write_text(text)
    result = against(tmp_path, LOOSE, STRICT, "--waivers", tmp_path / "waivers.yaml")
    assert (result.code, bool(re.search(said, result.stderr))) == (2, True), result.stderr


def test_sarif_points_to_the_line_of_each_finding(tmp_path):
    (run,) = against(tmp_path, LOOSE, STRICT, "-o", "sarif").json["runs"]

    lines = (tmp_path / "later.yaml").read_text().splitlines()
    places = {item["ruleId"]: item["locations"][0]["physicalLocation"] for item in run["results"]}
    assert {place["artifactLocation"]["uri"] for place in places.values()} == {str(tmp_path / "later.yaml")}
    shown = {reason: lines[place["region"]["startLine"] - 1].strip() for reason, place in places.items()}
    assert shown == {TIGHTER: "colour:", "DefaultChanged": "colour:", "FieldDropped": "spec:"}


def test_manifests_that_would_stop_applying_fail_and_a_rule_that_nobody_judged_is_unproven(tmp_path):
    earlier, folder = crd(v1=PLAIN, v0=PLAIN), tmp_path / "git"
    folder.mkdir()
    for version in ("v0", "v1"):
        manifest = {"apiVersion": f"example.com/{version}", "kind": "Widget", "metadata": {"name": version}}
        (folder / f"{version}.yaml").write_text(json.dumps(manifest | {"spec": {"size": 1}}))
    ruled = with_spec(size=INTEGER | rules("self > 1"), colour=STRING)

    report = against(tmp_path, earlier, crd(v1=ruled, v0=PLAIN, unserved=["v0"]), "--manifests", folder).crd

    unserved, unproven = report["problems"]
    assert (unserved["reason"], unserved["file"]) == ("ManifestWouldNotApply", str(folder / "v0.yaml"))
    assert unserved["commands"][0].startswith(f"restow convert {folder} --crd ")
    assert (unproven["reason"], "--sandbox" in unproven["message"]) == ("RulesUnproven", True)


def test_files_that_were_never_applied_are_told_from_those_that_were():
    in_cluster = Crd(named(singular="widget", listKind="WidgetList"))
    assert not CrdChange(in_cluster, Crd(named())).changes
    assert CrdChange(in_cluster, Crd(STRICT)).changes


def test_a_forbidden_keyword_is_found_in_a_crd_that_is_new(tmp_path):
    earlier = crd(v1=PLAIN)
    earlier["metadata"]["name"], earlier["spec"]["group"] = "widgets.example.org", "example.org"
    new = crd(v1=with_spec(tags={"type": "array", "items": STRING, "uniqueItems": True}))

    added = against(tmp_path, earlier, new).json["crds"][0]

    assert (added["change"], added["verdict"]) == ("added", "blocked")
    assert [(item["reason"], item["paths"]) for item in added["problems"]] == [
        ("ReleaseRefused", ["spec.tags"])
    ]


def test_the_manuals_table_names_every_keyword():
    named = set(re.findall(r"`([$\w-]+)`", page("docs/tasks/check-a-release.md")))
    assert KEYWORDS - named == set()


def test_a_new_version_that_defaults_a_stored_field_is_warned_of(tmp_path):
    filling = with_spec(size=INTEGER | {"default": 1}, colour=STRING)

    result = against(tmp_path, crd(v1=PLAIN), crd(v1=PLAIN, v1beta1=filling))

    assert [(item["reason"], item["paths"]) for item in result.crd["warnings"]] == [
        ("ValueAdded", ["spec.size"])
    ]
    assert result.code == 0


def test_an_object_that_becomes_atomic_as_a_whole_is_unproven(tmp_path):
    atomic = crd(v1=PLAIN | {"x-kubernetes-map-type": "atomic"})

    report = against(tmp_path, crd(v1=PLAIN), atomic).crd

    assert (report["verdict"], found(report)[0]) == ("unproven", "Unclassified")
    assert found(against(tmp_path, atomic, atomic).crd) == []


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        (PLAIN | {"x-kubernetes-map-type": "atomic"}, "Unclassified"),
        (with_spec(tags={"type": "array", "items": STRING, "uniqueItems": True}), "ReleaseRefused"),
    ],
)
@pytest.mark.parametrize("version", ["v1", "v1beta1"])
def test_a_node_that_is_at_fault_is_found_in_a_new_field_or_version_too(tmp_path, schema, reason, version):
    report = against(tmp_path, crd(v1=PLAIN), crd(**{"v1": PLAIN, version: schema})).crd

    assert reason in [item["reason"] for item in report["problems"]]
