"""restow retire: the edit itself, and the checks that need only one API server."""

import pytest

from e2e.support.kinds import widgets
from e2e.support.retiring import labels_in_etcd, migrated, retire


@pytest.mark.main_path
def test_an_unused_version_is_unserved_served_again_and_removed(cluster):
    kind = migrated(cluster)

    result = retire(kind, quiet="1s")

    assert (result.code, result.json["verdict"]) == (0, "retired")
    assert [check["result"] for check in result.json["checks"]] == ["passed"] * 5
    assert cluster.request("GET", kind.path("v1alpha1")).status_code == 404

    assert cluster.restow("retire", kind.name, "v1alpha1", "--undo").code == 0
    assert kind.served() == ["v1alpha1", "v1"]

    result = retire(kind, "--remove")

    assert (result.code, result.json["verdict"]) == (0, "removed")
    assert [version["name"] for version in kind.crd()["spec"]["versions"]] == ["v1"]
    assert labels_in_etcd(kind) == {"v1"}
    assert kind.specs() == widgets(3)
    kind.apply("v1", widgets(3, colour="red"))
