"""`check --render --base` with the real helm, kustomize and git, and charts that are served on loopback."""

import base64
import json
import shlex
import tempfile

import pytest

from tests.support.charts import (
    Charts,
    PullRequest,
    application,
    as_text,
    chart_files,
    flux_kustomization,
    flux_source,
    helm_release,
)
from tests.support.command import run_restow
from tests.support.converting import NEW, OLD, widget
from tests.support.releases import crd
from tests.support.schemas import INTEGER, STRING, with_spec

WIDE, NARROW = with_spec(size=INTEGER, zone=STRING), with_spec(size=INTEGER)
CRDS = {
    "1.0.0": crd(v1=WIDE, v1beta1=WIDE),
    "2.0.0": crd(v1=NARROW, v1beta1=NARROW),
    "3.0.0": crd(v1=WIDE, v1beta1=WIDE, unserved=["v1beta1"]),
}
ON = {"crds": True}
SECRET = "hunter2-hunter2"
ZONED = {"apps/a.yaml": widget(spec="size: 1\nzone: north", api_version=NEW)}
REFUSED = [("ManifestWouldNotApply", "apps/a.yaml", 7)]


def templates(version):
    """The CRD is rendered only with the pin's values."""
    secret = "kind: Secret\napiVersion: v1\nmetadata: {name: a}\nstringData: {a: '{{ .Values.password }}'}\n"
    return {
        "templates/crd.yaml": f"{{{{ if .Values.crds }}}}\n{as_text(CRDS[version])}{{{{ end }}}}\n",
        "templates/secret.yaml": secret,
        "templates/fail.yaml": "{{ if .Values.broken }}{{ fail .Values.password }}{{ end }}",
    }


def below(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


@pytest.fixture
def charts():
    with Charts() as server:
        server.digests = {version: server.publish("shop", version, templates(version)) for version in CRDS}
        yield server


def told(result, key="problems"):
    notices = [notice for holder in (result.json, *result.json["crds"]) for notice in holder[key]]
    return [(notice["reason"], notice.get("file"), notice.get("line")) for notice in notices]


def flux(charts, version, **spec):
    return {
        "cluster/source.yaml": flux_source(charts.url),
        "cluster/shop.yaml": helm_release(version, **({"values": ON} | spec)),
    }


def flux_oci(charts, version):
    return flux(charts, version) | {"cluster/source.yaml": flux_source(charts.oci, type="oci")}


def flux_artifact(charts, version, **ref):
    source = flux_source(f"{charts.oci}/shop", "OCIRepository", ref=ref or {"tag": version})
    spec = {"chartRef": {"kind": "OCIRepository", "name": "vendor"}, "values": ON}
    return {"cluster/shop.yaml": [source, helm_release("") | {"spec": spec}]}


def flux_digest(charts, version):
    return flux_artifact(charts, version, digest=charts.digests[version])


def flux_overlay(charts, version):
    patch = helm_release(version)
    generator = {"name": "values", "files": ["values.yaml=../shared/on.yaml"]}
    return {
        "cluster/infra.yaml": flux_kustomization("./infra/prod"),
        "infra/prod/kustomization.yaml": {
            "resources": ["../base"],
            "patches": [{"path": "pin.yaml"}],
            "configMapGenerator": [generator | {"options": {"disableNameSuffixHash": True}}],
        },
        "infra/prod/pin.yaml": patch,
        "infra/shared/on.yaml": ON,
        "infra/base/kustomization.yaml": {"resources": ["shop.yaml"]},
        "infra/base/shop.yaml": helm_release("0.1.0", valuesFrom=[{"kind": "ConfigMap", "name": "values"}]),
        "sources/vendor.yaml": flux_source(charts.url),
    }


def flux_generator(charts, version):
    copy = {"from": "@own/infra/**", "to": "@artifact/all/"}
    sources = [{"alias": "own", "kind": "GitRepository", "name": "flux-system"}]
    generator = {"apiVersion": "source.extensions.fluxcd.io/v1beta1", "kind": "ArtifactGenerator"}
    generator["spec"] = {"sources": sources, "artifacts": [{"name": "infra", "copy": [copy]}]}
    applied = flux_kustomization("./all/cluster", sourceRef={"kind": "ExternalArtifact", "name": "infra"})
    return {"cluster/infra.yaml": [generator, applied]} | below("infra", flux(charts, version))


def flux_variable(charts, version):
    variables = {"substitute": {"version": version, "crds": "true"}}
    files = flux(charts, "${version}", values={"crds": "${crds}"})
    return files | {"cluster/self.yaml": flux_kustomization("./cluster", postBuild=variables)}


def flux_secret(charts, version):
    data = {"on": base64.b64encode(b"true").decode()}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "data": data}
    taken = [{"kind": "Secret", "name": "a", "valuesKey": "on", "targetPath": "crds"}]
    return flux(charts, version, values={}, valuesFrom=taken) | {"cluster/secret.yaml": secret}


