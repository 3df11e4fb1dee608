"""Decides what each CRD of a judged release needs, and in which order."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from restow.check.checked_crd import CheckedCrd
from restow.check.crd_change import CrdChange
from restow.check.installer_apply import applier
from restow.model.checks import Check, Result
from restow.model.crd import Crd
from restow.model.facts import Again, Fact, Notice
from restow.model.installers import Installer, Tool, managed_by
from restow.model.prunes import distrusted
from restow.model.reasons import Reason
from restow.model.scaffold import without_borrowed
from restow.model.versions import is_earlier, precedes
from restow.upgrade import interim
from restow.upgrade.manifest import adopted, has_marks, is_same

_MENDABLE = ("OwnerReferences", "HelmReleases")
_WEBHOOK_LEFT_OVER = "check_apply.webhook-part-stays"


@dataclass(frozen=True, kw_only=True)
class Order:
    """This is what the user has asked for, beside the release."""

    applies: bool = True  # or else an installer applies the CRDs
    dry_run: bool = False
    downgrade: bool = False
    overrules_installer: bool = False  # the check ManagedElsewhere is skipped


@dataclass(frozen=True, kw_only=True)
class Mending:
    """This repairs what names a version that goes. CRDs with an equal one share a search of the cluster."""

    also_old: tuple[str, ...]
    helm: bool


class _Hold(NamedTuple):
    """A check holds a version back, and a repair would clear it."""

    problem: Notice
    version: str
    check: str


class Action(enum.StrEnum):
    """These are the steps of an upgrade, in their order."""

    MIGRATE_FIRST = "migrate-first"
    BRIDGE = "bridge"
    MOVE = "move"
    MEND = "mend"
    HAND_OVER_WEBHOOK = "hand-over-webhook"
    APPLY = "apply"
    AWAIT_INSTALLER = "await-installer"
    MIGRATE = "migrate"


@dataclass(frozen=True, kw_only=True)
class CrdPlan:
    checked: CheckedCrd  # without the problems that the plan clears
    differs: bool = False  # the cluster does not have the release's CRD yet
    migrates_first_to: str = ""  # a version that the cluster has
    needs_bridge: bool = False
    bridge: Crd | None = None  # it waits for the next plan while a webhook has work to do
    moves: bool = False  # by rules, and then the bridge is their scaffold
    mending: Mending | None = None
    hands_over_webhook: bool = False

    @property
    def name(self) -> str:
        return self.checked.name

    @property
    def present(self) -> Crd | None:
        return self.checked.upgrade.present if self.checked.upgrade else None

    @property
    def release(self) -> Crd:
        """Returns what restow applies: the files' CRD, less keywords that only an apply is refused for."""
        written = self.checked.written
        assert written
        as_stored = (self.checked.rehearsed or written).versions
        return written.with_spec(versions=[as_stored[name] for name in written.versions])

    @property
    def prepares(self) -> bool:
        return bool(self.migrates_first_to or self.bridge or self.mending or self.hands_over_webhook)

    @property
    def prepared_storage(self) -> str:
        """Returns the storage version once the CRD is prepared."""
        now = self.present.storage if self.present else ""
        return self.checked.target if self.needs_bridge else self.migrates_first_to or now

    @property
    def moves_flag(self) -> bool:
        return self.present is not None and self.present.storage != self.prepared_storage

    @property
    def once_prepared(self) -> Crd | None:
        """Returns the cluster's CRD after this plan's preparations, unless somebody else changes it."""
        if self.bridge and self.moves:
            return interim.left_by_a_move(self.bridge, self.release)
        if self.bridge:
            return without_borrowed(self.bridge).with_storage(self.checked.target)
        present = self.present
        return present and present.with_storage(self.migrates_first_to or present.storage)

    @property
    def unconverted(self) -> set[str]:
        """Returns the versions that the cluster's webhook converts to, and nothing will after the release."""
        change = self.checked.upgrade
        if not (change and change.present.webhook):
            return set()
        return {*(change.present.versions if change.drops_webhook else change.removed)}

    def prevents(self, warning: Notice, order: Order) -> bool:
        """Says whether the fields that the old versions borrow keep a warning from coming true."""
        borrows = self.needs_bridge or (order.applies and self.differs and self.migrates_after)
        return borrows and warning.reason == Reason.OWNERSHIP_LOST

    @property
    def migrates_after(self) -> bool:
        if self.migrates_first_to or self.needs_bridge:
            return self.prepared_storage != self.checked.target
        return bool(self.checked.sources)


