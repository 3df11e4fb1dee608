"""A repository's files, now or at a commit. Paths begin at its root, and none leads out of it."""

import contextlib
import os
import pathlib
import posixpath
import subprocess
from collections import defaultdict
from collections.abc import Iterator

from restow.files.reading import MOST_BYTES, label, read_bytes
from restow.model.facts import BadInput, Fact
from restow.render.parts import Unfollowed
from restow.render.programs import output_of, own_environment

_MOST_LINKS = 40
_MOST_FILES = 20_000  # of one chart, since links to folders can multiply them


def repository_of(real: str) -> str | None:
    """The root of the Git repository that holds a path."""
    path = pathlib.Path(real)
    return next((str(root) for root in (path, *path.parents) if os.path.lexists(root / ".git")), None)


class Revision:
    """The files as they are on disk."""

    def __init__(self, root: str) -> None:
        self.root = root

    def link(self, path: str) -> str | None:
        full = os.path.join(self.root, path)
        return os.readlink(full) if os.path.islink(full) else None

    def is_file(self, path: str) -> bool:
        return os.path.isfile(os.path.join(self.root, path))

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(os.path.join(self.root, path))

    def names(self, folder: str) -> list[str]:
        try:
            return sorted(os.listdir(os.path.join(self.root, folder)))
        except OSError as error:
            raise BadInput(Fact("files.unreadable", file=self.shown(folder), cause=error.strerror)) from None

    def read(self, path: str) -> bytes:
        """Like the methods above, it takes a path that `resolve` has given."""
        return read_bytes(os.path.join(self.root, path))

    def shown(self, path: str) -> str:
        return label(os.path.relpath(os.path.join(self.root, path)))

    def resolve(self, folder: str, path: str) -> str:
        """Follows each link and `..`. Git's own folder is outside too, as it may hold a token."""
        real, pending, links = [*filter(None, folder.split("/"))], [path], 0
        while pending:
            step = pending.pop()
            leaves = step.startswith("/") or (step == ".." and not real) or step.casefold() == ".git"
            if leaves or links > _MOST_LINKS or "\0" in step:
                raise Unfollowed(Fact("render.outside", path=posixpath.join(folder, path)))
            if "/" in step:
                pending += reversed(step.split("/"))
            elif step == "..":
                real.pop()
            elif step not in ("", "."):
                if (target := self.link("/".join([*real, step]))) is None:
                    real.append(step)
                else:
                    pending.append(target)
                    links += 1
        return "/".join(real)

    def existing(self, folder: str, path: str) -> str:
        if not (self.is_file(real := self.resolve(folder, path)) or self.is_folder(real)):
            raise Unfollowed(Fact("render.missing", path=real))
        return real

    def content(self, folder: str, path: str) -> bytes | None:
        return self.read(real) if self.is_file(real := self.resolve(folder, path)) else None

    def contents(self, top: str) -> dict[str, bytes]:
        """Reads every file below a folder, by its path from there."""
        found, pending = dict[str, bytes](), [(top, "")]
        for _ in range(_MOST_FILES):
            if not pending:
                return found
            real, path = pending.pop()
            if self.is_file(real):
                found[path] = self.read(real)
            elif self.is_folder(real):
                names = (name for name in self.names(real) if name != ".git")
                pending += ((self.resolve(real, name), posixpath.join(path, name)) for name in names)
        raise Unfollowed(Fact("render.too-many-files", path=top, most=_MOST_FILES))

    def walk(self, folder: str) -> Iterator[str]:
        """Yields the files and links below a folder, but for those that a dot hides."""
        for name in self.names(folder):
            if not name.startswith("."):
                path = posixpath.join(folder, name)
                yield from self.walk(path) if self.link(path) is None and self.is_folder(path) else [path]

    def git(self, *arguments: str) -> bytes:
        return output_of(["git", *arguments], folder=self.root)


class Commit(Revision):
    """It reads Git's objects, since a checkout or an archive would obey the commit's .gitattributes."""

    def __init__(self, root: str, ref: str, stack: contextlib.ExitStack) -> None:
        super().__init__(root)
        try:
            tree = self.git("rev-parse", "--verify", "--end-of-options", f"{ref}^{{tree}}").decode().strip()
            listing = os.fsdecode(self.git("ls-tree", "-r", "-t", "-z", tree))
        except Unfollowed as error:
            raise BadInput(Fact("render.no-revision", ref=ref, error=error)) from None
        self._entries = {"": ("040000", tree)}
        self._names: dict[str, list[str]] = defaultdict(list)
        for entry in filter(None, listing.split("\0")):
            about, _, path = entry.partition("\t")
            mode, _, digest = about.split()
            self._entries[path] = mode, digest
            self._names[posixpath.dirname(path)].append(posixpath.basename(path))
        pipe = subprocess.PIPE
        self._reader = stack.enter_context(
            subprocess.Popen(
                ["git", "cat-file", "--batch"], cwd=root, env=own_environment(), stdin=pipe, stdout=pipe
            )
        )

    def _mode(self, path: str) -> str:
        return self._entries.get(path, ("", ""))[0]

    def link(self, path: str) -> str | None:
        return os.fsdecode(self.read(path)) if self._mode(path) == "120000" else None

    def is_file(self, path: str) -> bool:
        return self._mode(path).startswith("100")

    def is_folder(self, path: str) -> bool:
        return self._mode(path) == "040000"

    def names(self, folder: str) -> list[str]:
        return sorted(self._names[folder])

    def read(self, path: str) -> bytes:
        asking, answers = self._reader.stdin, self._reader.stdout
        assert asking and answers
        asking.write(f"{self._entries[path][1]}\n".encode())
        asking.flush()
        size = answers.readline().rpartition(b" ")[2].strip()
        if not size.isdigit():
            raise BadInput(Fact("render.not-fetched", path=path))
        if int(size) > MOST_BYTES:
            raise BadInput(Fact("files.too-large", file=path, most=MOST_BYTES >> 20))
        return answers.read(int(size) + 1)[:-1]
