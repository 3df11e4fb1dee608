"""This tells from the cluster's past whether kube-controller-manager watches a version.

It watches the version that Kubernetes prefers, and never lets go of one that it once watched. The garbage
collector and the quota controller share that watch.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from restow.kube import errors
from restow.kube.client import Api
from restow.kube.paging import objects
from restow.model.crd import Crd
from restow.model.durations import parse_time
from restow.model.facts import Fact
from restow.model.installers import last_change
from restow.model.resources import API_SERVICES, group_path
from restow.model.versions import ranked

_NOTICING_SECONDS = 40  # it reads discovery every 30
_REGISTERING_SECONDS = 1


@dataclass
class History:
    crd: Crd
    version: str
    # When the API group began to serve this version and each better one. It is empty if that is not known.
    served_since: Mapping[str, float] = field(default_factory=dict)
    alone: bool = False  # no other CRD shares the preferred version, so its date is this CRD's own

    @property
    def better(self) -> list[str]:
        """These are the served versions that Kubernetes prefers to this one, the best first."""
        order = ranked(list({*self.crd.served, self.version}))
        return order[: order.index(self.version)]

    @property
    def _created(self) -> float:
        return parse_time(self.crd.metadata["creationTimestamp"])

    def never_preferred(self) -> bool:
        """Tells whether a better version has been served for as long as the CRD exists."""
        if not self.better:
            return False
        if self.crd.revision.generation == 1:
            return True
        return self.alone and self.served_since[self.better[0]] <= min(
            self._created + _REGISTERING_SECONDS, self.served_since[self.version]
        )

    def why_not_watching(self, leading_since: float | None) -> Fact | None:
        """Gives the reason why the present leader cannot have a watch on the version, if there is one."""
        if not self.better or leading_since is None:
            return None
        overtaken = self.served_since[self.better[0]] + 1 if self.alone else last_change(self.crd)
        if overtaken and leading_since > overtaken:
            return Fact("traffic.leader-is-newer", since=leading_since)
        return None

    def surely_watching(self, leading_since: float | None, now: float) -> bool:
        """Tells whether the version was preferred under the present leader for long enough to be noticed."""
        if not self.better:
            return now - max(last_change(self.crd) or now, leading_since or 0) >= _NOTICING_SECONDS
        # With an earlier version and a sibling, the group may have served this one before the CRD did.
        from_the_start = self.alone or ranked(list(self.crd.versions))[-1] == self.version
        if leading_since is None or not self.served_since or not from_the_start:
            return False
        began = max(leading_since, self._created, self.served_since[self.version])
        return min(self.served_since[name] for name in self.better) - began >= _NOTICING_SECONDS


async def read_history(api: Api, crd: Crd, version: str) -> History:
    """The API server registers an APIService when a group begins to serve a version, which dates that."""
    undated = History(crd, version)
    versions = [*undated.better, version]
    try:
        registered = {
            item["metadata"]["name"]: parse_time(item["metadata"]["creationTimestamp"])
            async for item in objects(api, API_SERVICES, metadata_only=True)
        }
        served_since = {name: registered[f"{name}.{crd.group}"] for name in versions}
        offered = await api.get(group_path(crd.group, versions[0]))
    except (KeyError, errors.NotFound, errors.NotServed, errors.MissingPermission, errors.Refused):
        return undated
    plurals = {item["name"].partition("/")[0] for item in offered["resources"]}
    return History(crd, version, served_since, alone=plurals == {crd.plural})
