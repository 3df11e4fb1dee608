"""Finds out whether a CRD's conversion webhook works, from each side that can be seen.

The API server's word counts most, but it calls the webhook only for a read through another version than
the object's, and that is allowed only while the version is still stored.
"""

import asyncio
import base64
import contextlib
import ssl
import time
from collections.abc import Awaitable, Callable

from cryptography import x509
from yarl import URL

from restow.kube import errors
from restow.kube.client import Api
from restow.kube.conversion_webhook import (
    WebhookRefused,
    WebhookUnreachable,
    webhook_of,
    webhook_tls,
    webhook_url,
)
from restow.kube.paging import count_in, objects
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice, Remedy, restow
from restow.model.going_back import going_back
from restow.model.installers import managed_by
from restow.model.reasons import Reason
from restow.model.resources import SERVICES, Resource
from restow.model.values import Json, dig
from restow.status.crd_status import CrdStatus, Unreadable, WebhookHealth, readable_versions
from restow.status.locating import PATIENCE_SECONDS, Replies, list_page, locate, read_through_each

_INVALID = Reason.WEBHOOK_CERTIFICATE_INVALID
_SLOW_SECONDS = 1
_OVERDUE_SECONDS = 28 * 86400  # cert-manager renews thirty days ahead by default
_ENDPOINTS = Resource("discovery.k8s.io", "v1", "endpointslices")


class WebhookExam:
    """Call `run`, read the CRD's objects, and call `conclude`. What it finds goes into `status`."""

    def __init__(self, api: Api, status: CrdStatus, config: Json) -> None:
        # The API server converts an object to each version that its managedFields name.
        self.converts_owners = len(status.crd.versions) > 1
        self._api = api
        self._status = status
        self._crd = status.crd
        self._config = config
        self._health = status.webhook = WebhookHealth(address=webhook_url(config))
        self._faults: list[Notice] = []

    async def run(self) -> None:
        self._look_at_bundle()
        if self._crd.stale and readable_versions(self._crd):
            # The reading of the objects meets these again, and reports them.
            with contextlib.suppress(errors.Stranded, errors.MissingPermission, errors.NotFound):
                await self._ask_api_server()
        reads_fail = self._health.state in ("down", "failing")
        if service := self._config.get("service"):
            await self._look_at_service(service["namespace"], service["name"])
        if not service or self._api.login.own_namespace:  # a Service's name resolves inside the cluster only
            await self._call()
        if reads_fail:
            self._status.unreadable = await locate(self._api, self._crd)

    async def list_failed(self, token: str) -> None:
        """Searches from this continue token on for the objects that the webhook does not convert."""
        self._fault("failing", Reason.CONVERSION_FAILED, Fact("status.failing"))
        self._status.unreadable = await locate(self._api, self._crd, token)

    def conclude(self) -> None:
        """Reports each fault with its way out, or as a warning if nothing needs the webhook."""
        crd, status = self._crd, self._status
        unused = crd.served == [crd.storage] and not crd.stale and not self.converts_owners
        for fault in self._faults:
            harmless = unused and fault.reason != Reason.CONVERSION_FAILED
            more, remedies = _way_out(crd, fault.reason, status.unreadable)
            if harmless:
                more = Fact("status.webhook-unused", storage=crd.storage)
            fact = Fact("status.continued", first=fault.fact, more=more) if more else fault.fact
            status.add(Notice(fault.reason, fact, remedies=remedies), grave=not harmless)
        if self._health.state == "slow":
            fact = Fact("status.slow", address=self._health.address, seconds=self._health.seconds)
            status.warnings.append(Notice(Reason.WEBHOOK_SLOW, fact))

    def _fault(self, state: str, reason: Reason, how: Fact) -> None:
        self._health.state = state
        self._faults.append(Notice(reason, Fact("status.webhook", address=self._health.address, how=how)))

    def _down(self, how: Fact, reason: Reason = Reason.WEBHOOK_UNAVAILABLE) -> None:
        """Notes an outage, unless an earlier and better witness has spoken."""
        if self._health.state == "unknown":
            self._fault("down", reason, how)

    def _expires(self, what: Fact, expires: float) -> None:
        self._health.expires = min(expires, self._health.expires or expires)
        if notice := expiry_notice(what, expires, self._api.now()):
            (self._faults if notice.reason == _INVALID else self._status.warnings).append(notice)

    def _look_at_bundle(self) -> None:
        bundle = self._config.get("caBundle")
        if bundle and (expires := bundle_expiry(bundle)):
            self._expires(Fact("status.authority"), expires)
        elif bundle or "service" in self._config:  # no public authority signs a Service's name
            self._faults.append(Notice(_INVALID, Fact("status.empty-bundle")))

    async def _ask_api_server(self) -> None:
        """Reads the first object through each stored version."""
        listing = await list_page(self._api, self._crd, {"limit": 1})
        if not listing.answered:
            self._reads_failed(listing)
            return
        page, versions = next(iter(listing.answered.values())), readable_versions(self._crd)
        self._status.objects = count_in(page)

        async def read() -> bool:
            replies = await read_through_each(self._api, self._crd, page["items"][0]["metadata"])
            if len(replies.answered) < len(versions):
                self._reads_failed(replies)
            return len(replies.answered) == len(versions) > 1

        if page["items"]:
            await self._time(read)

    def _reads_failed(self, replies: Replies) -> None:
        if down := next((error for error in replies.failed if isinstance(error, errors.WebhookDown)), None):
            if "x509:" in down.message or "root certificates" in down.message:
                self._down(Fact("status.untrusted", cause=down), _INVALID)
            else:
                self._down(Fact("status.down", cause=down))
        elif any(isinstance(error, errors.ConversionFailed) for error in replies.failed):
            self._fault("failing", Reason.CONVERSION_FAILED, Fact("status.failing"))
        elif replies.failed:
            raise replies.failed[0]
        else:
            self._down(Fact("status.silent", seconds=PATIENCE_SECONDS))

    async def _time(self, attempt: Callable[[], Awaitable[bool]]) -> None:
        """Times an attempt that says whether the webhook answered. A slow one may have had to connect."""
        for _ in range(2):
            began = time.monotonic()
            if not await attempt():
                return
            self._health.seconds = seconds = time.monotonic() - began
            self._health.state = "slow" if seconds > _SLOW_SECONDS else "up"
            if self._health.state == "up":
                return

    async def _look_at_service(self, namespace: str, name: str) -> None:
        selectors = {"labelSelector": f"kubernetes.io/service-name={name}"}
        try:
            if dig(await self._api.get(SERVICES.path(namespace, name)), "spec", "type") == "ExternalName":
                return
            async for item in objects(self._api, _ENDPOINTS, namespace=namespace, selectors=selectors):
                if any(dig(pod, "conditions", "ready") is not False for pod in item.get("endpoints") or ()):
                    return
            self._down(Fact("status.no-endpoint"))
        except errors.NotFound:
            self._down(Fact("status.no-service"))
        except errors.MissingPermission:
            pass

    async def _call(self) -> None:
        """Calls the webhook directly, which the API server does not count as a use of any version."""
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                self._expires(Fact("status.certificate"), await _certificate_expiry(self._config))
            if self._health.state == "unknown":
                await self._convert_one()
        except ssl.SSLCertVerificationError as error:
            self._down(Fact("status.bad-certificate", cause=error.verify_message), _INVALID)
        except TimeoutError:
            self._down(Fact("status.silent", seconds=PATIENCE_SECONDS))
        except (OSError, WebhookUnreachable) as error:
            if not any(fault.reason == _INVALID for fault in self._faults):
                cause = error.fact if isinstance(error, WebhookUnreachable) else errors.cause_of(error)
                self._down(Fact("status.unreachable", cause=cause))

    async def _convert_one(self) -> None:
        crd, sample = self._crd, list[Json]()
        other = next((version for version in crd.versions if version != crd.storage), crd.storage)
        if other != crd.storage and crd.storage in crd.served:
            with contextlib.suppress(errors.ApiError):
                page = await self._api.get(crd.resource(crd.storage).path(), {"limit": 1}, patience=0)
                sample = page["items"] or []

        async def review() -> bool:
            with contextlib.suppress(WebhookRefused):  # a refusal is an answer
                async with asyncio.timeout(PATIENCE_SECONDS), webhook_of(crd) as webhook:
                    assert webhook
                    await webhook.review(sample, crd.api_version(other))
            return True

        await self._time(review)


