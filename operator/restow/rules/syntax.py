"""Conversion rules, as an author writes them in a file or in a CRD's annotation.

Rule files outlive releases: a new feature is a new key, and no key ever changes its meaning.
"""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact
from restow.model.values import Json
from restow.rules.rule import Document, Function, Parse, Rule, about
from restow.rules.spelling import Load, read_mapping, read_rules, read_text

RULES_ANNOTATION = "restow.dev/conversion"
_NAME = re.compile(r"[A-Za-z0-9.-]+")


@dataclass(frozen=True, kw_only=True)
class RuleSet:
    place: str
    group: str
    kind: str
    hub: str
    versions: dict[str, list[Rule]]


def parse_rule_files(
    documents: Iterable[Document], parse: Parse, load: Callable[[str, str], Function] | None = None
) -> dict[tuple[str, str], RuleSet]:
    """Reads one kind from each document. `load` finds a function, given a document's place."""
    found: dict[tuple[str, str], RuleSet] = {}
    for document in documents:
        rules = _rule_set(
            document, document.place, {}, parse, load and functools.partial(load, document.place)
        )
        first = found.setdefault((rules.group, rules.kind), rules)
        if first is not rules:
            raise BadInput(Fact("rules.kind-twice", place=rules.place, kind=rules.kind, first=first.place))
    return found


def rules_for(crd: Crd, from_file: RuleSet | None, parse: Parse) -> RuleSet | None:
    """Joins a file's rules with those in the CRD's annotation."""
    text = crd.annotations.get(RULES_ANNOTATION)
    if text is None:
        return from_file
    place = f"{crd.name}[{RULES_ANNOTATION}]"
    documents = parse(text.encode(), place)
    if len(documents) != 1:
        raise BadInput(Fact("rules.not-one-document", place=place))
    # Never with functions: whoever may edit a CRD must not get to run code in the webhook, or on a laptop.
    own = _rule_set(documents[0], place, {"group": crd.group, "kind": crd.kind}, parse, None)
    if from_file is None:
        return own
    if own.hub != from_file.hub:
        raise BadInput(Fact("rules.two-hubs", first=from_file, second=own))
    names = from_file.versions | own.versions
    versions = {name: from_file.versions.get(name, []) + own.versions.get(name, []) for name in names}
    return dataclasses.replace(from_file, versions=versions)


def _rule_set(document: Document, place: str, implied: Json, parse: Parse, load: Load | None) -> RuleSet:
    document.require_distinct_keys()
    with about(place):
        keys = [key for key in ("group", "kind", "hub", "versions") if key not in implied]
        raw = read_mapping(document.value, keys) | implied
        group, kind, hub = (read_text(raw, key) for key in ("group", "kind", "hub"))
        if not isinstance(raw["versions"], dict):
            raise BadInput(Fact("rules.bad-value", key="versions"))
        # A kind with an invisible character in its name would match no CRD, and convert nothing.
        if odd := next(
            (name for name in (group, kind, hub, *raw["versions"]) if not _NAME.fullmatch(name)), None
        ):
            raise BadInput(Fact("rules.not-a-name", name=odd))
        if hub in raw["versions"]:
            raise BadInput(Fact("rules.hub-has-rules", hub=hub))
    versions = {
        name: read_rules(listed, place, name, parse, load) for name, listed in raw["versions"].items()
    }
    return RuleSet(place=place, group=group, kind=kind, hub=hub, versions=versions)
