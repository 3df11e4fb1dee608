"""Stores every object of any resource again, as a new encryption key or a new Kubernetes needs."""

from collections.abc import Sequence
from dataclasses import dataclass

from restow.engine.empty_patch import Refresh
from restow.engine.failures import for_any_resource
from restow.engine.job import Job, each
from restow.kube.discovery import full_name
from restow.kube.stored_resources import choose_resources, defining_crd
from restow.migrate import steps
from restow.model.facts import Fact, Notice
from restow.model.outcome import Outcome
from restow.model.reasons import Reason
from restow.model.resources import Resource


@dataclass(frozen=True, kw_only=True)
class Rewrites:
    outcomes: Sequence[Outcome]
    problems: Sequence[Notice]
    of_all: bool
    elsewhere: Sequence[str]  # the resources that aggregated API servers store


async def rewrite_resources(job: Job, names: Sequence[str]) -> Rewrites:
    """Rewrites the resources that are named, or with no name all that this etcd holds."""
    choice = await choose_resources(job.api, names)
    # Events expire by themselves, and a write would give each a new lease of life.
    resources = {item.name: item.resource for item in choice.chosen if names or not item.is_event}
    outcomes = await each(job, list(resources), lambda job, name: rewrite_resource(job, resources[name]))
    unseen = Notice(Reason.UNPROVEN, Fact("migrate.nothing-served", names=tuple(choice.unseen)))
    problems = [unseen] if choice.unseen else []
    return Rewrites(outcomes=outcomes, problems=problems, of_all=not names, elsewhere=choice.elsewhere)


async def rewrite_resource(job: Job, resource: Resource) -> Outcome:
    """Rewrites one resource. A custom one gets a migration's proof, and is migrated if it awaits that."""
    while True:
        outcome, crd = Outcome(name=full_name(resource), target=resource.version), None
        with job.recording(outcome):
            if not (crd := await defining_crd(job.api, resource)):
                async with job.turn():
                    await Refresh(job, resource, outcome).run()
        if crd is None:
            outcome.problems = [for_any_resource(item, "get", "list", "patch") for item in outcome.problems]
            return outcome
        outcome = await steps.rewrite_all(job, crd)
        if not outcome.stopped_by(Reason.CRD_CHANGED):
            return outcome
