"""Carries out a whole upgrade: judge, prepare, apply and migrate.

It keeps no state. Each run judges the cluster afresh, and does what is left.
"""

from dataclasses import replace

from restow.check.checked_crd import CheckedCrd
from restow.check.live_check import check_release
from restow.check.request import Request
from restow.engine.failures import notice_of
from restow.engine.job import Job
from restow.kube.crds import find_crd, read_crd
from restow.kube.editing import take_back_pass
from restow.migrate.settle import await_discovery
from restow.migrate.steps import migrate_crd
from restow.model.crd import Crd
from restow.model.facts import Fact
from restow.model.outcome import Progress, Stage
from restow.model.reasons import Reason
from restow.model.scaffold import without_borrowed
from restow.upgrade.applying import ChangedMeanwhile, apply_crd, return_borrowed
from restow.upgrade.interim import while_migrating
from restow.upgrade.manifest import is_same, own_apply
from restow.upgrade.planning import CrdPlan, Order, plan_release
from restow.upgrade.preparing import prepare, rehearse_preparations, relabel
from restow.upgrade.result import Upgrade, Work

# These judge the way in which an installer would apply the release.
_OF_AN_INSTALLER = frozenset({"Installer", "Deletions"})
# One can uncover the next: a migration through a webhook, then a bridge, then what those could not relabel.
_MOST_PREPARATIONS = 3
_LASTING = {Reason.COLLECTOR_KEEPS_VERSION, Reason.NO_ROLLBACK}


async def upgrade(job: Job, request: Request, order: Order) -> Upgrade:
    run = Upgrade(order)
    if not order.dry_run:
        await _resume(job, request, run)
    await _judge(job, request, run)
    if _is_clear(request, run):
        await rehearse_preparations(job, run)
    if _is_clear(request, run) and not order.dry_run:
        run.began = True
        await _prepare(job, request, run)
        if _is_clear(request, run):
            await _apply_and_migrate(job, run)
    return run


def _is_clear(request: Request, run: Upgrade) -> bool:
    """Says whether the upgrade may go on. Under --strict, a warning or an unused waiver stops it too."""
    used = {waiver for plan in run.plans for waiver in plan.checked.used_waivers}
    warned = any(not plan.prevents(item, run.order) for plan in run.plans for item in plan.checked.warnings)
    return run.ok and not (request.strict and (warned or not used.issuperset(request.waivers)))


async def _resume(job: Job, request: Request, run: Upgrade) -> None:
    """Ends a migration that was cut short with fields borrowed, as the check would take them for lost."""

    async def end(job: Job, release: Crd, work: Work) -> None:
        if (crd := await find_crd(job.api, release.name)) is None:
            return
        await take_back_pass(job.api, crd)
        if without_borrowed(crd) is not crd:
            run.began = True
            if crd.storage == release.storage:
                work.add(await migrate_crd(job, crd.name))
            if work.ok:
                await return_borrowed(job.api, await read_crd(job.api, crd.name))

    await run.side_by_side(job, request.files.crds, end)


async def _judge(job: Job, request: Request, run: Upgrade, *, may_prepare: bool = True) -> None:
    """Checks the release against the cluster as it now is, and replaces the plans."""
    earlier = {plan.name: plan.checked for plan in run.plans}
    request = replace(request, may_touch=not run.order.dry_run)
    if run.order.applies:
        job = replace(job, skip_checks=job.skip_checks | _OF_AN_INSTALLER)
        request = replace(request, apply=own_apply)
    if earlier:  # the calls since then are restow's own, or an operator's that has seen the flag move
        job = replace(job, skip_checks=job.skip_checks | {"Traffic"})
    results = await check_release(job, request)
    for checked in results:
        if checked.name in earlier:
            _carry_over(earlier[checked.name], checked)
    run.plans = plan_release(results, run.order, may_prepare=may_prepare)


def _carry_over(earlier: CheckedCrd, later: CheckedCrd) -> None:
    """Keeps what only the check before the preparations could see."""
    known = {notice.reason for notice in later.notices}
    later.notices += (notice for notice in earlier.notices if notice.reason in _LASTING - known)
    for version, checks in later.users.items():
        traffic = {check.name: check for check in earlier.users.get(version, ()) if check.name == "Traffic"}
        checks[:] = (traffic.get(check.name, check) for check in checks)
    later.used_waivers |= earlier.used_waivers


async def _prepare(job: Job, request: Request, run: Upgrade) -> None:
    """Prepares and judges again, as preparing may take hours, until no plan asks for more."""
    await relabel(job, run, [plan for plan in run.plans if not plan.prepares])
    for rounds_left in reversed(range(_MOST_PREPARATIONS)):
        if not (_is_clear(request, run) and any(plan.prepares for plan in run.plans)):
            return
        expected = {plan.name: plan.once_prepared for plan in run.plans}
        await prepare(job, run)
        if not run.ok:
            return
        await _judge(job, request, run, may_prepare=rounds_left > 0)
        for plan in run.plans:
            overwrites = run.order.applies and plan.differs
            if overwrites and not is_same(expected[plan.name], plan.present, but_for_the_bundle=True):
                run.work[plan.name].problems.append(notice_of(ChangedMeanwhile(), plan.name))


async def _apply_and_migrate(job: Job, run: Upgrade) -> None:
    """If the cluster refuses a CRD, no more are applied, and those before it are still migrated."""
    to_apply = [plan for plan in run.plans if plan.differs and run.order.applies]
    # The CRDs that have the release's versions, as restow last saw them.
    ready = {
        plan.name: change.present
        for plan in run.plans
        if (change := plan.checked.upgrade) and not change.changes and plan not in to_apply
    }

    async def apply(job: Job, plan: CrdPlan, work: Work) -> None:
        ready[plan.name] = await apply_crd(job.api, while_migrating(plan.release, plan.present), plan.present)
        work.applied = True

    async def migrate(job: Job, plan: CrdPlan, work: Work) -> None:
        left = ready[plan.name]
        if left.storage in left.served or left.stale:  # nothing can be written to an unserved version
            work.add(await migrate_crd(job, plan.name))
        if not work.ok:
            return
        crd = await read_crd(job.api, plan.name)
        if work.applied and left.served != plan.release.served:
            crd = await apply_crd(job.api, plan.release, left)
        elif crd.revision.fingerprint != left.revision.fingerprint:
            raise ChangedMeanwhile
        crd = await return_borrowed(job.api, crd)
        if work.applied:
            await await_discovery(job, crd, crd.storage)
        work.finished = True

    if to_apply:
        await job.report(Progress(Stage.REWRITING, Fact("upgrade.applying", count=len(to_apply))))
    await run.in_turn(job, to_apply, apply)
    await run.side_by_side(job, [plan for plan in run.plans if plan.name in ready], migrate)
    run.finished = run.ok
