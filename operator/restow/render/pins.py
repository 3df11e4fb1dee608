"""The objects by which Flux and Argo CD are told what to install."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from restow.model.facts import Place
from restow.model.paths import Path
from restow.model.values import Json
from restow.render.parts import items, mapping, text
from restow.render.revisions import Revision

FLUX, ARGO_CD = "toolkit.fluxcd.io/", "argoproj.io/"


@dataclass(frozen=True)
class Object:
    value: Json
    namespace: str
    file: str
    place: Callable[[Path], Place]
    found_in: str | None = None  # the file or folder, unless an installer's object led here

    @property
    def kind(self) -> str:
        return text(self.value, "kind")

    @property
    def name(self) -> str:
        return text(self.value, "metadata", "name")

    @property
    def spec(self) -> Json:
        return mapping(self.value, "spec")

    @property
    def known_as(self) -> list[tuple[str, str]]:
        """Its kind and name, and those of the sources that Flux makes of it."""
        made = items(self.spec, "artifacts") if self.kind == "ArtifactGenerator" else []
        return [(self.kind, self.name), *(("ExternalArtifact", text(item, "name")) for item in made)]

    def is_a(self, group: str, *kinds: str) -> bool:
        return self.kind in kinds and group in text(self.value, "apiVersion")


@dataclass(frozen=True)
class Folder:
    """A folder of this repository that an installer applies."""

    path: str
    overlay: Json = field(default_factory=dict)  # what it adds, as parts of a kustomization
    variables: dict[str, str] = field(default_factory=dict)
    recursive: bool = True


class Surroundings(Protocol):
    revision: Revision

    def find(self, kind: str, name: str, namespace: str, near: Object) -> Object | None: ...

    def is_here(self, url: str) -> bool: ...
