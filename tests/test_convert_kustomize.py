"""`kustomize build` gives the same objects before and after a conversion."""

import json

import pytest
import yaml

from tests.conversions import EXAMPLE
from tests.support.converting import NEW, OLD, Checkout, crd, told, widget
from tests.support.kustomizations import RULES, built, converted, widgets_crd
from tests.support.schemas import OPEN, with_spec

TARGET = {"group": "example.com", "version": "v1beta1", "kind": "Widget"}
PAINT = "- op: add\n  path: /spec/colour\n  value: red\n"


def build(git, folder="."):
    return {obj["metadata"]["name"]: obj for obj in built(git.root / folder)}


def in_new_version(objects):
    return json.loads(json.dumps(objects).replace(OLD, NEW))


def overlay(*widgets, **keys):
    base = "---\n".join(widgets or [widget()])
    return {
        "base/widgets.yaml": base,
        "base/kustomization.yaml": {"resources": ["widgets.yaml"], "namePrefix": "x-"},
        "kustomization.yaml": {"resources": ["base"]} | keys,
    }


def test_every_way_to_name_a_version_is_followed(tmp_path):
    def painted(name):
        return widget(name, "colour: red")

    names = [
        "file",
        "inline",
        "json",
        "old-json",
        "old-merge",
        "component",
        "replaced",
        "pattern",
        "transformer",
    ]
    replacement = {
        "source": TARGET | {"name": "file", "fieldPath": "spec.colour"},
        "targets": [
            {
                "select": TARGET | {"name": "replaced"},
                "fieldPaths": ["spec.colour"],
                "options": {"create": True},
            }
        ],
    }
    transformer = {"apiVersion": "builtin", "kind": "PatchTransformer", "metadata": {"name": "t"}}
    files = overlay(
        *map(widget, names),
        patches=[
            {"path": "file.patch"},
            {"patch": painted("inline")},
            {"patch": PAINT, "target": {"kind": "Widget", "version": "v1beta1", "name": "x-json"}},
            {"patch": painted("any"), "target": TARGET | {"version": "v1(alpha|beta)1", "name": "pat.*"}},
        ],
        patchesJson6902=[{"path": "paint.yaml", "target": TARGET | {"name": "old-json"}}],
        patchesStrategicMerge=["merge.yaml"],
        components=["component"],
        replacements=[{"path": "replacement.yaml"}],
        transformers=["transformer.yaml"],
    ) | {
        "file.patch": painted("file"),
        "paint.yaml": PAINT,
        "merge.yaml": painted("old-merge"),
        "replacement.yaml": replacement,
        "transformer.yaml": transformer | {"patch": PAINT, "target": TARGET | {"name": "transformer"}},
        "component/kustomization.yaml": {
            "apiVersion": "kustomize.config.k8s.io/v1alpha1",
            "kind": "Component",
            "patches": [{"patch": PAINT, "target": TARGET | {"name": "component"}}],
        },
    }
    git = Checkout(tmp_path, files)
    before = build(git)
    assert [obj["spec"].get("colour") for obj in before.values()] == ["red"] * len(names)

    assert git.write().code == 0

    assert build(git) == in_new_version(before)
    assert git.run().code == 0


def test_swapping_the_version_alone_drops_a_patch_in_silence_and_that_is_found(tmp_path):
    git = Checkout(tmp_path, overlay(patches=[{"patch": PAINT, "target": TARGET}]))
    assert build(git)["x-a"]["spec"] == {"size": 1, "colour": "red"}

    (git.root / "base/widgets.yaml").write_text(widget(api_version=NEW))

    assert build(git)["x-a"]["spec"] == {"size": 1}
    (problem,) = git.write().crd["problems"]
    assert (problem["reason"], problem["file"]) == ("PatchUnproven", "kustomization.yaml")


LOSSY = widget("lossy", "legacy: x")
HELD = {
    "a manifest that cannot move": overlay(widget(), LOSSY, patches=[{"patch": PAINT, "target": TARGET}]),
    "a patch that cannot move": overlay(patches=[{"patch": widget(spec="legacy: x")}]),
    "a JSON patch of a lost field": overlay(
        patches=[{"patch": PAINT.replace("colour", "legacy"), "target": {"kind": "Widget"}}]
    ),
    "a target that would match more": overlay(
        widget(), widget("b", api_version=NEW), patches=[{"patch": PAINT, "target": TARGET}]
    ),
    "a target that would begin to match": overlay(
        patches=[{"patch": PAINT, "target": TARGET | {"version": "v1"}}]
    ),
    "a target of any kind": overlay(patches=[{"patch": PAINT, "target": {"version": "v1beta1"}}]),
}


