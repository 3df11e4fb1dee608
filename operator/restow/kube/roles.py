"""Builds a role that names each resource, for clusters that allow no wildcard."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from restow.model.facts import BadInput, Fact
from restow.model.resources import CRDS, LEASES, MIGRATIONS, Resource
from restow.model.values import Json

_RBAC = "rbac.authorization.k8s.io"
_ADMISSION = "admissionregistration.k8s.io"
_READ = ("get", "list", "watch")
_LABEL = "[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"


def _rule(group: str, resources: list[str], *verbs: str) -> Json:
    return {"apiGroups": [group], "resources": resources, "verbs": list(verbs)}


def _plural_and_group(name: str) -> tuple[str, str]:
    if not re.fullmatch(rf"{_LABEL}(\.{_LABEL}){{2,}}", name):
        raise BadInput(Fact("kube.no-crd-name", name=name))
    plural, _, group = name.partition(".")
    return plural, group


def _by_group(resources: Iterable[tuple[str, str]], *verbs: str) -> list[Json]:
    plurals = defaultdict(list)
    for plural, group in resources:
        plurals[group].append(plural)
    return [_rule(group, sorted(names), *verbs) for group, names in sorted(plurals.items())]


def migration_rules(crds: Collection[str]) -> list[Json]:
    rules = []
    for plural, group in map(_plural_and_group, crds):
        rules += [_rule(group, [plural], *_READ, "patch"), _rule(group, [f"{plural}/status"], "patch")]
    return [
        *rules,
        _rule(CRDS.group, [CRDS.plural], *_READ, "patch") | {"resourceNames": list(crds)},
        _rule(CRDS.group, [f"{CRDS.plural}/status"], "patch") | {"resourceNames": list(crds)},
        _rule(_ADMISSION, ["mutatingwebhookconfigurations", "mutatingadmissionpolicies"], "list"),
        _rule("storagemigration.k8s.io", ["storageversionmigrations"], "list"),
    ]


def read_only_rules(crds: Collection[str]) -> list[Json]:
    """Allows what `status` and `check` read, but for dry runs, which write, and Helm's Secrets."""
    admission = ("admissionpolicies", "admissionpolicybindings", "webhookconfigurations")
    return [
        *_by_group(map(_plural_and_group, crds), *_READ),
        _rule(CRDS.group, [CRDS.plural], *_READ),
        _rule(MIGRATIONS.group, [MIGRATIONS.plural], "list"),
        _rule(_ADMISSION, [way + kind for way in ("mutating", "validating") for kind in admission], "list"),
        _rule("autoscaling", ["horizontalpodautoscalers"], "list"),
        _rule("autoscaling.k8s.io", ["verticalpodautoscalers"], "list"),
        _rule("keda.sh", ["scaledobjects"], "list"),
        _rule("storagemigration.k8s.io", ["storageversionmigrations"], "list"),
        _rule("", ["services"], "get"),
        _rule("discovery.k8s.io", ["endpointslices"], "list"),
        *_traffic_rules(),
    ]


def check_rules(collectable: Iterable[Resource]) -> list[Json]:
    """Allows what the retirement checks read."""
    lists = _by_group(((resource.plural, resource.group) for resource in collectable), "list")
    return [*lists, _rule("", ["configmaps", "secrets"], "get"), *_traffic_rules()]


def _traffic_rules() -> list[Json]:
    metrics = {"nonResourceURLs": ["/metrics"], "verbs": ["get"]}
    return [_rule(LEASES.group, [LEASES.plural], "get", "list"), metrics]


def role_name(crds: Collection[str], stem: str = "restow") -> str:
    """Gives each set of CRDs its own name, so that applying one role never takes another's rights away."""
    if not crds:
        return stem
    first, *others = sorted(crds)
    digest = hashlib.sha256(",".join(others).encode()).hexdigest()[:8]
    return f"{stem}:{first}" + (f":{digest}" if others else "")


def bound_role(name: str, rules: list[Json], *, namespace: str, account: str) -> list[Json]:
    def head(kind: str) -> Json:
        return {"apiVersion": f"{_RBAC}/v1", "kind": kind, "metadata": {"name": name}}

    binding = {
        "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
    }
    return [head("ClusterRole") | {"rules": rules}, head("ClusterRoleBinding") | binding]
