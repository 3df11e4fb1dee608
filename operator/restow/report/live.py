"""Adds what `--rules` does to the report of `check`, `migrate` or `upgrade`."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path as Folder

from restow.check.checked_crd import CheckedCrd
from restow.migrate.by_rules.summary import Move, Moved, Moves
from restow.model.facts import Again, Notice, Remedy, kubectl, repeated, restow
from restow.model.outcome import Outcome
from restow.model.paths import format_path
from restow.model.reasons import Reason
from restow.model.resources import kubectl_object, through_version
from restow.model.values import Json, object_name
from restow.report.phrases import plural
from restow.report.report import Entry, Report, Step
from restow.report.words.check import places
from restow.report.words.engine import particulars

_MOST_NAMED = 20


def with_moves(report: Report, outcomes: Iterable[Outcome], backup: Folder | None = None) -> Report:
    """Adds the rules' part to each entry. A CRD may have several outcomes, in the order of time."""
    entries, saved = {entry.name: entry for entry in report.entries}, False
    ruled = [item for item in outcomes if isinstance(item, Moved | CheckedCrd) and item.moves]
    for name in dict.fromkeys(item.name for item in ruled):
        own = [item for item in ruled if item.name == name]
        told = next((item for item in own if item.rewriting), own[-1])  # a deed outweighs a forecast
        assert told.moves
        saved |= told.rewriting and told.moves.objects > 0
        entry = _with_counts(entries[name], told.moves, written=told.rewriting)
        entries[name] = _with_objects_left(entry, next((item for item in own if item.tally.blocked), told))
    report = replace(report, entries=list(entries.values()))
    if not (saved and backup):
        return report
    why = "Each changed object was saved first. To bring them back"
    if any(item.pruned for item in ruled):
        why += ", after an upgrade --downgrade with these rules"
    undo = Step(why, restow("restore", str(backup)))
    return replace(report, steps=[*report.steps, undo], data=report.data | {"backup": str(backup)})


def before_the_release(report: Report, results: Iterable[CheckedCrd]) -> Report:
    """Adds the step without which the verdict of `check -f --rules` does not hold: the objects move first."""
    if not any(checked.moves and checked.moves.objects for checked in results):
        return report
    upgrading = Again(verb="upgrade", without=("--render",))

    def by_the_rules(problem: Notice) -> Notice:
        """Replaces the usual advice, which migrates without the rules."""
        migrates = problem.reason == Reason.STORED_VERSION_REMOVED and problem.remedies
        return replace(problem, remedies=(upgrading,)) if migrates else problem

    entries = [replace(x, problems=[*map(by_the_rules, x.problems)], steps=[]) for x in report.entries]
    step = Step("Applied by itself, the release would lose values. The objects must move first", upgrading)
    return replace(report, entries=entries, steps=[*report.steps, step] if report.ok else report.steps)


def _with_counts(entry: Entry, moves: Moves, *, written: bool) -> Entry:
    counts = sorted(moves.counts.items(), key=lambda item: (-item[1], _in_words(item[0])))
    data = {"to": moves.target, "objects": moves.objects, "written": written, "writers": moves.writers}
    data["changes"] = [_json(move, count) for move, count in counts]
    entry = replace(entry, data=entry.data | {"rules": data})
    if not moves.objects:
        return entry
    changed = f"{plural(moves.objects, 'object')} for {moves.target}"
    note = f"The rules {'changed' if written else 'would change'} {changed}"
    if dropped := {
        format_path(path) for move in moves.counts if move.action == "drop" for path in move.sources
    }:
        note += f", and {'dropped' if written else 'drop'} {places(dropped)}"
    details = [f"{count:>7,}  {_in_words(move)}" for move, count in counts]
    said = [item.fact for item in entry.warnings]
    warnings = [*entry.warnings, *(item for item in moves.warnings() if item.fact not in said)]
    if moves.clients and entry.ok:
        warnings.append(moves.erasers())
    # Where storage stays, the usual words are "nothing to migrate".
    if written and entry.ok and not entry.data["pruned"]:
        verdict = "migrated" if entry.verdict == "current" else entry.verdict
        headline = f"its objects have the shape of {moves.target}"
        if verdict == "prepared":
            headline += "; it has yet to be applied"
        entry = replace(entry, verdict=verdict, headline=headline, data=entry.data | {"verdict": verdict})
    return replace(entry, notes=[*entry.notes, f"{note}."], details=details, warnings=warnings, quiet=False)


def _in_words(move: Move) -> str:
    ends = (", ".join(map(format_path, paths)) for paths in (move.sources, move.targets))
    return f"{'rename' if move.action == 'within' else move.action} {' -> '.join(filter(None, ends))}"


def _json(move: Move, count: int) -> Json:
    sources, targets = ([*map(format_path, paths)] for paths in (move.sources, move.targets))
    return {"rule": move.action, "from": sources, "to": targets, "count": count}


def _with_objects_left(entry: Entry, outcome: Outcome) -> Entry:
    left = [item for item in outcome.tally.named if item.reason == Reason.LEFT_BY_RULES]
    lines = [
        f"Left as it is: {object_name(item.namespace, item.name)}, as "
        + particulars(", ".join(item.paths), item.cause, item.detail).rstrip(".")
        + "."
        for item in sorted(left, key=lambda item: (item.namespace, item.name))[:_MOST_NAMED]
    ]
    remedies: dict[str, Remedy] = {}
    if left:  # an edit through the newer version would erase what only the older has
        checked = outcome.upgrade if isinstance(outcome, CheckedCrd) else None
        version = checked.stored[0] if checked else (*outcome.sources, outcome.target)[0]
        first = kubectl_object(
            through_version(outcome.name, version), object_name(left[0].namespace, left[0].name)
        )
        remedies[Reason.LEFT_BY_RULES] = kubectl("edit", *first)
    if isinstance(outcome, Moved):  # the usual advice would leave the rules out
        losses = (f"{outcome.name}:{path}" for path in outcome.tally.lost_paths)
        remedies[Reason.DATA_LOSS] = Again(adding=repeated("--allow-loss", losses))
    findings = [
        replace(item, remedies=(remedies[item.reason],), waivers=()) if item.reason in remedies else item
        for item in entry.findings
    ]
    listed = [
        item | {"command": remedies.get(item["reason"], item["command"])} for item in entry.data["findings"]
    ]
    return replace(
        entry, notes=[*lines, *entry.notes], findings=findings, data=entry.data | {"findings": listed}
    )
