"""The schemas that a stored object will pass through once a release is applied, and what is left of it."""

import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from restow.check.crd_change import CrdChange
from restow.check.harms import Effect, When
from restow.check.object_effects import effect_of
from restow.engine.proof_plan import broken_rules, judge, wrong_types
from restow.model.facts import Fact, Notice, restow
from restow.model.ordinary_writes import preferred_version
from restow.model.paths import Path, allowed, format_path
from restow.model.reasons import Reason
from restow.model.schema.comparison import lossy_paths, needs_comparison
from restow.model.schema.tree import Schema, as_stored, prune
from restow.model.values import Json

_ORDINARY = (When.BY_KUBECTL, When.BY_CLIENT)


@dataclass(frozen=True)
class Stage:
    version: str
    schema: Schema
    when: When
    storage: Schema | None = None  # set for a write through a version that is not stored

    def applied(self, obj: Json) -> Json:
        return (
            as_stored(prune(obj, self.schema), self.storage) if self.storage else as_stored(obj, self.schema)
        )


@dataclass(frozen=True)
class Route:
    version: str  # through which the object is read today
    shown_by: Schema
    stages: tuple[Stage, ...]

    @property
    def matters(self) -> bool:
        return any(
            (lossy_paths if stage.when in _ORDINARY else needs_comparison)(self.shown_by, stage.schema)
            for stage in self.stages
        )

    @property
    def lossy_paths(self) -> list[Path]:
        paths = (path for stage in self.stages for path in lossy_paths(self.shown_by, stage.schema))
        return list(dict.fromkeys(paths))

    def afterwards(self, view: Json) -> Json:
        """What is left of an object at the end of the route, as far as its version could show it."""
        left: Json = prune(
            functools.reduce(lambda obj, stage: stage.applied(obj), self.stages, view), self.shown_by
        )
        return left


