"""What a person reads, in its order: the answer, what needs them, and the rest. Text and Markdown draw it."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from restow.model.facts import Again, Notice, Remedy
from restow.report.causes import Cause, causes, next_steps
from restow.report.phrases import listed, plural
from restow.report.report import Entry, Report
from restow.report.wording import words

Tone = Literal["good", "bad", "wary"] | None

# A brief report fits on a screen.
_MOST_IN_BRIEF = 2  # of the things that are said of one cause
_LONGEST_IN_BRIEF = 700  # characters that a command adds to the user's own


@dataclass(frozen=True)
class Words:
    text: str
    depth: int = 0
    tone: Tone = None


@dataclass(frozen=True)
class Heading(Words):
    """It opens a part, and so stands apart from what came before."""


@dataclass(frozen=True)
class Command:
    text: str
    depth: int


@dataclass(frozen=True)
class _Unspelled:
    remedy: Remedy
    depth: int


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    depth: int = 0


@dataclass(frozen=True)
class Diff:
    text: str


Block = Words | Command | Table | Diff


def outline(reports: Sequence[Report], fleet: bool, *, everything: bool) -> Iterator[Block]:
    if not fleet:
        yield from _report(reports[0], everything)
        return
    failed = sum(not report.ok for report in reports)
    clusters = plural(len(reports), "cluster")
    answer = f"{failed:,} of {clusters} {'needs' if failed == 1 else 'need'} attention."
    yield Heading(answer, tone="bad") if failed else Heading(f"All is well on {clusters}.", tone="good")
    worst_first = sorted(reports, key=lambda report: (report.ok, not report.warned))
    rows = [(report.context or "", _verdict(report), _counts(report)) for report in worst_first]
    yield Table(("CLUSTER", "VERDICT", f"{reports[0].noun.upper()}S"), rows)
    for report in worst_first:
        if everything or not report.ok or report.warned:
            yield Heading(f"Cluster {report.context}")
            yield from _report(report, everything)


def _verdict(report: Report) -> str:
    if report.server_version is None:
        return "unreachable"
    if report.ok:
        return "ok, with warnings" if report.warned else "ok"
    return next((entry.verdict for entry in sorted(report.entries, key=_mildness) if not entry.ok), "blocked")


def _mildness(entry: Entry) -> tuple[bool, bool]:
    return entry.ok, entry.verdict == "unproven"


def _counts(report: Report) -> str:
    return ", ".join(f"{count:,} {verdict}" for verdict, count in report.summary.items()) or "-"


def _report(report: Report, everything: bool) -> Iterator[Block]:
    for block in _parts(report, everything):
        yield (
            Command(report.invocation.spell(block.remedy), block.depth)
            if isinstance(block, _Unspelled)
            else block
        )


def _parts(report: Report, everything: bool) -> Iterator[Block | _Unspelled]:
    entries = report.entries
    blockers = [(entry.name, item) for entry in entries for item in entry.blockers]
    alone = len(entries) == 1 and not entries[0].row
    if not alone or report.headline:
        yield Heading(report.answer, tone="good" if report.ok else "bad")
    yield from _notices(report.problems, 0, "bad")
    if alone:
        yield from _entry(entries[0])
    elif report.brief and not everything:
        yield from _in_brief(causes(blockers), report)
    else:
        warnings = [(entry.name, item) for entry in entries for item in entry.warnings]
        waived = [(entry.name, item) for entry in entries for item in entry.waived]
        yield from _causes(causes(blockers), report, "bad")
        yield from _listing([entry for entry in entries if everything or not entry.quiet])
        yield from _causes(causes(warnings), report, "wary")
        yield from _causes(causes(waived), report, None)
    yield from _notices(report.warnings, 0, "wary")
    yield from (Words(note) for note in report.notes)
    if report.strict and report.warned:
        yield Words("With --strict, a warning fails too.", tone="bad")
    for why, commands in next_steps(entries, report.steps).items():
        yield Words(f"{why}:" if commands else why, 1) if alone else Heading(f"{why}:" if commands else why)
        yield from (_Unspelled(command, 1 + alone) for command in commands)
    if report.diff:
        yield Diff(report.diff.removesuffix("\n"))


def _headline(entry: Entry) -> str:
    return f"{entry.name}: {entry.verdict}: {entry.headline}."


def _entry(entry: Entry) -> Iterator[Block | _Unspelled]:
    yield Words(_headline(entry), tone="good" if entry.ok else "bad")
    yield from _notices(entry.blockers, 1, "bad")
    yield from (Words(note, 1) for note in entry.notes)
    yield from _notices(entry.warnings, 1, "wary")
    yield from _notices(entry.waived, 1, None)


def _notices(notices: Sequence[Notice], depth: int, tone: Tone) -> Iterator[Block | _Unspelled]:
    for index, notice in enumerate(notices):
        yield Words(f"{_label(notice.reason, tone)}: {_prose(words(notice))}", depth, tone)
        if all(notice.remedies != later.remedies for later in notices[index + 1 :]):
            yield from (_Unspelled(remedy, depth + 1) for remedy in notice.remedies)
        yield from _waivers(notice.waivers, depth + 1, tone)


def _prose(text: str) -> str:
    """A stranger's words must not get a line of their own, where they could pass for a command."""
    return " ".join(text.splitlines())


