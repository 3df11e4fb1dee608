"""Decides which proof a migration needs, and judges one object by its before and after."""

import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from restow.model.crd import Crd
from restow.model.facts import Fact, Notice, restow
from restow.model.findings import Cause, Finding
from restow.model.former_labels import former_labels, manager_of, origins, version_of
from restow.model.ownership import entries_of, given_back
from restow.model.paths import Path, allowed, format_path
from restow.model.prunes import written_since_the_flip
from restow.model.reasons import Reason
from restow.model.schema.claims import claims_beyond, holds, was_applied
from restow.model.schema.comparison import lossy_paths, needs_comparison
from restow.model.schema.tree import ANYTHING, RESOURCE_KEYS, Schema, mistyped, with_defaults
from restow.model.schema.validation import violations
from restow.model.values import Json, content, differences, dig, same

# The findings after which an object no longer shows what it showed before.
AT_RISK = (Reason.DATA_LOSS, Reason.ALLOWED_LOSS, Reason.DEFAULT_DROPPED, Reason.INVALID_IN_TARGET)


@dataclass(frozen=True, kw_only=True)
class ProofPlan:
    crd: Crd
    target: str
    sources: tuple[str, ...]  # the other versions in which objects may be stored
    witnesses: tuple[str, ...]  # the sources through which each object is compared
    allow_loss: tuple[Path, ...]
    warnings: tuple[Notice, ...]
    obstacles: tuple[Notice, ...] = ()  # to proving any object that may be in an unserved source
    trusts_conversion: bool = False  # the check Conversion is skipped
    leaving: Collection[str] = ()  # served versions that entries must leave, as if they were unserved
    staying: Collection[str] = ()  # sources that are only proven, and that keep their entries while served
    writes_all: bool = False  # even the objects that are known to be in the target

    @property
    def loses_unseen(self) -> bool:
        """Tells whether an unserved version may hold values that are given up with no object named."""
        return any(warning.reason == Reason.ALLOWED_LOSS for warning in self.warnings)

    @property
    def before_flip(self) -> bool:
        return self.crd.storage != self.target

    @property
    def sees_every_source(self) -> bool:
        return bool(self.witnesses) and self.witnesses == self.sources

    @functools.cached_property
    def target_holds_more(self) -> bool:
        """Tells whether an object can show that it is in the target, by a field that no source has."""
        if self.crd.webhook or self.before_flip or self.writes_all or not self.sources:
            return False
        return all(lossy_paths(self.crd.schema(self.target), self.crd.schema(old)) for old in self.sources)


def plan_proof(
    crd: Crd,
    target: str,
    allow_loss: Sequence[Path],
    *,
    unlikely: Collection[str] = (),
    trusts_conversion: bool = False,
) -> ProofPlan:
    """`unlikely` are sources that nothing shows to have been stored. Being unserved holds nothing back."""
    crd.require_served_storage(target)
    sources = tuple(version for version in crd.stored if version != target)
    served = tuple(version for version in sources if version in crd.served)
    notices = [
        notice
        for version in sources
        if version not in served and version not in unlikely
        if (notice := _unserved(crd, version, target, allow_loss, trusts_conversion))
    ]
    compare = crd.webhook or any(needs_comparison(crd.schema(old), crd.schema(target)) for old in served)
    return ProofPlan(
        crd=crd,
        target=target,
        sources=sources,
        witnesses=served if compare else (),
        allow_loss=tuple(allow_loss),
        warnings=tuple(notice for notice in notices if not notice.remedies),
        obstacles=tuple(notice for notice in notices if notice.remedies),
        trusts_conversion=trusts_conversion,
    )


def _unserved(crd: Crd, version: str, target: str, allow_loss: Sequence[Path], trusts: bool) -> Notice | None:
    """No read shows what an unserved version holds. An obstacle has a remedy, and a warning has none."""
    serve = (restow("retire", crd.name, version, "--undo"),)
    if crd.webhook and trusts:
        return Notice(Reason.CONVERSION_TRUSTED, Fact("migrate.unserved-trusted", version=version))
    if crd.webhook:
        return Notice(Reason.UNPROVEN, Fact("migrate.unserved-webhook", version=version), remedies=serve)
    lossy = tuple(lossy_paths(crd.schema(version), crd.schema(target)))
    if paths := tuple(format_path(path) for path in lossy if not allowed(allow_loss, path)):
        fact = Fact("migrate.unserved-paths", version=version, paths=paths, target=target)
        return Notice(Reason.UNPROVABLE, fact, paths, remedies=serve)
    if lossy:
        return Notice(Reason.ALLOWED_LOSS, Fact("migrate.unserved-given-up", version=version, paths=lossy))
    return None


