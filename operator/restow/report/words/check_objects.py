"""Writes what a release would do to objects, in words for the time before the upgrade."""

from restow.check.objects.harms import Harm, When
from restow.model.facts import Fact
from restow.model.reasons import Reason
from restow.report.phrases import plural
from restow.report.wording import words
from restow.report.words import Template, Words
from restow.report.words.check import places

_MOST_TOLD = 3
_CORRECT_FIRST = "Correct that before the upgrade."
_SET_AFTERWARDS = "The field comes only with the release, so set it right after the upgrade."
_NOT_RESTORED = "and so would a restore from a backup or from Git."
_HARMS: dict[str, tuple[str, str]] = {
    Reason.DATA_LOSS: (
        "would lose {paths} {when}.",
        "Move each value to a field that stays, by hand or with --rules. "
        "Or save the objects, and accept the loss:",
    ),
    Reason.ALLOWED_LOSS: ("will lose {paths} {when}, as allowed.", ""),
    Reason.DEFAULT_DROPPED: ("will no longer show {paths} in {version}, which only held a default.", ""),
    Reason.VALUE_ADDED: ("will gain {paths} in {version}, by a default.", ""),
    Reason.INVALID_IN_TARGET: (
        "would hold a value of the wrong type for {version} at {paths}.",
        "Remove the value first, and set it again after the upgrade.",
    ),
    Reason.OBJECT_FROZEN: (
        "would fail a rule of {version} on {paths}. Every write through {version} would be refused, even one "
        "that removes a finalizer.",
        _CORRECT_FIRST,
    ),
    Reason.APPLY_BROKEN: (
        "would hold values at {paths} that {version} cannot merge, by their type or their keys. Server-side "
        "apply would fail, and the next patch erase managedFields.",
        _CORRECT_FIRST,
    ),
    Reason.FAILS_VALIDATION: (
        f"would fail a rule of {{version}} on {{paths}}. Edits there would be refused, {_NOT_RESTORED}",
        _CORRECT_FIRST,
    ),
    Reason.MISSING_REQUIRED: (
        f"would lack {{paths}}, which {{version}} requires. Edits beside it would be refused, "
        f"{_NOT_RESTORED}",
        _CORRECT_FIRST,
    ),
    Reason.EDITS_RESTRICTED: (
        "would come under a rule of {version} that refuses some changes to {paths}.",
        "Make any edit that is due there before the upgrade.",
    ),
    Reason.DEFAULT_CHANGED: (
        "would have another default for {paths} in {version}, or none. "
        "It may read differently, and will differ once it is created again.",
        "Set the field in the manifest.",
    ),
    Reason.MERGE_CHANGED: (
        "would have {paths} merged differently by a server-side apply through {version}.",
        "If several managers write it, check that each sets all that it needs.",
    ),
    Reason.OWNERSHIP_LOST: (
        "would keep managedFields in {version}, which has no place for {paths}. A write through the newer "
        "version would erase all their owners, and an apply through it fail.",
        "restow upgrade relabels them. If something else applies the release, migrate right afterwards.",
    ),
    Reason.STALE_MANAGED_FIELDS: (
        "would keep managedFields in {version}, which goes, so server-side apply would fail.",
        "Relabel them first, with restow repair.",
    ),
    Reason.STILL_STORED: (
        "would lose or change {paths} in {version} without the conversion webhook.",
        "Migrate them while it runs.",
    ),
    Reason.VERSION_IN_USE: (
        "would have {paths} overwritten by the next apply through {version}, which the webhook no longer "
        "converts.",
        "First change those manifests to the storage version, and apply them. After a migration restow "
        "cannot see that you have, so then skip the check Writers:",
    ),
    Reason.UNPROVEN: (
        "would need the webhook to keep {paths}, which {version} lacks, on each write by kubectl. "
        "The webhook cannot be asked before the upgrade.",
        "To trust it, skip the check Conversion, and test it afterwards with restow roundtrip.",
    ),
}
_WHEN = {
    When.AT_ONCE: "as soon as the release is applied, which drops that from {version} itself",
    When.ON_WRITE: "on any write, as {version} will be stored",
    When.BY_KUBECTL: "on any write by kubectl, which will prefer {version}",
    When.BY_CLIENT: "on a write through {version}, which a client uses",
}


def _harm(harm: Harm) -> Template:
    version = " and ".join(harm.versions)
    if harm.reason not in _HARMS:  # the proof of a conversion found it, as it would in a migration
        kind = "engine.blocked" if harm.blocks else "engine.warning"
        more = {"sources": (), "turn_back": False} if harm.blocks else {}
        groups = [*harm.groups.values()][:_MOST_TOLD]
        return " ".join(words(Fact(kind, group=group, target=version, **more)) for group in groups)
    cause, fix = _HARMS[harm.reason]
    when = _WHEN.get(harm.when, "").format(version=version)
    cause = cause.format(paths=places(harm.groups), version=version, when=when)
    example = f"such as {harm.example}" if harm.count > 1 else harm.example
    fix = _SET_AFTERWARDS if harm.when is When.UNTIL_SET else fix
    return f"{plural(harm.count, 'object')} ({example}) {cause}", fix


WORDS: Words = {"harm": _harm}
