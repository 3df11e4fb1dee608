"""A place in the files that names a version of one of the CRDs, and what is decided about it."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import Any

from restow.convert.spots import File, Spot
from restow.convert.templates import HOLE, without_holes
from restow.convert.terraform import moving_commands
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice, Place, Remedy
from restow.model.paths import Moves, Path, format_path
from restow.model.reasons import Reason
from restow.model.values import Json, children, dig, same


def notice_at(
    place: Place, reason: str, fact: Fact, path: Path = (), remedies: tuple[Remedy, ...] = ()
) -> Notice:
    """Returns a notice whose words begin with its place. `path` is the field that it is about."""
    paths = (format_path(path),) if path else ()
    return Notice(reason, Fact("convert.at", place=place, what=fact), paths, place=place, remedies=remedies)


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
    spot: Spot
    value: Any
    role: Role
    crd: Crd
    version: str = ""
    target: str = ""  # the same, if it stays
    holder: Mention | None = None  # the manifest inside which it stands
    patched: bool = False  # a patch may complete it
    # What is decided about it.
    after: Any = None  # its new value, if it has one
    moves: Moves = field(default_factory=dict)
    problems: list[Notice] = field(default_factory=list)  # with any, it is left alone
    warnings: list[Notice] = field(default_factory=list)  # with no place, as each is told once for a CRD
    held_by: Place | None = None  # where a person must begin, if it stays only for the sake of another

    @property
    def file(self) -> File:
        return self.spot.file

    @property
    def name(self) -> str:
        name = dig(self.value, "metadata", "name")
        return name if isinstance(name, str) and HOLE not in name else ""

    @property
    def label(self) -> Fact:
        return Fact("convert.label", role=self.role.name, kind=self.crd.kind, name=self.name)

    @property
    def known(self) -> Json:
        """The value, without what a template decides."""
        if not self.file.is_template:
            return dict(self.value)
        known = {key: without_holes(item) for key, item in self.value.items() if HOLE not in key}
        if metadata := known.get("metadata"):
            known["metadata"] = {
                key: item for key, item in children(metadata) if item != HOLE or key == "name"
            }
        return known

    @property
    def is_whole(self) -> bool:
        return self.role is Role.MANIFEST and not self.patched

    @property
    def is_final(self) -> bool:
        """Says whether it is applied just as it is written."""
        return self.is_whole and not self.file.is_template

    @property
    def is_outdated(self) -> bool:
        return self.target != self.version

    @property
    def version_key(self) -> str:
        return "apiVersion" if "apiVersion" in self.value else "version"

    @property
    def relabelled(self) -> Json:
        """The value with the target version, and no other change."""
        label = self.crd.api_version(self.target) if self.version_key == "apiVersion" else self.target
        return {**self.value, self.version_key: label}

    @property
    def only_relabels(self) -> bool:
        return isinstance(self.value, dict) and not self.moves and same(self.after, self.relabelled)

    @property
    def must_change(self) -> bool:
        return self.is_outdated or self.after is not None

    @property
    def obstacle(self) -> Mention | None:
        """Itself or the manifest around it, if that is left alone."""
        return self if self.problems else self.holder and self.holder.obstacle

    @property
    def changes(self) -> bool:
        return self.after is not None and not self.obstacle

    def place(self, path: Path = ()) -> Place:
        """Returns the line of a field, or by default of the version."""
        if not path and isinstance(self.value, dict):
            path = (self.version_key,)
        return Spot(self.file, self.spot.at + path).place

    def notice(self, reason: str, fact: Fact, path: Path = (), remedies: tuple[Remedy, ...] = ()) -> Notice:
        return notice_at(self.place(path), reason, fact, path, remedies)

    def refuse(self, reason: Reason, fact: Fact, path: Path = ()) -> None:
        self.problems.append(self.notice(reason, fact, path))

    def terraform_notice(self, reason: Reason, fault: Fact) -> Notice:
        """Says how to move a manifest that Terraform applies, so that the object is not destroyed."""
        commands = moving_commands(
            self.file.source, self.spot.at, self.value, self.crd.api_version(self.target)
        )
        return self.notice(reason, Fact("convert.terraform", fault=fault), remedies=commands)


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
        if self.in_template and self.file.is_terraform:
            fault = Fact("convert.stray-in-terraform", api_version=api_version)
            return notice_at(self.place, Reason.MANIFEST_UNEDITABLE, Fact("convert.terraform", fault=fault))
        kind = "convert.stray-in-template" if self.in_template else "convert.stray-in-text"
        reason = Reason.TEMPLATE_UNPROVEN if self.in_template else Reason.FILE_NOT_CHECKED
        return notice_at(self.place, reason, Fact(kind, api_version=api_version))
