"""Every place in the files that names a version of one of the CRDs."""

from __future__ import annotations

import enum
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from restow.convert.folders import File, notice_at
from restow.convert.targets import Targets
from restow.convert.templates import HOLE, without_holes
from restow.convert.terraform import moving_commands
from restow.convert.trees import children
from restow.files.reading import objects_in
from restow.files.source import decoded
from restow.model.crd import Crd
from restow.model.facts import Command, Fact, Notice, Place
from restow.model.paths import Path, format_path
from restow.model.reasons import Reason
from restow.model.values import Json, dig, same

_API_VERSION = re.compile(r"(?<![\w.-])([a-z0-9-]++(?:\.[a-z0-9-]++)++)/(v[0-9][a-z0-9]*)")
_NOT_TEXT = frozenset({"apiVersion", "kubectl.kubernetes.io/last-applied-configuration"})


class Role(enum.Enum):
    MANIFEST = enum.auto()
    PATCH = enum.auto()
    EMBEDDED = enum.auto()  # as in a chart's values; like a patch, it may be incomplete
    REFERENCE = enum.auto()
    SELECTOR = enum.auto()
    OPERATIONS = enum.auto()  # a JSON patch
    FIELD = enum.auto()
    STEP = enum.auto()  # any other part of a kustomization


@dataclass(eq=False, kw_only=True)
class Mention:
    file: File
    at: Path
    value: Any
    role: Role
    crd: Crd
    version: str = ""
    target: str = ""  # the same, if it stays
    holder: Mention | None = None  # the manifest inside which it stands
    patched: bool = False  # a patch may complete it
    # What is decided about it.
    after: Any = None
    moves: dict[Path, list[Path]] = field(default_factory=dict)
    problems: list[Notice] = field(default_factory=list)
    warnings: list[tuple[Reason, Fact, Path]] = field(default_factory=list)  # each is told once for a CRD
    held_by: Place | None = None

    @property
    def name(self) -> str:
        name = dig(self.value, "metadata", "name")
        return name if isinstance(name, str) and HOLE not in name else ""

    @property
    def known(self) -> Json:
        """The value, without what a template decides."""
        if not self.file.is_template:
            return dict(self.value)
        known = {key: without_holes(item) for key, item in self.value.items() if HOLE not in key}
        metadata = known.get("metadata")
        whole = {key: item for key, item in children(metadata) if item != HOLE or key == "name"}
        return known | ({"metadata": whole} if metadata else {})

    @property
    def is_outdated(self) -> bool:
        return self.target != self.version

    @property
    def must_change(self) -> bool:
        return self.is_outdated or self.after is not None

    @property
    def only_relabels(self) -> bool:
        return isinstance(self.value, dict) and not self.moves and same(self.after, self.relabelled)

    @property
    def relabelled(self) -> Json:
        """With the target version, and no other change."""
        value: Json = self.value
        if "apiVersion" in value:
            return value | {"apiVersion": self.crd.api_version(self.target)}
        return value | {"version": self.target}

    @property
    def is_whole(self) -> bool:
        return self.role is Role.MANIFEST and not self.patched

    @property
    def label(self) -> Fact:
        return Fact("convert.label", role=self.role.name, kind=self.crd.kind, name=self.name)

    @property
    def cause(self) -> Place:
        """Where a person must begin, if it is left alone."""
        return self.held_by or self.problems[0].place or self.place()

    @property
    def obstacle(self) -> Mention | None:
        """Itself or the manifest around it, if that is left alone."""
        return self if self.problems else self.holder and self.holder.obstacle

    @property
    def changes(self) -> bool:
        return self.after is not None and not self.obstacle

    def place(self, path: Path = ()) -> Place:
        keys = self.value if isinstance(self.value, dict) else ()
        named = next((key for key in ("apiVersion", "version") if key in keys), None)
        return self.file.place((*self.at, *(path or ([named] if named else []))))

    def terraform_commands(self) -> tuple[Command, ...]:
        return moving_commands(self.file.source, self.at, self.value, self.crd.api_version(self.target))

    def refuse(self, reason: Reason, fact: Fact, path: Path = (), **more: Any) -> None:
        paths = (format_path(path),) if path else ()
        self.problems.append(notice_at(self.place(path), reason, fact, paths=paths, **more))


@dataclass(frozen=True)
class Stray:
    """An apiVersion inside text, where no more is known of it."""

    file: File
    place: Place
    crd: Crd
    version: str
    in_template: bool  # or in a chart's values: then it is taken for a manifest's

    def notice(self) -> Notice:
        api_version = self.crd.api_version(self.version)
        if self.file.is_terraform and self.in_template:
            fault = Fact("convert.stray-in-terraform", api_version=api_version)
            return notice_at(self.place, Reason.MANIFEST_UNEDITABLE, Fact("convert.terraform", fault=fault))
        kind = "convert.stray-in-template" if self.in_template else "convert.stray-in-text"
        reason = Reason.TEMPLATE_UNPROVEN if self.in_template else Reason.FILE_NOT_CHECKED
        return notice_at(self.place, reason, Fact(kind, api_version=api_version))


