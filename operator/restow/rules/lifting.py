"""Annotations that rules name stand in as top-level fields while an object is converted.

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
from restow.rules.annotation import is_annotation
from restow.rules.rule import Rule

TEXT = Schema(type="string", nullable=False)
TEXT.items = TEXT


class Lifting:
    def __init__(self, rules: Iterable[Rule]) -> None:
        paths = [path for rule in rules for path in rule.paths]
        self.fields = {str(path[2]): format_path(path) for path in paths if is_annotation(path)}

    def schema(self, root: Schema) -> Schema:
        lifted = copy.copy(root)
        lifted.properties = root.properties | dict.fromkeys(self.fields.values(), TEXT)
        return lifted

    def rule(self, rule: Rule) -> Rule:
        conditions = tuple(
            dataclasses.replace(test, field=_lifted(test.field), differs_from=_lifted(test.differs_from))
            for test in rule.conditions
        )
        sources, targets = tuple(map(_lifted, rule.sources)), tuple(map(_lifted, rule.targets))
        return dataclasses.replace(rule, sources=sources, targets=targets, conditions=conditions)

    def lift(self, obj: Json, annotations: dict[str, str]) -> Json:
        """Moves them out of `annotations`, into a copy of the object."""
        return obj | {field: annotations.pop(key) for key, field in self.fields.items() if key in annotations}

    def lower(self, obj: Json, annotations: dict[str, str]) -> None:
        """Moves them out of the object, into `annotations`."""
        annotations |= {
            key: obj.pop(field) for key, field in self.fields.items() if type(obj.get(field)) is str
        }


def lowered(path: Path) -> Path:
    """Returns a path of a record as a user writes it."""
    if len(path) == 1 and str(path[0]).startswith("metadata.annotations"):
        with contextlib.suppress(BadInput):
            return parse_path(str(path[0]))
    return path


def _lifted(path: Path) -> Path:
    return (format_path(path),) if is_annotation(path) else path
