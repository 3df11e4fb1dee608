"""Proves and rewrites a CRD's objects, and can go on from a checkpoint."""

import contextlib
import enum
import time
from collections.abc import Sequence

from restow.engine.crd_watch import CrdWatch
from restow.engine.job import Job
from restow.engine.object_migrator import ObjectMigrator
from restow.engine.proof_plan import ProofPlan
from restow.engine.prover import Prover
from restow.engine.retrying import CONTENDED
from restow.engine.scan import Scan, Visitor
from restow.engine.validation.validator import Validator
from restow.engine.views import Views
from restow.engine.write.label_record import LabelRecord
from restow.engine.write.labels import needs_labels, old_entries
from restow.engine.write.rewriter import Rewriter
from restow.kube import errors
from restow.kube.conversion_webhook import WebhookClient
from restow.migrate.bookmark import FEWEST_OBJECTS, leave_bookmark, read_bookmark
from restow.migrate.other_migrator import stand_back
from restow.model.facts import Fact, Problem, restow
from restow.model.findings import AtRisk, Cause, Finding, Tally, blocks
from restow.model.migration.checkpoint import Checkpoint, written_since
from restow.model.outcome import Outcome, Progress, Stage
from restow.model.paths import Path, allowed
from restow.model.reasons import Reason

_LOOK_AROUND_SECONDS = 5


class Mode(enum.Enum):
    PROVE = enum.auto()  # only prove
    CHECK = enum.auto()  # also try each write as a dry run
    REWRITE = enum.auto()
    RELABEL = enum.auto()  # write only the objects whose managedFields name an old version


_STAGES = {Mode.REWRITE: Stage.REWRITING, Mode.RELABEL: Stage.RELABELLING}


