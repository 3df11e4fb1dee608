"""Waits until no write can land in the old version any more.

A request that began before the flip may take 34 seconds and is stored the old way, and each API
server adopts the flip in its own time.
"""

import asyncio

import tenacity

from restow.engine.job import Job
from restow.kube.apiservers import age_of
from restow.kube.discovery import served_storage_hash
from restow.model.crd import Crd, storage_hash
from restow.model.facts import Fact, Problem, kubectl
from restow.model.installers import last_change
from restow.model.outcome import Progress, Stage
from restow.model.reasons import Reason


async def settle(job: Job, crd: Crd, changed_at: float | None, *, waits: bool = True) -> None:
    """Waits for discovery, and if it `waits`, until the CRD's last change is `job.settle` old.

    `changed_at` is when the caller itself saw the CRD change, by `Api.now`.
    """
    if await served_storage_hash(job.api, crd, crd.storage) != _wanted_hash(crd, crd.storage):
        await await_discovery(job, crd, crd.storage)
        changed_at = job.api.now() + 1  # until now, this server began its writes the old way
    if not (waits and job.settle):
        return
    ages = []  # each is measured on one clock: the API server's own, or this process's
    if (stamp := last_change(crd)) is not None:
        ages.append(await age_of(job.api, stamp))
    if changed_at is not None:
        ages.append(job.api.now() - changed_at)
    if (wait := job.settle - max(-1, min(ages, default=0))) > 0:
        await job.report(Progress(Stage.SETTLING, Fact("migrate.settling", seconds=wait), seconds=wait))
        await asyncio.sleep(wait)


def _wanted_hash(crd: Crd, version: str) -> str | None:
    return storage_hash(crd.group, crd.storage, crd.kind) if version in crd.served else None


async def await_discovery(job: Job, crd: Crd, version: str) -> None:
    """Waits until the API server shows `version` as the CRD has it, served or not."""
    wanted = _wanted_hash(crd, version)
    try:
        await tenacity.AsyncRetrying(
            retry=tenacity.retry_if_result(lambda shown: shown != wanted),
            wait=tenacity.wait_exponential(multiplier=0.05, max=2),
            stop=tenacity.stop_after_delay(max(job.patience, 30)),
        )(served_storage_hash, job.api, crd, version)
    except tenacity.RetryError:
        fact = Fact("migrate.not-in-discovery", crd=crd.name)
        raise Problem(Reason.NOT_ESTABLISHED, fact, kubectl("describe", "crd", crd.name)) from None
