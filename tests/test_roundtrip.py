"""The round-trip test, against conversions with known faults."""

import json
import re
from random import Random

import pytest
from jsonschema import Draft4Validator

from restow.authoring.roundtrip import samples
from restow.authoring.roundtrip.generating import Generator
from restow.authoring.roundtrip.protocol import by_rules, strategy_none
from restow.authoring.roundtrip.results import Results
from restow.authoring.roundtrip.tester import Run
from restow.authoring.roundtrip.trips import Tolerance, Traveller
from restow.model.allowances import parse_allowances
from restow.model.facts import quoted
from restow.report.roundtrip import roundtrip_report
from restow.report.wording import words
from tests.conversions import BOOLEAN, EXAMPLE, NUMBER, conversion_of, crd_of, listed, mapped, widget
from tests.support.command import run_restow
from tests.support.real_conversions import COLLECTOR, crd_file
from tests.support.schemas import INTEGER, STRING, fields

SPEC = fields(size=INTEGER, note=STRING, tags=listed(STRING))
NOTE = 'metadata.annotations["example.com/note"]'
TWINS = crd_of(v1alpha1=SPEC, v1=SPEC)


async def report_on(spoil=lambda response, sent: None, crd=TWINS, **tolerance):
    """`spoil` edits the reply of a conversion that changes only apiVersion."""

    async def review(objects, api_version):
        uid, reply = json.loads(json.dumps(await strategy_none(objects, api_version)))
        spoil(reply["response"], objects)
        return uid, reply

    return roundtrip_report([await results_of(crd, review, 150, **tolerance)], 0).to_json()["crds"][0]


async def results_of(crd, review, count, **tolerance):
    run = Run(crd, quoted("test"), review, Tolerance(**tolerance))
    await run.with_generated(count, 0)
    return run.results


def each_object(edit):
    return lambda response, _: [edit(obj) for obj in response["convertedObjects"]]


def each_spec(edit):
    return each_object(lambda obj: edit(obj.get("spec", {})))


def faults(report):
    return {(finding["kind"], finding["path"]) for finding in report["findings"]}


async def test_a_faithful_conversion_is_safe():
    report = await report_on()

    assert (report["verdict"], report["problems"], report["warnings"]) == ("safe", [], [])
    assert report["versions"]["v1"] == {"objects": 150, "fields": 5, "fieldsReached": 5}


async def test_a_changed_value_is_shown_in_the_smallest_example():
    report = await report_on(each_spec(lambda spec: spec.get("size") and spec.update(size=spec["size"] + 1)))

    assert faults(report) == {("changed", "spec.size")}
    assert (report["findings"][0]["example"]["spec"], report["findings"][0]["became"]) == ({"size": 1}, 3)


async def test_pruning_and_types_count_although_the_webhook_keeps_everything():
    crd = crd_of(v1alpha1=SPEC, v1=fields(size=STRING, tags=listed(STRING)))

    assert faults(await report_on(crd=crd)) == {("lost", "spec.note"), ("mistyped", "spec.size")}
    assert not faults(await report_on(crd=crd, losses=parse_allowances("spec.note,spec.size")))


async def test_a_result_that_the_other_version_refuses_is_unsafe_unless_it_is_accepted():
    crd = crd_of(v1alpha1=SPEC, v1=SPEC | fields(**SPEC["properties"] | {"size": INTEGER | {"minimum": 0}}))

    (finding,) = (await report_on(crd=crd))["findings"]

    assert (finding["kind"], finding["path"], finding["rule"]) == ("invalid", "spec.size", "minimum")
    assert (finding["from"], finding["via"], finding["became"] < 0) == ("v1alpha1", "v1", True)
    assert (await report_on(crd=crd, invalid=parse_allowances("spec.size")))["verdict"] == "safe"


async def test_under_strategy_none_a_stricter_schema_only_warns():
    crd = crd_of(v1alpha1=SPEC, v1=SPEC | {"required": ["size"]})

    results = await results_of(crd, strategy_none, 50)

    assert results.verdict == "safe"
    assert [(warning.reason, warning.paths) for warning in results.warnings] == [
        ("FailsValidation", ("spec.size",))
    ]


