"""Says where a CRD stands in the life of its versions, whose turn it is, and what to do next."""

import enum
from dataclasses import dataclass

from restow.model.crd import Crd
from restow.model.facts import Fact, Remedy, kubectl, quoted, restow
from restow.model.installers import managed_by
from restow.model.migration.permits import approval
from restow.model.migration.resource import Migration
from restow.model.migration.status import Phase
from restow.model.reasons import Reason
from restow.model.versions import precedes, ranked


class Turn(enum.StrEnum):
    """Says who has the next step. The values are verdicts."""

    USER = "actionable"
    OPERATOR = "migrating"
    VENDOR = "awaiting-vendor"
    NOBODY = "current"


@dataclass(frozen=True)
class Stage:
    state: str
    turn: Turn
    versions: tuple[str, ...] = ()  # those that the state is about
    why: Fact | None = None  # the next step, or what its remedy is for
    remedy: Remedy | None = None  # in the vendor's turn, for a user who is the CRD's author


def stage_of(crd: Crd) -> Stage:
    name, storage = crd.name, crd.storage
    if crd.deleting:
        return Stage("Terminating", Turn.NOBODY)
    if stale := tuple(crd.stale):
        if storage not in crd.served:
            undo = restow("retire", name, storage, "--undo")
            return Stage("NeedsMigration", Turn.USER, stale, Fact("status.serve-storage"), undo)
        return Stage("NeedsMigration", Turn.USER, stale, Fact("status.migrate"), restow("migrate", name))
    older = tuple(reversed(ranked(crd.older)))
    if served := tuple(version for version in older if version in crd.served):
        return _awaiting_release(crd, "OldVersionServed", served)
    if older:
        return _awaiting_release(crd, "OldVersionListed", older, "--remove")
    if newer := next((version for version in ranked(crd.served) if precedes(storage, version)), None):
        why, check = Fact("status.try-newer", version=newer), restow("check", name, "--to", newer)
        return Stage("NewerVersionServed", Turn.VENDOR, (newer,), why, check)
    return Stage("Current", Turn.NOBODY)


def _awaiting_release(crd: Crd, state: str, old: tuple[str, ...], *flags: str) -> Stage:
    managed = bool(managed_by(crd))
    why = Fact("status.await-release", version=old[0], served=old[0] in crd.served, managed=managed)
    return Stage(
        state, Turn.VENDOR, old, why, None if managed else restow("retire", crd.name, old[0], *flags)
    )


def step_under(migration: Migration) -> tuple[Turn, Fact, Remedy | None]:
    """Returns the next step while an operator runs the Migration."""
    status, resource = migration.status, f"migrations.restow.dev/{migration.name}"
    if migration.suspend:
        resume = kubectl("patch", resource, "--type=merge", "-p", '{"spec":{"suspend":false}}')
        return Turn.USER, Fact("status.resume"), resume
    if status.phase is Phase.BLOCKED:
        return Turn.USER, Fact("status.describe"), kubectl("describe", resource)
    if status.reason == Reason.AWAITING_APPROVAL:
        return Turn.USER, Fact("status.approve"), approval(migration.name)
    if status.reason == Reason.OUTSIDE_MAINTENANCE_WINDOW:
        return Turn.OPERATOR, quoted(status.message), None
    if status.phase is Phase.WAITING and status.retire_after:
        return Turn.OPERATOR, Fact("status.await-window", until=status.retire_after), None
    if not status.reason:
        return Turn.OPERATOR, Fact("status.await-start"), None
    wait = kubectl("wait", "--for=condition=Migrated", "--timeout=1h", resource)
    return Turn.OPERATOR, Fact("status.await-operator"), wait
