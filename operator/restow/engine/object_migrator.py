"""This has moved to `one_object`."""

from restow.engine import one_object
from restow.engine.job import Job
from restow.engine.outage import Outage
from restow.engine.proof.plan import ProofPlan
from restow.engine.prover import Prover
from restow.engine.scan import Scan
from restow.model.outcome import Outcome


class ObjectMigrator(one_object.ObjectMigrator):
    def __init__(self, job: Job, plan: ProofPlan, prover: Prover, rewriter: None, outage: Outage) -> None:
        scan = Scan(job, [plan.crd.resource(plan.target)], Outcome(name=""))
        scan.outage, scan.throttle = outage, outage.throttle
        super().__init__(job, plan, scan, prover.webhook)