def judge(before: Json, after: Json, old: Schema, allow_loss: Sequence[Path]) -> list[Finding]:
    """Compares what the `old` version shows of an object with what is left of it."""
    findings = []
    for difference in differences(content(before), content(after)):
        path = difference.path
        if difference.kind == "added":
            reason = Reason.VALUE_ADDED
        elif (
            difference.kind == "dropped" and _is_default(before, path, old) and not was_applied(before, path)
        ):
            reason = Reason.DEFAULT_DROPPED
        else:
            reason = Reason.ALLOWED_LOSS if allowed(allow_loss, path) else Reason.DATA_LOSS
        findings.append(Finding(reason, path))
    return findings


def _is_default(obj: Json, path: Path, schema: Schema) -> bool:
    """A read applies the stored version's defaults, so such a value may never have been in etcd."""
    node = schema.at(path)
    return (
        node is not None
        and node.default is not None
        and same(dig(obj, *path), with_defaults(node.default, node))
    )


def losses_unseen(plan: ProofPlan, views: Mapping[str, Json]) -> Iterator[Finding]:
    """Yields the losses that only managedFields show. `views` are what some versions show of one object.

    A field that a release took out of a schema stays in etcd, out of every read, until the next write.
    """
    crd, new = plan.crd, plan.crd.schema(plan.target)
    metadata = next(iter(views.values()))["metadata"]
    for entry in given_back(entries_of({"metadata": metadata}), []):
        version, fields = version_of(entry), entry.get("fieldsV1") or {}
        if (own := _schema_of_claims(plan, version)) is None:
            continue
        for path in claims_beyond(fields, own):
            # An earlier release of restow relabelled claims on the values that it had given up.
            earlier = {*origins(entry, former_labels(crd), metadata.get("uid", ""))} & crd.versions.keys() - {
                version
            }
            explained = any(crd.schema(name).at(path) for name in earlier)
            if not (
                explained or any(holds(view, path) for view in views.values())
            ) and not written_since_the_flip(crd, metadata):
                reason = Reason.ALLOWED_LOSS if allowed(plan.allow_loss, path) else Reason.DATA_LOSS
                yield Finding(reason, path, manager_of(entry), Cause.IN_NO_SCHEMA)
        if version in plan.witnesses and version in views and not crd.webhook:
            for path in claims_beyond(fields, new):
                if own.at(path) and not holds(views[version], path) and not allowed(plan.allow_loss, path):
                    yield Finding(Reason.LOST_TO_ANOTHER_WRITER, path)


def _schema_of_claims(plan: ProofPlan, version: str) -> Schema | None:
    """Returns the schema that an entry's claims must fit, if they say anything about what etcd holds."""
    crd = plan.crd
    if crd.webhook:
        return crd.schema(version) if version in (*plan.sources, plan.target) else None
    unseen = version not in crd.served and not plan.loses_unseen
    if plan.sources and (unseen or version not in crd.versions):
        return crd.schema(plan.target)
    return crd.schema(version) if version in crd.versions else None


def wrong_types(stored: Json, new: Schema) -> list[Finding]:
    """Finds values of the wrong type. The server would take them, and erase managedFields."""
    return [Finding(Reason.INVALID_IN_TARGET, path) for path in mistyped(stored, new)]


def broken_rules(stored: Json, old: Schema, new: Schema) -> list[Finding]:
    return [
        Finding(
            Reason.MISSING_REQUIRED if violation.rule == "required" else Reason.FAILS_VALIDATION,
            violation.path,
        )
        for violation in violations(stored, old, new)
    ]


def lacks_defaults(view: Any, schema: Schema) -> bool:
    """A read applies the defaults of the stored version only: one that lacks them is stored in another."""
    if not schema.has_defaults:
        return False
    if isinstance(view, list):
        return any(lacks_defaults(item, schema.items) for item in view)
    if not isinstance(view, dict):
        return False
    # The server tidies embedded metadata after defaulting it, so a default may be missing there anyway.
    ignored = RESOURCE_KEYS if schema.embedded else ()
    return any(
        child.default is not None and key not in view and key not in ignored
        for key, child in schema.properties.items()
    ) or any(
        lacks_defaults(item, schema.child(key) or ANYTHING)
        for key, item in view.items()
        if key not in ignored
    )


@dataclass
class Proof:
    findings: list[Finding]
    stored: Json  # the object as etcd will hold it
    in_target: bool = False  # it is known to be stored in the target version already
    after: dict[str, Json] = field(default_factory=dict)  # what each witness will show of it
