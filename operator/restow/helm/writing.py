"""Makes restow's own writes to a chart's CRDs. None leaves an owner with whom Helm would conflict."""

import contextlib
import functools
from collections.abc import AsyncIterator, Collection, Sequence

from restow.check.installer_apply import applier
from restow.helm.forecast import Forecast
from restow.kube import errors
from restow.kube.client import Api
from restow.kube.crds import find_crd
from restow.kube.editing import edit_crd, patch_as_read
from restow.kube.retries import retrying
from restow.migrate.prune import keep_on_record
from restow.model.crd import Crd
from restow.model.guard import JUDGED
from restow.model.ownership import MANAGER, entries_of
from restow.model.resources import CRDS
from restow.upgrade.applying import ChangedMeanwhile, apply_crd, create_by_apply
from restow.upgrade.interim import still_serving, while_migrating
from restow.upgrade.manifest import body_of, is_same
from restow.upgrade.planning import CrdPlan

_HELM = "helm"  # its field manager


async def apply_from_folder(api: Api, plan: CrdPlan, forecast: Forecast) -> Crd:
    """Applies a CRD of crds/. The versions in Helm's last revision stay served, or Helm would fail."""
    crd = while_migrating(plan.release, plan.present)
    if plan.present:
        named = {item.version for _, item in forecast.recorded if item.is_of(crd)}
        crd = still_serving(crd, plan.present, named)
    return await apply_crd(api, crd, plan.present)


async def apply_ahead(api: Api, plan: CrdPlan, forecast: Forecast, release: str) -> Crd:
    """Adds what the chart's objects need. It is left to Helm to move the storage flag and drop versions."""
    if (present := plan.present) is None:
        return await _create(api, plan.release, forecast, release)
    crd = still_serving(plan.release, present, {*present.served, present.storage})
    crd = crd.with_storage(present.storage)
    if applier(present):
        return await apply_crd(api, crd, present)
    webhook = {"conversion": crd.spec["conversion"]} if crd.webhook and not present.webhook else {}
    wanted = present.with_spec(versions=crd.spec["versions"], **webhook)
    return await edit_crd(api, await keep_on_record(api, present), wanted)


async def _create(api: Api, crd: Crd, forecast: Forecast, release: str) -> Crd:
    """Creates it as Helm would have, with the marks by which Helm takes it for its own."""
    body = body_of(crd, None)
    marks = {"meta.helm.sh/release-name": release, "meta.helm.sh/release-namespace": forecast.namespace}
    body["metadata"] |= {
        "labels": crd.labels | {"app.kubernetes.io/managed-by": "Helm"},
        "annotations": crd.annotations | marks,
    }
    if forecast.server_side:
        return await create_by_apply(api, body, _HELM)
    created = await api.create(CRDS.path(), body)
    entries = [item | {"manager": _HELM} for item in entries_of(created) if item["manager"] == MANAGER]
    return Crd(await api.patch(CRDS.path(name=crd.name), {"metadata": {"managedFields": entries}}))


@contextlib.asynccontextmanager
async def passes_for(api: Api, plans: Sequence[CrdPlan], *, edited: Collection[str]) -> AsyncIterator[None]:
    """Lets Helm's next change of each CRD past the guard, if the CRD is still the one that was judged."""
    marked = []

    async def mark(plan: CrdPlan) -> None:
        crd = await find_crd(api, plan.name)
        if plan.name not in edited and not is_same(crd, plan.present, but_for_the_bundle=True):
            raise ChangedMeanwhile
        if crd:
            crd = await keep_on_record(api, crd)
            marked.append(plan.name)
            await patch_as_read(
                api, crd, {"metadata": {"annotations": {JUDGED: str(crd.revision.generation)}}}
            )

    try:
        for plan in plans:
            await retrying(functools.partial(mark, plan), on=(errors.Conflict,))
        yield
    finally:
        for name in marked:
            with contextlib.suppress(errors.NotFound):
                await api.patch(CRDS.path(name=name), {"metadata": {"annotations": {JUDGED: None}}})
