"""An edit changes only the text that must change."""

import copy
import json
import subprocess
from random import Random

import pytest
import yaml

from restow.files.diffing import unified_diff
from restow.files.source import Source
from restow.files.splicing import Entangled, spliced
from restow.model.paths import parse_path
from restow.model.values import dig

GONE = object()


def edit(text, changes=(), moves=(), encoding="utf-8"):
    """`changes` and `moves` are by path, in the first document."""
    source = Source(text.encode(encoding), "f")
    values = json.loads(json.dumps(source.values))
    moved = {(0, *parse_path(old)): [(0, *parse_path(new)) for new in news.split()] for old, news in moves}
    steps = [(old, GONE) for old in moved]
    steps += [(new, copy.deepcopy(dig(values, *old))) for old, news in moved.items() for new in news]
    for path, value in [*steps, *(((0, *parse_path(path)), value) for path, value in changes)]:
        parent = values
        for step in path[:-1]:
            parent = parent[step] if isinstance(parent, list) else parent.setdefault(step, {})
        if value is GONE:
            del parent[path[-1]]
        else:
            parent[path[-1]] = value
    return spliced(source, values, moved).decode(encoding)


@pytest.mark.parametrize(
    "text",
    [
        "# top\nv:   OLD   # why\n\n\nb: [1,   2]\n---\nv: other\n",
        "é: 🙂\r\nv: 'OLD'\r\n",
        'a: 1\nv: &version "OLD"',
        "--- {a: 1, v: OLD}\n...\n",
        "---\n---\n# nothing\n---\nv: !!str OLD\n",
        "v: >-\n  OLD\n\nb: 1\n",
        '{\n\t"a": "\\ud83d\\ude00",\n\t"v": "OLD"\n}\n{"v": "other"}',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_one_value_changes_and_nothing_else(text, encoding):
    assert edit(text.replace("OLD", "g/v1beta1"), [("v", "g/v1")], (), encoding) == text.replace(
        "OLD", "g/v1"
    )


def test_utf_16_stays_utf_16():
    assert edit("a: é\nv: old\n", [("v", "new")], (), "utf-16") == "a: é\nv: new\n"


@pytest.mark.parametrize(
    ("old", "value", "new"),
    [('"30"', 30, "30"), ("30", "30", '"30"'), ("never", "No", '"No"'), ("'a'", "it's", "'it''s'")],
)
def test_quotes_change_only_when_the_meaning_needs_it(old, value, new):
    assert edit(f"v: {old} # c\n", [("v", value)]) == f"v: {new} # c\n"


@pytest.mark.parametrize(
    "text",
    [".inf", ".Inf", ".INF", "-.inf", "+.inf", ".nan", ".NaN", "1.0e+999", "0x" + "f" * 20, "1_0:30", "..."],
)
def test_text_that_some_parser_would_take_for_another_type_is_quoted(text):
    changes = [("v", text), ("l", [text]), ("m", {text: 1})]

    assert edit("v: a\n", changes) == f'v: "{text}"\nl:\n  - "{text}"\nm:\n  "{text}": 1\n'


@pytest.mark.parametrize("text", ["500m", "10.0.0.1", ".info", "e", "./a"])
def test_other_text_stays_plain(text):
    assert edit("v: a\n", [("v", text)]) == f"v: {text}\n"


def test_characters_that_yaml_would_fold_or_refuse_are_escaped():
    assert edit("v: a\n", [("v", "a\x85b\x7f")]) == 'v: "a\\u0085b\\u007f"\n'


@pytest.mark.parametrize(
    ("text", "path", "wanted"),
    [
        ("a: 1\n# above\nb: # beside\n  c: |\n    # text\n\nd: 2\n", "b", "a: 1\n# above\n\nd: 2\n"),
        ("l:\n- a: 1\n  b: 2\n", "l[0].a", "l:\n- b: 2\n"),
        ("l:\n- a: 1\n- b: 2\n", "l[0].a", "l:\n- {}\n- b: 2\n"),
        ("s: # c\n  a: 1\nt: 2\n", "s.a", "s: {} # c\nt: 2\n"),
        ("s: {a: 1, b: 2}\n", "s.a", "s: {b: 2}\n"),
        ("s: { a: 1, b: 2 }\n", "s.b", "s: { a: 1 }\n"),
        ('{\n  "a": 1,\n  "b": [2]\n}\n', "b", '{\n  "a": 1\n}\n'),
        ("a: 1\r\nb: 2", "b", "a: 1"),
        ("a: 1\rb: 2\rc: 3\r", "b", "a: 1\rc: 3\r"),
    ],
)
def test_a_field_is_removed_with_its_own_lines(text, path, wanted):
    assert edit(text, (), [(path, "")]) == wanted


def test_comments_follow_a_field_that_moves():
    text = """\
spec:
    # How many.
    size: 3  # for the peak
    # Where.
    hostPort: a:80 # public
    # Old block.
    auth:  # see the wiki
        # Who.
        users:
        - 'ann'  # admin
    tls:
        mode: strict
    zone: north # cheap
"""
    moves = [
        ("spec.size", "spec.scale.replicas"),
        ("spec.hostPort", "spec.host spec.port"),
        ("spec.auth.users", "spec.tls.clients"),
        ("spec.zone", "spec.zones"),
    ]
    changes = [("spec.host", "a"), ("spec.port", 80), ("spec.auth", GONE), ("spec.zones", ["north"])]

    assert (
        edit(text, changes, moves)
        == """\
spec:
    scale:
        # How many.
        replicas: 3  # for the peak
    # Where.
    host: a # public
    port: 80
    # Old block.
    # see the wiki
    tls:
        mode: strict
        # Who.
        clients:
        - 'ann'  # admin
    zones: # cheap
    - north
"""
    )


def test_a_field_is_renamed_where_it_stands():
    text = "v:\n  - path: /a # one\n    name: a\n  - {path: /b, name: b}\n"
    moves = [(f"v[{index}].path", f"v[{index}].mountPath") for index in (0, 1)]

    assert edit(text, (), moves) == text.replace("path", "mountPath")


def test_json_stays_json():
    text = json.dumps({"spec": {"size": 3, "image": "a"}}, indent=4)

    result = edit(text, (), [("spec.size", "spec.scale.replicas")])

    assert result == json.dumps({"spec": {"scale": {"replicas": 3}, "image": "a"}}, indent=4)


def test_text_that_replaces_a_number_in_json_has_quotes():
    assert edit('{"a": 0.5, "b": null}', [("a", "x"), ("b", "z")]) == '{"a": "x", "b": "z"}'


def test_aliases_stay_where_they_change_alike():
    text = "a: &a {v: old}\nb: *a\nc:\n  <<: *a\n  d: 1\n"

    assert edit(text, [(f"{key}.v", "new") for key in "abc"]) == text.replace("old", "new")


def test_an_alias_that_changes_alone_is_written_out():
    assert edit("a: &a old\nb: *a\n", [("b", "new")]) == "a: &a old\nb: new\n"


def test_an_anchor_that_shares_its_value_with_what_must_stay_is_refused():
    with pytest.raises(Entangled):
        edit("a: &a old\nb: *a\n", [("a", "new")])


@pytest.mark.parametrize("value", [5, "text", [{"v": 1}]])
def test_a_merged_mapping_that_becomes_something_else_is_refused(value):
    with pytest.raises(Entangled):
        edit("a: &a {v: 1}\nb:\n  <<: *a\n  c: 1\n", [("a", value), ("b.c", 2)])


def random_value(random, depth):
    luck = random.random()
    if depth and luck < 0.45:
        return {key: random_value(random, depth - 1) for key in random.sample("abcdef", random.randint(0, 4))}
    if depth and luck < 0.6:
        return [random_value(random, depth - 1) for _ in range(random.randint(0, 3))]
    return random.choice([1, "1", True, None, "", "x", "a: b # c", "two\nlines\n", "é", "long " * 30, 0.5])


def keys_of(value, path=()):
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from [(*path, step)] if isinstance(value, dict) else []
            yield from keys_of(item, (*path, step))


@pytest.mark.parametrize("seed", range(3))
def test_any_edit_of_any_layout_gives_the_wanted_values_and_keeps_every_comment(seed):
    random = Random(seed)
    for _ in range(60):
        old = {key: random_value(random, 3) for key in "abc"}
        flow = random.choice((False, False, None, True))
        text = yaml.dump(old, Dumper=yaml.CSafeDumper, default_flow_style=flow, indent=random.choice((2, 4)))
        if flow is False:
            lines = [
                f"{line} # note {n}." if line.endswith((":", " 1", " x")) else line
                for n, line in enumerate(text.splitlines())
            ]
            text = "\n".join(lines) + "\n"
        source = Source(random.choice((text, text, json.dumps(old, indent=2))).encode(), "f")
        values, moves = copy.deepcopy(source.values), {}
        was, near = (random.choice(list(keys_of(values))) for _ in range(2))
        if near[: len(was)] != was or near == was:
            now = (*near[:-1], *random.choice((["new"], ["new", "deeper"])))
            value = dig(values, *was[:-1]).pop(was[-1])
            value = random.choice((value, value, random_value(random, 2)))
            dig(values, *near[:-1])["new"] = value if now[-1] == "new" else {"deeper": value}
            moves[was] = [now]

        result = spliced(source, values, moves).decode()

        assert source.is_json or yaml.load(result, yaml.CSafeLoader) == values[0]
        assert not source.is_json or json.loads(result) == values[0]
        notes = [line.partition("# note")[2] for line in source.text.splitlines() if "# note" in line]
        assert [result.count(f"# note{note}") for note in notes] == [1] * len(notes), (text, result, moves)


def test_git_applies_any_diff(tmp_path):
    random = Random(0)
    pairs = {}
    for number in range(100):
        old = random.choices("abcde", k=random.randint(1, 30))
        new = [line for each in old for line in random.choice(([each],) * 8 + ([], ["x"], [each, "a", "y"]))]
        pairs[f"{number} é"] = [
            "\n".join(lines).encode() + random.choice((b"", b"\n")) for lines in (old, [*new, "z"])
        ]
        (tmp_path / f"{number} é").write_bytes(pairs[f"{number} é"][0])

    diff = "".join(unified_diff(name, *pair) for name, pair in pairs.items())
    subprocess.run(["git", "apply"], input=diff.encode(), cwd=tmp_path, check=True)

    assert {name: (tmp_path / name).read_bytes() for name in pairs} == {
        name: new for name, (_, new) in pairs.items()
    }