@pytest.mark.parametrize("case", HELD)
def test_a_patch_and_its_manifests_move_together_or_not_at_all(tmp_path, case):
    git = Checkout(tmp_path, HELD[case] | {"apart.yaml": widget("apart")})
    before = build(git)

    result = git.write()

    assert (result.code, git.changed) == (1, ["apart.yaml"])
    assert any(line.startswith("HeldWithPatch base/widgets.yaml:1") for line in told(result))
    assert build(git) == before


def test_a_patch_holds_back_only_what_it_patches(tmp_path):
    git = Checkout(
        tmp_path, overlay(widget(), LOSSY, patches=[{"patch": PAINT, "target": TARGET | {"name": "a"}}])
    )
    before = build(git)

    git.write()

    assert build(git) == before | in_new_version({"x-a": before["x-a"]})


@pytest.mark.parametrize("patch", [{"patch": PAINT, "target": TARGET}, {"patch": widget()}])
def test_a_patch_of_a_base_that_was_not_given_is_listed(tmp_path, patch):
    files = overlay()
    files["overlay/kustomization.yaml"] = {"resources": ["../base"], "patches": [patch]}
    git = Checkout(tmp_path, files)

    result = git.write(paths=["overlay"])

    assert ([line.split()[0] for line in told(result)], git.changed) == (["PatchUnproven"], [])


def test_a_field_that_only_a_patch_supplies_is_not_missing(tmp_path):
    schema = with_spec(OPEN | {"required": ["colour", "size"]})
    files = overlay(patches=[{"patch": widget(spec="colour: red")}])
    git = Checkout(tmp_path, files, [crd({"v1beta1": schema, "v1": schema})])
    before = build(git)

    assert git.write().code == 0
    assert build(git) == in_new_version(before)


def test_patches_follow_the_fields_that_rules_move(tmp_path):
    def server(spec):
        return widget("web", spec, "example.com/v1alpha1", "Server")

    grow = [{"op": "replace", "path": "/spec/size", "value": 5}]
    target = {"kind": "Server", "version": "v1alpha1"}
    files = overlay(
        server("size: 1\nzone: north"),
        patches=[{"patch": server("zone: south")}, {"patch": yaml.safe_dump(grow), "target": target}],
    )
    git = Checkout(tmp_path, files, [yaml.safe_load((EXAMPLE / "crd.yaml").read_text())])
    assert build(git)["x-web"]["spec"] == {"size": 5, "zone": "south"}

    assert git.write("--to", "v1", "--rules", EXAMPLE / "rules.yaml").code == 0

    assert build(git)["x-web"]["spec"] == {"replicas": 5, "zones": ["south"]}


def test_the_patches_of_flux_follow_the_folder_that_it_deploys(tmp_path):
    def flux(path):
        patches = [{"patch": widget(spec="colour: red"), "target": TARGET}]
        return {"kind": "Kustomization", "spec": {"path": path, "patches": patches}}

    files = {
        "apps/a.yaml": widget(),
        "clusters/here.yaml": flux("./apps"),
        "clusters/far.yaml": flux("./far"),
    }
    git = Checkout(tmp_path, files | {"other/b.yaml": widget("b", api_version=NEW)})

    result = git.write()

    assert git.changed == ["apps/a.yaml", "clusters/here.yaml"]
    assert git.files["clusters/here.yaml"] == git.before["clusters/here.yaml"].replace("v1beta1", "v1")
    assert {line.partition(":")[0] for line in told(result)} == {
        "PatchUnproven clusters/far.yaml",
        "HeldWithPatch clusters/far.yaml",
    }


GROW = "- {op: replace, path: /spec/size, value: 5}\n"
GROWN = {"patches": [{"patch": GROW, "target": TARGET}]}
BUILTIN = {"apiVersion": "builtin", "kind": "PatchTransformer", "metadata": {"name": "t"}}
LOGIN = {"secretGenerator": [{"name": "login", "literals": ["a=b"]}], "configurations": ["refs.yaml"]}
ONE = widget("one", "size: 1\nsecret: login")
RENAME = [{"patch": "- {op: replace, path: /metadata/name, value: two}", "target": {"kind": "Widget"}}]


def alone(files=None, **keys):
    return {"one.yaml": ONE, "kustomization.yaml": {"resources": ["one.yaml"]} | keys} | (files or {})


def layered(folder, base=None, **keys):
    files = {f"base/{name}": text for name, text in alone(**base or {}).items()}
    return files | {f"{folder}/kustomization.yaml": {"resources": ["../base"]} | keys}


def refs(**spec):
    return {"nameReference": [{"kind": "Secret", "fieldSpecs": [spec | {"path": "spec/secret"}]}]}


