"""The local comparison against what the API server really does, on generated schemas and objects."""

import os
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from restow.engine.proof.losses import lacks_defaults
from restow.model.crd import Crd
from restow.model.paths import allowed, format_path
from restow.model.schema.comparison import lossy_paths, needs_comparison
from restow.model.schema.tree import as_stored, compile_schema, mistyped, with_defaults
from restow.model.values import differences, dig
from tests.support import generated
from tests.support.schemas import fields, with_spec

PAIRS, OBJECTS = 100, 6
SEEDS = range(*map(int, os.environ.get("RESTOW_SEEDS", "2").split(":")))


def losses(before, after):
    return {item.path for item in differences(before, after) if item.kind != "added"}


def listed(kind, version):
    return {obj["metadata"]["name"]: obj for obj in kind.cluster.get(kind.path(version))["items"]}


def spec_of(obj):
    return {"spec": obj["spec"]}


def write_blindly(kind, names):
    """The names of the objects that took the write. /status is not held up by a spec that v1 refuses."""

    def write(name):
        path, content_type = kind.path("v1", name) + "/status", "application/merge-patch+json"
        return kind.cluster.request("PATCH", path, {}, content_type=content_type).ok

    with ThreadPoolExecutor(4) as pool:
        return {name for name, taken in zip(names, pool.map(write, names), strict=True) if taken}


@pytest.mark.parametrize("seed", SEEDS)
def test_the_predicted_loss_is_what_etcd_loses(cluster, seed):
    """Each pair of schemas is one field of the spec, and each object sets one, so one CRD tries many."""
    source = random.Random(seed)
    olds = {f"f{index}": fields(x=generated.schema(source)) for index in range(PAIRS)}
    news = {field: fields(x=generated.edited(source, old["properties"]["x"])) for field, old in olds.items()}
    kind = cluster.kind({"v1alpha1": with_spec(**olds), "v1": with_spec(**news)})
    specs = {
        f"{field}-{index}": {field: {"x": generated.value(source, old["properties"]["x"])}}
        for field, old in olds.items()
        for index in range(OBJECTS)
    }
    kind.seed("v1alpha1", specs)
    kind.flip("v1")
    crd, before, raw_before = Crd(kind.crd()), listed(kind, "v1alpha1"), kind.raw()

    blocked = {item["name"]: item for item in cluster.migrate(kind).crd["blockedObjects"]}

    assert {name for name, raw in kind.raw().items() if raw == raw_before[name]} == blocked.keys()
    unwritable = blocked.keys() - write_blindly(kind, list(blocked))
    for name in unwritable:  # one of these fails every list through v1
        cluster.call("DELETE", kind.path("v1alpha1", name))
    after, in_etcd, seen = listed(kind, "v1"), kind.stored(), Counter()
    for name, spec in specs.items():
        (field,) = spec
        old, new = (compile_schema(with_spec(**{field: side[field]})) for side in (olds, news))
        was = spec_of(before[name])
        if name in unwritable:
            assert any(mistyped(as_stored(was, new), new)), f"{news[field]}\n{was}"
            continue
        now = spec_of(after[name])
        verdict = blocked.get(name, {"reason": "migrated", "paths": []})
        case = f"\nold: {olds[field]}\nnew: {news[field]}\nwas: {was}\nnow: {now}\nverdict: {verdict}"
        seen[verdict["reason"]] += 1
        assert in_etcd[name]["apiVersion"] == crd.api_version("v1"), case
        assert name in blocked or in_etcd[name]["metadata"]["managedFields"], case

        lost = losses(was, with_defaults(spec_of(in_etcd[name]), new))
        assert lost == losses(was, now) == losses(was, as_stored(was, new)), case
        unwarned = {path for path in lost if not is_dropped_default(was, now, path, old)}
        named = verdict["paths"] if verdict["reason"] == "DataLoss" else []
        assert sorted(named) == sorted(map(format_path, unwarned)) or len(named) == 20, case

        # The shortcuts that the schemas alone allow.
        assert not lacks_defaults(was, old), case
        assert all(allowed(lossy_paths(old, new), path) for path in lost), case
        if not needs_comparison(old, new):
            seen["not compared"] += 1
            assert (now, verdict["reason"]) == (was, "migrated"), case
    assert min(seen["DataLoss"], seen["migrated"], seen["not compared"]) > 20, seen


def is_dropped_default(was, now, path, old):
    node = old.at(path)
    gone = isinstance(path[-1], str) and path[-1] not in dig(now, *path[:-1])
    return gone and node.default is not None and dig(was, *path) == with_defaults(node.default, node)
