"""Proves one object: by its schemas under strategy None, or else by a trip through the webhook and back."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from restow.engine.pacing import Throttle
from restow.engine.proof.losses import broken_rules, judge, lacks_defaults, losses_unseen, wrong_types
from restow.engine.proof.moved_values import with_moves
from restow.engine.proof.plan import ProofPlan
from restow.engine.validation.validator import Validator
from restow.engine.views import Views
from restow.kube import errors
from restow.kube.conversion_webhook import WebhookClient, WebhookRefused, WebhookUnreachable
from restow.model.facts import Problem
from restow.model.findings import Cause, Finding, blocks
from restow.model.prunes import written_since_the_flip
from restow.model.reasons import Reason
from restow.model.schema.tree import ANYTHING, as_stored, keeps_all, prune, with_defaults
from restow.model.values import Json, content, dig, same

_FEWEST_IN_BULK = 50


@dataclass
class Proof:
    findings: list[Finding]
    stored: Json  # the object as etcd will hold it
    in_target: bool = False  # it is known to be stored in the target version already
    after: dict[str, Json] = field(default_factory=dict)  # what each witness will show of it


class Prover:
    def __init__(
        self, plan: ProofPlan, throttle: Throttle, webhook: WebhookClient | None, validator: Validator | None
    ) -> None:
        """`webhook` is needed before the flip, when a dry run converts nothing. After it, it saves time."""
        self._plan = plan
        self._throttle = throttle
        self._webhook = self._bulk_webhook = webhook
        self._crd = plan.crd
        self._schema = plan.crd.schema(plan.target)
        self._validator = None if validator is None or validator.idle else validator
        # What was found for a whole page. Each result is kept with the view that it holds for.
        self._validated: dict[Views, tuple[Json, list[Finding]]] = {}
        self._came_back: dict[tuple[Views, str], tuple[Json, Json]] = {}

    async def prove(self, views: Views) -> Proof:
        plan = self._plan
        if views.in_target:
            proof = replace(await self._as_target_shows(views), in_target=True)
        else:
            converts = plan.witnesses and self._crd.webhook
            proof = await (self._by_conversion(views) if converts else self._by_schemas(views))
            if await self._only_target_can_hold(views):
                proof.in_target = True
                proof.findings = [item for item in proof.findings if item.reason != Reason.VALUE_ADDED]
        if not proof.in_target:
            self._require_sight(views)
        if not (views.in_target and plan.sources):  # or else it has been written since the pass began
            proof.findings += losses_unseen(plan, views.read)
        return proof

    async def preview(self, batch: Sequence[Views]) -> None:
        """Does for a page, in one request, what would otherwise take one for each object."""
        self._came_back.clear()
        self._validated.clear()
        shown = [views for views in batch if self._plan.target in views.read]
        if self._validator:
            with contextlib.suppress(RecursionError):
                await self._validate(self._validator, shown)
        for version in self._plan.witnesses:
            ready = [views for views in shown if version in views.read]
            if self._bulk_webhook and len(ready) >= _FEWEST_IN_BULK:
                try:
                    await self._convert_back(self._bulk_webhook, ready, version)
                except WebhookUnreachable:  # as it usually is from outside the cluster
                    self._bulk_webhook = None
                except (WebhookRefused, RecursionError):
                    pass  # one object is to blame, and its own proof names it

    async def _stored(self, views: Views) -> Json:
        """Returns the object as the target version will hold it."""
        stored: Json = with_defaults(await views.through(self._plan.target), self._schema)
        return stored

    async def _as_target_shows(self, views: Views) -> Proof:
        stored = await self._stored(views)
        return Proof(wrong_types(stored, self._schema), stored)

    async def _only_target_can_hold(self, views: Views) -> bool:
        """Such an object needs no write, which would cost it those fields if the flag moved back."""
        if not self._plan.target_holds_more:
            return False
        view = await views.through(self._plan.target)
        return not any(keeps_all(view, self._crd.schema(old)) for old in self._plan.sources)

    def _require_sight(self, views: Views) -> None:
        """Stops the run at the first object that may be stored in an unserved source."""
        crd = self._crd
        for obstacle in self._plan.obstacles:
            if crd.storage not in crd.served or not written_since_the_flip(crd, views.metadata):
                raise Problem(obstacle.reason, obstacle.fact, *obstacle.remedies)

    # The target's validation, CEL rules and formats included

    async def _new_rules(self, views: Views) -> list[Finding]:
        if self._validator is None:
            return []
        view = await views.through(self._plan.target)
        if views not in self._validated or self._validated[views][0] is not view:
            await self._validate(self._validator, [views])
        findings = []
        for item in self._validated[views][1]:
            if item.reason == Reason.OBJECT_FROZEN and not self._plan.before_flip:
                # Holding the object back would no longer thaw it. The write itself will tell.
                findings.append(replace(item, reason=Reason.FAILS_VALIDATION))
            elif not (item.reason == Reason.EDITS_RESTRICTED and self._crd.webhook):  # it may be no new rule
                findings.append(item)
        return findings

    async def _validate(self, validator: Validator, batch: list[Views]) -> None:
        shown = [views.read[self._plan.target] for views in batch]
        found = await validator.findings([with_defaults(view, self._schema) for view in shown])
        for views, view, findings in zip(batch, shown, found, strict=True):
            self._validated[views] = view, findings

    # Under strategy None

    async def _by_schemas(self, views: Views) -> Proof:
        proof = await (self._by_comparison(views) if self._plan.witnesses else self._as_target_shows(views))
        if not blocks(proof.findings):
            proof.findings += await self._new_rules(views)
        return proof

    async def _by_comparison(self, views: Views) -> Proof:
        plan = self._plan
        findings: list[Finding] = []
        after = {}
        # An old version hides the fields that only the target has, so only the target can confirm a fault.
        ask_target = not plan.sees_every_source or len(plan.witnesses) > 1
        for version in plan.witnesses:
            before, old = await views.through(version), self._crd.schema(version)
            stored = after[version] = as_stored(before, self._schema)
            findings += judge(before, stored, old, plan.allow_loss)
            ask_target = ask_target or bool(broken_rules(stored, old, self._schema))
        if ask_target and not blocks(findings):
            stored = await self._stored(views)
            findings += broken_rules(stored, old, self._schema)
        return Proof(findings + wrong_types(stored, self._schema), stored, after=after)

    # Behind a webhook

    async def _by_conversion(self, views: Views) -> Proof:
        shown = [version for version in self._plan.witnesses if await _shows(views, version)]
        stored = await self._stored(views)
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
            before, after[version] = views.read[version], result
            judged = judge(before, result, self._crd.schema(version), self._plan.allow_loss)
            findings += with_moves(judged, before, result, stored, self._schema)
        faults = broken_rules(stored, ANYTHING, self._schema) + await self._new_rules(views)
        # A conversion that makes a valid object invalid has failed, though it loses nothing.
        if faults and not self._plan.trusts_conversion and self._was_valid(views, holders):
            faults = [replace(fault, reason=Reason.INVALID_CONVERSION) for fault in faults]
        return Proof(findings + faults, stored, after=after)

    def _was_valid(self, views: Views, holders: list[str]) -> bool:
        return any(not broken_rules(views.read[name], ANYTHING, self._crd.schema(name)) for name in holders)

    async def _round_trip(self, views: Views, version: str, stored: Json) -> Json | None:
        """Returns what `version` shows of the object after a rewrite, or None if admission hides that."""
        before = await views.through(version)
        if (known := self._came_back.get((views, version))) and known[0] is before:
            return known[1]
        if self._webhook and self._plan.before_flip:
            back = await self._webhook.convert(stored, self._crd.api_version(version))
            pruned: Json = prune(back, self._crd.schema(version))
            return pruned
        # Admission can refuse or alter the dry run. On /status it cannot touch the rest of the object.
        has_status = self._crd.has_status(version)
        try:
            after = await self._throttle.patch(views.path(version), views.precondition(), dry_run=True)
        except errors.Refused:
            if not has_status:
                raise
        else:
            edited = after["metadata"].get("generation") != before["metadata"].get("generation")
            marked = not same(content(before)["metadata"], content(after)["metadata"])
            if not (has_status and (edited or marked)):
                return None if edited else after
        return await self._throttle.patch(views.path(version, "status"), views.precondition(), dry_run=True)

    async def _convert_back(self, webhook: WebhookClient, batch: list[Views], version: str) -> None:
        stored = [await self._stored(views) for views in batch]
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


async def _shows(views: Views, version: str) -> bool:
    try:
        await views.through(version)
    except (errors.ConversionFailed, errors.WebhookDown):
        return False  # reading an object in the version that it is stored in converts nothing
    return True
