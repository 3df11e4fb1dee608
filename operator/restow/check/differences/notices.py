"""The differences between two CRDs as notices, each with its line in the release."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from restow.check.differences.schemas import Change
from restow.files.reading import locate
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice, Place
from restow.model.paths import Path, Wildcard, format_path
from restow.model.reasons import Reason
from restow.model.values import dig

_OUTSIDE_THE_SCHEMA = (Reason.SUBRESOURCE_CHANGED, Reason.SELECTABLE_FIELD_REMOVED)


def notices_of(changes: Iterable[Change], release: Crd, *, live: bool) -> Iterator[Notice]:
    """Yields one notice for each reason and version. Versions that change alike share one."""
    by_version: dict[tuple[str, str, str, bool], list[Change]] = defaultdict(list)
    for item in changes:
        by_version[item.through or item.version, item.reason, item.stored_as, bool(item.through)].append(item)
    alike: dict[object, dict[str, list[Change]]] = defaultdict(dict)
    for (version, *cause), own in by_version.items():
        alike[*cause, *((item.path, item.details, item.managers) for item in own)][version] = own
    for twins in alike.values():
        own = next(iter(twins.values()))
        fact = Fact("check_changes.changes", changes=tuple(own), versions=tuple(twins), live=live)
        paths = tuple(format_path(item.path) for item in own)
        yield Notice(own[0].reason, fact, paths, place=_place_of(own[0], release))


def _place_of(change: Change, release: Crd) -> Place | None:
    if not change.version:
        return place_in(release, change.path)
    # The storage version has no line for a field that it lacks.
    lacking = change.stored_as and change.reason in (Reason.FIELD_DROPPED, Reason.FIELD_RENAMED)
    version = change.version if lacking else change.culprit
    if change.reason in _OUTSIDE_THE_SCHEMA:
        return place_in(release, ("spec", "versions", list(release.versions).index(version), *change.path))
    return place_in_schema(release, version, change.path)


def place_in_schema(release: Crd, version: str, path: Path) -> Place | None:
    """Returns the line of an object's field, or of the nearest parent that the schema has."""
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
