"""Reads a CustomResourceDefinition for what matters to its versions."""

from __future__ import annotations

import base64
import functools
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

from restow.model.facts import Fact, Problem, restow
from restow.model.reasons import Reason
from restow.model.resources import Resource
from restow.model.schema.tree import Schema, compile_schema
from restow.model.values import Json, dig, encode
from restow.model.versions import precedes


@dataclass(frozen=True)
class Revision:
    """A revision is enough of a CRD to tell later whether work done under it still counts."""

    uid: str
    generation: int
    fingerprint: str

    def continues(self, earlier: Revision) -> bool:
        # Two unseen changes could be the storage flag moving away and back again.
        unseen = self.generation - earlier.generation
        return (self.uid, self.fingerprint) == (earlier.uid, earlier.fingerprint) and 0 <= unseen <= 1


class Crd:
    """A CRD comes from a cluster or from a file. One from a file has no UID and no stored versions."""

    def __init__(self, raw: Json) -> None:
        self.raw = raw
        self.metadata: Json = raw["metadata"]
        self.spec: Json = raw["spec"]
        self.name: str = self.metadata["name"]
        self.uid: str = self.metadata.get("uid", "")
        self.labels: dict[str, str] = self.metadata.get("labels") or {}
        self.annotations: dict[str, str] = self.metadata.get("annotations") or {}
        self.deleting = "deletionTimestamp" in self.metadata
        self.group: str = self.spec["group"]
        self.kind: str = self.spec["names"]["kind"]
        self.plural: str = self.spec["names"]["plural"]
        self.namespaced: bool = self.spec.get("scope") == "Namespaced"
        self.versions: dict[str, Json] = {version["name"]: version for version in self.spec["versions"]}
        self.served = [name for name, version in self.versions.items() if version.get("served")]
        self.storage = next(name for name, version in self.versions.items() if version.get("storage"))
        self.stored: list[str] = dig(raw, "status", "storedVersions") or []
        self.conditions: list[Json] = dig(raw, "status", "conditions") or []
        # Under strategy None there is no webhook.
        self.webhook: Json | None = dig(self.spec, "conversion", "webhook", "clientConfig")
        self._schemas: dict[str, Schema] = {}

    @property
    def stale(self) -> list[str]:
        """Lists the versions, other than the storage version, in which etcd may still hold objects."""
        return [version for version in self.stored if version != self.storage]

    @property
    def listable(self) -> list[str]:
        """Lists the served versions, the stored ones first: those are the least likely to need a webhook."""
        return [version for version in dict.fromkeys([*self.stored, *self.served]) if version in self.served]

    @property
    def older(self) -> list[str]:
        """Lists the versions that precede the storage version."""
        return [version for version in self.versions if precedes(version, self.storage)]

    @property
    def webhook_address(self) -> Json | None:
        """Says where the webhook is. Files leave out the injected caBundle and the default port."""
        if self.webhook is None:
            return None
        return {"url": self.webhook.get("url") or None, "port": 443} | (self.webhook.get("service") or {})

    @functools.cached_property
    def revision(self) -> Revision:
        # caBundle rotates by itself and changes no conversion.
        address = {key: value for key, value in (self.webhook or {}).items() if key != "caBundle"}
        shape = [self.spec["versions"], address, bool(self.spec.get("preserveUnknownFields"))]
        digest = hashlib.sha256(encode(shape, sort_keys=True)).hexdigest()
        return Revision(self.uid, self.metadata.get("generation", 0), digest[:32])

    def schema(self, version: str) -> Schema:
        if version not in self._schemas:
            raw = dig(self.versions[version], "schema", "openAPIV3Schema")
            self._schemas[version] = compile_schema(raw, prunes=not self.spec.get("preserveUnknownFields"))
        return self._schemas[version]

    def with_spec(self, **fields: object) -> Crd:
        return Crd(self.raw | {"spec": self.spec | fields})

    def with_storage(self, storage: str) -> Crd:
        """Returns the CRD with its storage flag on that version."""
        versions = [item | {"storage": item["name"] == storage} for item in self.spec["versions"]]
        return self.with_spec(versions=versions)

    def as_if_storing(self, versions: Iterable[str]) -> Crd:
        """Adds versions to storedVersions, for a proof that does not take that list on trust."""
        stored = list(dict.fromkeys([*versions, *self.stored]))
        return Crd(self.raw | {"status": self.raw["status"] | {"storedVersions": stored}})

    def resource(self, version: str) -> Resource:
        return Resource(self.group, version, self.plural)

    def api_version(self, version: str) -> str:
        return f"{self.group}/{version}"

    def has_status(self, version: str) -> bool:
        return dig(self.versions[version], "subresources", "status") is not None

    def has_condition(self, kind: str) -> bool:
        return any(item["type"] == kind and item["status"] == "True" for item in self.conditions)

    def require_version(self, version: str) -> None:
        if version not in self.versions:
            fact = Fact("common.no-version", crd=self.name, version=version, known=tuple(self.versions))
            raise Problem(Reason.VERSION_NOT_FOUND, fact)

    def require_served_storage(self, version: str) -> None:
        self.require_version(version)
        if version not in self.served:
            raise Problem(
                Reason.STORAGE_VERSION_NOT_SERVED,
                Fact("common.not-served", crd=self.name, version=version),
                restow("retire", self.name, version, "--undo"),
            )


def storage_hash(group: str, version: str, kind: str) -> str:
    """Returns the hash by which discovery names a storage version."""
    digest = hashlib.sha256(f"{group}/{version}/{kind}".encode()).digest()
    return base64.b64encode(digest[:8]).decode()
