"""A whole repair, of any number of CRDs. Each part goes on although another is blocked."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass

from restow.engine.job import Job, each
from restow.kube.crds import read_crd
from restow.kube.discovery import collectable_resources
from restow.kube.editing import hand_back
from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact
from restow.model.outcome import Outcome
from restow.repair.deletion import let_deletion_go_on
from restow.repair.helm_records import mend_releases
from restow.repair.managed_fields import mend_labels
from restow.repair.owners import OwnerReferences
from restow.repair.result import CrdRepair, Patient
from restow.repair.stranded import StrandedObjects
from restow.retire.checks.owner_references import resource_name


@dataclass(frozen=True, kw_only=True)
class Wishes:
    earlier: Sequence[Crd] = ()  # the CRDs of an earlier release
    maybe_not_earlier: bool = False  # they were given to choose the CRDs, and may be the installed ones
    also_old: Sequence[str] = ()
    helm: bool = False
    collect_orphans: bool = False
    dry_run: bool = False


async def repair_crds(job: Job, names: Sequence[str], wishes: Wishes) -> list[CrdRepair]:
    """Returns what was done to each CRD, also in a stopped run. They share each search of the cluster."""
    results = {name: CrdRepair(outcome=Outcome(name=name), dry_run=wishes.dry_run) for name in names}
    await _Run(job, wishes, results).run()
    return list(results.values())


class _Run:
    def __init__(self, job: Job, wishes: Wishes, results: dict[str, CrdRepair]) -> None:
        self._job = job
        self._wishes = wishes
        self._results = results
        self._patients: dict[str, Patient] = {}
        self._stranded: dict[str, StrandedObjects] = {}

    async def run(self) -> None:
        read = await self._each(list(self._results), self._read)
        _check([self._patients[name].crd for name in read], self._wishes)
        await self._each(read, self._look)
        patients = [self._patients[name] for name in read if not self._patients[name].crd.deleting]
        if not patients:
            return
        references = OwnerReferences(self._job, patients, collect_orphans=self._wishes.collect_orphans)
        unlistable = {name for name in read if name not in self._stranded or self._stranded[name].found}
        # References come before a version is put back and taken away again. The garbage collector remembers
        # that version for a while, takes its 404 for the owner's, and deletes the child.
        with self._shared(patients):
            resources, silent = await collectable_resources(self._job.api)
            await references.mend(
                [item for item in resources if resource_name(item) not in unlistable], [*silent]
            )
        listable = await self._each([name for name in read if name in self._stranded], self._unstrand)
        with self._shared(patients):
            crds = [self._patients[name].crd for name in listable if name in unlistable]
            await references.mend([crd.resource(crd.storage) for crd in crds], [])
        if not self._wishes.dry_run:  # or else the real run may well make them readable
            references.note_unread([item.crd.name for item in patients if item.crd.name not in listable])
        await self._each(listable, self._finish)
        if self._wishes.helm:
            with self._shared(patients):
                await mend_releases(self._job.api, patients, dry_run=self._wishes.dry_run)

    async def _each(self, names: list[str], step: Callable[[Job, str], Awaitable[bool | None]]) -> list[str]:
        """Returns the CRDs that got through the step."""

        async def recorded(job: Job, name: str) -> bool:
            with job.recording(self._results[name].outcome):
                return await step(job, name) is not False
            return False

        passed = await each(self._job, names, recorded)
        return [name for name, ok in zip(names, passed, strict=True) if ok]

    @contextlib.contextmanager
    def _shared(self, patients: list[Patient]) -> Iterator[None]:
        """What stops a search is a problem of each CRD that it was for."""
        outcome = Outcome(name=patients[0].crd.name)
        with self._job.recording(outcome):
            yield
        for patient in patients:
            patient.result.outcome.problems += outcome.problems

    async def _read(self, job: Job, name: str) -> None:
        crd = await (read_crd if self._wishes.dry_run else hand_back)(job.api, name)
        self._results[name].outcome.target = crd.storage
        if not crd.deleting:
            crd.require_served_storage(crd.storage)
        self._patients[name] = Patient(crd, self._wishes.also_old, self._results[name])

    async def _look(self, job: Job, name: str) -> None:
        patient = self._patients[name]
        earlier = next((crd for crd in self._wishes.earlier if crd.name == name), None)
        if (
            earlier
            and self._wishes.maybe_not_earlier
            and earlier.versions.keys() <= patient.crd.versions.keys()
        ):
            earlier = None
        if patient.crd.deleting:
            return await let_deletion_go_on(job, patient.crd, earlier, patient.result)
        stranded = StrandedObjects(job, patient.crd, earlier, patient.result)
        await stranded.look()
        self._stranded[name] = stranded
        return None

    async def _unstrand(self, _: Job, name: str) -> bool:
        return await self._stranded[name].mend()

    async def _finish(self, job: Job, name: str) -> None:
        patient, stranded = self._patients[name], self._stranded[name]
        if not self._wishes.dry_run:
            await stranded.withdraw()
        await mend_labels(job, stranded.crd, patient.is_old, patient.result)


def _check(crds: list[Crd], wishes: Wishes) -> None:
    if not crds:
        return
    if wishes.earlier and not {crd.name for crd in crds} & {crd.name for crd in wishes.earlier}:
        raise BadInput(Fact("repair.not-in-files", crds=tuple(crd.name for crd in crds)))
    others = dict.fromkeys(name for crd in crds for name in crd.versions if name != crd.storage)
    if set(wishes.also_old) - others.keys():
        raise BadInput(Fact("repair.not-an-old-version", versions=tuple(others)))
