"""A Migration's conditions and printer columns follow from the rest of its status."""

from restow.model.durations import format_time
from restow.model.migration.status import Fate, Phase, Status
from restow.model.reasons import Reason
from restow.model.values import Json

# None is longer than the heading RETIRE-AFTER.
_WAITS: dict[str, str] = {
    Reason.AWAITING_APPROVAL: "approval",
    Reason.OUTSIDE_MAINTENANCE_WINDOW: "maintenance",
}
_PAUSED = (Reason.SUSPENDED, Reason.OPTED_OUT, *_WAITS)


def columns(status: Status) -> dict[str, str]:
    day = format_time(status.retire_after)[:10] if status.retire_after else "-"
    cells = {"progress": f"{status.done}/{status.total}", "retireAfter": _WAITS.get(status.reason, day)}
    if status.phase is Phase.COMPLETED and status.still_served:
        cells["retireAfter"] = "still-served"
    if status.sources:
        cells["from"] = ",".join(status.sources)
    return cells


def conditions(status: Status, earlier: list[Json], now: float, *, checking: bool = False) -> list[Json]:
    """`kubectl wait` reads Checked, Migrated and Retired; kstatus, and so Flux, reads the others."""
    own = status.reason, status.message
    migrated = bool(status.pruned_at) and status.reason != Reason.FOREIGN_PRUNE
    working = status.phase in (Phase.PENDING, Phase.MIGRATING) and status.reason not in _PAUSED
    stalled = status.phase in (Phase.BLOCKED, Phase.SUPERSEDED)
    pruned = Reason.PRUNED, f"Every object is stored in {status.target}."
    wanted = {
        "Migrated": (True, *pruned) if migrated else (False, *own),
        "Retired": _retired(status, migrated),
        "Ready": (status.phase in (Phase.WAITING, Phase.COMPLETED), *own),
        "Reconciling": (working, status.reason, status.message if working else ""),
        "Stalled": (stalled, status.reason, status.message if stalled else ""),
    }
    if status.checked_generation is not None or (checking and migrated):
        wanted["Checked"] = True, status.reason, "Nothing blocks the migration."
    elif checking:
        wanted["Checked"] = (False, *own)
    times = {(item["type"], item["status"]): item.get("lastTransitionTime") for item in earlier}
    return [
        {
            "type": kind,
            "status": str(holds),
            "reason": str(reason),
            "message": message,
            "observedGeneration": status.observed_generation,
            "lastTransitionTime": times.get((kind, str(holds))) or format_time(now),
        }
        for kind, (holds, reason, message) in wanted.items()
    ]


def _retired(status: Status, migrated: bool) -> tuple[bool, str, str]:
    if not status.retirements:
        return False, Reason.NOTHING_TO_RETIRE if status.crd_uid else status.reason, ""
    if migrated and all(item.fate is Fate.RETIRED for item in status.retirements):
        return True, "Retired", f"No longer served: {', '.join(item.version for item in status.retirements)}."
    return False, status.reason, status.message
