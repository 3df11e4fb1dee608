"""Checks a CRD that has nothing to migrate, since a release may have changed its storage version's rules."""

from collections.abc import Sequence

from restow.engine.job import Job
from restow.engine.proof.losses import wrong_types
from restow.engine.scan import Scan, Visitor
from restow.engine.validation.validator import Validator
from restow.engine.views import Views
from restow.model.crd import Crd
from restow.model.findings import Finding
from restow.model.outcome import Outcome, Progress, Stage
from restow.model.reasons import Reason
from restow.model.schema.tree import with_defaults


async def check_in_place(job: Job, crd: Crd, outcome: Outcome) -> None:
    version, schema = crd.storage, crd.schema(crd.storage)
    validator = Validator(job.api, crd, version)
    found: dict[Views, list[Finding]] = {}  # for the page in hand

    class Validation(Visitor):
        async def preview(self, batch: Sequence[Views]) -> None:
            objects = [with_defaults(views.read[version], schema) for views in batch]
            found.update(zip(batch, await validator.findings(objects), strict=True))

        async def visit(self, views: Views) -> list[Finding]:
            # No rule is new here, so one that only restricts edits is no news.
            faults = [item for item in found.pop(views) if item.reason != Reason.EDITS_RESTRICTED]
            return wrong_types(views.read[version], schema) or faults

        async def finished_up_to(self, token: str) -> None:
            await job.report(Progress(Stage.PROVING, outcome=outcome))

    outcome.tally.most_named = job.most_named
    async with job.turn():
        await Scan(job, [crd.resource(version)], outcome, webhook=crd.webhook).run(Validation())
    outcome.notices += validator.not_checked()
