"""The tests' own client bears what a healthy API server does, so that no test fails by chance."""

from concurrent.futures import ThreadPoolExecutor


def test_a_create_lands_though_its_crd_changes_while_it_is_held(cluster):
    """A new CRD holds each create for two seconds. A second after a change, its old handler answers 503."""
    kind = cluster.kind()

    with ThreadPoolExecutor(1) as pool:
        creating = pool.submit(cluster.call, "POST", kind.path("v1alpha1"), kind.body("v1alpha1", "a", {}))
        kind.flip("v1")
        creating.result()

    assert kind.specs() == {"a": {}}
