"""The pins in files that are not rendered, so that a report can say what it did not check."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from restow.files.disk import CHART, KUSTOMIZATIONS
from restow.files.reading import objects_in
from restow.files.source import Source
from restow.model.facts import Place
from restow.model.paths import Path
from restow.render.argo_cd import sources_of
from restow.render.fields import items, mapping, text
from restow.render.objects import ARGO_CD, FLUX, Object, Way


@dataclass(frozen=True)
class Pin:
    name: str
    version: str
    place: Place = field(compare=False)


def pins_in(sources: Iterable[Source]) -> list[Pin]:
    """Returns the pins as they are written. A variable stays, as the cluster may override its default."""
    objects = (
        Object(value, source, at, Way(), ())
        for source in sources
        for at, value in objects_in(source.values, ())
    )
    return [
        Pin(name, text(obj.value, *path), obj.place(path))
        for obj in objects
        for name, path in _versions(obj)
        if name
    ]


def _versions(obj: Object) -> Iterator[tuple[str, Path]]:
    """Yields the name of each chart that an object pins, with the path to its version."""
    if obj.is_a(FLUX, "HelmRelease", "HelmChart"):
        spec = ("spec", "chart", "spec") if obj.kind == "HelmRelease" else ("spec",)
        if mapping(obj.value, *spec):
            yield text(obj.value, *spec, "chart") or obj.name, (*spec, "version")
    elif obj.is_a(FLUX, "OCIRepository"):
        key = next((key for key in ("digest", "semver") if text(obj.spec, "ref", key)), "tag")
        yield obj.name, ("spec", "ref", key)
    elif obj.is_a(ARGO_CD, "Application"):
        for at, source in sources_of(obj.value):
            artifact = text(source, "repoURL").partition("oci://")[2].rpartition("/")[2]
            yield text(source, "chart") or artifact, (*at, "targetRevision")
    elif obj.source.name.endswith((CHART, *KUSTOMIZATIONS)):
        for key in ("dependencies", "helmCharts"):
            for index, item in enumerate(items(obj.value, key)):
                yield text(item, "name"), (key, index, "version")
