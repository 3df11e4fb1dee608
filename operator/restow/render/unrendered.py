"""The pins in files that are not rendered, so that a report can say what it did not check."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from restow.files.reading import KUSTOMIZATIONS, objects_in
from restow.files.source import Source
from restow.model.facts import Place
from restow.model.paths import Path
from restow.model.values import Json
from restow.render.argo_cd import sources_of
from restow.render.parts import items, mapping, text
from restow.render.pins import ARGO_CD, FLUX


@dataclass(frozen=True)
class Pin:
    name: str
    version: str
    source: Source = field(compare=False)
    at: Path = field(compare=False)

    @property
    def place(self) -> Place:
        return Place(self.source.name, self.source.line(self.at))


def pins_in(sources: Iterable[Source]) -> list[Pin]:
    return [
        Pin(name, text(obj, *path), source, (*at, *path))
        for source in sources
        for at, obj in objects_in(source.values, ())
        for name, path in _versions(obj, source.name)
        if name
    ]


def _versions(obj: Json, file: str) -> Iterator[tuple[str, Path]]:
    """Yields each chart's name, with the path to its version."""
    api_version, kind = text(obj, "apiVersion"), text(obj, "kind")
    if FLUX in api_version and kind in ("HelmRelease", "HelmChart"):
        spec = ("spec", "chart", "spec") if kind == "HelmRelease" else ("spec",)
        if mapping(obj, *spec):
            yield text(obj, *spec, "chart") or text(obj, "metadata", "name"), (*spec, "version")
    elif FLUX in api_version and kind == "OCIRepository":
        key = next((key for key in ("digest", "semver") if text(obj, "spec", "ref", key)), "tag")
        yield text(obj, "metadata", "name"), ("spec", "ref", key)
    elif ARGO_CD in api_version and kind == "Application":
        for at, source in sources_of(obj):
            artifact = text(source, "repoURL").partition("oci://")[2].rpartition("/")[2]
            yield text(source, "chart") or artifact, (*at, "targetRevision")
    elif file.endswith(("Chart.yaml", *KUSTOMIZATIONS)):
        for key in ("dependencies", "helmCharts"):
            yield from ((text(item, "name"), (key, at, "version")) for at, item in enumerate(items(obj, key)))
