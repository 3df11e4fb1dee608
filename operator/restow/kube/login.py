"""Credentials from a kubeconfig or a service account, kept fresh."""

import asyncio
import os
import ssl
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
import yaml
from kubernetes.aio.client import Configuration
from kubernetes.aio.config import ConfigException, load_incluster_config
from kubernetes.aio.config.kube_config import KubeConfigLoader, KubeConfigMerger

from restow.kube.errors import NoCluster
from restow.model.durations import parse_time
from restow.model.values import Json

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_REREAD_SECONDS = 60  # token files are rotated in place


@dataclass(frozen=True, kw_only=True)
class Target:
    """kubectl's flags for choosing a cluster and a user."""

    kubeconfig: str | None = None
    context: str | None = None
    as_user: str | None = None
    as_groups: tuple[str, ...] = ()


class Login:
    context: str
    server: str
    server_name: str | None
    proxy: str | None
    tls: ssl.SSLContext

    def __init__(self, target: Target) -> None:
        self.headers: list[tuple[str, str]] = []
        self._target = target
        self._good_until = 0.0
        self._lock = asyncio.Lock()
        self._loader: _Loader | None = None

    async def start(self) -> None:
        paths = self._target.kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
        source, fix = f"the kubeconfig {paths}", "Check it with kubectl."
        try:
            self._loader = _open_kubeconfig(paths, self._target)
            if self._loader is None:
                source, fix = "the pod's service account", "Mount its token, or pass --kubeconfig."
            settings = await self._load()
            self.tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
            # Python 3.13 is stricter than kubectl, and would refuse some clusters' own CAs.
            self.tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
            if not settings.verify_ssl:
                self.tls.check_hostname = False
                self.tls.verify_mode = ssl.CERT_NONE
            self._adopt(settings)
        except _UNUSABLE as error:
            cause = (
                " ".join(str(error).split()) if isinstance(error, ConfigException | OSError) else "malformed"
            )
            raise NoCluster(f"Cannot use {source}: {cause.rstrip('.')}. {fix}") from error
        self.context = self._loader.current_context["name"] if self._loader else "in-cluster"
        self.server = settings.host.rstrip("/")
        self.server_name = settings.tls_server_name
        self.proxy = settings.proxy

    @property
    def own_namespace(self) -> str | None:
        return None if self._loader else _OWN_NAMESPACE.read_text().strip()

    @property
    def expired(self) -> bool:
        return time.time() >= self._good_until

    async def refresh(self, used: list[tuple[str, str]]) -> None:
        """Load the credentials again, once for all the requests that were sent with `used`."""
        async with self._lock:
            if used is self.headers:
                try:
                    self._adopt(await self._load())
                except _UNUSABLE as error:
                    raise NoCluster(f"Cannot renew the credentials: {error}") from error

    async def _load(self) -> Any:
        settings = Configuration()
        settings.proxy = None  # the environment's proxy is applied later, by Go's rules
        if self._loader:
            await self._loader.load_and_set(settings)
        else:
            load_incluster_config(settings, try_refresh_token=False)
        return settings

    def _adopt(self, settings: Any) -> None:
        if settings.cert_file:
            self.tls.load_cert_chain(settings.cert_file, settings.key_file)
        user = self._loader.user if self._loader else {}
        plugin = self._loader.plugin_status if self._loader else {}
        if "clientCertificateData" in plugin:
            with tempfile.NamedTemporaryFile("w") as pem:  # ssl reads keys from files only
                print(
                    plugin["clientCertificateData"], plugin["clientKeyData"], sep="\n", file=pem, flush=True
                )
                self.tls.load_cert_chain(pem.name)
        headers = [
            ("Impersonate-Group", group) for group in self._target.as_groups or user.get("as-groups", ())
        ]
        if name := self._target.as_user or user.get("as"):
            headers.append(("Impersonate-User", name))
        if token := settings.api_key.get("BearerToken"):
            headers.append(("Authorization", token.strip()))
        self.headers = headers
        if expiry := plugin.get("expirationTimestamp"):
            self._good_until = max(parse_time(expiry), time.time() + 1)
        else:
            self._good_until = float("inf") if plugin else time.time() + _REREAD_SECONDS


# The loader checks little, so a malformed file surfaces as any of these.
_UNUSABLE = (ConfigException, OSError, yaml.YAMLError, ValueError, TypeError, KeyError, AttributeError)


def _open_kubeconfig(paths: str, target: Target) -> "_Loader | None":
    """None means the pod's own service account."""
    files = [Path(path).expanduser() for path in paths.split(os.pathsep) if path]
    present = [str(file) for file in files if file.exists() and file.stat().st_size]
    if not present:
        if "KUBERNETES_SERVICE_HOST" in os.environ and not (target.kubeconfig or target.context):
            return None
        raise NoCluster(f"No kubeconfig at {paths}. Pass --kubeconfig or set KUBECONFIG.")
    merged = KubeConfigMerger(os.pathsep.join(present))
    # kubectl takes the first file's context; the library would take the last, and so another cluster.
    contexts = (config.get("current-context") for config in merged.config_files.values())
    context = target.context or next(filter(None, contexts), None)
    if context is None:
        raise NoCluster(f"The kubeconfig {paths} has no current context. Pass --context.")
    return _Loader(config_dict=merged.config, active_context=context, config_base_path=None)


class _Loader(KubeConfigLoader):  # type: ignore[misc]
    """Runs exec plugins as kubectl does. The library hides their prompts and only logs their failures."""

    _user: Any

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.user: Json = self._user.value if self._user else {}
        self.plugin_status: Json = {}

    def _load_cluster_info(self) -> None:
        self._user = self._user or {}  # a context may have no user
        super()._load_cluster_info()

    async def load_from_exec_plugin(self) -> bool:
        plugin = self.user["exec"]
        if not plugin:
            return False
        command = plugin["command"]
        if os.sep in command:
            command = os.path.join(self._get_base_path(self._user.path), command)
        interactive = plugin.get("interactiveMode") != "Never" and sys.stdin.isatty()
        spec: Json = {"interactive": interactive}
        if plugin.get("provideClusterInfo"):
            spec["cluster"] = self._cluster_info()
        request = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
        variables = {item["name"]: item["value"] for item in plugin.get("env") or ()}
        try:
            process = await asyncio.create_subprocess_exec(
                command,
                *(plugin.get("args") or ()),
                env=os.environ | variables | {"KUBERNETES_EXEC_INFO": orjson.dumps(request).decode()},
                stdin=None if interactive else asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
            )
        except OSError as error:
            hint = " ".join((plugin.get("installHint") or "Install it.").split())
            raise NoCluster(
                f"Cannot run the credential plugin {command}: {error.strerror}. {hint}"
            ) from error
        output, _ = await process.communicate()
        if process.returncode:
            raise NoCluster(
                f"The credential plugin {command} exited with {process.returncode}. Log in again."
            )
        try:
            self.plugin_status = dict(orjson.loads(output)["status"])
        except (ValueError, KeyError, TypeError) as error:
            raise NoCluster(f"The credential plugin {command} printed no ExecCredential.") from error
        if token := self.plugin_status.get("token"):
            self.token = f"Bearer {token}"
        return True

    def _cluster_info(self) -> Json:
        cluster = dict(self._cluster.value)
        for extension in cluster.pop("extensions", None) or ():
            if extension["name"] == "client.authentication.k8s.io/exec":
                cluster["config"] = extension["extension"]
        return cluster
