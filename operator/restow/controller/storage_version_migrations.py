"""restow can serve kube-storage-version-migrator's StorageVersionMigration in its place."""

import asyncio
import contextlib
import dataclasses
from collections.abc import Collection

from restow.controller.look import Look
from restow.controller.status_updates import blocker, save
from restow.kube import errors
from restow.kube.crds import find_crd
from restow.kube.discovery import served_resources
from restow.migrate import steps
from restow.model.crd import Crd
from restow.model.durations import format_time
from restow.model.facts import Fact, Notice, Problem, kubectl, quoted
from restow.model.migration.automatic import new_migration
from restow.model.migration.permits import Permit, UpTo, permit_for
from restow.model.migration.resource import REQUESTED, Migration
from restow.model.migration.status import Phase
from restow.model.reasons import Reason
from restow.model.resources import Resource
from restow.model.values import Json, dig
from restow.report.wording import one_line
from restow.rewrite.rewriting import rewrite_resource

REQUESTS = Resource("migration.k8s.io", "v1alpha1", "storageversionmigrations")
_FOLLOWING = "Migrating"  # the reason of a request that waits for a pass which began after it was made
_ALL_WRITTEN = Notice(Reason.MIGRATED, Fact("operator.all-written"))


def crd_named_by(request: Json) -> str:
    resource = dig(request, "spec", "resource") or {}
    return f"{resource.get('resource', '')}.{resource.get('group') or 'core'}"


def _conditions(request: Json) -> dict[str, str]:
    """Returns the reason of each condition that holds."""
    items = dig(request, "status", "conditions") or ()
    return {item["type"]: item.get("reason", "") for item in items if item["status"] == "True"}


def is_pending(request: Json) -> bool:
    return _conditions(request).keys().isdisjoint({"Succeeded", "Failed"})


class Requests:
    """These are the pending requests for one resource. If a version is stale, a Migration does the work."""

    def __init__(self, look: Look) -> None:
        self._look = look
        self._api = look.job.api
        self._pending: list[Json] = []
        self._built_in: Resource | None = None

    async def read(self) -> None:
        for name in sorted(self._look.memory.requests):
            with contextlib.suppress(errors.NotFound, errors.NotServed):
                if is_pending(request := await self._api.get(REQUESTS.path(name=name))):
                    self._pending.append(request)

    def migration_for(self, crd: Crd, taken_names: Collection[str]) -> Json | None:
        if all(self._fault(request, crd) for request in self._pending):
            return None
        return new_migration(crd, self._look.policy, taken_names, {}, {"labels": {REQUESTED: "true"}})

    async def accept(self, crd: Crd | None, migration: Migration | None) -> None:
        """Before the Migration works, this fails the faulty requests and has the others follow it."""
        if self._pending and crd is None:
            self._built_in = await self._find_built_in()
        for request in list(self._pending):
            if fault := self._fault(request, crd):
                await self._set(request, "Failed", fault)
            elif crd and crd.stale and _conditions(request).get("Running") != _FOLLOWING:
                # Its maker may have just changed the encryption key, so no earlier write counts.
                if migration and migration.status.checkpoint:
                    migration.status.checkpoint = migration.status.checkpoint.voided()
                    await save(self._api, migration, observed=False)
                see = kubectl("get", "migrations.restow.dev")
                follows = Notice(_FOLLOWING, Fact("operator.follows"), remedies=(see,))
                await self._set(request, "Running", follows)

    async def answer(self, migration: Migration | None) -> None:
        """After the Migration has worked, this passes its result on, or writes every object itself."""
        crd = await find_crd(self._api, self._look.name) if self._pending else None
        if crd is None and self._built_in is None:
            return
        permit, stale = permit_for(self._look.policy.controls, self._api.now()), crd and crd.stale
        for request in list(self._pending):
            if migration and _conditions(request).get("Running") == _FOLLOWING:
                status = migration.status
                if status.pruned_at and not stale:
                    await self._set(request, "Succeeded", _ALL_WRITTEN)
                elif status.phase is Phase.BLOCKED and not status.pruned_at:
                    await self._set(request, "Failed", Notice(status.reason, quoted(status.message)))
            elif not stale:
                await self._set(request, *await self._rewrite_all(request, crd, permit))
        if self._pending and permit.next_window:
            self._look.again_at(permit.next_window)

    async def _rewrite_all(self, request: Json, crd: Crd | None, permit: Permit) -> tuple[str, Notice]:
        """With no version to leave, the request is for a new encryption key. Returns its next condition."""
        if hold := permit.hold(UpTo.MIGRATE):
            return "Running", hold
        await self._set(request, "Running", Notice(Reason.REWRITING, Fact("operator.writing-all")))
        self._look.turn.report = None  # the CRD's Migration has no part in this pass
        job = dataclasses.replace(self._look.job, turn=self._look.turn)
        try:
            async with asyncio.timeout(permit.seconds_left):
                if crd:
                    outcome = await steps.rewrite_all(job, crd)
                else:
                    assert self._built_in
                    outcome = await rewrite_resource(job, self._built_in)
        except TimeoutError:
            if not permit.from_the_start:
                raise
            # It keeps no progress, so every later window would end the same way.
            return "Failed", permit.too_short(Fact("operator.whole-rewrite"))
        return ("Succeeded", _ALL_WRITTEN) if outcome.ok else ("Failed", blocker(outcome))

    async def _find_built_in(self) -> Resource | None:
        """Looks for the exact name: a request must not widen to a category or a glob."""
        served, silent = await served_resources(self._api)
        name = self._look.name.removesuffix(".core")
        for item in served:
            if item.name == name and {"list", "patch"} <= item.verbs:
                return item.resource
        if any(version.partition("/")[0] == name.partition(".")[2] for version in silent):
            raise Problem(Reason.API_ERROR, Fact("operator.api-silent", resource=name))
        return None

    def _fault(self, request: Json, crd: Crd | None) -> Notice | None:
        if crd is None and self._built_in is None:
            missing = Fact("operator.no-resource", resource=self._look.name.removesuffix(".core"))
            return Notice(Reason.BAD_INPUT, missing, remedies=(kubectl("api-resources"),))
        version = dig(request, "spec", "resource", "version")
        if crd and version and version not in crd.versions:
            unknown = Fact("common.no-version", crd=crd.name, version=version, known=tuple(crd.versions))
            return Notice(Reason.VERSION_NOT_FOUND, unknown)
        return None

    async def _set(self, request: Json, kind: str, cause: Notice) -> None:
        if kind != "Running":
            self._pending.remove(request)
        elif _conditions(request).get(kind) == cause.reason:
            return
        condition = {"type": kind, "status": "True", "reason": cause.reason, "message": one_line(cause)}
        request["status"] = {"conditions": [condition | {"lastUpdateTime": format_time(self._api.now())}]}
        path = REQUESTS.path(name=request["metadata"]["name"], subresource="status")
        patch = {"metadata": {"uid": request["metadata"]["uid"]}, "status": request["status"]}
        with contextlib.suppress(errors.NotFound):
            await self._api.patch(path, patch)
