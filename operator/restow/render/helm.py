"""Fetches a chart and runs `helm template`, in a folder that is deleted afterwards."""

import contextlib
import os
import pathlib
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from restow.files.helm_output import by_source, in_crds_folder
from restow.model.facts import Fact
from restow.model.values import decode, encode
from restow.render.charts import Chart, Local, Remote, merged, values_file
from restow.render.fields import items, text
from restow.render.programs import Unfollowed, output_of, scratch_folder, without_login, write_files
from restow.render.revisions import Revision

_KUBERNETES = "1.34.0"  # some builds of helm would assume 1.20, which charts refuse
_NAME = re.compile(r"\w[\w./-]*")
_LOOPBACK = re.compile(r"oci://(?:localhost|127\.0\.0\.1|\[::1\])(?::\d+)?(?:/.*)?")
_DEFINES_CRD = re.compile(r"^kind: *[\"']?CustomResourceDefinition", re.M)


def template(chart: Chart, api_versions: Sequence[str] = ()) -> tuple[bytes, list[Fact]]:
    """Returns what helm prints, and what may differ on the cluster."""
    with scratch_folder() as scratch:
        folder = os.path.join(scratch, "chart")
        unknown = list(_fetch(chart.origin, folder, scratch))
        values = merged(
            values_file(Revision(folder), "", layer, optional=True) if isinstance(layer, str) else layer
            for layer in chart.values
        )
        flags = [
            f"--namespace={chart.namespace}",
            f"--kube-version={_KUBERNETES}",
            "--skip-schema-validation",  # a schema can refer to any file or address
            "--skip-tests",
            "--values=-",
            "--include-crds" if chart.with_crds else "--include-crds=false",
            *(f"--api-versions={name}" for name in api_versions),
            *chart.settings,
        ]
        release = chart.release[:53].rstrip("-.")
        data = _helm(scratch, "template", *flags, "--", release, folder, values=encode(values))
        return data, [*unknown, *_left_open(chart, pathlib.Path(folder), data)]


def _fetch(origin: Remote | Local, folder: str, scratch: str) -> Iterator[Fact]:
    """Puts a chart and its dependencies into a folder. Yields the version that each range was taken as."""
    if isinstance(origin, Local):
        write_files(folder, origin.files)
        for path, remote in origin.needs:
            yield from _fetch(remote, os.path.join(folder, path), scratch)
        return
    _pull(origin, folder, scratch)
    if origin.is_range:
        today = text(values_file(Revision(folder), "", "Chart.yaml"), "version")
        wanted = origin.version or origin.reference[1:] or "*"
        yield Fact("render.range", chart=origin.name, wanted=wanted, today=today)


def _left_open(chart: Chart, folder: pathlib.Path, data: bytes) -> Iterator[Fact]:
    """Yields what the installer may do otherwise. Raises Unfollowed if unknown values may switch a CRD on."""
    printed = by_source(data.decode(errors="replace"))
    if not chart.upgrades_crds and any(in_crds_folder(name) for name, _ in printed):
        yield Fact("render.crds-stay")
    if chart.unknown:
        # Files are counted by name, as an alias changes the path under which a subchart's are printed.
        switched_on = {
            name for name, body in printed if _DEFINES_CRD.search(body) and not in_crds_folder(name)
        }
        templates = (file for file in folder.rglob("templates/**/*.y*ml") if file.is_file())
        defining = {file for file in templates if _DEFINES_CRD.search(file.read_text(errors="replace"))}
        if Counter(file.name for file in defining) - Counter(map(os.path.basename, switched_on)):
            raise Unfollowed(Fact("render.values-decide", names=chart.unknown))
        yield Fact("render.values-unknown", names=chart.unknown)


def _helm(
    scratch: str, *arguments: str, values: bytes = b"", environment: Mapping[str, str] | None = None
) -> bytes:
    """Runs helm with no cluster, and with no plugin, which an index could name by the scheme of a URL."""
    confined = {
        "HELM_PLUGINS": os.path.join(scratch, "no-plugins"),
        "HELM_REPOSITORY_CACHE": os.path.join(scratch, "cache"),
        "HELM_DEBUG": "false",
        "KUBECONFIG": os.devnull,
        **(environment or {}),
    }
    return output_of(
        ["helm", *arguments], folder=scratch, environment=confined, stdin=values, sees_values=bool(values)
    )


def _pull(remote: Remote, folder: str, scratch: str) -> None:
    repository, environment = remote.repository.rstrip("/"), {}
    if not _NAME.fullmatch(remote.name) or not repository.startswith(("https://", "http://", "oci://", "@")):
        raise Unfollowed(Fact("render.bad-address", address=without_login(f"{repository}/{remote.name}")))
    download = tempfile.mkdtemp(dir=scratch)
    flags = ["--untar", f"--destination={download}"]
    if remote.version and not remote.reference:
        flags.append(f"--version={remote.version}")
    if repository.startswith("oci://"):
        chart = f"{repository}/{remote.name}{remote.reference}"
        if _LOOPBACK.fullmatch(repository):
            flags.append("--plain-http")
        elif remote.plain_http:  # the files must not make helm send a login in the clear
            flags.append("--plain-http")
            environment = {"HELM_REGISTRY_CONFIG": f"{scratch}/no-login.json", "DOCKER_CONFIG": scratch}
    elif added := _added_as(repository, scratch):  # helm uses a login only under that name
        _helm(scratch, "repo", "update", "--", added)
        chart = f"{added}/{remote.name}"
    else:
        chart = remote.name
        flags.append(f"--repo={repository}")
    _helm(scratch, "pull", *flags, "--", chart, environment=environment)
    os.makedirs(os.path.dirname(folder), exist_ok=True)
    if found := next(pathlib.Path(download).glob("*/Chart.yaml"), None):
        found.parent.rename(folder)


def _added_as(repository: str, scratch: str) -> str | None:
    """Returns the name under which the user has added a repository to helm, if they have."""
    with contextlib.suppress(Unfollowed):  # Helm 3 fails if there is none
        for item in items(decode(_helm(scratch, "repo", "list", "-o=json") or b"[]")):
            if repository in (text(item, "url").rstrip("/"), f"@{text(item, 'name')}"):
                return text(item, "name")
    return None
