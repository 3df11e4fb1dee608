"""`check -f` on live objects: what a release that loses no value still does to them."""

import json

import pytest
import yaml

from e2e.support.kinds import widgets
from e2e.support.proxy import Proxy
from e2e.support.releases import check_release, check_releases, reader, reading, release
from restow.check.differences.definitions import SPEC
from restow.check.differences.keywords import CEL_KEYS, KEYWORDS
from tests.support.corpus import CORPUS
from tests.support.releases import found
from tests.support.schemas import INTEGER, PLAIN, STRING, fields, with_spec

MERGE = "application/merge-patch+json"


def ruled(schema, rule):
    return schema | {"x-kubernetes-validations": [{"rule": rule}]}


def in_place(kind, schema):
    return release(kind, {"v1": schema}, storage="v1")


def label(kind, name):
    body = {"metadata": {"labels": {"a": "b"}}}
    return kind.cluster.request("PATCH", kind.path("v1", name), body, content_type=MERGE)


def test_every_field_that_the_server_describes_is_classified(cluster):
    schemas = cluster.get("/openapi/v3/apis/apiextensions.k8s.io/v1")["components"]["schemas"]
    by_name = {name.rpartition(".")[2]: schema for name, schema in schemas.items()}

    def fields_of(schema):
        schema = schema.get("items", schema)
        name = schema.get("allOf", [schema])[0].get("$ref", "").rpartition(".")[2]
        return {} if name in ("", "JSONSchemaProps") else by_name[name].get("properties", {})

    def tree(described):
        return {key: tree(fields_of(child)) for key, child in described.items()}

    def known(table):
        return {key: known(child) if isinstance(child, dict) else {} for key, child in table.items()}

    assert by_name["CustomResourceDefinition"]["properties"].keys() == {
        *("apiVersion", "kind", "metadata", "spec", "status")
    }
    assert tree(by_name["CustomResourceDefinitionSpec"]["properties"]) == known(SPEC)
    assert by_name["JSONSchemaProps"]["properties"].keys() == KEYWORDS
    assert by_name["ValidationRule"]["properties"].keys() == CEL_KEYS


TIGHTENED = {
    "kueue-clusterqueue-cel": ("FailsValidation", 2),
    "external-secrets-clustergenerator-enum": ("FailsValidation", 1),
    "istio-gateway-required": ("MissingRequired", 2),
    "flux-helmrepository-default": ("DefaultChanged", 3),
}


def test_the_objects_that_real_tightenings_hit_are_counted(cluster):
    if not (folder := CORPUS.parent / "tightened").is_dir():
        pytest.skip("the real tightenings are not beside the corpus; set RESTOW_CORPUS")

    def load(case, name):
        return [*filter(None, yaml.load_all((folder / case / f"{name}.yaml").read_bytes(), yaml.CSafeLoader))]

    kinds = {case: cluster.install(load(case, "before")[0]) for case in TIGHTENED}
    for case, kind in kinds.items():
        for obj in (objects := load(case, "objects")):
            cluster.namespace(obj["metadata"].get("namespace", "default"))
        kind.apply_bodies(objects)

    result = check_releases(cluster, [load(case, "after")[0] for case in TIGHTENED])

    for report, (reason, count) in zip(result.json["crds"], TIGHTENED.values(), strict=True):
        counts = [int(item["message"].split()[0]) for item in report["warnings"] if item["reason"] == reason]
        assert (report["verdict"], counts) == ("safe", [count]), report["name"]


@pytest.mark.main_path
def test_a_rule_that_freezes_objects_blocks_and_no_value_is_shown(cluster, tmp_path):
    kind, same = cluster.kind({"v1": PLAIN}), cluster.kind({"v1": ruled(PLAIN, "true")})
    kind.seed("v1", widgets(600, colour="red") | {"odd": {"size": -1, "colour": "hunter2"}})
    same.seed("v1", {"other": {"colour": "unchanged-schema"}})
    schema = with_spec(size=INTEGER | {"maximum": 1000}, colour=ruled(STRING, "self == 'red'"))
    manifest, proxy = in_place(kind, ruled(schema, "self.spec.size >= 0")), Proxy(cluster)
    (tmp_path / "crds.yaml").write_text(yaml.safe_dump_all([manifest, same.manifest]))
    before = kind.raw()

    result = cluster.restow("check", "-f", tmp_path / "crds.yaml", kubeconfig=proxy.kubeconfig)

    assert (result.code, kind.raw()) == (1, before)
    assert "ObjectFrozen" in result.said and "1 object (default/odd) would fail a rule" in result.said
    assert "hunter2" not in result.stdout + result.stderr
    assert not any(request.is_write or b"unchanged-schema" in request.body for request in proxy.requests)
    assert 0 < sum(request.method == "POST" for request in proxy.requests) < 10

    (waiver,) = (line.strip() for line in result.stdout.splitlines() if "- {crd:" in line)
    (tmp_path / "waivers.yaml").write_text(f"waivers:\n{waiver}\n")
    report = check_release(kind, manifest, "--waivers", tmp_path / "waivers.yaml").crd
    assert (report["verdict"], report["waived"][0]["reason"]) == ("safe", "ObjectFrozen")
    assert [(item["reason"], item["paths"]) for item in report["warnings"]] == [
        ("FailsValidation", ["spec.colour"])
    ]

    kind.install(manifest)
    assert (label(kind, "odd").status_code, label(kind, "w00000").status_code) == (422, 200)


