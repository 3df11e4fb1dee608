"""Says where a kind of object lives in the API."""

import functools
from dataclasses import dataclass
from urllib.parse import quote

from restow.model.values import Json


@dataclass(frozen=True)
class Resource:
    group: str
    version: str
    plural: str

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    def path(
        self, namespace: str | None = None, name: str | None = None, subresource: str | None = None
    ) -> str:
        scope = ["namespaces", namespace] if namespace else []
        return group_path(self.group, self.version, *scope, self.plural, name, subresource)

    def path_of(self, metadata: Json) -> str:
        return self.path(metadata.get("namespace"), metadata["name"])


def group_path(group: str, *parts: str | None) -> str:
    """Every part is escaped: names come from the cluster and from users."""
    root = ["apis", group] if group else ["api"]
    return "/" + "/".join(map(_escaped, filter(None, (*root, *parts))))


@functools.lru_cache(maxsize=256)  # all but an object's name repeat from one request to the next
def _escaped(part: str) -> str:
    return quote(part, safe="")


API_SERVICES = Resource("apiregistration.k8s.io", "v1", "apiservices")
CONFIG_MAPS = Resource("", "v1", "configmaps")
CRDS = Resource("apiextensions.k8s.io", "v1", "customresourcedefinitions")
EVENTS = Resource("", "v1", "events")
LEASES = Resource("coordination.k8s.io", "v1", "leases")
MIGRATIONS = Resource("restow.dev", "v1alpha1", "migrations")
SECRETS = Resource("", "v1", "secrets")
SERVICES = Resource("", "v1", "services")


def through_version(crd_name: str, version: str) -> str:
    """Names a CRD's resource so that kubectl speaks that version, and not the one that it prefers."""
    plural, _, group = crd_name.partition(".")
    return f"{plural}.{version}.{group}"


def kubectl_object(resource: str, full_name: str) -> tuple[str, ...]:
    """Returns kubectl's arguments for one object, which is named as `object_name` does it."""
    namespace, _, name = full_name.rpartition("/")
    return (resource, name, "-n", namespace) if namespace else (resource, name)
