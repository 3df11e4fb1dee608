"""This is what was seen of the keys, for one resource and for the cluster."""

from dataclasses import dataclass, field

from restow.engine.views import Views
from restow.keys.counters import Census, Uses
from restow.model.facts import Notice


@dataclass(kw_only=True)
class Holdings:
    name: str
    asked: bool = True  # false if it was read only because the key may hold any resource
    objects: int = 0
    uses: Uses = field(default_factory=Uses)  # objects by key, at most
    exact: bool = True
    outside: bool = False  # the encryption configuration does not cover the resource
    named: list[str] = field(default_factory=list)  # the first objects under the key that is to go
    unreadable: set[str] = field(default_factory=set)
    samples: list[Views] = field(default_factory=list)  # as they were read
    probed: bool = False  # an empty patch left a sample as it was, so its key is the one that writes
    probe_refused: bool = False
    problems: list[Notice] = field(default_factory=list)


@dataclass(kw_only=True)
class KeySurvey:
    resources: list[Holdings] = field(default_factory=list)
    key: str | None = None  # the one that is to go
    by_name: bool = False  # the user named the resources
    servers: int = 0  # that hold a Lease
    first: Census = field(default_factory=dict)
    last: Census = field(default_factory=dict)
    problems: list[Notice] = field(default_factory=list)

    def under_key(self, holdings: Holdings) -> int:
        return holdings.uses.of(self.key) if self.key else 0

    @property
    def unsettled(self) -> bool:
        """Tells whether a resource holds the key, or could not be read."""
        return any(holdings.problems or self.under_key(holdings) for holdings in self.resources)
