"""Every form of a report is drawn from the same one, begins with the answer, and keeps text as text."""

import json
import random
import re
import subprocess
from dataclasses import replace

import click
import pytest
from markdown_it import MarkdownIt

from restow.model.facts import Again, Fact, Notice, Place, helm, kubectl, quoted, restow
from restow.model.reasons import Reason
from restow.report.commands import Invocation
from restow.report.formats import FORMATS
from restow.report.report import Entry, Report, Step
from restow.report.wording import words
from tests.support.command import Result

HOSTILE = "<img src=x> [a](b) *b* _c_ @team #12 www.example.com :+1: `x` | \\ &amp; \x1b[31m\u202e"


def drawn(form, *reports, fleet=False):
    return click.unstyle(FORMATS[form](reports, fleet))


def lossy(name, path):
    notice = Notice(
        Reason.DATA_LOSS,
        Fact("kube.ambiguous", name=path, matches=["a", "b"]),
        remedies=(restow("check", "-f", "crds"),),
    )
    return Entry(name=name, verdict="blocked", ok=False, headline="do not apply it yet", problems=[notice])


def safe(name, **more):
    return Entry(name=name, verdict="safe", ok=True, headline="storage stays in v1", **more)


def test_text_begins_with_the_answer_and_tells_each_cause_once():
    entries = [
        safe("a.example.com", quiet=True),
        *(lossy(f"k{n}.example.com", f"spec.f{n % 2}") for n in range(3)),
    ]

    text = drawn("text", Report(entries=entries))

    assert text.splitlines()[:7] == [
        "4 CRDs: 3 blocked, 1 safe.",
        "",
        "DataLoss, in 3 CRDs",
        "  k0.example.com, k2.example.com: spec.f0 could mean a or b.",
        "  k1.example.com: spec.f1 could mean a or b.",
        "  Give the full name.",
        "    restow check -f crds",
    ]
    assert "a.example.com" not in text
    assert "a.example.com: safe" in drawn("wide", Report(entries=entries))


def test_commands_that_differ_only_in_their_crd_become_one():
    def entry(name, *words):
        return safe(name, steps=[Step("Next", restow(words[0], name, *words[1:]))])

    entries = [entry("a.io", "migrate"), entry("b.io", "migrate"), entry("c.io", "migrate", "--to", "v1")]
    entries += [entry("d.io", "retire", "v1"), entry("e.io", "retire", "v1"), entry("f.io", "retire", "v2")]
    entries += [entry("g.io", "retire", "v1", "--undo"), entry("h.io", "retire", "v1", "--undo")]

    assert Result(0, drawn("text", Report(entries=entries)), "").commands == [
        "restow migrate a.io b.io",
        "restow migrate c.io --to v1",
        "restow retire d.io e.io v1",
        "restow retire f.io v2",
        "restow retire g.io v1 --undo",
        "restow retire h.io v1 --undo",
    ]


def test_the_command_that_gives_up_values_stands_under_their_loss():
    accepting = (Again(adding=("--skip-check", "Writers", "--allow-loss", "spec.old")),)
    entries = [
        replace(lossy(name, ""), problems=[Notice(reason, quoted(said), remedies=accepting)])
        for name, reason, said in [
            ("a.io", Reason.DATA_LOSS, "Lost."),
            ("b.io", Reason.VERSION_IN_USE, "Used."),
        ]
    ]

    text = drawn("text", Report(entries=entries, invocation=Invocation(verb="check")))

    assert "  a.io: Lost.\n    restow check --skip-check Writers --allow-loss spec.old" in text


def test_crds_whose_windows_end_on_one_day_share_a_sentence():
    entries = [
        safe(f"k{second}.io", steps=[Step(words(Fact("status.await-window", until=86_400 + second)))])
        for second in range(3)
    ]

    text = drawn("text", Report(entries=entries))

    assert text.count("Wait for") == text.count("which ends on 1970-01-02 (UTC).") == 1


@pytest.mark.parametrize("seed", range(8))
def test_text_fits_the_page_and_a_long_command_still_pastes(seed):
    chance = random.Random(seed)
    pieces = ["--allow-loss", "spec.a[*].b", "two  spaces", "it's", '{"a": "b c"}', "-f", "$HOME", "x" * 50]
    words = chance.choices(pieces, k=25)
    message = " ".join(chance.choices(["word", "Another.", "example.com/some-name"], k=60))
    notice = Notice(Reason.REJECTED, quoted(message), remedies=(restow("check", *words),))

    text = drawn("text", Report(entries=[safe("a.example.com", warnings=[notice])]))

    (shown,) = Result(0, text, "").commands
    script = f"restow() {{ printf '%s\\n' \"$@\"; }}\n{shown}"
    pasted = subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout
    assert pasted.splitlines() == ["check", *words]
    assert max(map(len, text.splitlines())) <= 100


@pytest.mark.parametrize("names", ["a", "ab"])
@pytest.mark.parametrize("said", ["Never run: restow retire a v1", "Never run\nrestow retire a v1\n"])
def test_a_strangers_words_are_never_shown_as_a_command(said, names):
    report = Report(entries=[safe(name, waived=[Notice(Reason.REJECTED, quoted(said))]) for name in names])

    assert not Result(0, drawn("text", report), "").commands and "```" not in drawn("markdown", report)


@pytest.mark.parametrize("length", range(40, 100, 3))
def test_prose_is_never_wrapped_so_that_it_looks_like_a_command(length):
    notice = Notice(
        Reason.REJECTED, quoted(f"{'x' * length} is old. restow convert does that for manifests.")
    )

    text = drawn("text", Report(entries=[safe("a.example.com", warnings=[notice])]))

    assert "old. restow" in text and not Result(0, text, "").commands


