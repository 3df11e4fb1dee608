"""Starts etcd, kube-apiserver and kube-controller-manager on loopback, in a temporary folder."""

import contextlib
import secrets
import ssl
import subprocess
import tempfile
import threading
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from restow.model.facts import Fact
from restow.model.values import Json
from restow.sandbox.authority import Authority
from restow.sandbox.binaries import (
    SandboxError,
    control_plane_binaries,
    download,
    kubernetes_version,
    nearest_version,
)
from restow.sandbox.etcd import Etcd
from restow.sandbox.processes import Process, isolated_environment, reserve_port

# Those that watch or delete custom objects. The rest need nodes, and would only cost CPU.
CONTROLLERS = ("garbagecollector", "resourcequota", "namespace")


class ControlPlane:
    """`control_plane()` makes it, and stops everything that it has started."""

    controller_manager: Process  # unless it was made without one

    def __init__(self, folder: Path, version: str, stack: contextlib.ExitStack, flags: Sequence[str]) -> None:
        self.folder = folder
        self.version = version
        self.binaries = control_plane_binaries(version)
        self.authority = Authority(folder)
        self.token = secrets.token_hex(16)
        self._stack = stack
        self._flags = flags
        self._serving = self.authority.issue("apiserver")
        self._signing = self.authority.issue("service-accounts")
        (folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        self.etcd = self._start_etcd()
        self.server, self.apiserver = self.start_apiserver()
        self.kubeconfig = self.write_kubeconfig("admin", {"token": self.token})

    def program(self, name: str) -> Path:
        """Finds a program. envtest's folder has no controller manager, so a downloaded one stands in."""
        own = self.binaries / name
        return own if own.exists() else download(nearest_version(self.version)) / name

    def spawn(
        self, name: str, command: Sequence[str | Path], env: Mapping[str, str] | None = None
    ) -> Process:
        process = Process(command, self.folder / f"{name}.log", env)
        self._stack.callback(process.kill)  # the data is thrown away, so there is nothing to flush
        return process

    def _start_etcd(self) -> Etcd:
        client, peer = (f"http://127.0.0.1:{reserve_port()}" for _ in range(2))
        command = [
            str(self.binaries / "etcd"),
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={client}",
            f"--advertise-client-urls={client}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        ]
        etcd = Etcd(client)
        self.spawn("etcd", command).wait_until(etcd.revision)
        return etcd

    def start_apiserver(self, *flags: str) -> tuple[str, Process]:
        """Starts one more API server on the same etcd, and gives its URL and its process."""
        port = reserve_port()
        command = [
            str(self.binaries / "kube-apiserver"),
            f"--etcd-servers={self.etcd.url}",
            f"--secure-port={port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=127.1.0.0/24",
            f"--tls-cert-file={self._serving.certificate}",
            f"--tls-private-key-file={self._serving.key}",
            f"--client-ca-file={self.authority.certificate}",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://127.0.0.1",
            f"--service-account-key-file={self._signing.key}",
            f"--service-account-signing-key-file={self._signing.key}",
            *self._flags,
            *flags,
        ]
        server = f"https://127.0.0.1:{port}"
        process = self.spawn(f"apiserver-{port}", command)
        self.wait_ready(server, process)
        return server, process

    def wait_ready(self, server: str, process: Process) -> None:
        tls = ssl.create_default_context(cafile=self.authority.certificate)
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
        )
        opener.addheaders = [("Authorization", f"Bearer {self.token}")]
        process.wait_until(lambda: opener.open(f"{server}/readyz", timeout=10).close())
        process.wait_until(lambda: opener.open(f"{server}/api/v1/namespaces/default", timeout=10).close())

    def start_controllers(self, *controllers: str, flags: Sequence[str] = ()) -> Process:
        """Starts one more controller manager. Without `controllers` of its own it stands by for the Lease."""
        command = [
            str(self.program("kube-controller-manager")),
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join(controllers or CONTROLLERS)}",
            "--secure-port=0",
            f"--leader-elect={not controllers}",
            # A leader that cannot renew exits, and no kubelet is here to start it again.
            "--leader-elect-lease-duration=300s",
            "--leader-elect-renew-deadline=240s",
            *flags,
        ]
        return self.spawn(f"controller-manager-{secrets.token_hex(4)}", command)

    def write_kubeconfig(self, name: str, user: Json, cluster: Json | None = None) -> Path:
        address = {"server": self.server, "certificate-authority": str(self.authority.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": address | (cluster or {})}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": name}}],
        }
        path = self.folder / f"{name}.kubeconfig"
        path.write_text(yaml.safe_dump(config))
        path.chmod(0o600)
        return path

    def kubectl(self, *arguments: str | Path, stdin: str = "") -> str:
        flags = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder / 'kubectl-cache'}"]
        result = subprocess.run(
            [self.program("kubectl"), *flags, *arguments],
            input=stdin,
            env=isolated_environment(),
            capture_output=True,
            text=True,
            check=False,
        )
        if result.returncode:
            raise SandboxError(Fact("sandbox.failed", program="kubectl", output=result.stderr.strip()))
        return result.stdout


@contextlib.contextmanager
def control_plane(
    version: str | None = None, *, flags: Sequence[str] = (), controllers: bool = True
) -> Iterator[ControlPlane]:
    """Runs a control plane. `flags` go to every API server, and `controllers` adds a controller manager."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="restow-")))
        plane = ControlPlane(folder, version or kubernetes_version(), stack, flags)
        if controllers:
            plane.controller_manager = plane.start_controllers()
        yield plane


class Sandboxes(contextlib.ExitStack):
    """This starts an API server for each version that is asked for, and stops them all at its end."""

    def __init__(self) -> None:
        super().__init__()
        self._planes: dict[str, ControlPlane] = {}
        self._lock = threading.Lock()

    def like(self, server_version: str) -> ControlPlane:
        """Returns the one most like a server. It blocks, so an event loop must call it in a thread."""
        with self._lock:
            if (version := kubernetes_version(server_version)) not in self._planes:
                self._planes[version] = self.enter_context(control_plane(version, controllers=False))
            return self._planes[version]

    def __exit__(self, *failure: Any) -> bool | None:
        with self._lock:  # one that is still starting must be stopped too
            return super().__exit__(*failure)
