"""Judges one changed CRD by a cluster's objects. It knows nothing of files, installers or reports."""

from collections.abc import Iterator, Sequence

from restow.check.checked_crd import CheckedCrd, paired
from restow.check.crd_change import CrdChange
from restow.check.differences.schemas import LOSSES, erasures
from restow.check.differences.versions import still_converted
from restow.check.objects.clients import Clients
from restow.check.objects.conversion import Conversion, doubted_version
from restow.check.objects.harms import Effect
from restow.check.objects.losses import Losses
from restow.check.objects.rules import rules_for, rules_stand_in
from restow.check.objects.scan import ObjectScan, Observer, read_metadata
from restow.check.objects.untried import add_untried
from restow.check.objects.writes import plan_writes, unproven_rules
from restow.engine.job import Job
from restow.kube.client import Api
from restow.model.crd import Crd
from restow.model.facts import Notice
from restow.model.outcome import Outcome
from restow.model.ownership import entries_in, version_of
from restow.model.prunes import foreign_prune, unproven_prune
from restow.model.reasons import Reason
from restow.model.schema.comparison import lossy_paths
from restow.model.values import Json, name_of


async def try_on_objects(
    job: Job,
    checked: CheckedCrd,
    observers: Sequence[Observer],
    sandbox: Api | None,
    *,
    only_new: bool = False,
) -> None:
    """Adds what the change does to each object. With `only_new`, it proves no conversion under way."""
    upgrade = checked.upgrade
    assert upgrade
    if await rules_stand_in(job, checked, upgrade):
        return
    clients, narrowed = Clients(upgrade.present), _narrowed(checked, upgrade)
    if narrowed or upgrade.drops_webhook:  # one object's client may write any other, so all must be known
        await read_metadata(job, upgrade.present, Outcome(name=checked.name), [clients.observe])
    conversion = Conversion(job, upgrade, clients, only_new=only_new)
    await conversion.find_appliers()
    used = [version for version in narrowed if clients.through(version)]
    losses = Losses(upgrade, job.allow_loss, used, conversion.first_to)
    writes = plan_writes(upgrade, checked.differences, job.api, sandbox)
    rules = rules_for(job, checked, upgrade, sandbox)

    if conversion.first_to:
        checked.problems.insert(0, still_converted(upgrade))  # before the scan, which a dead webhook stops
    trying = [item for item in writes if item.matter]
    await ObjectScan(job, checked, losses, conversion, trying, rules, [clients.observe, *observers]).run()

    if rules:
        rules.add_findings(checked)
    if checked.tally.total or not upgrade.present.served:
        checked.add(*losses.unseen(), *_unproven_prunes(upgrade, clients, conversion))
        conversion.add_findings(checked)
    else:  # there is no object to migrate
        checked.problems[:] = [item for item in checked.problems if item.reason != Reason.STILL_STORED]
    if not checked.stopped_by(Reason.RELEASE_REFUSED):  # or the rules may not even compile
        checked.problems += unproven_rules([item.validator for item in writes])
    add_untried(checked, upgrade, {item.version for item in writes}, clients)


async def judge_change(job: Job, present: Crd, proposed: Crd) -> CheckedCrd:
    """Judges a change as the API server would store it. No object is read if the schemas show it harmless."""
    checked = paired(present, proposed)
    upgrade, checked.allow_loss = checked.upgrade, job.allow_loss
    assert upgrade
    checked.compare(upgrade)
    writes = plan_writes(upgrade, checked.differences, job.api, None)

    def note_stale_entries(metadata: Json) -> None:
        named = {*map(version_of, entries_in(metadata))}.intersection(upgrade.removed)
        effects = (Effect(Reason.STALE_MANAGED_FIELDS, version=version) for version in named)
        checked.harms.record(name_of(metadata), effects)

    if not checked.refusals and (any(item.stricter for item in writes) or _may_lose(checked, upgrade)):
        with job.recording(checked):
            await try_on_objects(job, checked, [note_stale_entries], None, only_new=True)
    else:
        add_untried(checked, upgrade, {item.version for item in writes}, Clients(present))
    return checked


def _may_lose(checked: CheckedCrd, upgrade: CrdChange) -> bool:
    """Says whether the change can take a value or an owner from an object that exists."""
    converts_anew = upgrade.converts and (upgrade.flips or not upgrade.same_webhook)
    if upgrade.removed or upgrade.drops_webhook or converts_anew or doubted_version(upgrade):
        return True
    present, release = upgrade.present, upgrade.release
    changes = [item for item in checked.differences if not item.stored_as or item.version in upgrade.stored]
    changes += (item for version in release.served for item in erasures(upgrade, version))
    holders = [present.schema(version) for version in upgrade.stored if version in present.versions]
    lost = [item.path for item in changes if item.reason in LOSSES]
    return any(release.webhook or schema.at(path) for path in lost for schema in holders)


def _narrowed(checked: CheckedCrd, upgrade: CrdChange) -> list[str]:
    """Returns the versions, other than kubectl's, through which a write would take more than today."""
    if not upgrade.changes:
        return []
    own = {item.version for item in checked.differences if item.reason in LOSSES and not item.stored_as}
    others = {*upgrade.release.served} - {upgrade.release.storage, upgrade.preferred}
    return [version for version in others if version in own or any(erasures(upgrade, version))]


def _unproven_prunes(upgrade: CrdChange, clients: Clients, conversion: Conversion) -> Iterator[Notice]:
    """Finds the versions that etcd may hold though storedVersions lacks them, if that would cost objects."""
    if not (clients.has_idle_objects and upgrade.changes):
        return
    present, release = upgrade.present, upgrade.release
    for version in present.versions:
        if version in upgrade.removed or conversion.ends:
            if notice := unproven_prune(present, version):
                yield notice
        elif notice := foreign_prune(present, version):
            # Unserved, it no longer shows what a rewrite would take.
            hidden = version in upgrade.withdrawn and not release.webhook
            homes = (version, release.storage) if hidden else (version,)
            if any(lossy_paths(present.schema(version), release.schema(home)) for home in homes):
                yield notice
