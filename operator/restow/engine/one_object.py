"""Takes one object from start to end: proves it, saves it if it is at risk, and writes it."""

import asyncio

from restow.engine import backup
from restow.engine.attempts import Attempts
from restow.engine.job import Job
from restow.engine.proof.losses import AT_RISK
from restow.engine.proof.plan import ProofPlan
from restow.engine.proof.prover import Prover
from restow.engine.scan import Scan
from restow.engine.validation.validator import Validator
from restow.engine.views import Views
from restow.engine.write.rewriter import Rewriter
from restow.kube.conversion_webhook import WebhookClient
from restow.model.findings import Finding, blocks


class ObjectMigrator:
    """Works inside the visits of a scan. Without a `rewriter`, it stops before the write."""

    def __init__(
        self,
        job: Job,
        plan: ProofPlan,
        scan: Scan,
        webhook: WebhookClient | None = None,
        validator: Validator | None = None,
        rewriter: Rewriter | None = None,
    ) -> None:
        self.prover = Prover(plan, scan.throttle, webhook, validator)
        self._backup = job.backup
        self._plan = plan
        self._rewriter = rewriter
        self._attempts = Attempts(job, scan.outage, [plan.target, *plan.witnesses], self.once)

    async def visit(self, views: Views, *, in_target: bool = False) -> list[Finding]:
        views.in_target = in_target
        return await self._attempts.see_through(views)

    async def once(self, views: Views) -> list[Finding]:
        """Makes a single attempt, for a caller that has more to decide again after a conflict."""
        proof = await self.prover.prove(views)
        if self._backup and any(finding.reason in AT_RISK for finding in proof.findings):
            shown = [version for version in self._plan.witnesses if version in views.read]
            for version in shown or views.read:
                obj = views.read[version]
                after = proof.after.get(version, obj)
                await asyncio.to_thread(backup.save, self._backup, self._plan.crd.name, obj, after)
        if blocks(proof.findings):
            return proof.findings
        findings = views.given_up + proof.findings
        views.given_up = [finding for finding in findings if finding.reason in AT_RISK]
        if self._rewriter:
            findings += await self._rewriter.rewrite(views, proof)
        return findings
