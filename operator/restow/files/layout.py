"""Finds where each value stands in a text that `parsing` has already accepted."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from restow.files.events import ENDS, MERGE, key_text, scalar_value
from restow.model.paths import Path, Step


@dataclass(slots=True, eq=False)
class Node:
    """The offsets of a value. `start` includes an anchor or a tag, and a block ends with its last value."""

    start: int
    end: int
    style: str = ""  # a scalar's quote, | or >; or "flow" for a collection in brackets
    children: dict[Any, Node] | None = None  # by key, or by index
    is_list: bool = False
    key: Node | None = None
    alias_of: Node | None = None
    floor: int = 0  # where the sibling before it ends

    @property
    def begin(self) -> int:
        """Returns where its key starts, if it has one."""
        return (self.key or self).start

    @property
    def merged(self) -> list[Node]:
        """The mappings whose keys this one takes over with <<."""
        merge = (self.children or {}).get(MERGE)
        if merge is None:
            return []
        items = (merge.children or {}).values() if merge.is_list else [merge]
        return [item.alias_of or item for item in items]

    def child(self, step: Step) -> Node | None:
        """Finds a value also through an alias or a merge."""
        pending, seen = [self.alias_of or self], set()
        while pending:
            node = pending.pop()
            if own := (node.children or {}).get(step):
                return own
            if node not in seen:
                seen.add(node)
                pending += reversed(node.merged)
        return None

    def nearest(self, path: Path) -> Node:
        """Returns the value at a path, or its nearest parent that exists."""
        node = self
        for step in path:
            if (child := node.child(step)) is None:
                break
            node = child
        return node

    def paths(self, own: Path) -> Iterator[Path]:
        """Yields the paths of all the values below this one."""
        for step, child in (self.children or {}).items():
            yield (*own, step)
            yield from child.paths((*own, step))

    def scalars(self) -> Iterator[Node]:
        """Yields the scalars, keys included, in the order of the text."""
        if self.key:
            yield self.key
        if self.children is None:
            yield self
        for child in (self.children or {}).values():
            yield from child.scalars()


def lay_out(text: str, events: Iterator[Any]) -> Node:
    """Returns a list of the documents that are not empty."""
    anchors: dict[str, Node] = {}

    def read(event: Any) -> Node:
        node = Node(event.start_mark.index, event.end_mark.index)
        if type(event) is yaml.AliasEvent:
            node.alias_of = anchors[str(event.anchor)]
            return node
        if type(event) is yaml.ScalarEvent:
            node.style = event.style or ""
            if node.style in ("|", ">"):
                node.end = _end_of_block(text, node)
        else:
            node.style, node.is_list = (
                "flow" if event.flow_style else "",
                type(event) is yaml.SequenceStartEvent,
            )
            read_children(node)
        if event.anchor:
            anchors[event.anchor] = node
        return node

    def read_children(node: Node) -> None:
        node.children, floor = {}, 0
        while type(event := next(events)) not in ENDS:
            key = None if node.is_list else read(event)
            child = read(next(events) if key else event)
            child.key, child.floor, floor = key, floor, child.end
            node.children[_name(event) if key else len(node.children)] = child
        node.end = event.end_mark.index if node.style else floor

    found = [(read(event), _is_null(event)) for event in events if isinstance(event, yaml.NodeEvent)]
    documents = [node for node, is_null in found if not is_null]
    return Node(0, 0, children=dict(enumerate(documents)), is_list=True)


def _name(key: Any) -> str:
    return f"*{key.anchor}" if type(key) is yaml.AliasEvent else key_text(scalar_value(key))


def _is_null(event: Any) -> bool:
    return type(event) is yaml.ScalarEvent and scalar_value(event) is None


def _end_of_block(text: str, node: Node) -> int:
    """Returns where a block of text ends: before the blank lines that follow, unless a + keeps them."""
    raw = text[node.start : node.end]
    keeps = "+" in raw.partition("\n")[0].partition("#")[0]
    return node.start + len(raw.removesuffix("\n").removesuffix("\r") if keeps else raw.rstrip("\r\n"))
