import pytest

pytest.register_assert_rewrite("e2e.support")

from e2e.support.cluster import Cluster  # noqa: E402
from restow.sandbox.controlplane import control_plane  # noqa: E402


@pytest.fixture(scope="session")
def plane():
    with control_plane() as started:
        yield started


@pytest.fixture
def cluster(plane):
    """The shared control plane. What a test makes through this is removed afterwards."""
    view = Cluster(plane)
    yield view
    view.clean_up()


@pytest.fixture
def own_cluster():
    """A control plane for one test that restarts it, compacts it or changes it for good."""
    with control_plane() as started:
        view = Cluster(started)
        yield view
        view.clean_up()
