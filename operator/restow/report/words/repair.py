"""Words for `restow repair`."""

from collections.abc import Sequence

from restow.report.phrases import listed
from restow.report.words import Words


def _cannot_move(
    versions: Sequence[str], target: str, causes: Sequence[tuple[str, str]], earlier: bool, lossy: bool
) -> tuple[str, str]:
    named = listed(f"{reason} ({subject})" for reason, subject in causes)
    fix = (
        "Install the earlier release again, and fix them there."
        if earlier
        else "To tell restow how they convert, give the CRD of the last release that had the version with -f."
    )
    if lossy:
        fix += " To give the values up instead:"
    return f"Objects stranded in {listed(versions)} cannot move to {target}: {named}. None was written.", fix


def _deletion_goes_on(dry_run: bool, drops_webhook: bool) -> tuple[str, str]:
    outlook = "A repair makes its objects readable" if dry_run else "Its objects can be read again"
    how = "That takes its failing webhook away, so a controller that finalizes them sees them unconverted."
    cause = f"The CRD is being deleted. {outlook}, and the API server then deletes them all."
    return cause, how if drops_webhook else ""


WORDS: Words = {
    "unmended": "{kind}{names:list}: {why}",
    "not-in-files": ("The files given with -f do not hold {crds:list}.", "Give the earlier release."),
    "not-an-old-version": lambda versions: (
        f"--from takes a version other than the storage version: {', '.join(versions) or 'there is none'}."
    ),
    # Stranded objects
    "version-not-in-file": (
        "etcd holds objects of {crd} in {version}, which the CRD given with -f does not list.",
        "Give one that does.",
    ),
    "cannot-move": _cannot_move,
    "object-cannot-move": "It is stored in {versions:list}, and cannot move to {target} as it is.",
    "not-proven-yet": "Objects in {versions:list} cannot be read until the version is put back, so a dry run "
    "cannot prove them. The repair proves them all before it writes one.",
    "conversion-assumed": "Objects in {versions:list} keep their values as they are, as the CRD has no "
    "conversion webhook. If an earlier release had one that changed values, check them.",
    "still-stored": "{crd} can be read again, and keeps {versions:list} for the objects that are blocked. "
    "Once they are fixed:",
    "orphans-at-stake": "The stranded objects are left as they are. With {versions:list} back in the CRD, "
    "the garbage collector would delete children whose owner is gone. Remove their references, or let it:",
    "children-at-stake": "{crd} can be read again, and keeps {versions:list} for the children whose "
    "references are not mended, or the garbage collector could delete them. Once they can be written:",
    # A CRD that is being deleted
    "deletion-not-held": "It is being deleted, and no object that cannot be read holds that up.",
    "deletion-cannot-save": "The deletion goes on the moment the objects can be read, so none can be saved. "
    "To let them go unsaved:",
    "deletion-goes-on": _deletion_goes_on,
    # managedFields and owner references
    "migration-pending": "It awaits its migration, which relabels the rest:",
    "owner-gone": (
        "Its owner is gone, so the garbage collector deletes it once the reference is mended.",
        "Remove the reference to keep it, or add --collect-orphans.",
    ),
    "children-unreadable": (
        "Owner references could not be read in {resources:list}.",
        "Make those readable, and run the repair again.",
    ),
    "mending-references": "Mending owner references.",
    # Helm
    "release-unreadable": ("Its record cannot be read or edited.", "Look at it with helm get manifest."),
    "release-busy": (
        "Helm is working on it, or was interrupted.",
        "Wait for that, or roll it back; then repair again.",
    ),
    "misfits": "The manifest of {release} sets {paths:list}, which {storage} does not take. "
    "Revision {revision} lets helm upgrade go on to a chart for {storage}; never roll back to it.",
}
