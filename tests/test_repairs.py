"""The pure parts of a repair: restored versions, owner references and Helm manifests."""

import copy
import random

import pytest

from restow.model.crd import Crd
from restow.model.facts import BadInput, Problem
from restow.model.schema.tree import prune
from restow.repair.helm_records import misfits, relabelled
from restow.repair.owners import handing_back, is_taken_over
from restow.repair.revived_versions import fenced, revived, withdrawn
from restow.retire.checks.owner_references import setters
from restow.retire.old_versions import is_outdated, repair_command, restored_versions
from tests.support import generated
from tests.support.words import raises

SIZED = {"type": "object", "properties": {"size": {"type": "integer"}}}
WEBHOOK = {"strategy": "Webhook", "webhook": {"clientConfig": {"service": {"namespace": "a", "name": "b"}}}}


def crd(*names, spec=SIZED, conversion=None, **root):
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}} | root}
    versions = [
        {"name": name, "served": True, "storage": name == names[0], "schema": schema} for name in names
    ]
    return Crd(
        {
            "metadata": {"name": "widgets.example.com"},
            "spec": {
                "group": "example.com",
                "names": {"kind": "Widget", "plural": "widgets"},
                "versions": versions,
                "conversion": conversion or {"strategy": "None"},
            },
            "status": {"storedVersions": [names[0]]},
        }
    )


@pytest.mark.parametrize("earlier", [None, crd("v1alpha1"), crd("v1alpha1", conversion=WEBHOOK)])
@pytest.mark.parametrize("rules", [{}, {"x-kubernetes-validations": [{"rule": "has(self.spec)"}]}])
def test_withdrawing_undoes_any_number_of_restorations(earlier, rules):
    installed = crd("v1", "v2", **rules)
    spec = copy.deepcopy(installed.spec)

    once = fenced(revived(installed, ["v1alpha1"], earlier))
    twice = fenced(revived(once, ["v1alpha1"], None))

    assert (twice.spec, restored_versions(twice)) == (once.spec, ["v1alpha1"])
    assert once.webhook == (earlier and earlier.webhook)
    assert (withdrawn(twice).spec, withdrawn(twice).annotations, installed.spec) == (spec, {}, spec)


def test_a_restored_version_and_its_webhook_stay_while_objects_may_be_stored_in_it():
    restored = revived(crd("v1"), ["v1alpha1"], crd("v1alpha1", conversion=WEBHOOK))
    assert withdrawn(fenced(restored).as_if_storing(["v1alpha1"])).spec == restored.spec


def test_the_injected_certificate_of_the_same_webhook_is_kept():
    live = copy.deepcopy(WEBHOOK)
    live["webhook"]["clientConfig"]["caBundle"] = "injected"
    live["webhook"]["clientConfig"]["service"]["port"] = 443
    restored = revived(crd("v1", conversion=live), ["v1alpha1"], crd("v1alpha1", conversion=WEBHOOK))
    assert restored.spec["conversion"] == live


def test_an_earlier_crd_must_list_the_stranded_version():
    with raises(Problem, match="v1alpha1, which the CRD given with -f does not list"):
        revived(crd("v1"), ["v1alpha1"], crd("v1beta1"))


def test_a_restored_version_shows_fields_that_the_earlier_schema_does_not_know():
    for seed in range(300):
        rng = random.Random(seed)
        spec = {"type": "object", "properties": {"a": generated.schema(rng)}}
        earlier = crd("v1alpha1", spec=spec)
        stored = prune({"spec": generated.value(rng, spec)}, earlier.schema("v1alpha1"))
        sprinkle(stored["spec"], spec)

        assert prune(stored, revived(crd("v1"), ["v1alpha1"], earlier).schema("v1alpha1")) == stored, seed


