"""Words for what the engine finds in objects, and for what stops a pass."""

from collections.abc import Sequence

from restow.model.findings import OTHER_CAUSES, Cause, Group
from restow.model.reasons import Reason
from restow.report.reasons import explanations
from restow.report.wording import fill
from restow.report.words import Template, Words

_EDITS_REFUSED = "so some edits, and creating it again from a backup, are refused"
_FINDINGS: dict[str, str] = {
    Reason.DATA_LOSS: "would lose {subject} in {target}",
    Reason.INVALID_IN_TARGET: "would hold a value of the wrong type for {target} at {subject}",
    Reason.CONVERSION_FAILED: "cannot be converted by the webhook ({subject})",
    Reason.REJECTED: "cannot be written unchanged: {subject}",
    Reason.NAMESPACE_MISSING: "cannot be written, as the namespace {subject} is gone",
    Reason.ALLOWED_LOSS: "{subject} is given up, as allowed",
    Reason.DEFAULT_DROPPED: "{subject} is dropped; it only held the old version's default",
    Reason.VALUE_ADDED: "{target} adds {subject}",
    Reason.VALUE_MOVED: "the webhook moves {subject} to {detail} in {target}",
    Reason.ONLY_IN_ANNOTATION: "{target} has no field for {subject}, and keeps it only in {detail}",
    Reason.INVALID_CONVERSION: "would be converted into something that {target} refuses, at {subject}",
    Reason.LEFT_BY_RULES: "cannot be taken to {target} by the rules, as {subject}",
    Reason.OBJECT_FROZEN: "would refuse every write, even to remove a finalizer, "
    "as {subject} fails a rule of {target}",
    Reason.APPLY_BROKEN: "would break server-side apply: {target} cannot tell the items of {subject} apart",
    Reason.MISSING_REQUIRED: f"{{target}} requires {{subject}}, which is missing, {_EDITS_REFUSED}",
    Reason.FAILS_VALIDATION: f"{{subject}} fails a rule of {{target}}, {_EDITS_REFUSED}",
    Reason.EDITS_RESTRICTED: "a new rule limits how {subject} may change, so some edits will be refused",
    Reason.DEFAULT_CHANGED: "{subject} holds a default that changes or goes, so it may read differently, "
    "and will differ if it is created again",
    Reason.MERGE_CHANGED: "server-side apply will merge {subject} differently",
    Reason.CHANGED_BY_ADMISSION: "mutating admission changed {subject} in the real write, though no dry run "
    "had shown that. Compare it with its source",
    Reason.OWNERSHIP_RESHAPED: "{target} merges {subject} differently. "
    "Its managers own the values that they did, by the new rules",
    Reason.OWNERSHIP_NOT_MOVED: "managedFields still name an old version, as {subject}. "
    "Retiring the version relabels them; removing it before that breaks server-side apply",
    Reason.OWNERSHIP_LOST: "managedFields could not be kept whole. "
    "Apply the object again to restore its owners",
    Reason.LOST_TO_ANOTHER_WRITER: "another client's write or deletion took {subject}, perhaps long ago, "
    "so that value is gone. Apply it from its source, or restore it from a backup",
}
_CAUSES: dict[str, str] = {
    Cause.ADMISSION_CHANGES: "mutating admission would change {subject}",
    Cause.VALIDATION_REFUSES: "validation refuses {subject}",
    Cause.REFUSED: "{detail} refuses it, in words that may quote the object",
    Cause.RULE_REFUSES: 'a rule refuses {subject}: "{detail}"',
    Cause.NO_ITEM: "{subject} does not name one item that the rules can look up",
    Cause.INVALID_AFTERWARDS: "it would then be invalid at {subject}",
    Cause.NO_PLACE: "{detail} stays stored, and has no place for {subject}",
    Cause.SHAPE_UNKNOWN: "no owner shows whether {subject} is converted already (apply the object again)",
    Cause.NO_CONVERSION: "its answer holds no converted object",
    Cause.CONTENDED: "every write to it is answered with a conflict",
    Cause.NOT_FOUND: "the API server answers a write with 404, though it exists",
    Cause.TOO_DEEP: "it is nested too deeply for restow to examine",
    Cause.AT_SIZE_LIMIT: "it is at etcd's size limit, where the API server would erase its managedFields",
    Cause.OWNERS_ERASED: "the API server would erase its managedFields",
    Cause.OWNERS_KEPT: "the API server keeps the old labels, or restow as an owner",
    Cause.NOT_WRITTEN: "the object could not be written",
    Cause.RENAMED: "the webhook renames fields that the manager {detail} owns",
    Cause.MERGED_DIFFERENTLY: "{subject}, which the manager {detail} owns, is now merged differently",
    Cause.IN_NO_SCHEMA: "{subject} (set by {detail}, and now out of sight of any read or backup)",
}
_FIXES: dict[str, str] = {
    Reason.DATA_LOSS: "Any other writer will lose it too; "
    "keeping the storage flag on {source}, or moving it back, protects it. "
    "Move the value to a field that {target} has, by hand or with restow migrate --rules, "
    "or accept the loss by allowing the path.",
    Cause.IN_NO_SCHEMA: "A release took the field out of the schema, and any write erases it from etcd. "
    "Put it back into the schema to read the value, or accept the loss by allowing the path.",
    Reason.INVALID_IN_TARGET: "Give it the right type through {target}.",
    Reason.CONVERSION_FAILED: "Fix the webhook, or edit or delete the object.",
    Reason.INVALID_CONVERSION: "Fix the conversion. To store the result as it is, skip the check Conversion.",
    Reason.OBJECT_FROZEN: "Correct it first.",
    Reason.APPLY_BROKEN: "Correct the items, or keep the list atomic.",
    Reason.REJECTED: "Fix the object, or exempt restow from the rule.",
    Reason.NAMESPACE_MISSING: "Create the namespace again, then keep or delete the object.",
}
_TURN_BACK = "Fix the webhook. Or move the storage flag back, and then edit the object through {source}."
WHOLE_OBJECT = "the object as a whole"


