"""CRDs with rules, written out or made at random, and conversion as the API server sees it."""

import copy
import json
from pathlib import Path

import yaml

from restow.files.parsing import parse_documents
from restow.model.crd import Crd
from restow.model.facts import BadInput
from restow.model.schema.tree import as_stored, prune
from restow.model.values import differences
from restow.rules.conversion import Conversion
from restow.rules.kept.annotation import KEPT_PREFIX
from restow.rules.syntax import parse_rule_files
from tests.support.schemas import INTEGER, OPEN, STRING, fields

EXAMPLE = Path(__file__).parents[1] / "examples" / "conversion"
BOOLEAN = {"type": "boolean"}
NUMBER = {"type": "number"}
# What rules can call here. Few of them undo another.
FUNCTIONS = {
    "same": lambda value: value,
    "length": len,
    "text": str,
    "half": lambda value: value / 2,
    "emptied": lambda value: value.clear(),
    "wrapped": lambda value: {"a": value, "b": [value]},
}


def listed(items):
    return {"type": "array", "items": items}


def mapped(values):
    return {"type": "object", "additionalProperties": values}


def crd_of(**specs):
    """Each keyword is a version, with the schema of its spec."""
    versions = [
        {"name": name, "served": True, "storage": not index, "schema": {"openAPIV3Schema": fields(spec=spec)}}
        for index, (name, spec) in enumerate(specs.items())
    ]
    names = {"kind": "Widget", "plural": "widgets"}
    return Crd(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": "widgets.example.com"},
            "spec": {"group": "example.com", "scope": "Namespaced", "names": names, "versions": versions},
        }
    )


def parse_rules(text):
    documents = parse_documents(text.encode(), "rules.yaml")
    (rules,) = parse_rule_files(documents, lambda _, name: FUNCTIONS[name]).values()
    return rules


def rules_of(**versions):
    """The hub is v1. A rule is a mapping, or a line of YAML."""
    versions = {
        name: [yaml.safe_load(rule) if isinstance(rule, str) else rule for rule in rules]
        for name, rules in versions.items()
    }
    raw = {"group": "example.com", "kind": "Widget", "hub": "v1", "versions": versions}
    return parse_rules(json.dumps(raw))


def conversion_of(old, new, *rules):
    return Conversion.checked(crd_of(v1alpha1=old, v1=new), rules_of(v1alpha1=rules))


def example():
    crd = Crd(yaml.safe_load((EXAMPLE / "crd.yaml").read_text()))
    return Conversion.checked(crd, parse_rules((EXAMPLE / "rules.yaml").read_text()))


def widget(version, spec, kind="Widget", **metadata):
    head = {"apiVersion": f"example.com/{version}", "kind": kind}
    return head | {"metadata": {"name": "w"} | metadata, "spec": spec}


def read(conversion, obj, version, damaged=None):
    """What a client gets through `version`. The webhook's input must come out untouched."""
    before = copy.deepcopy(obj)
    converted = conversion.convert(
        obj, conversion.crd.api_version(version), [] if damaged is None else damaged
    )
    assert obj == before
    return prune(json.loads(json.dumps(converted)), conversion.crd.schema(version))


def store(conversion, obj, version):
    """What etcd holds, and gives back, if `version` is the storage version."""
    return as_stored(read(conversion, obj, version), conversion.crd.schema(version))


def visible(obj):
    """Without the annotations that carry other versions' values."""
    annotations = obj["metadata"].get("annotations", {})
    own = {key: text for key, text in annotations.items() if not key.startswith(KEPT_PREFIX)}
    return obj | {"metadata": obj["metadata"] | {"annotations": own}}


def losses(before, after):
    """A default that another version adds is no loss."""
    return [found for found in differences(visible(before), visible(after)) if found.kind != "added"]


