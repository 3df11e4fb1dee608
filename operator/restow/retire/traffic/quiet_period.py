"""This decides whether a version has gone quiet, from counters that each API server keeps since its start."""

import enum
import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from restow.model.checks import Check, Result
from restow.model.facts import Fact
from restow.model.migration.status import Baseline
from restow.retire.traffic.counters import Sample

_MOST_BASELINES = 20
_RECONNECTING_SECONDS = 90  # an informer whose watch broke backs off for up to a minute
_LONGEST_DOUBT = 3600  # a list that was put down to the control plane must not come again for so long


class Whose(enum.Enum):
    CLIENT = enum.auto()
    UNDECIDED = enum.auto()  # restow is listening
    UNKNOWN = enum.auto()
    CONTROL_PLANE = enum.auto()


@dataclass(frozen=True)
class Watcher:
    """This says who holds the watches that are open."""

    whose: Whose = Whose.CLIENT
    why: Fact | None = None
    discounted: int = 0  # how many are known to be the control plane's


@dataclass(frozen=True, kw_only=True)
class Reading:
    """This is what all the API servers had counted for one version at one time."""

    samples: Sequence[Sample]
    servers: int  # how many the cluster has
    time: float
    doubtful: int = 0  # those of them that may have ended
    lag: float = 0  # at most how far their clocks are behind `time`
    term: str = ""  # of the leading controller manager
    revision: str = ""  # etcd's, from before the samples were taken
    disturbed: float = 0  # when the CRD or that leader last changed, which breaks watches
    watcher: Watcher = Watcher()

    @property
    def requests(self) -> int:
        return sum(sample.requests for sample in self.samples)

    @property
    def watches(self) -> int:
        return sum(sample.watches for sample in self.samples)

    @property
    def wide_watches(self) -> int:
        return sum(sample.wide_watches for sample in self.samples)

    @property
    def spared(self) -> bool:
        """Tells whether the open watches are, or may yet prove to be, the control plane's."""
        return self.watcher.whose is not Whose.CLIENT

    @property
    def last_disturbance(self) -> float:
        return max(self.disturbed, *(sample.started for sample in self.samples))

    def start_of(self, sample: Sample) -> float:
        return min(self.time, sample.started + self.lag)


def _growth(baselines: Sequence[Baseline], reading: Reading) -> dict[str, Sample]:
    """Gives what each server has counted since the last reading, where that is known."""
    latest = {baseline.server: baseline for baseline in baselines}
    first_look = min((baseline.since for baseline in baselines), default=float("inf"))
    grown = {}
    for sample in reading.samples:
        if known := latest.get(sample.server):
            grown[sample.server] = replace(
                sample,
                requests=sample.requests - known.requests,
                ended=sample.ended - known.ended,
                brief=sample.brief - known.brief,
                lists=sample.lists - known.lists,
            )
        elif reading.start_of(sample) > first_look:
            grown[sample.server] = sample
    return grown


def _no_client_watched(baselines: Sequence[Baseline], reading: Reading) -> bool:
    """Tells whether only the control plane's watches were open, at this reading and at the one before."""
    known = max((baseline.discounted for baseline in baselines), default=0)
    was_open = sum(baseline.watches for baseline in baselines)
    if reading.spared:
        return was_open <= max(known, reading.watches)
    return not reading.watches and known >= max(was_open, 1)


def _may_have_relisted(baselines: Sequence[Baseline], reading: Reading, growth: dict[str, Sample]) -> bool:
    """The control plane lists only when a watch has broken, as a restart or a change to the CRD makes it."""
    restarted = growth.keys() - {baseline.server for baseline in baselines}
    was_open = sum(baseline.watches for baseline in baselines)
    broke = restarted or was_open < reading.watches or any(sample.ended for sample in growth.values())
    return bool(broke) and reading.last_disturbance > max(baseline.outlasted for baseline in baselines)