# The files, and the folder that is built.
FOLLOWED = {
    "a transformer in a text": (alone(transformers=[yaml.safe_dump(BUILTIN | GROWN["patches"][0])]), "."),
    "a transformer with no target": (
        alone({"t.yaml": BUILTIN | {"patch": widget("one", "size: 5")}}, transformers=["t.yaml"]),
        ".",
    ),
    "a field spec with no kind": (
        alone({"refs.yaml": refs(group="example.com", version="v1beta1")}, **LOGIN),
        ".",
    ),
    "a field spec with no version": (alone({"refs.yaml": refs(kind="Widget")}, **LOGIN), "."),
    "a name that a patch gave": (
        layered(
            "prod",
            {"patches": RENAME},
            patches=[{"patch": GROW, "target": TARGET | {"version": "v1beta.*", "name": "two"}}],
        ),
        "prod",
    ),
    "a base's field spec": (
        {
            "base/kustomization.yaml": LOGIN,
            "base/refs.yaml": refs(**TARGET),
            "prod/one.yaml": ONE,
            "prod/kustomization.yaml": {"resources": ["../base", "one.yaml"]},
        },
        "prod",
    ),
    "a patch that deletes": (
        alone(
            {"two.yaml": widget("two")},
            resources=["one.yaml", "two.yaml"],
            patches=[{"patch": widget("one").partition("spec")[0] + "$patch: delete"}],
        ),
        ".",
    ),
    "keys in another case": (
        alone(Patches=[{"Patch": GROW, "Target": {"Kind": "Widget", "Version": "v1beta1"}}]),
        ".",
    ),
    "a field that one patch adds and another removes": (
        layered(
            "prod",
            {"patches": [{"patch": widget("one", "containers: [{name: a}]")}]},
            patches=[{"patch": "- {op: remove, path: /spec/containers}", "target": {"kind": "Widget"}}],
        ),
        "prod",
    ),
}


def write(git, by_rules, **options):
    (git.folder / "rules.yaml").write_text(yaml.safe_dump(RULES))
    return git.write(*("--rules", "../rules.yaml") * by_rules, **options)


@pytest.mark.parametrize("by_rules", [False, True])
@pytest.mark.parametrize("case", FOLLOWED)
def test_it_moves_with_the_manifest(tmp_path, case, by_rules):
    files, top = FOLLOWED[case]
    git = Checkout(tmp_path, files, [widgets_crd(by_rules)])
    before = built(git.root / top)
    assert case.endswith("removes") or yaml.safe_load(ONE) not in before

    assert write(git, by_rules).code == 0

    assert built(git.root / top) == [converted(obj, by_rules) for obj in before]


def test_a_target_counts_what_it_matches_in_any_group(tmp_path):
    files = alone(
        {"two.yaml": widget("two", api_version="other.example.org/v1beta1")},
        resources=["one.yaml", "two.yaml"],
        patches=[{"patch": GROW, "target": {"version": "v1beta1", "kind": "Widget"}}],
    )
    git = Checkout(tmp_path, files, [widgets_crd(False)])

    result = git.write()

    assert (result.code, told(result)) == (
        1,
        ["HeldWithPatch one.yaml:1", "PatchUnproven kustomization.yaml:9"],
    )
    assert [obj["spec"]["size"] for obj in built(git.root)] == [5, 5]


@pytest.mark.parametrize(("overlay", "given"), [(".deploy", "."), ("prod", "base")])
def test_an_overlay_that_was_not_given_holds_its_base_until_it_is(tmp_path, overlay, given):
    git = Checkout(tmp_path, layered(overlay, **GROWN), [widgets_crd(False)])
    (git.root / ".git").mkdir()

    result = git.write(paths=[given])

    assert (result.code, git.changed) == (1, [])
    assert told(result) == ["HeldWithPatch base/one.yaml:1", f"PatchUnproven {overlay}/kustomization.yaml:9"]
    assert git.write(paths=[given, overlay]).code == 0
    assert [(obj["apiVersion"], obj["spec"]["size"]) for obj in built(git.root / overlay)] == [(NEW, 5)]


def test_a_kind_that_kustomize_takes_for_a_core_one_in_v1_is_held(tmp_path):
    files = alone({"one.yaml": widget(kind="Service")}, commonLabels={"a": "b"})
    git = Checkout(tmp_path, files, [crd(kind="Service")])

    assert (git.write().code, git.changed) == (1, [])

    (git.root / "one.yaml").write_text(widget(kind="Service", api_version=NEW))
    assert built(git.root)[0]["spec"] == {"size": 1, "selector": {"a": "b"}}


def test_a_field_path_with_no_key_holds_its_manifests(tmp_path):
    target = {"select": {"kind": "Widget"}, "fieldPaths": ["."], "options": {"create": True}}
    git = Checkout(tmp_path, overlay(replacements=[{"targets": [target]}]))

    assert (git.write().code, git.changed) == (1, [])
