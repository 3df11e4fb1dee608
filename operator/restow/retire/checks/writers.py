"""This finds who writes through a version, by the objects' managedFields and kubectl's last apply."""

import contextlib
from collections.abc import AsyncIterator, Callable

from restow.kube.client import Api
from restow.kube.paging import objects
from restow.model.checks import Check, Counts, Result, first_few
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice
from restow.model.former_labels import former_labels, origins
from restow.model.ownership import entries_in, entries_of, is_apply, manager_of, owns, version_of, written_at
from restow.model.reasons import Reason
from restow.model.schema.claims import LAST_APPLIED
from restow.model.values import Json, decode, dig, name_of


async def labelled(
    api: Api, crd: Crd, is_old: Callable[[str], bool]
) -> AsyncIterator[tuple[str, list[tuple[str, Json]]]]:
    """Yields the name of each object with entries in old versions, and those entries with their versions."""
    async for obj in objects(api, crd.resource(crd.storage), metadata_only=True):
        if old := [(version_of(entry), entry) for entry in entries_of(obj) if is_old(version_of(entry))]:
            yield name_of(obj["metadata"]), old


def _client_side_applier(metadata: Json, api_version: str) -> str | None:
    """Such an apply is an Update like any other. Only the annotation shows that there is a manifest."""
    text = dig(metadata, "annotations", LAST_APPLIED) or ""
    with contextlib.suppress(ValueError):
        if api_version in text and dig(decode(text.encode()), "apiVersion") == api_version:
            path = "metadata", "annotations", LAST_APPLIED
            owners = (entry for entry in entries_in(metadata) if owns(entry, *path))
            return next(map(manager_of, owners), "kubectl")
    return None


class Writers:
    """Gathers the field managers of one version from each object's metadata."""

    def __init__(self, crd: Crd, version: str, since: float) -> None:
        self._writing = Counts()
        self._earlier = Counts()
        self.labelled = Counts()  # those with an entry that names the version
        self._relabelled = Counts()  # appliers whose entries restow moved off it
        self._moved_here = 0  # objects with entries that restow moved onto it
        self._client_side = False
        self._crd = crd
        self._formers = former_labels(crd)
        self._version = version
        self._since = since

    def observe(self, metadata: Json) -> None:
        version, entries = self._version, entries_in(metadata)
        named = [entry for entry in entries if version_of(entry) == version]
        uid = metadata.get("uid", "")
        own = [entry for entry in named if self._is_own(entry, uid)]
        writing = {manager_of(entry) for entry in own if self._still_writes(entry)}
        if applier := _client_side_applier(metadata, self._crd.api_version(version)):
            writing, self._client_side = writing | {applier}, True
        if version not in self._crd.served:
            writing.clear()
        relabelled = {
            manager_of(entry)
            for entry in entries
            if is_apply(entry)
            and version_of(entry) != version
            and version in origins(entry, self._formers, uid)
        }
        self._moved_here += len(own) < len(named)
        name = name_of(metadata)
        self._writing.count(writing, name)
        self._earlier.count(set(map(manager_of, own)) - writing, name)
        self.labelled.count(set(map(manager_of, named)), name)
        self._relabelled.count(relabelled, name)

    def _is_own(self, entry: Json, uid: str) -> bool:
        """An applier whose earlier version has gone must have moved on, and only its label says where."""
        came_from = origins(entry, self._formers, uid)
        moved_on = is_apply(entry) and set(came_from).isdisjoint(self._crd.served)
        return self._version in came_from or moved_on

    def _still_writes(self, entry: Json) -> bool:
        """An apply that changes nothing keeps its entry's old time, so an Apply entry counts at any age."""
        return is_apply(entry) or written_at(entry) >= int(self._since)

    def judge(self, advice: Fact) -> Check:
        version = self._version
        if self._writing:
            annotation = LAST_APPLIED if self._client_side else None
            fact = Fact(
                "retire.writing",
                version=version,
                managers=self._writing.facts,
                annotation=annotation,
                advice=advice,
            )
            return Check("Writers", Result.FAILED, fact, first_few(self._writing))
        if self._relabelled:
            fact = Fact("retire.no-writer-since", version=version)
        elif self._moved_here:
            fact = Fact("retire.no-writer-known", version=version, count=self._moved_here)
        else:
            fact = Fact("retire.no-writer", version=version)
        return Check("Writers", Result.PASSED, fact)

    def warnings(self) -> list[Notice]:
        version, facts = self._version, []
        if version not in self._crd.served:
            return []
        if self._relabelled:
            facts.append(Fact("retire.relabelled", version=version, managers=self._relabelled.facts))
        if self._earlier:
            facts.append(Fact("retire.wrote-earlier", version=version, managers=self._earlier.facts))
        return [Notice(Reason.EARLIER_WRITERS, fact) for fact in facts]


async def find_writers(api: Api, crd: Crd, version: str, *, since: float) -> Writers:
    writers = Writers(crd, version, since)
    async for obj in objects(api, crd.resource(crd.storage), metadata_only=True):
        writers.observe(obj["metadata"])
    return writers
