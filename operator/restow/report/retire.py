"""This is the report of `restow retire`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from restow.model.checks import Check
from restow.model.facts import Fact, Notice
from restow.model.reasons import Reason
from restow.model.values import Json
from restow.report.outcome import outcome_entry
from restow.report.report import Entry, Report
from restow.report.wording import words
from restow.retire.retirement import Retirement, State

_STATES = {
    State.UNKNOWN: "was not changed",
    State.SERVED: "is served",
    State.UNSERVED: "is not served",
    State.REMOVED: "is not in the CRD",
}


def retire_report(by_crd: Mapping[str, Sequence[Retirement]], version: str | None, *, alone: bool) -> Report:
    """`alone` says that the user named exactly one CRD."""
    several = sum(map(len, by_crd.values())) > 1
    entries = []
    for name, retirements in by_crd.items():
        entries += [_entry(item, brief=several) for item in retirements]
        if not retirements:
            entries.append(_nothing(name, version, asked=alone))
    noun = "version" if len(entries) > len(by_crd) else "CRD"
    return Report(entries=entries, noun=noun, headline="" if entries else "Nothing to retire.")


def check_json(check: Check) -> Json:
    return {
        "name": check.name,
        "result": check.result,
        "message": words(check.fact),
        "responsible": [*map(words, check.responsible)],
        "commands": list(check.remedies),
    }


def _entry(item: Retirement, *, brief: bool) -> Entry:
    """Among several, the checks that passed are left to the JSON."""
    entry = outcome_entry(item.outcome, f"{item.version or 'it'} {_STATES[item.state]}")
    done = "retired" if item.state is State.UNSERVED else item.state.value
    others = [] if brief else [check for check in item.checks if not check.holds]
    data = {"version": item.version, "state": item.state, "checks": [*map(check_json, item.checks)]}
    return replace(
        entry,
        verdict=done if item.ok else "blocked",
        ok=item.ok,
        findings=[*(_hold(check) for check in item.checks if check.holds), *entry.findings],
        notes=[
            *(f"{check.name}: {check.result}. {words(check.fact)}".rstrip() for check in others),
            *entry.notes,
        ],
        data=data | {key: entry.data[key] for key in ("blockedObjects", "findings")},
    )


def _hold(check: Check) -> Notice:
    if check.reason is Reason.MANAGED_ELSEWHERE and check.fact:
        return Notice(check.reason, check.fact)
    return Notice(check.reason, Fact("retire.held", name=check.name, why=check.fact), remedies=check.remedies)


def _nothing(name: str, version: str | None, *, asked: bool) -> Entry:
    """It is worth a warning only if that CRD alone was `asked` for."""
    headline = f"it does not list {version}" if version else "no version precedes its storage version"
    warnings = [Notice(Reason.NOTHING_TO_RETIRE, Fact("retire.name-the-version"))] if asked else []
    return Entry(name=name, verdict="current", ok=True, headline=headline, warnings=warnings, quiet=True)
