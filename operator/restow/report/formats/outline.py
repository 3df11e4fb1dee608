"""Lays a report out for text and Markdown: the answer, what needs the reader, and the rest."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from restow.model.facts import Again, Notice
from restow.model.reasons import Reason
from restow.report.causes import Cause, causes, next_steps
from restow.report.phrases import listed, plural
from restow.report.reasons import explanations
from restow.report.report import Entry, Report
from restow.report.wording import words

Tone = Literal["good", "bad", "wary"] | None

# A brief report fits on a screen.
_SCREENFUL = 20  # of blocks. A report of no more is told whole.
_MOST_NAMED = 3  # CRDs that have a warning
_MOST_IN_BRIEF = 2  # of the things that are said of one cause
_LONGEST_IN_BRIEF = 700  # characters that a command adds to the user's own
# A digest tells these warnings in full, as values are at stake.
_ALWAYS_TOLD = (Reason.ALLOWED_LOSS, Reason.WRITES_OLD_SHAPE, Reason.VERSION_IN_USE)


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
    entries = report.entries
    alone = len(entries) == 1 and not entries[0].row
    if not alone or report.headline:
        yield Heading(report.answer, tone="good" if report.ok else "bad")
    yield from _notices(report, report.problems, 0, "bad")
    yield from _one_entry(report, entries[0]) if alone else _many_entries(report, everything)
    yield from _notices(report, report.warnings, 0, "wary")
    if report.notes and not alone:
        yield Heading("")
    yield from (Words(note) for note in report.notes)
    if report.strict and report.warned:
        yield Words("With --strict, a warning fails too.", tone="bad")
    for why, commands in next_steps(entries, report.steps).items():
        lead = f"{why}:" if commands else why
        yield Words(lead, 1) if alone else Heading(lead)
        yield from (Command(report.invocation.spell(command), 1 + alone) for command in commands)
    if report.diff:
        yield Diff(report.diff.removesuffix("\n"))


def _headline(entry: Entry) -> str:
    return f"{entry.name}: {entry.verdict}: {entry.headline}."


def _one_entry(report: Report, entry: Entry) -> Iterator[Block]:
    yield Words(_headline(entry), tone="good" if entry.ok else "bad")
    yield from _notices(report, entry.blockers, 1, "bad")
    yield from (Words(note, 1) for note in (*entry.notes, *entry.details))
    yield from _notices(report, entry.warnings, 1, "wary")
    yield from _notices(report, entry.waived, 1, None)


def _many_entries(report: Report, everything: bool) -> Iterator[Block]:
    entries = report.entries
    blockers = causes((entry.name, item) for entry in entries for item in entry.blockers)
    warnings = causes((entry.name, item) for entry in entries for item in entry.warnings)
    waived = causes((entry.name, item) for entry in entries for item in entry.waived)
    whole = [
        *_causes(report, blockers, "bad"),
        *_listing([entry for entry in entries if everything or not entry.quiet]),
        *_causes(report, warnings, "wary"),
        *_causes(report, waived, None),
    ]
    if report.brief and not everything:
        yield from _in_brief(report, blockers)
    elif report.digest and not (everything or report.strict) and len(whole) > _SCREENFUL:
        yield from _in_digest(report, blockers, warnings, waived)
    else:
        yield from whole


def _in_digest(
    report: Report, blockers: list[Cause], warnings: list[Cause], waived: list[Cause]
) -> Iterator[Block]:
    """Tells all that blocks or puts values at stake, and of each other warning only what it means."""
    told = [cause for cause in warnings if report.once or cause.reason in _ALWAYS_TOLD]
    entries = [entry for entry in report.entries if entry.ok and not entry.quiet]
    short = _short_names(report)
    yield from _causes(report, _shortened(report, blockers), "bad")
    yield from _listing([replace(entry, name=short[entry.name], details=()) for entry in entries])
    yield from _causes(report, _shortened(report, told), "wary")
    yield from _causes(report, _shortened(report, waived), None)
    if report.once:
        return
    lesser: dict[str, set[str]] = defaultdict(set)
    for cause in _shortened(report, [cause for cause in warnings if cause not in told]):
        lesser[cause.reason].update(cause.names)
    rules = ", and what each rule does" if any(entry.details for entry in report.entries) else ""
    end = " It tells these warnings in full:" if lesser else ""
    yield Heading(f"-o wide shows every CRD{rules}.{_about_waivers(blockers)}{end}")
    for reason, names in lesser.items():
        where = listed(names) if len(names) <= _MOST_NAMED else plural(len(names), report.noun)
        yield Words(f"{reason}, in {where}: {explanations()[reason].meaning}", 1, "wary")


def _in_brief(report: Report, blockers: list[Cause]) -> Iterator[Block]:
    """Tells what blocks in a screenful, and then what `-o wide` would add."""
    yield from _causes(report, _shortened(report, blockers), "bad", brief=True)
    warnings = sum(len(entry.warnings) for entry in report.entries)
    also = f", and {plural(warnings, 'warning')}" if warnings else ""
    yield Heading(f"-o wide shows every CRD and object{also}.{_about_waivers(blockers)}")


def _about_waivers(blockers: list[Cause]) -> str:
    return " It has the lines for a --waivers file." if any(cause.waivers for cause in blockers) else ""


def _short_names(report: Report) -> dict[str, str]:
    """Names each CRD by its plural, unless two share that."""
    plurals = {entry.name: entry.name.partition(".")[0] for entry in report.entries}
    counts = Counter(plurals[entry.name] for entry in report.entries)
    return {name: short if counts[short] == 1 else name for name, short in plurals.items()}


def _shortened(report: Report, found: list[Cause]) -> list[Cause]:
    """Leaves out the lines for waivers, and shortens the names."""
    short = _short_names(report)
    return [
        replace(
            cause,
            waivers=[],
            particulars=[([short[name] for name in names], text) for names, text in cause.particulars],
        )
        for cause in found
    ]


def _notices(report: Report, notices: Sequence[Notice], depth: int, tone: Tone) -> Iterator[Block]:
    for index, notice in enumerate(notices):
        yield Words(f"{_label(notice.reason, tone)}: {_prose(words(notice))}", depth, tone)
        if all(notice.remedies != later.remedies for later in notices[index + 1 :]):
            yield from (Command(report.invocation.spell(remedy), depth + 1) for remedy in notice.remedies)
        yield from _waivers(notice.waivers, depth + 1, tone)


def _prose(text: str) -> str:
    """A stranger's words must not get a line of their own, where they could pass for a command."""
    return " ".join(text.splitlines())


