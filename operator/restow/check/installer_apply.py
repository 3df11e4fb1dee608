"""The request with which a CRD's installer will apply a release. Each way keeps and drops other fields."""

import base64
import contextlib
from dataclasses import dataclass

from restow.model.crd import Crd
from restow.model.installers import Tool, tool_of
from restow.model.ownership import MANAGER, entries_of, is_apply, owns
from restow.model.schema.claims import LAST_APPLIED, last_applied
from restow.model.values import Json, dig, encode

_LEGACY = "preserveUnknownFields"
_FORCING = ("kustomize-controller", "helm-controller", "argocd-controller")
BY_KUBECTL = ("kubectl-client-side-apply", "kubectl-create", "kubectl-replace", "before-first-apply")
# Installers put these on what they apply, so the files lack them.
_MARKS = (
    *("meta.helm.sh/", "app.kubernetes.io/managed-by", "argocd.argoproj.io/tracking-id"),
    *("kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name", "applyset.kubernetes.io/"),
)


@dataclass(frozen=True)
class Apply:
    body: Json | list[Json]  # a merge patch or a JSON patch, unless there is a manager or no CRD yet
    manager: str = ""  # of a server-side apply
    force: bool = False


def planned_apply(present: Crd, release: Crd) -> Apply:
    manifest = manifest_of(release, present)
    if _argo_option(present, release, "Replace=true"):
        return _replacement(present, manifest)
    by_argo = _argo_option(present, release, "ServerSideApply=true")
    if manager := "argocd-controller" if by_argo else applier(present):
        if manager == "kustomize-controller" and has_placeholder(release):  # Flux leaves that out
            manifest = without_bundle(manifest)
        return Apply(manifest, manager, force=manager in _FORCING)
    if applied := last_applied(present.metadata):
        return Apply(_merge_patch(_as_sent(applied), as_applied(release, manifest)))
    if tool_of(present) is Tool.OLM:
        return plain_update(present, release)
    # Helm 3 sends whatever differs from the cluster, and so a placeholder for the caBundle too.
    return _replacement(present, manifest_of(as_merged(present, release), present))


def _argo_option(present: Crd, release: Crd, option: str) -> bool:
    options = release.annotations.get("argocd.argoproj.io/sync-options") or ""
    return option in options and tool_of(present) is Tool.ARGO_CD


def plain_update(present: Crd, release: Crd) -> Apply:
    """Returns what any installer's apply comes to, once something has injected the real caBundle."""
    manifest = manifest_of(with_legacy_flag(present, release), present)
    return _replacement(present, without_bundle(manifest) if has_placeholder(release) else manifest)


def manifest_of(release: Crd, present: Crd | None = None) -> Json:
    metadata: Json = {"name": release.name}
    for key in ("labels", "annotations"):
        live = (present.metadata.get(key) if present else None) or {}
        marks = {name: value for name, value in live.items() if name.startswith(_MARKS)}
        given = {name: value or "" for name, value in (release.metadata.get(key) or {}).items()}
        given.pop(LAST_APPLIED, None)
        metadata |= {key: marks | given} if marks or given else {}
    kind = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    return kind | {"metadata": metadata, "spec": release.spec}


def as_applied(release: Crd, manifest: Json) -> Json:
    """Adds the copy of itself that a client-side apply keeps in an annotation, escaped as Go does it."""
    text = encode(release.raw | {"metadata": manifest["metadata"]}).decode()
    for character in "<>&":
        text = text.replace(character, f"\\u{ord(character):04x}")
    annotations = manifest["metadata"].get("annotations", {}) | {LAST_APPLIED: text + "\n"}
    return manifest | {"metadata": manifest["metadata"] | {"annotations": annotations}}


def applied_client_side(crd: Crd) -> bool:
    return not applier(crd) and bool(last_applied(crd.metadata))


