"""Says whether a release's change to a CRD's list of versions is accepted, and whether it can be undone."""

from collections.abc import Iterator

from restow.check.crd_change import CrdChange
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice
from restow.model.going_back import moving_to
from restow.model.installers import managed_by
from restow.model.reasons import Reason
from restow.model.schema.structural import structural_faults
from restow.model.values import dig


def refusals(upgrade: CrdChange) -> Iterator[Notice]:
    """Says why the API server will not take the release, as far as that needs no dry run."""
    present, release = upgrade.present, upgrade.release
    dropped = tuple(version for version in upgrade.stored if version in upgrade.removed)
    if dropped and upgrade.bridge:
        cause = Fact("check.stored-version-removed", dropped=dropped)
        yield _migrate_first(Reason.STORED_VERSION_REMOVED, cause, present, upgrade.bridge)
    elif dropped:
        fact = Fact("check.no-shared-version", dropped=dropped, old=present.storage, new=release.storage)
        yield Notice(Reason.NO_SHARED_VERSION, fact)
    fixed = {
        "spec.scope": present.namespaced == release.namespaced,
        "spec.names.kind": present.kind == release.kind,
        "spec.names.plural": present.plural == release.plural,
        "spec.group": present.group == release.group,
    }
    if paths := tuple(path for path, kept in fixed.items() if not kept):
        yield Notice(Reason.IMMUTABLE_FIELD, Fact("check.immutable", paths=paths), paths)
    # A cluster lets a CRD that is not structural stay so.
    if not (upgrade.live and any(non_structural(present))):
        yield from non_structural(release)


def non_structural(crd: Crd) -> Iterator[Notice]:
    for name, version in crd.versions.items():
        if faults := tuple(structural_faults(dig(version, "schema", "openAPIV3Schema"))):
            fact = Fact("check.not-structural", version=name, faults=faults)
            yield Notice(Reason.NON_STRUCTURAL_SCHEMA, fact)


def still_converted(upgrade: CrdChange) -> Notice:
    """Returns the problem of a release that drops the webhook while objects may need it."""
    target = upgrade.converted_to
    cause = Fact("check.still-converted", versions=tuple(v for v in upgrade.stored if v != target))
    return _migrate_first(Reason.STILL_STORED, cause, upgrade.present, target)


def _migrate_first(reason: Reason, cause: Fact, present: Crd, target: str) -> Notice:
    installer = managed_by(present) if target != present.storage else None
    fact = Fact("check.migrate-first", cause=cause, target=target, installer=installer)
    return Notice(reason, fact, remedies=moving_to(present, target))


def cautions(upgrade: CrdChange) -> Iterator[Notice]:
    """Says what is accepted and loses nothing by itself, and is still worth knowing."""
    storage = upgrade.release.storage
    if not upgrade.reversible:
        way_back = CrdChange(upgrade.release, upgrade.present).bridge
        yield Notice(Reason.NO_ROLLBACK, Fact("check.no-rollback", version=storage, way_back=way_back))
    if storage not in upgrade.release.served:
        yield Notice(Reason.STORAGE_VERSION_NOT_SERVED, Fact("check.storage-unserved", version=storage))
    others = tuple(version for version in upgrade.release.served if version != storage)
    if upgrade.drops_webhook and others:
        fact = Fact("check.conversion-removed", served=others, storage=storage)
        yield Notice(Reason.CONVERSION_REMOVED, fact)
