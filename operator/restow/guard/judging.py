"""Judges one request to change, prune or delete a CRD. A change goes to the judge of `restow check`."""

import asyncio
import contextlib
from dataclasses import replace

from restow.check.checked_crd import CheckedCrd
from restow.check.objects.harms import Harm
from restow.check.objects.judging import judge_change
from restow.engine.failures import notice_of
from restow.engine.job import Job
from restow.engine.pacing import Pace
from restow.guard.history import History
from restow.guard.prunes import judge_prune
from restow.guard.review import NO_VERDICT, Operation, Review, Verdict
from restow.kube import errors
from restow.kube.client import Api
from restow.kube.paging import count_in, peek
from restow.model.facts import Fact, Notice, Problem, Remedy, kubectl, restow
from restow.model.guard import ALLOW_DELETE, ALLOW_LOSS
from restow.model.next_apply import relabelling
from restow.model.outcome import Progress
from restow.model.reasons import Reason
from restow.model.resources import MIGRATIONS
from restow.model.values import name_of

_PATIENCE_SECONDS = 2
_STALL_SECONDS = 12
_HANGING_SECONDS = 6
# Only an object can make a list fail in these ways.
_UNREADABLE = (errors.ConversionFailed, errors.WebhookDown, errors.Stranded, errors.Undecryptable)


async def judge(api: Api, history: History, review: Review, since: str = "") -> Verdict:
    """Judges one request. With `since`, only the objects that were written after that revision are judged."""
    job = Job(
        api=api,
        allow_loss=review.allowed_paths,
        skip_checks=frozenset({"Writers"}),  # what a manifest may still name is never certain
        pace=Pace.FULL,
        patience=_PATIENCE_SECONDS,
        passing=NO_VERDICT,
        since=since,
    )
    try:
        if review.operation is Operation.CHANGE:
            return await _judge_change(job, review)
        if review.operation is Operation.DELETE and review.present.deleting:
            return Verdict()
        if not review.present.served:
            return Verdict(doubts=(Notice(Reason.UNPROVEN, Fact("guard.nothing-served")),))
        if review.operation is Operation.DELETE:
            return await _judge_deletion(api, review)
        return await judge_prune(job, review, history.of(review.present))
    except NO_VERDICT:
        raise
    except (Problem, errors.KubeError) as error:
        return Verdict(doubts=(notice_of(error, review.present.name),))


async def _judge_change(job: Job, review: Review) -> Verdict:
    present, proposed = review.present, review.proposed
    now = await peek(job.api, MIGRATIONS)
    # A webhook that hangs would hold up the very change that mends it.
    may_mend = present.webhook is not None and present.webhook != proposed.webhook
    try:
        async with asyncio.timeout(_STALL_SECONDS if may_mend else None) as stall:

            async def progressed(progress: Progress) -> None:
                if may_mend and progress.outcome:
                    stall.reschedule(asyncio.get_running_loop().time() + _STALL_SECONDS)

            checked = await judge_change(replace(job, report=progressed), present, proposed)
    except TimeoutError:
        return Verdict(doubts=(Notice(Reason.WEBHOOK_UNAVAILABLE, Fact("guard.webhook-hangs")),))
    return replace(verdict_of(review, checked), revision=now["metadata"]["resourceVersion"])


def verdict_of(review: Review, checked: CheckedCrd) -> Verdict:
    """Sorts what the check has found. Only what is certain, and of this change's making, is a harm."""
    harms = [harm for harm in checked.harms if harm.certain]
    given_up = [harm for harm in checked.harms.of(Reason.ALLOWED_LOSS) if harm.new]
    told = {harm.reason for harm in (*harms, *given_up)}
    risks = [item for item in (*checked.problems, *checked.warnings) if item.reason not in told]
    earlier = [harm.notice() for harm in checked.harms if harm.blocks and not harm.new]
    lost = [path for harm in harms if harm.reason == Reason.DATA_LOSS for path in harm.paths]
    allow = _annotating(review, ALLOW_LOSS, ",".join(dict.fromkeys([*review.allowed_losses, *lost])))
    return Verdict(
        harms=tuple(harm.notice(*_remedies(review, harm, allow)) for harm in harms),
        allowed=tuple(harm.notice() for harm in given_up),
        doubts=(*risks, *earlier),
    )


def _remedies(review: Review, harm: Harm, allow: Remedy) -> list[Remedy]:
    if harm.reason == Reason.STALE_MANAGED_FIELDS:
        return [relabelling(review.present, harm.versions)]
    if harm.reason == Reason.STILL_STORED:
        return [restow("migrate", review.present.name)]
    return [allow] if harm.reason == Reason.DATA_LOSS else []


async def _judge_deletion(api: Api, review: Review) -> Verdict:
    crd, fact = review.present, Fact("guard.deletes-unreadable")
    with contextlib.suppress(TimeoutError, *_UNREADABLE):
        async with asyncio.timeout(_HANGING_SECONDS if crd.webhook else None):
            page = await peek(api, crd.resource(crd.listable[0]))
        if not page["items"]:
            return Verdict(revision=page["metadata"]["resourceVersion"])
        fact = Fact("guard.deletes", count=count_in(page), example=name_of(page["items"][0]["metadata"]))
    if review.may_delete:
        return Verdict(allowed=(Notice(Reason.ALLOWED_LOSS, fact),))
    allow = _annotating(review, ALLOW_DELETE, "true")
    return Verdict(harms=(Notice(Reason.CRD_WOULD_BE_DELETED, fact, remedies=(allow,)),))


def _annotating(review: Review, key: str, value: str) -> Remedy:
    return kubectl("annotate", "--overwrite", "crd", review.present.name, f"{key}={value}")