def advance(baselines: Sequence[Baseline], reading: Reading) -> list[Baseline]:
    """Gives the baselines after one more reading. One that was not sampled stays: its server may be back."""
    latest = {baseline.server: replace(baseline, watches=0, discounted=0) for baseline in baselines}
    last_start = max((baseline.since for baseline in baselines), default=reading.time)
    growth = _growth(baselines, reading)
    renewing = _no_client_watched(baselines, reading)
    relisting = renewing and bool(growth) and _may_have_relisted(baselines, reading, growth)
    calm = reading.time > reading.last_disturbance + _RECONNECTING_SECONDS
    for sample in reading.samples:
        known, grown = latest.get(sample.server), growth.get(sample.server)
        renewals, lists = (grown.ended - grown.brief, grown.brief + grown.lists) if grown else (0, 0)
        excused = (renewals if renewing else 0) + (lists if relisting else 0)
        last_list = known.relisted if known else 0
        if (grown and grown.requests > excused) or (sample.watches and not reading.spared):
            since, rose = reading.time, True
        elif known:
            since, rose = known.since, known.rose
        elif sample.requests and not grown:  # at any time since the process began
            since, rose = reading.time, False
        else:  # a restart must not begin the quiet period anew, or a busy cluster would never end one
            since, rose = min(reading.start_of(sample), last_start), False
        latest[sample.server] = Baseline(
            server=sample.server,
            requests=sample.requests,
            since=since,
            rose=rose,
            watches=sample.watches,
            ended=sample.ended,
            brief=sample.brief,
            lists=sample.lists,
            relisted=reading.time if lists else last_list,
            outlasted=reading.last_disturbance if calm else 0,
            discounted=reading.watcher.discounted,
            leader=reading.term,
        )
    sampled = {sample.server for sample in reading.samples}
    kept = sorted(latest.values(), key=lambda item: (item.server in sampled, item.rose, item.since))
    return sorted(kept[-max(_MOST_BASELINES, len(sampled)) :], key=lambda item: item.server)


def quiet_at(baselines: Sequence[Baseline], reading: Reading, quiet: float) -> float:
    """Gives the time at which the quiet period ends, if nothing calls until then."""
    sampled = {sample.server for sample in reading.samples}
    return max(
        quiet + max(item.since for item in baselines if item.rose or item.server in sampled),
        min(quiet, _LONGEST_DOUBT) + max(item.relisted for item in baselines),
    )


def judge_traffic(
    baselines: Sequence[Baseline], reading: Reading, quiet: float, *, api_version: str
) -> Check:
    """Gives the check's result from `baselines` that already include `reading`."""
    seen, whose, why = len(reading.samples), reading.watcher.whose, reading.watcher.why
    saw = Fact("traffic.saw", seen=seen, servers=max(seen, reading.servers))
    check = functools.partial(Check, "Traffic")
    if reading.watches and not reading.spared:
        watched = Fact("traffic.watched", version=api_version, count=reading.watches, why=why, saw=saw)
        return check(Result.FAILED, watched)
    if rises := [item.since for item in baselines if item.rose and item.since + quiet >= reading.time]:
        called = Fact("traffic.called", version=api_version, quiet=quiet, last=max(rises), saw=saw)
        return check(Result.FAILED, called)
    if seen < reading.servers - reading.doubtful:
        return check(Result.UNREADABLE, Fact("traffic.servers-unseen", saw=saw))
    if whose is Whose.UNKNOWN:
        return check(Result.UNREADABLE, Fact("traffic.unidentified", version=api_version, why=why))
    if whose is Whose.UNDECIDED:
        return check(Result.WATCHING, Fact("traffic.listening", version=api_version))
    if seen < reading.servers:
        return check(Result.WATCHING, Fact("traffic.servers-silent", saw=saw))
    if (end := quiet_at(baselines, reading, quiet)) > reading.time:
        return check(Result.WATCHING, Fact("traffic.watching", version=api_version, until=end))
    return check(Result.PASSED, Fact("traffic.quiet", version=api_version, quiet=quiet, why=why, saw=saw))