def test_a_table_fits_the_page_however_long_a_name_is():
    rows = [
        {"CRD": name, "STORED": "v1alpha1,v1beta1,v1", "STATE": "NeedsMigration"}
        for name in ("a.io", "b" * 90)
    ]

    text = drawn("text", Report(entries=[safe(row["CRD"], row=row) for row in rows]))

    assert max(map(len, text.splitlines())) <= 100
    assert text.count("NeedsMigration") == 2 and "b" * 90 in text


def hostile_report():
    notice = Notice(Reason.REJECTED, quoted(HOSTILE), remedies=(restow("status", f"```\n{HOSTILE}"),))
    entries = [
        safe(HOSTILE, warnings=[notice], notes=[HOSTILE], group=HOSTILE),
        safe("b", row={"CRD": HOSTILE, "N": "1"}),
    ]
    return Report(entries=entries, context=HOSTILE, server_version="v1.34.0")


def test_text_from_a_cluster_stays_text_in_markdown():
    tokens = MarkdownIt("commonmark").enable("table").parse(drawn("markdown", hostile_report(), fleet=True))

    inline = [child for token in tokens if token.type == "inline" for child in token.children]
    assert {child.type for child in inline} == {"text", "code_inline"}
    assert not any(mark in child.content for child in inline if child.type == "text" for mark in "@#<&+[")
    assert [token.type for token in tokens].count("fence") == 1
    assert [token.type for token in tokens].count("td_open") == 3 + 2
    folds = r"<details><summary>\d+ [a-z ]+</summary>\s*|</details>\s*"
    assert all(re.fullmatch(folds, token.content) for token in tokens if token.type == "html_block")


@pytest.mark.parametrize("form", ["text", "wide", "markdown"])
def test_text_from_a_cluster_cannot_steer_a_terminal(form):
    text = FORMATS[form]([hostile_report()], True)

    assert "\\x1b[31m\\u202e" in text and "\u202e" not in text


def test_a_fleet_leads_with_its_clusters_and_the_worst_comes_first():
    up = {"server_version": "v1.34.0"}
    reports = [
        Report(entries=[safe("a.io")], context="calm", **up),
        Report(entries=[lossy("a.io", "spec.x"), safe("b.io")], context="eu", **up),
        Report(problems=[Notice(Reason.NO_CLUSTER, quoted("No answer."))], context="gone"),
    ]

    lines = drawn("text", *reports, fleet=True).splitlines()

    assert [line.split(None, 2) for line in lines[1:5]] == [
        ["CLUSTER", "VERDICT", "CRDS"],
        ["eu", "blocked", "1 blocked, 1 safe"],
        ["gone", "unreachable", "-"],
        ["calm", "ok", "1 safe"],
    ]
    assert lines[0] == "2 of 3 clusters need attention." and "Cluster calm" not in lines
    documents = json.loads(drawn("json", *reports, fleet=True))["clusters"]
    assert [(item["context"], item["summary"]) for item in documents][1:] == [
        ("eu", {"blocked": 1, "safe": 1}),
        ("gone", {}),
    ]


def test_strict_fails_on_a_warning_and_not_on_a_waived_finding():
    notice = Notice(Reason.NO_ROLLBACK, quoted(""))

    assert Report(entries=[safe("a", warnings=[notice])]).ok
    assert not Report(entries=[safe("a", warnings=[notice])], strict=True).ok
    assert Report(entries=[safe("a", waived=[notice])], strict=True).ok


def test_sarif_gives_the_rule_the_file_and_the_line():
    notice = Notice(Reason.FIELD_DROPPED, quoted("spec.a goes."), place=Place("my crds/a.yaml", 12))
    entry = Entry(name="a.io", verdict="blocked", ok=False, headline="", problems=[notice], waived=[notice])

    (run,) = json.loads(drawn("sarif", Report(entries=[entry])))["runs"]

    assert [(item["ruleId"], item["level"], "suppressions" in item) for item in run["results"]] == [
        ("FieldDropped", "error", False),
        ("FieldDropped", "note", True),
    ]
    assert run["results"][0]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20crds/a.yaml"},
        "region": {"startLine": 12},
    }
    assert [rule["id"] for rule in run["tool"]["driver"]["rules"]] == ["FieldDropped"]


def test_sarif_has_no_result_without_a_file_and_still_tells_of_it():
    notice = Notice(Reason.WAIVER_UNUSED, quoted("Unused."), remedies=(restow("status"),))
    report = Report(warnings=[notice], invocation=Invocation(cluster_flags=[("--context", "eu")]))

    (run,) = json.loads(drawn("sarif", report))["runs"]

    (told,) = run["invocations"][0]["toolExecutionNotifications"]
    assert (run["results"], told["message"]["text"]) == ([], "Unused.\nrestow --context eu status")


def test_advice_keeps_to_the_cluster_that_was_asked_about():
    remedies = (
        restow("migrate", "a.io"),
        restow("check", "--context", "e u"),
        helm("get", "manifest", "a", piped_to=kubectl("apply", "-f", "-")),
    )
    entry = safe("a.io", warnings=[Notice(Reason.REJECTED, quoted("No."), remedies=remedies)])

    text = drawn("wide", Report(entries=[entry], invocation=Invocation(cluster_flags=[("--context", "e u")])))

    assert Result(0, text, "").commands == [
        "restow --context 'e u' migrate a.io",
        "restow check --context 'e u'",
        "helm --kube-context 'e u' get manifest a | kubectl --context 'e u' apply -f -",
    ]
