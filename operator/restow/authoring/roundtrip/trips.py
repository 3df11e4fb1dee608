"""Takes objects to another version and back, as the API server would when it stores and reads them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from restow.authoring.roundtrip.protocol import Review, converted_objects
from restow.kube.conversion_webhook import WebhookRefused
from restow.model.allowances import Allowance, allowed_for
from restow.model.crd import Crd
from restow.model.facts import Fact
from restow.model.paths import Path, Step, Wildcard, allowed
from restow.model.schema.tree import ANYTHING, Schema, as_stored, mistyped, prune
from restow.model.schema.validation import violations
from restow.model.values import Json, children, differences, dig
from restow.rules.kept.annotation import KEPT_PREFIX
from restow.rules.kept.record import kept_paths

Kind = Literal["lost", "changed", "mistyped", "invalid", "refused"]


@dataclass(frozen=True)
class Tolerance:
    """These are the faults that the user accepts."""

    losses: tuple[Allowance, ...] = ()
    invalid: tuple[Allowance, ...] = ()
    empty: bool = False
    refusals: bool = False


class Fault(NamedTuple):
    place: Path
    rule: str  # the schema's keyword that an invalid value breaks


@dataclass
class Trip:
    """This is what became of one object. Its paths are general: they name no list item and no map key."""

    sent: Json
    source: str
    via: str
    stored: Json = field(default_factory=dict)  # in the other version
    returned: Json = field(default_factory=dict)
    refusal: Fact | None = None
    faults: dict[tuple[Kind, Path], Fault] = field(default_factory=dict)  # the first of each
    added: set[Path] = field(default_factory=set)  # fields that it did not have when it left
    kept: set[Path] = field(default_factory=set)  # fields that only restow's annotation carried
    arrived: set[Path] = field(default_factory=set)  # the others that it had

    def note(self, kind: Kind, place: Path, schema: Schema, rule: str = "") -> None:
        self.faults.setdefault((kind, _general(place, schema)), Fault(place, rule))


class Traveller:
    def __init__(self, crd: Crd, review: Review, tolerance: Tolerance) -> None:
        self.protocol_faults: dict[Fact, None] = {}  # each once, in the order in which they showed
        self._crd, self._review, self._tolerance = crd, review, tolerance
        self._may_lose = allowed_for(tolerance.losses, crd.name)
        self._may_break = self._may_lose + allowed_for(tolerance.invalid, crd.name)

    async def convert(self, objects: list[Json], version: str) -> list[Json]:
        """Sends one review. Raises WebhookRefused, or Breach."""
        if not objects:
            return []
        api_version, faults = self._crd.api_version(version), list[Fact]()
        try:
            return converted_objects(objects, api_version, *await self._review(objects, api_version), faults)
        finally:
            self.protocol_faults |= dict.fromkeys(faults)

    async def each(self, objects: list[Json], version: str) -> list[Json | WebhookRefused]:
        """Returns a result for each object. One refusal fails a review, which is then halved down to it."""
        try:
            return [*await self.convert(objects, version)]
        except WebhookRefused as refusal:
            if len(objects) == 1:
                return [refusal]
        middle = len(objects) // 2
        results = await self.each(objects[:middle], version) + await self.each(objects[middle:], version)
        if not any(isinstance(result, WebhookRefused) for result in results):
            self.protocol_faults[Fact("authoring.batch-refused")] = None
        return results

    async def trips(self, objects: list[Json], source: str, via: str) -> list[Trip]:
        home, away = self._crd.schema(source), self._crd.schema(via)
        trips = [Trip(obj, source, via) for obj in objects]
        for trip, result in zip(trips, await self.each(objects, via), strict=True):
            if isinstance(result, WebhookRefused):
                trip.refusal = result.fact
            else:
                trip.stored = as_stored(result, away)
                trip.kept = {_general(path, home) for path in kept_paths(result, source)}
                trip.arrived = set(_fields_in(trip.sent, home, (), but=trip.kept))
        abroad = [trip for trip in trips if not trip.refusal]
        for trip, result in zip(
            abroad, await self.each([trip.stored for trip in abroad], source), strict=True
        ):
            if isinstance(result, WebhookRefused):
                trip.refusal = result.fact
            else:
                trip.returned = prune(result, home)  # a read applies the defaults of the stored version only
                self._compare(trip, home)
                self._validate(trip, home, away)
        for trip in trips:
            if trip.refusal and not self._tolerance.refusals:
                trip.note("refused", (), home)
        return trips

    def _compare(self, trip: Trip, home: Schema) -> None:
        """Notes how the object that came back differs from the one that left."""
        for difference in differences(trip.sent, trip.returned):
            place, is_lost = difference.path, difference.kind == "dropped"
            if difference.kind == "added" and isinstance(place[-1], str):
                if place[0] != "metadata":
                    trip.added.add(_general(place, home))
                continue
            if difference.kind == "added":
                place = place[:-1]  # a list that has grown is no longer the same list
            for path in _narrowed(trip.sent, place):
                forgiven = is_lost and self._tolerance.empty and _is_empty(dig(trip.sent, *path))
                if not (forgiven or allowed(self._may_lose, path)):
                    trip.note("lost" if is_lost else "changed", path, home)

    def _validate(self, trip: Trip, home: Schema, away: Schema) -> None:
        """Notes what the other version's schema does not allow."""
        for path in mistyped(trip.stored, away):
            if not allowed(self._may_lose, path):
                trip.note("mistyped", path, away)
        broken = [
            each
            for each in violations(trip.stored, ANYTHING, away)
            if not allowed(self._may_break, each.path)
        ]
        # A live object may be older than its own version's rules, which is no fault of the conversion.
        if broken and not any(violations(trip.sent, ANYTHING, home)):
            for violation in broken:
                trip.note("invalid", violation.path, away, violation.rule)


def _narrowed(obj: Json, path: Path) -> list[Path]:
    """Takes annotations one by one, less those of restow's webhook, which it rewrites freely."""
    if path[:2] != ("metadata", "annotations"):
        return [path]
    keys = path[2:] or obj["metadata"]["annotations"]
    return [(*path[:2], key) for key in keys if not str(key).startswith(KEPT_PREFIX)]


def _fields_in(value: Any, schema: Schema, path: Path, *, but: set[Path]) -> Iterator[Path]:
    """Yields the general paths in a value, less some and all that is below them."""
    if path in but:
        return
    yield path
    if path == ("metadata",):  # of which rules reach only the annotations
        yield from {(*path, "annotations", key) for key in value.get("annotations") or ()} - but
    elif schema is not ANYTHING:
        for step, item in children(value):
            yield from _fields_in(
                item, schema.child(step) or ANYTHING, path + _general((step,), schema), but=but
            )


def _is_empty(value: Any) -> bool:
    return all(map(_is_empty, value.values())) if isinstance(value, dict) else not value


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
