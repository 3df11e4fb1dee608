"""What can go wrong with an apply that the API server accepts."""

from collections.abc import Iterable, Iterator, Mapping

from restow.check.crd_change import CrdChange, names_of
from restow.check.deletions import in_crds_folder
from restow.check.helm_charts import Installed, helm_release_of
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice, kubectl
from restow.model.installers import Tool, tool_of
from restow.model.ownership import entries_of
from restow.model.reasons import Reason
from restow.model.values import Json, dig

_SHARING_NAMES = (("plural", "singular", "shortNames"), ("kind", "listKind"))
_INJECTORS = ("inject-ca", "inject-cabundle")  # in the marks of cert-manager and of OpenShift


def name_clashes(release: Crd, present: Crd | None, neighbours: Iterable[Crd]) -> Iterator[Notice]:
    """Within a group, whoever has a name keeps it. A CRD's own names count against it too."""
    had, wants = names_of(present) if present else {}, names_of(release)
    asked = [
        (keys, {name for key in keys for name in wants[key] if name not in had.get(key, ())})
        for keys in _SHARING_NAMES
    ]
    others = (other for other in neighbours if other.group == release.group and other.name != release.name)
    for holder in filter(None, (present, *others)) if any(names for _, names in asked) else ():
        has = names_of(holder)
        if taken := {name for keys, names in asked for key in keys for name in names.intersection(has[key])}:
            fact = Fact(
                "check_apply.name-clash", holder=holder.name, names=tuple(taken), exists=bool(present)
            )
            yield Notice(Reason.NAME_CLASH, fact)


def helm_obstacles(upgrade: CrdChange, source: str, installed: Mapping[str, Installed]) -> Iterator[Notice]:
    """Finds what stops Helm from upgrading a CRD that came from crds/. `source` is its file now."""
    present = upgrade.present
    by_helm = any(entry.get("manager") == "helm" for entry in entries_of(present.raw))
    if not source or not by_helm or helm_release_of(present.metadata):
        return
    if tool_of(present) in (Tool.FLUX, Tool.ARGO_CD):
        return
    if in_crds_folder(source):
        if upgrade.changes:
            yield Notice(Reason.HELM_WILL_NOT_UPGRADE, Fact("check_apply.never-upgraded"))
        return
    releases = [name for name, release in installed.items() if release.chart == source.partition("/")[0]]
    marking = []
    if len(releases) == 1:
        namespace, _, name = releases[0].partition("/")
        marks = f"meta.helm.sh/release-name={name}", f"meta.helm.sh/release-namespace={namespace}"
        marking = [
            kubectl("label", "crd", present.name, "app.kubernetes.io/managed-by=Helm", "--overwrite"),
            kubectl("annotate", "crd", present.name, *marks),
        ]
    fact = Fact("check_apply.not-adopted", can_mark=bool(marking))
    yield Notice(Reason.HELM_WILL_NOT_ADOPT, fact, remedies=tuple(marking))


def new_webhook(release: Crd, present: Crd | None) -> Json | None:
    """The release's conversion webhook, if it can be called and the cluster does not use it yet."""
    known = present is not None and CrdChange(present, release).same_webhook and len(present.versions) > 1
    return None if known or len(release.versions) < 2 else release.webhook


def has_injector(release: Crd, present: Crd | None) -> bool:
    marks = release.labels | release.annotations | (present.annotations if present else {})
    return any(part in mark for mark in marks for part in _INJECTORS)


def untrusted_webhook(release: Crd, present: Crd | None) -> Iterator[Notice]:
    webhook = new_webhook(release, present)
    if webhook is None or has_injector(release, present):
        return
    # Charts ship a line break or nothing, and an apply leaves a bundle that it did not set.
    if webhook.get("caBundle") in (None, "", "Cg==") and not dig(present and present.webhook, "caBundle"):
        yield Notice(Reason.WEBHOOK_NOT_TRUSTED, Fact("check_apply.no-bundle"))


def has_service(service: Json, objects: Iterable[Json]) -> bool:
    """`helm template` leaves out the namespace unless the chart writes it."""
    return any(
        obj.get("kind") == "Service"
        and dig(obj, "metadata", "name") == service["name"]
        and dig(obj, "metadata", "namespace") in (None, service["namespace"])
        for obj in objects
    )
