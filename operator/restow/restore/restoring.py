"""This is `restow restore`, from the copies in a backup to the values in the cluster.

For each object: create it if it went with its CRD, work out what it lost, merge that with the edits made
since, prove that the storage version holds the result, and write it.
"""

import contextlib
import functools
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from restow.engine.failures import refusal
from restow.engine.job import Job, each
from restow.engine.views import ObjectChanged, Views
from restow.kube import errors
from restow.kube.conversion_webhook import WebhookClient, WebhookRefused, WebhookUnreachable, webhook_of
from restow.kube.crds import all_crds
from restow.kube.retries import TRANSIENT, retrying
from restow.migrate.before_write import Prepare, preparing
from restow.model.findings import BLOCKING, Cause, Finding
from restow.model.outcome import Outcome
from restow.model.ownership import entries_of, owns_fields
from restow.model.paths import Path
from restow.model.reasons import Reason
from restow.model.schema.tree import mistyped, prune
from restow.model.values import Json
from restow.restore.backup_files import Copy
from restow.restore.creating import create, owners_first, rehearse_creation
from restow.restore.lost_values import is_another, lost_values, missing_values, still_wanted, was_set_since
from restow.restore.merging import Merge, after_losses
from restow.restore.result import Choices, CrdRestore, Obstacle
from restow.restore.writing import former_owners, hand_back_fields, is_unfinished, write_values

_CONTENDED = (errors.Conflict, ObjectChanged)


async def restore(job: Job, copies: Sequence[Copy], choices: Choices) -> list[CrdRestore]:
    """Returns a result for each CRD of the backup that the cluster has."""
    objects: defaultdict[tuple[str, ...], list[Copy]] = defaultdict(list)
    for copy in copies:
        objects[copy.group, copy.kind, copy.namespace, copy.name].append(copy)
    kinds = Counter(key[:2] for key in objects)
    results = {
        crd.name: CrdRestore(crd=crd, total=kinds[crd.group, crd.kind])
        async for crd in all_crds(job.api)
        if (crd.group, crd.kind) in kinds
    }

    async def restore_crd(batch: list[list[Copy]], job: Job, name: str) -> None:
        result, crd = results[name], results[name].crd
        own = [copies for copies in batch if (copies[0].group, copies[0].kind) == (crd.group, crd.kind)]
        if own and not result.problems:
            with job.recording(Outcome(name=name, problems=result.problems)):
                await _Restorer(job, result, choices).run(own)

    for batch in owners_first(list(objects.values())):
        await each(job, list(results), functools.partial(restore_crd, batch))
    return list(results.values())


@dataclass
class _Done:
    """Holds what has been done to one object so far."""

    paths: list[Path] = field(default_factory=list)
    created: bool = False


