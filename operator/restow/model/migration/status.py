"""A Migration's status holds what people read, and all that a restart needs.

Its messages are text that was stored. They are passed on, and nothing is decided by them.
"""

import enum
from dataclasses import dataclass

import msgspec
from msgspec import field

from restow.model.checks import Result
from restow.model.migration.checkpoint import Checkpoint
from restow.model.reasons import Reason
from restow.model.values import Json


class Phase(enum.StrEnum):
    PENDING = "Pending"
    MIGRATING = "Migrating"
    WAITING = "Waiting"
    BLOCKED = "Blocked"
    COMPLETED = "Completed"
    SUPERSEDED = "Superseded"


class Fate(enum.StrEnum):
    """This is where the retirement of one version stands."""

    PENDING = "Pending"
    UNSERVED = "Unserved"  # its managedFields entries have yet to be relabelled
    RETIRED = "Retired"
    SERVED_AGAIN = Reason.SERVED_AGAIN
    LEFT_TO_INSTALLER = "ManagedElsewhere"
    STILL_REFERENCED = "OwnerReferences"  # someone else unserved it first


class _Stored(msgspec.Struct, rename="camel", omit_defaults=True):
    pass


class StoredWarning(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    reason: str
    message: str
    dry_run: bool = False  # it tells what a real run would do


class StoredCheck(_Stored):
    name: str
    result: Result
    message: str = ""
    responsible: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Baseline:
    """This is what one API server had counted for a version at the last reading."""

    server: str
    requests: int
    since: float  # no client has called from this time on
    rose: bool  # false if restow only began to look at that time
    watches: int = 0  # open
    # Those of the requests that span the cluster, as the control plane's do.
    ended: int = 0  # watches
    brief: int = 0  # the watches among them that lasted only seconds
    lists: int = 0  # plain or streaming
    relisted: float = 0  # when a list was last put down to the control plane
    outlasted: float = 0  # the latest disturbance whose after-effects these counts include
    discounted: int = 0  # how many watches, on all servers together, are known to be the control plane's
    leader: str = ""  # the controller manager of that time, by when it took its Lease


class Retirement(_Stored, kw_only=True):
    version: str
    fate: Fate = field(default=Fate.PENDING, name="state")
    pruned_at: float | None = None
    after: float | None = None
    unserving_generation: int | None = field(default=None, name="unservingAtGeneration")
    baselines: list[Baseline] = field(default_factory=list)
    checks: list[StoredCheck] = field(default_factory=list)

    @property
    def open(self) -> bool:
        return self.fate in (Fate.PENDING, Fate.UNSERVED)

    @property
    def holds(self) -> list[StoredCheck]:
        return [check for check in self.checks if check.result in (Result.FAILED, Result.UNREADABLE)]


class Status(_Stored, kw_only=True):
    phase: Phase = Phase.PENDING
    reason: str = ""
    message: str = ""
    observed_generation: int = -1
    crd_uid: str = field(default="", name="crdUID")  # set once the Migration has begun
    sources: tuple[str, ...] = field(default=(), name="from")
    target: str = field(default="", name="to")
    flag_moved: bool = False
    moving_generation: int | None = field(default=None, name="movingAtGeneration")
    checkpoint: Checkpoint | None = None
    pruned_at: float | None = None
    # The CRD's latest generation at which storedVersions was known to be true.
    pruned_generation: int | None = field(default=None, name="prunedAtGeneration")
    # The rollback window that the deadlines were worked out with.
    window: float | None = field(default=None, name="windowSeconds")
    retirements: list[Retirement] = field(default_factory=list)
    still_served: list[str] = field(default_factory=list)
    # The CRD's generation when a dry run found nothing that blocks.
    checked_generation: int | None = field(default=None, name="checkedAtGeneration")
    next_window: float | None = None
    total: int = 0
    done: int = 0
    blocked_by_reason: dict[str, int] = field(default_factory=dict)
    blocked_objects: list[Json] = field(default_factory=list)
    findings: list[Json] = field(default_factory=list)
    warnings: list[StoredWarning] = field(default_factory=list)
    writers: list[str] = field(default_factory=list)

    @property
    def retire_after(self) -> float | None:
        """This is the next deadline, or the last once none is left."""
        deadlines = [item.after for item in self.retirements if item.after]
        upcoming = [item.after for item in self.retirements if item.after and item.open]
        return min(upcoming) if upcoming else max(deadlines, default=None)

    @property
    def edited_crd(self) -> bool:
        return bool(self.moving_generation or any(item.unserving_generation for item in self.retirements))


def may_have_edited(intended_at: int | None, generation: int) -> bool:
    """Tells whether an edit that the CRD does not show may have been made and reverted.

    The CRD's generation is recorded before the edit, so that even after a crash it is made only once.
    """
    return intended_at is not None and generation >= intended_at + 2
