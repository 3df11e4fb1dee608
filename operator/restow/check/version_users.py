"""Finds who still uses the versions that a release unserves or removes."""

from collections.abc import Sequence

from restow.check.checked_crd import CheckedCrd
from restow.check.crd_change import CrdChange
from restow.check.request import Request
from restow.engine.job import Job
from restow.kube.apiservers import servers_now
from restow.model.checks import RECORDS, Check, Result
from restow.model.facts import Fact, Notice
from restow.model.reasons import Reason
from restow.model.values import Json
from restow.model.versions import ranked
from restow.retire.checks.writers import Writers
from restow.retire.evidence import Evidence
from restow.retire.old_versions import repair_command
from restow.retire.search import Search


class Users:
    """Gathers the evidence on one version. `now` is by the API server's clock."""

    def __init__(
        self, job: Job, request: Request, search: Search, upgrade: CrdChange, version: str, now: float
    ) -> None:
        present, release = upgrade.present, upgrade.release
        self.crd = present.name
        self._version = version
        self._job = job.about(present.name)
        self._foreseen = request.foreseen
        self._upgrade = upgrade
        self._managers = Writers(present, version, now - request.quiet)
        self._writers: Check | None = None
        # Clients can move beforehand only to a version that is served both now and afterwards.
        lasting = [item for item in present.served if item in release.served]
        self._refuge = release.storage if release.storage in lasting else next(iter(ranked(lasting)), None)
        # A touch goes through the storage version, whose own check would take another's for a call.
        disturbs = present.storage in upgrade.withdrawn and version != present.storage
        self._evidence = Evidence(
            api=job.api,
            crd=present,
            version=version,
            quiet=request.quiet,
            skip=job.skip_checks,
            search=search,
            may_touch=request.may_touch and not disturbs,
            audit_log=request.audit_log,
            successor=self._refuge or release.storage,
        )

    async def watch_traffic(self) -> None:
        if self._version in self._upgrade.present.served:
            await self._evidence.wait_for_quiet(self._job)

    def observe(self, metadata: Json) -> None:
        if self._foreseen:
            self._foreseen.observe(self._managers, self._version, metadata)
        else:
            self._managers.observe(metadata)

    async def look_further(self) -> None:
        """Runs the other checks, once every object has been observed."""
        if "Writers" in self._job.skip_checks:
            self._writers = Check("Writers", Result.SKIPPED)
        else:
            kind = "check.move-writers-first" if self._refuge else "check.move-writers-along"
            self._writers = self._managers.judge(Fact(kind, to=self._evidence.successor))
        await self._evidence.look_at(*RECORDS)

    @property
    def held_by_writers(self) -> bool:
        return self._writers is not None and self._writers.holds

    def add_findings(self, checked: CheckedCrd) -> None:
        upgrade, version = self._upgrade, self._version
        removed = version in upgrade.removed
        checks = [*self._evidence.checks, self._writers] if self._writers else self._evidence.checks
        checked.users[version] = sorted(checks, key=lambda check: check.name in RECORDS)
        for check in (check for check in checked.users[version] if check.holds):
            why, remedies = check.fact, (checked.accepting,) if check is self._writers else check.remedies
            # A repair points everything to the storage version, so it cannot leave that one.
            if check.remedies and version == upgrade.present.storage:
                why, remedies = Fact("check.repair-later", why=why, version=version, name=check.name), ()
            fact = Fact(
                "check.in-use", version=version, removed=removed, check=check, why=why, to=self._refuge
            )
            checked.problems.append(Notice(check.reason, fact, remedies=remedies))
        # The migration that a stored version needs relabels its entries anyway.
        if removed and version not in upgrade.stored and (stale := self._managers.labelled):
            fact = Fact("check.stale-labels", version=version, managers=stale.facts)
            repair = repair_command(upgrade.present, version)
            checked.problems.append(Notice(Reason.STALE_MANAGED_FIELDS, fact, remedies=(repair,)))
        checked.notices += [*self._managers.warnings(), *self._evidence.warnings]


async def users_of(job: Job, request: Request, upgrades: Sequence[CrdChange]) -> list[Users]:
    """Begins the search for the users of every version that is withdrawn."""
    withdrawn = [(upgrade, version) for upgrade in upgrades for version in upgrade.withdrawn]
    now = await servers_now(job.api) if withdrawn else 0
    search = request.foreseen.search(job.api) if request.foreseen else Search(job.api)
    return [Users(job, request, search, upgrade, version, now) for upgrade, version in withdrawn]
