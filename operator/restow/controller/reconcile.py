"""This is one look at a CRD and its Migrations, from start to end.

A look reads both afresh, so an event is only a reason to look. It makes a Migration if one is wanted,
decides which Migration works, ends the others, and takes that one as far as it can go.
"""

import structlog

from restow.controller.look import Look, Queued, Settling
from restow.controller.migration_steps import MigrationSteps
from restow.controller.status_updates import Outdated, enter, save, warn
from restow.controller.storage_version_migrations import Requests
from restow.kube import errors
from restow.kube.client import Api
from restow.kube.crds import find_crd
from restow.kube.editing import hand_back
from restow.kube.paging import objects
from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact, Notice, RestowError
from restow.model.installers import handed_back
from restow.model.migration import automatic, lifecycle
from restow.model.migration.permits import UpTo, permit_for
from restow.model.migration.precedence import Ruling, arbitrate, fault_of, uid_mark
from restow.model.migration.resource import Migration
from restow.model.migration.status import Phase
from restow.model.reasons import Reason
from restow.model.resources import MIGRATIONS
from restow.model.values import Json
from restow.report.wording import words

log = structlog.get_logger()


async def reconcile(look: Look) -> None:
    api, policy = look.job.api, look.policy
    crd, names, migrations = await find_crd(api, look.name), set(), []
    async for raw in objects(api, MIGRATIONS):
        names.add(raw["metadata"]["name"])
        if raw["spec"]["crd"] == look.name:
            migrations.append(_noted(look, raw))
    if crd:
        await look.grants.cover(crd.name)
    requests = Requests(look)
    await requests.read()

    ruling = arbitrate(crd, migrations)
    # One that cannot be read may be the one that holds this CRD back on purpose.
    claimed = ruling.active or any(item.live and item.damage for item in migrations)
    if crd and crd.stale and not crd.deleting and not claimed:
        wanted = requests.migration_for(crd, names)
        if policy.chooses(crd):
            wanted = automatic.automatic_migration(crd, policy, ruling.predecessors, names)
        if wanted:
            migrations.append(_noted(look, await api.create(MIGRATIONS.path(), wanted)))
            ruling = arbitrate(crd, migrations)
    for migration in migrations:
        if not migration.live and migration is not ruling.active:
            await _review(api, migration, crd)
    for follow in (automatic.follow_annotations, automatic.follow_flags):
        if crd and ruling.active and (patch := follow(ruling.active, crd, policy)):
            ruling.active = _noted(look, await api.patch(MIGRATIONS.path(name=ruling.active.name), patch))

    await requests.accept(crd, ruling.active)
    if (active := await _hand_over(api, ruling, crd)) and crd:
        await _work(look, active, crd)
    await requests.answer(ruling.active)


def _noted(look: Look, raw: Json) -> Migration:
    """Reads a Migration, and notes its generation so that the event for it does not interrupt this look."""
    look.memory.generations[raw["metadata"]["uid"]] = raw["metadata"]["generation"]
    return Migration(raw)


async def _review(api: Api, migration: Migration, crd: Crd | None) -> None:
    """Keeps the status of a Migration that has ended true."""
    status = migration.status
    await _mark(api, migration)
    if crd and status.phase is Phase.COMPLETED and status.crd_uid == crd.uid:
        enter(status, *lifecycle.review(status, crd, api.now()))
    if not migration.damage:
        await save(api, migration)


async def _hand_over(api: Api, ruling: Ruling, crd: Crd | None) -> Migration | None:
    """Stops the Migrations that may not work, and returns the one that may."""
    active = ruling.active
    if crd and active and (fault := fault_of(active, crd)):
        ruling.refused.append((active, fault))
        active = None
    if crd and active:
        await _mark(api, active)
        active.status = lifecycle.begin(active, crd, ruling.predecessors)
        if ruling.predecessors:  # what it inherits must be stored before they end
            await _rest(api, active, Phase.PENDING, Notice(Reason.TAKING_OVER, Fact("migration.taking-over")))
    for migration, cause in ruling.superseded:
        migration.status.checkpoint = None
        await _mark(api, migration)
        await _rest(api, migration, Phase.SUPERSEDED, cause)
    for migration, cause in ruling.refused:
        await _rest(api, migration, Phase.BLOCKED, cause)
    return active


async def _work(look: Look, migration: Migration, crd: Crd) -> None:
    api, status = look.job.api, migration.status
    try:
        permit = permit_for(migration.spec, api.now(), migration.name)
    except BadInput as error:
        await _rest(api, migration, Phase.BLOCKED, Notice(Reason.INVALID_MAINTENANCE_WINDOW, error.fact))
        return
    # An edit of its own that was cut short is finished at any time, or the installer's next apply fails.
    if (status.edited_crd or not permit.hold(UpTo.MIGRATE)) and handed_back(crd, None) is not None:
        await hand_back(api, crd.name)
        look.again_in(0)
        return
    if migration.automatic:
        warn(status, automatic.annotation_faults(crd, look.policy), in_place_of=Reason.INVALID_ANNOTATION)
    # A StorageVersionMigration may be for a new encryption key, so it counts no pass but this one.
    if not look.memory.requests and lifecycle.finished_by_a_command(status, crd):
        lifecycle.start_windows(status, crd, api.now())
    if cause := automatic.why_paused(migration, crd, look.policy):
        await _rest(api, migration, Phase.PENDING, cause)
        return
    try:
        await MigrationSteps(look, migration, crd, permit).advance()
    except (Settling, Queued, Outdated, TimeoutError, RestowError):
        raise
    except Exception as error:
        log.exception("Unexpected error. Will try again.")
        status.checkpoint = None  # in case that is the cause
        bug = Fact("migration.internal-error", kind=type(error).__name__)
        await _rest(api, migration, Phase.BLOCKED, Notice(Reason.INTERNAL_ERROR, bug))
    look.blocked = status.phase is Phase.BLOCKED


async def _mark(api: Api, migration: Migration) -> None:
    if patch := uid_mark(migration):
        try:
            migration.raw = await api.patch(MIGRATIONS.path(name=migration.name), patch)
        except errors.Refused as error:
            log.warning("Cannot mark the Migration, so a restored copy would run again.", error=words(error))


async def _rest(api: Api, migration: Migration, phase: Phase, cause: Notice) -> None:
    """Saves a phase in which the Migration takes no step, so no dry run or window of its own counts."""
    enter(migration.status, phase, cause)
    migration.status.next_window = migration.status.checked_generation = None
    await save(api, migration)
