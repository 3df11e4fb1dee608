"""Searches files for every mention of a version of the CRDs, also in YAML that stands as text."""

import os
import re
from collections.abc import Iterator
from typing import Any

from restow.convert.mentions import Mention, Role, Stray, notice_at
from restow.convert.request import Targets
from restow.convert.spots import File, Spot
from restow.convert.templates import HOLE
from restow.files.reading import objects_in
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice
from restow.model.paths import Path
from restow.model.reasons import Reason
from restow.model.schema.claims import LAST_APPLIED
from restow.model.values import Json, children

_API_VERSION = re.compile(r"(?<![\w.-])([a-z0-9-]++(?:\.[a-z0-9-]++)++)/(v[0-9][a-z0-9]*)")
_NOT_TEXT = frozenset({"apiVersion", LAST_APPLIED})


class Finder:
    def __init__(self, targets: Targets) -> None:
        self.targets = targets
        self.mentions: dict[Spot, Mention] = {}  # each after its holder
        self.strays: dict[Spot, list[Stray]] = {}
        self.warnings: list[Notice] = []
        self._known_kinds = set(targets.crds)
        self._found: dict[File, list[Mention]] = {}
        self._guests: dict[Spot, File | None] = {}

    def search(self, file: File) -> list[Mention]:
        """Returns the mentions in a file. Only a file that was given has any."""
        if file in self._found or not file.is_given:
            return self._found.get(file, [])
        self._found[file] = []
        are_manifests = not (file.host and _is_in_values(file.host))
        for at, obj in objects_in(file.source.values, ()):
            self._note_unchecked(Spot(file, at), obj)
            if obj.get("kind") != "CustomResourceDefinition":
                self._walk(file, at, obj, is_manifest=are_manifests)
        if file.is_template:
            self.strays[Spot(file, ())] = list(self._strays_of_template(file))
        return self._found[file]

    def guest(self, spot: Spot) -> File | None:
        """Reads a text as a file of its own, after which it is no stray."""
        if spot not in self._guests:
            file = self._guests[spot] = spot.as_file()
            if file and (file.is_template or any(map(children, file.source.values))):
                self.strays.pop(spot, None)
        return self._guests[spot]

    def add(self, spot: Spot, role: Role, crd: Crd) -> Mention:
        """Makes a new mention, which the nearest one around it holds."""
        around = (
            Spot(each.file, each.at[:end]) for each in spot.with_hosts() for end in range(len(each.at), 0, -1)
        )
        holder = next(filter(None, map(self.mentions.get, around)), None)
        self.mentions[spot] = Mention(spot=spot, value=spot.value, role=role, crd=crd, holder=holder)
        return self.mentions[spot]

    def _walk(self, file: File, at: Path, value: Any, *, is_manifest: bool = False) -> None:
        if type(value) is dict and "kind" in value and (found := self._identify(value)):
            crd, version = found
            mention = self.add(Spot(file, at), _role(value, is_manifest), crd)
            mention.version, mention.target = version, self.targets.destination(crd, version)
            self._found[file].append(mention)
        for step, item in children(value):
            if type(item) is dict or type(item) is list:
                self._walk(file, (*at, step), item)
            elif type(item) is str and "/v" in item and step not in _NOT_TEXT and not file.is_template:
                self._search_text(Spot(file, (*at, step)))

    def _identify(self, value: Json) -> tuple[Crd, str] | None:
        """Returns the CRD and the version that a mapping names, unless that is a hole or a pattern."""
        api_version = value.get("apiVersion", f"{value.get('group')}/{value.get('version') or ''}")
        group, _, version = str(api_version).partition("/")
        crd = self.targets.crds.get((group, str(value["kind"])))
        return (crd, version) if crd and version.isalnum() else None

    def _search_text(self, spot: Spot) -> None:
        """Notes the apiVersions in a text. In a chart's values, it looks for manifests in it."""
        # Argo CD's parameters set the kind and the apiVersion one by one.
        is_parameter = spot.at[-4:-2] == ("helm", "parameters")
        around = repr(Spot(spot.file, spot.at[:-2]).value) if is_parameter else spot.text
        if named := list(self._named_in(spot.text, around)):
            in_values = _is_in_values(spot)
            is_manifest = is_parameter or (in_values and "apiVersion" in spot.text)
            self.strays[spot] = [Stray(spot.file, spot.place, *each, is_manifest) for each in named]
            if in_values and (guest := self.guest(spot)):
                self.search(guest)

    def _strays_of_template(self, file: File) -> Iterator[Stray]:
        """Yields the apiVersions on the lines where no mention was found."""
        text, known = file.text, {mention.place() for mention in self._found[file]}
        for number, line in enumerate(text.split("\n"), 1):
            for crd, version in self._named_in(line, text):
                if not line.lstrip().startswith(("#", "//")) and file.place(number) not in known:
                    yield Stray(file, file.place(number), crd, version, in_template=True)

    def _named_in(self, text: str, around: str) -> Iterator[tuple[Crd, str]]:
        """Yields the CRDs whose apiVersion is in a text, and whose kind is in the text around it."""
        for group, version in dict.fromkeys(_API_VERSION.findall(text)):
            for crd in self.targets.crds.values():
                if crd.group == group and re.search(rf"\b{re.escape(crd.kind)}\b", around):
                    yield crd, version

    def _note_unchecked(self, spot: Spot, obj: Json) -> None:
        """Warns of an object that may be of one of the CRDs, and cannot be checked."""

        def warn(key: str, fact: Fact) -> None:
            self.warnings.append(notice_at((spot / key).place, Reason.FILE_NOT_CHECKED, fact))

        api_version, kind = str(obj.get("apiVersion")), str(obj.get("kind"))
        group = api_version.partition("/")[0]
        if api_version.startswith("ENC["):
            warn("apiVersion", Fact("convert.version-encrypted"))
        elif HOLE in api_version and kind in self.targets.kinds:
            warn("apiVersion", Fact("convert.version-computed"))
        if group in self.targets.groups and (group, kind) not in self._known_kinds and not spot.file.host:
            self._known_kinds.add((group, kind))  # a typing error, or a CRD that was left out
            warn("kind", Fact("convert.unknown-kind", group=group, kind=kind))


def _role(value: Json, is_manifest: bool) -> Role:
    if "apiVersion" not in value:
        return Role.REFERENCE
    if is_manifest:
        return Role.MANIFEST
    return Role.EMBEDDED if "metadata" in value or "spec" in value else Role.REFERENCE


def _is_in_values(spot: Spot) -> bool:
    """Tells whether a spot is in a chart's values: values.yaml, valuesObject, valuesContent and the like."""
    names = [os.path.basename(spot.file.path), *(step for each in spot.with_hosts() for step in each.at)]
    return any(str(name).startswith("values") for name in names)
