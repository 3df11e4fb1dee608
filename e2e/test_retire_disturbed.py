"""A quiet period of days, through what a control plane with two API servers goes through in that time."""

import contextlib

import pytest

from e2e.support.cluster import Cluster
from e2e.support.collector import (
    LEADER,
    busy,
    counted,
    ended_watches,
    renew_second_lease,
    repeating,
    term,
    upgraded_under_the_collector,
    watches,
)
from e2e.support.proxy import Proxy
from e2e.support.retiring import set_stored_versions
from e2e.support.waiting import eventually
from restow.engine.job import Job
from restow.kube.client import connect
from restow.kube.login import Target
from restow.model.crd import Crd
from restow.report.wording import words
from restow.retire.evidence import Evidence
from restow.retire.search import Search
from restow.sandbox.controlplane import control_plane
from restow.sandbox.installation import await_collector

DAYS = 8 * 86400


@pytest.fixture
def cluster():
    with control_plane(controllers=False) as plane:
        view = Cluster(plane)
        yield view
        view.clean_up()


async def test_nothing_that_the_controller_manager_does_begins_the_quiet_period_again(cluster):
    plane = cluster.plane
    server, _ = plane.start_apiserver()
    second = Cluster(plane, plane.write_kubeconfig("second", {"token": plane.token}, {"server": server}))
    cluster.defer(second.clean_up)
    link, balancer = Proxy(cluster), Proxy(cluster, servers=[plane.server, server])
    plane.controller_manager = plane.start_controllers(flags=[f"--kubeconfig={link.kubeconfig}"])
    stack = contextlib.ExitStack()
    cluster.defer(stack.close)
    stack.enter_context(repeating(lambda _: renew_second_lease(second), seconds=5))
    (kind,) = upgraded_under_the_collector(cluster)
    set_stored_versions(kind, ["v1"], manager="restow")

    def lists():
        return counted(kind, "apiserver_request_total", 'verb="LIST"', 'code="200"')

    async with connect(Target(kubeconfig=str(balancer.kubeconfig))) as api:
        asking = {"api": api, "crd": Crd(kind.crd()), "version": "v1alpha1", "search": Search(api)}
        first = Evidence(**asking, quiet=0)
        with busy(kind):
            await first.wait_for_quiet(Job(api=api))
        assert "One watch was discounted" in words(first.checks[0].fact)
        assert "saw 2 of 2 API servers" in words(first.checks[0].fact)
        evidence = Evidence(**asking, quiet=DAYS, baselines=first.traffic.baselines)
        await evidence.look_at("Traffic")
        end = evidence.traffic.look_again_at

        async def still_quiet():
            await evidence.look_at("Traffic")
            assert (evidence.checks[0].result, evidence.traffic.look_again_at) == ("watching", end), (
                evidence.checks
            )

        ended = ended_watches(kind)
        link.cut()
        eventually(lambda: ended_watches(kind) > ended and watches(kind) == 1)
        await still_quiet()

        listed = lists()
        cluster.call("POST", "/api/v1/namespaces", {"metadata": {"name": "moves-etcd-on"}})
        kind.install(kind.manifest | {"spec": kind.manifest["spec"] | {"names": names_with_category(kind)}})
        eventually(lambda: lists() > listed and watches(kind) == 1)
        await still_quiet()

        plane.apiserver.kill()
        plane.apiserver.start()
        plane.wait_ready(plane.server, plane.apiserver)
        await_collector(plane, kind.name, "v1alpha1")
        eventually(lambda: lists() and watches(kind) == 1)
        await still_quiet()

        before = term(cluster)
        plane.start_controllers()
        plane.controller_manager.kill()
        cluster.patch(LEADER, {"spec": {"holderIdentity": ""}})  # saves the wait for its Lease to lapse
        eventually(lambda: term(cluster) != before and not watches(kind))
        await still_quiet()

        second.get(kind.path("v1alpha1", namespace=None))
        await evidence.look_at("Traffic")
        assert evidence.checks[0].result == "failed"


def names_with_category(kind):
    return kind.manifest["spec"]["names"] | {"categories": ["things"]}
