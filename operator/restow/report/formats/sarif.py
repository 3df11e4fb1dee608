"""SARIF 2.1.0, which code review tools show beside the line."""

from collections.abc import Sequence
from urllib.parse import quote

from restow import __version__
from restow.model.facts import Notice
from restow.model.values import Json
from restow.report.formats.as_json import pretty
from restow.report.reasons import explanations
from restow.report.report import Report
from restow.report.wording import words


def render(reports: Sequence[Report], fleet: bool) -> str:
    runs = [_run(report) for report in reports]
    return pretty({"version": "2.1.0", "runs": runs})


def _run(report: Report) -> Json:
    lesser = "error" if report.strict else "warning"
    holders = [("", report.problems, report.warnings)]
    holders += [(entry.name, entry.blockers, entry.warnings) for entry in report.entries]
    results = [
        _result(report, name, notice, level)
        for name, problems, warnings in holders
        for level, notices in (("error", problems), (lesser, warnings))
        for notice in notices
    ]
    results += [
        _result(report, entry.name, notice, "note") | {"suppressions": [{"kind": "external"}]}
        for entry in report.entries
        for notice in entry.waived
    ]
    used = {result["ruleId"] for result in results}
    rules = [
        {"id": reason, "shortDescription": {"text": meaning}, "help": {"text": fix}}
        for reason, (meaning, fix) in explanations().items()
        if reason in used
    ]
    # GitHub refuses a whole upload for one result that has no file, so such findings are notifications.
    notifications = [
        {"descriptor": {"id": item["ruleId"]}, "level": item["level"], "message": item["message"]}
        for item in results
        if "locations" not in item
    ]
    run = {
        "tool": {"driver": {"name": "restow", "version": __version__, "rules": rules}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notifications}],
        "results": [item for item in results if "locations" in item],
    }
    return run | ({"automationDetails": {"id": f"restow/{report.context}/"}} if report.context else {})


def _result(report: Report, name: str, notice: Notice, level: str) -> Json:
    commands = map(report.invocation.spell, notice.remedies)
    text = "\n".join([": ".join(filter(None, (name, words(notice)))), *commands, *notice.waivers])
    text = text.replace("[", "\\[").replace("]", "\\]")  # brackets would make a link
    result: Json = {"ruleId": notice.reason, "level": level, "message": {"text": text}}
    if place := notice.place:
        file = {"uri": quote(place.file, errors="surrogateescape")}
        location = {
            "physicalLocation": {"artifactLocation": file, "region": {"startLine": max(1, place.line)}}
        }
        result["locations"] = [location | ({"logicalLocations": [{"name": name}]} if name else {})]
    return result
