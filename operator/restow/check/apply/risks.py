"""Says what can go wrong with an apply that the API server accepts."""

import base64
from collections.abc import Iterable, Iterator, Mapping

from restow.check.crd_change import CrdChange, names_of
from restow.check.deletions import Installed, helm_release_of
from restow.check.installer_apply import has_placeholder
from restow.files.helm_output import in_crds_folder
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice, kubectl
from restow.model.installers import Tool, tool_of
from restow.model.ownership import entries_of
from restow.model.reasons import Reason
from restow.model.values import Json, dig

_SORTS = {
    "plural": "resource",
    "singular": "resource",
    "shortNames": "resource",
    "kind": "kind",
    "listKind": "kind",
}
_INJECTORS = ("inject-ca", "inject-cabundle")  # in the marks of cert-manager and of OpenShift


def name_clashes(release: Crd, present: Crd | None, neighbours: Iterable[Crd]) -> Iterator[Notice]:
    """Within a group, whoever has a name keeps it. A CRD's own names count against it too."""
    asked = _claimed(release, but=present)
    others = [other for other in neighbours if other.group == release.group and other.name != release.name]
    for holder in [present, *others] if present else others:
        if asked and (taken := tuple(name for _, name in asked & _claimed(holder))):
            fact = Fact("check_apply.name-clash", holder=holder.name, names=taken, exists=bool(present))
            yield Notice(Reason.NAME_CLASH, fact)


def _claimed(crd: Crd, but: Crd | None = None) -> set[tuple[str, str]]:
    """Returns a CRD's names, each with the sort of name that it can clash with."""
    has, had = names_of(crd), names_of(but) if but else {}
    return {(sort, name) for key, sort in _SORTS.items() for name in has[key] if name not in had.get(key, ())}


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
    if len(releases) != 1:
        yield Notice(Reason.HELM_WILL_NOT_ADOPT, Fact("check_apply.not-adopted"))
        return
    namespace, _, name = releases[0].partition("/")
    marks = f"meta.helm.sh/release-name={name}", f"meta.helm.sh/release-namespace={namespace}"
    label = kubectl("label", "crd", present.name, "app.kubernetes.io/managed-by=Helm", "--overwrite")
    annotate = kubectl("annotate", "crd", present.name, *marks)
    yield Notice(Reason.HELM_WILL_NOT_ADOPT, Fact("check_apply.not-marked"), remedies=(label, annotate))


def new_webhook(release: Crd, present: Crd | None) -> Json | None:
    """Returns the release's conversion webhook, if it can be called and the cluster does not use it yet."""
    known = present is not None and CrdChange(present, release).same_webhook and len(present.versions) > 1
    return None if known or len(release.versions) < 2 else release.webhook


def _has_injector(release: Crd, present: Crd | None) -> bool:
    marks = release.labels | release.annotations | (present.annotations if present else {})
    return any(part in mark for mark in marks for part in _INJECTORS)


def untrusted_webhook(release: Crd, present: Crd | None) -> Iterator[Notice]:
    webhook = new_webhook(release, present)
    if webhook is None or _has_injector(release, present):
        return
    # Charts ship a line break or nothing, and an apply leaves a bundle that it did not set.
    if webhook.get("caBundle") in (None, "", "Cg==") and not dig(present and present.webhook, "caBundle"):
        yield Notice(Reason.WEBHOOK_NOT_TRUSTED, Fact("check_apply.no-bundle"))


def distrusts_webhook(upgrade: CrdChange, *, exact: bool) -> bool:
    """Says whether the release takes a certificate out of the caBundle of a webhook that stays.

    Unless a dry run has shown the `exact` result, a bundle that the release lacks is taken to stay.
    """
    present, release = upgrade.present, upgrade.release
    if not (release.webhook and upgrade.same_webhook and len(release.versions) > 1):
        return False
    if has_placeholder(release) and (not exact or _has_injector(release, present)):
        return False
    return not _certificates(present) <= _certificates(release)


def _certificates(crd: Crd) -> set[bytes]:
    if has_placeholder(crd):
        return set()
    text = b"".join(base64.b64decode(dig(crd.webhook, "caBundle")).split())
    return {part.partition(b"-----END")[0] for part in text.split(b"BEGINCERTIFICATE-----")[1:]}
