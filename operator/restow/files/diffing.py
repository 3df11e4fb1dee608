"""The unified diff of an edit, as `git apply` takes it."""

import difflib

from restow.files.parsing import encoding_of


def unified_diff(name: str, before: bytes, after: bytes) -> str:
    old, new, name = _lines(before), _lines(after), name.lstrip("/")
    parts = [f"--- a/{name}\n+++ b/{name}\n"]
    for hunk in _Matcher(old, new).get_grouped_opcodes():
        (_, i, _, j, _), (_, _, i_end, _, j_end) = hunk[0], hunk[-1]
        parts.append(f"@@ -{i + 1},{i_end - i} +{j + 1},{j_end - j} @@\n")
        for tag, i, i_end, j, j_end in hunk:
            parts += [f"{' ' if tag == 'equal' else '-'}{line}" for line in old[i:i_end]]
            parts += [f"+{line}" for line in new[j:j_end] if tag != "equal"]
    return "".join(parts)


def _lines(data: bytes) -> list[str]:
    *whole, last = data.decode(encoding_of(data)).split("\n")
    lines = [f"{line}\n" for line in whole]
    return [*lines, f"{last}\n\\ No newline at end of file\n"] if last else lines


class _Matcher(difflib.SequenceMatcher[str]):
    """Takes up again at the nearest common line. difflib's search takes minutes on a long file."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__(None, [], [])
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[difflib.Match]:
        old, new, i, j, blocks = self._old, self._new, 0, 0, []
        while start := self._next_common(i, j):
            i, j = start
            while i < len(old) and j < len(new) and old[i] == new[j]:
                i, j = i + 1, j + 1
            blocks.append(difflib.Match(*start, i - start[0]))
        return [*blocks, difflib.Match(len(old), len(new), 0)]

    def _next_common(self, i: int, j: int) -> tuple[int, int] | None:
        olds: dict[str, int] = {}
        news: dict[str, int] = {}
        for step in range(max(len(self._old) - i, len(self._new) - j)):
            for lines, at, seen in ((self._old, i + step, olds), (self._new, j + step, news)):
                if at < len(lines):
                    seen.setdefault(lines[at], at)
                    if lines[at] in olds and lines[at] in news:
                        return olds[lines[at]], news[lines[at]]
        return None
