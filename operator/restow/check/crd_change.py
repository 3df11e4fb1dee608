"""One CRD as it is and as a release has it, and what follows from that for its versions."""

import functools
from dataclasses import dataclass
from typing import Any

from restow.model.crd import Crd
from restow.model.ordinary_writes import preferred_version
from restow.model.values import dig, same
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
        """Says whether `present` is a cluster's."""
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
        """Returns the versions that the release unserves or removes."""
        unserved = [version for version in self.present.served if version not in self.release.served]
        return list(dict.fromkeys(unserved + self.removed))

    @functools.cached_property
    def preferred(self) -> str | None:
        """Returns the version that kubectl will speak."""
        return preferred_version(self.release)

    @property
    def bridge(self) -> str | None:
        """Returns a version that both list, for the objects to be in before a stored one is removed."""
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
    def converts(self) -> bool:
        """Says whether a webhook will move objects to the release's storage version."""
        return bool(self.release.webhook and self.sources)

    @property
    def can_ask_webhook(self) -> bool:
        """Live objects go only to a webhook that the cluster trusts, for a version that it knows."""
        return self.same_webhook and self.release.storage in self.present.served

    @property
    def same_webhook(self) -> bool:
        return self.present.webhook_address == self.release.webhook_address

    @property
    def drops_webhook(self) -> bool:
        return bool(self.present.webhook) and not self.release.webhook

    @property
    def converted_to(self) -> str:
        """Returns the version that objects must be in before the webhook goes, if any has to move."""
        present, storage = self.present, self.release.storage
        target = storage if storage in present.served else present.storage
        return target if self.drops_webhook and self.stored != [target] else ""

    @property
    def touches(self) -> bool:
        """Says whether applying the release writes anything."""
        present, release = self.present, self.release
        marks = ((release.labels, present.labels), (release.annotations, present.annotations))
        return self.changes or any(not wanted.items() <= live.items() for wanted, live in marks)

    @functools.cached_property
    def changes(self) -> bool:
        return not (self.same_webhook and same(_shape(self.present), _shape(self.release)))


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


def _shape(crd: Crd) -> list[object]:
    return [
        _without_blanks(crd.spec["versions"]),
        names_of(crd),
        dig(crd.spec, "conversion", "webhook", "conversionReviewVersions"),
        crd.namespaced,
        bool(crd.spec.get("preserveUnknownFields")),
    ]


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
