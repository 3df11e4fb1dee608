"""Shows a version's whole life, step by step, on a local control plane."""

import asyncio
import contextlib
import copy
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

import yaml

from restow.cli.output import say
from restow.kube.client import connect
from restow.kube.login import Target
from restow.model.crd import Crd
from restow.model.facts import Fact
from restow.model.migration.status import Phase
from restow.model.resources import Resource
from restow.model.values import decode
from restow.sandbox import installation
from restow.sandbox.binaries import SandboxError
from restow.sandbox.controlplane import ControlPlane, control_plane
from restow.sandbox.processes import Process, isolated_environment

CRD = "widgets.example.com"
_OLD = Resource("example.com", "v1alpha1", "widgets")
_SETTLE = "--settle=3s"  # there is one API server and no other writer
_CREATORS = 16
_LONGEST_STALL_SECONDS = 180


def show_tour(objects: int, kubernetes: str | None, *, keep: bool) -> None:
    for ending in (signal.SIGTERM, signal.SIGHUP):  # these too must stop the control plane
        signal.signal(ending, signal.default_int_handler)
    _title("Starting etcd, an API server and a controller manager on loopback. The first run downloads them.")
    with control_plane(kubernetes) as plane:
        _tell(plane, objects)
        if keep:
            with contextlib.suppress(KeyboardInterrupt):
                _title("It all keeps running until Ctrl-C. In another terminal:")
                say(f"export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}")
                say(f'export PATH={shlex.quote(str(plane.program("kubectl").parent))}:"$PATH"')
                signal.pause()


def _tell(plane: ControlPlane, objects: int) -> None:
    folder = plane.folder / "demo"
    env = isolated_environment() | {
        "KUBECONFIG": str(plane.kubeconfig),
        "KUBECACHEDIR": str(folder / "cache"),
    }

    def run(line: str, *, status: int = 0) -> None:
        say(f"$ {line}")
        program, *arguments = line.split()
        path = installation.RESTOW if program == "restow" else (str(plane.program(program)),)
        done = subprocess.run([*path, *arguments], cwd=folder, env=env)
        if done.returncode != status:
            raise SandboxError(Fact("cli.demo-stopped", program=program, status=done.returncode))

    _write_example(folder)
    _title("Installing restow's operator: kubectl apply -k manifests/")
    installation.install(plane)
    pod = installation.start_operator(plane, _SETTLE)
    installation.set_up_guard(plane, pod)
    _title(f"Installing a product's first release, and {objects:,} objects in v1alpha1")
    run("kubectl apply --server-side -f release-1.yaml")
    installation.await_established(plane, CRD)
    if objects:
        run("kubectl apply --server-side -f git")
    asyncio.run(_create(plane, objects - 1))
    installation.await_collector(plane, CRD, "v1alpha1")  # as on any cluster, long before an upgrade
    _show_state(plane)
    if objects:
        _title("Two accidents, which the guard refuses: a release that drops a field, and a deletion")
        run("kubectl apply --server-side -f faulty-release.yaml", status=1)
        run("kubectl delete -f release-1.yaml", status=1)
    _title("The second release adds v1, and stores it. What would that do?")
    run("restow upgrade -f release-2.yaml --dry-run")
    _title("Moving the manifests in Git to v1")
    run("restow convert git --crd release-2.yaml --write")
    _title("Upgrading")
    run(f"restow upgrade -f release-2.yaml {_SETTLE}")
    if objects:
        run("kubectl apply --server-side -f git")
    _title("The operator retires v1alpha1, after a rollback window of 10 seconds")
    _follow_migration(plane, pod.process)
    _title("Afterwards")
    _show_state(plane)


def _title(text: str) -> None:
    say(f"\n==> {text}", colour="cyan")


async def _create(plane: ControlPlane, objects: int) -> None:
    numbers, head = iter(range(objects)), {"apiVersion": _OLD.api_version, "kind": "Widget"}
    async with connect(Target(kubeconfig=str(plane.kubeconfig))) as api:

        async def create() -> None:
            for number in numbers:
                body = {"metadata": {"name": f"widget-{number}"}, "spec": {"size": number}}
                await api.create(_OLD.path("default"), head | body)

        await asyncio.gather(*(create() for _ in range(_CREATORS)))


def _show_state(plane: ControlPlane) -> None:
    crd, held = Crd(decode(plane.kubectl("get", "crd", CRD, "-o", "json"))), plane.etcd.versions(CRD)
    say(f"etcd holds:     {held['v1alpha1']:,} in v1alpha1, {held['v1']:,} in v1")
    say(f"storedVersions: {', '.join(crd.stored)}")
    say(f"served:         {', '.join(crd.served)}")


def _follow_migration(plane: ControlPlane, operator: Process) -> None:
    """Prints the Migration's row each time that it changes, until it is complete."""
    shown: list[str] = []
    changed = time.monotonic()
    while Phase.COMPLETED not in shown:
        if operator.popen.poll() is not None or time.monotonic() - changed > _LONGEST_STALL_SECONDS:
            raise SandboxError(Fact("cli.demo-stalled", log=operator.tail))
        time.sleep(0.5)
        table = plane.kubectl("get", "migrations").splitlines()
        cells = table[-1].split()[:-1] if table else []  # without the age
        if cells != shown and "v1" in cells:  # not a row that the operator has yet to fill in
            say("\n".join(map(_aligned, table[1:] if shown else table)))
            shown, changed = cells, time.monotonic()


def _aligned(row: str) -> str:
    """Gives a row fixed columns. kubectl fits them to each listing, and these stand under one header."""
    return "   ".join(map(str.ljust, row.split()[1:], (19, 8, 2, 9, 11, 12))).rstrip()


def _write_example(folder: Path) -> None:
    crd = yaml.safe_load((installation.EXAMPLES / "demo" / "crd.yaml").read_text())
    old, new = crd["spec"]["versions"]
    faulty = copy.deepcopy(old)
    del faulty["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["size"]
    releases = {
        "release-1": [old],
        "faulty-release": [faulty],
        "release-2": [old | {"storage": False}, new | {"storage": True}],
    }
    (folder / "git").mkdir(parents=True)
    for name, versions in releases.items():
        release = crd | {"spec": crd["spec"] | {"versions": versions}}
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(release))
    shutil.copy(installation.EXAMPLES / "demo" / "widget.yaml", folder / "git")
