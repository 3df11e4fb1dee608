"""What applying a release's CRDs would do to a cluster: the whole of `check -f`, in its order."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence

from restow.check.apply_check import ApplyCheck
from restow.check.checked_crd import CheckedCrd
from restow.check.comparing import compare, paired
from restow.check.manifest_check import check_manifests
from restow.check.object_trials import ObjectTrials
from restow.check.one_crd import try_on_objects
from restow.check.rehearsal import rehearse_in_sandbox
from restow.check.request import Request
from restow.check.version_users import Users
from restow.engine.job import Job, each
from restow.kube.apiservers import minor_version, servers_now
from restow.kube.client import Api, connect
from restow.kube.crds import find_crd
from restow.kube.login import Target
from restow.model.crd import Crd
from restow.model.facts import Again, Fact, Notice, Problem, repeated
from restow.model.findings import Tally
from restow.model.outcome import Outcome
from restow.model.reasons import Reason
from restow.model.values import Json
from restow.retire.search import Search


async def check_release(job: Job, request: Request) -> list[CheckedCrd]:
    """Returns the release's CRDs in their order, then those that its installer would delete."""
    results = {crd.name: await _begun(job, crd, request) for crd in request.files.crds}
    users = await _users(job, list(results.values()), request)
    common = Outcome(name="")  # what stops the check of them all
    foreseen = request.foreseen

    async def for_each(names: Sequence[str], step: Callable[[Job, CheckedCrd], Awaitable[None]]) -> None:
        async def work(job: Job, name: str) -> None:
            with _unless_cut_short(job, results[name]):
                await step(job, results[name])

        await each(job, names if common.ok else [], work)

    async def watch(item: Users) -> None:
        with job.recording(common):
            await item.watch_traffic()

    async def rehearse(job: Job, checked: CheckedCrd) -> None:
        async with job.turn():
            await applying.examine(checked)

    async def scan(job: Job, checked: CheckedCrd) -> None:
        def observe(metadata: Json) -> None:
            for item in users[checked.name]:
                if foreseen:
                    foreseen.observe(item.managers, item.version, metadata)
                else:
                    item.managers.observe(metadata)

        assert checked.upgrade
        compare(checked, checked.upgrade)
        async with job.turn():
            trials = ObjectTrials(job.api, sandbox, checked.upgrade, checked.differences)
            await try_on_objects(job, checked, trials, observe)

    async def search(_: Job, checked: CheckedCrd) -> None:
        for item in users[checked.name]:
            await item.look_further()

    async with _sandbox(request, job.api.server_version) as sandbox:
        if sandbox:
            _compare_servers(results.values(), sandbox.server_version, job.api.server_version)
        applying = ApplyCheck(job, list(results.values()), request, sandbox)
        with job.recording(common):
            await applying.look_around()
        # Traffic comes first, as reading objects is traffic too. The dry runs are none, and fill the wait.
        watches = (watch(item) for of_crd in users.values() for item in of_crd if common.ok)
        await asyncio.gather(*watches, for_each(list(results), rehearse))
        await for_each(list(users), scan)
        await for_each(list(users), search)
        for name in applying.doomed if common.ok else ():
            checked = results.get(name) or CheckedCrd(name=name, change="removed", waivers=request.waivers)
            with _unless_cut_short(job, checked):
                await applying.examine_deletion(checked)
            if checked.problems or checked.notices:
                results[name] = checked
        if request.manifests and results and common.ok:
            with job.recording(common):
                await check_manifests(list(results.values()), request, sandbox or job.api)
    if not results and common.problems:
        raise Problem(common.problems[0].reason, common.problems[0].fact, *common.problems[0].remedies)
    if foreseen:
        foreseen.add_findings(results, request.waivers)
    elif not results:
        request.files.require_crds()
    accepting = _accepting(job, list(results.values()), users)
    for checked in results.values():
        checked.block(common.problems)
        _conclude(checked, users.get(checked.name, ()), accepting)
    return list(results.values())


async def try_offline(results: Sequence[CheckedCrd], request: Request) -> None:
    """Adds what `--manifests` and `--sandbox` show to a comparison of two releases."""
    async with _sandbox(request) as sandbox:
        for checked in results:
            if sandbox and checked.release and checked.change != "unchanged" and not checked.refused:
                present = checked.upgrade.present if checked.upgrade else None
                checked.problems += (await rehearse_in_sandbox(sandbox, checked.release, present)).problems
        if request.manifests:
            await check_manifests(results, request, sandbox)


@contextlib.asynccontextmanager
async def _sandbox(request: Request, server_version: str = "") -> AsyncIterator[Api | None]:
    plane = await asyncio.to_thread(request.sandbox.like, server_version) if request.sandbox else None
    async with (
        connect(Target(kubeconfig=str(plane.kubeconfig))) if plane else contextlib.nullcontext() as api
    ):
        yield api


def _compare_servers(results: Iterable[CheckedCrd], sandbox: str, cluster: str) -> None:
    """A later API server accepts rules that an earlier one cannot compile."""
    fact = Fact("check.other-sandbox", sandbox=sandbox, cluster=cluster)
    for checked in (checked for checked in results if checked.change != "unchanged"):
        if minor_version(sandbox) > minor_version(cluster):
            checked.notices.append(Notice(Reason.RULES_NOT_CHECKED, fact))
        elif minor_version(sandbox) < minor_version(cluster):
            checked.notes.append(fact)


@contextlib.contextmanager
def _unless_cut_short(job: Job, checked: CheckedCrd) -> Iterator[None]:
    stopped = Outcome(name=checked.name)
    with job.recording(stopped):
        yield
    checked.block(stopped.problems)


async def _begun(job: Job, written: Crd, request: Request) -> CheckedCrd:
    checked = paired(await find_crd(job.api, written.name), written, request.waivers)
    checked.allow_loss, checked.tally = job.about(written.name).allow_loss, Tally(most_named=job.most_named)
    return checked


async def _users(job: Job, results: list[CheckedCrd], request: Request) -> dict[str, list[Users]]:
    upgrades = {checked.name: checked.upgrade for checked in results if checked.upgrade}
    now = await servers_now(job.api) if any(item.withdrawn for item in upgrades.values()) else 0
    search = request.foreseen.search(job.api) if request.foreseen else Search(job.api)
    return {
        name: [
            Users(job.about(name), request, search, upgrade, version, now) for version in upgrade.withdrawn
        ]
        for name, upgrade in upgrades.items()
    }


def _conclude(checked: CheckedCrd, users: Sequence[Users], accepting: Again) -> None:
    checked.accepting = accepting
    for item in users:
        checked.users[item.version] = item.checks
        checked.problems += item.problems(accepting)
        checked.notices += item.warnings()
    checked.apply_waivers()


def _accepting(job: Job, results: Sequence[CheckedCrd], users: dict[str, list[Users]]) -> Again:
    """The user's command, with flags for all that they can accept in the whole release."""
    plurals = Counter(checked.name.partition(".")[0] for checked in results)
    losses = []
    for checked in results:
        if paths := sorted({path for harm in checked.harms.of(Reason.DATA_LOSS) for path in harm.paths}):
            plural = checked.name.partition(".")[0]
            short = plurals[plural] == 1 and plural not in ("spec", "status", "metadata")
            losses.append(f"{plural if short else checked.name}:{','.join(paths)}")
    writers = any(item.held_by_writers for of_crd in users.values() for item in of_crd)
    saving = ("--backup", "backup") if losses and not job.backup else ()
    return Again(adding=(*("--skip-check", "Writers") * writers, *saving, *repeated("--allow-loss", losses)))
