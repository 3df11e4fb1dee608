"""Converting one kind's objects without loss.

Each leg is taken there and back, and whatever does not come back is kept in an annotation.
So no rule and no schema has to be right for the data to be safe.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact, RestowError
from restow.model.schema.tree import with_defaults
from restow.model.values import Json
from restow.rules import annotation, kept
from restow.rules.actions import Unfit
from restow.rules.annotation import KEPT_PREFIX, Damaged
from restow.rules.checking import check_rules
from restow.rules.direction import Direction
from restow.rules.lifting import Lifting
from restow.rules.syntax import RuleSet


class Inconvertible(RestowError):
    """Its fact holds no value of the object."""


@dataclass(frozen=True, slots=True)
class Leg:
    """The way to the hub, or from it."""

    source_key: str
    target_key: str
    there: Direction
    back: Direction

    def finish(
        self, obj: Json, converted: Json, made: list[Unfit], annotations: dict[str, str], damaged: list[str]
    ) -> Json:
        """Restores what was kept for the target, and removes what the rules left as marks or as husks."""
        there, restored = self.there, False
        if self.target_key in annotations:
            try:
                record = annotation.decode(annotations[self.target_key])
                converted = kept.Restoring(there.scaffolds).restore(converted, record, there.target)
                del annotations[self.target_key]
                restored = True
            except (Damaged, LookupError, TypeError, AttributeError):
                damaged.append(self.target_key)
        # A record is relative to the untidied result, and says itself which empty mappings there were.
        if there.hollows and not restored:
            converted = there.tidied(obj, converted)
        return there.without_unfit(converted, there.target) if made else converted

    def take(self, obj: Json, annotations: dict[str, str], damaged: list[str]) -> Json:
        """Updates `annotations`, and adds to `damaged` the keys of those that it cannot read."""
        there, back = self.there, self.back
        made: list[Unfit] = []
        converted = self.finish(obj, there.apply(obj, made), made, annotations, damaged)

        made = []
        returned = defaulted = back.apply(converted, made)
        unaided = back.tidied(converted, returned) if back.hollows else returned
        whole = unaided == obj or (made and back.without_unfit(unaided, back.target) == obj)
        if self.source_key in annotations and not annotation.is_damaged(annotations[self.source_key]):
            del annotations[self.source_key]  # copied from elsewhere: the object itself is the truth
        # A default that the API server fills in must not pass for a client's change, and displace a value.
        if there.target.has_defaults and (
            not whole or back.reads_defaults or annotation.any_kept(annotations)
        ):
            filled = with_defaults(converted, there.target)
            defaulted = returned if filled == converted else back.apply(filled, [])
            whole = whole and defaulted == returned
        if not whole:
            fields = kept.record_fields(obj, returned, defaulted, back.target)
            annotations[self.source_key] = annotation.encode(fields)
        return converted


class Conversion:
    """Rules that do not fit the CRD are left out, and `errors` says why."""

    def __init__(self, crd: Crd, rules: RuleSet) -> None:
        self.crd = crd
        self.rules = rules
        try:
            self._compile(crd, rules)
        except RecursionError:
            raise BadInput(Fact("rules.deep-schemas", crd=crd.name)) from None

    def _compile(self, crd: Crd, rules: RuleSet) -> None:
        usable, self.errors = check_rules(rules, crd)
        self._up: dict[str, list[Leg]] = {crd.api_version(rules.hub): []}
        self._down = self._up.copy()
        self.lifting = lifting = Lifting(rule for listed in usable.values() for rule in listed)
        for version, written in usable.items():
            spoke, hub = lifting.schema(crd.schema(version)), lifting.schema(crd.schema(rules.hub))
            listed = [lifting.rule(rule) for rule in written]
            there = Direction(spoke, hub, listed)
            back = Direction(hub, spoke, [rule.inverse() for rule in listed])
            self._up[crd.api_version(version)] = [
                Leg(KEPT_PREFIX + version, KEPT_PREFIX + rules.hub, there, back)
            ]
            self._down[crd.api_version(version)] = [
                Leg(KEPT_PREFIX + rules.hub, KEPT_PREFIX + version, back, there)
            ]

    @classmethod
    def checked(cls, crd: Crd, rules: RuleSet) -> Conversion:
        conversion = cls(crd, rules)
        if conversion.errors:
            raise conversion.errors[0]
        return conversion

    def legs(self, source: str, target: str) -> list[Leg]:
        """Returns the way from one apiVersion to another."""
        if source not in self._up or target not in self._down:
            known, hub = list(self.crd.versions), self.rules.hub
            raise Inconvertible(Fact("rules.no-way", source=source, target=target, versions=known, hub=hub))
        return self._up[source] + self._down[target]

    def convert(self, obj: Json, api_version: str, damaged: list[str]) -> Json:
        """The result shares unchanged parts with `obj`. `damaged` gains the annotations it ignored."""
        if obj["apiVersion"] == api_version:
            return obj
        legs, annotations = self.legs(obj["apiVersion"], api_version), annotations_of(obj)
        converted = self.lifting.lift(obj, annotations) if self.lifting.fields else obj
        for leg in legs:
            converted = leg.take(converted, annotations, damaged)
        if self.lifting.fields:
            self.lifting.lower(converted, annotations)
        if not annotation.fits(annotations):
            annotations = annotation.squeezed(annotations, damaged)
            if not annotation.fits(annotations):
                raise Inconvertible(Fact("rules.no-room", target=api_version))
        # Server-side apply sends parts of objects, with no metadata, and yet demands some in the reply.
        converted.setdefault("metadata", {})
        return relabelled(converted, api_version, annotations)


def annotations_of(obj: Json) -> dict[str, str]:
    """Returns a copy."""
    return {**((obj.get("metadata") or {}).get("annotations") or {})}


def relabelled(obj: Json, api_version: str, annotations: dict[str, str]) -> Json:
    metadata: Any = obj.get("metadata") or {}
    if annotations == (metadata.get("annotations") or {}):
        return obj | {"apiVersion": api_version}
    metadata = metadata | {"annotations": annotations}
    if not annotations:
        del metadata["annotations"]
    return obj | {"apiVersion": api_version, "metadata": metadata}
