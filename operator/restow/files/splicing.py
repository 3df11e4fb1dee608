"""Gives a file other values, changing only the text that must change.

The result is parsed again and compared with what was wanted, so a mistake here cannot reach a file.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec

from restow.files.events import MERGE
from restow.files.layout import Node
from restow.files.lines import Edit, Lines, shifted
from restow.files.parsing import parse_documents
from restow.files.scalar_text import inline, literal, respelled
from restow.files.source import Source, encoded_like
from restow.model.facts import BadInput
from restow.model.paths import Moves, Path
from restow.model.values import Json, dig, encode, same

_BLOCK_HEADER = re.compile(r" ?\|[-+0-9]*")
_COMMA = re.compile(r"^((?:\s|#.*\n)*), ?")


class Entangled(Exception):
    """These documents would not come out as wanted, usually as an anchor shares what must change."""

    def __init__(self, documents: list[int]) -> None:
        self.documents = documents


def spliced(source: Source, values: list[Any], moves: Moves) -> bytes:
    """Returns a file's data with new values for its documents, or raises Entangled."""
    if "\r" in source.text and "\n" not in source.text:  # its lines end as on an old Mac
        plain = Source(source.text.replace("\r", "\n").encode(), source.name)
        return encoded_like(source.data, spliced(plain, values, moves).decode().replace("\n", "\r"))
    splicer = _Splicer(source, moves)
    text = splicer.text_of(values)
    if splicer.taken:  # only now is it known which comments have left with their fields
        text = splicer.text_of(values)
    data = encoded_like(source.data, text)
    try:
        results = [document.value for document in parse_documents(data, source.name)]
    except BadInput:
        results = []
    if len(results) != len(values):
        raise Entangled([index for index, value in enumerate(values) if value is not source.values[index]])
    if wrong := [index for index, value in enumerate(values) if not same(results[index], value)]:
        raise Entangled(wrong)
    return data


def _spells(text: str, value: Any) -> bool:
    """Tells whether a text is just the YAML of a value."""
    try:
        documents = parse_documents(text.encode(), "")
    except BadInput:
        return False
    return "---" not in text and same([each.value for each in documents if not each.repeated_key], [value])


