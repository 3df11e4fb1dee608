"""This is the report of `restow status`: the answer, then only what needs a person."""

from collections import Counter
from collections.abc import Iterator, Sequence

from restow.model.durations import format_time
from restow.model.facts import Notice
from restow.model.installers import managed_by
from restow.model.migration.resource import Migration
from restow.model.reasons import Reason
from restow.model.values import Json, object_name
from restow.report.phrases import listed, plural
from restow.report.report import Entry, Report, Step
from restow.report.wording import words
from restow.status.crd_status import BROKEN, UNPROVEN, CrdStatus, Unreadable, WebhookHealth
from restow.status.stages import Turn

# After one, and after several.
_SAID = {
    BROKEN: ("is broken", "are broken"),
    UNPROVEN: ("is unproven", "are unproven"),
    Turn.USER: ("has a step for you", "have a step for you"),
    Turn.OPERATOR: ("is migrating", "are migrating"),
    Turn.VENDOR: ("awaits its vendor", "await their vendor"),
    Turn.NOBODY: ("needs nothing", "need nothing"),
}
_STATES = {
    "Terminating": "being deleted",
    "NeedsMigration": "to migrate from {}",
    "OldVersionServed": "still serves {}",
    "OldVersionListed": "still lists {}",
    "NewerVersionServed": "does not store {} yet",
    "Current": "current",
}
_FAILING_LISTS = (Reason.WEBHOOK_UNAVAILABLE, Reason.CONVERSION_FAILED, Reason.STRANDED_OBJECTS)
# Unrelated projects share these domains, so it takes more labels of the group to tell them apart.
_LABELS = {"k8s.io": 4, "kubernetes.io": 4, "x-k8s.io": 3, "github.io": 3, "github.com": 3, "coreos.com": 3}
_MOST_PRINTED = 10


def product_of(group: str) -> str:
    """Returns the product of an API group: source.toolkit.fluxcd.io is of fluxcd.io."""
    labels = group.split(".")
    return ".".join(labels[-_LABELS.get(".".join(labels[-2:]), 2) :])


def _urgency(status: CrdStatus) -> tuple[bool, ...]:
    """Orders the advice. A repair lists every kind, so what makes lists fail is mended first."""
    reasons = {problem.reason for problem in status.problems}
    return tuple(reason not in reasons for reason in _FAILING_LISTS)


def status_report(statuses: Sequence[CrdStatus], warnings: Sequence[Notice], *, asked: bool) -> Report:
    """Lists the CRDs that need something. Unless they were `asked` for, the rest are only counted."""
    statuses, alone = sorted(statuses, key=_urgency), asked and len(statuses) == 1
    entries = [_entry(status, asked=asked, alone=alone) for status in statuses]
    counts = Counter(entry.verdict for entry in entries)
    parts = [f"{counts[key]:,} {said[counts[key] > 1]}" for key, said in _SAID.items() if counts[key]]
    quiet = [entry for entry in entries if entry.quiet]
    steps = [Step("To list every CRD, add --all.")] if quiet else []
    if waiting := Counter(entry.data["product"] for entry in quiet if entry.verdict == Turn.VENDOR):
        products = listed(f"{name} ({count})" for name, count in waiting.items())
        steps.insert(0, Step(f"Nothing to do until the vendor's next release: {products}."))
    return Report(
        entries=[entry for entry in entries if not entry.quiet or len(entry.data["versions"]) > 1],
        headline=f"{plural(len(entries), 'CRD')}: {', '.join(parts)}." if entries else "There is no CRD.",
        warnings=warnings,
        steps=steps,
        data={"examined": len(entries)},
    )


def _entry(status: CrdStatus, *, asked: bool, alone: bool) -> Entry:
    crd, stage, verdict = status.crd, status.stage, status.verdict
    installer, state = managed_by(crd), _state(status)
    # What is broken comes first, and most people have no business editing the CRDs that they run.
    has_step = (verdict != BROKEN or status.migration) and (alone or stage.turn is not Turn.VENDOR)
    return Entry(
        name=crd.name,
        verdict=verdict,
        ok=not status.problems,
        headline=state,
        problems=status.problems,
        warnings=status.warnings,
        notes=list(_notes(status.unreadable)) if status.unreadable else [],
        steps=[Step(words(stage.why), stage.remedy)] if stage.why and has_step else [],
        quiet=not asked and not status.warnings and verdict in (Turn.VENDOR, Turn.NOBODY),
        group=product_of(crd.group) + (f", managed by {words(installer)}" if installer else ""),
        row={
            "CRD": crd.name,
            "STORAGE": crd.storage,
            "OBJECTS": "?" if status.objects is None else f"{status.objects:,}",
            "STATE": state,
        },
        data=_json(status),
    )


def _state(status: CrdStatus) -> str:
    if status.problems and not status.migration:
        return f"{status.verdict}, see above"
    if status.migration and status.operated:
        progress = status.migration.status
        done = f" {progress.done}/{progress.total}" if progress.total else ""
        return f"Migration {progress.phase}{done}"
    if status.stage.turn is Turn.NOBODY and status.warnings:
        return "see the warnings"
    return _STATES[status.stage.state].format(", ".join(status.stage.versions))


def _notes(unreadable: Unreadable) -> Iterator[str]:
    for version, count in sorted(unreadable.counts.items(), key=lambda item: item[0] or ""):
        own = sorted(item[:2] for item in unreadable.named if item[2] == version)
        names = [object_name(*item) for item in own[:_MOST_PRINTED]]
        more = f" and {count - len(names):,} more (see -o json)" if count > len(names) else ""
        where = f"Stored in {version}, and readable only there:" if version else "No version shows"
        yield f"{where} {plural(count, 'object')} ({', '.join(names)}{more})"
    if not unreadable.complete:
        yield "The search did not reach every object: time ran out, or no served version lists the next."


def _json(status: CrdStatus) -> Json:
    crd, why = status.crd, words(status.stage.why)
    return {
        "name": crd.name,
        "state": status.stage.state,
        "storageVersion": crd.storage,
        "storedVersions": crd.stored,
        "servedVersions": crd.served,
        "versions": list(crd.versions),
        "objects": status.objects,
        "managedBy": managed_by(crd),
        "migration": status.migration and _migration_json(status.migration),
        "webhook": status.webhook and _webhook_json(status.webhook),
        "unreadable": status.unreadable and _unreadable_json(status.unreadable),
        "next": status.stage.remedy or why[:1].lower() + why[1:].rstrip(".") or None,
        "product": product_of(crd.group),
    }


def _migration_json(migration: Migration) -> Json:
    status = migration.status
    return {
        "name": migration.name,
        "phase": str(status.phase),
        "reason": status.reason,
        "message": status.message,
        "progress": {
            "total": status.total,
            "done": status.done,
            "blocked": sum(status.blocked_by_reason.values()),
        },
        "retireAfter": status.retire_after and format_time(status.retire_after),
    }


def _webhook_json(health: WebhookHealth) -> Json:
    return {
        "address": health.address,
        "state": health.state,
        "seconds": health.seconds and round(health.seconds, 3),
        "certificateExpires": health.expires and format_time(health.expires),
    }


def _unreadable_json(unreadable: Unreadable) -> Json:
    return {
        "complete": unreadable.complete,
        "byVersion": {version or "unknown": count for version, count in unreadable.counts.items()},
        "objects": [
            {"namespace": namespace, "name": name, "storedIn": version}
            for namespace, name, version in sorted(unreadable.named, key=lambda item: item[:2])
        ],
    }
