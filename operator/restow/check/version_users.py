"""Who still uses the versions that a release unserves or removes."""

from collections.abc import Iterator

from restow.check.crd_change import CrdChange
from restow.check.request import Request
from restow.engine.job import Job
from restow.model.checks import RECORDS, Check, Result
from restow.model.facts import Fact, Notice, Remedy
from restow.model.reasons import Reason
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
        self.version = version
        self.managers = Writers(present, version, now - request.quiet)
        self._job = job
        self._upgrade = upgrade
        # Clients can move beforehand only to a version that is served both now and afterwards.
        choices = (release.storage, *ranked(release.served))
        self._refuge = next(
            (item for item in choices if item in present.served and item in release.served), None
        )
        self._evidence = Evidence(
            api=job.api,
            crd=present,
            version=version,
            quiet=request.quiet,
            skip=job.skip_checks,
            search=search,
            may_touch=request.may_touch,
            audit_log=request.audit_log,
            successor=self._refuge or release.storage,
        )
        self._writers: Check | None = None

    async def watch_traffic(self) -> None:
        if self.version in self._upgrade.present.served:
            await self._evidence.wait_for_quiet(self._job)

    async def look_further(self) -> None:
        """Runs the other checks, once every object has been observed."""
        self._writers = self._judge_writers()
        await self._evidence.look_at(*RECORDS)

    @property
    def checks(self) -> list[Check]:
        found = [*self._evidence.checks, *filter(None, [self._writers])]
        return sorted(found, key=lambda check: check.name in RECORDS)

    @property
    def held_by_writers(self) -> bool:
        return self._writers is not None and self._writers.holds

    def _judge_writers(self) -> Check:
        if "Writers" in self._job.skip_checks:
            return Check("Writers", Result.SKIPPED)
        release = self._upgrade.release
        if self._refuge:
            return self.managers.judge(Fact("retire.move-writers-first", to=self._refuge))
        return self.managers.judge(Fact("retire.move-writers-along", to=release.storage))

    def problems(self, accepting: Remedy) -> Iterator[Notice]:
        upgrade, version = self._upgrade, self.version
        removed = version in upgrade.removed
        for check in (check for check in self.checks if check.holds):
            why, remedies = check.fact, (accepting,) if check is self._writers else check.remedies
            # A repair points everything to the storage version, so it cannot leave that one.
            if check.remedies and version == upgrade.present.storage:
                why, remedies = Fact("retire.repair-later", why=why, version=version, name=check.name), ()
            fact = Fact("retire.withdrawn", version=version, removed=removed, check=check, why=why)
            yield Notice(check.reason, fact, remedies=remedies)
        # The migration that a stored version needs relabels its entries anyway.
        if removed and version not in upgrade.stored and (stale := self.managers.labelled):
            fact = Fact("retire.stale-labels", version=version, managers=stale.facts)
            yield Notice(
                Reason.STALE_MANAGED_FIELDS, fact, remedies=(repair_command(upgrade.present, version),)
            )

    def warnings(self) -> Iterator[Notice]:
        yield from self.managers.warnings()
        yield from self._evidence.warnings
