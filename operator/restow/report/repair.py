"""This is the report of `restow repair`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from restow.model.checks import first_few
from restow.model.facts import Fact, Notice
from restow.model.reasons import Reason
from restow.model.values import Json, object_name
from restow.repair.result import CrdRepair, Part
from restow.report.advice import Advice
from restow.report.phrases import listed, plural
from restow.report.report import Entry, Report
from restow.report.wording import words

_MOST_CAUSES, _MOST_NAMED = 20, 1000
_COUNTED = {Part.STRANDED: "removed version", Part.RELEASES: "release"}
_HEADLINES = {
    "intact": "nothing names an old version",
    "damaged": "this is what a repair would mend; nothing was written",
    "repaired": "what named an old version is mended",
    "blocked": "not everything can be mended",
}
# A migration's advice knows nothing of these.
_OWN_ADVICE: dict[str, Fact] = {
    Reason.OWNER_GONE: Fact("repair.owner-gone"),
    Reason.HELM_RELEASE_BUSY: Fact("repair.release-busy"),
    Reason.HELM_RELEASE_UNREADABLE: Fact("repair.release-unreadable"),
}


def repair_report(repairs: Sequence[CrdRepair], *, helm: bool) -> Report:
    notes = [] if helm else ["Helm's release records were not looked at; add --helm."]
    return Report(entries=[*map(repair_entry, repairs)], notes=notes)


def repair_entry(repair: CrdRepair) -> Entry:
    outcome, headline = repair.outcome, _HEADLINES[repair.verdict]
    if repair.verdict == "repaired" and any(item.mended < item.found for item in repair.damage.values()):
        headline = "some of what names an old version has to stay for now"
    # The warnings of a failed proof describe writes, and there were none.
    written = [item for item in repair.passes if item is not repair.failed_proof]
    warnings = [warning for source in (outcome, *written) for warning in source.warnings]
    blocked, named = sum(item.tally.blocked for item in repair.passes), [*_blocked(repair)][:_MOST_NAMED]
    notes = [*_notes(repair)]
    if blocked > len(named):
        notes.append(f"{blocked - len(named):,} more are blocked than are named.")
    return Entry(
        name=outcome.name,
        verdict=repair.verdict,
        ok=repair.ok,
        headline=headline,
        problems=list(dict.fromkeys(outcome.problems)),
        findings=[*_findings(outcome.name, named)][:_MOST_CAUSES],
        warnings=list(dict.fromkeys(warnings)),
        notes=notes,
        quiet=repair.verdict == "intact",
        data={
            "to": outcome.target,
            "dryRun": repair.wishes.dry_run,
            "repairs": [
                {"name": part, "found": item.found, "mended": item.mended}
                | {"subjects": first_few(item.subjects)}
                for part, item in repair.damage.items()
            ],
            "blocked": blocked,
            "blockedObjects": named,
        },
    )


def _blocked(repair: CrdRepair) -> Iterator[Json]:
    for outcome in repair.passes:
        for item in outcome.tally.named_in_order:
            told = {"resource": outcome.name} | Advice(outcome).blocked_object(item)
            why = _OWN_ADVICE.get(item.reason)
            if outcome is repair.failed_proof:
                why = Fact("repair.object-cannot-move", versions=repair.stranded, target=outcome.target)
            yield told | {"message": words(why)} if why else told


def _notes(repair: CrdRepair) -> Iterator[str]:
    for part, damage in repair.damage.items():
        count = plural(damage.found, _COUNTED.get(part, "object"))
        done = f"found {count}" if repair.wishes.dry_run else f"mended {damage.mended:,} of {count}"
        if damage.found:
            yield f"{part}: {done}: {listed(damage.subjects)}."


def _findings(crd: str, blocked: list[Json]) -> Iterator[Notice]:
    causes = defaultdict(list)
    for item in blocked:
        name = object_name(item["namespace"], item["name"])
        causes[item["reason"], item["resource"], item["message"]].append(name)
    for (reason, resource, why), names in causes.items():
        kind = "" if resource == crd else f"{resource} "
        yield Notice(reason, Fact("repair.unmended", kind=kind, names=names, why=why))
