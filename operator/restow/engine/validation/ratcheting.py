"""Tells whether the API server lets a write pass although a value that it leaves alone is invalid."""

from typing import Any

from restow.engine.validation.new_rules import list_keys
from restow.model.paths import Path, Step
from restow.model.schema.tree import ANYTHING, UNSPECIFIED, Schema
from restow.model.values import dig

_UNPAIRED = object()


def is_forgiven(obj: Any, schema: Schema, path: Path) -> bool:
    """Tells whether the server finds the value at `path` unchanged, or the nearest parent that it can pair.

    It never finds the root so, as every write changes its metadata.
    """
    if path[:1] == ("metadata",):
        return True
    earlier, value, node = obj, obj, schema
    for step in path:
        if (paired := _paired(earlier, value, node, step)) is _UNPAIRED:
            break
        earlier, value, node = paired, value[step], node.child(step) or ANYTHING
    return value is not obj and _unchanged(earlier, value, node)


def _paired(earlier: Any, value: Any, node: Schema, step: Step) -> Any:
    """Returns what the server takes for the earlier self of a field or an item."""
    if isinstance(step, str):
        described = node.child(step) not in (None, ANYTHING, UNSPECIFIED)
        return earlier.get(step, _UNPAIRED) if described and isinstance(earlier, dict) else _UNPAIRED
    keys = list_keys(node) or ()

    def key_of(item: Any) -> list[Any]:
        return [dig(item, key) for key in keys]

    if not keys or None in (wanted := key_of(value[step])):
        return _UNPAIRED
    return next((item for item in earlier or () if key_of(item) == wanted), _UNPAIRED)


def _unchanged(earlier: Any, value: Any, node: Schema) -> bool:
    """The server compares part by part, and takes one that it cannot pair for changed."""
    if earlier is not value and earlier != value:
        return False
    steps: list[Step] = list(value) if isinstance(value, dict) else []
    if isinstance(value, list) and list_keys(node):
        steps = list(range(len(value)))
    return all(
        (paired := _paired(earlier, value, node, step)) is not _UNPAIRED
        and _unchanged(paired, value[step], node.child(step) or ANYTHING)
        for step in steps
    )
