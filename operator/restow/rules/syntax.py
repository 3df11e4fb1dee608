"""Reads rules, as an author writes them in a file or in a CRD's annotation.

Rule files outlive releases: a new feature is a new key, and no key ever changes its meaning.
"""

import dataclasses
import re
from collections.abc import Callable, Collection, Iterable
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from restow.files.parsing import Document, parse_documents
from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact
from restow.model.paths import Path, Wildcard, parse_path
from restow.model.schema.tree import RESOURCE_KEYS
from restow.model.values import Json
from restow.rules.applying.actions import ACTIONS
from restow.rules.kept.annotation import KEPT_PREFIX, KEY
from restow.rules.lifting import is_annotation
from restow.rules.rule import ONE_WAY, Condition, Function, Rule, RuleSet, about, collections_in

RULES_ANNOTATION = "restow.dev/conversion"
# Finds the function that a rule names, given the place of the rule's file. It raises BadInput.
Load = Callable[[str, str], Function]

_MOST_RULES = 500  # of one version: each is checked against all the others
_MOST_STEPS = 32
_MOST_PATHS = 32  # in one list, and conditions in one rule
_TESTS = ("is", "set", "differsFrom")
_NAME = re.compile(r"[A-Za-z0-9.-]+")

_Text = Annotated[str, Meta(min_length=1)]
_Scalar = str | int | float | bool
_Paths = Annotated[list[str], Meta(min_length=2, max_length=_MOST_PATHS)]
# What each key takes, wherever it stands. For `from`, `to` and `when`, that depends on the rule.
_TYPES: dict[str, Any] = {
    **dict.fromkeys(("group", "kind", "hub", "advice", "back", "call", "key", "separator"), _Text),
    **dict.fromkeys(("field", "differsFrom", "in", "filler"), str),
    "by": Annotated[float, Meta(gt=0)],
    "fallback": bool,
    "format": Literal["yaml", "json"],
    "is": _Scalar | Annotated[list[_Scalar], Meta(min_length=1)],
    "rules": list[Any] | None,
    "set": bool,
    "values": Annotated[dict[str, _Scalar], Meta(min_length=1)],
    "version": Annotated[str, Meta(pattern="^[^/]+$")],
    "versions": dict[str, list[Any] | None],
}


def parse_rule_files(
    documents: Iterable[Document], load: Load | None = None
) -> dict[tuple[str, str], RuleSet]:
    """Reads one kind's rules from each document, and returns them by group and kind."""
    found: dict[tuple[str, str], RuleSet] = {}
    for document in documents:
        rules = _rule_set(document, document.place, {}, load)
        first = found.setdefault((rules.group, rules.kind), rules)
        if first is not rules:
            raise BadInput(Fact("rules.kind-twice", place=rules.place, kind=rules.kind, first=first.place))
    return found


def rules_for(crd: Crd, from_file: RuleSet | None) -> RuleSet | None:
    """Joins a file's rules with those in the CRD's annotation."""
    text = crd.annotations.get(RULES_ANNOTATION)
    if text is None:
        return from_file
    place = f"{crd.name}[{RULES_ANNOTATION}]"
    documents = parse_documents(text.encode(), place)
    if len(documents) != 1:
        raise BadInput(Fact("rules.not-one-document", place=place))
    # Never with functions: whoever may edit a CRD must not get to run code in the webhook, or on a laptop.
    own = _rule_set(documents[0], place, {"group": crd.group, "kind": crd.kind}, load=None)
    if from_file is None:
        return own
    if own.hub != from_file.hub:
        raise BadInput(Fact("rules.two-hubs", first=from_file, second=own))
    names = from_file.versions | own.versions
    versions = {name: from_file.versions.get(name, []) + own.versions.get(name, []) for name in names}
    return dataclasses.replace(from_file, versions=versions)


def _rule_set(document: Document, place: str, implied: Json, load: Load | None) -> RuleSet:
    document.require_distinct_keys()
    with about(place):
        keys = [key for key in ("group", "kind", "hub", "versions") if key not in implied]
        raw = _mapping(document.value, keys) | implied
        for name in (raw["group"], raw["kind"], raw["hub"], *raw["versions"]):
            if not _NAME.fullmatch(name):  # an invisible character would match no CRD, and convert nothing
                raise BadInput(Fact("rules.not-a-name", name=name))
        if raw["hub"] in raw["versions"]:
            raise BadInput(Fact("rules.hub-has-rules", hub=raw["hub"]))
    versions = {name: _Reader(place, name, load).rules(listed) for name, listed in raw["versions"].items()}
    return RuleSet(place=place, group=raw["group"], kind=raw["kind"], hub=raw["hub"], versions=versions)


