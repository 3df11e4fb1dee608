"""What `restow check -- helm upgrade` takes beyond Helm's own dry run, for 20 real CRDs with 300 objects."""

import functools
import statistics
import time

import yaml

from benchmarks.arena import await_idle
from e2e.support.charts import Shop
from e2e.support.cluster import Cluster
from e2e.support.kinds import Kind
from restow.sandbox.controlplane import control_plane
from restow.sandbox.installation import await_established
from tests.support.command import run_restow
from tests.support.corpus import CORPUS

RELEASES = CORPUS.parent / "releases"
_PRODUCTS = {"flux": ("v2.3.0", "v2.6.4"), "external-secrets": ("v0.18.2", "v0.19.2")}
_CASES = ("csi-volumesnapshot", "gateway-httproute", "gateway-grpcroute")
_RUNS = 5


def _load(files):
    return [item for file in files for item in yaml.load_all(file.read_bytes(), yaml.CSafeLoader) if item]


def _crds(later):
    files = [file for name, tags in _PRODUCTS.items() for file in (RELEASES / name / tags[later]).iterdir()]
    return _load([*files, *(CORPUS / case / ("before.yaml", "after.yaml")[later] for case in _CASES)])


def _templates(crds):
    """Descriptions may have braces, which Helm would take for actions."""
    texts = (
        yaml.dump(crd, Dumper=yaml.CSafeDumper, width=1 << 20).replace("{{", '{{ "{{" }}') for crd in crds
    )
    return {f"templates/crd-{number}.yaml": text for number, text in enumerate(texts)}


def _fill(cluster, crds, count):
    objects = _load(RELEASES / name / "objects.yaml" for name in reversed(_PRODUCTS))
    for namespace in {obj["metadata"].get("namespace", "default") for obj in objects}:
        cluster.namespace(namespace)
    for kind in (Kind(cluster, crd) for crd in crds):
        served = {
            f"{kind.group}/{item['name']}" for item in kind.manifest["spec"]["versions"] if item["served"]
        }
        own = [obj for obj in objects if obj["kind"] == kind.kind and obj["apiVersion"] in served][:count]
        kind.apply_bodies(own)
        count -= len(own)
    return count


def _seconds(plane, call, runs):
    def once():
        await_idle(plane.apiserver)
        began = time.monotonic()
        assert call().code in (0, 1)
        return time.monotonic() - began

    return round(statistics.median(once() for _ in range(runs)), 1)


def helm_command(scale):
    if not RELEASES.is_dir():
        return
    before, wanted, runs = _crds(later=False), round(300 * scale), max(1, round(_RUNS * scale))
    for major in (3, 4):
        with control_plane(controllers=False) as plane:
            cluster = Cluster(plane)
            shop = Shop(cluster, plane.folder, major)
            shop.helm("install", shop.name, shop.write(_templates(before)))
            await_established(plane)
            objects = wanted - _fill(cluster, before, wanted)
            shop.write(_templates(_crds(later=True)))
            command = ("check", "--", "helm", *shop.upgrade)
            # One of these CRDs unserves a version, so by default the check listens for its callers.
            deaf = _seconds(plane, functools.partial(shop.restow, "check", shop.upgrade), runs)
            alone = _seconds(plane, functools.partial(shop.helm, *shop.upgrade, "--dry-run=server"), runs)
            judged = _seconds(plane, functools.partial(run_restow, *command, env=shop.environment), runs)
            figures = {"helm_seconds": alone, "seconds": judged, "more_seconds": round(judged - alone, 1)}
            figures["more_seconds_without_traffic"] = round(deaf - alone, 1)
            yield f"Helm {major}", {"crds": len(before), "objects": objects} | figures
