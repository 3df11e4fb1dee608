"""Objects that etcd holds in a version which the CRD no longer lists.

The version is put back behind a fence that refuses updates, and every object is proven. Only then is the
fence lifted, for an ordinary migration. If a proof fails, the CRD is left as it was found: an object that
nobody can read is one that nobody can damage.
"""

import dataclasses

from restow.engine.crd_watch import watched
from restow.engine.job import Job
from restow.engine.proof_plan import plan_proof
from restow.kube import errors
from restow.kube.crds import CrdChanged, read_crd
from restow.kube.editing import edit_crd
from restow.kube.paging import Pager, objects
from restow.kube.retries import retrying
from restow.migrate import steps
from restow.migrate.settle import await_discovery, settle
from restow.migrate.sweep import Mode, Sweep
from restow.model.crd import Crd
from restow.model.facts import Again, Fact, Notice, Problem, repeated, restow
from restow.model.findings import BLOCKING, OTHER_CAUSES
from restow.model.outcome import Outcome
from restow.model.reasons import Reason
from restow.model.resources import CRDS
from restow.repair.result import CrdRepair
from restow.repair.revived_versions import FENCE, fenced, revived, stranded_version, unfenced, withdrawn
from restow.retire.old_versions import restored_versions

_MISFITS = (Reason.MISSING_REQUIRED, Reason.FAILS_VALIDATION)


def refusal_of(
    proof: Outcome, versions: tuple[str, ...], *, has_earlier: bool, vouched: bool
) -> Notice | None:
    """Unless something has `vouched` for the conversion, a broken rule shows that one is missing."""
    causes = tuple(cause for cause in proof.tally.groups if cause[0] in (*BLOCKING, *_MISFITS))
    if not proof.tally.blocked and (vouched or not causes):
        return None
    lost = sorted({subject for reason, subject in causes if reason == Reason.DATA_LOSS} - {OTHER_CAUSES})
    give_up = Again(("--backup", "backup", *repeated("--allow-loss", lost)), without=("--backup",))
    fact = Fact(
        "repair.cannot-move",
        versions=versions,
        target=proof.target,
        causes=causes,
        earlier=has_earlier,
        lossy=bool(lost),
    )
    return Notice(Reason.STRANDED_OBJECTS, fact, remedies=(give_up,) if lost else ())


