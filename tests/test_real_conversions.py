"""Rules give what five projects' own conversion code gives. Each rule file names that code."""

import copy

import pytest

from restow.authoring.roundtrip.generating import Generator
from restow.model.paths import parse_path
from restow.model.schema.tree import ANYTHING, as_stored, mistyped
from restow.model.schema.validation import violations
from restow.rules.kept.record import kept_paths
from tests.conversions import losses, read, store, visible
from tests.support.real_conversions import COLLECTOR, CRON_JOB, KUEUE, MACHINE, NODE_POOL, real

CONFIG_TEXT = "exporters:\n  debug: null\nreceivers:\n  otlp: {}\nservice:\n  pipelines: {}\n"
CONFIG = {"exporters": {"debug": None}, "receivers": {"otlp": {}}, "service": {"pipelines": {}}}
REFERENCE = {"kind": "Thing", "name": "a"}
NODE = "spec.template.spec"
KUBELET = 'metadata.annotations["compatibility.karpenter.sh/v1beta1-kubelet-conversion"]'
CONDITION = {"type": "Ready", "status": "True", "lastTransitionTime": "2025-01-01T00:00:00Z"}
FULL_CONDITION = CONDITION | {"reason": "Up", "message": ""}
POD = {"spec.jobTemplate.spec.template.spec.containers": [{"name": "a"}]}

# What every object needs, in the listed version and in the hub.
LEAST = {
    KUEUE: ({}, {}),
    MACHINE: tuple(
        {"spec.clusterName": "c", "spec.bootstrap": {}, "spec.infrastructureRef": REFERENCE | own}
        for own in ({"apiVersion": "infra.io/v1beta1"}, {"apiGroup": "infra.io"})
    ),
    COLLECTOR: ({"spec.config": CONFIG_TEXT}, {"spec.config": CONFIG}),
    NODE_POOL: tuple(
        {f"{NODE}.requirements": [], f"{NODE}.nodeClassRef": REFERENCE | own}
        for own in ({}, {"group": "karpenter.k8s.aws"})
    ),
    CRON_JOB: (POD | {"spec.schedule": {}}, POD | {"spec.schedule": "* * * * *"}),
}


def moved(name, old, new, value):
    return name, {old: value}, {new: value}, None


def timeout(name):
    old, new = f"spec.node{name}Timeout", f"spec.deletion.node{name}TimeoutSeconds"
    return MACHINE, {old: "1h5m"}, {new: 3900}, {old: "1h5m0s"}


def replicas(name):
    return COLLECTOR, {f"spec.{name}": 3}, *[{f"spec.autoscaler.{name}": 3}] * 2


def fungibility(name, word):
    path = f"spec.flavorFungibility.{name}"
    return KUEUE, {path: word}, *[{path: "MayStopSearch"}] * 2


def selector(name):
    path = f"spec.targetAllocator.prometheusCR.{name}MonitorSelector"
    return moved(COLLECTOR, path, f"{path}.matchLabels", {"app": "web"})


def metrics(parent):
    return moved(
        COLLECTOR, *[f"{parent}.observability.metrics.{d}isablePrometheusAnnotations" for d in "Dd"], True
    )


