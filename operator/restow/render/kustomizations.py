"""Builds a copy of a kustomization that holds only what it names in the repository.

Each kustomization gets a numbered folder, with its files inside. So kustomize's own rule, that it loads no
file from outside that folder, stays in force, although Flux lets a repository name `../file.yaml`.
"""

import contextlib
import posixpath
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from restow.files.disk import KUSTOMIZATIONS
from restow.files.parsing import parse_documents
from restow.model.facts import BadInput, Fact
from restow.model.values import Json, dig, encode
from restow.render.charts import Chart, Local, Remote, local_chart, values_file
from restow.render.fields import items, mapping, text
from restow.render.helm import template
from restow.render.programs import Unfollowed, output_of, scratch_folder, write_files
from restow.render.revisions import Revision

# kustomize reads keys in any case.
_RESOURCES = ("resources", "bases", "components")
_PLUGINS = ("generators", "transformers", "validators")
_FILES = ("path", "paths", "files", "env", "envs", "patchesstrategicmerge", "configurations", "crds")
REMOTE = re.compile(r"(?:https?://|github\.com/)\w\S*")
_MOST_FOLDERS = 2000


@dataclass(frozen=True)
class Folder:
    """A folder of this repository that an installer applies."""

    path: str
    overlay: Json  # what the installer adds, as parts of a kustomization
    variables: dict[str, str] = field(default_factory=dict)
    recursive: bool = True


def inflated(revision: Revision, folder: str, kustomization: Json, entry: Any) -> Chart:
    """Returns the chart that an entry of `helmCharts` pins."""
    origin: Remote | Local = Remote(text(entry, "repo"), text(entry, "name"), text(entry, "version"))
    if not text(entry, "repo"):
        home = text(kustomization, "helmGlobals", "chartHome") or "charts"
        origin = local_chart(revision, revision.existing(folder, f"{home}/{text(entry, 'name')}"))
    values = [mapping(entry, "valuesInline")]
    if path := text(entry, "valuesFile"):
        own = values_file(revision, folder, path)
        values = {"merge": [*values, own], "replace": values}.get(text(entry, "valuesMerge"), [own, *values])
    values += (values_file(revision, folder, str(path)) for path in items(entry, "additionalValuesFiles"))
    return Chart(
        origin=origin,
        release=text(entry, "releaseName") or "release",
        namespace=text(entry, "namespace") or "default",
        values=values,
        with_crds=dig(entry, "includeCRDs") is True,
        by_helm=False,
    )


