"""restow convert under strategy Webhook, by rules."""

import re

import pytest
import yaml

from restow.authoring.roundtrip.generating import Generator
from restow.files.parsing import parse_documents
from restow.model.schema.tree import as_stored
from restow.model.values import differences, dig
from restow.rules.kept.record import kept_paths
from restow.rules.scalars import as_yaml
from tests.conversions import EXAMPLE
from tests.support.converting import NEW, Checkout, crd, told, widget
from tests.support.real_conversions import (
    COLLECTOR,
    CRON_JOB,
    KUEUE,
    MACHINE,
    NODE_POOL,
    RULES,
    crd_file,
    real,
)
from tests.support.schemas import INTEGER, STRING, with_spec

SERVER_CRD = yaml.safe_load((EXAMPLE / "crd.yaml").read_text())
BY_RULES = ("--to", "v1", "--rules", EXAMPLE / "rules.yaml")
SERVER = """\
apiVersion: example.com/v1alpha1
kind: Server
metadata:
  name: web
spec:
  image: "web:1.4"
  # Enough for the peak.
  size: 3  # was 2
  hostPort: web.example.com:8080 # public
  zone: north
  timeout: "30"
  restart: 'always'
  volumes:
    # Survives restarts.
    - path: /data # ext4
      name: data
    - {name: logs, path: /logs}
"""
CONVERTED = """\
apiVersion: example.com/v1
kind: Server
metadata:
  name: web
spec:
  image: "web:1.4"
  # Enough for the peak.
  replicas: 3  # was 2
  host: web.example.com # public
  port: 8080
  zones:
    - north
  timeoutSeconds: 30
  restartPolicy: 'Always'
  volumes:
    # Survives restarts.
    - mountPath: /data # ext4
      name: data
    - {name: logs, mountPath: /logs}
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_comments_follow_their_fields_there_and_back(tmp_path, newline):
    git = Checkout(tmp_path, {"a.yaml": SERVER.replace("\n", newline)}, [SERVER_CRD])

    result = git.write(*BY_RULES)

    assert (result.code, told(result, "warnings")) == (0, [])
    assert git.files["a.yaml"] == CONVERTED.replace("\n", newline)
    assert git.run(*BY_RULES).code == 0
    assert git.write(*BY_RULES, "--to", "v1alpha1").code == 0
    assert git.files["a.yaml"] == SERVER.replace("\n", newline)


def test_with_no_conversion_it_refuses(tmp_path):
    git = Checkout(tmp_path, {"a.yaml": SERVER}, [SERVER_CRD])

    assert (told(git.write("--to", "v1")), git.changed) == (["ConversionNeeded a.yaml:1"], [])


def test_rules_in_the_annotation_are_used(tmp_path):
    rules = yaml.safe_load((EXAMPLE / "rules.yaml").read_text())
    annotations = {"restow.dev/conversion": yaml.safe_dump({key: rules[key] for key in ("hub", "versions")})}
    annotated = SERVER_CRD | {"metadata": SERVER_CRD["metadata"] | {"annotations": annotations}}
    git = Checkout(tmp_path, {"a.yaml": SERVER}, [annotated])

    git.write("--to", "v1")

    assert git.files["a.yaml"] == CONVERTED


def test_rules_work_when_the_version_is_gone(tmp_path):
    latest = SERVER_CRD["spec"]["versions"][1]["schema"]["openAPIV3Schema"]
    git = Checkout(tmp_path, {"a.yaml": SERVER}, [crd({"v1": latest}, "Server")])

    git.write(*BY_RULES)

    assert git.files["a.yaml"] == CONVERTED


def test_what_only_the_kept_annotation_would_carry_is_a_loss(tmp_path):
    lossy = SERVER.replace('"30"', "never") + "  debug: true\n"
    git = Checkout(tmp_path, {"a.yaml": lossy}, [SERVER_CRD])

    assert told(git.write(*BY_RULES)) == [
        "ManifestLosesField a.yaml:11 spec.timeout",
        "ManifestLosesField a.yaml:18 spec.debug",
    ]
    assert git.changed == []
    assert git.write(*BY_RULES, "--allow-loss", "spec.timeout,spec.debug").code == 0
    assert git.files["a.yaml"] == CONVERTED.replace("  timeoutSeconds: 30\n", "")


def test_a_list_that_becomes_one_value_loses_its_other_items(tmp_path):
    git = Checkout(tmp_path, {"a.yaml": CONVERTED.replace("- north", "- north\n    - south")}, [SERVER_CRD])

    assert told(git.write(*BY_RULES, "--to", "v1alpha1")) == ["ManifestLosesField a.yaml:13 spec.zones[1]"]
    assert git.write(*BY_RULES, "--to", "v1alpha1", "--allow-loss", "spec.zones[1]").code == 0
    assert "zone: north" in git.files["a.yaml"]


def test_no_default_is_added_and_none_that_was_set_is_removed(tmp_path):
    versions = {
        "v1beta1": with_spec(size=INTEGER | {"default": 2}, colour=STRING),
        "v1": with_spec(replicas=INTEGER | {"default": 1}, colour=STRING, tier=STRING | {"default": "a"}),
    }
    rename = {"rename": {"from": "spec.size", "to": "spec.replicas"}}
    rules = {"group": "example.com", "kind": "Widget", "hub": "v1", "versions": {"v1beta1": [rename]}}
    git = Checkout(tmp_path, {"a.yaml": widget(), "b.yaml": widget(spec="colour: red")}, [crd(versions)])
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules))

    result = git.write("--rules", "../rules.yaml")

    assert git.files == {"a.yaml": widget("a", "replicas: 1", NEW), "b.yaml": widget("a", "colour: red", NEW)}
    assert told(result, "warnings") == [
        "DefaultChanged a.yaml:1 spec.tier",
        "DefaultChanged b.yaml:1 spec.replicas",
    ]


def test_a_template_whose_fields_move_is_listed(tmp_path):
    git = Checkout(
        tmp_path, {"a.yaml": SERVER.replace("name: web", "name: {{ .Values.name }}")}, [SERVER_CRD]
    )

    assert (told(git.write(*BY_RULES)), git.changed) == (["TemplateUnproven a.yaml:8 spec.size"], [])


def by_real_rules(name):
    return {
        "crds": ("--crd", crd_file(name), "--rules", RULES / f"{name}.yaml", "--to", real(name).rules.hub)
    }


def commented(obj):
    obj.pop("status", None)
    lines = as_yaml(obj).splitlines()  # which quotes the text that kubectl would read as a number
    is_whole = re.compile(r"[ -]*\w+:(?: \w+)?").fullmatch
    return "".join(f"{line} # note {n}\n" if is_whole(line) else f"{line}\n" for n, line in enumerate(lines))


@pytest.mark.parametrize("name", [KUEUE, COLLECTOR, NODE_POOL, CRON_JOB])
def test_manifests_of_real_crds_become_what_the_webhook_gives_and_keep_their_comments(tmp_path, name):
    conversion = real(name)
    hub, (spoke,) = conversion.rules.hub, conversion.rules.versions
    objects = Generator(conversion.crd, spoke, 0).objects(12)
    git = Checkout(tmp_path, {f"{number}.yaml": commented(obj) for number, obj in enumerate(objects)})
    before = {file: parse_documents(text.encode(), file)[0].value for file, text in git.before.items()}
    served = {
        file: conversion.convert(obj, conversion.crd.api_version(hub), []) for file, obj in before.items()
    }

    git.write(**by_real_rules(name))

    after = git.files
    for file in git.changed:
        assert not any(dig(before[file], *path) for path in kept_paths(served[file], spoke)), file
        assert sorted(re.findall(r"# note \d+", after[file])) == sorted(
            re.findall(r"# note \d+", git.before[file])
        )

    result = git.write("--allow-loss", "*", **by_real_rules(name))

    assert {problem["reason"] for problem in result.crd["problems"]} <= {"ManifestInvalid"}
    assert git.changed
    after, schema = git.files, conversion.crd.schema(hub)
    for file in git.changed:
        written = parse_documents(after[file].encode(), file)[0].value
        changes = differences(*(as_stored(obj, schema).get("spec") for obj in (served[file], written)))
        for change in changes:  # an empty value, or the spelling of a duration, stays as it was written
            assert change.kind != "dropped", file
            assert dig(written, "spec", *change.path) == dig(before[file], "spec", *change.path), file


MACHINE_BEFORE = """\
apiVersion: cluster.x-k8s.io/v1beta1
kind: Machine
metadata: {name: worker}
spec:
  clusterName: shop
  bootstrap: {dataSecretName: join}
  # Long enough for the database.
  nodeDrainTimeout: 5m  # measured
  nodeDeletionTimeout: 10s
  infrastructureRef:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1 # AWS
    kind: AWSMachine
    name: worker
