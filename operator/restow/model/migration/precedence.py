"""This decides which of a CRD's Migrations works on it, and what becomes of the others."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from restow.model.crd import Crd
from restow.model.durations import parse_time
from restow.model.facts import Fact, Notice, Problem, kubectl, quoted
from restow.model.migration.resource import Migration
from restow.model.migration.status import Fate, Phase, may_have_edited
from restow.model.reasons import Reason
from restow.model.values import Json

# A restore from a backup keeps a Migration's annotations, loses its status, and gives it a new UID.
FOR_UID = "restow.dev/for-uid"
_TOGETHER_SECONDS = 5


@dataclass(kw_only=True)
class Ruling:
    active: Migration | None = None
    superseded: list[tuple[Migration, Notice]] = field(default_factory=list)
    refused: list[tuple[Migration, Notice]] = field(default_factory=list)

    @property
    def predecessors(self) -> list[Migration]:
        return [migration for migration, _ in self.superseded]


def arbitrate(crd: Crd | None, migrations: Sequence[Migration]) -> Ruling:
    """Gives each live Migration one fate: it works, it has ended for good, or it is refused for now."""
    ruling, contenders = Ruling(), []
    if crd and crd.deleting:
        crd = None
    for migration in (item for item in migrations if item.live):
        if migration.damage:
            ruling.refused.append((migration, migration.damage))
        elif cause := _overtaken(migration, crd):
            ruling.superseded.append((migration, cause))
        elif cause := _refusal(migration, crd, migrations):
            ruling.refused.append((migration, cause))
        else:
            contenders.append(migration)
    if contenders:
        ruling.active = max(contenders, key=_rank)
        cause = Notice(Reason.REPLACED, Fact("migration.replaced", by=ruling.active.name))
        ruling.superseded += [(item, cause) for item in contenders if item is not ruling.active]
    elif crd:
        ruling.active = next((item for item in migrations if _installer_has_acted(item, crd)), None)
    return ruling


def target_of(migration: Migration, crd: Crd) -> str:
    """Returns spec.storageVersion, or else the storage version from when the Migration began or reopened."""
    begun = migration.status.target if migration.status.phase is not Phase.COMPLETED else None
    return migration.storage_version or begun or crd.storage


def fault_of(migration: Migration, crd: Crd) -> Notice | None:
    """Tells why the versions that a Migration names do not fit the CRD."""
    target = target_of(migration, crd)
    known = {item.version for item in migration.status.retirements}  # the vendor may have removed those since
    try:
        crd.require_served_storage(target)
        for version in migration.retire:
            if version not in known and not migration.automatic:
                crd.require_version(version)
    except Problem as problem:
        return Notice(problem.reason, problem.fact, remedies=problem.remedies)
    if target in migration.retire:
        return Notice(Reason.RETIRES_STORAGE_VERSION, Fact("migration.retires-storage", version=target))
    return None


def uid_mark(migration: Migration) -> Json | None:
    """Gives the patch by which a restored copy of this Migration will be told from a new request."""
    uid = migration.metadata["uid"]
    if migration.automatic or not migration.storage_version or migration.annotations.get(FOR_UID) == uid:
        return None
    return migration.patch({FOR_UID: uid}, {})


def _overtaken(migration: Migration, crd: Crd | None) -> Notice | None:
    """Tells what has happened to the CRD that ends this Migration."""
    if crd is None:
        deleted = Notice(Reason.CRD_DELETED, Fact("migration.crd-deleted", crd=migration.crd))
        return deleted if migration.automatic else None
    status, target = migration.status, target_of(migration, crd)
    if status.crd_uid not in ("", crd.uid):
        return Notice(Reason.CRD_RECREATED, Fact("migration.crd-recreated", crd=crd.name))
    if status.target == target:
        moved = status.flag_moved or may_have_edited(status.moving_generation, crd.revision.generation)
    else:  # not begun, or edited to name another version
        moved = migration.automatic and not status.target
    if moved and crd.storage != target:
        return Notice(Reason.STORAGE_VERSION_MOVED, Fact("migration.flag-moved", old=target, new=crd.storage))
    return None


def _refusal(migration: Migration, crd: Crd | None, everyone: Sequence[Migration]) -> Notice | None:
    """Tells why a Migration may not contend. A typo must not displace one that works."""
    if crd is None:
        return Notice(Reason.CRD_NOT_FOUND, Fact("migration.no-crd", crd=migration.crd))
    if migration.status.crd_uid:
        return None
    fault = None if migration.automatic else fault_of(migration, crd)
    return fault or _unconfirmed(migration, crd, everyone)


def _unconfirmed(migration: Migration, crd: Crd, everyone: Sequence[Migration]) -> Notice | None:
    """Tells why it would be a guess that someone wants the storage flag moved now."""
    status, target, uid = migration.status, target_of(migration, crd), migration.metadata["uid"]
    mark = migration.annotations.get(FOR_UID)
    if target == crd.storage or mark == uid:
        return None
    if status.reason == Reason.UNCONFIRMED_MOVE and not migration.edited:
        return Notice(Reason.UNCONFIRMED_MOVE, quoted(status.message))  # its rival may have begun since
    if mark:
        why = Fact("migration.a-copy")
    elif rival := next((other for other in everyone if _came_with(other, migration, crd)), None):
        why = Fact("migration.came-together", rival=rival.name, version=rival.storage_version)
    else:
        return None
    confirm = kubectl("annotate", "migrations.restow.dev", migration.name, "--overwrite", f"{FOR_UID}={uid}")
    doubt = Fact("migration.unconfirmed", old=crd.storage, new=target, why=why)
    return Notice(Reason.UNCONFIRMED_MOVE, doubt, remedies=(confirm,))


def _came_with(other: Migration, migration: Migration, crd: Crd) -> bool:
    """Tells whether `other` asks for another version, and nothing shows which of the two came first."""
    if other.automatic or other.storage_version in (None, migration.storage_version) or fault_of(other, crd):
        return False
    # A restore does not wait for a pass over the objects. A person, or a pipeline, does.
    if other.status.sources and (other.status.pruned_at or other.status.blocked_by_reason):
        return False
    first, second = (parse_time(item.metadata["creationTimestamp"]) for item in (other, migration))
    return not other.status.reason or abs(first - second) <= _TOGETHER_SECONDS


def _rank(migration: Migration) -> tuple[bool, str, bool, str]:
    """Ranks a user's above an automatic one, and a newer above an older. Times are whole seconds."""
    created = migration.metadata["creationTimestamp"]
    return not migration.automatic, created, not migration.status.crd_uid, migration.name


def _installer_has_acted(migration: Migration, crd: Crd) -> bool:
    """Tells whether the installer has unserved a version that was left to it, which needs relabelling."""
    status = migration.status
    return (
        (status.phase, status.crd_uid, status.target) == (Phase.COMPLETED, crd.uid, crd.storage)
        and not crd.stale
        and any(
            item.fate is Fate.LEFT_TO_INSTALLER and item.version not in crd.served
            for item in status.retirements
        )
    )
