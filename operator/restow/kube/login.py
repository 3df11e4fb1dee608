"""Takes credentials from a kubeconfig or a service account, and keeps them fresh."""

import asyncio
import base64
import contextlib
import os
import ssl
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from yarl import URL

from restow.kube.errors import NoCluster
from restow.kube.exec_plugin import run_plugin
from restow.kube.kubeconfig import Entry, Kubeconfig, Unusable, pem_of
from restow.kube.proxies import environment_proxy
from restow.kube.trust import client_tls
from restow.model.durations import parse_time
from restow.model.facts import Fact, quoted
from restow.model.values import Json, decode, dig

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_REREAD_SECONDS = 60  # token files are rotated in place


@dataclass(frozen=True, kw_only=True)
class Target:
    """These are kubectl's flags for choosing a cluster and a user."""

    kubeconfig: str | None = None
    context: str | None = None
    as_user: str | None = None
    as_groups: tuple[str, ...] = ()
    may_prompt: bool = True  # several credential plugins cannot share the terminal

    @property
    def paths(self) -> str:
        return self.kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"


def context_names(target: Target) -> list[str]:
    """Returns the kubeconfig's contexts, sorted and at least one. It logs in nowhere."""
    with _explained(target.paths):
        if not (names := _kubeconfig(target).contexts):
            raise Unusable(Fact("kube.no-contexts"))
    return names


class Login:
    """Holds the address of one cluster and the credentials for it, once it has been started."""

    context: str
    server: str
    proxy: str | None
    tls: ssl.SSLContext  # a new one for each client certificate
    _entry: Entry

    def __init__(self, target: Target) -> None:
        self.headers: list[tuple[str, str]] = []
        self._target = target
        self._good_until = 0.0
        self._lock = asyncio.Lock()
        self._in_pod = False
        self._certificate: bytes | None = None

    async def start(self) -> None:
        with _explained(self._target.paths):
            entry = await asyncio.to_thread(_choose_entry, self._target)
        self._entry, self._in_pod = entry or _service_account(), entry is None
        self.context = self._entry.context
        with self._explained():
            self.server = _server(self._entry)
            self.proxy = _proxy(
                self._entry.cluster.get("proxy-url") or environment_proxy(self.server, os.environ)
            )
        await self.refresh(self.headers)

    @property
    def own_namespace(self) -> str | None:
        return (_SERVICE_ACCOUNT / "namespace").read_text().strip() if self._in_pod else None

    @property
    def expired(self) -> bool:
        return time.time() >= self._good_until

    async def refresh(self, used: list[tuple[str, str]]) -> None:
        """Loads the credentials again, once for all the requests that were sent with `used`."""
        async with self._lock:
            if used is self.headers:
                with self._explained():
                    await self._load(self._entry)

    def _explained(self) -> contextlib.AbstractContextManager[None]:
        return _explained(None if self._in_pod else self._target.paths, self.context)

    async def _load(self, entry: Entry) -> None:
        plugin = await run_plugin(entry, may_prompt=self._target.may_prompt) if "exec" in entry.user else {}
        headers = _impersonation(entry.user, self._target)
        if authorization := await asyncio.to_thread(_authorization, entry.user, plugin):
            headers.append(("Authorization", authorization))
        if not all(value.isprintable() for _, value in headers):
            raise Unusable(Fact("kube.control-character"))
        certificate = await asyncio.to_thread(_certificate_and_key, entry.user, plugin)
        if certificate != self._certificate:
            self.tls = await asyncio.to_thread(_tls, entry.cluster, certificate)
        self._certificate, self.headers = certificate, headers
        if expiry := plugin.get("expirationTimestamp"):
            self._good_until = max(parse_time(expiry), time.time() + 1)
        else:
            self._good_until = float("inf") if plugin else time.time() + _REREAD_SECONDS


