"""Writes what a run of `convert` reports."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from restow.convert.converting import Converted
from restow.convert.mentions import Mention, Role
from restow.files.diffing import unified_diff
from restow.model.crd import Crd
from restow.model.facts import Again, Fact, Notice, repeated, restow
from restow.model.paths import format_path, generalise, parse_path
from restow.model.reasons import Reason
from restow.model.values import Json, dig
from restow.report.phrases import plural
from restow.report.report import Entry, Report, Step
from restow.report.words.convert import ROLES

_NO_CLUSTER = Notice(
    Reason.LIVE_OBJECTS_NOT_CHECKED, Fact("convert.no-cluster"), remedies=(restow("status"),)
)


def report_of(converted: Converted, *, written: bool, itemised: bool, can_repeat: bool) -> Report:
    """Reports a run. In an `itemised` report, which has no diff, each pending change is a finding."""
    repository, edits = converted.repository, converted.edits
    if can_repeat:
        _advise_giving_up(repository.mentions)
    mentions: dict[Crd, list[Mention]] = defaultdict(list)
    for mention in repository.mentions:
        mentions[mention.crd].append(mention)
    crds = sorted({*mentions, *(stray.crd for stray in converted.strays)}, key=lambda crd: crd.name)
    entries = [_entry(crd, mentions[crd], converted, written=written, itemised=itemised) for crd in crds]
    files = [{"file": edit.file.source.name} for edit in edits]
    if not written:
        for file, edit in zip(files, edits, strict=True):
            file["diff"] = unified_diff(file["file"], edit.file.data, edit.data)
    warnings = list(repository.warnings)
    if edits and not converted.read_cluster:
        warnings.append(_placed(_NO_CLUSTER, edits[0].mentions) if itemised else _NO_CLUSTER)
    moved = [each for each in repository.named if each.changes and each.role is Role.MANIFEST]
    late = sum(each.version not in each.crd.versions for each in moved)
    note = f"Defaults were not compared for {plural(late, 'manifest')}, whose version is gone from the CRD."
    step = Step("To make these changes", Again(adding=("--write",)))
    return Report(
        entries=entries,
        headline=_headline(converted, entries, written=written),
        problems=repository.problems,
        warnings=warnings,
        notes=[note] if late else [],
        steps=[step] if edits and can_repeat and not written else [],
        diff="".join(file.get("diff", "") for file in files),
        data={"written": written, "filesRead": len(repository.files), "files": files},
    )


def _headline(converted: Converted, entries: Sequence[Entry], *, written: bool) -> str:
    files = plural(len(converted.repository.files), "file")
    left = sum(entry.data["leftAlone"] for entry in entries)
    if not entries:
        answer = f"No manifest of these CRDs is in the {files} that restow read."
    elif converted.edits:
        answer = f"{len(converted.edits):,} of {files} {'changed' if written else 'would change'}."
    else:
        answer = f"Nothing {'can' if left else 'needs to'} change in {files}."
    if left:
        answer += f" {plural(left, 'place')} {'needs' if left == 1 else 'need'} a person."
    if unread := len(converted.repository.problems):
        answer += f" {plural(unread, 'file')} could not be read."
    return answer


def _advise_giving_up(mentions: Sequence[Mention]) -> None:
    """Gives every loss the one command that allows them all, as a manifest may have several."""
    losses = [
        (mention, index, problem)
        for mention in mentions
        for index, problem in enumerate(mention.problems)
        if problem.reason == Reason.MANIFEST_LOSES_FIELD
    ]
    paths = {
        f"{each.crd.name}:{format_path(generalise(parse_path(loss.paths[0])))}" for each, _, loss in losses
    }
    remedy = Again(adding=repeated("--allow-loss", sorted(paths)))
    for mention, index, loss in losses:
        mention.problems[index] = replace(loss, remedies=(remedy,))


def _entry(
    crd: Crd, mentions: list[Mention], converted: Converted, *, written: bool, itemised: bool
) -> Entry:
    target = converted.repository.targets.of(crd)
    changing = [mention for mention in mentions if mention.changes]
    strays = [stray for stray in converted.strays if stray.crd is crd]
    in_templates = [stray.notice() for stray in strays if stray.in_template]
    left = sum(bool(mention.problems) for mention in mentions) + len(in_templates)
    verdict, parts = "current", []
    if changing:
        counts = Counter(ROLES[mention.role.name] for mention in changing)
        moved = ", ".join(plural(count, noun).replace("patchs", "patches") for noun, count in counts.items())
        verdict = "converted" if written else "outdated"
        parts.append(f"{moved} {'moved' if written else 'would move'} to {target}")
    if left:
        verdict = "blocked"
        parts.append(f"{left:,} left alone")
    warnings = _warnings(mentions) + [stray.notice() for stray in strays if not stray.in_template]
    warnings += (_placed(each, mentions) if itemised else each for each in converted.warnings.get(crd, ()))
    return Entry(
        name=crd.name,
        verdict=verdict,
        ok=verdict in ("current", "converted"),
        headline="; ".join(parts) or "nothing to convert",
        problems=[problem for mention in mentions for problem in mention.problems] + in_templates,
        findings=list(map(_pending, changing)) if itemised and not written else [],
        warnings=warnings,
        quiet=verdict == "current",
        data={
            "to": target,
            "converted": len(changing),
            "leftAlone": left,
            "places": list(map(_place, mentions)),
        },
    )


def _placed(notice: Notice, mentions: Sequence[Mention]) -> Notice:
    """Puts what is said of all the manifests at the first, as SARIF wants a place for everything."""
    return replace(notice, place=mentions[0].place())


def _pending(mention: Mention) -> Notice:
    return mention.notice(Reason.MANIFEST_OUTDATED, Fact("convert.pending", what=mention.label))


def _place(mention: Mention) -> Json:
    place, result = mention.place(), "converted" if mention.changes else "unchanged"
    return {
        "file": place.file,
        "line": place.line,
        "role": ROLES[mention.role.name],
        "namespace": dig(mention.value, "metadata", "namespace") or "",
        "name": mention.name,
        "from": mention.version,
        "result": "leftAlone" if mention.problems else result,
    }


def _warnings(mentions: Sequence[Mention]) -> list[Notice]:
    """Tells each cause once, at the first manifest that has it."""
    having: dict[Notice, list[Mention]] = defaultdict(list)
    for mention in mentions:
        if not mention.obstacle:
            for warning in dict.fromkeys(mention.warnings):
                having[warning].append(mention)
    notices = []
    for warning, (first, *others) in having.items():
        fact = Fact("convert.here-and-more", what=warning.fact, more=len(others))
        notices.append(replace(first.notice(warning.reason, fact), paths=warning.paths))
    return notices
