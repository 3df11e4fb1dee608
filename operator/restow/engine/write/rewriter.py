"""Stores a proven object in the storage version and relabels its owners, in one write.

That write goes through the storage version. Where it would change the object or be refused, there are other
routes: through an old version, or to the status.
"""

import contextlib
from dataclasses import dataclass, replace

from restow.engine.failures import refusal
from restow.engine.proof.losses import lacks_defaults
from restow.engine.proof.plan import ProofPlan
from restow.engine.proof.prover import Proof
from restow.engine.views import Views
from restow.engine.write.guarded import GuardedWrites
from restow.engine.write.relabelling import Labels, plan_labels
from restow.engine.write.sizes import at_limit, stored_size
from restow.kube import errors
from restow.kube.client import METADATA, Api
from restow.model.findings import Cause, Finding
from restow.model.ownership import lost_owners, version_of, with_heirs
from restow.model.paths import Path
from restow.model.reasons import Reason
from restow.model.schema.comparison import gains_defaults
from restow.model.schema.merging import may_be_redivided
from restow.model.schema.tree import keeps_all, with_defaults
from restow.model.values import Json, content, differences

_ERASES = Finding(Reason.REJECTED, cause=Cause.OWNERS_ERASED)
_SIGNS_OF_AN_EDIT = ("generation", "labels", "annotations", "finalizers", "ownerReferences")
_INVALID = (Reason.MISSING_REQUIRED, Reason.FAILS_VALIDATION)


@dataclass(frozen=True)
class _Route:
    version: str
    subresource: str | None = None
    relabels: bool = True


@dataclass(frozen=True)
class _Write:
    views: Views
    proof: Proof
    labels: Labels
    size: int
    adds_defaults: bool  # if it goes through the target, which then takes fields from their owners


class _RouteClosed(Exception):
    def __init__(self, objection: Finding) -> None:
        self.objection = objection


