"""Points owner references at the storage version, and changes nothing else about the child."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from restow.engine.failures import objection_to, refusal
from restow.engine.job import Job
from restow.engine.views import Views
from restow.engine.write.sizes import stored_size
from restow.kube import errors
from restow.kube.client import METADATA
from restow.kube.discovery import full_name
from restow.kube.retries import retrying
from restow.kube.swapping import swap
from restow.migrate.before_write import Prepare, preparing
from restow.model.facts import Fact, Notice
from restow.model.findings import Finding, Tally, blocks
from restow.model.outcome import Outcome, Progress, Stage
from restow.model.ownership import (
    MANAGER,
    entries_in,
    entries_of,
    given_back,
    owns_fields,
    setting_entries,
    version_of,
)
from restow.model.reasons import Reason
from restow.model.resources import Resource
from restow.model.values import Json, dig
from restow.repair.result import CrdRepair, Part
from restow.retire.checks.owner_references import children_in, references_of
from restow.retire.old_versions import is_gone


async def mend_references(job: Job, repairs: Sequence[CrdRepair], resources: Sequence[Resource]) -> None:
    """Searches the resources once for the children of all the CRDs, and mends those that need it."""
    unread: list[str | Fact] = []
    by_kind = {(repair.crd.group, repair.crd.kind): repair for repair in repairs}
    for repair in repairs:
        repair.part(Part.REFERENCES)
    for resource in resources:
        children = defaultdict[CrdRepair, list[tuple[str, str]]](list)
        async for metadata in children_in(job.api, resource, unread):
            for repair in _concerned(metadata, by_kind):
                children[repair].append((metadata.get("namespace", ""), metadata["name"]))
        resource_job = job.about(full_name(resource))
        # A loss that was allowed for the CRDs under repair says nothing about another.
        if not any(repair.crd.name == full_name(resource) for repair in repairs):
            resource_job = replace(resource_job, allow_loss=())
        for repair, names in children.items():
            await _Mender(resource_job, repair, resource).run(names)
    note_unread(repairs, unread)


def note_unread(repairs: Sequence[CrdRepair], resources: Sequence[str | Fact]) -> None:
    """Fails each repair whose CRD may have children among resources that could not be listed."""
    for repair in repairs:
        if others := [name for name in resources if name != repair.crd.name]:
            fact = Fact("repair.children-unreadable", resources=others)
            repair.outcome.problems.append(Notice(Reason.CHILDREN_UNREADABLE, fact))


def _concerned(metadata: Json, by_kind: dict[tuple[str, str], CrdRepair]) -> list[CrdRepair]:
    """Returns the repairs that have work to do on a child. Any one can finish that of a killed run."""
    owners = [by_kind[kind] for kind in map(_kind_of, references_of(metadata)) if kind in by_kind]
    outdated = [repair for repair in dict.fromkeys(owners) if _old_references(metadata, repair)]
    return outdated or (owners[:1] if is_taken_over(metadata) else [])


def _kind_of(reference: Json) -> tuple[str, str]:
    return reference["apiVersion"].rpartition("/")[0], reference["kind"]


def _old_references(metadata: Json, repair: CrdRepair) -> list[Json]:
    own = (item for item in references_of(metadata) if _kind_of(item) == (repair.crd.group, repair.crd.kind))
    return [reference for reference in own if repair.is_old(version_of(reference))]


def is_taken_over(metadata: Json) -> bool:
    """Says whether restow has changed a reference, and has not handed it back yet."""
    return any(map(_took_a_reference, entries_in(metadata)))


def _took_a_reference(entry: Json) -> bool:
    return entry.get("manager") == MANAGER and bool(dig(entry, "fieldsV1", "f:metadata", "f:ownerReferences"))


def handing_back(child: Json, before_edit: Json) -> Json | None:
    """Returns the patch that gives the references which restow has changed to their earlier owners.

    A reference is atomic, so whoever edits its version owns it, and its setter's next apply conflicts.
    """
    if not is_taken_over(child["metadata"]):
        return None
    heirs = [entry for entry in entries_of(before_edit) if entry.get("manager") != MANAGER]
    # A child that is a CRD has restow's prune on record in such an entry.
    kept = [entry for entry in entries_of(child) if owns_fields([entry]) and not _took_a_reference(entry)]
    entries = given_back(entries_of(child), heirs) + kept
    return setting_entries(entries)


class _Mender:
    """Mends the references to one CRD's objects, in the children of one resource."""

    def __init__(self, job: Job, repair: CrdRepair, resource: Resource) -> None:
        self._job = job
        self._repair = repair
        self._resource = resource
        self._dry_run = repair.wishes.dry_run
        self._outcome = Outcome(name=full_name(resource), tally=Tally(most_named=job.most_named))

    async def run(self, names: list[tuple[str, str]]) -> None:
        job, outcome, damage = self._job, self._outcome, self._repair.part(Part.REFERENCES)
        await job.report(Progress(Stage.RELABELLING, Fact("repair.mending-references")))
        with job.recording(outcome):
            async with preparing(job, self._resource, outcome, dry_run=self._dry_run) as prepare:
                for namespace, name in names:
                    damage.add(outcome.name)
                    await job.await_object_rate()
                    findings = await self._mend(prepare, namespace, name)
                    outcome.tally.record(namespace, name, findings)
                    if not (self._dry_run or blocks(findings)):
                        damage.mended += 1
        self._repair.take(outcome)

    async def _mend(self, prepare: Prepare, namespace: str, name: str) -> list[Finding]:
        views = Views(self._job.api, self._resource, namespace, name)
        try:
            if not self._repair.wishes.collect_orphans and await self._is_orphan(namespace, name):
                return [Finding(Reason.OWNER_GONE)]
            findings = await prepare(namespace, name)
            # For a custom object, `prepare` has had its own dry run, and the edit's would lack that write.
            if blocks(findings) or (self._dry_run and self._outcome.target):
                return findings
            return findings + await retrying(lambda: self._edit(views), on=(errors.Conflict,))
        except errors.NotFound:
            return []  # it was deleted meanwhile
        except errors.NamespaceMissing:
            return [Finding(Reason.NAMESPACE_MISSING, detail=namespace)]

    async def _is_orphan(self, namespace: str, name: str) -> bool:
        """Says whether only the unserved version has kept the garbage collector from a child."""
        api, crd = self._job.api, self._repair.crd
        if crd.namespaced and not namespace:
            return False  # such a reference is never followed
        child = await api.get(self._resource.path(namespace, name), accept=METADATA)
        for reference in _old_references(child["metadata"], self._repair):
            if not is_gone(crd, version_of(reference)):
                continue
            owner = crd.resource(crd.storage).path(namespace if crd.namespaced else None, reference["name"])
            try:
                if (await api.get(owner, accept=METADATA))["metadata"]["uid"] != reference["uid"]:
                    return True
            except errors.NotFound:
                return True
            except errors.Stranded:
                continue  # it exists
        return False

    async def _edit(self, views: Views) -> list[Finding]:
        api, crd, path = self._job.api, self._repair.crd, views.path(self._resource.version)
        before = views.read[self._resource.version] = await api.get(path)
        metadata, label = before["metadata"], {"apiVersion": crd.api_version(crd.storage)}
        old = _old_references(metadata, self._repair)
        patch = {
            "resourceVersion": metadata["resourceVersion"],
            "ownerReferences": [item | label if item in old else item for item in references_of(metadata)],
        }
        try:
            rehearsal = await api.patch(path, {"metadata": patch}, dry_run=True)
            if objection := objection_to(before | {"metadata": metadata | patch}, rehearsal):
                return [objection]
            if self._dry_run:
                return []
            if old:
                await self._job.await_byte_rate(2 * stored_size(before))
                await api.patch(path, {"metadata": patch})
            await swap(api, path, lambda child: handing_back(child, before))
        except errors.Refused as error:
            return [refusal(error, views)]
        return []
