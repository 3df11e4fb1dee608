"""restow convert under strategy None, with no cluster."""

import json
import os
import shlex
import subprocess

import pytest
import yaml

from restow.convert.applicability import Applicability
from restow.files.reading import locate, read_crds
from restow.model.crd import Crd
from restow.model.facts import restow
from tests.support.converting import COMMON, NEW, OLD, SCHEMAS, Checkout, crd, told, widget
from tests.support.schemas import INTEGER, STRING, fields, with_spec

COMMENTED = f"""\
# Keep me.
---
apiVersion: v1
kind: ConfigMap
data: {{apiVersion: other, é: 🙂}}
---
kind:   Widget
apiVersion: '{OLD}'   # and me
metadata: &meta {{name: a}}
spec:
    colour: "red"

    extra: *meta
...
"""
PLAIN = yaml.safe_load(widget())
FORMS = {
    "comments and anchors": COMMENTED.encode(),
    "CRLF and a BOM": COMMENTED.replace("\n", "\r\n").encode("utf-8-sig"),
    "no last newline": widget().rstrip().encode(),
    "JSON": json.dumps(PLAIN, indent="\t").encode(),
    "List": yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [PLAIN]}).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_only_the_version_changes_and_the_diff_is_what_is_written(tmp_path, form):
    git = Checkout(tmp_path, {"a.yaml": FORMS[form]})
    file, wanted = git.root / "a.yaml", FORMS[form].replace(OLD.encode(), NEW.encode())

    preview = git.run()

    assert (preview.code, git.changed) == (1, [])
    subprocess.run(["git", "apply"], input=preview.stdout.encode(), cwd=git.root, check=True)
    assert file.read_bytes() == wanted

    file.write_bytes(FORMS[form])
    assert git.write().code == 0
    assert file.read_bytes() == wanted
    assert (git.run().code, git.write().json["files"]) == (0, [])


def test_a_write_keeps_the_mode_and_the_link(tmp_path):
    git = Checkout(tmp_path, {"a.yaml": widget()})
    (git.root / "a.yaml").chmod(0o640)
    (git.root / "0-link.yaml").symlink_to("a.yaml")

    assert git.write().crd["converted"] == 1

    assert git.files == dict.fromkeys(("a.yaml", "0-link.yaml"), widget(api_version=NEW))
    assert (git.root / "0-link.yaml").is_symlink()
    assert (git.root / "a.yaml").stat().st_mode & 0o777 == 0o640


