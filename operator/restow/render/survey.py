"""Finds what some paths of one revision install, following each pin that leads into the repository.

It runs a program only where the output may hold more pins. All else is left as a part, to render if needed.
"""

import contextlib
import functools
import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

from restow.files.reading import KUSTOMIZATIONS, objects_in
from restow.files.source import Source
from restow.model.facts import BadInput, Fact, Place
from restow.model.paths import Path
from restow.model.values import Json, dig, encode
from restow.render import argo_cd, flux
from restow.render.charts import Chart, Local, local_chart, merged
from restow.render.helm import chart_part
from restow.render.kustomizations import Build, inflated, is_remote, kustomization_in
from restow.render.parts import Output, Part, Unfollowed, items, text, unfollowed
from restow.render.pins import ARGO_CD, FLUX, Folder, Object
from restow.render.programs import without_login
from restow.render.revisions import Revision
from restow.render.unrendered import pins_in

SUFFIXES = (".yaml", ".yml", ".json")
_PLAIN = {"apiVersion", "kind", "metadata", "namespace", "resources", "bases", "helmCharts", "helmGlobals"}
_MOST_WAYS = 256  # to one path, each with other values
_INSTALLER = re.compile(rb"\.fluxcd\.io/v|kind: *[\"']?Application(?:Set)?\b")


@dataclass
class Memory:
    """What the two revisions have in common is parsed and built once."""

    parse: Callable[[bytes, str], Source] = field(default_factory=lambda: functools.cache(Source))
    _outputs: list[tuple[object, Output]] = field(default_factory=list)

    def render(self, part: Part) -> Output:
        output = next((output for inputs, output in self._outputs if inputs == part.inputs), None)
        if output is None:
            self._outputs.append((part.inputs, output := part.render()))
        return output


@dataclass(frozen=True)
class _Way:
    """How a file was reached."""

    namespace: str = ""
    variables: tuple[tuple[str, str], ...] = ()
    start: str | None = None  # where it began, unless at an installer's object


