"""The report of `check -f`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from restow.check.checked_crd import CheckedCrd, paths_of
from restow.check.differences.notices import place_in, place_in_schema
from restow.check.differences.schemas import Change
from restow.check.objects.harms import Harm, When
from restow.check.request import Request
from restow.check.waivers import NEVER_WAIVED
from restow.model.facts import Notice, Place, Remedy, kubectl, repeated, restow
from restow.model.findings import BlockedObject, Group
from restow.model.paths import covers, format_path
from restow.model.reasons import Reason
from restow.model.resources import kubectl_object, through_version
from restow.model.values import Json, encode, object_name
from restow.report.advice import blocked_json
from restow.report.outcome import outcome_entry
from restow.report.phrases import plural
from restow.report.report import Entry, Report, Step
from restow.report.retire import check_json
from restow.report.wording import words
from restow.report.words.check_changes import detail
from restow.report.words.engine import WHOLE_OBJECT

_MOST_OFFERED = 10


def check_report(results: Sequence[CheckedCrd], request: Request, *, live: bool = True) -> Report:
    """Returns the report of `check`, which a whole product must not make longer than a screen or two."""
    return replace(release_report(results, request, live=live), digest=True)


def release_report(results: Sequence[CheckedCrd], request: Request, *, live: bool = True) -> Report:
    used = {waiver for checked in results for waiver in checked.used_waivers}
    return Report(
        entries=[_entry(checked, live=live, strict=request.strict) for checked in results],
        warnings=[waiver.idle_warning() for waiver in request.waivers if waiver not in used],
    )


def _entry(checked: CheckedCrd, *, live: bool, strict: bool) -> Entry:
    entry = outcome_entry(checked, _headline(checked, live=live))
    harms = [harm for harm in checked.harms if harm.blocks]
    losses = repeated("--allow-loss", map(format_path, checked.allow_loss))
    migrating = Step("After the upgrade", restow("migrate", checked.name, *losses))
    return replace(
        entry,
        problems=[_completed(checked, item, offer=not _has_remedy(item)) for item in checked.problems],
        findings=[_completed(checked, _blocker(checked, harm), offer=True) for harm in harms],
        warnings=[_completed(checked, item, offer=strict) for item in checked.warnings],
        waived=[_completed(checked, item, offer=False) for item in checked.waived],
        notes=[*entry.notes, *_notes(checked)],
        steps=[migrating] if live and checked.ok and checked.sources else [],
        quiet=checked.ok and not checked.sources and not checked.notes,
        data=entry.data | _data(checked, harms),
    )


def _notes(checked: CheckedCrd) -> Iterator[str]:
    yield from map(words, checked.notes)
    for version, checks in checked.users.items():
        if not any(check.holds for check in checks):
            results = ", ".join(f"{check.name} {check.result}" for check in checks)
            yield f"No user of {version} was found: {results}."
    if checked.change == "changed" and checked.reversible and checked.ok:
        yield "It can be rolled back."


def _headline(checked: CheckedCrd, *, live: bool) -> str:
    tally, move = checked.tally, f"from {', '.join(checked.sources)} to {checked.target}"
    if checked.refusals:
        return "the API server will refuse it"
    if tally.blocked:
        return f"{tally.blocked:,} of {plural(tally.total, 'object')} would not come through unharmed"
    if checked.change == "removed":
        return "the release no longer installs it"
    if not checked.ok:
        return "the upgrade could not be proven" if checked.verdict == "unproven" else "do not apply it yet"
    if checked.sources:
        return f"{plural(tally.total, 'object')} can move {move}" if live else f"storage moves {move}"
    return {
        "added": "it is new",
        "unchanged": "its versions do not change",
        "changed": f"storage stays in {checked.target}",
    }[checked.change]


def _blocker(checked: CheckedCrd, harm: Harm) -> Notice:
    """No command helps while the field that an object needs does not exist."""
    return harm.notice() if harm.when == When.UNTIL_SET else harm.notice(_remedy(checked, harm, harm.example))


def _remedy(checked: CheckedCrd, harm: Harm, example: str) -> Remedy:
    if harm.reason == Reason.DATA_LOSS:
        return checked.accepting
    resource, present = checked.name, checked.present
    # An edit through the version that kubectl prefers may erase what only the stored one has.
    if present and present.storage in present.served:
        resource = through_version(present.name, present.storage)
    return kubectl("edit", *kubectl_object(resource, example))


def _has_remedy(problem: Notice) -> bool:
    """Says whether a command or a flag clears it, beside which a waiver would only tempt."""
    return bool(problem.remedies) or problem.reason in (Reason.VERSION_IN_USE, Reason.UNPROVEN)


def _completed(checked: CheckedCrd, notice: Notice, *, offer: bool) -> Notice:
    waivable = offer and notice not in checked.unwaivable and notice.reason not in NEVER_WAIVED
    waivers = _waiver_lines(checked.name, notice) if waivable else ()
    return replace(notice, place=notice.place or _place(checked, notice), waivers=waivers)


def _place(checked: CheckedCrd, notice: Notice) -> Place | None:
    if checked.written is None:
        return None
    path = paths_of(notice)[0]
    if notice.reason == Reason.IMMUTABLE_FIELD or not path:
        return place_in(checked.written, path)
    return place_in_schema(checked.written, checked.written.storage, path)


def _waiver_lines(crd: str, notice: Notice) -> tuple[str, ...]:
    """Many paths get one line, for what they have in common."""
    wanted = list(dict.fromkeys(paths_of(notice)))
    if len(wanted) > _MOST_OFFERED or () in wanted:
        shared = wanted[0]
        while not all(covers(shared, path) for path in wanted):
            shared = shared[:-1]
        wanted = [shared]
    places = (f" path: {encode(format_path(path)).decode()}," if path else "" for path in wanted)
    return tuple(
        f'- {{crd: {encode(crd).decode()}, reason: {notice.reason},{place} why: "Reviewed."}}'
        for place in places
    )


def _data(checked: CheckedCrd, harms: Sequence[Harm]) -> Json:
    withdrawn, removed = (checked.upgrade.withdrawn, checked.upgrade.removed) if checked.upgrade else ([], [])
    return {
        "change": checked.change,
        "refused": bool(checked.refusals),
        "reversible": checked.reversible,
        "differences": [*map(_difference, checked.differences)],
        "blockedObjects": [_blocked_object(blocked, harms) for blocked in checked.tally.named_in_order],
        "findings": [
            _finding(checked, harm, group)
            for harm in harms
            for group in sorted(harm.groups.values(), key=lambda group: (-group.count, group.subject))
        ],
        "withdrawn": [
            {
                "version": version,
                "removed": version in removed,
                "checks": [*map(check_json, checked.users.get(version, ()))],
            }
            for version in withdrawn
        ],
    }


def _finding(checked: CheckedCrd, harm: Harm, group: Group) -> Json:
    notice = Notice(harm.reason, harm.fact(group), (group.subject,) if group.subject else ())
    return {
        "reason": harm.reason,
        "subject": group.subject or WHOLE_OBJECT,
        "count": group.count,
        "example": group.example,
        "versions": harm.versions,
        "message": notice.fact,
        "command": _remedy(checked, harm, group.example),
        "waivers": _completed(checked, notice, offer=True).waivers,
    }


def _blocked_object(blocked: BlockedObject, harms: Sequence[Harm]) -> Json:
    alike = [harm for harm in harms if harm.reason == blocked.reason]
    harm = next((harm for harm in alike if harm.groups.keys() & blocked.paths), alike[0])
    own = blocked.as_group(count=1, example=object_name(blocked.namespace, blocked.name))
    return blocked_json(blocked, harm.fact(own))


def _difference(change: Change) -> Json:
    versions = {"version": change.version, "storedAs": change.stored_as, "writtenThrough": change.through}
    what = {"reason": change.reason, "path": format_path(change.path), "detail": detail(change)}
    return what | {key: version or None for key, version in versions.items()}
