"""Opens an HTTP session that is logged in. Kopf and restow's own client each get one."""

import aiohttp
from aiohttp_socks import ProxyConnectionError, ProxyConnector, ProxyError, ProxyTimeoutError

from restow import __version__
from restow.kube.login import Login


def open_session(login: Login) -> aiohttp.ClientSession:
    async def authenticate(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if login.expired:
            await login.refresh(login.headers)
        used = _sign(request, login)
        response = await send(request)
        if response.status != 401:
            return response
        response.close()
        await login.refresh(used)
        for name, _ in used:
            request.headers.popall(name, None)
        _sign(request, login)
        return await send(request)

    proxy = login.proxy
    connector: aiohttp.BaseConnector
    if proxy and proxy.startswith("socks5"):
        connector, proxy = ProxyConnector.from_url(proxy, rdns=True, ssl=login.tls, limit=0), None
    else:
        connector = aiohttp.TCPConnector(ssl=login.tls, limit=0)
    return aiohttp.ClientSession(
        connector=connector,
        proxy=proxy,
        middlewares=(authenticate, _discreet_errors),
        cookie_jar=aiohttp.DummyCookieJar(),
        # Compressing a page costs the API server more than sending it.
        headers={"User-Agent": f"restow/{__version__}", "Accept-Encoding": "identity"},
    )


def _sign(request: aiohttp.ClientRequest, login: Login) -> list[tuple[str, str]]:
    # Connections are pooled by TLS context, so none that showed an earlier certificate is used again.
    request._ssl = login.tls
    request.headers.extend(login.headers)
    return login.headers


async def _discreet_errors(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Replaces errors that carry the request's headers or the proxy's password, as Kopf logs their repr."""
    try:
        return await send(request)
    except aiohttp.ClientHttpProxyError as error:
        raise aiohttp.ClientConnectionError(f"proxy: {error.status} {error.message}") from None
    except (ProxyConnectionError, ProxyError, ProxyTimeoutError) as error:
        raise aiohttp.ClientConnectionError(f"proxy: {error}") from None
    except (aiohttp.ClientConnectorError, aiohttp.ClientResponseError) as error:
        raise aiohttp.ClientConnectionError(" ".join(str(error).split())) from None
