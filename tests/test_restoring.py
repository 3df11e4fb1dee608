"""What `restow restore` decides, with no cluster."""

import copy
import json
import random
import shutil

import pytest
import yaml

from restow.engine.backup import NOTE, save, save_before_change
from restow.model.crd import Crd
from restow.model.facts import BadInput
from restow.model.nesting import decode_reply
from restow.model.paths import format_path, parse_path
from restow.model.schema.tree import compile_schema, prune
from restow.model.values import same
from restow.report.wording import words
from restow.restore.backup_files import read_backup
from restow.restore.lost_values import lost_values
from restow.restore.merging import Loss, Merge, after_losses
from tests.support.saved import BACKUP, SPECS, STATUS, WHOLE, crd
from tests.support.schemas import STRING, fields
from tests.support.words import raises

PLAIN_FILE = BACKUP / "gadgets.saved.example.com_default_plain_v1alpha1.yaml"
KEYED = {
    "type": "array",
    "x-kubernetes-list-map-keys": ["port"],
    "items": fields(mode=STRING | {"default": "a"}),
}
SCHEMA = compile_schema(fields(keyed=KEYED, mode=STRING | {"default": "auto"}))


def merged(saved, lost, live, **options):
    losses = [item if isinstance(item, Loss) else Loss(parse_path(item)) for item in lost]
    merge = Merge(saved, after_losses(saved, losses), live, [SCHEMA], **options)
    return merge.wanted, [format_path(path) for path in merge.conflicts]


@pytest.mark.parametrize(
    ("saved", "lost", "live", "wanted"),
    [
        ({"a": None, "b": 1}, ["a"], {"b": 2, "c": 3}, {"a": None, "b": 2, "c": 3}),
        ({"a": 1, "b": 1}, ["a"], {}, {"a": 1}),
        ({"mode": "manual"}, ["mode"], {"mode": "auto"}, {"mode": "manual"}),
        ({"a": "90s"}, [Loss(("a",), "1m")], {"a": "1m"}, {"a": "90s"}),
        ({"a": [1, 2, 3]}, ["a[1]", "a[2]"], {"a": [1]}, {"a": [1, 2, 3]}),
        ({"a": {"x": 1}}, ["a"], {"a": {"x": 1, "y": 2}}, {"a": {"x": 1, "y": 2}}),
        ({"a": [{"x": 1}, {"x": 2}]}, ["a[0].x", "a[1].x"], {"a": [{}, {}]}, {"a": [{"x": 1}, {"x": 2}]}),
        (
            {"a": [{"p": 1, "x": 1}]},
            ["a[0].x"],
            {"a": [{"p": 1, "q": 1}, {"p": 1}]},
            {"a": [{"p": 1, "q": 1}, {"p": 1, "x": 1}]},
        ),
        (
            {"keyed": [{"port": 1, "x": 1, "y": 1}]},
            ["keyed[0].x"],
            {"keyed": [{"port": 2}, {"port": 1, "y": 2}]},
            {"keyed": [{"port": 2}, {"port": 1, "x": 1, "y": 2}]},
        ),
    ],
)
def test_lost_values_return_and_later_edits_stay(saved, lost, live, wanted):
    assert merged(saved, lost, live) == (wanted, [])


@pytest.mark.parametrize(
    ("saved", "lost", "live", "conflict"),
    [
        ({"a": 1}, ["a"], {"a": True}, "a"),
        ({"a": 1}, ["a"], {"a": None}, "a"),
        ({"a": {"x": 1}}, ["a"], {"a": {"y": 1}}, "a"),
        ({"a": {"x": 1, "y": 1}}, ["a.x"], {}, "a"),
        ({"a": "90s"}, [Loss(("a",), "1m")], {"a": "2m"}, "a"),
        ({"a": [1, 2]}, ["a[1]"], {"a": [1, 5]}, "a"),
        ({"a": [{"p": 1, "x": 1}]}, ["a[0].x"], {"a": [{"p": 2}]}, "a"),
        ({"a": [{"x": 1}, {"x": 2}]}, ["a[0].x", "a[1].x"], {"a": [{}]}, "a"),
    ],
)
def test_an_edit_at_the_same_path_is_overwritten_only_on_request(saved, lost, live, conflict):
    assert merged(saved, lost, live) == (live, [conflict])
    assert merged(saved, lost, live, overwrite=True) == (saved, [])


def test_a_value_never_lands_in_another_item_however_the_list_was_edited():
    chance, restored = random.Random(1), 0
    for _ in range(500):
        items = [{"p": index, "x": index} for index in range(chance.randint(1, 5))]
        live = [{"p": index} for index in chance.sample(range(6), chance.randint(3, 6))]
        wanted, conflicts = merged({"a": items}, [f"a[{item['p']}].x" for item in items], {"a": live})
        assert wanted["a"] == (
            live if conflicts else [items[i["p"]] if i["p"] < len(items) else i for i in live]
        )
        assert bool(conflicts) == any({"p": item["p"]} not in live for item in items)
        restored += not conflicts
    assert restored > 100


def test_the_first_releases_backup_opens_whole():
    copies, faults = read_backup(BACKUP)

    latest = {item.name: item.saved for item in copies if item.file.endswith("v1alpha1.yaml")}
    assert ({name: obj["spec"] for name, obj in latest.items()} | {"safe": SPECS["safe"]}) == SPECS
    assert (latest["plain"]["status"], len(copies), faults) == (STATUS, 7, [])


