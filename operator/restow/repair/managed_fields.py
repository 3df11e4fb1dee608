"""Relabels the managedFields entries that name an old version, and so can make server-side apply fail."""

import dataclasses
from collections.abc import Callable

from restow.engine.job import Job
from restow.engine.refusals import refusal
from restow.engine.views import Views
from restow.kube import errors
from restow.kube.client import Api
from restow.migrate import steps
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice, restow
from restow.model.findings import Cause, Finding
from restow.model.ownership import entries_of, relabel
from restow.model.prunes import distrusted
from restow.model.reasons import Reason
from restow.model.schema.tree import with_defaults
from restow.model.values import Json
from restow.repair.owners import objection_to
from restow.repair.result import CrdRepair
from restow.retire.checks.writers import labelled


async def mend_labels(job: Job, crd: Crd, is_old: Callable[[str], bool], result: CrdRepair) -> None:
    def is_stale(version: str) -> bool:
        return is_old(version) and version not in crd.stale

    if crd.stale:
        fact, migrate = Fact("repair.migration-pending"), restow("migrate", crd.name)
        result.outcome.notices.append(Notice(Reason.STILL_STORED, fact, remedies=(migrate,)))
    damage, versions = result.begin("ManagedFields"), set()
    async for _, entries in labelled(job.api, crd, is_stale):
        damage.add(*(f"{entry.get('manager', 'unknown')} ({version})" for version, entry in entries))
        versions |= {version for version, _ in entries}
    if result.dry_run or not damage.found:
        return
    # Such a label is also what a prune by hand leaves, so an object may still be stored in that version.
    suspected = crd.as_if_storing(sorted(versions & {*crd.served, *distrusted(crd).stored}))
    outcome = await steps.relabel(job if crd.stale else dataclasses.replace(job, settle=0), suspected)
    try:
        left, explained = 0, not outcome.ok
        async for name, entries in labelled(job.api, crd, is_stale):
            left += 1
            namespace, _, name = name.rpartition("/")
            views = Views(job.api, crd.resource(crd.storage), namespace, name)
            if not explained and (obstacle := await _obstacle(job.api, crd, views, entries)):
                outcome.tally.record(namespace, name, [obstacle])
        damage.mended = max(0, damage.found - left)
    finally:
        result.take(outcome)


async def _obstacle(api: Api, crd: Crd, views: Views, old: list[tuple[str, Json]]) -> Finding | None:
    """Says why an object has kept its labels, unless that was to keep a field's owner."""
    try:
        obj = await views.through(crd.storage)
        moving = [index for index, entry in enumerate(entries_of(obj)) if entry in (item for _, item in old)]
        labels = {"managedFields": relabel(entries_of(obj), moving, crd.api_version(crd.storage))}
        reply = await api.patch(views.path(crd.storage), {"metadata": labels}, dry_run=True)
    except errors.NotFound:
        return None
    except (errors.Refused, errors.ConversionFailed) as error:
        return refusal(error, views)
    schema, gone = crd.schema(crd.storage), any(version not in crd.served for version, _ in old)
    objection = objection_to(with_defaults(obj, schema), with_defaults(reply, schema))
    return objection or (Finding(Reason.REJECTED, cause=Cause.OWNERS_KEPT) if gone else None)
