"""A run that is stopped still says what each of its parts has done."""

import asyncio

import pytest

from restow.engine.job import Job, each
from restow.kube.errors import Unreachable
from restow.model.facts import Notice
from restow.model.outcome import Outcome
from restow.model.reasons import Reason

SIGNAL = Notice(Reason.INTERRUPTED, "")


async def counting(job, name):
    outcome = Outcome(name=name)
    with job.recording(outcome):
        outcome.tally.done += 1
        if name == "lost":
            await asyncio.sleep(0)
            raise Unreachable("gone")
        await asyncio.Event().wait()
    return outcome


async def test_every_part_returns_its_outcome_even_one_that_had_not_begun():
    job = Job(api=None)
    asyncio.get_running_loop().call_later(0.01, job.stop.request, SIGNAL)

    outcomes = await each(job, [f"crd{index}" for index in range(100)], counting)

    assert [(item.tally.done, item.problems) for item in outcomes] == [(1, [SIGNAL])] * 100


async def test_a_lost_cluster_stops_the_other_parts():
    outcomes = await each(Job(api=None), ["a", "lost", "b"], counting)

    assert [[problem.reason for problem in item.problems] for item in outcomes] == [["NoCluster"]] * 3


async def test_the_part_around_a_stopped_one_goes_no_further():
    job, outer, went_on = Job(api=None), Outcome(name="outer"), []
    asyncio.get_running_loop().call_later(0.01, job.stop.request, SIGNAL)

    with job.recording(outer):
        inner = await counting(job, "inner")
        await asyncio.sleep(0.01)
        went_on.append(True)
    await asyncio.sleep(0.01)  # what follows, such as printing the report, is left in peace

    assert (inner.problems, outer.problems, went_on) == ([SIGNAL], [SIGNAL], [])


async def test_a_cancellation_that_is_no_stop_passes_through():
    task = asyncio.create_task(counting(Job(api=None), "a"))
    await asyncio.sleep(0)
    task.cancel()

    with pytest.raises(asyncio.CancelledError):
        await task
