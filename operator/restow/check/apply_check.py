"""What happens when the installer applies a release: to its CRDs, and to those that it no longer has."""

import contextlib
import functools
from collections.abc import Sequence

from restow.check import apply_risks
from restow.check.ca_bundle import try_bundle
from restow.check.checked_crd import CheckedCrd
from restow.check.crd_change import CrdChange, names_of
from restow.check.deletions import FLUX, HELM, Deletion, chart_of, deletions, owners_of
from restow.check.helm_charts import Installed, helm_release_of, installed_charts
from restow.check.installer_apply import (
    Apply,
    applied_client_side,
    as_applied,
    as_merged,
    manifest_of,
    plain_update,
    planned_apply,
    with_legacy_flag,
    with_stored_versions,
)
from restow.check.rehearsal import rehearse, rehearse_in_sandbox, unproven_apply
from restow.check.request import Request
from restow.engine import backup
from restow.engine.job import Job
from restow.files.reading import helm_source
from restow.kube import errors
from restow.kube.client import METADATA_LIST, Api
from restow.kube.crds import find_crd
from restow.kube.paging import objects
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice
from restow.model.reasons import Reason
from restow.model.resources import CRDS, Resource
from restow.model.values import Json, dig

_SERVICES = Resource("", "v1", "services")
_KUSTOMIZATIONS = Resource("kustomize.toolkit.fluxcd.io", "v1", "kustomizations")
_OVER_STORED_VERSIONS = (Reason.STORED_VERSION_REMOVED, Reason.NO_SHARED_VERSION)


def _leaves(checked: CheckedCrd, present: Crd, release: Crd) -> None:
    checked.release, checked.upgrade = release, CrdChange(present, release)
    checked.change = "changed" if checked.upgrade.changes else "unchanged"


