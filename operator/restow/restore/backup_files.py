"""Reads the copies that --backup saved. Their format is stored: every earlier one must still open."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path as File
from typing import Any

import msgspec

from restow.engine.backup import NOTE
from restow.engine.proof.losses import is_default
from restow.files.reading import objects_in, read_documents
from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact
from restow.model.ownership import written_at
from restow.model.paths import Path
from restow.model.values import Json, decode, dig, encode, has
from restow.restore.merging import Loss

# An earlier copy of the same object has a number, and a higher one is later.
_FILE_NAME = re.compile(r"[^.].*\.(?:ya?ml|json)(?:\.([0-9]{1,9}))?", re.I)

_Steps = tuple[str | int, ...]


class _Note(msgspec.Struct):
    """This is the annotation that `engine.backup` writes."""

    uid: str
    dropped: list[_Steps]
    changed: list[tuple[_Steps, Any]]
    added: list[tuple[_Steps, Any]] | None = None
    owners: list[Json] = []
    deleted: bool = False


@dataclass(frozen=True, kw_only=True)
class Copy:
    """Holds one object as one version showed it."""

    file: str
    age: float  # sorts the copies of an object, the latest first
    written: float
    group: str
    version: str
    kind: str
    namespace: str
    name: str
    packed: bytes  # a tenth of the size of its values, and a backup may hold many thousands
    owner_uids: frozenset[str]  # of its owner references
    # A backup without a note records none of these.
    uid: str | None = None
    losses: list[Loss] | None = None
    packed_entries: bytes = b"[]"  # its managedFields
    last_write: float = 0  # the latest time in those
    by_rules: bool = False  # its values were moved, so they go back together or not at all
    deleted: bool = False  # it was saved as its CRD was about to be deleted

    @property
    def saved(self) -> Json:
        saved: Json = decode(self.packed)
        return saved

    def without_defaults(self, crd: Crd, paths: list[Path]) -> list[Path]:
        """Leaves out the defaults of the copy's version, which a read shows although nobody stored them."""
        if self.version not in crd.versions:
            return paths
        saved, schema = self.saved, crd.schema(self.version)
        return [path for path in paths if not is_default(saved, path, schema)]


def read_backup(path: File) -> tuple[list[Copy], list[Fact]]:
    """Returns the copies in a folder or a file, and what is wrong with each file that cannot be used."""
    try:
        files = [path] if path.is_file() else sorted(filter(_is_backup, path.iterdir()))
    except OSError as error:
        raise BadInput(Fact("restore.folder-unreadable", folder=str(path), cause=error.strerror)) from None
    if not files:
        raise BadInput(Fact("restore.no-backup", folder=str(path)))
    copies, faults = list[Copy](), []
    for file in files:
        try:
            copies += list(_copies_in(file))
        except BadInput as error:
            faults.append(error.fact)
    return copies, faults


def _is_backup(file: File) -> bool:
    return bool(_FILE_NAME.fullmatch(file.name)) and not file.is_dir()


def _copies_in(file: File) -> Iterator[Copy]:
    documents = read_documents(str(file))
    if not documents:
        raise BadInput(Fact("restore.empty-file", file=str(file)))
    for document in documents:
        document.require_distinct_keys()
        try:
            # A List has no name, though a saved object can look like one in every other way.
            listed = () if dig(document.value, "metadata", "name") else objects_in(document.value, ())
            # A document that holds no object is refused like any other that is not a copy.
            for obj in [obj for _, obj in listed] or [document.value]:
                yield _copy(obj, file)
        except (AttributeError, KeyError, TypeError, ValueError):
            raise BadInput(Fact("restore.not-a-copy", place=document.place)) from None


def _copy(obj: Any, file: File) -> Copy:
    (group, version), metadata = obj["apiVersion"].split("/"), obj["metadata"]
    references = metadata.get("ownerReferences") or ()
    names = [group, version, obj["kind"], metadata["name"]]
    names += [reference[key] for reference in references for key in ("apiVersion", "kind", "name")]
    if not all(isinstance(name, str) and name not in ("", ".", "..") for name in names):
        raise ValueError
    text = (metadata.get("annotations") or {}).pop(NOTE, None)
    if not metadata.get("annotations"):
        metadata.pop("annotations", None)
    named = _FILE_NAME.fullmatch(file.name)
    copy = Copy(
        file=str(file),
        age=-int(named[1]) if named and named[1] else float("-inf"),
        written=file.stat().st_mtime,
        group=group,
        version=version,
        kind=obj["kind"],
        namespace=str(metadata.get("namespace") or ""),
        name=metadata["name"],
        packed=encode(obj),
        owner_uids=frozenset(reference["uid"] for reference in references),
    )
    if text is None:
        return copy
    note = msgspec.json.decode(text, type=_Note)
    return replace(
        copy,
        uid=note.uid,
        losses=_losses(note, obj),
        packed_entries=encode(note.owners),
        last_write=max(map(written_at, note.owners), default=0),
        by_rules=note.added is not None,
        deleted=note.deleted,
    )


def _losses(note: _Note, obj: Json) -> list[Loss]:
    lost = [*map(Loss, note.dropped), *(Loss(path, left) for path, left in note.changed)]
    added = [Loss(path, left) for path, left in note.added or ()]
    held = [loss.path for loss in lost] + [loss.path[:-1] for loss in added]
    if not all(loss.path for loss in lost + added) or not all(has(obj, path) for path in held):
        raise ValueError  # as in a file that was cut short
    return lost + added