def particulars(subject: str, cause: str = "", detail: str = "") -> str:
    subject = {"": WHOLE_OBJECT, cause: WHOLE_OBJECT, OTHER_CAUSES: "something else"}.get(subject, subject)
    return _CAUSES.get(cause, "{subject}").format(subject=subject, detail=detail or "the API server")


def counted(group: Group) -> str:
    example = f" ({'such as ' if group.count > 1 else ''}{group.example})" if group.example else ""
    return fill("{:#object}", group.count) + example


def _finding(group: Group, target: str) -> str:
    subject = particulars(group.subject, group.cause, group.detail)
    template = _FINDINGS.get(group.reason, "is held up by {subject}")
    return template.format(subject=subject, target=target, detail=group.detail or "other fields")


def _blocked(group: Group, target: str, sources: Sequence[str], turn_back: bool) -> Template:
    """A group of no objects stands for the one that the text is about."""
    explained = explanations().get(group.reason)
    fix = _TURN_BACK if turn_back else _FIXES.get(group.cause) or _FIXES.get(group.reason)
    source = " or ".join(sources) or "the old version"
    return (
        f"{counted(group) if group.count else 'It'} {_finding(group, target)}.",
        fix.format(source=source, target=target) if fix else explained.fix if explained else "",
    )


WORDS: Words = {
    "particulars": particulars,
    "blocked": _blocked,
    "many-given-up": "Values are given up, as allowed, at {paths:all}.",
    "warning": lambda group, target: f"In {counted(group)}, {_finding(group, target)}.",
    "schema-too-deep": "The CRD's schema is nested more deeply than restow examines, so nothing is proven.",
    "rules-not-tried": lambda version, paths, obstacle: fill(
        "The CEL rules and formats of {} at {:list} were not tried: {}.",
        version,
        [path or WHOLE_OBJECT for path in paths],
        obstacle,
    ),
    "no-server": "there is no API server to ask",
    "rule-broken": "a rule does not compile, or a value has the wrong type for it or is nested too deeply",
    "defaults-not-validated": "the API server does not validate defaults as restow expects",
    "trial-refused": "the dry run of a CRD was turned down with {code}",
    "writers-not-noted": "A later check will not know which managers wrote through an old version, because "
    "restow could not note them on the CRD: {error}. They are under writers in -o json.",
    # What stops a pass, or makes it wait.
    "will-try-again": "{cause} restow will try again.",
    "admission-down": "An admission webhook is down or slow: {error}.",
    "conversion-down": "The conversion webhook at {url} is down or slow: {cause}.",
    "request-timed-out": "the request timed out",
    "still-down": ("{cause}", "Bring it back; the migration can then go on."),
    "webhook-down": ("A webhook is down or slow: {error}.", "Bring it back."),
    "no-right": ("{error}.", "Grant it; this prints a role:"),
    "no-right-on-resource": ("{error}.", "Grant that right; the resource needs {verbs:all}."),
    "stranded": ("{error}.", "Mend them:"),
    "etcd-full": (
        "{error}.",
        "Have it compacted and defragmented and its alarm disarmed, or its quota raised. "
        "Then go on with a lower --max-write-rate.",
    ),
    "etcd-unavailable": ("{error}, as it cannot use etcd.", "See the API server's log."),
    "key-missing": ("{error}.", "Put the key back into its encryption configuration, after the first."),
    "crd-edit-refused": "The API server refused to change {crd}: {message}",
    "api-error": lambda error: (fill("{}", error).rstrip(".") + ".", "See the API server's log."),
}
