"""Writes what the guard says, which must make sense inside an error of kubectl, Helm, Flux or Argo CD."""

from collections.abc import Sequence

from restow.guard.review import Operation, Review, Verdict
from restow.model.facts import Notice, kubectl
from restow.model.guard import MODE
from restow.report.inert import inert
from restow.report.wording import NOWHERE, cause_of

PROBED = "The guard answers. This request was only a probe."

_MOST_TOLD = 3
_LONGEST_WARNING = 256  # the API server may cut a longer one
_ASKED = {Operation.CHANGE: "this change to", Operation.DELETE: "deleting", Operation.PRUNE: "this prune of"}


def refusal(review: Review, verdict: Verdict) -> str:
    name = review.present.name
    remedies = list(dict.fromkeys(remedy for harm in verdict.harms for remedy in harm.remedies))
    lines = [f"restow refuses {_ASKED[review.operation]} {name}.", *_told(verdict.harms)]
    if remedies:
        lines += ["To go on, run this and try again:", *(f"  {NOWHERE.spell(item)}" for item in remedies)]
    if not all(harm.remedies for harm in verdict.harms):
        only_warn = kubectl("annotate", "--overwrite", "crd", name, f"{MODE}=warn")
        lines += ["Correct those objects first. Or have the guard only warn about this CRD:"]
        lines += [f"  {NOWHERE.spell(only_warn)}"]
    return "\n".join(map(inert, lines))


def deferral(review: Review) -> str:
    return f"restow is still reading the objects of {review.present.name}. Try again in a moment."


def unjudged(review: Review) -> str:
    return f"restow could not read the objects of {review.present.name} in time, so this was not judged."


def warnings(review: Review, verdict: Verdict) -> list[str]:
    leads = {"would refuse this": verdict.harms, "allowed as annotated": verdict.allowed, "": verdict.doubts}
    return [
        _short(": ".join(filter(None, ("restow", review.present.name, lead, line))))
        for lead, notices in leads.items()
        for line in _told(notices)
    ]


def trace(review: Review, verdict: Verdict, *, refused: bool) -> str:
    """Returns one line for an Event and the log."""
    lead = f"{'Refused' if refused else 'Allowed'} {_ASKED[review.operation]} {review.present.name}"
    return inert(" ".join([f"{lead}, by {review.user}.", *_told([*verdict.harms, *verdict.allowed])]))


def _told(notices: Sequence[Notice]) -> list[str]:
    more = len(notices) - _MOST_TOLD
    rest = [f"And {more:,} more, which `restow check -f` lists."] if more > 0 else []
    return [f"{notice.reason}: {cause_of(notice)}" for notice in notices[:_MOST_TOLD]] + rest


def _short(text: str) -> str:
    """A warning is an HTTP header, which the API server drops if it holds a control character."""
    line = " ".join(inert(text).split())
    return line if len(line) <= _LONGEST_WARNING else f"{line[: _LONGEST_WARNING - 1]}…"
