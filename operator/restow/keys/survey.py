"""This is `restow keys`, from top to bottom.

It takes a census of the API servers' counters, reads each resource's objects to see which counters move,
and takes a last census. `removal` then decides from the survey whether a key can go.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from restow.engine.empty_patch import Refresh
from restow.engine.failures import for_any_resource
from restow.engine.job import Job
from restow.keys.attribution import Attribution
from restow.keys.census import first_census, next_census
from restow.keys.counters import is_outside_configuration, names_resources, speak_as_one
from restow.keys.removal import Holdings, KeySurvey
from restow.kube import errors
from restow.kube.apiservers import count_servers, renewals
from restow.kube.client import METADATA, METADATA_LIST, Api
from restow.kube.stored_resources import Choice, choose_resources, defining_crd
from restow.model.facts import Fact, Notice, Problem
from restow.model.outcome import Outcome
from restow.model.prunes import is_proven
from restow.model.reasons import Reason
from restow.model.resources import Resource


async def survey_keys(job: Job, names: Sequence[str], key: str | None, *, probe: bool) -> KeySurvey:
    """Surveys the named resources. With no name, or before it lets a key go, it covers all of etcd."""
    choice = await choose_resources(job.api, names)
    survey = KeySurvey(key=key, by_name=bool(names))
    with job.recording(Outcome(name="", problems=survey.problems)):
        try:
            leases = (await renewals(job.api)).keys()
            survey.servers = await count_servers(job.api) if leases else 0
            survey.first = await first_census(job.api, max(1, survey.servers))
        except errors.MissingPermission as error:
            raise Problem(Reason.SERVERS_UNSEEN, Fact("keys.no-right", error=error)) from error
        await _read(job, survey, choice, asked=True)
        if key and names and not survey.unsettled and names_resources(survey.first):
            choice = await choose_resources(job.api, ())
            await _read(job, survey, await _the_rest(job.api, survey, choice), asked=False)
        survey.last = await next_census(job.api, survey.first)
        if probe and not survey.unsettled and speak_as_one(survey.last):
            resources = {item.name: item.resource for item in choice.known}
            for holdings in survey.unknown_write_keys():
                if holdings.samples:
                    await _probe(job, resources[holdings.name], holdings)
            survey.last = await next_census(job.api, survey.first)
        survey.servers += len((await renewals(job.api)).keys() - leases)  # they joined meanwhile
    survey.problems = [for_any_resource(item, "list", "patch") for item in survey.problems]
    return survey


async def _read(job: Job, survey: KeySurvey, choice: Choice, *, asked: bool) -> None:
    survey.resources += [_unseen(name, Fact("keys.not-served")) for name in choice.unseen]
    for item in choice.chosen:
        if item.resource.group in choice.elsewhere:
            survey.resources.append(_unseen(item.name, Fact("keys.stored-elsewhere")))
            continue
        holdings = Holdings(name=item.name, asked=asked)
        survey.resources.append(holdings)
        await _attribute(job.about(item.name), survey, item.resource, holdings)
        if holdings.outside and not asked and not holdings.problems:
            survey.resources.pop()  # its sample could not be read in time, and no key has a part in it


async def _the_rest(api: Api, survey: KeySurvey, choice: Choice) -> Choice:
    """Leaves out what has been read, and what the encryption configuration does not cover.

    One object of each resource and a single census tell which those are.
    """
    known, sampled = {holdings.name for holdings in survey.resources}, []
    for item in (item for item in choice.chosen if item.name not in known):
        with contextlib.suppress(errors.ApiError):  # the full reading meets it again, and reports it
            page = await api.get(item.resource.path(), {"limit": 1}, accept=METADATA_LIST, patience=0)
            for metadata in (obj["metadata"] for obj in page["items"] or ()):
                path = item.resource.path_of(metadata)
                await api.get(path, accept=METADATA, patience=0)
                sampled.append(item.name)
    census = await next_census(api, survey.first)
    known |= {name for name in sampled if is_outside_configuration(census, name)}
    return replace(choice, chosen=[item for item in choice.chosen if item.name not in known])


def _unseen(name: str, cause: Fact) -> Holdings:
    return Holdings(name=name, problems=[Notice(Reason.READS_UNACCOUNTED, cause)])


async def _attribute(job: Job, survey: KeySurvey, resource: Resource, holdings: Holdings) -> None:
    outcome = Outcome(name=holdings.name, problems=holdings.problems)
    with job.recording(outcome):
        await Attribution(job, survey, holdings, resource).run(outcome)
    holdings.problems = [for_any_resource(item, "get", "list") for item in holdings.problems]
    if holdings.unreadable:
        fact = Fact("keys.unreadable", names=sorted(holdings.unreadable))
        holdings.problems.append(Notice(Reason.READS_UNACCOUNTED, fact))


async def _probe(job: Job, resource: Resource, holdings: Holdings) -> None:
    """Sends an empty patch, to see which key the API server writes with.

    It skips the write only if the object is under that key. If it does write, its counters show the key.
    """
    holdings.probe_refused = True
    if (crd := await defining_crd(job.api, resource)) and (crd.stale or not is_proven(crd)):
        return  # its objects may be written only with a migration's proof
    refresh = Refresh(job, resource, Outcome(name=holdings.name))
    for sample in holdings.samples:
        with contextlib.suppress(errors.NotFound):
            if await refresh.one(sample.namespace, sample.name):
                now = await job.api.get(sample.path(resource.version), accept=METADATA)
                holdings.probe_refused = False
                holdings.probed = now["metadata"]["resourceVersion"] == sample.metadata["resourceVersion"]
                return
