"""Finds the kustomizations of a repository, and reads each feature of kustomize as a use."""

import os
import re
from collections.abc import Iterator
from typing import Any

from restow.convert.finding import Finder
from restow.convert.folders import Folders
from restow.convert.kustomize.builds import Build, Builds
from restow.convert.kustomize.resources import Resources
from restow.convert.kustomize.uses import (
    ANY_DEPTH,
    Access,
    Field,
    Use,
    dotted,
    selecting,
    selector_at,
    slashed,
)
from restow.convert.spots import File, Spot
from restow.files.disk import KUSTOMIZATIONS, Disk, is_yaml
from restow.files.reading import objects_in
from restow.model.paths import Path
from restow.model.values import children

_PATCH_LISTS = ("patchesStrategicMerge", "patches", "patchesJson6902")  # in the order in which they run
# Kustomize's own field specs name these with the version v1 and no group, so they match a CRD of that kind.
_CORE_KINDS = (
    "ConfigMap|IngressClass|PersistentVolume|PersistentVolumeClaim|Pod|PriorityClass|ReplicationController"
    "|Secret|Service|ServiceAccount|StorageClass"
)
_GENERATORS = ("configMapGenerator", "secretGenerator")
_USE_CORE_SPECS = ("commonLabels", "labels", "namePrefix", "nameSuffix", *_GENERATORS)
_ONLY_GATHER = {"apiversion", "kind", "metadata", "resources", "bases", "nameprefix", "namesuffix"}


