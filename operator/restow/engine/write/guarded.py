"""Holds the guards that every write to a CRD's objects passes, whatever it writes."""

from restow.engine.crd_watch import CrdWatch
from restow.engine.job import Job
from restow.engine.pacing import Throttle
from restow.engine.write.admission import Admission
from restow.engine.write.census import LabelRecord
from restow.kube import errors
from restow.kube.client import JSON, METADATA
from restow.kube.swapping import as_read
from restow.model.facts import Notice
from restow.model.ownership import as_sent, entries_of, given_back, owns_fields, relabel, setting_entries
from restow.model.values import Json

_MOST_MENDS = 5


class GuardedWrites:
    """Serves one pass, whose writes give the objects' owners the label `target`."""

    def __init__(
        self, job: Job, watch: CrdWatch, target: str, throttle: Throttle, notices: list[Notice]
    ) -> None:
        self.admission = Admission(job.api, watch.latest.resource(target))
        self._record = LabelRecord(job.api, watch.latest, target, notices)
        self._label = watch.latest.api_version(target)
        self._job = job
        self._watching = watch.watching
        self._throttle = throttle

    async def dry_run(self, path: str, patch: Json | list[Json]) -> Json:
        return await self._throttle.patch(path, patch, dry_run=True)

    async def prepare(self, size: int, relabelled: list[Json]) -> None:
        """Notes the entries that are about to lose their label, and waits until etcd can take the bytes."""
        await self._record.note(relabelled)
        await self._job.await_byte_rate(size)

    async def send(self, path: str, patch: Json | list[Json], *, accept: str = JSON) -> Json:
        """Writes, but only while a change to the CRD would be seen."""
        return await self._throttle.patch(path, patch, accept=accept, only_while=self._watching)

    async def mend_owners(self, path: str, sent: list[Json], reply: Json) -> list[Json] | None:
        """Puts the managedFields right, if the server answered 200 and stored others than were sent.

        It returns None once all is well, or else the entries that the object is left with. `path` leads
        through the target version.
        """
        api, wanted, took_fields = self._job.api, sent, owns_fields(entries_of(reply))
        for _ in range(_MOST_MENDS):
            found = entries_of(reply)
            # Once restow's fields are back, any difference is a later write's, whose label must stay.
            if as_sent(wanted, found) or (took_fields and found and not owns_fields(found)):
                return None
            if owns_fields(found):  # the write added or changed a value
                wanted = given_back(found, wanted)
            else:  # it could not convert the object to some entry's version, and needs no conversion to this
                wanted = relabel(found or wanted, range(len(found or wanted)), self._label)
            patch = as_read(reply, setting_entries(wanted))
            try:
                await self._watching.wait()
                try:
                    reply = await api.patch(path, patch, accept=METADATA)
                except errors.Conflict:
                    reply = await api.get(path, accept=METADATA)
            except errors.NotFound:
                return None
            except errors.ApiError:
                break
        return None if as_sent(wanted, entries_of(reply)) else entries_of(reply)


def replacing(obj: Json, values: Json, metadata: Json) -> list[Json]:
    """Returns a JSON patch, good only for `obj` as it was read, that replaces keys of it and its metadata.

    None removes a key. Below them null stays null, which a merge patch could not write.
    """
    metadata = metadata | {"resourceVersion": obj["metadata"]["resourceVersion"]}
    places = {f"/{key.replace('~', '~0').replace('/', '~1')}": value for key, value in values.items()}
    places |= {f"/metadata/{key}": value for key, value in metadata.items()}
    # Adding first keeps a removal from failing in place of the conflict, if the object has changed.
    patch = [{"op": "add", "path": place, "value": value} for place, value in places.items()]
    return patch + [{"op": "remove", "path": place} for place, value in places.items() if value is None]
