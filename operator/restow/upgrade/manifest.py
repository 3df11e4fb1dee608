"""Decides what restow sends to apply a CRD, and as whom, so that the user's next apply has no conflict."""

import functools

from restow.check.installer_apply import (
    BY_KUBECTL,
    Apply,
    applier,
    as_merged,
    has_placeholder,
    manifest_of,
    without_bundle,
)
from restow.model.crd import Crd
from restow.model.guard import JUDGED
from restow.model.ownership import MANAGER, entries_of, fields_of, owns, union
from restow.model.schema.claims import LAST_APPLIED
from restow.model.values import Json, dig, same

_KUBECTL = "kubectl"  # the manager of kubectl apply --server-side
# They stand for the same user, and an apply could neither remove nor freely change what they own.
_OTHER_WAYS = (*BY_KUBECTL, MANAGER)
_BUNDLE = ("spec", "conversion", "webhook", "clientConfig", "caBundle")


def manager_of(present: Crd | None) -> str:
    return (present and applier(present)) or _KUBECTL


def body_of(release: Crd, present: Crd | None) -> Json:
    body = manifest_of(release, present)
    if has_placeholder(release):  # the real caBundle comes from elsewhere, and must stay
        body = without_bundle(body)
        if release.webhook and present and (bundle := _own_bundle(present)):
            body["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"] = bundle
    return body


def _own_bundle(present: Crd) -> str | None:
    """An apply removes a caBundle that it owns and leaves out. An injector's stays by itself."""
    owners = {entry.get("manager") for entry in entries_of(present.raw) if owns(entry, *_BUNDLE)}
    bundle: str | None = dig(present.webhook, "caBundle")
    return bundle if owners <= {manager_of(present), *_OTHER_WAYS} else None


def adopted(present: Crd, release: Crd, *, with_kubectl: bool = True) -> list[Json] | None:
    """Returns managedFields whose first entry, the applier's, has all that its apply must be able to remove.

    That is what kubectl's other ways of installing own, and what anybody owns of a webhook that is to go: the
    API server refuses strategy None beside an injector's caBundle. It is None if the applier has it all.
    """
    manager, merged = manager_of(present), as_merged(present, release)
    own, taken, left = [], [], []
    for entry in entries_of(present.raw):
        conversion = dig(entry, "fieldsV1", "f:spec", "f:conversion")
        if (entry.get("manager"), entry["operation"], entry.get("subresource")) == (manager, "Apply", None):
            own.append(entry)
        elif with_kubectl and entry.get("manager") in _OTHER_WAYS and not entry.get("subresource"):
            # Taking this flag away would prune every object, so an apply that does not name it must not.
            stays = merged.spec.get("preserveUnknownFields")
            taken += _without(entry, "f:preserveUnknownFields") if stays else [entry]
        elif conversion is not None and present.webhook and not merged.webhook:
            taken.append(entry | {"fieldsV1": {"f:spec": {"f:conversion": conversion}}})
            left += _without(entry, "f:conversion")
        else:
            left.append(entry)
    if not taken:
        return None
    fields = functools.reduce(union, (fields_of(entry) for entry in own + taken))
    latest = max(own + taken, key=lambda entry: entry.get("time", ""))  # settling dates a flip by it
    return [latest | {"manager": manager, "operation": "Apply", "fieldsV1": fields}, *left]


def _without(entry: Json, field: str) -> list[Json]:
    """Returns the entry without a field of the spec, or no entry if that was all it had."""
    fields = dict(fields_of(entry))
    if spec := {key: item for key, item in fields.pop("f:spec", {}).items() if key != field}:
        fields["f:spec"] = spec
    return [entry | {"fieldsV1": fields}] if fields else []


def own_apply(present: Crd, release: Crd) -> Apply:
    """Returns a request for a dry run, which leaves what restow's apply will leave."""
    body, entries = body_of(release, present), adopted(present, release)
    if entries is None:
        return Apply(body, manager_of(present), force=True)
    own, *others = (fields_of(entry) for entry in entries)  # no dry run follows a change of owners
    return Apply(_as_merge_patch(body, own, others))


def _as_merge_patch(body: Json, own: Json, others: list[Json]) -> Json:
    """An apply removes each field that it alone owns and leaves out."""
    patch = dict(body)
    for step, below in own.items():
        key, theirs = step.removeprefix("f:"), [fields[step] for fields in others if step in fields]
        if key != step and key not in body and not theirs:
            patch[key] = None
        elif key != step and below and isinstance(body.get(key, {}), dict):
            patch[key] = _as_merge_patch(body.get(key, {}), below, theirs)
    return patch


def is_same(first: Crd | None, second: Crd | None, *, but_for_the_bundle: bool = False) -> bool:
    """Says whether two readings of a CRD agree in all that an apply can overwrite."""

    def definition(crd: Crd | None) -> list[object]:
        if crd is None:
            return []
        spec = without_bundle(crd.raw)["spec"] if but_for_the_bundle else crd.spec
        # kubectl's own record of the last apply is rewritten by any apply, and so shows no change.
        return [crd.uid, spec, crd.labels, crd.annotations | {LAST_APPLIED: "", JUDGED: ""}]

    return same(definition(first), definition(second))


def has_marks(present: Crd, release: Crd) -> bool:
    """Says whether the cluster has the release's labels, annotations and caBundle. It may have more."""
    wanted = manifest_of(release)["metadata"]
    labels = wanted.get("labels", {}).items() - present.labels.items()
    return (
        all(name == "app.kubernetes.io/managed-by" and name in present.labels for name, _ in labels)  # Helm's
        and wanted.get("annotations", {}).items() <= present.annotations.items()
        and (has_placeholder(release) or dig(release.webhook, "caBundle") == dig(present.webhook, "caBundle"))
    )
