"""Turns errors into what a report can say: a notice for a whole run, or a finding for one object."""

import re

from restow.engine.views import Views
from restow.kube import errors
from restow.kube.conversion_webhook import WebhookRefused
from restow.model.facts import BadInput, Fact, Notice, Problem, RestowError, restow
from restow.model.findings import Cause, Finding
from restow.model.ownership import entries_of, lost_owners
from restow.model.reasons import Reason
from restow.model.redaction import redact
from restow.model.resources import SECRETS
from restow.model.values import Json, content, differences, dig

_REFUSER = re.compile(r"""admission webhook "[^"]*"|ValidatingAdmissionPolicy '[^']*'""")


def notice_of(error: RestowError, crd_name: str) -> Notice:
    """Gives the error that stopped a run its reason, and a way on."""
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
    fact = Fact("engine.no-right-on-resource", verbs=verbs, **problem.fact.particulars)
    return Notice(problem.reason, fact)


def refusal(error: errors.ApiError | WebhookRefused, views: Views, reason: str = Reason.REJECTED) -> Finding:
    """Says why one object was turned down, without any of its values."""
    if isinstance(error, errors.WebhookDown):
        return Finding(reason, detail=error.fact.particulars["text"])
    said = error.said if isinstance(error, WebhookRefused) else error.message
    if views.resource("v1") == SECRETS:  # the message may quote it, encoded or not, so no word is repeated
        refuser = _REFUSER.search(said)
        return Finding(reason, detail=refuser[0] if refuser else "", cause=Cause.REFUSED)
    if not views.read:  # so its values cannot be taken out of the message
        return Finding(reason, cause=Cause.REFUSED)
    if isinstance(error, WebhookRefused):
        if not said:
            return Finding(reason, cause=Cause.NO_CONVERSION)
    elif fields := {item.get("field") for item in dig(error.status, "details", "causes") or ()} - {None, ""}:
        return Finding(reason, detail=", ".join(sorted(fields - {"<nil>"})), cause=Cause.VALIDATION_REFUSES)
    detail = redact(said, list(views.read.values()))
    return Finding(reason, detail=detail, cause="" if detail else Cause.REFUSED)


def objection_to(wanted: Json, reply: Json) -> Finding | None:
    """Says what a write, or its dry run, did to an object besides making it `wanted`."""
    if lost_owners(entries_of(wanted), reply):
        return Finding(Reason.REJECTED, cause=Cause.OWNERS_ERASED)
    changed = next(differences(content(wanted), content(reply)), None)
    return Finding(Reason.REJECTED, changed.path, cause=Cause.ADMISSION_CHANGES) if changed else None
