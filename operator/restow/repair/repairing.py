"""This is `restow repair`, from top to bottom.

It mends owner references, stranded objects, managedFields and Helm's records, in that order. Each part goes
on although another is blocked, and the CRDs share each search of the cluster.
"""

import contextlib
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import replace

from restow.engine.job import Job, each
from restow.kube.crds import read_crd
from restow.kube.discovery import collectable_resources, full_name
from restow.kube.editing import hand_back
from restow.migrate import steps
from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact, Notice, restow
from restow.model.outcome import Outcome
from restow.model.ownership import manager_of
from restow.model.prunes import distrusted
from restow.model.reasons import Reason
from restow.repair.deletion import let_deletion_go_on
from restow.repair.helm_records import mend_releases
from restow.repair.owners import mend_references, note_unread
from restow.repair.result import CrdRepair, Part, Wishes
from restow.repair.stranded import find_stranded, move_stranded, withdraw_versions
from restow.retire.checks.writers import labelled

_Step = Callable[[Job, CrdRepair], Awaitable[None]]


async def repair_crds(job: Job, names: Sequence[str], wishes: Wishes) -> list[CrdRepair]:
    """Repairs the CRDs, and returns what was done to each, also in a run that was stopped."""
    results = [CrdRepair(Outcome(name=name), wishes) for name in names]
    read = await _each(job, results, _read)
    _require_fitting(wishes, [repair.crd for repair in read])
    await _each(job, [repair for repair in read if repair.crd.deleting], let_deletion_go_on)
    repairs = [repair for repair in read if not repair.crd.deleting]
    if not repairs:
        return results

    examined = await _each(job, repairs, find_stranded)
    unlistable = {repair.crd.name for repair in read if repair not in examined or repair.stranded}
    # References come before a version is put back and taken away again. The garbage collector remembers
    # that version for a while, takes its 404 for the owner's, and deletes the child.
    with _recording_for_all(job, repairs):
        resources, silent = await collectable_resources(job.api)
        resources = [resource for resource in resources if full_name(resource) not in unlistable]
        await mend_references(job, repairs, resources)
        note_unread(repairs, silent)

    listable = await _each(job, examined, move_stranded)
    if wishes.dry_run:
        listable = [repair for repair in listable if not repair.stranded]
    else:
        with _recording_for_all(job, repairs):  # the objects that were stranded may be children too
            freed = [repair.crd for repair in listable if repair.stranded]
            await mend_references(job, repairs, [crd.resource(crd.storage) for crd in freed])
        note_unread(repairs, [repair.crd.name for repair in repairs if repair not in listable])
        listable = await _each(job, listable, withdraw_versions)

    await _each(job, listable, _mend_labels)
    if wishes.helm:
        with _recording_for_all(job, repairs):
            await mend_releases(job.api, repairs)
    return results


async def _each(job: Job, repairs: list[CrdRepair], step: _Step) -> list[CrdRepair]:
    """Takes one step for several CRDs side by side, and returns those that got through it."""
    by_name = {repair.outcome.name: repair for repair in repairs}

    async def recorded(job: Job, name: str) -> CrdRepair | None:
        with job.recording(by_name[name].outcome):
            await step(job, by_name[name])
            return by_name[name]
        return None

    return [repair for repair in await each(job, list(by_name), recorded) if repair]


@contextlib.contextmanager
def _recording_for_all(job: Job, repairs: list[CrdRepair]) -> Iterator[None]:
    """Makes whatever stops a search a problem of each CRD that it was for."""
    search = Outcome(name=repairs[0].crd.name)
    with job.recording(search):
        yield
    for repair in repairs:
        repair.outcome.problems += search.problems


async def _read(job: Job, repair: CrdRepair) -> None:
    wishes = repair.wishes
    repair.crd = crd = await (read_crd if wishes.dry_run else hand_back)(job.api, repair.outcome.name)
    repair.outcome.target = crd.storage
    if not crd.deleting:
        crd.require_served_storage(crd.storage)
    given = next((item for item in wishes.earlier if item.name == crd.name), None)
    if given and (given.versions.keys() - crd.versions.keys() or not wishes.maybe_not_earlier):
        repair.earlier = given


def _require_fitting(wishes: Wishes, crds: list[Crd]) -> None:
    """Refuses files and versions that are about none of the CRDs."""
    names = [crd.name for crd in crds]
    if crds and wishes.earlier and not any(crd.name in names for crd in wishes.earlier):
        raise BadInput(Fact("repair.not-in-files", crds=names))
    others = {version for crd in crds for version in crd.versions if version != crd.storage}
    if crds and not others.issuperset(wishes.also_old):
        raise BadInput(Fact("repair.not-an-old-version", versions=sorted(others)))


async def _mend_labels(job: Job, repair: CrdRepair) -> None:
    """Relabels the managedFields entries that name an old version, as they can make an apply fail."""
    crd, damage, versions = repair.crd, repair.part(Part.LABELS), set[str]()

    def is_stale(version: str) -> bool:
        return repair.is_old(version) and version not in crd.stale

    if crd.stale:
        fact, migrate = Fact("repair.migration-pending"), restow("migrate", crd.name)
        repair.outcome.notices.append(Notice(Reason.STILL_STORED, fact, remedies=(migrate,)))
    async for _, entries in labelled(job.api, crd, is_stale):
        damage.add(*(f"{manager_of(entry)} ({version})" for version, entry in entries))
        versions.update(version for version, _ in entries)
    if repair.wishes.dry_run or not damage.found:
        return
    # Such a label is also what a prune by hand leaves, so an object may still be stored in that version.
    suspected = crd.as_if_storing(sorted(versions & {*crd.served, *distrusted(crd).stored}))
    repair.take(await steps.relabel(job if crd.stale else replace(job, settle=0), suspected))
    left = [name async for name, _ in labelled(job.api, crd, is_stale)]
    damage.mended = max(0, damage.found - len(left))
