"""Finds what the writes through each version will do to an object, short of losing its values."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from restow.check.crd_change import CrdChange
from restow.check.differences.schemas import Change, erasures
from restow.check.objects.harms import Effect, When
from restow.engine.validation.validator import Validator
from restow.engine.views import Views
from restow.kube.client import Api
from restow.model.facts import Fact, Notice
from restow.model.findings import Finding
from restow.model.next_apply import risky_versions
from restow.model.ordinary_writes import preferred_version
from restow.model.ownership import entries_of, version_of
from restow.model.paths import Path, format_path
from restow.model.reasons import Reason
from restow.model.schema.claims import values_at, was_applied
from restow.model.schema.tree import Schema, as_stored, fits, mistyped, prune, with_defaults
from restow.model.values import Json, differences, dig, same

_MOST_REPLICAS = 2**31 - 1


class Writes:
    """Tries the writes through one version of the release. Each version validates and defaults its own."""

    def __init__(
        self, upgrade: CrdChange, version: str, through: str, changes: Sequence[Change], validator: Validator
    ) -> None:
        self.version = version
        self.through = through  # the version that shows the objects today
        self.validator = validator
        self._upgrade = upgrade
        self._present, self._release = upgrade.present, upgrade.release
        self._schema = upgrade.release.schema(version)
        own = [change for change in changes if (change.stored_as or change.version) == version]
        self._changes = [
            item for item in own if item.reason in (Reason.DEFAULT_CHANGED, Reason.MERGE_CHANGED)
        ]
        self._scale = _new_scale(upgrade, version)
        self._retypes = any(item.reason == Reason.FIELD_RETYPED for item in erasures(upgrade, version))
        self._for_all = version in (upgrade.release.storage, upgrade.preferred)  # objects, whoever owns them
        self._narrower = risky_versions(upgrade.release, version) if self._for_all else set()
        # If not, every object stays valid, and reads the same.
        self.stricter = bool(not validator.idle or self._changes or self._scale or self._retypes)
        self.matter = self.stricter or bool(self._narrower)

    async def effects(self, page: Mapping[Views, Mapping[str, Json]]) -> dict[Views, list[Effect]]:
        """Judges many objects, each given by version."""
        shown = {key: views[self.through] for key, views in page.items() if self.through in views}
        held = {key: self._presented(view) for key, view in shown.items()}
        wrong = {key: mistyped(obj, self._schema) for key, obj in held.items()}
        typed = {key: obj for key, obj in held.items() if not wrong[key]}  # no rule can be tried on the rest
        invalid = dict(zip(typed, await self.validator.findings(list(typed.values())), strict=True))
        found = {}
        for key, view in shown.items():
            findings = [*invalid.get(key, ()), *self._reads_anew(view), *self._unscalable(held[key])]
            if self._retypes and wrong[key]:  # any other wrong type is reported with the losses
                known = mistyped(view, self._present.schema(self.through))
                findings += (Finding(Reason.APPLY_BROKEN, path) for path in wrong[key] if path not in known)
            found[key] = [
                *(self._weighed(item, view) for item in findings),
                *self._lost_owners(view, held[key]),
            ]
        return found

    def _presented(self, view: Json) -> Json:
        """Returns the object as a write through the version will present it."""
        for version in dict.fromkeys((self.through, self.version)):
            if version in self._release.versions:
                view = as_stored(view, self._release.schema(version))
        return view | {"apiVersion": self._release.api_version(self.version)}

    def _reads_anew(self, view: Json) -> Iterator[Finding]:
        """Finds the values that will be merged differently, and those that may be a default that changes."""
        for change in self._changes:
            node = self._present.schema(change.version).at(change.path)
            for path, value in values_at(view, change.path):
                if change.reason == Reason.MERGE_CHANGED:
                    affected = bool(value)
                else:
                    affected = (
                        node is not None
                        and same(value, with_defaults(node.default, node))
                        and not was_applied(view, path)
                        and not self._defaulted_elsewhere(view, change.path, node.default)
                    )
                if affected:
                    yield Finding(change.reason, path)

    def _defaulted_elsewhere(self, view: Json, path: Path, default: Any) -> bool:
        """A default that goes is not missed if the object's writers use versions that keep it."""

        def default_in(version: str) -> Any:
            node = self._release.schema(version).at(path) if version in self._release.served else None
            return node and node.default

        used = {version_of(entry) for entry in entries_of(view) if not entry.get("subresource")}
        kept = bool(used) and all(same(default_in(version), default) for version in used)
        return kept and default_in(self.version) is None

    def _unscalable(self, held: Json) -> Iterator[Finding]:
        """A scale subresource refuses every write of an object whose values it cannot use."""
        for key, path in self._scale.items():
            value = dig(held, *path)
            counts = type(value) is int and 0 <= value <= _MOST_REPLICAS
            usable = isinstance(value, str) if key == "labelSelectorPath" else counts
            if value is not None and not usable:
                yield Finding(Reason.OBJECT_FROZEN, path)

    def _lost_owners(self, view: Json, held: Json) -> Iterator[Effect]:
        """To track owners, the API server reads an object under each version that an entry names."""
        present = self._present
        for version in self._narrower.intersection(map(version_of, entries_of(view))):
            if version not in present.versions or present.webhook or fits(view, present.schema(version)):
                for item in differences(held, prune(held, self._release.schema(version))):
                    yield Effect(Reason.OWNERSHIP_LOST, item.path, version=version)

    def _weighed(self, finding: Finding, view: Json) -> Effect:
        """A version that nobody writes the object through freezes nothing."""
        used = self._for_all or self.version in map(version_of, entries_of(view))
        if not used and finding.reason in (Reason.OBJECT_FROZEN, Reason.APPLY_BROKEN):
            finding = replace(finding, reason=Reason.FAILS_VALIDATION)
        return effect_of(finding, self._upgrade, self.version)


