"""Judges one request to change, prune or delete a CRD. A change goes to the judge of `restow check`."""

import asyncio
import contextlib
from dataclasses import replace

from restow.check.harms import Harm
from restow.check.one_crd import Judgement, judge_change
from restow.engine.failures import notice_of
from restow.engine.job import Job
from restow.engine.pacing import Pace
from restow.guard.deletions import judge_deletion
from restow.guard.history import History
from restow.guard.prunes import judge_prune
from restow.guard.review import Operation, Review, Verdict
from restow.kube import errors
from restow.kube.client import METADATA_LIST, Api
from restow.model.facts import BadInput, Fact, Notice, Problem, Remedy, kubectl, restow
from restow.model.guard import ALLOW_LOSS
from restow.model.next_apply import relabelling
from restow.model.outcome import Progress
from restow.model.paths import Path, parse_path, split_paths
from restow.model.reasons import Reason
from restow.model.resources import MIGRATIONS

# These say nothing about the CRD, so they give no verdict, and the client is asked to try again.
NO_VERDICT = (errors.Throttled, errors.EtcdUnavailable, errors.Unreachable, errors.Expired)
_PATIENCE_SECONDS = 2
_STALL_SECONDS = 12


async def judge(api: Api, history: History, review: Review, since: str = "") -> Verdict:
    """With `since`, only the objects that were written after that revision are judged."""
    job = Job(api=api, pace=Pace.FULL, patience=_PATIENCE_SECONDS, passing=NO_VERDICT, since=since)
    try:
        if review.operation is Operation.DELETE:
            return await judge_deletion(api, review)
        if review.operation is Operation.PRUNE:
            return await judge_prune(job, review, history.of(review.present))
        return await _judge_change(replace(job, allow_loss=_allowed(review)), review)
    except NO_VERDICT:
        raise
    except (Problem, errors.KubeError) as error:
        return Verdict(doubts=(notice_of(error, review.present.name),))


async def _judge_change(job: Job, review: Review) -> Verdict:
    present, proposed = review.present, review.proposed
    now = await job.api.get(MIGRATIONS.path(), {"limit": 1}, accept=METADATA_LIST)
    # A webhook that hangs would hold up the very change that mends it.
    may_mend = present.webhook is not None and present.webhook != proposed.webhook
    try:
        async with asyncio.timeout(_STALL_SECONDS if may_mend else None) as stall:

            async def progressed(progress: Progress) -> None:
                if may_mend and progress.outcome:
                    stall.reschedule(asyncio.get_running_loop().time() + _STALL_SECONDS)

            judgement = await judge_change(replace(job, report=progressed), present, proposed)
    except TimeoutError:
        return Verdict(doubts=(Notice(Reason.WEBHOOK_UNAVAILABLE, Fact("guard.webhook-hangs")),))
    return verdict_of(review, judgement, now["metadata"]["resourceVersion"])


def verdict_of(review: Review, judgement: Judgement, revision: str) -> Verdict:
    lost = [path for harm in judgement.harms if harm.reason == Reason.DATA_LOSS for path in harm.paths]
    paths = ",".join(dict.fromkeys([*split_paths(review.allowed_losses), *lost]))
    allow = kubectl("annotate", "--overwrite", "crd", review.present.name, f"{ALLOW_LOSS}={paths}")
    return Verdict(
        harms=tuple(harm.notice(*_remedies(review, harm, allow)) for harm in judgement.harms),
        allowed=tuple(harm.notice() for harm in judgement.given_up),
        doubts=tuple(judgement.risks),
        revision=revision,
    )


def _remedies(review: Review, harm: Harm, allow: Remedy) -> list[Remedy]:
    if harm.reason == Reason.STALE_MANAGED_FIELDS:
        return [relabelling(review.present, harm.versions)]
    if harm.reason == Reason.STILL_STORED:
        return [restow("migrate", review.present.name)]
    return [allow] if harm.reason == Reason.DATA_LOSS else []


def _allowed(review: Review) -> tuple[Path, ...]:
    """What is no path allows nothing."""
    paths = []
    for text in split_paths(review.allowed_losses):
        with contextlib.suppress(BadInput):
            paths.append(parse_path(text))
    return tuple(paths)
