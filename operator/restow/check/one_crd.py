"""Judges one changed CRD by a cluster's objects. It knows nothing of files, installers or reports."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from restow.check.checked_crd import CheckedCrd
from restow.check.clients import Clients
from restow.check.comparing import compare, paired, still_converted
from restow.check.crd_change import CrdChange
from restow.check.harms import Effect, Harm
from restow.check.loss_plan import LossPlan
from restow.check.object_scan import MetadataScan, ObjectScan, Observer
from restow.check.object_trials import ObjectTrials
from restow.check.ruled_scan import RuledScan, rules_stand_in
from restow.check.schema_changes import LOSSES, erasures
from restow.check.tried_changes import report_differences
from restow.engine.job import Job
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice, RestowError, restow
from restow.model.former_labels import version_of
from restow.model.ordinary_writes import preferred_version
from restow.model.outcome import Outcome
from restow.model.prunes import foreign_prune, unproven_prune
from restow.model.reasons import Reason
from restow.model.schema.comparison import lossy_paths
from restow.model.values import Json, object_name


@dataclass(frozen=True)
class Judgement:
    harms: Sequence[Harm]  # certain, to objects that exist, and of this change's making
    given_up: Sequence[Harm]  # the losses that the job allows
    risks: Sequence[Notice]  # what is unproven, may harm a later write, or was so before
    objects: int  # how many were read


async def judge_change(job: Job, present: Crd, proposed: Crd) -> Judgement:
    """`proposed` is as the API server would store it. No object is read if the schemas show it harmless."""
    checked, upgrade = paired(present, proposed), CrdChange(present, proposed)
    checked.allow_loss = job.allow_loss
    compare(checked, upgrade)
    trials = ObjectTrials(job.api, None, upgrade, checked.differences)

    def note_stale_entries(metadata: Json) -> None:
        named = {*map(version_of, metadata.get("managedFields") or ())}.intersection(upgrade.removed)
        effects = (Effect(Reason.STALE_MANAGED_FIELDS, version=version) for version in named)
        checked.harms.record(object_name(metadata.get("namespace"), metadata["name"]), effects)

    if checked.refused or (trials.idle and not _may_lose(checked, upgrade)):
        report_differences(checked, trials.tried, Clients(present))
    else:
        with job.recording(checked):
            await try_on_objects(job, checked, trials, note_stale_entries, only_new=True)
    harms = [harm for harm in checked.harms if harm.certain]
    given_up = [harm for harm in checked.harms.of(Reason.ALLOWED_LOSS) if harm.new]
    earlier = [harm.notice() for harm in checked.harms if harm.blocks and not harm.new]
    told = {harm.reason for harm in (*harms, *given_up)}
    risks = [item for item in (*checked.problems, *checked.warnings) if item.reason not in told]
    return Judgement(harms, given_up, risks + earlier, checked.tally.total)


def _may_lose(checked: CheckedCrd, upgrade: CrdChange) -> bool:
    """Whether the change can take a value or an owner from an object that exists."""
    present, plan = upgrade.present, LossPlan(upgrade)
    changes = [item for item in checked.differences if not item.stored_as or item.version in upgrade.stored]
    changes += (item for version in upgrade.release.served for item in erasures(upgrade, version))
    holders = [present.schema(version) for version in upgrade.stored if version in present.versions]
    converts_anew = plan.converts and (upgrade.flips or not upgrade.same_webhook)
    return bool(upgrade.removed or upgrade.drops_webhook or converts_anew or plan.doubted) or any(
        item.reason in LOSSES and (upgrade.release.webhook or any(schema.at(item.path) for schema in holders))
        for item in changes
    )


async def try_on_objects(
    job: Job, checked: CheckedCrd, trials: ObjectTrials, observe: Observer, *, only_new: bool = False
) -> None:
    """With `only_new`, a conversion that the cluster already has under way is not proven again."""
    upgrade = checked.upgrade
    assert upgrade
    if await rules_stand_in(job, checked, upgrade):
        return
    present, clients = upgrade.present, Clients(upgrade.present)
    losses = LossPlan(upgrade, job.allow_loss, trusts_conversion="Conversion" in job.skip_checks)
    # One object's client may write any other.
    if (narrowed := _narrowed(checked, upgrade)) or upgrade.drops_webhook:
        await MetadataScan(job, present, Outcome(name=checked.name), clients.observe).run()
        used = [version for version in narrowed if clients.through(version)]
        losses = replace(losses, used=used, labelled=clients.labels)

    def observe_all(metadata: Json) -> None:
        clients.observe(metadata)
        observe(metadata)

    converts = losses.converts and (upgrade.flips or not upgrade.same_webhook or not only_new)
    asks = converts and losses.can_ask_webhook and not losses.trusts_conversion
    if losses.converted_to:
        checked.problems.insert(0, still_converted(upgrade))  # before the scan, which a dead webhook stops
    scan = (RuledScan if job.rules else ObjectScan)(job, checked, losses, trials, observe_all, asks=asks)
    await scan.run()
    if checked.tally.total or not present.served:
        checked.problems += [*losses.unseen_losses(), *_unproven_prunes(upgrade, clients, losses)]
        checked.problems += (harm.notice() for harm in checked.harms.of(Reason.UNPROVEN))
        checked.notices += losses.unprovable_later()
        if converts and (scan.obstacle or not asks):
            _conversion_not_asked(checked, upgrade, scan.obstacle, skipped=losses.trusts_conversion)
    else:
        checked.problems[:] = [item for item in checked.problems if item.reason != Reason.STILL_STORED]
    if not checked.stopped_by(Reason.RELEASE_REFUSED):  # or the rules may not even compile
        checked.problems += trials.unproven()
    report_differences(checked, trials.tried, clients)


def _narrowed(checked: CheckedCrd, upgrade: CrdChange) -> list[str]:
    """The versions, other than kubectl's, through which a write would take more than it does today."""
    release = upgrade.release
    own = {item.version for item in checked.differences if item.reason in LOSSES and not item.stored_as}
    others = {*release.served} - {release.storage, preferred_version(release)} if upgrade.changes else ()
    return [version for version in others if version in own or erasures(upgrade, version)]


