"""The CRDs that an installer deletes, with all their objects, once a release no longer has them."""

import enum
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from restow.files.helm_output import in_crds_folder
from restow.files.reading import helm_source
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice, kubectl
from restow.model.installers import marks_of
from restow.model.ownership import entries_in
from restow.model.reasons import Reason
from restow.model.values import Json

HOOK = "helm.sh/hook"
POLICY = "helm.sh/resource-policy"
_FLUX = "kustomize.toolkit.fluxcd.io/"
_ARGO_OPTIONS = "argocd.argoproj.io/sync-options"


class Pruner(enum.Enum):
    HELM = enum.auto()
    FLUX = enum.auto()
    ARGO_CD = enum.auto()
    APPLY_SET = enum.auto()


HELM, FLUX = Pruner.HELM, Pruner.FLUX


class Cause(enum.Enum):
    """Says why an installer takes a CRD for one that has left the release."""

    NOT_IN_FILES = enum.auto()
    NOT_RENDERED = enum.auto()
    CRDS_FOLDER = enum.auto()
    HOOK = enum.auto()
    OTHER_CHART = enum.auto()
    UNINSTALL = enum.auto()


@dataclass(frozen=True)
class Owner:
    """This is a set of objects that an installer keeps equal to a source."""

    kind: Pruner
    name: str
    spares: bool = field(default=False, compare=False)  # whether the CRD is marked to be kept
    to_keep: tuple[str, str] = field(default=("", ""), compare=False)  # kubectl's verb and argument for that


@dataclass(frozen=True)
class Installed:
    """This is what a Helm release has installed from its templates."""

    chart: str
    crds: set[str]  # the names of those in the current revision


def helm_release_of(metadata: Json) -> str | None:
    """Returns namespace/name. Helm marks what comes from templates/, and not what comes from crds/."""
    marks = metadata.get("annotations") or {}
    name = marks.get("meta.helm.sh/release-name")
    return f"{marks.get('meta.helm.sh/release-namespace', '')}/{name}" if name else None


def owners_of(metadata: Json) -> Iterator[Owner]:
    marks = marks_of(metadata)
    if release := helm_release_of(metadata):
        yield Owner(HELM, release, marks.get(POLICY) == "keep", ("annotate", f"{POLICY}=keep"))
    if name := marks.get(f"{_FLUX}name"):
        off = "disabled" in (marks.get(f"{_FLUX}prune"), marks.get(f"{_FLUX}reconcile"))
        spares = off or marks.get(f"{_FLUX}ssa", "").lower() == "ignore"
        namespace = marks.get(f"{_FLUX}namespace")
        yield Owner(FLUX, f"{namespace}/{name}", spares, ("annotate", f"{_FLUX}prune=disabled"))
    if application := _argo_application(metadata, marks):
        options = marks.get(_ARGO_OPTIONS, "")
        keep = f"{options},Prune=false" if options else "Prune=false"
        yield Owner(
            Pruner.ARGO_CD, application, "Prune=false" in options, ("annotate", f"{_ARGO_OPTIONS}={keep}")
        )
    if members := marks.get(label := "applyset.kubernetes.io/part-of"):
        yield Owner(Pruner.APPLY_SET, members, False, ("label", f"{label}-"))


def marked_to_keep(metadata: Json) -> bool:
    """Says whether a CRD in a release's files asks any installer not to delete it."""
    marks = marks_of(metadata)
    kept = marks.get(POLICY) == "keep" or marks.get(f"{_FLUX}prune") == "disabled"
    return kept or "Prune=false" in (marks.get(_ARGO_OPTIONS) or "")


def _argo_application(metadata: Json, marks: Mapping[str, str]) -> str:
    """Argo CD prunes a CRD only if it carries its tracking mark, which a chart may have put there."""
    managers = (str(entry.get("manager")) for entry in entries_in(metadata))
    by_argo = any(manager.startswith("argocd-") for manager in managers)
    labelled = marks.get("app.kubernetes.io/instance", "") if by_argo else ""
    tracked = marks.get("argocd.argoproj.io/tracking-id", "").partition(":")[0]
    return tracked or marks.get("argocd.argoproj.io/instance") or labelled


@dataclass(frozen=True)
class Deletion:
    name: str
    owner: Owner
    cause: Cause
    related: bool  # if not, the owner may well install several products, and the files be one of them

    def notice(self, objects: int | None) -> Notice:
        verb, mark = self.owner.to_keep
        keep = kubectl(verb, "crd", self.name, mark, *(["--overwrite"] if verb == "annotate" else []))
        fact = Fact("check_apply.deletion", deletion=self, objects=objects)
        harm = Reason.CRD_WOULD_BE_DELETED if self.related else Reason.UNPROVEN
        remedies = () if self.cause is Cause.UNINSTALL else (keep,)  # that reads only the release's record
        return Notice(Reason.CRD_REMOVED if objects == 0 else harm, fact, remedies=remedies)


def deletions(
    live: Sequence[Json], crds: Mapping[str, Crd], charts: set[str], installed: Mapping[str, Installed]
) -> Iterator[Deletion]:
    """Guesses from the files what will be deleted. `live` is the metadata of the cluster's CRDs."""
    ours = {owner for item in live if item["name"] in crds for owner in owners_of(item)}
    # Two releases of one chart cannot share a CRD, so with a CRD in common the chart's name adds nothing.
    if not any(owner.kind == HELM for owner in ours):
        ours |= {Owner(HELM, name) for name, release in installed.items() if release.chart in charts}
    domains = set(map(_domain, crds))
    for metadata in live:
        name = metadata["name"]
        for owner in (owner for owner in owners_of(metadata) if owner in ours and not owner.spares):
            record = installed.get(owner.name) if owner.kind == HELM else None
            cause = None if name in crds else Cause.NOT_IN_FILES
            if name in crds and owner.kind == HELM:
                cause = departure(crds[name], record.chart if record else "", charts)
            if cause and (record is None or name in record.crds):
                yield Deletion(name, owner, cause, owner.kind == HELM or _domain(name) in domains)
                break


def departure(crd: Crd, chart: str, charts: set[str]) -> Cause | None:
    """Says how a CRD that the files still have has left the templates of `chart`, if it has."""
    if in_crds_folder(helm_source(crd)):
        return Cause.CRDS_FOLDER
    if crd.annotations.get(HOOK):
        return Cause.HOOK
    # If the files lack its chart, that may merely have got another name.
    return Cause.OTHER_CHART if chart in charts and chart_of(crd) not in ("", chart) else None


def chart_of(crd: Crd) -> str:
    return helm_source(crd).partition("/")[0]


def _domain(crd_name: str) -> str:
    return ".".join(crd_name.split(".")[-2:])