class Survey:
    def __init__(self, revision: Revision, paths: Sequence[str], memory: Memory) -> None:
        self.revision, self._memory = revision, memory
        self._sources: list[tuple[str | None, Source]] = []  # each with the start of its way
        self._parts: list[tuple[str | None, Part]] = []
        self._objects: dict[tuple[str, str], list[Object]] = defaultdict(list)
        self._charts: list[tuple[str | None, Chart]] = []
        self._pending: list[Object] = []
        self._taken: set[str] = set()  # what something else includes, and so does not count by itself
        self._seen: dict[str, set[object]] = defaultdict(set)
        for path in paths:
            for start in self._starts(path):
                self._visit(start, _Way(start=start))
        self._follow_pins()
        self.sources = [*dict.fromkeys(item for start, item in self._sources if start not in self._taken)]
        parts = (part for start, part in self._parts if start not in self._taken)
        self.parts = [self._with_unreached(part) if _is_blind(part) else part for part in parts]
        self.charts = [chart for start, chart in self._charts if start not in self._taken]

    def _follow_pins(self) -> None:
        """Folders come first, as a HelmRelease may have its source or its values in any of them."""
        releases = []
        while self._pending:
            obj = self._pending.pop(0)
            if obj.is_a(FLUX, "HelmRelease"):
                releases.append(obj)
            elif obj.is_a(FLUX, "Kustomization"):
                with self._following(obj, ("spec", "path")):
                    self._apply(flux.folder_of(obj, self), obj, obj.place(("spec", "path")))
            elif obj.is_a(ARGO_CD, "Application"):
                for at, source in argo_cd.sources_of(obj.value):
                    with self._following(obj, where := (*at, "targetRevision")):
                        self._apply(argo_cd.installed_by(obj, source, self), obj, obj.place(where))
            elif obj.is_a(ARGO_CD, "ApplicationSet"):
                with self._following(obj, ("spec", "template")):
                    raise Unfollowed(Fact("render.generated"))
        for obj in releases:
            with self._following(obj, ("spec", "chart", "spec", "version")):
                chart, place = flux.chart_of(obj, self)
                self._apply(chart, obj, place)
        if self._pending:
            self._follow_pins()

    def _following(self, obj: Object, at: Path) -> contextlib.AbstractContextManager[None]:
        return self._noting(f"{obj.kind} {obj.name}", lambda: obj.place(at), obj.spec, obj.found_in)

    @contextlib.contextmanager
    def _noting(
        self, name: str, place: Callable[[], Place], inputs: object, start: str | None
    ) -> Iterator[None]:
        try:
            yield
        except RecursionError:
            self._parts.append((None, unfollowed(name, place(), inputs, Unfollowed(Fact("render.endless")))))
        except (Unfollowed, BadInput) as error:
            cause = error.fact.kind, error.fact.particulars if isinstance(error, Unfollowed) else None
            self._parts.append((start, unfollowed(name, place(), (inputs, cause), error)))

    def _apply(self, target: Chart | Folder, by: Object, place: Place) -> None:
        if isinstance(target, Chart):
            if isinstance(target.origin, Local) and by.found_in != target.origin.folder:
                self._taken.add(target.origin.folder)
            return self._add_chart(target, place, _Way(start=by.found_in))
        way = _Way(text(target.overlay, "namespace"), tuple(target.variables.items()))
        starts = self._starts(target.path, recursive=target.recursive)
        self._taken.update(starts)
        if target.overlay.keys() <= _PLAIN:
            for start in starts:
                self._visit(start, way)
        elif self._is_new(target.path, encode(target.overlay), way):
            resources = [posixpath.relpath(start or ".", target.path or ".") for start in starts]
            self._build(target.path, target.overlay | {"resources": resources}, place, way)
        return None

    def _is_new(self, path: str, *how: object) -> bool:
        if len(seen := self._seen[path]) > _MOST_WAYS:
            raise Unfollowed(Fact("render.endless"))
        is_new = how not in seen
        seen.add(how)
        return is_new

    def _starts(self, path: str, *, recursive: bool = True) -> list[str]:
        """The charts, the kustomizations and the loose files at or below a path."""
        revision, marks = self.revision, {"Chart.yaml", *KUSTOMIZATIONS}
        if not revision.is_folder(path):
            return [posixpath.dirname(path) if posixpath.basename(path) in marks else path]
        if marks.intersection(names := revision.names(path)):
            return [path]
        found: list[str] = []
        for below in (posixpath.join(path, name) for name in names if not name.startswith(".")):
            if revision.link(below) is None and revision.is_folder(below):
                found += self._starts(below) if recursive else ()
            elif below.lower().endswith(SUFFIXES):
                found.append(below)
        return found

    def _visit(self, path: str, way: _Way) -> None:
        if not self._is_new(path, way):
            return None
        revision, data = self.revision, None
        with self._noting(path, lambda: Place(revision.shown(path), 1), None, way.start):
            if revision.is_file(real := revision.existing("", path)):
                file, data = real, revision.read(real)
            elif kustomization := kustomization_in(revision, real):
                file, data = kustomization, revision.read(kustomization)
            else:
                chart = Chart(origin=local_chart(revision, real))
                listing = self._parsed(revision.resolve(real, "Chart.yaml"))
                place = Place(listing.name, listing.line((0, "dependencies", 0, "version")))
                return self._add_chart(chart, place, way)
        if data is not None:
            with self._noting(path, lambda: Place(revision.shown(file), 1), data, way.start):
                source = self._memory.parse(data, revision.shown(file))
                if file == real:
                    self._add(source, file, way)
                else:
                    self._visit_kustomization(real, source, way)
        return None

    def _visit_kustomization(self, folder: str, source: Source, way: _Way) -> None:
        """One that only lists its parts needs no build, so each part is compared by itself."""
        kustomization = merged(value for value in source.values if isinstance(value, dict))
        if not kustomization.keys() <= _PLAIN:
            return self._build(folder, kustomization, Place(source.name, 1), way)
        way = replace(way, namespace=way.namespace or text(kustomization, "namespace"))
        for key in ("resources", "bases", "helmCharts"):
            for index, entry in enumerate(items(kustomization, key)):

                def place(at: Path = (0, key, index, "version")) -> Place:
                    return Place(source.name, source.line(at))

                with self._noting(folder or ".", place, entry, way.start):
                    if key == "helmCharts":
                        self._add_chart(inflated(self.revision, folder, kustomization, entry), place(), way)
                    elif is_remote(str(entry)) or ":" in str(entry):
                        build = Build(self.revision, folder, {"resources": [entry]})
                        self._parts.append((way.start, build.part(without_login(str(entry)), place())))
                    else:
                        self._taken.add(real := self.revision.existing(folder, str(entry)))
                        self._visit(real, way)
        return None

    def _build(self, folder: str, kustomization: Json, place: Place, way: _Way) -> None:
        build = Build(self.revision, folder, kustomization)
        self._taken |= build.paths
        self._charts += ((way.start, chart) for chart in build.charts.values())
        part = build.part(folder or ".", place)
        if build.fetches and not any(map(_INSTALLER.search, build.files.values())):
            self._parts.append((way.start, part))
        else:
            self._look_into(part, folder, way, sorted(build.paths))

    def _add_chart(self, chart: Chart, place: Place, way: _Way) -> None:
        part, origin = chart_part(chart, place), chart.origin
        self._charts.append((way.start, chart))
        self._taken.update(origin.folders[1:] if isinstance(origin, Local) else ())
        if not isinstance(origin, Local) or not any(map(_INSTALLER.search, origin.files.values())):
            self._parts.append((way.start, part))
        elif self._is_new(origin.folder, chart.release, encode([chart.values, chart.settings]), way):
            self._look_into(part, origin.folder, way, ())

    def _look_into(self, part: Part, folder: str, way: _Way, inputs: Sequence[str]) -> None:
        try:
            output = self._memory.render(part)
        except Unfollowed as error:
            self._parts.append((way.start, unfollowed(part.name, part.place, part.inputs, error)))
        else:
            self._add(output.source, f"{folder}/", way, inputs)
            if output.unknown:
                self._parts.append((way.start, part))

    def _parsed(self, file: str) -> Source:
        return self._memory.parse(self.revision.read(file), self.revision.shown(file))

    def _add(self, source: Source, file: str, way: _Way, inputs: Sequence[str] = ()) -> None:
        self._sources.append((way.start, source))
        written = functools.cache(lambda: self._index(self._with_pins(inputs)))
        for obj in _objects(source, file, way):
            if inputs:
                obj = replace(obj, place=functools.partial(_as_written, obj, written))
            for key in obj.known_as:
                self._objects[key].append(obj)
            self._pending.append(obj)

    def _with_pins(self, files: Iterable[str]) -> Iterator[tuple[str, Source]]:
        """Reads those of the files that may hold a pin or its source."""
        for file in files:
            with contextlib.suppress(BadInput):
                if self.revision.link(file) is None and self.revision.is_file(file):
                    is_listing = file.endswith(("Chart.yaml", *KUSTOMIZATIONS))
                    if is_listing or _INSTALLER.search(self.revision.read(file)):
                        yield file, self._parsed(file)

    def _index(self, files: Iterable[tuple[str, Source]]) -> dict[tuple[str, str], list[Object]]:
        found = defaultdict(list)
        for obj in (obj for file, source in files for obj in _objects(source, file, _Way())):
            for key in obj.known_as:
                found[key].append(obj)
        return found

    @functools.cached_property
    def _everywhere(self) -> list[tuple[str, Source]]:
        return [*self._with_pins(file for file in self.revision.walk("") if file.endswith(SUFFIXES))]

    @functools.cached_property
    def _elsewhere(self) -> dict[tuple[str, str], list[Object]]:
        return self._index(self._everywhere)

    def _with_unreached(self, part: Part) -> Part:
        """What restow cannot follow may lead to any pin that it has not reached, so it changes with them."""
        reached = self._taken | self._seen.keys()
        rest = (source for file, source in self._everywhere if not {file, posixpath.dirname(file)} & reached)
        return replace(part, inputs=(part.inputs, Counter(pins_in(rest))))

    def find(self, kind: str, name: str, namespace: str, near: Object) -> Object | None:
        """A source may lie outside the given paths. Of several, the nearest file is meant."""

        def fitting(objects: Iterable[Object]) -> list[Object]:
            return [obj for obj in objects if not namespace or obj.namespace in (namespace, "")]

        found = fitting(self._objects.get((kind, name), ()))
        if not found and kind not in ("ConfigMap", "Secret"):
            found = fitting(self._elsewhere.get((kind, name), ()))
        return max(
            found,
            key=lambda obj: (
                obj.found_in not in self._taken,
                len(posixpath.commonpath([f"/{obj.file}", f"/{near.file}"])),
            ),
            default=None,
        )

    @functools.cached_property
    def _remotes(self) -> set[str]:
        with contextlib.suppress(Unfollowed):
            lines = os.fsdecode(self.revision.git("remote", "--verbose")).splitlines()
            return {_project(url) for line in lines if re.search("[:@]", url := line.split()[1])}
        return set()

    def is_here(self, url: str) -> bool:
        """A checkout with no remote has no name, so there only the path tells."""
        return not self._remotes or _project(url) in self._remotes


