"""Converts one kind's objects from any version to any other.

`syntax` has read the rules, and `checking` holds them against the CRD. Each version then gets two legs, to
the hub and from it, on which `applying` reshapes an object. There are two ways to travel:

- A `Conversion` loses nothing, as a webhook must. It takes each leg there and back, and whatever does not
  come back is `kept` in an annotation. So no rule and no schema has to be right for the data to be safe.
- A `Transfer` is for good, as for a manifest or a CRD that has no webhook. It keeps nothing, and
  `accounting` tells the caller what each rule did and what would be lost.
"""

from __future__ import annotations

from dataclasses import replace

from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact, Problem, RestowError
from restow.model.schema.tree import with_defaults
from restow.model.values import Json
from restow.rules.accounting import Refusal, Transferred, account, joined, refusal_in
from restow.rules.applying.actions import Unfit
from restow.rules.applying.direction import Direction
from restow.rules.checking import check_rules
from restow.rules.kept import annotation, record
from restow.rules.lifting import Lifting, lowered
from restow.rules.rule import Change, RuleSet


class Inconvertible(RestowError):
    """An object cannot be converted. The fact holds none of its values."""


class Conversion:
    """Rules that do not fit the CRD are left out, and `errors` says why."""

    def __init__(self, crd: Crd, rules: RuleSet) -> None:
        self.crd, self.rules = crd, rules
        self._to_hub: dict[str, list[_Leg]] = {crd.api_version(rules.hub): []}
        self._from_hub = self._to_hub.copy()
        try:
            usable, self.errors = check_rules(rules, crd)
            self.lifting = lifting = Lifting(rule for listed in usable.values() for rule in listed)
            for version, listed in usable.items():
                spoke, hub = lifting.schema(crd.schema(version)), lifting.schema(crd.schema(rules.hub))
                up = Direction(spoke, hub, [lifting.rule(rule) for rule in listed])
                down = Direction(hub, spoke, [lifting.rule(rule).inverse() for rule in listed])
                self._to_hub[crd.api_version(version)] = [_Leg(version, rules.hub, up, down)]
                self._from_hub[crd.api_version(version)] = [_Leg(rules.hub, version, down, up)]
        except (RecursionError, Problem):  # the second is for a schema that was too deep to be read
            raise BadInput(Fact("rules.deep-schemas", crd=crd.name)) from None

    @classmethod
    def checked(cls, crd: Crd, rules: RuleSet) -> Conversion:
        """Raises BadInput unless every rule fits."""
        conversion = cls(crd, rules)
        if conversion.errors:
            raise conversion.errors[0]
        return conversion

    def legs(self, source: str, target: str) -> list[_Leg]:
        """Returns the way from one apiVersion to another."""
        if source not in self._to_hub or target not in self._from_hub:
            known, hub = list(self.crd.versions), self.rules.hub
            raise Inconvertible(Fact("rules.no-way", source=source, target=target, versions=known, hub=hub))
        return self._to_hub[source] + self._from_hub[target]

    def convert(self, obj: Json, api_version: str, damaged: list[str]) -> Json:
        """The result shares unchanged parts with `obj`. `damaged` gains the annotations that it ignored."""
        if obj["apiVersion"] == api_version:
            return obj
        legs = self.legs(obj["apiVersion"], api_version)
        converted, annotations = self.lifting.lift(obj)
        try:
            for leg in legs:
                converted = leg.take_and_keep(converted, annotations, damaged)
        except RecursionError:
            raise Inconvertible(Fact("rules.deep-object")) from None
        self.lifting.lower(converted, annotations)
        if not annotation.fits(annotations):
            annotations = annotation.squeezed(annotations, damaged)
            if not annotation.fits(annotations):
                raise Inconvertible(Fact("rules.no-room", target=api_version))
        # Server-side apply sends parts of objects, with no metadata, and yet demands some in the reply.
        converted.setdefault("metadata", {})
        return _relabelled(converted, api_version, annotations)


