"""Replacing a file in one step, so that a crash leaves either the old text or the new."""

import contextlib
import os
import tempfile


def can_replace(path: str) -> bool:
    target = os.path.realpath(path)
    return os.path.isfile(target) and all(
        os.access(each, os.W_OK) for each in (target, os.path.dirname(target))
    )


def replace_file(path: str, was: bytes, data: bytes) -> None:
    """Replaces a file that still holds what it `was`, or raises OSError. It keeps links, mode and owner."""
    target = os.path.realpath(path)
    with open(target, "rb") as old:
        status = os.fstat(old.fileno())
        if old.read() != was:
            raise OSError(0, "it changed while restow was working")
    descriptor, temporary = tempfile.mkstemp(prefix=".restow-", dir=os.path.dirname(target))
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            with contextlib.suppress(PermissionError):
                os.fchown(descriptor, status.st_uid, status.st_gid)
            os.fchmod(descriptor, status.st_mode)
        os.replace(temporary, target)
    except BaseException:
        os.unlink(temporary)
        raise
