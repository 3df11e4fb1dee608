"""The objects by which Flux and Argo CD are told what to install, and those that they refer to."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from restow.files.disk import CHART, KUSTOMIZATIONS
from restow.files.reading import objects_in
from restow.files.source import Source
from restow.model.facts import BadInput, Place
from restow.model.paths import Path
from restow.model.values import Json, dig
from restow.render.fields import items, mapping, text
from restow.render.revisions import Revision

FLUX, ARGO_CD = "toolkit.fluxcd.io/", "argoproj.io/"
INSTALLER = re.compile(rb"\.fluxcd\.io/v|kind: *[\"']?Application(?:Set)?\b")  # in a file that may hold one
VARIABLE = re.compile(r"(?<!\$)\$\{(\w+)(?::?[=-]([^}]*))?\}")  # Flux's, with its default


@dataclass(frozen=True)
class Way:
    """Says how a file was reached."""

    start: str | None = None  # the file or folder where the way began, unless at an installer's object
    namespace: str = ""
    variables: tuple[tuple[str, str], ...] = ()


_DIRECT = Way()


@dataclass(frozen=True)
class Object:
    value: Json
    source: Source
    at: Path
    way: Way
    originals: Sequence[Object]  # the objects and patches from which kustomize may have built it

    @property
    def kind(self) -> str:
        return text(self.value, "kind")

    @property
    def name(self) -> str:
        return text(self.value, "metadata", "name")

    @property
    def namespace(self) -> str:
        return self.way.namespace or text(self.value, "metadata", "namespace")

    @property
    def spec(self) -> Json:
        return mapping(self.value, "spec")

    def is_a(self, group: str, *kinds: str) -> bool:
        return self.kind in kinds and group in text(self.value, "apiVersion")

    def place(self, path: Path) -> Place:
        """Returns the line that gave a field its value, be it in a patch."""
        alike = (each for each in self.originals if (each.kind, each.name) == (self.kind, self.name))
        writer = next((each for each in alike if dig(each.value, *path) == dig(self.value, *path)), self)
        return Place(writer.source.name, writer.source.line((*writer.at, *path)))


_Index = dict[tuple[str, str], list[Object]]  # by kind and name


def objects_of(
    sources: Iterable[Source], way: Way = _DIRECT, originals: Sequence[Object] = ()
) -> list[Object]:
    found = []
    for source in sources:
        for at, value in objects_in(source.values, ()):
            if FLUX in text(value, "apiVersion") or text(value, "kind") == "ConfigMap":
                value = _substituted(value, dict(way.variables))
            found.append(Object(value, source, at, way, originals))
    return found


def _substituted(value: Any, variables: Mapping[str, str]) -> Any:
    """Fills in Flux's variables. One that has neither a value nor a default stays, to be named as unknown."""
    if isinstance(value, dict):
        return {key: _substituted(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [_substituted(item, variables) for item in value]
    if not isinstance(value, str) or "${" not in value:
        return value
    filled = VARIABLE.sub(lambda use: variables.get(use[1], use[0] if use[2] is None else use[2]), value)
    return {"true": True, "false": False}.get(filled, filled)


def files_with_pins(revision: Revision, files: Iterable[str]) -> dict[str, Source]:
    """Parses those of some files that may hold a pin, or the source of one."""
    found = {}
    for file in files:
        if revision.link(file) is None and revision.is_file(file):
            with contextlib.suppress(BadInput):
                if file.endswith((CHART, *KUSTOMIZATIONS)) or INSTALLER.search(revision.read(file)):
                    found[file] = revision.source(file)
    return found


class Catalog:
    """Finds the object that another refers to. `included` are the files and folders that others include."""

    def __init__(self, revision: Revision, included: Container[str]) -> None:
        self.revision, self._included = revision, included
        self._reached: _Index = defaultdict(list)

    def add(self, objects: Iterable[Object]) -> None:
        _indexed(objects, self._reached)

    @functools.cached_property
    def all_files(self) -> dict[str, Source]:
        """The files of the whole repository that may hold a pin, or the source of one."""
        return files_with_pins(self.revision, self.revision.walk(""))

    @functools.cached_property
    def _unreached(self) -> _Index:
        return _indexed(objects_of(self.all_files.values()), defaultdict(list))

    def find(self, kind: str, name: str, namespace: str, near: Object) -> Object | None:
        """Returns the fitting object that is nearest. A source may lie outside the given paths."""

        def fitting(index: _Index) -> list[Object]:
            return [obj for obj in index[kind, name] if not namespace or obj.namespace in (namespace, "")]

        def nearness(obj: Object) -> tuple[bool, bool, int]:
            # What counts is where it was built: the overlays of one base are all written in the same file.
            common = os.path.commonpath([os.path.abspath(each.source.name) for each in (obj, near)])
            return obj.way.start not in self._included, obj.source is near.source, len(common)

        found = fitting(self._reached)
        if not found and kind not in ("ConfigMap", "Secret"):
            found = fitting(self._unreached)
        return max(found, key=nearness, default=None)


def _indexed(objects: Iterable[Object], index: _Index) -> _Index:
    for obj in objects:
        index[obj.kind, obj.name].append(obj)
        if obj.kind == "ArtifactGenerator":  # Flux makes a source of each of its artifacts
            for artifact in items(obj.spec, "artifacts"):
                index["ExternalArtifact", text(artifact, "name")].append(obj)
    return index
