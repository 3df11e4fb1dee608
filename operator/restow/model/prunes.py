"""Tells whether a CRD's storedVersions can be trusted. The API server takes anyone's word for that list.

restow records its own prune by owning the list in the CRD's managedFields. Whoever shortens the list takes it
from restow, and a version that the server appends does not. A list with no owner proves nothing, as an apply
can shorten it and then let go of it.
"""

from restow.model.crd import Crd
from restow.model.durations import format_time, parse_time
from restow.model.facts import Fact, Notice, restow
from restow.model.installers import last_change
from restow.model.ownership import MANAGER, entries_in, entries_of, manager_of, owns, relabel
from restow.model.reasons import Reason
from restow.model.values import Json

_LONGEST_WRITE_SECONDS = 40  # the server allows 34


def _owns_the_list(entry: Json) -> bool:
    return owns(entry, "status", "storedVersions")


def on_record(crd: Crd) -> bool:
    """Tells whether restow was the last to shorten storedVersions, or has rewritten every object since."""
    return any(entry.get("manager") == MANAGER and _owns_the_list(entry) for entry in entries_of(crd.raw))


def is_proven(crd: Crd) -> bool:
    """Tells whether storedVersions is certain to name every listed version that etcd holds an object in."""
    if on_record(crd) or not crd.uid or crd.versions.keys() <= {*crd.stored}:
        return True
    return _never_edited(crd) and not shows_a_prune(crd)


def _never_edited(crd: Crd) -> bool:
    return crd.metadata.get("generation") == 1


def other_pruners(crd: Crd) -> list[str]:
    """Returns the managers that shortened storedVersions, or may have and then let go of it."""
    if on_record(crd):
        return []
    return [
        manager_of(entry)
        for entry in entries_of(crd.raw)
        if (not _never_edited(crd) if _applies_status(entry) else _owns_the_list(entry))
    ]


def _applies_status(entry: Json) -> bool:
    """An apply comes to own a list that it leaves as it is, and may own none that it has shortened."""
    return (entry.get("operation"), entry.get("subresource")) == ("Apply", "status")


def migrator_failed(crd: Crd) -> bool:
    """Kubernetes' own migrator prunes even when it has failed, and leaves this condition."""
    marks = {(condition["type"], condition.get("reason")) for condition in crd.conditions}
    return ("StorageMigrating", "MigrationFailed") in marks and not on_record(crd)


def shows_a_prune(crd: Crd) -> bool:
    """Tells whether there is a sign that someone else pruned. Erased managedFields count as one."""
    erased = crd.uid and not entries_of(crd.raw) and not _never_edited(crd)
    return bool(other_pruners(crd) or migrator_failed(crd) or erased)


def distrusted(crd: Crd) -> Crd:
    """Returns the CRD with all its versions in storedVersions, if someone else has pruned them."""
    return crd.as_if_storing(crd.versions) if shows_a_prune(crd) else crd


def written_since_the_flip(crd: Crd, metadata: Json) -> bool:
    """Tells whether an object's own timestamps show that it is in the storage version."""
    changed = last_change(crd)
    times = [metadata.get("creationTimestamp"), *(e.get("time") for e in entries_in(metadata))]
    return changed is not None and any(
        parse_time(time) > changed + _LONGEST_WRITE_SECONDS for time in times if time
    )


def unproven_prune(crd: Crd, version: str) -> Notice | None:
    """Returns what stands in the way of removing a version that storedVersions does not name."""
    if is_proven(crd) or version in crd.stored:
        return None
    failed = migrator_failed(crd)
    fact = Fact("migrate.unproven-prune", version=version, pruners=tuple(other_pruners(crd)), failed=failed)
    reason = Reason.STILL_STORED if failed else Reason.FOREIGN_PRUNE
    return Notice(reason, fact, remedies=(restow("migrate", crd.name),))


def foreign_prune(crd: Crd, version: str) -> Notice | None:
    """Does the same, but only on a sign of a prune. It is for a report that is not about a removal."""
    return unproven_prune(crd, version) if shows_a_prune(crd) else None


def prune_adopted(crd: Crd, now: float) -> list[Json]:
    """Returns managedFields with restow's prune on record. Writing the same list changes no owner."""
    ours: Json = {
        "manager": MANAGER,
        "operation": "Update",
        "subresource": "status",
        "apiVersion": crd.raw["apiVersion"],
        "time": format_time(now),
        "fieldsType": "FieldsV1",
        "fieldsV1": {"f:status": {"f:storedVersions": {}}},
    }
    return relabel([*entries_of(crd.raw), ours], (), ours["apiVersion"])  # which merges it with a twin
