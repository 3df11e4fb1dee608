"""Adds up what the trips of one CRD's objects showed."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from restow.authoring.roundtrip.trips import Kind, Trip
from restow.model.facts import Fact, Notice
from restow.model.paths import Path, format_path
from restow.model.reasons import Reason
from restow.model.values import Json, encode, name_of

_MOST_NAMES = 5


@dataclass
class Finding:
    source: str
    via: str
    kind: Kind
    path: Path
    rule: str = ""  # the schema's keyword that an invalid value breaks
    count: int = 0
    names: list[str] = field(default_factory=list)  # of live objects, whose values are never kept
    example: Trip | None = None


@dataclass
class Route:
    """This is what became of the fields of one version on their way to another."""

    kept: Counter[str] = field(default_factory=Counter)  # the objects in which only the annotation had it
    arrived: set[Path] = field(default_factory=set)  # in any object
    stricter: set[str] = field(default_factory=set)


@dataclass(kw_only=True)
class Results:
    name: str
    conversion: Fact
    converts: bool  # strategy None does not, so there a stricter schema only warns, as it does in migrate
    versions: dict[str, Json] = field(default_factory=dict)  # what was tried in each
    trips: int = 0
    refused: int = 0
    added: set[Path] = field(default_factory=set)
    routes: dict[tuple[str, str], Route] = field(default_factory=lambda: defaultdict(Route))
    findings: dict[tuple[str, str, Kind, Path], Finding] = field(default_factory=dict)
    only_in_annotation: list[Json] = field(default_factory=list)
    problems: list[Notice] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        if self.findings or any(problem.reason == Reason.PROTOCOL for problem in self.problems):
            return "unsafe"
        return "unproven" if self.problems else "safe"

    def fail(self, reason: Reason, fact: Fact) -> None:
        self.problems.append(Notice(reason, fact))

    def warn(self, reason: Reason, fact: Fact, paths: Iterable[str] = ()) -> None:
        self.warnings.append(Notice(reason, fact, tuple(paths)))

    def record(self, trip: Trip, *, live: bool) -> None:
        route = self.routes[trip.source, trip.via]
        self.trips += 1
        self.refused += trip.refusal is not None
        self.added |= trip.added
        route.kept.update(map(format_path, trip.kept))
        route.arrived |= trip.arrived
        for (kind, path), fault in trip.faults.items():
            if kind == "invalid" and not self.converts:
                route.stricter.add(format_path(path) or "the root")
                continue
            key = trip.source, trip.via, kind, path
            finding = self.findings.setdefault(key, Finding(*key, rule=fault.rule))
            finding.count += 1
            if live:
                name = name_of(trip.sent["metadata"])
                finding.names = [*finding.names, name][:_MOST_NAMES]
            elif finding.example is None or len(encode(trip.sent)) < len(encode(finding.example.sent)):
                finding.example = trip

    def note_reach(self, version: str, fields: int, reached: int) -> None:
        """Notes how many of a version's fields got a value in the generated objects."""
        self.versions[version] |= {"fields": fields, "fieldsReached": reached}
        if not self.versions[version]["objects"]:
            self.fail(Reason.UNPROVEN, Fact("authoring.unsatisfiable", version=version))
        elif reached < fields:
            fact = Fact("authoring.not-reached", missed=fields - reached, fields=fields, version=version)
            self.warn(Reason.FIELDS_NOT_REACHED, fact)

    def conclude(self) -> None:
        """Says what only all the trips together show."""
        if self.added:
            self.warn(Reason.VALUE_ADDED, Fact("authoring.fields-added", paths=self.added))
        for (source, via), route in sorted(self.routes.items()):
            arrived = set(map(format_path, route.arrived))
            never, partly = sorted(route.kept.keys() - arrived), sorted(route.kept.keys() & arrived)
            self.only_in_annotation += [
                {"path": path, "from": source, "via": via, "count": count, "always": path not in arrived}
                for path, count in sorted(route.kept.items())
            ]
            if route.kept:
                fact = Fact(
                    "authoring.only-in-annotation", never=never, partly=partly, source=source, via=via
                )
                self.warn(Reason.ONLY_IN_ANNOTATION, fact, never + partly)
            if route.stricter:
                fact = Fact("authoring.stricter", source=source, via=via, paths=route.stricter)
                self.warn(Reason.FAILS_VALIDATION, fact, sorted(route.stricter))
        if self.refused and not any(finding.kind == "refused" for finding in self.findings.values()):
            note = self.fail if self.refused == self.trips else self.warn
            note(Reason.REFUSED, Fact("authoring.refused", refused=self.refused, tried=self.trips))
