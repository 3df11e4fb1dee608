"""Finds what a release does to a CRD's schemas.

Only what the release introduces is reported, so that an old flaw does not fail every later change.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from restow.check.crd_change import CrdChange
from restow.check.differences.keywords import forbidden, keyword_changes
from restow.engine.validation.new_rules import declared_metadata
from restow.model.crd import Crd
from restow.model.ordinary_writes import preferred_version
from restow.model.paths import Path, Wildcard, allowed, covers, format_path
from restow.model.reasons import Reason
from restow.model.schema.comparison import lossy_paths, pairs
from restow.model.schema.tree import ANYTHING, EMBEDDED, RESOURCE_KEYS, Schema, compile_schema

LOSSES = (Reason.FIELD_DROPPED, Reason.FIELD_RENAMED, Reason.FIELD_RETYPED, Reason.SCHEMA_ADDED)
KEEP_VALUES = (Reason.VALIDATION_TIGHTENED, Reason.DEFAULT_CHANGED, Reason.VALUE_ADDED, Reason.MERGE_CHANGED)
ABOUT_THE_NODE = (Reason.UNCLASSIFIED, Reason.RELEASE_REFUSED)  # whatever an object holds there
_WIDER = {("integer", "number"), ("integer", "int-or-string"), ("string", "int-or-string")}
_NO_FIELDS = compile_schema({"type": "object"})


@dataclass(frozen=True)
class Change:
    reason: str
    path: Path
    details: tuple[str, ...] = field(default=(), compare=False)  # the keywords, types or names concerned
    version: str = ""
    stored_as: str = ""  # the storage version, if the change is on the way from `version` to it
    through: str = ""  # another version, if the change is on a write through that one
    managers: tuple[str, ...] = ()  # who is seen to make such writes

    @property
    def culprit(self) -> str:
        """Returns the version whose schema an object runs into."""
        return self.through or self.stored_as or self.version


def schema_changes(upgrade: CrdChange) -> Iterator[Change]:
    """Compares each version with its earlier self, and with the storage version."""
    present, release = upgrade.present, upgrade.release
    for version in release.versions if upgrade.changes else ():
        own = _within(upgrade, version)
        yield from (replace(change, version=version) for change in own)
        if version in release.served or version in upgrade.stored:
            yield from _newly_across(upgrade, version)
        if version in release.served and version not in present.versions:
            yield from _own_defaults(release, version)
        if version == upgrade.preferred:
            named = {change.path for change in own if change.reason in LOSSES}
            yield from (change for change in erasures(upgrade, version) if change.path not in named)


def refused_keywords(crd: Crd) -> Iterator[Change]:
    """Finds the keywords that a CRD may not use, where there is no earlier one to compare it with."""
    for version in crd.versions:
        found = changes(_NO_FIELDS, crd.schema(version))
        yield from (replace(item, version=version) for item in found if item.reason == Reason.RELEASE_REFUSED)


def _within(upgrade: CrdChange, version: str) -> list[Change]:
    def written(crd: Crd) -> tuple[object, bool]:
        return crd.versions[version].get("schema"), bool(crd.spec.get("preserveUnknownFields"))

    present, release = upgrade.present, upgrade.release
    if version in present.served or version in upgrade.stored:
        alike = written(present) == written(release)
        return [] if alike else changes(present.schema(version), release.schema(version))
    # A version that comes into use has no objects yet, so only its nodes themselves can be at fault.
    found = changes(_NO_FIELDS, release.schema(version)) if version in release.served else []
    return [change for change in found if change.reason in ABOUT_THE_NODE]


def _across(crd: Crd, source: str) -> list[Change]:
    """Compares one version with the storage version. A webhook may bridge any difference."""
    if crd.webhook or source == crd.storage or source not in crd.versions:
        return []
    found = changes(crd.schema(source), crd.schema(crd.storage))
    return [change for change in found if change.reason not in ABOUT_THE_NODE]


def _newly_across(upgrade: CrdChange, version: str) -> Iterator[Change]:
    def difference(change: Change) -> tuple[str, Path]:
        """Whether a field looks renamed depends on its neighbours."""
        return Reason.FIELD_DROPPED if change.reason == Reason.FIELD_RENAMED else change.reason, change.path

    today = (
        _across(upgrade.present, version) if not upgrade.flips and version in upgrade.present.served else []
    )
    known = set(map(difference, today))
    # A write is validated and defaulted by the version that it goes through, whichever is stored.
    moves = upgrade.flips and version in upgrade.stored
    for change in _across(upgrade.release, version):
        if difference(change) not in known and (moves or change.reason not in KEEP_VALUES):
            yield replace(change, version=version, stored_as=upgrade.release.storage)


def _own_defaults(release: Crd, version: str) -> Iterator[Change]:
    """A write through a version stores that version's defaults."""
    for change in _from_storage(release, version):
        if (change.reason, change.details) == (Reason.DEFAULT_CHANGED, ("added",)):
            yield Change(Reason.VALUE_ADDED, change.path, ("written",), version=version)


