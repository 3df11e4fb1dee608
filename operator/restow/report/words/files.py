"""Writes what can be wrong with a file of CRDs, manifests, rules or waivers."""

from restow.model.facts import Fact
from restow.model.paths import Path, format_path
from restow.report.wording import words
from restow.report.words import Words

_NOUNS: dict[type, str] = {
    dict: "a mapping",
    list: "a list",
    str: "text",
    bool: "true or false",
    int: "a whole number",
    float: "a number",
}


def _not_yaml(problem: str, context: str | None, begun: int, slip: Fact | None) -> tuple[str, str]:
    within = f" ({context} from line {begun})" if context and not slip else ""
    return f"this is not YAML or JSON: {problem}{within}.", words(slip)


def _mistyped(path: Path, wanted: type, found: type) -> str:
    hint = ". Quote it" if wanted is str and found not in (dict, list) else ""
    return f"{format_path(path)} must be {_NOUNS[wanted]}, not {_NOUNS[found]}{hint}"


WORDS: Words = {
    "at": "{place.file}:{place.line}: {fault}",
    "unreadable": "Cannot read {file}: {cause}.",
    "too-large": "{file} is larger than {most} MiB, which is the limit. Split it.",
    "not-text": "this is not text: {cause}. Save it as UTF-8.",
    "not-yaml": _not_yaml,
    "too-deep": "values are nested more than {most} levels deep, which is the limit.",
    "too-many-aliases": "aliases expand to more than {most} MiB, which is the limit for a file of this size.",
    "too-many-tags": "there are more than {most:,} %TAG directives, which is the limit.",
    "no-anchor": "no complete value before *{anchor} has that anchor. If it is text, quote it.",
    "key-not-text": "a key must be text. If this is a template, render it first.",
    "repeated-key": lambda key, slip: (
        f"the key {key!r} appears twice.",
        words(slip) or "Remove one, or put --- between two documents.",
    ),
    "bad-merge": "<< takes a mapping or a list of mappings.",
    "not-a-path": (
        "{text!r} is not a path.",
        'Write it like spec.size, spec.items[*].name or metadata.annotations["example.com/key"].',
    ),
    # Likely causes.
    "with-slip": "{fault} In {file}: {slip}",
    "slip-fence": "Line {line} is a Markdown fence. Remove it, and its partner.",
    "slip-conflict": "Line {line} marks a conflict of a Git merge. Resolve it.",
    "slip-tab": "Line {line} is indented with a tab. Use spaces.",
    "slip-space": "Line {line} has a non-breaking space, or an invisible one. Use plain spaces.",
    "slip-dash": "Line {line} begins with a typographic dash or a bullet. Use a plain -.",
    "slip-quote": 'Line {line} has curly quotes. Use a plain ".',
    "slip-template": "Line {line} looks like a template. Render it first.",
    "no-rules": "There are no rules in {files:all}. A rule file has the keys group, kind, hub and versions.",
    # CRDs.
    "no-crds": (
        "There is no CustomResourceDefinition in {files:all}.",
        "Name the files that hold the CRDs; helm template prints them only with --include-crds.",
    ),
    "crd-twice": "{crd} is defined at {first} and differently at {second}. Give only the one that you mean.",
    "bad-crd": lambda place, crd, fault: (
        f"{place}: cannot use the CRD{f' {crd}' if crd else ''}: {words(fault)}."
    ),
    "unbuilt": "{fault} This is a kustomization. Build it, and give restow the result with -f -.",
    "crd-api-version": (
        "its apiVersion is {found}. Kubernetes 1.22 and later take only apiextensions.k8s.io/v1: "
        "use a release of the CRD in that form"
    ),
    "crd-missing": "{path:path} is missing",
    "crd-mistyped": _mistyped,
    "crd-version-twice": "it lists the version {version} twice",
    "crd-storage": lambda versions: (
        f"exactly one version must have storage: true, and {' and '.join(versions) or 'none'} has it"
    ),
    "crd-type": "{path:path} must be one of {types:all}",
    "crd-not-positive": "{path:path} must be above 0",
}
