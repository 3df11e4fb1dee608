"""Holds what is known about one CRD, and works out all that needs no request for its objects."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from restow.model.crd import Crd
from restow.model.facts import Fact, Notice, kubectl, quoted, restow
from restow.model.migration.precedence import arbitrate
from restow.model.migration.resource import Migration
from restow.model.migration.status import Phase
from restow.model.prunes import foreign_prune
from restow.model.reasons import Reason
from restow.retire.old_versions import restored_versions
from restow.status.stages import Stage, Turn, stage_of, step_under

BROKEN, UNPROVEN = "broken", "unproven"
# The status in which each condition is bad news, and whether it then stops a migration.
_CONDITIONS = {
    ("Established", "False"): (Reason.NOT_ESTABLISHED, True),
    ("NamesAccepted", "False"): (Reason.NAME_CLASH, True),
    ("Terminating", "True"): (Reason.TERMINATING, True),
    ("NonStructuralSchema", "True"): (Reason.NON_STRUCTURAL_SCHEMA, False),
    ("KubernetesAPIApprovalPolicyConformant", "False"): (Reason.API_NOT_APPROVED, False),
    ("StorageMigrating", "True"): (Reason.OTHER_MIGRATOR_RUNNING, False),
}
# These say that restow could not look, and nothing against the CRD.
_NOT_SEEN = (Reason.MISSING_PERMISSION, Reason.TIMEOUT, Reason.INTERRUPTED, Reason.NO_CLUSTER)
_NOT_THE_USERS = {Reason.NON_STRUCTURAL_SCHEMA, Reason.API_NOT_APPROVED, Reason.RULES_NOT_CHECKED}
_LONGEST_DETAIL = 400


@dataclass(kw_only=True)
class Unreadable:
    """Counts the objects that some stored version cannot show, by the version that can."""

    counts: Counter[str | None] = field(default_factory=Counter)
    named: list[tuple[str, str, str | None]] = field(default_factory=list)  # namespace, name and version
    complete: bool = False


@dataclass(kw_only=True)
class WebhookHealth:
    address: str
    state: str = "unknown"  # or up, slow, failing, down
    seconds: float | None = None
    expires: float | None = None  # the first of its certificate and the CRD's caBundle


@dataclass(kw_only=True)
class CrdStatus:
    crd: Crd
    stage: Stage
    migration: Migration | None = None
    operated: bool = False  # an operator runs that Migration
    objects: int | None = None
    webhook: WebhookHealth | None = None
    unreadable: Unreadable | None = None
    problems: list[Notice] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)

    def add(self, notice: Notice, *, grave: bool) -> None:
        (self.problems if grave else self.warnings).append(notice)

    @property
    def verdict(self) -> str:
        reasons = {warning.reason for warning in self.warnings}
        if self.problems:
            return UNPROVEN if all(problem.reason in _NOT_SEEN for problem in self.problems) else BROKEN
        if Reason.OTHER_MIGRATOR_RUNNING in reasons:
            return Turn.OPERATOR.value
        return (Turn.USER if reasons - _NOT_THE_USERS else self.stage.turn).value


def readable_versions(crd: Crd) -> list[str]:
    """Returns the stored versions. A request through another would count as its use, and hold it up."""
    return [version for version in (crd.storage, *crd.stale) if version in crd.served]


def status_of(crd: Crd, migrations: Sequence[Migration], *, operated: bool = True) -> CrdStatus:
    """Returns what the CRD and its Migrations say. They are `operated` if an operator runs."""
    status = CrdStatus(crd=crd, stage=stage_of(crd))
    for condition in crd.conditions:
        if meaning := _CONDITIONS.get((condition["type"], condition["status"])):
            reason, grave = meaning
            detail = " ".join(condition.get("message", "").split())[:_LONGEST_DETAIL]
            status.add(Notice(reason, Fact("status.condition", reason=reason, detail=detail)), grave=grave)
    if crd.deleting:  # no migration or retirement works on it any more
        return status
    if crd.storage not in crd.served and crd.stale:
        fact = Fact("status.storage-not-served", version=crd.storage)
        undo = restow("retire", crd.name, crd.storage, "--undo")
        status.problems.append(Notice(Reason.STORAGE_VERSION_NOT_SERVED, fact, remedies=(undo,)))
    if versions := restored_versions(crd):
        fact = Fact("status.repair-unfinished", versions=versions)
        status.problems.append(Notice(Reason.STRANDED_OBJECTS, fact, remedies=(restow("repair", crd.name),)))
    if own := [item for item in migrations if item.crd == crd.name and item.live]:
        _add_migrations(status, own, operated=operated)
    elif crd.older and not crd.stale and (doubt := foreign_prune(crd, crd.older[0])):
        status.warnings.append(doubt)
    return status


def _add_migrations(status: CrdStatus, own: list[Migration], *, operated: bool) -> None:
    status.migration, status.operated = arbitrate(status.crd, own).active or own[0], operated
    if operated:
        turn, why, remedy = step_under(status.migration)
        status.stage = replace(status.stage, turn=turn, why=why, remedy=remedy)
    else:
        names = [item.name for item in own]
        fact, delete = (
            Fact("status.no-operator", names=names),
            kubectl("delete", "migrations.restow.dev", *names),
        )
        status.warnings.append(Notice(Reason.OPERATOR_NOT_RUNNING, fact, remedies=(delete,)))
    for item in own:
        # With no operator to look again, a block says nothing once the objects have moved.
        if item.status.phase is Phase.BLOCKED and (operated or status.crd.stale):
            block = item.damage or Notice(item.status.reason, quoted(item.status.message))
            fact = Fact("status.migration-blocked", name=item.name, why=block.fact)
            status.problems.append(Notice(block.reason, fact, remedies=block.remedies))
