"""This is the operator's process. Every replica watches, and the one that holds the Lease works."""

import asyncio
import socket
import uuid
from dataclasses import dataclass

import prometheus_client
import structlog
import tenacity
from yarl import URL

from restow import __version__
from restow.controller.guard_server import GuardServer
from restow.controller.metrics import Metrics
from restow.controller.watches import WatchFailed, watch
from restow.controller.workers import Dispatcher
from restow.engine.job import Job
from restow.engine.pacing import Pace, byte_bucket, object_bucket
from restow.guard.history import History
from restow.kube import errors
from restow.kube.client import Api
from restow.kube.crds import CrdChanged
from restow.kube.leases import Lease
from restow.kube.paging import peek
from restow.kube.retries import logged
from restow.kube.tasks import task_group
from restow.model.facts import BadInput, Fact, Problem, kubectl
from restow.model.migration.automatic import Policy
from restow.model.reasons import Reason
from restow.model.resources import CRDS, MIGRATIONS
from restow.model.values import Json

_INSTALL = kubectl("apply", "-k", "manifests/")

log = structlog.get_logger()


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The flags of `restow operator` set these."""

    policy: Policy
    namespace: str | None
    parallel: int
    settle: float
    retry_for: float
    max_rate: float | None
    max_write_rate: int
    lease_duration: float
    listen: str | None
    health_port: int
    metrics_port: int
    guard: str
    guard_port: int


async def operate(api: Api, settings: Settings) -> None:
    try:
        for resource in (MIGRATIONS, CRDS):
            await peek(api, resource)
    except (errors.NotServed, errors.NotFound):
        raise Problem(Reason.NOT_INSTALLED, Fact("operator.no-migrations"), _INSTALL) from None
    job = Job(
        api=api,
        passing=(CrdChanged, errors.NoCluster),  # a worker tries those again
        pace=Pace(settings.policy.controls.get("pace", Pace.GENTLE)),
        settle=settings.settle,
        patience=settings.retry_for,
        object_rates=(object_bucket(settings.max_rate),) if settings.max_rate else (),
        byte_rate=byte_bucket(settings.max_write_rate) if settings.max_write_rate else None,
    )
    await _try_controls(api, settings.policy.controls)
    dispatcher = Dispatcher(job, settings.policy, settings.parallel)
    guard = GuardServer(api, enforces=settings.guard == "enforce")
    async with task_group() as group:
        health_url, port = _listen(api, dispatcher, guard, settings)
        # Before Kopf, which on its way out cancels every task that began after it.
        duties = guard.duties(port, _namespace(api, settings)) if port else []
        guarding = [group.create_task(duty) for duty in duties]
        # Kopf gives up on a watch that fails in an unusual way, and takes the workers' tasks down with it.
        await tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(WatchFailed),
            wait=tenacity.wait_exponential(max=30),
            before_sleep=logged(log.warning, "A watch failed. Starting over."),
        )(_watch_and_lead, api, dispatcher, guard.history, settings, health_url)
        for task in guarding:
            task.cancel()
    log.info("Stopped.")


async def _try_controls(api: Api, controls: Json) -> None:
    """Makes sure that a Migration can hold the flags. If an older CRD dropped them, restow would write."""
    if not controls:
        return
    head = {"apiVersion": MIGRATIONS.api_version, "kind": "Migration", "metadata": {"generateName": "trial-"}}
    try:
        trial = head | {"spec": {"crd": "trials.example.com"} | controls}
        reply = await api.create(MIGRATIONS.path(), trial, dry_run=True)
    except errors.Refused as error:
        raise BadInput(Fact("operator.flags-refused", cause=error.message)) from None
    if missing := sorted(controls.keys() - reply["spec"].keys()):
        raise Problem(Reason.NOT_INSTALLED, Fact("operator.crd-too-old", field=missing[0]), _INSTALL)


async def _watch_and_lead(
    api: Api, dispatcher: Dispatcher, history: History, settings: Settings, health_url: str | None
) -> None:
    dispatcher.memories.clear()
    stop_flag = asyncio.Event()
    leading = asyncio.create_task(_lead(api, dispatcher, settings))
    leading.add_done_callback(lambda _: stop_flag.set())

    async def stop_leading() -> None:
        leading.cancel()
        await asyncio.wait([leading])

    try:
        await watch(
            api.login, dispatcher, history, health_url=health_url, stop_flag=stop_flag, on_stop=stop_leading
        )
    finally:
        await stop_leading()
    if not leading.cancelled():
        leading.result()


def _listen(
    api: Api, dispatcher: Dispatcher, guard: GuardServer, settings: Settings
) -> tuple[str | None, socket.socket | None]:
    """Starts the metrics. Returns where the health probe is to be served, and the guard's port."""
    if not (address := settings.listen):
        return None, None
    prometheus_client.REGISTRY.register(Metrics(api, dispatcher))
    prometheus_client.REGISTRY.register(guard)
    ports = [settings.metrics_port, settings.health_port]
    if settings.guard != "off":
        ports.append(settings.guard_port)
    try:
        prometheus_client.start_http_server(settings.metrics_port, address)
        family = socket.getaddrinfo(address, None)[0][0]
        health, *guarded = (socket.create_server((address, port), family=family) for port in ports[1:])
    except OSError as error:
        fact = Fact("operator.cannot-listen", address=address, ports=ports, cause=error.strerror)
        raise BadInput(fact) from error
    health.close()  # Kopf opens it again, and would not say why it failed
    url = URL.build(scheme="http", host=address, port=settings.health_port, path="/healthz")
    return str(url), guarded[0] if guarded else None


def _namespace(api: Api, settings: Settings) -> str:
    return settings.namespace or api.login.own_namespace or "restow-system"


async def _lead(api: Api, dispatcher: Dispatcher, settings: Settings) -> None:
    namespace = _namespace(api, settings)
    identity = f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}"
    lease = Lease(api, namespace, "restow", identity=identity, duration=settings.lease_duration)
    log.info("Waiting for the Lease.", version=__version__, identity=identity, namespace=namespace)
    # A refusal passes too: a token is replaced, an API server finishes starting, a webhook comes back.
    outlasting = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception_type(errors.KubeError)
        & tenacity.retry_if_not_exception_type(errors.NamespaceMissing),
        wait=tenacity.wait_exponential(max=10),
        before_sleep=logged(log.warning, "Cannot get the Lease. Will try again."),
    )
    try:
        while True:
            await outlasting(lease.acquire)
            log.info("Leading.")
            dispatcher.lead()
            await lease.keep()
            await dispatcher.stand_down()
            log.warning("Could not keep the Lease, so work has stopped until it is back.")
    except errors.NamespaceMissing:
        raise Problem(
            Reason.NOT_INSTALLED, Fact("operator.no-namespace", namespace=namespace), _INSTALL
        ) from None
    finally:
        await dispatcher.stand_down()
        await lease.release()