# The fields before, what they become, and what an object written in the hub becomes, if not the first.
CHANGES = [
    moved(KUEUE, "spec.cohort", "spec.cohortName", "team"),
    fungibility("whenCanBorrow", "Borrow"),
    fungibility("whenCanPreempt", "Preempt"),
    (
        KUEUE,
        {"spec.admissionChecks": ["a", "b"]},
        *[{"spec.admissionChecksStrategy.admissionChecks": [{"name": "a"}, {"name": "b"}]}] * 2,
    ),
    *map(timeout, ("Drain", "VolumeDetach", "Deletion")),
    (
        MACHINE,
        {"spec.infrastructureRef.apiVersion": "aws.io/v1beta1"},
        {"spec.infrastructureRef.apiGroup": "aws.io"},
        None,
    ),
    (
        MACHINE,
        {"spec.bootstrap.configRef": REFERENCE | {"apiVersion": "boot.io/v1beta1"}},
        {"spec.bootstrap.configRef": REFERENCE | {"apiGroup": "boot.io"}},
        None,
    ),
    moved(MACHINE, "status.bootstrapReady", "status.initialization.bootstrapDataSecretCreated", True),
    moved(MACHINE, "status.infrastructureReady", "status.initialization.infrastructureProvisioned", True),
    moved(MACHINE, "status.failureReason", "status.deprecated.v1beta1.failureReason", "CreateError"),
    moved(MACHINE, "status.failureMessage", "status.deprecated.v1beta1.failureMessage", "no room"),
    moved(MACHINE, "status.conditions", "status.deprecated.v1beta1.conditions", [CONDITION]),
    moved(MACHINE, "status.v1beta2.conditions", "status.conditions", [FULL_CONDITION]),
    (
        COLLECTOR,
        {"spec.config": "# ours\nreceivers: {otlp: {}}\nexporters:\n  debug:\nservice: {pipelines: {}}\n"},
        {"spec.config": CONFIG},
        {"spec.config": CONFIG_TEXT},
    ),
    *map(replicas, ("minReplicas", "maxReplicas")),
    moved(COLLECTOR, "spec.updateStrategy", "spec.daemonSetUpdateStrategy", {"type": "OnDelete"}),
    *map(metrics, ("spec", "spec.targetAllocator")),
    *map(selector, ("pod", "service")),
    (
        NODE_POOL,
        {"spec.disruption.expireAfter": "24h"},
        {f"{NODE}.expireAfter": "24h", "spec.disruption.consolidateAfter": "0s"},  # by the default policy
        None,
    ),
    (
        NODE_POOL,
        {"spec.disruption": {"consolidationPolicy": "WhenUnderutilized"}},
        {"spec.disruption": {"consolidationPolicy": "WhenEmptyOrUnderutilized", "consolidateAfter": "0s"}},
        None,
    ),
    moved(
        NODE_POOL, *["spec.disruption"] * 2, {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "5m"}
    ),
    (
        NODE_POOL,
        {f"{NODE}.nodeClassRef.apiVersion": "karpenter.azure.com/v1alpha2"},
        {f"{NODE}.nodeClassRef.group": "karpenter.azure.com"},
        {},
    ),
    (
        NODE_POOL,
        {f"{NODE}.nodeClassRef": {"name": "a"}},
        *[{f"{NODE}.nodeClassRef.kind": "EC2NodeClass"}] * 2,
    ),
    (NODE_POOL, {f"{NODE}.kubelet": {"maxPods": 20}}, {KUBELET: '{"maxPods":20}'}, None),
    (CRON_JOB, {"spec.schedule": {"minute": "*/5", "month": "2"}}, {"spec.schedule": "*/5 * * 2 *"}, None),
]


def object_of(crd, version, fields):
    obj = {"apiVersion": crd.api_version(version), "kind": crd.kind, "metadata": {"name": "a"}}
    for path, value in fields.items():
        *parents, key = parse_path(path)
        parent = obj
        for step in parents:
            parent = parent.setdefault(step, {})
        parent[key] = copy.deepcopy(value)
    return obj


@pytest.mark.parametrize(
    ("name", "old", "new", "back"), CHANGES, ids=[f"{name}:{next(iter(old))}" for name, old, *_ in CHANGES]
)
def test_a_field_becomes_what_the_project_makes_of_it(name, old, new, back):
    conversion = real(name)
    crd, hub, (listed,) = conversion.crd, conversion.rules.hub, conversion.rules.versions
    before, returned = (
        object_of(crd, listed, LEAST[name][0] | own) for own in (old, old if back is None else back)
    )
    after = object_of(crd, hub, LEAST[name][1] | new)

    converted = read(conversion, before, hub)

    assert visible(converted) == visible(after)
    assert not kept_paths(converted, listed)
    assert not mistyped(converted, crd.schema(hub))
    assert not list(violations(as_stored(converted, crd.schema(hub)), ANYTHING, crd.schema(hub)))
    assert visible(read(conversion, converted, listed)) == visible(before)
    assert visible(read(conversion, after, listed)) == visible(returned)


def test_every_change_of_the_five_is_there():
    counts = {name: sum(change[0] == name for change in CHANGES) for name in LEAST}

    assert counts == {KUEUE: 4, MACHINE: 11, COLLECTOR: 8, NODE_POOL: 6, CRON_JOB: 1}


@pytest.mark.parametrize("name", LEAST)
def test_generated_objects_lose_nothing(name):
    conversion = real(name)
    versions = [conversion.rules.hub, *conversion.rules.versions]
    for source, via in (versions, versions[::-1]):
        for obj in Generator(conversion.crd, source, 0).objects(10):
            assert not losses(obj, read(conversion, store(conversion, obj, via), source))
