"""A repository's files, now or at a commit. Paths begin at its root, and none leads out of it."""

import contextlib
import functools
import os
import posixpath
import re
import subprocess
from collections import defaultdict

from restow.files.disk import MOST_BYTES, Disk, label
from restow.files.source import Source
from restow.model.facts import BadInput, Fact
from restow.render.programs import Unfollowed, output_of, own_environment

_MOST_LINKS = 40
_MOST_FILES = 20_000  # of one chart, since links to folders can multiply them
_FOLDER, _LINK, _SUBMODULE = "040000", "120000", "160000"  # Git's modes

_parsed = functools.cache(Source)  # most files are the same at both revisions


class Revision(Disk):
    """A checkout. The methods that it has from Disk take only a path that `resolve` has given."""

    def shown(self, path: str) -> str:
        return label(os.path.relpath(os.path.join(self.root, path)))

    def source(self, file: str) -> Source:
        return _parsed(self.read(file), self.shown(file))

    def resolve(self, folder: str, path: str) -> str:
        """Follows each link and `..`, but never outside, nor into Git's folder, which may hold a token."""
        real = folder.split("/") if folder else []
        pending, links = [path], 0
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
        """Resolves a path, which must lead to a file or a folder."""
        real = self.resolve(folder, path)
        if not (self.is_file(real) or self.is_folder(real)):
            raise Unfollowed(Fact("render.missing", path=real))
        return real

    def contents(self, top: str) -> dict[str, bytes]:
        """Reads every file below a folder, by its path from there. It follows links, as Helm does."""
        found, pending = dict[str, bytes](), [(top, "")]
        for _ in range(_MOST_FILES):
            if not pending:
                return found
            real, path = pending.pop()
            if self.is_file(real):
                found[path] = self.read(real)
            elif self.is_folder(real):
                names = (name for name in sorted(self.entries(real)) if name != ".git")
                pending += ((self.resolve(real, name), posixpath.join(path, name)) for name in names)
        raise Unfollowed(Fact("render.too-many-files", path=top, most=_MOST_FILES))

    def is_checkout_of(self, url: str) -> bool:
        """Tells whether a URL means this repository. For a checkout with no remote, any URL may."""
        return not self._remotes or _project(url) in self._remotes

    @functools.cached_property
    def _remotes(self) -> set[str]:
        try:
            urls = [line.split()[1] for line in os.fsdecode(self.git("remote", "--verbose")).splitlines()]
        except Unfollowed:
            return set()
        return {_project(url) for url in urls if re.search("[:@]", url)}

    def git(self, *arguments: str) -> bytes:
        return output_of(["git", *arguments], folder=self.root)


def _project(url: str) -> str:
    """Returns a repository's name, which is alike over ssh and https, on a mirror and in a fork."""
    return re.split("[/:]", url.lower().rstrip("/").removesuffix(".git"))[-1]


class Commit(Revision):
    """A commit, read from Git's objects, since a checkout or an archive would obey its .gitattributes."""

    def __init__(self, root: str, ref: str, stack: contextlib.ExitStack) -> None:
        super().__init__(root)
        try:
            tree = self.git("rev-parse", "--verify", "--end-of-options", f"{ref}^{{tree}}").decode().strip()
            listing = os.fsdecode(self.git("ls-tree", "-r", "-t", "-z", tree))
        except Unfollowed as error:
            raise BadInput(Fact("render.no-revision", ref=ref, error=error)) from None
        self._modes, self._digests = {"": _FOLDER}, {"": tree}
        self._entries: dict[str, dict[str, bool]] = defaultdict(dict)
        for mode, digest, path in re.findall("([0-9]+) [a-z]+ ([0-9a-f]+)\t([^\0]+)", listing):
            if mode != _SUBMODULE:
                self._modes[path], self._digests[path] = mode, digest
                self._entries[posixpath.dirname(path)][posixpath.basename(path)] = mode == _FOLDER
        pipe = subprocess.PIPE
        self._reader = stack.enter_context(
            subprocess.Popen(
                ["git", "cat-file", "--batch"], cwd=root, env=own_environment(), stdin=pipe, stdout=pipe
            )
        )

    def link(self, path: str) -> str | None:
        return os.fsdecode(self.read(path)) if self._modes.get(path) == _LINK else None

    def is_file(self, path: str) -> bool:
        return self._modes.get(path) not in (None, _FOLDER, _LINK)

    def is_folder(self, path: str) -> bool:
        return self._modes.get(path) == _FOLDER

    def entries(self, folder: str) -> dict[str, bool]:
        return self._entries[folder]

    def read(self, path: str) -> bytes:
        asking, answers = self._reader.stdin, self._reader.stdout
        assert asking and answers
        asking.write(f"{self._digests[path]}\n".encode())
        asking.flush()
        size = answers.readline().rpartition(b" ")[2].strip()
        if not size.isdigit():
            raise BadInput(Fact("render.not-fetched", path=path))
        if int(size) > MOST_BYTES:
            raise BadInput(Fact("files.too-large", file=path, most=MOST_BYTES >> 20))
        return answers.read(int(size) + 1)[:-1]
