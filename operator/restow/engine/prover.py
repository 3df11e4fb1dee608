"""Finds out what storing one object in the target version would do to it. Nothing is written."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import replace

from restow.engine.moves import with_moves
from restow.engine.proof_plan import (
    Proof,
    ProofPlan,
    broken_rules,
    judge,
    lacks_defaults,
    losses_unseen,
    wrong_types,
)
from restow.engine.throttle import Throttle
from restow.engine.validation.validator import Validator
from restow.engine.views import Views
from restow.kube import errors
from restow.kube.client import Api
from restow.kube.conversion_webhook import WebhookClient, WebhookRefused, WebhookUnreachable
from restow.model.facts import Problem
from restow.model.findings import Cause, Finding, blocks
from restow.model.prunes import written_since_the_flip
from restow.model.reasons import Reason
from restow.model.schema.tree import ANYTHING, as_stored, prune, with_defaults
from restow.model.values import Json, content, dig, same

_FEWEST_IN_BULK = 50


class Prover:
    def __init__(
        self,
        api: Api,
        plan: ProofPlan,
        webhook: WebhookClient | None = None,
        throttle: Throttle | None = None,
        validator: Validator | None = None,
    ) -> None:
        """`webhook` is needed before the flip, when a dry run converts nothing. After it, it saves time."""
        self._api = api
        self._plan = plan
        self._webhook = webhook
        self._throttle = throttle
        self._crd = plan.crd
        self._schema = plan.crd.schema(plan.target)
        self._validator = None if validator is None or validator.idle else validator
        self._validated: dict[Views, tuple[Json, list[Finding]]] = {}
        self._in_bulk = webhook is not None
        self._came_back: dict[tuple[Views, str], tuple[Json, Json]] = {}

    async def preview(self, batch: Sequence[Views]) -> None:
        """One request does for a page what would otherwise take one for each object."""
        self._came_back.clear()
        self._validated.clear()
        with contextlib.suppress(RecursionError):
            await self._validate([views for views in batch if self._plan.target in views.read])
        for version in self._plan.witnesses:
            ready = [views for views in batch if {version, self._plan.target} <= views.read.keys()]
            if self._webhook and self._in_bulk and len(ready) >= _FEWEST_IN_BULK:
                try:
                    await self._convert_back(self._webhook, ready, version)
                except WebhookUnreachable:  # as it usually is from outside the cluster
                    self._in_bulk = False
                except (WebhookRefused, RecursionError):
                    pass  # one object is to blame, and its own proof names it

    async def _validate(self, batch: list[Views]) -> None:
        if self._validator:
            shown = [views.read[self._plan.target] for views in batch]
            found = await self._validator.findings([with_defaults(view, self._schema) for view in shown])
            self._validated.update(zip(batch, zip(shown, found, strict=True), strict=True))

    async def _new_rules(self, views: Views) -> list[Finding]:
        """Returns what the target's validation makes of the object, CEL rules and formats included."""
        if self._validator is None:
            return []
        view = await views.through(self._plan.target)
        if views not in self._validated or self._validated[views][0] is not view:
            await self._validate([views])
        return [
            # Once the flag has moved, holding the object back would not thaw it. The write itself will tell.
            replace(item, reason=Reason.FAILS_VALIDATION)
            if item.reason == Reason.OBJECT_FROZEN and not self._plan.before_flip
            else item
            for item in self._validated[views][1]
            if not (self._crd.webhook and item.reason == Reason.EDITS_RESTRICTED)  # it may be no new rule
        ]

    async def _convert_back(self, webhook: WebhookClient, batch: list[Views], version: str) -> None:
        stored = [with_defaults(views.read[self._plan.target], self._schema) for views in batch]
        _, reply = await webhook.review(stored, self._crd.api_version(version))
        converted = dig(reply, "response", "convertedObjects")
        if dig(reply, "response", "result", "status") != "Success" or not isinstance(converted, list):
            return
        old = self._crd.schema(version)
        for views, after in zip(batch, converted, strict=False):
            if isinstance(dig(after, "metadata"), dict):
                after = prune(after, old)
                findings = judge(views.read[version], after, old, self._plan.allow_loss)
                # Whatever is in doubt is left to the API server, which has rules of its own for metadata.
                if not blocks(findings) and all(item.path[0] != "metadata" for item in findings):
                    self._came_back[views, version] = views.read[version], after

    async def prove(self, views: Views) -> Proof:
        plan = self._plan
        if views.in_target:
            proof = replace(await self._as_target_shows(views), in_target=True)
        else:
            proof = await (
                self._by_conversion(views) if plan.witnesses and plan.crd.webhook else self._by_schemas(views)
            )
            if await self._only_target_can_hold(views):
                proof.in_target = True
                proof.findings = [item for item in proof.findings if item.reason != Reason.VALUE_ADDED]
            self._require_sight(views, proof)
        if not (views.in_target and plan.sources):  # or else it has been written since the pass began
            proof.findings += losses_unseen(plan, views.read)
        return proof

    async def _only_target_can_hold(self, views: Views) -> bool:
        """Such an object needs no write, which would cost it those fields if the flag moved back."""
        if not self._plan.target_holds_more:
            return False
        view = await views.through(self._plan.target)
        return not any(same(view, prune(view, self._crd.schema(old))) for old in self._plan.sources)

    def _require_sight(self, views: Views, proof: Proof) -> None:
        """An unserved source stops the run at the first object that may be stored in it."""
        crd = self._crd
        for obstacle in () if proof.in_target else self._plan.obstacles:
            if crd.storage not in crd.served or not written_since_the_flip(crd, views.metadata):
                raise Problem(obstacle.reason, obstacle.fact, *obstacle.remedies)

    async def _as_target_shows(self, views: Views) -> Proof:
        stored = with_defaults(await views.through(self._plan.target), self._schema)
        return Proof(wrong_types(stored, self._schema), stored)

    async def _by_schemas(self, views: Views) -> Proof:
        proof = await (self._by_comparison(views) if self._plan.witnesses else self._as_target_shows(views))
        if not blocks(proof.findings):
            proof.findings += await self._new_rules(views)
        return proof

    async def _by_comparison(self, views: Views) -> Proof:
        findings: list[Finding] = []
        suspect, after = not self._plan.sees_every_source, {}
        for version in self._plan.witnesses:
            before, old = await views.through(version), self._crd.schema(version)
            stored = after[version] = as_stored(before, self._schema)
            findings += judge(before, stored, old, self._plan.allow_loss)
            suspect = suspect or bool(broken_rules(stored, old, self._schema))
        if (suspect or len(self._plan.witnesses) > 1) and not blocks(findings):
            # An old version hides the fields that only the target has, so only the target can confirm.
            stored = with_defaults(await views.through(self._plan.target), self._schema)
            findings += broken_rules(stored, old, self._schema)
        return Proof(findings + wrong_types(stored, self._schema), stored, after=after)

    async def _by_conversion(self, views: Views) -> Proof:
        shown = [version for version in self._plan.witnesses if await self._shows(views, version)]
        stored = with_defaults(await views.through(self._plan.target), self._schema)
        if not shown and self._plan.sees_every_source:
            # No source shows it, so it is in none. The way back is thus open though the webhook has gone.
            return Proof([], stored, in_target=not self._plan.writes_all)
        if findings := wrong_types(stored, self._schema):
            return Proof(findings, stored)
        holders = [name for name in shown if not lacks_defaults(views.read[name], self._crd.schema(name))]
        after = {}
        for version in holders:
            if (result := await self._round_trip(views, version, stored)) is None:
                return Proof([Finding(Reason.REJECTED, cause=Cause.ADMISSION_CHANGES)], stored)
            after[version] = result
            before = views.read[version]
            judged = judge(before, result, self._crd.schema(version), self._plan.allow_loss)
            findings += with_moves(judged, before, result, stored, self._schema)
        faults = broken_rules(stored, ANYTHING, self._schema) + await self._new_rules(views)
        return Proof(findings + self._weighed(views, holders, faults), stored, after=after)

    def _weighed(self, views: Views, holders: list[str], faults: list[Finding]) -> list[Finding]:
        """A conversion that makes a valid object invalid has failed, though it loses nothing."""
        if not faults or self._plan.trusts_conversion:
            return faults
        if all(broken_rules(views.read[name], ANYTHING, self._crd.schema(name)) for name in holders):
            return faults
        return [replace(fault, reason=Reason.INVALID_CONVERSION) for fault in faults]

    async def _shows(self, views: Views, version: str) -> bool:
        try:
            await views.through(version)
        except (errors.ConversionFailed, errors.WebhookDown):
            return False  # reading an object in the version that it is stored in converts nothing
        return True

    async def _round_trip(self, views: Views, version: str, stored: Json) -> Json | None:
        """Returns what `version` shows of the object after a rewrite. None if admission hides that."""
        before = await views.through(version)
        if (known := self._came_back.get((views, version))) and known[0] is before:
            return known[1]

        async def dry_run(subresource: str | None = None) -> Json:
            path = views.path(version, subresource)
            send = functools.partial(self._api.patch, path, views.precondition(), dry_run=True, patience=0)
            return await (self._throttle.send(send) if self._throttle else send())

        if self._webhook and self._plan.before_flip:
            back = await self._webhook.convert(stored, self._crd.api_version(version))
            pruned: Json = prune(back, self._crd.schema(version))
            return pruned
        # Admission can refuse or alter the dry run. On /status it cannot touch the rest of the object.
        try:
            after = await dry_run()
        except errors.Refused:
            if not self._crd.has_status(version):
                raise
            return await dry_run("status")
        edited = after["metadata"].get("generation") != before["metadata"].get("generation")
        if not edited and same(content(before)["metadata"], content(after)["metadata"]):
            return after
        if self._crd.has_status(version):
            return await dry_run("status")
        return None if edited else after
