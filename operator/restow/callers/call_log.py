"""This says who called which version of a resource, and what an audit log can prove about it."""

import enum
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from restow.model.checks import Check, Result, first_few
from restow.model.facts import Fact
from restow.model.versions import ranked

HOUR = 3600  # the longest that the API server keeps a watch open by itself, and so the longest silence
OTHERS = "others"  # the user of the callers that are counted together
# They follow whichever version is served, or act for the owner references, which have a check of their own.
_HARMLESS_CONTROLLERS = (
    "metadata-informers",
    "generic-garbage-collector",
    "namespace-controller",
    "resourcequota-controller",
    "cluster-quota-reconciliation-controller",
    "storage-version-migrator-controller",
)
_ACCOUNTS = ("system:serviceaccount:kube-system", "system:serviceaccount:openshift-infra")
_NAMES_A_CONTROLLER = re.compile(r" kubernetes/[^/]*/.")
_READS = frozenset({"get", "list"})


class Role(enum.StrEnum):
    CLIENT = "client"  # only this one breaks when the version goes
    KUBERNETES = "kubernetes"
    RESTOW = "restow"
    DISCOVERY = "discovery"  # it reads whichever version is served
    IGNORED = "ignored"


@dataclass(kw_only=True)
class Caller:
    user: str
    client: str  # its user agent
    verbs: set[str] = field(default_factory=set)
    count: int = 0
    last: float = 0
    watching: int = 0  # watches that were still open when the log ended

    @property
    def name(self) -> str:
        name = f"{self.user} ({self.client.partition(' ')[0]})" if self.client else self.user
        return " ".join(name.split())

    @property
    def program(self) -> str:
        return self.client.partition("/")[0]

    @property
    def is_kubernetes(self) -> bool:
        """A distribution may rename the program. Controllers without accounts share the manager's user."""
        account, _, name = self.user.rpartition(":")
        harmless = self.client.endswith(_HARMLESS_CONTROLLERS)
        if self.user == "system:kube-controller-manager":
            return harmless or not _NAMES_A_CONTROLLER.search(self.client)
        if account in _ACCOUNTS and name in _HARMLESS_CONTROLLERS:
            return True
        return self.program == "kube-controller-manager" and harmless

    def reads_like(self, other: "Caller") -> bool:
        """Tells whether this program lists or watches two versions side by side, as a scanner does."""
        if self.program == "kubectl" or self.user == OTHERS:  # kubectl does what it is told
            return False
        keeps_up = other.watching > 0 or other.last >= self.last - 60
        return self.verbs <= other.verbs & {"list", "watch"} and other.watching >= self.watching and keeps_up


@dataclass(frozen=True, kw_only=True)
class CallLog:
    callers: Mapping[str, Mapping[str, Sequence[Caller]]]  # by PLURAL.GROUP, then by version; latest first
    first: float
    last: float
    unbroken_since: float  # after this, no whole hour is missing
    events: int
    damaged: int = 0
    damaged_versions: frozenset[str] = frozenset()  # each GROUP/VERSION that a damaged line names
    unread: Sequence[str] = ()  # files that are cut short, or that hold something other than events
    deprecated: frozenset[tuple[str, str]] = frozenset()  # resources and versions
    ignored: Sequence[str] = ()  # globs of users

    def roles(self, crd_name: str, version: str, successor: str = "") -> list[tuple[Role, Caller]]:
        """Gives each caller its role. `successor` stays served; by default it is the log's preferred one."""
        seen = self.callers.get(crd_name, {})
        successor = successor or ranked([*seen, version])[0]
        twins = {(item.user, item.client): item for item in seen.get(successor, ()) if successor != version}
        callers = seen.get(version, ())
        return [(self._role(item, twins.get((item.user, item.client))), item) for item in callers]

    def _role(self, caller: Caller, on_successor: Caller | None) -> Role:
        if caller.is_kubernetes:
            return Role.KUBERNETES
        if caller.program == "restow":
            return Role.RESTOW
        if caller.user != OTHERS and any(fnmatchcase(caller.user, glob) for glob in self.ignored):
            return Role.IGNORED
        return Role.DISCOVERY if on_successor and caller.reads_like(on_successor) else Role.CLIENT

    def recent(
        self, crd_name: str, version: str, quiet: float, successor: str = ""
    ) -> list[tuple[Role, Caller]]:
        """Gives those who called in the last `quiet` seconds of the log."""
        roles = self.roles(crd_name, version, successor)
        return [(role, item) for role, item in roles if item.watching or item.last >= self.last - quiet]

    def testimony(
        self,
        crd_name: str,
        version: str,
        *,
        quiet: float,
        now: float | None = None,
        successor: str = "",
        open_watches: int | None = None,
    ) -> Check:
        """Says whether `version` was unused for the last `quiet` seconds of the log.

        If the log accounts for all the `open_watches` that the API servers count, none began before it did.
        """
        api_version = f"{crd_name.partition('.')[2]}/{version}"
        recent = self.recent(crd_name, version, quiet, successor)
        if clients := [item for role, item in recent if role is Role.CLIENT]:
            who = [
                Fact("callers.caller", name=item.name, last=item.last, watching=item.watching)
                for item in clients
            ]
            fact = Fact("callers.called", version=api_version, callers=who)
            return Check("Traffic", Result.FAILED, fact, first_few(item.name for item in clients))
        following = [item.name for role, item in recent if role is Role.DISCOVERY]
        ignored = [item.name for role, item in recent if role is Role.IGNORED]
        apart = Fact("callers.set-aside", following=following, ignored=ignored)
        watches_known = open_watches is not None and open_watches <= sum(item.watching for _, item in recent)
        if doubt := self._doubt(crd_name, api_version, quiet, now, watches_known=watches_known):
            fact = Fact("callers.no-proof", version=api_version, doubt=doubt, apart=apart)
            return Check("Traffic", Result.UNREADABLE, fact)
        fact = Fact("callers.quiet", version=api_version, quiet=quiet, until=self.last, apart=apart)
        return Check("Traffic", Result.PASSED, fact)

    def _doubt(
        self, crd_name: str, api_version: str, quiet: float, now: float | None, *, watches_known: bool
    ) -> Fact | None:
        covered, needed = self.last - self.unbroken_since, quiet if watches_known else max(quiet, HOUR)
        if self.unread:
            return Fact("callers.unread", files=self.unread)
        if covered < needed:
            return Fact("callers.too-short", covered=covered, needed=needed, shorten=needed > HOUR)
        if now is not None and now - self.last > HOUR:
            return Fact("callers.too-old", last=self.last)
        if missing := self._unrecorded(crd_name, watches_known=watches_known):
            return Fact("callers.unrecorded", missing=missing)
        if api_version in self.damaged_versions:
            return Fact("callers.damaged")
        return None

    def _unrecorded(self, crd_name: str, *, watches_known: bool) -> list[Fact]:
        """A log does not hold its policy. But a request that it has recorded shows that its like would be."""
        group = crd_name.partition(".")[2]
        own = self._verbs(crd_name)
        siblings = [self._verbs(name) for name in self.callers if name.partition(".")[2] == group]
        shown = [
            (Fact("callers.no-read", crd=crd_name), own & _READS),
            (Fact("callers.no-watch", crd=crd_name), watches_known or "watch" in own),
            (Fact("callers.no-write", group=group), any(verbs - _READS - {"watch"} for verbs in siblings)),
        ]
        return [kind for kind, seen in shown if not seen]

    def _verbs(self, name: str) -> set[str]:
        by_version = self.callers.get(name, {})
        return {verb for callers in by_version.values() for caller in callers for verb in caller.verbs}
