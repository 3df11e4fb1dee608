"""The local comparison against what the API server really does, on generated schemas and objects."""

import os
import random
from collections import Counter

import pytest

from e2e.support import generated
from e2e.support.schemas import with_spec
from restow.model.paths import covers, format_path
from restow.model.proof import lacks_defaults
from restow.model.risk import lossy_paths, needs_comparison
from restow.model.schema import as_stored, compile_schema, with_defaults
from restow.model.values import differences

PAIRS, OBJECTS = 150, 12
SEEDS = range(int(os.environ.get("RESTOW_SEEDS", "3")))


def losses(before, after):
    return {item.path for item in differences(before, after) if item.kind != "added"}


@pytest.mark.parametrize("seed", SEEDS)
def test_the_predicted_loss_is_what_etcd_loses(cluster, seed):
    """Each pair of schemas is one field of the spec, so that one CRD tries many."""
    source = random.Random(seed)
    olds = {f"f{index}": generated.schema(source) for index in range(PAIRS)}
    news = {field: generated.edited(source, old) for field, old in olds.items()}
    kind = cluster.kind({"v1alpha1": with_spec(**olds), "v1": with_spec(**news)})
    specs = {
        f"w{index}": {field: generated.value(source, old) for field, old in olds.items()}
        for index in range(OBJECTS)
    }
    kind.seed("v1alpha1", specs)
    kind.flip("v1")
    before = {name: kind.get("v1alpha1", name)["spec"] for name in specs}

    report = cluster.restow("check", kind.name, "-o", "json").crd
    for name in specs:  # /status is not held up by a spec that v1 refuses
        cluster.patch(kind.path("v1", name) + "/status", {})

    assert kind.versions_in_etcd() == {"v1": OBJECTS}
    assert (report["blocked"], report["blockedObjects"][0]["reason"]) == (OBJECTS, "DataLoss")
    seen = Counter()
    for name in specs:
        after = kind.get("v1", name)["spec"]
        in_etcd = kind.specs()[name]
        for field in olds:
            old, new = (compile_schema({"properties": {field: side[field]}}) for side in (olds, news))
            was, now, held = (
                {field: spec[field]} if field in spec else {} for spec in (before[name], after, in_etcd)
            )
            case = f"\nold: {olds[field]}\nnew: {news[field]}\nwas: {was}\nnow: {now}"
            lost = losses(was, now)
            assert losses(was, with_defaults(held, new)) == lost, case
            assert losses(was, as_stored(was, new)) == lost, case
            assert not lacks_defaults(was, old), case
            if not needs_comparison(old, new):
                assert now == was, case
            for path in lost:  # what an unserved version is judged by
                risks = lossy_paths(old, new)
                assert any(covers(risk, path) for risk in risks), format_path(path) + case
            seen["lost" if lost else "compared" if needs_comparison(old, new) else "not compared"] += 1
    assert min(seen["lost"], seen["compared"], seen["not compared"]) > 100, seen
