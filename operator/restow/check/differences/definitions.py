"""Finds what a release does to all of a CRD but its schemas."""

from collections.abc import Iterator
from typing import Any

from restow.check.crd_change import CrdChange, names_of
from restow.check.differences.schemas import Change
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice
from restow.model.paths import Path
from restow.model.reasons import Reason
from restow.model.values import Json, dig, same


def _fields(*names: str, **with_fields: Json) -> Json:
    return dict.fromkeys(names) | with_fields


# Every field that is judged somewhere or is harmless, as a tree. A change to any other is unproven.
_VERSION = _fields(
    *("name", "served", "storage", "deprecated", "deprecationWarning"),
    schema=_fields("openAPIV3Schema"),
    subresources=_fields(
        status={}, scale=_fields("specReplicasPath", "statusReplicasPath", "labelSelectorPath")
    ),
    selectableFields=_fields("jsonPath"),
    additionalPrinterColumns=_fields("name", "type", "format", "description", "priority", "jsonPath"),
)
_CLIENT = _fields("url", "caBundle", service=_fields("namespace", "name", "path", "port"))
SPEC = _fields(
    *("group", "scope", "preserveUnknownFields"),
    names=_fields("plural", "kind", "singular", "listKind", "shortNames", "categories"),
    versions=_VERSION,
    conversion=_fields("strategy", webhook=_fields("conversionReviewVersions", clientConfig=_CLIENT)),
)


def definition_changes(upgrade: CrdChange) -> Iterator[Change]:
    present, release = upgrade.present, upgrade.release
    had, has = names_of(present), names_of(release)
    for key in ("singular", "listKind", "shortNames", "categories"):
        gone = [name for name in had[key] if name not in has[key]]
        if gone and present.kind == release.kind:  # with another kind the release is refused anyway
            yield Change(Reason.NAME_REMOVED, ("spec", "names", key), tuple(gone))
    for version in (version for version in present.served if version in release.served):
        yield from _version_changes(present.versions[version], release.versions[version], version)
    for path in _unknown(present.spec, release.spec, SPEC | {"versions": None}, ("spec",)):
        yield Change(Reason.UNCLASSIFIED, path)
    for version, after in release.versions.items():
        for path in _unknown(present.versions.get(version), after, _VERSION, ()):
            yield Change(Reason.UNCLASSIFIED, path, version=version)


def _version_changes(before: Json, after: Json, version: str) -> Iterator[Change]:
    for name in ("status", "scale"):
        was, now = (dig(side, "subresources", name) for side in (before, after))
        path = ("subresources", name)
        if was is not None and now is None:
            yield Change(Reason.SUBRESOURCE_CHANGED, path, ("removed",), version)
        # A new scale subresource takes nothing away, unless a number of replicas is negative.
        elif name == "status" and was is None and now is not None:
            yield Change(Reason.SUBRESOURCE_CHANGED, path, ("added",), version)
        elif name == "scale" and was and any(dig(now, key) != text for key, text in was.items()):
            yield Change(Reason.SUBRESOURCE_CHANGED, path, ("changed",), version)
    had, has = (
        [item.get("jsonPath") for item in _mappings(side.get("selectableFields"))] for side in (before, after)
    )
    if gone := [str(path) for path in had if path not in has]:
        yield Change(Reason.SELECTABLE_FIELD_REMOVED, ("selectableFields",), tuple(gone), version)


def uneven_subresources(upgrade: CrdChange) -> Iterator[Notice]:
    for name, versions in sorted(_subresource_gaps(upgrade.release) - _subresource_gaps(upgrade.present)):
        fact = Fact("check.subresource-differs", name=name, versions=versions)
        yield Notice(Reason.SUBRESOURCE_DIFFERS, fact)


def _subresource_gaps(crd: Crd) -> set[tuple[str, tuple[str, ...]]]:
    def offered(version: str, name: str) -> object:
        value = dig(crd.versions[version], "subresources", name)
        return value is not None if crd.webhook else value  # a webhook may move the fields that scale names

    return {
        (name, tuple(sorted((version, crd.storage))))
        for name in ("status", "scale")
        for version in crd.served
        if offered(version, name) != offered(crd.storage, name)
    }


def _unknown(before: Any, after: Any, known: Json | None, path: Path) -> Iterator[Path]:
    """Yields the fields that differ, and that `known` lacks."""

    def held(value: Any, key: str) -> Any:
        """For a list, this is what its items hold."""
        return [item[key] for item in _mappings(value) if item.get(key) is not None]

    if known is not None:
        for key in dict.fromkeys(key for side in (before, after) for item in _mappings(side) for key in item):
            if key in known:
                yield from _unknown(held(before, key), held(after, key), known[key], (*path, key))
            elif not same(held(before, key), held(after, key)):
                yield (*path, key)


def _mappings(value: Any) -> list[Json]:
    if isinstance(value, list):
        return [mapping for item in value for mapping in _mappings(item)]
    return [value] if isinstance(value, dict) else []
