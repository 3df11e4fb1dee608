"""Finds what a change to each keyword of one schema node can do to a value that was valid."""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

from restow.engine.validation.new_rules import cel_rules, checked_format, list_keys
from restow.model.reasons import Reason
from restow.model.schema import tree
from restow.model.schema.tree import ANYTHING, CEL, LIST_TYPE, MAP_TYPE, Schema
from restow.model.schema.validation import violations
from restow.model.values import Json, same

# Each is asked only if the new node has the keyword, and says whether it takes all that the old node took.
_Takes = Callable[[Json, Json], bool]


def _at_least(keyword: str) -> _Takes:
    return lambda old, new: new[keyword] <= old.get(keyword, 0)


def _at_most(keyword: str) -> _Takes:
    return lambda old, new: new[keyword] >= old.get(keyword, math.inf)


def _bound(keyword: str, sign: int) -> _Takes:
    def reach(node: Json, *, whole: bool) -> tuple[float, bool]:
        """Returns how far values may go in the direction of `sign`, and whether they may get there."""
        if keyword not in node:
            return math.inf, True
        limit, inclusive = sign * node[keyword], not node.get(f"exclusive{keyword.title()}")
        if whole:
            return (math.floor(limit) if inclusive else math.ceil(limit) - 1), True
        return limit, inclusive

    def takes(old: Json, new: Json) -> bool:
        whole = old.get("type") == "integer"
        return reach(new, whole=whole) >= reach(old, whole=whole)

    return takes


def _divides(old: Json, new: Json) -> bool:
    step = old.get("multipleOf", 1 if old.get("type") == "integer" else None)
    return step is not None and Fraction(str(step)) % Fraction(str(new["multipleOf"])) == 0


def _among(some: list[Any], others: list[Any]) -> bool:
    return all(item in others for item in some)


def _no_fewer(keyword: str) -> _Takes:
    return lambda old, new: (
        not new[keyword] or (bool(old.get(keyword)) and _among(old[keyword], new[keyword]))
    )


def _same_choices(old: Json, new: Json) -> bool:
    """One more choice can match a value that matched another."""
    before, after = old.get("oneOf") or [], new["oneOf"]
    return not after or (len(before) == len(after) and _among(before, after))


def _unchanged(keyword: str) -> _Takes:
    return lambda old, new: not new[keyword] or same(old.get(keyword), new[keyword])


_RESTRICTING: dict[str, _Takes] = {
    **{keyword: _at_least(keyword) for keyword in ("minLength", "minItems", "minProperties")},
    **{keyword: _at_most(keyword) for keyword in ("maxLength", "maxItems", "maxProperties")},
    "maximum": _bound("maximum", 1),
    "minimum": _bound("minimum", -1),
    **{keyword: _unchanged(keyword) for keyword in ("pattern", "not", "uniqueItems")},
    "multipleOf": _divides,
    "enum": _no_fewer("enum"),
    "format": lambda old, new: checked_format(new) in (None, checked_format(old)),
    "allOf": lambda old, new: _among(
        new["allOf"], [*old.get("allOf", ()), {"anyOf": tree.INTEGER_OR_STRING}]
    ),
    "anyOf": lambda old, new: new["anyOf"] == tree.INTEGER_OR_STRING or _no_fewer("anyOf")(old, new),
    "oneOf": _same_choices,
    "additionalProperties": lambda old, new: (
        new["additionalProperties"] is not False or old.get("additionalProperties") is False
    ),
}
# What these do is seen in which values the schema holds, and with which types.
_SHAPING = ("type", "properties", "items", "nullable", tree.INT_OR_STRING, tree.PRESERVE, tree.EMBEDDED)
_PROSE = ("description", "title", "example", "externalDocs", "$schema")
_FORBIDDEN = ("$ref", "id", "definitions", "dependencies", "patternProperties", "additionalItems")
_MERGING = (LIST_TYPE, tree.LIST_KEYS, MAP_TYPE)
_OTHERS = ("required", "exclusiveMinimum", "exclusiveMaximum", "default", CEL)
KEYWORDS = frozenset((*_RESTRICTING, *_SHAPING, *_PROSE, *_FORBIDDEN, *_MERGING, *_OTHERS))
CEL_KEYS = frozenset(("rule", "optionalOldSelf", "message", "messageExpression", "reason", "fieldPath"))


def keyword_changes(old: Schema, new: Schema, *, root: bool) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yields reasons, each with the keywords or values that give it."""
    before, after = old.raw, new.raw
    if tighter := tuple(_tighter(old, new)):
        yield Reason.VALIDATION_TIGHTENED, tighter
    elif _merging(old) != _merging(new):
        yield Reason.MERGE_CHANGED, (_merging(old), _merging(new))
    if not same(old.default, new.default):
        how = "added" if old.default is None else "removed" if new.default is None else "changed"
        yield Reason.DEFAULT_CHANGED, (how,)
    if refused := tuple(key for key in forbidden(new) if not before.get(key)):
        yield Reason.RELEASE_REFUSED, refused
    unknown = {key for key in (before | after).keys() - KEYWORDS if not same(before.get(key), after.get(key))}
    if before.get(CEL) != after.get(CEL):
        unknown |= {key for raw in (before, after) for item in raw.get(CEL) or () for key in item} - CEL_KEYS
    # With an atomic root, the API server fails some applies and records no owners for others.
    if root and _merging(new) == "atomic" != _merging(old):
        unknown.add(MAP_TYPE)
    if unknown:
        yield Reason.UNCLASSIFIED, tuple(sorted(unknown))


def forbidden(node: Schema) -> tuple[str, ...]:
    """Returns the node's keywords for which the API server refuses a CRD."""
    return tuple(key for key in (*_FORBIDDEN, "uniqueItems") if node.raw.get(key))


def _tighter(old: Schema, new: Schema) -> Iterator[str]:
    before, after = old.raw, new.raw
    found = [key for key in after if key in _RESTRICTING and not _RESTRICTING[key](before, after)]
    if found and before.get("enum") and "format" not in found:  # then all that was valid can be tried
        rules = tree.compile_schema(after)
        if not any(any(violations(value, ANYTHING, rules)) for value in before["enum"]):
            found = []
    yield from found
    if cel_rules(new).keys() - cel_rules(old).keys():
        yield CEL
    was, now = list_keys(old), list_keys(new)
    if now is not None and not (was == now or (was and was < now)):
        yield LIST_TYPE


def _merging(node: Schema) -> str:
    if node.type == "array":
        keys = list_keys(node)
        return f"map[{','.join(sorted(keys))}]" if keys else node.raw.get(LIST_TYPE) or "atomic"
    return node.raw.get(MAP_TYPE) or "granular"
