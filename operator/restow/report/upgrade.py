"""Reports on `restow upgrade`: the plan, or what became of each CRD."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from restow.check.not_applied import NotApplied
from restow.check.request import Request
from restow.model.facts import Again, Command, Fact, Notice
from restow.model.reasons import Reason
from restow.model.values import Json
from restow.report.check import release_report
from restow.report.live import with_moves
from restow.report.migrate import migration_entry
from restow.report.phrases import listed, plural
from restow.report.repair import repair_entry
from restow.report.report import Entry, Report, Step
from restow.upgrade.planning import Action, CrdPlan, steps_of
from restow.upgrade.result import Migration, Upgrade, Work

_COUNTS = ("done", "blocked", "pruned", "blockedObjects", "findings")  # a migration's replace the check's
# A migration would say again what the check has said of these.
_FORESEEABLE = {
    Reason.VALUE_ADDED,
    Reason.ALLOWED_LOSS,
    Reason.DEFAULT_DROPPED,
    Reason.MISSING_REQUIRED,
    Reason.FAILS_VALIDATION,
}
HALFWAY = "Stopped halfway; run it again to finish"
CARRY_OUT = Step("To carry it out", Again(without=("--dry-run",)))
DOES = {
    Action.MIGRATE_FIRST: "Migrate off the versions that the release removes or no longer converts",
    Action.BRIDGE: "Add the release's storage version to the present CRDs, and migrate to it",
    Action.MOVE: "Move values by the rules",
    Action.MEND: "Mend what names a version that goes",
    Action.HAND_OVER_WEBHOOK: "Let the installer remove what others have set of the conversion webhook",
    Action.APPLY: "Apply the CRDs",
    Action.AWAIT_INSTALLER: "Stop, and let the installer apply the CRDs",
    Action.MIGRATE: "Settle once, then migrate to the new storage versions",
}


def upgrade_report(upgrade: Upgrade, request: Request, backup: Path | None = None) -> Report:
    checks = [plan.checked for plan in upgrade.plans]
    report = release_report(checks, request)
    entries = [_entry(upgrade, *pair) for pair in zip(upgrade.plans, report.entries, strict=True)]
    report = _concluded(replace(report, entries=entries, strict=request.strict), upgrade)
    done = [job.outcome for work in upgrade.work.values() for job in work.jobs]
    return with_moves(report, [*checks, *done], backup)


def _concluded(report: Report, upgrade: Upgrade) -> Report:
    """Adds the answer, the plan, and what to do next."""
    planned = steps_of(upgrade.plans, upgrade.order) if report.ok and not upgrade.began else {}
    plan = [_step(action, plans) for action, plans in planned.items()]
    notes, steps, brief = [], [], False
    if not (report.ok or upgrade.finished):
        state = HALFWAY if upgrade.began else "Blocked, and nothing was changed"
        brief = not (upgrade.began or report.strict)
    elif upgrade.order.dry_run:
        state = f"Safe, in {plural(len(plan), 'step')}" if plan else "There is nothing to do"
        notes = [
            f"{number}. {DOES[step['action']]}: {plurals(step['crds'])}. "
            f"It writes {step['writes']}. {step['undo']}"
            for number, step in enumerate(plan, 1)
        ]
        steps = [CARRY_OUT] if plan else []
    elif any(entry.verdict == "prepared" for entry in report.entries):
        state = "Ready for the installer"
        steps = [Step("Now let the installer apply the release, and then finish", Again())]
    else:
        state = "The cluster has the release"
        if upgrade.order.downgrade:  # an apply that changed nothing leaves no trace for the check Writers
            notes = ["Manifests that name a version of the later release must go back too."]
    headline, data = f"{state}. {report.answer}", {"dryRun": upgrade.order.dry_run, "plan": plan}
    report = replace(report, brief=brief, digest=report.ok, once=upgrade.began)
    return replace(report, headline=headline, notes=notes, steps=steps, data=data)


def _entry(upgrade: Upgrade, plan: CrdPlan, checked: Entry) -> Entry:
    """Adds to the check's entry for a CRD what the migrations and repairs have met."""
    work, verdict = upgrade.work[plan.name], upgrade.verdict(plan)
    jobs = [
        migration_entry(job.outcome, write=not job.rehearsed)
        if isinstance(job, Migration)
        else repair_entry(job)
        for job in work.jobs
    ]
    failed = [job for job in jobs if not job.ok]
    problems = _once([*checked.problems, *work.problems, *(item for job in failed for item in job.problems)])
    data = checked.data | {
        "verdict": verdict,
        "applied": work.applied,
        "jobs": [job.to_json() for job in jobs],
    }
    if checked.ok and (migrations := [job for job in jobs if job.data.get("from")]):
        data |= {key: migrations[-1].data[key] for key in _COUNTS}
    entry = replace(
        checked,
        verdict=verdict,
        ok=checked.ok and work.ok,
        problems=[*problems, *_dead_webhook(plan, problems)],
        findings=[*checked.findings, *(item for job in failed for item in job.findings)],
        warnings=_warnings(upgrade, plan, checked, jobs),
        steps=[],
        data=data,
    )
    if failed:
        return replace(entry, quiet=False, headline=failed[0].headline, notes=failed[0].notes)
    if not work.ok:
        headline = "it is applied, and its upgrade did not end" if work.applied else "it was not applied"
        return replace(entry, quiet=False, headline=headline, notes=[])
    if not (upgrade.began and checked.ok and plan.checked.release):
        return replace(entry, notes=[] if entry.ok else entry.notes, quiet=entry.ok)
    served = [] if upgrade.order.downgrade else plan.checked.release.served
    retiring = [
        step
        for job in jobs
        for step in job.steps
        if isinstance(step.command, Command) and step.command.arguments[-1] in served
    ]
    return replace(entry, headline=_what_was_done(plan, work, jobs), notes=[], quiet=not jobs, steps=retiring)


