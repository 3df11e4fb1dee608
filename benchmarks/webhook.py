"""What converting adds to a review: 500 objects of 1.5 KB, against only parsing and re-serialising them.

It uses the rules of examples/conversion, and every one of them acts on every object. Both sides use
msgspec with the garbage collector off, as the server does, and take their best of many rounds.
"""

import gc
import json
import time
import uuid
from pathlib import Path

from restow.authoring.webhook.review import Answer
from restow.cli.rule_files import read_rules
from restow.files.reading import read_crds
from restow.model.values import decode, encode
from restow.report.wording import words
from restow.rules.conversion import Conversion

EXAMPLE = Path(__file__).parents[1] / "examples" / "conversion"
OBJECTS = 500
OBJECT_BYTES = 1500
ROUNDS = 60


def old_server(index):
    spec = {
        "image": f"web:1.{index}",
        "size": index,
        "hostPort": f"web-{index}.example.com:8080",
        "zone": "north",
        "timeout": "30",
        "restart": "always",
        "volumes": [{"name": "data", "path": "/data"}, {"name": "cache", "path": "/var/cache"}],
    }
    return stored(index, "v1alpha1", spec, {"ready": index})


def new_server(index):
    """With values that v1alpha1 cannot hold: in the spec, in a list item and in the status."""
    spec = {
        "image": f"web:1.{index}",
        "replicas": index,
        "host": f"web-{index}.example.com",
        "port": 8080,
        "zones": ["north"],
        "timeoutSeconds": 30,
        "restartPolicy": "Always",
        "tier": "gold",
        "volumes": [
            {"name": "data", "mountPath": "/data", "readOnly": True},
            {"name": "cache", "mountPath": "/var/cache"},
        ],
    }
    return stored(index, "v1", spec, {"readyReplicas": index, "address": "192.0.2.1"})


def stored(index, version, spec, status):
    """With the metadata that the API server keeps, and labels to make up the size."""
    api_version, when = f"example.com/{version}", "2025-01-01T00:00:00Z"
    managers = [
        {"manager": manager, "operation": "Apply", "apiVersion": api_version, "time": when}
        | {"fieldsType": "FieldsV1", "fieldsV1": {f"f:{part}": {f"f:{key}": {} for key in fields}}}
        for manager, part, fields in (("kubectl", "spec", spec), ("controller", "status", status))
    ]
    metadata = {
        "name": f"web-{index}",
        "namespace": "default",
        "uid": str(uuid.UUID(int=index)),
        "resourceVersion": str(1000 + index),
        "generation": 1,
        "creationTimestamp": when,
        "labels": {},
        "managedFields": managers,
    }
    obj = {"apiVersion": api_version, "kind": "Server", "metadata": metadata, "spec": spec, "status": status}
    while len(encode(obj)) < OBJECT_BYTES:
        label = f"example.com/label-{len(metadata['labels'])}"
        metadata["labels"][label] = "value"
        managers[0]["fieldsV1"].setdefault("f:metadata", {"f:labels": {}})["f:labels"][f"f:{label}"] = {}
    return obj


def answer_review(body, conversions):
    answer = Answer(words)
    b"".join(answer.parts(body, conversions))
    return answer


def compare(objects, version, conversions):
    request = {"uid": "1", "desiredAPIVersion": f"example.com/{version}", "objects": objects}
    body = encode({"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview", "request": request})
    assert answer_review(body, conversions).converted == OBJECTS
    work = {
        "review_ms": lambda: answer_review(body, conversions),
        "parse_and_serialise_ms": lambda: encode(decode(body)),
        "standard_library_ms": lambda: json.dumps(json.loads(body)).encode(),
    }
    best = dict.fromkeys(work, float("inf"))
    for _ in range(ROUNDS):
        for name, run in work.items():
            gc.disable()
            began = time.thread_time()
            run()
            best[name] = min(best[name], 1000 * (time.thread_time() - began))
            gc.enable()
    figures = best | {"ratio": best["review_ms"] / best["parse_and_serialise_ms"]}
    return {name: round(figure, 2) for name, figure in figures.items()}


def measure() -> dict:
    (crd,) = read_crds([str(EXAMPLE / "crd.yaml")])
    ((key, rules),) = read_rules([str(EXAMPLE / "rules.yaml")]).items()
    conversions = {key: Conversion.checked(crd, rules)}
    return {
        "objects": OBJECTS,
        "object_bytes": len(encode(old_server(0))),
        "to_hub": compare([old_server(index) for index in range(OBJECTS)], "v1", conversions),
        "from_hub_keeping_fields": compare(
            [new_server(index) for index in range(OBJECTS)], "v1alpha1", conversions
        ),
    }


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