"""
MACHINE_AFTER = """\
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata: {name: worker}
spec:
  clusterName: shop
  bootstrap: {dataSecretName: join}
  deletion:
    # Long enough for the database.
    nodeDrainTimeoutSeconds: 300  # measured
    nodeDeletionTimeoutSeconds: 10
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io # AWS
    kind: AWSMachine
    name: worker
"""


def test_a_cluster_api_machine(tmp_path):
    git = Checkout(tmp_path, {"a.yaml": MACHINE_BEFORE})

    result = git.write(**by_real_rules(MACHINE))

    assert (result.code, git.files["a.yaml"]) == (0, MACHINE_AFTER)
    assert [line for line in told(result, "warnings") if "ValueRewritten" in line] == []


def test_yaml_text_that_becomes_an_object_keeps_its_comments(tmp_path):
    config = """\
    # What we take in.
    receivers:
      otlp: {protocols: {grpc: {}}}  # only gRPC
    exporters:
      debug: {}
    service:
      pipelines:
        traces: {receivers: [otlp], exporters: [debug]}
"""
    head = "apiVersion: opentelemetry.io/{}\nkind: OpenTelemetryCollector\nmetadata: {{name: a}}\nspec:\n"
    git = Checkout(
        tmp_path, {"a.yaml": head.format("v1alpha1") + f"  config: | # ours\n{config}  mode: sidecar\n"}
    )

    git.write(**by_real_rules(COLLECTOR))

    assert git.files["a.yaml"] == head.format("v1beta1") + f"  config: # ours\n{config}  mode: sidecar\n"


def test_broken_rules_in_one_crd_s_annotation_hold_back_only_its_manifests(tmp_path):
    metadata = SERVER_CRD["metadata"] | {"annotations": {"restow.dev/conversion": "hub: ["}}
    git = Checkout(
        tmp_path, {"a.yaml": SERVER, "b.yaml": widget()}, [SERVER_CRD | {"metadata": metadata}, crd()]
    )

    assert (told(git.write("--to", "v1")), git.changed) == (["ConversionNeeded a.yaml:1"], ["b.yaml"])


def test_a_rule_may_drop_a_field_or_refuse_a_manifest_and_adds_nothing_to_a_patch(tmp_path):
    versions = {
        "v1beta1": with_spec(size=INTEGER, colour=STRING, legacy=STRING),
        "v1": with_spec(size=INTEGER, tier=STRING),
    }
    steps = [
        {"drop": {"from": "spec.legacy"}},
        {"refuse": {"when": {"field": "spec.colour", "set": True}, "advice": "Paint it."}},
        {"default": {"to": "spec.tier", "value": "gold"}},
    ]
    rules = {"group": "example.com", "kind": "Widget", "hub": "v1", "versions": {"v1beta1": steps}}
    files = {
        "a.yaml": widget(spec="size: 1\nlegacy: x"),
        "b.yaml": widget("b", "colour: red"),
        "patch.yaml": widget(spec="size: 2"),
        "kustomization.yaml": {"resources": ["a.yaml"], "patches": [{"path": "patch.yaml"}]},
    }
    git = Checkout(tmp_path, files, [crd(versions)])
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules))

    result = git.write("--rules", "../rules.yaml")

    assert told(result) == ["ConversionFailed b.yaml:6 spec.colour"]
    assert told(result, "warnings") == ["AllowedLoss a.yaml:1 spec.legacy"]
    assert git.files["a.yaml"] == widget("a", "size: 1\ntier: gold", NEW)
    assert git.files["patch.yaml"] == widget("a", "size: 2", NEW)