def _waivers(lines: Sequence[str], depth: int, tone: Tone) -> Iterator[Block]:
    if lines and tone:
        yield Words("\n".join(["To accept it, add to your --waivers file:", *lines]), depth)


def _label(reason: str, tone: Tone) -> str:
    return {"wary": f"Warning, {reason}", None: f"Waived, {reason}"}.get(tone, reason)


def _causes(report: Report, found: list[Cause], tone: Tone, *, brief: bool = False) -> Iterator[Block]:
    for index, cause in enumerate(found):
        yield Heading(f"{_label(cause.reason, tone)}, in {plural(len(cause.names), report.noun)}", tone=tone)
        shown = cause.particulars[:_MOST_IN_BRIEF] if brief else cause.particulars
        for names, alike in itertools.groupby(shown, key=lambda item: item[0]):
            first, *more = (_prose(text) for _, text in alike)
            yield Words(f"{listed(names)}:" if more else f"{listed(names)}: {first}", 1)
            yield from (Words(text, 2) for text in (first, *more) if more)
        if others := cause.particulars[len(shown) :]:
            yield Words(f"And more, in {listed({name for names, _ in others for name in names})}.", 1)
        if cause.shared:
            yield Words(_prose(cause.shared), 1)
        # The user's own command accepts all causes at once, so it stands under the last of them.
        later = [item for other in found[index + 1 :] for item in other.remedies if isinstance(item, Again)]
        for remedy in (remedy for remedy in cause.remedies if remedy not in later):
            if brief and isinstance(remedy, Again) and len(" ".join(remedy.adding)) > _LONGEST_IN_BRIEF:
                yield Words("That command is long. -o wide prints it, with all that it gives up.", 2)
            else:
                yield Command(report.invocation.spell(remedy), 2)
        yield from _waivers(cause.waivers, 1, tone)


def _listing(entries: Sequence[Entry]) -> Iterator[Block]:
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
            yield from (Words(note, depth + 1) for note in (*entry.notes, *entry.details))
