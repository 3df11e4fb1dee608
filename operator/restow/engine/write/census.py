"""Notes on the CRD whose entries are about to be relabelled, so that a kill cannot lose it.

That takes a list of its own, before the first write. Once an entry has been relabelled, nothing tells it from
one that its manager wrote through the new version, so a pass that counted as it went could not be resumed.
"""

import asyncio
import contextlib
from collections.abc import Sequence

from restow.kube import errors
from restow.kube.client import Api
from restow.kube.crds import read_crd
from restow.kube.editing import patch_as_read
from restow.kube.paging import Pager
from restow.kube.retries import retrying
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice
from restow.model.former_labels import Census, Former, former_labels, noted, with_former_labels
from restow.model.ownership import version_of
from restow.model.reasons import Reason
from restow.model.values import Json


class LabelRecord:
    """Keeps the record for one pass."""

    def __init__(self, api: Api, crd: Crd, label: str, notices: list[Notice]) -> None:
        self._api = api
        self._name = crd.name
        self._label = label
        self._notices = notices
        self._formers = former_labels(crd)
        self._lock = asyncio.Lock()
        self._counted: set[str] = set()  # the labels whose entries a census has noted
        self._refused = False

    async def note(self, entries: Sequence[Json]) -> None:
        """Notes entries before they are relabelled. Nearly always they are known, and nothing is sent."""
        if not self._unknown(entries):
            return
        async with self._lock:
            try:
                if self._unknown(entries):
                    await retrying(lambda: self._write(entries), on=(errors.Conflict,))
            except (errors.MissingPermission, errors.Refused) as error:
                self._refused = True
                fact = Fact("engine.writers-not-noted", error=error.fact)
                self._notices.append(Notice(Reason.EARLIER_WRITERS, fact))

    def _unknown(self, entries: Sequence[Json]) -> bool:
        return not self._refused and noted(self._formers, entries, self._label, 0) != self._formers

    async def _write(self, entries: Sequence[Json]) -> None:
        crd = await read_crd(self._api, self._name)
        formers, leaving = former_labels(crd), set(map(version_of, entries)) - self._counted
        if leaving:
            formers = await self._census(crd, leaving)
        # A client that still writes through the old version would need a write for each of its entries.
        until = 0 if leaving else int(self._api.now())
        formers = noted(formers, entries, self._label, until)
        await patch_as_read(self._api, crd, {"metadata": {"managedFields": with_former_labels(crd, formers)}})
        self._formers, self._counted = formers, self._counted | leaving

    async def _census(self, crd: Crd, leaving: set[str]) -> dict[str, Former]:
        census = Census(former_labels(crd), leaving, self._label)
        versions = [version for version in (self._label, *sorted(leaving)) if version in crd.served]
        if not versions:
            return census.record
        pager = Pager(self._api, [*map(crd.resource, versions)], metadata_only=True)
        # This runs inside one object's visit, so no failure to convert another may escape as that one's own.
        with contextlib.suppress(errors.ConversionFailed, errors.WebhookDown):
            async for page in pager.pages():
                for obj in page.items:
                    census.observe(obj["metadata"])
        return census.record
