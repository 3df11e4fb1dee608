"""Says whether an object's managedFields will fail its next server-side apply.

To apply, the API server reads the object under the schema of every version that an entry names. Under
strategy None nothing is pruned first, so one field that such a version lacks, even a default, is a 500.
"""

from collections.abc import Collection

from restow.model.crd import Crd
from restow.model.facts import Command, repeated, restow
from restow.model.ownership import entries_of, manager_of, version_of
from restow.model.schema.comparison import pairs
from restow.model.schema.tree import fits
from restow.model.values import Json
from restow.model.versions import precedes


def risky_versions(crd: Crd, version: str) -> set[str]:
    """Returns the versions that cannot hold every object of `version`. A webhook gives each its own."""
    return {
        other
        for other in crd.versions
        if other != version
        and crd.webhook is None
        and any(
            theirs is None or theirs.type not in (ours.type, None)
            for _, ours, theirs in pairs(crd.schema(version), crd.schema(other))
        )
    }


def failing_entries(crd: Crd, obj: Json, version: str) -> list[tuple[str, str]]:
    """Returns the manager and version of each entry that fails an apply. `obj` is as `version` shows it."""

    def fails(named: str) -> bool:
        if named not in crd.versions:
            return True
        return named != version and crd.webhook is None and not fits(obj, crd.schema(named))

    return [(manager_of(entry), version_of(entry)) for entry in entries_of(obj) if fails(version_of(entry))]


def relabelling(crd: Crd, versions: Collection[str]) -> Command:
    """Returns the command that moves the entries of these versions to the storage version."""
    if any(version in crd.stale for version in versions):  # repair leaves these to the migration
        return restow("migrate", crd.name)
    unasked = sorted(v for v in {*versions} & {*crd.served} - {crd.storage} if not precedes(v, crd.storage))
    return restow("repair", crd.name, *repeated("--from", unasked))
