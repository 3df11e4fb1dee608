"""This puts what a pass has found into a Migration's status, in the words of `report`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from restow.model.checks import Check
from restow.model.facts import Fact, Notice
from restow.model.findings import Tally
from restow.model.migration.phases import Phase, Status, StoredCheck, StoredWarning
from restow.model.outcome import Outcome
from restow.model.reasons import Reason
from restow.report.advice import Advice
from restow.report.outcome import outcome_json
from restow.report.wording import one_line, words

# A later pass that no longer meets one of these keeps it: all but the last tell of what cannot be undone.
_KEPT = (
    Reason.LOST_TO_ANOTHER_WRITER,
    Reason.ALLOWED_LOSS,
    Reason.DEFAULT_DROPPED,
    Reason.OWNERSHIP_LOST,
    Reason.CONVERSION_TRUSTED,
    Reason.ONLY_IN_ANNOTATION,
    Reason.VALUE_MOVED,
    Reason.INVALID_ANNOTATION,  # no pass finds it; it goes when the annotation is mended
)
_MOST_WARNINGS, _LONGEST_WARNING = 40, 2000
_MOST_WRITERS = 20


def enter(status: Status, phase: Phase, cause: Notice) -> None:
    status.phase, status.reason, status.message = phase, str(cause.reason), one_line(cause)


def block(status: Status, outcome: Outcome) -> None:
    if outcome.problems:
        return enter(status, Phase.BLOCKED, outcome.problems[0])
    (_, first), *others = Advice.of(outcome).blockers(outcome.tally)
    fact = Fact("migration.blocked", cause=first, others=len(others))
    return enter(status, Phase.BLOCKED, Notice(first.reason, fact))


def stored_checks(checks: Iterable[Check]) -> list[StoredCheck]:
    def text(check: Check) -> str:
        return one_line(Notice(check.name, check.fact, remedies=check.remedies)) if check.fact else ""

    return [
        StoredCheck(item.name, item.result, text(item), (*map(words, item.responsible),)) for item in checks
    ]


def warn(status: Status, notices: Sequence[Notice], *, in_place_of: str = "") -> None:
    """Adds warnings. They replace earlier ones of their reasons, but for those that tell of lasting harm."""
    renewed = {notice.reason for notice in notices if notice.reason not in _KEPT} | {in_place_of}
    _keep(status, [item for item in status.warnings if item.reason not in renewed] + _stored(notices))


def show_blocked(status: Status, outcome: Outcome) -> None:
    report = outcome_json(outcome)
    status.blocked_by_reason = dict(+outcome.tally.blocked_by_reason)
    status.blocked_objects, status.findings = report["blockedObjects"], report["findings"]


def show(status: Status, outcome: Outcome) -> None:
    """Shows what a pass has found so far."""
    if status.checkpoint and not outcome.before_flip:
        outcome = replace(outcome, tally=status.checkpoint.tally)  # a page that was cut short is done again
    renewed = {warning.reason for warning in outcome.warnings}
    _show_counts(status, outcome, outcome.tally.done)
    _keep(
        status, [item for item in _lasting(status) if item.reason not in renewed] + _stored(outcome.warnings)
    )


def show_dry_run(status: Status, outcome: Outcome, *, done: int) -> None:
    """Shows what a pass would find. Only the values that have gone since the last look are fact."""
    if outcome.problems:
        return
    lost = [] if outcome.before_flip else _lost_since(status, outcome)
    _show_counts(status, outcome, min(outcome.tally.total, done))
    # A pass can also see such a loss in managedFields. One notice of it is enough.
    told = any(item.reason == Reason.LOST_TO_ANOTHER_WRITER for item in _lasting(status))
    seen = [item for item in outcome.warnings if item.reason == Reason.LOST_TO_ANOTHER_WRITER]
    foreseen = _stored([item for item in outcome.warnings if item not in seen], dry_run=True)
    _keep(status, _lasting(status) + _stored(lost or ([] if told else seen)) + foreseen)


def _show_counts(status: Status, outcome: Outcome, done: int) -> None:
    show_blocked(status, outcome)
    status.total, status.done = outcome.tally.total, done
    status.writers = sorted({*status.writers, *outcome.tally.writers})[:_MOST_WRITERS]


def _lost_since(status: Status, outcome: Outcome) -> list[Notice]:
    before, now = Tally(blocked_by_reason=Counter(status.blocked_by_reason)), outcome.tally.copy()
    for item in status.findings:
        before.count(item.get("reason", ""), item.get("subject", ""), "", item.get("count", 0))
    now.note_losses_since(before, outcome.allow_loss)
    return [item for item in now.warnings(outcome.target) if item.reason == Reason.LOST_TO_ANOTHER_WRITER]


def _stored(notices: Iterable[Notice], *, dry_run: bool = False) -> list[StoredWarning]:
    def text(notice: Notice) -> str:
        return words(Fact("migration.foreseen", warning=one_line(notice))) if dry_run else one_line(notice)

    return [StoredWarning(str(item.reason), text(item)[:_LONGEST_WARNING], dry_run) for item in notices]


def _lasting(status: Status) -> list[StoredWarning]:
    return [item for item in status.warnings if item.reason in _KEPT and not item.dry_run]


def _keep(status: Status, warnings: list[StoredWarning]) -> None:
    status.warnings = sorted(dict.fromkeys(warnings), key=lambda item: item.reason not in _KEPT)[
        :_MOST_WARNINGS
    ]
