"""Sends requests to the API server, and tries them again while it is unavailable."""

import contextlib
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Mapping
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlencode

import aiohttp
import tenacity
from yarl import URL

from restow.kube import errors
from restow.kube.login import Login, Target
from restow.kube.retries import PATIENCE_SECONDS, retrying
from restow.kube.session import open_session
from restow.model.facts import Fact
from restow.model.nesting import decode_reply
from restow.model.ownership import MANAGER
from restow.model.values import Json, encode

JSON = "application/json"
METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
# Aggregated APIs may not know the metadata form, hence the second choice.
METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"

# The server gives up on a request after 60 seconds, with a better message than ours.
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=10, sock_read=70)
_LONGEST_LINE = 16 << 20
_KEYS = {"/version": "gitVersion"}  # every other reply has a kind

Params = Mapping[str, str | int]


class Api:
    def __init__(self, login: Login, session: aiohttp.ClientSession, paging: aiohttp.ClientSession) -> None:
        self.login = login
        self.retries: Counter[str] = Counter()  # by the name of the error
        self.patience = PATIENCE_SECONDS  # with a server that fails, where a call names none of its own
        self.server_version = ""
        self._session = session
        # A connection that has carried a page keeps its grown TLS buffers, so pages get a pool of their own.
        self._paging = paging
        self._clock: tuple[float, float] | None = None  # a time, and when it was by our monotonic clock

    def now(self) -> float:
        """Returns the time by the server's clock, which is read once.

        Two readings differ by the time that has passed here.
        """
        if self._clock is None:
            return time.time()
        stamp, received = self._clock
        return stamp + time.monotonic() - received

    def set_clock(self, stamp: float) -> None:
        self._clock = stamp, time.monotonic()

    async def get(
        self, path: str, params: Params | None = None, *, accept: str = JSON, patience: float | None = None
    ) -> Json:
        return await self._request("GET", path, params, None, {"Accept": accept}, patience)

    async def create(self, path: str, body: Json, *, dry_run: bool = False) -> Json:
        headers = {"Content-Type": JSON}
        return await self._request("POST", path, _write_params(dry_run), body, headers, None)

    async def patch(
        self,
        path: str,
        body: Json | list[Json],
        *,
        dry_run: bool = False,
        accept: str = JSON,
        patience: float | None = None,
    ) -> Json:
        """Sends a merge patch, or a JSON patch if `body` is a list."""
        kind = "json" if isinstance(body, list) else "merge"
        headers = {"Content-Type": f"application/{kind}-patch+json", "Accept": accept}
        return await self._request("PATCH", path, _write_params(dry_run), body, headers, patience)

    async def apply(
        self, path: str, body: Json, *, manager: str, force: bool = True, dry_run: bool = False
    ) -> Json:
        """Sends a server-side apply, which is refused if it has an unknown field."""
        params = {**_write_params(dry_run), "fieldManager": manager, "force": str(force).lower()}
        params["fieldValidation"] = "Strict"
        headers = {"Content-Type": "application/apply-patch+yaml"}
        return await self._request("PATCH", path, params, body, headers, None)

    async def read_at_most(self, path: str, params: Params, *, accept: str, max_bytes: float) -> bytearray:
        """Tries a GET once, and gives up as soon as the reply outgrows `max_bytes`."""
        body = bytearray()
        with self._connection_errors():
            response = await self._send("GET", path, params, None, {"Accept": accept}, self._paging)
            async with response:
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > max_bytes:
                        raise errors.TooLarge(Fact("kube.too-large", path=path))
        return body

    @contextlib.asynccontextmanager
    async def lines(self, path: str, params: Params | None = None) -> AsyncIterator[AsyncIterator[bytes]]:
        """Tries a GET once, and yields its reply line by line: a watch, or metrics."""

        async def read(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
            with self._connection_errors():
                while line := await response.content.readline(max_line_length=_LONGEST_LINE):
                    yield line

        with self._connection_errors():
            response = await self._send("GET", path, params, None, {})
        async with response:
            yield read(response)

    @contextlib.asynccontextmanager
    async def reconnected(self) -> AsyncIterator["Api"]:
        """Opens a client on a new connection, which a load balancer may send to another API server."""
        async with open_session(self.login) as session:
            yield Api(self.login, session, session)

    def understood(self, reply: Any, key: str = "kind") -> Json:
        """Refuses what no API server sends, so that a stranger's 200 is not taken for an empty cluster."""
        if not isinstance(reply, dict) or key not in reply:
            raise errors.NoCluster(Fact("kube.no-api-server", server=self.login.server))
        return reply

    def count_retry(self, state: tenacity.RetryCallState) -> None:
        if state.outcome:
            self.retries[type(state.outcome.exception()).__name__] += 1

    async def _request(
        self,
        method: str,
        path: str,
        params: Params | None,
        body: Any,
        headers: dict[str, str],
        patience: float | None,
    ) -> Json:
        data = None if body is None else encode(body)

        async def once() -> Json:
            with self._connection_errors():
                response = await self._send(method, path, params, data, headers)
                return self.understood(decode_reply(await response.read()), _KEYS.get(path, "kind"))

        patience = self.patience if patience is None else patience
        if not patience:
            return await once()
        return await retrying(once, patience=patience, before_retry=self.count_retry)

    async def _send(
        self,
        method: str,
        path: str,
        params: Params | None,
        data: bytes | None,
        headers: dict[str, str],
        session: aiohttp.ClientSession | None = None,
    ) -> aiohttp.ClientResponse:
        query = f"?{urlencode(params)}" if params else ""
        url = URL(f"{self.login.server}{path}{query}", encoded=True)
        response = await (session or self._session).request(
            method, url, data=data, headers=headers, timeout=_TIMEOUT, allow_redirects=False
        )
        if self._clock is None and (date := response.headers.get("Date")):
            self.set_clock(parsedate_to_datetime(date).timestamp())
        if response.status >= 300:
            body = await response.read()
            raise errors.error_from(response.status, body, response.headers, f"{method} {path}")
        return response

    @contextlib.contextmanager
    def _connection_errors(self) -> Iterator[None]:
        try:
            yield
        except (aiohttp.ClientError, OSError, ValueError) as error:
            fact = Fact("kube.unreachable", server=self.login.server, cause=errors.cause_of(error))
            raise errors.Unreachable(fact) from error


def _write_params(dry_run: bool) -> Params:
    return {"fieldManager": MANAGER, "dryRun": "All"} if dry_run else {"fieldManager": MANAGER}


@contextlib.asynccontextmanager
async def connect(target: Target) -> AsyncIterator[Api]:
    """Logs in. It fails at once when there is no cluster; later requests are more patient."""
    login = Login(target)
    await login.start()
    async with open_session(login) as session, open_session(login) as paging:
        api = Api(login, session, paging)
        api.server_version = (await api.get("/version", patience=1))["gitVersion"]
        yield api