class _Splicer:
    """Walks the old and the new values together. `was` is a path among the old, and `now` among the new.

    An entry that moves is taken with its lines and comments. Only what has a new shape is written anew.
    """

    def __init__(self, source: Source, moves: Moves) -> None:
        self.source, self.lines = source, Lines(source.text)
        self.deleted = {was for was, heirs in moves.items() if not heirs}
        self.origins: dict[Path, list[Path]] = defaultdict(list)  # the old paths from which a new one comes
        self.origins_below: dict[Path, list[Path]] = defaultdict(list)  # with those of all that is below it
        for was, heirs in moves.items():
            for now in heirs:
                self.origins[now].append(was)
                for depth in range(len(now) + 1):
                    self.origins_below[now[:depth]].append(was)
        self.changed: dict[Node, Any] = {}  # the new values, which the aliases of these nodes get too
        # The old entries that have been written in a new place: by the last pass, and by this one.
        self.taken: dict[Path, None] = {}
        self.taking: dict[Path, None] = {}  # in order, so that the latest can be taken back

    def text_of(self, values: list[Any]) -> str:
        edits = self._edits(self.source.root, self.source.values, values, (), ()) or []
        self.taken, self.taking = self.taking, {}
        text = self.lines.edited(0, len(self.lines.text), edits)
        return text if self.source.text.endswith("\n") else text.removesuffix(self.lines.newline)

    def _edits(self, node: Node, old: Any, new: Any, was: Path, now: Path) -> list[Edit] | None:
        """Returns the edits that give a node a new value, or None if that must be written anew."""
        if old is new or (old == new and same(old, new)):
            return []
        if node.alias_of in self.changed and same(self.changed[node.alias_of], new):
            return []
        self.changed[node] = new
        if node.children is None and not isinstance(new, dict | list):
            raw, style = self.lines.text[node.start : node.end], '"' if self.source.is_json else node.style
            return [(node.start, node.end, respelled(raw, style, old, new))]
        if node.style == "|" and isinstance(new, dict) and _spells(old, new):
            # YAML text that becomes an object is there already, with its comments.
            header = _BLOCK_HEADER.search(self.lines.text, node.start - 1)
            return [(*header.span(), "")] if header else None
        if not node.children or type(old) is not type(new) or not new:
            return None
        if node.is_list:
            return self._list(node, old, new, was, now) if len(old) == len(new) else None
        return (self._flow_mapping if node.style else self._block_mapping)(node, old, new, was, now)

    def _list(self, node: Node, old: list[Any], new: list[Any], was: Path, now: Path) -> list[Edit] | None:
        edits, taking = [], len(self.taking)
        for index, item in (node.children or {}).items():
            inner = self._edits(item, old[index], new[index], (*was, index), (*now, index))
            if inner is not None:
                edits += inner
            elif (
                now
                and not self.source.is_json
                and self.lines.comments(item, item.start, self.lines.end_of(item.end))
            ):
                while (
                    len(self.taking) > taking
                ):  # on one line it would lose them, so the list is written anew
                    self.taking.popitem()
                return None
            else:
                edits.append(self._replaced(item, new[index]))
        return edits

    def _replaced(self, node: Node, value: Any) -> Edit:
        return node.start, node.end, self._inline(value, node)

    def _inline(self, value: Any, near: Node) -> str:
        """Writes a value in brackets: on one line, or in JSON indented as a node nearby is."""
        if not self.source.is_json:
            return inline(value)
        indent = self.lines.indent(near.start)
        text = msgspec.json.format(encode(value), indent=self.lines.json_step if indent else 0).decode()
        if "\t" in indent:
            text = re.sub(r"(?m)^ +", lambda spaces: "\t" * len(spaces[0]), text)
        return text.replace("\n", self.lines.newline + indent)

    def _arrange(
        self, node: Node, old: Json, new: Json, was: Path, now: Path
    ) -> tuple[set[str], dict[str, list[str]]]:
        """Returns the keys that stay, and the new keys that follow or replace each old one."""
        own = node.children or {}
        inherited = {key: old[key] for key in old if key not in own}
        for merged in node.merged:
            if isinstance(changed := self.changed.get(merged), dict):
                inherited |= changed
        staying = {MERGE}
        after: dict[Any, list[str]] = defaultdict(list)
        for key in new:
            if key in own and (*was, key) in (self.origins.get((*now, key)) or [(*was, key)]):
                staying.add(key)
            elif key in own or key not in inherited or not same(inherited[key], new[key]):
                origins = self.origins_below.get((*now, key), ())
                siblings = (origin[len(was)] for origin in origins if origin[:-1][: len(was)] == was)
                after[next((near for near in siblings if near in own), next(reversed(own)))].append(key)
        return staying, after

    def _flow_mapping(self, node: Node, old: Json, new: Json, was: Path, now: Path) -> list[Edit]:
        text, entries = self.lines.text, node.children or {}
        staying, after = self._arrange(node, old, new, was, now)
        starts = [entry.begin for entry in entries.values()]
        indent = self.lines.indent(starts[0])
        comma = f",{self.lines.newline}{indent}" if self.lines.column(starts[0]) == len(indent) else ", "
        cells, gaps = [], []  # what stands for each old entry, and the comma and the comments after it
        for (key, entry), start, stop in zip(entries.items(), starts, [*starts[1:], node.end], strict=True):
            pairs = [
                f"{self._inline(name, entry)}: {self._inline(new[name], entry)}"
                for name in after.get(key, ())
            ]
            if key in staying:
                edits = self._edits(entry, old.get(key), new.get(key), (*was, key), (*now, key))
                edits = [self._replaced(entry, new.get(key))] if edits is None else edits
                pairs.insert(0, self.lines.edited(start, entry.end, edits))
            cells.append(comma.join(pairs))
            gaps.append(text[entry.end : stop])
        last = max((index for index, cell in enumerate(cells) if cell), default=0)
        for index, gap in enumerate(gaps[:-1]):
            if not cells[index] or index >= last:
                gaps[index] = _COMMA.sub(r"\1 ", gap) if "#" in gap else ""
        return [(starts[0], node.end, "".join(cell + gap for cell, gap in zip(cells, gaps, strict=True)))]

    def _block_mapping(self, node: Node, old: Json, new: Json, was: Path, now: Path) -> list[Edit]:
        entries = node.children or {}
        staying, after = self._arrange(node, old, new, was, now)
        edits: list[Edit] = []
        for key, entry in entries.items():
            inner, names = None, after.get(key, [])
            if key in staying:
                inner = self._edits(entry, old.get(key), new.get(key), (*was, key), (*now, key))
            elif len(names) == 1 and self.origins.get((*now, names[0])) == [(*was, key)]:
                inner = self._renamed(entry, old.get(key), new[names[0]], (*was, key), (*now, names[0]))
                names = [] if inner else names
            edits += inner or []
            if inner is not None and not names:
                continue
            (start, end), column = self._span((*was, key)), self.lines.column(entry.begin)
            text = "".join([self._entry(name, new[name], (*now, name), column) for name in names])
            if inner is not None:
                edits.append((end, end, text))
            elif key in staying:
                own = self._written_anew(key, new[key], (*now, key), column, [(*was, key)])
                edits.append((start, end, own + text))
            else:
                edits.append((start, end, self._left_behind((*was, key), column) + text))
        start = next(iter(entries.values())).begin
        if not edits or self.lines.column(start) == len(self.lines.indent(start)):
            return edits
        end = max(node.end, *(stop for _, stop, _ in edits))  # whatever now comes first follows the dash
        return [(start, end, self.lines.edited(start, end, edits).lstrip())]

    def _span(self, was: Path) -> tuple[int, int]:
        entry = self.source.root.nearest(was)
        # Comments above a document's first key are the document's.
        floor = entry.floor or (entry.start if len(was) == 2 else 0)
        return self.lines.span(entry, self.lines.end_of(floor) if floor else 0)

    def _in_block(self, was: Path) -> Node | None:
        """Returns the entry at a path, if it has lines of its own."""
        node = parent = self.source.root
        for step in was:
            parent = node
            if step not in (parent.children or {}):
                return None
            node = parent.nearest((step,))
        return None if parent.style or parent.is_list else node

    def _comments(self, was: Path) -> dict[int, str]:
        entry = self._in_block(was)
        return self.lines.comments(entry, *self._span(was)) if entry else {}

    def _own_comments(self, was: Path) -> dict[int, str]:
        """Returns an entry's comments, but for those that have gone with a field further down."""
        comments = self._comments(was)
        below = self.source.root.nearest(was).paths(was) if comments and self.taken else ()
        gone = {at for old in below if old in self.taken for at in self._comments(old)}
        return {at: text for at, text in comments.items() if at not in gone}

    def _left_behind(self, was: Path, column: int) -> str:
        """Returns the comments that found no new place. Only those inside a deleted field go with it."""
        if was in self.taken or was in self.taking:
            return ""
        end = self.source.root.nearest(was).begin if was in self.deleted else len(self.lines.text)
        return self.lines.joined((text for at, text in self._own_comments(was).items() if at < end), column)

    def _entry(self, key: str, new: Any, now: Path, column: int) -> str:
        """Returns the lines of a new entry: those of the one that it comes from, if they can serve."""
        origins = [was for was in self.origins.get(now, ()) if was not in self.taking]
        entry = self._in_block(origins[0]) if len(origins) == 1 else None
        edits = entry and self._renamed(entry, dig(self.source.values, *origins[0]), new, origins[0], now)
        if not (entry and edits):
            return self._written_anew(key, new, now, column, origins)
        start, end = self._span(origins[0])
        text = " " * self.lines.column(start) + self.lines.edited(start, end, edits)
        return shifted(text, column - self.lines.column(entry.begin))

    def _renamed(self, entry: Node, old: Any, new: Any, was: Path, now: Path) -> list[Edit] | None:
        if was in self.taking or not entry.key or (edits := self._edits(entry, old, new, was, now)) is None:
            return None
        self.taking[was] = None
        return [(entry.key.start, entry.key.end, inline(now[-1], entry.key.style)), *edits]

    def _written_anew(self, key: str, new: Any, now: Path, column: int, origins: Sequence[Path]) -> str:
        """Returns the lines of an entry, with the comments of those that it comes from."""
        self.taking |= dict.fromkeys(origins)
        head, body = self._block(new, now, column)
        above, beside = [], ""
        for was in origins:
            line = self.lines.start_of(self.source.root.nearest(was).begin)
            for at, comment in self._own_comments(was).items():
                if not beside and self.lines.start_of(at) == line:
                    before = self.lines.text[line:at]
                    beside = before[len(before.rstrip()) :] + comment
                else:
                    above.append(comment)
        return self.lines.joined([*above, f"{inline(key)}:{head and ' '}{head}{beside}"], column) + body

    def _block(self, value: Any, now: Path, column: int) -> tuple[str, str]:
        """Returns what follows a key on its line, and the lines below it."""
        inner = column + self.lines.step
        if value and isinstance(value, dict):
            return "", "".join(self._entry(key, item, (*now, key), inner) for key, item in value.items())
        if value and isinstance(value, list):
            dash, items = column + self.lines.list_step, []
            for index, item in enumerate(value):
                if item and isinstance(item, dict):
                    text = "".join(self._entry(k, v, (*now, index, k), dash + 2) for k, v in item.items())
                else:
                    text = inline(item) + self.lines.newline
                items.append(f"{' ' * dash}- {text.lstrip()}")
            return "", "".join(items)
        if block := literal(value):
            return block[0], self.lines.joined(block[1], inner)
        return inline(value), ""
