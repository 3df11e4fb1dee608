"""The alert rules under the real promtool, and Argo CD's health rule under Lua."""

import re
import subprocess

import pytest
import yaml

from e2e.support.corpus import ROOT
from e2e.support.operator import fetch
from e2e.support.schemas import PLAIN, WITH_LEGACY
from e2e.support.waiting import eventually
from restow.sandbox.binaries import install
from restow.sandbox.installation import EXAMPLES, MANIFESTS

MONITORING = MANIFESTS / "monitoring"


def test_the_metrics_that_alerts_dashboard_and_manual_name_are_those_served(operated):
    lossy, plain = operated.kind({"v1alpha1": WITH_LEGACY, "v1": PLAIN}), operated.kind()
    lossy.seed("v1alpha1", {"old": {"legacy": "x"}})
    for kind in (lossy, plain):
        kind.flip("v1")
    pod = operated.operator()

    def named_in(text):
        return set(re.findall(r"\brestow_(?!webhook)[a-z_]+", text))

    documented = named_in((ROOT / "docs" / "monitoring.md").read_text())
    eventually(lambda: named_in(fetch(pod.metrics_url).text) == documented)
    for file in ("alerts.yaml", "dashboard.json"):
        assert set() < named_in((MONITORING / file).read_text()) <= documented


LEADER = {"restow_leader": "1x120"}
MIGRATING = LEADER | {'restow_migration_phase{phase="Migrating"}': "1x120"}


@pytest.mark.parametrize(
    ("series", "firing"),
    [
        (MIGRATING | {"restow_migration_done_objects": "0+10x120"}, None),
        (MIGRATING | {"restow_migration_done_objects": "5x120"}, "RestowMigrationStuck"),
        (
            MIGRATING
            | {
                "restow_migration_done_objects": "0x120",
                'restow_migration_blocked_objects{reason="Rejected"}': "0+1x120",
            },
            None,
        ),
        (LEADER | {'restow_migration_blocked_objects{reason="DataLoss"}': "3x120"}, "RestowDataAtRisk"),
        (LEADER | {'restow_migration_phase{phase="Blocked"}': "1x120"}, "RestowMigrationBlocked"),
        (LEADER | {"restow_migration_seconds_to_retirement": "9000-60x120"}, "RestowRetirementSoon"),
        ({"restow_leader": "0x120"}, "RestowHasNoLeader"),
    ],
)
def test_each_alert_fires_in_its_own_situation(tmp_path, series, firing):
    rules = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["spec"]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules))
    expected = [{"labels": f'{{alertname="{firing}"}}', "value": 1}] if firing else []
    query = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "1h"}
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [query | {"exp_samples": expected}],
    }
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": ["rules.yaml"], "tests": [test]}))
    promtool = install("prometheus", "prometheus") / "promtool"
    done = subprocess.run([promtool, "test", "rules", tmp_path / "test.yaml"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("status", "health"),
    [
        ("nil", "Progressing"),
        ('{observedGeneration=1, phase="Completed"}', "Progressing"),
        ('{observedGeneration=2, phase="Migrating"}', "Progressing"),
        ('{observedGeneration=2, phase="Pending", reason="Suspended"}', "Suspended"),
        ('{observedGeneration=2, phase="Waiting"}', "Healthy"),
        ('{observedGeneration=2, phase="Blocked"}', "Degraded"),
    ],
)
def test_argo_cds_health_rule_follows_the_phase(status, health):
    (rule,) = yaml.safe_load((EXAMPLES / "argocd-health.yaml").read_text())["data"].values()
    script = (
        f"obj = {{metadata = {{generation = 2}}, status = {status}}}\nprint((function() {rule} end)().status)"
    )
    done = subprocess.run([install("lua", "lua") / "lua", "-"], input=script, capture_output=True, text=True)
    assert done.stdout.strip() == health, done.stderr
