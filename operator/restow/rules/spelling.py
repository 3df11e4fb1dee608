"""How one rule is written."""

from collections.abc import Callable, Collection
from typing import Any

from restow.model.facts import BadInput, Fact
from restow.model.paths import Path, Wildcard, parse_path
from restow.model.schema.tree import RESOURCE_KEYS
from restow.model.values import Json
from restow.rules.annotation import KEPT_PREFIX, KEY, is_annotation
from restow.rules.rule import Condition, Function, Parse, Rule, about, collections_in
from restow.rules.table import ACTIONS

_MOST_STEPS = 32
_MOST_RULES = 500  # of one version: each is checked against all the others
_MOST_PATHS = 32  # in one list, and conditions in one rule
_TESTS = ("is", "set", "differsFrom")

# Finds the function that a rule names. It raises BadInput.
Load = Callable[[str], Function]


def _are_scalars(values: Collection[Any]) -> bool:
    return bool(values) and not any(isinstance(value, dict | list | None) for value in values)


# The keys that take more than any text, and what they take.
_VALID: dict[str, Callable[[Any], bool]] = {
    "by": lambda raw: type(raw) in (int, float) and raw > 0,
    "fallback": lambda raw: type(raw) is bool,
    "filler": lambda raw: type(raw) is str,
    "format": lambda raw: raw in ("yaml", "json"),
    "is": lambda raw: _are_scalars(raw if isinstance(raw, list) else [raw]),
    "set": lambda raw: type(raw) is bool,
    "values": lambda raw: isinstance(raw, dict) and _are_scalars(raw.values()),
    "version": lambda raw: type(raw) is str and bool(raw) and "/" not in raw,
}


def read_rules(raw: Any, place: str, version: str, parse: Parse, load: Load | None) -> list[Rule]:
    rules: list[Rule] = []
    count = 0
    for number, item in enumerate(_listed(raw, place, version), 1):
        rules.append(_rule(item, place, version, (number,), parse, load))
        if (count := count + 1 + len(rules[-1].inner)) > _MOST_RULES:
            raise BadInput(Fact("rules.too-many", place=place, version=version, most=_MOST_RULES))
    return rules


def _listed(raw: Any, place: Fact | str, version: str) -> list[Any]:
    if not isinstance(raw, list | None):
        raise BadInput(Fact("rules.not-a-list", place=place, version=version))
    return raw or []


def _rule(
    raw: Any, place: str, version: str, number: tuple[int, ...], parse: Parse, load: Load | None
) -> Rule:
    keys = list(raw) if isinstance(raw, dict) else []
    action = keys[0] if len(keys) == 1 and keys[0] in ACTIONS else ""
    name = Fact("rules.name", place=place, number=number, version=version, action=action)
    with about(name):
        if not action:
            raise BadInput(Fact("rules.no-action", known=sorted(ACTIONS), found=keys))
        known = ACTIONS[action]
        required = known.keys.split()
        body = read_mapping(raw[action], required, [*known.optional.split(), *{"when"}.difference(required)])
        for key in sorted(body.keys() & {"advice", "back", "call", "key", "separator"}):
            read_text(body, key)
        if "python" in keys and load is None:
            raise BadInput(Fact("rules.python-not-allowed"))
        if action == "lookup" and len(number) > 1:
            raise BadInput(Fact("rules.nested-lookup"))
    inner = enumerate(_listed(body.get("rules"), name, version), 1)
    inner_rules = tuple(_rule(item, place, version, (*number, index), parse, load) for index, item in inner)
    with about(name):
        sources, targets = _sides(action, body)
        rule = Rule(
            name=name,
            action=action,
            back=known.back,
            sources=sources,
            targets=targets,
            fills=action in ("fallback", "default", "lookup") or body.get("fallback", False),
            conditions=_conditions(body["when"], action) if "when" in body else (),
            options=body,
            values=tuple(body.get("values", {}).items()),
            functions=(load(body["call"]), load(body["back"])) if load and action == "python" else (),
            among=_paths(body, "in")[0] if "in" in body else (),
            inner=inner_rules,
            parse=parse,
        )
        _require_sense(rule)
    return rule


