"""Judges the deletion of a CRD, which takes its objects with it."""

import asyncio

from restow.guard.review import Review, Verdict
from restow.kube import errors
from restow.kube.client import METADATA_LIST, Api
from restow.model.facts import Fact, Notice, kubectl
from restow.model.guard import ALLOW_DELETE
from restow.model.reasons import Reason
from restow.model.values import object_name

_HANGING_SECONDS = 6


async def judge_deletion(api: Api, review: Review) -> Verdict:
    crd = review.present
    if crd.deleting:
        return Verdict()
    if not crd.served:
        return Verdict(doubts=(Notice(Reason.UNPROVEN, Fact("guard.nothing-served")),))
    # A list through the oldest stored version is the least likely to need a webhook.
    version = next(version for version in (*crd.stored, *crd.served) if version in crd.served)
    try:
        async with asyncio.timeout(_HANGING_SECONDS if crd.webhook else None):
            page = await api.get(crd.resource(version).path(), {"limit": 1}, accept=METADATA_LIST)
    except (TimeoutError, errors.ConversionFailed, errors.WebhookDown, errors.Stranded, errors.Undecryptable):
        fact = Fact("guard.deletes-unreadable")  # only an object can fail in these ways
    else:
        if not page["items"]:
            return Verdict(revision=page["metadata"]["resourceVersion"])
        first = page["items"][0]["metadata"]
        count = 1 + page["metadata"].get("remainingItemCount", 0)
        fact = Fact(
            "guard.deletes", count=count, example=object_name(first.get("namespace", ""), first["name"])
        )
    if review.may_delete:
        return Verdict(allowed=(Notice(Reason.ALLOWED_LOSS, fact),))
    allow = kubectl("annotate", "--overwrite", "crd", crd.name, f"{ALLOW_DELETE}=true")
    return Verdict(harms=(Notice(Reason.CRD_WOULD_BE_DELETED, fact, remedies=(allow,)),))
