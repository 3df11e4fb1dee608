"""Words what can be wrong with conversion rules, and why they leave an object alone."""

from restow.model.paths import Path, format_path
from restow.model.schema.tree import Schema
from restow.report.wording import words
from restow.report.words import Words

_WANTED = {
    **dict.fromkeys(("from", "to", "field", "differsFrom"), "be one path"),
    "by": "be a number above 0",
    "fallback": "be true or false",
    "filler": "be text without the separator. Quote it",
    "format": "be yaml or json",
    "in": "be the path of one list, with no [*] or .*",
    "is": "be a word, a number, true or false, or a list of those",
    "rules": "be a list of rules. Begin each with a dash",
    "set": "be true or false",
    "values": "map each old value to a new one, like {small: Small}",
    "version": "be a version alone, like v1",
    "versions": "map each version's name to its list of rules. Begin each with a dash",
}


def _name(place: str, number: tuple[int, ...], version: str, action: str) -> str:
    return f"{place}: rule {'.'.join(map(str, number))} of {version}" + (f" ({action})" if action else "")


def _no_action(known: list[str], found: list[str]) -> str:
    instead = f", not {', '.join(found)}" if found else ""
    return f"a rule has exactly one of the keys {', '.join(known)}{instead}."


def _no_field(version: str, path: Path, depth: int, parent: Schema) -> str:
    has = f"has {', '.join(parent.properties)}" if parent.properties else f"is of type {parent.type}"
    return f"{version} has no {format_path(path)}: {format_path(path[:depth]) or 'the top level'} {has}."


def _not_allowed(version: str, value: object) -> tuple[str, str]:
    hint = "Quote words such as on, off, yes and no." if str(value).lower() in ("true", "false") else ""
    return f"{version} does not allow the value {value!r} there.", hint


WORDS: Words = {
    "at": "{place}: {fault}",
    "name": _name,
    # How they are written.
    "not-a-mapping": "expected a mapping with the keys {known:all}.",
    "unknown-key": "unknown key {key!r}. The keys are {known:all}.",
    "missing-key": "the key {key} is missing.",
    "bad-value": lambda key: f"{key} must {_WANTED.get(key, 'be text that is not empty. Quote it')}.",
    "not-a-name": "{name!r} cannot be the name of a group, a kind or a version.",
    "not-one-document": "{place} must hold one YAML document, with the keys hub and versions.",
    "kind-twice": "{place}: {kind} already has rules at {first}. Merge the two.",
    "two-hubs": "The hub is {first.hub} at {first.place} but {second.hub} in {second.place}. Choose one.",
    "hub-has-rules": "{hub} is the hub, which takes no rules. Remove it from versions.",
    "too-many": "{place}: {version} has more than {most} rules, which is the limit.",
    "no-action": _no_action,
    "one-side": "give either to, for a field of the hub, or from, for one of this version.",
    "same-field": "from and to must be two fields.",
    "nested-lookup": "the rules of a lookup cannot hold another lookup.",
    "not-one-test": "give field, and exactly one of {known:all}.",
    "not-paths": "{key} must be a list of two or more paths, and at most {most}.",
    "long-path": "a path has at most {most} steps.",
    "one-item": "{path:path} names one item. Write [*], or use toList or toScalar.",
    "not-a-field": "its paths must end with a field's name, and not with [*] or .*.",
    "wildcards-differ": "all its paths must have the same [*] and .* steps, in the same order.",
    "bad-annotation": "{key!r} cannot be a rule's annotation. Name one like example.com/key.",
    "out-of-reach": (
        "rules cannot reach {path:path}.",
        "Begin with a field such as spec, or name one annotation, "
        'like metadata.annotations["example.com/key"].',
    ),
    "python-not-allowed": "only a rule file that is given with --rules may call Python. Move it there.",
    "not-a-function": "{reference!r} does not name a function. Write it like convert.py:to_hub.",
    "no-function": "{file} has no function {name}.",
    "module-failed": "{place}: {text}.",
    # How they fit the CRD and each other.
    "no-version": "{place}: {crd} has no version {version}. It has {known:all}.",
    "no-field": _no_field,
    "wrong-type": "it cannot work on {path:path}, of type {type} in {version}.",
    "types-differ": (
        "it would put a value of type {old} into a field of type {new}.",
        "Use a rule that converts it, with both from and to.",
    ),
    "value-not-allowed": _not_allowed,
    "parts-apart": "its parts must be in the same list or map.",
    "condition-apart": "{path:path} is in a list or map that the rule is not in.",
    "path-twice": "it names {path:path} twice.",
    "clash": lambda writes, path, other: (
        f"it {'writes' if writes else 'reads'} {format_path(path)}, and so does {words(other)}.",
        "Keep one of them.",
    ),
    "deep-schemas": "The schemas of {crd} are nested too deeply for rules.",
    # Why an object is not converted. These are clauses, to follow "cannot be converted:".
    "no-way": (
        "there is no conversion from {source} to {target}. The rules know the versions {versions:all}, "
        "with the hub {hub}"
    ),
    "no-room": (
        "what {target} cannot hold does not fit in the 256 KiB that annotations may take, and "
        "converting would lose it. Shorten the object's annotations or those fields, or give them a "
        "place in that version"
    ),
    "deep-object": "it is nested more than 250 levels deep",
    "refused": lambda path, advice: (
        f"the rules leave {format_path(path)} to a person: {' '.join(advice.split()).removesuffix('.')}"
    ),
    "no-item": "{path:path} is not the {key} of any item of {among:path}. Correct it, or add the item",
    "too-many-copies": "at {path:path}, the copies from {among:path} pass the 3 MiB that an object may have",
}