class _Restorer:
    """Restores the objects of one CRD, one after another."""

    def __init__(self, job: Job, result: CrdRestore, choices: Choices) -> None:
        self._job = job
        self._crd = crd = result.crd
        self._choices = choices
        self._result = result
        self._schemas = [crd.schema(version) for version in crd.versions]
        self._stack = contextlib.AsyncExitStack()
        self._prepare: Prepare | None = None
        self._webhook: WebhookClient | None = None

    async def run(self, objects: Sequence[list[Copy]]) -> None:
        """Takes each object as the list of all its copies."""
        self._crd.require_served_storage(self._crd.storage)
        async with self._stack:
            self._webhook = await self._stack.enter_async_context(webhook_of(self._crd))
            for copies in objects:
                await self._job.await_object_rate()
                await self._restore(sorted(copies, key=self._precedence))

    def _precedence(self, copy: Copy) -> tuple[float, bool, bool, int]:
        """Sorts the latest copy first, and of those the one that needs no webhook, or else shows the most."""
        converts = bool(self._crd.webhook) and copy.version != self._crd.storage
        return copy.age, not copy.deleted, converts, -len(copy.packed)

    async def _restore(self, copies: list[Copy]) -> None:
        done, obstacle = _Done(), None
        for index, copy in enumerate(copies):
            later = [other for other in copies[:index] if other.version == copy.version]
            if any(other.uid and copy.uid and other.uid != copy.uid for other in copies[:index]):
                continue  # of an earlier object that had this name
            try:
                await retrying(
                    functools.partial(self._attempt, copy, later, done),
                    on=(*_CONTENDED, *TRANSIENT),
                    patience=self._job.patience,
                )
            except Obstacle as error:
                obstacle = error
            except _CONTENDED:
                obstacle = Obstacle.of(Finding(Reason.REJECTED, cause=Cause.CONTENDED))
            if obstacle or (done.created and self._choices.dry_run):
                break
        self._result.record(copy, done.paths, obstacle, created=done.created)

    async def _attempt(self, copy: Copy, later: list[Copy], done: _Done) -> None:
        views = Views(self._job.api, self._crd.resource(self._crd.storage), copy.namespace, copy.name)
        try:
            try:
                live = await self._as_saved(views, copy)
            except errors.NotFound:
                await self._create(copy, done)
                if self._choices.dry_run:
                    return
                live = await self._as_saved(views, copy)
            await self._put_back(views, live, copy, later, done)
        except errors.NotFound:
            raise ObjectChanged from None
        except errors.NamespaceMissing:
            raise Obstacle(Reason.NAMESPACE_MISSING) from None
        except WebhookUnreachable as error:
            raise Obstacle(Reason.UNPROVEN, cause=error.fact) from None
        except (errors.Refused, errors.ConversionFailed, WebhookRefused) as error:
            views.read["saved"] = copy.saved  # the message may quote these values too
            raise Obstacle.of(refusal(error, views)) from None

    async def _create(self, copy: Copy, done: _Done) -> None:
        api, crd = self._job.api, self._crd
        # An object that was deleted by itself may have been deleted on purpose, so the user must ask.
        if done.created or not (copy.deleted or self._choices.create):
            try:
                with contextlib.suppress(errors.MissingPermission, errors.Refused, errors.NamespaceMissing):
                    await rehearse_creation(api, crd, copy)
            except Obstacle as obstacle:
                obstacle.reason = Reason.OBJECT_DELETED  # with the paths that have no place
                raise
            raise Obstacle(Reason.OBJECT_DELETED)
        await rehearse_creation(api, crd, copy)
        if not self._choices.dry_run and not await create(api, crd, copy):
            self._result.remarks.append((copy, Obstacle(Reason.OWNER_GONE)))
        done.created = True

    async def _put_back(self, views: Views, live: Json, copy: Copy, later: list[Copy], done: _Done) -> None:
        """Takes the live object in the copy's shape, and the later copies of that shape."""
        choices, another = self._choices, is_another(copy, live)
        done.created |= is_unfinished(live)
        if another and not later and (done.created or copy.deleted):
            lost = missing_values(copy, live, choices.only, unfinished=done.created)
        else:
            lost = lost_values(copy, live, self._crd, choices.only)
        left = after_losses(copy.saved, still_wanted(lost.losses, copy, later))
        merge = self._merge(copy, left, live)
        differs = merge.restored or merge.conflicts or lost.unexplained or lost.edited
        if differs and another and not (done.created or choices.overwrite):
            raise Obstacle(Reason.OBJECT_RECREATED)

        owners, path = former_owners(copy, live, self._crd), views.path(self._crd.storage)
        written = False
        if merge.restored and not (copy.by_rules and merge.conflicts):
            await self._proven(views, copy, left)  # before anything is written
            await self._make_writable(views, done)
            wanted, merge = await self._proven(views, copy, left)
            if written := bool(merge.restored):
                stored = await views.through(self._crd.storage)
                await write_values(self._job.api, self._crd, stored, wanted, owners, dry_run=choices.dry_run)
                done.paths += merge.restored
        if not (written or choices.dry_run) and (is_unfinished(live) or owns_fields(entries_of(live))):
            await self._make_writable(views, done)  # it is new, or a restore was killed between two writes
            await hand_back_fields(self._job.api, path, owners)

        if merge.conflicts:
            raise Obstacle(Reason.EDITED_SINCE, merge.conflicts)
        if lost.unexplained and not later:
            raise Obstacle(Reason.LOSS_UNKNOWN, lost.unexplained)
        if lost.edited and not later:
            self._result.remarks.append((copy, Obstacle(Reason.LATER_EDIT_KEPT, lost.edited)))

    def _merge(self, copy: Copy, left: Json, live: Json) -> Merge:
        was_set = functools.partial(was_set_since, copy, live)
        return Merge(
            copy.saved, left, live, self._schemas, overwrite=self._choices.overwrite, was_set=was_set
        )

    async def _as_saved(self, views: Views, copy: Copy) -> Json:
        """Reads the live object in the copy's shape. Only its stored version shows all of it."""
        crd = self._crd
        if copy.version in crd.served and (crd.webhook or (copy.version in crd.stored and not copy.by_rules)):
            return await views.through(copy.version)
        return await self._converted(await views.through(crd.storage), crd.storage, copy.version)

    async def _converted(self, obj: Json, source: str, target: str) -> Json:
        """Asks the webhook, if any. Nothing else can show what it makes of an object that is not stored."""
        if self._webhook is None or source == target:
            return obj
        converted = await self._webhook.convert(obj, self._crd.api_version(target))
        return prune(converted, self._crd.schema(target)) if target in self._crd.versions else converted

    async def _proven(self, views: Views, copy: Copy, left: Json) -> tuple[Json, Merge]:
        """Returns the object to store, once it is proven to hold the saved values."""
        storage, schema = self._crd.storage, self._crd.schema(self._crd.storage)
        stored = await views.through(storage)
        shown = await self._converted(stored, storage, copy.version)
        merge = self._merge(copy, left, shown)
        wanted = merge.wanted
        if self._webhook and copy.version != storage:
            # Only what the saved values change is taken over, as the way there and back may drop a field.
            after, before = [await self._converted(obj, copy.version, storage) for obj in (wanted, shown)]
            wanted = Merge(after, before, stored, self._schemas, overwrite=True).wanted
        wanted = prune(wanted, schema)
        again = self._merge(copy, left, await self._converted(wanted, storage, copy.version))
        gone = [path for path in again.restored + again.conflicts if path not in merge.conflicts]
        unheld = copy.without_defaults(self._crd, gone)
        unheld += [path for path in mistyped(wanted, schema) if path not in mistyped(stored, schema)]
        if unheld:
            raise Obstacle(Reason.NO_PLACE_FOR_VALUE, unheld)
        merge.restored = [path for path in merge.restored if path not in gone]
        return wanted, merge

    async def _make_writable(self, views: Views, done: _Done) -> None:
        """Gives an object a migration's proof, as any write stores it in the storage version."""
        if done.created:
            return
        if self._prepare is None:
            resource, outcome = views.resource(self._crd.storage), Outcome(name=self._crd.name)
            self._prepare = await self._stack.enter_async_context(
                preparing(self._job, resource, outcome, dry_run=self._choices.dry_run)
            )
        findings = await self._prepare(views.namespace, views.name)
        if blocking := [finding for finding in findings if finding.reason in BLOCKING]:
            raise Obstacle.of(*blocking)
        uid = views.metadata["uid"]
        views.read.clear()
        if (await views.through(self._crd.storage))["metadata"]["uid"] != uid:
            raise ObjectChanged
