"""Reading a Helm command, and deciding what Helm's answers mean, with no Helm and no server."""

import os
from types import SimpleNamespace

import pytest
import yaml

from restow.helm.arguments import Verb, parse_command
from restow.helm.effects import effects_of
from restow.helm.forecast import Forecast
from restow.helm.program import Answer, Helm
from restow.helm.rendering import Rendered, rendered
from restow.kube.login import Target
from restow.model.crd import Crd
from restow.model.facts import Again, BadInput, Problem
from restow.report.wording import words
from tests.support.schemas import INTEGER, PLAIN, with_spec
from tests.test_invocation import typed

NAME = "widgets.example.com"
OURS = {"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": "default"}
KEEP = {"helm.sh/resource-policy": "keep"}
LOGIN = SimpleNamespace(context="eu", server="https://eu.invalid", own_namespace=None)


def crd(annotations=None, **schemas):
    versions = [
        {"name": name, "served": True, "storage": not index, "schema": {"openAPIV3Schema": schema}}
        for index, (name, schema) in enumerate((schemas or {"v1": PLAIN}).items())
    ]
    names = {"plural": "widgets", "kind": "Widget"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": NAME, "annotations": annotations or {}},
        "spec": {"group": "example.com", "scope": "Namespaced", "names": names, "versions": versions},
    }


def widget(version, **spec):
    return {
        "apiVersion": f"example.com/{version}",
        "kind": "Widget",
        "metadata": {"name": "own"},
        "spec": spec,
    }


def effects(live, *flags, verb=Verb.UPGRADE, helped=False, server_side=False, recorded=(), **parts):
    forecast = Forecast(
        verb=verb,
        namespace="default",
        server_side=server_side,
        recorded=[("shop", Rendered("", raw)) for raw in recorded],
        **{part: [Rendered("", raw) for raw in objects] for part, objects in parts.items()},
    )
    command = parse_command([verb, "shop", *["chart"] * (verb is not Verb.UNINSTALL), *flags])
    return effects_of(command, forecast, {NAME: Crd(live)} if live else {}, helped=helped)


@pytest.mark.parametrize(
    "line",
    [
        "upgrade shop chart --install --values a.yaml --namespace eu",
        "-n eu upgrade -if a.yaml shop chart",
        "upgrade -neu -f=a.yaml -i -- shop chart",
    ],
)
def test_each_spelling_of_a_command_reads_the_same(line):
    command = parse_command(line.split())

    assert (command.verb, command.operands, command.has("--install")) == ("upgrade", ["shop", "chart"], True)
    assert (command.value("--values"), command.value("--namespace")) == ("a.yaml", "eu")


@pytest.mark.parametrize("line", ["", "template a b", "upgrade", "upgrade a b -f", "rollback a b", "un a -h"])
def test_what_is_no_command_to_judge_is_bad_usage(line):
    with pytest.raises(BadInput) as refusal:
        parse_command(line.split())
    assert "helm" in words(refusal.value).lower()


def test_a_repeated_command_withholds_values_and_cannot_be_run_without_them():
    given = [
        "upgrade",
        "shop",
        "https://me:hunter2@x/c.tgz",
        "--set",
        "a=hunter2",
        "--password=hunter2",
        "-f",
        "v.yaml",
    ]

    again = typed("check", "--strict", "--", "helm", *given).spell(Again(adding=("--backup", "b")))

    assert again == (
        "restow --context eu check --strict --backup b -- helm upgrade shop '<as before>' "
        "'--set=<as before>' '--password=<as before>' --values=v.yaml"
    )
    with pytest.raises(BadInput):
        parse_command(["upgrade", "shop", "chart", "--set=<as before>"])


def test_no_error_quotes_what_helm_has_rendered():
    complaint = "Error: UPGRADE FAILED: execution error at (shop/templates/a.yaml:3:4): hunter2"
    with pytest.raises(Problem) as failure:
        Answer("upgrade", 1, "", complaint).require()
    with pytest.raises(BadInput) as unreadable:
        rendered("# Source: shop/templates/a.yaml\nkey: *hunter2\n")

    for error in (failure.value, unreadable.value):
        assert "shop/templates/a.yaml" in words(error) and "hunter2" not in words(error)