@dataclass(frozen=True)
class LossPlan:
    upgrade: CrdChange
    allow_loss: tuple[Path, ...] = ()
    used: Collection[str] = ()  # the versions that clients are seen to write through
    labelled: Collection[str] = ()  # those that entries name now, which restow has not relabelled
    trusts_conversion: bool = False

    @property
    def converts(self) -> bool:
        """Whether a webhook will move objects to the release's storage version."""
        return bool(self.upgrade.release.webhook and self.upgrade.sources)

    @property
    def can_ask_webhook(self) -> bool:
        """Live objects go only to a webhook that the cluster trusts, for a version that it knows."""
        return self.upgrade.same_webhook and self.upgrade.release.storage in self.upgrade.present.served

    @property
    def converted_to(self) -> str:
        return "" if self.trusts_conversion else self.upgrade.converted_to

    @functools.cached_property
    def doubted(self) -> str:
        """The version that kubectl will prefer, if only a webhook that cannot be asked yet can fill it."""
        present, release = self.upgrade.present, self.upgrade.release
        version = preferred_version(release)
        known = self.upgrade.same_webhook and version == preferred_version(present)
        if not release.webhook or self.trusts_conversion or known or version in (None, release.storage):
            return ""
        return (
            version
            if version and lossy_paths(present.schema(present.storage), release.schema(version))
            else ""
        )

    @functools.cached_property
    def _unconverted_views(self) -> dict[str, When]:
        """The versions in use that will show and take values as they are stored, once the webhook is gone."""
        present, release = self.upgrade.present, self.upgrade.release
        if not self.upgrade.drops_webhook or self.trusts_conversion:
            return {}
        first = preferred_version(release)
        others = {*present.served} & {*release.served} - {self.converted_to or present.storage}
        # A migration that is due relabels every entry, so those show nothing of the time after it.
        used = {first, *(() if self.converted_to else self.labelled)}
        return {name: When.BY_KUBECTL if name == first else When.BY_CLIENT for name in others if name in used}

    @functools.cached_property
    def routes(self) -> list[Route]:
        upgrade, present, release = self.upgrade, self.upgrade.present, self.upgrade.release
        versions = [*upgrade.stored, *([release.storage] if self.converts and self.can_ask_webhook else [])]
        routes = {route.version: route for route in map(self._route, versions)}
        if release.webhook and upgrade.same_webhook:  # a write keeps only what its version shows
            for version, when in self._ordinary.items():
                if version in present.served and version not in routes:
                    stage = Stage(version, release.schema(version), when)
                    route = Route(version, present.schema(version), (stage,))
                    routes |= {version: route} if route.matters else {}
        return list(routes.values())

    @property
    def _ordinary(self) -> dict[str, When]:
        release = self.upgrade.release
        first = preferred_version(release)
        used = {
            version: When.BY_CLIENT for version in release.served if version in self.used and version != first
        }
        return ({first: When.BY_KUBECTL} if first else {}) | used

    def _route(self, version: str) -> Route:
        present, release = self.upgrade.present, self.upgrade.release
        home = self.converted_to or (version if version in release.versions else self.upgrade.bridge)
        stages = []
        if home and home != version:  # it has to be migrated there first
            if present.webhook:
                return self._route(home)  # and that migration proves its own conversion
            stages.append(Stage(home, present.schema(home), When.ON_WRITE))
        if home in release.versions:
            stages.append(
                Stage(home, release.schema(home), When.AT_ONCE if home == version else When.ON_WRITE)
            )
        if not release.webhook:
            storage = release.schema(release.storage)
            stages += [Stage(release.storage, storage, When.ON_WRITE)] if home != release.storage else []
            others = ((name, when) for name, when in self._ordinary.items() if name != release.storage)
            stages += (Stage(name, release.schema(name), when, storage) for name, when in others)
        return Route(version, present.schema(version), tuple(stages))

    @property
    def versions(self) -> list[str]:
        """The objects must be read through these. It is empty if the schemas show that nothing is lost."""
        present = self.upgrade.present
        seen = [route for route in self.routes if route.version in present.served]
        versions = [route.version for route in seen] if any(route.matters for route in seen) else []
        versions += [present.storage] if self.doubted else []
        versions += [*self.upgrade.stored, self.converted_to] if self.converted_to else []
        versions += [present.storage, *self._unconverted_views] if self._unconverted_views else []
        return [version for version in versions if version in present.served]

    @functools.cached_property
    def _today(self) -> "LossPlan":
        return replace(self, upgrade=CrdChange(self.upgrade.present, self.upgrade.present))

    def effects(self, views: Mapping[str, Json]) -> list[Effect]:
        """`views` has one object by version. What clients erase today already is left to `status`."""
        found = self._on_routes(views)
        known = {_cause(effect) for effect in self._today._on_routes(views)} if found else ()
        marked = (replace(effect, new=_cause(effect) not in known) for effect in found)
        return [
            *(item for item in marked if item.new or item.when != When.BY_CLIENT),
            *self._unconverted(views),
        ]

    def _on_routes(self, views: Mapping[str, Json]) -> list[Effect]:
        """No reply tells which version an object is stored in, so it takes every route."""
        found: list[Effect] = []
        routes = [route for route in self.routes if route.version in views and route.stages]
        # An old version hides the fields that only the target has, so the target's view decides validity.
        deciding = [route for route in routes if route.version == self.upgrade.release.storage] or routes
        for route in routes:
            before = left = views[route.version]
            trail = [(stage, left := stage.applied(left)) for stage in route.stages]
            findings = judge(before, left, route.shown_by, self.allow_loss)
            blamed: dict[Path, Stage] = {}
            for stage, obj in reversed(trail) if findings else ():  # so that the earliest stays
                blamed |= {finding.path: stage for finding in judge(before, obj, route.shown_by, ())}
            for finding in findings:
                stage = blamed[finding.path]
                found.append(
                    Effect(
                        finding.reason,
                        finding.path,
                        cause=finding.cause,
                        version=stage.version,
                        when=stage.when,
                    )
                )
            if route in deciding and (stored := [item for item in trail if item[0].when not in _ORDINARY]):
                stage, obj = stored[-1]
                faults = wrong_types(obj, stage.schema) + broken_rules(obj, route.shown_by, stage.schema)
                found += (effect_of(fault, self.upgrade, stage.version) for fault in faults)
        return found

    def _unconverted(self, views: Mapping[str, Json]) -> Iterator[Effect]:
        """Finds the values that depend on a webhook: one that goes, or one that cannot be asked yet."""
        present, release, target = self.upgrade.present, self.upgrade.release, self.converted_to

        def at_stake(version: str, after: Json) -> Iterator[Path]:
            findings = judge(views[version], after, present.schema(version), self.allow_loss)
            return (finding.path for finding in findings if finding.reason == Reason.DATA_LOSS)

        if self.doubted and present.storage in views:
            for path in at_stake(
                present.storage, prune(views[present.storage], release.schema(self.doubted))
            ):
                yield Effect(Reason.UNPROVEN, path, version=self.doubted, when=When.BY_KUBECTL)
        for version in views.keys() & {*self.upgrade.stored} - {target} if target in views else ():
            for path in at_stake(target, as_stored(views[version], present.schema(target))):
                yield Effect(Reason.STILL_STORED, path, version=target, when=When.AT_ONCE)
        home = target or present.storage
        for version, when in self._unconverted_views.items():
            if {home, version} <= views.keys():
                after = as_stored(views[home], release.schema(version))
                for item in judge(views[version], after, present.schema(version), self.allow_loss):
                    if item.reason in (Reason.DATA_LOSS, Reason.ALLOWED_LOSS):
                        yield Effect(item.reason, item.path, version=version, when=when)

    def unseen_losses(self) -> Iterator[Notice]:
        """What objects in an unserved version may lose, which only the schemas can tell."""
        present = self.upgrade.present
        for route in (route for route in self.routes if route.version not in present.served):
            if paths := self._unallowed(route.lossy_paths):
                fact = Fact("check.unprovable", version=route.version, paths=paths)
                serving = restow("retire", present.name, route.version, "--undo")
                yield Notice(Reason.UNPROVABLE, fact, paths, remedies=(serving,))

    def unprovable_later(self) -> Iterator[Notice]:
        """A release that unserves a stored version takes away the view that a migration proves by."""
        upgrade, release = self.upgrade, self.upgrade.release
        for version in upgrade.sources:
            if release.webhook or version not in upgrade.withdrawn or version in upgrade.removed:
                continue
            if paths := self._unallowed(
                lossy_paths(release.schema(version), release.schema(release.storage))
            ):
                fact = Fact("check.unprovable-later", version=version, paths=paths)
                yield Notice(Reason.UNPROVABLE_AFTERWARDS, fact, paths)

    def _unallowed(self, paths: Sequence[Path]) -> tuple[str, ...]:
        return tuple(format_path(path) for path in paths if not allowed(self.allow_loss, path))


def _cause(effect: Effect) -> object:
    """kubectl is the same client, whichever version it prefers."""
    return effect.reason, effect.path, effect.when, effect.when == When.BY_KUBECTL or effect.version
