"""A report holds what a command found. Every output format is drawn from this, and from nothing else."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from restow.model.facts import Fact, Notice, Remedy
from restow.model.installers import Installer
from restow.model.values import Json
from restow.report.commands import Invocation
from restow.report.phrases import plural
from restow.report.wording import NOWHERE, notice_json, words


@dataclass(frozen=True)
class Step:
    """A step is something to do next. Steps with the same `why` are shown together."""

    why: str
    command: Remedy | None = None


@dataclass(frozen=True, kw_only=True)
class Entry:
    """An entry is what a report says of one CRD, resource or file."""

    name: str
    verdict: str
    ok: bool
    headline: str  # follows "name: verdict: ", with no full stop
    problems: Sequence[Notice] = ()
    findings: Sequence[Notice] = ()  # shown as problems are; in JSON they have a form of their own in `data`
    warnings: Sequence[Notice] = ()
    waived: Sequence[Notice] = ()  # shown, and never failing
    notes: Sequence[str] = ()  # shown under the headline. A note of several lines is never wrapped.
    details: Sequence[str] = ()  # shown under the notes, but not in a digest
    steps: Sequence[Step] = ()
    quiet: bool = False  # it needs nothing, so among several entries only `-o wide` lists it
    group: str = ""  # a heading that it shares with others, such as its product
    row: Mapping[str, str] = field(default_factory=dict)  # cells by column, for a table in place of headlines
    data: Json = field(default_factory=dict)  # its command's own JSON keys. A Remedy or a Fact is worded.

    @property
    def blockers(self) -> list[Notice]:
        return [*self.problems, *self.findings]

    def to_json(self) -> Json:
        waived = {"waived": list(self.waived)} if self.waived else {}
        return {"name": self.name, "verdict": self.verdict} | waived | self.data | _notices(self)


@dataclass(frozen=True, kw_only=True)
class Report:
    entries: Sequence[Entry] = ()
    headline: str = ""  # the answer, where the counts by verdict do not give it
    problems: Sequence[Notice] = ()  # of the run as a whole
    warnings: Sequence[Notice] = ()
    notes: Sequence[str] = ()
    steps: Sequence[Step] = ()
    diff: str = ""  # shown last. JSON leaves it out.
    noun: str = "CRD"
    key: str = "crds"  # of the entries in JSON
    data: Json = field(default_factory=dict)
    brief: bool = False  # among several entries, only what blocks is told, but for `-o wide`
    digest: bool = False  # if that is long, warnings are only named, but for `-o wide` and Markdown
    once: bool = False  # no second run would say the same, so a digest tells every warning in full
    # The runner fills these in.
    context: str | None = None
    server_version: str | None = None
    invocation: Invocation = NOWHERE
    strict: bool = False

    @property
    def warned(self) -> bool:
        return bool(self.warnings) or any(entry.warnings for entry in self.entries)

    @property
    def ok(self) -> bool:
        clean = not self.problems and all(entry.ok for entry in self.entries)
        return clean and not (self.strict and self.warned)

    @property
    def summary(self) -> dict[str, int]:
        """Counts by verdict, the bad ones first."""
        worst_first = sorted(self.entries, key=lambda entry: (entry.ok, entry.quiet, entry.verdict))
        return dict(Counter(str(entry.verdict) for entry in worst_first))

    @property
    def answer(self) -> str:
        if self.headline:
            return self.headline
        if not self.entries:
            return "Nothing was done." if self.problems else f"There is no {self.noun} to work on."
        counts = ", ".join(f"{count:,} {verdict}" for verdict, count in self.summary.items())
        return f"{plural(len(self.entries), self.noun)}: {counts}."

    def to_json(self) -> Json:
        entries = [entry.to_json() for entry in self.entries]
        where = {"context": self.context, "serverVersion": self.server_version}
        own = {"summary": self.summary} | _notices(self) | self.data | {self.key: entries}
        return where | {key: self._worded(value) for key, value in own.items()}

    def _worded(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._worded(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [*map(self._worded, value)]
        if isinstance(value, Notice):
            return notice_json(value, self.invocation)
        if isinstance(value, Remedy):
            return self.invocation.spell(value)
        return words(value) if isinstance(value, Fact | Installer) else value


def _notices(holder: Entry | Report) -> Json:
    return {"problems": list(holder.problems), "warnings": list(holder.warnings)}
