"""These are the words for what an audit log shows."""

from collections.abc import Sequence

from restow.model.durations import format_time
from restow.report.wording import fill
from restow.report.words import Words


def _caller(name: str, last: float, watching: int) -> str:
    return f"{name} with a watch open" if watching else f"{name} last at {format_time(last)}"


def _set_aside(following: Sequence[str], ignored: Sequence[str]) -> str:
    text = " Set aside, since each calls every version that is served in the same way: {0:list}."
    return fill((text if following else "") + (" Ignored: {1:list}." if ignored else ""), following, ignored)


def _too_short(covered: float, needed: float, shorten: bool) -> str:
    text = "it covers {0:duration} without a gap, and {1:duration} is needed. Export a longer log"
    return fill(text + (", or shorten the quiet period." if shorten else "."), covered, needed)


WORDS: Words = {
    "caller": _caller,
    "called": (
        "The audit log shows who calls {version}: {callers:list}.",
        "Move them to the storage version. Set aside one that would not break with --ignore-caller USER.",
    ),
    "set-aside": _set_aside,
    "quiet": "The audit log shows no client of {version} in the {quiet:duration} before {until:time}.{apart}",
    "no-proof": "The audit log is no proof that {version} is unused: {doubt}{apart}",
    "unread": (
        "all or part of {files:list} cannot be read as events. restow reads UTF-8 with one JSON event on "
        "each line, plain or gzipped. Export the log again in that form, or leave out a file that is no log."
    ),
    "too-short": _too_short,
    "too-old": "it ends at {last:time}. Export a newer log.",
    "unrecorded": (
        "it holds {missing:and} in any version, so the audit policy may leave those out. "
        "Record every verb at the level Metadata, and export a log with one such request."
    ),
    "no-read": "no get or list of {crd}",
    "no-watch": "no watch of {crd}",
    "no-write": "no write to {group}",
    "damaged": "a damaged line names that version. Export the log again.",
    "cannot-read": "Cannot read the audit log {name}: {cause}.",
    "no-event": (
        "There is no audit event in {paths:all}. restow reads UTF-8, with one JSON event on each line. "
        "Turn a JSON array into that with jq -c '.[]'."
    ),
    "no-old-version": (
        "The log shows no call to a version that restow can tell is old.",
        "To learn whether it proves a version unused, name the CRD and give --version.",
    ),
    "no-request": (
        "The log holds no request for {name}.",
        "Give the CRD's full name, and check the audit policy.",
    ),
    "one-version": "The log shows only {versions:and}. Say which version is old with --version.",
    "they-break": (
        "They break when the old version is no longer served.",
        "Move them to the storage version.",
    ),
}