class StrandedObjects:
    def __init__(self, job: Job, crd: Crd, earlier: Crd | None, result: CrdRepair) -> None:
        self.crd = crd  # kept up to date
        self._job = job
        self._earlier = earlier
        self._result = result
        self._damage = result.begin("StrandedObjects")
        self._versions: tuple[str, ...] = ()

    @property
    def found(self) -> bool:
        return bool(self._versions)

    async def look(self) -> None:
        for version in restored_versions(self.crd):
            self._add(version)
        if not self._versions:
            try:
                async for _ in objects(
                    self._job.api, self.crd.resource(self.crd.storage), metadata_only=True
                ):
                    pass
            except errors.Stranded as error:
                self._note(error)

    async def mend(self) -> bool:
        """Says whether every object is in a version that stays. It comes between `look` and `withdraw`."""
        if self._result.dry_run:
            self._foresee()
            return not self._versions
        if not self._versions:
            return True
        if any(item.object.reason == Reason.OWNER_GONE for item in self._result.named):
            fact = Fact("repair.orphans-at-stake", versions=self._versions)
            raise Problem(Reason.STRANDED_OBJECTS, fact, Again(("--collect-orphans",)))
        if not await self._clear_to_migrate():
            return False
        await self._migrate()
        return True

    def _add(self, version: str) -> None:
        self._versions += (version,)
        self._damage.add(version)

    def _note(self, error: errors.Stranded) -> None:
        version = stranded_version(error.message, self.crd)
        if version is None:
            raise error
        if version not in self._versions:  # or else one API server has not heard of the edit yet
            self._add(version)

    def _foresee(self) -> None:
        if self._versions:
            revived(self.crd, self._versions, self._earlier)  # refuses a CRD that lacks them
            fact = Fact("repair.not-proven-yet", versions=self._versions)
            self._result.outcome.notices.append(Notice(Reason.NOT_PROVEN_YET, fact))

    async def _change_to(self, wanted: Crd) -> None:
        if wanted.spec != self.crd.spec or wanted.annotations != self.crd.annotations:
            self.crd = await edit_crd(self._job.api, self.crd, wanted)

    async def _clear_to_migrate(self) -> bool:
        found, clear = self.crd, False
        try:
            if self._accept(await self._prove()):
                await settle(self._job, found, None)  # by its last change before ours, which move no flag
                clear = True
        finally:
            if not clear:  # also after Ctrl-C or --timeout, which may have cut an edit short
                ours, self.crd = self.crd, await read_crd(self._job.api, found.name)
                # What an earlier run had to leave in the CRD goes back to how that run left it.
                resumed = restored_versions(found) and self.crd.revision == ours.revision
                back = found if resumed else self.crd
                await self._change_to(withdrawn(back))
        return clear

    async def _prove(self) -> Outcome:
        async def attempt() -> Outcome:
            await self._change_to(fenced(revived(self.crd, self._versions, self._earlier)))
            for version in self._versions:
                await await_discovery(self._job, self.crd, version)
            crd = self.crd.as_if_storing(self._versions)
            # The fence is gone by the time that the objects are written, so it is no rule for them to pass.
            plan = plan_proof(unfenced(crd), crd.storage, self._job.allow_loss)
            proof = steps.new_outcome(crd)
            try:
                async with watched(self._job.api, crd) as watch:
                    await Sweep(self._job, plan, watch, proof, Mode.PROVE).run()
            except errors.Stranded as error:  # the server names one version at a time
                self._note(error)
                raise
            return proof

        return await retrying(attempt, on=(errors.Stranded,), fewest_tries=10)

    def _accept(self, proof: Outcome) -> bool:
        versions, outcome = self._versions, self._result.outcome
        has_earlier = self._earlier is not None
        vouched = has_earlier or bool(self.crd.webhook or self._job.allow_loss)
        if refusal := refusal_of(proof, versions, has_earlier=has_earlier, vouched=vouched):
            proof.tally.groups.clear()  # its warnings describe writes, and there will be none
            self._result.take(
                proof, Fact("repair.object-cannot-move", versions=versions, target=proof.target)
            )
            outcome.problems.append(refusal)
        elif not has_earlier and not self.crd.webhook:
            fact = Fact("repair.conversion-assumed", versions=versions)
            outcome.notices.append(Notice(Reason.CONVERSION_ASSUMED, fact))
        return refusal is None

    async def _migrate(self) -> None:
        await self._record_as_stored()
        await self._change_to(unfenced(self.crd))
        await self._await_lifted_fence()
        outcome = await steps.migrate(dataclasses.replace(self._job, backup=None, settle=0), self.crd)
        self._result.take(outcome)
        if not outcome.ok:
            fact = Fact("repair.still-stored", crd=self.crd.name, versions=self._versions)
            raise Problem(Reason.STILL_STORED, fact, restow("repair", self.crd.name))

    async def _record_as_stored(self) -> None:
        """From here on, the API server refuses an installer's attempt to remove the versions again."""

        async def swap() -> Crd:
            crd = await read_crd(self._job.api, self.crd.name)
            if not crd.revision.continues(self.crd.revision):
                raise CrdChanged(crd.name)
            patch = {
                "metadata": {"resourceVersion": crd.metadata["resourceVersion"]},
                "status": {"storedVersions": crd.as_if_storing(self._versions).stored},
            }
            return Crd(await self._job.api.patch(CRDS.path(name=crd.name, subresource="status"), patch))

        self.crd = await retrying(swap, on=(errors.Conflict,))

    async def _await_lifted_fence(self) -> None:
        """Discovery does not show a change of schema, so only a write can."""
        api, resource = self._job.api, self.crd.resource(self.crd.storage)

        async def try_write() -> None:
            for obj in (await Pager(api, [resource], metadata_only=True, most_items=1).page()).items:
                path = resource.path(obj["metadata"].get("namespace"), obj["metadata"]["name"])
                try:
                    await api.patch(path, {}, dry_run=True, patience=0)
                except errors.ApiError as error:  # any other is for the migration to report
                    if FENCE in error.message:
                        raise

        await retrying(try_write, on=(errors.Refused,))

    async def withdraw(self) -> None:
        """Also clears away what a run that was killed has left in the CRD."""
        migrated, self.crd = self.crd, await read_crd(self._job.api, self.crd.name)
        if not self.crd.revision.continues(migrated.revision):
            raise CrdChanged(self.crd.name)
        await self._change_to(withdrawn(self.crd))
        for version in self._versions:
            await await_discovery(self._job, self.crd, version)
        self._damage.mended = self._damage.found
