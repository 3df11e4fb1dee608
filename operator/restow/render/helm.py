"""Fetches a chart and runs `helm template`, in a folder that is deleted afterwards."""

import os
import pathlib
import re
import tempfile
from collections.abc import Iterator, Sequence

from restow.model.facts import Fact, Place
from restow.model.values import decode, encode
from restow.render.charts import Chart, Local, Remote, merged, values_file
from restow.render.parts import Output, Part, Rendered, Unfollowed, items, text
from restow.render.programs import output_of, scratch_folder, without_login, write_files
from restow.render.revisions import Revision

_KUBERNETES = "1.34.0"  # some builds of helm would assume 1.20, which charts refuse
_NAME = re.compile(r"\w[\w./-]*")
_LOOPBACK = re.compile(r"oci://(?:localhost|127\.0\.0\.1|\[::1\])(?::\d+)?(?:/.*)?")
_SOURCE = re.compile(rb"^# Source: \S+/([^/\s]+)$", re.M)
_DEFINES_CRD = re.compile(rb"^kind: *[\"']?CustomResourceDefinition", re.M)


def chart_part(chart: Chart, place: Place) -> Part:
    def render() -> Output:
        data, unknown = template(chart)
        return Output(Rendered(data, place, by_helm=chart.by_helm), unknown)

    return Part(name=chart.name, version=chart.version, place=place, inputs=chart, render=render)


def template(chart: Chart, api_versions: Sequence[str] = ()) -> tuple[bytes, list[Fact]]:
    """Returns what helm prints, and what may differ on the cluster."""
    with scratch_folder() as scratch:
        folder, origin, unknown = os.path.join(scratch, "chart"), chart.origin, []
        if isinstance(origin, Local):
            write_files(folder, origin.files)
        for path, remote in origin.needs if isinstance(origin, Local) else [("", origin)]:
            _pull(remote, home := os.path.normpath(os.path.join(folder, path)), scratch)
            if remote.is_range:
                today = text(values_file(Revision(home), "", "Chart.yaml"), "version")
                wanted = remote.version or remote.reference[1:] or "*"
                unknown.append(Fact("render.range", chart=remote.name, wanted=wanted, today=today))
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
            *["--include-crds"] * chart.with_crds,
            *(f"--api-versions={name}" for name in api_versions),
            *chart.settings,
        ]
        command = ["helm", "template", *flags, "--", chart.release[:53].rstrip("-."), folder]
        data = output_of(
            command, folder=scratch, environment=_confined(scratch), stdin=encode(values), sees_values=True
        )
        return data, [*unknown, *_left_open(chart, pathlib.Path(folder), data)]


def _left_open(chart: Chart, folder: pathlib.Path, data: bytes) -> Iterator[Fact]:
    if not chart.upgrades_crds and re.search(rb"^# Source: [^/]+(?:/charts/[^/]+)*/crds/", data, re.M):
        yield Fact("render.crds-stay")
    if chart.unknown:
        printed = set(map(os.fsdecode, _SOURCE.findall(data)))
        silent = (file for file in folder.rglob("*.y*ml") if file.name not in printed and file.is_file())
        if any("templates" in file.parts and _DEFINES_CRD.search(file.read_bytes()) for file in silent):
            raise Unfollowed(Fact("render.values-decide", names=chart.unknown))
        yield Fact("render.values-unknown", names=chart.unknown)


def _confined(scratch: str) -> dict[str, str]:
    """A repository's index can name a plugin by the scheme of a URL, so helm finds none."""
    return {
        "HELM_PLUGINS": os.path.join(scratch, "no-plugins"),
        "HELM_REPOSITORY_CACHE": os.path.join(scratch, "cache"),
        "HELM_DEBUG": "false",
        "KUBECONFIG": os.devnull,
    }


def _pull(remote: Remote, home: str, scratch: str) -> None:
    repository, environment = remote.repository.rstrip("/"), _confined(scratch)

    def helm(*arguments: str) -> bytes:
        return output_of(["helm", *arguments], folder=scratch, environment=environment)

    if not _NAME.fullmatch(remote.name) or not repository.startswith(("https://", "http://", "oci://", "@")):
        raise Unfollowed(Fact("render.bad-address", address=without_login(f"{repository}/{remote.name}")))
    flags = [f"--version={remote.version}"] if remote.version and not remote.reference else []
    if repository.startswith("oci://"):
        chart = f"{repository}/{remote.name}{remote.reference}"
        if _LOOPBACK.fullmatch(repository):
            flags.append("--plain-http")
        elif remote.plain_http:  # the files must not make helm send a login in the clear
            flags.append("--plain-http")
            environment |= {"HELM_REGISTRY_CONFIG": f"{scratch}/no-login.json", "DOCKER_CONFIG": scratch}
    elif added := _added_as(repository, scratch):  # helm uses a login only under that name
        helm("repo", "update", "--", added)
        chart = f"{added}/{remote.name}"
    else:
        chart = remote.name
        flags.append(f"--repo={repository}")
    download = tempfile.mkdtemp(dir=scratch)
    helm("pull", "--untar", f"--destination={download}", *flags, "--", chart)
    os.makedirs(os.path.dirname(home), exist_ok=True)
    for found in list(pathlib.Path(download).glob("*/Chart.yaml"))[:1]:
        found.parent.rename(home)


def _added_as(repository: str, scratch: str) -> str | None:
    try:
        listing = output_of(
            ["helm", "repo", "list", "-o=json"], folder=scratch, environment=_confined(scratch)
        )
    except Unfollowed:  # Helm 3 fails if there is none
        return None
    for item in items(decode(listing or b"[]")):
        if repository in (text(item, "url").rstrip("/"), f"@{text(item, 'name')}"):
            return text(item, "name")
    return None
