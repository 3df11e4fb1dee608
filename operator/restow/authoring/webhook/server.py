"""Serves a conversion webhook over HTTPS, with probes and metrics.

The `catalog` has a conversion for each kind, and `tls` the certificate. For each request, an `exchange`
reads the body within the limits, and sends the parts that `review` makes of it.
"""

import asyncio
import logging
import os
import resource
import signal
from dataclasses import dataclass, field

import prometheus_client as prometheus
import structlog
from aiohttp import web
from aiohttp.http import HttpProcessingError

from restow.authoring.webhook.catalog import Catalog
from restow.authoring.webhook.exchange import FIRST_BYTES, Exchange, Lanes, Oversized
from restow.authoring.webhook.review import Say
from restow.authoring.webhook.tls import Certificate
from restow.kube.client import Api
from restow.kube.tasks import task_group
from restow.model.facts import BadInput, Fact
from restow.model.values import encode
from restow.rules.syntax import RULES_ANNOTATION

log = structlog.get_logger(__name__)
_DRAIN_SECONDS = 20
_KEEPALIVE_SECONDS = 120  # the API server drops an idle connection first
# Each connection has buffers, even while it waits. Past this many open files, new ones are closed at once.
_MOST_FILES = 768
_MOST_HEADERS = 32

_RESULTS = ("success", "failure", "malformed", "oversized", "abandoned")
_REVIEWS = prometheus.Counter("restow_webhook_reviews", "Reviews received.", ["result"])
_OBJECTS = prometheus.Counter("restow_webhook_objects", "Objects converted.")
_DAMAGED = prometheus.Counter("restow_webhook_damaged_annotations", "Annotations that could not be read.")
_SECONDS = prometheus.Histogram("restow_webhook_review_duration_seconds", "Time to answer a review.")
_RULE_ERRORS = prometheus.Gauge("restow_webhook_rule_errors", "Rules that do not fit their CRD.", ["crd"])
_EXPIRY = prometheus.Gauge("restow_webhook_certificate_expiry_timestamp_seconds", "When it expires.")


@dataclass(frozen=True)
class Server:
    catalog: Catalog
    certificate: Certificate
    host: str
    port: int
    most_bytes: int  # in one review
    say: Say
    lanes: Lanes = field(default_factory=Lanes)

    async def serve_beside(self, api: Api) -> None:
        """Serves the kinds that the cluster has, and follows their CRDs."""
        crds, revision = await self.catalog.wanted(api)
        self.catalog.start(crds)
        async with task_group() as tasks:
            following = tasks.create_task(self.catalog.follow(api, revision))
            await self.serve()
            following.cancel()

    async def serve(self) -> None:
        """Serves until SIGTERM or SIGINT. Reviews under way are still answered."""
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 < hard < _MOST_FILES else _MOST_FILES, hard))
        logging.getLogger("aiohttp.server").addFilter(_is_not_a_clients_fault)
        for result in _RESULTS:
            _REVIEWS.labels(result)
        app = web.Application()
        app.router.add_post("/convert", self._convert)
        app.router.add_get("/{probe:healthz|readyz}", _healthy)
        app.router.add_get("/metrics", self._metrics)
        runner = web.AppRunner(
            app,
            access_log=None,
            shutdown_timeout=_DRAIN_SECONDS,
            keepalive_timeout=_KEEPALIVE_SECONDS,
            auto_decompress=False,
            read_bufsize=FIRST_BYTES // 2,
            max_headers=_MOST_HEADERS,
        )
        await runner.setup()
        stopping = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        try:
            await self._listen(runner)
            await stopping.wait()
        finally:
            await runner.cleanup()

    async def _listen(self, runner: web.AppRunner) -> None:
        try:
            await web.TCPSite(
                runner, self.host or None, self.port, ssl_context=self.certificate.context
            ).start()
        except (OSError, UnicodeError) as error:
            number = getattr(error, "errno", None) or 0
            cause = os.strerror(number) if number > 0 else str(error)
            raise BadInput(
                Fact("authoring.cannot-listen", host=self.host, port=self.port, cause=cause)
            ) from None
        for name in self.catalog.errors:
            self.catalog.log_errors(name)
        crds = sorted(conversion.crd.name for conversion in self.catalog.conversions.values())
        log.info("serving", port=runner.addresses[0][1], crds=crds)
        if not crds:
            log.warning("waiting for a CRD with rules", annotation=RULES_ANNOTATION)

    async def _convert(self, request: web.Request) -> web.StreamResponse:
        exchange = Exchange(request, self.most_bytes, self.lanes, self.say)
        try:
            with _SECONDS.time():
                response = await exchange.run(self.catalog.conversions)
        except Oversized:
            return self._refuse(413, "oversized", Fact("authoring.oversized", most=self.most_bytes >> 20))
        except BadInput as error:
            return self._refuse(400, "malformed", error.fact)
        except (TimeoutError, ConnectionError, HttpProcessingError, web.RequestPayloadError) as error:
            if exchange.stream is not None and request.transport:
                request.transport.abort()  # a reply has begun, and cannot be finished
            if exchange.stream is None and not isinstance(error, TimeoutError):
                return self._refuse(400, "malformed", Fact("authoring.cut-short"))
            return self._refuse(503, "abandoned", Fact("authoring.abandoned"))
        answer = exchange.answer
        _REVIEWS.labels("failure" if answer.failure else "success").inc()
        _OBJECTS.inc(answer.converted)
        _DAMAGED.inc(len(answer.damaged))
        if answer.failure:
            log.error("conversion failed", error=answer.failure)
        if answer.damaged:
            name, key = answer.damaged[0]
            log.warning(
                "ignored a damaged annotation", object=name, annotation=key, count=len(answer.damaged)
            )
        return response

    def _refuse(self, code: int, result: str, fault: Fact) -> web.Response:
        """Answers with a Status, whose message the API server passes on to its client."""
        _REVIEWS.labels(result).inc()
        log.warning("refused a request", error=fault)
        status = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code}
        body = encode(status | {"message": self.say(fault)})
        return web.Response(body=body, status=code, content_type="application/json")

    async def _metrics(self, _: web.Request) -> web.Response:
        _EXPIRY.set(self.certificate.expires)
        for name, errors in self.catalog.errors.items():
            _RULE_ERRORS.labels(name).set(len(errors))
        headers = {"Content-Type": prometheus.CONTENT_TYPE_PLAIN_0_0_4}
        return web.Response(body=prometheus.generate_latest(), headers=headers)


async def _healthy(_: web.Request) -> web.Response:
    """The webhook listens only once it can convert, and needs no API server after that."""
    return web.Response(text="ok\n")


def _is_not_a_clients_fault(record: logging.LogRecord) -> bool:
    """aiohttp answers broken HTTP with 400, and would log the request's own bytes."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
