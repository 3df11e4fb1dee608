"""Writes what a report says of the charts and kustomizations that a release came from."""

from collections.abc import Iterator
from dataclasses import replace

from restow.render.releases import Releases
from restow.report.phrases import listed, plural
from restow.report.report import Report


def with_pins(report: Report, releases: Releases | None) -> Report:
    if releases is None:
        return report
    headline = report.headline
    if releases.problems:
        others = f" Of the rest, {report.answer}" if report.entries else ""
        headline = f"Unproven: {plural(len(releases.problems), 'pin')} could not be checked.{others}"
    elif not report.entries and releases.earlier is not None:
        headline = "No CRD changes."
    return replace(
        report,
        headline=headline,
        problems=[*report.problems, *releases.problems],
        warnings=[*report.warnings, *releases.warnings],
        notes=[*report.notes, *_notes(releases)],
    )


def _notes(releases: Releases) -> Iterator[str]:
    earlier, moves = {part.name: part.version for part in releases.before}, []
    for part in releases.after:
        was = earlier.pop(part.name, "")
        versions = f"from {was} to {part.version}" if was not in ("", part.version) else part.version
        moves.append(f"{part.name} {versions}".strip())
    moves += (f"{name} is gone" for name in earlier if not releases.problems)
    if moves and releases.earlier is not None:
        yield f"Changed: {listed(moves)}."
    if followed := sum(not part.obstacle for part in releases.unchanged):
        yield f"Unchanged, and so not rendered: {plural(followed, 'pin')}."
    if stuck := {f"{part.place.file}:{part.place.line}" for part in releases.unchanged if part.obstacle}:
        yield f"restow cannot see what these install: {listed(stuck)}."
