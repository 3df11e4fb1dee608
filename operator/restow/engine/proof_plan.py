"""These names have moved."""

from restow.engine.proof.losses import AT_RISK as AT_RISK
from restow.engine.proof.losses import broken_rules as broken_rules
from restow.engine.proof.losses import judge as judge
from restow.engine.proof.losses import wrong_types as wrong_types
from restow.engine.proof.plan import plan_proof as plan_proof
