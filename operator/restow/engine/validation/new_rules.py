"""Finds the rules of a schema that objects were not held to before, and the values under each."""

import enum
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from restow.model.paths import Path, Step, Wildcard
from restow.model.schema.tree import ANYTHING, CEL, LIST_KEYS, LIST_TYPE, UNSPECIFIED, Schema, compile_schema
from restow.model.schema.validation import constraints
from restow.model.values import Json, dig, encode, same

_NUMBER_FORMATS = {"integer": "int32", "number": "float"}  # the wider ones hold whatever JSON does
_OLD_SELF = re.compile(r"\boldSelf\b")
_STRING_OR_SPACE = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|//.*\n)|\s+""")


class Test(enum.Enum):
    KEYWORDS = enum.auto()  # bounds, enums, patterns and the like, which restow reads as the server does
    LIST = enum.auto()  # the items of a set or a map must be distinct
    # Only an API server can judge the rest.
    FORMAT = enum.auto()
    CEL = enum.auto()
    CEL_ON_UPDATE = enum.auto()  # with oldSelf, for a write that leaves the value as it is
    CEL_ON_CREATE = enum.auto()  # with optionalOldSelf


@dataclass(frozen=True, eq=False)
class Rule:
    test: Test
    path: Path
    node: Schema
    keywords: Json
    added: bool = False  # as opposed to an earlier rule over values that now read differently


@dataclass
class RuleTree:
    """Has only the branches that lead to a rule."""

    rules: list[Rule] = field(default_factory=list)
    below: dict[Step, "RuleTree"] = field(default_factory=dict)
    declared: frozenset[str] = frozenset()  # keys that the wildcard does not stand for
    reshaped: bool = False  # a value here can gain or lose a part, or look different to CEL

    def __bool__(self) -> bool:
        return bool(self.rules or self.below)

    def values(self, value: Any, path: Path = ()) -> Iterator[tuple[Rule, Path, Any]]:
        for rule in self.rules:
            yield rule, path, value
        for step, tree in self.below.items():
            if step is Wildcard.ITEM and isinstance(value, list):
                for index, item in enumerate(value):
                    yield from tree.values(item, (*path, index))
            elif isinstance(value, dict):
                for key in value.keys() - self.declared if step is Wildcard.KEY else value.keys() & {step}:
                    yield from tree.values(value[key], (*path, key))


def new_rules(earlier: Sequence[Schema], schema: Schema) -> RuleTree:
    """Returns the rules that any of the `earlier` schemas lacks, or all if there is none."""
    tree = _tree(earlier, schema, ())
    if metadata := _tree([*map(declared_metadata, earlier)], declared_metadata(schema), ("metadata",)):
        tree.below["metadata"] = metadata
    return tree


def declared_metadata(root: Schema) -> Schema:
    """Returns a schema for a root's metadata, which is never pruned, though its names can have rules."""
    properties = dig(root.raw, "properties", "metadata", "properties") or {}
    names = {key: {"type": "string"} for key in ("name", "generateName")} | properties
    return compile_schema({"properties": {"it": {"type": "object", "properties": names}}}).properties["it"]


def cel_rules(node: Schema) -> dict[tuple[str, bool], Json]:
    """Keys the rules by what decides their result, which no message or folding of lines does."""

    def unfolded(rule: object) -> str:
        return _STRING_OR_SPACE.sub(lambda match: match[1] or " ", str(rule).strip())

    rules = node.raw.get(CEL) or ()
    return {(unfolded(item.get("rule")), bool(item.get("optionalOldSelf"))): item for item in rules}


def checked_format(raw: Json) -> str | None:
    """Returns the format, if it can refuse a value."""
    name, kind = raw.get("format"), raw.get("type")
    if kind in ("string", None):
        return name if name not in ("", "password", "int-or-string", "int32", "int64") else None
    return name if name == _NUMBER_FORMATS.get(kind) else None


def list_keys(node: Schema) -> frozenset[str] | None:
    """Returns the keys that tell items apart. It is empty for a set, and None for a plain list."""
    kind = node.raw.get(LIST_TYPE)
    return frozenset(node.raw.get(LIST_KEYS) or ()) if kind in ("set", "map") else None


def _tree(olds: Sequence[Schema], new: Schema, path: Path) -> RuleTree:
    tree = RuleTree(declared=frozenset(new.properties), reshaped=any(_reshapes(old, new) for old in olds))
    steps: list[Step] = [*new.properties, Wildcard.KEY, Wildcard.ITEM]
    for step in steps:
        child = new.child(step)
        if child is None or child is ANYTHING or child is UNSPECIFIED:
            continue
        holders = [held for old in olds if (held := old.child(step)) is not None]
        if olds and not holders:  # no object has this field, and the server has validated its default
            tree.reshaped |= child.default is not None
            continue
        below = _tree(holders, child, (*path, step))
        tree.reshaped |= below.reshaped
        if below:
            tree.below[step] = below
    tree.rules = list(_rules(olds, new, path, again=tree.reshaped or not olds))
    return tree


def _reshapes(old: Schema, new: Schema) -> bool:
    def looks(node: Schema) -> object:
        return node.type, node.embedded, node.others is None, checked_format(node.raw), list_keys(node)

    dropped = not old.properties.keys() <= new.properties.keys() or (old.nullable and not new.nullable)
    return dropped or looks(old) != looks(new) or not same(old.default, new.default)


def _rules(olds: Sequence[Schema], new: Schema, path: Path, *, again: bool) -> Iterator[Rule]:
    """Yields one node's rules that are new. With `again` all are, as its values read differently now."""
    if again or any(constraints(old, new) for old in olds):
        keywords = constraints(ANYTHING, new)
        # Go divides floats in its own way, and a junctor can hold a format.
        hard = {
            key: value
            for key, value in keywords.items()
            if key == "multipleOf" or (key not in ("enum", "required") and b'"format":"' in encode(value))
        }
        if hard:
            yield Rule(Test.FORMAT, path, new, hard)
        if plain := {key: value for key, value in keywords.items() if key not in hard}:
            yield Rule(Test.KEYWORDS, path, compile_schema(plain), plain)
    if (name := checked_format(new.raw)) and (not olds or any(checked_format(o.raw) != name for o in olds)):
        yield Rule(Test.FORMAT, path, new, {"format": name})
    if list_keys(new) is not None and again:
        yield Rule(Test.LIST, path, new, {})
    yield from _cel(olds, new, path, again=again)


def _cel(olds: Sequence[Schema], new: Schema, path: Path, *, again: bool) -> Iterator[Rule]:
    rules = cel_rules(new)
    added = {key for old in olds for key in rules.keys() - cel_rules(old).keys()} if rules else set()
    wanted = [key for key in rules if again or key in added]
    for test, keys in (
        (Test.CEL, [key for key in wanted if not _OLD_SELF.search(key[0])]),
        (Test.CEL_ON_UPDATE, [key for key in wanted if _OLD_SELF.search(key[0])]),
        (Test.CEL_ON_CREATE, [key for key in wanted if key[1]]),
    ):
        if keys:
            yield Rule(test, path, new, {CEL: [rules[key] for key in keys]}, added=not added.isdisjoint(keys))
