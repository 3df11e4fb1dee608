"""The schemas that a stored object will pass through once a release is applied, and what is left of it."""

import functools
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from restow.check.crd_change import CrdChange
from restow.check.objects.harms import Effect, When
from restow.check.objects.writes import effect_of
from restow.engine.proof.losses import broken_rules, judge, wrong_types
from restow.model.facts import Fact, Notice, restow
from restow.model.paths import Path, allowed, format_path
from restow.model.reasons import Reason
from restow.model.schema.comparison import lossy_paths, needs_comparison
from restow.model.schema.tree import Schema, as_stored, prune
from restow.model.values import Json


@dataclass(frozen=True)
class Stop:
    """This is one schema on an object's route."""

    version: str
    schema: Schema
    when: When
    storage: Schema | None = None  # where the object returns to, after a write through another version

    @property
    def keeps_it(self) -> bool:
        """Says whether the object is stored here, and not only passed through by a client's write."""
        return self.when in (When.AT_ONCE, When.ON_WRITE)

    def applied(self, obj: Json) -> Json:
        if self.storage:
            return as_stored(prune(obj, self.schema), self.storage)
        return as_stored(obj, self.schema)


@dataclass(frozen=True)
class Route:
    version: str  # through which the object is read today
    shown_by: Schema
    stops: tuple[Stop, ...]

    @property
    def matters(self) -> bool:
        return any(
            (needs_comparison if stop.keeps_it else lossy_paths)(self.shown_by, stop.schema)
            for stop in self.stops
        )

    def trail(self, view: Json) -> list[Json]:
        """Returns the object as it is now, and as it is after each stop."""
        trail = [view]
        for stop in self.stops:
            trail.append(stop.applied(trail[-1]))
        return trail

    def afterwards(self, view: Json) -> Json:
        """Returns what is left of an object at the end, as far as its version could show it."""
        left: Json = prune(self.trail(view)[-1], self.shown_by)
        return left


@dataclass(frozen=True)
class Losses:
    upgrade: CrdChange
    allow_loss: tuple[Path, ...]
    used: Collection[str]  # the versions that clients are seen to write through
    first_to: str = ""  # where a webhook that goes must take the objects first

    @functools.cached_property
    def routes(self) -> list[Route]:
        """No reply tells which version an object is stored in, so there is a route from each."""
        upgrade, present, release = self.upgrade, self.upgrade.present, self.upgrade.release
        converted = [release.storage] if upgrade.converts and upgrade.can_ask_webhook else []
        routes = {route.version: route for route in map(self._route, [*upgrade.stored, *converted])}
        if release.webhook and upgrade.same_webhook:  # a write keeps only what its version shows
            for version, when in self._ordinary_writes.items():
                if version in present.served and version not in routes:
                    stop = Stop(version, release.schema(version), when)
                    if (route := Route(version, present.schema(version), (stop,))).matters:
                        routes[version] = route
        return list(routes.values())

    @property
    def _ordinary_writes(self) -> dict[str, When]:
        first = self.upgrade.preferred
        used = [
            version for version in self.upgrade.release.served if version in self.used and version != first
        ]
        return ({first: When.BY_KUBECTL} if first else {}) | dict.fromkeys(used, When.BY_CLIENT)

    def _route(self, version: str) -> Route:
        present, release = self.upgrade.present, self.upgrade.release
        home = self.first_to or (version if version in release.versions else self.upgrade.bridge)
        stops = []
        if home and home != version:  # it has to be migrated there first
            if present.webhook:
                return self._route(home)  # and that migration proves its own conversion
            stops.append(Stop(home, present.schema(home), When.ON_WRITE))
        if home in release.versions:
            stops.append(Stop(home, release.schema(home), When.AT_ONCE if home == version else When.ON_WRITE))
        if not release.webhook:
            storage = release.schema(release.storage)
            if home != release.storage:
                stops.append(Stop(release.storage, storage, When.ON_WRITE))
            for name, when in self._ordinary_writes.items():
                if name != release.storage:
                    stops.append(Stop(name, release.schema(name), when, storage))
        return Route(version, present.schema(version), tuple(stops))

    @property
    def versions(self) -> list[str]:
        """Returns the versions to read objects through. There is none if the schemas show no loss."""
        seen = [route for route in self.routes if route.version in self.upgrade.present.served]
        return [route.version for route in seen] if any(route.matters for route in seen) else []

    @functools.cached_property
    def _today(self) -> "Losses":
        return Losses(CrdChange(self.upgrade.present, self.upgrade.present), self.allow_loss, self.used)

    def effects(self, views: Mapping[str, Json]) -> list[Effect]:
        """Judges one object, given by version. What clients erase today already is left to `status`."""
        found = list(self._on_routes(views))
        known = {_cause(effect) for effect in self._today._on_routes(views)} if found else ()
        marked = (replace(effect, new=_cause(effect) not in known) for effect in found)
        return [effect for effect in marked if effect.new or effect.when != When.BY_CLIENT]

    def _on_routes(self, views: Mapping[str, Json]) -> Iterator[Effect]:
        routes = [route for route in self.routes if route.version in views and route.stops]
        # An old version hides the fields that only the target has, so the target's view decides validity.
        deciding = [route for route in routes if route.version == self.upgrade.release.storage] or routes
        for route in routes:
            before, *later = route.trail(views[route.version])
            trail = list(zip(route.stops, later, strict=True))
            if findings := judge(before, later[-1], route.shown_by, self.allow_loss):
                blamed: dict[Path, Stop] = {}
                for stop, obj in reversed(trail):  # so that the earliest stays
                    blamed |= {finding.path: stop for finding in judge(before, obj, route.shown_by, ())}
                for item in findings:
                    stop = blamed[item.path]
                    yield Effect(item.reason, item.path, version=stop.version, when=stop.when)
            if route in deciding and (homes := [(stop, obj) for stop, obj in trail if stop.keeps_it]):
                stop, obj = homes[-1]
                for fault in wrong_types(obj, stop.schema) + broken_rules(obj, route.shown_by, stop.schema):
                    yield effect_of(fault, self.upgrade, stop.version)

    def unseen(self) -> Iterator[Notice]:
        """Says what objects may lose in a version that is or will be unserved. Only the schemas can tell."""
        upgrade, present, release = self.upgrade, self.upgrade.present, self.upgrade.release
        for route in (route for route in self.routes if route.version not in present.served):
            if paths := self._at_stake(route.shown_by, (stop.schema for stop in route.stops)):
                fact = Fact("check.unprovable", version=route.version, paths=paths)
                serving = restow("retire", present.name, route.version, "--undo")
                yield Notice(Reason.UNPROVABLE, fact, paths, remedies=(serving,))
        # Unserving a stored version takes away the view that a migration proves by.
        for version in upgrade.sources:
            if release.webhook or version not in upgrade.withdrawn or version in upgrade.removed:
                continue
            if paths := self._at_stake(release.schema(version), [release.schema(release.storage)]):
                fact = Fact("check.unprovable-later", version=version, paths=paths)
                yield Notice(Reason.UNPROVABLE_AFTERWARDS, fact, paths)

    def _at_stake(self, old: Schema, later: Iterable[Schema]) -> tuple[str, ...]:
        paths = dict.fromkeys(path for new in later for path in lossy_paths(old, new))
        return tuple(format_path(path) for path in paths if not allowed(self.allow_loss, path))


def _cause(effect: Effect) -> object:
    """kubectl is the same client, whichever version it prefers."""
    return effect.reason, effect.path, effect.when, effect.when == When.BY_KUBECTL or effect.version