def test_each_kind_of_harm_is_told_apart(cluster):
    items = {"type": "array", "items": fields(name=STRING) | {"x-kubernetes-map-type": "atomic"}}
    flag, status = {"type": "boolean"}, fields(spec=fields(), status=fields(a=STRING))
    olm = {"labels": {"olm.managed": "true"}}
    quiet, by_olm = cluster.kind({"v1": PLAIN}), cluster.kind({"v1": PLAIN}, metadata=olm)
    as_set, defaulted = (cluster.kind({"v1": with_spec(it=it)}) for it in (items, flag | {"default": True}))
    two, whole = cluster.kind({"v1": status, "v2": status}), cluster.kind({"v1": PLAIN}, status=False)
    for kind in (quiet, by_olm):
        kind.seed("v1", widgets(2))
    as_set.seed("v1", {"w": {"it": [{"name": "a"}]}})
    defaulted.seed("v1", {"unset": {}, "set": {"it": True}})
    whole.seed("v1", widgets(1))
    cluster.patch(whole.path("v1", "w00000"), {"status": {"a": "b"}}, fieldManager="old-controller")
    releases = {
        quiet: in_place(quiet, with_spec(size=ruled(INTEGER, "self < 5"), colour=STRING | {"minLength": 1})),
        by_olm: in_place(by_olm, with_spec(size=INTEGER | {"minimum": 1}, colour=STRING)),
        as_set: in_place(as_set, with_spec(it=items | {"x-kubernetes-list-type": "set"})),
        defaulted: in_place(defaulted, with_spec(it=flag | {"default": False})),
        two: release(
            two, {"v1": status, "v2": fields(spec=fields(), status=fields(a=STRING, b=STRING))}, storage="v1"
        ),
        whole: in_place(whole, PLAIN),
    }

    reports = check_releases(cluster, releases.values()).json["crds"]

    assert [(report["verdict"], found(report)) for report in reports] == [
        ("safe", []),
        ("blocked", ["RefusedByOLM", "FailsValidation"]),
        ("blocked", ["ApplyBroken"]),
        ("safe", ["DefaultChanged"]),
        ("safe", ["FieldDropped"]),
        ("safe", ["SubresourceChanged"]),
    ]
    assert [item["path"] for item in reports[0]["differences"]] == ["spec.colour", "spec.size"]
    assert reports[3]["warnings"][0]["message"].startswith("1 object (default/unset)")
    assert "old-controller" in reports[5]["warnings"][0]["message"]

    for kind in (as_set, defaulted, whole, quiet):
        kind.install(releases[kind])
    assert as_set.try_apply("v1", "w", {"it": [{"name": "a"}]}).status_code == 500
    assert defaulted.get("v1", "unset")["spec"] == {"it": False}
    assert cluster.patch(whole.path("v1", "w00000"), {"status": {"a": "c"}})["status"] == {"a": "b"}


def test_with_no_right_to_ask_a_rule_is_unproven_until_a_sandbox_judges_it(cluster, tmp_path):
    kind, broken = cluster.kind({"v1": PLAIN}), cluster.kind({"v1": PLAIN})
    kind.seed("v1", widgets(2))
    releases = [
        in_place(kind, ruled(PLAIN, "self.spec.size > 0")),
        in_place(broken, ruled(PLAIN, "self.nothing > 0")),
    ]
    (tmp_path / "widget.json").write_text(json.dumps(kind.body("v1", "in-git", {"size": 0})))
    user = reader(cluster, *(reading(item.group, item.plural) for item in (kind, broken)))

    unproven, _ = check_releases(cluster, releases, user).json["crds"]
    frozen, refused = check_releases(cluster, releases, user, "--sandbox", "--manifests", tmp_path).json[
        "crds"
    ]

    assert (unproven["verdict"], found(unproven)) == (
        "unproven",
        ["ApplyUnproven", "RulesUnproven", "ApplyNotRehearsed"],
    )
    for notice, verb in zip(unproven["problems"], ("patch", "create"), strict=True):
        assert f'cannot {verb} resource "customresourcedefinitions"' in notice["message"]
        assert "--sandbox" in notice["message"]
    assert found(frozen) == ["ManifestWouldNotApply", "ObjectFrozen", "ApplyNotRehearsed"]
    assert [item["name"] for item in frozen["blockedObjects"]] == ["w00000"]
    assert found(refused) == ["ReleaseRefused", "ApplyNotRehearsed"]
