"""Says where a kind of object lives in the API."""

import functools
from dataclasses import dataclass
from urllib.parse import quote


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
