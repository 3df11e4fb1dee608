"""Generates seeded objects that a version's schema allows.

A large schema has thousands of fields, and chance alone would miss the deep ones. So the fields take
turns: some are due in each object, with the mappings and lists above them, and chance adds others.
"""

import contextlib
import itertools
import uuid
from collections.abc import Iterator, Mapping
from random import Random
from typing import Any

from restow.authoring.roundtrip import samples
from restow.model.crd import Crd
from restow.model.paths import Path
from restow.model.schema.tree import ANYTHING, RESOURCE_KEYS, UNSPECIFIED, Schema, with_defaults
from restow.model.schema.validation import meets_logic, violations
from restow.model.values import Json, children, dig, encode

_TRIES = 40
_SWEEPS = 8  # at least, so that each field is seen with several values
_MAP_KEYS = ("a", "b", "app", "tier", "example.com/key", "Key_2", "0")
_REPLICAS = {"minimum": 0, "maximum": (1 << 31) - 1}  # what the scale subresource adds to the schema
_USUAL_VALUES = 30
_SHORT_LISTS = (0, 1, 1, 2, 2, 3)
_LONG_LISTS = (4, 5, 6, 9, 12, 17, 33, 70, 130)
_MOST_VALUES = 200_000  # in one object: nested minItems multiply


class Unsatisfied(Exception):
    """No value was found that the schema allows."""