def _unproven_prunes(upgrade: CrdChange, clients: Clients, losses: LossPlan) -> Iterator[Notice]:
    """Finds the versions that etcd may hold though storedVersions lacks them, if that would cost objects."""
    present, release = upgrade.present, upgrade.release
    unconverted = upgrade.drops_webhook and not losses.trusts_conversion
    for version in present.versions if clients.has_idle_objects and upgrade.changes else ():
        if version in upgrade.removed or unconverted:
            yield from filter(None, [unproven_prune(present, version)])
        elif notice := foreign_prune(present, version):
            # Unserved, it no longer shows what a rewrite would take.
            hidden = version in upgrade.withdrawn and not release.webhook
            after = [release.schema(name) for name in (version, *[release.storage] * hidden)]
            yield from [notice] if any(lossy_paths(present.schema(version), item) for item in after) else ()


def _conversion_not_asked(
    checked: CheckedCrd, upgrade: CrdChange, obstacle: RestowError | None, *, skipped: bool
) -> None:
    target = checked.target
    if skipped:
        checked.notices.append(
            Notice(Reason.CONVERSION_TRUSTED, Fact("check.conversion-skipped", target=target))
        )
    elif obstacle:
        fact = Fact("check.webhook-out-of-reach", target=target, error=obstacle)
        checked.problems.append(Notice(Reason.UNPROVEN, fact))
    else:
        fact = Fact("check.webhook-not-in-use", target=target, storage=upgrade.present.storage)
        checked.problems.append(
            Notice(Reason.UNPROVEN, fact, remedies=(restow("check", checked.name, "--to", target),))
        )