class Sweep(Visitor):
    def __init__(
        self,
        job: Job,
        plan: ProofPlan,
        watch: CrdWatch,
        outcome: Outcome,
        mode: Mode,
        webhook: WebhookClient | None = None,
    ) -> None:
        self.proven_up_to = ""  # a revision of etcd. An object that is no newer is skipped.
        self._job = job
        self._plan = plan
        self._watch = watch
        self._outcome = outcome
        self._mode = mode
        # Listing through the version that objects are stored in needs no conversion.
        served_sources = [version for version in plan.sources if version in plan.crd.served]
        self._listed = list(dict.fromkeys([*plan.witnesses, plan.target, *served_sources]))
        self._scan = Scan(job, [*map(plan.crd.resource, self._listed)], outcome, webhook=plan.crd.webhook)
        record = LabelRecord(job.api, plan.crd, outcome.notices)
        self._rewriter = Rewriter(
            job.api, plan, watch, self._scan.throttle, dry_run=mode is Mode.CHECK, record=record
        )
        rewriter = None if mode is Mode.PROVE else self._rewriter
        earlier = () if plan.crd.webhook else [plan.crd.schema(version) for version in plan.sources]
        validates = plan.sources and mode is not Mode.RELABEL
        self._judge = Validator(job.api, plan.crd, plan.target, earlier) if validates else None
        self._prover = Prover(job.api, plan, webhook, self._scan.throttle, self._judge)
        self._migrator = ObjectMigrator(job, plan, self._prover, rewriter, self._scan.outage)
        self._resumed = self._retrying = self._owes_bookmark = False
        self._at_risk: AtRisk | None = None
        self._looked_around = float("-inf")

    def use_bookmark(self) -> None:
        self._scan.began_at = read_bookmark(self._plan.crd, self._job.settle)
        self._resumed = bool(self._scan.began_at)
        self._owes_bookmark = not self._resumed

    def succeed(self, earlier: Checkpoint) -> None:
        """Takes over what was at risk, for a pass that starts afresh as the CRD has changed."""
        if earlier.revision.uid == self._plan.crd.uid and self._plan.target not in earlier.sources:
            self._at_risk = earlier.tally.risks(earlier.watermark, self._may_be_lost)

    def _may_be_lost(self, path: Path) -> bool:
        plan = self._plan
        has_a_place = not plan.crd.webhook and plan.crd.schema(plan.target).at(path) is not None
        return not has_a_place and not allowed(plan.allow_loss, path)

    async def run(self, checkpoint: Checkpoint | None = None) -> None:
        outcome = self._outcome
        outcome.rewriting = self._mode is Mode.REWRITE
        if checkpoint is None:
            outcome.tally = Tally(most_named=self._job.most_named, at_risk=self._at_risk)
            return await self._pages("")
        self._scan.began_at, self._resumed = checkpoint.watermark, True
        before = outcome.tally = checkpoint.tally.copy()
        if checkpoint.token:
            return await self._pages(checkpoint.token)
        if before.blocked:
            await self._retry(before)
        await self.finished_up_to("")
        return None

    async def one(self, namespace: str, name: str) -> list[Finding]:
        """Visits a single object that is about to be written for another reason. It is not counted."""
        await self.prepare()
        views = self._scan.views(namespace, name)
        return await self._migrator.visit(views, in_target=self._in_target(views))

    async def _retry(self, before: Tally) -> None:
        tally = self._outcome.tally = before.without_blocked()
        tally.at_risk = before.risks(
            self._scan.began_at, lambda path: not allowed(self._plan.allow_loss, path)
        )
        self._retrying = True
        if before.blocked == len(before.named):
            await self.prepare()
            batch = [await self._reread(item.namespace, item.name) for item in before.named]
            await self._scan.visit_all(self, batch)
        else:
            tally.done = 0  # they are all counted again, though only what is left is written
            await self._pages("")
        self._retrying = False
        tally.note_losses(before)

    async def _reread(self, namespace: str, name: str) -> Views:
        views = self._scan.views(namespace, name)
        with contextlib.suppress(errors.KubeError):  # the visit meets the same error, and deals with it
            await views.through(self._listed[0])
        return views

    async def _pages(self, token: str) -> None:
        try:
            await self._scan.run(self, token)
        except errors.ConversionFailed as error:
            crd, tally = self._plan.crd, self._outcome.tally
            unserved = [version for version in self._plan.sources if version not in crd.served]
            fact = Fact("migrate.list-stops", seen=tally.done + tally.blocked, unserved=bool(unserved))
            serve = [restow("retire", crd.name, version, "--undo") for version in unserved]
            raise Problem(Reason.CONVERSION_FAILED, fact, *serve) from error

    def versions(self) -> list[str]:
        plan = self._plan
        one_is_enough = plan.sees_every_source and len(plan.witnesses) == 1 and not plan.crd.webhook
        judges = self._judge is not None and not self._judge.idle
        writes = self._mode is not Mode.PROVE and self._rewriter.needs_target_view
        needs_target = judges or writes or plan.target_holds_more or not one_is_enough
        return [*plan.witnesses, *[plan.target] * needs_target]

    async def prepare(self) -> None:
        if self._mode is Mode.PROVE:
            return
        if self._mode is not Mode.CHECK and time.monotonic() - self._looked_around > _LOOK_AROUND_SECONDS:
            if await stand_back(self._job, self._watch):
                await self._report()
                await self._job.turn.go_on()
            self._looked_around = time.monotonic()
        await self._rewriter.admission.look()

    async def preview(self, batch: Sequence[Views]) -> None:
        await self._prover.preview([views for views in batch if not self._in_target(views)])

    def _in_target(self, views: Views) -> bool:
        """A first pass takes nothing on trust; a later one skips what has been written since."""
        if not self._plan.sources:
            return not self._plan.writes_all
        trusted = self._resumed and bool(views.read)
        return trusted and written_since(self._scan.began_at, views.metadata["resourceVersion"])

    def skips(self, views: Views) -> bool:
        if self.proven_up_to and views.read and not written_since(self.proven_up_to, views.last_seen):
            return True
        only_labels = self._mode is Mode.RELABEL or self._in_target(views)
        return only_labels and bool(views.read) and not needs_labels(self._plan, views.metadata)

    async def visit(self, views: Views) -> list[Finding]:
        tally, in_target = self._outcome.tally, self._in_target(views)
        for index, version in old_entries(self._plan, views.metadata) if views.read else ():
            tally.note_writer(f"{views.metadata['managedFields'][index].get('manager')} ({version})")
        seen = views.last_seen
        findings = await self._migrator.visit(views, in_target=in_target)
        lossless = not blocks(findings) and all(item.reason != Reason.ALLOWED_LOSS for item in findings)
        if (risk := tally.at_risk) and lossless and seen and not written_since(risk.watermark, seen):
            tally.at_risk = risk.without(views.namespace, views.name)  # the CRD or the webhook was mended
        # A 409 alone shows nothing: only a newer resourceVersion shows that someone wrote the object.
        overtaken = findings == [CONTENDED] and written_since(self._scan.began_at, views.last_seen)
        if self._mode is not Mode.RELABEL and (overtaken or (in_target and blocks(findings))):
            # Someone else's write has migrated it, so only its labels are left.
            return [Finding(Reason.OWNERSHIP_NOT_MOVED, cause=Cause.NOT_WRITTEN)]
        return findings

    async def finished_up_to(self, token: str) -> None:
        if self._retrying:
            return  # until a retry is through, the checkpoint before it stands
        outcome = self._outcome
        if not token:
            outcome.tally.note_losses()
            outcome.notices += self._judge.not_checked() if self._judge else []
        if self._owes_bookmark and outcome.tally.total >= FEWEST_OBJECTS:
            self._owes_bookmark = False
            await leave_bookmark(self._job.api, self._plan.crd, self._scan.began_at, self._job.settle)
        if self._mode is Mode.REWRITE:
            outcome.checkpoint = Checkpoint(
                revision=self._watch.latest.revision,
                sources=self._plan.sources,
                watermark=self._scan.began_at,
                token=token,
                tally=outcome.tally.copy(),
            )
        await self._report()

    async def _report(self) -> None:
        await self._job.report(Progress(_STAGES.get(self._mode, Stage.PROVING), outcome=self._outcome))
