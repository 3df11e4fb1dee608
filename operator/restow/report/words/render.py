"""The charts and kustomizations that a repository pins."""

from restow.model.facts import Fact, Place
from restow.report.wording import words
from restow.report.words import Words

_BY_HAND = "Render it yourself, and give restow the result."


def _part(place: Place, name: str, version: str, earlier: bool, failed: bool, what: Fact) -> str:
    subject = f"{name} {version}".strip() + ", the earlier one," * earlier
    verb = "was not checked" if failed else "may differ on the cluster"
    return f"{place.file}:{place.line}: {subject} {verb}. {words(what)}"


WORDS: Words = {
    "part": _part,
    "pin-changed": lambda place, chart, version: (
        f"{place.file}:{place.line}: the pin of the chart {f'{chart} {version}'.strip()} has changed, "
        "and its CRDs were not checked. check does that with --render, for a pin in the repository."
    ),
    "only-pins": (
        "{place.file}:{place.line}: the files pin charts, whose CRDs were not checked: {charts:list}.",
        "check and convert fetch them with --render.",
    ),
    # What a rendering leaves unknown.
    "range": "{chart} {wanted} is a range, taken as {today}. The cluster may get another version.",
    "values-unknown": "The values from {names:all} are unknown, as the repository does not hold them.",
    "crds-stay": (
        "It is judged as if its crds/ folder were applied, but Flux leaves those CRDs as they are.",
        "Set spec.upgrade.crds to CreateReplace.",
    ),
    # Why there is none.
    "values-decide": (
        "It has CRDs that are switched off, unless the values from {names:all} switch them on. "
        "The repository does not hold those.",
        "Put that switch in the repository.",
    ),
    "variable": "Only the cluster knows {name}. Set it in the repository.",
    "no-source": "The repository does not hold the {source} that its {by} names.",
    "elsewhere": lambda source, ref: (
        f"It comes from {source}{f' at {ref}' if ref else ''}, which restow does not fetch.",
        _BY_HAND,
    ),
    "generated": ("restow does not run its generators.", "Give -f the folders that it installs, too."),
    "plugin": lambda kind: (
        f"It needs {f'the plugin {kind}' if kind else 'a plugin'}, and restow runs none.",
        _BY_HAND,
    ),
    "endless": "It includes itself, or leads through too many other folders.",
    "outside": "{path} leads out of the repository, so restow does not read it.",
    "missing": "The repository has no {path}.",
    "too-many-files": "{path} has more than {most:,} files, which is the limit.",
    "bad-address": "{address} is not a chart at an http, https or oci address.",
    "bad-base": "restow fetches a remote base only over http or https.",
    "bad-values": "{name} is not YAML.",
    "not-yaml": "What it renders is not YAML.",
    "no-copy": "Cannot copy its files to a temporary folder: {cause}.",
    "no-program": "There is no {program} on the PATH. Install it.",
    "too-slow": "{program} did not end within {seconds:duration}.",
    "refused": "{program} said: {said}.",
    "failed": lambda program, said: (
        f"{program} failed{f': {said}' if said else ''}.",
        "Run it yourself to see why, since its message may quote a value. restow needs Helm 3.17 or later."
        if program.startswith("helm")
        else "Run it yourself to see why, since its message may quote a value.",
    ),
    # The manifests.
    "templates-only": "{place.file}: the chart was read but not rendered. {error}",
    "meets-default": ("{what} leaves {path:path} unset, and the release changes its default.", "Set it."),
    "meets-loss": (
        "{what} sets {path:path}, which {version} will not hold.",
        "Move that value, or give it up with --allow-loss.",
    ),
    # Git.
    "no-repository": "--base needs a Git repository, and {path} is in none.",
    "no-revision": ("Cannot read the revision {ref}. {error}", "In a shallow clone, fetch it first."),
    "not-fetched": "Git does not have the earlier {path}. Fetch that revision in full.",
}
