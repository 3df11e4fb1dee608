"""Finds what the installer's apply does to a release's CRDs, and to those that it no longer has."""

from collections.abc import Mapping

from restow.check import installer_apply as installer
from restow.check.apply import risks
from restow.check.apply.deleting import installed_charts
from restow.check.apply.rehearsal import rehearse, rehearse_in_sandbox, try_bundle, unproven_apply
from restow.check.checked_crd import CheckedCrd
from restow.check.crd_change import CrdChange, names_of
from restow.check.deletions import HELM, Deletion, Installed, chart_of, deletions, helm_release_of, owners_of
from restow.check.request import Request
from restow.engine.job import Job
from restow.files.reading import helm_source
from restow.kube import errors
from restow.kube.apiservers import minor_version
from restow.kube.client import Api
from restow.kube.crds import find_crd
from restow.kube.paging import objects
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice
from restow.model.reasons import Reason
from restow.model.resources import CRDS, SERVICES
from restow.model.values import Json, dig

_OVER_STORED_VERSIONS = (Reason.STORED_VERSION_REMOVED, Reason.NO_SHARED_VERSION)


class ApplyCheck:
    def __init__(
        self, job: Job, request: Request, results: Mapping[str, CheckedCrd], sandbox: Api | None
    ) -> None:
        self.doomed: dict[str, Deletion] = {}
        self._api = job.api
        self._skip = job.skip_checks
        self._request = request
        self._sandbox = sandbox
        self._as_installer = "Installer" not in job.skip_checks
        self._written = {crd.name: crd for crd in request.files.crds}
        self._present = [item.present for item in results.values() if item.present]
        self._live: list[Json] = []  # the metadata of every CRD
        self._cannot_list: errors.MissingPermission | None = None
        self._installed: dict[str, Installed] = {}

    async def look_around(self) -> None:
        """Reads the cluster's other CRDs and its Helm releases, and finds what would be deleted."""
        foreseen, charts = self._request.foreseen, self._request.files.charts
        try:
            self._live = [item["metadata"] async for item in objects(self._api, CRDS, metadata_only=True)]
        except errors.MissingPermission as error:
            self._cannot_list = error
        names = {name for crd in self._present if (name := helm_release_of(crd.metadata))}
        if (names or charts) and not foreseen:
            self._installed = await installed_charts(self._api, names, charts)
        if "Deletions" not in self._skip:
            guessed = deletions(self._live, self._written, charts, self._installed)
            self.doomed = {item.name: item for item in (foreseen.deletions if foreseen else guessed)}

    async def examine(self, checked: CheckedCrd) -> None:
        """Adds what can go wrong with one CRD's apply. Afterwards `checked` is about what that will leave."""
        written, present = self._written[checked.name], checked.present
        if self._sandbox and checked.change != "unchanged":
            _compare_servers(checked, self._sandbox.server_version, self._api.server_version)
        if present:
            merge = installer.as_merged if self._as_installer else installer.with_legacy_flag
            checked.arrives_as(merge(present, written), present)
        worth_trying = all(problem.reason in _OVER_STORED_VERSIONS for problem in checked.refusals)
        exact = worth_trying and await self._rehearse(checked, written, present)
        prunable = present and any(owners_of(present.metadata)) and "Deletions" not in self._skip
        if self._cannot_list and (present is None or prunable):
            checked.add(Notice(Reason.UNPROVEN, Fact("check_apply.no-list", error=self._cannot_list)))
        if present is None or names_of(present) != names_of(written):
            checked.add(*risks.name_clashes(written, present, await self._neighbours(written)))
        if service := dig(risks.new_webhook(written, present), "service"):
            await self._look_for(service, checked)
        if checked.upgrade:
            self._examine_upgrade(checked, checked.upgrade, written)
            if "Conversion" not in self._skip and risks.distrusts_webhook(checked.upgrade, exact=exact):
                checked.change = "changed"
                checked.add(*await try_bundle(checked.upgrade.release, self._request.files.others))

    def _examine_upgrade(self, checked: CheckedCrd, upgrade: CrdChange, written: Crd) -> None:
        if upgrade.release.spec.get("preserveUnknownFields") and "preserveUnknownFields" not in written.spec:
            checked.notes.append(Fact("check_apply.legacy-flag-stays"))
        if upgrade.release.webhook and not written.webhook:
            checked.add(Notice(Reason.CLUSTER_DIFFERS, Fact("check_apply.webhook-stays")))
        if self._may_have_left_its_chart(upgrade.present, written):
            fact = Fact("check_apply.no-rendering", release=helm_release_of(upgrade.present.metadata))
            checked.add(Notice(Reason.APPLY_NOT_REHEARSED, fact))
        if self._as_installer:
            checked.add(*risks.helm_obstacles(upgrade, helm_source(written), self._installed))

    def _may_have_left_its_chart(self, present: Crd, written: Crd) -> bool:
        """Only a rendering of the CRD's own chart shows whether the templates still have it."""
        if self._request.foreseen or "Deletions" in self._skip or present.name in self.doomed:
            return False
        owner = next((owner for owner in owners_of(present.metadata) if owner.kind == HELM), None)
        if owner is None or owner.spares:
            return False
        if (record := self._installed.get(owner.name)) is None:
            return not chart_of(written)
        return present.name in record.crds and chart_of(written) != record.chart

    def _apply(self, written: Crd, present: Crd | None) -> installer.Apply:
        if present:
            usual = installer.planned_apply if self._as_installer else installer.plain_update
            return (self._request.apply or usual)(present, installer.with_stored_versions(written, present))
        manifest = installer.manifest_of(written)
        client_side = self._as_installer and any(map(installer.applied_client_side, self._present))
        return installer.Apply(installer.as_applied(written, manifest) if client_side else manifest)

    async def _rehearse(self, checked: CheckedCrd, written: Crd, present: Crd | None) -> bool:
        """Returns whether the dry run has shown what becomes of the parts that others own."""
        apply, expected = self._apply(written, present), checked.release or written
        try:
            rehearsed, merges = await rehearse(self._api, apply, present), isinstance(apply.body, dict)
        except errors.MissingPermission as error:
            if checked.upgrade and not checked.upgrade.touches:
                return False
            checked.add(Notice(Reason.APPLY_NOT_REHEARSED, Fact("check_apply.not-rehearsed", error=error)))
            if self._sandbox is None:
                checked.add(*unproven_apply(written, present, error))
                return False
            whole = installer.with_stored_versions(expected, present) if present else expected
            rehearsed, merges = await rehearse_in_sandbox(self._sandbox, whole, present), False
        checked.add(*rehearsed.notices)
        checked.rehearsed = result = rehearsed.result
        if not (present and result):
            return False
        spec = result.spec | {
            "versions": [v for v in result.spec["versions"] if v["name"] in written.versions]
        }
        if not merges:
            spec |= {key: expected.spec.get(key) for key in ("names", "conversion", "preserveUnknownFields")}
        checked.arrives_as(Crd(written.raw | {"spec": spec}), present)
        return merges

    async def _neighbours(self, release: Crd) -> list[Crd]:
        """Returns the other CRDs of its group, as they will be."""
        names = {item["name"] for item in self._live if item["name"].partition(".")[2] == release.group}
        others = [await find_crd(self._api, name) for name in sorted(names - self._written.keys())]
        return [*filter(None, others), *self._written.values()]

    async def _look_for(self, service: Json, checked: CheckedCrd) -> None:
        """Warns if a new webhook's Service is nowhere. `helm template` may leave out its namespace."""
        namespace, name = service["namespace"], service["name"]
        for obj in self._request.files.others:
            where = (
                obj.get("kind"),
                dig(obj, "metadata", "namespace") or namespace,
                dig(obj, "metadata", "name"),
            )
            if where == ("Service", namespace, name):
                return
        try:
            await self._api.get(SERVICES.path(namespace, name))
        except (errors.NotFound, errors.NamespaceMissing, errors.MissingPermission) as error:
            hidden = error if isinstance(error, errors.MissingPermission) else None
            fact = Fact("check_apply.no-service", namespace=namespace, name=name, error=hidden)
            checked.add(Notice(Reason.WEBHOOK_SERVICE_MISSING, fact))


def _compare_servers(checked: CheckedCrd, sandbox: str, cluster: str) -> None:
    """A later API server accepts rules that an earlier one cannot compile."""
    fact = Fact("check.other-sandbox", sandbox=sandbox, cluster=cluster)
    if minor_version(sandbox) > minor_version(cluster):
        checked.add(Notice(Reason.RULES_NOT_CHECKED, fact))
    elif minor_version(sandbox) < minor_version(cluster):
        checked.notes.append(fact)
