"""Finds what applying a release's CRDs would do to a cluster: the whole of `check -f`, in its order."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator

from restow.check.apply.deleting import examine_deletion
from restow.check.apply.examining import ApplyCheck
from restow.check.apply.rehearsal import sandbox_for
from restow.check.checked_crd import CheckedCrd, paired
from restow.check.manifests import check_manifests
from restow.check.objects.judging import try_on_objects
from restow.check.request import Request
from restow.check.version_users import Users, users_of
from restow.engine.job import Job, each
from restow.kube.client import Api
from restow.kube.crds import find_crd
from restow.model.facts import Again, Problem, repeated
from restow.model.findings import Tally
from restow.model.outcome import Outcome
from restow.model.reasons import Reason


async def check_release(job: Job, request: Request) -> list[CheckedCrd]:
    """Returns the release's CRDs in their order, then those that its installer would delete."""
    results: dict[str, CheckedCrd] = {}
    for crd in request.files.crds:
        checked = results[crd.name] = paired(await find_crd(job.api, crd.name), crd, request.waivers)
        checked.allow_loss, checked.tally = job.about(crd.name).allow_loss, Tally(most_named=job.most_named)
    users = await users_of(job, request, [item.upgrade for item in results.values() if item.upgrade])
    async with sandbox_for(request, job.api.server_version) as sandbox:
        stopped_by = await _examine(job, request, results, users, sandbox)
    if stopped_by.problems and not results:
        first = stopped_by.problems[0]
        raise Problem(first.reason, first.fact, *first.remedies)
    if request.foreseen:
        request.foreseen.add_findings(results, request.waivers)
    elif not results:
        request.files.require_crds()
    accepting = _accepting(job, results, users)
    for checked in results.values():
        checked.block(stopped_by.problems)
        checked.accepting = accepting
        for item in users:
            if item.crd == checked.name:
                item.add_findings(checked)
        checked.apply_waivers()
    return list(results.values())


async def _examine(
    job: Job, request: Request, results: dict[str, CheckedCrd], users: list[Users], sandbox: Api | None
) -> Outcome:
    """Runs every step that reads the cluster, and returns what has stopped the check of all CRDs at once."""
    common, applying = Outcome(name=""), ApplyCheck(job, request, results, sandbox)

    async def for_each(step: Callable[[Job, CheckedCrd, list[Users]], Awaitable[None]]) -> None:
        async def work(job: Job, name: str) -> None:
            with _unless_cut_short(job, results[name]):
                await step(job, results[name], [item for item in users if item.crd == name])

        await each(job, list(results) if common.ok else [], work)

    async def watch(item: Users) -> None:
        with job.recording(common):
            await item.watch_traffic()

    async def rehearse(job: Job, checked: CheckedCrd, _: list[Users]) -> None:
        async with job.turn():
            await applying.examine(checked)

    async def scan(job: Job, checked: CheckedCrd, own: list[Users]) -> None:
        if checked.upgrade:
            checked.compare(checked.upgrade)
            async with job.turn():
                await try_on_objects(job, checked, [item.observe for item in own], sandbox)

    async def search(_job: Job, _checked: CheckedCrd, own: list[Users]) -> None:
        for item in own:
            await item.look_further()

    with job.recording(common):
        await applying.look_around()
    # Traffic comes first, as reading objects is traffic too. The dry runs are none, and fill the wait.
    await asyncio.gather(*(watch(item) for item in users if common.ok), for_each(rehearse))
    await for_each(scan)
    await for_each(search)
    if not common.ok:
        return common
    for name, deletion in applying.doomed.items():
        checked = results.get(name) or CheckedCrd(name=name, change="removed", waivers=request.waivers)
        with _unless_cut_short(job, checked):
            await examine_deletion(job, checked, deletion)
        if checked.problems or checked.notices:
            results[name] = checked
    if request.manifests and results:
        with job.recording(common):
            await check_manifests(list(results.values()), request, sandbox or job.api)
    return common


@contextlib.contextmanager
def _unless_cut_short(job: Job, checked: CheckedCrd) -> Iterator[None]:
    """Whatever stops the body blocks the CRD, and no waiver accepts it."""
    stopped = Outcome(name=checked.name)
    with job.recording(stopped):
        yield
    checked.block(stopped.problems)


def _accepting(job: Job, results: dict[str, CheckedCrd], users: Iterable[Users]) -> Again:
    """Returns the user's command, with flags for all that they can accept in the whole release."""
    plurals = Counter(name.partition(".")[0] for name in results)
    losses = []
    for name, checked in results.items():
        if paths := sorted({path for harm in checked.harms.of(Reason.DATA_LOSS) for path in harm.paths}):
            plural = name.partition(".")[0]
            unmistakable = plurals[plural] == 1 and plural not in ("spec", "status", "metadata")
            losses.append(f"{plural if unmistakable else name}:{','.join(paths)}")
    skipping = ("--skip-check", "Writers") if any(item.held_by_writers for item in users) else ()
    saving = ("--backup", "backup") if losses and not job.backup else ()
    return Again(adding=(*skipping, *saving, *repeated("--allow-loss", losses)))
