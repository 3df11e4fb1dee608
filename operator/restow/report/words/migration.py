"""These are the words of a Migration's status."""

from collections.abc import Sequence

from restow.model.facts import Notice
from restow.model.installers import Installer
from restow.model.migration.status import Fate, Retirement, StoredCheck
from restow.model.reasons import Reason
from restow.report.wording import fill, words
from restow.report.words import Words


def _would(
    moves_flag: bool,
    objects: int,
    sources: Sequence[str],
    target: str,
    retiring: Sequence[str],
    window: float,
    installer: Installer | None,
    hold: Notice,
) -> tuple[str, str]:
    plan = [f"move the storage flag to {target}"] if moves_flag else []
    if sources:
        plan += [
            fill("rewrite {:#object} in {}", objects, target),
            fill("prune {:and} from storedVersions", sources),
        ]
    if retiring and installer:
        plan += [fill("leave {} to stop serving {:and}", installer, retiring)]
    elif retiring:
        plan += [fill("stop serving {:and} after {:duration}, if nothing uses it", retiring, window)]
    *first, last = plan or ["change nothing"]
    return f"restow would {', '.join(first)}{' and ' if first else ''}{last}.", words(hold)


def _blocked(cause: Notice, others: int) -> tuple[str, ...]:
    return (
        words(cause),
        "To allow a path, add it to spec.allowLoss." if cause.reason == Reason.DATA_LOSS else "",
        fill("See status.findings for {:#more cause}.", others) if others else "",
    )


def _held(checks: Sequence[StoredCheck]) -> str:
    return " ".join(f"{check.name}: {check.message}" for check in checks)


def _due(retirements: Sequence[Retirement], checks: Sequence[StoredCheck], hold: Notice) -> tuple[str, ...]:
    steps = " and ".join(
        f"{'relabel what names' if item.fate is Fate.UNSERVED else 'stop serving'} {item.version}"
        for item in retirements
    )
    evidence = f"This would hold it: {_held(checks)}" if checks else "No check holds it."
    return f"It is time to {steps}.", evidence, words(hold)


def _waits(retirements: Sequence[Retirement], now: float) -> tuple[str, ...]:
    return tuple(
        fill("{} stays served until {:time}, so that you can roll back.", item.version, item.after)
        if item.after and item.after > now
        else " ".join(check.message for check in item.checks if check.name == "Traffic")
        for item in retirements
    )


def _unretired(again: Sequence[str], checks: Sequence[StoredCheck]) -> tuple[str, str]:
    served = fill("Someone serves {:and} again, and restow leaves it so. To retire it once more:", again)
    return _held(checks), served if again else ""


def _done(target: str, retired: Sequence[str], served: Sequence[str]) -> tuple[str, ...]:
    return (
        f"Every object is stored in {target}.",
        fill("No longer served, and safe to remove: {:all}.", retired) if retired else "",
        fill("Still served: {:all}.", served) if served else "",
    )


WORDS: Words = {
    # The spec, and the CRD's annotations.
    "no-such-day": "The schedule {schedule!r} names no day that will come.",
    "no-time-zone": "{zone!r} is not a time zone. Write it like Europe/Berlin or UTC.",
    "no-schedule": "{schedule!r} is not a cron schedule. {cause}. "
    "Write it like '0 1 * * 6' for Saturdays at 01:00.",
    "five-fields": "It does not have five fields",
    "window-length": "A maintenance window lasts from 10s to 366d, not {duration}.",
    "too-many-paths": "It may hold {most} paths of {longest} characters each.",
    "bad-window-annotation": "Nothing is retired, because of the CRD's annotation {key}: {error}",
    "bad-loss-annotation": "No loss is allowed, because of the CRD's annotation {key}: {error}",
    "no-crd": "There is no CRD named {crd}. Install it, or delete this Migration.",
    "retires-storage": "{version} is to be stored, so it cannot be retired. "
    "Take it out of spec.retire, or set spec.storageVersion to another version.",
    "unreadable-status": "Its status was edited, or written by a later release ({cause}). "
    "Delete it, and create another if it was yours:",
    # Which Migration works.
    "taking-over": "Taking over from another Migration.",
    "replaced": "The Migration {by} has taken over.",
    "crd-deleted": "{crd} was deleted.",
    "crd-recreated": "{crd} was deleted and created again.",
    "flag-moved": "The storage flag has moved from {old} to {new}.",
    "unconfirmed": "It would move the storage flag from {old} to {new}, but {why}. Delete it, or confirm it:",
    "a-copy": "it is a copy of a Migration that has already run, as after a restore from a backup",
    "came-together": "{rival} came with it and asks for {version}, so their order is unknown",
    # What it waits for.
    "suspended": "Set spec.suspend to false to go on.",
    "opted-out": "The CRD is no longer chosen for automatic Migrations. Choose it again, or create your own.",
    "approve": "To approve:",
    "approve-by-flag": "To approve, start the operator without --up-to=Check.",
    "next-window": "The next maintenance window opens at {opens:time}.",
    "window-too-short": "The maintenance window is too short: a whole one was not enough for {step}. "
    "Make it longer.",
    "next-step": "the next step",
    "last-proof": "proving the objects that had changed since the dry run",
    "would": _would,
    "waits": _waits,
    "due": _due,
    # Its work.
    "queued": "Waiting for another CRD's objects to be done.",
    "working": "{stage} objects for {target}.",
    "moving-flag": "Moving the storage flag to {target}.",
    "unserving": "Nothing uses {version}, so it is being unserved.",
    "foreseen": "By dry run: {warning}",
    "blocked": _blocked,
    "held": _held,
    "internal-error": "restow met an unexpected {kind}. Report it, with the operator's log.",
    "done": _done,
    "unretired": _unretired,
    "pruned-since": "Someone else has pruned storedVersions since, so etcd may hold an old version. "
    "Before you remove a version, prove and rewrite them:",
}
