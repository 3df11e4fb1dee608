"""Records whose managedFields entries restow has relabelled, and from which version.

A relabelled entry looks as if its manager had moved on. So the truth is kept on the CRD, as entries of
its own managedFields that own no real field. No installer sees those as drift, and unlike an annotation
they outlive a `kubectl replace`.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from restow.model.crd import Crd
from restow.model.durations import format_time
from restow.model.ownership import entries_in, entries_of, manager_of, version_of, written_at
from restow.model.values import Json, dig

_PREFIX = "restow-relabelled-"
_MANAGERS, _ONTO, _SPARED = "f:relabelledManagers", "f:relabelledTo", "f:notRelabelled"
_UNTIL = "f:relabelledUntil"  # repeats the entry's time, as the server ignores a write that changes only that
_ANYONE = "*"  # stands for those beyond the first few
_MOST_MANAGERS = 20
_MOST_SPARED = 2000  # any more count as relabelled. These are enough to hold their version.


def _digest(entry: Json, uid: str) -> str:
    return f"{zlib.crc32(f'{uid} {manager_of(entry)}'.encode()):08x}"


@dataclass(frozen=True)
class Former:
    """Describes the entries that once named one version."""

    managers: frozenset[str] = frozenset()
    onto: frozenset[str] = frozenset()  # the versions that they were given
    until: float = 0  # an entry that is newer has been written again since
    spared: frozenset[str] = frozenset()  # digests of the entries that fit all that, and had another origin

    def covers(self, entry: Json, label: str, uid: str = "") -> bool:
        named = not self.managers.isdisjoint((manager_of(entry), _ANYONE))
        fits = named and label in self.onto and written_at(entry) <= self.until
        return fits and not (self.spared and _digest(entry, uid) in self.spared)

    def including(self, entry: Json, label: str, until: float) -> "Former":
        manager = manager_of(entry) if len(self.managers | {manager_of(entry)}) <= _MOST_MANAGERS else _ANYONE
        until = max(self.until, until, written_at(entry))
        return Former(self.managers | {manager}, self.onto | {label}, until, self.spared)


def former_labels(crd: Crd) -> dict[str, Former]:
    """Reads the record, by the version that the entries named."""

    def names(entry: Json, key: str) -> frozenset[str]:
        return frozenset(name.removeprefix("f:") for name in dig(entry, "fieldsV1", key) or ())

    return {
        manager_of(entry).removeprefix(_PREFIX): Former(
            names(entry, _MANAGERS), names(entry, _ONTO), written_at(entry), names(entry, _SPARED)
        )
        for entry in entries_of(crd.raw)
        if manager_of(entry).startswith(_PREFIX)
    }


def origins(entry: Json, formers: Mapping[str, Former], uid: str = "") -> list[str]:
    """Gives the versions that an entry's manager may last have written the object `uid` through."""
    label = version_of(entry)
    return [version for version, former in formers.items() if former.covers(entry, label, uid)] or [label]


def noted(
    formers: Mapping[str, Former], entries: Iterable[Json], label: str, until: float
) -> dict[str, Former]:
    """Gives the record as it must be before these entries are given `label`."""
    after = dict(formers)
    for entry in entries:
        for version in origins(entry, formers):
            if not (former := after.get(version) or Former()).covers(entry, label):
                after[version] = former.including(entry, label, until)
    return after


class Census:
    """Makes the record from every object, since one manager may write some through each version."""

    def __init__(self, formers: Mapping[str, Former], leaving: set[str], label: str) -> None:
        self._before, self._after = formers, dict(formers)
        self._leaving = leaving
        self._label = label
        # Digests and times, by manager and origins.
        self._seen: defaultdict[tuple[str, ...], list[tuple[str, float]]] = defaultdict(list)

    def observe(self, metadata: Json) -> None:
        for entry in entries_in(metadata):
            # The entries of a version that is noted already may be on their way to the same label.
            if version_of(entry) not in (*self._leaving, *self._before, self._label):
                continue
            uid = metadata.get("uid", "")
            came_from = origins(entry, self._before, uid)
            if len(seen := self._seen[manager_of(entry), *came_from]) < _MOST_SPARED:
                seen.append((_digest(entry, uid), written_at(entry)))
            for version in came_from if version_of(entry) in self._leaving else ():
                self._after[version] = self._after.get(version, Former()).including(entry, self._label, 0)

    @property
    def record(self) -> dict[str, Former]:
        return {
            version: replace(former, spared=self._spared(version, former))
            for version, former in self._after.items()
        }

    def _spared(self, version: str, former: Former) -> frozenset[str]:
        others = (
            digest
            for (manager, *came_from), seen in self._seen.items()
            if version not in came_from and not former.managers.isdisjoint((manager, _ANYONE))
            for digest, time in seen
            if time <= former.until
        )
        return frozenset(list(dict.fromkeys([*others, *former.spared]))[:_MOST_SPARED])


def with_former_labels(crd: Crd, formers: Mapping[str, Former]) -> list[Json]:
    """Gives the CRD's managedFields. Each record is an Apply, as the server merges all but ten Updates."""
    records = [
        {
            "manager": _PREFIX + version,
            "operation": "Apply",
            "apiVersion": crd.raw["apiVersion"],
            "time": format_time(former.until),
            "fieldsType": "FieldsV1",
            "fieldsV1": {
                key: {f"f:{name}": {} for name in sorted(names)}
                for key, names in (
                    (_MANAGERS, former.managers),
                    (_ONTO, former.onto),
                    (_SPARED, former.spared),
                    (_UNTIL, {format_time(former.until)}),
                )
                if names
            },
        }
        for version, former in formers.items()
    ]
    return [entry for entry in entries_of(crd.raw) if not manager_of(entry).startswith(_PREFIX)] + records