async def by_these_rules(conversion):
    results = await results_of(conversion.crd, by_rules(conversion), 100)
    return roundtrip_report([results], 0).entries[0]


def only_in_annotation(entry, source):
    return {kept["path"]: kept["always"] for kept in entry.data["onlyInAnnotation"] if kept["from"] == source}


async def test_fields_that_only_the_annotation_carries_are_listed():
    old = fields(timeout=STRING, size=INTEGER, disks=mapped(listed(fields(name=STRING, fast=BOOLEAN))))
    new = fields(seconds=INTEGER, replicas=INTEGER, disks=mapped(listed(fields(name=STRING))))

    entry = await by_these_rules(conversion_of(old, new, "toSeconds: {from: spec.timeout, to: spec.seconds}"))

    assert entry.verdict == "safe"
    # Chance makes hardly any duration, so some have arrived only because the conversion supplied them.
    expected = {"spec.size": True, "spec.disks.*[*].fast": True, "spec.timeout": False}
    assert only_in_annotation(entry, "v1alpha1") == expected
    assert "Nothing of spec.disks.*[*].fast, spec.size reaches v1" in words(entry.warnings[-1])


async def test_an_annotation_that_a_rule_sometimes_converts_is_not_said_never_to_arrive():
    conversion = conversion_of(fields(), fields(size=INTEGER), f"toNumber: {{from: '{NOTE}', to: spec.size}}")
    objects = [widget("v1alpha1", {}, annotations={"example.com/note": text}) for text in ("7", "seven")]
    results = Results(name="widgets", conversion=quoted("rules"), converts=True)

    for trip in await Traveller(conversion.crd, by_rules(conversion), Tolerance()).trips(
        objects, "v1alpha1", "v1"
    ):
        results.record(trip, live=True)
    results.conclude()

    assert results.only_in_annotation == [
        {"path": NOTE, "from": "v1alpha1", "via": "v1", "count": 1, "always": False}
    ]


async def test_an_example_is_as_small_as_its_schema_allows():
    name = STRING | {"pattern": "^[x-z]+$"}
    spec = fields(size=INTEGER | {"minimum": 5}, names=listed(name) | {"minItems": 2}, other=STRING)
    spec |= {"required": ["size"]}

    report = await report_on(each_spec(lambda spec: spec.pop("names", None)), crd_of(v1alpha1=spec, v1=spec))

    example = report["findings"][0]["example"]["spec"]
    assert (sorted(example), len(example["names"])) == (["names", "size"], 2)
    Draft4Validator(spec).validate(example)


def test_rules_that_convert_nothing_fail_on_a_real_crd(tmp_path):
    rules = tmp_path / "rules.yaml"
    rules.write_text(
        "{group: opentelemetry.io, kind: OpenTelemetryCollector, hub: v1beta1, versions: {v1alpha1: []}}"
    )

    result = run_restow("roundtrip", "-f", crd_file(COLLECTOR), "--rules", rules, "--count=20")

    assert result.code == 1
    assert "spec.config is missing in v1beta1, which requires it" in result.said
    assert "Nothing of spec.config, spec.maxReplicas, spec.minReplicas," in result.said
    assert "--allow-invalid" not in result.said


async def test_omitting_empty_values_is_a_loss_unless_it_is_accepted():
    omit = each_spec(lambda spec: spec.get("size") == 0 and spec.pop("size"))

    assert faults(await report_on(omit)) == {("lost", "spec.size")}
    assert (await report_on(omit, empty=True))["verdict"] == "safe"


