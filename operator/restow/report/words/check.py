"""Writes what the check of a release says of a CRD's versions and their conversion."""

from collections.abc import Iterable

from restow.model.checks import Check
from restow.model.facts import Fact
from restow.model.installers import Installer
from restow.report.wording import parts, words
from restow.report.words import Template, Words
from restow.report.words.engine import WHOLE_OBJECT

ON_THE_CLUSTER = "Run restow check -f on each cluster, without --against, to see whether it is affected."
_MOST_PATHS = 4
_REFUSED = "The API server will refuse the release"
_LACKS_STORED = _REFUSED + ": it lacks {dropped:all}, which is in status.storedVersions"
_ONLY_THE_WEBHOOK = "A webhook will convert the objects to {target}, and only it can show what that loses."


def places(paths: Iterable[str]) -> str:
    """Names a few paths, the shallowest first. JSON has them all."""
    every = sorted((path or WHOLE_OBJECT for path in paths), key=lambda path: (path.count("."), path))
    more = len(every) - _MOST_PATHS
    return ", ".join(every) if more < 2 else f"{', '.join(every[:_MOST_PATHS])} and {more:,} more"


def _migrate_first(cause: object, target: str, installer: Installer | None) -> Template:
    caveat = f"Until then, keep {words(installer)} from applying the present CRD again." if installer else ""
    return words(cause), f"Move every object to {target} first, as restow upgrade does. {caveat}".strip()


def _no_rollback(version: str, way_back: str | None) -> Template:
    way = f"restow upgrade --downgrade can, as it first moves the objects to {way_back}." if way_back else ""
    return f"The release both adds {version} and stores it, so a plain apply cannot roll it back.", way


def _in_use(version: str, removed: bool, check: Check, why: Fact, to: str | None) -> Template:
    """Keeps the fix apart from the cause, so that a fix which several CRDs share is said once."""
    cause, *fix = parts(why)
    lead = f"The release {'removes' if removed else 'unserves'} {version}"
    if check.name == "Writers":
        return f"{lead}{f', and keeps {to}' if to else ''}. {cause}", *fix
    return f"{lead}. {check.name}: {cause}", *fix


def _rules_unproven(paths: tuple[str, ...], obstacle: object, can_ask: bool, manifests: bool) -> Template:
    return (
        f"{'Manifests' if manifests else 'Objects'} come under a changed CEL rule or format at "
        f"{places(paths)}. No API server has judged them, as {words(obstacle)}.",
        "Correct that first." if can_ask else "Add --sandbox, which starts one on this machine.",
    )


WORDS: Words = {
    "immutable": (
        _REFUSED + ", as {paths:and} cannot change.",
        "Only a CRD of another name can differ there: ask the vendor how objects are to move.",
    ),
    "not-structural": "The API server will refuse {version}, as its schema is not structural: {faults:list}.",
    "stored-version-removed": _LACKS_STORED + ".",
    "no-shared-version": (
        _LACKS_STORED + ", and it shares no version with the present CRD.",
        "restow upgrade bridges the two, unless the release has a conversion webhook. Then an intermediate "
        "release is needed, one that lists both {old} and {new}.",
    ),
    "still-converted": "The release drops the conversion webhook while objects may be stored in "
    "{versions:all}. They would be read unconverted, and stay so after their next write.",
    "migrate-first": _migrate_first,
    "no-rollback": _no_rollback,
    "storage-unserved": "The release stores {version} without serving it, so nothing can be migrated to it.",
    "conversion-removed": (
        "The release drops the conversion webhook and still serves {served:list}. Its clients will see and "
        "write {storage} objects unconverted: an apply through it stores its values as they are, even if it "
        "has not changed.",
        "Move its clients and manifests to the storage version first.",
    ),
    "removed-while-served": (
        "The release removes {version}, which the one before it serves, so its clients get 404 at once.",
        ON_THE_CLUSTER,
    ),
    "unserved": ("The release stops serving {version}, so its clients get 404.", ON_THE_CLUSTER),
    "removed": (
        "The release removes {version}. A cluster that ever stored it refuses that until it has migrated.",
        ON_THE_CLUSTER,
    ),
    "in-use": _in_use,
    "move-writers-first": "Change their manifests or code to the version that it keeps. If that comes with "
    "this upgrade, skip the check Writers.",
    "move-writers-along": "No version is served both before and after this release, and the cluster does not "
    "serve {to} yet. To break no apply, first upgrade to a release that serves both, then convert the "
    "manifests, and then come to this one. Or change them together with this upgrade, and skip the check "
    "Writers.",
    "repair-later": "{why} restow repair can do that only once {version} is not stored. So skip the check "
    "{name}, and repair right after the upgrade.",
    "stale-labels": (
        "managedFields still name {version} for {managers:list}.",
        "Without that version, server-side apply fails on those objects. Relabel them first, as restow "
        "upgrade does.",
    ),
    "subresource-differs": (
        "The {name} subresource differs between {versions:and}, so a write that works through one is dropped "
        "or gets 404 through the other.",
        "Move clients and manifests to the storage version.",
    ),
    "versions-not-compared": (
        "A webhook converts between the versions, so they were not compared with each other.",
        "Test it where it runs.",
    ),
    "conversion-not-asked": (
        "A webhook will convert objects for {versions:list}, and cannot be asked before the upgrade. A write "
        "through that version loses whatever the webhook drops.",
        "Test it right afterwards.",
    ),
    "conversion-skipped": "The conversion to {target} is trusted, as its check was skipped.",
    "webhook-out-of-reach": (
        _ONLY_THE_WEBHOOK + " It could not be asked ({error}).",
        "Work from inside the cluster with the rights of restow rbac, or skip the check Conversion.",
    ),
    "webhook-not-in-use": (
        _ONLY_THE_WEBHOOK + " The cluster does not use that webhook for {target} yet.",
        "Apply the release with the storage flag left on {storage} and prove the move, or skip the check "
        "Conversion.",
    ),
    "unprovable": (
        "{version} is not served, so restow cannot see whether objects hold {paths:list}, which they "
        "would lose.",
        "Allow those paths, or serve it again.",
    ),
    "unprovable-later": "The release unserves {version} while objects are stored in it. The migration "
    "then cannot see whether they hold {paths:list}, and will wait until that is allowed.",
    "rules-unproven": _rules_unproven,
    "other-sandbox": (
        "The sandbox is Kubernetes {sandbox} and the cluster {cluster}, and they may differ on a CEL rule.",
        "KUBEBUILDER_ASSETS can name a folder with the cluster's version.",
    ),
    "olm": ("OLM refuses an upgrade while objects fail the new schema at {paths:list}.", "Correct them."),
    "manifest-refused": lambda place, what, version, paths: (
        f"{place.file}:{place.line}: {what} would be refused in {version}: {places(paths)}.",
        "Correct it.",
    ),
}
