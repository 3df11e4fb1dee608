"""Waivers, and what is wrong with a file of them."""

from restow.check.waivers import NEVER_WAIVED, Waiver
from restow.model.reasons import Reason
from restow.report.wording import words
from restow.report.words import Template, Words

_EXAMPLE = '{{crd: "*.example.com", reason: DefaultChanged, path: spec.timeout, why: "…", until: 2030-01-31}}'


def _label(waiver: Waiver) -> str:
    return f"Waiver {waiver.number} of {waiver.file} ({waiver.reason} in {waiver.crd})"


def _unused(waiver: Waiver) -> Template:
    if waiver.reason in (Reason.DATA_LOSS, Reason.UNPROVABLE):
        return f"{_label(waiver)} is for a reason that cannot be waived. Only --allow-loss accepts a loss."
    if waiver.reason in NEVER_WAIVED:
        return f"{_label(waiver)} is for a reason that cannot be waived."
    if waiver.reason == Reason.CRD_WOULD_BE_DELETED:
        return f"{_label(waiver)} accepts nothing here. No waiver lets a cluster's objects be deleted."
    return f"{_label(waiver)} matches nothing. Remove it."


WORDS: Words = {
    "waived": lambda finding, why, until: (
        f"{words(finding)} Waived{f' until {until}' if until else ''}: {why}"
    ),
    "expired": lambda waiver: f"{_label(waiver)} ended on {waiver.until}. Review it, or remove it.",
    "unused": _unused,
    "not-a-list": "{place}: this file has one key, waivers, with a list like [" + _EXAMPLE + "].",
    "bad": "Waiver {number} of {file}: {error}",
    "not-a-mapping": f"it is not a mapping. Write it like {_EXAMPLE}.",
    "unknown-key": "{key} is not one of {keys:all}.",
    "not-text": "it needs {key} as text. Write it like " + _EXAMPLE + ".",
    "unknown-reason": lambda reason, guesses: (
        f"{reason} is not a reason that restow gives." + "".join(f" Is it {name}?" for name in guesses)
    ),
    "not-a-date": "until is {text!r}, which is not a date. Write it like 2030-01-31.",
}