class Reader:
    def __init__(self, folders: Folders, finder: Finder, resources: Resources) -> None:
        self._folders, self._finder = folders, finder
        self.builds = Builds(folders, resources)
        self.uses: dict[Build, list[Use]] = {}
        self.data_files: list[tuple[Spot, File]] = []  # those that a generator takes as they are
        self._searched: set[File] = set()
        for path in folders.everything:
            if os.path.basename(path) in KUSTOMIZATIONS:
                self.builds.of_folder(os.path.dirname(path))
        self._read_builds()
        for path in folders.everything:
            if is_yaml(path) and re.search("patch|kustomize", folders.text_of(path)):
                self._find_deployers(folders.file(path))
        self._read_builds()

    def _read_builds(self) -> None:
        # The given ones come first, as the files that they name are given too.
        self.builds.all.sort(key=lambda build: not build.is_given)
        for build in self.builds.all:
            if build not in self.uses:
                self.builds.connect(build)
                self.uses[build] = list(self._kustomization(build, build.spec)) if build.spec else []

    def _find_deployers(self, file: File | None) -> None:
        """Finds the patches outside kustomizations, wherever they stand: in a chart's values, or a patch."""
        if file and file not in self._searched:
            self._searched.add(file)
            if file.host or os.path.basename(file.path) not in KUSTOMIZATIONS:
                for index, value in enumerate(file.source.values):
                    self._walk(Spot(file, (index,)), value)

    def _walk(self, spot: Spot, value: Any) -> None:
        fields, key = value if type(value) is dict else {}, spot.at[-1]
        if fields.get("apiVersion") == "builtin" or fields.get("kind") == "CustomResourceDefinition":
            return
        is_flux = key == "spec" and "sourceRef" in fields and ("path" in fields or "prune" in fields)
        entries = (entry for name in _PATCH_LISTS if name in fields for entry in spot / name)
        if is_flux or (fields and key == "kustomize") or any(map(_is_patch_entry, entries)):
            if any(fields.get(name) for name in (*_PATCH_LISTS, "components", "images", "commonLabels")):
                source = Spot(spot.file, spot.at[:-1]) if key == "kustomize" else spot
                self.builds.of_deployer(spot, None if "postRenderers" in spot.at else (source / "path").text)
        elif "patch" in fields and isinstance(fields.get("target"), dict):
            build = self.builds.of_deployer(spot, "")
            self.uses[build] = list(self._patch(build, spot))
        else:
            for step, item in children(value):
                if type(item) in (dict, list):
                    self._walk(Spot(spot.file, (*spot.at, step)), item)

    def _kustomization(self, build: Build, spec: Spot) -> Iterator[Use]:
        if not build.is_understood:
            yield Use(build, spec, is_opaque=True, is_global=True)
        for entry in spec / "patchesStrategicMerge":
            yield from self._by_name(build, entry)
        for entry in (*spec / "patches", *spec / "patchesJson6902"):
            yield from self._patch(build, entry)
        for label in spec / "labels":
            yield from _field_specs(build, label / "fields")
        if (spec / "images").value or (spec / "imageTags").value:
            yield _images(build, spec / "images")
        if used := next((key for key in _USE_CORE_SPECS if (spec / key).value), None):
            yield Use(build, spec / used, {"kind": _CORE_KINDS, "version": "v1"})
        yield from self._replacements(build, spec / "replacements")
        for var in spec / "vars":
            yield selecting(build, var / "objRef", fields=dotted(var / "fieldRef" / "fieldPath", Access.READ))
        for key in ("transformers", "validators"):
            for entry in spec / key:
                yield from self._transformers(build, entry, only_reads=key == "validators")
        for entry in spec / "configurations":
            yield from self._configuration(build, entry)
        schemas = [entry for entry in (*spec / "crds", spec / "openapi" / "path") if entry.text]
        for entry in schemas:
            yield from self._schema(build, entry)
        generators = [generator for key in _GENERATORS for generator in spec / key]
        generators += [each for entry in spec / "generators" for each in self._plugins(build, entry) or ()]
        for entry in schemas + [entry for generator in generators for entry in generator / "files"]:
            if file := self.builds.file(build, entry.text.rpartition("=")[2]):
                self.data_files.append((entry, file))

    def _documents(self, build: Build, spot: Spot) -> list[Spot] | None:
        """Returns what stands at a spot, in its text, or in the file that it names. None is unreadable."""
        if isinstance(spot.value, dict | list):
            return [spot]
        file = self.builds.file(build, spot.text)
        if file is None and re.search(r"[:\n]|^\[|^$", spot.text) and "://" not in spot.text[:10]:
            file = self._finder.guest(spot)
        if file is None or (file.is_template and not file.source.values):
            return None
        self._finder.search(file)
        self._find_deployers(file)
        found: list[Path] = []
        for index, value in enumerate(file.source.values):  # a list is one JSON patch, and a List has several
            found += [at for at, _ in objects_in(value, (index,))] if isinstance(value, dict) else [(index,)]
        return [Spot(file, at) for at in found]

    def _patch(self, build: Build, entry: Spot) -> Iterator[Use]:
        bodies = (entry / key for key in ("patch", "path", "jsonOp"))
        body = next((body for body in bodies if body.value), None)
        options = {
            "renames": bool((entry / "options" / "allowNameChange").value),
            "retypes": bool((entry / "options" / "allowKindChange").value),
        }
        if isinstance((target := entry / "target").value, dict):
            patches = self._documents(build, body) if body else []
            yield selecting(
                build,
                target,
                patches=patches or [],
                is_opaque=patches is None,
                takes_patterns=True,
                **options,
            )
        elif body:
            yield from self._by_name(build, body, **options)

    def _by_name(self, build: Build, entry: Spot, **more: Any) -> Iterator[Use]:
        """Reads patches that have no target, each of which names its one resource."""
        patches = self._documents(build, entry)
        if patches is None:
            yield Use(build, entry, is_opaque=True)
        for patch in patches or ():
            if (patch / "kind").text:
                selector = selector_at(patch) | {"name": (patch / "metadata" / "name").text}
                yield Use(build, patch, selector, [patch], by_name=True, **more)

    def _replacements(self, build: Build, entries: Spot) -> Iterator[Use]:
        for entry in entries:
            documents = self._documents(build, entry / "path") if (entry / "path").text else [entry]
            if documents is None:
                yield Use(build, entry, is_opaque=True)
            for document in documents or ():
                for replacement in list(document) or [document]:  # a file holds one, or a list of them
                    yield from _replacement(build, replacement)

    def _configuration(self, build: Build, entry: Spot) -> Iterator[Use]:
        documents = self._documents(build, entry)
        if documents is None:
            yield Use(build, entry, is_opaque=True, is_global=True)
        for document in documents or ():
            for key, _ in children(document.value):
                if str(key).lower() != "namereference":
                    yield from _field_specs(build, document / str(key), is_global=True)
            for referent in document / "nameReference":
                yield selecting(build, referent, is_global=True)
                yield from _field_specs(build, referent / "fieldSpecs", is_global=True)

    def _schema(self, build: Build, entry: Spot) -> Iterator[Use]:
        """Reads a schema, which tells kustomize how one version's lists merge, or which fields hold names."""
        text = self._folders.text_of(self.builds.path(build.folder, entry.text) or "")
        if kinds := [kind for kind in sorted(self._finder.targets.kinds) if kind in text or not text]:
            yield Use(build, entry, {"kind": "|".join(kinds)}, is_opaque=True, is_global=True)

    def _plugins(self, build: Build, entry: Spot) -> list[Spot] | None:
        """Returns the configurations of plugins. Of a folder, they are known only if nothing patches them."""
        found: list[Spot] = []
        pending, seen = [(build, entry)], set[str]()
        for owner, spot in pending:
            path = self.builds.path(owner.folder, spot.text)
            if not (path and Disk().find(path, *KUSTOMIZATIONS)):
                if (documents := self._documents(owner, spot)) is None:
                    return None
                found += documents
            elif path not in seen:
                seen.add(path)
                inner = self.builds.of_folder(path)
                keys = {str(key).lower() for key, _ in children(inner.spec and inner.spec.value)}
                if not (inner.spec and inner.is_understood and keys <= _ONLY_GATHER):
                    return None
                pending += [(inner, each) for key in ("resources", "bases") for each in inner.spec / key]
        return found

    def _transformers(self, build: Build, entry: Spot, *, only_reads: bool) -> Iterator[Use]:
        plugins = self._plugins(build, entry)
        if plugins is None:
            yield Use(build, entry, is_opaque=True)
        for plugin in plugins or ():
            if (plugin / "apiVersion").text == "builtin":
                yield from self._builtin(build, plugin)
            elif not only_reads:
                yield Use(build, plugin, is_opaque=True)

    def _builtin(self, build: Build, plugin: Spot) -> Iterator[Use]:
        kind = (plugin / "kind").text
        if kind in ("PatchTransformer", "PatchJson6902Transformer"):
            yield from self._patch(build, plugin)
        if kind == "ImageTagTransformer":
            yield _images(build, plugin)
        for entry in (*plugin / "paths", plugin / "patches"):  # of a PatchStrategicMergeTransformer
            if entry.text:
                yield from self._by_name(build, entry)
        for target in plugin / "targets":  # of a ValueAddTransformer
            fields = slashed(target / "fieldPath", Access.CREATE)
            yield selecting(build, target / "selector", fields=fields, takes_patterns=True)
        yield from self._replacements(build, plugin / "replacements")
        yield from _field_specs(build, plugin / "fieldSpecs")


