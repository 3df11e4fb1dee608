"""The values that depend on a conversion webhook: on one that will convert them, or on one that goes."""

import contextlib
from collections.abc import AsyncIterator, Iterator, Mapping

from restow.check.checked_crd import CheckedCrd
from restow.check.crd_change import CrdChange
from restow.check.objects.clients import Clients
from restow.check.objects.harms import Effect, When
from restow.engine.job import Job
from restow.engine.one_object import ObjectMigrator
from restow.engine.proof.losses import judge
from restow.engine.proof.plan import plan_proof
from restow.engine.scan import Scan
from restow.engine.views import Views
from restow.kube import errors
from restow.kube.conversion_webhook import WebhookUnreachable, webhook_of
from restow.kube.paging import peek
from restow.kube.retries import retrying
from restow.model.crd import Crd
from restow.model.facts import Again, Fact, Notice, RestowError, restow
from restow.model.findings import Finding
from restow.model.ordinary_writes import preferred_version
from restow.model.reasons import Reason
from restow.model.schema.comparison import lossy_paths
from restow.model.schema.tree import as_stored, prune
from restow.model.values import Json

SKIPPING_WRITERS = Again(adding=("--skip-check", "Writers"))
_MOST_PATIENCE_SECONDS = 15


class Conversion:
    def __init__(self, job: Job, upgrade: CrdChange, clients: Clients, *, only_new: bool) -> None:
        """If the webhook goes, `clients` has seen every object."""
        present, release = upgrade.present, upgrade.release
        self._job = job
        self._upgrade = upgrade
        self._clients = clients
        self._trusted = "Conversion" in job.skip_checks

        # A webhook that will convert.
        self._converts = upgrade.converts and (upgrade.flips or not upgrade.same_webhook or not only_new)
        self._asks = self._converts and upgrade.can_ask_webhook and not self._trusted
        self._doubted = "" if self._trusted else doubted_version(upgrade)
        self._migrator: ObjectMigrator | None = None
        self._obstacle: RestowError | None = None  # why it could not be asked after all

        # A webhook that goes. The versions that stay will then show and take values as they are stored.
        self.ends = upgrade.drops_webhook and not self._trusted
        self.first_to = upgrade.converted_to if self.ends else ""
        self._home = self.first_to or present.storage
        staying = {*present.served} & {*release.served} - {self._home} if self.ends else set()
        # A migration that is due relabels every entry, so those show nothing of the time after it.
        self._in_use = staying & {upgrade.preferred, *(() if self.first_to else clients.labels)}
        # But a manifest stays as it is, whatever its entry says.
        self._applied = staying & clients.applied_versions - self._in_use

    async def find_appliers(self) -> None:
        """Leaves the appliers out of the check if they are skipped, or if no webhook can show their view."""
        job = self._job
        if self._applied and ("Writers" in job.skip_checks or await is_dead(job, self._upgrade.present)):
            self._applied = set()

    @property
    def versions(self) -> list[str]:
        """Returns the versions to read objects through."""
        upgrade, versions = self._upgrade, []
        if self._doubted or self._in_use or self._applied:
            versions += [upgrade.present.storage, *sorted(self._in_use | self._applied)]
        if self.first_to or self._asks:
            versions += [*upgrade.stored, self.first_to or upgrade.release.storage]
        return versions

    def effects(self, views: Mapping[str, Json]) -> Iterator[Effect]:
        """Judges one object, given by version, by what it would be without the webhook."""
        present, release, home = self._upgrade.present, self._upgrade.release, self._home
        if home not in views:
            return

        def lost(version: str, after: Json, *reasons: Reason) -> list[Finding]:
            findings = judge(views[version], after, present.schema(version), self._job.allow_loss)
            return [item for item in findings if item.reason in (Reason.DATA_LOSS, *reasons)]

        if self._doubted:
            for item in lost(home, prune(views[home], release.schema(self._doubted))):
                yield Effect(Reason.UNPROVEN, item.path, version=self._doubted, when=When.BY_KUBECTL)
        for version, view in views.items():
            if self.first_to and version != home and version in self._upgrade.stored:
                for item in lost(home, as_stored(view, present.schema(home))):
                    yield Effect(Reason.STILL_STORED, item.path, version=home, when=When.AT_ONCE)
            if version in self._in_use:
                when = When.BY_KUBECTL if version == self._upgrade.preferred else When.BY_CLIENT
                for item in lost(
                    version, as_stored(views[home], release.schema(version)), Reason.ALLOWED_LOSS
                ):
                    yield Effect(item.reason, item.path, version=version, when=when)
            elif version in self._applied and version in self._clients.applied_through(view["metadata"]):
                for item in lost(version, as_stored(views[home], release.schema(version))):
                    yield Effect(Reason.VERSION_IN_USE, item.path, version=version, when=When.BY_CLIENT)

    @contextlib.asynccontextmanager
    async def asking(self, checked: CheckedCrd, scan: Scan) -> AsyncIterator[None]:
        """Keeps a connection to the webhook for `ask`."""
        job, crd = self._job, self._upgrade.present
        async with webhook_of(crd) as webhook:
            if self._asks:
                plan = plan_proof(crd, checked.target, job.allow_loss)
                checked.notices += plan.warnings
                self._migrator = ObjectMigrator(job, plan, scan, webhook if plan.before_flip else None)
            yield

    async def ask(self, views: Views) -> list[Effect]:
        """Proves one object's conversion as a migration would."""
        try:
            findings = await self._migrator.visit(views) if self._migrator else []
        except (WebhookUnreachable, errors.MissingPermission) as error:
            self._migrator, self._obstacle = None, error  # the schemas are still worth the pass
            return []
        target = self._upgrade.release.storage
        return [Effect(**vars(item), version=target, new=self._upgrade.flips) for item in findings]

    def add_findings(self, checked: CheckedCrd) -> None:
        """Says what could not be proven, once the objects have been seen."""
        checked.problems += (harm.notice() for harm in checked.harms.of(Reason.UNPROVEN))
        checked.problems += (
            harm.notice(SKIPPING_WRITERS) for harm in checked.harms.of(Reason.VERSION_IN_USE)
        )
        target = checked.target
        if self._obstacle:
            fact = Fact("check.webhook-out-of-reach", target=target, error=self._obstacle)
            checked.add(Notice(Reason.UNPROVEN, fact))
        elif self._converts and self._trusted:
            checked.add(Notice(Reason.CONVERSION_TRUSTED, Fact("check.conversion-skipped", target=target)))
        elif self._converts and not self._asks:
            fact = Fact("check.webhook-not-in-use", target=target, storage=self._upgrade.present.storage)
            proving = restow("check", checked.name, "--to", target)
            checked.add(Notice(Reason.UNPROVEN, fact, remedies=(proving,)))


def doubted_version(upgrade: CrdChange) -> str:
    """Returns the version that kubectl will prefer, if only a webhook that cannot be asked can fill it."""
    present, release, version = upgrade.present, upgrade.release, upgrade.preferred
    known = upgrade.same_webhook and version == preferred_version(present)
    if not release.webhook or known or version is None or version == release.storage:
        return ""
    return version if lossy_paths(present.schema(present.storage), release.schema(version)) else ""


async def is_dead(job: Job, crd: Crd) -> bool:
    """Says whether the API server gets no answer from the CRD's webhook."""

    async def convert_one() -> None:
        for version in crd.served:
            await peek(job.api, crd.resource(version))

    try:
        patience = min(job.patience, _MOST_PATIENCE_SECONDS)
        await retrying(convert_one, on=(errors.WebhookDown,), patience=patience)
    except errors.WebhookDown:
        return True
    return False