def plan_release(results: Sequence[CheckedCrd], order: Order, *, may_prepare: bool = True) -> list[CrdPlan]:
    # An installer that has any CRD of the release has them all, also those that it has yet to create.
    installers = (managed_by(checked.upgrade.present) for checked in results if checked.upgrade)
    installer = None if order.overrules_installer else next(filter(None, installers), None)
    plans = []
    for checked in results:
        plan = CrdPlan(checked=checked, differs=_differs(checked, by_restow=order.applies and not installer))
        if checked.upgrade and may_prepare:
            plan = _with_preparations(plan, checked.upgrade)
        problems = [*_objections(plan, order, installer), *plan.checked.problems]
        plans.append(replace(plan, checked=replace(plan.checked, problems=problems)))
    return plans


def _differs(checked: CheckedCrd, *, by_restow: bool) -> bool:
    change, release = checked.upgrade, checked.written
    if change is None or release is None:
        return release is not None
    if change.changes or not has_marks(change.present, release):
        return True
    # An apply also removes the marks that the last one set. An installer's own are its business.
    rehearsed = checked.rehearsed or change.present
    return by_restow and not is_same(change.present, rehearsed, but_for_the_bundle=True)


def _with_preparations(plan: CrdPlan, change: CrdChange) -> CrdPlan:
    """Adds what restow can do before the apply, and takes out the problems that this clears."""
    checked, present = plan.checked, change.present
    holds = _mendable_holds(checked)
    plan = _with_migration(plan, change, held={hold.version for hold in holds})
    holds = [hold for hold in holds if hold.version != plan.prepared_storage]
    plan = _with_mending(plan, change, holds)
    mended = [hold.problem for hold in holds]

    left_over = [problem for problem in checked.problems if problem.fact.kind == _WEBHOOK_LEFT_OVER]
    if left_over and applier(present) and adopted(present, plan.release, with_kubectl=False):
        plan = replace(plan, hands_over_webhook=True)
        mended += left_over

    cleared = {Reason.STALE_MANAGED_FIELDS}
    if plan.migrates_first_to or plan.needs_bridge:
        cleared |= {Reason.FOREIGN_PRUNE, Reason.STILL_STORED}
        if plan.prepared_storage in change.release.versions:
            cleared |= {Reason.STORED_VERSION_REMOVED, Reason.NO_SHARED_VERSION}
    if checked.moves and checked.moves.stands_in:
        cleared.add(Reason.UNPROVEN)  # the next check, which the dead webhook no longer blinds, tries again
    problems = [item for item in checked.problems if item.reason not in cleared and item not in mended]
    notices = [item for item in checked.notices if item.reason not in cleared]
    return replace(plan, checked=replace(checked, problems=problems, notices=notices))


def _mendable_holds(checked: CheckedCrd) -> list[_Hold]:
    holds = []
    for problem in checked.problems:
        check = problem.fact.particulars.get("check")
        if not isinstance(check, Check):
            continue
        if check.name in _MENDABLE and check.result is Result.FAILED and check.remedies:
            holds.append(_Hold(problem, problem.fact.particulars["version"], check.name))
    return holds