def _is_blind(part: Part) -> bool:
    """Whether it may install any folder of this repository."""
    cause = part.obstacle
    if cause is None or cause.particulars.get("by") == "HelmRelease":
        return False
    return cause.kind in ("render.generated", "render.plugin", "render.no-source")


def _project(url: str) -> str:
    """Its name, which is alike over ssh and https, on a mirror and in a fork."""
    return re.split("[/:]", url.lower().rstrip("/").removesuffix(".git"))[-1]


def _objects(source: Source, file: str, way: _Way) -> Iterator[Object]:
    def place(at: Path, path: Path) -> Place:
        return Place(source.name, source.line((*at, *path)))

    for at, value in objects_in(source.values, ()):
        if FLUX in text(value, "apiVersion") or text(value, "kind") == "ConfigMap":
            value = cast(Json, flux.substituted(value, dict(way.variables)))
        namespace = way.namespace or text(value, "metadata", "namespace")
        yield Object(value, namespace, file, functools.partial(place, at), way.start)


def _as_written(
    built: Object, written: Callable[[], dict[tuple[str, str], list[Object]]], path: Path
) -> Place:
    """The line that gave a built object its value, be it in a patch."""
    alike = written().get((built.kind, built.name), [])
    return next((obj for obj in alike if dig(obj.value, *path) == dig(built.value, *path)), built).place(path)
