"""Makes one object safe to write for another reason, as any write stores it in its CRD's storage version."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable

from restow.engine.crd_watch import watched
from restow.engine.job import Job
from restow.engine.proof.plan import plan_proof
from restow.kube.stored_resources import defining_crd
from restow.migrate.settle import settle
from restow.migrate.sweep import Mode, Sweep
from restow.model.findings import Finding
from restow.model.outcome import Outcome
from restow.model.prunes import distrusted
from restow.model.resources import Resource

Prepare = Callable[[str, str], Awaitable[list[Finding]]]


async def _nothing(_namespace: str, _name: str) -> list[Finding]:
    return []


@contextlib.asynccontextmanager
async def preparing(
    job: Job, resource: Resource, outcome: Outcome, *, dry_run: bool
) -> AsyncIterator[Prepare]:
    """Yields a function that migrates an object as `restow migrate` would, or says what blocks that."""
    crd = await defining_crd(job.api, resource)
    if crd is None:
        yield _nothing
        return
    crd = distrusted(crd)
    plan = plan_proof(crd, crd.storage, job.allow_loss, trusts_conversion="Conversion" in job.skip_checks)
    outcome.sources, outcome.target = plan.sources, plan.target
    outcome.notices += plan.warnings
    async with watched(job.api, crd) as watch:
        await settle(job, crd, None, waits=bool(crd.stale) and not dry_run)
        sweep = Sweep(job, plan, watch, outcome, Mode.CHECK if dry_run else Mode.REWRITE)

        async def prepare(namespace: str, name: str) -> list[Finding]:
            findings = await sweep.one(namespace, name)
            await watch.watching.wait()
            return findings

        yield prepare
