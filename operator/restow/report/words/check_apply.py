"""Writes what the check of a release says of the apply, and of the CRDs that it would delete."""

from restow.check.deletions import Cause, Deletion, Pruner
from restow.report.phrases import listed, plural
from restow.report.wording import words
from restow.report.words import Template, Words

_LONGEST_CAUSE = 300
_PRUNERS = {
    Pruner.HELM: "Helm release",
    Pruner.FLUX: "Flux Kustomization",
    Pruner.ARGO_CD: "Argo CD Application",
    Pruner.APPLY_SET: "kubectl apply set",
}
_DEPARTURES = {
    Cause.NOT_RENDERED: "The chart no longer renders it",
    Cause.CRDS_FOLDER: "The chart moves it from templates/ to crds/",
    Cause.HOOK: "The chart makes it a hook, which is no part of the release",
    Cause.OTHER_CHART: "It moves to another chart",
}
_FIXES = {  # by what the server says
    "metadata.annotations: Too long": "A client-side apply keeps a copy of the CRD in an annotation. "
    "Apply it with kubectl apply --server-side --force-conflicts, and skip the check Installer.",
    "caBundle": "Take the placeholder for caBundle out of the release.",
}
_NOT_ADOPTED = "The chart has it in templates/, and it lacks Helm's marks, so helm upgrade will not adopt it."
_TAKE_OWNERSHIP = "Give helm upgrade --take-ownership, and skip the check Installer."
_CONVERSIONS_FAIL = "every read that needs a conversion fails"


def _shortened(causes: tuple[str, ...]) -> str:
    """The server quotes the whole offending value between the field and the reason."""
    half, texts = _LONGEST_CAUSE // 2, (" ".join(cause.split()) for cause in causes)
    return listed(t if len(t) <= _LONGEST_CAUSE else f"{t[:half]} … {t[-half:]}" for t in texts).rstrip(".")


def _refused(manager: str, causes: tuple[str, ...]) -> Template:
    way = f" of a server-side apply by {manager}" if manager else ""
    fixes = (fix for sign, fix in _FIXES.items() if any(sign in cause for cause in causes))
    return f"In a dry run{way}, the API server refuses the release: {_shortened(causes)}.", " ".join(fixes)


def _deletion(deletion: Deletion, objects: int | None) -> Template:
    owner, cause = deletion.owner, deletion.cause
    count = "all its objects" if objects is None else f"its {plural(objects, 'object')}"
    if cause is Cause.UNINSTALL:
        return (
            f"helm uninstall deletes it, with {count}.",
            "If they may go, skip the check Deletions. To keep it, first upgrade to a chart that annotates "
            "it with helm.sh/resource-policy=keep: an annotation in the cluster alone does not count.",
        )
    if cause in _DEPARTURES:
        return (
            f"{_DEPARTURES[cause]}, so Helm deletes it, with {count}.",
            "If they may go, skip the check Deletions. To keep it:",
        )
    fate = (
        "It will be deleted" if deletion.related else "If they are all that it installs, it will be deleted"
    )
    return (
        f"The {_PRUNERS[owner.kind]} {owner.name} installed this CRD, and the files lack it. {fate}, "
        f"with {count}.",
        "If the files are only a part of the release, or the objects may go, skip the check "
        "Deletions. To keep it:",
    )


def _name_clash(holder: str, names: tuple[str, ...], exists: bool) -> Template:
    effect = "keep its present names" if exists else "never be served"
    return (
        f"{holder} already has the name {listed(names)}, so this CRD would {effect}. NamesAccepted "
        "turns false, and an installer that waits for it fails.",
        "Patch the name out of the release, or remove the other CRD.",
    )


def _no_service(namespace: str, name: str, error: object) -> Template:
    where = f"not in the files, and {words(error)}" if error else "in neither the cluster nor the files"
    cause = (
        f"The conversion webhook's Service {namespace}/{name} is {where}. Until it runs, {_CONVERSIONS_FAIL}."
    )
    return cause, "Install it with the CRDs."


