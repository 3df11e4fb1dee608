"""Finds and reads the files on disk."""

import os
import pathlib
from collections.abc import Callable, Iterator

import click

from restow.files.parsing import BadFile
from restow.model.facts import Fact, Place

MOST_BYTES = 256 << 20
KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
CHART = "Chart.yaml"


def label(path: str) -> str:
    """Returns the name by which a report shows a file."""
    return "standard input" if path == "-" else click.format_filename(path)


def is_pipe(path: str) -> bool:
    """Tells whether a path is a pipe, which a command to paste cannot name again."""
    return path == "-" or path.startswith(("/dev/fd/", "/dev/stdin", "/proc/self/"))


def is_yaml(name: str) -> bool:
    """Tells by its name whether a file holds YAML, of which JSON is a form."""
    return name.lower().endswith((".yaml", ".yml", ".json")) or name in KUSTOMIZATIONS


def is_inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(os.path.join(folder, ""))


def repository_of(real: str) -> str | None:
    """Returns the root of the Git repository that holds a path."""
    path = pathlib.Path(real)
    return next((str(root) for root in (path, *path.parents) if os.path.lexists(root / ".git")), None)


def read_bytes(path: str) -> bytes:
    """Reads a file, or standard input for `-`."""
    data = bytearray()
    try:
        with click.open_file(path, "rb") as file:
            while len(data) <= MOST_BYTES and (chunk := file.read(1 << 16)):
                data += chunk
    except (OSError, ValueError) as error:
        raise _unreadable(path, error) from None
    if len(data) > MOST_BYTES:
        fact = Fact("files.too-large", file=label(path), most=MOST_BYTES >> 20)
        raise BadFile(Place(label(path), 1), fact, whole=True)
    return bytes(data)


def _unreadable(path: str, error: Exception) -> BadFile:
    fact = Fact("files.unreadable", file=label(path), cause=getattr(error, "strerror", str(error)))
    return BadFile(Place(label(path), 1), fact, whole=True)


def _is_special(entry: os.DirEntry[str]) -> bool:
    is_file = entry.is_file(follow_symlinks=False) or os.path.isfile(entry)  # the first needs no system call
    return not (is_file or os.path.isdir(entry)) and os.path.exists(entry)


def _leads_to_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()


def _is_input(name: str, is_folder: bool) -> bool:
    # A dot hides .git, and the second copy inside a mounted ConfigMap.
    return not name.startswith(".") and (is_folder or is_yaml(name))


class Disk:
    """The files and folders below a root, which by default is the current folder."""

    def __init__(self, root: str = "") -> None:
        self.root = root

    def link(self, path: str) -> str | None:
        """Returns where a link points, or None for what is no link."""
        full = os.path.join(self.root, path)
        return os.readlink(full) if os.path.islink(full) else None

    def is_file(self, path: str) -> bool:
        return os.path.isfile(os.path.join(self.root, path))

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(os.path.join(self.root, path))

    def read(self, path: str) -> bytes:
        return read_bytes(os.path.join(self.root, path))

    def entries(self, folder: str) -> dict[str, bool]:
        """Returns the names in a folder, and whether each leads to a folder.

        A dangling link is among them, so that it gets named. A pipe is not, as reading it would hang.
        """
        try:
            entries = os.scandir(os.path.join(self.root, folder))
            return {one.name: _leads_to_folder(one) for one in entries if not _is_special(one)}
        except OSError as error:
            raise _unreadable(folder, error) from None

    def find(self, folder: str, *names: str) -> str | None:
        """Returns the path of the first of some files that a folder has."""
        paths = (os.path.join(folder, name) for name in names)
        return next((path for path in paths if self.is_file(path) or self.link(path)), None)

    def walk(
        self,
        top: str,
        *,
        takes: Callable[[str, bool], bool] = _is_input,
        enters: Callable[[str], bool] = lambda folder: True,
    ) -> Iterator[str]:
        """Yields a file, or in order those below a folder that it `takes`: by default, the YAML files.

        A folder that it does not enter is yielded. So is one that cannot be listed: reading it says why.
        A link to a folder is skipped.
        """
        pending = [(top, top != "-" and self.is_folder(top))]
        while pending:
            path, is_folder = pending.pop()
            try:
                entries = self.entries(path) if is_folder and enters(path) else None
            except BadFile:
                entries = None
            if entries is None:
                yield path
                continue
            for name, is_folder in sorted(entries.items(), reverse=True):
                below = os.path.join(path, name).removeprefix("./")
                if takes(name, is_folder) and not (is_folder and self.link(below)):
                    pending.append((below, is_folder))
