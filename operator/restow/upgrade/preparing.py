"""Makes a cluster ready for a release that it could not take as it is."""

from collections import defaultdict
from dataclasses import replace

from restow.engine.job import Job
from restow.kube.crds import read_crd
from restow.kube.editing import edit_crd, owners_patch, swap_crd
from restow.migrate import steps
from restow.migrate.by_rules.moving import move_objects
from restow.migrate.settle import await_discovery
from restow.model import guard
from restow.model.resources import CRDS
from restow.repair.repairing import repair_crds
from restow.repair.result import Wishes
from restow.upgrade.applying import ChangedMeanwhile, return_borrowed
from restow.upgrade.interim import left_by_a_move
from restow.upgrade.manifest import adopted, is_same
from restow.upgrade.planning import CrdPlan, Mending
from restow.upgrade.result import Migration, Upgrade, Work


async def rehearse_preparations(job: Job, run: Upgrade) -> None:
    """Finds what would stop `prepare`, and writes nothing."""
    await run.side_by_side(_past_the_installer(job), _migrating(run), _rehearse_migration)
    # Until its flag has moved, a repair cannot count the version that a CRD stores as old.
    await _mend(job, run, [plan for plan in run.plans if not plan.moves_flag], dry_run=True)


async def prepare(job: Job, run: Upgrade) -> None:
    await run.side_by_side(_past_the_installer(job), _migrating(run), _migrate)
    await relabel(job, run, [plan for plan in run.plans if plan.prepares and not plan.bridge])
    await _mend(job, run, run.plans, dry_run=False)
    await run.in_turn(job, [plan for plan in run.plans if plan.hands_over_webhook], _hand_over_webhook)


def _migrating(run: Upgrade) -> list[CrdPlan]:
    return [plan for plan in run.plans if plan.migrates_first_to or plan.bridge]


def _past_the_installer(job: Job) -> Job:
    """The plan has already weighed whether an installer would move the flag back."""
    return replace(job, skip_checks=job.skip_checks | {"ManagedElsewhere"})


async def _rehearse_migration(job: Job, plan: CrdPlan, work: Work) -> None:
    if plan.bridge:  # the check has tried the objects on its version, so only the CRD is left to try
        # The guard knows nothing of the rules, so their scaffold is given a pass.
        metadata = (guard.judged(plan.bridge.raw, plan.bridge) if plan.moves else plan.bridge.raw)["metadata"]
        values = {"/spec": plan.bridge.spec, "/metadata/annotations": metadata.get("annotations", {})}
        patch = [{"op": "add", "path": path, "value": value} for path, value in values.items()]
        await job.api.patch(CRDS.path(name=plan.name), patch, dry_run=True)
    elif plan.present and plan.present.storage != plan.migrates_first_to:
        work.add(await steps.clear_to_move_flag(job, plan.present, plan.migrates_first_to), rehearsed=True)
    else:
        work.add(await steps.check_crd(job, plan.name, plan.migrates_first_to), rehearsed=True)


async def _migrate(job: Job, plan: CrdPlan, work: Work) -> None:
    target = plan.migrates_first_to or plan.prepared_storage
    crd = await read_crd(job.api, plan.name)
    if not is_same(crd, plan.present, but_for_the_bundle=True):
        raise ChangedMeanwhile
    if plan.bridge and plan.moves:
        take_down = left_by_a_move(plan.bridge, plan.release) is not plan.bridge
        work.jobs.append(Migration(await move_objects(job, crd, plan.release, take_down=take_down)))
        return
    if plan.bridge:
        await await_discovery(job, await edit_crd(job.api, crd, plan.bridge), target)
    work.add(await steps.migrate_crd(job, plan.name, target, vouch=True))
    if plan.bridge and work.ok:
        await return_borrowed(job.api, await read_crd(job.api, plan.name))


async def relabel(job: Job, run: Upgrade, plans: list[CrdPlan]) -> None:
    """Moves the managedFields entries that a migration leaves behind, as a webhook renames their fields."""

    async def move(job: Job, plan: CrdPlan, work: Work) -> None:
        crd = await read_crd(job.api, plan.name)
        if not crd.stale and (versions := plan.unconverted - {crd.storage}):
            work.add(await steps.relabel(job, crd, leaving=versions))

    if run.ok:
        await run.side_by_side(job, [plan for plan in plans if plan.unconverted], move)


async def _mend(job: Job, run: Upgrade, plans: list[CrdPlan], *, dry_run: bool) -> None:
    alike: defaultdict[Mending, list[str]] = defaultdict(list)
    for plan in plans:
        if plan.mending:
            alike[plan.mending].append(plan.name)
    for mending, names in alike.items():
        if not run.ok:
            return
        wishes = Wishes(also_old=mending.also_old, helm=mending.helm, dry_run=dry_run)
        for repair in await repair_crds(job, names, wishes):
            if not repair.ok or repair.verdict == "repaired":
                run.work[repair.outcome.name].jobs.append(repair)


async def _hand_over_webhook(job: Job, plan: CrdPlan, _: Work) -> None:
    """Makes the installer the owner of the whole webhook, so that its apply can remove it."""
    await swap_crd(
        job.api, plan.name, lambda crd: owners_patch(adopted(crd, plan.release, with_kubectl=False))
    )