def by_the_first_version(response, sent):
    for obj, before in zip(response["convertedObjects"], sent, strict=True):
        if before["apiVersion"] != sent[0]["apiVersion"]:
            obj.pop("spec", None)


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda response, _: response.update(uid="other"), "response.uid"),
        (lambda response, _: response["convertedObjects"].reverse(), "order of the request"),
        (lambda response, _: response["convertedObjects"].pop(), "one object for each"),
        (each_object(lambda obj: obj["metadata"].pop("finalizers", 0)), "metadata.finalizers must stay"),
        (
            each_object(lambda obj: obj["metadata"].update(labels={"a b": ""})),
            "metadata.labels must be valid",
        ),
        (each_object(lambda obj: obj.update(apiVersion="example.com/v1")), "desiredAPIVersion"),
        (by_the_first_version, "batch of mixed versions"),
    ],
)
async def test_a_breach_of_the_protocol_is_unsafe(spoil, fault):
    report = await report_on(spoil, crd_of(v1alpha1=SPEC, v1beta1=SPEC, v1=SPEC))

    assert report["verdict"] == "unsafe"
    assert any(fault in problem["message"] for problem in report["problems"])


async def test_objects_that_break_a_cel_rule_may_be_refused():
    spec = SPEC | {"x-kubernetes-validations": [{"rule": "self.size >= 0"}]}
    crd = crd_of(v1alpha1=spec, v1=spec)

    def refuse(response, sent):
        if any(obj.get("spec", {}).get("size", 0) < 0 for obj in sent):
            response["result"] = {"status": "Failure", "message": "negative"}

    strict, lenient = await report_on(refuse, crd), await report_on(refuse, crd, refusals=True)

    assert (faults(strict), strict["findings"][0]["message"]) == ({("refused", "")}, "negative")
    assert lenient["verdict"] == "safe"
    assert {warning["reason"] for warning in lenient["warnings"]} == {"RulesNotChecked", "Refused"}


async def test_a_run_that_converts_nothing_proves_nothing():
    refused = await report_on(lambda response, _: response.pop("result"), refusals=True)
    impossible = fields(name=STRING | {"pattern": "^a$", "minLength": 2}) | {"required": ["name"]}
    crd = crd_of(v1alpha1=impossible, v1=impossible)
    for version in crd.versions.values():
        version["schema"]["openAPIV3Schema"]["required"] = ["spec"]

    assert refused["verdict"] == (await report_on(crd=crd))["verdict"] == "unproven"


def test_generated_objects_are_valid_and_follow_the_seed():
    spec = fields(
        name=STRING | {"pattern": "^[a-z]([-a-z0-9]*[a-z0-9])?$", "minLength": 8, "maxLength": 10},
        even=INTEGER | {"minimum": 3, "maximum": 50, "exclusiveMaximum": True, "multipleOf": 2},
        share=NUMBER | {"minimum": 0, "maximum": 1, "exclusiveMinimum": True},
        few=listed(STRING | {"enum": ["a", "b"]}) | {"minItems": 2, "maxItems": 3},
        labels=mapped(STRING) | {"minProperties": 1, "maxProperties": 2},
        either=fields(a=STRING, b=STRING) | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
    ) | {"required": ["name"]}
    first, again, other = (list(Generator(crd_of(v1=spec), "v1", seed).objects(200)) for seed in (1, 1, 2))

    assert first == again != other
    assert {key for obj in first for key in obj.get("spec", ())} == spec["properties"].keys()
    for obj in first:
        Draft4Validator(fields(spec=spec)).validate(obj)


@pytest.mark.parametrize(
    ("go", "python"),
    [(r"^[[:alpha:]]+\z", "[a-zA-Z]+"), (r"^\pL[\p{N}_]{2}$", "[a-zA-Z][0-9_]{2}"), ("^(a|[^b])$", "[^b]")],
)
def test_patterns_are_read_as_go_reads_them(go, python):
    assert all(re.fullmatch(python, samples.text({"pattern": go}, Random(seed))) for seed in range(30))


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        ((), "Name a CRD"),
        (("-f", EXAMPLE / "crd.yaml", "--url", "localhost"), "is not a URL"),
        (("-f", EXAMPLE / "crd.yaml", "--annotated"), "There are no rules for Server"),
        (("-f", EXAMPLE / "crd.yaml", "widgets"), "no CRD named widgets"),
    ],
)
def test_bad_usage_is_explained(arguments, fault):
    result = run_restow("roundtrip", *arguments)

    assert result.code == 2
    assert fault in result.stderr
