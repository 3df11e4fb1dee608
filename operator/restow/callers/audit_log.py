"""This reads audit logs: files, gzipped files, folders of them, or standard input."""

import codecs
import contextlib
import dataclasses
import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from restow.callers.audit_formats import events_in
from restow.callers.call_counting import CallCounter
from restow.callers.call_log import CallLog
from restow.model.facts import BadInput, Fact

_LONGEST_LINE = 16 << 20  # an event holds at most a request and its reply
_BUFFER = 1 << 20


def read_audit_log(paths: Sequence[str], ignored: Sequence[str] = ()) -> CallLog:
    """Counts the calls in all the logs. `ignored` are globs of the users whose calls hold nothing."""
    counter = CallCounter()
    try:
        unread = [name for name in _files(paths) if not _read_whole(name, counter)]
    except OSError as error:
        raise BadInput(Fact("callers.cannot-read", name=error.filename, cause=error.strerror)) from None
    if not counter.events:
        raise BadInput(Fact("callers.no-event", paths=paths))
    return dataclasses.replace(counter.finish(), unread=unread, ignored=ignored)


def _files(paths: Sequence[str]) -> list[str]:
    """Follows links to folders too, and gives each file once."""
    seen, files, waiting = set(), [], list(reversed(paths))
    while waiting:
        name = waiting.pop()
        if (real := os.path.realpath(name)) not in seen:
            seen.add(real)
            if name != "-" and Path(name).is_dir():
                waiting += sorted(map(str, Path(name).iterdir()), reverse=True)
            else:
                files.append(name)
    return files


def _read_whole(name: str, counter: CallCounter) -> bool:
    """Says whether the file was a log from start to end. The callers in a damaged one still count."""
    events, damaged = counter.events, counter.damaged
    try:
        with _opened(name) as stream:
            has_text = _count(stream, counter)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        counter.add_damaged(b"")
        return False
    return not has_text or counter.events - events >= max(1, counter.damaged - damaged)


@contextlib.contextmanager
def _opened(name: str) -> Iterator[io.BufferedIOBase]:
    with open(sys.stdin.fileno() if name == "-" else name, "rb", _BUFFER, closefd=name != "-") as file:
        zipped = file.peek(2).startswith(b"\x1f\x8b")  # type: ignore[attr-defined]
        yield io.BufferedReader(gzip.GzipFile(fileobj=file), _BUFFER) if zipped else file  # type: ignore[misc]


def _count(stream: io.BufferedIOBase, counter: CallCounter) -> bool:
    """Says whether the stream held anything but blank lines."""
    has_text = False
    while line := stream.readline(_LONGEST_LINE):
        if line.isspace() or line == codecs.BOM_UTF8:
            continue
        has_text = True
        try:
            for event in events_in(line):
                counter.add(event)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
            counter.add_damaged(line)
            while len(line) == _LONGEST_LINE and not line.endswith(b"\n"):
                line = stream.readline(_LONGEST_LINE)
    return has_text
