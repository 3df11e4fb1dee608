"""Reads the counters in which the API servers count each encryption and decryption, by key.

Other clients move the same counters, but only upwards. So a rise is an upper bound on our own reads,
and a counter that stood still on every server proves that none of them used that key.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from prometheus_client.parser import text_string_to_metric_families

UNENCRYPTED = "identity"
READ, WRITE = "from_storage", "to_storage"
OPERATIONS = "apiserver_storage_transformation_operations_total"
_CONFIGURATION = "apiserver_encryption_config_controller_last_config_info"
_RELOADS = "apiserver_encryption_config_controller_automatic_reloads_total"
_STARTED = "process_start_time_seconds"
SERIES = (OPERATIONS, _CONFIGURATION, _RELOADS, _STARTED)
_ENCRYPTED = "k8s:enc:"


@dataclass
class Uses:
    """Counts by key and by provider. Each has a counter of its own, and nothing ties the two together."""

    keys: Counter[str] = field(default_factory=Counter)
    providers: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: Uses) -> Uses:
        return Uses(self.keys + other.keys, self.providers + other.providers)

    def __sub__(self, other: Uses) -> Uses:
        return Uses(self.keys - other.keys, self.providers - other.providers)

    def __and__(self, other: Uses) -> Uses:
        return Uses(self.keys & other.keys, self.providers & other.providers)

    def of(self, name: str) -> int:
        """Returns the count of a key, or of a whole provider."""
        return max(self.keys[name], self.providers[name])

    @property
    def total(self) -> int:
        return min(self.keys.total(), self.providers.total())

    def most_objects(self, objects: int, reads_of_each: int) -> Uses:
        """Tells how many of the objects each key can hold at most, if these uses include all those reads."""

        def bound(uses: Counter[str]) -> Counter[str]:
            return +Counter({name: min(objects, count // reads_of_each) for name, count in uses.items()})

        return Uses(bound(self.keys), bound(self.providers))

    def is_exact(self, objects: int) -> bool:
        """Upper bounds that leave no object to spare are the true counts."""
        return max(self.keys.total(), self.providers.total()) <= objects


@dataclass(frozen=True, kw_only=True)
class Server:
    started: float | None  # it tells one process from another
    configuration: str  # a hash of the file, from Kubernetes 1.34
    reloads: int
    uses: Mapping[tuple[str, str | None], Uses]  # by direction and resource, which is None before 1.32

    def count(self, direction: str, resource: str) -> Uses:
        return self.uses.get((direction, resource)) or self.uses.get((direction, None)) or Uses()


Census = Mapping[float | None, Server]


def parse_server(lines: Iterable[bytes]) -> Server:
    started, configuration, reloads = None, "", 0
    uses: dict[tuple[str, str | None], Uses] = {}
    for family in text_string_to_metric_families(b"".join(lines).decode()):
        for name, labels, value, *_ in family.samples:
            if name == _STARTED:
                started = value
            elif name == _CONFIGURATION:
                configuration = labels.get("hash", "")
            elif name == _RELOADS and labels.get("status") == "success":
                reloads += int(value)
            elif name == OPERATIONS and labels.get("status") == "OK" and "transformer_prefix" in labels:
                series = labels.get("transformation_type", ""), labels.get("resource")
                uses[series] = uses.get(series, Uses()) + _uses(labels["transformer_prefix"], int(value))
    return Server(started=started, configuration=configuration, reloads=reloads, uses=uses)


def plain(count: int) -> Uses:
    return Uses(Counter({UNENCRYPTED: count}), Counter({UNENCRYPTED: count}))


def _uses(prefix: str, count: int) -> Uses:
    if prefix in ("", UNENCRYPTED):  # a write and a read, in that order
        return plain(count)
    if not prefix.startswith(_ENCRYPTED):
        return Uses(keys=Counter({prefix.removesuffix(":"): count}))
    # Such as k8s:enc:aescbc:v1: or k8s:enc:kms:v2:NAME:, as a KMS provider has no keys inside it.
    provider, _, rest = prefix.removeprefix(_ENCRYPTED).partition(":")
    name = rest.partition(":")[2].removesuffix(":")
    return Uses(Counter({name: count} if name else {}), Counter({provider: count}))


def ever(census: Census, direction: str, resource: str) -> Uses:
    return sum((server.count(direction, resource) for server in census.values()), Uses())


def is_outside_configuration(census: Census, resource: str) -> bool:
    """Nothing is counted for such a resource, and it can be read only if it is not encrypted."""
    # "unexpected" is what --allow-metric-labels leaves of a label.
    labels = [{label for _, label in server.uses} for server in census.values()]
    return all(seen and seen.isdisjoint({resource, None, "unexpected"}) for seen in labels)


def names_resources(census: Census) -> bool:
    return all(label is not None for server in census.values() for _, label in server.uses)


def speak_as_one(census: Census) -> bool:
    """Tells whether the servers are known to have one configuration, so that one shows what all do."""
    hashes = {server.configuration for server in census.values()}
    return len(census) == 1 or (len(hashes) == 1 and "" not in hashes)
