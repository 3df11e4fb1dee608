import itertools
import random
import shlex

import pytest

from restow.model.facts import Notice
from restow.model.findings import BLOCKING, Finding, Tally
from restow.model.outcome import Outcome
from restow.model.paths import allowed, parse_path
from restow.model.redaction import redact
from restow.report.outcome import outcome_json
from restow.report.wording import words


def outcome(tally=None, **more):
    return Outcome(
        name="widgets.example.com", sources=("v1alpha1",), target="v1", tally=tally or Tally(), **more
    )


def tally_of(**losses):
    tally = Tally()
    for name, path in losses.items():
        tally.record("shop", name, [Finding("DataLoss", path)])
    return tally


def test_every_object_is_counted_once_and_the_tally_stays_small():
    source, tally, blocked = random.Random(0), Tally(remaining=3000), 0
    for index in range(3000):
        reasons = source.sample([*BLOCKING, "ValueAdded", "DefaultDropped"], source.randint(0, 2))
        tally.record("shop", f"w{index}", [Finding(reason, ("spec", f"k{index}")) for reason in reasons])
        blocked += bool(set(reasons) & set(BLOCKING))
        assert tally.total == 3000

    assert (tally.blocked, tally.done, len(tally.named)) == (blocked, 3000 - blocked, 20)
    assert len(outcome_json(outcome(tally))["findings"]) == 21 * len(BLOCKING)


def test_the_items_of_a_list_are_one_cause():
    tally = Tally()
    for name in "ab":
        tally.record("", name, [Finding("DataLoss", ("spec", "ports", index, "host")) for index in range(3)])

    (finding,) = outcome_json(outcome(tally))["findings"]
    assert (finding["subject"], finding["count"]) == ("spec.ports[*].host", 2)


def test_the_printed_command_allows_exactly_the_losses_whatever_their_keys():
    paths = [
        ("spec", "it's $(odd), this"),
        ("spec", "items", 3, "*"),
        ("spec", "{target}"),
    ]
    report = outcome_json(
        outcome(tally_of(**dict(zip("abc", paths, strict=True))), allow_loss=(("status",),))
    )

    words = shlex.split(report["findings"][0]["command"])

    patterns = [parse_path(word) for flag, word in itertools.pairwise(words) if flag == "--allow-loss"]
    assert all(allowed(patterns, path) for path in [*paths, ("status", "x")])
    assert not allowed(patterns, ("spec", "items", 3, "other"))


def test_a_blocked_value_that_has_gone_was_lost_to_another_writer():
    before = tally_of(a=("spec", "x"), b=("spec", "x"), c=("spec", "y"))
    after = tally_of(b=("spec", "x"))

    after.note_losses_since(before, [("spec", "y")])

    (warning,) = outcome(after).warnings
    assert (warning.reason, "1 object (shop/a)" in words(warning)) == ("LostToAnotherWriter", True)


@pytest.mark.parametrize(
    ("subject", "verdict", "ok"),
    [
        (Outcome(name="widgets.example.com"), "current", True),
        (outcome(), "safe", True),
        (outcome(pruned=True), "migrated", True),
        (outcome(problems=[Notice("Unproven", "")]), "unproven", False),
        (outcome(problems=[Notice("Timeout", "")]), "blocked", False),
        (outcome(tally_of(a=("spec",)), problems=[Notice("Unproven", "")]), "blocked", False),
    ],
)
def test_verdicts(subject, verdict, ok):
    assert (subject.verdict, subject.ok) == (verdict, ok)


def test_no_value_survives_redaction_and_the_webhooks_name_does():
    source = random.Random(0)
    for _ in range(300):
        values = [f"s{source.getrandbits(32):x}", source.getrandbits(32), f"é{source.getrandbits(32):x}"]
        obj = {"metadata": {"name": "n", "labels": {"k": values[0]}}, "spec": {"a": [{"b": values[1:]}]}}
        quoting = source.choice(["{}", '"{}"', "'{}'", "[{}]", "x={}", "https://me:{}@host"])
        said = " ".join(quoting.format(value) for value in values)

        shown = redact(f'admission webhook "guard.io" denied the request: bad value {said.upper()}', [obj])

        assert shown.startswith('admission webhook "guard.io" denied the request: bad value')
        assert not any(str(value) in shown.lower() for value in values)
