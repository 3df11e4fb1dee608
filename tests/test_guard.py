"""The guard's decisions: how long a verdict may take, when it is stale, and what is certainly stored."""

import asyncio

import pytest

from restow.guard.history import History, Span
from restow.guard.identity import identity_in, new_identity
from restow.guard.review import Operation, Review, Verdict
from restow.guard.verdicts import Verdicts
from restow.kube import errors
from restow.model.crd import Crd
from restow.model.facts import Notice, quoted
from restow.report import guard as told
from tests.support.standin import StandIn

HARM = Notice("DataLoss", quoted("It would lose\x1b spec.a."))
YEAR = 365 * 86400


def crd(storage="v1", stored=("v1",), revision=1, generation=1, name="widgets"):
    metadata = {"name": name, "uid": name, "resourceVersion": str(revision), "generation": generation}
    versions = [{"name": item, "served": True, "storage": item == storage} for item in ("v1", "v2")]
    spec = {"group": "a.io", "names": {"kind": "W", "plural": name}, "versions": versions}
    return Crd({"metadata": metadata, "spec": spec, "status": {"storedVersions": list(stored)}})


def review(name="widgets"):
    return Review(operation=Operation.CHANGE, present=crd(name=name), proposed=crd("v2", name=name))


def asked(judge, *pauses):
    """The answers to a client that waits so long before each try."""

    async def client():
        verdicts, answers = Verdicts(judge), []
        for pause in pauses:
            await asyncio.sleep(pause)
            answers.append(await verdicts.on(review(), within=8))
        return answers

    return StandIn().run(client(), within=10_000)


def slow(whole, since):
    calls = []

    async def judge(_, revision):
        calls.append(revision)
        await asyncio.sleep(1 if revision else 20)
        result = since if revision else whole
        if isinstance(result, Exception):
            raise result
        return result

    return judge, calls


def test_a_slow_pass_is_brought_up_to_date_before_it_is_given():
    judge, calls = slow(Verdict(revision="7"), Verdict(harms=(HARM,)))

    assert asked(judge, 0, 1, 1) == [None, None, Verdict(harms=(HARM,))]
    assert calls == ["", "7"]


def test_a_pass_whose_history_is_gone_is_earned_again():
    judge, calls = slow(Verdict(revision="7"), errors.Expired(410, {}, ""))

    assert asked(judge, 0, 300) == [None, None]
    assert calls == ["", "7", ""]


@pytest.mark.parametrize(("pause", "answer"), [(13, Verdict(harms=(HARM,))), (60, None)])
def test_a_refusal_is_given_only_while_it_is_fresh(pause, answer):
    assert asked(slow(Verdict(harms=(HARM,)), None)[0], 0, pause) == [None, answer]


def test_no_verdict_is_given_twice_and_a_failing_server_waves_nothing_through():
    results = [Verdict(revision="1"), errors.Throttled(429, {}, ""), Verdict(harms=(HARM,))]

    async def judge(*_):
        if isinstance(result := results.pop(0), Exception):
            raise result
        return result

    assert asked(judge, 0, 0, 0) == [Verdict(revision="1"), None, Verdict(harms=(HARM,))]


def test_only_so_much_work_runs_at_once():
    running = []

    async def judge(item, _):
        running.append(item)
        await asyncio.sleep(100)

    async def crowd():
        verdicts = Verdicts(judge)
        return await asyncio.gather(*(verdicts.on(review(f"w{n}"), within=8) for n in range(100)))

    assert (set(StandIn().run(crowd())), len(running)) == ({None}, 4)


def test_history_knows_when_each_version_was_stored():
    history, both = History(), ("v1", "v2")
    history.saw(crd(revision=10), listed=True)
    history.saw(crd("v2", both, revision=20, generation=2))
    history.saw(crd("v1", both, revision=30, generation=3))

    assert history.of(crd()) == [Span("v1", 0, 20), Span("v2", 20, 30), Span("v1", 30, 30)]


@pytest.mark.parametrize(("generation", "listed"), [(2, True), (4, False)])
def test_history_claims_nothing_about_a_change_that_it_did_not_see(generation, listed):
    history = History()
    history.saw(crd(revision=10))
    history.saw(crd("v2", ("v1", "v2"), revision=99, generation=generation), listed=listed)

    assert history.of(crd()) == [Span("v1", 0, 10), Span("v2", 99, 99)]


def test_an_identity_is_renewed_for_another_host_or_at_half_of_its_life():
    now = 1_800_000_000
    identity = identity_in({"data": new_identity("restow-guard.tools.svc", now).secret_data})

    assert identity.serves("restow-guard.tools.svc", now + 4 * YEAR)
    assert not identity.serves("restow-guard.tools.svc", now + 6 * YEAR)
    assert not identity.serves("127.0.0.1", now)
    assert [*map(identity_in, (None, {}, {"data": identity.secret_data | {"tls.key": "AAAA"}}))] == [None] * 3


def test_a_refusal_is_a_few_lines_with_a_way_on_and_a_warning_is_one():
    verdict = Verdict(harms=(HARM,) * 30)

    lines = told.refusal(review(), verdict).splitlines()

    assert len(lines) == 7 and lines[-1] == "  kubectl annotate --overwrite crd widgets restow.dev/guard=warn"
    assert all(line.isprintable() for line in [*lines, *told.warnings(review(), verdict)])
