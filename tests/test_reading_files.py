"""Files as people save them, read as kubectl reads them."""

import contextlib
import json
import re
from random import Random

import pytest
import yaml

from restow.cli.rule_files import read_rules
from restow.files.disk import Disk
from restow.files.parsing import BadFile, parse_documents, text_of
from restow.files.reading import helm_source, read_crds
from restow.model.facts import BadInput
from restow.report.wording import words
from tests.conversions import EXAMPLE
from tests.support.words import raises

TEXT = (EXAMPLE / "crd.yaml").read_text()
CRD = yaml.safe_load(TEXT)
BARE = {key: CRD[key] for key in ("metadata", "spec")}
LIST = {"apiVersion": CRD["apiVersion"], "kind": "CustomResourceDefinitionList", "items": [BARE]}
FORMS = {
    "CRLF": TEXT.replace("\n", "\r\n").encode(),
    "BOM": TEXT.encode("utf-8-sig"),
    "UTF-16": TEXT.encode("utf-16"),
    "empty documents": f"---\n# nothing\n---\n{TEXT}\n---\n---\n".encode(),
    "among others": f"kind: ConfigMap\ndata: {{a: 1, a: 2}}\n---\n{TEXT}---\njust text\n".encode(),
    "joined, each with a BOM": f"\ufeffkind: Namespace\n---\n\ufeff{yaml.safe_dump(CRD)}".encode(),
    "JSON in UTF-16": json.dumps(CRD).encode("utf-16"),
    "twice": f"{TEXT}---\n{TEXT}".encode(),
    "JSON": json.dumps(CRD, indent="\t").encode("utf-8-sig"),
    "JSON lines": f'{{"kind": "Namespace"}}\n{json.dumps(CRD)}\n'.encode(),
    "array": json.dumps([CRD]).encode(),
    "List": yaml.safe_dump({"kind": "List", "items": [CRD]}).encode(),
    "the API server's list": json.dumps(LIST).encode(),
}


def crds_in(folder, data):
    (folder / "crd.yaml").write_bytes(data.encode() if isinstance(data, str) else data)
    return read_crds([str(folder / "crd.yaml")])


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_crd(tmp_path, form):
    assert [crd.raw for crd in crds_in(tmp_path, FORMS[form])] == [CRD]


def test_a_mounted_config_map_is_read_once(tmp_path):
    (tmp_path / "..2025").mkdir()
    (tmp_path / "..2025" / "rules.yaml").write_bytes((EXAMPLE / "rules.yaml").read_bytes())
    (tmp_path / "..data").symlink_to("..2025")
    (tmp_path / "rules.yaml").symlink_to("..data/rules.yaml")
    (tmp_path / "README.md").write_text("{")

    assert list(read_rules([str(tmp_path)])) == [("example.com", "Server")]


def test_a_link_to_a_folder_is_skipped_whatever_its_name(tmp_path):
    (tmp_path / "crds").mkdir()
    (tmp_path / "crds" / "crd.yaml").write_text(TEXT)
    (tmp_path / "latest.yaml").symlink_to("crds")

    assert [crd.raw for crd in read_crds([str(tmp_path)])] == [CRD]


def test_scalars_mean_what_they_mean_to_kubectl():
    text = "[on, n, 'no', 010, 0x1f, 1e3, 1.0, 1_000, 1:30, 2025-01-01, =, ~, !!str 1, {1: a}]"

    (document,) = parse_documents(text.encode(), "f")

    expected = [True, False, "no", 8, 31, 1000, 1, 1000, "1:30", "2025-01-01", "=", None, "1", {"1": "a"}]
    assert json.dumps(document.value) == json.dumps(expected)


def test_anchors_and_merges_work():
    (document,) = parse_documents(b"a: &base {p: 1, q: 2}\nb: {<<: *base, q: 3}", "f")

    assert document.value["b"] == {"p": 1, "q": 3}
    assert not document.repeated_key


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40))
REFUSED = [
    ("", "There is no CustomResourceDefinition"),
    ("a: 1\n b: 2", "crd.yaml:2: this is not YAML or JSON"),
    ("a: 1\nname: {{ .Values.name }}", "crd.yaml:2: a key must be text. If this is a template"),
    (b"a: 1\nb: \xe9t\xe9", "crd.yaml:2: this is not text"),
    (TEXT + TEXT, "put --- between two documents"),
    (TEXT.replace("  scope:", "  group: other.com\n  scope:"), "crd.yaml:10: the key 'group' appears twice"),
    (TEXT.replace("k8s.io/v1", "k8s.io/v1beta1"), "its apiVersion is apiextensions.k8s.io/v1beta1"),
    (TEXT.replace("storage: false", "storage: true"), "exactly one version must have storage"),
    (TEXT.replace("name: v1\n", "name: 1\n"), "spec.versions[1].name must be text"),
    (TEXT.replace("type: boolean", "type: bool"), "debug.type must be one of"),
    (f"{TEXT}---\n{TEXT.replace('tier', 'rank')}", "and differently at"),
    ("[" * 200, "nested more than 128 levels"),
    ('{"a":' * 100_000, "nested more than 128 levels"),
    ("%TAG ! a\n" * 1001, "more than 1,000 %TAG directives"),
    ("a: &a [*a]", "no complete value before *a"),
    (BOMB, "aliases expand to more than 1 MiB"),
]


