"""A sweep is one pass of a migration over a CRD's objects. Its mode says how far it takes each of them."""

import enum
import time
from collections.abc import Sequence
from dataclasses import replace

from restow.engine.attempts import CONTENDED
from restow.engine.crd_watch import CrdWatch
from restow.engine.job import Job
from restow.engine.one_object import ObjectMigrator
from restow.engine.proof.plan import ProofPlan
from restow.engine.scan import Scan, Visitor
from restow.engine.validation.validator import Validator
from restow.engine.views import Views
from restow.engine.write.guarded import GuardedWrites
from restow.engine.write.relabelling import is_old, needs_labels
from restow.engine.write.rewriter import Rewriter
from restow.kube import errors
from restow.kube.conversion_webhook import WebhookClient
from restow.migrate.other_migrator import stand_back
from restow.model.facts import Fact, Problem, restow
from restow.model.findings import Cause, Finding, Tally, blocks
from restow.model.migration.checkpoint import written_since
from restow.model.outcome import Outcome, Progress, Stage
from restow.model.ownership import manager_of, version_of
from restow.model.reasons import Reason

_LOOK_AROUND_SECONDS = 5


class Mode(enum.Enum):
    PROVE = enum.auto()  # only prove
    CHECK = enum.auto()  # also try each write as a dry run
    REWRITE = enum.auto()
    RELABEL = enum.auto()  # write only the objects whose managedFields name an old version


_WRITING = {Mode.REWRITE: Stage.REWRITING, Mode.RELABEL: Stage.RELABELLING}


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
        self._looked_around = float("-inf")
        crd = plan.crd
        # Listing through the version that objects are stored in needs no conversion.
        served_sources = [version for version in plan.sources if version in crd.served]
        self._listed = list(dict.fromkeys([*plan.witnesses, plan.target, *served_sources]))
        self._scan = Scan(job, [*map(crd.resource, self._listed)], outcome, webhook=crd.webhook)
        self._writes = GuardedWrites(job, watch, plan.target, self._scan.throttle, outcome.notices)
        self._rewriter: Rewriter | None = None
        if mode is not Mode.PROVE:
            self._rewriter = Rewriter(job.api, plan, self._writes, dry_run=mode is Mode.CHECK)
        self._validator: Validator | None = None
        if plan.sources and mode is not Mode.RELABEL:
            earlier = [] if crd.webhook else [*map(crd.schema, plan.sources)]
            self._validator = Validator(job.api, crd, plan.target, earlier)
        self._migrator = ObjectMigrator(job, plan, self._scan, webhook, self._validator, self._rewriter)

    async def run(self) -> None:
        self._outcome.rewriting = self._mode is Mode.REWRITE
        self._outcome.tally = Tally(most_named=self._job.most_named)
        await self._pages("")

    async def one(self, namespace: str, name: str) -> list[Finding]:
        """Visits a single object that is about to be written for another reason. It is not counted."""
        await self.prepare()
        views = self._scan.views(namespace, name)
        return await self._migrator.visit(views, in_target=self._in_target(views))

    async def _pages(self, token: str) -> None:
        try:
            await self._scan.run(self, token)
        except errors.ConversionFailed as error:
            crd, tally = self._plan.crd, self._outcome.tally
            unserved = [version for version in self._plan.sources if version not in crd.served]
            fact = Fact("migrate.list-stops", seen=tally.done + tally.blocked, unserved=bool(unserved))
            serve = [restow("retire", crd.name, version, "--undo") for version in unserved]
            raise Problem(Reason.CONVERSION_FAILED, fact, *serve) from error

    def _in_target(self, views: Views) -> bool:
        """Tells whether the object is known to be stored in the target version."""
        return not self._plan.sources and not self._plan.writes_all

    async def prepare(self) -> None:
        if self._mode in _WRITING and time.monotonic() - self._looked_around > _LOOK_AROUND_SECONDS:
            if await stand_back(self._job, self._watch):
                await self._report()
                await self._job.turn.go_on()
            self._looked_around = time.monotonic()
        if self._rewriter:
            await self._writes.admission.look()

    def versions(self) -> list[str]:
        plan = self._plan
        one_is_enough = plan.sees_every_source and len(plan.witnesses) == 1 and not plan.crd.webhook
        for_validation = self._validator and not self._validator.idle
        for_the_write = self._rewriter and self._rewriter.needs_target_view
        if for_validation or for_the_write or plan.target_holds_more or not one_is_enough:
            return [*plan.witnesses, plan.target]
        return [*plan.witnesses]

    def skips(self, views: Views) -> bool:
        if not views.read:
            return False
        if self.proven_up_to and not written_since(self.proven_up_to, views.last_seen):
            return True
        only_labels = self._mode is Mode.RELABEL or self._in_target(views)
        return only_labels and not needs_labels(self._plan, views.entries)

    async def preview(self, batch: Sequence[Views]) -> None:
        await self._migrator.prover.preview([views for views in batch if not self._in_target(views)])

    async def visit(self, views: Views) -> list[Finding]:
        self._note_writers(views)
        in_target = self._in_target(views)
        findings = await self._migrator.visit(views, in_target=in_target)
        if self._mode is Mode.RELABEL:
            return [*map(_unless_relabelled, findings)]
        # A 409 alone shows nothing: only a newer resourceVersion shows that someone wrote the object.
        overtaken = findings == [CONTENDED] and written_since(self._scan.began_at, views.last_seen)
        if overtaken or (in_target and blocks(findings)):
            # Someone else's write has migrated it, so only its labels are left.
            return [Finding(Reason.OWNERSHIP_NOT_MOVED, cause=Cause.NOT_WRITTEN)]
        return findings

    def _note_writers(self, views: Views) -> None:
        for entry in views.entries:
            if is_old(self._plan, entry):
                self._outcome.tally.note_writer(f"{manager_of(entry)} ({version_of(entry)})")

    async def finished_up_to(self, token: str) -> None:
        if self._validator and not token:
            self._outcome.notices += self._validator.not_checked()
        await self._report()

    async def _report(self) -> None:
        await self._job.report(Progress(_WRITING.get(self._mode, Stage.PROVING), outcome=self._outcome))


def _unless_relabelled(finding: Finding) -> Finding:
    """Blocks an object that has kept its labels, unless that was to keep a field's owner."""
    on_purpose = finding.cause in (Cause.RENAMED, Cause.MERGED_DIFFERENTLY)
    failed = finding.reason == Reason.OWNERSHIP_NOT_MOVED and not on_purpose
    return replace(finding, reason=Reason.REJECTED) if failed else finding
