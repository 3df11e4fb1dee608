"""A permit says what a Migration's approval and maintenance window let restow do at one moment."""

import enum
import math
from dataclasses import dataclass

from restow.model.facts import Command, Fact, Notice, kubectl
from restow.model.migration.maintenance import Window, parse_maintenance
from restow.model.reasons import Reason
from restow.model.values import Json


class UpTo(enum.StrEnum):
    CHECK = "Check"
    MIGRATE = "Migrate"
    RETIRE = "Retire"


def approval(name: str) -> Command:
    return kubectl("patch", "migrations.restow.dev", name, "--type=merge", "-p", '{"spec":{"upTo":"Retire"}}')


@dataclass(frozen=True)
class Permit:
    now: float
    up_to: UpTo = UpTo.RETIRE
    window: Window | None = None  # the one that is open, or else the next
    migration: str = ""  # whose approval counts; with none, the operator's flags do

    @property
    def next_window(self) -> float | None:
        return self.window.opens if self.window and self.window.opens > self.now else None

    @property
    def seconds_left(self) -> float | None:
        """Gives the seconds after which writing has to stop, while a window is open."""
        return self.window.closes - self.now if self.window and not self.hold(UpTo.MIGRATE) else None

    @property
    def length(self) -> float:
        return self.window.closes - self.window.opens if self.window else math.inf

    @property
    def from_the_start(self) -> bool:
        """Tells whether work that begins now has all that a window can offer, or nearly."""
        return self.window is not None and self.now - self.window.opens <= max(2, self.length / 10)

    def too_short(self, step: Fact) -> Notice:
        return Notice(Reason.INVALID_MAINTENANCE_WINDOW, Fact("migration.window-too-short", step=step))

    def hold(self, step: UpTo) -> Notice | None:
        """Tells why that step may not be taken now."""
        if list(UpTo).index(self.up_to) < list(UpTo).index(step):
            if not self.migration:
                return Notice(Reason.AWAITING_APPROVAL, Fact("migration.approve-by-flag"))
            approve = approval(self.migration)
            return Notice(Reason.AWAITING_APPROVAL, Fact("migration.approve"), remedies=(approve,))
        if self.next_window:
            opens = Fact("migration.next-window", opens=self.next_window)
            return Notice(Reason.OUTSIDE_MAINTENANCE_WINDOW, opens)
        return None


def permit_for(spec: Json, now: float, migration: str = "") -> Permit:
    """Gives the permit for a Migration's spec. Raises BadInput for a maintenance window that is no use."""
    window = parse_maintenance(spec["maintenance"]).window(now) if "maintenance" in spec else None
    return Permit(now, UpTo(spec.get("upTo", UpTo.RETIRE)), window, migration)