def as_merged(present: Crd, release: Crd) -> Crd:
    """Returns the release with what its installer's apply leaves in place, as far as no dry run is needed."""
    release, entries = with_legacy_flag(present, release), entries_of(present.raw)
    installers = {
        *BY_KUBECTL,
        *(entry.get("manager") for entry in entries if owns(entry, "spec", "versions")),
    }
    others = any(
        dig(entry, "fieldsV1", "f:spec", "f:conversion", "f:strategy") == {}
        for entry in entries
        if entry.get("manager") not in installers and not owns(entry, "spec", "group")
    )
    replaces = tool_of(present) is Tool.OLM or _argo_option(present, release, "Replace=true")
    stays = present.webhook and others and "conversion" not in release.spec and not replaces
    return release.with_spec(conversion=present.spec["conversion"]) if stays else release


def with_legacy_flag(present: Crd, release: Crd) -> Crd:
    """An apply removes only a field that it set before. OLM replaces the whole CRD."""
    if not present.spec.get(_LEGACY) or _LEGACY in release.spec or tool_of(present) is Tool.OLM:
        return release
    applied = any(is_apply(entry) and owns(entry, "spec", _LEGACY) for entry in entries_of(present.raw))
    was_set = applied or dig(last_applied(present.metadata), "spec", _LEGACY)
    return release if was_set else release.with_spec(preserveUnknownFields=True)


def with_stored_versions(release: Crd, present: Crd) -> Crd:
    """Lets a dry run get past the stored versions that the release lacks, to show whatever else is wrong."""
    lacking = (name for name in present.stored if name in present.versions and name not in release.versions)
    kept = [present.versions[name] | {"served": False, "storage": False} for name in lacking]
    return release.with_spec(versions=[*release.spec["versions"], *kept])


def applier(crd: Crd) -> str:
    """Returns the field manager that installs the CRD by server-side apply, if one does."""
    appliers = [
        entry
        for entry in entries_of(crd.raw)
        if is_apply(entry) and entry.get("manager") != MANAGER and owns(entry, "spec", "group")
    ]
    latest = max(
        appliers, key=lambda entry: (owns(entry, "spec", "versions"), entry.get("time", "")), default={}
    )
    return str(latest.get("manager", ""))


def _as_sent(manifest: Json) -> Json:
    """Returns the parts of an earlier manifest that an apply compares."""
    metadata = {key: dig(manifest, "metadata", key) or {} for key in ("labels", "annotations")}
    return {"metadata": metadata, "spec": manifest.get("spec") or {}}


def _merge_patch(before: Json, after: Json) -> Json:
    """Removes what only `before` has. It sets all that `after` has."""
    patch: Json = {key: None for key in before if key not in after}
    for key in patch.keys() & {"labels", "annotations"}:  # others have entries there too
        patch[key] = dict.fromkeys(before[key])
    for key, value in after.items():
        if isinstance(value, dict) and isinstance(before.get(key), dict):
            patch[key] = _merge_patch(before[key], value)
        else:
            patch[key] = value
    return patch


def _replacement(present: Crd, manifest: Json) -> Apply:
    patch: list[Json] = [{"op": "replace", "path": "/spec", "value": manifest["spec"]}]
    for key in ("labels", "annotations"):
        merged = (present.metadata.get(key) or {}) | manifest["metadata"].get(key, {})
        patch.append({"op": "add", "path": f"/metadata/{key}", "value": merged})
    return Apply(patch)


def has_placeholder(crd: Crd) -> bool:
    with contextlib.suppress(ValueError):
        return b"BEGIN CERTIFICATE" not in base64.b64decode(dig(crd.webhook, "caBundle") or "")
    return True


def without_bundle(manifest: Json) -> Json:
    spec = manifest["spec"]
    if not (client := dig(spec, "conversion", "webhook", "clientConfig")):
        return manifest
    client = {key: value for key, value in client.items() if key != "caBundle"}
    conversion = spec["conversion"] | {"webhook": spec["conversion"]["webhook"] | {"clientConfig": client}}
    return manifest | {"spec": spec | {"conversion": conversion}}