@pytest.mark.parametrize(("data", "fault"), REFUSED, ids=[fault for _, fault in REFUSED])
def test_a_bad_file_is_refused_with_its_cause(tmp_path, data, fault):
    with raises(BadInput, match=re.escape(fault)):
        crds_in(tmp_path, data)


def test_a_missing_file_is_named(tmp_path):
    with raises(BadInput, match=r"Cannot read .*gone\.yaml: No such file"):
        read_crds([str(tmp_path / "gone.yaml")])


def test_any_slip_of_the_hand_is_refused_or_gives_a_usable_crd(tmp_path):
    random, usable = Random(0), 0
    for _ in range(400):
        lines = TEXT.splitlines()
        index = random.randrange(len(lines))
        key = lines[index].partition(":")[0]
        lines[index] = random.choice(
            ("", lines[index][2:], *(f"{key}: {v}" for v in ("", 1, "[]", "x", "{}")))
        )
        with contextlib.suppress(BadInput):
            (crd,) = crds_in(tmp_path, "\n".join(lines))
            usable += all(crd.schema(version) for version in crd.versions)

    assert 0 < usable < 400


RULES = (EXAMPLE / "rules.yaml").read_text()
SLIPS = [
    (RULES.replace("    - toList", "\t- toList"), "Line 8 is indented with a tab"),
    (RULES.replace("  v1alpha1", "\tv1alpha1"), "Line 5 is indented with a tab"),
    (RULES.replace("    - toList", "\xa0\xa0\xa0\xa0- toList"), "Line 8 has a non-breaking space"),
    (RULES.replace("  ", "\xa0\xa0"), "Line 11 has a non-breaking space"),
    (RULES.replace("hub: v1", "hub:\xa0v1"), "Line 3 has a non-breaking space"),
    (RULES.replace("from: spec.zone", "from:\xa0spec.zone"), "Line 8 has a non-breaking space"),
    (RULES.replace("hub", "\u200bhub"), "Line 3 has a non-breaking space, or an invisible one"),
    (f"```yaml\n{RULES}```\n", "Line 1 is a Markdown fence"),
    (f"{RULES}```\n", "Line 13 is a Markdown fence"),
    (f"~~~\n{RULES}~~~\n", "Line 1 is a Markdown fence"),
    (RULES.replace("- toList", "\u2013 toList"), "Line 8 begins with a typographic dash"),
    (RULES.replace("spec.zone,", "\u201cspec.zone\u201d,"), "Line 8 has curly quotes"),
    (
        RULES.replace("hub: v1", "<<<<<<< HEAD\nhub: v1\n=======\nhub: v2\n>>>>>>> b"),
        "Line 3 marks a conflict",
    ),
]


@pytest.mark.parametrize(("text", "cause"), SLIPS, ids=[cause for _, cause in SLIPS])
def test_a_slip_of_copying_is_named(tmp_path, text, cause):
    (tmp_path / "rules.yaml").write_text(text)

    with pytest.raises(BadInput) as refusal:
        read_rules([str(tmp_path)])

    assert cause in words(refusal.value)


@pytest.mark.parametrize("data", [b"a: 1\n# Zo\xeb {{ size }}\n", "a: 1\nb: c".encode("utf-16")[:-1]])
def test_bytes_that_are_no_text_are_never_replaced(data):
    with pytest.raises(BadFile) as refusal:
        text_of(data, "f")

    assert refusal.value.place.line == 2


def test_aliases_may_add_in_proportion_to_the_file_and_up_to_a_limit():
    def aliases(count, length):
        return f"a: &a {'x' * length}\nb: [{'*a, ' * count}]".encode()

    assert len(parse_documents(aliases(90, 100_000), "f")[0].value["b"]) == 90
    for data, most in ((BOMB.encode(), 1), (aliases(90, 1_000_000), 32)):
        with pytest.raises(BadFile) as refusal:
            parse_documents(data, "f")
        assert f"more than {most} MiB" in words(refusal.value)


def test_each_crd_of_a_rendering_knows_its_template(tmp_path):
    named = [TEXT.replace("servers", f"servers{number}") for number in range(3)]
    text = f"{named[0]}---\n# Source: a/crds/1.yaml\n{named[1]}---\n# Source: a/templates/2.yaml\n{named[2]}"

    assert list(map(helm_source, crds_in(tmp_path, text))) == ["", "a/crds/1.yaml", "a/templates/2.yaml"]


def test_folders_are_read_in_order_at_any_depth(tmp_path):
    folders = [tmp_path.joinpath(*"b" * depth) for depth in range(1, 1100)]
    for folder in folders:
        folder.mkdir()
    files = [tmp_path / "a.yaml", folders[-1] / "x.yaml", tmp_path / "c.yaml"]
    for file in files:
        file.touch()

    found = list(Disk().walk(str(tmp_path)))

    files[1].unlink()
    for folder in reversed(folders):  # too deep for pytest's own tidying
        folder.rmdir()
    assert found == list(map(str, files))