def _require_sense(rule: Rule) -> None:
    if rule.fills and rule.sources == rule.targets:
        raise BadInput(Fact("rules.same-field"))
    if "filler" in rule.options and rule.options["separator"] in rule.options["filler"]:
        raise BadInput(Fact("rules.bad-value", key="filler"))
    if (
        len({tuple(step for step in path if type(step) is Wildcard) for path in rule.sources + rule.targets})
        > 1
    ):
        raise BadInput(Fact("rules.wildcards-differ"))
    if rule.action in ("drop", "lookup") and any(
        type(path[-1]) is Wildcard for path in rule.sources + rule.targets
    ):
        raise BadInput(Fact("rules.not-a-field"))
    if collections_in(rule.among):
        raise BadInput(Fact("rules.bad-value", key="in"))
    for path in filter(is_annotation, (path for inner in rule.inner for path in inner.paths)):
        raise BadInput(Fact("rules.out-of-reach", path=path))


def read_mapping(raw: Any, required: Collection[str], optional: Collection[str] = ()) -> Json:
    known = [*required, *optional]
    if not isinstance(raw, dict):
        raise BadInput(Fact("rules.not-a-mapping", known=known))
    for key, value in raw.items():
        if key not in known:
            raise BadInput(Fact("rules.unknown-key", key=key, known=known))
        if key in _VALID and not _VALID[key](value):
            raise BadInput(Fact("rules.bad-value", key=key))
    for key in required:
        if key not in raw:
            raise BadInput(Fact("rules.missing-key", key=key))
    return raw


def read_text(raw: Json, key: str) -> str:
    text = raw[key]
    if not isinstance(text, str) or not text:
        raise BadInput(Fact("rules.not-text", key=key))
    return text


def _sides(action: str, body: Json) -> tuple[tuple[Path, ...], tuple[Path, ...]]:
    if "value" in body and ("from" in body) == ("to" in body):
        raise BadInput(Fact("rules.one-side"))
    if "from" in body and "value" not in body and action != "drop":
        body = {"to": body["from"]} | body

    def side(key: str, cutting: str) -> tuple[Path, ...]:
        many = action == cutting or (action == "python" and isinstance(body[key], list))
        return _paths(body, key, many=many) if key in body else ()

    return side("from", "join"), side("to", "split")


def _conditions(raw: Any, action: str) -> tuple[Condition, ...]:
    """A rule with a way back takes one test, of `is`: only that can the way back make true."""
    is_one_way = action in ("drop", "refuse")
    conditions = []
    with about("when"):
        for item in raw if is_one_way and isinstance(raw, list) and 0 < len(raw) <= _MOST_PATHS else [raw]:
            test = (
                read_mapping(item, ["field"], _TESTS) if is_one_way else read_mapping(item, ["field", "is"])
            )
            if len(test) != 2:
                raise BadInput(Fact("rules.not-one-test", known=_TESTS))
            values = [test["is"]] if "is" in test and not isinstance(test["is"], list) else test.get("is", ())
            other = _paths(test, "differsFrom")[0] if "differsFrom" in test else ()
            conditions.append(Condition(_paths(test, "field")[0], tuple(values), test.get("set"), other))
    return tuple(conditions)


def _paths(body: Json, key: str, *, many: bool = False) -> tuple[Path, ...]:
    texts = body[key] if many else [body[key]]
    if not isinstance(texts, list) or not many < len(texts) <= _MOST_PATHS or {*map(type, texts)} != {str}:
        raise BadInput(Fact("rules.not-paths" if many else "rules.not-one-path", key=key, most=_MOST_PATHS))
    return tuple(map(_path, texts))


def _path(text: str) -> Path:
    path = parse_path(text)
    if len(path) > _MOST_STEPS:
        raise BadInput(Fact("rules.long-path", most=_MOST_STEPS))
    if any(isinstance(step, int) for step in path):
        raise BadInput(Fact("rules.one-item", path=path))
    if is_annotation(path):
        if not KEY.fullmatch(key := str(path[2]).lower()) or key.startswith(KEPT_PREFIX):
            raise BadInput(Fact("rules.bad-annotation", key=path[2]))
    elif path[0] in RESOURCE_KEYS or isinstance(path[0], Wildcard):
        raise BadInput(Fact("rules.out-of-reach", path=path))
    return path