def random_schema(random, depth):
    luck = random.random()
    if depth and luck < 0.3:
        schema = random_fields(random, depth - 1)
    elif depth and luck < 0.5:
        schema = random.choice((listed, listed, mapped))(random_schema(random, depth - 1))
    else:
        enum = STRING | {"enum": random.sample(["p", "q", "r", "1"], 2)}
        either = {"x-kubernetes-int-or-string": True}
        defaulted = random.choice((STRING | {"default": "a:1"}, INTEGER | {"default": 7}))
        schema = random.choice(
            (STRING, STRING, STRING, INTEGER, NUMBER, BOOLEAN, OPEN, enum, either, defaulted)
        )
    return schema | ({"nullable": True} if random.random() < 0.1 else {})


def random_fields(random, depth):
    """Few names, so that two schemas often have the same one for different things."""
    schema = fields(
        **{key: random_schema(random, depth) for key in random.sample("abcde", random.randint(1, 4))}
    )
    return schema | (OPEN if random.random() < 0.1 else {})


def relative(random, schema):
    """Like the schema, but with some fields renamed, replaced or left out."""
    schema = dict(schema)
    for key in ("items", "additionalProperties"):
        if key in schema:
            schema[key] = relative(random, schema[key])
    if "properties" in schema:
        schema["properties"] = {
            random.choice((key, key, random.choice("abcdef"))): (
                relative(random, child) if random.random() < 0.75 else random_schema(random, 1)
            )
            for key, child in schema["properties"].items()
            if random.random() < 0.9
        }
    return schema


def paths_in(schema, path="spec"):
    children = {f"{path}.{key}": child for key, child in schema.get("properties", {}).items()}
    children |= {
        path + step: schema[key]
        for key, step in (("items", "[*]"), ("additionalProperties", ".*"))
        if key in schema
    }
    return [found for below, child in children.items() for found in (below, *paths_in(child, below))]


def random_rule(random, old, new):
    action = random.choice(
        [
            *("rename", "rename", "split", "join", "toList", "toScalar", "toNumber", "toString", "mapValues"),
            *("toSeconds", "toDuration", "toGroup", "toApiVersion", "toObject", "toText"),
            *("fallback", "fallback", "constant", "default", "python", "multiply", "divide", "drop"),
        ]
    )
    annotation = ['metadata.annotations["example.com/note"]'] if random.random() < 0.3 else []
    sources, targets = (
        random.choices(paths_in(schema) + annotation or ["spec"], k=2) for schema in (old, new)
    )
    body = {
        "from": sources if action == "join" else sources[0],
        "to": targets if action == "split" else targets[0],
    }
    if action in ("split", "join"):
        body |= {"separator": ":"} | random.choice(({}, {"filler": "80"}))
    if action == "mapValues":
        body["values"] = random.choice(({"p": "q", "q": "q"}, {"1": "p"}, {"true": "r"}, {"alpha": 1}))
    if action == "toApiVersion":
        body["version"] = "v1"
    if action in ("multiply", "divide"):
        body["by"] = random.choice((10, 0.5, 3))
    if action == "drop":
        del body["to"]
    elif action.startswith(("to", "map", "multiply")) and random.random() < 0.2:
        body["fallback"] = True
    if action == "python":
        body |= {"call": random.choice(list(FUNCTIONS)), "back": random.choice(list(FUNCTIONS))}
    if action in ("constant", "default"):
        del body[random.choice(("from", "to"))]
        body["value"] = random.choice(("p", 1, True, {}))
    if random.random() < 0.3:
        values = random.choice((True, False, "p", ["q", "r"], [0, 1, 7]))
        body["when"] = {"field": random.choice(paths_in(old) + annotation or ["spec"]), "is": values}
    return {action: body}


def random_conversion(random):
    """Three versions, with whichever of many random rules fit them."""
    hub = random_fields(random, 3)
    specs = {"v1": hub, "v1alpha1": relative(random, hub), "v1beta1": relative(random, hub)}
    rules = {}
    for version in ("v1alpha1", "v1beta1"):
        drawn = [random_rule(random, specs[version], hub) for _ in range(random.choice((0, 20, 80, 80)))]
        rules[version] = [rule for rule in drawn if _is_well_formed(rule)]
    return Conversion(crd_of(**specs), rules_of(**rules))


def _is_well_formed(rule):
    try:
        rules_of(v1alpha1=[rule])
    except BadInput:
        return False
    return True
