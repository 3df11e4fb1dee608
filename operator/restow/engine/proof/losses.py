"""Judges one object by what it holds before a write, and what it would hold after."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from restow.engine.proof.plan import ProofPlan
from restow.model.findings import Cause, Finding
from restow.model.former_labels import former_labels, origins
from restow.model.ownership import entries_of, fields_of, given_back, manager_of, version_of
from restow.model.paths import Path, allowed
from restow.model.prunes import written_since_the_flip
from restow.model.reasons import Reason
from restow.model.schema.claims import claims_beyond, holds, was_applied
from restow.model.schema.tree import ANYTHING, RESOURCE_KEYS, Schema, mistyped, with_defaults
from restow.model.schema.validation import violations
from restow.model.values import Json, content, differences, dig, same

# The findings after which an object no longer shows what it showed before.
AT_RISK = (Reason.DATA_LOSS, Reason.ALLOWED_LOSS, Reason.DEFAULT_DROPPED, Reason.INVALID_IN_TARGET)


def judge(before: Json, after: Json, old: Schema, allow_loss: Sequence[Path]) -> list[Finding]:
    """Compares what the `old` version shows of an object with what is left of it."""
    findings = []
    for difference in differences(content(before), content(after)):
        kind, path = difference.kind, difference.path
        if kind == "added":
            reason = Reason.VALUE_ADDED
        elif kind == "dropped" and is_default(before, path, old) and not was_applied(before, path):
            reason = Reason.DEFAULT_DROPPED  # a read applies defaults, so etcd may never have held it
        else:
            reason = loss_at(path, allow_loss)
        findings.append(Finding(reason, path))
    return findings


def loss_at(path: Path, allow_loss: Sequence[Path]) -> Reason:
    return Reason.ALLOWED_LOSS if allowed(allow_loss, path) else Reason.DATA_LOSS


def is_default(obj: Json, path: Path, schema: Schema) -> bool:
    node = schema.at(path)
    if node is None or node.default is None:
        return False
    return same(dig(obj, *path), with_defaults(node.default, node))


def wrong_types(stored: Json, new: Schema) -> list[Finding]:
    """Finds values of the wrong type. The server would take them, and erase managedFields."""
    return [Finding(Reason.INVALID_IN_TARGET, path) for path in mistyped(stored, new)]


def broken_rules(stored: Any, old: Schema, new: Schema, path: Path = ()) -> list[Finding]:
    """Finds the rules of `new` that the value at `path` breaks, given that it keeps those of `old`."""
    return [
        Finding(
            Reason.MISSING_REQUIRED if broken.rule == "required" else Reason.FAILS_VALIDATION, broken.path
        )
        for broken in violations(stored, old, new, path)
    ]


def lacks_defaults(view: Any, schema: Schema) -> bool:
    """Tells whether a view shows that it is stored in another version, whose defaults a read applies."""
    if not schema.has_defaults:
        return False
    if isinstance(view, list):
        return any(lacks_defaults(item, schema.items) for item in view)
    if not isinstance(view, dict):
        return False
    # The server tidies embedded metadata after defaulting it, so a default may be missing there anyway.
    ignored = RESOURCE_KEYS if schema.embedded else ()
    absent = schema.properties.keys() - view.keys() - {*ignored}
    if any(schema.properties[key].default is not None for key in absent):
        return True
    return any(lacks_defaults(view[key], schema.child(key) or ANYTHING) for key in view if key not in ignored)


def losses_unseen(plan: ProofPlan, views: Mapping[str, Json]) -> Iterator[Finding]:
    """Yields the losses that only managedFields show. `views` are what some versions show of one object."""
    crd, obj = plan.crd, next(iter(views.values()))
    for entry in given_back(entries_of(obj), []):
        version, fields = version_of(entry), fields_of(entry)
        if (own := _schema_of_claims(plan, version)) is None:
            continue
        # A field that a release took out of a schema stays in etcd, out of every read, until the next write.
        for path in claims_beyond(fields, own):
            shown = any(holds(view, path) for view in views.values())
            given_up = _was_given_up(plan, entry, path, obj["metadata"].get("uid", ""))
            if not (shown or given_up or written_since_the_flip(crd, obj["metadata"])):
                yield Finding(loss_at(path, plan.allow_loss), path, manager_of(entry), Cause.IN_NO_SCHEMA)
        # A value that another client's write has pruned leaves its claim behind.
        if version in plan.witnesses and version in views and not crd.webhook:
            for path in claims_beyond(fields, crd.schema(plan.target)):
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


def _was_given_up(plan: ProofPlan, entry: Json, path: Path, uid: str) -> bool:
    """Tells whether a claim may be on a value that an earlier release of restow gave up, and relabelled."""
    crd = plan.crd
    earlier = {*origins(entry, former_labels(crd), uid)} - {version_of(entry)}
    return any(crd.schema(name).at(path) for name in earlier if name in crd.versions)
