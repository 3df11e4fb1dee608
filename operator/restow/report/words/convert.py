"""The words for manifests in files."""

from restow.model.facts import Fact, Place
from restow.model.paths import Path, format_path
from restow.report.wording import parts, words

# By the name of a Role. JSON has these words too.
ROLES = {
    "MANIFEST": "manifest",
    "PATCH": "patch",
    "EMBEDDED": "embedded manifest",
    "REFERENCE": "reference",
    "SELECTOR": "target",
    "OPERATIONS": "JSON patch",
    "FIELD": "field path",
    "STEP": "build step",
}
_BY_HAND = "Edit the template by hand, and check what it renders."
_TOGETHER = "Convert it and its manifests by hand, and compare the builds."
_DROP_THE_VERSION = "Remove version from the target, so that it matches every version, or correct it."
_BY = "{by.file}:{by.line}"


def _at(place: Place, what: Fact) -> list[str]:
    cause, *fix = parts(what)
    return [f"{place.file}:{place.line}: {cause}", *fix]


def _label(role: str, kind: str, name: str) -> str:
    return (f"{kind} {name}" if role == "MANIFEST" else f"the {ROLES[role]} for {kind} {name}").strip()


def _breaks(path: Path, rule: str) -> str:
    return f"{format_path(path) or 'it'} {'is required' if rule == 'required' else f'breaks the rule {rule}'}"


def _ahead_unserved(version: str, kind: str, target: str | None) -> tuple[str, str]:
    fix = f"Give the newer release with --crd, or go back with --to {target}."
    return f"{version} of {kind} is not served.", fix if target else "Convert it to a version that is served."