def flux_local(_, version):
    pin = helm_release("*", source="flux-system", chart="./charts/shop", values=ON)
    return {"cluster/shop.yaml": pin} | below("charts/shop", chart_files("shop", "1.0.0", templates(version)))


def argo(charts, version, **source):
    pin = {
        "repoURL": charts.url,
        "chart": "shop",
        "targetRevision": version,
        "helm": {"values": "crds: true"},
    }
    return {"cluster/shop.yaml": application(pin | source)}


def argo_oci(charts, version):
    helm = {"parameters": [{"name": "crds", "value": "true"}]}
    return argo(charts, version, repoURL=f"{charts.host}/charts", helm=helm)


def argo_sources(charts, version):
    pin = {"repoURL": charts.url, "chart": "shop", "targetRevision": version}
    own = {"repoURL": f"{charts.url}/team/git", "ref": "own"}
    return {
        "cluster/shop.yaml": application(pin | {"helm": {"valueFiles": ["$own/on.yaml"]}}, own),
        "on.yaml": ON,
    }


def argo_app_of_apps(charts, version):
    (inner,) = argo(charts, "{{ .Values.shop }}").values()
    files = chart_files("apps", "1.0.0", {"templates/shop.yaml": inner, "values.yaml": {"shop": version}})
    root = application({"repoURL": f"{charts.url}/team/git", "path": "root", "targetRevision": "HEAD"})
    return {"cluster/root.yaml": root} | below("root", files)


def argo_local(charts, version):
    source = {"repoURL": f"{charts.url}/team/git", "path": "shop", "helm": {"valueFiles": ["../on.yaml"]}}
    files = below("shop", chart_files("shop", "1.0.0", templates(version)))
    return {"cluster/shop.yaml": application(source), "on.yaml": ON} | files


def argo_folder(charts, version):
    """It does not recurse, so the other copy of the CRD does not count."""
    source = {"repoURL": f"{charts.url}/team/git", "path": "shop"}
    files = {"crd.yaml": CRDS[version], "below/crd.yaml": CRDS["3.0.0"]}
    return {"cluster/shop.yaml": application(source)} | below("shop", files)


def umbrella_with_lock(charts, version):
    return umbrella(charts, "*") | {
        "cluster/Chart.lock": {"dependencies": [{"name": "shop", "version": version}]}
    }


def umbrella(charts, version):
    needs = [{"name": "shop", "version": version, "repository": charts.url}]
    return below("cluster", chart_files("all", "1.0.0", {"values.yaml": {"shop": ON}}, dependencies=needs))


def umbrella_of_local(_, version):
    needs = [{"name": "shop", "version": "1.0.0", "repository": "file://../shop"}]
    outer = chart_files("all", "1.0.0", {"values.yaml": {"shop": ON}}, dependencies=needs)
    return below("cluster", outer) | below("shop", chart_files("shop", "1.0.0", templates(version)))


def inflating(charts, version, **more):
    pin = {"name": "shop", "repo": charts.url, "version": version, "valuesInline": ON}
    return {"cluster/kustomization.yaml": {"helmCharts": [pin]} | more}


def inflating_and_labelling(charts, version):
    return inflating(charts, version, commonAnnotations={"team": "a"})


def inflating_with_a_file(charts, version):
    pin = {"name": "shop", "repo": charts.url, "version": version, "valuesInline": {"crds": False}}
    pin |= {"valuesFile": "on.yaml", "valuesMerge": "merge"}
    return {"cluster/kustomization.yaml": {"helmCharts": [pin]}, "cluster/on.yaml": ON}


def remote_file(charts, version):
    charts.pages[f"/{version}.yaml"] = as_text(CRDS[version]).encode()
    return {"cluster/kustomization.yaml": {"resources": [f"{charts.url}/{version}.yaml"]}}