@contextlib.contextmanager
def _explained(file: str | None, context: str = "") -> Iterator[None]:
    """Makes any error a NoCluster. It quotes only those that name a key or a file, and chains none.

    The others may hold a secret.
    """
    try:
        yield
    except (Unusable, OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        cause = error.fact if isinstance(error, Unusable) else Fact("kube.malformed")
        if isinstance(error, OSError):
            cause = quoted(" ".join(str(error).split()).rstrip("."))
        raise NoCluster(Fact("kube.unusable", file=file, context=context, cause=cause)) from None


def _files(target: Target) -> list[Path]:
    files = (Path(path).expanduser() for path in target.paths.split(os.pathsep) if path)
    # A pipe, as from `--kubeconfig <(...)`, has no size.
    return [file for file in files if file.is_fifo() or (file.exists() and file.stat().st_size)]


def _kubeconfig(target: Target) -> Kubeconfig:
    if not (files := _files(target)):
        raise NoCluster(Fact("kube.no-kubeconfig", file=target.paths))
    return Kubeconfig(files)


def _choose_entry(target: Target) -> Entry | None:
    """Returns None in a pod that was given no kubeconfig."""
    in_pod = "KUBERNETES_SERVICE_HOST" in os.environ
    if in_pod and not (target.kubeconfig or target.context or _files(target)):
        return None
    kubeconfig = _kubeconfig(target)
    if not (context := target.context or kubeconfig.current_context):
        raise NoCluster(Fact("kube.no-current-context", file=target.paths))
    return kubeconfig.entry(context)


def _service_account() -> Entry:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = {"server": server, "certificate-authority": str(_SERVICE_ACCOUNT / "ca.crt")}
    return Entry("in-cluster", cluster, {"tokenFile": str(_SERVICE_ACCOUNT / "token")})


def _server(entry: Entry) -> str:
    url = URL(entry.cluster["server"])
    if url.scheme not in ("http", "https") or not url.host or "@" in url.raw_authority or url.query_string:
        raise Unusable(Fact("kube.bad-server"))
    return f"{url.scheme}:{entry.cluster['server'].partition(':')[2]}".rstrip("/")


def _proxy(text: str | None) -> str | None:
    if not text:
        return None
    with contextlib.suppress(ValueError):
        url = URL(text)
        if url.host and url.scheme in ("socks5", "socks5h"):
            return str(url.with_scheme("socks5").with_port(url.port or 1080))
        if url.host and url.scheme in ("http", "https"):
            return text
    raise Unusable(Fact("kube.bad-proxy"))


def _authorization(user: Json, plugin: Json) -> str | None:
    token = plugin.get("token") or user.get("token")
    if file := user.get("tokenFile"):  # it wins, and `token` stands in while it cannot be read
        try:
            token = Path(file).read_text().strip() or token
        except OSError:
            if not token:
                raise
        if not token:
            raise Unusable(Fact("kube.file-empty", file=file))
    if provider := user.get("auth-provider"):
        token = _id_token(provider)
    if "username" in user:
        return "Basic " + base64.b64encode(f"{user['username']}:{user.get('password', '')}".encode()).decode()
    return f"Bearer {token.strip()}" if token else None


def _id_token(provider: Json) -> str:
    """Returns the token while it is current. Renewing it would spend a refresh token that kubectl needs."""
    if provider.get("name") != "oidc":
        raise NoCluster(Fact("kube.provider-gone", name=provider.get("name")))
    token = str(dig(provider, "config", "id-token") or "")
    with contextlib.suppress(ValueError, LookupError, TypeError):
        if decode(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"] > time.time():
            return token
    raise NoCluster(Fact("kube.id-token-expired"))


def _impersonation(user: Json, target: Target) -> list[tuple[str, str]]:
    """Returns the headers that impersonate a user. A flag replaces only its own key of the kubeconfig."""
    headers = [("Impersonate-Group", group) for group in target.as_groups or user.get("as-groups", ())]
    if uid := user.get("as-uid"):
        headers.append(("Impersonate-Uid", uid))
    for key, values in user.get("as-user-extra", {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values or ()]
    if name := target.as_user or user.get("as"):
        return [*headers, ("Impersonate-User", name)]
    if headers:
        raise NoCluster(Fact("kube.impersonate-user"))
    return []


def _certificate_and_key(user: Json, plugin: Json) -> bytes:
    if plugin.get("clientCertificateData"):
        return f"{plugin['clientCertificateData']}\n{plugin['clientKeyData']}".encode()
    return b"\n".join(filter(None, (pem_of(user, key) for key in ("client-certificate", "client-key"))))


def _tls(cluster: Json, certificate: bytes) -> ssl.SSLContext:
    try:
        tls = client_tls(pem_of(cluster, "certificate-authority"), cluster.get("tls-server-name"))
    except ssl.SSLError:
        raise Unusable(Fact("kube.bad-authority")) from None
    if cluster.get("insecure-skip-tls-verify"):
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    if certificate:
        with tempfile.NamedTemporaryFile(buffering=0) as pem:  # ssl reads keys from files only
            pem.write(certificate)
            try:
                tls.load_cert_chain(pem.name, password="")  # or OpenSSL would ask for one
            except ssl.SSLError:
                raise Unusable(Fact("kube.bad-key-pair")) from None
    return tls