@dataclass(init=False)
class Build:
    """The copy of a `kustomization` that stands in a folder, or that an installer would put there."""

    files: dict[str, bytes]
    charts: dict[str, Chart]  # by the file that each is rendered to
    obstacle: Fact | None  # the first; the copying goes on, as a change to any file counts

    def __init__(self, revision: Revision, folder: str, kustomization: Json) -> None:
        self.files, self.charts, self.obstacle = {}, {}, None
        self.paths: set[str] = set()  # the files and folders of the repository that it takes
        self.fetches = False
        self._revision = revision
        self._homes: dict[str, int] = {}  # the number of each folder's copy
        self._pending = [(0, folder, kustomization)]
        while self._pending:
            self._copy(*self._pending.pop())

    def run(self) -> tuple[bytes, list[Fact]]:
        """Returns what kustomize prints, and what may differ on the cluster."""
        files, unknown = dict(self.files), []
        for path, chart in self.charts.items():
            files[path], left_open = template(chart)
            unknown += left_open
        command = ["kustomize", "build"] if shutil.which("kustomize") else ["kubectl", "kustomize"]
        # Over ssh or from a file, Git could be made to run a command or to read another repository.
        environment = {"GIT_ALLOW_PROTOCOL": "https:http", "GIT_TERMINAL_PROMPT": "0"}
        with scratch_folder() as scratch:
            write_files(scratch, files)
            data = output_of([*command, "./0"], folder=scratch, environment=environment, sees_values=True)
        return data, unknown

    @contextlib.contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except (Unfollowed, BadInput) as error:
            self.obstacle = self.obstacle or error.fact

    def _copy(self, home: int, folder: str, kustomization: Json) -> None:
        copy: Json = {}
        for written, value in kustomization.items():
            if (key := written.casefold()) in _RESOURCES + _PLUGINS:
                for entry in items(value):
                    with self._noting():
                        name = self._entry(home, folder, str(entry), is_plugin=key in _PLUGINS)
                        copy.setdefault(key, []).append(name)
            elif key == "helmcharts":
                for entry in items(value):
                    with self._noting():
                        name = f"chart-{len(self.charts)}.yaml"
                        self.charts[f"{home}/{name}"] = inflated(self._revision, folder, kustomization, entry)
                        copy.setdefault("resources", []).append(name)
            elif key != "helmglobals":
                copy[written] = self._with_files(home, folder, value, key)
        self.fetches |= bool(self.charts)
        self.files[f"{home}/kustomization.yaml"] = encode(copy)

    def _entry(self, home: int, folder: str, entry: str, *, is_plugin: bool) -> str:
        """Copies a resource or a plugin's configuration, and returns the entry that names the copy."""
        if is_plugin and "\n" in entry:
            return self._configuration(home, folder, entry.encode()).decode()
        # kustomize takes a URL that it cannot parse for a path, which `..` could lead anywhere.
        if REMOTE.fullmatch(entry) and ".." not in entry and not is_plugin:
            self.fetches = True
            return entry
        if "://" in entry or entry.startswith("git@"):
            self.files[f"{home}/refused-{len(self.files)}"] = entry.encode()  # so that a change to it counts
            raise Unfollowed(Fact("render.bad-base"))
        self.paths.add(real := self._revision.existing(folder, entry))
        if self._revision.is_file(real):
            data = self._revision.read(real)
            return self._added(home, real, self._configuration(home, folder, data) if is_plugin else data)
        if real not in self._homes:
            file = self._revision.find(real, *KUSTOMIZATIONS)
            if not file or len(self._homes) > _MOST_FOLDERS:
                raise Unfollowed(Fact("render.missing", path=f"{real}/{KUSTOMIZATIONS[0]}"))
            self._homes[real] = len(self._homes) + 1
            self.paths.add(file)
            self._pending.append((self._homes[real], real, values_file(self._revision, "", file)))
        return f"../{self._homes[real]}"

    def _configuration(self, home: int, folder: str, data: bytes) -> bytes:
        """Copies the files that a plugin's configuration names, and returns it with their new names."""
        documents = [document.value for document in parse_documents(data, folder)]
        for item in documents:
            if text(item, "apiVersion") != "builtin":  # kustomize would refuse it too, less clearly
                self.obstacle = self.obstacle or Fact("render.plugin", kind=text(item, "kind"))
        return b"\n---\n".join(encode(self._with_files(home, folder, item, "")) for item in documents)

    def _with_files(self, home: int, folder: str, value: Any, key: str) -> Any:
        """Copies the files that the value of a key names, and returns it with their new names."""
        if isinstance(value, dict):
            return {
                name: self._with_files(home, folder, item, name.casefold()) for name, item in value.items()
            }
        if isinstance(value, list):
            return [self._with_files(home, folder, item, key) for item in value]
        if key in _FILES and isinstance(value, str) and "\n" not in value:
            name, equals, path = value.rpartition("=") if key == "files" else ("", "", value)
            with contextlib.suppress(Unfollowed):  # a field's path, or a file that kustomize will refuse
                if self._revision.is_file(real := self._revision.resolve(folder, path)):
                    self.paths.add(real)
                    return name + equals + self._added(home, path, self._revision.read(real))
        return value

    def _added(self, home: int, path: str, data: bytes) -> str:
        """Adds a file, and returns its path. It keeps its name, which a generator takes for a key."""
        copy = f"files/{len(self.files)}/{posixpath.basename(path)}"
        self.files[f"{home}/{copy}"] = data
        return copy