PINS = [
    *(flux, flux_oci, flux_artifact, flux_digest, flux_overlay, flux_variable, flux_secret, flux_local),
    flux_generator,
    *(argo, argo_oci, argo_sources, argo_app_of_apps, argo_local, argo_folder),
    *(umbrella_with_lock, inflating_with_a_file),
    *(umbrella, umbrella_of_local, inflating, inflating_and_labelling, remote_file),
]


@pytest.mark.parametrize(("pin", "helm"), [*((pin, 3) for pin in PINS), (flux, 4), (flux_artifact, 4)])
def test_a_bump_fails_at_the_manifest_that_it_breaks(tmp_path, charts, pin, helm):
    change = PullRequest(tmp_path, pin(charts, "1.0.0") | ZONED, helm)
    assert (change.check().code, charts.asked) == (0, [])

    result = change.write(pin(charts, "2.0.0")).check()

    assert (result.code, told(result), result.json["warnings"]) == (1, REFUSED, [])


@pytest.mark.parametrize("bumped", ["east", "west"])
def test_each_overlay_of_one_base_has_its_own_source(tmp_path, charts, bumped):
    def overlay(name, version):
        source = flux_source(f"{charts.oci}/shop", "OCIRepository", ref={"tag": version})
        listing = {"resources": ["../../base"], "patches": [{"path": "pin.yaml"}]}
        return below(f"cluster/{name}", {"kustomization.yaml": listing, "pin.yaml": source})

    (objects,) = flux_artifact(charts, "0.1.0").values()
    base = {"base/kustomization.yaml": {"resources": ["shop.yaml"]}, "base/shop.yaml": objects}
    change = PullRequest(tmp_path, base | overlay("east", "1.0.0") | overlay("west", "1.0.0") | ZONED)

    result = change.write(overlay(bumped, "2.0.0")).check()

    assert (result.code, told(result)) == (1, REFUSED)


def test_only_the_pin_that_changed_is_fetched_and_an_unmet_difference_is_a_note(tmp_path, charts):
    others = {"cluster/others.yaml": [helm_release("1.0.0", f"other-{number}") for number in range(20)]}
    change = PullRequest(tmp_path, flux(charts, "1.0.0") | others | {"apps/a.yaml": widget()})

    result = change.write(flux(charts, "2.0.0")).check()

    assert (result.code, told(result, "warnings")) == (0, [("FieldDropped", "cluster/shop.yaml", 9)])
    assert set(charts.asked) == {"/index.yaml", "/shop-1.0.0.tgz", "/shop-2.0.0.tgz"}
    assert change.check("--strict").code == 1


def test_a_version_that_goes_fails_until_the_printed_command_has_run(tmp_path, charts):
    change = PullRequest(tmp_path, flux(charts, "1.0.0") | {"apps/a.yaml": widget(api_version=OLD)})

    result = change.write(flux(charts, "3.0.0")).check(output="text")
    (command,) = result.commands

    assert (result.code, "apps/a.yaml:1" in result.said) == (1, True)
    assert "shop from 1.0.0 to 3.0.0" in result.said
    assert change.restow(*shlex.split(command)[1:]).code == 0
    assert change.check().code == 0


def test_values_that_switch_a_crd_off_delete_it(tmp_path, charts):
    change = PullRequest(tmp_path, flux(charts, "1.0.0")).write(flux(charts, "1.0.0", values={}))

    assert told(change.check()) == [("CRDWouldBeDeleted", "cluster/shop.yaml", 9)]


@pytest.mark.parametrize(("pin", "reasons"), [(flux, []), (argo, ["CRDWouldBeDeleted"])])
def test_only_helm_itself_spares_what_leaves_the_crds_folder(tmp_path, charts, pin, reasons):
    charts.publish("shop", "4.0.0", {"crds/a.yaml": CRDS["1.0.0"]})
    charts.publish("shop", "5.0.0", {})

    result = PullRequest(tmp_path, pin(charts, "4.0.0")).write(pin(charts, "5.0.0")).check()

    assert [reason for reason, *_ in told(result)] == reasons


def test_what_is_unknown_is_named(tmp_path, charts):
    charts.publish("shop", "2.1.0", {"crds/a.yaml": CRDS["1.0.0"]})
    hidden = {"valuesFrom": [{"kind": "Secret", "name": "tuning"}]}
    change = PullRequest(tmp_path, flux(charts, "2.0.0", **hidden))

    said = change.write(flux(charts, "2.x", **hidden)).check(output="text").said

    assert "shop 2.x is a range, taken as 2.1.0" in said
    assert "values from Secret tuning are unknown" in said
    assert "Flux leaves those CRDs as they are" in said


