"""This reads what every API server counts for the versions of every CRD."""

import contextlib
import math
import re
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from prometheus_client import samples
from prometheus_client.parser import text_string_to_metric_families

from restow.kube.apiservers import TRIES_PER_SERVER, Attendance, Roll, renewals
from restow.kube.client import Api
from restow.kube.retries import retrying
from restow.model.crd import Crd
from restow.model.durations import format_time, parse_time
from restow.model.facts import Fact, Problem
from restow.model.reasons import Reason
from restow.model.resources import CRDS, LEASES
from restow.model.values import dig

# A read ignores this parameter, but is counted under dry_run="invalid". That sets restow's probes apart.
UNCOUNTED = {"dryRun": "restow"}

_STARTED = "process_start_time_seconds"
_REQUESTS = "apiserver_request_total"
_OPEN = "apiserver_longrunning_requests"
_DURATIONS = "apiserver_request_duration_seconds_bucket"
_STREAMED = "apiserver_watch_list_duration_seconds_count"
_EVENTS = "apiserver_watch_events_total"
_SIZED, _EVENT_BYTES = "apiserver_watch_events_sizes_count", "apiserver_watch_events_sizes_sum"
_WANTED = (_REQUESTS, _OPEN, _DURATIONS, _STREAMED, _EVENTS, _SIZED, _EVENT_BYTES)

_LINE = re.compile(rf'({"|".join(_WANTED)}){{(?:.*?,)??group="([^"]*)"'.encode())
_BRIEF = b'le="30"'  # an informer keeps each watch for five minutes or more
_WITNESS = b"podtemplates"  # only what watches every kind watches these
_LAST_TIME = 1e11


@dataclass(frozen=True, kw_only=True)
class Sample:
    """This is what one API server process has counted for one version."""

    started: float
    requests: int = 0
    watches: int = 0  # open
    # These four span the cluster, as the control plane's requests do.
    wide_watches: int = 0
    ended: int = 0  # watches
    brief: int = 0  # the watches among them that lasted only seconds
    lists: int = 0  # plain or streaming
    events: int = 0  # sent on all watches
    sized: int = 0  # those whose size was counted. Older servers count one for all watches that share it.
    event_bytes: int = 0

    @property
    def server(self) -> str:
        """The start of its process is all that tells one API server from another."""
        return format_time(self.started, "milliseconds")


class Page:
    """This holds one API server's metrics. They run to megabytes, so a group's lines are parsed on demand."""

    def __init__(self) -> None:
        self._lines: defaultdict[bytes, list[bytes]] = defaultdict(list)  # by API group

    def add(self, line: bytes) -> None:
        if line.startswith(f"{_STARTED} ".encode()):
            self._lines[b""].append(line)
        elif match := _LINE.match(line):
            name, group = match.groups()
            if (name.decode() != _DURATIONS or _BRIEF in line) and (group or _WITNESS in line):
                self._lines[group].append(line)

    def _series(self, group: str) -> list[samples.Sample]:
        with contextlib.suppress(ValueError, LookupError, OverflowError):
            families = text_string_to_metric_families(b"".join(self._lines[group.encode()]).decode())
            found = [series for family in families for series in family.samples]
            if all(math.isfinite(series.value) for series in found):
                return found
        raise Problem(Reason.API_ERROR, Fact("traffic.metrics-damaged"))

    @property
    def started(self) -> float:
        for series in _matching(self._series(""), _STARTED):
            if 0 < series.value < _LAST_TIME:
                return series.value
        raise _missing(_STARTED)

    def require_counting(self) -> None:
        """Refuses metrics that are switched off or renamed, whose silence would pass for quiet.

        Every API server watches CRDs, and calls its own Lease.
        """
        for name, resource in ((_OPEN, CRDS), (_REQUESTS, LEASES)):
            series = self._series(resource.group)
            if not _matching(series, name, resource=resource.plural, version=resource.version):
                raise _missing(name)

    @property
    def watchers_of_everything(self) -> int:
        return _total(self._series(""), _OPEN, scope="cluster", verb="WATCH")

    def sample(self, crd: Crd, version: str) -> Sample:
        own = [series for series in self._series(crd.group) if _counts_for(series.labels, crd, version)]
        wide = [series for series in own if series.labels.get("scope") == "cluster"]
        ended = _total(wide, _REQUESTS, verb="WATCH")
        timed = _matching(own, _DURATIONS)  # without that series, no watch is known to have lasted
        return Sample(
            started=self.started,
            requests=_total(own, _REQUESTS) + _total(own, _STREAMED),
            watches=_total(own, _OPEN),
            wide_watches=_total(wide, _OPEN, verb="WATCH"),
            ended=ended,
            brief=_total(wide, _DURATIONS, verb="WATCH") if timed else ended,
            lists=_total(wide, _REQUESTS, verb="LIST") + _total(wide, _STREAMED),
            events=_total(own, _EVENTS),
            sized=_total(own, _SIZED),
            event_bytes=_total(own, _EVENT_BYTES),
        )


def _counts_for(labels: dict[str, str], crd: Crd, version: str) -> bool:
    if labels.get("dry_run") == "invalid" and labels.get("verb") in ("LIST", "WATCH"):
        return False
    names_it = labels.get("resource") == crd.plural or labels.get("kind") == crd.kind
    return names_it and labels.get("version") == version


def _matching(found: Sequence[samples.Sample], name: str, **labels: str) -> list[samples.Sample]:
    return [series for series in found if series.name == name and labels.items() <= series.labels.items()]


def _total(found: Sequence[samples.Sample], name: str, **labels: str) -> int:
    return sum(int(series.value) for series in _matching(found, name, **labels))


def _missing(name: str) -> Problem:
    return Problem(Reason.API_ERROR, Fact("traffic.metric-missing", name=name))


@dataclass(frozen=True, kw_only=True)
class Counters:
    """This is one reading of all the API servers that could be reached."""

    pages: Sequence[Page]
    attendance: Attendance
    term: str  # when the leading controller manager took its Lease. Empty where none is elected.
    revision: str  # etcd's, from before the pages were read
    time: float

    @property
    def leading_since(self) -> float | None:
        return parse_time(self.term) if self.term else None


async def read_counters(api: Api, roll: Roll) -> Counters:
    leased = await renewals(api)
    attendance = roll.call(leased, time.monotonic())
    selector = {"fieldSelector": "metadata.name=kube-controller-manager"}
    leader = await api.get(LEASES.path("kube-system"), selector)
    pages: dict[float, Page] = {}
    for _ in range(attendance.servers * TRIES_PER_SERVER):
        page = await retrying(lambda: _read_page(api), patience=10)
        page.require_counting()
        pages[page.started] = page
        if leased and len(pages) >= attendance.servers:  # without Leases, only asking shows how many
            break
    return Counters(
        pages=list(pages.values()),
        attendance=attendance,
        term=dig(leader, "items", 0, "spec", "acquireTime") or "",
        revision=leader["metadata"]["resourceVersion"],
        time=api.now(),
    )


async def _read_page(api: Api) -> Page:
    page = Page()
    async with api.reconnected() as fresh, fresh.lines("/metrics") as lines:
        async for line in lines:
            page.add(line)
    return page