def test_only_a_charts_own_crds_folder_counts_as_one():
    sources = ("shop/crds/a.yaml", "shop/charts/part/crds/a.yaml", "shop/templates/crds/a.yaml")
    text = "".join(f"---\n# Source: {source}\n{yaml.safe_dump(crd())}" for source in sources)

    assert [item.source for item in rendered(text, folder=True)] == list(sources[:2])
    assert [item.source for item in rendered(text)] == list(sources[2:])


def test_an_upgrade_spares_by_the_cluster_and_an_uninstall_by_the_record():
    def deleted(verb, live, recorded):
        return bool(effects(crd(live), verb=verb, recorded=[crd(recorded)]).foreseen.deletions)

    assert [deleted(Verb.UPGRADE, KEEP, None), deleted(Verb.UPGRADE, None, KEEP)] == [False, True]
    assert [deleted(Verb.UNINSTALL, KEEP, None), deleted(Verb.UNINSTALL, None, KEEP)] == [True, False]


def test_restow_applies_the_crds_folder_unless_it_is_told_not_to_or_another_installer_does():
    folder, theirs = [crd(v1=with_spec(size=INTEGER))], OURS | {"meta.helm.sh/release-name": "other"}

    assert list(effects(crd(), helped=True, folder=folder).by_restow) == [NAME]
    assert not effects(crd(), "--skip-crds", helped=True, folder=folder).by_restow
    left = effects(crd(theirs), helped=True, folder=folder)
    assert not left.by_restow and "default/other" in words(left.foreseen.warnings[NAME][0])
    assert not effects(crd(), verb=Verb.INSTALL, folder=folder).by_helm
    assert list(effects(crd(), verb=Verb.INSTALL, folder=folder, server_side=True).by_helm) == [NAME]


def test_a_crd_goes_first_if_the_charts_objects_need_a_new_version_or_field():
    wider = with_spec(size=INTEGER, shade=INTEGER)
    for manifest in ([crd(v1=PLAIN, v2=PLAIN), widget("v2")], [crd(v1=wider), widget("v1", shade=1)]):
        assert effects(crd(OURS), helped=True, manifest=manifest).first == [NAME]
    assert not effects(crd(OURS), helped=True, manifest=[crd(v1=wider), widget("v1", size=1)]).first
    foreign = effects(crd(), helped=True, manifest=[crd(v1=PLAIN, v2=PLAIN), widget("v2")])
    assert not foreign.first and foreign.foreseen.problems


def test_a_field_that_was_dropped_before_does_not_block_and_a_new_one_does():
    def refused(**spec):
        found = effects(crd(OURS), recorded=[widget("v1", old=1)], manifest=[crd(), widget("v1", **spec)])
        return [problem.paths for problem in found.foreseen.problems.get(NAME, ())]

    assert (refused(old=1), refused(old=1, new=2)) == ([], [("spec.new",)])


async def test_helm_gets_restows_cluster_and_piped_values_on_every_run(tmp_path, monkeypatch):
    (tmp_path / "helm").write_text('#!/bin/sh\nfor last; do :; done\necho "$@"\ncat "${last#*=}"\n')
    (tmp_path / "helm").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    helm = Helm(parse_command(["upgrade", "shop", "chart", "-f", "-"]), {"-": b"size: 7"})
    helm = helm.aimed(Target(kubeconfig=str(tmp_path / "config"), as_user="eve"), LOGIN)

    for _ in range(2):
        line, values = (await helm.run("upgrade", helm.command.words)).require().splitlines()
        aim = f"--kubeconfig={tmp_path}/config --kube-context=eu --kube-as-user=eve"
        assert (line.partition(" --values=")[0], values) == (f"upgrade {aim} shop chart", "size: 7")


@pytest.mark.parametrize("flag", ["--kube-context", "--kube-apiserver", "--kubeconfig"])
def test_a_flag_that_names_another_cluster_is_bad_usage(tmp_path, flag):
    helm = Helm(parse_command(["uninstall", "shop", flag, "other"]), {})
    with pytest.raises(BadInput) as refusal:
        helm.aimed(Target(kubeconfig=str(tmp_path / "config")), LOGIN)
    assert words(refusal.value).startswith(f"{flag} points Helm to another cluster")
