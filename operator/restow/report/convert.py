"""What a run of `convert` reports."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Sequence

from restow.convert.converting import Converted
from restow.convert.folders import notice_at
from restow.convert.mentions import Mention, Role, Stray
from restow.convert.repository import Repository
from restow.model.crd import Crd
from restow.model.facts import Again, Fact, Notice, repeated, restow
from restow.model.paths import format_path, generalise, parse_path
from restow.model.reasons import Reason
from restow.model.values import Json, dig
from restow.report.phrases import plural
from restow.report.report import Entry, Report, Step
from restow.report.wording import words
from restow.report.words.convert import ROLES

_NO_CLUSTER = Notice(
    Reason.LIVE_OBJECTS_NOT_CHECKED, Fact("convert.no-cluster"), remedies=(restow("status"),)
)


def report_of(converted: Converted, *, written: bool, itemised: bool, can_repeat: bool) -> Report:
    """In an `itemised` report, which has no diff, each pending change is a finding."""
    repository, rewrites, warnings = converted.repository, converted.rewrites, converted.warnings
    mentions: dict[Crd, list[Mention]] = defaultdict(list)
    strays: dict[Crd, list[Stray]] = defaultdict(list)
    for mention in repository.mentions:
        mentions[mention.crd].append(mention)
    for stray in repository.strays:
        if repository.targets.destination(stray.crd, stray.version) != stray.version:
            strays[stray.crd].append(stray)
    if can_repeat:
        _advise_giving_up(repository.mentions)
    entries = [
        _entry(crd, repository, mentions[crd], strays[crd], warnings.get(crd, []), written, itemised)
        for crd in sorted({*mentions, *strays}, key=lambda crd: crd.name)
    ]
    diffs = {} if written else {rewrite.file: rewrite.diff for rewrite in rewrites}
    files = [
        {"file": each.file.source.name} | ({"diff": diffs[each.file]} if diffs else {}) for each in rewrites
    ]
    steps = [Step("To make these changes", Again(adding=("--write",)))] if diffs and can_repeat else []
    late = sum(
        each.changes and each.role is Role.MANIFEST and each.version not in each.crd.versions
        for each in repository.named
    )
    unknown = (
        f"Defaults were not compared for {plural(late, 'manifest')}, whose version is gone from the CRD."
    )
    no_cluster = (
        _placed([_NO_CLUSTER], rewrites[0].mentions, itemised)
        if rewrites and not converted.read_cluster
        else []
    )
    return Report(
        entries=entries,
        headline=_headline(repository, len(rewrites), entries, written),
        problems=repository.problems,
        warnings=[*repository.warnings, *no_cluster],
        notes=[unknown] if late else [],
        steps=steps,
        diff="".join(diffs.values()),
        data={"written": written, "filesRead": len(repository.files), "files": files},
    )


def _headline(repository: Repository, changed: int, entries: Sequence[Entry], written: bool) -> str:
    files = len(repository.files)
    left = sum(entry.data["leftAlone"] for entry in entries)
    if not entries:
        answer = f"No manifest of these CRDs is in the {plural(files, 'file')} that restow read."
    elif changed:
        answer = f"{changed:,} of {plural(files, 'file')} {'changed' if written else 'would change'}."
    else:
        answer = f"Nothing {'can' if left else 'needs to'} change in {plural(files, 'file')}."
    if left:
        answer += f" {plural(left, 'place')} {'needs' if left == 1 else 'need'} a person."
    if unread := len(repository.problems):
        answer += f" {plural(unread, 'file')} could not be read."
    return answer


def _advise_giving_up(mentions: Sequence[Mention]) -> None:
    """With one command for all the losses, as a manifest may have several."""
    losses = {
        f"{mention.crd.name}:{format_path(generalise(parse_path(problem.paths[0])))}"
        for mention in mentions
        for problem in mention.problems
        if problem.reason == Reason.MANIFEST_LOSES_FIELD
    }
    remedy = Again(adding=repeated("--allow-loss", sorted(losses)))
    for mention in mentions:
        mention.problems = [
            dataclasses.replace(item, remedies=(remedy,))
            if item.reason == Reason.MANIFEST_LOSES_FIELD
            else item
            for item in mention.problems
        ]


def _entry(
    crd: Crd,
    repository: Repository,
    mentions: list[Mention],
    strays: list[Stray],
    warnings: list[Notice],
    written: bool,
    itemised: bool,
) -> Entry:
    target = repository.targets.of(crd)
    changing = [mention for mention in mentions if mention.changes]
    problems = [item for mention in mentions for item in mention.problems]
    problems += [stray.notice() for stray in strays if stray.in_template]
    left = sum(bool(each.problems) for each in mentions) + sum(stray.in_template for stray in strays)
    counts = Counter(ROLES[mention.role.name] for mention in changing)
    moved = ", ".join(_counted(count, noun) for noun, count in counts.items())
    parts = [f"{moved} {'moved' if written else 'would move'} to {target}"] if changing else []
    parts += [f"{left:,} left alone"] if left else []
    verdict = "blocked" if left else "current" if not changing else "converted" if written else "outdated"
    return Entry(
        name=crd.name,
        verdict=verdict,
        ok=verdict in ("current", "converted"),
        headline="; ".join(parts) or "nothing to convert",
        problems=problems,
        findings=list(map(_pending, changing)) if itemised and not written else [],
        warnings=[
            *_warnings(mentions),
            *(each.notice() for each in strays if not each.in_template),
            *_placed(warnings, mentions, itemised),
        ],
        quiet=verdict == "current",
        data={
            "to": target,
            "converted": len(changing),
            "leftAlone": left,
            "places": list(map(_place, mentions)),
        },
    )


def _placed(notices: list[Notice], mentions: Sequence[Mention], itemised: bool) -> list[Notice]:
    """SARIF wants a place for everything, so what is said of all the manifests stands at the first."""
    return [dataclasses.replace(each, place=mentions[0].place()) if itemised else each for each in notices]


def _pending(mention: Mention) -> Notice:
    return notice_at(mention.place(), Reason.MANIFEST_OUTDATED, Fact("convert.pending", what=mention.label))


def _counted(count: int, noun: str) -> str:
    return plural(count, noun).replace("patchs", "patches")


def _place(mention: Mention) -> Json:
    place = mention.place()
    return {
        "file": place.file,
        "line": place.line,
        "role": ROLES[mention.role.name],
        "namespace": dig(mention.value, "metadata", "namespace") or "",
        "name": mention.name,
        "from": mention.version,
        "result": "leftAlone" if mention.problems else "converted" if mention.changes else "unchanged",
    }


def _warnings(mentions: Sequence[Mention]) -> list[Notice]:
    """Tells each cause once, at the first manifest that has it."""
    causes: dict[tuple[Reason, str, str], dict[Mention, Fact]] = defaultdict(dict)
    for mention in mentions:
        for reason, fact, path in mention.warnings if not mention.obstacle else ():
            causes[reason, words(fact), format_path(path)][mention] = fact
    notices = []
    for (reason, _, at), where in causes.items():
        first, fact = next(iter(where.items()))
        told = Fact("convert.here-and-more", what=fact, more=len(where) - 1)
        notices.append(notice_at(first.place(), reason, told, paths=(at,) if at else ()))
    return notices
