"""Judges what stands between an object and its next list, write or apply, and what to run about it."""

import contextlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from restow.engine.proof.losses import wrong_types
from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact, Notice, Remedy, kubectl, restow
from restow.model.findings import BLOCKING, OTHER_CAUSES, Finding
from restow.model.former_labels import former_labels, origins
from restow.model.guard import ALLOW_LOSS
from restow.model.next_apply import failing_entries, relabelling
from restow.model.ordinary_writes import erasable, erased, preferred_version
from restow.model.ownership import MANAGER, entries_of, manager_of, version_of
from restow.model.paths import Path, allowed, format_path, generalise, parse_path, split_paths
from restow.model.reasons import Reason
from restow.model.resources import kubectl_object, through_version
from restow.model.schema.comparison import lossy_paths
from restow.model.values import Json, dig, name_of

_MOST_KEPT = 100  # of the paths and managers of one harm
_MOST_SUBJECTS = 20  # for one reason


@dataclass
class _Harm:
    example: str
    count: int = 0
    paths: set[str] = field(default_factory=set)
    culprits: set[str] = field(default_factory=set)  # field managers or finalizers


class Harms:
    """Counts a CRD's objects by harm. It is pure, and its size does not depend on their number."""

    def __init__(self, crd: Crd, *, migrating: bool) -> None:
        """While a Migration is `migrating` the CRD, that reports what old versions would lose."""
        self.names_other_versions = False  # than the storage version, in some object's managedFields
        # Only a read through one of these shows what its objects hold beyond the storage version.
        self.wider_versions: list[str] = []
        if not crd.webhook and not migrating:
            stale = (version for version in crd.stale if version in crd.served)
            self.wider_versions = [
                old for old in stale if lossy_paths(crd.schema(old), crd.schema(crd.storage))
            ]
        self._crd = crd
        self._full_name = through_version(crd.name, crd.storage)
        self._preferred = preferred_version(crd)
        self._narrower_versions = [version for version in crd.served if erasable(crd, version)]
        self._formers = former_labels(crd)
        self._harms = defaultdict[str, dict[str, _Harm]](dict)  # by reason, and by version or subject
        self._allowed: list[Path] = []
        with contextlib.suppress(BadInput):
            self._allowed = [*map(parse_path, split_paths(crd.annotations.get(ALLOW_LOSS, "")))]

    def examine(self, shown: Mapping[str, Json], findings: Sequence[Finding]) -> None:
        """Takes one object by the versions that show it, and what validation found in it."""
        crd, obj = self._crd, shown[self._crd.storage]
        self.names_other_versions |= any(version_of(entry) != crd.storage for entry in entries_of(obj))
        if crd.deleting:  # what it would lose no longer matters
            if finalizers := obj["metadata"].get("finalizers"):
                self._count(Reason.TERMINATING, "", obj, culprits=finalizers)
            return
        wrong = wrong_types(obj, crd.schema(crd.storage))
        for reason, subject in dict.fromkeys((item.reason, item.subject) for item in (*wrong, *findings)):
            # With no earlier schema to compare, a rule that limits edits is just the CRD's design.
            if reason != Reason.EDITS_RESTRICTED:
                self._count(reason, subject, obj)
        failing = failing_entries(crd, obj, crd.storage)
        for version in {named for _, named in failing}:
            managers = [manager for manager, named in failing if named == version]
            self._count(Reason.NEXT_APPLY_FAILS, version, obj, culprits=managers)
        for version in self._narrower_versions:
            writers = self._writers(obj, version)
            # Setting a field that an entry's version lacks erases all entries, and so the writers' names.
            if writers or version == self._preferred or not entries_of(obj):
                self._count_loss(version, obj, erased(crd, obj, version), writers)
        left_behind = [path for version in self.wider_versions for path in self._only_in(shown, version)]
        self._count_loss(crd.storage, obj, left_behind, set())

    def _writers(self, obj: Json, version: str) -> set[str]:
        uid = obj["metadata"].get("uid", "")
        entries = (entry for entry in entries_of(obj) if version in origins(entry, self._formers, uid))
        return set(map(manager_of, entries)) - {MANAGER}

    def _only_in(self, shown: Mapping[str, Json], version: str) -> Iterator[Path]:
        """Yields what only an old version shows, but for its defaults, which nobody may have stored."""
        if obj := shown.get(version):
            for path in erased(self._crd, obj, self._crd.storage):
                if dig(obj, *path) != getattr(self._crd.schema(version).at(path), "default", None):
                    yield path

    def _count_loss(self, version: str, obj: Json, paths: list[Path], writers: set[str]) -> None:
        if lost := {format_path(generalise(path)) for path in paths if not allowed(self._allowed, path)}:
            self._count(Reason.DATA_LOSS, version, obj, sorted(lost)[:_MOST_KEPT], writers)

    def _count(
        self,
        reason: str,
        subject: str,
        obj: Json,
        paths: Collection[str] = (),
        culprits: Collection[str] = (),
    ) -> None:
        known = self._harms[reason]
        if subject not in known and len(known) >= _MOST_SUBJECTS:
            subject = OTHER_CAUSES
        name = name_of(obj["metadata"])
        harm = known.setdefault(subject, _Harm(example=name))
        harm.count += 1
        for kept, more in ((harm.paths, paths), (harm.culprits, culprits)):
            if len(kept) < _MOST_KEPT:
                kept.update(more)

    def notices(self) -> Iterator[tuple[Notice, bool]]:
        """Yields each harm, and whether it is a problem rather than a warning."""
        for reason, known in sorted(self._harms.items()):
            for subject, harm in sorted(known.items()):
                kind, remedies, grave = self._meaning(reason, subject, harm)
                fact = Fact(
                    kind,
                    objects=Fact("status.objects", count=harm.count, example=harm.example),
                    reason=reason,
                    subject=subject,
                    paths=sorted(harm.paths),
                    culprits=sorted(harm.culprits) or [Fact("status.any-client")],
                    storage=self._crd.storage,
                    resource=self._full_name,
                )
                yield Notice(reason, fact, tuple(sorted(harm.paths)), remedies=remedies), grave

    def _meaning(self, reason: str, subject: str, harm: _Harm) -> tuple[str, tuple[Remedy, ...], bool]:
        """Returns the kind of a harm's fact, its remedies, and whether it is a problem."""
        crd, edit = self._crd, kubectl("edit", *kubectl_object(self._full_name, harm.example))
        match reason:
            case Reason.TERMINATING:
                return "status.finalizers", (edit,), True
            case Reason.NEXT_APPLY_FAILS if subject in crd.versions:
                return "status.apply-fails", (relabelling(crd, [subject]),), False
            case Reason.NEXT_APPLY_FAILS:
                return "status.every-apply-fails", (relabelling(crd, [subject]),), True
            case Reason.DATA_LOSS if subject == crd.storage:
                return "status.any-write-erases", (restow("check", crd.name),), True
            case Reason.DATA_LOSS if subject == self._preferred:
                return "status.kubectl-erases", (), True
            case Reason.DATA_LOSS:  # an entry shows how its manager last wrote, and not that it will again
                return "status.manager-erases", (), False
        return ("status.invalid", (edit,), True) if reason in BLOCKING else ("status.invalid", (), False)
