"""This is the report of `restow callers`. With no cluster, only the log and the user say what is old."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from restow.callers.call_log import Caller, CallLog, Role
from restow.model.checks import Result
from restow.model.durations import format_duration, format_time
from restow.model.facts import Fact, Notice
from restow.model.reasons import Reason
from restow.model.values import Json
from restow.model.versions import precedes, ranked
from restow.report.phrases import plural
from restow.report.report import Entry, Report
from restow.report.wording import fill

_MOST_SHOWN = 20
_OWN = {Role.KUBERNETES: "Kubernetes' own controllers", Role.RESTOW: "restow"}
_ASIDE = {
    Role.DISCOVERY: " It calls every version in this way, and holds nothing.",
    Role.IGNORED: " It is ignored.",
}


def callers_report(log: CallLog, names: Sequence[str], versions: Sequence[str], quiet: float) -> Report:
    def old_in(name: str) -> Sequence[str]:
        return versions or _old(log, name)

    if names:
        chosen = [name for pattern in names for name in _matches(log, pattern.lower())]
    else:
        chosen = [name for name in sorted(log.callers) if log.callers[name].keys() & old_in(name)]
    entries = [_entry(log, name, old_in(name), quiet) for name in dict.fromkeys(chosen)]
    coverage = {
        "first": format_time(log.first),
        "last": format_time(log.last),
        "unbrokenSince": format_time(log.unbroken_since),
        "events": log.events,
        "damagedLines": log.damaged,
        "unreadFiles": list(log.unread),
    }
    return Report(
        entries=entries,
        headline="" if entries else "No caller of an old version was found.",
        problems=[] if entries else [Notice(Reason.AUDIT_LOG_INCOMPLETE, Fact("callers.no-old-version"))],
        notes=[_coverage(log)],
        data={"log": coverage},
    )


def _coverage(log: CallLog) -> str:
    text = "The log covers {0.first:time} to {0.last:time} ({1:duration}), with {0.events:#event}."
    if log.unbroken_since > log.first:
        text += " It has a gap before {0.unbroken_since:time}."
    if log.damaged:
        text += " restow passed over {0.damaged:#damaged line}."
    return fill(text, log, log.last - log.first)


def _matches(log: CallLog, pattern: str) -> list[str]:
    found = [name for name in log.callers if fnmatchcase(name, pattern) or name.partition(".")[0] == pattern]
    return sorted(found) or [pattern]


def _old(log: CallLog, name: str) -> list[str]:
    seen = ranked(list(log.callers.get(name, ())))
    return [
        item for item in seen if (name, item) in log.deprecated or any(precedes(item, new) for new in seen)
    ]


def _entry(log: CallLog, name: str, old: Sequence[str], quiet: float) -> Entry:
    seen = log.callers.get(name, {})
    stays = next(iter(ranked([version for version in seen if version not in old])), "")
    roles = {version: log.roles(name, version, stays) for version in ranked(list({*seen, *old}))}
    checks = {version: log.testimony(name, version, quiet=quiet, successor=stays) for version in old}
    called = [version for version, check in checks.items() if check.result is Result.FAILED]
    doubts = [check.fact for check in checks.values() if check.fact and check.result is Result.UNREADABLE]
    if log.unread and not old:
        doubts = [Fact("callers.unread", files=log.unread)]
    elif not log.unread and not seen:
        doubts = [Fact("callers.no-request", name=name)]
    elif not old:
        doubts = [Fact("callers.one-version", versions=list(seen))]
    problems = [Notice(Reason.AUDIT_LOG_INCOMPLETE, doubt) for doubt in doubts]
    if called:
        clients = {item.name for version in called for role, item in roles[version] if role is Role.CLIENT}
        verdict, headline = "called", fill("the log shows {:#client} of {:and}", len(clients), called)
        problems.insert(0, Notice(Reason.VERSION_IN_USE, Fact("callers.they-break")))
    elif problems:
        verdict, headline = "unproven", "the log cannot show that no client calls an old version"
    else:
        verdict, headline = "quiet", f"no client has called {' or '.join(old)} for {format_duration(quiet)}"
    return Entry(
        name=name,
        verdict=verdict,
        ok=not problems,
        headline=headline,
        problems=problems,
        notes=[line for version in old or seen for line in _lines(version, roles[version])],
        data={
            "versions": [
                {"name": version, "old": version in old, "callers": [_json(*item) for item in callers]}
                for version, callers in roles.items()
            ]
        },
    )


def _lines(version: str, callers: Sequence[tuple[Role, Caller]]) -> list[str]:
    clients = sorted((item for item in callers if item[0] not in _OWN), key=lambda item: item[0] in _ASIDE)
    lines = []
    for role, caller in clients[:_MOST_SHOWN]:
        calls = fill("{:all}; {:#call}, the last at {:time}", sorted(caller.verbs), caller.count, caller.last)
        watch = "; a watch is still open" if caller.watching else ""
        lines.append(f"{version}: {caller.name}: {calls}{watch}.{_ASIDE.get(role, '')}")
    if len(clients) > _MOST_SHOWN:
        lines.append(f"{version}: {len(clients) - _MOST_SHOWN:,} more clients, which -o json lists.")
    own = {title: sum(item.count for its, item in callers if its is role) for role, title in _OWN.items()}
    if apart := [f"{plural(count, 'call')} by {title}" for title, count in own.items() if count]:
        lines.append(f"{version}: set apart as harmless: {' and '.join(apart)}.")
    return lines


def _json(role: Role, caller: Caller) -> Json:
    return {
        "user": caller.user,
        "client": caller.client,
        "role": role,
        "verbs": sorted(caller.verbs),
        "count": caller.count,
        "last": format_time(caller.last),
        "openWatches": caller.watching,
    }
