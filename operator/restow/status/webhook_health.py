"""Whether a CRD's conversion webhook works, from each side that can be seen.

The API server's word counts most, but it calls the webhook only for a read through another version than
the object's, and that is allowed only while the version is still stored.
"""

import asyncio
import contextlib
import ssl
import time
from collections.abc import Awaitable, Callable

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
from restow.kube.paging import objects
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice, Remedy, restow
from restow.model.going_back import going_back
from restow.model.installers import managed_by
from restow.model.reasons import Reason
from restow.model.resources import Resource
from restow.model.values import Json, dig
from restow.status.certificates import INVALID, bundle_expiry, expiry, expiry_notice
from restow.status.crd_status import CrdStatus, Unreadable, WebhookHealth, readable_versions
from restow.status.locating import PATIENCE_SECONDS, Replies, locate, read_through_each

_SLOW_SECONDS = 1
_OUTAGES = (Reason.WEBHOOK_UNAVAILABLE, INVALID)
_ENDPOINTS = Resource("discovery.k8s.io", "v1", "endpointslices")
_SERVICES = Resource("", "v1", "services")


def way_out(crd: Crd, reason: str, unreadable: Unreadable | None) -> tuple[Fact, tuple[Remedy, ...]] | None:
    """Says what to do about a conversion webhook that cannot be mended."""
    if crd.deleting:
        return (Fact("status.webhook-holds-deletion"), (restow("repair", crd.name),)) if unreadable else None
    homes = list(unreadable.counts) if unreadable else []
    old = homes[0] if len(homes) == 1 and homes[0] in crd.stale else None
    caveat, back = going_back(crd, old) if old else (None, ())
    if reason == Reason.CONVERSION_FAILED:
        if not old:
            return Fact("status.find-causes"), (restow("check", crd.name),)
        return Fact("status.go-back-to-edit", storage=crd.storage, old=old, caveat=caveat), back
    if reason != Reason.WEBHOOK_UNAVAILABLE:
        return None
    if old:
        return Fact("status.go-back", old=old, caveat=caveat), back
    others = [version for version in crd.served if version != crd.storage]
    if others and not crd.stale and not managed_by(crd):
        # The garbage collector keeps trying such a version, and no client can be using it.
        retire = tuple(restow("retire", crd.name, version, "--skip-check", "Traffic") for version in others)
        return Fact("status.unserve-others"), retire
    return None


