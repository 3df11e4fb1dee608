"""The files that commands are given: by name, by folder or on standard input."""

import bisect
import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

import click

from restow.files.crd_shape import crd_faults
from restow.files.parsing import BadFile, Document
from restow.files.slips import first_slip
from restow.files.source import Source
from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact, Place, kubectl
from restow.model.paths import Path
from restow.model.values import Json, dig, same

MOST_BYTES = 256 << 20
KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_SUFFIXES = (".yaml", ".yml", ".json")
_CRD, _CRD_LIST = "CustomResourceDefinition", "CustomResourceDefinitionList"


class _FileCrd(Crd):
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
    return [source for path in dict.fromkeys(paths) for source in _read_sources(path)]


def release_of(paths: Sequence[str], sources: Iterable[Source]) -> Release:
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
    """Reads a file, every YAML and JSON file below a folder, or standard input for `-`."""
    return [document for source in _read_sources(path) for document in source.documents]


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


def _read_sources(path: str) -> Iterator[Source]:
    return (Source(read_bytes(file), label(file)) for file in files_below(path))


def label(path: str) -> str:
    return "standard input" if path == "-" else click.format_filename(path)


def files_below(path: str) -> Iterator[str]:
    """A folder that cannot be listed is given as a file, so that reading it says why."""
    pending = [(path, path != "-")]
    while pending:
        path, may_be_folder = pending.pop()
        try:
            entries = sorted(os.scandir(path), key=lambda entry: entry.name) if may_be_folder else None
        except (OSError, ValueError):
            entries = None
        if entries is None:
            yield path
        for entry in reversed(entries or ()):
            is_folder = entry.is_dir(follow_symlinks=False)
            # A dot hides .git, and the second copy inside a mounted ConfigMap.
            if not entry.name.startswith(".") and (is_folder or _is_input(entry)):
                pending.append((entry.path.removeprefix("./"), is_folder))


def _is_input(entry: os.DirEntry[str]) -> bool:
    """A dangling link counts, so that it is named. A pipe does not, as reading it would hang."""
    is_named_so = entry.name.lower().endswith(_SUFFIXES) or entry.name in KUSTOMIZATIONS
    return is_named_so and (os.path.isfile(entry) or not os.path.exists(entry))


def read_bytes(path: str) -> bytes:
    place, data = Place(label(path), 1), bytearray()
    try:
        with click.open_file(path, "rb") as file:
            while len(data) <= MOST_BYTES and (chunk := file.read(1 << 16)):
                data += chunk
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", str(error))
        raise BadFile(place, Fact("files.unreadable", file=place.file, cause=cause), whole=True) from None
    if len(data) > MOST_BYTES:
        raise BadFile(place, Fact("files.too-large", file=place.file, most=MOST_BYTES >> 20), whole=True)
    return bytes(data)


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
    for path in paths:
        if any(os.path.isfile(os.path.join(path, name)) for name in KUSTOMIZATIONS):
            return BadInput(Fact("files.unbuilt", fault=fault), kubectl("kustomize", path))
    return BadInput(fault)
