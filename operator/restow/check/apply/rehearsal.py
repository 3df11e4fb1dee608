"""A dry run of the apply. The server knows more reasons to refuse a CRD than restow does."""

import asyncio
import contextlib
import ssl
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, cast

from restow.check.installer_apply import Apply, manifest_of, plain_update
from restow.check.request import Request
from restow.kube import errors
from restow.kube.client import Api, connect
from restow.kube.conversion_webhook import WebhookRefused, WebhookUnreachable, webhook_of
from restow.kube.login import Target
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice
from restow.model.guard import JUDGED, judged
from restow.model.reasons import Reason
from restow.model.resources import CRDS
from restow.model.schema.tree import CEL, LIST_TYPE
from restow.model.values import Json, dig, encode

_FOR_THE_SERVER = (CEL, LIST_TYPE, "default", "pattern")  # whether these are well formed, only it can tell
_WEBHOOK_STAYS = "should not be set when strategy is not set to Webhook"


@dataclass
class Rehearsed:
    notices: list[Notice] = field(default_factory=list)
    result: Crd | None = None  # as the server would store it


async def rehearse(api: Api, apply: Apply, present: Crd | None) -> Rehearsed:
    """Tries an update of `present`, or else a create. It raises MissingPermission."""
    rehearsed = Rehearsed()
    try:
        if present is None:
            reply = await api.create(CRDS.path(), cast(Json, apply.body), dry_run=True)
        else:
            reply = await _update(api, present, apply, rehearsed)
        (reply["metadata"].get("annotations") or {}).pop(JUDGED, None)
        rehearsed.result = Crd(reply)
    except (errors.Refused, errors.WebhookDown) as error:
        rehearsed.notices += _refusals(error, apply.manager)
    return rehearsed


async def _update(api: Api, present: Crd, apply: Apply, rehearsed: Rehearsed) -> Json:
    path = CRDS.path(name=present.name)
    if not (apply.manager and isinstance(apply.body, dict)):
        return await api.patch(path, apply.body, dry_run=True)
    body = judged(apply.body, present)  # or the guard would judge it too
    try:
        return await api.apply(path, body, manager=apply.manager, force=apply.force, dry_run=True)
    except errors.Conflict as error:
        fact = Fact("check_apply.conflicts", manager=apply.manager, causes=_causes(error))
        rehearsed.notices.append(Notice(Reason.APPLY_CONFLICTS, fact))
        return await api.apply(path, body, manager=apply.manager, force=True, dry_run=True)


@contextlib.asynccontextmanager
async def sandbox_for(request: Request, server_version: str = "") -> AsyncIterator[Api | None]:
    """Connects to a local API server like the cluster's, if the user has asked for one."""
    if request.sandbox is None:
        yield None
        return
    plane = await asyncio.to_thread(request.sandbox.like, server_version)
    async with connect(Target(kubeconfig=str(plane.kubeconfig))) as api:
        yield api


async def rehearse_in_sandbox(sandbox: Api, release: Crd, present: Crd | None) -> Rehearsed:
    """An update may keep what a create would be refused for, so the present CRD is installed first."""
    if present is not None:
        # With no webhook and no served version, the sandbox has nothing to call.
        versions = [version | {"served": False} for version in present.spec["versions"]]
        manifest = manifest_of(present) | {"spec": present.spec | {"conversion": None, "versions": versions}}
        with contextlib.suppress(errors.Refused, errors.Conflict):
            installed = Crd(await sandbox.create(CRDS.path(), manifest))
            return await rehearse(sandbox, plain_update(installed, release), installed)
    spec: Json = release.spec | {"conversion": None, "preserveUnknownFields": False}
    unused = f"sandbox-{release.plural}"[:63].rstrip("-")  # another cluster's check may have installed it
    metadata = manifest_of(release)["metadata"] | {"name": f"{unused}.{release.group}"}
    renamed = {"metadata": metadata, "spec": spec | {"names": spec["names"] | {"plural": unused}}}
    return await rehearse(sandbox, Apply(manifest_of(release) | renamed), None)


async def try_bundle(release: Crd, others: Iterable[Json]) -> list[Notice]:
    """Tries a release's caBundle against the webhook in use. `others` are the rest of the release."""
    async with webhook_of(release) as webhook:
        assert webhook
        try:
            with contextlib.suppress(WebhookRefused):  # any answer shows that the handshake went well
                await webhook.review([], release.api_version(release.storage))
        except WebhookUnreachable as error:
            # A chart that makes its own certificates brings the webhook's next one along.
            renewed = any(dig(obj, key, "tls.crt") for obj in others for key in ("data", "stringData"))
            if isinstance(error.__cause__, ssl.SSLCertVerificationError) and not renewed:
                fact = Fact("check_apply.wrong-bundle", url=webhook.url)
                return [Notice(Reason.WEBHOOK_CERTIFICATE_INVALID, fact)]
            fact = Fact("check_apply.bundle-not-tried", url=webhook.url, renewed=renewed)
            return [Notice(Reason.WEBHOOK_NOT_TRUSTED, fact)]
    return []


def unproven_apply(release: Crd, present: Crd | None, error: errors.MissingPermission) -> Iterator[Notice]:
    known = set(_server_matters(present.spec["versions"])) if present else set()
    if not known.issuperset(_server_matters(release.spec["versions"])):
        yield Notice(Reason.APPLY_UNPROVEN, Fact("check_apply.unproven", error=error))


def _server_matters(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], bytes]]:
    if isinstance(value, list):
        for item in value:
            yield from _server_matters(item, path)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key in _FOR_THE_SERVER and path[-1:] != ("properties",):
                yield (*path, key), encode(item, sort_keys=True)
            else:
                yield from _server_matters(item, (*path, key))


def _refusals(error: errors.ApiError, manager: str) -> Iterator[Notice]:
    """A part of the webhook that stays is told apart, as `upgrade` can clear that by itself."""
    causes = _causes(error)
    stays = any(_WEBHOOK_STAYS in cause for cause in causes)
    if others := tuple(cause for cause in causes if not (stays and cause.startswith("spec.conversion"))):
        yield Notice(Reason.RELEASE_REFUSED, Fact("check_apply.refused", manager=manager, causes=others))
    if stays:
        yield Notice(Reason.RELEASE_REFUSED, Fact("check_apply.webhook-part-stays"))


def _causes(error: errors.ApiError) -> tuple[str, ...]:
    causes = dig(error.status, "details", "causes") or [
        {"message": dig(error.status, "message") or error.code}
    ]
    return tuple(f"{item.get('field', '')}: {item.get('message')}".lstrip(": ") for item in causes)