def _bundle_not_tried(url: str, renewed: bool) -> Template:
    why = "the release brings another certificate" if renewed else "it cannot be reached from here"
    return (
        f"The release changes the caBundle, which was not tried against {url}, as {why}. "
        f"If it did not sign the webhook's certificate, {_CONVERSIONS_FAIL}.",
        "Run restow status right after the upgrade.",
    )


WORDS: Words = {
    "refused": _refused,
    "webhook-part-stays": (
        "The API server refuses the release: it has no webhook, and another manager's part of "
        "spec.conversion, such as an injected caBundle, would stay.",
        "Migrate while the webhook runs, and only then remove spec.conversion. restow upgrade does both.",
    ),
    "conflicts": lambda manager, causes: (
        f"Unless it is forced, a server-side apply by {manager} fails: {_shortened(causes)}.",
        "Add --force-conflicts.",
    ),
    "not-rehearsed": "The apply was not tried against the cluster's admission policies, which may "
    "refuse it: {error}.",
    "unproven": (
        "Only an API server can tell whether the release's new rules and defaults are acceptable, "
        "and {error}.",
        "Grant that right, or add --sandbox.",
    ),
    "no-list": (
        "Only the other CRDs show what clashes or would be deleted, and {error}.",
        "Grant that right.",
    ),
    "name-clash": _name_clash,
    "legacy-flag-stays": "It keeps spec.preserveUnknownFields, which an apply does not remove. To see what a "
    "replace would drop, set it to false in the files.",
    "webhook-stays": (
        "The release has no conversion webhook, but the present one stays, as another manager owns it. "
        f"If its server goes, {_CONVERSIONS_FAIL}.",
        "To take it away, set spec.conversion.strategy to None in the files, and check again.",
    ),
    "no-service": _no_service,
    "no-bundle": (
        "The new conversion webhook has no caBundle, and no mark that asks an injector for one. "
        f"Until it has one, {_CONVERSIONS_FAIL}.",
        "Set it, unless the product does so itself.",
    ),
    "wrong-bundle": (
        "The caBundle that the release leaves did not sign the certificate of {url}, so "
        + f"{_CONVERSIONS_FAIL}.",
        "Keep the present bundle. If the certificate changes with the release, waive this.",
    ),
    "bundle-not-tried": _bundle_not_tried,
    "never-upgraded": (
        "It is in the chart's crds/, which helm upgrade never applies, so new fields are dropped "
        "from writes.",
        "Apply it yourself first.",
    ),
    "not-adopted": (_NOT_ADOPTED, _TAKE_OWNERSHIP),
    "not-marked": (_NOT_ADOPTED, f"{_TAKE_OWNERSHIP} Or add the marks:"),
    "no-rendering": (
        "The Helm release {release} owns it, and the files are no rendering of that chart. If the chart's "
        "templates no longer have it, helm upgrade deletes it with all its objects.",
        "To be sure, give restow your Helm command after --, in place of the files.",
    ),
    "moved-to-templates": lambda cause: (
        f"The chart moves it from {'a hook' if cause is Cause.HOOK else 'crds/'} to templates/, and helm "
        "upgrade refuses to adopt it.",
        "Give helm upgrade --take-ownership, and waive this.",
    ),
    "left-the-templates": lambda cause: (
        f"{_DEPARTURES[cause]}, so helm upgrade deletes it with all its objects.",
        "First annotate it in each cluster with helm.sh/resource-policy=keep, and waive this.",
    ),
    "left-behind": "The release no longer has this CRD. It stays in the clusters that have it.",
    "left-out": (
        "The release no longer has this CRD. An installer that prunes deletes it with all its objects.",
        "Run restow check -f on each cluster, without --against: it counts them, and says how to keep them.",
    ),
    "deletion": _deletion,
    "saved": "The CRD and its objects are saved in {folder}. restow restore creates them again.",
}
