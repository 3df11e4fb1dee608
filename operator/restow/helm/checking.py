"""Hands what a Helm command would do to the judge of releases. This is the whole of `check -- helm`."""

import asyncio
from collections.abc import Collection
from dataclasses import replace

from restow.check.checked_crd import CheckedCrd
from restow.check.installer_apply import Apply, planned_apply
from restow.check.live_check import check_release
from restow.check.request import Request
from restow.engine.job import Job
from restow.files.reading import Release
from restow.helm.effects import Effects, effects_of
from restow.helm.forecast import foresee
from restow.helm.program import Helm
from restow.kube.crds import find_crd
from restow.model.crd import Crd
from restow.upgrade.manifest import own_apply


async def check_command(job: Job, helm: Helm, request: Request) -> list[CheckedCrd]:
    effects = await look_ahead(job, helm, helped=False)
    return await check_release(job, request_for(effects, request))


async def look_ahead(job: Job, helm: Helm, *, helped: bool) -> Effects:
    """Asks Helm and the cluster what the command would do. With `helped`, restow upgrade runs it."""
    forecast = await foresee(job.api, helm)
    found = await asyncio.gather(*(find_crd(job.api, name) for name in forecast.crd_names))
    return effects_of(helm.command, forecast, {crd.name: crd for crd in found if crd}, helped=helped)


def request_for(effects: Effects, given: Request, *, but: Collection[str] = ()) -> Request:
    """Returns the user's request, with the chart's CRDs as its release."""

    def apply(present: Crd, release: Crd) -> Apply:
        return (own_apply if release.name in effects.by_restow else planned_apply)(present, release)

    crds = [crd for name, crd in (effects.by_helm | effects.by_restow).items() if name not in but]
    others = [item.raw for item in effects.forecast.applied if not item.is_crd]
    return replace(given, files=Release((), crds, others, set()), foreseen=effects.foreseen, apply=apply)