class Finder:
    def __init__(self, targets: Targets) -> None:
        self._targets = targets
        self.mentions: dict[tuple[File, Path], Mention] = {}  # each after its holder
        self.strays: dict[tuple[File, Path], list[Stray]] = {}
        self.warnings: list[Notice] = []
        self._known_kinds = set(targets.crds)
        self._found: dict[File, list[Mention]] = {}
        self._guests: dict[tuple[File, Path], File | None] = {}

    def search(self, file: File) -> list[Mention]:
        """Returns the mentions in a file. Only a file that was given has any."""
        if file in self._found or not file.is_given:
            return self._found.get(file, [])
        found = self._found[file] = []
        for at, obj in objects_in(file.source.values, ()):
            self._note_hidden_version(file, at, obj)
            self._note_unknown_kind(file, at, obj)
            if obj.get("kind") != "CustomResourceDefinition":
                self._walk(
                    file, at, obj, None, None if file.host and _in_values(*file.host) else Role.MANIFEST
                )
        if file.is_template:
            places = {mention.place() for mention in found}
            text = decoded(file.data)
            self.strays[file, ()] = [
                Stray(file, place, crd, version, in_template=True)
                for number, line in enumerate(text.split("\n"), 1)
                if not line.lstrip().startswith(("#", "//"))
                for crd, version in self._named_in(line, text)
                if (place := file.at_line(number)) not in places
            ]
        return found

    def guest(self, host: File, at: Path, text: str) -> File | None:
        """Reads a text as a file of its own, after which it is no stray."""
        if (host, at) not in self._guests:
            file = self._guests[host, at] = host.guest(at, text)
            if file and (file.is_template or any(map(children, file.source.values))):
                self.strays.pop((host, at), None)
        return self._guests[host, at]

    def holder_at(self, file: File, at: Path) -> Mention | None:
        around = (self.mentions.get((file, at[:depth])) for depth in range(len(at), 0, -1))
        return next(filter(None, around), None) or (file.host and self.holder_at(*file.host))

    def _walk(self, file: File, at: Path, value: Any, holder: Mention | None, role: Role | None) -> None:
        if type(value) is dict and "kind" in value and (found := self._identify(value)):
            if role is None or "apiVersion" not in value:
                is_object = "apiVersion" in value and not {"metadata", "spec"}.isdisjoint(value)
                role = Role.EMBEDDED if is_object else Role.REFERENCE
            holder = self.mentions[file, at] = Mention(
                file=file,
                at=at,
                value=value,
                role=role,
                crd=found[0],
                version=found[1],
                target=self._targets.destination(*found),
                holder=holder or (file.host and self.holder_at(*file.host)),
            )
            self._found[file].append(holder)
        for step, item in children(value):
            if type(item) is dict or type(item) is list:
                self._walk(file, (*at, step), item, holder, None)
            elif type(item) is str and "/v" in item and step not in _NOT_TEXT and not file.is_template:
                self._search_text(file, (*at, step), item)

    def _search_text(self, file: File, at: Path, text: str) -> None:
        """A chart's values may stand as text, and so may the manifests in them."""
        # Argo CD's parameters set the kind and the apiVersion one by one.
        around = repr(dig(file.source.values, *at[:-2])) if at[-4:-2] == ("helm", "parameters") else text
        if named := list(self._named_in(text, around)):
            in_values = _in_values(file, at)
            is_manifest = around is not text or (in_values and "apiVersion" in text)
            self.strays[file, at] = [Stray(file, file.place(at), *each, is_manifest) for each in named]
            if in_values and (guest := self.guest(file, at, text)):
                self.search(guest)

    def _identify(self, value: Json) -> tuple[Crd, str] | None:
        if "apiVersion" in value:
            found = self._targets.identify(value["apiVersion"], value["kind"])
        else:
            found = self._targets.identify(
                f"{value.get('group')}/{value.get('version') or ''}", value["kind"]
            )
        return found if found and found[1].isalnum() else None  # neither a hole nor a pattern

    def _named_in(self, text: str, around: str) -> Iterator[tuple[Crd, str]]:
        for group, version in dict.fromkeys(_API_VERSION.findall(text)):
            for crd in self._targets.crds.values() if group in self._targets.groups else ():
                if crd.group == group and re.search(rf"\b{re.escape(crd.kind)}\b", around):
                    yield crd, version

    def _note_unknown_kind(self, file: File, at: Path, obj: Json) -> None:
        """A typing error, or a CRD of the same product that was left out. Each is told once."""
        group, kind = str(obj.get("apiVersion")).partition("/")[0], str(obj.get("kind"))
        if group in self._targets.groups and (group, kind) not in self._known_kinds and file.host is None:
            self._known_kinds.add((group, kind))
            fact = Fact("convert.unknown-kind", group=group, kind=kind)
            self.warnings.append(notice_at(file.place((*at, "kind")), Reason.FILE_NOT_CHECKED, fact))

    def _note_hidden_version(self, file: File, at: Path, obj: Json) -> None:
        api_version = str(obj.get("apiVersion"))
        encrypted = api_version.startswith("ENC[")
        if encrypted or (
            HOLE in api_version and any(kind == obj.get("kind") for _, kind in self._targets.crds)
        ):
            fact = Fact("convert.version-encrypted" if encrypted else "convert.version-computed")
            self.warnings.append(notice_at(file.place((*at, "apiVersion")), Reason.FILE_NOT_CHECKED, fact))


def _in_values(file: File, at: Path) -> bool:
    """Whether a path leads into a chart's values: values.yaml, valuesObject, valuesContent and the like."""
    names = (*at, os.path.basename(file.path))
    own = any(isinstance(name, str) and name.startswith("values") for name in names)
    return own or (file.host is not None and _in_values(*file.host))