def plan_writes(upgrade: CrdChange, changes: Sequence[Change], api: Api, sandbox: Api | None) -> list[Writes]:
    """Returns the writes through each served version that can be tried on the objects as they are now."""
    present, release, planned = upgrade.present, upgrade.release, []
    holders = [version for version in (present.storage, *upgrade.stored) if version in present.served]
    for version in release.served if upgrade.changes else ():
        converted = release.webhook or present.webhook
        if version in holders or (version in present.served and (converted or not holders)):
            through = version
        elif holders and not release.webhook:
            through = holders[0]
        else:
            continue  # only a webhook that does not run yet could show the objects in this version
        validator = Validator(api, release, version, _valid_under(upgrade, version), sandbox)
        planned.append(Writes(upgrade, version, through, changes, validator))
    return planned


def _valid_under(upgrade: CrdChange, version: str) -> list[Schema]:
    """Returns the schemas whose rules the objects keep already. If a webhook stands between, none does."""
    present, release = upgrade.present, upgrade.release
    own = [version] if version in present.served else []
    arrives = not own or (upgrade.flips and version == release.storage)
    if release.webhook:
        return [] if arrives else [present.schema(version)]
    # Rules that kubectl's writes did not come under before are new to them, though the version is not.
    newly_preferred = version == upgrade.preferred != preferred_version(present)
    versions = [*own, *upgrade.stored] if arrives or newly_preferred else own
    return [*map(present.schema, dict.fromkeys(versions))]


def _new_scale(upgrade: CrdChange, version: str) -> dict[str, Path]:
    """Returns the paths that the version's scale subresource did not name before."""
    before, after = (
        dig(crd.versions, version, "subresources", "scale") for crd in (upgrade.present, upgrade.release)
    )
    named = after if isinstance(after, dict) else {}
    new = {key: text for key, text in named.items() if text and text != dig(before, key)}
    return {key: tuple(str(text).lstrip(".").split(".")) for key, text in new.items()}


def effect_of(finding: Finding, upgrade: CrdChange, version: str) -> Effect:
    """Places a finding of a version's validation, which may ask for a field that no version has today."""
    present = upgrade.present
    settable = any(present.schema(name).at(finding.path) for name in present.served)
    lacking = finding.reason in (Reason.OBJECT_FROZEN, Reason.MISSING_REQUIRED) and not settable
    return Effect(**vars(finding), version=version, when=When.UNTIL_SET if lacking else When.ON_WRITE)


def unproven_rules(judges: Sequence[Validator], *, manifests: bool = False) -> Iterator[Notice]:
    """Names the CEL rules and formats that some value came under, and that no API server has judged."""
    if stuck := [judge for judge in judges if judge.unjudged]:
        paths = tuple(sorted({format_path(path) for judge in stuck for path in judge.unjudged}))
        obstacle, can_ask = stuck[0].obstacle, stuck[0].can_ask
        fact = Fact(
            "check.rules-unproven", paths=paths, obstacle=obstacle, can_ask=can_ask, manifests=manifests
        )
        yield Notice(Reason.RULES_UNPROVEN, fact, tuple(filter(None, paths)))
