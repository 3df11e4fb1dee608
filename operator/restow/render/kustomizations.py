"""Builds a copy of a kustomization that holds only what it names in the repository.

Each kustomization gets a numbered folder, with its files inside. So kustomize's own rule, that it loads no
file from outside that folder, stays in force, although Flux lets a repository name `../file.yaml`.
"""

import contextlib
import posixpath
import re
import shutil
from collections.abc import Iterator
from typing import Any

from restow.files.parsing import parse_documents
from restow.files.reading import KUSTOMIZATIONS
from restow.model.facts import BadInput, Fact, Place, RestowError
from restow.model.values import Json, dig, encode
from restow.render.charts import Chart, Local, Remote, local_chart, values_file, values_in
from restow.render.helm import template
from restow.render.parts import Output, Part, Rendered, Unfollowed, items, mapping, text, unfollowed
from restow.render.programs import output_of, scratch_folder, write_files
from restow.render.revisions import Revision

# kustomize reads keys in any case.
_RESOURCES = ("resources", "bases", "components")
_PLUGINS = ("generators", "transformers", "validators")
_FILES = ("path", "paths", "files", "env", "envs", "patchesstrategicmerge", "configurations", "crds")
_REMOTE = re.compile(r"(?:https?://|github\.com/)\w\S*")
_MOST_FOLDERS = 2000


def kustomization_in(revision: Revision, folder: str) -> str | None:
    files = (revision.resolve(folder, name) for name in KUSTOMIZATIONS)
    return next(filter(revision.is_file, files), None)


def is_remote(entry: str) -> bool:
    """kustomize takes a URL that it cannot parse for a path, which `..` could lead anywhere."""
    return _REMOTE.fullmatch(entry) is not None and ".." not in entry


def inflated(revision: Revision, folder: str, kustomization: Json, entry: Any) -> Chart:
    """The chart that an entry of `helmCharts` pins."""
    origin: Remote | Local = Remote(text(entry, "repo"), text(entry, "name"), text(entry, "version"))
    if not text(entry, "repo"):
        home = text(kustomization, "helmGlobals", "chartHome") or "charts"
        origin = local_chart(revision, revision.existing(folder, f"{home}/{text(entry, 'name')}"))
    own = [values_file(revision, folder, path) for path in filter(None, [text(entry, "valuesFile")])]
    more = [values_file(revision, folder, str(path)) for path in items(entry, "additionalValuesFiles")]
    inline, merge = mapping(entry, "valuesInline"), text(entry, "valuesMerge") if own else ""
    return Chart(
        origin=origin,
        release=text(entry, "releaseName") or "release",
        namespace=text(entry, "namespace") or "default",
        values=[*{"merge": [inline, *own], "replace": [inline]}.get(merge, [*own, inline]), *more],
        with_crds=dig(entry, "includeCRDs") is True,
        by_helm=False,
    )


class Build:
    """`kustomization` stands in `folder`, or is one that an installer would put there."""

    def __init__(self, revision: Revision, folder: str, kustomization: Json) -> None:
        self.files: dict[str, bytes] = {}
        self.charts: dict[str, Chart] = {}  # by the file that each is rendered to
        self.paths: set[str] = set()  # the files and folders of the repository that it takes
        self.fetches = False
        self._revision = revision
        self._homes: dict[str, int] = {}
        self._errors: list[RestowError] = []  # the copying goes on, as a change to any file counts
        pending = self._pending = [(0, folder, kustomization)]
        while pending:
            self._copy(*pending.pop())

    def part(self, name: str, place: Place) -> Part:
        inputs = self.files, self.charts
        if self._errors:
            return unfollowed(name, place, inputs, self._errors[0])
        return Part(name=name, place=place, inputs=inputs, render=lambda: self._run(place))

    def _run(self, place: Place) -> Output:
        charts = {path: template(chart) for path, chart in self.charts.items()}
        command = ["kustomize", "build"] if shutil.which("kustomize") else ["kubectl", "kustomize"]
        # Over ssh or from a file, Git could be made to run a command or to read another repository.
        environment = {"GIT_ALLOW_PROTOCOL": "https:http", "GIT_TERMINAL_PROMPT": "0"}
        with scratch_folder() as scratch:
            write_files(scratch, self.files | {path: data for path, (data, _) in charts.items()})
            data = output_of([*command, "./0"], folder=scratch, environment=environment, sees_values=True)
        return Output(Rendered(data, place), [fact for _, unknown in charts.values() for fact in unknown])

    @contextlib.contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except (Unfollowed, BadInput) as error:
            self._errors.append(error)

    def _copy(self, home: int, folder: str, kustomization: Json) -> None:
        copy: Json = {}
        for written, value in kustomization.items():
            if (key := written.casefold()) in _RESOURCES + _PLUGINS:
                for entry in items(value):
                    with self._noting():
                        copy.setdefault(key, []).append(
                            self._entry(home, folder, str(entry), key in _PLUGINS)
                        )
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

    def _entry(self, home: int, folder: str, entry: str, is_plugin: bool) -> str:
        if is_plugin and "\n" in entry:
            return self._configuration(home, folder, entry.encode()).decode()
        if is_remote(entry) and not is_plugin:
            self.fetches = True
            return entry
        if "://" in entry or entry.startswith("git@"):
            self.files[f"{home}/refused-{len(self.files)}"] = entry.encode()
            raise Unfollowed(Fact("render.bad-base"))
        self.paths.add(real := self._revision.existing(folder, entry))
        if self._revision.is_file(real):
            data = self._revision.read(real)
            return self._added(home, real, self._configuration(home, folder, data) if is_plugin else data)
        if real not in self._homes:
            if not (file := kustomization_in(self._revision, real)) or len(self._homes) > _MOST_FOLDERS:
                raise Unfollowed(Fact("render.missing", path=f"{real}/{KUSTOMIZATIONS[0]}"))
            self._homes[real] = len(self._homes) + 1
            self.paths.add(file)
            self._pending.append((self._homes[real], real, values_in(self._revision.read(file), file)))
        return f"../{self._homes[real]}"

    def _configuration(self, home: int, folder: str, data: bytes) -> bytes:
        """kustomize runs no plugin but its own without a flag. This only says so more clearly."""
        documents = [document.value for document in parse_documents(data, folder)]
        for kind in (text(item, "kind") for item in documents if text(item, "apiVersion") != "builtin"):
            self._errors.append(Unfollowed(Fact("render.plugin", kind=kind)))
        return b"\n---\n".join(encode(self._with_files(home, folder, item, "")) for item in documents)

    def _with_files(self, home: int, folder: str, value: Any, key: str) -> Any:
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
        """It keeps its name, which a generator takes for a key."""
        copy = f"files/{len(self.files)}/{posixpath.basename(path)}"
        self.files[f"{home}/{copy}"] = data
        return copy