def _with_migration(plan: CrdPlan, change: CrdChange, *, held: set[str]) -> CrdPlan:
    """Decides where the objects must go before the apply, if anywhere. `held` versions await a repair."""
    present, release, stopped_by = change.present, change.release, plan.checked.stopped_by
    if scaffold := interim.scaffold_for(plan.checked.moves, present, plan.release):
        return replace(plan, moves=True, needs_bridge=True, bridge=scaffold)
    # A repair points everything to the storage version, so the flag must move off that one first.
    must_leave = stopped_by(Reason.NO_SHARED_VERSION) or present.storage in held
    doubted = (
        distrusted(present).stored != present.stored
        or stopped_by(Reason.FOREIGN_PRUNE)
        or stopped_by(Reason.STILL_STORED)
    )
    if must_leave and release.storage not in present.versions and not release.webhook:
        plan = replace(plan, needs_bridge=True, bridge=interim.bridge(present, plan.release))
        destinations = [(present.storage, bool(present.webhook and (present.stale or doubted)))]
    else:
        destinations = [
            (release.storage, must_leave),
            (change.converted_to, stopped_by(Reason.STILL_STORED)),
            (change.bridge or "", stopped_by(Reason.STORED_VERSION_REMOVED)),
            (present.storage, doubted),
        ]
    first = next((version for version, needed in destinations if needed and version in present.served), "")
    return replace(plan, migrates_first_to=first)


def _with_mending(plan: CrdPlan, change: CrdChange, holds: list[_Hold]) -> CrdPlan:
    present, storage = change.present, plan.prepared_storage
    old = {hold.version for hold in holds}
    if plan.checked.stopped_by(Reason.STALE_MANAGED_FIELDS):
        old.update(change.removed)
    # A bridge takes the webhook away, so it waits for whatever needs the versions that this converts.
    needs_webhook = present.webhook and (plan.migrates_first_to or old - {present.storage})
    if plan.bridge and not plan.moves and needs_webhook:
        plan, storage = replace(plan, bridge=None), present.storage
    if not old - {storage}:
        return plan
    later = (name for name in old - {storage} if name in present.served and not precedes(name, storage))
    helm = any(hold.check == "HelmReleases" for hold in holds)
    return replace(plan, mending=Mending(also_old=tuple(sorted(later)), helm=helm))


def _objections(plan: CrdPlan, order: Order, installer: Installer | None) -> list[Notice]:
    """Returns what keeps restow from carrying out a plan, however safe the release is."""
    present, target, found = plan.present, plan.checked.target, []
    if present and present.deleting:
        found.append(Notice(Reason.TERMINATING, Fact("upgrade.terminating")))
    if present and is_earlier(target, present.storage) and not order.downgrade:
        fact = Fact("upgrade.downgrade", present=present.storage, release=target)
        found.append(Notice(Reason.DOWNGRADE, fact, remedies=(Again(adding=("--downgrade",)),)))
    if (pending := plan.checked.moves) and pending.objects and not plan.moves:
        found.append(Notice(Reason.MOVE_UNFINISHED, pending.unending()))
    # Helm acts only when it is told to, and the others at any time.
    reverted = installer and installer.tool is not Tool.HELM and (plan.moves or plan.moves_flag)
    if installer and order.applies and plan.differs:
        fact = Fact("upgrade.installer-applies", installer=installer)
        found.append(Notice(Reason.MANAGED_ELSEWHERE, fact, remedies=(Again(adding=("--no-apply",)),)))
    elif reverted:
        fact = Fact("upgrade.installer-reverts", installer=installer, version=plan.prepared_storage)
        overruling = Again(adding=("--skip-check", "ManagedElsewhere"))
        found.append(Notice(Reason.MANAGED_ELSEWHERE, fact, remedies=(overruling,)))
    return found


def steps_of(plans: Sequence[CrdPlan], order: Order) -> dict[Action, list[CrdPlan]]:
    """Returns the steps that any CRD needs, in their order, each with those CRDs."""
    steps = {
        Action.MIGRATE_FIRST: [plan for plan in plans if plan.migrates_first_to],
        Action.BRIDGE: [plan for plan in plans if plan.needs_bridge and not plan.moves],
        Action.MOVE: [plan for plan in plans if plan.moves],
        Action.MEND: [plan for plan in plans if plan.mending],
        Action.HAND_OVER_WEBHOOK: [plan for plan in plans if plan.hands_over_webhook],
        Action.APPLY if order.applies else Action.AWAIT_INSTALLER: [plan for plan in plans if plan.differs],
        Action.MIGRATE: [plan for plan in plans if plan.migrates_after],
    }
    return {action: needing for action, needing in steps.items() if needing}
