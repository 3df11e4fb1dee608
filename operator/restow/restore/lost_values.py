"""Works out which values of a saved object were lost.

The note in a backup says so. Without a note, a value that the live object lacks may
also have been removed on purpose, so it takes evidence to call it lost.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from restow.engine.backup import NOTE
from restow.model.crd import Crd
from restow.model.durations import parse_time
from restow.model.ownership import entries_of, fields_of, written_at
from restow.model.paths import Path, covers
from restow.model.schema.claims import is_claimed, values_at
from restow.model.schema.tree import as_stored
from restow.model.values import Json, differences, dig, has, value_at
from restow.model.versions import precedes
from restow.restore.backup_files import Copy
from restow.restore.merging import Loss

_NEVER_LOST = ("apiVersion", "kind", "metadata")


@dataclass(frozen=True)
class Lost:
    losses: list[Loss]
    unexplained: list[Path] = field(default_factory=list)  # missing, and nothing else is known to be lost
    edited: list[Path] = field(default_factory=list)  # different, and taken for later edits


def lost_values(copy: Copy, live: Json, crd: Crd, only: Sequence[Path]) -> Lost:
    """Takes the live object in the shape of the copy's version, and the paths that the user chose, if any."""
    saved = copy.saved
    if copy.losses is not None:
        return Lost([loss for loss in copy.losses if _is_chosen(only, loss.path)])
    if only:
        values = {key: value for key, value in saved.items() if key != "apiVersion"}
        return Lost([Loss(path) for pattern in only for path, _ in values_at(values, pattern)])
    if losses := _by_schema(saved, copy.version, crd):
        return Lost(losses)
    found = [item for item in differences(saved, live) if item.kind != "added"]
    missing = [item.path for item in found if item.kind == "dropped" and isinstance(item.path[-1], str)]
    lost = [path for path in missing if _never_removed(saved, path, live)]
    unexplained = [] if lost else [path for path in missing if path[0] not in _NEVER_LOST]
    others = [item.path for item in found if item.path[0] not in _NEVER_LOST]
    return Lost([*map(Loss, lost)], unexplained, [path for path in others if path not in lost + unexplained])


def missing_values(copy: Copy, live: Json, only: Sequence[Path], *, unfinished: bool) -> Lost:
    """Compares a deleted object's copy with the object that has its name now.

    If the restore itself has just made that one, it is `unfinished`: it still lacks its status.
    """

    def counts(path: Path) -> bool:
        if path[0] in _NEVER_LOST:
            return path[:2] in (("metadata", "labels"), ("metadata", "annotations"))
        return unfinished or path[0] != "status"

    kinds = ("dropped",) if unfinished else ("dropped", "changed")
    paths = [item.path for item in differences(copy.saved, live) if item.kind in kinds and counts(item.path)]
    return Lost([Loss(path, value_at(live, path)) for path in paths if _is_chosen(only, path)])


def still_wanted(losses: list[Loss], copy: Copy, later: Sequence[Copy]) -> list[Loss]:
    """Leaves out the losses at which a later copy has a value too, as that is the one to put back."""
    saved = copy.saved
    for newer in (other.saved for other in later):
        losses = [loss for loss in losses if not (has(newer, loss.path) and has(saved, loss.path))]
    return losses


def is_another(copy: Copy, live: Json) -> bool:
    """Says whether an object only has the name of the saved one. One made from the copy has its note."""
    metadata = live["metadata"]
    if copy.uid:
        return copy.uid != metadata["uid"] and copy.uid not in (dig(metadata, "annotations", NOTE) or "")
    return parse_time(metadata["creationTimestamp"]) > copy.written


def was_set_since(copy: Copy, live: Json, path: Path) -> bool:
    """Says whether a manager that has written the object since the backup owns this path."""
    recent = (entry for entry in entries_of(live) if written_at(entry) > (copy.last_write or copy.written))
    return any(is_claimed(fields_of(entry), copy.saved, path) for entry in recent)


def _is_chosen(only: Sequence[Path], path: Path) -> bool:
    return not only or any(covers(pattern[: len(path)], path) for pattern in only)


def _by_schema(saved: Json, version: str, crd: Crd) -> list[Loss]:
    """Returns what the versions that the object may have moved to cannot hold."""
    others = [] if crd.webhook else [name for name in crd.versions if name != version]
    losses: dict[Path, Loss] = {}
    for name in [name for name in others if precedes(version, name)] or others:
        left = as_stored(saved, crd.schema(name))
        for item in differences(saved, left):
            if item.kind != "added":
                losses[item.path] = Loss(item.path, value_at(left, item.path))
    return list(losses.values())


def _never_removed(saved: Json, path: Path, live: Json) -> bool:
    """Says whether a field was pruned. Removing one ends its ownership and raises the generation."""
    if live["metadata"].get("generation") == 1 and path[0] not in (*_NEVER_LOST, "status"):
        return True
    return any(is_claimed(fields_of(entry), saved, path) for entry in entries_of(live))
