"""Points owner references at the storage version, and changes nothing else about the child."""

import dataclasses
from collections.abc import AsyncIterator, Sequence

from restow.engine.job import Job
from restow.engine.throttle import Throttle
from restow.engine.write.sizes import stored_size
from restow.kube import errors
from restow.kube.client import METADATA
from restow.kube.retries import retrying
from restow.migrate.before_write import Prepare, preparing
from restow.model.facts import Fact, Notice
from restow.model.findings import Cause, Finding, Tally, blocks
from restow.model.outcome import Outcome, Progress, Stage
from restow.model.ownership import entries_of, lost_owners
from restow.model.reasons import Reason
from restow.model.redaction import redact
from restow.model.resources import Resource
from restow.model.values import Json, content, differences
from restow.repair.result import Patient
from restow.retire.checks.owner_references import Child, children_in, resource_name
from restow.retire.old_versions import is_gone
from restow.retire.references import (
    old_references,
    references_handed_back,
    references_of,
    taken_over,
)


class OwnerReferences:
    """One search serves all the CRDs."""

    def __init__(self, job: Job, patients: Sequence[Patient], *, collect_orphans: bool) -> None:
        self._job = job
        self._throttle = Throttle(job)
        self._dry_run = patients[0].result.dry_run
        self._menders = {
            (patient.crd.group, patient.crd.kind): _Mender(job, patient, self._throttle, collect_orphans)
            for patient in patients
        }

    async def mend(self, resources: list[Resource], unread: list[str | Fact]) -> None:
        for resource in resources:
            children = children_in(self._job.api, resource, self._menders_of, unread)
            if child := await anext(children, None):
                await self._mend_kind(resource, child, children)
        self.note_unread(unread)

    def note_unread(self, unread: list[str | Fact]) -> None:
        for mender in self._menders.values():
            if others := [name for name in unread if name != mender.crd.name]:
                fact = Fact("repair.children-unreadable", resources=tuple(others))
                mender.result.outcome.problems.append(Notice(Reason.CHILDREN_UNREADABLE, fact))

    def _menders_of(self, metadata: Json) -> list["_Mender"]:
        kinds = dict.fromkeys(
            (item["apiVersion"].rpartition("/")[0], item["kind"]) for item in references_of(metadata)
        )
        own = [self._menders[kind] for kind in kinds if kind in self._menders]
        needed = [mender for mender in own if mender.old_references(metadata)]
        return needed or (own[:1] if taken_over(metadata) else [])

    async def _mend_kind(self, resource: Resource, child: Child | None, more: AsyncIterator[Child]) -> None:
        assert child
        name = resource_name(resource)
        # A loss that was allowed for the CRDs under repair says nothing about another.
        is_patient = any(mender.crd.name == name for mender in self._menders.values())
        job = (
            self._job.about(name) if is_patient else dataclasses.replace(self._job.about(name), allow_loss=())
        )
        shared = Outcome(name=name)
        tallies = {mender: Tally(most_named=job.most_named) for mender in self._menders_of(child.metadata)}
        await job.report(Progress(Stage.RELABELLING, Fact("repair.mending-references")))
        with job.recording(shared):
            async with preparing(job, resource, shared, dry_run=self._dry_run) as prepare:
                while child:
                    for mender in self._menders_of(child.metadata):
                        tally = tallies.setdefault(mender, Tally(most_named=job.most_named))
                        await self._throttle.pace()
                        await mender.mend(child, prepare, dataclasses.replace(shared, tally=tally))
                    child = await anext(more, None)
        for mender, tally in tallies.items():
            mender.result.take(dataclasses.replace(shared, tally=tally))


class _Mender:
    """The references to the objects of one CRD."""

    def __init__(self, job: Job, patient: Patient, throttle: Throttle, collect_orphans: bool) -> None:
        self.crd = patient.crd
        self.result = patient.result
        self._api = job.api
        self._is_old = patient.is_old
        self._throttle = throttle
        self._collect_orphans = collect_orphans
        self._damage = patient.result.begin("OwnerReferences")

    def old_references(self, metadata: Json) -> list[Json]:
        return old_references(metadata, self.crd, self._is_old)

    async def mend(self, child: Child, prepare: Prepare, outcome: Outcome) -> None:
        self._damage.add(outcome.name)
        name = child.metadata["name"]
        if not self._collect_orphans and await self._is_orphan(child):
            self.result.block(
                outcome.name, child.namespace, name, Reason.OWNER_GONE, Fact("repair.owner-gone")
            )
            return
        findings = await prepare(child.namespace, child.metadata["name"])
        # For a custom object, `prepare` has had its own dry run, and the edit's would lack that write.
        if not blocks(findings) and not (self.result.dry_run and outcome.target):
            try:
                findings += await retrying(lambda: self._edit(child), on=(errors.Conflict,))
            except errors.NotFound:
                pass  # deleted meanwhile
            except errors.NamespaceMissing:
                findings += [Finding(Reason.NAMESPACE_MISSING, detail=child.namespace)]
        outcome.tally.record(child.namespace, name, findings)
        self._damage.mended += not (self.result.dry_run or blocks(findings))

    async def _is_orphan(self, child: Child) -> bool:
        """Says whether only the unserved version has kept the garbage collector from it."""
        crd = self.crd
        if crd.namespaced and not child.namespace:
            return False  # such a reference is never followed
        for reference in old_references(child.metadata, crd, lambda version: is_gone(crd, version)):
            path = crd.resource(crd.storage).path(
                child.namespace if crd.namespaced else None, reference["name"]
            )
            try:
                if (await self._api.get(path, accept=METADATA))["metadata"]["uid"] != reference["uid"]:
                    return True
            except errors.NotFound:
                return True
            except errors.Stranded:
                continue
        return False

    async def _edit(self, child: Child) -> list[Finding]:
        before = after = await self._api.get(child.path)
        old = self.old_references(before["metadata"])
        label = {"apiVersion": self.crd.api_version(self.crd.storage)}
        references = [item | label if item in old else item for item in references_of(before["metadata"])]
        patch = {"resourceVersion": before["metadata"]["resourceVersion"], "ownerReferences": references}
        try:
            rehearsal = await self._api.patch(child.path, {"metadata": patch}, dry_run=True)
            if objection := objection_to(before | {"metadata": before["metadata"] | patch}, rehearsal):
                return [objection]
            if self.result.dry_run:
                return []
            if old:
                await self._throttle.spend(2 * stored_size(before))
                after = await self._api.patch(child.path, {"metadata": patch})
            await self._hand_back(child, before, after)
        except errors.Refused as error:
            said = redact(error.message, [before])
            return [Finding(Reason.REJECTED, detail=said, cause="" if said else Cause.REFUSED)]
        return []

    async def _hand_back(self, child: Child, before: Json, after: Json) -> None:
        known = [after]

        async def swap() -> None:
            obj = known.pop() if known else await self._api.get(child.path)
            if taken_over(obj["metadata"]):
                metadata = {
                    "resourceVersion": obj["metadata"]["resourceVersion"],
                    "managedFields": references_handed_back(obj, before),
                }
                await self._api.patch(child.path, {"metadata": metadata})

        await retrying(swap, on=(errors.Conflict,))


def objection_to(wanted: Json, rehearsal: Json) -> Finding | None:
    if lost_owners(entries_of(wanted), rehearsal):
        return Finding(Reason.REJECTED, cause=Cause.OWNERS_ERASED)
    changed = next(differences(content(wanted), content(rehearsal)), None)
    return Finding(Reason.REJECTED, changed.path, cause=Cause.ADMISSION_CHANGES) if changed else None
