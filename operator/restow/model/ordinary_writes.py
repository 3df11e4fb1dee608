"""Finds what a write through a version other than the storage version takes from an object.

Under strategy None the API server cuts an object down to the version that a client speaks, and stores what
comes back. So even `kubectl label` erases every field that its version lacks.
"""

from restow.model.crd import Crd
from restow.model.paths import Path
from restow.model.schema.comparison import lossy_paths
from restow.model.schema.tree import as_stored, prune
from restow.model.values import Json, content, differences
from restow.model.versions import ranked


def preferred_version(crd: Crd) -> str | None:
    """Returns the version that kubectl speaks unless it is told otherwise."""
    return next(iter(ranked(crd.served)), None)


def erasable(crd: Crd, version: str) -> list[Path]:
    """Returns the stored paths that `version` has no place for. Schemas cannot tell that of a webhook."""
    if crd.webhook or version == crd.storage:
        return []
    return lossy_paths(crd.schema(crd.storage), crd.schema(version))


def erased(crd: Crd, obj: Json, version: str) -> list[Path]:
    """Returns the paths at which a write through `version` takes a value. `obj` is in the storage version."""
    if crd.webhook:
        return []
    left = as_stored(prune(obj, crd.schema(version)), crd.schema(crd.storage))
    return [item.path for item in differences(content(obj), content(left)) if item.kind != "added"]
