"""This is the report of `restow restore`, with what to run about each object that it left."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path as File

from restow.engine.backup import crd_file
from restow.model.crd import Crd
from restow.model.facts import Again, Fact, Notice, Remedy, kubectl, repeated, restow
from restow.model.going_back import going_back
from restow.model.paths import format_path, generalise
from restow.model.reasons import Reason
from restow.model.values import object_name
from restow.report.phrases import listed, plural
from restow.report.report import Entry, Report
from restow.restore.backup_files import Copy
from restow.restore.result import Choices, CrdRestore, Obstacle

Held = list[tuple[Copy, Obstacle]]

_DID = "restored", "Put", "Created"
_WOULD_DO = "would be restored", "Would put", "Would create"
_MOST_NAMED = 1000
_MOST_COMMANDS = 5  # beyond that, one command for the whole backup


def restore_report(
    results: Sequence[CrdRestore], copies: Sequence[Copy], faults: Sequence[Fact], choices: Choices
) -> Report:
    problems = [Notice(Reason.BACKUP_UNREADABLE, fault) for fault in faults]
    installed = {(result.crd.group, result.crd.kind) for result in results}
    homeless = {(copy.group, copy.kind): copy for copy in copies if (copy.group, copy.kind) not in installed}
    problems += map(_no_crd, homeless.values())
    entries = [_entry(result, choices.dry_run) for result in results]
    return Report(entries=entries, problems=problems, data={"dryRun": choices.dry_run})


def _no_crd(copy: Copy) -> Notice:
    file = File(copy.file)
    definition = crd_file(file.parent, file.name.partition("_")[0])
    remedies = (kubectl("create", "-f", _operand(str(definition))), Again()) if definition.is_file() else ()
    fact = Fact("restore.no-crd", kind=copy.kind, group=copy.group)
    return Notice(Reason.CRD_NOT_FOUND, fact, remedies=remedies)


def _entry(result: CrdRestore, dry_run: bool) -> Entry:
    findings, verdict = list(_notices(result.crd, result.held)), result.verdict(dry_run=dry_run)
    restored, put, created = _WOULD_DO if dry_run else _DID
    headline = f"{result.restored:,} of {plural(result.total, 'object')} {restored}"
    if result.intact:
        headline += f", {result.intact:,} with nothing to put back"
    paths = listed(f"{path} ({count:,})" for path, count in result.paths.items())
    notes = [f"{put} back: {paths}."] if paths else []
    if result.created:
        notes.append(f"{created} {plural(result.created, 'object')} again.")
    return Entry(
        name=result.crd.name,
        verdict=verdict,
        ok=not (result.problems or findings),
        quiet=verdict == "intact",
        headline=headline,
        problems=result.problems,
        findings=findings,
        warnings=list(_notices(result.crd, result.remarks)),
        notes=notes,
        data={
            "total": result.total,
            "restored": result.restored,
            "created": result.created,
            "intact": result.intact,
            "paths": dict(result.paths),
            "blocked": len(result.held),
            "blockedObjects": [
                {"namespace": copy.namespace, "name": copy.name, "file": copy.file}
                | {"reason": obstacle.reason, "paths": obstacle.paths}
                for copy, obstacle in result.held[:_MOST_NAMED]
            ],
            "findings": findings,
        },
    )


def _notices(crd: Crd, held: Held) -> Iterator[Notice]:
    groups = defaultdict[tuple[str, str, Fact | None], Held](list)
    for copy, obstacle in held:
        groups[obstacle.reason, copy.version, obstacle.cause].append((copy, obstacle))
    for (reason, _, cause), group in groups.items():
        copies = [copy for copy, _ in group]
        paths = sorted({path for _, obstacle in group for path in obstacle.paths})
        way, back = _way_back(crd, copies)
        kind, remedies = _advice(crd, group, back)
        advice = Fact(kind, subject=cause or listed(paths), storage=crd.storage, way=way)
        names = [object_name(copy.namespace, copy.name) for copy in copies]
        fact = Fact("restore.objects", count=len(group), names=names, advice=advice)
        yield Notice(reason, fact, tuple(paths), remedies=tuple(remedies))


def _advice(crd: Crd, group: Held, back: Sequence[Remedy]) -> tuple[str, Sequence[Remedy]]:
    """Returns the kind of fact and the remedies for objects with one obstacle. `back` moves the flag back."""
    copies = [copy for copy, _ in group]
    match group[0][1].reason:
        case Reason.OBJECT_DELETED if any(obstacle.paths for _, obstacle in group):
            return "restore.deleted-with-no-place", [*back, *_again(copies, "--create")] if back else []
        case Reason.OBJECT_DELETED:
            return "restore.deleted", _again(copies, "--create")
        case Reason.OBJECT_RECREATED:
            return "restore.recreated", _again(copies, "--overwrite")
        case Reason.EDITED_SINCE:
            return "restore.edited", _again(copies, "--overwrite")
        case Reason.LOSS_UNKNOWN:
            return "restore.loss-unknown", [
                Again(repeated("--path", obstacle.paths), operands=(_operand(copy.file),))
                for copy, obstacle in group[:_MOST_COMMANDS]
            ]
        case Reason.LATER_EDIT_KEPT:
            return "restore.edit-kept", []
        case Reason.OWNER_GONE:
            return "restore.owner-gone", []
        case Reason.NAMESPACE_MISSING:
            namespaces = sorted({copy.namespace for copy in copies})
            return "restore.no-namespace", [*(kubectl("create", "namespace", n) for n in namespaces), Again()]
        case Reason.NO_PLACE_FOR_VALUE:
            return "restore.no-place", [*back, Again()] if back else []
        case Reason.UNPROVEN:
            return "restore.webhook-unreachable", [*back, Again()] if back else []
        case Reason.REJECTED:
            return "restore.rejected", []
    return "restore.unwritable", [restow("check", crd.name)]


def _way_back(crd: Crd, copies: list[Copy]) -> tuple[Fact | None, tuple[Remedy, ...]]:
    version = copies[0].version
    if version == crd.storage or version not in crd.versions:
        return None, ()
    # The flag moves back only if the fields that rules have added may go. The restore removes them anyway.
    paths = (loss.path for copy in copies if copy.by_rules for loss in copy.losses or ())
    added = sorted({format_path(generalise(path)) for path in paths if not crd.schema(version).at(path)})
    flags = ("--backup", "backup-before-restore", *repeated("--allow-loss", added)) if added else ()
    caveat, remedies = going_back(crd, version, *flags)
    return Fact("restore.or-go-back", version=version, caveat=caveat), remedies


def _again(copies: list[Copy], flag: str) -> list[Remedy]:
    if len(copies) > _MOST_COMMANDS:
        return [Again((flag,), (flag,))]
    return [Again((flag,), (flag,), operands=(_operand(copy.file),)) for copy in copies]


def _operand(path: str) -> str:
    return f"./{path}" if path.startswith("-") else path
