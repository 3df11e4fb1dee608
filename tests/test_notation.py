"""Durations, version names and the paths of resources."""

import itertools
import random

import pytest

from restow.model.durations import format_duration, format_time, parse_duration, parse_time
from restow.model.facts import BadInput
from restow.model.resources import Resource
from restow.model.versions import precedes, ranked

# The example in Kubernetes' documentation of version priority.
RANKED = ["v10", "v2", "v1", "v11beta2", "v10beta3", "v3beta1", "v12alpha1", "v11alpha2", "foo1", "foo10"]


def test_durations_and_times_read_back():
    source = random.Random(0)
    for seconds in [0, 0.25, *(source.randrange(10 ** source.randint(1, 9)) for _ in range(500))]:
        assert parse_duration(format_duration(seconds)) == seconds
        assert parse_time(format_time(int(seconds))) == int(seconds)


@pytest.mark.parametrize(("text", "seconds"), [("0", 0), ("1h30m", 5400), ("1.5d", 129_600), ("500ms", 0.5)])
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "5", "-1s", "1w", "1 s", "1s\n", "\u0661s", "999999999d"])
def test_what_is_no_duration(text):
    with pytest.raises(BadInput):
        parse_duration(text)


def test_versions_rank_as_in_kubernetes():
    assert ranked(random.Random(0).sample(RANKED, len(RANKED))) == RANKED


def test_a_version_precedes_another_only_in_both_orders():
    assert precedes("v1alpha1", "v1")
    assert precedes("v1beta2", "v1beta10")
    assert not any(precedes(*pair) for pair in [("v1", "v2beta1"), ("v2beta1", "v1"), ("foo1", "v1")])
    assert not any(precedes(a, b) and precedes(b, a) for a, b in itertools.product(RANKED, repeat=2))


def test_a_name_stays_one_part_of_a_path():
    path = Resource("example.com", "v1", "widgets").path("shop", "a/b?c", "status")

    assert path == "/apis/example.com/v1/namespaces/shop/widgets/a%2Fb%3Fc/status"