class ApplyCheck:
    def __init__(
        self, job: Job, results: Sequence[CheckedCrd], request: Request, sandbox: Api | None
    ) -> None:
        self._job = job
        self._api = job.api
        self._skip = job.skip_checks
        self._files = request.files
        self._foreseen = request.foreseen
        self._own_apply = request.apply
        self._sandbox = sandbox
        self._releases = {item.name: item.release for item in results if item.release}
        self._present = {item.name: item.upgrade.present for item in results if item.upgrade}
        self._sources = {item.name: helm_source(item.written) for item in results if item.written}
        self._live: list[Json] = []  # the metadata of every CRD
        self._cannot_list: errors.MissingPermission | None = None
        self._installed: dict[str, Installed] = {}

    async def look_around(self) -> None:
        try:
            self._live = [item["metadata"] async for item in objects(self._api, CRDS, metadata_only=True)]
        except errors.MissingPermission as error:
            self._cannot_list = error
        names = {name for crd in self._present.values() if (name := helm_release_of(crd.metadata))}
        if (names or self._files.charts) and not self._foreseen:
            self._installed = await installed_charts(self._api, names, self._files.charts)

    async def examine(self, checked: CheckedCrd) -> None:
        """Afterwards `checked` is about the CRD that the apply will leave."""
        written, present = self._releases[checked.name], self._present.get(checked.name)
        if present:
            merge = with_legacy_flag if "Installer" in self._skip else as_merged
            _leaves(checked, present, merge(present, written))
        worth_trying = all(problem.reason in _OVER_STORED_VERSIONS for problem in checked.refusals)
        exact = worth_trying and await self._rehearse(checked, written, present)
        prunable = present and any(owners_of(present.metadata)) and "Deletions" not in self._skip
        if self._cannot_list and (present is None or prunable):
            checked.problems.append(
                Notice(Reason.UNPROVEN, Fact("check_apply.no-list", error=self._cannot_list))
            )
        if present is None or names_of(present) != names_of(written):
            checked.problems += apply_risks.name_clashes(written, present, await self._neighbours(written))
        if service := dig(apply_risks.new_webhook(written, present), "service"):
            checked.notices += await self._missing_service(service)
        if checked.upgrade:
            await self._examine_upgrade(checked, checked.upgrade, written)
        if checked.upgrade and "Conversion" not in self._skip:
            await try_bundle(checked, checked.upgrade, self._files.others, exact=exact)

    async def _examine_upgrade(self, checked: CheckedCrd, upgrade: CrdChange, written: Crd) -> None:
        if upgrade.release.spec.get("preserveUnknownFields") and "preserveUnknownFields" not in written.spec:
            checked.notes.append(Fact("check_apply.legacy-flag-stays"))
        if upgrade.release.webhook and not written.webhook:
            checked.notices.append(Notice(Reason.CLUSTER_DIFFERS, Fact("check_apply.webhook-stays")))
        if self._may_have_left_its_chart(upgrade.present, written):
            fact = Fact("check_apply.no-rendering", release=helm_release_of(upgrade.present.metadata))
            checked.notices.append(Notice(Reason.APPLY_NOT_REHEARSED, fact))
        if "Installer" not in self._skip:
            for notice in apply_risks.helm_obstacles(upgrade, self._sources[checked.name], self._installed):
                warns = notice.reason == Reason.HELM_WILL_NOT_UPGRADE
                (checked.notices if warns else checked.problems).append(notice)

    def _may_have_left_its_chart(self, present: Crd, written: Crd) -> bool:
        """Only a rendering of the CRD's own chart shows whether the templates still have it."""
        if self._foreseen or "Deletions" in self._skip or present.name in self.doomed:
            return False
        owner = next((owner for owner in owners_of(present.metadata) if owner.kind == HELM), None)
        if owner is None or owner.spares:
            return False
        if (record := self._installed.get(owner.name)) is None:
            return not chart_of(written)
        return present.name in record.crds and chart_of(written) != record.chart

    def _apply(self, release: Crd, present: Crd | None) -> Apply | Json:
        as_installer = "Installer" not in self._skip
        if present:
            plan = self._own_apply or (planned_apply if as_installer else plain_update)
            return plan(present, with_stored_versions(release, present))
        client_side = as_installer and any(map(applied_client_side, self._present.values()))
        return as_applied(release, manifest_of(release)) if client_side else manifest_of(release)

    async def _rehearse(self, checked: CheckedCrd, written: Crd, present: Crd | None) -> bool:
        """Returns whether the dry run has shown what becomes of the parts that others own."""
        apply, expected = self._apply(written, present), checked.release or written
        try:
            rehearsed = await rehearse(self._api, written, apply, present)
            merges = isinstance(apply, Apply) and isinstance(apply.body, dict)
        except errors.MissingPermission as error:
            if checked.upgrade and not checked.upgrade.touches:
                return False
            checked.notices.append(
                Notice(Reason.APPLY_NOT_REHEARSED, Fact("check_apply.not-rehearsed", error=error))
            )
            if self._sandbox is None:
                checked.problems += unproven_apply(written, present, error)
                return False
            whole = with_stored_versions(expected, present) if present else expected
            rehearsed, merges = await rehearse_in_sandbox(self._sandbox, whole, present), False
        checked.problems += rehearsed.problems
        checked.notices += rehearsed.warnings
        checked.rehearsed = result = rehearsed.result
        if present and result:
            versions = [item for item in result.spec["versions"] if item["name"] in written.versions]
            kept = result.spec | {"versions": versions}
            if not merges:
                kept |= {
                    key: expected.spec.get(key) for key in ("names", "conversion", "preserveUnknownFields")
                }
            _leaves(checked, present, Crd(written.raw | {"spec": kept}))
        return merges and result is not None

    async def _neighbours(self, release: Crd) -> list[Crd]:
        """The other CRDs of its group, as they will be."""
        names = {item["name"] for item in self._live if item["name"].partition(".")[2] == release.group}
        others = [await find_crd(self._api, name) for name in sorted(names - self._releases.keys())]
        return [*filter(None, others), *self._releases.values()]

    async def _missing_service(self, service: Json) -> list[Notice]:
        if apply_risks.has_service(service, self._files.others):
            return []
        try:
            await self._api.get(_SERVICES.path(service["namespace"], service["name"]))
        except (errors.NotFound, errors.NamespaceMissing, errors.MissingPermission) as error:
            hidden = error if isinstance(error, errors.MissingPermission) else None
            fact = Fact(
                "check_apply.no-service", namespace=service["namespace"], name=service["name"], error=hidden
            )
            return [Notice(Reason.WEBHOOK_SERVICE_MISSING, fact)]
        return []

    @functools.cached_property
    def doomed(self) -> dict[str, Deletion]:
        written = {crd.name: crd for crd in self._files.crds}
        guessed = deletions(self._live, written, self._files.charts, self._installed)
        found = self._foreseen.deletions if self._foreseen else guessed
        return {} if "Deletions" in self._skip else {item.name: item for item in found}

    async def examine_deletion(self, checked: CheckedCrd) -> None:
        deletion = self.doomed[checked.name]
        if await self._prunes(deletion) and (crd := await find_crd(self._api, checked.name)):
            notice = deletion.notice(await self._count(crd))
            checked.deleted = crd if deletion.related else None
            if notice.reason == Reason.CRD_REMOVED:
                checked.notices.append(notice)
                return
            checked.block([notice])
            if self._job.backup:
                await backup.save_before_deletion(self._api, self._job.backup, crd)
                checked.notes.append(Fact("check_apply.saved", folder=str(self._job.backup)))

    async def _prunes(self, deletion: Deletion) -> bool:
        if deletion.owner.kind == FLUX:
            with contextlib.suppress(errors.MissingPermission, errors.NotServed, errors.NotFound):
                source = await self._api.get(_KUSTOMIZATIONS.path(*deletion.owner.name.split("/", 1)))
                return bool(dig(source, "spec", "prune"))
        return True

    async def _count(self, crd: Crd) -> int | None:
        for version in (version for version in (*crd.stored, *crd.served) if version in crd.served):
            with contextlib.suppress(errors.ApiError):
                page = await self._api.get(crd.resource(version).path(), {"limit": 1}, accept=METADATA_LIST)
                metadata = page["metadata"]
                if "remainingItemCount" in metadata or not metadata.get("continue"):
                    return len(page["items"] or ()) + int(metadata.get("remainingItemCount", 0))
        return None
