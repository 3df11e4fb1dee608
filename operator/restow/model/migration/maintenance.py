"""A maintenance window opens on a cron schedule, and stays open for a length of elapsed time."""

import itertools
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from restow.model.durations import parse_duration
from restow.model.facts import BadInput, Fact
from restow.model.values import Json

# The server's clock is read up to a second late, and a write that has been sent takes a moment to land.
_MARGIN_SECONDS = 2
_SHORTEST_SECONDS, _LONGEST_SECONDS = 10, 366 * 86400
_MOST_JOINED = 100
_LONGEST_CLOCK_CHANGE = 2 * 3600


@dataclass(frozen=True)
class Window:
    opens: float
    closes: float


@dataclass(frozen=True)
class Maintenance:
    schedule: str
    duration: float
    zone: ZoneInfo

    def window(self, now: float) -> Window:
        """Gives the one that is open, or else the next. Windows that touch are one."""
        after = now - self.duration
        # Begun just after the clocks went forward, cronsim would miss a start in the hour that they skipped.
        schedule = CronSim(self.schedule, datetime.fromtimestamp(after - _LONGEST_CLOCK_CHANGE, self.zone))
        starts = (start.timestamp() for start in schedule if start.timestamp() > after)
        if (opens := next(starts, None)) is None:
            raise BadInput(Fact("migration.no-such-day", schedule=self.schedule))
        closes = opens + self.duration
        for start in itertools.islice(starts, _MOST_JOINED):
            if start > closes:
                break
            closes = start + self.duration
        closes -= _MARGIN_SECONDS
        return Window(opens, closes) if closes > now else self.window(now + _MARGIN_SECONDS)


def parse_maintenance(spec: Json) -> Maintenance:
    schedule, zone_name = spec["schedule"], spec.get("timeZone", "UTC")
    try:
        zone = ZoneInfo(zone_name)
    except (LookupError, ValueError, OSError):
        raise BadInput(Fact("migration.no-time-zone", zone=zone_name)) from None
    if len(schedule.split()) != 5:  # cronsim would take a sixth for the seconds
        raise BadInput(Fact("migration.no-schedule", schedule=schedule, cause=Fact("migration.five-fields")))
    try:
        CronSim(schedule, datetime.fromtimestamp(0, zone))
    except CronSimError as error:
        raise BadInput(Fact("migration.no-schedule", schedule=schedule, cause=str(error))) from None
    duration = parse_duration(spec["duration"])
    if not _SHORTEST_SECONDS <= duration <= _LONGEST_SECONDS:
        raise BadInput(Fact("migration.window-length", duration=spec["duration"]))
    return Maintenance(schedule, duration, zone)
