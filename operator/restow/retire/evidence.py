"""This runs the six checks on one version. They are the evidence on which it is unserved."""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import InitVar, dataclass

from restow.callers.call_log import CallLog
from restow.engine.job import Job
from restow.kube import errors
from restow.kube.apiservers import servers_now
from restow.kube.client import Api
from restow.model.checks import CHECKS, Check, Result
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice, Problem
from restow.model.migration.status import Baseline
from restow.model.outcome import Progress, Stage
from restow.model.reasons import Reason
from restow.retire.checks.configuration import check_configuration
from restow.retire.checks.helm_releases import check_helm_releases
from restow.retire.checks.managed_elsewhere import check_installer
from restow.retire.checks.owner_references import check_owner_references
from restow.retire.checks.writers import find_writers
from restow.retire.search import Search
from restow.retire.traffic.check import Traffic
from restow.retire.traffic.quiet_period import Whose


@dataclass(kw_only=True)
class Evidence:
    """A served version may be unserved once every check has run, none `holds` it, and none is `watching`."""

    api: Api
    crd: Crd
    version: str
    quiet: float
    search: Search
    skip: Collection[str] = ()
    successor: str = ""  # the version to move to, if that is not the storage version
    audit_log: InitVar[CallLog | None] = None
    may_touch: InitVar[bool] = False  # whether an idle object may be written, to see who watches
    baselines: InitVar[Sequence[Baseline]] = ()  # from an earlier look

    def __post_init__(
        self, audit_log: CallLog | None, may_touch: bool, baselines: Sequence[Baseline]
    ) -> None:
        self.successor = self.successor or self.crd.storage
        self._key = self.crd.uid, self.version
        self._checks: dict[str, Check] = {}
        self._earlier_writers: list[Notice] = []
        self.traffic = Traffic(
            api=self.api,
            crd=self.crd,
            version=self.version,
            successor=self.successor,
            quiet=self.quiet,
            listener=self.search.listeners[self._key],
            baselines=baselines,
            audit_log=audit_log,
            may_touch=may_touch,
        )

    @property
    def checks(self) -> list[Check]:
        return [self._checks[name] for name in CHECKS if name in self._checks]

    @property
    def holds(self) -> list[Check]:
        return [check for check in self.checks if check.holds]

    @property
    def watching(self) -> Check | None:
        return next((check for check in self.checks if check.result is Result.WATCHING), None)

    @property
    def unidentified(self) -> bool:
        """Tells whether a watch is open that takes an event to identify."""
        return self.watching is not None and self.traffic.watcher.whose is Whose.UNDECIDED

    @property
    def warnings(self) -> list[Notice]:
        kept = Notice(Reason.COLLECTOR_KEEPS_VERSION, Fact("retire.collector-keeps", version=self.version))
        return [*self._earlier_writers, kept] if self.traffic.collector_watches else self._earlier_writers

    async def wait_for_quiet(self, job: Job) -> None:
        """Returns when the check Traffic has a result."""
        await self.look_at("Traffic")
        told = None
        while watching := self.watching:
            if watching.fact and watching.fact != told:
                told = watching.fact
                await job.report(Progress(Stage.SETTLING, told))
            await asyncio.sleep(max(0.2, self.traffic.look_again_at - self.api.now()))
            await self.look_at("Traffic")

    async def look_further(self) -> None:
        """Runs the other checks, once Traffic has a result."""
        knew_collector = self.traffic.collector_watches
        await self.look_at(*CHECKS[1:])
        if not self.holds:
            await self.look_at("Traffic")  # the searches take time, and a client may have come meanwhile
        if self.traffic.collector_watches and not knew_collector:
            await self.look_at("OwnerReferences")

    async def look_at(self, *names: str) -> None:
        for name in names:
            self._checks[name] = Check(name, Result.SKIPPED) if name in self.skip else await self._run(name)

    async def _run(self, name: str) -> Check:
        try:
            check = await self._result(name)
        except errors.NoCluster:
            raise
        except (errors.ApiError, Problem) as error:
            denied = isinstance(error, errors.MissingPermission)
            fact = Fact("retire.cannot-run", name=name, error=error.fact, denied=denied)
            check = Check(name, Result.UNREADABLE, fact)
        return self.traffic.with_audit_log(check) if name == "Traffic" else check

    async def _result(self, name: str) -> Check:
        api, crd, version, search, key = self.api, self.crd, self.version, self.search, self._key
        match name:
            case "Traffic":
                return await self.traffic.check(await search.counters.get(key))
            case "Writers":
                writers = await find_writers(api, crd, version, since=await servers_now(api) - self.quiet)
                self._earlier_writers = writers.warnings()
                return writers.judge(Fact("retire.move-writers", to=self.successor))
            case "OwnerReferences":
                found, watches = await search.references.get(key), self.traffic.collector_watches
                return check_owner_references(found, crd, version, collector_watches=watches)
            case "HelmReleases":
                releases = await search.releases.get(key)
                return await check_helm_releases(api, releases, crd, version, self.successor)
            case "Configuration":
                return check_configuration(await search.configuration.get(key), crd, version, self.successor)
            case _:
                return check_installer(crd, version)
