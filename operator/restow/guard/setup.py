"""`restow guard-setup` makes or renews the guard's certificate, and has the API server trust it."""

import asyncio
import base64
from dataclasses import dataclass

from yarl import URL

from restow.guard.identity import Identity, identity_in, new_identity
from restow.kube import errors
from restow.kube.client import Api
from restow.kube.retries import retrying
from restow.kube.swapping import as_read
from restow.model.facts import Fact, Problem
from restow.model.guard import CONFIGURATIONS, NAME
from restow.model.reasons import Reason
from restow.model.resources import SECRETS
from restow.model.values import Json

_SPREAD_SECONDS = 3  # for every API server to learn of a new authority, before a replica shows it


@dataclass(frozen=True)
class Setup:
    host: str
    expires: float
    renewed: bool


async def set_up(api: Api, namespace: str, url: str | None, *, renew: bool) -> Setup:
    """Run again, it changes nothing. Killed, it leaves a guard that works as it did."""
    try:
        return await retrying(lambda: _set_up(api, namespace, url, renew), on=(errors.Conflict,))
    except (errors.NotFound, errors.NamespaceMissing):
        raise Problem(Reason.NOT_INSTALLED, Fact("guard.not-installed", namespace=namespace)) from None


async def _set_up(api: Api, namespace: str, url: str | None, renew: bool) -> Setup:
    secret = await api.get(SECRETS.path(namespace, NAME))
    configuration = await api.get(CONFIGURATIONS.path(name=NAME))
    present, address = identity_in(secret), configuration["webhooks"][0]["clientConfig"]
    # The install's Job runs again with each sync, and must not undo an earlier --url.
    url = url or address.get("url", "").removesuffix(f"/{present.token.decode()}" if present else "")
    host = (URL(url).raw_host or "") if url else "{name}.{namespace}.svc".format(**address["service"])

    async def trust(identity: Identity, bundle: bytes) -> None:
        client = _address(address, url, identity) | {"caBundle": base64.b64encode(bundle).decode()}
        webhooks = [webhook | {"clientConfig": client} for webhook in configuration["webhooks"]]
        await api.patch(CONFIGURATIONS.path(name=NAME), as_read(configuration, {"webhooks": webhooks}))

    if present and not renew and present.serves(host, api.now()):
        if not _trusts(configuration, present, url):
            await trust(present, present.certificate)
        return Setup(host, present.expires, renewed=False)
    identity = new_identity(host, api.now(), present.token if present else None)
    await trust(identity, identity.certificate + (present.certificate if present else b""))
    await asyncio.sleep(_SPREAD_SECONDS if present else 0)
    await api.patch(SECRETS.path(namespace, NAME), as_read(secret, {"data": identity.secret_data}))
    return Setup(host, identity.expires, renewed=True)


def _address(present: Json, url: str, identity: Identity) -> Json:
    path = f"/{identity.token.decode()}"
    return {"url": url.rstrip("/") + path} if url else {"service": present["service"] | {"path": path}}


def _trusts(configuration: Json, identity: Identity, url: str) -> bool:
    clients = [webhook["clientConfig"] for webhook in configuration["webhooks"]]
    return all(
        _address(client, url, identity).items() <= client.items()
        and identity.certificate in base64.b64decode(client.get("caBundle", ""))
        for client in clients
    )
