"""Reads and prints paths into an object: spec.rules[*].name, metadata.labels["a.b/c"]."""

import enum
import re
from collections.abc import Iterable

import msgspec

from restow.model.facts import BadInput, Fact


class Wildcard(enum.Enum):
    ITEM = "[*]"
    KEY = "*"


Step = str | int | Wildcard
Path = tuple[Step, ...]
Moves = dict[Path, list[Path]]  # where the value at each path goes; nowhere, if it is removed

_PLAIN_KEY = r"[A-Za-z0-9_$@/:-]+"
# As JSON has it. Half of a surrogate pair is no text, and could not be printed.
_ESCAPE = r'\\["\\/bfnrt]|\\u(?i:(?!d[89a-f])[0-9a-f]{4}|d[89ab][0-9a-f]{2}(?-i:\\u)d[c-f][0-9a-f]{2})'
_QUOTED_KEY = rf'"(?:[^"\\\x00-\x1f\ud800-\udfff]|{_ESCAPE})*+"'
_STEP = re.compile(
    rf"\.(?P<key>{_PLAIN_KEY}|\*)|\[(?:(?P<index>[0-9]{{1,9}}|\*)|(?P<quoted>{_QUOTED_KEY}))\]"
)


def parse_path(text: str) -> Path:
    dotted = text if text.startswith(("[", ".")) else f".{text}"
    steps: list[Step] = []
    position = 0
    while position < len(dotted):
        match = _STEP.match(dotted, position)
        if match is None:
            raise BadInput(Fact("files.not-a-path", text=text))
        if match["key"]:
            steps.append(Wildcard.KEY if match["key"] == "*" else match["key"])
        elif match["index"]:
            steps.append(Wildcard.ITEM if match["index"] == "*" else int(match["index"]))
        else:
            steps.append(msgspec.json.decode(match["quoted"]))
        position = match.end()
    return tuple(steps)


def split_paths(text: str) -> list[str]:
    """Returns the paths of a comma-separated list. A comma inside a quoted key belongs to the key."""
    return re.findall(r'(?:"(?:[^"\\]|\\.)*+"?|[^,\s])++', text)


def format_path(path: Path) -> str:
    return "".join(map(_format_step, path)).removeprefix(".")


def _format_step(step: Step) -> str:
    if isinstance(step, Wildcard):
        return ".*" if step is Wildcard.KEY else "[*]"
    if isinstance(step, int):
        return f"[{step}]"
    if re.fullmatch(_PLAIN_KEY, step):
        return f".{step}"
    # Only ASCII, so that no key can move a terminal's cursor or pass for another.
    return f"[{re.sub('[^ -~]', _escaped, msgspec.json.encode(step).decode())}]"


def _escaped(character: re.Match[str]) -> str:
    return "\\u" + character[0].encode("utf-16-be").hex(" ", 2).replace(" ", "\\u")


def generalise(path: Path) -> Path:
    """Returns the same path for any list item."""
    return tuple(Wildcard.ITEM if isinstance(step, int) else step for step in path)


def covers(pattern: Path, path: Path) -> bool:
    """Says whether `path` is at or below `pattern`."""
    return len(pattern) <= len(path) and all(
        wanted == step
        or (wanted is Wildcard.ITEM and isinstance(step, int))
        or (wanted is Wildcard.KEY and isinstance(step, str))
        for wanted, step in zip(pattern, path, strict=False)
    )


def allowed(patterns: Iterable[Path], path: Path) -> bool:
    return any(covers(pattern, path) for pattern in patterns)