def test_crds_that_only_the_clusters_values_could_switch_on_are_unproven(tmp_path, charts):
    hidden = {"values": {}, "valuesFrom": [{"kind": "Secret", "name": "tuning"}]}
    change = PullRequest(tmp_path, flux(charts, "1.0.0", **hidden)).write(flux(charts, "2.0.0", **hidden))

    assert told(change.check()) == [("Unproven", "cluster/shop.yaml", 9)]


def test_a_subcharts_template_of_the_same_name_hides_no_crd_that_is_switched_off(tmp_path, charts):
    other = crd(v1=WIDE)
    other["metadata"]["name"], other["spec"]["group"] = "widgets.example.org", "example.org"
    part = below("charts/part", chart_files("part", "1.0.0", {"templates/crd.yaml": other}))
    for version in ("1.0.0", "2.0.0"):
        charts.publish("shop", f"1{version}", templates(version) | part)
    hidden = {"values": {}, "valuesFrom": [{"kind": "Secret", "name": "tuning"}]}
    change = PullRequest(tmp_path, flux(charts, "11.0.0", **hidden)).write(flux(charts, "12.0.0", **hidden))

    assert told(change.check()) == [("Unproven", "cluster/shop.yaml", 9)]


def test_a_pin_that_cannot_be_followed_fails_only_the_change_that_touches_it(tmp_path, charts):
    def other_repository(tag):
        source = {"repoURL": f"{charts.url}/vendor/shop", "path": "apps", "targetRevision": tag}
        return {"cluster/other.yaml": application(source)}

    change = PullRequest(tmp_path, flux(charts, "1.0.0") | other_repository("v1.0.0") | ZONED)
    untouched = change.check(output="text")
    assert (untouched.code, "cluster/other.yaml:9" in untouched.said) == (0, True)

    result = change.write(flux(charts, "9.9.9") | other_repository("v2.0.0")).check()

    assert told(result) == [("Unproven", "cluster/other.yaml", 9), ("Unproven", "cluster/shop.yaml", 9)]


def argo_elsewhere(charts, values):
    source = {"repoURL": f"{charts.url}/vendor/shop", "path": "chart", "targetRevision": "v1.0.0"}
    own = {"repoURL": f"{charts.url}/team/git", "ref": "own"}
    pin = application(source | {"helm": {"valueFiles": ["$own/on.yaml", "$own/absent.yaml"]}}, own)
    return {"cluster/shop.yaml": pin, "on.yaml": values}


def flux_elsewhere(charts, values, installer):
    source = flux_source(f"{charts.url}/vendor/shop", "GitRepository", ref={"tag": "v1.0.0"})
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}
    settings["data"] = {"values.yaml": as_text(values)}
    return {"cluster/shop.yaml": installer, "cluster/source.yaml": source, "cluster/values.yaml": settings}


def flux_chart_elsewhere(charts, values):
    release = helm_release("*", chart="./chart", valuesFrom=[{"kind": "ConfigMap", "name": "a"}])
    release["spec"]["chart"]["spec"]["sourceRef"]["kind"] = "GitRepository"
    return flux_elsewhere(charts, values, release)


def flux_folder_elsewhere(charts, values):
    variables = {"substituteFrom": [{"kind": "ConfigMap", "name": "a"}]}
    source = {"kind": "GitRepository", "name": "vendor"}
    return flux_elsewhere(charts, values, flux_kustomization("./crds", sourceRef=source, postBuild=variables))


@pytest.mark.parametrize("pin", [argo_elsewhere, flux_chart_elsewhere, flux_folder_elsewhere])
def test_new_values_for_a_pin_that_cannot_be_followed_are_unproven(tmp_path, charts, pin):
    change = PullRequest(tmp_path, pin(charts, ON) | ZONED)
    assert change.check().code == 0

    result = change.write(pin(charts, {"crds": False})).check()

    assert [item[:2] for item in told(result)] == [("Unproven", "cluster/shop.yaml")]


