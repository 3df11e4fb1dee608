"""`one_object.ObjectMigrator` now makes its own prover."""

from restow.engine.proof.plan import ProofPlan
from restow.kube.client import Api
from restow.kube.conversion_webhook import WebhookClient


class Prover:
    def __init__(self, api: Api, plan: ProofPlan, webhook: WebhookClient | None) -> None:
        self.webhook = webhook
