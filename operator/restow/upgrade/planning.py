"""Decides what each CRD of a judged release needs, and in which order."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, replace

from restow.check.checked_crd import CheckedCrd
from restow.check.crd_change import CrdChange
from restow.check.installer_apply import applier, with_spec
from restow.model.checks import Check, Result
from restow.model.crd import Crd
from restow.model.facts import Again, Fact, Notice
from restow.model.installers import Installer, Tool, managed_by
from restow.model.prunes import distrusted
from restow.model.reasons import Reason
from restow.model.versions import is_earlier, precedes
from restow.upgrade import interim
from restow.upgrade.by_rules import left_by_a_move, scaffold_for
from restow.upgrade.manifest import adopted, has_marks, is_same

_MENDABLE = ("OwnerReferences", "HelmReleases")
_WEBHOOK_LEFT_OVER = "check_apply.webhook-part-stays"


@dataclass(frozen=True, kw_only=True)
class Order:
    """What the user has asked for, beside the release."""

    applies: bool = True  # or else an installer applies the CRDs
    dry_run: bool = False
    downgrade: bool = False
    overrules_installer: bool = False  # the check ManagedElsewhere is skipped


@dataclass(frozen=True, kw_only=True)
class Mending:
    """A repair of what names a version that goes. CRDs with an equal one share the search of the cluster."""

    also_old: tuple[str, ...]
    helm: bool


class Action(enum.StrEnum):
    """The steps of an upgrade, in their order."""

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
        """What restow applies: the files' CRD, less the keywords that only an apply would be refused for."""
        written = self.checked.written
        assert written
        as_stored = (self.checked.rehearsed or written).versions
        return with_spec(written, versions=[as_stored[name] for name in written.versions])

    @property
    def prepares(self) -> bool:
        return bool(self.migrates_first_to or self.bridge or self.mending or self.hands_over_webhook)

    @property
    def prepared_storage(self) -> str:
        """The storage version once the CRD is prepared."""
        now = self.present.storage if self.present else ""
        return self.checked.target if self.needs_bridge else self.migrates_first_to or now

    @property
    def once_prepared(self) -> Crd | None:
        """The cluster's CRD after this plan's preparations, unless somebody else changes it."""
        if self.bridge and self.moves:
            return left_by_a_move(self.bridge, self.release)
        if self.bridge:
            return interim.with_flag_on(interim.without_borrowed(self.bridge), self.checked.target)
        return self.present and interim.with_flag_on(
            self.present, self.migrates_first_to or self.present.storage
        )

    @property
    def unconverted(self) -> set[str]:
        """The versions that the cluster's webhook converts to, and that nothing will after the release."""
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
            plan = _with_preparations(plan, checked.upgrade, order)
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
    rehearsed = checked.rehearsed
    return (
        by_restow
        and rehearsed is not None
        and not is_same(change.present, rehearsed, but_for_the_bundle=True)
    )


def _with_preparations(plan: CrdPlan, change: CrdChange, order: Order) -> CrdPlan:
    """Takes the problems that restow can clear by itself out of the plan's CRD, and adds what clears them."""
    checked, present, release = plan.checked, change.present, change.release
    references = {problem: hold for problem in checked.problems if (hold := _mendable_hold(problem))}
    # A repair points everything to the storage version, so the flag must move off that one first.
    must_leave = checked.stopped_by(Reason.NO_SHARED_VERSION) or any(
        version == present.storage for version, _ in references.values()
    )
    scaffold = scaffold_for(checked.moves, present, plan.release)
    moves = scaffold is not None
    needs_bridge = moves or (must_leave and release.storage not in present.versions and not release.webhook)
    first = (
        "" if moves else _first_destination(checked, change, must_leave=must_leave, needs_bridge=needs_bridge)
    )
    plan = replace(plan, migrates_first_to=first, needs_bridge=needs_bridge, moves=moves)

    references = {problem: hold for problem, hold in references.items() if hold[0] != plan.prepared_storage}
    old = {version for version, _ in references.values()}
    old |= set(change.removed if checked.stopped_by(Reason.STALE_MANAGED_FIELDS) else ())
    # A bridge takes the webhook away, and with it the versions that it converts.
    waits = needs_bridge and not moves and present.webhook and (first or old - {present.storage})
    storage = present.storage if waits else plan.prepared_storage
    old -= {storage}
    mending = Mending(
        also_old=tuple(sorted(name for name in old & {*present.served} if not precedes(name, storage))),
        helm=any(check.name == "HelmReleases" for _, check in references.values()),
    )

    left_over = [problem for problem in checked.problems if problem.fact.kind == _WEBHOOK_LEFT_OVER]
    hands_over = bool(left_over and applier(present) and adopted(present, plan.release, with_kubectl=False))
    cleared = {Reason.STALE_MANAGED_FIELDS}
    if first or needs_bridge:
        cleared |= {Reason.FOREIGN_PRUNE, Reason.STILL_STORED}
        if plan.prepared_storage in release.versions:
            cleared |= {Reason.STORED_VERSION_REMOVED, Reason.NO_SHARED_VERSION}
    if checked.moves and checked.moves.stands_in:
        cleared.add(Reason.UNPROVEN)  # the next check, which the dead webhook no longer blinds, tries again
    mended = [*references, *(left_over if hands_over else ())]
    checked = replace(
        checked,
        problems=[item for item in checked.problems if item.reason not in cleared and item not in mended],
        notices=[item for item in checked.notices if item.reason not in cleared],
    )
    return replace(
        plan,
        checked=checked,
        bridge=scaffold or (interim.bridge(present, plan.release) if needs_bridge and not waits else None),
        mending=mending if old else None,
        hands_over_webhook=hands_over,
    )


def _first_destination(
    checked: CheckedCrd, change: CrdChange, *, must_leave: bool, needs_bridge: bool
) -> str:
    """Returns the version of the cluster's CRD that the objects must be in before anything else, if any."""
    present = change.present
    doubted = distrusted(present).stored != present.stored or any(
        map(checked.stopped_by, (Reason.FOREIGN_PRUNE, Reason.STILL_STORED))
    )
    if needs_bridge:
        wanted = [present.storage] if present.webhook and (present.stale or doubted) else []
    else:
        wanted = [
            *[change.release.storage] * must_leave,
            *[change.converted_to] * checked.stopped_by(Reason.STILL_STORED),
            *[change.bridge or ""] * checked.stopped_by(Reason.STORED_VERSION_REMOVED),
            *[present.storage] * doubted,
        ]
    return next((version for version in wanted if version in present.served), "")


def _mendable_hold(problem: Notice) -> tuple[str, Check] | None:
    """Returns the version and the check behind a problem, if a repair would clear it."""
    check = problem.fact.particulars.get("check")
    if (
        isinstance(check, Check)
        and check.name in _MENDABLE
        and check.result is Result.FAILED
        and check.remedies
    ):
        return problem.fact.particulars["version"], check
    return None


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
    moves_flag = plan.moves or (present and plan.prepared_storage != present.storage)
    if installer and order.applies and plan.differs:
        fact = Fact("upgrade.installer-applies", installer=installer)
        found.append(Notice(Reason.MANAGED_ELSEWHERE, fact, remedies=(Again(adding=("--no-apply",)),)))
    elif installer and moves_flag and installer.tool is not Tool.HELM:  # Helm acts only when it is told to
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
