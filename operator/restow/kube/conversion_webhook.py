"""Calls a conversion webhook directly, as the API server would."""

import asyncio
import base64
import contextlib
import ssl
import uuid
from collections.abc import AsyncIterator
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp

from restow.kube.errors import cause_of
from restow.kube.trust import client_tls
from restow.model.crd import Crd
from restow.model.facts import Fact, RestowError, quoted
from restow.model.nesting import decode_reply
from restow.model.values import Json, dig, encode

_TIMEOUT = aiohttp.ClientTimeout(total=30, sock_connect=5)  # the API server also waits 30 seconds


class WebhookUnreachable(RestowError):
    """restow got no answer from the webhook, though the API server may get one."""


class WebhookRefused(RestowError):
    """The webhook answered and did not convert. Its own words may quote an object's values."""

    @property
    def said(self) -> str:
        """The webhook's own words, if it gave any."""
        return str(self.fact.particulars.get("text", ""))


def webhook_url(config: Json) -> str:
    """Returns the address in a clientConfig. That of a Service resolves inside the cluster only."""
    if service := config.get("service"):
        host = f"{service['name']}.{service['namespace']}.svc"
        return f"https://{host}:{service.get('port', 443)}{service.get('path', '')}"
    return str(config["url"])


def webhook_tls(config: Json, server_name: str | None = None) -> ssl.SSLContext:
    try:
        return client_tls(base64.b64decode(config.get("caBundle", "")), server_name)
    except (ssl.SSLError, ValueError) as error:
        raise WebhookUnreachable(Fact("kube.bundle-empty", url=webhook_url(config))) from error


class WebhookClient:
    def __init__(
        self, session: aiohttp.ClientSession, crd: Crd, config: Json, server_name: str | None
    ) -> None:
        self.url = webhook_url(config)
        self._session = session
        self._config = config
        self._server_name = server_name
        understood = dig(crd.spec, "conversion", "webhook", "conversionReviewVersions") or ["v1"]
        self._review_version = "v1" if "v1" in understood else "v1beta1"
        self._tls: ssl.SSLContext | None = None

    async def review(self, objects: list[Json], api_version: str) -> tuple[str, Json]:
        """Sends a ConversionReview, and returns its UID and the reply as it came."""
        uid = str(uuid.uuid4())
        review = {
            "apiVersion": f"apiextensions.k8s.io/{self._review_version}",
            "kind": "ConversionReview",
            "request": {"uid": uid, "desiredAPIVersion": api_version, "objects": objects},
        }
        self._tls = self._tls or webhook_tls(self._config, self._server_name)
        try:
            async with self._session.post(
                self.url,
                data=encode(review),
                headers={"Content-Type": "application/json"},
                ssl=self._tls,
                timeout=_TIMEOUT,
                allow_redirects=False,
            ) as response:
                body = await response.read()
        except (aiohttp.ClientError, OSError) as error:
            raise WebhookUnreachable(
                Fact("kube.webhook-unreachable", url=self.url, cause=cause_of(error))
            ) from error
        status = Fact("kube.webhook-status", status=response.status)
        if response.status in (401, 403, 404, 502, 503, 504):
            raise WebhookUnreachable(Fact("kube.webhook-unreachable", url=self.url, cause=status))
        if response.status != 200:
            raise WebhookRefused(status)
        try:
            return uid, decode_reply(body)
        except ValueError as error:
            raise WebhookRefused(Fact("kube.webhook-no-json")) from error

    async def convert(self, obj: Json, api_version: str) -> Json:
        _, reply = await self.review([obj], api_version)
        converted = dig(reply, "response", "convertedObjects", 0)
        if dig(reply, "response", "result", "status") != "Success" or not isinstance(converted, dict):
            said = dig(reply, "response", "result", "message")
            raise WebhookRefused(quoted(str(said)) if said else Fact("kube.webhook-no-object"))
        # Of the metadata, the API server lets a webhook change only labels and annotations.
        editable = ("labels", "annotations")
        metadata = {key: value for key, value in obj["metadata"].items() if key not in editable}
        metadata |= {key: value for key in editable if (value := dig(converted, "metadata", key))}
        return converted | {"metadata": metadata}


@contextlib.asynccontextmanager
async def reach(
    crd: Crd, *, url: str | None = None, ca_file: Path | None = None, server_name: str | None = None
) -> AsyncIterator[WebhookClient]:
    """Opens a client of the CRD's webhook, or of the one at `url`, as through kubectl port-forward.

    `server_name` is the name in its certificate.
    """
    own = crd.webhook or {}
    config = {"url": url, "caBundle": own.get("caBundle") or ""} if url else dict(own)
    if ca_file:
        config["caBundle"] = base64.b64encode(await asyncio.to_thread(ca_file.read_bytes)).decode()
    elif own.get("service") and own.get("caBundle"):
        server_name = server_name or urlsplit(webhook_url(own)).hostname
    async with aiohttp.ClientSession() as session:
        yield WebhookClient(session, crd, config, server_name)


def webhook_of(crd: Crd) -> contextlib.AbstractAsyncContextManager[WebhookClient | None]:
    """Opens a client of the CRD's webhook. It is None under strategy None."""
    return contextlib.nullcontext() if crd.webhook is None else reach(crd)
