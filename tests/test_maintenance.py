"""When a maintenance window is open, also while the clocks change."""

import random

import pytest

from restow.model.durations import format_time, parse_time
from restow.model.facts import BadInput
from restow.model.migration.maintenance import parse_maintenance
from tests.support.words import raises


def window(schedule, duration, now, zone="Europe/Berlin"):
    spec = {"schedule": schedule, "duration": duration, "timeZone": zone}
    found = parse_maintenance(spec).window(parse_time(f"{now}Z"))
    return format_time(found.opens)[:16], round((found.closes - found.opens) / 60)


@pytest.mark.parametrize(
    ("schedule", "duration", "now", "opens", "minutes"),
    [
        ("0 1 * * 6", "4h", "2027-03-24T12:00", "2027-03-27T00:00", 240),
        ("0 1 * * 6", "4h", "2027-03-27T03:59", "2027-03-27T00:00", 240),
        ("0 1 * * 6", "4h", "2027-03-27T04:00", "2027-04-02T23:00", 240),  # summer time has begun
        ("0 1 * * 0", "4h", "2027-03-28T03:30", "2027-03-28T00:00", 240),  # the length is elapsed time
        ("0 1 * * 0", "4h", "2027-10-31T02:30", "2027-10-30T23:00", 240),
        ("30 2 * * *", "1h", "2027-03-28T00:00", "2027-03-28T01:00", 60),  # there is no 02:30 that night
        ("30 2 * * *", "20m", "2027-10-31T00:00", "2027-10-31T00:30", 20),  # and here there are two
        ("30 2 * * *", "20m", "2027-10-31T01:35", "2027-11-01T01:30", 20),
        ("0 1,2 * * *", "1h", "2027-01-01T00:59:59", "2027-01-01T00:00", 120),
        ("0 1 * * 6#1", "1h", "2027-01-03T00:00", "2027-02-06T00:00", 60),
    ],
)
def test_the_window_that_is_open_or_comes_next(schedule, duration, now, opens, minutes):
    assert window(schedule, duration, now) == (opens, minutes)


@pytest.mark.parametrize("change", ["2027-03-28T01:00Z", "2027-10-31T01:00Z"])
def test_a_window_that_was_announced_is_open_for_its_whole_length(change):
    dice = random.Random(1)
    for _ in range(200):
        schedule = f"{dice.choice([0, 30])} {dice.choice(['1', '2', '3', '*/2'])} * * *"
        spec = {"schedule": schedule, "duration": f"{dice.randint(1, 55)}m", "timeZone": "Europe/Berlin"}
        maintenance, now = parse_maintenance(spec), parse_time(change) + dice.uniform(-9000, 9000)
        announced = maintenance.window(now)
        assert now < announced.closes < announced.opens + maintenance.duration
        assert maintenance.window(dice.uniform(announced.opens, announced.closes)) == announced
        assert maintenance.window(announced.closes).opens > announced.closes


@pytest.mark.parametrize(
    ("wrong", "named"),
    [
        ({"schedule": "0 25 * * *"}, "Bad hour"),
        ({"schedule": "0 0 1 * * 6"}, "five fields"),
        ({"schedule": "0 0 30 2 *"}, "Bad day-of-month"),
        ({"timeZone": "Europe/Berlim"}, "not a time zone"),
        ({"timeZone": "../etc"}, "not a time zone"),
        ({"timeZone": "Europe"}, "not a time zone"),
        ({"duration": "0"}, "from 10s"),
    ],
)
def test_what_is_wrong_is_named(wrong, named):
    with raises(BadInput, match=named):
        parse_maintenance({"schedule": "0 1 * * 6", "duration": "4h"} | wrong)
