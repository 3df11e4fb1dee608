"""A Migration's life, in order: it begins, migrates, waits out its rollback windows, and concludes.

These rules change its status and say what it waits for. The operator does the work in between.
"""

import math
from collections.abc import Sequence

import msgspec

from restow.model.checks import Result
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice, restow
from restow.model.installers import managed_by
from restow.model.migration.permits import Permit, UpTo
from restow.model.migration.precedence import target_of
from restow.model.migration.resource import Migration, open_retirements
from restow.model.migration.status import Fate, Phase, Retirement, Status, may_have_edited
from restow.model.outcome import Outcome
from restow.model.prunes import distrusted, is_proven, on_record, shows_a_prune
from restow.model.reasons import Reason

# An edit of a Completed Migration takes these retirements up again.
_REOPENED = {Fate.LEFT_TO_INSTALLER: Fate.PENDING, Fate.STILL_REFERENCED: Fate.UNSERVED}


def begin(migration: Migration, crd: Crd, predecessors: Sequence[Migration]) -> Status:
    """Gives the status to work from, in line with the spec and with the CRD as they are now."""
    status, target = migration.status, target_of(migration, crd)
    known = {item.version: item for item in status.retirements}
    if not status.crd_uid:
        known = _inherited(migration, crd, predecessors)
        crd = distrusted(crd)
    elif status.pruned_at and unproven(status, crd):
        status.pruned_at = None
        if shows_a_prune(crd):  # the old version may have been stored again, so its window begins anew
            known = {version: item for version, item in known.items() if not item.open}
    if status.target != target:
        status = Status(crd_uid=crd.uid, target=target, warnings=status.warnings, window=status.window)
    status.flag_moved |= crd.storage == target
    if stale := [version for version in crd.stored if version != target]:
        earlier = () if status.pruned_at else status.sources
        status.sources, status.pruned_at = tuple(dict.fromkeys([*earlier, *stale])), None
    status.retirements = []
    for version in migration.retire:
        item = known.get(version)
        if item is None or (item.pruned_at and version in stale):  # it is new, or is stored again
            item = Retirement(version=version)
        if status.phase is Phase.COMPLETED:
            item.fate = _REOPENED.get(item.fate, item.fate)
        if status.window not in (None, migration.window):
            item.after = None
        status.retirements.append(item)
    status.window = migration.window
    return status


def _inherited(migration: Migration, crd: Crd, predecessors: Sequence[Migration]) -> dict[str, Retirement]:
    """Returns the windows that are running. A user's Migration measures them by its own rollbackWindow."""
    return {
        item.version: msgspec.structs.replace(item, after=item.after if migration.automatic else None)
        for item in open_retirements(predecessors, crd)
        if item.pruned_at
    }


def unproven(status: Status, crd: Crd) -> bool:
    """Tells whether storedVersions may leave out a version that this Migration needs to be empty."""
    # To store an object in another version, the flag has to move away and back: two generations.
    unmoved = status.pruned_generation and crd.revision.generation < status.pruned_generation + 2
    if (status.pruned_at and unmoved) or crd.stale or is_proven(crd):
        return False
    # With nothing left to unserve, it takes a sign to doubt a list that this Migration never saw proven.
    doubted = bool(status.pruned_generation) or shows_a_prune(crd)
    claimed = bool(status.sources or status.retirements)
    return any(item.open for item in status.retirements) or (claimed and doubted)


def finished_by_a_command(status: Status, crd: Crd) -> bool:
    """Tells whether restow itself, as in `restow upgrade`, has made the pass that was this Migration's."""
    return bool(status.sources) and crd.stored == [status.target] and on_record(crd)


def as_recorded(crd: Crd, status: Status) -> Crd:
    """Gives the CRD with every version that this Migration has not yet seen emptied.

    Someone else's prune may have been premature, so the pass is finished all the same.
    """
    unemptied = () if status.pruned_at else status.sources
    return crd.as_if_storing(version for version in unemptied if version in crd.versions)


def start_windows(status: Status, crd: Crd, now: float) -> None:
    """Notes that every object is in the storage version, and begins the rollback windows."""
    if status.pruned_at is None:
        status.pruned_at = math.ceil(now) + 1  # the server's clock is known to a second, and never early
        status.checkpoint, status.blocked_by_reason, status.done = None, {}, status.total
        status.blocked_objects, status.findings = [], []
        status.warnings = [item for item in status.warnings if not item.dry_run]
    status.pruned_generation = crd.revision.generation
    for item in status.retirements:
        item.pruned_at = item.pruned_at or status.pruned_at
        item.after = item.after or math.ceil(item.pruned_at + (status.window or 0))


