"""The edits that end a version's life."""

from restow.engine.job import Job
from restow.kube.editing import edit_versions
from restow.migrate import steps
from restow.migrate.settle import await_discovery
from restow.model.crd import Crd
from restow.model.facts import Fact, Problem, restow
from restow.model.outcome import Outcome
from restow.model.reasons import Reason
from restow.model.versions import ranked
from restow.retire.checks.writers import labelled


def require_retirable(crd: Crd, version: str) -> None:
    crd.require_version(version)
    if version == crd.storage:
        fact = Fact("retire.is-storage", crd=crd.name, version=version)
        others = ranked([name for name in crd.served if name != version])
        moves = [restow("migrate", crd.name, "--to", name) for name in others[:1]]
        raise Problem(Reason.RETIRES_STORAGE_VERSION, fact, *moves)
    crd.require_served_storage(crd.storage)
    if version in crd.stored:
        fact = Fact("retire.still-stored", crd=crd.name, version=version)
        raise Problem(Reason.STILL_STORED, fact, restow("migrate", crd.name))


async def relabel_rest(job: Job, crd: Crd, version: str) -> Outcome:
    """Relabels what names a version that `crd` no longer serves. Until discovery agrees, clients can."""
    outcome = steps.new_outcome(crd)
    with job.recording(outcome):
        await await_discovery(job, crd, version)
    return await steps.relabel(job, crd) if outcome.ok else outcome


async def remove_version(job: Job, crd: Crd, version: str) -> Crd:
    async for name, _ in labelled(job.api, crd, lambda named: named == version):
        fact = Fact("retire.still-labelled", name=name, version=version)
        raise Problem(Reason.OWNERSHIP_NOT_MOVED, fact, restow("repair", crd.name))
    return await edit_versions(
        job.api, crd, lambda items: [item for item in items if item["name"] != version]
    )
