"""Reading the encryption counters, and what is concluded from them."""

import random
from collections import Counter

import pytest

from restow.keys.counters import OPERATIONS, READ, Uses, is_outside_configuration, parse_server
from restow.keys.removal import Holdings, KeySurvey
from restow.report.keys import key_report

AESCBC = "k8s:enc:aescbc:v1:"


def line(direction, prefix, count, resource="secrets", status="OK"):
    label = "" if resource is None else f'resource="{resource}",'
    label += f'status="{status}",transformation_type="{direction}_storage",transformer_prefix="{prefix}"'
    return f"{OPERATIONS}{{{label}}} {count}"


def server(started=1, *, writes=None, configuration="a", reloads=0, resource="secrets", more=()):
    """It has read under the keys old and new."""
    lines = [f"process_start_time_seconds {started}", *more]
    for direction, counts in (("from", {"old": 5, "new": 5}), ("to", writes or {})):
        lines += [line(direction, f"{name}:", count, resource) for name, count in counts.items()]
        lines += [line(direction, AESCBC, sum(counts.values()), resource)] if counts else []
    series = "apiserver_encryption_config_controller"
    lines += [f'{series}_last_config_info{{hash="{configuration}"}} 1'] if configuration else []
    lines += [f'{series}_automatic_reloads_total{{status="success"}} {reloads}']
    return parse_server(f"{text}\n".encode() for text in lines)


def answer(*last, first=None, servers=None, key="old", **holdings):
    """For three Secrets that are all under the key new."""
    uses = Uses(Counter(new=3), Counter(aescbc=3))
    survey = KeySurvey(
        resources=[Holdings(name="secrets", objects=3, uses=uses, **holdings)],
        key=key,
        servers=len(last) if servers is None else servers,
        first={item.started: item for item in first or last},
        last={item.started: item for item in last},
    )
    report = key_report(survey)
    assert report.ok == (report.data["verdict"] == "removable")
    return [notice.reason for notice in (*report.problems, *report.entries[0].problems)]


def test_each_kind_of_provider_is_read():
    lines = [line("from", "k8s:enc:kms:v2:vault:", 4), line("from", "identity", 2), line("to", "", 1)]
    lines += [line("from", "unknown", 9, status="unknown-non-grpc")]

    found = server(more=lines)

    assert found.count(READ, "secrets") == Uses(
        Counter(old=5, new=5, vault=4, identity=2), Counter(aescbc=10, kms=4, identity=2)
    )
    assert found.count("to_storage", "secrets").of("identity") == 1


def test_no_noise_hides_an_object_or_passes_for_an_exact_count():
    chance = random.Random(7)
    for _ in range(2000):
        truth = Counter(chance.choices("abc", weights=(20, 1, 1), k=chance.randint(1, 12)))
        times = chance.choice((1, 2, 16))
        rise = Counter({name: truth[name] * times + chance.choice((0, 0, 1, 40)) for name in "abc"})

        bounds = Uses(rise, Counter(aescbc=rise.total())).most_objects(truth.total(), times)

        assert bounds.keys >= truth
        assert bounds.is_exact(truth.total()) == (bounds.keys == truth)


NEW, BOTH = {"new": 1}, {"old": 1, "new": 1}
UNKNOWN = ["WriteKeyUnknown"]


@pytest.mark.parametrize(
    ("last", "settings", "reasons"),
    [
        ([server(writes=NEW), server(2)], {}, []),
        ([server(writes=NEW), server(2, writes={"old": 1})], {}, ["KeyStillWrites"]),
        ([server(writes=NEW), server(2, configuration="b")], {}, ["ServersDisagree", *UNKNOWN]),
        ([server(writes=NEW)], {"servers": 2}, ["ServersUnseen"]),
        ([server(writes=NEW)], {"servers": 0}, ["ServersUnseen"]),
        ([server(writes=NEW)], {"key": "odl"}, ["KeyUnknown"]),
        ([server()], {}, UNKNOWN),
        ([server()], {"probed": True}, []),
        # A reload may have put the old key first again, so only writes since then count.
        ([server(writes=NEW, reloads=1)], {}, UNKNOWN),
        ([server(writes=BOTH, reloads=1)], {"first": [server(writes={"old": 1}, reloads=1)]}, []),
        ([server(writes=BOTH, reloads=1)], {"first": [server(writes=NEW, reloads=1)]}, ["KeyStillWrites"]),
        # With no hash of the configuration, one server says nothing about another.
        ([server(writes=NEW, configuration=""), server(2, configuration="")], {"probed": True}, UNKNOWN),
        ([server(started, writes=NEW, configuration="") for started in (1, 2)], {}, []),
        # With no resource label, the writes may be another resource's.
        ([server(writes=NEW, configuration="", resource=None)], {}, UNKNOWN),
    ],
)
def test_a_key_can_go_only_when_no_doubt_is_left(last, settings, reasons):
    assert answer(*last, **settings) == reasons


def test_a_resource_is_outside_the_configuration_only_if_the_counters_would_have_named_it():
    def outside(*servers):
        return is_outside_configuration(dict(enumerate(servers)), "pods")

    assert outside(server())
    assert not outside(server(), server(resource="pods"))
    assert not outside(server(resource=None))
    assert not outside(server(resource="unexpected"))
    assert not outside(parse_server([b"process_start_time_seconds 1\n"]))
