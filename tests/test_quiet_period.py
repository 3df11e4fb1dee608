"""Whether a version is quiet, from readings of the API servers' counters."""

import random
from dataclasses import replace

import pytest

from restow.model.checks import Result, quiet_period
from restow.retire.traffic.counters import Sample
from restow.retire.traffic.quiet_period import Reading, Watcher, Whose, advance, judge_traffic

QUIET, DAYS, HOUR = 100, 8 * 86400, 3600
COLLECTOR = Watcher(Whose.CONTROL_PLANE, discounted=1)
FIRST = Sample(started=0, requests=50, watches=1, wide_watches=1, ended=20, lists=10)


def look(baselines, time, *samples, servers=1):
    """Each sample is (started, requests) or (started, requests, watches)."""
    taken = [Sample(started=item[0], requests=item[1], watches=sum(item[2:])) for item in samples]
    reading = Reading(samples=taken, servers=servers, time=time)
    baselines = advance(baselines, reading)
    return baselines, judge_traffic(baselines, reading, QUIET, api_version="g/v1").result


def results(*readings, servers=1):
    baselines, seen = [], []
    for reading in readings:
        baselines, result = look(baselines, *reading, servers=servers)
        seen.append(result)
    return seen


def test_a_count_must_stand_still_for_the_whole_quiet_period():
    seen = results((1000, (0, 5)), (1099, (0, 5)), (1100, (0, 5)), (1101, (0, 6)), (1202, (0, 6)))
    assert seen == ["watching", "watching", "passed", "failed", "passed"]


def test_a_restart_that_nothing_called_does_not_begin_the_period_again():
    assert results((1000, (0, 5)), (1100, (1050, 0))) == ["watching", "passed"]


def test_calls_to_a_restarted_server_count_though_its_total_is_the_same():
    assert results((1000, (0, 5)), (1100, (1050, 5))) == ["watching", "failed"]


def test_a_rise_is_remembered_after_its_server_has_gone():
    assert results((1000, (0, 5)), (1090, (0, 6)), (1150, (1100, 0)))[-1] == "failed"


def test_a_server_that_was_not_seen_holds_the_version():
    assert results((1000, (0, 0)), (1000, (0, 0), (1, 0)), servers=2) == ["unreadable", "passed"]


@pytest.mark.parametrize("seed", range(40))
def test_the_check_never_passes_within_a_quiet_period_of_a_call(seed):
    rng = random.Random(seed)
    servers, baselines, last_call = [[0, 3], [1, 3]], [], 0
    for time in range(1000, 4000, 10):
        server = rng.choice(servers)
        if rng.random() < 0.1:
            server[:] = time - 5, 0
        if time < 3800 and rng.random() < 0.08:
            server[1], last_call = server[1] + 1, time - 1
        baselines, result = look(baselines, time, *servers, servers=2)
        assert result is not Result.PASSED or time - last_call >= QUIET
        assert len(baselines) <= 20
    assert result is Result.PASSED


def test_the_quiet_period_follows_the_window_within_its_bounds():
    assert [quiet_period(window) for window in (0, 3600, 14 * 86400)] == [5, 3600, 8 * 86400]


def test_a_clock_that_is_ahead_does_not_age_an_api_server():
    reading = Reading(samples=[Sample(started=990)], servers=1, time=9000, lag=8000)
    assert judge_traffic(advance([], reading), reading, 60, api_version="g/v1").result == "watching"


def grown(sample, *, renewed=0, brief=0, lists=0, gets=0):
    return replace(
        sample,
        requests=sample.requests + renewed + brief + lists + gets,
        ended=sample.ended + renewed + brief,
        brief=sample.brief + brief,
        lists=sample.lists + lists,
    )


def beside(baselines, time, sample, watcher=COLLECTOR, disturbed=0):
    reading = Reading(samples=[sample], servers=1, time=time, watcher=watcher, disturbed=disturbed)
    baselines = advance(baselines, reading)
    return baselines, judge_traffic(baselines, reading, DAYS, api_version="g/v1").result


@pytest.mark.parametrize(
    ("sample", "watcher", "disturbed", "result"),
    [
        (grown(FIRST, renewed=9), COLLECTOR, 0, "passed"),
        (replace(grown(FIRST, renewed=1), watches=0, wide_watches=0), Watcher(), 0, "passed"),  # it restarted
        (grown(FIRST, renewed=9, lists=1), COLLECTOR, 5000, "watching"),  # to see if the list comes again
        (grown(Sample(started=5000, watches=1), lists=2), COLLECTOR, 0, "watching"),
        (grown(FIRST, renewed=9, lists=1), COLLECTOR, 0, "failed"),
        (grown(FIRST, renewed=9, brief=1), COLLECTOR, 0, "failed"),  # a streaming list
        (grown(FIRST, lists=1), COLLECTOR, 5000, "failed"),  # its watch never broke
        (grown(FIRST, renewed=9, gets=1), COLLECTOR, 5000, "failed"),
        (replace(FIRST, watches=2), Watcher(discounted=1), 0, "failed"),
        (FIRST, Watcher(Whose.UNKNOWN), 0, "unreadable"),
        (FIRST, Watcher(Whose.UNDECIDED), 0, "watching"),
    ],
)
def test_only_what_the_controller_manager_would_send_is_discounted(sample, watcher, disturbed, result):
    baselines, _ = beside([], 1000, FIRST)
    assert beside(baselines, 1000 + DAYS, sample, watcher, disturbed)[1] == result


def test_a_client_that_streams_lists_cannot_hide_behind_a_change_to_the_crd():
    sample, baselines, seen = FIRST, [], []
    for time in range(1000, 1200, 10):
        sample = grown(sample, brief=1)
        reading = Reading(samples=[sample], servers=1, time=time, watcher=COLLECTOR, disturbed=995)
        baselines = advance(baselines, reading)
        seen.append(judge_traffic(baselines, reading, 60, api_version="g/v1").result)
    assert ("passed" in seen, seen[-1]) == (False, "failed")


def test_a_watch_that_ends_before_it_is_identified_was_a_clients():
    baselines, _ = beside([], 1000, FIRST, Watcher(Whose.UNDECIDED))
    assert beside(baselines, 1001, replace(grown(FIRST, renewed=1), watches=0), Watcher())[1] == "failed"


def test_a_client_beside_it_counts_until_its_watch_has_ended():
    baselines, _ = beside([], 1000, FIRST)
    baselines, _ = beside(baselines, 2000, replace(FIRST, watches=2), Watcher(discounted=1))
    baselines, _ = beside(baselines, 3000, grown(FIRST, renewed=1))
    assert [item.since for item in baselines] == [3000]


@pytest.mark.parametrize("seed", range(10))
def test_days_of_renewals_and_restarts_end_in_a_pass_but_never_soon_after_a_nightly_list(seed):
    rng, sample, baselines, polled, changed, passed = random.Random(seed), FIRST, [], 0, 0, []
    for time in range(HOUR, 2 * DAYS, HOUR):
        sample = grown(sample, renewed=rng.randint(6, 12))
        if time < DAYS / 2 and time % 86400 == 0:
            sample, polled = grown(sample, lists=1), time
        elif rng.random() < 0.02:
            sample = grown(Sample(started=time - 600, watches=1), lists=1)
        elif rng.random() < 0.02:
            sample, changed = grown(sample, brief=2, lists=1), time - 600
        baselines, result = beside(baselines, time, sample, disturbed=changed)
        passed += [time] * (result == "passed")
    assert passed[0] - polled in (DAYS + HOUR, DAYS + 2 * HOUR)
