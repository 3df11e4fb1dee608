"""Serves the guard on every replica: it answers the API server, and leaves a trace of what it decided."""

import asyncio
import contextlib
import functools
import hmac
import logging
import socket
from collections import Counter
from collections.abc import Coroutine, Iterator

import structlog
import tenacity
from aiohttp import web
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from restow.controller.guard_listener import Listener
from restow.guard.history import History
from restow.guard.identity import Identity, identity_in
from restow.guard.judging import judge
from restow.guard.review import Review, Verdict, read_review
from restow.guard.verdicts import Verdicts
from restow.kube import errors
from restow.kube.client import Api
from restow.kube.events import record_event
from restow.kube.guard_probe import guard_answers
from restow.kube.retries import logged
from restow.kube.watching import follow
from restow.model.guard import NAME
from restow.model.nesting import decode_reply
from restow.model.resources import CRDS, SECRETS
from restow.model.values import Json, encode
from restow.report import guard as told

log = structlog.get_logger()

_ANSWER_SECONDS = 8  # the API server waits ten, and would then let the change through
_MOST_BYTES = 16 << 20  # a review holds the CRD twice, and the API server takes 3 MiB for one
_MOST_REQUESTS = 16
_PROBE_SECONDS = 30
# A stranger's broken request must not fill the log.
_SILENT = logging.Logger("strangers", logging.CRITICAL)


class GuardServer(Collector):
    def __init__(self, api: Api, *, enforces: bool) -> None:
        self.history = History()
        self._api = api
        self._enforces = enforces
        self._verdicts = Verdicts(functools.partial(judge, api, self.history))
        self._identity: Identity | None = None
        self._room = asyncio.Semaphore(_MOST_REQUESTS)
        self._listener = Listener(
            web.Server(self._handle, access_log=None, logger=_SILENT, auto_decompress=False)
        )
        self._counts: Counter[tuple[str, str, str]] = Counter()
        self._answers: bool | None = None
        self._tracing: set[asyncio.Task[None]] = set()

    def duties(self, port: socket.socket, namespace: str) -> list[Coroutine[None, None, None]]:
        """Returns the guard's tasks. Each runs until it is cancelled."""
        return [self._listener.accept(port), self._follow_secret(namespace), self._probe()]

    async def _follow_secret(self, namespace: str) -> None:
        outlasting = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(errors.KubeError),
            wait=tenacity.wait_exponential(max=30),
            before_sleep=logged(log.warning, "Cannot read the guard's Secret. Will try again."),
        )
        await outlasting(follow, self._api, SECRETS, NAME, namespace=namespace, seen=self._adopt)

    def _adopt(self, secret: Json | None) -> None:
        """A Secret that has been emptied changes nothing, as the API server still trusts what it held."""
        if (identity := identity_in(secret)) and identity != self._identity:
            self._identity, self._listener.tls = identity, identity.tls()
            log.info("Guarding.", enforces=self._enforces)

    async def _probe(self) -> None:
        while True:
            with contextlib.suppress(errors.KubeError):
                self._answers = await guard_answers(self._api)
            await asyncio.sleep(_PROBE_SECONDS if self._answers is not False else _PROBE_SECONDS / 6)

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        token = request.raw_path.partition("?")[0].rpartition("/")[2].encode(errors="replace")
        if not (self._identity and hmac.compare_digest(token, self._identity.token)):
            return web.Response(status=404)
        self._listener.know(request.get_extra_info("peername"))
        deadline = asyncio.get_running_loop().time() + _ANSWER_SECONDS
        try:
            async with asyncio.timeout(_ANSWER_SECONDS + 1):
                return await self._admit(request, deadline)
        except (TimeoutError, LookupError, TypeError, AttributeError, StopIteration, ValueError):
            return web.Response(status=400)

    async def _admit(self, request: web.BaseRequest, deadline: float) -> web.Response:
        async with self._room:
            asked = decode_reply(await request.clone(client_max_size=_MOST_BYTES).read())["request"]
        review = read_review(asked) if asked["resource"]["resource"] == CRDS.plural else None
        response = await self._answer(review, deadline) if review else _refusal(403, told.PROBED)
        head = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
        body = encode(head | {"response": response | {"uid": asked["uid"]}})
        return web.Response(body=body, content_type="application/json")

    async def _answer(self, review: Review, deadline: float) -> Json:
        enforces = self._enforces and not review.only_warns
        verdict = await self._verdicts.on(review, deadline - asyncio.get_running_loop().time())
        if verdict is None and enforces:
            self._count(review, "deferred")
            return _refusal(429, told.deferral(review), details={"retryAfterSeconds": 1})
        if verdict is None:
            return {"allowed": True, "warnings": [told.unjudged(review)]}
        refuses = enforces and bool(verdict.harms)
        self._trace(review, verdict, refuses)
        if refuses:
            return _refusal(403, told.refusal(review, verdict))
        return {"allowed": True, "warnings": told.warnings(review, verdict)}

    def _count(self, review: Review, result: str) -> None:
        if not review.dry_run:
            self._counts[review.present.name if result != "passed" else "", review.operation, result] += 1

    def _trace(self, review: Review, verdict: Verdict, refuses: bool) -> None:
        if verdict.harms:
            result = "refused" if refuses else "warned"
        else:
            result = "allowed" if verdict.allowed else "passed"
        self._count(review, result)
        if result != "passed" and not review.dry_run:
            message = told.trace(review, verdict, refused=refuses)
            log.warning(message, crd=review.present.name, operation=str(review.operation), result=result)
            task = asyncio.create_task(
                record_event(self._api, review.present.raw, f"Guard{result.title()}", message, warning=True)
            )
            self._tracing.add(task)
            task.add_done_callback(self._tracing.discard)

    def collect(self) -> Iterator[Metric]:
        reviews = CounterMetricFamily(
            "restow_guard_reviews", "Requests that the guard judged.", labels=["crd", "operation", "result"]
        )
        for labels, count in dict(self._counts).items():
            reviews.add_metric(labels, count)
        yield reviews
        if self._answers is not None:
            yield GaugeMetricFamily(
                "restow_guard_answers", "0 if the API server gets no answer.", self._answers
            )
        if self._identity:
            name = "restow_guard_certificate_expiry_timestamp_seconds"
            yield GaugeMetricFamily(name, "When the guard's certificate expires.", self._identity.expires)


def _refusal(code: int, message: str, **more: Json) -> Json:
    return {"allowed": False, "status": {"code": code, "message": message, **more}}