def _is_patch_entry(entry: Spot) -> bool:
    """Tells kustomize's patches from those of Crossplane and others, whose lists have the same names."""
    return entry.at[-2] == "patchesStrategicMerge" or bool((entry / "patch").value)


def _replacement(build: Build, replacement: Spot) -> Iterator[Use]:
    if (source := replacement / "source").value:
        yield selecting(build, source, fields=dotted(source / "fieldPath", Access.READ))
    for target in replacement / "targets":
        paths = list(target / "fieldPaths") or [target / "fieldPaths"]
        fields = [each for path in paths for each in dotted(path, _access(target / "options"))]
        yield selecting(build, target / "select", fields=fields, takes_patterns=None)
        for rejected in target / "reject":
            yield selecting(build, rejected, takes_patterns=None)


def _field_specs(build: Build, specs: Spot, *, is_global: bool = False) -> Iterator[Use]:
    for spec in specs:
        yield selecting(build, spec, fields=slashed(spec / "path", _access(spec)), is_global=is_global)


def _images(build: Build, spot: Spot) -> Use:
    """Returns the use that changes the images of containers, which it does in any kind and at any depth."""
    fields = [Field(spot, (ANY_DEPTH, key, "image"), Access.SET) for key in ("containers", "initContainers")]
    return Use(build, spot, fields=fields)


def _access(options: Spot) -> Access:
    return Access.CREATE if (options / "create").value else Access.SET
