"""The files under the paths that the user gave, and the others of their repository, which are only read."""

from __future__ import annotations

import contextlib
import functools
import os
import pathlib
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from restow.convert import terraform
from restow.convert.templates import is_in_chart, read_template
from restow.engine.backup import NOTE
from restow.files.parsing import BadFile
from restow.files.reading import KUSTOMIZATIONS, files_below, label, read_bytes
from restow.files.source import Source, text_of
from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact, Notice, Place
from restow.model.paths import Path
from restow.model.reasons import Reason
from restow.model.values import dig
from restow.render.own_charts import rendered_templates
from restow.render.revisions import repository_of
from restow.render.survey import Survey

# The first backups had no note, and are known by their names: CRD_NAMESPACE_NAME_VERSION.yaml.
_BACKUP_NAME = re.compile(r"[a-z0-9-]+(?:\.[a-z0-9-]+){2,}_[a-z0-9-]*_.+_v[0-9][a-z0-9]*\.yaml")
_TOOLS_OWN = (".git", ".terraform", ".terragrunt-cache")


@dataclass(eq=False)
class File:
    """A file, or YAML that stands as text inside another file, its `host`."""

    path: str
    data: bytes
    source: Source  # of a template, with its actions masked
    is_template: bool = False
    is_given: bool = True  # restow edits no other
    is_terraform: bool = False  # one of its files, or one that it reads
    host: tuple[File, Path] | None = None

    @functools.cached_property
    def is_encrypted(self) -> bool:
        own = any(dig(value, "sops", "mac") for value in self.source.values)
        return own or (self.host is not None and self.host[0].is_encrypted)

    def place(self, path: Path) -> Place:
        return self.at_line(self.source.line(path))

    def at_line(self, line: int) -> Place:
        if self.host is None:
            return Place(self.source.name, line)
        host, at = self.host
        start = host.place(at)
        return Place(start.file, start.line + (line if host.source.root.nearest(at).style == "|" else 0))

    def guest(self, at: Path, text: str) -> File | None:
        """Reads the text at a path as YAML. None if it is not."""
        try:
            file = _parsed(self.path, self.source.name, text.encode())
        except BadInput:
            return None
        file.is_given, file.is_terraform, file.host = self.is_given, self.is_terraform, (self, at)
        return file


def notice_at(place: Place, reason: str, fact: Fact, **more: Any) -> Notice:
    return Notice(reason, Fact("convert.at", place=place, what=fact), place=place, **more)


