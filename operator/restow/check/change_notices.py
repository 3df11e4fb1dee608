"""The differences between two CRDs as notices, each with its line in the release."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from restow.check.schema_changes import Change
from restow.files.reading import locate
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice, Place
from restow.model.paths import Path, Wildcard, format_path
from restow.model.reasons import Reason
from restow.model.values import dig

_OUTSIDE_THE_SCHEMA = (Reason.SUBRESOURCE_CHANGED, Reason.SELECTABLE_FIELD_REMOVED)


def notices_of(changes: Iterable[Change], release: Crd, *, live: bool) -> Iterator[Notice]:
    """One notice for each reason and version. Versions that change alike share one."""
    by_version: dict[tuple[str, str, str, bool], list[Change]] = defaultdict(list)
    for change in changes:
        by_version[
            change.through or change.version, change.reason, change.stored_as, bool(change.through)
        ].append(change)
    alike: dict[object, list[list[Change]]] = defaultdict(list)
    for (_, *cause), group in by_version.items():
        alike[*cause, *((change.path, change.details, change.managers) for change in group)].append(group)
    for groups in alike.values():
        first, versions = tuple(groups[0]), tuple(group[0].through or group[0].version for group in groups)
        yield Notice(
            first[0].reason,
            Fact("check_changes.changes", changes=first, versions=versions, live=live),
            tuple(format_path(change.path) for change in first),
            place=_place_of(first[0], release),
        )


def _place_of(change: Change, release: Crd) -> Place | None:
    if not change.version:
        return place_in(release, change.path)
    version = change.through or change.version
    if change.stored_as and change.reason not in (Reason.FIELD_DROPPED, Reason.FIELD_RENAMED):
        version = change.stored_as
    if change.reason in _OUTSIDE_THE_SCHEMA:
        return place_in(release, ("spec", "versions", list(release.versions).index(version), *change.path))
    return place_in_schema(release, version, change.path)


def place_in_schema(release: Crd, version: str, path: Path) -> Place | None:
    """The line of an object's field, or of the nearest parent that the schema has."""
    at: Path = ("spec", "versions", list(release.versions).index(version), "schema", "openAPIV3Schema")
    for step in path:
        if step is Wildcard.ITEM or isinstance(step, int):
            at = (*at, "items")
        elif dig(release.raw, *at, "properties", step) is not None:
            at = (*at, "properties", step)
        else:
            at = (*at, "additionalProperties")
    return place_in(release, at)


def place_in(crd: Crd, path: Path = ()) -> Place | None:
    found = locate(crd, path)
    return Place(*found) if found else None