def test_a_write_that_fails_leaves_the_file_whole(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    git = Checkout(tmp_path, {"a.yaml": widget()})
    monkeypatch.setattr(os, "replace", full_disk)

    result = git.write()

    assert (result.code, told(result), git.files) == (1, ["ManifestUneditable a.yaml:1"], git.before)


@pytest.mark.parametrize("versions", [SCHEMAS, {"v1": SCHEMAS["v1"]}], ids=["in time", "late"])
def test_a_manifest_that_does_not_fit_is_named_and_the_others_go_on(tmp_path, versions):
    lossy = widget("lossy", "size: 1\nlegacy: secret-value # why")
    git = Checkout(
        tmp_path, {"a.yaml": f"{lossy}---\n{widget()}", "b.yaml": widget("b", "size: big")}, [crd(versions)]
    )

    result = git.write()

    assert told(result) == ["ManifestInvalid b.yaml:6 spec.size", "ManifestLosesField a.yaml:7 spec.legacy"]
    assert (result.code, git.changed) == (1, ["a.yaml"])
    assert git.files["a.yaml"] == f"{lossy}---\n{widget(api_version=NEW)}"
    assert "secret-value" not in result.stdout

    (advice,) = git.run("--write").commands
    result = git.run("-o", "json", paths=shlex.split(advice.replace("\\\n", ""))[2:], crds=())

    assert told(result, "warnings") == ["AllowedLoss a.yaml:1 spec.legacy"]
    assert git.files["a.yaml"] == f"{widget('lossy', api_version=NEW)}---\n{widget(api_version=NEW)}"


def test_a_loss_is_allowed_only_for_its_crd(tmp_path):
    files = {f"{kind}.yaml": widget(spec="size: 1\nlegacy: x", kind=kind) for kind in ("Widget", "Gadget")}
    git = Checkout(tmp_path, files, [crd(), crd(kind="Gadget")])

    git.write("--allow-loss", "gadgets:spec.legacy")

    assert git.changed == ["Gadget.yaml"]


def test_rules_of_the_new_schema_count_but_not_for_a_value_that_is_filled_in_later(tmp_path):
    strict = fields(size=INTEGER | {"minimum": 2}, colour=STRING) | {"required": ["colour"]}
    files = {"a.yaml": widget(), "b.yaml": widget("b", "size: ${SIZE}\ncolour: red")}
    git = Checkout(tmp_path, files, [crd(SCHEMAS | {"v1": with_spec(strict)})])

    assert told(git.write()) == ["ManifestInvalid a.yaml:5 spec.colour", "ManifestInvalid a.yaml:6 spec.size"]
    assert git.changed == ["b.yaml"]


def test_a_default_that_differs_is_a_warning_and_is_not_written(tmp_path):
    versions = {
        name: with_spec(size=INTEGER, colour=STRING | {"default": colour})
        for name, colour in (("v1beta1", "red"), ("v1", "blue"))
    }
    git = Checkout(tmp_path, {"a.yaml": widget("a", "colour: green"), "b.yaml": widget()}, [crd(versions)])

    result = git.write()

    assert (result.code, told(result, "warnings")) == (0, ["DefaultChanged b.yaml:1 spec.colour"])
    assert git.files["b.yaml"] == widget(api_version=NEW)


def test_a_null_is_no_default(tmp_path):
    schema = with_spec(size=INTEGER, colour=STRING, tier=STRING | {"default": "gold"})
    git = Checkout(tmp_path, {"a.yaml": widget(spec="colour:")}, [crd({"v1beta1": schema, "v1": schema})])
    rules = {"group": "example.com", "kind": "Widget", "hub": "v1", "versions": {"v1beta1": []}}
    (tmp_path / "rules.json").write_text(json.dumps(rules))

    assert told(git.write("--rules", "../rules.json"), "warnings") == []


@pytest.mark.parametrize("is_subresource", [True, False])
def test_a_status_that_the_api_server_drops_breaks_no_rule(tmp_path, is_subresource):
    schema = with_spec(size=INTEGER)
    schema["properties"]["status"] = {"type": "object", "properties": {"a": STRING}, "required": ["a"]}
    release = crd({"v1beta1": schema, "v1": schema})
    for version in release["spec"]["versions"]:
        version["subresources"] = {"status": {}} if is_subresource else {}
    git = Checkout(tmp_path, {"a.yaml": widget() + "status: {}\n"}, [release])

    found = Applicability([str(git.root)], [Crd(release)], crd_paths=["crds"])

    assert len(found.problems[Crd(release).name]) == (0 if is_subresource else 1)
    assert told(git.write()) == ([] if is_subresource else ["ManifestInvalid a.yaml:7 status.a"])


def test_only_to_moves_a_manifest_back(tmp_path):
    git = Checkout(tmp_path, {"a.yaml": widget(api_version=NEW)}, [crd(storage="v1beta1")])

    assert (told(git.write(), "warnings"), git.changed) == (["ManifestAhead a.yaml:1"], [])
    assert git.write("--to", "v2").code == 2
    assert git.write("--to", "v1beta1").code == 0
    assert git.files["a.yaml"] == widget()


def test_a_manifest_newer_than_the_crds_is_not_moved_back(tmp_path):
    git = Checkout(tmp_path, {"a.yaml": widget(api_version="example.com/v2")})

    assert (told(git.write()), git.changed) == (["ManifestWouldNotApply a.yaml:1"], [])


def test_references_and_embedded_manifests_follow(tmp_path):
    reference = {"apiVersion": OLD, "kind": "Widget", "name": "a"}
    files = {
        "hpa.yaml": {"kind": "HorizontalPodAutoscaler", "spec": {"scaleTargetRef": reference}},
        "own.yaml": widget(spec=f"ref: {json.dumps(reference)}"),
        "sync.yaml": {"syncOnly": [{"group": "example.com", "version": "v1beta1", "kind": "Widget"}]},
        "values.yaml": {"extraObjects": [PLAIN]},
    }
    others = {
        "other-kind.yaml": {"ref": reference | {"kind": "Gadget"}},
        "left-alone.yaml": widget(spec=f"legacy: x\nref: {json.dumps(reference)}"),
        "text.yaml": {"kind": "ConfigMap", "data": {"a": widget()}},
    }
    git = Checkout(tmp_path, files | others)

    result = git.write()

    assert git.files == git.before | {name: git.before[name].replace("v1beta1", "v1") for name in files}
    assert told(result, "warnings") == ["FileNotChecked text.yaml:3"]


def test_what_cannot_be_edited_or_read_is_listed_and_stops_no_other(tmp_path):
    files = {
        "anchor.yaml": widget(spec="colour: *v", api_version=f"&v {OLD}") + f"---\n{widget()}",
        "binary.yaml": widget().encode() + b"\xff\x00",
        "broken.yaml": f"{widget()}  - [\n",
        "deep.yaml": f"# {OLD}\n" + "[" * 5000,
        "good.yaml": widget(),
        "sops.yaml": widget(spec="size: ENC[AES256_GCM,data:x]") + "sops:\n  mac: ENC[AES256_GCM,data:y]\n",
        "tsconfig.json": '{"a": 1, /* not JSON */ "b": [}',
        "twice.yaml": widget(spec="size: 1\nsize: 2"),
    }
    git = Checkout(tmp_path, files)
    (git.root / "dangling.yaml").symlink_to("nowhere")

    result = git.write()

    assert told(result) == [
        "ManifestUneditable anchor.yaml:1",
        "ManifestUneditable sops.yaml:1",
        "ManifestUneditable twice.yaml:1",
        *(
            f"UnreadableFile {place}"
            for place in ("binary.yaml:7", "broken.yaml:7", "dangling.yaml:1", "deep.yaml:2")
        ),
    ]
    assert told(result, "warnings") == ["FileNotChecked tsconfig.json:1"]
    assert (result.code, git.changed) == (1, ["anchor.yaml", "good.yaml"])
    assert git.files["anchor.yaml"].endswith(widget(api_version=NEW))


HEAD = f"""\
{{{{- if .Values.enabled }}}}
apiVersion: {OLD}
kind: Widget
metadata:
  name: {{{{ include "name" . }}}}
  labels:
    {{{{- include "labels" . | nindent 4 }}}}
"""
TEMPLATES = {
    "known fields": (
        "spec:\n  size: {{ .Values.size }}\n  {{- with .Values.c }}\n  colour: {{ . }}\n  {{- end }}",
        "",
    ),
    "an open field": ("spec:\n  extra:\n    {{- toYaml .Values.extra | nindent 4 }}", ""),
    "a lost field": ("spec:\n  {{- if .Values.l }}\n  legacy: x\n  {{- end }}", "10 spec.legacy"),
    "any field": ("spec:\n  {{- toYaml .Values.spec | nindent 2 }}", "8 spec"),
    "any field, inline": ("spec: {{ .Values.spec | toJson }}", "8 spec"),
    "two branches": ("spec:\n{{ if .a }}\n  ref: {}\n{{ else }}\n  ref: {}\n{{ end }}", "2"),
}


@pytest.mark.parametrize("case", TEMPLATES)
def test_a_template_is_converted_only_if_all_that_it_can_render_fits(tmp_path, case):
    body, fault = TEMPLATES[case]
    text = f"{HEAD}{body}\n{{{{- end }}}}\n"
    git = Checkout(
        tmp_path, {"Chart.yaml": "name: a", "templates/a.yaml": text, "templates/b.yaml": "{{ .x }}: ["}
    )

    result = git.write()

    assert told(result) == ([f"TemplateUnproven templates/a.yaml:{fault}"] if fault else [])
    assert (result.code, git.files["templates/a.yaml"]) == (
        (1, text) if fault else (0, text.replace(OLD, NEW))
    )


def test_any_template_is_converted_if_the_schemas_are_alike(tmp_path):
    files = {f"{number}.yaml": HEAD + body for number, (body, _) in enumerate(TEMPLATES.values())}
    git = Checkout(tmp_path, files, [crd(dict.fromkeys(SCHEMAS, SCHEMAS["v1beta1"]))])

    assert git.write().code == 0
    assert git.files == {name: text.replace(OLD, NEW) for name, text in files.items()}


def test_a_version_that_a_template_computes_is_listed(tmp_path):
    text = f'apiVersion: {{{{ .Values.version | default "{OLD}" }}}}\nkind: Widget\n'
    git = Checkout(tmp_path, {"a.yaml": text})

    assert (told(git.write()), git.changed) == (["TemplateUnproven a.yaml:1"], [])


def test_a_kind_of_the_same_group_that_has_no_crd_is_a_warning(tmp_path):
    git = Checkout(
        tmp_path, {name: widget(kind="Gadget").replace("\n", "\r") for name in ("a.yaml", "b.yaml")}
    )

    assert (told(git.write(), "warnings"), git.changed) == (["FileNotChecked a.yaml:2"], [])


def test_without_a_cluster_it_says_so_once(tmp_path):
    git = Checkout(
        tmp_path, {"a.yaml": widget(), "b.yaml": widget(kind="Gadget")}, [crd(), crd(kind="Gadget")]
    )

    assert git.run().stdout.count("LiveObjectsNotChecked") == 1


def test_sarif_has_the_line_of_each_manifest_that_would_change(tmp_path):
    git = Checkout(tmp_path, {"a.yaml": f"# A.\n{widget()}"})

    results = git.run("-o", "sarif").json["runs"][0]["results"]

    (place,) = (each["locations"][0]["physicalLocation"] for each in results if each["level"] == "error")
    assert place == {"artifactLocation": {"uri": "a.yaml"}, "region": {"startLine": 2}}


@pytest.mark.parametrize("arguments", [("nowhere",), ("-", "--write")])
def test_bad_usage_changes_nothing(tmp_path, arguments):
    git = Checkout(tmp_path, {"a.yaml": widget()})

    assert (git.write(*arguments).code, git.changed) == (2, [])


def test_what_would_stop_applying_under_a_release_is_found(tmp_path):
    files = {
        "fine.yaml": widget(api_version=NEW),
        "gone.yaml": widget(),
        "field.yaml": widget(spec="legacy: x", api_version=NEW),
        "deleted.yaml": widget(kind="Gadget"),
        "template.yaml": HEAD,
    }
    git = Checkout(tmp_path, files)
    release, removed = Crd(crd({"v1": with_spec(**COMMON)})), Crd(crd(kind="Gadget"))

    found = Applicability([str(git.root)], [release], crd_paths=["crds"], removed=[removed])

    places = {
        name: sorted((os.path.basename(each.place.file), each.place.line) for each in notices)
        for name, notices in found.problems.items()
    }
    assert places == {
        release.name: [("field.yaml", 6), ("gone.yaml", 1), ("template.yaml", 2)],
        removed.name: [("deleted.yaml", 1)],
    }
    assert found.problems[release.name][0].remedies == (
        restow("convert", str(git.root), "--crd", "crds", "--write"),
    )
    assert [obj for _, obj, _ in found.sound] == [yaml.safe_load(files["fine.yaml"])]


@pytest.mark.parametrize("dump", [yaml.safe_dump, lambda value: json.dumps(value, indent=1)])
def test_a_path_in_a_crd_has_a_line(tmp_path, dump):
    text = dump({"kind": "List", "items": [crd(kind="Gadget"), crd(scope="Cluster")]})
    (tmp_path / "crds.yaml").write_text(text)

    _, line = locate(read_crds([str(tmp_path)])[1], ("spec", "scope", "absent"))

    assert "Cluster" in text.splitlines()[line - 1]
