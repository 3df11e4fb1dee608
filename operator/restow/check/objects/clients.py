"""Finds who writes a CRD's objects, and through which version, by what the objects record."""

from typing import NamedTuple

from restow.model.crd import Crd
from restow.model.former_labels import former_labels, origins
from restow.model.ownership import entries_in, is_apply, manager_of, owns, version_of
from restow.model.prunes import written_since_the_flip
from restow.model.schema.claims import last_applied
from restow.model.values import Json, dig


class _Writer(NamedTuple):
    manager: str
    version: str
    subresource: str
    sets_status: bool


class Clients:
    def __init__(self, crd: Crd) -> None:
        self.has_idle_objects = False  # nothing shows that they were written since the storage flag moved
        self.labels: set[str] = set()  # the versions that entries name now
        self.applied_versions: set[str] = set()  # those that manifests name, if a webhook converts them
        self._crd = crd
        self._formers = former_labels(crd)
        self._writers: set[_Writer] = set()

    def observe(self, metadata: Json) -> None:
        self.has_idle_objects = self.has_idle_objects or not written_since_the_flip(self._crd, metadata)
        if self._crd.webhook:
            self.applied_versions |= self.applied_through(metadata)
        for entry in entries_in(metadata):
            self.labels.add(version_of(entry))
            sets_status = owns(entry, "status")
            for version in self._manifest_versions(entry, metadata) or [version_of(entry)]:
                self._writers.add(
                    _Writer(manager_of(entry), version, entry.get("subresource", ""), sets_status)
                )

    def applied_through(self, metadata: Json) -> set[str]:
        """Returns the versions that one object's manifests name, for a server-side or a client-side apply."""
        entries = entries_in(metadata)
        versions = {version for entry in entries for version in self._manifest_versions(entry, metadata)}
        return versions | {version_of(last_applied(metadata))}

    def _manifest_versions(self, entry: Json, metadata: Json) -> list[str]:
        """An applier has a manifest, which still names the version that restow relabelled it from."""
        return origins(entry, self._formers, metadata.get("uid", "")) if is_apply(entry) else []

    def through(self, version: str) -> tuple[str, ...]:
        return tuple(sorted({writer.manager for writer in self._writers if writer.version == version}))

    def of_subresource(self, version: str, name: str) -> tuple[str, ...]:
        """Returns who uses a subresource, or who writes the status with the object while there is none."""
        writers = [writer for writer in self._writers if writer.version == version]
        if dig(self._crd.versions[version], "subresources", name) is None:
            return tuple(
                sorted({item.manager for item in writers if item.sets_status and not item.subresource})
            )
        return tuple(sorted({item.manager for item in writers if item.subresource == name}))
