"""How much `check -f` tells a person of a whole product."""

from dataclasses import replace

import pytest

from restow.model.facts import Notice, quoted
from restow.report.formats import markdown, text
from tests.support.checking import next_release, report_on
from tests.support.schemas import INTEGER, STRING, with_spec
from tests.support.standin import StandIn

PLURALS = [
    f"{name}s" for name in ("alert", "bucket", "chart", "image", "policy", "source", "stream", "topic")
]


def product(plurals, **options):
    """Each CRD stores a new version, which drops a field of its own and adds one with a default."""
    cluster, manifests = StandIn(), []
    model = cluster.kind().manifest
    for plural in plurals:
        old = with_spec(size=INTEGER, **{f"{plural}Old": STRING})
        new = with_spec(size=INTEGER, **{f"{plural}New": INTEGER | {"default": 1}})
        names = {"plural": plural, "kind": plural.title()}
        version = model["spec"]["versions"][0] | {"schema": {"openAPIV3Schema": old}}
        spec = model["spec"] | {"group": "shop.io", "names": names, "versions": [version]}
        kind = cluster.install({"metadata": {"name": f"{plural}.shop.io"}, "spec": spec})
        kind.seed("v1alpha1", {"kept": {"size": 1}, "hit": {f"{plural}Old": "x"}})
        manifests.append(next_release(kind, {"v1alpha1": old, "v1": new}, storage="v1"))
    return report_on(cluster, manifests, **options)


def test_a_long_report_tells_every_blocker_and_only_names_the_warnings():
    report = product(PLURALS)

    narrow = text.narrow([report], False)

    assert all(
        f"{plural}: 1 object (default/hit) would lose spec.{plural}Old" in narrow for plural in PLURALS
    )
    assert "ValueAdded, in 8 CRDs: Objects gain a default." in narrow and "alertsNew" not in narrow
    assert len(narrow.splitlines()) < 30


@pytest.mark.parametrize(
    ("draw", "strict", "plurals"),
    [
        (text.wide, False, PLURALS),
        (markdown.render, False, PLURALS),
        (text.narrow, True, PLURALS),
        (text.narrow, False, PLURALS[:1]),
    ],
    ids=["wide", "markdown", "strict", "short"],
)
def test_the_warnings_are_told_in_full_where_there_is_room_or_they_fail(draw, strict, plurals):
    assert "alertsNew" in draw([replace(product(plurals), strict=strict)], False)


def test_a_loss_that_was_allowed_is_never_only_named():
    narrow = text.narrow([product(PLURALS, allow="spec")], False)

    assert all(f"will lose spec.{plural}Old" in narrow for plural in PLURALS)
    assert "ValueAdded, in 8 CRDs: Objects gain a default." in narrow


def test_a_fix_that_many_share_is_said_once_though_one_has_another():
    report = product(PLURALS)
    first, *rest = report.entries
    odd = replace(first, findings=[Notice("DataLoss", quoted("It has a fix of its own."))])

    narrow = text.narrow([replace(report, entries=[odd, *rest])], False)

    assert (narrow.count("Move each value"), narrow.count("a fix of its own")) == (1, 1)