def test_a_bump_beside_a_variable_that_only_the_cluster_knows_is_unproven(tmp_path, charts):
    def pinned(version):
        source, release = flux_artifact(charts, version)["cluster/shop.yaml"]
        source["spec"]["url"] = "oci://${registry}/shop"
        return {"cluster/source.yaml": source, "cluster/shop.yaml": release}

    change = PullRequest(tmp_path, pinned("1.0.0") | ZONED)
    assert change.check().code == 0

    assert told(change.write(pinned("2.0.0")).check()) == [("Unproven", "cluster/shop.yaml", 5)]


def test_a_missing_file_in_a_build_that_is_otherwise_the_same_is_unproven(tmp_path, charts):
    def listing(*resources):
        return inflating(charts, "1.0.0", namePrefix="a", resources=["a.yaml", *resources])

    change = PullRequest(tmp_path, listing() | {"cluster/a.yaml": widget()})

    assert told(change.write(listing("gone.yaml")).check()) == [("Unproven", "cluster/kustomization.yaml", 1)]


def test_a_pin_that_an_application_set_may_install_is_unproven_until_its_folder_is_given(tmp_path, charts):
    generating = {"cluster/all.yaml": application() | {"kind": "ApplicationSet"}}
    change = PullRequest(tmp_path, generating | below("infra", umbrella(charts, "1.0.0")) | ZONED)
    assert change.check().code == 0

    change.write(below("infra", umbrella(charts, "2.0.0")))

    assert [(reason, file) for reason, file, _ in told(change.check())] == [("Unproven", "cluster/all.yaml")]
    assert told(change.check("-f", "infra")) == REFUSED


def test_the_users_login_to_a_repository_is_used(tmp_path, charts):
    charts.login = b"user:word"
    change = PullRequest(tmp_path, flux(charts, "1.0.0") | ZONED).write(flux(charts, "2.0.0"))
    assert told(change.check()) == [("Unproven", "cluster/shop.yaml", 9)]

    change.run("helm", "repo", "add", "vendor", charts.url, "--username=user", "--password=word")

    assert told(change.check()) == REFUSED


def test_a_local_charts_manifests_are_judged_as_its_pin_renders_them(tmp_path, charts):
    template = widget(spec="{{- toYaml .Values.spec | nindent 2 }}", api_version="{{ .Values.api }}")
    own = chart_files("app", "1.0.0", {"templates/a.yaml": template, "values.yaml": {"spec": {"size": 1}}})
    pin = helm_release("*", "app", "flux-system", "./app", values={"api": NEW, "spec": {"zone": SECRET}})
    change = PullRequest(tmp_path, flux(charts, "1.0.0") | below("app", own) | {"cluster/app.yaml": pin})

    result = change.write(flux(charts, "2.0.0")).check()

    assert told(result) == [("ManifestWouldNotApply", "app/templates/a.yaml", 5)]
    assert SECRET not in result.stdout


def test_a_chart_that_nothing_pins_is_rendered_with_its_own_values(tmp_path):
    template = widget(spec="{{- toYaml .Values.spec | nindent 2 }}", api_version=NEW)
    own = chart_files("app", "1.0.0", {"templates/a.yaml": template, "values.yaml": {"spec": {"zone": "a"}}})
    change = PullRequest(tmp_path, {"cluster/crd.yaml": CRDS["1.0.0"]} | below("app", own))

    result = change.write({"cluster/crd.yaml": CRDS["2.0.0"]}).check()

    assert told(result) == [("ManifestWouldNotApply", "app/templates/a.yaml", 5)]


@pytest.mark.parametrize("pin", [flux_artifact, argo, umbrella, inflating])
def test_without_render_any_sort_of_changed_pin_is_unproven(tmp_path, charts, pin):
    change = PullRequest(tmp_path, pin(charts, "1.0.0") | {"own/crd.yaml": CRDS["1.0.0"]})

    change.write(pin(charts, "2.0.0"))
    result = change.restow("check", "-f", "cluster", "-f", "own", "--base", "main", "-o", "json")

    assert [reason for reason, *_ in told(result)] == ["Unproven"]


def test_without_render_a_pin_that_becomes_a_variable_is_unproven(tmp_path, charts):
    change = PullRequest(tmp_path, flux(charts, "1.0.0") | {"cluster/own.yaml": CRDS["1.0.0"]})

    change.write(flux(charts, "${version:=1.0.0}"))
    result = change.restow("check", "-f", "cluster", "--base", "main", "-o", "json")

    assert told(result) == [("Unproven", "cluster/shop.yaml", 9)]