class Generator:
    def __init__(
        self, crd: Crd, version: str, seed: int, texts: Mapping[Schema, list[str]] | None = None
    ) -> None:
        """`texts` are values that those fields should mostly get."""
        self._texts = texts or {}
        self._crd = crd
        self._version = version
        self._schema = crd.schema(version)
        self._random = Random(f"{seed}/{version}")
        scale = dig(crd.versions[version], "subresources", "scale")
        paths = [str(dig(scale, key)) for key in ("specReplicasPath", "statusReplicasPath")]
        self._replicas = {self._schema.at(tuple(path.split(".")[1:])) for path in paths if "." in path}
        self.fields = {way[-1] for way in ways_in(self._schema)}
        self.reached: set[Schema] = set()
        self._due: set[Schema] = set()  # the nodes that this object should still get a value for
        self._budget = 0  # of values that it may still take by chance

    def objects(self, count: int) -> Iterator[Json]:
        """Yields fewer, or none, if the schema's required fields cannot be satisfied."""
        turns = itertools.cycle(ways_in(self._schema))
        share = min(len(self.fields), max(_USUAL_VALUES, len(self.fields) * _SWEEPS // count))
        for index in range(count):
            scale = self._random.choice((0, 0.5, 1, 1, 2))
            ways = itertools.islice(turns, int(share * scale))
            self._due = {
                node
                for way in ways
                if way[-1] not in self.reached or self._random.random() < 0.5
                for node in way
            }
            self._budget = int(_USUAL_VALUES * scale)
            try:
                body = with_defaults(self._value(self._schema), self._schema)
            except Unsatisfied:
                if index >= _TRIES and self._schema not in self.reached:
                    return
                continue
            self.reached.update(node for _, _, node in values_in(body, self._schema))
            head = {"apiVersion": self._crd.api_version(self._version), "kind": self._crd.kind}
            yield head | {"metadata": self._metadata(index)} | body

    def _metadata(self, index: int) -> Json:
        metadata: Json = {
            "name": f"{self._version}-{index}",
            **({"namespace": "default"} if self._crd.namespaced else {}),
            "uid": str(uuid.UUID(bytes=self._random.randbytes(16), version=4)),
            "resourceVersion": str(index + 1),
            "generation": 1,
            "creationTimestamp": "2025-01-01T00:00:00Z",
        }
        optional = {
            "labels": {"app": "roundtrip"},
            "annotations": {"example.com/note": "kept as it is"},
            "finalizers": ["example.com/cleanup"],
        }
        return metadata | {key: value for key, value in optional.items() if self._random.random() < 0.4}

    def _value(self, schema: Schema) -> Any:
        self._budget -= 1
        if schema is ANYTHING or schema is UNSPECIFIED:
            return samples.anything(self._random, depth=2 if schema is ANYTHING else 0)
        if self._budget < -_MOST_VALUES:
            raise Unsatisfied
        self._due.discard(schema)
        if schema.raw.get("nullable") and "enum" not in schema.raw and self._random.random() < 0.15:
            return None
        for _ in range(_TRIES):
            value = self._attempt(schema, self._rules(schema.raw))
            if _is_allowed(value, schema):
                return value
        raise Unsatisfied

    def _rules(self, raw: Json) -> Json:
        """Joins the node's own rules with those of one way through its allOf, anyOf and oneOf."""
        branches = [*raw.get("allOf", ())]
        branches += [self._random.choice(raw[key]) for key in ("anyOf", "oneOf") if raw.get(key)]
        for branch in map(self._rules, branches):
            raw = branch | raw | {"required": [*raw.get("required", ()), *branch.get("required", ())]}
        return raw

    def _attempt(self, schema: Schema, rules: Json) -> Any:
        random, kind = self._random, schema.type
        if choices := [choice for choice in rules.get("enum", ()) if choice is not None]:
            return random.choice(choices)
        if kind == "int-or-string":
            kind = random.choice(("integer", "string"))
        if kind == "object" or (kind is None and schema.properties):
            return self._mapping(schema, rules)
        if kind == "array":
            return self._list(schema, rules)
        if kind == "string":
            if schema in self._texts and random.random() < 0.8:
                return random.choice(self._texts[schema])
            return samples.text(rules, random)
        if kind in ("integer", "number"):
            return samples.number(schema, _REPLICAS | rules if schema in self._replicas else rules, random)
        return random.random() < 0.5 if kind == "boolean" else samples.anything(random)

    def _mapping(self, schema: Schema, rules: Json) -> Json:
        random = self._random
        given = RESOURCE_KEYS if schema.embedded or schema is self._schema else ()
        result: Json = self._embedded_head(schema) if schema.embedded else {}
        required = rules.get("required", ())
        for key in dict.fromkeys(required):
            if key not in given:
                if (child := schema.child(key)) is None:
                    raise Unsatisfied
                result[key] = self._value(child)
        # In the usual oneOf, each branch requires one field and so shuts out the others.
        rivals = {
            branch["required"][0] for branch in rules.get("oneOf", ()) if len(branch.get("required", ())) == 1
        }
        closed = {*result, *given, *rivals}
        optional = [key for key in schema.properties if key not in closed]
        least, most = rules.get("minProperties", 0), rules.get("maxProperties", _MOST_VALUES)
        if schema.others:
            spare = [*_MAP_KEYS, *(f"key{index}" for index in range(min(least, 1000)))]
            more = random.randint(1 if schema.others in self._due else 0, 3)
            keys = random.sample(spare, min(len(spare), least + more))
            optional += [key for key in keys if key not in schema.properties and key not in result]
        random.shuffle(optional)
        optional.sort(key=lambda key: schema.child(key) not in self._due)
        chance = min(0.7, 4 / (len(optional) or 1))
        for key in optional:
            child = schema.child(key) or ANYTHING
            wanted = child in self._due or (self._budget > 0 and random.random() < chance)
            if len(result) < most and (wanted or len(result) < least):
                with contextlib.suppress(Unsatisfied):
                    result[key] = self._value(child)
        if not least <= len(result) + (len(given) if schema is self._schema else 0):
            raise Unsatisfied
        return result

    def _embedded_head(self, schema: Schema) -> Json:
        head: Json = {"apiVersion": "example.com/v1", "kind": "Embedded", "metadata": {"name": "embedded"}}
        for key in ("apiVersion", "kind"):
            if schema.properties[key].raw.keys() & {"enum", "pattern"}:
                head[key] = self._value(schema.properties[key])
        return head

    def _list(self, schema: Schema, rules: Json) -> list[Any]:
        random = self._random
        least, most = rules.get("minItems", 0), rules.get("maxItems", _MOST_VALUES)
        due = schema.items in self._due
        wanted = random.choice(_LONG_LISTS if random.random() < (0.1 if due else 0.02) else _SHORT_LISTS)
        if due:
            wanted = max(wanted, 1)
        elif self._budget <= 0:
            wanted = min(wanted, 1)
        keys = rules.get("x-kubernetes-list-map-keys") or []
        distinct = bool(keys) or rules.get("x-kubernetes-list-type") == "set"
        items: dict[Any, Any] = {}
        wanted = min(max(wanted, least), most)
        for attempt in range(wanted + _TRIES):
            if len(items) >= wanted:
                break
            with contextlib.suppress(Unsatisfied):
                item = with_defaults(self._value(schema.items), schema.items)
                identity = [item.get(key) for key in keys] if keys and isinstance(item, dict) else item
                items.setdefault(encode(identity, sort_keys=True) if distinct else attempt, item)
        if len(items) < least:
            raise Unsatisfied
        return list(items.values())


def _is_allowed(value: Any, schema: Schema) -> bool:
    """Checks a scalar in full. A mapping or a list was made to its rules, of parts that have been checked."""
    if type(value) in (dict, list):
        return meets_logic(with_defaults(value, schema), schema)
    return not any(violations(value, ANYTHING, schema))


def ways_in(schema: Schema) -> Iterator[tuple[Schema, ...]]:
    """Yields, for each node below this one that can be given a value, the nodes that lead down to it."""
    named = [child for key, child in schema.properties.items() if not (schema.embedded and key == "metadata")]
    for child in (*named, schema.items, schema.others or ANYTHING):
        if child not in (ANYTHING, UNSPECIFIED):
            yield (child,)
            yield from ((child, *way) for way in ways_in(child))


def values_in(value: Any, schema: Schema, path: Path = ()) -> Iterator[tuple[Path, Any, Schema]]:
    """Yields a value and all that it holds, each with its path and its node of the schema."""
    yield path, value, schema
    for step, item in children(value):
        yield from values_in(item, schema.child(step) or ANYTHING, (*path, step))
