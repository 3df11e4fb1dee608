"""Builds a CRD whose defaults are the values to be judged, and reads the API server's refusal of it.

The server validates a CRD's defaults against their schemas, CEL rules included. One default always
fails. So the CRD could not be stored even without a dry run, and the server never gets to estimate the
cost of the rules, which would limit how many values fit in a request.
"""

import enum
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from restow.engine.validation.new_rules import Rule, Test
from restow.model.schema.tree import CEL, EMBEDDED, INT_OR_STRING, LIST_KEYS, LIST_TYPE, PRESERVE
from restow.model.values import Json

_SHAPE = ("type", "nullable", PRESERVE, EMBEDDED, INT_OR_STRING, LIST_TYPE, LIST_KEYS)
_CEL_TYPES = ("byte", "date", "date-time", "duration")  # the formats that CEL does not see as strings
_FAILED, _REACHED = "restow-failed", "restow-reached"
_ANY_VALUE: Json = {PRESERVE: True}
_ALWAYS_FAILS: Json = {CEL: [{"rule": "false", "message": _REACHED}]}
_FIELD = re.compile(r"openAPIV3Schema\.properties\[t(\d+)\]\.default\.?\[?(\d+)?")


class Result(enum.Enum):
    PASSES = enum.auto()
    FAILS = enum.auto()
    BREAKS = enum.auto()  # the rule ends in an error, such as a missing key
    UNJUDGED = enum.auto()


@dataclass(frozen=True, eq=False)
class Question:
    rule: Rule
    value: Any


class Trial:
    def __init__(self, questions: Sequence[Question]) -> None:
        # Values under the same CEL rules share a default, so that the rules are compiled once.
        groups: dict[object, list[Question]] = defaultdict(list)
        for question in questions:
            groups[question if question.rule.test is Test.FORMAT else question.rule].append(question)
        self._groups = list(groups.values())

    def crd(self) -> Json:
        properties = {f"t{index}": _field(group) for index, group in enumerate(self._groups)}
        properties["last"] = {"type": "integer", "default": 0} | _ALWAYS_FAILS
        schema = {"openAPIV3Schema": {"type": "object", "properties": properties}}
        return {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": "trials.dry-run.restow.dev"},
            "spec": {
                "group": "dry-run.restow.dev",
                "scope": "Cluster",
                "names": {"plural": "trials", "kind": "Trial"},
                "versions": [{"name": "v1", "served": False, "storage": True, "schema": schema}],
            },
        }

    def results(self, causes: Sequence[Json]) -> dict[Question, Result] | None:
        """Returns None if the server did not get through. A question left out must be asked again."""
        said: dict[int, list[tuple[int | None, str]]] = defaultdict(list)
        for cause in causes:
            if match := _FIELD.search(cause.get("field", "")):
                said[int(match[1])].append((int(match[2]) if match[2] else None, cause.get("message", "")))
        if ran_out(causes) or not any("[last]" in cause.get("field", "") for cause in causes):
            return None
        found: dict[Question, Result] = {}
        for index, group in enumerate(self._groups):
            found |= _results(group, said[index])
        return found


def ran_out(causes: Sequence[Json]) -> bool:
    """Tells whether the rules cost more than the server spends on one request."""
    return any("no further validation rules will be run" in cause.get("message", "") for cause in causes)


def _results(group: list[Question], said: list[tuple[int | None, str]]) -> dict[Question, Result]:
    if group[0].rule.test is Test.FORMAT:
        return {group[0]: Result.FAILS if said else Result.PASSES}
    named = [(group[index], message) for index, message in said if index is not None]
    if not any(message.endswith(_REACHED) for _, message in said):
        # A value of the wrong type or format keeps the server from running CEL on any.
        return dict.fromkeys([question for question, _ in named] or group, Result.UNJUDGED)
    found = dict.fromkeys(group, Result.PASSES)
    for question, message in named:
        if not message.endswith(_FAILED):
            found[question] = Result.UNJUDGED  # the rule does not compile
        elif message.endswith(f"rule: {_FAILED}"):
            found[question] = Result.BREAKS
        elif found[question] is Result.PASSES:
            found[question] = Result.FAILS
    return found


def _field(group: list[Question]) -> Json:
    rule, values = group[0].rule, [question.value for question in group]
    if rule.test is Test.FORMAT:
        typed: Json = {"type": rule.node.type} if rule.node.type in ("string", "integer", "number") else {}
        return (typed or _ANY_VALUE) | rule.keywords | {"default": values[0]}
    rules = [
        {key: item[key] for key in ("rule", "optionalOldSelf") if key in item} | {"message": _FAILED}
        for item in rule.keywords[CEL]
    ]
    each: Json = _shape(rule.node.raw) | {CEL: rules}
    if not rule.path:
        each |= {EMBEDDED: True, "properties": {"kind": {"type": "string"}} | each.get("properties", {})}
    # The server gives a default itself as its oldSelf: entry by entry in a map, and not at all in a list.
    if rule.test is Test.CEL_ON_UPDATE:
        by_key = {str(index): value for index, value in enumerate(values)}
        return {"type": "object", "additionalProperties": each, "default": by_key} | _ALWAYS_FAILS
    return {"type": "array", "items": each, "default": values} | _ALWAYS_FAILS


def _shape(raw: Json) -> Json:
    """Returns all that CEL knows of a schema."""
    shape = {key: raw[key] for key in _SHAPE if key in raw}
    if raw.get("format") in _CEL_TYPES:
        shape["format"] = raw["format"]
    if "properties" in raw:
        shape["properties"] = {key: _shape(child or {}) for key, child in raw["properties"].items()}
    for key in raw.keys() & {"items", "additionalProperties"}:
        shape[key] = _shape(raw[key]) if isinstance(raw[key], dict) else raw[key]
    return shape