def test_without_render_a_changed_pin_is_named_and_nothing_is_fetched(tmp_path, charts):
    change = PullRequest(tmp_path, flux(charts, "1.0.0") | {"cluster/own.yaml": CRDS["1.0.0"]})
    command = ["check", "-f", "cluster", "--base", "main"]
    assert change.restow(*command).code == 0

    result = change.write(flux(charts, "2.0.0")).restow(*command)

    assert (result.code, charts.asked) == (1, [])
    assert "cluster/shop.yaml:9: the pin of the chart shop 2.0.0 has changed" in result.said
    assert result.commands == ["restow check -f cluster --base main --render"]
    only_pins = change.restow("check", "-f", "cluster/shop.yaml", "--against", "cluster/shop.yaml")
    assert (only_pins.code, "--render" in only_pins.stderr) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-f", "cluster", "--base", "absent"], "Cannot read the revision absent"),
        (["-f", "cluster", "--base=--all"], "Cannot read the revision --all"),
        (["-f", "cluster", "--base", ""], "in one way"),
        (["-f", "clustre", "--base", "main"], "clustre"),
        (["-f", "apps", "--base", "main", "--render"], "no CustomResourceDefinition"),
        (["-f", "-", "--render"], "standard input"),
        (["widgets", "--base", "main"], "goes with -f"),
    ],
)
def test_bad_usage_is_refused_with_its_cause(tmp_path, charts, arguments, cause):
    result = PullRequest(tmp_path, flux(charts, "1.0.0") | ZONED).restow("check", *arguments)

    assert (result.code, cause in " ".join(result.stderr.split())) == (2, True)


def test_sarif_puts_every_result_on_a_line_of_the_repository(tmp_path, charts):
    change = PullRequest(tmp_path, flux_overlay(charts, "1.0.0") | ZONED).write(flux_overlay(charts, "2.0.0"))

    (run,) = change.check(output="sarif").json["runs"]

    places = [result["locations"][0]["physicalLocation"] for result in run["results"]]
    assert [(place["artifactLocation"]["uri"], place["region"]["startLine"]) for place in places] == [
        ("apps/a.yaml", 7),
        ("infra/prod/pin.yaml", 9),
    ]
    assert {result["ruleId"] for result in run["results"]} == {
        r["id"] for r in run["tool"]["driver"]["rules"]
    }


# A pull request is untrusted.


@pytest.mark.parametrize("broken", [False, True])
def test_values_are_in_no_report_and_no_file_that_is_left(tmp_path, charts, monkeypatch, broken):
    values = ON | {"password": SECRET}
    change = PullRequest(tmp_path, flux(charts, "1.0.0", values=values) | ZONED)
    monkeypatch.setattr(tempfile, "tempdir", str(change.scratch))

    result = change.write(flux(charts, "2.0.0", values=values | {"broken": broken})).check()

    assert told(result) == ([("Unproven", "cluster/shop.yaml", 9)] if broken else REFUSED)
    assert SECRET not in result.stdout + result.stderr
    assert list(change.scratch.iterdir()) == []


def test_a_cancelled_job_leaves_no_file(tmp_path, charts):
    change = PullRequest(tmp_path, flux_local(charts, "1.0.0")).write(flux_local(charts, "2.0.0"))
    helm = tmp_path / "bin/helm"
    change.write({helm: '#!/bin/sh\nkill -TERM "$PPID"\n'})  # while restow's copies exist
    helm.chmod(0o755)
    environment = change.environment | {"PATH": f"{helm.parent}:{change.environment['PATH']}"}

    result = run_restow("convert", change.root / "cluster", "--render", env=environment)

    assert (result.code, list(change.scratch.iterdir())) == (143, [])


