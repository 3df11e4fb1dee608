"""All that the check has found about one CRD of a release."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from restow.check.change_notices import notices_of
from restow.check.crd_change import CrdChange
from restow.check.harms import Effect, Harms
from restow.check.schema_changes import LOSSES, Change
from restow.check.waivers import Waiver
from restow.migrate.by_rules.moves import Moves
from restow.model.checks import Check
from restow.model.crd import Crd
from restow.model.facts import Again, BadInput, Fact, Notice
from restow.model.findings import Finding, blocks
from restow.model.outcome import Outcome
from restow.model.paths import Path, allowed, parse_path
from restow.model.reasons import Reason

REFUSALS = (
    Reason.STORED_VERSION_REMOVED,
    Reason.NO_SHARED_VERSION,
    Reason.IMMUTABLE_FIELD,
    Reason.NON_STRUCTURAL_SCHEMA,
    Reason.RELEASE_REFUSED,
)


@dataclass(kw_only=True)
class CheckedCrd(Outcome):
    change: str  # added, changed, unchanged or removed
    written: Crd | None = None  # as the files have it
    release: Crd | None = None  # as it will be once they are applied
    rehearsed: Crd | None = None  # as a dry run returned it
    deleted: Crd | None = None  # as the cluster has it, if the installer would delete it
    upgrade: CrdChange | None = None
    differences: list[Change] = field(default_factory=list)  # all that are not harmless
    harms: Harms = field(default_factory=Harms)
    moves: Moves | None = None  # what --rules would do
    notes: list[Fact] = field(default_factory=list)
    users: dict[str, list[Check]] = field(default_factory=dict)  # of each version that is withdrawn
    accepting: Again = field(default_factory=Again)  # with the flags that accept what was found
    waivers: Sequence[Waiver] = ()
    unwaivable: list[Notice] = field(default_factory=list)
    used_waivers: set[Waiver] = field(default_factory=set)
    waived: list[Notice] = field(default_factory=list)
    waived_harms: dict[Waiver, Harms] = field(default_factory=lambda: defaultdict(Harms))

    @property
    def verdict(self) -> str:
        if not self.ok:
            return super().verdict
        return "current" if self.change == "unchanged" and not self.sources else "safe"

    @property
    def warnings(self) -> list[Notice]:
        told = {problem.reason for problem in self.problems}
        lesser = (harm for harm in self.harms if not harm.blocks and harm.reason not in told)
        return [*self.own_warnings, *(harm.notice() for harm in lesser)]

    @property
    def refusals(self) -> list[Notice]:
        return [problem for problem in self.problems if problem.reason in REFUSALS]

    @property
    def refused(self) -> bool:
        return bool(self.refusals)

    @property
    def reversible(self) -> bool:
        return self.upgrade is None or self.upgrade.reversible

    def block(self, causes: Sequence[Notice]) -> None:
        """Adds problems that no waiver accepts: a check that was cut short, or objects that would go."""
        self.unwaivable += causes
        self.problems += (cause for cause in causes if cause not in self.problems)

    def waiver_for(self, reason: str, path: Path) -> Waiver | None:
        matching = [waiver for waiver in self.waivers if waiver.accepts(self.name, reason, path)]
        self.used_waivers.update(matching)
        return next(iter(matching), None)

    def report(self, changes: Iterable[Change], into: list[Notice]) -> None:
        """Adds notices of the changes to `into`, but for those that are allowed or waived."""
        assert self.written and self.upgrade
        by_waiver: dict[Waiver | None, list[Change]] = defaultdict(list)
        given_up = []
        for change in changes:
            if change.reason in LOSSES and allowed(self.allow_loss, change.path):
                given_up.append(replace(change, reason=Reason.ALLOWED_LOSS))
            else:
                by_waiver[self.waiver_for(change.reason, change.path)].append(change)
        self.notices += notices_of(given_up, self.written, live=self.upgrade.live)
        for waiver, own in by_waiver.items():
            notices = notices_of(own, self.written, live=self.upgrade.live)
            (self.waived if waiver else into).extend(map(waiver.applied_to, notices) if waiver else notices)

    def count(self, name: str, effects: Iterable[Effect]) -> list[Finding]:
        """Counts what happens to one object, and returns what blocks it."""
        by_waiver: dict[Waiver | None, list[Effect]] = defaultdict(list)
        for effect in effects:
            by_waiver[self.waiver_for(effect.reason, effect.path)].append(effect)
        left = by_waiver.pop(None, [])
        blocking = [effect for effect in left if blocks([effect])]
        # The lesser effects of an object that the release blocks would only lengthen the report.
        self.harms.record(name, blocking if any(effect.new for effect in blocking) else left)
        for waiver, own in by_waiver.items():
            assert waiver
            self.waived_harms[waiver].record(name, own)
        return [*blocking]

    def apply_waivers(self) -> None:
        """Moves the problems and warnings that are waived, once all are known."""
        for notices in (self.problems, self.notices):
            for notice in [item for item in notices if item not in self.unwaivable]:
                waivers = [self.waiver_for(notice.reason, path) for path in paths_of(notice)]
                if waivers[0] and all(waivers):
                    notices.remove(notice)
                    self.waived.append(waivers[0].applied_to(notice))
        for waiver, harms in self.waived_harms.items():
            self.waived += (waiver.applied_to(harm.notice()) for harm in harms)


def paths_of(notice: Notice) -> list[Path]:
    """The root stands for a subject that is no path."""
    with contextlib.suppress(BadInput):
        return [*map(parse_path, notice.paths)] or [()]
    return [()]
