"""What stands between an object and its next list, write or apply, and what to run about it."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact, Notice, Remedy, kubectl, restow
from restow.model.findings import BLOCKING, OTHER_CAUSES, Finding
from restow.model.former_labels import former_labels, manager_of, origins
from restow.model.next_apply import failing_entries, relabelling
from restow.model.ordinary_writes import erasable, erased, preferred_version
from restow.model.ownership import MANAGER, entries_of
from restow.model.paths import Path, allowed, format_path, generalise, parse_path, split_paths
from restow.model.reasons import Reason
from restow.model.schema.comparison import lossy_paths
from restow.model.schema.tree import mistyped
from restow.model.values import Json, dig, object_name

_MOST_KEPT = 100  # of the paths and managers of one harm
_MOST_SUBJECTS = 20  # for one reason


@dataclass
class _Affected:
    count: int = 0
    example: tuple[str, str] = ("", "")
    paths: set[str] = field(default_factory=set)
    managers: set[str] = field(default_factory=set)


class Harms:
    """Counts a CRD's objects by harm. It is pure, and its size does not depend on their number."""

    def __init__(self, crd: Crd, *, migrating: bool) -> None:
        """While a Migration is `migrating` the CRD, that reports what old versions would lose."""
        self._crd = crd
        self._preferred = preferred_version(crd)
        self._narrow = [version for version in crd.served if erasable(crd, version)]
        self._formers = former_labels(crd)
        self._allowed = _allowed_losses(crd)
        self._affected: dict[tuple[str, str], _Affected] = {}  # by reason, and by version or subject
        # Only a read through one of these shows what its objects hold beyond the storage version.
        self.wider_versions = [
            version
            for version in (() if crd.webhook or migrating else crd.stale)
            if version in crd.served and lossy_paths(crd.schema(version), crd.schema(crd.storage))
        ]

    def examine(self, shown: Mapping[str, Json], findings: Sequence[Finding]) -> None:
        """Takes one object by the versions that show it, and what validation found in it."""
        crd, obj = self._crd, shown[self._crd.storage]
        if crd.deleting:  # what it would lose no longer matters
            if finalizers := obj["metadata"].get("finalizers"):
                self._count(Reason.TERMINATING, "", obj, managers=finalizers)
            return
        wrong = [Finding(Reason.INVALID_IN_TARGET, path) for path in mistyped(obj, crd.schema(crd.storage))]
        # With no earlier schema to compare, a rule that limits edits is just the CRD's design.
        for reason, subject in dict.fromkeys((item.reason, item.subject) for item in (*wrong, *findings)):
            if reason != Reason.EDITS_RESTRICTED:
                self._count(reason, subject, obj)
        failing = failing_entries(crd, obj, crd.storage)
        for version in dict.fromkeys(named for _, named in failing):
            managers = [manager for manager, named in failing if named == version]
            self._count(Reason.NEXT_APPLY_FAILS, version, obj, managers=managers)
        for version in self._narrow:
            writers = self._writers(obj, version)
            # Setting a field that an entry's version lacks erases all entries, and so the writers' names.
            if writers or version == self._preferred or not entries_of(obj):
                self._count_loss(version, obj, erased(crd, obj, version), writers)
        left_behind = [path for version in self.wider_versions for path in self._only_in(shown, version)]
        self._count_loss(crd.storage, obj, left_behind, [])

    def _writers(self, obj: Json, version: str) -> list[str]:
        entries = (entry for entry in entries_of(obj) if version in origins(entry, self._formers))
        return [name for name in map(manager_of, entries) if name != MANAGER]

    def _only_in(self, shown: Mapping[str, Json], version: str) -> list[Path]:
        """Leaves out the version's defaults, which a read shows although nobody may have stored them."""
        crd, obj = self._crd, shown.get(version)
        return [
            path
            for path in (erased(crd, obj, crd.storage) if obj else ())
            if dig(obj, *path) != getattr(crd.schema(version).at(path), "default", None)
        ]

    def _count_loss(self, version: str, obj: Json, paths: list[Path], writers: list[str]) -> None:
        if lost := {format_path(generalise(path)) for path in paths if not allowed(self._allowed, path)}:
            self._count(Reason.DATA_LOSS, version, obj, sorted(lost), writers)

    def _count(
        self, reason: str, key: str, obj: Json, paths: Sequence[str] = (), managers: Sequence[str] = ()
    ) -> None:
        example = obj["metadata"].get("namespace", ""), obj["metadata"]["name"]
        known = [subject for same, subject in self._affected if same == reason]
        key = key if key in known or len(known) < _MOST_SUBJECTS else OTHER_CAUSES
        affected = self._affected.setdefault((reason, key), _Affected(example=example))
        affected.count += 1
        affected.example = min(affected.example, example)
        affected.paths.update(paths[:_MOST_KEPT] if len(affected.paths) < _MOST_KEPT else ())
        affected.managers.update(managers if len(affected.managers) < _MOST_KEPT else ())

    def notices(self) -> Iterator[tuple[Notice, bool]]:
        """Yields each harm, and whether it is a problem rather than a warning."""
        for (reason, key), affected in sorted(self._affected.items()):
            fact, remedy, grave = self._meaning(reason, key, affected)
            paths = tuple(sorted(affected.paths))
            yield Notice(reason, fact, paths, remedies=(remedy,) if remedy else ()), grave

    def _meaning(self, reason: str, key: str, affected: _Affected) -> tuple[Fact, Remedy | None, bool]:
        crd, (namespace, name) = self._crd, affected.example
        objects = Fact("status.objects", count=affected.count, example=object_name(namespace, name))
        paths, managers = tuple(sorted(affected.paths)), tuple(sorted(affected.managers))
        edit = kubectl(
            "edit", f"{crd.plural}.{crd.storage}.{crd.group}", name, *(("-n", namespace) if namespace else ())
        )
        if reason == Reason.TERMINATING:
            return Fact("status.finalizers", objects=objects, finalizers=managers), edit, True
        if reason == Reason.NEXT_APPLY_FAILS:
            gone = key not in crd.versions
            fact = Fact("status.apply-fails", objects=objects, managers=managers, version=key, gone=gone)
            return fact, relabelling(crd, [key]), gone
        if reason != Reason.DATA_LOSS:
            fact = Fact("status.invalid", objects=objects, reason=reason, subject=key, storage=crd.storage)
            return fact, edit if reason in BLOCKING else None, reason in BLOCKING
        if key == crd.storage:
            fact = Fact("status.any-write-erases", objects=objects, paths=paths, storage=key)
            return fact, restow("check", crd.name), True
        if key == self._preferred:
            full_name = f"{crd.plural}.{crd.storage}.{crd.group}"
            fact = Fact(
                "status.kubectl-erases", objects=objects, paths=paths, version=key, full_name=full_name
            )
            return fact, None, True
        # An entry shows how its manager last wrote, and not that it will write again.
        fact = Fact(
            "status.manager-erases",
            objects=objects,
            paths=paths,
            version=key,
            managers=managers,
            storage=crd.storage,
        )
        return fact, None, False


def _allowed_losses(crd: Crd) -> list[Path]:
    with contextlib.suppress(BadInput):
        return [*map(parse_path, split_paths(crd.annotations.get("restow.dev/allow-loss", "")))]
    return []
