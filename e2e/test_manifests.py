"""What the API server makes of the manifests: validation, defaults, descriptions and priority."""

import random

import pytest
import yaml

from e2e.support.cluster import Cluster
from e2e.support.operator import MIGRATIONS
from e2e.support.waiting import eventually
from restow.model.durations import parse_duration
from restow.model.facts import BadInput
from restow.model.migration.maintenance import parse_maintenance
from restow.model.paths import parse_path
from restow.sandbox.installation import EXAMPLES, MANIFESTS, account_token

CRD = "widgets.example.com"


@pytest.mark.parametrize(
    "spec",
    [
        {},
        {"crd": "Widgets"},
        {"crd": CRD, "storageVersion": "V1/"},
        {"crd": CRD, "retire": ["v1alpha1", "v1alpha1"]},
        {"crd": CRD, "rollbackWindow": "two weeks"},
        {"crd": CRD, "rollbackWindow": "-1h"},
        {"crd": CRD, "allowLoss": ["spec..x"]},
        {"crd": CRD, "allowLoss": [""]},
        {"crd": CRD, "skipChecks": ["Everything"]},
        {"crd": CRD, "maxRate": 0},
        {"crd": CRD, "upTo": "check"},
        {"crd": CRD, "pace": "fast"},
        {"crd": CRD, "maintenance": {"schedule": "0 1 * * 6"}},
        {"crd": CRD, "retires": ["v1alpha1"]},
    ],
    ids=str,
)
def test_a_malformed_migration_is_refused(operated, spec):
    assert operated.try_migration(**spec).status_code in (400, 422)


def test_a_migration_gets_its_defaults_and_keeps_its_crd(operated):
    migration = operated.migration(CRD)
    assert migration.get()["spec"] == {"crd": CRD, "rollbackWindow": "14d", "suspend": False}
    assert migration.status == {"observedGeneration": -1, "phase": "Pending"}
    with pytest.raises(AssertionError, match="cannot be changed"):
        migration.edit(crd="gadgets.example.com")
    operated.kubectl("apply", "--dry-run=server", "-f", EXAMPLES / "migration.yaml")


@pytest.mark.parametrize(
    ("field", "parse", "pieces"),
    [
        (
            "rollbackWindow",
            parse_duration,
            ["0", "14", "1.5", "1234567", ".", "d", "h", "m", "s", "ms", "µs"],
        ),
        (
            "allowLoss",
            parse_path,
            ["spec", ".", ".a", "*", "[*]", "[0]", '["a.b"]', '["\\n"]', "[", '"', " "],
        ),
    ],
)
def test_the_api_server_accepts_just_what_the_operator_can_read(operated, field, parse, pieces):
    dice, verdicts = random.Random(1), set()
    for text in {"".join(dice.choices(pieces, k=dice.randint(1, 4))) for _ in range(200)}:
        try:
            parse(text)
        except BadInput:
            readable = False
        else:
            readable = True
        value = [text] if field == "allowLoss" else text
        assert operated.try_migration(crd=CRD, **{field: value}).ok == readable, text
        verdicts.add(readable)
    assert verdicts == {True, False}


def test_a_maintenance_window_that_the_operator_cannot_use_is_refused_when_it_is_given(operated):
    def accepted(**changes):
        maintenance = {"schedule": "0 1 * * 6", "duration": "4h"} | changes
        response = operated.try_migration(crd=CRD, maintenance=maintenance)
        assert response.status_code in (201, 422), response.text
        if response.ok:
            parse_maintenance(maintenance).window(1.8e9)
        return response.ok

    good = ["*/15 22-23,0-4 * * mon-fri", "0 1 * * 6#1", "0 3 L * *", "0 0 1 JAN,jul *", "0 0 29 2 *"]
    bad = [
        "",
        "@weekly",
        "0 1 * *",
        "60 1 * * 6",
        "0 22-4 * * *",
        "0 1 * * SAT-SUN",
        "0 0 30 2 *",
        "0 0 * * SAM",
    ]
    assert [text for text in good + bad if accepted(schedule=text)] == good
    zones = ["Europe/Berlin", "UTC", "Etc/GMT+5", "Europe/Berlim", "Local", "+02:00", "", "../etc"]
    assert [zone for zone in zones if accepted(timeZone=zone)] == zones[:3]
    lengths = ["1d12h", "10s", "90m", "0", "", "9s", "0h", "four hours"]
    assert [length for length in lengths if accepted(duration=length)] == lengths[:3]

    dice = random.Random(2)
    pieces = ["*"] * 24 + ["0", "2", "7", "31", "1-5", "5-1", "*/0", "2/3", "4,6", "1,", "L", "FEB", "SAT"]
    assert {accepted(schedule=" ".join(dice.choices(pieces, k=5))) for _ in range(150)} == {True, False}


def test_kubectl_explains_every_field(operated):
    def undescribed(schema, path):
        for name, child in schema.get("items", schema).get("properties", {}).items():
            yield from [] if child.get("description") else [f"{path}.{name}"]
            yield from undescribed(child, f"{path}.{name}")

    (version,) = yaml.safe_load((MANIFESTS / "base" / "crd.yaml").read_text())["spec"]["versions"]
    assert list(undescribed(version["schema"]["openAPIV3Schema"], "")) == []
    assert "any list item" in operated.kubectl("explain", "migration.spec.allowLoss")


def test_the_pod_meets_the_restricted_standard_that_its_namespace_enforces(operated):
    template = operated.get("/apis/apps/v1/namespaces/restow-system/deployments/restow")["spec"]["template"]
    pods, pod = "/api/v1/namespaces/restow-system/pods", template | {"metadata": {"name": "restow"}}
    assert operated.request("POST", pods, pod, dryRun="All").ok
    assert pod["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"]
    del pod["spec"]["securityContext"]
    assert operated.request("POST", pods, pod, dryRun="All").status_code == 403


def test_the_operators_requests_have_their_own_priority_level(operated):
    plane = operated.plane
    account = Cluster(plane, plane.write_kubeconfig("account", {"token": account_token(plane)}))
    operated.defer(account.clean_up)
    level = operated.get("/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations/restow")

    def level_of(path):
        return account.request("GET", path).headers["X-Kubernetes-PF-PriorityLevel-UID"]

    eventually(lambda: level_of(MIGRATIONS) == level["metadata"]["uid"])
    assert (
        level_of("/apis/coordination.k8s.io/v1/namespaces/restow-system/leases") != level["metadata"]["uid"]
    )
