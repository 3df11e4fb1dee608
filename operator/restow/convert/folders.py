"""The files under the paths that the user gave, and the others of their repository, which are only read."""

import contextlib
import os
import pathlib
import re
from collections.abc import Collection, Sequence

from restow.convert import terraform
from restow.convert.spots import File
from restow.engine.backup import NOTE
from restow.files.disk import KUSTOMIZATIONS, Disk, is_inside, label, read_bytes, repository_of
from restow.files.parsing import BadFile
from restow.model.facts import BadInput, Fact, Notice, Place
from restow.model.reasons import Reason
from restow.model.values import dig

# The first backups had no note, and are known by their names: CRD_NAMESPACE_NAME_VERSION.yaml.
_BACKUP_NAME = re.compile(r"[a-z0-9-]+(?:\.[a-z0-9-]+){2,}_[a-z0-9-]*_.+_v[0-9][a-z0-9]*\.yaml")
_TOOLS_OWN = (".git", ".terraform", ".terragrunt-cache")


class Folders:
    """Reads each file once. One that is unreadable is a problem only if it may name one of the `groups`.

    With a `root`, the files are untrusted, and a link from inside it to a file outside it is not followed.
    """

    def __init__(self, paths: Sequence[str], groups: Collection[str], root: str | None = None) -> None:
        self.given: list[File] = []
        self.problems: list[Notice] = []
        self.warnings: list[Notice] = []
        self._groups, self._root = groups, root
        self._files: dict[str, File | None] = {}  # by real path
        for path in paths:
            if path != "-" and not os.path.lexists(path):
                raise BadInput(Fact("convert.no-such-path", path=path))
        paths = list(filter(self._may_follow, paths))
        for path in paths:
            for file in filter(self._may_follow, Disk().walk(path)):
                self._read(file, is_given=True)
        self._given_paths = {os.path.realpath(path) for path in paths if path != "-"}
        self._bounds = {repository_of(path) or path for path in self._given_paths}
        # Every file in bounds, also in a folder whose name begins with a dot.
        self.everything = [
            file for top in sorted(self._bounds) for file in Disk().walk(top, takes=_is_the_users)
        ]
        self._read_terraform()

    def is_in_bounds(self, real: str) -> bool:
        """Tells whether a path is in the Git repository of a given one, or else below that."""
        return _is_in_any(real, self._bounds)

    def file(self, path: str, *, may_be_given: bool = False) -> File | None:
        """Reads a file that another names, whatever its ending, unless it is out of bounds."""
        real = os.path.realpath(path)
        if real not in self._files and os.path.isfile(real) and self.is_in_bounds(real):
            self._read(real, is_given=may_be_given and _is_in_any(real, self._given_paths))
        return self._files.get(real)

    def text_of(self, path: str) -> str:
        """Returns the text of a file that need not parse. It is empty if there is none to be had."""
        real = os.path.realpath(path)
        if file := self._files.get(real):
            return file.source.text
        with contextlib.suppress(BadInput):
            if os.path.isfile(real) and self.is_in_bounds(real):
                return read_bytes(real).decode(errors="replace")
        return ""

    def _may_follow(self, path: str) -> bool:
        """Tells whether a path stays inside the root. If it does not, that becomes a problem."""
        if self._root is None or not is_inside(os.path.abspath(path), self._root):
            return True
        real = os.path.realpath(path)
        if is_inside(real, self._root) and not is_inside(real, f"{self._root}/.git"):
            return True
        fact = Fact("render.outside", path=label(path))
        self.problems.append(Notice(Reason.UNREADABLE_FILE, fact, place=Place(label(path), 1)))
        return False

    def _read(self, path: str, *, is_given: bool) -> None:
        if (real := os.path.realpath(path)) in self._files:
            return
        self._files[real] = data = None
        name = shown(path, real)
        try:
            data = read_bytes(path)
            if path.endswith(terraform.SUFFIXES):
                file = File(path, data, terraform.Configuration(data, name), is_template=True)
            else:
                file = File.parsed(path, name, data)
        except BadFile as error:
            if is_given:
                self._note_unreadable(name, data, error)
            return
        file.is_given, file.is_terraform = is_given, path.removesuffix(".json").endswith(terraform.SUFFIXES)
        if not _is_backup(file, real):
            self._files[real] = file
            if is_given:
                self.given.append(file)

    def _note_unreadable(self, name: str, data: bytes | None, error: BadFile) -> None:
        text = (data or b"").replace(b"\0", b"").decode(errors="replace")  # also if it is UTF-16
        if data is None or os.path.basename(name) in KUSTOMIZATIONS or self._names_a_group(text):
            self.problems.append(Notice(Reason.UNREADABLE_FILE, error.fact, place=error.place))
        else:
            fact = Fact("convert.unreadable-aside", error=error)
            self.warnings.append(Notice(Reason.FILE_NOT_CHECKED, fact, place=error.place))

    def _names_a_group(self, text: str) -> bool:
        return any(group in text for group in self._groups)

    def _read_terraform(self) -> None:
        """Reads Terraform's files if they name a group, and marks the files that it may apply."""
        texts = {path: self.text_of(path) for path in self.everything if path.endswith(terraform.SUFFIXES)}
        applies = any(map(terraform.APPLIES_MANIFESTS.search, texts.values()))
        patterns = set[re.Pattern[str]]()
        for path, text in texts.items():
            if self._names_a_group(text) or (applies and terraform.NAMES_FILES.search(text)):
                file = self.file(path, may_be_given=True)
                if file and applies and isinstance(file.source, terraform.Configuration):
                    patterns.update(file.source.file_patterns(os.path.dirname(path)))
        for path in self.everything:
            is_read = any(pattern.fullmatch(path) for pattern in patterns)
            is_ours = is_read and self._names_a_group(self.text_of(path))
            if is_ours and (file := self.file(path, may_be_given=True)):
                file.is_terraform = True


def shown(path: str, real: str) -> str:
    """Returns a file's name for a report. For a link it is the file's own, as `git apply` follows none."""
    if path == "-" or not os.path.isfile(real):
        return label(path)
    relative = os.path.relpath(real)
    return label(real if os.path.isabs(path) and relative.startswith("..") else relative)


def _is_the_users(name: str, is_folder: bool) -> bool:
    return name not in _TOOLS_OWN


def _is_in_any(path: str, folders: Collection[str]) -> bool:
    return path in folders or any(str(parent) in folders for parent in pathlib.PurePath(path).parents)


def _is_backup(file: File, real: str) -> bool:
    noted = (dig(value, "metadata", "annotations", NOTE) is not None for value in file.source.values)
    return any(noted) or _BACKUP_NAME.fullmatch(os.path.basename(real)) is not None