def note_serving(status: Status, crd: Crd) -> None:
    """Notes who else has unserved a version, or served it again. restow unserves each only once."""
    for item in status.retirements:
        was_unserved = item.fate in (Fate.UNSERVED, Fate.RETIRED, Fate.STILL_REFERENCED)
        if item.version in crd.served:
            if was_unserved or may_have_edited(item.unserving_generation, crd.revision.generation):
                item.fate = Fate.SERVED_AGAIN
        elif item.fate is Fate.PENDING:
            item.fate = Fate.UNSERVED


def plan(status: Status, crd: Crd, outcome: Outcome, hold: Notice) -> Notice:
    """Says what a Migration would do that nothing blocks, and that may not write yet."""
    fact = Fact(
        "migration.would",
        moves_flag=outcome.before_flip,
        objects=status.total - status.done,
        sources=outcome.sources,
        target=status.target,
        retiring=[item.version for item in status.retirements if item.open],
        window=status.window or 0,
        installer=managed_by(crd),
        hold=hold,
    )
    return Notice(hold.reason, fact, remedies=hold.remedies)


def conclude(status: Status, crd: Crd, permit: Permit) -> tuple[Phase, Notice]:
    """Gives the phase of a migrated CRD, from where its retirements stand."""
    pending = [item for item in status.retirements if item.open]
    if pending:
        status.still_served = []
        return _waiting(pending, permit)
    old = dict.fromkeys([*status.sources, *(item.version for item in status.retirements)])
    status.still_served = [version for version in old if version in crd.served and version != crd.storage]
    return Phase.COMPLETED, _ending(status, crd)


def _waiting(pending: list[Retirement], permit: Permit) -> tuple[Phase, Notice]:
    holds = [check for item in pending if (item.after or 0) <= permit.now for check in item.holds]
    if holds and permit.up_to is UpTo.RETIRE:
        return Phase.BLOCKED, Notice(Reason.VERSION_IN_USE, Fact("migration.held", checks=holds))
    if ready := [(item, hold) for item in pending if (hold := _withheld(item, permit))]:
        hold = ready[0][1]
        due = Fact("migration.due", retirements=[item for item, _ in ready], checks=holds, hold=hold)
        return Phase.WAITING, Notice(hold.reason, due, remedies=hold.remedies)
    waits = Fact("migration.waits", retirements=pending, now=permit.now)
    return Phase.WAITING, Notice(Reason.ROLLBACK_WINDOW, waits)


def _withheld(item: Retirement, permit: Permit) -> Notice | None:
    """Tells why a version whose time has come is left as it is."""
    if item.fate is Fate.UNSERVED:
        return permit.hold(UpTo.MIGRATE)
    examined = item.checks and all(check.result is not Result.WATCHING for check in item.checks)
    return permit.hold(UpTo.RETIRE) if examined else None


def _ending(status: Status, crd: Crd) -> Notice:
    if odd := [item for item in status.retirements if item.fate is not Fate.RETIRED]:
        again = [item.version for item in odd if item.fate is Fate.SERVED_AGAIN]
        holds = [check for item in odd if item.version not in again for check in item.holds]
        remedies = tuple(restow("retire", crd.name, version) for version in again)
        return Notice(odd[0].fate, Fact("migration.unretired", again=again, checks=holds), remedies=remedies)
    retired = [item.version for item in status.retirements]
    done = Fact("migration.done", target=status.target, retired=retired, served=status.still_served)
    return Notice(Reason.RETIRED if retired else Reason.MIGRATED, done)


def review(status: Status, crd: Crd, now: float) -> tuple[Phase, Notice]:
    """Concludes a Completed Migration again, as it must not claim what has been undone since."""
    note_serving(status, crd)
    phase, cause = conclude(status, crd, Permit(now))
    if crd.stored == [status.target] and unproven(status, crd):
        doubt = Fact("migration.pruned-since")
        return phase, Notice(Reason.FOREIGN_PRUNE, doubt, remedies=(restow("migrate", crd.name),))
    return phase, cause
