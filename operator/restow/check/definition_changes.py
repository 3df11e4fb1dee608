"""What a release does to all of a CRD but its schemas."""

from collections.abc import Iterator
from typing import Any

from restow.check.crd_change import CrdChange, names_of
from restow.check.schema_changes import Change
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice
from restow.model.paths import Path
from restow.model.reasons import Reason
from restow.model.values import Json, dig, same

# Every field that is known, as a tree. A change to any other is unproven.
JUDGED, HARMLESS = "judged here, or with the schemas and versions", "harmless"


def _all(verdict: str, *keys: str) -> Json:
    return dict.fromkeys(keys, verdict)


_VERSION: Json = {
    **_all(JUDGED, "name", "served", "storage"),
    **_all(HARMLESS, "deprecated", "deprecationWarning"),
    "schema": _all(JUDGED, "openAPIV3Schema"),
    "subresources": {
        "status": {},
        "scale": _all(JUDGED, "specReplicasPath", "statusReplicasPath", "labelSelectorPath"),
    },
    "selectableFields": _all(JUDGED, "jsonPath"),
    "additionalPrinterColumns": _all(
        HARMLESS, "name", "type", "format", "description", "priority", "jsonPath"
    ),
}
_CLIENT: Json = {
    **_all(JUDGED, "url", "caBundle"),
    "service": _all(JUDGED, "namespace", "name", "path", "port"),
}
SPEC: Json = {
    **_all(JUDGED, "group", "scope", "preserveUnknownFields"),
    "names": _all(JUDGED, "plural", "kind", "singular", "listKind", "shortNames", "categories"),
    "versions": _VERSION,
    "conversion": {
        "strategy": JUDGED,
        "webhook": {"conversionReviewVersions": JUDGED, "clientConfig": _CLIENT},
    },
}


def definition_changes(upgrade: CrdChange) -> Iterator[Change]:
    present, release = upgrade.present, upgrade.release
    had, has = names_of(present), names_of(release)
    for key in ("singular", "listKind", "shortNames", "categories"):
        gone = [name for name in had[key] if name not in has[key]]
        if gone and present.kind == release.kind:  # with another kind the release is refused anyway
            yield Change(Reason.NAME_REMOVED, ("spec", "names", key), tuple(gone))
    for version in (version for version in present.served if version in release.served):
        yield from _version_changes(present.versions[version], release.versions[version], version)
    yield from _unknown_changes(upgrade)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _version_changes(before: Json, after: Json, version: str) -> Iterator[Change]:
    for name in ("status", "scale"):
        was, now = (dig(side, "subresources", name) for side in (before, after))
        if (was is None) != (now is None):
            how = "added" if was is None else "removed"
            # A new scale subresource takes nothing away, unless a number of replicas is negative.
            if (name, was) != ("scale", None):
                yield Change(Reason.SUBRESOURCE_CHANGED, ("subresources", name), (how,), version)
        elif name == "scale" and was and any(dig(now, key) != path for key, path in was.items()):
            yield Change(Reason.SUBRESOURCE_CHANGED, ("subresources", name), ("changed",), version)
    had, has = (
        [dig(item, "jsonPath") for item in _as_list(side.get("selectableFields"))] for side in (before, after)
    )
    if gone := [str(path) for path in had if path not in has]:
        yield Change(Reason.SELECTABLE_FIELD_REMOVED, ("selectableFields",), tuple(gone), version)


def uneven_subresources(upgrade: CrdChange) -> Iterator[Notice]:
    for name, versions in sorted(_subresource_gaps(upgrade.release) - _subresource_gaps(upgrade.present)):
        yield Notice(
            Reason.SUBRESOURCE_DIFFERS, Fact("check.subresource-differs", name=name, versions=versions)
        )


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


def _unknown_changes(upgrade: CrdChange) -> Iterator[Change]:
    def by_name(crd: Crd) -> Json:
        return crd.spec | {"versions": None}

    present, release = upgrade.present, upgrade.release
    for path in _unknown(by_name(present), by_name(release), SPEC, ("spec",)):
        yield Change(Reason.UNCLASSIFIED, path)
    for version, after in release.versions.items():
        for path in _unknown(present.versions.get(version), after, _VERSION, ()):
            yield Change(Reason.UNCLASSIFIED, path, version=version)


def _unknown(before: Any, after: Any, known: Json | str, path: Path) -> Iterator[Path]:
    def held(value: Any, key: str) -> Any:
        """For a list, this is what its items hold."""
        return [item[key] for item in _mappings(value) if item.get(key) is not None]

    if isinstance(known, dict):
        for key in dict.fromkeys(key for side in (before, after) for item in _mappings(side) for key in item):
            if key in known:
                yield from _unknown(held(before, key), held(after, key), known[key], (*path, key))
            elif not same(held(before, key), held(after, key)):
                yield (*path, key)


def _mappings(value: Any) -> list[Json]:
    if isinstance(value, list):
        return [mapping for item in value for mapping in _mappings(item)]
    return [value] if isinstance(value, dict) else []
