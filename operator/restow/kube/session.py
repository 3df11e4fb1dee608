"""An HTTP session that is logged in. Kopf and restow's own client each get one."""

import urllib.request

import aiohttp
from aiohttp_socks import ProxyConnectionError, ProxyConnector, ProxyError, ProxyTimeoutError
from yarl import URL

from restow import __version__
from restow.kube.login import Login


def open_session(login: Login) -> aiohttp.ClientSession:
    async def authenticate(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if login.expired:
            await login.refresh(login.headers)
        request.server_hostname = login.server_name
        used = login.headers
        request.headers.extend(used)
        response = await send(request)
        if response.status != 401:
            return response
        response.close()  # a renewed client certificate needs a new connection
        await login.refresh(used)
        for name, _ in used:
            request.headers.popall(name, None)
        request.headers.extend(login.headers)
        return await send(request)

    proxy = login.proxy or _environment_proxy(URL(login.server))
    connector: aiohttp.BaseConnector
    if proxy and proxy.startswith("socks5"):
        connector, proxy = ProxyConnector.from_url(proxy, rdns=True, ssl=login.tls, limit=0), None
    else:
        connector = aiohttp.TCPConnector(ssl=login.tls, limit=0)
    return aiohttp.ClientSession(
        connector=connector,
        proxy=proxy,
        middlewares=(authenticate, _proxy_errors),
        cookie_jar=aiohttp.DummyCookieJar(),
        # Compressing a page costs the API server more than sending it.
        headers={"User-Agent": f"restow/{__version__}", "Accept-Encoding": "identity"},
    )


async def _proxy_errors(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """SOCKS has errors of its own, and aiohttp's quotes the proxy's password."""
    try:
        return await send(request)
    except aiohttp.ClientHttpProxyError as error:
        raise aiohttp.ClientConnectionError(f"the proxy answered {error.status} {error.message}") from None
    except (ProxyConnectionError, ProxyError, ProxyTimeoutError) as error:
        raise aiohttp.ClientConnectionError(f"the proxy failed: {error}") from error


def _environment_proxy(server: URL) -> str | None:
    """Looked up once: aiohttp's trust_env would do it for every request."""
    host = server.host or ""
    if host in ("localhost", "::1") or host.startswith("127.") or urllib.request.proxy_bypass(host):
        return None
    return urllib.request.getproxies().get(server.scheme)
