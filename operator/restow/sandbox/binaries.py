"""Finds Kubernetes' programs: the user's own, or conda-forge's, installed once into the user's cache."""

import asyncio
import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import platformdirs

from restow.model.facts import BadInput, Fact, RestowError

_OLDEST, _NEWEST = 30, 34  # the minor versions that restow supports and conda-forge has
DEFAULT_KUBERNETES = f"1.{_NEWEST}"
ASSETS = "KUBEBUILDER_ASSETS"


class SandboxError(RestowError):
    """The local control plane cannot be had."""


def nearest_version(version: str) -> str:
    """Gives the version that can be downloaded and is most like a server's, such as v1.31.2-gke.1."""
    minor = re.match(r"v?1\.([0-9]{1,3})\b", version)
    return f"1.{min(max(int(minor[1]), _OLDEST), _NEWEST)}" if minor else DEFAULT_KUBERNETES


def own_binaries() -> Path | None:
    """Gives the folder of programs that the user has brought, if they have."""
    if not (folder := os.environ.get(ASSETS)):
        return None
    if missing := [name for name in ("etcd", "kube-apiserver") if not shutil.which(name, path=folder)]:
        raise BadInput(Fact("sandbox.assets-lack", folder=folder, programs=missing))
    return Path(folder).absolute()


def kubernetes_version(like: str = DEFAULT_KUBERNETES) -> str:
    """Gives the version that the user has chosen, or else the one nearest to the server `like`."""
    if not (folder := own_binaries()):
        return os.environ.get("RESTOW_KUBERNETES") or nearest_version(like)
    with contextlib.suppress(OSError):
        said = subprocess.run([folder / "kube-apiserver", "--version"], capture_output=True, check=False)
        if version := re.search(rb"v(1\.[0-9]+)", said.stdout):
            return version[1].decode()
    raise BadInput(Fact("sandbox.assets-broken", folder=folder))


def control_plane_binaries(version: str) -> Path:
    if not re.fullmatch(r"1\.[0-9]+(\.[0-9]+)?", version):
        raise BadInput(Fact("sandbox.no-version", given=version, example=DEFAULT_KUBERNETES))
    if (folder := own_binaries()) and kubernetes_version() == version:
        return folder
    return download(version)


def download(version: str) -> Path:
    return install(
        f"kubernetes-{version}", f"kubernetes-server {version}.*", f"kubernetes-client {version}.*", "etcd"
    )


def install(name: str, *specs: str) -> Path:
    """Gives the folder that holds the programs of the given conda packages."""
    try:
        import filelock
        import rattler  # noqa: F401
    except ImportError as error:
        raise SandboxError(Fact("sandbox.needs-extra")) from error
    prefix = platformdirs.user_cache_path("restow", ensure_exists=True) / name
    complete = prefix / ".complete"
    with filelock.FileLock(f"{prefix}.lock"):
        if not complete.exists():
            shutil.rmtree(prefix, ignore_errors=True)
            asyncio.run(_install(prefix, specs))
            complete.touch()
    return prefix / "bin"


async def _install(prefix: Path, specs: tuple[str, ...]) -> None:
    import rattler
    from rattler.exceptions import SolverError

    try:
        records = await rattler.solve(
            ["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, show_progress=False)
    except SolverError as error:
        raise SandboxError(
            Fact("sandbox.no-build", specs=specs, platform=str(rattler.Subdir.current()))
        ) from error
    except Exception as error:  # rattler's errors share no base class
        raise SandboxError(Fact("sandbox.no-download", specs=specs, cause=str(error))) from error