class Rewriter:
    def __init__(self, api: Api, plan: ProofPlan, writes: GuardedWrites, *, dry_run: bool) -> None:
        self._api = api
        self._plan = plan
        self._crd = crd = plan.crd
        self._schema = crd.schema(plan.target)
        self._writes = writes
        self._admission = writes.admission
        self._dry_run = dry_run
        self._main = _Route(plan.target)
        self._gains_defaults = any(gains_defaults(crd.schema(old), self._schema) for old in plan.witnesses)
        self._redivides = any(may_be_redivided(crd.schema(old), self._schema) for old in plan.sources)

    @property
    def needs_target_view(self) -> bool:
        """Tells whether so many objects will be read through the target that a list is cheaper."""
        return self._admission.may_mutate or self._admission.found_mutation or self._gains_defaults

    async def rewrite(self, views: Views, proof: Proof) -> list[Finding]:
        labels = await plan_labels(self._plan, views, proof.stored)
        if proof.in_target and not labels.changed:
            return labels.findings
        size = stored_size(proof.stored | {"metadata": views.metadata | {"managedFields": labels.entries}})
        near_limit = labels.entries and at_limit(0, size)  # only then is it worth encoding each view
        if near_limit and at_limit(min(map(stored_size, views.read.values())), size):
            return [Finding(Reason.REJECTED, cause=Cause.AT_SIZE_LIMIT)]
        write = _Write(views, proof, labels, size, await self._adds_defaults(views, proof))
        for route in self._routes_through_sources(write):
            try:
                findings = await self._send(write, route)
            except _RouteClosed:
                continue
            return await self._after_source(write, route, findings)
        try:
            return await self._through_target(write)
        except _RouteClosed as closed:
            return await self._through_status(write, closed.objection)

    async def _adds_defaults(self, views: Views, proof: Proof) -> bool:
        may = not proof.in_target and (self._gains_defaults or self._plan.target in views.read)
        return may and lacks_defaults(await views.through(self._plan.target), self._schema)

    def _elsewhere(self, labels: Labels) -> set[str]:
        """Returns the other versions that entries are to stay in."""
        return {*map(version_of, labels.entries)} - {self._plan.target}

    # The routes

    def _routes_through_sources(self, write: _Write) -> list[_Route]:
        """Returns the routes that store the target's defaults without an edit.

        Through the target, restow would own the defaults, the generation would rise, and admission might
        refuse. That they are missing also shows that the object is stored in a source, so a write through
        that one has no newer field to drop.
        """
        if not write.adds_defaults:
            return []
        view = write.views.read[self._plan.target]
        holders = [version for version in self._plan.sources if self._holds_all(version, view)]
        # If that version shows a field that the target lacks, relabelling would erase managedFields.
        return [_Route(version, relabels=relabels) for version in holders for relabels in (True, False)]

    def _holds_all(self, version: str, view: Json) -> bool:
        if version not in self._crd.served:
            return False
        if self._crd.webhook:
            return self._plan.sources == (version,)
        return keeps_all(view, self._crd.schema(version))

    async def _after_source(self, write: _Write, route: _Route, findings: list[Finding]) -> list[Finding]:
        """Gives the object the labels that a write through a source could not."""
        if self._dry_run:
            return findings
        unlabelled = write.labels.changed and not route.relabels
        if not unlabelled and await self._still_trackable(write):
            return findings
        # Stored in the target, the object has its defaults, and a write through it changes nothing.
        write.views.read.clear()
        await write.views.through(self._plan.target)
        labels = await plan_labels(self._plan, write.views, write.proof.stored, force=not unlabelled)
        try:
            return await self._through_target(replace(write, labels=labels, adds_defaults=False))
        except _RouteClosed as closed:
            return [replace(closed.objection, reason=Reason.OWNERSHIP_NOT_MOVED)]

    async def _still_trackable(self, write: _Write) -> bool:
        """A webhook may pass the object's new defaults on to a version that cannot hold them."""
        if self._crd.webhook and self._elsewhere(write.labels):
            with contextlib.suppress(errors.Refused):
                reply = await self._api.patch(write.views.path(self._plan.target), {}, dry_run=True)
                return not lost_owners(write.labels.entries, reply)
        return True

    async def _through_target(self, write: _Write) -> list[Finding]:
        """If an entry that stays in its version would cost the object all of them, every entry moves."""
        try:
            return await self._send(write, self._main)
        except _RouteClosed as closed:
            if closed.objection != _ERASES or not self._elsewhere(write.labels):
                raise
        labels = await plan_labels(self._plan, write.views, write.proof.stored, force=True)
        return await self._send(replace(write, labels=labels), self._main)

    async def _through_status(self, write: _Write, objection: Finding) -> list[Finding]:
        """Stores an object that admission or validation holds. The status ignores managedFields."""
        if write.proof.in_target or not self._crd.has_status(self._plan.target):
            return [objection]
        try:
            findings = await self._send(write, _Route(self._plan.target, "status", relabels=False))
        # A missing subresource answers just as a deleted object does.
        except (_RouteClosed, errors.NotFound, errors.MissingPermission):
            return [objection]
        return [replace(objection, reason=Reason.OWNERSHIP_NOT_MOVED)] if write.labels.changed else findings

    # One write

    async def _send(self, write: _Write, route: _Route) -> list[Finding]:
        """Returns the warnings of a write that went through, or raises _RouteClosed."""
        views, labels = write.views, write.labels
        path, patch = views.path(route.version, route.subresource), views.precondition()
        expected = views.entries
        if labels.changed and route.relabels:
            expected = labels.entries
            patch["metadata"]["managedFields"] = expected or [{}]  # the server ignores an empty list
        if write.adds_defaults and route == self._main and expected and not at_limit(0, 2 * write.size):
            patch["metadata"]["managedFields"] = with_heirs(expected, self._crd.api_version(route.version))
        try:
            compared = await self._rehearse(write, route, patch, expected)
            if self._dry_run:
                return labels.findings
            await self._writes.prepare(write.size, labels.moved if route.relabels else [])
            views.sent = expected
            reply = await self._writes.send(path, patch, accept=METADATA)
        except errors.Refused as error:
            raise _RouteClosed(refusal(error, views)) from None
        unforeseen = [] if compared else await self._unforeseen(write, route, reply)
        return labels.findings + unforeseen + await self._owners_after(write, expected, reply)

    async def _rehearse(self, write: _Write, route: _Route, patch: Json, expected: list[Json]) -> bool:
        """Tries a write that is in doubt as a dry run. It tells whether it has compared the values too."""
        views, admission = write.views, self._admission
        suspect = admission.wants_dry_run(write.proof.stored)
        if not (suspect or self._dry_run or self._may_erase_owners(write, route)):
            return False
        reply = await self._writes.dry_run(views.path(route.version, route.subresource), patch)
        if lost_owners(expected, reply):
            raise _RouteClosed(_ERASES)
        if not suspect and route.version not in views.read:
            return False
        await views.through(route.version)
        if changed := self._mutated(write, route.version, reply):
            raise _RouteClosed(Finding(Reason.REJECTED, changed, cause=Cause.ADMISSION_CHANGES))
        admission.passed(write.proof.stored)
        return True

    def _may_erase_owners(self, write: _Write, route: _Route) -> bool:
        """The server converts the object to each entry's version, and erases them all if one fails."""
        reasons: set[str] = {finding.reason for finding in write.proof.findings}
        only_gains_defaults = not self._crd.webhook and route.relabels and reasons == {Reason.VALUE_ADDED}
        if route != self._main and not only_gains_defaults:
            return True
        if self._crd.webhook and not self._elsewhere(write.labels).issubset(self._plan.witnesses):
            return True
        # It does the same when a list item lacks its key.
        return self._redivides or not reasons.isdisjoint(_INVALID)

    def _mutated(self, write: _Write, version: str, after: Json) -> Path | None:
        """Returns the first change that storing the object in the target does not explain."""
        before = write.views.read[version]
        if version == self._plan.target:
            before, after = with_defaults(before, self._schema), with_defaults(after, self._schema)
        elif after["metadata"].get("generation") == before["metadata"].get("generation"):
            # The rest of this reply has been through the storage version, and the proof has judged that.
            before, after = {"metadata": before["metadata"]}, {"metadata": after["metadata"]}
        judged = {item.path for item in write.proof.findings if item.reason not in _INVALID}
        for difference in differences(content(before), content(after)):
            if version == self._plan.target or difference.path not in judged:
                self._admission.found_mutation = True
                return difference.path
        return None

    async def _unforeseen(self, write: _Write, route: _Route, reply: Json) -> list[Finding]:
        """Returns what admission did to a write that was not tried first."""
        views = write.views
        version = route.version if route.version in views.read else next(iter(views.read))
        before = views.read[version]["metadata"]
        if all(before.get(key) == reply["metadata"].get(key) for key in _SIGNS_OF_AN_EDIT):
            return []
        with contextlib.suppress(errors.ApiError):
            after = await self._api.get(views.path(version))
            if after["metadata"]["resourceVersion"] == reply["metadata"]["resourceVersion"]:
                changed = self._mutated(write, version, after)
                return [Finding(Reason.CHANGED_BY_ADMISSION, changed)] if changed else []
        return []

    async def _owners_after(self, write: _Write, expected: list[Json], reply: Json) -> list[Finding]:
        left = await self._writes.mend_owners(write.views.path(self._plan.target), expected, reply)
        if left is None:
            return []
        if not left:
            return [Finding(Reason.OWNERSHIP_LOST)]
        # For an object that needed nothing else, the whole write has failed.
        reason = Reason.REJECTED if write.proof.in_target else Reason.OWNERSHIP_NOT_MOVED
        return [Finding(reason, cause=Cause.OWNERS_KEPT)]
