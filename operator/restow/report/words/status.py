"""These are the words of `restow status`."""

from restow.model.durations import format_time
from restow.model.facts import Fact
from restow.model.reasons import Reason
from restow.report.phrases import plural
from restow.report.wording import words
from restow.report.words import Words
from restow.report.words.engine import particulars

_CONDITIONS: dict[str, str] = {
    Reason.NOT_ESTABLISHED: "The API server does not serve this CRD.",
    Reason.NAME_CLASH: "Its names clash with another CRD's, so only one of the two can be installed.",
    Reason.TERMINATING: "It is being deleted, and its objects with it.",
    Reason.NON_STRUCTURAL_SCHEMA: "Its schema is not structural, which rules out conversion webhooks and "
    "defaults. Check a release with a structural one before you install it, as it will drop unknown fields.",
    Reason.API_NOT_APPROVED: "Its group is reserved for Kubernetes, and it lacks a valid annotation "
    "api-approved.kubernetes.io.",
    Reason.OTHER_MIGRATOR_RUNNING: "Kubernetes' migrator is at work on it.",
}
_SOME_EDITS = "so some edits, and creating it again from a backup, are refused."
_INVALID: dict[str, str] = {
    Reason.INVALID_IN_TARGET: "{subject} has a type that {storage} does not take. Typed clients cannot list "
    "the objects, and an apply cannot correct it. Edit it:",
    Reason.OBJECT_FROZEN: "{subject} fails a rule of {storage}. Every write is refused, even to remove a "
    "finalizer, but one that corrects it.",
    Reason.APPLY_BROKEN: "{subject} fails a rule of {storage}. Server-side apply cannot tell the items "
    "apart, and fails. Correct them.",
    Reason.MISSING_REQUIRED: "{storage} requires {subject}, which is missing, " + _SOME_EDITS,
}
_TO_DELETE = (
    "To keep them, first read the manual's page on recovery. To let it go on, which deletes them all:"
)
_STRANDED = "Objects are stored in a version that the CRD no longer lists, so lists fail."
_WRITTEN_BY = "{objects}, last written by {culprits:list} through {subject}. "


def _objects(count: int, example: str) -> str:
    return f"{plural(count, 'object')} (such as {example})" if count > 1 else f"1 object ({example})"


def _invalid(objects: Fact, reason: str, subject: str, storage: str, **_: object) -> str:
    template = _INVALID.get(reason, "{subject} fails a rule of {storage}, " + _SOME_EDITS)
    return f"In {words(objects)}, {template.format(subject=particulars(subject), storage=storage)}"


def _await_release(version: str, served: bool, managed: bool) -> str:
    wait = f"Wait for a release that {'stops serving' if served else 'removes'} {version}"
    return wait + (
        ", and try it first with restow check -f." if managed else ". Or, only if you are this CRD's author"
    )


def _await_window(until: float) -> str:
    """Gives only the day, so that the CRDs of one upgrade share the sentence."""
    return f"Wait for the rollback window, which ends on {format_time(until).partition('T')[0]} (UTC)."


