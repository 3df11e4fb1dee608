"""What two releases of a CRD say with no cluster: `restow check -f --against`, and the rules under it."""

import itertools
import json
import random
import re
import shlex

import pytest
import yaml

from restow.check.crd_change import CrdChange
from restow.check.differences.schemas import LOSSES, changes
from restow.check.differences.versions import refusals
from restow.model.crd import Crd
from restow.model.paths import covers
from restow.model.schema.tree import as_stored, compile_schema, mistyped
from restow.model.values import differences
from tests.support import generated
from tests.support.corpus import CASES, ROOT, Case
from tests.support.manual import page, sessions
from tests.support.releases import NAME, crd, restow
from tests.support.schemas import INTEGER, OPEN, PLAIN, STRING, WITH_LEGACY, fields, with_spec

WEBHOOK = {
    "strategy": "Webhook",
    "webhook": {"clientConfig": {"service": {"name": "a", "namespace": "b"}, "caBundle": "YQ=="}},
}
REPLICAS = with_spec(replicas=INTEGER, colour=STRING)


def requiring(*keys, **properties):
    return with_spec(fields(size=INTEGER, colour=STRING, **properties) | {"required": list(keys)})


V1 = crd(v1=PLAIN)
HOOKED = {"conversion": WEBHOOK}
# The earlier release, the later one, its problems with their paths, and its warnings.
CHANGES = {
    "nothing": (V1, V1, {}, []),
    "an optional field": (V1, crd(v1=WITH_LEGACY), {}, []),
    "a wider type": (V1, crd(v1=with_spec(size={"type": "number"}, colour=STRING)), {}, []),
    "a version added": (V1, crd(v1=PLAIN, v2=PLAIN), {}, []),
    "added and stored": (V1, crd(v2=PLAIN, v1=PLAIN), {}, ["NoRollback"]),
    "dropped in place": (crd(v1=WITH_LEGACY), V1, {"FieldDropped": ["spec.legacy"]}, []),
    "renamed in place": (V1, crd(v1=REPLICAS), {"FieldRenamed": ["spec.size"]}, []),
    "renamed under None": (V1, crd(v2=REPLICAS, v1=PLAIN), {"FieldRenamed": ["spec.size"]}, ["NoRollback"]),
    "renamed in an unstored version": (
        V1,
        crd(v1=PLAIN, v2=REPLICAS),
        {"FieldRenamed": ["spec.replicas"], "FieldDropped": ["spec.size"]},
        [],
    ),
    "renamed under a webhook": (V1, crd(v1=PLAIN, v2=REPLICAS, spec=HOOKED), {}, ["ConversionNotChecked"]),
    "an old difference": (crd(v1=PLAIN, v2=REPLICAS), crd(v1=PLAIN, v2=REPLICAS, v3=PLAIN), {}, []),
    "an old difference that the flag now crosses": (
        crd(v1=WITH_LEGACY, v2=PLAIN),
        crd(v2=PLAIN, v1=WITH_LEGACY),
        {"FieldDropped": ["spec.legacy"]},
        [],
    ),
    "the webhook taken away": (
        crd(v1=PLAIN, v2=REPLICAS, spec=HOOKED),
        crd(v1=PLAIN, v2=REPLICAS),
        {"FieldRenamed": ["spec.replicas"], "FieldDropped": ["spec.size"]},
        ["ConversionRemoved"],
    ),
    "the webhook taken away as the flag moves": (
        crd(v1=PLAIN, v2=PLAIN, spec=HOOKED),
        crd(v2=PLAIN, v1=PLAIN),
        {"StillStored": []},
        ["ConversionRemoved"],
    ),
    "a preferred version that lacks a field": (
        crd(v1=WITH_LEGACY),
        crd(v1=WITH_LEGACY, v2=PLAIN),
        {"FieldDropped": ["spec.legacy"]},
        [],
    ),
    "an outranked version that lacks a field": (
        crd(v1=WITH_LEGACY),
        crd(v1=WITH_LEGACY, v1beta1=PLAIN),
        {},
        [],
    ),
    "its own singular as a short name": (
        V1,
        crd(v1=PLAIN, spec={"names": {"plural": "widgets", "kind": "Widget", "shortNames": ["widget"]}}),
        {"NameClash": []},
        [],
    ),
    "retyped": (
        crd(v1=with_spec(size=fields(a=STRING))),
        crd(v1=with_spec(size=fields(a=STRING)), v2=with_spec(size=INTEGER)),
        {"FieldRetyped": ["spec.size"]},
        [],
    ),
    "required": (V1, crd(v1=requiring("size")), {"NewRequiredField": ["spec.size"]}, []),
    "required with a default": (
        V1,
        crd(v1=requiring("tier", tier=STRING | {"default": "a"})),
        {},
        ["ValueAdded"],
    ),
    "required inside a new field": (
        V1,
        crd(v1=requiring(tier=fields(a=STRING) | {"required": ["a"]})),
        {},
        [],
    ),
    "a subresource": (V1, crd(v1=PLAIN, v2=PLAIN, with_status=["v2"]), {"SubresourceDiffers": []}, []),
    "unserved": (crd(v2=PLAIN, v1=PLAIN), crd(v2=PLAIN, v1=PLAIN, unserved=["v1"]), {}, ["VersionWithdrawn"]),
    "removed once unserved": (crd(v1=PLAIN, v0=PLAIN, unserved=["v0"]), V1, {}, ["VersionWithdrawn"]),
    "removed while served": (crd(v1=PLAIN, v0=PLAIN), V1, {"RemovedWhileServed": []}, ["VersionWithdrawn"]),
    "removed while stored": (
        crd(v0=PLAIN, v1=PLAIN, unserved=["v0"]),
        V1,
        {"StoredVersionRemoved": []},
        ["VersionWithdrawn"],
    ),
    "a schema for an open version": (crd(v1=OPEN), V1, {"SchemaAdded": ["*"]}, []),
    "a schema where there was none": (crd(v1=None), crd(v1=fields()), {"SchemaAdded": ["*"]}, []),
    "pruning turned on": (
        crd(v1=fields(spec=OPEN), spec={"preserveUnknownFields": True}),
        crd(v1=fields(spec=OPEN | {"nullable": True})),
        {"SchemaAdded": ["*"]},
        [],
    ),
    "not structural": (
        V1,
        crd(v1=with_spec(size=INTEGER, colour=STRING, x={})),
        {"NonStructuralSchema": []},
        [],
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_reported_under_its_reason(change, tmp_path):
    earlier, later, problems, warnings = CHANGES[change]
    (tmp_path / "earlier.yaml").write_text(yaml.safe_dump(earlier))

    result = restow("check", "-f", "-", "--against", tmp_path, "-o", "json", stdin=json.dumps(later))

    (report,) = json.loads(result.stdout)["crds"]
    paths = {item["reason"]: set() for item in report["problems"]}
    for item in report["problems"]:
        paths[item["reason"]].update(item["paths"])
    assert {reason: sorted(own) for reason, own in paths.items()} == problems
    assert [item["reason"] for item in report["warnings"]] == warnings
    passing = "current" if change == "nothing" else "safe"
    assert (result.exit_code, report["verdict"]) == ((1, "blocked") if problems else (0, passing))


def test_an_allowed_loss_is_a_warning(tmp_path):
    (tmp_path / "earlier.yaml").write_text(yaml.safe_dump(crd(v1=WITH_LEGACY)))
    flags = ["--against", tmp_path, "--allow-loss=spec.legacy", "-o", "json"]

    (report,) = json.loads(restow("check", "-f", "-", *flags, stdin=json.dumps(V1)).stdout)["crds"]

    assert (report["verdict"], report["warnings"][0]["reason"]) == ("safe", "AllowedLoss")


def test_whatever_an_object_can_lose_is_among_the_changes():
    source, harmed = random.Random(0), 0
    for _ in range(1500):
        before = generated.schema(source)
        after = generated.edited(source, before)
        old, new = (compile_schema(fields(a=schema)) for schema in (before, after))
        reported = [change.path for change in changes(old, new) if change.reason in LOSSES]
        for _ in range(4):
            obj = as_stored({"a": generated.value(source, before)}, old)
            left = as_stored(obj, new)
            lost = [item.path for item in differences(obj, left) if item.kind != "added"]
            for path in lost + [path for path in mistyped(left, new) if not mistyped(obj, old)]:
                harmed += 1
                # Where no schema says what is a list, a place is named by its keys alone.
                forms = path, tuple(step for step in path if isinstance(step, str))
                assert any(covers(known, form) for known in reported for form in forms), (before, after, path)
    assert harmed > 500


def test_the_commands_for_a_refusal_end_in_a_version_that_the_release_keeps():
    names = ["v1", "v2", "v3"]
    lists = [chosen for size in (1, 2, 3) for chosen in itertools.permutations(names, size)]
    for present, later, unserved in itertools.product(lists, lists, [(), *zip(names)]):
        for stored in ([present[0]], list(present)):
            raw = crd(**dict.fromkeys(present, PLAIN), unserved=unserved) | {
                "status": {"storedVersions": stored}
            }
            found = list(refusals(CrdChange(Crd(raw), Crd(crd(**dict.fromkeys(later, PLAIN))))))
            if set(stored) <= set(later):
                assert not found
            elif not set(present) & set(later):
                assert [item.reason for item in found] == ["NoSharedVersion"]
            else:
                *undo, migrate = ([item.program, *item.arguments] for item in found[0].remedies)
                target = migrate[-1] if "--to" in migrate else present[0]
                assert target in present and target in later
                assert undo == [["restow", "retire", NAME, target, "--undo"]] * (target in unserved)


def test_the_way_back_from_a_managed_crd_skips_the_check_that_would_stop_it():
    raw = crd(v2=PLAIN, v1=PLAIN)
    raw["metadata"]["labels"] = {"app.kubernetes.io/managed-by": "Helm"}
    (refusal,) = refusals(CrdChange(Crd(raw), Crd(V1)))
    assert [" ".join(item.arguments) for item in refusal.remedies] == [
        f"migrate {NAME} --to v1 --skip-check ManagedElsewhere"
    ]


@pytest.mark.parametrize("name", CASES)
def test_a_real_release_has_nothing_against_itself(name):
    for file in map(Case(name).file, ("before", "after")):
        result = restow("check", "-f", file, "--against", file)
        assert (result.exit_code, result.stdout.count("\n")) == (0, 1)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("kind: A\nspec:\n  a: [1\n  b: 2\n", r"release\.yaml:4: this is not YAML"),
        ("kind: ConfigMap\n---\n# only a comment\n", r"no CustomResourceDefinition in .*release\.yaml"),
        ("a: " + "[" * 500, r"release\.yaml:1: values are nested more than"),
        (
            "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
            r"release\.yaml:\d+: aliases expand",
        ),
    ],
    ids=["syntax", "no CRD", "nesting", "aliases"],
)
@pytest.mark.parametrize("command", ["check", "migrate"])
def test_bad_input_is_refused_before_any_cluster_is_needed(command, text, said, tmp_path):
    (tmp_path / "release.yaml").write_text(text)
    result = restow(command, "-f", tmp_path / "release.yaml", "--kubeconfig", tmp_path / "absent")
    assert (result.exit_code, result.stdout) == (2, "")
    assert re.search(said, result.stderr)


@pytest.mark.parametrize(
    "flags",
    ["widgets -f a", "--all --against a", "-f a --to v1", "-f - --against -", "-f a --against b --backup c"],
)
def test_flags_that_contradict_each_other_are_refused(flags):
    result = restow("check", *flags.split())
    assert (result.exit_code, "Usage:" in result.stderr) == (2, True)


def test_the_manuals_comparison_prints_what_it_shows(monkeypatch):
    monkeypatch.chdir(ROOT)
    ((command, shown),) = (
        step for step in sessions(page("docs/tasks/check-a-release.md")) if "--against" in step[0]
    )
    assert restow(*shlex.split(command)[1:]).stdout.split() == shown.split()
