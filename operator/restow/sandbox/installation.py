"""restow installed on a control plane that has no kubelet, so the Deployment's pod is a local process."""

import sys
import uuid
from dataclasses import dataclass
from pathlib import Path

import orjson

from restow.sandbox.controlplane import ControlPlane
from restow.sandbox.processes import Process, free_port

MANIFESTS = (Path(__file__).parent / "manifests").resolve()
EXAMPLES = (Path(__file__).parent / "examples").resolve()
NAMESPACE = "restow-system"


@dataclass(frozen=True, kw_only=True)
class Pod:
    process: Process
    health_url: str
    metrics_url: str


def install(plane: ControlPlane, folder: Path = MANIFESTS) -> None:
    plane.kubectl("apply", "-k", folder)
    plane.kubectl("wait", "--for=condition=Established", "crd/migrations.restow.dev")


def account_token(plane: ControlPlane, namespace: str = NAMESPACE, account: str = "restow") -> str:
    return plane.kubectl("-n", namespace, "create", "token", account, "--duration=24h").strip()


def start_operator(
    plane: ControlPlane, *more_arguments: str, namespace: str = NAMESPACE, kubeconfig: Path | None = None
) -> Pod:
    """With the Deployment's own arguments, as its service account."""
    deployment = orjson.loads(plane.kubectl("-n", namespace, "get", "deployment/restow", "-o", "json"))
    pod, name = deployment["spec"]["template"]["spec"], f"operator-{uuid.uuid4().hex[:8]}"
    kubeconfig = kubeconfig or plane.write_kubeconfig(
        name, {"token": account_token(plane, namespace, pod["serviceAccountName"])}
    )
    health, metrics = free_port(), free_port()
    env = {
        "KUBECONFIG": str(kubeconfig),
        "RESTOW_LISTEN": "127.0.0.1",
        "RESTOW_HEALTH_PORT": str(health),
        "RESTOW_METRICS_PORT": str(metrics),
    }
    arguments = [*pod["containers"][0]["args"], f"--namespace={namespace}", *more_arguments]
    return Pod(
        process=plane.spawn(name, [sys.executable, "-m", "restow", *arguments], env),
        health_url=f"http://127.0.0.1:{health}/healthz",
        metrics_url=f"http://127.0.0.1:{metrics}/metrics",
    )
