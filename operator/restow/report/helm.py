"""The reports of `check -- helm` and `upgrade -- helm`."""

from collections.abc import Sequence
from dataclasses import replace

from restow.check.checked_crd import CheckedCrd
from restow.check.request import Request
from restow.helm.upgrading import HelmUpgrade
from restow.model.facts import Again
from restow.report.check import release_report
from restow.report.phrases import listed
from restow.report.report import Report, Step
from restow.report.upgrade import upgrade_report
from restow.upgrade.planning import Action, steps_of

_NO_CRD = "The command applies and deletes no CRD."
_PREPARATIONS = {
    Action.MIGRATE_FIRST: "Migrate off the versions that the chart removes or no longer converts",
    Action.BRIDGE: "Add the chart's storage version to the present CRDs, and migrate to it",
    Action.MEND: "Mend what names a version that goes",
    Action.HAND_OVER_WEBHOOK: "Let Helm remove what others have set of the conversion webhook",
}


def command_report(results: Sequence[CheckedCrd], request: Request) -> Report:
    return replace(release_report(results, request), headline="" if results else _NO_CRD)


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
        state = "Stopped halfway; run it again to finish"
    elif report.ok:
        state = "Safe"
        again = Step("To carry it out", Again(without=("--dry-run",)))
        report = replace(report, notes=_plan(upgrade), steps=[again])
    else:
        state = "Blocked, and Helm was not run"
    return replace(report, headline=f"{state}. {report.answer if report.entries else ''}".strip())


def _plan(upgrade: HelmUpgrade) -> list[str]:
    def step(does: str, names: Sequence[str]) -> list[str]:
        return [f"{does}: {listed(name.partition('.')[0] for name in names)}."] if names else []

    planned = steps_of(upgrade.crds.plans, upgrade.crds.order)
    crds = {action: [plan.name for plan in planned.get(action, ())] for action in Action}
    steps = [
        *(line for action, does in _PREPARATIONS.items() for line in step(does, crds[action])),
        *step("Apply ahead of Helm", upgrade.first),
        "Run Helm.",
        *step("Settle once, then migrate to the new storage versions", crds[Action.MIGRATE]),
    ]
    return [f"{number}. {text}" for number, text in enumerate(steps, 1)]