@dataclasses.dataclass
class _Reader:
    """Reads the rules of one version."""

    place: str
    version: str
    load: Load | None
    count: int = 0

    def rules(self, listed: list[Any] | None, outer: tuple[int, ...] = ()) -> list[Rule]:
        """Reads a list of rules. `outer` is the number of the lookup that holds them, if one does."""
        rules = []
        for index, raw in enumerate(listed or (), 1):
            self.count += 1
            if self.count > _MOST_RULES:
                raise BadInput(
                    Fact("rules.too-many", place=self.place, version=self.version, most=_MOST_RULES)
                )
            number = (*outer, index)
            keys = list(raw) if isinstance(raw, dict) else []
            action = keys[0] if len(keys) == 1 and keys[0] in ACTIONS else ""
            name = Fact("rules.name", place=self.place, number=number, version=self.version, action=action)
            with about(name):
                if not action:
                    raise BadInput(Fact("rules.no-action", known=sorted(ACTIONS), found=keys))
                rule = self._rule(name, action, raw[action])
                _require_sense(rule, in_lookup=bool(outer))
            rules.append(
                dataclasses.replace(rule, inner=tuple(self.rules(rule.options.get("rules"), number)))
            )
        return rules

    def _rule(self, name: Fact, action: str, raw: Any) -> Rule:
        known = ACTIONS[action]
        body = _mapping(raw, known.keys.split(), [*known.optional.split(), "when"])
        functions: tuple[Function, ...] = ()
        if action == "python":
            if self.load is None:
                raise BadInput(Fact("rules.python-not-allowed"))
            functions = self.load(self.place, body["call"]), self.load(self.place, body["back"])
        sources, targets = _side(action, body, "from"), _side(action, body, "to")
        if "value" in body and bool(sources) == bool(targets):
            raise BadInput(Fact("rules.one-side"))
        if not targets and "value" not in body and action not in ONE_WAY:
            targets = sources  # without `to`, the field keeps its name
        return Rule(
            name=name,
            action=action,
            back=known.back,
            sources=sources,
            targets=targets,
            fills=action in ("fallback", "default", "lookup") or body.get("fallback", False),
            conditions=_conditions(action, body["when"]) if "when" in body else (),
            options=body,
            values=tuple(body.get("values", {}).items()),
            functions=functions,
            among=_path(body["in"]) if "in" in body else (),
        )


def _require_sense(rule: Rule, *, in_lookup: bool) -> None:
    """Refuses a rule that could fit no schema."""
    ends = rule.sources + rule.targets
    if rule.fills and rule.sources == rule.targets:
        raise BadInput(Fact("rules.same-field"))
    if "filler" in rule.options and rule.options["separator"] in rule.options["filler"]:
        raise BadInput(Fact("rules.bad-value", key="filler"))
    if len({tuple(step for step in path if type(step) is Wildcard) for path in ends}) > 1:
        raise BadInput(Fact("rules.wildcards-differ"))
    if rule.action in ("drop", "lookup") and any(type(path[-1]) is Wildcard for path in ends):
        raise BadInput(Fact("rules.not-a-field"))
    if collections_in(rule.among):
        raise BadInput(Fact("rules.bad-value", key="in"))
    if in_lookup and rule.action == "lookup":
        raise BadInput(Fact("rules.nested-lookup"))
    if in_lookup and (annotation := next(filter(is_annotation, rule.paths), None)):
        raise BadInput(Fact("rules.out-of-reach", path=annotation))


def _conditions(action: str, raw: Any) -> tuple[Condition, ...]:
    """Reads `when`. A rule with a way back takes one test, of `is`: only that can the way back make true."""
    with about("when"):
        if action not in ONE_WAY:
            return (_condition(_mapping(raw, ["field", "is"])),)
        tests = raw if isinstance(raw, list) and 0 < len(raw) <= _MOST_PATHS else [raw]
        return tuple(_condition(_mapping(test, ["field"], _TESTS)) for test in tests)


def _condition(test: Json) -> Condition:
    if len(test) != 2:
        raise BadInput(Fact("rules.not-one-test", known=_TESTS))
    wanted = test.get("is", [])
    values = tuple(wanted) if isinstance(wanted, list) else (wanted,)
    other = _path(test["differsFrom"]) if "differsFrom" in test else ()
    return Condition(_path(test["field"]), values, test.get("set"), other)


def _side(action: str, body: Json, key: str) -> tuple[Path, ...]:
    """Reads `from` or `to`."""
    if key not in body:
        return ()
    raw = body[key]
    if (action, key) in (("join", "from"), ("split", "to")) or (action == "python" and type(raw) is list):
        _require_type(raw, _Paths, Fact("rules.not-paths", key=key, most=_MOST_PATHS))
        return tuple(map(_path, raw))
    _require_type(raw, str, Fact("rules.bad-value", key=key))
    return (_path(raw),)


def _path(text: str) -> Path:
    path = parse_path(text)
    if len(path) > _MOST_STEPS:
        raise BadInput(Fact("rules.long-path", most=_MOST_STEPS))
    if any(isinstance(step, int) for step in path):
        raise BadInput(Fact("rules.one-item", path=path))
    if is_annotation(path):
        key = str(path[2]).lower()
        if not KEY.fullmatch(key) or key.startswith(KEPT_PREFIX):
            raise BadInput(Fact("rules.bad-annotation", key=path[2]))
    elif path[0] in RESOURCE_KEYS or isinstance(path[0], Wildcard):
        raise BadInput(Fact("rules.out-of-reach", path=path))
    return path


def _mapping(raw: Any, required: Collection[str], optional: Collection[str] = ()) -> Json:
    """Returns `raw`, if it is a mapping with these keys and each has a value of its type."""
    known = list(dict.fromkeys([*required, *optional]))
    _require_type(raw, dict, Fact("rules.not-a-mapping", known=known))
    for key, value in raw.items():
        if key not in known:
            raise BadInput(Fact("rules.unknown-key", key=key, known=known))
        _require_type(value, _TYPES.get(key, Any), Fact("rules.bad-value", key=key))
    for key in required:
        if key not in raw:
            raise BadInput(Fact("rules.missing-key", key=key))
    return dict(raw)


def _require_type(raw: Any, wanted: Any, fault: Fact) -> None:
    try:
        msgspec.convert(raw, wanted)
    except msgspec.ValidationError:
        raise BadInput(fault) from None
