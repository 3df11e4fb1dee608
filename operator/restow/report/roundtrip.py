"""Makes a report of a round-trip test's results."""

import shlex
import textwrap
from operator import itemgetter

import yaml

from restow.authoring.roundtrip.results import Finding, Results
from restow.model.facts import Notice, quoted
from restow.model.paths import format_path
from restow.model.reasons import Reason
from restow.model.values import Json, decode, dig, encode
from restow.report.phrases import plural
from restow.report.report import Entry, Report
from restow.report.wording import words

_MOST_EXAMPLES = 10  # in text, for each CRD
# A message of several lines is printed as it is, after its reason.
_WRAPPER = textwrap.TextWrapper(79, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
_HEADLINES = {
    "safe": "nothing was lost",
    "unsafe": "the conversion is not safe",
    "unproven": "the conversion could not be tested",
}
_REASONS = {
    "lost": Reason.DATA_LOSS,
    "changed": Reason.DATA_LOSS,
    "mistyped": Reason.INVALID_IN_TARGET,
    "invalid": Reason.INVALID_CONVERSION,
    "refused": Reason.CONVERSION_FAILED,
}


def roundtrip_report(results: list[Results], seed: int | None) -> Report:
    """Returns the report. `seed` is None for live objects."""
    return Report(entries=[_entry(each, seed) for each in results], data={"seed": seed})


def _entry(results: Results, seed: int | None) -> Entry:
    findings = sorted(map(_finding_json, results.findings.values()), key=itemgetter("from", "via", "path"))
    data: Json = {
        "conversion": words(results.conversion),
        "versions": results.versions,
        "findings": findings,
        "onlyInAnnotation": results.only_in_annotation,
    }
    findings = sorted(findings, key=lambda finding: (finding["kind"] == "invalid", -finding["count"]))
    notes = [_tried(version, tried, seed) for version, tried in results.versions.items()]
    if seed is not None and (invalid := _seldom_invalid(data)):
        flags = "\n".join(f"  --allow-invalid {shlex.quote(path)}" for path in invalid)
        notes.append(f"If no real object is like the invalid ones, add:\n{flags}")
    if seed is not None and len(findings) > _MOST_EXAMPLES:
        notes.append("-o json has an example of each.")
    if seed is not None and results.verdict == "unsafe":
        notes.append(f"Repeat this run with --seed {seed}.")
    return Entry(
        name=results.name,
        verdict=results.verdict,
        ok=results.verdict == "safe",
        headline=f"{_HEADLINES[results.verdict]} ({words(results.conversion)})",
        problems=results.problems,
        findings=[_notice(each, with_example=index < _MOST_EXAMPLES) for index, each in enumerate(findings)],
        warnings=results.warnings,
        notes=notes,
        data=data,
    )


def _finding_json(finding: Finding) -> Json:
    kind, trip = finding.kind, finding.example
    found: Json = {
        "kind": kind,
        "path": format_path(finding.path),
        "from": finding.source,
        "via": finding.via,
    }
    place, rule = trip.faults[kind, finding.path] if trip else ((), finding.rule)
    found |= {"count": finding.count} | ({"rule": rule} if rule else {})
    if trip is None:
        return found | {"objects": finding.names}
    metadata = {key: value for key, value in trip.sent["metadata"].items() if key != "uid"}
    found["example"] = trip.sent | {"metadata": metadata}
    if kind == "refused":
        return found | {"message": words(trip.refusal)}
    found["at"] = format_path(place)
    if kind != "lost" and rule != "required":
        found["became"] = dig(trip.returned if kind == "changed" else trip.stored, *place)
    return found


def _seldom_invalid(data: Json) -> list[str]:
    """Returns the invalid paths, less fields with no rule: to accept those is to convert nothing."""
    unruled = {(kept["from"], kept["path"]) for kept in data["onlyInAnnotation"] if kept["always"]}
    invalid = {
        (finding["via"], finding["path"]) for finding in data["findings"] if finding["kind"] == "invalid"
    }
    return sorted({path or "*" for _, path in invalid - unruled})


def _tried(version: str, tried: Json, seed: int | None) -> str:
    text = f"{version}: {tried['objects']:,} {'live' if seed is None else 'generated'} objects"
    if "fields" in tried:
        text += f", reaching {tried['fieldsReached']:,} of {tried['fields']:,} fields"
    return text


def _notice(finding: Json, *, with_example: bool) -> Notice:
    kind, path = finding["kind"], finding["path"]
    what = f"{kind} {path}".strip() + (f" ({finding['rule']})" if "rule" in finding else "")
    route = f"{finding['from']} -> {finding['via']}" + ("" if kind == "invalid" else f" -> {finding['from']}")
    message = f"{what}: {route}, in {plural(finding['count'], 'object')}"
    if "objects" in finding:
        message += f", such as {', '.join(finding['objects'])}"
    elif with_example:
        example = yaml.safe_dump(decode(encode(finding["example"])), sort_keys=False)
        message = f"{_WRAPPER.fill(message)}\n" + textwrap.indent(f"{example}# {_outcome(finding)}", "    ")
    return Notice(_REASONS[kind], quoted(message), paths=(path,) if path else ())


def _outcome(finding: Json) -> str:
    if finding["kind"] == "refused":
        return f"the webhook says: {' '.join(finding['message'].split())}"
    at, via, became = finding["at"], finding["via"], encode(finding.get("became")).decode()
    if finding.get("rule") == "required":
        return f"{at} is missing in {via}, which requires it"
    return {
        "lost": f"{at} does not come back",
        "changed": f"{at} comes back as {became}",
        "mistyped": f"{at} is in {via} {became}",
        "invalid": f"{at} is in {via} {became}, which its {finding.get('rule')} forbids",
    }[finding["kind"]]
