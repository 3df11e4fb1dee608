"""Lets the annotations that rules name stand in as top-level fields while an object is converted.

So every action works on them, and the kept record guards them as it does any field. Their names in a
record, such as metadata.annotations["example.com/key"], are part of its format.
"""

import contextlib
import copy
import dataclasses
from collections.abc import Iterable

from restow.model.facts import BadInput
from restow.model.paths import Path, format_path, parse_path
from restow.model.schema.tree import Schema
from restow.model.values import Json
from restow.rules.rule import Rule

TEXT = Schema(type="string", nullable=False)
TEXT.items = TEXT


class Lifting:
    def __init__(self, rules: Iterable[Rule]) -> None:
        paths = [path for rule in rules for path in rule.paths]
        self._fields = {str(path[2]): format_path(path) for path in paths if is_annotation(path)}

    def schema(self, root: Schema) -> Schema:
        lifted = copy.copy(root)
        lifted.properties = root.properties | dict.fromkeys(self._fields.values(), TEXT)
        return lifted

    def rule(self, rule: Rule) -> Rule:
        conditions = tuple(
            dataclasses.replace(test, field=_lifted(test.field), differs_from=_lifted(test.differs_from))
            for test in rule.conditions
        )
        sources, targets = tuple(map(_lifted, rule.sources)), tuple(map(_lifted, rule.targets))
        return dataclasses.replace(rule, sources=sources, targets=targets, conditions=conditions)

    def lift(self, obj: Json) -> tuple[Json, dict[str, str]]:
        """Returns the object with those annotations as fields, and a copy of its other annotations."""
        annotations = {**((obj.get("metadata") or {}).get("annotations") or {})}
        for key, field in self._fields.items():
            if key in annotations:
                obj = obj | {field: annotations.pop(key)}
        return obj, annotations

    def lower(self, obj: Json, annotations: dict[str, str]) -> None:
        """Moves those fields out of the object, into `annotations`."""
        for key, field in self._fields.items():
            if type(obj.get(field)) is str:
                annotations[key] = obj.pop(field)


def is_annotation(path: Path) -> bool:
    return len(path) == 3 and path[:2] == ("metadata", "annotations") and isinstance(path[2], str)


def lowered(path: Path) -> Path:
    """Returns a path of a lifted object as a user writes it."""
    if len(path) == 1 and str(path[0]).startswith("metadata.annotations"):
        with contextlib.suppress(BadInput):
            return parse_path(str(path[0]))
    return path


def _lifted(path: Path) -> Path:
    return (format_path(path),) if is_annotation(path) else path