def _way_out(crd: Crd, reason: str, unreadable: Unreadable | None) -> tuple[Fact | None, tuple[Remedy, ...]]:
    """Says what to do about a conversion webhook that cannot be mended."""
    if crd.deleting and unreadable:
        return Fact("status.webhook-holds-deletion"), (restow("repair", crd.name),)
    if crd.deleting or reason == _INVALID:
        return None, ()
    homes = list(unreadable.counts) if unreadable else []
    if len(homes) == 1 and (old := homes[0]) and old in crd.stale:
        caveat, back = going_back(crd, old)
        kind = "status.go-back-to-edit" if reason == Reason.CONVERSION_FAILED else "status.go-back"
        return Fact(kind, storage=crd.storage, old=old, caveat=caveat), back
    if reason == Reason.CONVERSION_FAILED:
        return Fact("status.find-causes"), (restow("check", crd.name),)
    others = [version for version in crd.served if version != crd.storage]
    if others and not crd.stale and not managed_by(crd):
        # The garbage collector keeps trying such a version, and no client can be using it.
        retire = tuple(restow("retire", crd.name, version, "--skip-check", "Traffic") for version in others)
        return Fact("status.unserve-others"), retire
    return None, ()


async def _certificate_expiry(config: Json) -> float:
    url = URL(webhook_url(config))
    _, connection = await asyncio.open_connection(url.host, url.port, ssl=webhook_tls(config))
    with contextlib.closing(connection):
        certificate = connection.get_extra_info("ssl_object").getpeercert(binary_form=True)
    return x509.load_der_x509_certificate(certificate).not_valid_after_utc.timestamp()


def bundle_expiry(ca_bundle: str) -> float | None:
    """Returns when the last authority in a bundle expires. It holds old and new ones while they rotate."""
    try:
        authorities = x509.load_pem_x509_certificates(base64.b64decode(ca_bundle))
    except ValueError:
        return None
    return max(authority.not_valid_after_utc.timestamp() for authority in authorities)


def expiry_notice(what: Fact, expires: float, now: float) -> Notice | None:
    if expires <= now:
        return Notice(_INVALID, Fact("status.expired", what=what, expires=expires))
    if expires - now < _OVERDUE_SECONDS:
        fact = Fact("status.expiring", what=what, expires=expires)
        return Notice(Reason.WEBHOOK_CERTIFICATE_EXPIRING, fact)
    return None
