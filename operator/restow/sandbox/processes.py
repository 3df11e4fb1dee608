"""Runs child processes that log to a file, see no ambient cluster, and are stopped by their own id."""

import atexit
import contextlib
import os
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from restow.model.facts import Fact
from restow.sandbox.binaries import ASSETS, SandboxError

_START_SECONDS = 120


def reserve_port() -> int:
    """Returns a loopback port that nobody else is given while this process lives.

    Linux lets a server share the port with a socket that never listens, if both set SO_REUSEADDR.
    """
    holder = socket.socket()
    holder.bind(("127.0.0.1", 0))
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    atexit.register(holder.close)
    port: int = holder.getsockname()[1]
    return port


def isolated_environment() -> dict[str, str]:
    ambient = ("KUBE", "ETCD", "HELM_")
    return {
        name: value
        for name, value in os.environ.items()
        if name == ASSETS or not (name.startswith(ambient) or name.lower().endswith("_proxy"))
    } | {"KUBECONFIG": os.devnull}


class Process:
    def __init__(
        self, command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.command = command
        self.log = log
        self._env = isolated_environment() | dict(env or {})
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as output:
            self.popen = subprocess.Popen(
                self.command, env=self._env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )

    def wait_until(self, ready: Callable[[], object], *, every: float = 0.1) -> None:
        """Polls until `ready` neither raises OSError nor returns False."""
        deadline = time.monotonic() + _START_SECONDS
        while self.popen.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                if ready() is not False:
                    return
            time.sleep(every)
        raise SandboxError(Fact("sandbox.did-not-start", name=Path(self.command[0]).name, log=self.tail))

    @property
    def tail(self) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-10:])

    def kill(self) -> None:
        self.popen.kill()
        self.popen.wait()

    def terminate(self) -> int:
        """Asks the process to end before it kills it, as a kubelet does. Returns the exit status."""
        self.popen.terminate()
        try:
            return self.popen.wait(timeout=30)
        finally:
            self.kill()
