"""Finds who installs a CRD: their claim on spec.versions, and whether they would revert an edit."""

import enum
from dataclasses import dataclass

from restow.model.crd import Crd
from restow.model.durations import parse_time
from restow.model.facts import Fact
from restow.model.ownership import MANAGER, entries_in, entries_of, identity, is_apply, owns, union
from restow.model.values import Json

_VERSIONS: Json = {"f:spec": {"f:versions": {}}}
_OLM = (
    "olm.managed",
    "operators.coreos.com/",
    "olm.operatorframework.io/",
    "operatorframework.io/installed-",
)


class Tool(enum.Enum):
    FLUX = enum.auto()
    ARGO_CD = enum.auto()
    OLM = enum.auto()
    GKE = enum.auto()
    ADDON_MANAGER = enum.auto()
    HELM = enum.auto()


@dataclass(frozen=True)
class Installer:
    """An installer keeps a CRD as its source has it. `kind` and `name` identify that source, where known."""

    tool: Tool
    kind: str = ""
    name: str = ""


def _owners(crd: Crd, field: str) -> list[Json]:
    return [entry for entry in entries_of(crd.raw) if owns(entry, "spec", field)]


def last_change(crd: Crd) -> float | None:
    """Returns a time by which the versions and the conversion were as they are, by the server's record."""
    owners = _owners(crd, "versions")
    times = [entry.get("time") for entry in owners + _owners(crd, "conversion")]
    if not owners or None in times:
        return None
    return max(parse_time(str(time)) for time in times) + 1  # the record drops fractions of a second


def handed_back(crd: Crd, before_edit: Crd | None) -> list[Json] | None:
    """Returns managedFields in which spec.versions has its earlier owners again, if restow owns it.

    The list is atomic, so whoever edits one flag owns all of it, and the installer's next apply conflicts.
    After a crash the earlier owners are unknown, and whoever owns spec.group is taken for the installer.
    """
    ours = next((entry for entry in _owners(crd, "versions") if entry.get("manager") == MANAGER), None)
    if ours is None:
        return None
    earlier = (
        [e for e in _owners(before_edit, "versions") if e.get("manager") != MANAGER] if before_edit else []
    )
    heirs = earlier or [entry for entry in _owners(crd, "group") if entry is not ours]
    if not heirs:
        return None
    if appliers := [entry for entry in heirs if is_apply(entry)]:
        # To apply its own list again, one would have to take it from every other owner.
        heirs = appliers if len(appliers) == 1 else []
    entries = {identity(entry): entry for entry in entries_of(crd.raw) if entry is not ours}
    for heir in heirs:
        entry: Json = entries.get(identity(heir), heir | {"fieldsV1": {}})
        # The time of the edit stays on record, because settling dates the flip by it.
        entries[identity(heir)] = entry | {
            "fieldsV1": union(entry["fieldsV1"], _VERSIONS),
            "time": ours["time"],
        }
    return list(entries.values())


def marks_of(metadata: Json) -> dict[str, str]:
    return {**(metadata.get("labels") or {}), **(metadata.get("annotations") or {})}


def managed_by(crd: Crd) -> Installer | None:
    return installer_of(crd.metadata)


def installer_of(metadata: Json) -> Installer | None:
    marks = marks_of(metadata)
    entries = entries_in(metadata)
    # An installer that found the CRD as it wanted it may own no more than an annotation.
    managers = {entry.get("manager") for entry in entries}
    for prefix, kind in (("kustomize", "Kustomization"), ("helm", "HelmRelease")):
        if name := marks.get(f"{prefix}.toolkit.fluxcd.io/name"):
            namespace = marks.get(f"{prefix}.toolkit.fluxcd.io/namespace", "")
            return Installer(Tool.FLUX, kind, f"{namespace}/{name}")
    if managers & {"kustomize-controller", "helm-controller"}:
        return Installer(Tool.FLUX)
    # Argo CD marks no CRD by itself, but a manifest may bring the mark along.
    if tracking := marks.get("argocd.argoproj.io/tracking-id") or marks.get("argocd.argoproj.io/instance"):
        return Installer(Tool.ARGO_CD, "Application", tracking.partition(":")[0])
    if managers & {"argocd-controller", "argocd-application-controller"}:
        return Installer(Tool.ARGO_CD)
    if any(mark.startswith(_OLM) for mark in marks):  # ahead of Helm, which OLM v1 installs with
        return Installer(Tool.OLM, "bundle")
    if component := marks.get("components.gke.io/component-name"):
        return Installer(Tool.GKE, "add-on", component)
    if marks.get("addonmanager.kubernetes.io/mode") == "Reconcile":
        return Installer(Tool.ADDON_MANAGER)
    if release := marks.get("meta.helm.sh/release-name"):
        return Installer(Tool.HELM, "release", f"{marks.get('meta.helm.sh/release-namespace', '')}/{release}")
    if marks.get("app.kubernetes.io/managed-by") == "Helm":
        return Installer(Tool.HELM)
    # Helm 3 creates what is in crds/ once. Helm 4 applies it at every install.
    if any(identity(entry)[:2] == ("helm", "Apply") for entry in entries):
        return Installer(Tool.HELM, "crds/")
    return None


def tool_of(crd: Crd) -> Tool | None:
    return installer.tool if (installer := managed_by(crd)) else None


def change_at_source(crd: Crd, change: Fact) -> Fact | None:
    """Says why restow leaves `change` to someone else, if it does."""
    if installer := managed_by(crd):
        return Fact("common.change-at-source", installer=installer, crd=crd.name, change=change)
    return None
