"""Decides which of an object's managedFields entries move to the storage version."""

from dataclasses import dataclass

from restow.engine.proof.plan import ProofPlan
from restow.engine.views import Views
from restow.kube import errors
from restow.model.findings import Cause, Finding
from restow.model.ownership import (
    fields_of,
    given_back,
    manager_of,
    moves_with_conversion,
    owns_fields,
    relabel,
    version_of,
)
from restow.model.reasons import Reason
from restow.model.schema.claims import claims_beyond, claims_within
from restow.model.schema.merging import may_be_redivided, redivided, translated
from restow.model.schema.tree import fits, with_defaults
from restow.model.values import Json


@dataclass(frozen=True)
class Labels:
    entries: list[Json]  # as they should be after the write
    changed: bool
    findings: list[Finding]  # the entries that stay, and those whose meaning changes
    moved: list[Json]  # those that get the target's label, still with their old one


def is_old(plan: ProofPlan, entry: Json) -> bool:
    """Tells whether an entry names a version that is on its way out."""
    version = version_of(entry)
    migrates = version in plan.sources and version not in plan.staying
    return migrates or version in plan.leaving or version not in plan.crd.served


def needs_labels(plan: ProofPlan, entries: list[Json]) -> bool:
    return any(is_old(plan, entry) for entry in entries) or owns_fields(entries)


async def plan_labels(plan: ProofPlan, views: Views, stored: Json, *, force: bool = False) -> Labels:
    """Returns the entries for a write. With `force`, none stays in another version than the target."""
    found = views.entries
    # If the reply to an earlier write was lost, what that write took or erased is still to be put back.
    entries = given_back(found, views.sent) if found else list(views.sent)
    moving, findings = [], []
    for index, entry in enumerate(entries):
        version = version_of(entry)
        if version != plan.target and (force or is_old(plan, entry) or not _trackable(plan, version, stored)):
            moved, finding = await _moved(plan, views, stored, entry, force or version in plan.leaving)
            if finding:
                findings.append(finding)
            if moved:
                entries[index] = moved
                moving.append(index)
    relabelled = relabel(entries, moving, plan.crd.api_version(plan.target))
    relabelled = [_without_void_claims(plan, entry) for entry in relabelled]
    return Labels(relabelled, relabelled != found, findings, [entries[index] for index in moving])


def _without_void_claims(plan: ProofPlan, entry: Json) -> Json:
    """Drops each claim that outlives its value, as it would later pass for a value that etcd still holds."""
    version, fields = version_of(entry), fields_of(entry)
    pruned_by = [version] if version in plan.crd.versions else []
    if version in plan.sources and not plan.crd.webhook:
        pruned_by.append(plan.target)
    for schema in map(plan.crd.schema, pruned_by):
        if any(claims_beyond(fields, schema)):
            fields = claims_within(fields, schema)
            entry = entry | {"fieldsV1": fields}
    return entry


async def _moved(
    plan: ProofPlan, views: Views, stored: Json, entry: Json, force: bool
) -> tuple[Json | None, Finding | None]:
    """Returns the entry with its fields as the target divides them, or None if it had better stay."""
    crd, version, fields = plan.crd, version_of(entry), fields_of(entry)
    if version not in crd.versions:
        return entry, None
    old, new = crd.schema(version), crd.schema(plan.target)
    # The webhook may be dead, or the version show nothing, so only the schema is asked.
    if crd.webhook and (version in plan.leaving or version not in crd.served):
        if any(claims_beyond(fields, new)):
            return entry, Finding(Reason.OWNERSHIP_LOST)  # it moves, or removal would break apply altogether
    elif crd.webhook and await _renamed(plan, views, version, fields):
        if force:
            return entry, Finding(Reason.OWNERSHIP_LOST)
        return None, Finding(Reason.OWNERSHIP_NOT_MOVED, detail=manager_of(entry), cause=Cause.RENAMED)
    path = next(redivided(fields, stored, old, new), None) if may_be_redivided(old, new) else None
    if path is None:
        return entry, None
    if not force and version in crd.served and await _may_stay(plan, views, version):
        return None, Finding(Reason.OWNERSHIP_NOT_MOVED, path, manager_of(entry), Cause.MERGED_DIFFERENTLY)
    entry = entry | {"fieldsV1": translated(fields, stored, old, new)}
    return entry, Finding(Reason.OWNERSHIP_RESHAPED, path)


def _trackable(plan: ProofPlan, version: str, stored: Json) -> bool:
    """Under None, the server erases all entries when the version of one cannot hold the object."""
    return bool(plan.crd.webhook) or fits(stored, plan.crd.schema(version))


async def _may_stay(plan: ProofPlan, views: Views, version: str) -> bool:
    if plan.crd.webhook:
        return await _shown(views, version) is not None
    # Only the target shows the fields that the old version lacks.
    stored = with_defaults(await views.through(plan.target), plan.crd.schema(plan.target))
    return _trackable(plan, version, stored)


async def _shown(views: Views, version: str) -> Json | None:
    try:
        return await views.through(version)
    except errors.ConversionFailed:
        return None  # an entry left in a version that cannot be shown is erased by the next write


async def _renamed(plan: ProofPlan, views: Views, version: str, fields: Json) -> bool:
    before = await _shown(views, version)
    return before is not None and moves_with_conversion(fields, before, await views.through(plan.target))
