"""This runs the check Traffic: whose watches are open, whether anything called, and what a log adds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from restow.callers.call_log import CallLog, Role
from restow.kube.apiservers import NEWEST_KNOWN, RENEWAL_SECONDS, minor_version
from restow.kube.client import Api
from restow.kube.paging import peek
from restow.model.checks import Check, Result
from restow.model.crd import Crd
from restow.model.facts import Fact
from restow.model.installers import last_change
from restow.model.migration.status import Baseline
from restow.retire.traffic.counters import UNCOUNTED, Counters
from restow.retire.traffic.quiet_period import Reading, Watcher, Whose, advance, judge_traffic, quiet_at
from restow.retire.traffic.watch_events import Listener
from restow.retire.traffic.watch_history import read_history

_LEAST_PATIENCE, _MOST_PATIENCE = 75, 1300  # for a bookmark
_RESTING_SECONDS = 600
_FEW_EVENTS = 10  # a version that has had more gets bookmarks, so one is worth the wait


@dataclass(kw_only=True)
class Traffic:
    """This is the check for one version. Its baselines are all that has to outlive a restart."""

    api: Api
    crd: Crd
    version: str
    successor: str
    quiet: float
    listener: Listener
    baselines: Sequence[Baseline]
    audit_log: CallLog | None
    may_touch: bool
    # Each reading sets these.
    watcher: Watcher = Watcher()  # noqa: RUF009
    look_again_at: float = 0
    looks_soon: bool = False  # that is in seconds, however long the quiet period
    _open_watches: int | None = None  # on all servers, if all were seen

    @property
    def collector_watches(self) -> bool:
        return self.watcher.whose is Whose.CONTROL_PLANE or self.watcher.discounted > 0

    async def check(self, counters: Counters) -> Check:
        self._open_watches = None
        reading = Reading(
            samples=[page.sample(self.crd, self.version) for page in counters.pages],
            servers=counters.attendance.servers,
            doubtful=counters.attendance.doubtful,
            lag=counters.time - counters.attendance.clock,
            time=counters.time,
            term=counters.term,
            revision=counters.revision,
            disturbed=max(last_change(self.crd) or 0, counters.leading_since or 0),
        )
        touches = self.listener.touches
        self.watcher = await self._identify(reading, counters)
        reading = replace(reading, watcher=self.watcher)
        self.baselines = advance(self.baselines, reading)
        if saw_all := len(reading.samples) >= reading.servers:
            self._open_watches = reading.watches
        if self.watcher.whose is Whose.UNDECIDED:
            self.looks_soon, self.look_again_at = True, reading.time + self.listener.step(reading.time)
        elif reading.doubtful and not saw_all:
            self.looks_soon, self.look_again_at = True, reading.time + RENEWAL_SECONDS
        else:
            self.looks_soon, self.look_again_at = False, quiet_at(self.baselines, reading, self.quiet)
        api_version = self.crd.api_version(self.version)
        check = judge_traffic(self.baselines, reading, self.quiet, api_version=api_version)
        if self.listener.touches > touches and self.version == self.crd.storage:
            self.baselines = ()  # restow has itself called this version, so the quiet period begins anew
        return check

    async def _identify(self, reading: Reading, counters: Counters) -> Watcher:
        """Tries what costs least first: what was known, the cluster's past, the log, and then the events."""
        watches, leading_since = reading.watches, counters.leading_since
        known = max((item.discounted for item in self.baselines if item.leader == reading.term), default=0)
        if not watches or watches > reading.wide_watches:
            self.listener.forget()
            return Watcher(discounted=known if watches or reading.term else 0)  # a leader comes back for it
        if watches <= known:
            return _discounted(watches, Fact("traffic.as-before"))
        history = await read_history(self.api, self.crd, self.version)
        if history.never_preferred():
            return Watcher(why=Fact("traffic.never-preferred"))
        absent = history.why_not_watching(leading_since)
        most = sum(page.watchers_of_everything for page in counters.pages) - (1 if absent else 0)
        if watches > most:
            self.listener.forget()
            return Watcher(why=absent or Fact("traffic.too-many", most=most), discounted=known)
        lone = watches == 1 and not absent
        if lone and history.surely_watching(leading_since, reading.time):
            return _discounted(1, Fact("traffic.by-count"))
        if self.audit_log and self._testimony(self.audit_log).result is Result.PASSED:
            return Watcher(Whose.CONTROL_PLANE, Fact("traffic.by-audit-log"))
        return await self._identify_by_events(reading, known, lone=lone)

    async def _identify_by_events(self, reading: Reading, known: int, *, lone: bool) -> Watcher:
        api, listener = self.api, self.listener
        if minor_version(api.server_version) > NEWEST_KNOWN:
            return Watcher(Whose.UNKNOWN, Fact("traffic.newer-server", server=api.server_version), known)
        await listener.listen(api, self.crd, self.version, reading, may_touch=self.may_touch)
        if listener.packed:
            return _discounted(reading.watches, Fact("traffic.by-events"))
        if listener.packed is False:
            return Watcher(why=Fact("traffic.not-packed"), discounted=known)
        patience = min(max(self.quiet, _LEAST_PATIENCE), _MOST_PATIENCE)
        waited = reading.time - listener.began
        bookmark_is_due = waited < patience and sum(item.events for item in reading.samples) > _FEW_EVENTS
        if lone and not bookmark_is_due and await self._has_no_objects():
            return Watcher(Whose.CONTROL_PLANE, Fact("traffic.no-objects"))
        if waited < patience:
            return Watcher(Whose.UNDECIDED, discounted=known)
        if waited > patience + _RESTING_SECONDS:
            listener.forget()  # the operator's readings are now too far apart to tell, so it begins again
        return Watcher(Whose.UNKNOWN, Fact("traffic.no-event", patience=patience), known)

    async def _has_no_objects(self) -> bool:
        return not (await peek(self.api, self.crd.resource(self.crd.storage), UNCOUNTED))["items"]

    def with_audit_log(self, counted: Check) -> Check:
        """A log names callers, but ends before now. It outvotes the metrics only for those it sets aside."""
        if not (log := self.audit_log):
            return counted
        logged = self._testimony(log)
        if logged.result is Result.FAILED:
            return logged
        recent = log.recent(self.crd.name, self.version, self.quiet, self.successor)
        set_aside = any(role in (Role.DISCOVERY, Role.IGNORED) for role, _ in recent)
        logged_watches = sum(caller.watching for _, caller in recent)
        accounted = self._open_watches is not None and self._open_watches <= logged_watches
        if set_aside and accounted and logged.result is Result.PASSED:
            if any(role is Role.KUBERNETES and caller.watching for role, caller in recent):
                self.watcher = replace(self.watcher, whose=Whose.CONTROL_PLANE)
            return replace(logged, fact=Fact("traffic.explained", logged=logged.fact))
        if counted.result is Result.WATCHING:
            return counted
        return replace(counted, fact=Fact("traffic.with-log", counted=counted.fact, logged=logged.fact))

    def _testimony(self, log: CallLog) -> Check:
        return log.testimony(
            self.crd.name,
            self.version,
            quiet=self.quiet,
            now=self.api.now(),
            successor=self.successor,
            open_watches=self._open_watches,
        )


def _discounted(count: int, how: Fact) -> Watcher:
    return Watcher(Whose.CONTROL_PLANE, Fact("traffic.discounted", count=count, how=how), count)