def test_a_file_as_people_save_it_reads_the_same(tmp_path):
    ((clean,), _), text = read_backup(PLAIN_FILE), PLAIN_FILE.read_text()
    forms = {
        "crlf.yml": "\ufeff# kept\r\n---\r\n---\r\n" + text.replace("\n", "\r\n"),
        "list.json": json.dumps({"kind": "List", "items": [clean.saved]}),
    }
    for name, content in forms.items():
        (tmp_path / name).write_bytes(content.encode())

    assert [item.saved for item in read_backup(tmp_path)[0]] == [clean.saved] * 2


def test_a_saved_object_that_looks_like_a_list_is_one_copy(tmp_path):
    head = {"apiVersion": "example.com/v1", "kind": "AllowList", "metadata": {"name": "office", "uid": "1"}}
    save(tmp_path, "allowlists.example.com", head | {"items": [{"cidr": "x"}]}, head | {"items": [{}]})

    (saved,), faults = read_backup(tmp_path)

    assert (saved.name, saved.saved["items"], faults) == ("office", [{"cidr": "x"}], [])


def test_a_damaged_file_is_named_and_the_rest_are_read(tmp_path):
    saved = yaml.safe_load(PLAIN_FILE.read_text())
    note = {"uid": "1", "dropped": [["spec", "cut", "off"]], "changed": []}
    damaged = {
        "empty.yaml": "",
        "binary.yaml": "\0secret",
        "scalar.yaml": "secret",
        "nameless.yaml": "{apiVersion: a/v1, kind: A, metadata: {}}",
        "short.yaml": json.dumps(
            saved | {"metadata": {"name": "a", "annotations": {NOTE: json.dumps(note)}}}
        ),
        "note.yaml": json.dumps(saved | {"metadata": {"name": "a", "annotations": {NOTE: "secret"}}}),
    }
    for name, content in (damaged | {"README.md": "no backup"}).items():
        (tmp_path / name).write_text(content)
    shutil.copy(PLAIN_FILE, tmp_path)

    copies, faults = read_backup(tmp_path)

    assert [item.name for item in copies] == ["plain"]
    assert all(
        name in words(fault) and "secret" not in words(fault)
        for name, fault in zip(sorted(damaged), faults, strict=True)
    )


@pytest.mark.parametrize("name", ["", "missing"])
def test_a_folder_with_no_backup_is_refused(tmp_path, name):
    with raises(BadInput, match="Give the folder that --backup wrote"):
        read_backup(tmp_path / name)


def test_an_early_backup_needs_evidence_that_a_value_was_lost():
    (saved,), _ = read_backup(PLAIN_FILE)
    live = prune(saved.saved, Crd(crd()).schema("v1"))
    del live["spec"]["colour"]  # on purpose
    owned = copy.deepcopy(live)
    owned["metadata"]["managedFields"] = [{"fieldsV1": {"f:spec": {"f:legacy": {}, "f:size": {}}}}]
    regained = Crd(crd({"v1": WHOLE}, "v1"))

    def paths(live, crd, *only):
        lost = lost_values(saved, live, crd, [*map(parse_path, only)])
        groups = [loss.path for loss in lost.losses], lost.unexplained, lost.edited
        return [" ".join(sorted(map(format_path, group))) for group in groups]

    assert paths(live, Crd(crd())) == ["spec.legacy spec.unset status.phase", "", ""]
    assert paths(owned, regained) == ["spec.legacy", "", "spec.colour spec.unset status.phase"]
    assert paths(live, regained) == ["", "spec.colour spec.legacy spec.unset status.phase", ""]
    assert paths(live, regained, "status.*") == ["status.phase status.ready", "", ""]


def test_a_stored_backup_with_a_note_opens_whole():
    copies, faults = read_backup(BACKUP.with_name("backup-with-note"))

    oldest = {item.name: item for item in copies if item.version == "v1alpha1"}
    assert {name: item.saved["spec"] for name, item in oldest.items()} | {"safe": SPECS["safe"]} == SPECS
    assert {
        name: sorted(format_path(loss.path) for loss in item.losses) for name, item in oldest.items()
    } == {
        "plain": ["spec.legacy", "spec.unset", "status.phase"],
        "listed": ["spec.ports[0].note", "spec.ports[2].note"],
        "twice": ["spec.legacy"],
    }
    assert (oldest["plain"].saved["status"], len(copies), faults) == (STATUS, 6, [])


def test_any_change_that_was_saved_is_undone_exactly(tmp_path):
    chance = random.Random(2)

    def value(depth):
        keys = chance.sample("abcd", chance.randint(0, 3))
        kinds = ["leaf", "map", "map", "list"] if depth else ["leaf"]
        match chance.choice(kinds):
            case "map":
                return {key: value(depth - 1) for key in keys}
            case "list":
                return [value(depth - 1) for _ in keys]
        return chance.choice([0, 1, True, "x", None])

    for index in range(300):
        metadata = {"name": f"o{index}", "uid": "1"}
        before, after = (
            {"apiVersion": "a/v1", "kind": "A", "metadata": metadata, "spec": value(3)} for _ in "ab"
        )
        save_before_change(tmp_path / str(index), "as.a", before, after)
        (saved,), _ = read_backup(tmp_path / str(index))
        live = after | {"metadata": saved.saved["metadata"]}

        merge = Merge(saved.saved, after_losses(saved.saved, saved.losses), live, [])

        assert (same(merge.wanted["spec"], before["spec"]), merge.conflicts) == (True, []), (before, after)


def test_a_deeply_nested_value_is_saved_whole(tmp_path):
    deep = b'{"a":' * 300 + b"1" + b"}" * 300
    obj = decode_reply(b'{"apiVersion":"a/v1","kind":"A","metadata":{"name":"a","uid":"1"},"spec":%b}' % deep)

    save(tmp_path, "as.a", obj, obj | {"spec": {}})

    (file,) = tmp_path.iterdir()
    assert deep in file.read_bytes()
