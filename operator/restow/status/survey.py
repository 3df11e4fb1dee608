"""`restow status`: where a cluster's CRDs stand, and what is wrong with them.

For each CRD: read what its definition and its Migrations say, try its webhook, and then read its objects.
"""

import asyncio
import dataclasses

from restow.engine.job import Job
from restow.engine.pacing import Pace
from restow.kube import errors
from restow.kube.client import METADATA_LIST, Api
from restow.kube.crds import Selection, all_crds, find_crd
from restow.kube.guard_probe import guard_answers
from restow.kube.paging import objects
from restow.kube.tasks import task_group
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice, Problem, restow
from restow.model.migration.resource import Migration
from restow.model.outcome import Outcome
from restow.model.reasons import Reason
from restow.model.resources import MIGRATIONS
from restow.retire.old_versions import restored_versions
from restow.status.crd_status import CrdStatus, readable_versions, status_of
from restow.status.locating import Replies, list_page
from restow.status.object_health import ObjectHealth
from restow.status.operator_presence import operator_runs
from restow.status.webhook_health import WebhookExam

_AT_ONCE = 8
_PATIENCE_SECONDS = 5


async def survey(job: Job, chosen: Selection) -> tuple[list[CrdStatus], list[Notice]]:
    """Examines the chosen CRDs, or else all. Also returns the warnings that are about no single one."""
    api = job.api
    migrations, notices = await _migrations(api)
    if await guard_answers(api) is False:
        fact = Fact("status.guard-not-answering")
        notices.append(Notice(Reason.GUARD_NOT_ANSWERING, fact, remedies=(restow("guard-setup"),)))
    operated = not any(item.live for item in migrations) or await operator_runs(api) is not False
    if chosen.names or chosen.in_files:
        found = [await find_crd(api, name) for name in await chosen.resolve(api, bool)]
        crds = [crd for crd in found if crd]
    else:
        crds = [crd async for crd in all_crds(api)]
    statuses = [status_of(crd, migrations, operated=operated) for crd in crds]
    job, room = (
        dataclasses.replace(job, patience=_PATIENCE_SECONDS, pace=Pace.FULL),
        asyncio.Semaphore(_AT_ONCE),
    )

    async def examine(status: CrdStatus) -> None:
        with job.recording(Outcome(name=status.crd.name, problems=status.problems)):
            async with room:
                await _examine(job.about(status.crd.name), status)

    async with task_group() as group:
        for status in statuses:
            group.create_task(examine(status))
    return statuses, notices


async def _migrations(api: Api) -> tuple[list[Migration], list[Notice]]:
    try:
        return [Migration(raw) async for raw in objects(api, MIGRATIONS)], []
    except (errors.NotServed, errors.NotFound):
        return [], []
    except errors.MissingPermission as error:
        return [], [Notice(Reason.MISSING_PERMISSION, Fact("status.migrations-unread", cause=error.fact))]


async def _examine(job: Job, status: CrdStatus) -> None:
    crd = status.crd
    exam = WebhookExam(job.api, status, crd.webhook) if crd.webhook else None
    try:
        if readable_versions(crd) and crd.has_condition("Established"):
            await _read_objects(job, status, exam)
    except errors.Stranded:
        fact = Fact("status.stranded-deletion" if crd.deleting else "status.stranded")
        status.problems.append(Notice(Reason.STRANDED_OBJECTS, fact, remedies=(restow("repair", crd.name),)))
    except errors.MissingPermission as error:
        fact = Fact("status.objects-unread", cause=error.fact)
        status.problems.append(
            Notice(Reason.MISSING_PERMISSION, fact, remedies=(restow("rbac", "--read-only"),))
        )
    except (errors.NotServed, errors.NotFound):
        return  # it was deleted or changed a moment ago
    if exam and not exam.has_run:
        await exam.run(None)


async def _read_objects(job: Job, status: CrdStatus, exam: WebhookExam | None) -> None:
    crd = status.crd
    thorough = (
        _may_hide_harm(crd) and crd.storage in crd.served and (crd.deleting or not restored_versions(crd))
    )
    if exam or not thorough:
        first = await (
            list_page(job.api, crd, {"limit": 1}) if exam and crd.stale else _first_page(job.api, crd)
        )
        for page in first.answered.values():
            status.objects = len(page["items"] or ()) + page["metadata"].get("remainingItemCount", 0)
        if exam:
            await exam.run(first)
    if exam and len(crd.versions) == 1:
        exam.excuse_if_unused()
    if not thorough or status.unreadable:
        return None
    health = ObjectHealth(job, status)
    try:
        await health.run()
    except (errors.ConversionFailed, Problem) as error:
        if exam is None or (isinstance(error, Problem) and error.reason != Reason.WEBHOOK_UNAVAILABLE):
            raise
        return await exam.list_failed(health.token)
    if exam and not health.names_other_versions:
        exam.excuse_if_unused()
    return None


def _may_hide_harm(crd: Crd) -> bool:
    """If not, every object was written under the one schema that the CRD has ever had."""
    return len(crd.versions) > 1 or crd.deleting or crd.metadata.get("generation") != 1


async def _first_page(api: Api, crd: Crd) -> Replies:
    """Lists more than one object, as a CRD that was deleted and installed again can have stranded ones."""
    version = readable_versions(crd)[0]
    path = crd.resource(version).path()
    page = await api.get(path, {"limit": 100}, accept=METADATA_LIST, patience=_PATIENCE_SECONDS)
    return Replies({version: page})
