"""Works out which kustomization includes which, and what that brings into each one's reach."""

from __future__ import annotations

import os
import pathlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from restow.convert.folders import Folders, shown
from restow.convert.kustomize.resources import UNKNOWN, Members, Resources
from restow.convert.spots import File, Spot
from restow.convert.templates import HOLE
from restow.files.disk import KUSTOMIZATIONS, Disk, repository_of
from restow.files.source import Source


@dataclass(eq=False)
class Build:
    """A kustomization, its like in a Flux or Argo CD object, or a plain folder that one of those deploys."""

    folder: str = ""  # real; the names in it are relative to this
    spec: Spot | None = None
    is_understood: bool = True
    is_given: bool = False
    parts: list[Build] = field(default_factory=list)
    components: list[Build] = field(default_factory=list)  # those of its parts that patch what it has built
    own: Members = 0
    built: Members = 0  # with those of its parts
    reach: Members = 0  # of its patches
    whole: Members = 0  # the reach of its configurations, which hold in every build that it is a part of


class Builds:
    def __init__(self, folders: Folders, resources: Resources) -> None:
        self._folders, self._resources = folders, resources
        self._by_folder: dict[str, Build] = {}
        self.all: list[Build] = []  # grows as their parts are found

    def of_folder(self, folder: str) -> Build:
        if folder not in self._by_folder:
            self._by_folder[folder] = build = Build(folder)
            self.all.append(build)
            if path := Disk().find(folder, *KUSTOMIZATIONS):
                file = self._folders.file(path)
                build.is_understood = file is not None and bool(file.source.values)
                build.is_given = file is not None and file.is_given
                blank = File(
                    path, b"", Source(b"", shown(path, os.path.realpath(path)))
                )  # so that it is named
                build.spec = Spot(file or blank, (0,))
        return self._by_folder[folder]

    def of_deployer(self, spec: Spot, path: str | None) -> Build:
        """Adds the build of an object that deploys a path of some repository, or with None a chart."""
        build = Build(spec=spec, own=UNKNOWN, is_given=spec.file.is_given)
        self.all.append(build)
        if path is not None and re.search(rf"\{{|{HOLE}|^$", path):  # it may come to be any folder
            for file in self._folders.given:
                build.own |= self._resources.of_file(file)
        elif path:
            real = os.path.realpath(spec.file.path)
            root = repository_of(real)
            for start in [root] if root else map(str, pathlib.PurePath(real).parents[:-1]):
                if (folder := self.path(start, path.lstrip("/") or ".")) and os.path.isdir(folder):
                    build.folder, build.own, build.parts = folder, 0, [self.of_folder(folder)]
                    break
        return build

    def path(self, folder: str, name: str) -> str | None:
        """Returns the real path of a name in a folder, or None if it is remote, absent or out of bounds."""
        if not (folder and name) or "\0" in name:
            return None
        real = os.path.realpath(os.path.join(folder, name))
        return real if os.path.exists(real) and self._folders.is_in_bounds(real) else None

    def file(self, build: Build, name: str) -> File | None:
        path = self.path(build.folder, name)
        return self._folders.file(path, may_be_given=build.is_given) if path else None

    def connect(self, build: Build) -> None:
        """Finds the resources and the parts of a build."""
        spec = build.spec
        if spec is None:
            names = list(Disk().walk(build.folder, enters=lambda folder: folder == build.folder))
        elif not build.is_understood:  # any word of it may name a part
            names = re.findall(r"[\w./-]+", self._folders.text_of(spec.file.path))
        else:
            names = [item.text for key in ("resources", "bases") for item in spec / key]
            if any((spec / key).value for key in ("helmCharts", "helmChartInflationGenerator", "generators")):
                build.own |= UNKNOWN
        for name in names:
            self._include(build, name)
        for item in spec / "components" if spec else ():
            if component := self._include(build, item.text):
                build.components.append(component)

    def _include(self, build: Build, name: str) -> Build | None:
        """Adds a file or a folder to a build. Returns the part that a folder is."""
        path = self.path(build.folder, name)
        if path and os.path.isdir(path):
            build.parts.append(self.of_folder(path))
            return build.parts[-1]
        file = self.file(build, name)
        build.own |= self._resources.of_file(file) if file else UNKNOWN
        return None

    def settle(self) -> list[Build]:
        """Works out every build's sets. Returns the builds, each after its parts."""
        order = list(self._parts_first())
        included = {component for build in order for component in build.components}
        for build in order:
            build.built = build.own
            for part in build.parts:
                build.built |= part.built
        for build in reversed(order):
            is_loose = build.spec and (build.spec / "kind").text == "Component" and build not in included
            build.reach |= build.built | (UNKNOWN if is_loose else 0)
            build.whole |= build.reach
            for component in build.components:
                component.reach |= build.reach
            for part in build.parts:
                part.whole |= build.whole
        return order

    def _parts_first(self) -> Iterator[Build]:
        seen: set[Build] = set()
        stack = [(build, False) for build in reversed(self.all)]  # a chain may be too long for recursion
        while stack:
            build, is_done = stack.pop()
            if is_done:
                yield build
            elif build not in seen:
                seen.add(build)
                stack += [(build, True), *((part, False) for part in reversed(build.parts))]