def _what_was_done(plan: CrdPlan, work: Work, jobs: list[Entry]) -> str:
    pruning = [job for job in jobs if job.data.get("pruned")]
    done = [(pruning or jobs)[-1].headline] if jobs else []
    if plan.differs and not work.applied:
        done.append("it has yet to be applied")
    return "; ".join(done) or "it has the release's definition" + ("" if work.applied else " already")


def _warnings(upgrade: Upgrade, plan: CrdPlan, checked: Entry, jobs: list[Entry]) -> list[Notice]:
    foreseen = [item for item in checked.warnings if not plan.prevents(item, upgrade.order)]
    told = {item.reason for item in foreseen} & _FORESEEABLE if plan.migrates_after else set()
    met = [item for job in jobs for item in job.warnings if job is not jobs[-1] or item.reason not in told]
    return _once([*foreseen, *met])


def _dead_webhook(plan: CrdPlan, problems: Sequence[Notice]) -> list[Notice]:
    change, down = plan.checked.upgrade, any(item.reason == Reason.WEBHOOK_UNAVAILABLE for item in problems)
    if down and change and change.converted_to:
        versions = tuple(name for name in change.stored if name != change.converted_to)
        return [Notice(Reason.WEBHOOK_UNAVAILABLE, Fact("upgrade.dead-webhook", versions=versions))]
    return []


def _once(notices: list[Notice]) -> list[Notice]:
    return [notice for index, notice in enumerate(notices) if notice not in notices[:index]]


def _step(action: Action, plans: Sequence[CrdPlan]) -> Json:
    """Returns a step of the plan as JSON has it."""
    undo, cost = "No value changes, so there is nothing to undo.", ""  # an undo does not bring `cost` back
    match action:
        case Action.MEND:
            writes = "only managedFields and owner references"
            if any(plan.mending and plan.mending.helm for plan in plans):
                writes += ", and a new revision of Helm's records"
        case Action.HAND_OVER_WEBHOOK:
            writes = "only the CRDs' managedFields"
        case Action.MOVE:
            moved = plural(sum(plan.checked.moves.objects for plan in plans if plan.checked.moves), "object")
            writes = f"the CRDs, which get a place for both shapes, and new values in {moved}"
            undo = "Each is saved first. Undo it with restow restore, or with --downgrade and the same rules."
        case Action.APPLY | Action.AWAIT_INSTALLER:
            writes = f"{plural(len(plans), 'CRD')} and deletes none" if action is Action.APPLY else "nothing"
            undo = "Undo it by applying the earlier release."
            if one_way := [plan.name for plan in plans if not plan.checked.reversible]:
                cost = f" For {plurals(one_way)}, that takes restow upgrade --downgrade."
        case _:
            objects = plural(sum(plan.checked.tally.total for plan in plans), "object")
            writes = f"{objects} and status.storedVersions"
            undo = "Undo it with restow migrate --to, while the CRD lists the old version."
            if any(item.reason == Reason.ALLOWED_LOSS for plan in plans for item in plan.checked.warnings):
                cost = " The values that you gave up come back only from a backup."
    crds = [plan.name for plan in plans]
    return {"action": action, "crds": crds, "writes": writes, "reversible": not cost, "undo": undo + cost}


def plurals(crds: Sequence[str]) -> str:
    return listed(name.partition(".")[0] for name in crds)


def beside_files(report: Report, files: NotApplied) -> Report:
    """Adds to another command's report a warning for each CRD that is not as the files have it."""
    differs = Notice(Reason.CLUSTER_DIFFERS, Fact("upgrade.cluster-differs"))
    entries = [
        replace(entry, warnings=[*entry.warnings, differs], quiet=False)
        if entry.name in files.differing
        else entry
        for entry in report.entries
    ]
    lacks = Notice(Reason.CLUSTER_DIFFERS, Fact("upgrade.cluster-lacks", names=files.missing))
    return replace(
        report, entries=entries, warnings=[*report.warnings, lacks] if files.missing else report.warnings
    )
