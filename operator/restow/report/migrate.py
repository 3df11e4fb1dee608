"""The reports of `restow migrate`, `restow check CRD` and `restow rewrite`."""

from collections.abc import Sequence
from dataclasses import replace

from restow.model.facts import Fact, Notice, restow
from restow.model.outcome import Outcome
from restow.model.reasons import Reason
from restow.model.versions import precedes
from restow.report.advice import Advice
from restow.report.outcome import outcome_entry
from restow.report.report import Entry, Report, Step
from restow.report.wording import fill
from restow.rewrite.rewriting import Rewrites

_MOST_APART = 3


def migration_report(outcomes: Sequence[Outcome], *, write: bool) -> Report:
    entries = [migration_entry(outcome, write=write) for outcome in outcomes]
    return Report(entries=entries, headline="" if entries else "Nothing to migrate.")


def migration_entry(outcome: Outcome, *, write: bool) -> Entry:
    held = "the storage flag stays where it is" if outcome.before_flip else "storedVersions is not pruned"
    if outcome.vouching:
        held = "storedVersions is still unproven"
    retiring = [
        Step("When you no longer need to roll back", restow("retire", outcome.name, version))
        for version in outcome.sources
        if outcome.pruned and not outcome.vouching and precedes(version, outcome.target)
    ]
    entry = outcome_entry(outcome, _headline(outcome) + (f"; {held}" if write and not outcome.ok else ""))
    return replace(
        _folded(entry, outcome), steps=retiring, quiet=outcome.verdict == "current" and not outcome.warnings
    )


def _folded(entry: Entry, outcome: Outcome) -> Entry:
    """Says once what would stand again for each of many paths. JSON keeps a finding for each."""
    tally, advice = outcome.tally, Advice(outcome)
    lost = [group for group in tally.groups.values() if group.reason == Reason.DATA_LOSS]
    if len(lost) > _MOST_APART and not any(group.cause for group in lost):
        objects = tally.blocked_by_reason[Reason.DATA_LOSS]
        whole = replace(lost[0], subject=fill("values at {:all}", tally.lost_paths), count=objects)
        notice = Notice(whole.reason, advice.fact(whole), remedies=(advice.remedy(whole),))
        entry = replace(
            entry, findings=[notice, *(item for item in entry.findings if item.reason != whole.reason)]
        )
    given_up = [group for _, group in sorted(tally.groups.items()) if group.reason == Reason.ALLOWED_LOSS]
    if len(given_up) > _MOST_APART:
        paths = [fill("{} (in {:#object})", group.subject, group.count) for group in given_up]
        apart = [group.warning(outcome.target) for group in given_up]
        notice = Notice(Reason.ALLOWED_LOSS, Fact("engine.many-given-up", paths=paths))
        entry = replace(entry, warnings=[notice, *(item for item in entry.warnings if item not in apart)])
    return entry


def _headline(outcome: Outcome) -> str:
    tally, target = outcome.tally, outcome.target
    objects, move = fill("{:#object}", tally.total), f"from {', '.join(outcome.sources)} to {target}"
    fault = f"cannot move {move}" if outcome.sources else f"cannot be written as {target} now stands"
    moved = f"written again, which proves that all are in {target}" if outcome.vouching else f"moved {move}"
    return {
        "current": f"storedVersions is [{target}], so there is nothing to migrate",
        "safe": f"{objects} can move {move}",
        "migrated": f"{objects} {moved}; storedVersions is [{target}]",
        "blocked": f"{tally.blocked:,} of {objects} {fault}" if tally.blocked else "the run stopped",
        "unproven": f"the move {move} could not be proven",
    }[outcome.verdict]


def rewrite_report(rewrites: Rewrites) -> Report:
    notes = ["Left out: Events, which expire by themselves."] if rewrites.of_all else []
    if rewrites.of_all and rewrites.elsewhere:
        notes.append(fill("Left out, as aggregated API servers store them: {:list}.", rewrites.elsewhere))
    return Report(
        entries=[*map(_rewrite_entry, rewrites.outcomes)],
        problems=rewrites.problems,
        notes=notes,
        noun="resource",
        key="resources",
        data={"leftOut": ["events", *rewrites.elsewhere] if rewrites.of_all else []},
    )


def _rewrite_entry(outcome: Outcome) -> Entry:
    if outcome.sources and not (outcome.vouching and outcome.ok):
        return migration_entry(outcome, write=True)
    tally = outcome.tally
    if outcome.ok:
        headline = fill("{:#object} written again", tally.total)
    elif outcome.problems:
        headline = fill("the run stopped after {:#object}", tally.done)
    else:
        headline = fill("{:,} of {:#object} could not be written", tally.blocked, tally.total)
    entry, verdict = outcome_entry(outcome, headline), "rewritten" if outcome.ok else outcome.verdict
    return replace(
        entry, verdict=verdict, quiet=outcome.ok and not tally.total, data=entry.data | {"verdict": verdict}
    )
