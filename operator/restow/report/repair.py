"""The report of `restow repair`."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from restow.model.facts import Fact, Notice
from restow.model.outcome import Outcome
from restow.model.values import Json, object_name
from restow.repair.result import CrdRepair, Unmended
from restow.report.advice import Advice
from restow.report.phrases import plural
from restow.report.report import Entry, Report
from restow.report.wording import words

_MOST_CAUSES = 20
_COUNTED = {
    "StrandedObjects": "removed version",
    "ManagedFields": "object",
    "OwnerReferences": "object",
    "HelmReleases": "release",
}
_HEADLINES = {
    "intact": "nothing names an old version",
    "damaged": "this is what a repair would mend; nothing was written",
    "repaired": "what named an old version is mended",
    "blocked": "not everything can be mended",
}


def repair_report(results: Sequence[CrdRepair], *, helm: bool) -> Report:
    notes = [] if helm else ["Helm's release records were not looked at; add --helm."]
    return Report(entries=[*map(repair_entry, results)], notes=notes)


def repair_entry(result: CrdRepair) -> Entry:
    outcome, blocked = result.outcome, [*map(_object_json, result.named)]
    partly = result.verdict == "repaired" and any(item.mended < item.found for item in result.damage)
    warnings = [warning for source in (outcome, *result.passes) for warning in source.warnings]
    return Entry(
        name=outcome.name,
        verdict=result.verdict,
        ok=result.ok,
        headline="some of what names an old version has to stay for now"
        if partly
        else _HEADLINES[result.verdict],
        problems=list(dict.fromkeys(outcome.problems)),
        findings=list(_findings(outcome.name, blocked)),
        warnings=list(dict.fromkeys(warnings)),
        notes=list(_notes(result)),
        quiet=result.verdict == "intact",
        data={
            "to": outcome.target,
            "dryRun": result.dry_run,
            "repairs": [asdict(damage) for damage in result.damage],
            "blocked": result.blocked,
            "blockedObjects": blocked,
        },
    )


def _object_json(item: Unmended) -> Json:
    blocked = item.object
    why = (
        Advice.of(item.why).blocked_object(blocked)["message"] if isinstance(item.why, Outcome) else item.why
    )
    where = {"resource": item.resource, "namespace": blocked.namespace, "name": blocked.name}
    return where | {"reason": blocked.reason, "paths": blocked.paths, "message": words(why)}


def _notes(result: CrdRepair) -> Iterator[str]:
    for damage in result.damage:
        count = plural(damage.found, _COUNTED[damage.name])
        done = f"found {count}" if result.dry_run else f"mended {damage.mended:,} of {count}"
        if damage.found:
            yield f"{damage.name}: {done}: {', '.join(damage.subjects)}."
    if result.blocked > len(result.named):
        yield f"{result.blocked - len(result.named):,} more are blocked than are named."


def _findings(crd: str, blocked: list[Json]) -> Iterator[Notice]:
    causes: dict[tuple[str, str, str], list[str]] = {}
    for item in blocked:
        cause = item["reason"], item["resource"], item["message"]
        causes.setdefault(cause, []).append(object_name(item["namespace"], item["name"]))
    for (reason, resource, why), names in list(causes.items())[:_MOST_CAUSES]:
        kind = "" if resource == crd else f"{resource} "
        yield Notice(reason, Fact("repair.unmended", kind=kind, names=tuple(names), why=why))
