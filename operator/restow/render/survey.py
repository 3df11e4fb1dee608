"""Finds what some paths of one revision install, following each pin that leads into the repository.

It runs a program only where the output may hold more pins. All else is left as a part, to render if needed.
"""

import contextlib
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from restow.files.disk import CHART, KUSTOMIZATIONS
from restow.files.source import Source
from restow.model.facts import BadInput, Fact, Place
from restow.model.values import Json, encode
from restow.render import argo_cd, flux
from restow.render.charts import Chart, Local, local_chart, merged
from restow.render.fields import items, text
from restow.render.kustomizations import REMOTE, Build, Folder, inflated
from restow.render.objects import ARGO_CD, FLUX, INSTALLER, Catalog, Object, Way, files_with_pins, objects_of
from restow.render.parts import Part, Rendered
from restow.render.pins import pins_in
from restow.render.programs import Unfollowed, without_login
from restow.render.revisions import Revision

T = TypeVar("T")
Memory = list[tuple[Part, Rendered]]  # shared by two revisions, so that what they have in common runs once

_LISTINGS = (*KUSTOMIZATIONS, CHART)  # a folder with one of these is installed as a whole
# A kustomization with no other keys only lists its parts, and needs no build.
_PLAIN = {"apiVersion", "kind", "metadata", "namespace", "resources", "bases", "helmCharts", "helmGlobals"}
_MOST_WAYS = 256  # to one path, each with other values


