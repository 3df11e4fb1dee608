"""Records what a version loses on a trip to another and back, and restores that.

The record is a tree in the terms of the version that owns the values, so it stays good when the rules
or the hub change. It is stored, so this is format 1 for good. A node has some of these keys:

fields  A node for each key of a mapping. With `create`, the mapping is made if it is missing.
items   Nodes for the items of a list. Each has `at`: either the values of the list's `keys`, or an index
        into its `sums`, which are checksums of each item's fields.
value   The value to restore. Without it, the field is removed.
when    Restore only if the rules give one of these: [x] for the value x, [] for no value. Without `when`,
        only if they give no value.

An annotation that a rule names appears in the topmost `fields`, under its whole path. A mapping that rules
have emptied is dropped only if the object has no record, so even an empty record has a meaning.
"""

from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass
from typing import Any

from restow.model.paths import Path, Wildcard
from restow.model.schema.tree import ANYTHING, LIST_KEYS, Schema, mistyped
from restow.model.values import ABSENT, Json, dig, encode
from restow.rules.kept import annotation
from restow.rules.kept.items import fingerprint, identity, match_by_content
from restow.rules.lifting import lowered
from restow.rules.scalars import types_of

_MOST_KEYS = 32
_MOST_COMPARISONS = 400_000  # of list items, in one object


@dataclass(frozen=True)
class Recorder:
    """This records what turns `back` into `value`. `defaulted` is `back` with the other side's defaults."""

    equal: Callable[[Any, Any], bool]

    def fields(self, value: Json, back: Json, defaulted: Json, schema: Schema) -> Json:
        fields = {}
        for key, item in value.items():
            plain = back.get(key, ABSENT)
            filled = plain if defaulted is back else defaulted.get(key, ABSENT)
            if item is plain is filled:
                continue
            if plain is filled is ABSENT:
                fields[key] = {"value": item}
            elif not (item == filled and self.equal(item, plain)):
                fields[key] = self._value(item, plain, filled, schema.child(key) or ANYTHING)
        for key in back if defaulted is back else back | defaulted:
            if key not in value:
                fields[key] = self._value(ABSENT, back.get(key, ABSENT), defaulted.get(key, ABSENT), ANYTHING)
        return fields

    def _value(self, value: Any, back: Any, defaulted: Any, schema: Schema) -> Json:
        if type(value) is type(defaulted) is dict:
            if type(back) is dict:
                return {"fields": self.fields(value, back, defaulted, schema)}
            if back is ABSENT:
                return {"fields": self.fields(value, {}, defaulted, schema), "create": True}
        elif type(value) is type(back) is type(defaulted) is list and len(value) == len(back) == len(
            defaulted
        ):
            return self._items(value, back, defaulted, schema)
        node = {} if value is ABSENT else {"value": value}
        if back is not ABSENT or defaulted is not ABSENT:
            node["when"] = [_state(back)] if back == defaulted else [_state(back), _state(defaulted)]
        return node

    def _items(self, value: list[Any], back: list[Any], defaulted: list[Any], schema: Schema) -> Json:
        keys = schema.raw.get(LIST_KEYS) or ["name"]
        names = [identity(item, keys) for item in back]
        is_keyed = all(names) and len(set(names)) == len(names)
        items = []
        for index, item in enumerate(value):
            if not (item == defaulted[index] and self.equal(item, back[index])):
                node = self._value(item, back[index], defaulted[index], schema.items)
                node["at"] = names[index] if is_keyed else index
                items.append(node)
        if is_keyed:
            return {"items": items, "keys": keys}
        return {"items": items, "sums": list(map(fingerprint, back))}


def _state(value: Any) -> list[Any]:
    return [] if value is ABSENT else [value]


def restored(obj: Json, record: Json, schema: Schema, scaffolds: Set[Schema]) -> Json | None:
    """Adds what was kept, wherever the client has left alone what that came from. None if it is damaged."""
    try:
        return _Restorer(scaffolds).fields(obj, record["fields"], schema)
    except (LookupError, TypeError, AttributeError):
        return None


class _Restorer:
    """This restores one record. Users can edit it, so the work that it can cause is bounded."""

    def __init__(self, scaffolds: Set[Schema]) -> None:
        self._scaffolds = scaffolds
        self._comparisons = _MOST_COMPARISONS

    def fields(self, value: Json, fields: Json, schema: Schema) -> Json:
        result = value.copy()
        for key, node in fields.items():
            result[key] = self._value(value.get(key, ABSENT), node, schema.child(key) or ANYTHING)
            if result[key] is ABSENT:
                del result[key]
        return result

    def _value(self, value: Any, node: Json, schema: Schema) -> Any:
        if "fields" in node:
            if type(value) is dict:
                return self.fields(value, node["fields"], schema)
            may_be_made = dict in types_of(schema) and (node.get("create") or schema in self._scaffolds)
            if value is not ABSENT or not may_be_made:
                return value  # a client removed the mapping, and what was in it goes too
            fields = self.fields({}, node["fields"], schema)
            return fields if fields or node.get("create") else ABSENT
        if "items" in node:
            return self._items(value, node, schema) if type(value) is list else value
        kept = node.get("value", ABSENT)
        if kept is not ABSENT and mistyped(kept, schema):
            return value  # typed clients would fail on every list that holds this object
        if "when" not in node:
            return _merged(value, kept)
        if encode(_state(value), sort_keys=True) in (encode(state, sort_keys=True) for state in node["when"]):
            return kept
        return _merged(value, kept) if [] in node["when"] else value

    def _items(self, value: list[Any], node: Json, schema: Schema) -> list[Any]:
        places: dict[Any, int]
        if keys := node.get("keys"):
            if len(keys) > _MOST_KEYS:
                raise TypeError
            places = {identity(value[index], keys): index for index in reversed(range(len(value)))}
        else:
            places, compared = match_by_content(node["sums"], value, self._comparisons)
            self._comparisons -= compared
        result = value.copy()
        for item in node["items"]:
            at: Any = tuple(item["at"]) if keys else item["at"]
            index = places.pop(at, None)
            if index is not None and (kept := self._value(value[index], item, schema.items)) is not ABSENT:
                result[index] = kept
        return result


def _merged(value: Any, kept: Any) -> Any:
    """Joins a kept value with what the client has set meanwhile, which wins, field by field."""
    if value is ABSENT:
        return kept
    if type(value) is dict and type(kept) is dict:
        return value | {key: _merged(value.get(key, ABSENT), item) for key, item in kept.items()}
    return value


def kept_paths(obj: Json, version: str) -> list[Path]:
    """Returns the fields of `version` that only this converted object's annotation carries.

    A value that has arrived in another spelling, or in part, is not among them.
    """
    record = annotation.decode(dig(obj, "metadata", "annotations", annotation.KEPT_PREFIX + version) or "")
    try:
        return list(dict.fromkeys(_kept_below(record or {}, ())))
    except (TypeError, AttributeError):
        return []


def _kept_below(node: Json, path: Path) -> Iterator[Path]:
    for key, below in node.get("fields", {}).items():
        yield from _kept_below(below, (*path, key))
    for item in node.get("items", ()):
        yield from _kept_below(item, (*path, Wildcard.ITEM))
    if "value" in node and any(state in ([], [[]], [{}]) for state in node.get("when", [[]])):
        yield lowered(path)
