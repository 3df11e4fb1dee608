"""Turns the outcome of a pass into the entry of a report, or into JSON."""

from restow.model.outcome import Outcome
from restow.model.values import Json, object_name
from restow.report.advice import Advice
from restow.report.report import Entry
from restow.report.wording import notice_json

_MOST_PRINTED = 10


def outcome_json(outcome: Outcome) -> Json:
    """It is plain JSON, fit for a Migration's status."""
    advice, tally = Advice(outcome), outcome.tally
    return {
        "name": outcome.name,
        "from": list(outcome.sources),
        "to": outcome.target,
        "verdict": outcome.verdict,
        "total": tally.total,
        "done": tally.done,
        "blocked": tally.blocked,
        "pruned": outcome.pruned,
        "blockedObjects": [*map(advice.blocked_object, tally.named_in_order)],
        "findings": advice.findings(),
        "problems": [*map(notice_json, outcome.problems)],
        "warnings": [*map(notice_json, outcome.own_warnings + tally.warnings(outcome.target))],
        "writers": sorted(tally.writers),
    }


def outcome_entry(outcome: Outcome, headline: str) -> Entry:
    """A command builds on it with `dataclasses.replace`."""
    advice, tally, notes = Advice(outcome), outcome.tally, []
    if names := sorted(object_name(item.namespace, item.name) for item in tally.named)[:_MOST_PRINTED]:
        more = tally.blocked - len(names)
        notes = [f"Blocked: {', '.join(names)}" + (f" and {more:,} more (see -o json)" if more else "")]
    data, blockers = outcome_json(outcome), [notice for _, notice in advice.blockers()]
    for finding, notice in zip(data["findings"], blockers, strict=True):
        finding["command"] = notice.remedies[0]  # which the report spells with its cluster's flags
    return Entry(
        name=outcome.name,
        verdict=outcome.verdict,
        ok=outcome.ok,
        headline=headline,
        problems=outcome.problems,
        findings=blockers,
        warnings=outcome.own_warnings + tally.warnings(outcome.target),
        notes=notes,
        data=data,
    )