def _from_storage(crd: Crd, version: str | None) -> list[Change]:
    if crd.webhook or version == crd.storage or version not in crd.served:
        return []
    return changes(crd.schema(crd.storage), crd.schema(version))


def erasures(upgrade: CrdChange, version: str) -> Iterator[Change]:
    """Yields the stored fields that a write through `version` will take, and that its client keeps today."""
    found = [item for item in _from_storage(upgrade.release, version) if item.reason in LOSSES]
    if not found:
        return
    today = preferred_version(upgrade.present) if version == upgrade.preferred else version
    known = [item.path for item in _from_storage(upgrade.present, today) if item.reason in LOSSES]
    for item in (item for item in found if not allowed(known, item.path)):
        plain = Change(Reason.FIELD_DROPPED, item.path) if item.reason == Reason.FIELD_RENAMED else item
        yield replace(plain, version=upgrade.release.storage, through=version)


def changes(old: Schema, new: Schema) -> list[Change]:
    """Says what an object of `old` can run into in `new`. Nothing is repeated below a place that is named."""
    # The root is always an object, and never null.
    lossy = [path for path in lossy_paths(old, new) if path and path[0] is not Wildcard.ITEM]
    closed = [path for path in lossy if path[-1] is Wildcard.KEY and old.at(path) is ANYTHING]
    retyped: list[Path] = []

    def explained(path: Path) -> bool:
        below_closed = old.at(path) is ANYTHING and any(covers(top, path) for top in closed if top != path)
        return below_closed or allowed(retyped, path)

    found: list[Change] = []
    for path, before, after in pairs(old, new):
        if after is None or explained(path):
            continue
        if path and (new_type := _other_type(before, after)):
            retyped.append(path)
            found.append(Change(Reason.FIELD_RETYPED, path, (before.type or "", new_type)))
        else:
            found += (Change(Reason.NEW_REQUIRED_FIELD, (*path, key)) for key in _required(before, after))
            found += _node_changes(path, before, after)
    for path in (path for path in lossy if not explained(path)):
        found.append(Change(Reason.SCHEMA_ADDED, path) if path in closed else _loss(path, old, new))
    if old.raw and new.raw:
        for path, before, after in pairs(declared_metadata(old), declared_metadata(new), ("metadata",)):
            found += _node_changes(path, before, after) if after else ()
    return found


def _other_type(old: Schema, new: Schema) -> str | None:
    """Returns the new type, unless it takes every value of the old one."""
    if new.type not in (old.type, None) and (old.type, new.type) not in _WIDER:
        return new.type
    return EMBEDDED if new.embedded and not old.embedded else None


def _node_changes(path: Path, old: Schema, new: Schema) -> Iterator[Change]:
    if new is ANYTHING:  # the walk ends here
        if old.default is not None or old.has_defaults:
            yield Change(Reason.DEFAULT_CHANGED, path, ("removed",))
        return
    yield from (Change(reason, path, details) for reason, details in keyword_changes(old, new, root=not path))
    for key, child in new.properties.items():
        if old.child(key) is None:
            if child.default is not None:
                yield Change(Reason.VALUE_ADDED, (*path, key))
            for below, node, _ in pairs(child, child, (*path, key)):
                if refused := forbidden(node):
                    yield Change(Reason.RELEASE_REFUSED, below, refused)


def _required(old: Schema, new: Schema) -> Iterator[str]:
    """Yields the keys that are newly required, and that an object may lack."""
    for key in new.raw.get("required") or ():
        defaulted = any((schema.child(key) or ANYTHING).default is not None for schema in (old, new))
        set_by_server = key in RESOURCE_KEYS and new.child(key) is ANYTHING
        if not (defaulted or set_by_server or key in (old.raw.get("required") or ())):
            yield key


def _loss(path: Path, old: Schema, new: Schema) -> Change:
    before = old.at(path)
    if new.at(path) is not None:
        return Change(Reason.FIELD_DROPPED, path, ("nullable",) if before and before.nullable else ())
    old_parent, new_parent = old.at(path[:-1]), new.at(path[:-1])
    if before and old_parent and new_parent:
        # One field of a type goes and one of that type comes: anything else would be a guess.
        gone, come = _only_in(old_parent, new_parent, before), _only_in(new_parent, old_parent, before)
        if len(gone) == len(come) == 1:
            return Change(Reason.FIELD_RENAMED, path, (format_path((*path[:-1], come[0])),))
    return Change(Reason.FIELD_DROPPED, path)


def _only_in(first: Schema, second: Schema, like: Schema) -> list[str]:
    own = first.properties.keys() - second.properties.keys()
    return [key for key in own if first.properties[key].type == like.type]
