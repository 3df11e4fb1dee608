"""Runs the user's programs, with no shell."""

import contextlib
import os
import pathlib
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence

from restow.model.facts import Fact, RestowError
from restow.model.redaction import harmless_in_helm

_MOST_SECONDS = 180
_OF_A_HOOK = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
_LOGIN = re.compile(r"(?<=://)[^/@\s]*@|(?<=\?)[^\s\"]+")


class Unfollowed(RestowError):
    """Says why a pin cannot be followed to the objects that it installs."""


def without_login(text: str) -> str:
    """Takes the password and the query, which may be a token, out of each URL in a text."""
    return _LOGIN.sub("", text)


def own_environment() -> dict[str, str]:
    """Leaves out what Git gives its hooks, or kustomize's clone would overwrite the user's repository."""
    return {name: value for name, value in os.environ.items() if name not in _OF_A_HOOK}


def output_of(
    command: Sequence[str],
    *,
    folder: str,
    environment: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    sees_values: bool = False,
) -> bytes:
    """Returns what a program prints. If it `sees_values`, its complaint may quote one and is cut down."""
    program = " ".join(command[:2])
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env=own_environment() | dict(environment or {}),
            input=stdin,
            capture_output=True,
            timeout=_MOST_SECONDS,
        )
    except FileNotFoundError:
        raise Unfollowed(Fact("render.no-program", program=command[0])) from None
    except subprocess.TimeoutExpired:
        raise Unfollowed(Fact("render.too-slow", program=program, seconds=_MOST_SECONDS)) from None
    except (OSError, ValueError):
        raise Unfollowed(Fact("render.failed", program=program, said=None)) from None
    if not done.returncode:
        return done.stdout
    complaint = done.stderr.decode(errors="replace").strip()
    if sees_values:
        raise Unfollowed(Fact("render.failed", program=program, said=harmless_in_helm(complaint)))
    said = without_login(complaint.rpartition("\n")[2].removeprefix("Error: "))[:300]
    raise Unfollowed(Fact("render.refused", program=program, said=said.rstrip(".")))


@contextlib.contextmanager
def scratch_folder() -> Iterator[str]:
    """Makes a folder that only its owner can read, and deletes it afterwards."""
    try:
        with tempfile.TemporaryDirectory(prefix="restow-") as folder:
            yield folder
    except OSError as error:
        raise Unfollowed(Fact("render.no-copy", cause=error.strerror)) from None


def write_files(folder: str, files: Mapping[str, bytes]) -> None:
    for path, data in files.items():
        file = pathlib.Path(folder, path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
