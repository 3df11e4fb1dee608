"""The CRDs that an installer deletes, with all their objects, once a release no longer has them."""

import enum
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from restow.check.helm_charts import Installed, helm_release_of
from restow.files.reading import helm_source
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice, kubectl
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
    """Why an installer takes a CRD for one that has left the release."""

    NOT_IN_FILES = enum.auto()
    NOT_RENDERED = enum.auto()
    CRDS_FOLDER = enum.auto()
    HOOK = enum.auto()
    OTHER_CHART = enum.auto()
    UNINSTALL = enum.auto()


@dataclass(frozen=True)
class Owner:
    """A set of objects that an installer keeps equal to a source."""

    kind: Pruner
    name: str
    spares: bool = field(default=False, compare=False)  # whether the CRD is marked to be kept
    to_keep: tuple[str, str] = field(default=("", ""), compare=False)  # kubectl's verb and argument for that


def owners_of(metadata: Json) -> Iterator[Owner]:
    marks = (metadata.get("labels") or {}) | (metadata.get("annotations") or {})
    if release := helm_release_of(metadata):
        yield Owner(HELM, release, marks.get(POLICY) == "keep", ("annotate", f"{POLICY}=keep"))
    if name := marks.get(f"{_FLUX}name"):
        off = "disabled" in (marks.get(f"{_FLUX}prune"), marks.get(f"{_FLUX}reconcile"))
        spares = off or marks.get(f"{_FLUX}ssa", "").lower() == "ignore"
        yield Owner(
            FLUX, f"{marks.get(f'{_FLUX}namespace')}/{name}", spares, ("annotate", f"{_FLUX}prune=disabled")
        )
    if application := _argo_application(metadata, marks):
        options = marks.get(_ARGO_OPTIONS, "")
        keep = f"{_ARGO_OPTIONS}={options + ',' * bool(options)}Prune=false"
        yield Owner(Pruner.ARGO_CD, application, "Prune=false" in options, ("annotate", keep))
    if members := marks.get(label := "applyset.kubernetes.io/part-of"):
        yield Owner(Pruner.APPLY_SET, members, False, ("label", f"{label}-"))


def marked_to_keep(metadata: Json) -> bool:
    """This is for a release's files, where no installer has left its own marks yet."""
    marks = (metadata.get("labels") or {}) | (metadata.get("annotations") or {})
    kept = marks.get(POLICY) == "keep" or marks.get(f"{_FLUX}prune") == "disabled"
    return kept or "Prune=false" in (marks.get(_ARGO_OPTIONS) or "")


def _argo_application(metadata: Json, marks: Mapping[str, str]) -> str:
    """Argo CD prunes a CRD only if it carries its tracking mark, which a chart may have put there."""
    by_argo = any(
        str(entry.get("manager")).startswith("argocd-") for entry in metadata.get("managedFields") or ()
    )
    tracked = marks.get("argocd.argoproj.io/tracking-id", "").partition(":")[0]
    return (
        tracked
        or marks.get("argocd.argoproj.io/instance")
        or marks.get("app.kubernetes.io/instance", "") * by_argo
    )


@dataclass(frozen=True)
class Deletion:
    name: str
    owner: Owner
    cause: Cause
    related: bool  # if not, the owner may well install several products, and the files be one of them

    def notice(self, objects: int | None) -> Notice:
        verb, mark = self.owner.to_keep
        keep = kubectl(verb, "crd", self.name, mark, *["--overwrite"] * (verb == "annotate"))
        fact = Fact(
            "check_apply.deletion", owner=self.owner, objects=objects, cause=self.cause, sure=self.related
        )
        harm = Reason.CRD_WOULD_BE_DELETED if self.related else Reason.UNPROVEN
        remedies = () if self.cause is Cause.UNINSTALL else (keep,)  # that reads only the release's record
        return Notice(Reason.CRD_REMOVED if objects == 0 else harm, fact, remedies=remedies)


def deletions(
    live: Sequence[Json], crds: Mapping[str, Crd], charts: set[str], installed: Mapping[str, Installed]
) -> Iterator[Deletion]:
    """`live` is the metadata of the cluster's CRDs, and `crds` are those of the release."""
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


def in_crds_folder(source: str) -> bool:
    """It is true of chart/crds/a.yaml and chart/charts/part/crds/a.yaml, not of chart/templates/crds/."""
    parts = source.split("/")[1:]
    while parts[:1] == ["charts"]:
        parts = parts[2:]
    return parts[:1] == ["crds"]


def _domain(crd_name: str) -> str:
    return ".".join(crd_name.split(".")[-2:])
