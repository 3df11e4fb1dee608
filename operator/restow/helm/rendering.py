"""Reads the objects in what Helm has rendered or recorded."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from restow.check.deletions import HOOK
from restow.files.crd_shape import crd_faults
from restow.files.helm_output import by_source, in_crds_folder
from restow.files.parsing import parse_documents
from restow.files.reading import objects_in
from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact
from restow.model.resources import CRDS
from restow.model.values import Json, dig


@dataclass(frozen=True)
class Rendered:
    source: str  # the chart's file
    raw: Json = field(repr=False)

    @property
    def name(self) -> str:
        return str(dig(self.raw, "metadata", "name") or "")

    @property
    def is_crd(self) -> bool:
        return (self.group, self.raw.get("kind")) == (CRDS.group, "CustomResourceDefinition")

    @property
    def group(self) -> str:
        return str(self.raw.get("apiVersion")).rpartition("/")[0]

    @property
    def version(self) -> str:
        return str(self.raw.get("apiVersion")).rpartition("/")[2]

    @property
    def events(self) -> set[str]:
        """Returns the events at which Helm creates it as a hook."""
        return {event.strip().lower() for event in (self.annotation(HOOK) or "").split(",")} - {""}

    def annotation(self, name: str) -> str | None:
        value = dig(self.raw, "metadata", "annotations", name)
        return None if value is None else str(value)

    def is_of(self, crd: Crd) -> bool:
        return (self.group, self.raw.get("kind")) == (crd.group, crd.kind)


def rendered(text: str, *, folder: bool = False) -> list[Rendered]:
    """Returns the objects of the templates, or with `folder` those of crds/."""
    files = [(name, body) for name, body in by_source(text) if in_crds_folder(name) == folder]
    return [item for name, body in files for item in _parsed(name, body)]


@functools.cache  # most of a release is the same in its record, and in the next dry run
def _parsed(source: str, text: str) -> list[Rendered]:
    try:
        documents = [document.value for document in parse_documents(text.encode(), source)]
    except BadInput:  # its message may quote a Secret
        raise BadInput(Fact("helm.unreadable", source=source)) from None
    return [Rendered(source, raw) for _, raw in objects_in(documents, ())]


def crds_in(items: Iterable[Rendered]) -> Iterator[Crd]:
    for item in (item for item in items if item.is_crd):
        if fault := next(crd_faults(item.raw), None):
            raise BadInput(Fact("files.bad-crd", place=item.source, crd=item.name, fault=fault))
        yield Crd(item.raw)
