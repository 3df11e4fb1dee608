"""Holds all that the check has found about one CRD of a release."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from restow.check.apply.risks import untrusted_webhook
from restow.check.crd_change import CrdChange
from restow.check.differences.definitions import definition_changes
from restow.check.differences.notices import notices_of
from restow.check.differences.schemas import LOSSES, Change, schema_changes
from restow.check.differences.versions import cautions, non_structural, refusals
from restow.check.objects.harms import Effect, Harms
from restow.check.waivers import Waiver
from restow.migrate.by_rules.summary import Moves
from restow.model.checks import Check
from restow.model.crd import Crd
from restow.model.facts import Again, BadInput, Fact, Notice
from restow.model.findings import BLOCKING, Finding
from restow.model.outcome import Outcome
from restow.model.paths import Path, allowed, parse_path
from restow.model.reasons import Gravity, Reason

_WARNINGS = frozenset(reason for reason in Reason if reason.gravity is Gravity.WARNS)
_REFUSALS = (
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
        return [problem for problem in self.problems if problem.reason in _REFUSALS]

    @property
    def present(self) -> Crd | None:
        return self.upgrade.present if self.upgrade else None

    @property
    def reversible(self) -> bool:
        return self.upgrade is None or self.upgrade.reversible

    def arrives_as(self, release: Crd, present: Crd) -> CrdChange:
        """Makes the check one of `release`, which is what the apply will leave."""
        self.release, self.upgrade = release, CrdChange(present, release)
        self.change = "changed" if self.upgrade.changes else "unchanged"
        return self.upgrade

    def compare(self, upgrade: CrdChange) -> None:
        """Adds what the two definitions say, whether the earlier one is from a cluster or from a file."""
        self.notices += cautions(upgrade)
        self.differences = [*schema_changes(upgrade), *definition_changes(upgrade)]

    def add(self, *notices: Notice) -> None:
        """Adds each notice as a warning or as a problem, by the gravity of its reason."""
        for notice in notices:
            (self.notices if notice.reason in _WARNINGS else self.problems).append(notice)

    def block(self, causes: Sequence[Notice]) -> None:
        """Adds problems that no waiver accepts: a check that was cut short, or objects that would go."""
        self.unwaivable += causes
        self.problems += (cause for cause in causes if cause not in self.problems)

    def add_changes(self, changes: Iterable[Change], into: list[Notice]) -> None:
        """Adds notices of the changes to `into`, but for those that are allowed or waived."""
        assert self.written and self.upgrade
        written, live = self.written, self.upgrade.live
        by_waiver: dict[Waiver | None, list[Change]] = defaultdict(list)
        given_up = []
        for change in changes:
            if change.reason in LOSSES and allowed(self.allow_loss, change.path):
                given_up.append(replace(change, reason=Reason.ALLOWED_LOSS))
            else:
                by_waiver[self.waiver_for(change.reason, change.path)].append(change)
        self.notices += notices_of(given_up, written, live=live)
        for waiver, own in by_waiver.items():
            if waiver:
                self.waived += map(waiver.applied_to, notices_of(own, written, live=live))
            else:
                into += notices_of(own, written, live=live)

    def count(self, name: str, effects: Iterable[Effect]) -> list[Finding]:
        """Counts what happens to one object, and returns what blocks it."""
        by_waiver: dict[Waiver, list[Effect]] = defaultdict(list)
        left: list[Effect] = []
        for effect in effects:
            waiver = self.waiver_for(effect.reason, effect.path)
            (by_waiver[waiver] if waiver else left).append(effect)
        for waiver, own in by_waiver.items():
            self.waived_harms[waiver].record(name, own)
        blocking = [effect for effect in left if effect.reason in BLOCKING]
        # The lesser effects of an object that the release blocks would only lengthen the report.
        self.harms.record(name, blocking if any(effect.new for effect in blocking) else left)
        return [*blocking]

    def waiver_for(self, reason: str, path: Path) -> Waiver | None:
        """Returns the first waiver that accepts a finding. All that do count as used."""
        matching = [waiver for waiver in self.waivers if waiver.accepts(self.name, reason, path)]
        self.used_waivers.update(matching)
        return next(iter(matching), None)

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


def paired(present: Crd | None, release: Crd, waivers: Sequence[Waiver] = ()) -> CheckedCrd:
    """Begins the check of a CRD, with the refusals that need no dry run."""
    checked = CheckedCrd(name=release.name, target=release.storage, change="added", waivers=waivers)
    checked.written = checked.release = release
    checked.notices += untrusted_webhook(release, present)
    if present is None:
        checked.problems += non_structural(release)
    else:
        upgrade = checked.arrives_as(release, present)
        checked.sources = upgrade.sources
        checked.problems += refusals(upgrade)
    return checked


def paths_of(notice: Notice) -> list[Path]:
    """Returns the paths that a notice is about. The root stands for a subject that is no path."""
    with contextlib.suppress(BadInput):
        return [*map(parse_path, notice.paths)] or [()]
    return [()]
