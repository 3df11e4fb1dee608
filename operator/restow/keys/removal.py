"""Holds what was seen of the keys, and decides from that whether one can go. Any doubt keeps it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from restow.engine.views import Views
from restow.keys.counters import UNENCRYPTED, WRITE, Census, Uses, names_resources, speak_as_one
from restow.model.facts import Again, Fact, Notice, restow
from restow.model.reasons import Reason


@dataclass(kw_only=True)
class Holdings:
    """Says which keys hold the objects of one resource."""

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
    last: Census = field(default_factory=dict)  # empty if the survey was cut short
    problems: list[Notice] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        if any(map(self.under_key, self.resources)):
            return "in-use"
        doubted = self.problems or any(self.doubts()) or any(map(self.problems_of, self.resources))
        return "unproven" if doubted else "removable"

    @property
    def unsettled(self) -> bool:
        """Tells whether a resource holds the key, or could not be read."""
        return any(holdings.problems or self.under_key(holdings) for holdings in self.resources)

    def under_key(self, holdings: Holdings) -> int:
        return holdings.uses.of(self.key) if self.key else 0

    def problems_of(self, holdings: Holdings) -> list[Notice]:
        """Returns all that keeps the key for the sake of one resource."""
        problems = list(holdings.problems)
        writing = sum(1 for uses in self.writes(holdings) if self.key and uses.of(self.key))
        if writing:
            fact = Fact("keys.still-writes", key=self.key, writing=writing, servers=len(self.last))
            problems.append(Notice(Reason.KEY_STILL_WRITES, fact))
        if self.under_key(holdings):
            remedies = () if writing or holdings.outside else (restow("rewrite", holdings.name),)
            fact = Fact("keys.in-use", key=self.key, holdings=holdings, may_rewrite=bool(remedies))
            problems.append(Notice(Reason.KEY_IN_USE, fact, remedies=remedies))
        return problems

    def doubts(self) -> Iterator[Notice]:
        """Yields what is not known about the API servers, and about the key that they write with."""
        if not self.last:
            return
        if not self.servers:
            yield Notice(Reason.SERVERS_UNSEEN, Fact("keys.no-leases"))
        elif len(self.last) < self.servers:
            fact = Fact("keys.servers-missed", reached=len(self.last), total=self.servers)
            yield Notice(Reason.SERVERS_UNSEEN, fact)
        if len({server.configuration for server in self.last.values()}) > 1:
            yield Notice(Reason.SERVERS_DISAGREE, Fact("keys.configurations-differ"))
        if not self.key or self.unsettled:
            return  # the resources come first, and mending them usually settles the rest
        every_use = (uses for server in self.last.values() for uses in server.uses.values())
        if self.key != UNENCRYPTED and not any(uses.of(self.key) for uses in every_use):
            counts = Again(without=("--without", "--probe"))
            yield Notice(Reason.KEY_UNKNOWN, Fact("keys.never-used", key=self.key), remedies=(counts,))
        elif not names_resources(self.last):
            yield Notice(Reason.WRITE_KEY_UNKNOWN, Fact("keys.no-resource-labels", key=self.key))
        elif unknown := self.unknown_write_keys():
            yield self._how_to_show_write_key(unknown)

    def writes(self, holdings: Holdings) -> list[Uses]:
        """Returns each server's writes of a resource, under its present configuration."""
        series, found = (WRITE, holdings.name), []
        for started, server in self.last.items():
            uses = server.uses.get(series, Uses())
            # A reload does not reset the counters.
            found.append(uses - self.first[started].uses.get(series, Uses()) if server.reloads else uses)
        return found

    def write_key_is_known(self, holdings: Holdings) -> bool:
        shown = [bool(uses.total) for uses in self.writes(holdings)]
        if speak_as_one(self.last):
            return holdings.probed or any(shown)
        return all(shown)

    def unknown_write_keys(self) -> list[Holdings]:
        """Returns the resources that no write shows a key for. An empty one counts only if all do."""
        covered = [holdings for holdings in self.resources if not holdings.outside]
        unknown = [holdings for holdings in covered if not self.write_key_is_known(holdings)]
        return unknown if unknown == covered else [holdings for holdings in unknown if holdings.objects]

    def _how_to_show_write_key(self, unknown: list[Holdings]) -> Notice:
        names = [item.name for item in unknown if item.objects] or [item.name for item in unknown]
        remedies: tuple[Again, ...] = ()
        if not speak_as_one(self.last):
            fix = Fact("keys.write-through-each")
        elif all(item.probe_refused or not item.objects for item in unknown):
            fix = Fact("keys.create-one")
        else:
            fix, remedies = Fact("keys.probe"), (Again(adding=("--probe",)),)
        fact = Fact("keys.write-key-unknown", resources=names, fix=fix)
        return Notice(Reason.WRITE_KEY_UNKNOWN, fact, remedies=remedies)
