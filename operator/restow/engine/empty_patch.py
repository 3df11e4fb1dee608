"""Stores a built-in resource's objects again, each with an empty patch."""

from restow.engine.attempts import CONTENDED, Attempts
from restow.engine.failures import objection_to
from restow.engine.job import Job
from restow.engine.scan import Scan, Visitor
from restow.engine.views import Views
from restow.engine.write.admission import Admission
from restow.engine.write.sizes import stored_size
from restow.kube.client import METADATA
from restow.model.findings import Finding, Tally, blocks
from restow.model.migration.checkpoint import written_since
from restow.model.outcome import Outcome, Progress, Stage
from restow.model.reasons import Reason
from restow.model.resources import CONFIG_MAPS, SECRETS, Resource
from restow.model.values import Json, dig

# Kubernetes' own admission plugins leave these alone. Elsewhere they may act: a Pod is given tolerations.
_INERT = (SECRETS, CONFIG_MAPS)
# For the cap on bytes written, as a Secret's metadata does not show its size.
_SECRET_BYTES, _HELM_RECORD_BYTES = 4 << 10, 128 << 10


class Refresh(Visitor):
    """Patches each object. Where admission may change it, a dry run goes first."""

    def __init__(self, job: Job, resource: Resource, outcome: Outcome) -> None:
        self._job = job
        self._resource = resource
        self._outcome = outcome
        self._scan = Scan(job, [resource], outcome, metadata_only=resource == SECRETS)
        self._admission = Admission(job.api, resource)
        self._attempts = Attempts(job, self._scan.outage, [resource.version], self._once)

    async def run(self) -> None:
        self._outcome.rewriting, self._outcome.tally = True, Tally(most_named=self._job.most_named)
        await self._scan.run(self)

    async def one(self, namespace: str, name: str) -> bool:
        """Tells whether a single object took its patch. It is not counted."""
        await self.prepare()
        return not blocks(await self._attempts.see_through(self._scan.views(namespace, name)))

    async def prepare(self) -> None:
        if self._resource in _INERT:
            await self._admission.look()

    async def visit(self, views: Views) -> list[Finding]:
        findings = await self._attempts.see_through(views)
        overtaken = findings == [CONTENDED] and written_since(self._scan.began_at, views.last_seen)
        return [] if overtaken else findings

    async def finished_up_to(self, token: str) -> None:
        await self._job.report(Progress(Stage.REWRITING, outcome=self._outcome))

    async def _once(self, views: Views) -> list[Finding]:
        version, throttle = self._resource.version, self._scan.throttle
        path, listed = views.path(version), views.read.get(version, {})
        if not self._admission.may_mutate:
            await self._job.await_byte_rate(_size(listed))
            await throttle.patch(path, {}, accept=METADATA)
            return []
        if _is_partial(listed):
            views.read.clear()
        before = await views.through(version)
        reply = await throttle.patch(path, views.precondition(), dry_run=True)
        before = before | {"kind": reply["kind"]}  # an item of a built-in list has none
        if objection := objection_to(before, reply):
            return [objection]
        await self._job.await_byte_rate(_size(before))
        reply = await throttle.patch(path, views.precondition())
        if objection := objection_to(before, reply):
            return [Finding(Reason.CHANGED_BY_ADMISSION, objection.path or ("metadata", "managedFields"))]
        return []


def _is_partial(obj: Json) -> bool:
    return obj.get("kind") == "PartialObjectMetadata"


def _size(obj: Json) -> int:
    if obj and not _is_partial(obj):
        return stored_size(obj)
    return _HELM_RECORD_BYTES if dig(obj, "metadata", "labels", "owner") == "helm" else _SECRET_BYTES
