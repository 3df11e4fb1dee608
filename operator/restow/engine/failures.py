"""Turns the error that stopped a run into a notice with a reason and a way on."""

from restow.kube import errors
from restow.model.facts import BadInput, Fact, Notice, Problem, RestowError, restow
from restow.model.reasons import Reason


def notice_of(error: RestowError, crd_name: str) -> Notice:
    match error:
        case Problem():
            return Notice(error.reason, error.fact, remedies=error.remedies)
        case BadInput():
            return Notice(Reason.BAD_INPUT, error.fact, remedies=error.remedies)
        case errors.NoCluster():
            return Notice(Reason.NO_CLUSTER, error.fact)
        case errors.MissingPermission():
            fact = Fact("engine.no-right", error=error.fact)
            return Notice(Reason.MISSING_PERMISSION, fact, remedies=(restow("rbac", crd_name),))
        case errors.Stranded():
            fact = Fact("engine.stranded", error=error.fact)
            return Notice(Reason.STRANDED_OBJECTS, fact, remedies=(restow("repair", crd_name),))
        case errors.EtcdFull():
            return Notice(Reason.ETCD_FULL, Fact("engine.etcd-full", error=error.fact))
        case errors.EtcdUnavailable():
            return Notice(Reason.API_ERROR, Fact("engine.etcd-unavailable", error=error.fact))
        case errors.Undecryptable():
            return Notice(Reason.API_ERROR, Fact("engine.key-missing", error=error.fact))
        case errors.WebhookDown():
            return Notice(Reason.WEBHOOK_UNAVAILABLE, Fact("engine.webhook-down", error=error.fact))
        case errors.Refused() if "/customresourcedefinitions/" in error.request:
            fact = Fact("engine.crd-edit-refused", crd=crd_name, message=error.message)
            return Notice(Reason.CRD_EDIT_REFUSED, fact)
    return Notice(Reason.API_ERROR, Fact("engine.api-error", error=error.fact))


def for_any_resource(problem: Notice, *verbs: str) -> Notice:
    """Names the verbs for a missing right, as the usual remedy, `restow rbac`, knows only CRDs."""
    if problem.fact.kind != "engine.no-right":
        return problem
    return Notice(
        problem.reason, Fact("engine.no-right-on-resource", verbs=verbs, **problem.fact.particulars)
    )