class Survey:
    """Its results are the `sources` that it has read, the `parts` that are left, and all the `charts`."""

    def __init__(self, revision: Revision, paths: Iterable[str], memory: Memory) -> None:
        self.revision, self._memory = revision, memory
        self._found: list[tuple[Way, Source | Part | Chart]] = []
        self._included: set[str] = set()  # what something else includes, and so does not count by itself
        self._ways: dict[str, set[object]] = defaultdict(set)  # in which each path has been visited
        self._catalog = Catalog(revision, self._included)
        self._installers: list[Object] = []
        self._helm_releases: list[Object] = []
        for path in paths:
            for start in self._starts(path):
                self._visit(start, Way(start))
        # A HelmRelease comes last, as its source or its values may be in any folder that the others apply.
        while pending := self._installers or self._helm_releases:
            self._follow(pending.pop(0))
        self.sources = list(dict.fromkeys(self._counting(Source)))
        self.parts = [
            self._with_unreached(part) if _is_blind(part) else part for part in self._counting(Part)
        ]
        self.charts = self._counting(Chart)

    def _counting(self, kind: type[T]) -> list[T]:
        return [
            item for way, item in self._found if isinstance(item, kind) and way.start not in self._included
        ]

    def _starts(self, path: str, *, recursive: bool = True) -> list[str]:
        """Returns the charts, the kustomizations and the loose files at or below a path."""
        revision = self.revision
        if posixpath.basename(path) in _LISTINGS and not revision.is_folder(path):
            return [posixpath.dirname(path)]

        def enters(folder: str) -> bool:
            return (recursive or folder == path) and not revision.find(folder, *_LISTINGS)

        starts = revision.walk(path, enters=enters)
        return [start for start in starts if recursive or start == path or not revision.is_folder(start)]

    def _visit(self, path: str, way: Way) -> None:
        """Takes in a file, a kustomization or a chart."""
        if not self._is_new(path, way):
            return
        revision = self.revision
        with self._noting(path, Place(revision.shown(path), 1), None, way):
            real = revision.existing("", path)
            listing = revision.find(real, *_LISTINGS)
            if not listing and not revision.is_file(real):
                raise Unfollowed(Fact("render.missing", path=posixpath.join(real, KUSTOMIZATIONS[0])))
            file = revision.existing("", listing or real)
            with self._noting(path, Place(revision.shown(file), 1), revision.read(file), way):
                source = revision.source(file)
                if not listing:
                    self._add(source, way)
                elif listing.endswith(CHART):
                    place = Place(source.name, source.line((0, "dependencies", 0, "version")))
                    self._add_chart(Chart(origin=local_chart(revision, real)), place, way)
                else:
                    self._visit_kustomization(real, source, way)

    def _visit_kustomization(self, folder: str, source: Source, way: Way) -> None:
        """Takes a plain kustomization apart, so that each of its parts is compared by itself."""
        kustomization = merged(value for value in source.values if isinstance(value, dict))
        if not kustomization.keys() <= _PLAIN:
            self._add_build(folder, kustomization, Place(source.name, 1), way)
            return
        way = replace(way, namespace=way.namespace or text(kustomization, "namespace"))
        for key in ("resources", "bases", "helmCharts"):
            for index, entry in enumerate(items(kustomization, key)):
                place = Place(source.name, source.line((0, key, index, "version")))
                with self._noting(folder or ".", place, entry, way):
                    if key == "helmCharts":
                        self._add_chart(inflated(self.revision, folder, kustomization, entry), place, way)
                    elif REMOTE.match(str(entry)) or ":" in str(entry):
                        build = Build(self.revision, folder, {"resources": [entry]})
                        self._found.append(
                            (way, Part(without_login(str(entry)), place, build, build.obstacle))
                        )
                    else:
                        real = self.revision.existing(folder, str(entry))
                        self._included.add(real)
                        self._visit(real, way)

    def _add(self, source: Source, way: Way, originals: Sequence[Object] = ()) -> None:
        """Takes in some objects. The installers among them are followed later."""
        self._found.append((way, source))
        objects = objects_of([source], way, originals)
        self._catalog.add(objects)
        for obj in objects:
            if obj.is_a(FLUX, "HelmRelease"):
                self._helm_releases.append(obj)
            elif obj.is_a(FLUX, "Kustomization") or obj.is_a(ARGO_CD, "Application", "ApplicationSet"):
                self._installers.append(obj)

    def _follow(self, obj: Object) -> None:
        """Takes in what an installer's object installs. Where that fails, new values are a change too."""
        name, way = f"{obj.kind} {obj.name}", Way(obj.way.start)
        inputs: object = obj.spec, flux.values_for(obj, self._catalog)
        if obj.kind == "HelmRelease":
            with self._noting(name, obj.place(("spec", "chart", "spec", "version")), inputs, way):
                self._install(*flux.chart_of(obj, self._catalog), way)
        elif obj.kind == "Kustomization":
            with self._noting(name, place := obj.place(("spec", "path")), inputs, way):
                self._install(flux.folder_of(obj, self._catalog), place, way)
        elif obj.kind == "Application":
            for at, source in argo_cd.sources_of(obj.value):
                inputs = obj.spec, argo_cd.values_for(source, self.revision)
                with self._noting(name, place := obj.place((*at, "targetRevision")), inputs, way):
                    self._install(argo_cd.installed_by(obj, source, self.revision), place, way)
        else:
            part = Part(name, obj.place(("spec", "template")), (name, obj.spec), Fact("render.generated"))
            self._found.append((way, part))

    def _install(self, target: Chart | Folder, place: Place, way: Way) -> None:
        if isinstance(target, Chart):
            if isinstance(target.origin, Local) and target.origin.folder != way.start:
                self._included.add(target.origin.folder)
            self._add_chart(target, place, way)
            return
        way = Way(None, text(target.overlay, "namespace"), tuple(target.variables.items()))
        starts = self._starts(target.path, recursive=target.recursive)
        self._included.update(starts)
        if target.overlay.keys() <= _PLAIN:
            for start in starts:
                self._visit(start, way)
        elif self._is_new(target.path, encode(target.overlay), way):
            resources = [posixpath.relpath(start or ".", target.path or ".") for start in starts]
            self._add_build(target.path, target.overlay | {"resources": resources}, place, way)

    def _add_build(self, folder: str, kustomization: Json, place: Place, way: Way) -> None:
        build = Build(self.revision, folder, kustomization)
        part = Part(folder or ".", place, build, build.obstacle)
        self._included.update(build.paths)
        self._found += ((way, chart) for chart in build.charts.values())
        if build.fetches and not any(map(INSTALLER.search, build.files.values())):
            self._found.append((way, part))
        else:
            written = files_with_pins(self.revision, sorted(build.paths))
            self._look_into(part, way, objects_of(written.values()))

    def _add_chart(self, chart: Chart, place: Place, way: Way) -> None:
        part, origin = Part(chart.name, place, chart), chart.origin
        self._found.append((way, chart))
        if isinstance(origin, Local):
            self._included.update(origin.folders[1:])
        if not isinstance(origin, Local) or not any(map(INSTALLER.search, origin.files.values())):
            self._found.append((way, part))
        elif self._is_new(origin.folder, chart.release, encode([chart.values, chart.settings]), way):
            self._look_into(part, way)

    def _look_into(self, part: Part, way: Way, originals: Sequence[Object] = ()) -> None:
        """Renders a part now, for the pins and the sources that it may hold."""
        remembered = next((output for known, output in self._memory if known == part), None)
        try:
            rendered = remembered or part.render()
        except Unfollowed as error:
            self._found.append((way, Part(part.name, part.place, (part.name, part.inputs), error.fact)))
            return
        self._memory.append((part, rendered))
        self._add(rendered, way, originals)
        if rendered.unknown:  # which is to be told if the part has changed
            self._found.append((way, part))

    def _is_new(self, path: str, *how: object) -> bool:
        ways = self._ways[path]
        if len(ways) > _MOST_WAYS:
            raise Unfollowed(Fact("render.endless"))
        is_new = how not in ways
        ways.add(how)
        return is_new

    @contextlib.contextmanager
    def _noting(self, name: str, place: Place, inputs: object, way: Way) -> Iterator[None]:
        """Turns a failure into a part with an obstacle, which fails a check only if its `inputs` change."""
        try:
            yield
        except RecursionError:
            self._found.append((Way(), Part(name, place, (name, inputs), Fact("render.endless"))))
        except (Unfollowed, BadInput) as error:
            cause = error.fact if isinstance(error, Unfollowed) else error.fact.kind
            self._found.append((way, Part(name, place, (name, inputs, cause), error.fact)))

    def _with_unreached(self, part: Part) -> Part:
        """Makes a part change with every pin that the survey has not reached, as it may install any."""
        reached = self._included | self._ways.keys()
        files = self._catalog.all_files.items()
        rest = [source for file, source in files if reached.isdisjoint((file, posixpath.dirname(file)))]
        return replace(part, inputs=(part.inputs, Counter(pins_in(rest))))


def _is_blind(part: Part) -> bool:
    """Tells whether a part may install any folder of this repository."""
    cause = part.obstacle
    if cause is None or cause.particulars.get("by") == "HelmRelease":
        return False
    return cause.kind in ("render.generated", "render.plugin", "render.no-source")
