"""These are the words for retiring a version, and for its checks other than Traffic."""

from collections.abc import Sequence

from restow.model.facts import Fact
from restow.report.wording import fill, parts, words
from restow.report.words import Words

_TERRAFORM = (
    " Terraform replaces an object whose apiVersion changes, so remove it from the state and import it in "
    "the new version before you apply."
)


def _held(name: str, why: Fact) -> tuple[str, ...]:
    """Keeps the fix apart from the cause, so that a fix which several CRDs share is said once."""
    cause, *fix = parts(why)
    return f"{name}: {cause}", *fix


def _cannot_run(name: str, error: Fact, denied: bool) -> tuple[str, str]:
    fix = "Grant that right" if denied else "Fix that"
    return f"The check cannot be run: {words(error).rstrip('.')}.", f"{fix}, or skip the check {name}."


def _writing(version: str, managers: Sequence[Fact], annotation: str | None, advice: Fact) -> tuple[str, str]:
    cause, fix = fill("These field managers write through {}: {:list}.", version, managers), words(advice)
    if annotation:
        cause += f" A client-side apply counts for as long as the annotation {annotation} names {version}."
    if any(item.particulars["name"] == "Terraform" for item in managers):
        fix += _TERRAFORM
    return cause, fix


def _references(version: str, kinds: Sequence[Fact], managers: Sequence[str]) -> str:
    set_by = fill(", set by {:all}", managers) if managers else ""
    return (
        f"Owner references name {version} in {fill('{:list}', kinds)}{set_by}. Without {version}, the "
        "garbage collector cannot find their owners, and may delete them early or never. Mend them."
    )


def _rewrote_first(pruners: Sequence[str], count: int) -> str:
    pruned = "storedVersions was pruned by {0:list}" if pruners else "storedVersions may have been pruned"
    return fill(pruned + ", and not by restow. So it proved and rewrote {1:#object} first.", pruners, count)


WORDS: Words = {
    "not-listed": "{crd} does not list {version}.",
    "is-storage": ("{version} is the storage version of {crd}.", "Move to another first."),
    "still-stored": ("etcd may still hold objects of {crd} in {version}.", "Migrate them first."),
    "still-labelled": (
        "The managedFields of {name} still name {version}, so removing it would break server-side apply.",
        "Relabel them first.",
    ),
    "rewrote-first": _rewrote_first,
    "short-look": (
        "A quiet period of {quiet:duration} misses clients that call less often, such as a nightly job or a "
        "pipeline.",
        "If one breaks, serve the version again.",
    ),
    "name-the-version": "To retire any other version, name it after the CRD.",
    "held": _held,
    "cannot-run": _cannot_run,
    "unread": (
        "{what:list} could not be read.",
        "Make those readable, or skip the check {name}.",
    ),
    "denied": "{resource} (no permission to list)",
    "some": "{name} ({count:#object}, such as {example})",
    # Writers
    "writing": _writing,
    "move-writers": (
        "Change their manifests or code to {to}, and apply them again. If they are gone for good, skip the "
        "check Writers."
    ),
    "no-writer": "No field manager writes through {version}.",
    "no-writer-since": "No field manager has written through {version} since restow relabelled its entries.",
    "no-writer-known": (
        "No field manager is known to write through {version}. restow itself put that label on "
        "{count:#object}, so it does not show that their managers followed."
    ),
    "relabelled": (
        "{managers:list} applied through {version}.",
        "restow has since relabelled those entries, and the managers have changed nothing. If their "
        "manifests still name that version, their next apply fails once it is unserved.",
    ),
    "wrote-earlier": (
        "These field managers have written through {version}, though not just now: {managers:list}.",
        "Make sure that they have moved on.",
    ),
    # OwnerReferences
    "references": _references,
    "no-reference": "No owner reference names {version}.",
    "collector-keeps": (
        "The garbage collector still knows these objects by {version}. Once that is unserved, deleting one "
        "with --cascade=foreground or orphan hangs until kube-controller-manager restarts. A plain delete "
        "works."
    ),
    "collector-needs": (
        "Some of the objects have owners ({count:,}, such as {example}), and the garbage collector still "
        "knows them by {version}. Without it, they would outlive their owners. This ends when "
        "kube-controller-manager restarts or changes leader, as in every upgrade of the control plane.",
        "Retire it after that, or skip the check OwnerReferences to accept the leftovers until then.",
    ),
    # HelmReleases
    "releases": (
        "The current manifest names {version} in these Helm releases: {releases:list}. Without {version}, "
        "helm upgrade fails.",
        "Upgrade them to a chart that uses {successor}, or mend the record.",
    ),
    "releases-unread": (
        "The records of these Helm releases cannot be read: {releases:list}.",
        "Look at them with helm get manifest, then skip the check HelmReleases.",
    ),
    "no-release": "No Helm release names {version}.",
    # Configuration
    "settings": (
        "These name {version} and not {successor}: {names:list}. Without {version}, a policy or a webhook "
        "stops applying and an autoscaler may lose its target.",
        "Make them name {successor}.",
    ),
    "no-setting": "No policy, webhook or autoscaler depends on {version}.",
    # ManagedElsewhere
    "set-served": lambda version, served: f"set served: {str(served).lower()} on {version}",
    "remove": "remove {version}",
    "no-installer": "No installer would revert the change.",
}