WORDS: Words = {
    # The next step
    "serve-storage": "Serve the storage version again",
    "migrate": "You can do now: move the objects out of old versions, so that a later release can drop those",
    "await-release": _await_release,
    "try-newer": "To see now whether the objects can move to {version}",
    "resume": "You can do now: resume the Migration",
    "describe": "To see all that blocks the Migration",
    "approve": "You can do now: approve the Migration",
    "await-window": _await_window,
    "await-start": "Wait for the operator, or start it.",
    "await-operator": "To wait for the operator",
    # The CRD and its Migrations
    "condition": lambda reason, detail: (_CONDITIONS[reason], detail and f"The API server says: {detail}"),
    "storage-not-served": "{version} is stored and not served, so nothing can be migrated to it. Serve it:",
    "repair-unfinished": "A repair has put {versions:list} back, and may be refusing updates of the objects. "
    "Unless it is still running, finish it:",
    "no-operator": "The Migration {names:list} is unfinished. No operator is running, so nothing will "
    "advance it. Start the operator, or go on without it:",
    "migration-blocked": "The Migration {name}: {why}",
    "stranded": (_STRANDED, "Do not delete the CRD, and do not put the version back by hand. Mend them:"),
    "stranded-deletion": (f"{_STRANDED} That holds up its deletion.", _TO_DELETE),
    "migrations-unread": "Migrations are not shown, if there are any: {cause}.",
    "objects-unread": ("Its objects were not read: {cause}.", "This prints a role that may:"),
    "rules-untried": "Its CEL rules and formats were not tried on its objects: {cause}. "
    "restow uses that right only for dry runs.",
    "guard-not-answering": (
        "The guard is installed, and the API server gets no answer from it. No change to a CRD is judged.",
        "See that the operator runs and that the API server can reach its port 8443. Then run:",
    ),
    # Its objects
    "objects": _objects,
    "invalid": _invalid,
    "apply-fails": (
        _WRITTEN_BY
        + "That version cannot hold them, so an apply through the storage version fails with 500.",
        "Relabel them:",
    ),
    "every-apply-fails": (
        _WRITTEN_BY + "That version is gone, so every server-side apply fails with 500.",
        "Relabel them:",
    ),
    "finalizers": (
        "The deletion waits for the finalizers {culprits:list} of {objects}.",
        "Start their controller. If it is gone for good, remove them, which skips its cleanup:",
    ),
    "kubectl-erases": (
        "Any write by kubectl, even a label, erases {paths:all} from {objects}: kubectl prefers {subject}, "
        "which has no place for that. Until the values have moved, name the resource as {resource}.",
        "Move them to fields that both versions have, by hand or with restow migrate --rules. Or allow the "
        "loss with the CRD's annotation restow.dev/allow-loss.",
    ),
    "any-write-erases": (
        "Any write, even of a label or the status, erases {paths:all} from {objects}, as {storage} is now "
        "stored and has no place for that.",
        "This names the objects, and the ways to keep the values:",
    ),
    "manager-erases": (
        "The next write by {culprits:list} through {subject} erases {paths:all} from {objects}, "
        "as {subject} has no place for that.",
        "Have it write through {storage}.",
    ),
    "any-client": "any client",
    # Its conversion webhook
    "webhook": "The conversion webhook at {address} {how}",
    "slow": "The conversion webhook at {address} takes {seconds:.1f} seconds for one object, and a migration "
    "calls it several times for each. Give it more CPU or more replicas.",
    "failing": "fails on some objects, so lists fail.",
    "down": "is down or slow: {cause}. Bring it back.",
    "silent": "gave no answer in {seconds} seconds. Bring it back.",
    "no-service": "is down: its Service does not exist. Install it.",
    "no-endpoint": "is down: its Service has no ready endpoint. Look at its Pods.",
    "unreachable": "cannot be reached from here: {cause}. Bring it back if it is down.",
    "untrusted": "is not trusted by the API server: {cause}. "
    "Renew the certificate, or put its authority in the CRD's caBundle.",
    "bad-certificate": "has a bad certificate: {cause}. "
    "Renew it, or put its authority in the CRD's caBundle.",
    "empty-bundle": ("The CRD's caBundle holds no certificate.", "Set it, or fix whatever injects it."),
    "authority": "The authority in the CRD's caBundle",
    "certificate": "The conversion webhook's certificate",
    "expired": ("{what} expired at {expires:time}.", "Renew it."),
    "expiring": (
        "{what} expires at {expires:time}, and every conversion fails from then on.",
        "Renew it, or make sure that something will.",
    ),
    "continued": "{first} {more}",
    "webhook-unused": "Nothing needs it while only {storage} is served.",
    "webhook-holds-deletion": f"Without it, the deletion of the CRD and its objects hangs. {_TO_DELETE}",
    "find-causes": "This names the causes:",
    "go-back": "If it is gone for good, move the storage flag back{caveat}. "
    "That converts nothing while the objects are still stored in {old}:",
    "go-back-to-edit": "{storage} can neither show nor edit them. Fix the webhook, or move the storage flag "
    "back{caveat} and then correct them through {old}:",
    "unserve-others": "If it is gone for good, stop serving the versions that nobody can read without it:",
}