class Folders:
    """A file that cannot be read stops no other. It is a problem only if it may name one of the `groups`.

    With a `root`, the files are untrusted, and a link from inside it to a file outside it is not followed.
    """

    def __init__(self, paths: Sequence[str], groups: Collection[str], root: str | None = None) -> None:
        self.given: list[File] = []
        self.problems: list[Notice] = []
        self.warnings: list[Notice] = []
        self._groups = groups
        self._files: dict[str, File | None] = {}  # by real path
        for path in paths:
            if path != "-" and not os.path.lexists(path):
                raise BadInput(Fact("convert.no-such-path", path=path))
        paths = [path for path in paths if self._stays_in(root, path)]
        for path in paths:
            for file in files_below(path):
                if self._stays_in(root, file):
                    self._read(file, is_given=True)
        self._paths = {os.path.realpath(path) for path in paths if path != "-"}
        self._roots = {repository_of(path) or path for path in self._paths}
        self.everything = list(_files_in(self._roots))
        self._read_terraform()

    def _stays_in(self, root: str | None, path: str) -> bool:
        if root is None or not _is_inside(os.path.abspath(path), [root]):
            return True
        real = os.path.realpath(path)
        if not (stays := _is_inside(real, [root]) and not _is_inside(real, [f"{root}/.git"])):
            fact, place = Fact("render.outside", path=label(path)), Place(label(path), 1)
            self.problems.append(Notice(Reason.UNREADABLE_FILE, fact, place=place))
        return stays

    def render_charts(self, survey: Survey, crds: Sequence[Crd]) -> None:
        """Puts what each template renders in its place. One that renders nothing stays as it is written."""
        listings = (os.path.realpath(file.path) for file in self.given if file.path.endswith("Chart.yaml"))
        inside = [os.path.dirname(path) for path in listings if _is_inside(path, [survey.revision.root])]
        rendered = []
        for item in rendered_templates(survey, inside, crds):
            if isinstance(item, Notice):
                self.warnings.append(item)
            else:
                rendered.append(File(item.name, item.data, item))
        names = {file.source.name for file in rendered}
        self.given = [file for file in self.given if file.source.name not in names] + rendered

    def _read_terraform(self) -> None:
        """Reads its files if they name a group, and marks the files that it may apply."""
        texts = {path: self.text_of(path) for path in self.everything if path.endswith(terraform.SUFFIXES)}
        applies = any(map(terraform.APPLIES_MANIFESTS.search, texts.values()))
        patterns = set[re.Pattern[str]]()
        for path, text in texts.items():
            if any(group in text for group in self._groups) or (
                applies and terraform.NAMES_FILES.search(text)
            ):
                file = self.named(path, by_given=True)
                if file and applies and isinstance(file.source, terraform.Configuration):
                    patterns.update(file.source.file_patterns(os.path.dirname(path)))
        for path in self.everything if patterns else ():
            if any(pattern.fullmatch(path) for pattern in patterns):
                is_named = any(group in self.text_of(path) for group in self._groups)
                if is_named and (file := self.named(path, by_given=True)):
                    file.is_terraform = True

    def named(self, path: str, *, by_given: bool = False) -> File | None:
        """Reads a file that a kustomization names, whatever its ending, unless it is out of bounds."""
        real = os.path.realpath(path)
        if real not in self._files and os.path.isfile(real) and self.is_in_bounds(real):
            self._read(real, is_given=by_given and _is_inside(real, self._paths))
        return self._files.get(real)

    def blank(self, path: str) -> File:
        """Stands for a file that cannot be read, so that it can be named."""
        return File(path, b"", Source(b"", _shown(path, os.path.realpath(path))))

    def is_in_bounds(self, real: str) -> bool:
        return _is_inside(real, self._roots)

    def text_of(self, path: str) -> str:
        """The text of a file that need not parse. It is empty if there is none to be had."""
        real = os.path.realpath(path)
        if file := self._files.get(real):
            return file.source.text
        with contextlib.suppress(BadInput):
            if os.path.isfile(real) and self.is_in_bounds(real):
                return read_bytes(real).decode(errors="replace")
        return ""

    def _read(self, path: str, *, is_given: bool) -> None:
        if (real := os.path.realpath(path)) in self._files:
            return
        self._files[real] = data = None
        name = label(_shown(path, real))
        try:
            data = read_bytes(path)
            if path.endswith(terraform.SUFFIXES):
                file = File(path, data, terraform.Configuration(data, name), is_template=True)
            else:
                file = _parsed(path, name, data)
            file.is_terraform = path.endswith(terraform.SUFFIXES + terraform.JSON_SUFFIXES)
        except BadFile as error:
            if is_given:
                self._note_unreadable(name, data, error)
            return
        if not _is_backup(file, real):
            self._files[real], file.is_given = file, is_given
            self.given += [file] if is_given else []

    def _note_unreadable(self, name: str, data: bytes | None, error: BadFile) -> None:
        text = (data or b"").replace(b"\0", b"").decode(errors="replace")  # also if it is UTF-16
        if data is None or os.path.basename(name) in KUSTOMIZATIONS or any(g in text for g in self._groups):
            self.problems.append(Notice(Reason.UNREADABLE_FILE, error.fact, place=error.place))
        else:
            fact = Fact("convert.unreadable-aside", error=error)
            self.warnings.append(Notice(Reason.FILE_NOT_CHECKED, fact, place=error.place))


def _files_in(roots: Collection[str]) -> Iterator[str]:
    """Every file, those in folders whose names begin with a dot among them."""
    for root in sorted(roots):
        if os.path.isfile(root):
            yield root
        for folder, below, names in os.walk(root):
            below[:] = sorted(name for name in below if name not in _TOOLS_OWN)
            yield from (os.path.join(folder, name) for name in sorted(names))


def _is_inside(real: str, roots: Collection[str]) -> bool:
    return real in roots or any(str(parent) in roots for parent in pathlib.PurePath(real).parents)


def _shown(path: str, real: str) -> str:
    """A link is named by the file that it leads to, as `git apply` follows none."""
    if path == "-" or not os.path.isfile(real):
        return path
    relative = os.path.relpath(real)
    return real if os.path.isabs(path) and relative.startswith("..") else relative


def _is_backup(file: File, real: str) -> bool:
    noted = (dig(value, "metadata", "annotations", NOTE) is not None for value in file.source.values)
    return any(noted) or _BACKUP_NAME.fullmatch(os.path.basename(real)) is not None


def _parsed(path: str, name: str, data: bytes) -> File:
    if b"{{" not in data:
        return File(path, data, Source(data, name))
    if not (in_chart := is_in_chart(path)):
        with contextlib.suppress(BadInput):  # here the braces are usually text, as in an alert's description
            return File(path, data, Source(data, name))
    return File(path, data, read_template(text_of(data, name), name, in_chart=in_chart), is_template=True)
