from restow.rules.accounting import Refusal, Transferred
from restow.rules.conversion import Transfer

__all__ = ["Refusal", "Transfer", "Transferred"]
