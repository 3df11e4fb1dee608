"""Reads and writes durations as Go does, plus days, and timestamps as Kubernetes does."""

import re
from datetime import UTC, datetime

from restow.model.facts import BadInput, Fact

_UNITS = {"d": 86400.0, "h": 3600.0, "ms": 1e-3, "m": 60.0, "s": 1.0, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
# The digit limits keep any deadline inside the calendar. The Migration CRD has the same pattern.
_PART = rf"([0-9]{{1,5}}(?:\.[0-9]{{1,9}})?|[0-9]{{6,9}}(?=[mnuµs]))({'|'.join(_UNITS)})"


def parse_duration(text: str) -> float:
    """Returns seconds."""
    if text != "0" and not re.fullmatch(f"(?:{_PART}){{1,8}}", text):
        raise BadInput(Fact("common.no-duration", text=text))
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))


def format_duration(seconds: float) -> str:
    if 0.001 <= seconds < 0.9995:
        return f"{round(seconds * 1000)}ms"
    left = round(seconds)
    parts = []
    for unit in "dhms":
        count, left = divmod(left, int(_UNITS[unit]))
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts) or "0s"


def parse_time(text: str) -> float:
    """Returns seconds since the epoch."""
    return datetime.fromisoformat(text).timestamp()


def format_time(moment: float, timespec: str = "seconds") -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec=timespec).replace("+00:00", "Z")
