"""This puts what the operator has found into a Migration's status, in the words of `report`, and saves it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import structlog

from restow.kube import errors
from restow.kube.client import Api
from restow.kube.events import record_event
from restow.kube.retries import retrying
from restow.model.checks import Check
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice
from restow.model.findings import Tally
from restow.model.migration.given_up import without_given_up
from restow.model.migration.permits import UpTo
from restow.model.migration.resource import Migration
from restow.model.migration.status import Phase, Status, StoredCheck, StoredWarning
from restow.model.migration.stored_form import write_status
from restow.model.outcome import Outcome, Stage
from restow.model.reasons import Reason
from restow.model.resources import MIGRATIONS
from restow.model.values import Json
from restow.report.advice import Advice
from restow.report.migration import columns, conditions
from restow.report.outcome import outcome_json
from restow.report.wording import one_line, words

_LOST = Reason.LOST_TO_ANOTHER_WRITER
# A later pass that no longer meets one of these keeps it: all but the last tell of what cannot be undone.
_LASTING = (
    _LOST,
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

log = structlog.get_logger()


class Outdated(Exception):
    """The Migration was edited or deleted, or another replica wrote its status."""


def enter(status: Status, phase: Phase, cause: Notice) -> None:
    status.phase, status.reason, status.message = phase, str(cause.reason), one_line(cause)


def blocker(outcome: Outcome) -> Notice:
    """Returns the first thing that stopped a step, or that blocks its objects."""
    if outcome.problems:
        return outcome.problems[0]
    (_, first), *others = Advice(outcome).blockers()
    return Notice(first.reason, Fact("migration.blocked", cause=first, others=len(others)))


def stored_checks(checks: Iterable[Check]) -> list[StoredCheck]:
    stored = []
    for check in checks:
        message = one_line(Notice(check.name, check.fact, remedies=check.remedies)) if check.fact else ""
        stored.append(StoredCheck(check.name, check.result, message, tuple(map(words, check.responsible))))
    return stored


def show(status: Status, outcome: Outcome, crd: Crd) -> None:
    """Shows what a pass has found so far."""
    if status.checkpoint and not outcome.before_flip:
        outcome = replace(outcome, tally=status.checkpoint.tally)  # a page that was cut short is done again
    _show_counts(status, outcome, outcome.tally.done)
    found = without_given_up(outcome, crd).warnings
    renewed = {warning.reason for warning in found}
    _set_warnings(status, [item for item in _lasting(status) if item.reason not in renewed] + _stored(found))


def show_dry_run(status: Status, outcome: Outcome, crd: Crd, *, done: int) -> None:
    """Shows what a pass would find. Only the values that have gone since the last look are fact."""
    if outcome.problems:
        return
    found, lasting = without_given_up(outcome, crd).warnings, _lasting(status)
    lost = [] if outcome.before_flip else _lost_since(status, outcome, crd)
    # A pass can also see such a loss in managedFields. One notice of it is enough.
    if not lost and all(item.reason != _LOST for item in lasting):
        lost = [item for item in found if item.reason == _LOST]
    foreseen = _stored([item for item in found if item.reason != _LOST], dry_run=True)
    _show_counts(status, outcome, min(outcome.tally.total, done))
    _set_warnings(status, lasting + _stored(lost) + foreseen)


def _lost_since(status: Status, outcome: Outcome, crd: Crd) -> list[Notice]:
    """Compares a dry run with the findings in the status, as no checkpoint follows the objects at risk."""
    before, now = Tally(blocked_by_reason=Counter(status.blocked_by_reason)), outcome.tally.copy()
    for item in status.findings:
        before.count(item.get("reason", ""), item.get("subject", ""), "", item.get("count", 0))
    now.note_losses_since(before, outcome.allow_loss)
    found = without_given_up(replace(outcome, tally=now), crd).warnings
    return [item for item in found if item.reason == _LOST]


def show_blocked(status: Status, outcome: Outcome) -> None:
    report = outcome_json(outcome)
    status.blocked_by_reason = dict(+outcome.tally.blocked_by_reason)
    status.blocked_objects, status.findings = report["blockedObjects"], report["findings"]


def _show_counts(status: Status, outcome: Outcome, done: int) -> None:
    show_blocked(status, outcome)
    status.total, status.done = outcome.tally.total, done
    status.writers = sorted({*status.writers, *outcome.tally.writers})[:_MOST_WRITERS]


def warn(status: Status, notices: Sequence[Notice], *, in_place_of: str = "") -> None:
    """Adds warnings. They replace earlier ones of their reasons, but for those that tell of lasting harm."""
    renewed = {notice.reason for notice in notices if notice.reason not in _LASTING} | {in_place_of}
    _set_warnings(status, [item for item in status.warnings if item.reason not in renewed] + _stored(notices))


def _stored(notices: Iterable[Notice], *, dry_run: bool = False) -> list[StoredWarning]:
    def text(notice: Notice) -> str:
        return words(Fact("migration.foreseen", warning=one_line(notice))) if dry_run else one_line(notice)

    return [StoredWarning(str(item.reason), text(item)[:_LONGEST_WARNING], dry_run) for item in notices]


def _lasting(status: Status) -> list[StoredWarning]:
    return [item for item in status.warnings if item.reason in _LASTING and not item.dry_run]


def _set_warnings(status: Status, warnings: list[StoredWarning]) -> None:
    lasting_first = sorted(dict.fromkeys(warnings), key=lambda item: item.reason not in _LASTING)
    status.warnings = lasting_first[:_MOST_WARNINGS]


async def save(api: Api, migration: Migration, *, observed: bool = True) -> None:
    """Writes the status by compare-and-swap, and not at all if nothing has changed."""
    status, before = migration.status, migration.raw.get("status") or {}
    if observed:
        status.observed_generation = migration.generation
    wanted = write_status(status) | {"columns": columns(status)}
    if migration.damage:  # what could not be read is kept, for the release that can
        wanted = before | {key: wanted[key] for key in ("observedGeneration", "phase", "reason", "message")}
    checking = migration.spec.get("upTo") == UpTo.CHECK
    wanted["conditions"] = conditions(status, before.get("conditions", []), api.now(), checking=checking)
    if wanted == before:
        return
    path = MIGRATIONS.path(name=migration.name, subresource="status")

    async def swap() -> None:
        guard = migration.raw["metadata"]["resourceVersion"]
        patch: list[Json] = [
            {"op": "replace", "path": "/metadata/resourceVersion", "value": guard},
            {"op": "add", "path": "/status", "value": wanted},
        ]
        try:
            migration.raw = await api.patch(path, patch)
        except errors.Conflict:
            latest = await api.get(MIGRATIONS.path(name=migration.name))
            same = all(latest["metadata"][key] == migration.metadata[key] for key in ("uid", "generation"))
            if not same or latest.get("status", {}) not in (before, wanted):
                raise Outdated from None
            migration.raw = latest  # only a label changed, or the reply to our own write was lost
            raise

    try:
        await retrying(swap, on=(errors.Conflict,))
    except errors.NotFound:
        raise Outdated from None
    await _announce(api, migration, before)


async def _announce(api: Api, migration: Migration, before: Json) -> None:
    """Logs each change of phase and each new reason that needs a person, and makes an Event of it."""
    status = migration.status
    alarming = status.phase is Phase.BLOCKED or status.reason == Stage.OUTAGE
    notable = alarming or status.reason == Reason.AWAITING_APPROVAL
    new_phase = status.phase != before.get("phase") or not before.get("reason")
    if new_phase or (notable and status.reason != before.get("reason")):
        write = log.warning if alarming else log.info
        write(status.message, migration=migration.name, phase=str(status.phase), reason=status.reason)
        message = f"{status.reason}: {status.message}"
        await record_event(api, migration.raw, str(status.phase), message, warning=alarming)
