import pytest
import yaml
from click.testing import CliRunner

from restow.cli.main import main


def rbac(*arguments):
    return CliRunner().invoke(main, ["--kubeconfig=/nonexistent", "rbac", *arguments])


def test_each_set_of_crds_has_a_role_of_its_own():
    def name(*crds):
        role, binding = yaml.safe_load_all(rbac(*crds).stdout)
        assert binding["roleRef"]["name"] == role["metadata"]["name"]
        return role["metadata"]["name"]

    first, second, third = "a.example.com", "b.example.com", "c.example.com"
    assert name(first, second) == name(second, first)
    assert len({name(first), name(first, second), name(first, third)}) == 3


@pytest.mark.parametrize("name", ["*.example.com", "widgets.*", "a/status.example.com", "deployments.apps"])
def test_a_name_that_would_widen_the_role_is_refused(name):
    result = rbac(name)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "not the name of a CRD" in result.stderr
