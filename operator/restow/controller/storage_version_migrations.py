"""restow can serve kube-storage-version-migrator's StorageVersionMigration in its place."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
from collections.abc import Collection

from restow.controller.saving import save
from restow.controller.showing import block
from restow.controller.sightings import Sighting
from restow.controller.turns import OperatorTurn
from restow.engine.job import Job
from restow.kube import errors
from restow.kube.crds import find_crd
from restow.kube.discovery import served_resources
from restow.migrate import steps
from restow.model.crd import Crd
from restow.model.durations import format_time
from restow.model.facts import Fact, Notice, Problem, kubectl, quoted
from restow.model.migration.automatic import Policy, new_migration
from restow.model.migration.permits import UpTo, permit
from restow.model.migration.phases import Phase, Status
from restow.model.migration.resource import REQUESTED, Migration
from restow.model.reasons import Reason
from restow.model.resources import Resource
from restow.model.values import Json, dig
from restow.report.wording import one_line
from restow.rewrite.rewriting import rewrite_resource

REQUESTS = Resource("migration.k8s.io", "v1alpha1", "storageversionmigrations")
_FOLLOWING = "Migrating"


def crd_named_by(request: Json) -> str:
    resource = dig(request, "spec", "resource") or {}
    return f"{resource.get('resource', '')}.{resource.get('group') or 'core'}"


def _condition(request: Json, kind: str) -> Json | None:
    items = dig(request, "status", "conditions") or ()
    return next((item for item in items if (item["type"], item["status"]) == (kind, "True")), None)


def _follows(request: Json) -> bool:
    """Tells whether it waits for a Migration's pass that began after it was made."""
    return bool(dig(_condition(request, "Running"), "reason") == _FOLLOWING)


def is_pending(request: Json) -> bool:
    return not (_condition(request, "Succeeded") or _condition(request, "Failed"))


@dataclasses.dataclass
class Requests:
    """These requests for one resource are pending. If a version is stale, a Migration does the work."""

    _job: Job
    _policy: Policy
    _turn: OperatorTurn
    _name: str
    _pending: list[Json]
    _built_in: Resource | None = None

    @classmethod
    async def read(
        cls, job: Job, policy: Policy, turn: OperatorTurn, name: str, sighting: Sighting
    ) -> Requests:
        found = []
        for request in sorted(sighting.requests):
            with contextlib.suppress(errors.NotFound, errors.NotServed):
                found.append(await job.api.get(REQUESTS.path(name=request)))
        return cls(job, policy, turn, name, list(filter(is_pending, found)))

    def migration_for(self, crd: Crd, taken_names: Collection[str]) -> Json | None:
        if not any(self._fault(request, crd) is None for request in self._pending):
            return None
        return new_migration(crd, self._policy, taken_names, {}, {"labels": {REQUESTED: "true"}})

    async def accept(self, crd: Crd | None, migration: Migration | None) -> None:
        if self._pending and crd is None:
            self._built_in = await self._find_built_in()
        for request in list(self._pending):
            if fault := self._fault(request, crd):
                await self._set(request, "Failed", fault)
            elif crd and crd.stale and not _follows(request):
                # Its maker may have just changed the encryption key, so no earlier write counts.
                if migration and migration.status.checkpoint:
                    migration.status.checkpoint = migration.status.checkpoint.voided()
                    await save(self._job.api, migration, observed=False)
                see = kubectl("get", "migrations.restow.dev")
                await self._set(
                    request, "Running", Notice(_FOLLOWING, Fact("operator.follows"), remedies=(see,))
                )

    async def answer(self, migration: Migration | None) -> float | None:
        """Gives the seconds until the next maintenance window, if a request waits for that."""
        crd = await find_crd(self._job.api, self._name) if self._pending else None
        if crd is None and self._built_in is None:
            return None
        allowed, stale = permit(self._policy.controls, self._job.api.now()), crd and crd.stale
        for request in list(self._pending):
            if migration and _follows(request):
                status = migration.status
            elif stale:
                continue
            elif hold := allowed.hold(UpTo.MIGRATE):
                await self._set(request, "Running", hold)
                continue
            else:
                try:
                    async with asyncio.timeout(allowed.seconds_left):
                        status = await self._rewrite_all(request, crd)
                except TimeoutError:
                    if not allowed.from_the_start:
                        raise
                    # It keeps no progress, so every later window would end the same way.
                    await self._set(request, "Failed", allowed.too_short(Fact("operator.whole-rewrite")))
                    continue
            if status.pruned_at and not stale:
                await self._set(request, "Succeeded", Notice(Reason.MIGRATED, Fact("operator.all-written")))
            elif status.phase is Phase.BLOCKED and not status.pruned_at:
                await self._set(request, "Failed", Notice(status.reason, quoted(status.message)))
        return allowed.next_window - allowed.now if self._pending and allowed.next_window else None

    async def _find_built_in(self) -> Resource | None:
        """Looks for the exact name: a request must not widen to a category or a glob."""
        served, silent = await served_resources(self._job.api)
        name = self._name.removesuffix(".core")
        for item in served:
            if item.name == name and {"list", "patch"} <= item.verbs:
                return item.resource
        if any(version.partition("/")[0] == name.partition(".")[2] for version in silent):
            raise Problem(Reason.API_ERROR, Fact("operator.api-silent", resource=name))
        return None

    async def _rewrite_all(self, request: Json, crd: Crd | None) -> Status:
        """With no version to leave, the request is for a new encryption key, so every object is written."""
        await self._set(request, "Running", Notice(Reason.REWRITING, Fact("operator.writing-all")))
        self._turn.report = None  # the CRD's Migration has no part in this pass
        job, status = dataclasses.replace(self._job, turn=self._turn), Status()
        if crd:
            outcome = await steps.rewrite_all(job, crd)
        else:
            assert self._built_in
            outcome = await rewrite_resource(job, self._built_in)
        if outcome.ok:
            status.pruned_at = self._job.api.now()
        else:
            block(status, outcome)
        return status

    def _fault(self, request: Json, crd: Crd | None) -> Notice | None:
        if crd is None and self._built_in is None:
            missing = Fact("operator.no-resource", resource=self._name.removesuffix(".core"))
            return Notice(Reason.BAD_INPUT, missing, remedies=(kubectl("api-resources"),))
        version = dig(request, "spec", "resource", "version")
        if crd and version and version not in crd.versions:
            return Notice(
                Reason.VERSION_NOT_FOUND, Fact("operator.no-version", crd=crd.name, version=version)
            )
        return None

    async def _set(self, request: Json, kind: str, cause: Notice) -> None:
        if kind != "Running":
            self._pending.remove(request)
        elif dig(_condition(request, kind), "reason") == cause.reason:
            return
        now = format_time(self._job.api.now())
        condition = {
            "type": kind,
            "status": "True",
            "reason": cause.reason,
            "message": one_line(cause),
            "lastUpdateTime": now,
        }
        request["status"] = {"conditions": [condition]}
        patch = {"metadata": {"uid": request["metadata"]["uid"]}, "status": request["status"]}
        with contextlib.suppress(errors.NotFound):
            await self._job.api.patch(
                REQUESTS.path(name=request["metadata"]["name"], subresource="status"), patch
            )
