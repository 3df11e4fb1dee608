"""Reads from the cluster what an installer would delete, and what would go with it."""

import contextlib
from collections.abc import Collection

from restow.check.checked_crd import CheckedCrd
from restow.check.deletions import FLUX, Deletion, Installed, Owner
from restow.engine import backup
from restow.engine.job import Job
from restow.files.parsing import parse_documents
from restow.kube import errors
from restow.kube.client import Api
from restow.kube.crds import find_crd
from restow.kube.paging import count_in, peek
from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact
from restow.model.reasons import Reason
from restow.model.resources import Resource
from restow.model.values import dig
from restow.retire.checks.helm_releases import current_releases

_KUSTOMIZATIONS = Resource("kustomize.toolkit.fluxcd.io", "v1", "kustomizations")
_CRD = "CustomResourceDefinition"


async def installed_charts(api: Api, names: Collection[str], charts: Collection[str]) -> dict[str, Installed]:
    """Returns the Helm releases of these names or charts. It is empty if Helm's records may not be read."""
    found: dict[str, Installed] = {}
    with contextlib.suppress(errors.MissingPermission):
        async for release in current_releases(api, []):
            chart = str(dig(release.content, "chart", "metadata", "name"))
            if release.name in names or chart in charts:
                with contextlib.suppress(BadInput):
                    documents = parse_documents(str(release.content.get("manifest")).encode(), release.name)
                    crds = [item.value for item in documents if dig(item.value, "kind") == _CRD]
                    found[release.name] = Installed(chart, {dig(crd, "metadata", "name") for crd in crds})
    return found


async def examine_deletion(job: Job, checked: CheckedCrd, deletion: Deletion) -> None:
    """Blocks a deletion that takes objects with it, and saves them if the job has a backup."""
    crd = await find_crd(job.api, checked.name) if await _prunes(job.api, deletion.owner) else None
    if crd is None:
        return
    notice = deletion.notice(await _count(job.api, crd))
    checked.deleted = crd if deletion.related else None
    if notice.reason == Reason.CRD_REMOVED:
        checked.add(notice)
        return
    checked.block([notice])
    if job.backup:
        await backup.save_before_deletion(job.api, job.backup, crd)
        checked.notes.append(Fact("check_apply.saved", folder=str(job.backup)))


async def _prunes(api: Api, owner: Owner) -> bool:
    if owner.kind == FLUX:
        with contextlib.suppress(errors.MissingPermission, errors.NotServed, errors.NotFound):
            source = await api.get(_KUSTOMIZATIONS.path(*owner.name.split("/", 1)))
            return bool(dig(source, "spec", "prune"))
    return True


async def _count(api: Api, crd: Crd) -> int | None:
    for version in crd.listable:
        with contextlib.suppress(errors.ApiError):
            page = await peek(api, crd.resource(version))
            metadata = page["metadata"]
            if "remainingItemCount" in metadata or not metadata.get("continue"):
                return count_in(page)
    return None