class WebhookExam:
    """Writes what it finds into `status`."""

    def __init__(self, api: Api, status: CrdStatus, config: Json) -> None:
        self.has_run = False
        self._api = api
        self._status = status
        self._crd = status.crd
        self._config = config
        self._health = status.webhook = WebhookHealth(address=webhook_url(config))

    async def run(self, listing: Replies | None) -> None:
        """`listing` holds the tries at the CRD's first object, if there was a right to list."""
        self.has_run = True
        self._look_at_bundle()
        pages = listing.answered.values() if listing else ()
        sample = next((item["metadata"] for page in pages for item in page["items"] or ()), None)
        if listing and not listing.answered:
            self._failed(listing)
        elif sample:
            with contextlib.suppress(errors.NotFound, errors.MissingPermission):
                await self._ask_api_server(sample)
        reads_fail = self._health.state in ("down", "failing")
        if service := self._config.get("service"):
            await self._look_at_service(service)
        if not service or self._api.login.own_namespace:  # a Service's name resolves inside the cluster only
            await self._call(sample)
        if reads_fail:
            self._status.unreadable = await locate(self._api, self._crd)
        self._offer_way_out()
        if (self._health.seconds or 0) > _SLOW_SECONDS and self._health.state == "up":
            self._health.state = "slow"
            slow = Fact("status.slow", seconds=self._health.seconds)
            self._status.warnings.append(self._notice(Reason.WEBHOOK_SLOW, slow))

    async def list_failed(self, token: str) -> None:
        """The webhook converted the first object, and not one that comes after this continue token."""
        self._does_not_convert()
        self._status.unreadable = await locate(self._api, self._crd, token)
        self._offer_way_out()

    def excuse_if_unused(self) -> None:
        """No object's managedFields name another version. If no read does either, nothing is converted."""
        status = self._status
        if self._crd.served == [self._crd.storage] and not self._crd.stale:
            for problem in [item for item in status.problems if item.reason in _OUTAGES]:
                status.problems.remove(problem)
                unused = Fact("status.webhook-unused", storage=self._crd.storage)
                status.warnings.append(_continued(problem, unused))

    def _offer_way_out(self) -> None:
        problems = self._status.problems
        for index, problem in enumerate(problems):
            if problem.reason in (*_OUTAGES, Reason.CONVERSION_FAILED) and not problem.remedies:
                way = way_out(self._crd, problem.reason, self._status.unreadable)
                problems[index] = _continued(problem, *way) if way else problem

    def _notice(self, reason: str, state: Fact) -> Notice:
        return Notice(reason, Fact("status.webhook", address=self._health.address, state=state))

    def _does_not_convert(self) -> None:
        self._health.state = "failing"
        self._status.problems.append(self._notice(Reason.CONVERSION_FAILED, Fact("status.failing")))

    def _down(self, state: Fact, reason: str = Reason.WEBHOOK_UNAVAILABLE) -> None:
        """One outage is one problem, as whoever saw it first tells it."""
        if self._health.state == "unknown":
            self._health.state = "down"
            self._status.problems.append(self._notice(reason, state))

    def _expires(self, what: Fact, expires: float) -> None:
        self._health.expires = min(expires, self._health.expires or expires)
        if notice := expiry_notice(what, expires, self._api.now()):
            (self._status.problems if notice.reason == INVALID else self._status.warnings).append(notice)

    def _look_at_bundle(self) -> None:
        bundle = self._config.get("caBundle")
        if bundle and (expires := bundle_expiry(bundle)):
            self._expires(Fact("status.authority"), expires)
        elif bundle or "service" in self._config:  # no public authority signs a Service's name
            self._status.problems.append(Notice(INVALID, Fact("status.empty-bundle")))

    async def _ask_api_server(self, metadata: Json) -> None:
        versions = readable_versions(self._crd)

        async def read() -> bool:
            replies = await read_through_each(self._api, self._crd, metadata)
            if len(replies.answered) < len(versions):
                self._failed(replies)
            return len(replies.answered) == len(versions) > 1

        if self._crd.stale:
            await self._time(read)

    def _failed(self, replies: Replies) -> None:
        failures = replies.failed.values()
        if down := next((error for error in failures if isinstance(error, errors.WebhookDown)), None):
            if "x509:" in down.message or "root certificates" in down.message:
                self._down(Fact("status.untrusted", cause=down.fact), INVALID)
            else:
                self._down(Fact("status.down", cause=down.fact))
        elif any(isinstance(error, errors.ConversionFailed) for error in failures):
            self._does_not_convert()
        elif failures:
            raise next(iter(failures))
        else:
            self._down(Fact("status.silent", seconds=PATIENCE_SECONDS))

    async def _time(self, attempt: Callable[[], Awaitable[bool]]) -> None:
        """`attempt` says whether the webhook answered. A first call may also pay for a connection."""
        for _ in range(2):
            began = time.monotonic()
            if not await attempt():
                return
            self._health.state, self._health.seconds = "up", time.monotonic() - began
            if self._health.seconds <= _SLOW_SECONDS:
                return

    async def _look_at_service(self, service: Json) -> None:
        namespace, name = service["namespace"], service["name"]
        selectors = {"labelSelector": f"kubernetes.io/service-name={name}"}
        try:
            if dig(await self._api.get(_SERVICES.path(namespace, name)), "spec", "type") == "ExternalName":
                return
            slices = [
                item
                async for item in objects(self._api, _ENDPOINTS, namespace=namespace, selectors=selectors)
            ]
        except errors.MissingPermission:
            return
        except errors.NotFound:
            self._down(Fact("status.no-service"))
            return
        endpoints = (endpoint for item in slices for endpoint in item.get("endpoints") or ())
        if all(dig(endpoint, "conditions", "ready") is False for endpoint in endpoints):
            self._down(Fact("status.no-endpoint"))

    async def _call(self, metadata: Json | None) -> None:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                self._expires(Fact("status.certificate"), await self._certificate_expiry())
            if self._health.state == "unknown":
                await self._convert(metadata)
        except ssl.SSLCertVerificationError as error:
            self._down(Fact("status.bad-certificate", cause=error.verify_message), INVALID)
        except TimeoutError:
            self._down(Fact("status.silent", seconds=PATIENCE_SECONDS))
        except (OSError, WebhookUnreachable) as error:
            if not any(problem.reason == INVALID for problem in self._status.problems):
                cause = error.fact if isinstance(error, WebhookUnreachable) else errors.cause_of(error)
                self._down(Fact("status.unreachable", cause=cause))

    async def _certificate_expiry(self) -> float:
        url = URL(self._health.address)
        _, connection = await asyncio.open_connection(url.host, url.port, ssl=webhook_tls(self._config))
        try:
            return expiry(connection.get_extra_info("ssl_object").getpeercert(binary_form=True))
        finally:
            connection.close()

    async def _convert(self, metadata: Json | None) -> None:
        """Asks the webhook directly, which the API server does not count as a use of the version."""
        crd, sample = self._crd, []
        other = next((version for version in crd.versions if version != crd.storage), crd.storage)
        if metadata and other != crd.storage and crd.storage in crd.served:
            path = crd.resource(crd.storage).path(metadata.get("namespace"), metadata["name"])
            with contextlib.suppress(errors.ApiError):
                sample = [await self._api.get(path, patience=0)]

        async def review() -> bool:
            with contextlib.suppress(WebhookRefused):  # a refusal is an answer
                async with asyncio.timeout(PATIENCE_SECONDS), webhook_of(crd) as webhook:
                    if webhook:
                        await webhook.review(sample, crd.api_version(other))
            return True

        await self._time(review)


def _continued(notice: Notice, more: Fact, remedies: tuple[Remedy, ...] = ()) -> Notice:
    return Notice(notice.reason, Fact("status.continued", first=notice.fact, more=more), remedies=remedies)
