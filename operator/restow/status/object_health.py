"""Reads every object of a CRD, and shows each to the validator and to `Harms`."""

from collections.abc import Sequence

from restow.engine.job import Job
from restow.engine.scan import Scan, Visitor
from restow.engine.validation.validator import Validator
from restow.engine.views import Views
from restow.model.facts import Fact, Notice
from restow.model.findings import Finding
from restow.model.former_labels import version_of
from restow.model.outcome import Outcome
from restow.model.ownership import entries_of
from restow.model.reasons import Reason
from restow.model.schema.tree import as_stored
from restow.status.crd_status import CrdStatus
from restow.status.harms import Harms


class ObjectHealth(Visitor):
    """Writes what it finds into `status`."""

    def __init__(self, job: Job, status: CrdStatus) -> None:
        self.token = ""  # every object before it could be listed
        self.names_other_versions = False
        self._job = job
        self._status = status
        self._crd = crd = status.crd
        self._judge = Validator(job.api, crd, crd.storage)
        self._harms = Harms(crd, migrating=status.operated)

    async def run(self) -> None:
        crd, status, outcome = self._crd, self._status, Outcome(name=self._crd.name)
        await Scan(self._job, [crd.resource(crd.storage)], outcome, webhook=crd.webhook).run(self)
        status.objects = outcome.tally.total
        for notice, grave in self._harms.notices():
            (status.problems if grave else status.warnings).append(notice)
        for notice in self._judge.not_checked():
            if self._judge.lacks_the_right:
                fact = Fact("status.rules-untried", cause=self._judge.obstacle)
                status.problems.append(Notice(Reason.MISSING_PERMISSION, fact))
            else:
                status.warnings.append(notice)

    def versions(self) -> Sequence[str]:
        return self._harms.wider_versions

    async def preview(self, batch: Sequence[Views]) -> None:
        storage = self._crd.storage
        objects = [as_stored(views.read[storage], self._crd.schema(storage)) for views in batch]
        for views, findings in zip(batch, await self._judge.findings(objects), strict=True):
            self._harms.examine(views.read, findings)

    async def visit(self, views: Views) -> list[Finding]:
        entries = entries_of(views.read[self._crd.storage])
        self.names_other_versions |= any(version_of(entry) != self._crd.storage for entry in entries)
        return []

    async def finished_up_to(self, token: str) -> None:
        self.token = token
