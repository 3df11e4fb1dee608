"""Holds one object as each version shows it at one resourceVersion."""

from restow.kube.client import Api
from restow.model.facts import RestowError
from restow.model.findings import Finding
from restow.model.ownership import entries_of
from restow.model.resources import Resource
from restow.model.values import Json


class ObjectChanged(RestowError):
    """Someone wrote the object between two reads."""


def key_of(obj: Json) -> tuple[str, str]:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


class Views:
    def __init__(self, api: Api, resource: Resource, namespace: str, name: str) -> None:
        self.namespace = namespace
        self.name = name
        self.read: dict[str, Json] = {}
        self.in_target = False  # it is known to be stored in the storage version
        self.last_seen = ""  # a resourceVersion, which outlives clearing `read`
        # What earlier proofs let go. If a write went through and its reply was lost, no read shows it.
        self.given_up: list[Finding] = []
        self.sent: list[Json] = []  # the managedFields that the last write was to leave
        self._api = api
        self._resource = resource  # in any of its versions

    @property
    def metadata(self) -> Json:
        """Needs one view to have been read."""
        metadata: Json = next(iter(self.read.values()))["metadata"]
        return metadata

    def resource(self, version: str) -> Resource:
        return Resource(self._resource.group, version, self._resource.plural)

    def path(self, version: str, subresource: str | None = None) -> str:
        return self.resource(version).path(self.namespace, self.name, subresource)

    @property
    def entries(self) -> list[Json]:
        """Returns its managedFields, or none before any read."""
        return entries_of(next(iter(self.read.values()))) if self.read else []

    def offer(self, version: str, obj: Json) -> bool:
        """Keeps a view if it is of the same moment as the others."""
        self.last_seen = obj["metadata"]["resourceVersion"]
        if self.read and self.last_seen != self.metadata["resourceVersion"]:
            return False
        self.read[version] = obj
        return True

    async def through(self, version: str) -> Json:
        """Returns the object as a version shows it, and reads it if no list has."""
        if version not in self.read:
            obj = await self._api.get(self.path(version), patience=0)
            if not self.offer(version, obj):
                raise ObjectChanged
        return self.read[version]

    def precondition(self) -> Json:
        """Returns the empty patch, good only for the object as it was read."""
        return {"metadata": {"resourceVersion": self.metadata["resourceVersion"]}}
