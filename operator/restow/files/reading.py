"""Reads the CRDs and the other documents that a command is given."""

import bisect
import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

from restow.files.crd_shape import crd_faults
from restow.files.disk import KUSTOMIZATIONS, Disk, label, read_bytes
from restow.files.parsing import Document
from restow.files.slips import first_slip
from restow.files.source import Source
from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact, kubectl
from restow.model.paths import Path
from restow.model.values import Json, dig, same

_CRD, _CRD_LIST = "CustomResourceDefinition", "CustomResourceDefinitionList"


class _FileCrd(Crd):
    """A CRD that knows where in a file it stands."""

    def __init__(self, raw: Json, source: Source, at: Path) -> None:
        super().__init__(raw)
        self.source, self.at = source, at
        self.document = source.documents[cast(int, at[0])]


def locate(crd: Crd, path: Path) -> tuple[str, int] | None:
    """Returns the file and line of a path into a CRD, or of its nearest parent, unless it has no file."""
    return (crd.source.name, crd.source.line((*crd.at, *path))) if isinstance(crd, _FileCrd) else None


def helm_source(crd: Crd) -> str:
    """Returns the chart's file from which `helm template` says that a CRD comes, if it says so."""
    if not isinstance(crd, _FileCrd):
        return ""
    above = bisect.bisect(crd.source.helm_sources, (crd.document.line,))
    return crd.source.helm_sources[above - 1][1] if above else ""


@dataclass(frozen=True)
class Release:
    """The objects in the files under some paths."""

    paths: Sequence[str]
    crds: list[Crd]  # in their order
    others: list[Json]
    charts: set[str]  # those that helm's comments name

    def require_crds(self) -> list[Crd]:
        if not self.crds:
            raise BadInput(Fact("files.no-crds", files=list(map(label, self.paths))))
        return self.crds


def read_crds(paths: Sequence[str]) -> list[Crd]:
    """Returns at least one CRD."""
    return read_release(paths).require_crds()


def read_release(paths: Sequence[str]) -> Release:
    return release_of(paths, read_sources(paths))


def read_sources(paths: Sequence[str]) -> list[Source]:
    """Reads files, every YAML and JSON file below a folder, or standard input for `-`."""
    files = (file for path in dict.fromkeys(paths) for file in Disk().walk(path))
    return [Source(read_bytes(file), label(file)) for file in files]


def release_of(paths: Sequence[str], sources: Iterable[Source]) -> Release:
    """Collects the objects, and refuses a CRD that is malformed or is defined in two ways."""
    found: dict[str, _FileCrd] = {}
    others, charts = [], set[str]()
    for source in sources:
        charts |= {name.partition("/")[0] for _, name in source.helm_sources}
        for at, raw in objects_in(source.values, ()):
            if raw.get("kind") != _CRD:
                others.append(raw)
                continue
            _require_usable(raw, source.documents[cast(int, at[0])], paths)
            crd = _FileCrd(raw, source, at)
            first = found.setdefault(crd.name, crd)
            if not same([first.spec, first.annotations], [crd.spec, crd.annotations]):
                places = {"first": first.document.place, "second": crd.document.place}
                raise _unusable(Fact("files.crd-twice", crd=crd.name, **places), paths)
    return Release(paths, [*found.values()], others, charts)


def read_documents(path: str) -> list[Document]:
    return [document for source in read_sources([path]) for document in source.documents]


@contextlib.contextmanager
def handwritten(*paths: str) -> Iterator[list[Document]]:
    """Reads documents that a person wrote. If the caller refuses them, it adds a likely cause."""
    sources = read_sources(paths)
    try:
        yield [document for source in sources for document in source.documents]
    except BadInput as error:
        for source in sources:
            if not source.is_json and (slip := first_slip(source.text)):
                raise BadInput(Fact("files.with-slip", fault=error, file=source.name, slip=slip)) from None
        raise


def objects_in(value: Any, at: Path) -> Iterator[tuple[Path, Json]]:
    """Yields the objects that stand alone, or in an array or a List."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from objects_in(item, (*at, index))
    elif not isinstance(value, dict):
        return
    elif not str(value.get("kind")).endswith("List") or not isinstance(value.get("items"), list):
        yield at, value
    else:
        # The API server leaves these two out of the items of one kind's list.
        implied = {"apiVersion": value.get("apiVersion"), "kind": _CRD} if value["kind"] == _CRD_LIST else {}
        for below, item in objects_in(value["items"], (*at, "items")):
            yield below, implied | item if implied else item


def _require_usable(raw: Json, document: Document, paths: Sequence[str]) -> None:
    document.require_distinct_keys()
    if fault := next(crd_faults(raw), None):
        name = dig(raw, "metadata", "name")
        raise _unusable(Fact("files.bad-crd", place=document.place, crd=name, fault=fault), paths)


def _unusable(fault: Fact, paths: Sequence[str]) -> BadInput:
    """In a kustomization, what looks like a broken CRD is usually a patch."""
    for path in paths:
        if Disk().find(path, *KUSTOMIZATIONS):
            return BadInput(Fact("files.unbuilt", fault=fault), kubectl("kustomize", path))
    return BadInput(fault)
