"""Installs restow on a control plane that has no kubelet, so each pod is a local process."""

import sys
import uuid
from dataclasses import dataclass
from pathlib import Path

import tenacity

from restow.model.facts import quoted
from restow.model.guard import PROBE
from restow.model.values import decode, encode
from restow.sandbox.binaries import SandboxError
from restow.sandbox.controlplane import ControlPlane
from restow.sandbox.processes import Process, reserve_port

MANIFESTS = (Path(__file__).parent / "manifests").resolve()
EXAMPLES = (Path(__file__).parent / "examples").resolve()
NAMESPACE = "restow-system"
RESTOW = (sys.executable, "-m", "restow")


@dataclass(frozen=True, kw_only=True)
class Pod:
    process: Process
    health_url: str
    metrics_url: str
    guard_url: str


def install(plane: ControlPlane, folder: Path = MANIFESTS) -> None:
    plane.kubectl("apply", "-k", folder)
    await_established(plane, "migrations.restow.dev")


# kubectl's wait fails on a CRD that has no conditions yet.
@tenacity.retry(stop=tenacity.stop_after_delay(120), wait=tenacity.wait_fixed(0.2), reraise=True)
def await_established(plane: ControlPlane, crd_name: str = "--all") -> None:
    plane.kubectl("wait", "--for=condition=Established", "crd", crd_name)


def account_token(plane: ControlPlane, namespace: str = NAMESPACE, account: str = "restow") -> str:
    return plane.kubectl("-n", namespace, "create", "token", account, "--duration=24h").strip()


def start_operator(
    plane: ControlPlane, *more_arguments: str, namespace: str = NAMESPACE, kubeconfig: Path | None = None
) -> Pod:
    """Starts the operator with the Deployment's own arguments, and by default as its service account."""
    deployment = decode(plane.kubectl("-n", namespace, "get", "deployment/restow", "-o", "json"))
    pod = deployment["spec"]["template"]["spec"]
    health, metrics, guard = (str(reserve_port()) for _ in range(3))
    env = {
        "KUBECONFIG": str(kubeconfig or _kubeconfig_of(plane, namespace, pod["serviceAccountName"])),
        "RESTOW_LISTEN": "127.0.0.1",
        "RESTOW_HEALTH_PORT": health,
        "RESTOW_METRICS_PORT": metrics,
        "RESTOW_GUARD_PORT": guard,
    }
    arguments = [*pod["containers"][0]["args"], f"--namespace={namespace}", *more_arguments]
    return Pod(
        process=plane.spawn(f"operator-{health}", [*RESTOW, *arguments], env),
        health_url=f"http://127.0.0.1:{health}/healthz",
        metrics_url=f"http://127.0.0.1:{metrics}/metrics",
        guard_url=f"https://127.0.0.1:{guard}",
    )


def set_up_guard(plane: ControlPlane, pod: Pod, namespace: str = NAMESPACE) -> None:
    """Runs what the install's Job runs, as its account, and waits until the pod's guard answers."""
    kubeconfig = _kubeconfig_of(plane, namespace, "restow-guard-setup")
    command = [*RESTOW, "guard-setup", f"--namespace={namespace}", f"--url={pod.guard_url}"]
    job = plane.spawn(kubeconfig.stem, command, {"KUBECONFIG": str(kubeconfig)})
    if job.popen.wait():
        raise SandboxError(quoted(job.tail))

    def refuses_the_probe() -> bool:
        try:
            plane.kubectl("create", "--dry-run=server", "--filename=-", stdin=encode(PROBE).decode())
        except SandboxError:
            return True
        return False

    pod.process.wait_until(refuses_the_probe, every=0.3)


def _kubeconfig_of(plane: ControlPlane, namespace: str, account: str) -> Path:
    user = {"token": account_token(plane, namespace, account)}
    return plane.write_kubeconfig(f"{account}-{uuid.uuid4().hex[:8]}", user)


def await_collector(plane: ControlPlane, crd_name: str, version: str) -> None:
    """Waits until the controller manager watches the version. It looks for new resources every 30 seconds."""
    plural, _, group = crd_name.partition(".")
    one_open = (
        f'apiserver_longrunning_requests{{component="apiserver",group="{group}",resource="{plural}",'
        f'scope="cluster",subresource="",verb="WATCH",version="{version}"}} 1'
    )
    plane.controller_manager.wait_until(
        lambda: one_open in plane.kubectl("get", "--raw", "/metrics"), every=1
    )
