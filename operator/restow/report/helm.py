"""Reports on `check -- helm` and `upgrade -- helm`."""

from collections.abc import Sequence
from dataclasses import replace

from restow.check.checked_crd import CheckedCrd
from restow.check.request import Request
from restow.helm.upgrading import HelmUpgrade
from restow.report.check import check_report
from restow.report.report import Report
from restow.report.upgrade import CARRY_OUT, DOES, HALFWAY, plurals, upgrade_report
from restow.upgrade.planning import Action, steps_of

_NO_CRD = "The command applies and deletes no CRD."


def command_report(results: Sequence[CheckedCrd], request: Request) -> Report:
    return replace(check_report(results, request), headline="" if results else _NO_CRD)


def helm_upgrade_report(upgrade: HelmUpgrade, request: Request) -> Report:
    report = upgrade_report(upgrade.crds, request)
    report = replace(report, problems=upgrade.problems, headline="", notes=[], steps=[])
    report = replace(report, data=report.data | {"appliedFirst": upgrade.first, "helmStatus": upgrade.status})
    if upgrade.crds.finished:
        state = "Helm has run, and the cluster has the release"
    elif upgrade.status:
        state = "Helm has failed"
    elif upgrade.status == 0:
        state = "Helm has run, and the migration has not ended"
    elif upgrade.crds.began:
        state = HALFWAY
    elif report.ok:
        state = "Safe"
        report = replace(report, notes=_plan(upgrade), steps=[CARRY_OUT])
    else:
        state = "Blocked, and Helm was not run"
    return replace(report, headline=f"{state}. {report.answer if report.entries else ''}".strip())


def _plan(upgrade: HelmUpgrade) -> list[str]:
    planned = steps_of(upgrade.crds.plans, upgrade.crds.order)
    steps = []
    for action in Action:
        if action is Action.AWAIT_INSTALLER:
            steps += [f"Apply ahead of Helm: {plurals(upgrade.first)}."] if upgrade.first else []
            steps.append("Run Helm.")
        elif action in planned:
            steps.append(f"{DOES[action]}: {plurals([plan.name for plan in planned[action]])}.")
    return [f"{number}. {text}" for number, text in enumerate(steps, 1)]