class Transfer:
    """Making one raises BadInput unless every rule fits.

    A version has its schema from the first CRD that lists it. One that only the rules list holds anything.
    """

    def __init__(self, rules: RuleSet, *crds: Crd) -> None:
        versions: Json = {}
        for listed in (*(crd.versions for crd in crds), {name: {"name": name} for name in rules.versions}):
            versions |= {name: version for name, version in listed.items() if name not in versions}
        self._conversion = Conversion.checked(crds[0].with_spec(versions=list(versions.values())), rules)

    def apply(self, obj: Json, version: str, *, live: bool = False) -> Transferred | Refusal:
        """Converts a manifest, or a `live` object, to a version. It does not validate the result."""
        api_version, lifting = self._conversion.crd.api_version(version), self._conversion.lifting
        if obj["apiVersion"] == api_version:
            return Transferred(obj, [], [])
        try:
            legs = self._conversion.legs(obj["apiVersion"], api_version)
        except Inconvertible as error:
            return Refusal(error.fact)
        lifted, annotations = lifting.lift(obj)
        done = Transferred(lifted, [], [])
        for leg in legs:
            step = leg.take_and_account(done.obj, annotations, live=live)
            if isinstance(step, Refusal):
                return step
            done = joined(done, step) if done.changes or done.lost else step
        lifting.lower(done.obj, annotations)
        changes = [
            replace(
                change, sources=(*map(lowered, change.sources),), targets=(*map(lowered, change.targets),)
            )
            for change in done.changes
        ]
        return Transferred(
            _relabelled(done.obj, api_version, annotations), changes, [*map(lowered, done.lost)]
        )


class _Leg:
    """This is the way to the hub, or from it. Taking it updates the `annotations` that it is given."""

    def __init__(self, source: str, target: str, there: Direction, back: Direction) -> None:
        self._source_key, self._target_key = annotation.KEPT_PREFIX + source, annotation.KEPT_PREFIX + target
        self._there, self._back = there, back

    def take_and_keep(self, obj: Json, annotations: dict[str, str], damaged: list[str]) -> Json:
        there, back = self._there, self._back
        unfits: list[Unfit] = []
        converted = self._arrive(obj, there.apply(obj, unfits), unfits, annotations, damaged)

        unfits = []
        returned = defaulted = back.apply(converted, unfits)
        unaided = back.without_emptied(converted, returned)
        if unfits:
            unaided = back.without_unfit(unaided, back.target)
        whole = back.equal(unaided, obj)
        if self._source_key in annotations and annotation.decode(annotations[self._source_key]):
            del annotations[self._source_key]  # copied from elsewhere: the object itself is the truth
        # A default that the API server fills in must not pass for a client's change, and displace a value.
        if there.target.has_defaults and (
            not whole or back.reads_defaults or annotation.any_kept(annotations)
        ):
            filled = with_defaults(converted, there.target)
            defaulted = returned if filled == converted else back.apply(filled, [])
            whole = whole and defaulted == returned
        if not whole:
            fields = record.Recorder(back.equal).fields(obj, returned, defaulted, back.target)
            annotations[self._source_key] = annotation.encode(fields)
        return converted

    def take_and_account(
        self, obj: Json, annotations: dict[str, str], *, live: bool
    ) -> Transferred | Refusal:
        unfits: list[Unfit] = []
        log: list[Change] = []
        marked = self._there.apply(obj, unfits, log)
        if refusal := refusal_in(log):
            return refusal
        converted = self._arrive(obj, marked, unfits, annotations, [])
        changes, lost = account(obj, marked, log, lambda: self._back.apply(converted, []), live=live)
        return Transferred(converted, changes, lost)

    def _arrive(
        self, obj: Json, marked: Json, unfits: list[Unfit], annotations: dict[str, str], damaged: list[str]
    ) -> Json:
        """Restores what was kept for the target, and removes the marks and empty mappings that rules left."""
        there, converted = self._there, None
        if self._target_key in annotations:
            kept = annotation.decode(annotations[self._target_key])
            converted = record.restored(marked, kept, there.target, there.scaffolds) if kept else None
            if converted is None:
                damaged.append(self._target_key)
            else:
                del annotations[self._target_key]
        if converted is None:  # a record says itself which empty mappings there were
            converted = there.without_emptied(obj, marked)
        return there.without_unfit(converted, there.target) if unfits else converted


def _relabelled(obj: Json, api_version: str, annotations: dict[str, str]) -> Json:
    metadata = obj.get("metadata") or {}
    if annotations == (metadata.get("annotations") or {}):
        return obj | {"apiVersion": api_version}
    metadata = metadata | {"annotations": annotations}
    if not annotations:
        del metadata["annotations"]
    return obj | {"apiVersion": api_version, "metadata": metadata}
