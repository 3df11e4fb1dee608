"""The webhook's HTTPS server: /convert, probes and metrics."""

import asyncio
import logging
import os
import resource
import signal
from dataclasses import dataclass

import prometheus_client as prometheus
import structlog
from aiohttp import web
from aiohttp.http import HttpProcessingError

from restow.authoring.webhook.catalog import Catalog
from restow.authoring.webhook.exchange import FIRST_BYTES, Exchange, Lanes, Oversized
from restow.authoring.webhook.review import Say
from restow.authoring.webhook.tls import Certificate
from restow.model.facts import BadInput, Fact
from restow.model.values import encode
from restow.rules.syntax import RULES_ANNOTATION

log = structlog.get_logger(__name__)
_DRAIN_SECONDS = 20
_KEEPALIVE_SECONDS = 120  # the API server drops an idle connection first
# Each connection has buffers, even while it waits. Past this many open files, new ones are closed at once.
_MOST_FILES = 768
_MOST_HEADERS = 32


@dataclass(frozen=True, kw_only=True)
class Listener:
    host: str
    port: int
    certificate: Certificate
    most_bytes: int
    say: Say


class _Metrics:
    def __init__(self) -> None:
        self.registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self.reviews = prometheus.Counter(
            "restow_webhook_reviews", "Reviews received.", ["result"], registry=registry
        )
        for result in ("success", "failure", "malformed", "oversized", "abandoned"):
            self.reviews.labels(result)
        self.objects = prometheus.Counter("restow_webhook_objects", "Objects converted.", registry=registry)
        self.damaged = prometheus.Counter(
            "restow_webhook_damaged_annotations", "Annotations that could not be read.", registry=registry
        )
        self.seconds = prometheus.Histogram(
            "restow_webhook_review_duration_seconds", "Time to answer a review.", registry=registry
        )
        self.rule_errors = prometheus.Gauge(
            "restow_webhook_rule_errors", "Rules that do not fit their CRD.", ["crd"], registry=registry
        )
        self.expiry = prometheus.Gauge(
            "restow_webhook_certificate_expiry_timestamp_seconds",
            "When the serving certificate expires.",
            registry=registry,
        )


class _Handlers:
    def __init__(self, catalog: Catalog, listener: Listener) -> None:
        self._catalog = catalog
        self._listener = listener
        self._lanes = Lanes()
        self._metrics = _Metrics()

    async def convert(self, request: web.Request) -> web.StreamResponse:
        exchange = Exchange(request, self._listener.most_bytes, self._lanes, self._listener.say)
        try:
            with self._metrics.seconds.time():
                response = await exchange.run(self._catalog.conversions)
        except Oversized:
            return self._refuse(
                413, "oversized", Fact("authoring.oversized", most=self._listener.most_bytes >> 20)
            )
        except BadInput as error:
            return self._refuse(400, "malformed", error.fact)
        except (TimeoutError, ConnectionError, HttpProcessingError, web.RequestPayloadError) as error:
            if exchange.stream is not None and request.transport:
                request.transport.abort()  # a reply has begun, and cannot be finished
            if exchange.stream is None and not isinstance(error, TimeoutError):
                return self._refuse(400, "malformed", Fact("authoring.cut-short"))
            return self._refuse(503, "abandoned", Fact("authoring.abandoned"))
        answer = exchange.answer
        self._metrics.reviews.labels("failure" if answer.failure else "success").inc()
        self._metrics.objects.inc(answer.converted)
        if answer.failure:
            log.error("conversion failed", error=answer.failure)
        if answer.damaged:
            self._metrics.damaged.inc(len(answer.damaged))
            name, key = answer.damaged[0]
            log.warning(
                "ignored a damaged annotation", object=name, annotation=key, count=len(answer.damaged)
            )
        return response

    def _refuse(self, code: int, result: str, fault: Fact) -> web.Response:
        """Answers with a Status, whose message the API server passes on to its client."""
        message = self._listener.say(fault)
        self._metrics.reviews.labels(result).inc()
        log.warning("refused a request", error=message)
        status = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": message}
        return web.Response(body=encode(status), status=code, content_type="application/json")

    async def healthy(self, _: web.Request) -> web.Response:
        """It listens only once it can convert, and needs no API server after that."""
        return web.Response(text="ok\n")

    async def metrics(self, _: web.Request) -> web.Response:
        self._metrics.expiry.set(self._listener.certificate.expires)
        for name, errors in self._catalog.errors.items():
            self._metrics.rule_errors.labels(name).set(len(errors))
        body = prometheus.generate_latest(self._metrics.registry)
        return web.Response(body=body, headers={"Content-Type": prometheus.CONTENT_TYPE_PLAIN_0_0_4})


def _is_not_a_clients_fault(record: logging.LogRecord) -> bool:
    """aiohttp answers broken HTTP with 400, and would log the request's own bytes."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


async def serve(catalog: Catalog, listener: Listener) -> None:
    """Serves until SIGTERM or SIGINT. Reviews under way are still answered."""
    handlers = _Handlers(catalog, listener)
    app = web.Application()
    app.router.add_post("/convert", handlers.convert)
    app.router.add_get("/healthz", handlers.healthy)
    app.router.add_get("/readyz", handlers.healthy)
    app.router.add_get("/metrics", handlers.metrics)
    logging.getLogger("aiohttp.server").addFilter(_is_not_a_clients_fault)
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 < hard < _MOST_FILES else _MOST_FILES, hard))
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
        await _listen(runner, listener)
        for name, errors in catalog.errors.items():
            for error in errors:
                log.error("rules do not fit", crd=name, error=listener.say(error.fact))
        crds = sorted(conversion.crd.name for conversion in catalog.conversions.values())
        log.info("serving", port=runner.addresses[0][1], crds=crds)
        if not crds:
            log.warning("waiting for a CRD with rules", annotation=RULES_ANNOTATION)
        await stopping.wait()
    finally:
        await runner.cleanup()


async def _listen(runner: web.AppRunner, listener: Listener) -> None:
    tls = listener.certificate.context
    try:
        await web.TCPSite(runner, listener.host or None, listener.port, ssl_context=tls).start()
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else str(error)
        raise BadInput(
            Fact("authoring.cannot-listen", host=listener.host, port=listener.port, cause=cause)
        ) from None
