"""One CRD as it is and as a release has it: whether that is accepted, and whether it can be undone."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from restow.model.crd import Crd
from restow.model.facts import Fact, Notice, restow
from restow.model.installers import managed_by
from restow.model.reasons import Reason
from restow.model.schema.structural import structural_faults
from restow.model.values import Json, dig, same
from restow.model.versions import ranked

_MAY_BE_FALSE = ("default", "example", "additionalProperties")
_OMITTED = ("properties", "subresources", "priority")


@dataclass(frozen=True)
class CrdChange:
    """`present` comes from a cluster, or from the files of an earlier release."""

    present: Crd
    release: Crd

    @property
    def live(self) -> bool:
        """Whether `present` is a cluster's."""
        return bool(self.present.uid)

    @property
    def stored(self) -> list[str]:
        return self.present.stored or [self.present.storage]

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(version for version in self.stored if version != self.release.storage)

    @property
    def removed(self) -> list[str]:
        return [version for version in self.present.versions if version not in self.release.versions]

    @property
    def withdrawn(self) -> list[str]:
        """The versions that the release unserves or removes."""
        unserved = [version for version in self.present.served if version not in self.release.served]
        return list(dict.fromkeys(unserved + self.removed))

    @property
    def bridge(self) -> str | None:
        """The version that both list, and that objects should be in before a stored one is removed."""
        present, release = self.present, self.release
        shared = [version for version in present.versions if version in release.versions]
        choices = [present.storage, release.storage, *ranked(shared)]
        usable = [version for version in choices if version in shared]
        return min(usable, key=lambda version: version not in present.served, default=None)

    @property
    def flips(self) -> bool:
        return self.present.storage != self.release.storage

    @property
    def reversible(self) -> bool:
        return self.release.storage in self.present.versions

    @property
    def drops_webhook(self) -> bool:
        return bool(self.present.webhook) and not self.release.webhook

    @property
    def converted_to(self) -> str:
        """The version that objects must be in before the webhook goes. Empty if none needs to move."""
        present, storage = self.present, self.release.storage
        target = storage if storage in present.served else present.storage
        return target if self.drops_webhook and self.stored != [target] else ""

    @property
    def same_webhook(self) -> bool:
        return _address(self.present) == _address(self.release)

    @property
    def touches(self) -> bool:
        """Whether applying the release writes anything."""
        present, release = self.present, self.release
        marks = ((release.labels, present.labels), (release.annotations, present.annotations))
        return self.changes or any(not wanted.items() <= live.items() for wanted, live in marks)

    @functools.cached_property
    def changes(self) -> bool:
        def shape(crd: Crd) -> list[object]:
            return [
                _without_blanks(crd.spec["versions"]),
                names_of(crd),
                dig(crd.spec, "conversion", "webhook", "conversionReviewVersions"),
                crd.namespaced,
                bool(crd.spec.get("preserveUnknownFields")),
            ]

        return not (self.same_webhook and same(shape(self.present), shape(self.release)))


def _without_blanks(value: Any) -> Any:
    """The API server leaves out a keyword that is false or empty."""
    if isinstance(value, list):
        return [*map(_without_blanks, value)]
    if not isinstance(value, dict):
        return value
    return {
        key: item if key in ("default", "enum", "example") else _without_blanks(item)
        for key, item in value.items()
        if key in _MAY_BE_FALSE
        or not (item is False or item in (None, "", []) or (key in _OMITTED and not item))
    }


def names_of(crd: Crd) -> dict[str, list[str]]:
    """Returns a CRD's names by their key, with the defaults that the API server fills in."""
    names = crd.spec["names"]
    categories = names.get("categories")
    return {
        "plural": [crd.plural],
        "singular": [names.get("singular") or crd.kind.lower()],
        "shortNames": [str(name) for name in names.get("shortNames") or ()],
        "kind": [crd.kind],
        "listKind": [str(names.get("listKind") or f"{crd.kind}List")],
        "categories": [*map(str, categories)] if isinstance(categories, list) else [],
    }


def _address(crd: Crd) -> Json | None:
    if crd.webhook is None:
        return None
    return {"url": crd.webhook.get("url"), "port": 443} | (crd.webhook.get("service") or {})


def refusals(upgrade: CrdChange) -> Iterator[Notice]:
    """Why the API server will not take the release."""
    present, release = upgrade.present, upgrade.release
    if dropped := [version for version in upgrade.stored if version in upgrade.removed]:
        yield _over_stored_versions(upgrade, tuple(dropped))
    fixed = {
        "spec.scope": present.namespaced == release.namespaced,
        "spec.names.kind": present.kind == release.kind,
        "spec.names.plural": present.plural == release.plural,
        "spec.group": present.group == release.group,
    }
    if paths := tuple(path for path, kept in fixed.items() if not kept):
        yield Notice(Reason.IMMUTABLE_FIELD, Fact("check.immutable", paths=paths), paths)
    # A cluster lets a CRD that is not structural stay so.
    if not (present.uid and any(non_structural(present))):
        yield from non_structural(release)


def _over_stored_versions(upgrade: CrdChange, dropped: tuple[str, ...]) -> Notice:
    present = upgrade.present
    if upgrade.bridge is None:
        fact = Fact(
            "check.no-shared-version", dropped=dropped, old=present.storage, new=upgrade.release.storage
        )
        return Notice(Reason.NO_SHARED_VERSION, fact)
    cause = Fact("check.stored-version-removed", dropped=dropped)
    return migrate_first(Reason.STORED_VERSION_REMOVED, cause, present, upgrade.bridge)


def migrate_first(reason: Reason, cause: Fact, present: Crd, target: str) -> Notice:
    """A problem that is cleared by moving every object to `target` before the release."""
    serving = [] if target in present.served else [restow("retire", present.name, target, "--undo")]
    flags = [] if target == present.storage else ["--to", target]
    installer = managed_by(present) if flags else None
    flags += ["--skip-check", "ManagedElsewhere"] if installer else []
    fact = Fact("check.migrate-first", cause=cause, target=target, installer=installer)
    return Notice(reason, fact, remedies=(*serving, restow("migrate", present.name, *flags)))


def non_structural(crd: Crd) -> Iterator[Notice]:
    for name, version in crd.versions.items():
        if faults := tuple(structural_faults(dig(version, "schema", "openAPIV3Schema"))):
            yield Notice(
                Reason.NON_STRUCTURAL_SCHEMA, Fact("check.not-structural", version=name, faults=faults)
            )


def cautions(upgrade: CrdChange) -> Iterator[Notice]:
    """What is accepted and loses nothing by itself, and is still worth knowing."""
    present, release = upgrade.present, upgrade.release
    if not upgrade.reversible:
        way_back = CrdChange(release, present).bridge
        yield Notice(
            Reason.NO_ROLLBACK, Fact("check.no-rollback", version=release.storage, way_back=way_back)
        )
    if release.storage not in release.served:
        yield Notice(
            Reason.STORAGE_VERSION_NOT_SERVED, Fact("check.storage-unserved", version=release.storage)
        )
    if upgrade.drops_webhook and (others := tuple(v for v in release.served if v != release.storage)):
        fact = Fact("check.conversion-removed", served=others, storage=release.storage)
        yield Notice(Reason.CONVERSION_REMOVED, fact)
