"""The differences between two definitions of a CRD."""

from collections.abc import Sequence

from restow.check.differences.schemas import LOSSES, Change
from restow.model.paths import format_path
from restow.model.reasons import Reason
from restow.model.schema.tree import CEL, EMBEDDED, LIST_TYPE
from restow.report.phrases import listed
from restow.report.words import Template, Words
from restow.report.words.check import ON_THE_CLUSTER, places

_DROPS = (
    "The release drops {paths} from {source}. Objects lose that as soon as it is applied.",
    "A write through {source} loses {paths}, which the storage version {target} lacks.",
)
# For a version's own schema, and for a version that is stored as another under strategy None.
_CAUSES: dict[str, tuple[str, ...]] = {
    Reason.FIELD_DROPPED: _DROPS,
    Reason.FIELD_RENAMED: _DROPS,
    Reason.FIELD_RETYPED: (
        "The release changes the type of {paths} within {source}. Objects keep the old type and "
        "become invalid.",
        "From {source} to the storage version {target}, the type of {paths} changes. Strategy None converts "
        "no value, so objects become invalid.",
    ),
    Reason.SCHEMA_ADDED: (
        "{source} had no schema for {paths} and kept every field there. Objects lose each one that the new "
        "schema does not name.",
        "{source} has no schema for {paths} and keeps every field there. Every write loses those that the "
        "storage version {target} does not name.",
    ),
    Reason.NEW_REQUIRED_FIELD: (
        "{source} now requires {paths}. Manifests and edits that lack it will be refused.",
        "{target} requires {paths}, and {source} does not. An object from {source} that lacks it may be "
        "refused on its next edit.",
    ),
    Reason.VALIDATION_TIGHTENED: (
        "{source} is stricter about {paths}. An object that was valid may be refused.",
        "{target} is stricter than {source} about {paths}. An object that was valid may be refused.",
    ),
    Reason.DEFAULT_CHANGED: (
        "{source} has another default for {paths}. An object that does not set the field will differ.",
        "From {source} to {target}, the default of {paths} differs. An object that does not set the field "
        "will differ.",
    ),
    Reason.VALUE_ADDED: (
        "{source} gains {paths}, with a default that existing objects get too.",
        "{target} adds {paths}, with a default that objects from {source} get too.",
    ),
    Reason.MERGE_CHANGED: (
        "In {source}, server-side apply merges {paths} differently, so one manager may replace "
        "another's part.",
        "From {source} to {target}, server-side apply merges {paths} differently, so one manager may replace "
        "another's part.",
    ),
    Reason.SUBRESOURCE_CHANGED: (
        "{source} changes {paths}. Writes that work today will be dropped or get 404. "
        "Their clients must change with the release.",
    ),
    Reason.SELECTABLE_FIELD_REMOVED: (
        "{source} has fewer {paths}. A list or watch that selects by one is refused.",
    ),
    Reason.NAME_REMOVED: ("The release takes names from {paths}. Commands that use them stop working.",),
    Reason.RELEASE_REFUSED: ("The API server will refuse {source}, as a CRD may not use this at {paths}.",),
    Reason.UNCLASSIFIED: (
        "The release differs at {paths}. restow does not know that field. Judge it yourself, and waive it.",
    ),
    Reason.ALLOWED_LOSS: ("{source} gives up {paths}, as allowed.",),
}
_NEED_A_LOOK = (*LOSSES, Reason.NEW_REQUIRED_FIELD, Reason.VALIDATION_TIGHTENED, Reason.DEFAULT_CHANGED)
_TO_STORAGE = "Move clients and manifests to the storage version. restow convert does that for manifests."
_RULE_OUT = "Make sure that no client or manifest of that version depends on it."
_NAMES = {
    CEL: "a CEL rule",
    LIST_TYPE: "distinct items",
    EMBEDDED: "an embedded resource",
    "nullable": "when null",
    "written": "once an object is written through it",
    "": "any type",
}


def detail(change: Change) -> str:
    parts = [_NAMES.get(part, part) for part in change.details]
    if change.reason == Reason.FIELD_RENAMED:
        return f"renamed to {parts[0]}?"
    return (" to " if change.reason in (Reason.FIELD_RETYPED, Reason.MERGE_CHANGED) else ", ").join(parts)


def _shown(change: Change) -> str:
    path = change.path[:-1] if change.reason == Reason.SCHEMA_ADDED else change.path
    writers = f"; written by {listed(change.managers)}" if change.managers and not change.through else ""
    note = detail(change) + writers if change.reason != Reason.ALLOWED_LOSS else ""
    return (format_path(path) or "the object") + (f" ({note})" if note else "")


def _changes(changes: Sequence[Change], versions: Sequence[str], live: bool) -> Template:
    first, paths = changes[0], places(map(_shown, changes))
    source = versions[0] + (f" (and {', '.join(versions[1:])})" if versions[1:] else "")
    cause = _CAUSES[first.reason][-1 if first.stored_as else 0].format(
        paths=paths, source=source, target=first.stored_as
    )
    fix = _TO_STORAGE if first.stored_as else _RULE_OUT
    if first.through and first.reason in LOSSES:
        harm = "erase managedFields over" if first.reason == Reason.FIELD_RETYPED else "erase"
        writers = listed(first.managers) or "kubectl"
        cause = f"A write by {writers} through {source} will {harm} {paths}, once an object holds that."
        fix = _TO_STORAGE if first.managers else "Leave those fields unset."
    if first.reason not in _NEED_A_LOOK:
        return cause
    return cause, fix if live else ON_THE_CLUSTER


WORDS: Words = {"changes": _changes}
