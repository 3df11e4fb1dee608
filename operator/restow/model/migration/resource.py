"""This reads a Migration. The API server has validated it and filled in its defaults."""

from collections.abc import Iterable

from restow.model.crd import Crd
from restow.model.durations import parse_duration
from restow.model.facts import Fact, Notice, kubectl
from restow.model.migration.status import Phase, Retirement, Status
from restow.model.migration.stored_form import UNREADABLE, read_status
from restow.model.paths import parse_path
from restow.model.reasons import Reason
from restow.model.values import Json, dig

AUTOMATIC = "restow.dev/automatic"
REQUESTED = "restow.dev/requested"  # by a StorageVersionMigration
_LONGEST_WINDOW = 36500 * 86400.0  # keeps a deadline inside the calendar


class Migration:
    def __init__(self, raw: Json) -> None:
        self.raw = raw
        self.metadata: Json = raw["metadata"]
        self.spec: Json = raw["spec"]
        self.name: str = self.metadata["name"]
        self.generation: int = self.metadata["generation"]
        self.automatic: bool = dig(self.metadata, "labels", AUTOMATIC) == "true"
        self.requested: bool = dig(self.metadata, "labels", REQUESTED) == "true"
        self.crd: str = self.spec["crd"]
        self.storage_version: str | None = self.spec.get("storageVersion")
        self.retire: list[str] = self.spec.get("retire") or []
        self.window = min(parse_duration(self.spec["rollbackWindow"]), _LONGEST_WINDOW)
        self.allow_loss = tuple(map(parse_path, self.spec.get("allowLoss") or ()))
        self.skip_checks = frozenset(self.spec.get("skipChecks") or ())
        self.max_rate: float | None = self.spec.get("maxRate")
        self.suspend: bool = self.spec.get("suspend", False)
        self.annotations: dict[str, str] = self.metadata.get("annotations") or {}
        self.damage: Notice | None = None  # why its status cannot be read
        stored = raw.get("status") or {}
        try:
            self.status = read_status(stored)
        except UNREADABLE as error:
            phase = next((phase for phase in Phase if phase == stored.get("phase")), Phase.BLOCKED)
            self.status = Status(phase=phase, observed_generation=stored.get("observedGeneration", -1))
            self.damage = Notice(
                Reason.UNREADABLE_STATUS,
                Fact("migration.unreadable-status", cause=str(error)[:200]),
                remedies=(kubectl("delete", "migrations.restow.dev", self.name),),
            )

    @property
    def edited(self) -> bool:
        return self.status.observed_generation != self.generation

    @property
    def live(self) -> bool:
        """An edit reopens a Completed Migration. Nothing reopens a Superseded one."""
        phase = self.status.phase
        return phase is not Phase.SUPERSEDED and (phase is not Phase.COMPLETED or self.edited)

    def patch(self, annotations: Json, spec: Json) -> Json:
        """Returns a merge patch that applies only if the Migration has not changed since it was read."""
        guard = {key: self.raw["metadata"][key] for key in ("uid", "resourceVersion")}
        return {"metadata": guard | {"annotations": annotations}, "spec": spec}


def open_retirements(migrations: Iterable[Migration], crd: Crd) -> list[Retirement]:
    """Returns what these Migrations have yet to retire of this very CRD, for a successor to take over."""
    statuses = [migration.status for migration in migrations if migration.status.crd_uid == crd.uid]
    return [item for status in statuses for item in status.retirements if item.open]