def sprinkle(value, schema):
    """Adds an unknown field to every object that has properties."""
    if isinstance(value, list):
        for item in value:
            sprinkle(item, schema.get("items", {}))
    elif isinstance(value, dict):
        others = schema.get("additionalProperties")
        for key, item in value.items():
            sprinkle(item, others if isinstance(others, dict) else schema.get("properties", {}).get(key, {}))
        if "properties" in schema:
            value["unknown"] = {"below": 1}


def test_a_served_version_is_old_only_if_it_precedes_the_storage_version():
    widgets = crd("v1", "v1beta1", "v2")
    assert [name for name in ("v1", "v1beta1", "v2", "v3") if is_outdated(widgets, name)] == ["v1beta1", "v3"]
    assert repair_command(widgets, "v2", "--helm").arguments == (
        "repair",
        "widgets.example.com",
        "--from",
        "v2",
        "--helm",
    )


def claim(manager, *uids, operation="Update"):
    claims = {f'k:{{"uid":"{uid}"}}': {} for uid in uids}
    fields = {"f:metadata": {"f:ownerReferences": claims}}
    return {"manager": manager, "operation": operation, "apiVersion": "v1", "fieldsV1": fields}


def child(*entries):
    return {"metadata": {"managedFields": list(entries)}}


def test_only_the_references_that_restow_took_are_handed_back():
    before = child(claim("a", 1, 2), claim("b", 1, operation="Apply"))
    edited = child(claim("meanwhile", 2), claim("restow", 1))

    entries = handing_back(edited, before)["metadata"]["managedFields"]

    assert entries == [claim("meanwhile", 2), claim("a", 1), claim("b", 1, operation="Apply")]
    assert is_taken_over(edited["metadata"])
    assert not is_taken_over({"managedFields": entries})
    assert setters({"managedFields": entries}, [{"uid": "1"}]) == {"a", "b"}


def test_a_child_that_is_a_crd_keeps_the_record_of_its_prune():
    fields = {"f:status": {"f:storedVersions": {}}}
    record = claim("restow") | {"subresource": "status", "fieldsV1": fields}

    patch = handing_back(child(record, claim("restow", 1)), child(claim("a", 1), record))

    assert patch["metadata"]["managedFields"] == [claim("a", 1), record]


MANIFEST = """\
---
# Source: grün ✓ 🙂, apiVersion: example.com/v1alpha1
apiVersion: "example.com/@"   # quoted
kind: Widget
spec:
  size: 1
  target: {apiVersion: example.com/v1alpha1, kind: Widget}
---
apiVersion: example.com/v1alpha1
kind: Gadget
text: |
  ---
  apiVersion: example.com/v1alpha1
  kind: Widget
---
{"kind": "Widget", "apiVersion": "example.com/@", "spec": {"size": "big", "unset": null}}
---
apiVersion: v1
kind: List
items:
- {apiVersion: example.com/v2, kind: Widget}
- {apiVersion: example.com/@, kind: Widget}
- kind: Widget
  apiVersion: example.com/@
---
"""


def is_old(version):
    return version == "v1alpha1"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_manifest_changes_in_nothing_but_the_versions_of_the_crds_objects(newline):
    manifest = MANIFEST.replace("\n", newline)
    assert relabelled(manifest.replace("@", "v1alpha1"), crd("v1"), is_old) == manifest.replace("@", "v1")


def test_what_the_storage_version_would_not_take_is_named():
    assert misfits(MANIFEST.replace("@", "v1alpha1"), crd("v1"), is_old) == ["spec.size", "spec.target"]


@pytest.mark.parametrize(
    "manifest",
    [
        "apiVersion: &v example.com/v1alpha1\nkind: Widget\nspec: {other: *v}\n",
        "<<: {apiVersion: example.com/v1alpha1}\nkind: Widget\n",
        "kind: Widget\n{{ unrendered\n",
    ],
)
def test_a_manifest_that_cannot_be_edited_exactly_is_refused(manifest):
    with pytest.raises(BadInput):
        relabelled(manifest, crd("v1"), is_old)