WORDS = {
    "at": _at,
    "label": _label,
    "this-template": "this template",
    "here-and-more": lambda what, more: words(what) + (f", here and in {more:,} more." if more else "."),
    "pending": "{what} would be converted.",
    # Arguments and files.
    "no-such-path": ("There is no file or folder {path!r}.", "Name the manifests, or their folder."),
    "not-served": ("None of the CRDs serves {version}.", "Leave out --to for each one's storage version."),
    "unreadable-aside": "{error} It names none of the CRDs' groups.",
    "unknown-kind": "none of the CRDs of {group} has the kind {kind}, so its manifests were not checked.",
    "version-encrypted": "the apiVersion is encrypted, so it was not checked.",
    "version-computed": "the apiVersion is computed, so it was not checked.",
    "stray-in-template": ("{api_version} is named where restow cannot follow it.", _BY_HAND),
    "stray-in-text": "{api_version} is named inside a text, which is left as it is.",
    "ambiguous": "{what} is ambiguous. {error}",
    "encrypted": (
        "{what} is in a SOPS file, whose checksum an edit would break.",
        "Decrypt it, convert it, and encrypt it again.",
    ),
    "entangled": ("{what} cannot be changed alone, as when an anchor shares its text.", "Edit it by hand."),
    "read-only": "the file or its folder is read-only.",
    "not-written": "the file was not written: {why}.",
    # One manifest.
    "ahead": "{version} stays, as it is newer than {target}",
    "nowhere-to-go": "{version} stays, as --to names no served version",
    "ahead-unserved": _ahead_unserved,
    "conversion-needed": (
        "{what} is in {version}. {why}",
        "Give the conversion with --rules, or the webhook's address with --url.",
    ),
    "has-webhook": "A webhook converts {kind}.",
    "bad-own-rules": "The CRD's own rules cannot be used: {error}",
    "webhook-unreachable": "Its webhook cannot be reached ({error}).",
    "conversion-failed": lambda what, target, why: (
        f"{words(what)} cannot be converted to {target}: {words(why).rstrip('.')}."
    ),
    "malformed-metadata": "its metadata is malformed",
    "directive": "there is no place for {path:path}",
    "loses": (
        "{what} would lose {path:path} in {target}.",
        "Move the value to another field, or give it up with --allow-loss.",
    ),
    "template-loses": ("{what} would lose {path:path} in {target}.", _BY_HAND),
    "template-unproven": lambda what, path, target: (
        f"{format_path(path) or 'the body'} of {words(what)} may not fit {target}.",
        _BY_HAND,
    ),
    "invalid": "{what} would be invalid in {target}: {fault}.",
    "breaks": _breaks,
    "breaks-cel": lambda path: f"{format_path(path) or 'it'} breaks a CEL rule or a format",
    "mistyped": "{path:path} must be of type {type}",
    "undeclared": "{path:path} is not a field",
    "removed": "{path:path} is removed, as allowed",
    "dropped": "{path:path} is removed, as the rules say",
    "rewritten": "{path:path} does not convert back to the same text",
    "other-default": "{path:path} is not set, and {version} and {target} differ in its default",
    # Kustomize.
    "held": f"{{what}} must move together with {_BY}.",
    "not-given": ("{what} must change too, and is outside the given paths.", "Name its folder as well."),
    "selects-others": ("this target would match other manifests than it does now.", _DROP_THE_VERSION),
    "selects-unknown": (
        "this target may match objects in {version} that are not converted.",
        _DROP_THE_VERSION,
    ),
    "stale": (
        "this target names {version} and matches no manifest, so kustomize skips it.",
        _DROP_THE_VERSION,
    ),
    "patches-others": (
        "this patch would no longer find just its own manifest, as they do not all move.",
        "Name the folders of both, or give the patch a target without a version.",
    ),
    "patches-unknown": (
        "this patch may be for a manifest that restow cannot see, as in a remote base or a chart.",
        "Give it a target without a version.",
    ),
    "shared": (
        "this patch would have to change, and may also patch objects that are not converted.",
        "Give those a patch of their own, or narrow its target to one kind.",
    ),
    "other-effect": ("this patch would not have the same effect on {what} in {target}.", _TOGETHER),
    "field-changes": ("{path:path} would not lead to the same value of {what} in {target}.", _TOGETHER),
    "opaque": (
        "restow cannot tell what this does: it is a plugin or a schema, or it cannot be read.",
        "Convert the manifests that it holds back by hand, and compare the builds.",
    ),
    "retypes": ("this reads or changes the apiVersion or the kind of a manifest.", _TOGETHER),
    "core-kind": (
        "kustomize takes a kind of this name in v1 for Kubernetes' own, and would treat it differently.",
        "Convert the manifests that this holds back by hand, and compare the builds.",
    ),
    "reached-into": (f"{_BY} reads or sets a part of {{what}} that would change.", "Edit both by hand."),
    "used-as-data": (
        f"{{what}} is in a file whose text {_BY} takes as data.",
        "Edit it by hand if it should change.",
    ),
    "twin": ("{what} is built in two versions, and would then be there twice.", "Remove one of the two."),
    # Terraform.
    "not-hcl": "this is not HCL.",
    "outdated": "{what} must move from {version} to {target}",
    "stray-in-terraform": "{api_version} is named where restow cannot follow it",
    "terraform": (
        "{fault}.",
        "Terraform destroys and replaces an object whose apiVersion changes, so restow does not edit it. "
        "Change it by hand. Before the next apply, remove the resource from Terraform's state, import it in "
        "the new version, and see that the plan replaces nothing.",
    ),
    # The cluster.
    "no-cluster": (
        "No cluster was read. A converted manifest can still fail its next apply, over the live object's "
        "managedFields. Once the CRDs are upgraded, this names such objects:"
    ),
    "not-listed": "Its objects could not be listed (status {code}). Look at them with:",
    "not-served-yet": (
        "The cluster does not serve {version} yet.",
        "After the upgrade, and before these are applied:",
    ),
    "next-apply-fails": (
        "The next server-side apply of {count:#object} will fail, as managedFields name {versions:and}: "
        "{names:list}.",
        "After the last apply of the old manifests, run:",
    ),
    # A release.
    "crd-deleted": ("{what} is of a CRD that the release deletes.", "Remove it."),
    "unserved": "{what} names {version}, which the release does not serve",
    "refused": "{what} would be refused in {version}: {fault}",
    "convert-it": ("{fault}.", "Convert it."),
    "convert-later": ("{fault}.", "Convert it as soon as the release is applied."),
}
