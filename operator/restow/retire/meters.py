"""Reads what every API server counts for the versions of every CRD."""

import contextlib
import math
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from prometheus_client.parser import text_string_to_metric_families

from restow.kube.apiservers import TRIES_PER_SERVER, Attendance, Roll, renewals
from restow.kube.client import Api
from restow.kube.retries import retrying
from restow.model.crd import Crd
from restow.model.durations import parse_time
from restow.model.facts import Fact, Problem
from restow.model.reasons import Reason
from restow.model.resources import LEASES
from restow.model.values import dig
from restow.retire.quiet_period import Sample

# A read ignores this parameter, but is counted under dry_run="invalid". That sets restow's probes apart.
UNCOUNTED = {"dryRun": "restow"}

_REQUESTS, _OPEN = "apiserver_request_total", "apiserver_longrunning_requests"
_DURATIONS = "apiserver_request_duration_seconds_bucket"
_STREAMED = "apiserver_watch_list_duration_seconds_count"
_EVENTS = {
    "apiserver_watch_events_total": "events",
    "apiserver_watch_events_sizes_count": "sized",
    "apiserver_watch_events_sizes_sum": "event_bytes",
}
_STARTED = "process_start_time_seconds"
_WANTED = tuple(name.encode() + b"{" for name in (_REQUESTS, _OPEN, _DURATIONS, _STREAMED, *_EVENTS))
_LAST_TIME = 1e11
_BRIEF = b'le="30"'  # an informer keeps each watch for five minutes or more
_GROUP = re.compile(rb'[{,]group="([^"]*)"')
_WITNESS = "podtemplates"  # only what watches every kind watches these

_Series = tuple[str, dict[str, str], float]


class Page:
    """One API server's metrics. They run to megabytes, so a group's lines are parsed on demand."""

    def __init__(self) -> None:
        self._lines: defaultdict[bytes, list[bytes]] = defaultdict(list)

    def add(self, line: bytes) -> None:
        if line.startswith(_STARTED.encode() + b" "):
            self._lines[_STARTED.encode()].append(line)
        elif line.startswith(_WANTED) and (group := _GROUP.search(line)):
            is_bucket = line.startswith(_DURATIONS.encode())
            if (_BRIEF in line or not is_bucket) and (group[1] or _WITNESS.encode() in line):
                self._lines[group[1]].append(line)
            if line.startswith(_OPEN.encode()) and b'resource="customresourcedefinitions"' in line:
                self._lines[_OPEN.encode()].append(line)

    def _series(self, key: str) -> list[_Series]:
        with contextlib.suppress(ValueError, LookupError, OverflowError):
            families = text_string_to_metric_families(b"".join(self._lines.get(key.encode(), ())).decode())
            found = [(item.name, item.labels, item.value) for each in families for item in each.samples]
            if all(math.isfinite(value) for _, _, value in found):
                return found
        raise Problem(Reason.API_ERROR, Fact("traffic.metrics-damaged"))

    @property
    def started(self) -> float:
        """The start of the process, which is all that tells it from the other API servers."""
        times = [value for _, _, value in self._series(_STARTED) if 0 < value < _LAST_TIME]
        self._require(_STARTED, times)
        return times[0]

    def require_counting(self) -> None:
        """Refuses metrics that are switched off or renamed, whose silence would pass for quiet.

        Every API server watches CRDs, and calls its own Lease.
        """
        self._require(
            _OPEN, [labels for _, labels, _ in self._series(_OPEN) if labels.get("version") == "v1"]
        )
        named = {"version": LEASES.version, "resource": LEASES.plural}.items()
        leases = self._series(LEASES.group)
        self._require(
            _REQUESTS, [name for name, labels, _ in leases if name == _REQUESTS and named <= labels.items()]
        )

    def _require(self, name: str, found: Sequence[object]) -> None:
        if not found:
            raise Problem(Reason.API_ERROR, Fact("traffic.metric-missing", name=name))

    @property
    def watchers_of_everything(self) -> int:
        return _totals(self._series(""))["wide_watches"]

    def sample(self, crd: Crd, version: str) -> Sample:
        totals = _totals(
            (name, labels, value)
            for name, labels, value in self._series(crd.group)
            if labels.get("version") == version
            and (labels.get("resource") == crd.plural or labels.get("kind") == crd.kind)
        )
        lasting = totals.pop("timed", 0) and totals["ended"] - totals["brief"]
        return Sample(started=self.started, **{**totals, "brief": totals["ended"] - lasting})


def _totals(series: Iterable[_Series]) -> Counter[str]:
    totals: Counter[str] = Counter()
    for name, labels, value in series:
        totals.update(dict.fromkeys(_counted_as(name, labels), int(value)))
        if name == _DURATIONS:  # without this series, no watch is known to have lasted
            totals["timed"] = 1
    return totals


def _counted_as(name: str, labels: Mapping[str, str]) -> Iterator[str]:
    """Names the fields of a Sample that a series adds to."""
    verb, wide = labels.get("verb", ""), labels.get("scope") == "cluster"
    if labels.get("dry_run") == "invalid" and verb in ("LIST", "WATCH"):
        return
    yield from filter(
        None, [{_REQUESTS: "requests", _STREAMED: "requests", _OPEN: "watches", **_EVENTS}.get(name)]
    )
    of_wide = {
        (_REQUESTS, "WATCH"): "ended",
        (_DURATIONS, "WATCH"): "brief",
        (_REQUESTS, "LIST"): "lists",
        (_STREAMED, ""): "lists",
        (_OPEN, "WATCH"): "wide_watches",
    }
    if wide and (name, verb) in of_wide:
        yield of_wide[name, verb]


@dataclass(frozen=True, kw_only=True)
class Meters:
    pages: Sequence[Page]
    attendance: Attendance
    term: str  # when the leading controller manager took its Lease. Empty where none is elected.
    revision: str  # etcd's, from before the pages were read
    time: float

    @property
    def leading_since(self) -> float | None:
        return parse_time(self.term) if self.term else None


async def read_meters(api: Api, roll: Roll) -> Meters:
    leased = await renewals(api)
    attendance = roll.call(leased, time.monotonic())
    leases = await api.get(
        LEASES.path("kube-system"), {"fieldSelector": "metadata.name=kube-controller-manager"}
    )
    pages: dict[float, Page] = {}
    for _ in range(attendance.servers * TRIES_PER_SERVER):
        page = await retrying(lambda: _read_page(api), patience=10)
        page.require_counting()
        pages[page.started] = page
        if leased and len(pages) >= attendance.servers:  # without Leases, only asking shows how many
            break
    return Meters(
        pages=list(pages.values()),
        attendance=attendance,
        term=next((dig(lease, "spec", "acquireTime") or "" for lease in leases["items"]), ""),
        revision=leases["metadata"]["resourceVersion"],
        time=api.now(),
    )


async def _read_page(api: Api) -> Page:
    page = Page()
    async with api.reconnected() as fresh, fresh.lines("/metrics") as lines:
        async for line in lines:
            page.add(line)
    return page
