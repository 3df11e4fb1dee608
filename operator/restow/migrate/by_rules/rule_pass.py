"""The pass of a migration in which rules change objects. What they leave alone is migrated as ever."""

import asyncio
from collections.abc import Sequence

from restow.engine import backup
from restow.engine.attempts import Attempts
from restow.engine.crd_watch import CrdWatch
from restow.engine.job import Job
from restow.engine.proof.losses import losses_unseen
from restow.engine.proof.plan import ProofPlan
from restow.engine.views import Views
from restow.engine.write.guarded import GuardedWrites, replacing
from restow.engine.write.sizes import at_limit, stored_size
from restow.migrate.by_rules.reshaping import Reshaped, Reshaper
from restow.migrate.by_rules.summary import Moved
from restow.migrate.by_rules.trial import RuleTrial, showing_all
from restow.migrate.sweep import Mode, Sweep
from restow.model.findings import Cause, Finding, blocks
from restow.model.ownership import (
    entries_of,
    given_back,
    lost_owners,
    owns_fields,
    unwritten_status,
    version_of,
    with_entries,
    with_heirs,
)
from restow.model.paths import Path
from restow.model.reasons import Reason
from restow.model.values import Json, content, differences, dig, same


class RulePass(Sweep):
    """It may write only while the CRD is a scaffold."""

    def __init__(
        self, job: Job, plan: ProofPlan, watch: CrdWatch, outcome: Moved, mode: Mode, reshaper: Reshaper
    ) -> None:
        super().__init__(job, plan, watch, outcome, mode)
        self._trial = RuleTrial(job.api, reshaper)
        self._moves = outcome.moves
        self._target = target = reshaper.target  # not the plan's, where the storage version stays
        self._through = showing_all(plan.crd)
        self._foreseen: dict[Views, tuple[str, Reshaped | None]] = {}  # and for which resourceVersion
        self._attempts = Attempts(job, self._scan.outage, [target], self._once)
        self._rule_writes = self._writes
        if target != plan.target:
            self._rule_writes = GuardedWrites(job, watch, target, self._scan.throttle, outcome.notices)

    async def run(self) -> None:
        await super().run()
        self._outcome.notices += self._trial.validator.not_checked()

    async def prepare(self) -> None:
        await super().prepare()
        if self._mode is Mode.REWRITE:
            await self._rule_writes.admission.look()

    def versions(self) -> list[str]:
        for_the_proof = super().versions() if self._plan.sources else []
        return list(dict.fromkeys(self._through + for_the_proof))

    def skips(self, views: Views) -> bool:
        return False

    async def preview(self, batch: Sequence[Views]) -> None:
        read = [views for views in batch if views.read.keys() >= {*self._through}]
        results = await self._trial.results([await self._shown(views) for views in read])
        self._foreseen = {
            views: (views.metadata["resourceVersion"], result)
            for views, result in zip(read, results, strict=True)
        }
        if self._plan.sources:
            await super().preview([views for views, (_, result) in self._foreseen.items() if not result])

    async def visit(self, views: Views) -> list[Finding]:
        self._note_writers(views)
        return await self._attempts.see_through(views)

    async def _shown(self, views: Views) -> dict[str, Json]:
        return {version: await views.through(version) for version in self._through}

    async def _once(self, views: Views) -> list[Finding]:
        shown = await self._shown(views)
        seen, reshaped = self._foreseen.pop(views, ("", None))
        if seen != views.metadata["resourceVersion"]:
            (reshaped,) = await self._trial.results([shown])
        if reshaped is None:
            # After a conflict the rules must look again, or the write would relabel a value in the old shape.
            return await self._migrator.once(views) if self._plan.sources else []
        # The rules see only what a read shows, and their write would erase the rest as any write does.
        unseen = [item for item in losses_unseen(self._plan, shown) if item.cause == Cause.IN_NO_SCHEMA]
        findings = reshaped.findings + unseen
        needs_write = reshaped.changes or self._plan.sources or owns_fields(entries_of(reshaped.before))
        if self._mode is Mode.REWRITE and needs_write and not blocks(findings):
            findings = findings + await self._write(views, reshaped.before, reshaped.after)
        if not blocks(findings):
            self._moves.record(reshaped)
        return findings

    async def _write(self, views: Views, before: Json, after: Json) -> list[Finding]:
        """Saves an object and writes what the rules make of it, which also stores it in the storage version.

        The API server gives restow each field that it writes, so a last write hands them to their owners.
        In between, the object's managedFields say who those are, for a run that follows a kill.
        """
        writes, path, owners = self._rule_writes, views.path(self._target), entries_of(after)
        keys = (key for key in content(before) | content(after) if key != "metadata")
        values = {key: after.get(key) for key in keys if not same(before.get(key), after.get(key))}
        status, expected, entries = {}, after, with_heirs(owners, after["apiVersion"])
        if "status" in values and self._plan.crd.has_status(self._target):  # it takes a write of its own
            status, expected = {"status": values.pop("status")}, after | {"status": before.get("status")}
            entries += unwritten_status(entries_of(before), after["apiVersion"])
        metadata = {"annotations": dig(after, "metadata", "annotations"), "managedFields": entries}
        patch, size = replacing(before, values, metadata), stored_size(with_entries(after, entries))
        if owners and at_limit(0, size) and at_limit(stored_size(before), size):
            return [Finding(Reason.REJECTED, cause=Cause.AT_SIZE_LIMIT)]
        if writes.admission.wants_dry_run(before):
            reply = await writes.dry_run(path, patch)
            if changed := _altered(expected, reply):
                writes.admission.found_mutation = True
                return [Finding(Reason.REJECTED, changed, cause=Cause.ADMISSION_CHANGES)]
            if lost_owners(owners, reply):
                return [Finding(Reason.REJECTED, cause=Cause.OWNERS_ERASED)]
            writes.admission.passed(before)
        if values or status or _altered(before, after):
            assert self._job.backup
            saved = with_entries(before, given_back(entries_of(before), []))
            await asyncio.to_thread(
                backup.save_before_change, self._job.backup, self._plan.crd.name, saved, after
            )
        relabelled = [entry for entry in entries_of(before) if version_of(entry) != self._target]
        await writes.prepare(2 * size, relabelled)
        reply = await writes.send(path, patch)
        changed = _altered(expected, reply)
        findings = [Finding(Reason.CHANGED_BY_ADMISSION, changed)] if changed else []
        if status:
            reply = await writes.send(views.path(self._target, "status"), replacing(reply, status, {}))
        left = await writes.mend_owners(path, owners, reply)
        if left == []:
            findings.append(Finding(Reason.OWNERSHIP_LOST))
        elif left and owns_fields(left):
            return [Finding(Reason.REJECTED, cause=Cause.OWNERS_KEPT)]  # the next run hands them back
        return findings


def _altered(expected: Json, found: Json) -> Path | None:
    """Returns the first value that is not as it was sent. What admission adds takes nothing away."""
    changed = differences(content(expected), content(found))
    return next((x.path for x in changed if x.kind != "added" and dig(expected, *x.path) is not None), None)
