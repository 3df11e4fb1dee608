"""This is `restow status`, from top to bottom.

For each CRD it reads what the definition and its Migrations say, tries its webhook, and reads its objects.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from restow.engine.job import Job
from restow.engine.pacing import Pace
from restow.engine.scan import Scan, Visitor
from restow.engine.validation.validator import Validator
from restow.engine.views import Views
from restow.kube import errors
from restow.kube.client import METADATA_LIST, Api
from restow.kube.crds import Selection, all_crds, find_crd
from restow.kube.guard_probe import guard_answers
from restow.kube.paging import count_in, objects
from restow.kube.tasks import task_group
from restow.model.durations import parse_time
from restow.model.facts import Fact, Notice, Problem, restow
from restow.model.migration.resource import Migration
from restow.model.outcome import Outcome
from restow.model.reasons import Reason
from restow.model.resources import LEASES, MIGRATIONS
from restow.model.schema.tree import as_stored
from restow.model.values import Json
from restow.retire.old_versions import restored_versions
from restow.status.crd_status import CrdStatus, readable_versions, status_of
from restow.status.harms import Harms
from restow.status.webhook_health import WebhookExam

_AT_ONCE = 8
_PATIENCE_SECONDS = 5
_RESTART_SECONDS = 30  # of the operator


async def survey(job: Job, chosen: Selection) -> tuple[list[CrdStatus], list[Notice]]:
    """Examines the chosen CRDs, or else all. Also returns the warnings that are about no single one."""
    api, job = job.api, replace(job, patience=_PATIENCE_SECONDS, pace=Pace.FULL)
    migrations, warnings = await _migrations(api)
    if await guard_answers(api) is False:
        fact = Fact("status.guard-not-answering")
        warnings.append(Notice(Reason.GUARD_NOT_ANSWERING, fact, remedies=(restow("guard-setup"),)))
    operated = not any(item.live for item in migrations) or await _operator_may_run(api)
    if chosen.names or chosen.in_files:
        crds = [crd for name in await chosen.resolve(api, bool) if (crd := await find_crd(api, name))]
    else:
        crds = [crd async for crd in all_crds(api)]
    statuses, room = (
        [status_of(crd, migrations, operated=operated) for crd in crds],
        asyncio.Semaphore(_AT_ONCE),
    )

    async def examine(status: CrdStatus) -> None:
        with job.recording(Outcome(name=status.crd.name, problems=status.problems)):
            async with room:
                await _examine(job.about(status.crd.name), status)

    async with task_group() as group:
        for status in statuses:
            group.create_task(examine(status))
    return statuses, warnings


async def _migrations(api: Api) -> tuple[list[Migration], list[Notice]]:
    try:
        return [Migration(raw) async for raw in objects(api, MIGRATIONS)], []
    except (errors.NotServed, errors.NotFound):
        return [], []
    except errors.MissingPermission as error:
        return [], [Notice(Reason.MISSING_PERMISSION, Fact("status.migrations-unread", cause=error))]


async def _operator_may_run(api: Api) -> bool:
    """Looks for the operator's Lease, in whichever namespace."""
    leases = objects(api, LEASES, selectors={"fieldSelector": "metadata.name=restow"})
    try:
        return any([is_held(lease.get("spec") or {}, api.now()) async for lease in leases])
    except errors.MissingPermission:
        return True


def is_held(lease: Json, now: float) -> bool:
    """Takes a Lease's spec, and the time by the API server's clock, by which the operator dates it."""
    if not lease.get("holderIdentity") or not lease.get("renewTime"):
        return False
    lapses: float = parse_time(lease["renewTime"]) + lease.get("leaseDurationSeconds", 0)
    return now < lapses + _RESTART_SECONDS


async def _examine(job: Job, status: CrdStatus) -> None:
    crd = status.crd
    exam = WebhookExam(job.api, status, crd.webhook) if crd.webhook else None
    try:
        if exam:
            await exam.run()
        if readable_versions(crd) and crd.has_condition("Established") and not status.unreadable:
            await _ObjectExam(job, status).run(exam)
    except errors.Stranded:
        fact = Fact("status.stranded-deletion" if crd.deleting else "status.stranded")
        status.problems.append(Notice(Reason.STRANDED_OBJECTS, fact, remedies=(restow("repair", crd.name),)))
    except errors.MissingPermission as error:
        fact, role = Fact("status.objects-unread", cause=error), restow("rbac", "--read-only")
        status.problems.append(Notice(Reason.MISSING_PERMISSION, fact, remedies=(role,)))
    except (errors.NotServed, errors.NotFound):
        pass  # it was deleted or changed a moment ago
    finally:
        if exam:
            exam.conclude()


class _ObjectExam(Visitor):
    """Reads a CRD's objects, shows each to the validator and to `Harms`, and adds to `status`."""

    def __init__(self, job: Job, status: CrdStatus) -> None:
        self._job = job
        self._status = status
        self._crd = crd = status.crd
        self._judge = Validator(job.api, crd, crd.storage)
        self._harms = Harms(crd, migrating=status.operated)
        self._token = ""  # every object before it could be listed

    async def run(self, webhook: WebhookExam | None) -> None:
        crd = self._crd
        # Otherwise every object was written under the one schema that the CRD has ever had.
        may_hide_harm = len(crd.versions) > 1 or crd.metadata.get("generation") != 1
        try:
            if crd.storage in crd.served and (crd.deleting or (may_hide_harm and not restored_versions(crd))):
                await self._read_all()
                if webhook and not self._harms.names_other_versions:
                    webhook.converts_owners = False
            else:
                await self._count()
        except (errors.ConversionFailed, errors.WebhookDown, Problem) as error:
            if not webhook or (isinstance(error, Problem) and error.reason != Reason.WEBHOOK_UNAVAILABLE):
                raise
            await webhook.list_failed(self._token)

    async def _count(self) -> None:
        """Lists a whole page, as a CRD that was deleted and installed again can have stranded objects."""
        path = self._crd.resource(readable_versions(self._crd)[0]).path()
        page = await self._job.api.get(path, {"limit": 100}, accept=METADATA_LIST, patience=_PATIENCE_SECONDS)
        self._status.objects = count_in(page)

    async def _read_all(self) -> None:
        crd, status, outcome = self._crd, self._status, Outcome(name=self._crd.name)
        await Scan(self._job, [crd.resource(crd.storage)], outcome, webhook=crd.webhook).run(self)
        status.objects = outcome.tally.total
        for notice, grave in self._harms.notices():
            status.add(notice, grave=grave)
        if self._judge.lacks_the_right:
            fact = Fact("status.rules-untried", cause=self._judge.obstacle)
            status.problems.append(Notice(Reason.MISSING_PERMISSION, fact))
        else:
            status.warnings += self._judge.not_checked()

    def versions(self) -> Sequence[str]:
        return self._harms.wider_versions

    async def preview(self, batch: Sequence[Views]) -> None:
        storage = self._crd.storage
        stored = [as_stored(views.read[storage], self._crd.schema(storage)) for views in batch]
        for views, findings in zip(batch, await self._judge.findings(stored), strict=True):
            self._harms.examine(views.read, findings)

    async def finished_up_to(self, token: str) -> None:
        self._token = token
