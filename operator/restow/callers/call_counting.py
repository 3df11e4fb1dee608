"""This adds up audit events, in any order, and in memory that does not grow with the log."""

import re
from collections import Counter, OrderedDict, defaultdict

from restow.callers.audit_formats import Event
from restow.callers.call_log import HOUR, OTHERS, Caller, CallLog

_MOST_CALLERS = 20_000
_MOST_UNPAIRED = 50_000
_MOST_DAMAGED_VERSIONS = 100_000
_LONGEST_NAME = 200
_END_OF_TIME = 1e11
_TIMEOUT = re.compile(r"[?&]timeoutSeconds=([1-9][0-9]{0,8})\b")
_NAMED_VERSION = re.compile(
    rb"(?:/apis/|resourceName: ?|apiGroup: ?)([a-z0-9.-]{1,253})(?:/|, ?apiVersion: ?)([a-z0-9-]{1,63})"
)

_Key = tuple[str, str, str, str, str]  # resource, group, version, user, client


class CallCounter:
    def __init__(self) -> None:
        self.events = 0
        self._callers: dict[_Key, Caller] = {}
        self._received: Counter[_Key] = Counter()
        self._deprecated: set[_Key] = set()
        self._hours: dict[float, float] = {}  # the earliest time in each
        self._last = 0.0
        self._earliest = self._hour_ends = 0.0  # of the hour of the event before
        # Watches by audit ID, of which only one end has been met. An open one has the time of its timeout.
        self._open: OrderedDict[str, tuple[Caller, float]] = OrderedDict()
        self._ended: OrderedDict[str, None] = OrderedDict()
        self.damaged = 0
        self._damaged_versions: set[str] = set()

    def add(self, event: Event) -> None:
        """Raises ValueError for an impossible time. This runs for each line of a gigabyte."""
        time = event.stage_timestamp.timestamp()
        if not self._earliest <= time < self._hour_ends:
            if not 0 < time < _END_OF_TIME:
                raise ValueError(time)
            hour = time // HOUR
            self._earliest = self._hours[hour] = min(time, self._hours.get(hour, time))
            self._hour_ends = (hour + 1) * HOUR
        if time > self._last:
            self._last = time
        self.events += 1
        target = event.object_ref
        if target is None or "." not in target.api_group or not target.resource:
            return
        user = event.user.username
        if event.impersonated_user:
            user = f"{user} as {event.impersonated_user.username}"
        key = target.resource, target.api_group, target.api_version, user, event.user_agent
        if (caller := self._callers.get(key)) is None:
            key, caller = self._new_caller(key)
        caller.verbs.add(event.verb)
        if time > caller.last:
            caller.last = time
        if event.annotations and event.annotations.deprecated:
            self._deprecated.add(key)
        if event.stage == "RequestReceived":
            self._received[key] += 1
        elif event.verb == "watch":
            self._add_watch(event, caller, time)
        elif event.stage != "ResponseStarted":
            caller.count += 1

    def add_damaged(self, line: bytes) -> None:
        self.damaged += 1
        bare = line.translate(None, b'\0\\"')  # as it is in UTF-16, or escaped inside other JSON
        for match in _NAMED_VERSION.finditer(bare):
            if len(self._damaged_versions) < _MOST_DAMAGED_VERSIONS:
                self._damaged_versions.add(b"/".join(match.groups()).decode())

    def _new_caller(self, key: _Key) -> tuple[_Key, Caller]:
        user, client = key[3][:_LONGEST_NAME], key[4][:_LONGEST_NAME]
        if len(self._callers) >= _MOST_CALLERS:
            caller = Caller(user=user, client=client)
            if not caller.is_kubernetes:
                user, client = OTHERS, "restow" if caller.program == "restow" else ""
        key = (*key[:3], user, client)
        return key, self._callers.setdefault(key, Caller(user=user, client=client))

    def _add_watch(self, event: Event, caller: Caller, time: float) -> None:
        name = event.audit_id
        if event.stage != "ResponseStarted":
            if not self._open.pop(name, None):
                caller.count += 1
                self._ended[name] = None
                if len(self._ended) > _MOST_UNPAIRED:
                    self._ended.popitem(last=False)
        elif name in self._ended:
            del self._ended[name]
        else:
            caller.count += 1
            timeout = _TIMEOUT.search(event.request_uri)
            self._open[name] = caller, time + int(timeout[1]) + 60 if timeout else float("inf")
            if len(self._open) > _MOST_UNPAIRED:
                self._close(*self._open.popitem(last=False)[1])

    def _close(self, caller: Caller, timeout: float) -> None:
        """A server that dies logs no end. Only its timeout shows that such a watch is over."""
        if timeout >= self._last:
            caller.watching += 1

    def finish(self) -> CallLog:
        while self._open:
            self._close(*self._open.popitem()[1])
        callers: defaultdict[str, defaultdict[str, list[Caller]]] = defaultdict(lambda: defaultdict(list))
        for key, caller in sorted(self._callers.items(), key=lambda item: (-item[1].last, item[0])):
            caller.count = max(caller.count, self._received[key], 1)
            callers[f"{key[0]}.{key[1]}"][key[2]].append(caller)
        hour = self._last // HOUR
        while hour - 1 in self._hours:
            hour -= 1
        return CallLog(
            callers={name: dict(versions) for name, versions in callers.items()},
            first=min(self._hours.values()),
            last=self._last,
            unbroken_since=self._hours[hour],
            events=self.events,
            damaged=self.damaged,
            damaged_versions=frozenset(self._damaged_versions),
            deprecated=frozenset((f"{key[0]}.{key[1]}", key[2]) for key in self._deprecated),
        )