def test_no_plugin_or_post_renderer_runs(tmp_path, charts):
    change, mark = PullRequest(tmp_path, flux(charts, "1.0.0")), tmp_path / "ran"
    script = tmp_path / "home/DATA/plugins/mine/run"
    downloader = {
        "name": "mine",
        "version": "1.0.0",
        "downloaders": [{"command": "run", "protocols": ["mine"]}],
    }
    function = {"config.kubernetes.io/function": json.dumps({"exec": {"path": str(script)}})}
    generator = {
        "apiVersion": "example.com/v1",
        "kind": "Run",
        "metadata": {"name": "a", "annotations": function},
    }
    change.write({script: f"#!/bin/sh\ntouch {mark}\n", script.with_name("plugin.yaml"): downloader})
    script.chmod(0o755)
    charts.publish("shop", "6.0.0", {}, url="mine://charts/shop.tgz")
    files = flux(charts, "6.0.0") | {
        "cluster/a/kustomization.yaml": {"generators": ["run.yaml"]},
        "cluster/a/run.yaml": generator,
        "cluster/f/kustomization.yaml": {"generators": ["helm.yaml"]},
        "cluster/f/helm.yaml": generator | {"apiVersion": "builtin", "kind": "HelmChartInflationGenerator"},
        "cluster/b.yaml": application({"repoURL": charts.url, "path": ".", "plugin": {"name": "mine"}}),
        "cluster/c.yaml": helm_release("1.0.0", "c", chart=f"--post-renderer={script}"),
        "cluster/d.yaml": helm_release("1.0.0", "d", chart="shop", releaseName=f"--post-renderer={script}"),
        "cluster/e.yaml": helm_release(f"$(touch {mark})", "e", chart="shop"),
    }

    result = change.write(files).check()

    assert [reason for reason, *_ in told(result)] == ["Unproven"] * 7
    assert not mark.exists()


def test_a_kustomization_that_includes_itself_with_ever_new_values_is_unproven(tmp_path):
    growing = flux_kustomization("./cluster", postBuild={"substitute": {"a": "${a:=a}a"}})

    result = PullRequest(tmp_path, ZONED).write({"cluster/a.yaml": growing}).check()

    assert [reason for reason, *_ in told(result)] == ["Unproven"]


OUTSIDE = {
    "a link": {},
    "a base": {"cluster/kustomization.yaml": {"resources": ["../../outside"]}},
    "a base in capitals": {"cluster/kustomization.yaml": {"Resources": ["OUTSIDE"]}},
    "a base by URL": {"cluster/kustomization.yaml": {"resources": ["file://OUTSIDE"]}},
    "a base like a URL": {
        "cluster/kustomization.yaml": {"resources": [f"http://127.0.0.1{'/..' * 20}OUTSIDE"]}
    },
    "a base by a link": {"cluster/kustomization.yaml": {"resources": ["../link"], "namePrefix": "a"}},
    "a generator's file": {
        "cluster/kustomization.yaml": {"configMapGenerator": [{"name": "a", "files": ["OUTSIDE/crd.yaml"]}]}
    },
    "Git's own file": {
        "cluster/kustomization.yaml": {"configMapGenerator": [{"name": "a", "files": ["../.git/config"]}]}
    },
    "a dependency": below(
        "cluster", chart_files("a", "1.0.0", {}, dependencies=[{"name": "a", "repository": "file://../link"}])
    ),
    "a chart's file": below("cluster", chart_files("a", "1.0.0", {})),
}


@pytest.mark.parametrize("way", OUTSIDE)
def test_no_file_outside_the_repository_is_read(tmp_path, way):
    change, outside = PullRequest(tmp_path, {"cluster/a.yaml": widget()}), tmp_path / "outside"
    files = chart_files("a", "1.0.0", {"crd.yaml": CRDS["1.0.0"], "crds/crd.yaml": CRDS["1.0.0"]})
    change.write(below(outside, files | {"kustomization.yaml": {"resources": ["crd.yaml"]}}))
    change.write(
        {name: as_text(item).replace("OUTSIDE", str(outside)) for name, item in OUTSIDE[way].items()}
    )
    (change.root / "link").symlink_to("../outside")
    (change.root / "cluster/crds").mkdir()
    (change.root / "cluster/crds/crd.yaml").symlink_to("../../link/crd.yaml")

    result = change.check()

    assert (result.code, [reason for reason, *_ in told(result)], result.json["crds"]) == (
        1,
        ["Unproven"],
        [],
    )


def test_a_manifest_that_links_out_of_the_repository_is_not_read(tmp_path):
    change = PullRequest(tmp_path, {"cluster/crd.yaml": CRDS["2.0.0"]})
    change.write({tmp_path / "private.yaml": widget(name=SECRET, spec="zone: north")})
    (change.root / "a.yaml").symlink_to("../private.yaml")

    result = change.check()

    assert (told(result), SECRET in result.stdout) == ([("UnreadableFile", "a.yaml", 1)], False)
