"""Taking objects to another version and back, as the API server would when it stores and reads them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from restow.authoring.roundtrip.protocol import Refusal, Review, converted_objects
from restow.model.crd import Crd
from restow.model.facts import Fact
from restow.model.paths import Path, Step, Wildcard, allowed
from restow.model.schema.tree import ANYTHING, UNSPECIFIED, Schema, as_stored, mistyped, prune
from restow.model.schema.validation import violations
from restow.model.values import Json, differences, dig
from restow.rules.kept.annotation import KEPT_PREFIX
from restow.rules.kept.record import kept_paths

Kind = Literal["lost", "changed", "mistyped", "invalid", "refused"]


@dataclass(frozen=True, kw_only=True)
class Tolerance:
    paths: Sequence[Path] = ()
    invalid: Sequence[Path] = ()
    empty: bool = False
    refusals: bool = False


@dataclass
class Trip:
    sent: Json
    stored: Json | None = None  # in the other version
    returned: Json | None = None
    refusal: Fact | None = None
    # Each fault by its general path, with one place at which it happened.
    faults: dict[tuple[Kind, Path], Path] = field(default_factory=dict)
    added: set[Path] = field(default_factory=set)  # fields that it did not have when it left
    broken: dict[Path, str] = field(default_factory=dict)  # the rule that each invalid place breaks
    kept: set[Path] = field(default_factory=set)  # fields that only restow's annotation carried
    arrived: set[Path] = field(default_factory=set)  # the others that it had


class Traveller:
    def __init__(self, crd: Crd, review: Review, tolerance: Tolerance) -> None:
        self.crd = crd
        self.protocol_faults: list[Fact] = []
        self._review = review
        self._tolerance = tolerance

    def note(self, *faults: Fact) -> None:
        for fault in faults:
            if fault not in self.protocol_faults:
                self.protocol_faults.append(fault)

    async def convert(self, objects: list[Json], version: str, *, noting: bool = True) -> list[Json]:
        api_version, faults = self.crd.api_version(version), list[Fact]()
        try:
            return converted_objects(objects, api_version, *await self._review(objects, api_version), faults)
        finally:
            self.note(*faults if noting else ())

    async def each(self, objects: list[Json], version: str) -> list[Json | Refusal]:
        """One refused object fails its whole review, so a failed batch is halved down to the cause."""
        try:
            return [*await self.convert(objects, version)] if objects else []
        except Refusal as refusal:
            if len(objects) == 1:
                return [refusal]
        middle = len(objects) // 2
        results = await self.each(objects[:middle], version) + await self.each(objects[middle:], version)
        if not any(isinstance(result, Refusal) for result in results):
            self.note(Fact("authoring.batch-refused"))
        return results

    async def trips(self, objects: list[Json], source: str, via: str) -> list[Trip]:
        home, away = self.crd.schema(source), self.crd.schema(via)
        trips = [Trip(obj) for obj in objects]
        for trip, result in zip(trips, await self.each(objects, via), strict=True):
            if isinstance(result, Refusal):
                trip.refusal = result.fact
            else:
                trip.stored = as_stored(result, away)
                trip.kept = {_general(path, home) for path in kept_paths(result, source)}
                trip.arrived = set(_fields_in(trip.sent, home, (), but=trip.kept))
        arrived = [trip for trip in trips if trip.stored]
        results = await self.each([trip.stored for trip in arrived if trip.stored], source)
        for trip, result in zip(arrived, results, strict=True):
            if isinstance(result, Refusal):
                trip.refusal = result.fact
            else:
                trip.returned = prune(result, home)  # a read applies the defaults of the stored version only
        for trip in trips:
            for kind, path, schema in self._outcomes(trip, home, away):
                if kind == "added":
                    trip.added.add(_general(path, schema))
                else:
                    trip.faults.setdefault((kind, _general(path, schema)), path)
        return trips

    def _outcomes(
        self, trip: Trip, home: Schema, away: Schema
    ) -> Iterator[tuple[Kind | Literal["added"], Path, Schema]]:
        if trip.returned is None:
            if not self._tolerance.refusals:
                yield "refused", (), home
            return
        for difference in differences(trip.sent, trip.returned):
            place = difference.path
            if difference.kind == "added":
                if isinstance(place[-1], str):
                    if place[0] != "metadata":
                        yield "added", place, home
                    continue
                place = place[:-1]  # a list that has grown is no longer the same list
            for path in _narrowed(trip.sent, place):
                forgiven = (
                    self._tolerance.empty and difference.kind == "dropped" and _empty(dig(trip.sent, *path))
                )
                if not forgiven and not allowed(self._tolerance.paths, path):
                    yield "lost" if difference.kind == "dropped" else "changed", path, home
        for path in mistyped(trip.stored, away):
            if not allowed(self._tolerance.paths, path):
                yield "mistyped", path, away
        accepted = (*self._tolerance.paths, *self._tolerance.invalid)
        broken = [
            each for each in violations(trip.stored, ANYTHING, away) if not allowed(accepted, each.path)
        ]
        # A live object may be older than its own version's rules, which is no fault of the conversion.
        if broken and not any(violations(trip.sent, ANYTHING, home)):
            trip.broken = {each.path: each.rule for each in broken}
            yield from (("invalid", path, away) for path in trip.broken)


def _narrowed(obj: Json, path: Path) -> list[Path]:
    """Takes annotations one by one, less those of restow's webhook, which it rewrites freely."""
    if path[:2] != ("metadata", "annotations"):
        return [path]
    keys = path[2:] or obj["metadata"]["annotations"]
    return [(*path[:2], key) for key in keys if not str(key).startswith(KEPT_PREFIX)]


def _fields_in(value: Any, schema: Schema, path: Path, *, but: set[Path]) -> Iterator[Path]:
    if path in but:
        return
    yield path
    if type(value) in (dict, list) and schema is not ANYTHING and schema is not UNSPECIFIED:
        for step, item in value.items() if type(value) is dict else enumerate(value):
            yield from _fields_in(
                item, schema.child(step) or ANYTHING, path + _general((step,), schema), but=but
            )


def _empty(value: Any) -> bool:
    return all(map(_empty, value.values())) if isinstance(value, dict) else not value


def _general(path: Path, schema: Schema) -> Path:
    """Returns the same path for any list item and any map key, and no deeper than the schema goes."""
    if path[:1] == ("metadata",):
        return path
    steps: list[Step] = []
    for step in path:
        if schema is ANYTHING:
            break
        if not isinstance(step, str):
            steps.append(Wildcard.ITEM)
        else:
            steps.append(step if step in schema.properties or schema.others is None else Wildcard.KEY)
        schema = schema.child(step) or ANYTHING
    return tuple(steps)
