"""Which Kubernetes the local control plane runs."""

import pytest

from restow.model.facts import BadInput
from restow.sandbox.binaries import control_plane_binaries, kubernetes_version
from restow.sandbox.processes import isolated_environment


@pytest.fixture(autouse=True)
def no_choice(monkeypatch):
    for name in "KUBEBUILDER_ASSETS", "RESTOW_KUBERNETES":
        monkeypatch.delenv(name, raising=False)


def test_it_is_the_version_nearest_to_the_clusters():
    servers = ["v1.30.14-eks-4f2d", "v1.32.1+k3s1", "v1.37.0", "v1.28.3", ""]
    assert [*map(kubernetes_version, servers)] == ["1.30", "1.32", "1.34", "1.30", "1.34"]


def test_the_programs_that_a_user_brings_come_first(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    monkeypatch.setenv("RESTOW_KUBERNETES", "1.31")
    with pytest.raises(BadInput) as refusal:
        kubernetes_version()
    assert refusal.value.fact.particulars["programs"] == ["etcd", "kube-apiserver"]

    for name in "etcd", "kube-apiserver":
        (tmp_path / name).write_text("#!/bin/sh\necho Kubernetes v1.37.1\n")
        (tmp_path / name).chmod(0o755)

    assert (kubernetes_version("v1.30.0"), control_plane_binaries("1.37")) == ("1.37", tmp_path)
    assert isolated_environment()["KUBEBUILDER_ASSETS"] == str(tmp_path)