def _waivers(lines: Sequence[str], depth: int, tone: Tone) -> Iterator[Block | _Unspelled]:
    if lines and tone:
        yield Words("\n".join(["To accept it, add to your --waivers file:", *lines]), depth)


def _label(reason: str, tone: Tone) -> str:
    return {"wary": f"Warning, {reason}", None: f"Waived, {reason}"}.get(tone, reason)


def _in_brief(found: list[Cause], report: Report) -> Iterator[Block | _Unspelled]:
    """Tells what blocks in a screenful, and then what `-o wide` would add."""
    for block in _causes([replace(cause, waivers=[]) for cause in found], report, "bad", _MOST_IN_BRIEF):
        if isinstance(block, _Unspelled) and _is_long(block.remedy):
            yield Words("That command is long. -o wide prints it, with all that it gives up.", block.depth)
        else:
            yield block
    warnings = sum(len(entry.warnings) for entry in report.entries)
    also = f", and {plural(warnings, 'warning')}" if warnings else ""
    waivers = " It also has the lines for a --waivers file." if any(cause.waivers for cause in found) else ""
    yield Heading(f"-o wide shows every CRD and object{also}.{waivers}")


def _is_long(remedy: Remedy) -> bool:
    return isinstance(remedy, Again) and len(" ".join(remedy.adding)) > _LONGEST_IN_BRIEF


def _causes(
    found: list[Cause], report: Report, tone: Tone, most: int | None = None
) -> Iterator[Block | _Unspelled]:
    """Tells each cause, with at `most` so many of its particulars."""
    for index, cause in enumerate(found):
        yield Heading(f"{_label(cause.reason, tone)}, in {plural(len(cause.names), report.noun)}", tone=tone)
        shown = cause.particulars[:most]
        for names, alike in itertools.groupby(shown, key=lambda item: item[0]):
            first, *more = (_prose(text) for _, text in alike)
            yield Words(f"{listed(names)}:" if more else f"{listed(names)}: {first}", 1)
            yield from (Words(text, 2) for text in (first, *more) if more)
        if others := cause.particulars[len(shown) :]:
            plurals = {name.partition(".")[0] for names, _ in others for name in names}
            yield Words(f"And more, in {listed(plurals)}.", 1)
        if cause.shared:
            yield Words(_prose(cause.shared), 1)
        # The user's own command accepts all causes at once, so it stands under the last of them.
        later = [item for other in found[index + 1 :] for item in other.remedies if isinstance(item, Again)]
        yield from (_Unspelled(command, 2) for command in cause.remedies if command not in later)
        yield from _waivers(cause.waivers, 1, tone)


def _listing(entries: Sequence[Entry]) -> Iterator[Block | _Unspelled]:
    for group, grouped in itertools.groupby(sorted(entries, key=lambda e: e.group), key=lambda e: e.group):
        members, depth = sorted(grouped, key=_mildness), int(bool(group))
        yield Heading(group)
        if rows := [entry.row for entry in members if entry.row]:
            yield Table(list(rows[0]), [list(row.values()) for row in rows], depth)
        for entry in members:
            if not entry.row:
                yield Words(_headline(entry), depth, None if entry.ok else "bad")
            elif entry.notes:
                yield Words(f"{entry.name}:", depth)
            yield from (Words(note, depth + 1) for note in entry.notes)
