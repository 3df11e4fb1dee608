"""The pass that rewrites goes on where an earlier one ended, and accounts for what that one left at risk."""

import contextlib

from restow.engine.views import Views
from restow.kube import errors
from restow.migrate.bookmark import FEWEST_OBJECTS, leave_bookmark, read_bookmark, set_condition
from restow.migrate.sweep import Sweep
from restow.model.findings import AtRisk, Cause, Finding, Tally, blocks
from restow.model.migration.checkpoint import Checkpoint, written_since
from restow.model.migration.given_up import given_up_condition
from restow.model.paths import Path, allowed
from restow.model.reasons import Reason


class ResumableSweep(Sweep):
    """Leaves a checkpoint in its outcome after each page."""

    _resumed = False  # `scan.began_at` is an earlier pass's, so each newer object is in the target
    _retrying = False
    _owes_bookmark = False

    async def resume(self, checkpoint: Checkpoint | None, *, bookmarked: bool) -> None:
        self._outcome.rewriting = True
        if bookmarked:
            self._scan.began_at = read_bookmark(self._plan.crd, self._job.settle)
            self._resumed = bool(self._scan.began_at)
            self._owes_bookmark = not self._resumed
            if self._plan.sources and self._plan.allow_loss:  # or the operator would blame another client
                note = given_up_condition(self._watch.latest, self._plan.allow_loss, self._job.api.now())
                await set_condition(self._job.api, self._plan.crd.name, note)
        if not (checkpoint and checkpoint.holds_for(self._plan.crd)):
            at_risk = self._left_at_risk(checkpoint) if checkpoint else None
            self._outcome.tally = Tally(most_named=self._job.most_named, at_risk=at_risk)
            await self._pages("")
            return
        self._scan.began_at, self._resumed = checkpoint.watermark, True
        self._outcome.tally = checkpoint.tally.copy()
        if checkpoint.token:
            await self._pages(checkpoint.token)
            return
        if checkpoint.tally.blocked:
            await self._retry_blocked(checkpoint.tally)
        await self.finished_up_to("")

    def _left_at_risk(self, earlier: Checkpoint) -> AtRisk | None:
        """Returns what a pass under an earlier state of the CRD left at risk, and is still at risk."""
        plan = self._plan

        def may_be_lost(path: Path) -> bool:
            has_a_place = not plan.crd.webhook and plan.crd.schema(plan.target).at(path) is not None
            return not has_a_place and not allowed(plan.allow_loss, path)

        same_way = earlier.revision.uid == plan.crd.uid and plan.target not in earlier.sources
        return earlier.tally.risks(earlier.watermark, may_be_lost) if same_way else None

    async def _retry_blocked(self, before: Tally) -> None:
        tally = self._outcome.tally = before.without_blocked()
        allow_loss = self._plan.allow_loss
        tally.at_risk = before.risks(self._scan.began_at, lambda path: not allowed(allow_loss, path))
        self._retrying = True
        if before.blocked == len(before.named):
            await self.prepare()
            batch = [self._scan.views(item.namespace, item.name) for item in before.named]
            for views in batch:
                with contextlib.suppress(errors.KubeError):  # its visit meets the same error
                    await views.through(self._listed[0])
            await self._scan.visit_all(self, batch)
        else:
            tally.done = 0  # they are all counted again, though only what is left is written
            await self._pages("")
        self._retrying = False
        tally.note_losses(before)

    def _in_target(self, views: Views) -> bool:
        """A first pass takes nothing on trust, and a later one what has been written since that began."""
        if self._plan.sources and self._resumed and views.read:
            return written_since(self._scan.began_at, views.metadata["resourceVersion"])
        return super()._in_target(views)

    async def visit(self, views: Views) -> list[Finding]:
        tally, seen = self._outcome.tally, views.last_seen
        findings = await super().visit(views)
        risk = tally.at_risk
        if risk and seen and not written_since(risk.watermark, seen) and _kept_its_values(findings):
            tally.at_risk = risk.without(views.namespace, views.name)  # the CRD or the webhook was mended
        return findings

    async def finished_up_to(self, token: str) -> None:
        if self._retrying:
            return  # until a retry is through, the checkpoint before it stands
        tally = self._outcome.tally
        if not token:
            tally.note_losses()
        if self._owes_bookmark and tally.total >= FEWEST_OBJECTS:
            self._owes_bookmark = False
            await leave_bookmark(self._job.api, self._plan.crd, self._scan.began_at, self._job.settle)
        self._outcome.checkpoint = Checkpoint(
            revision=self._watch.latest.revision,
            sources=self._plan.sources,
            watermark=self._scan.began_at,
            token=token,
            tally=tally.copy(),
        )
        await super().finished_up_to(token)


def _kept_its_values(findings: list[Finding]) -> bool:
    unsure = any(item.reason == Reason.ALLOWED_LOSS or item.cause == Cause.NOT_WRITTEN for item in findings)
    return not unsure and not blocks(findings)
