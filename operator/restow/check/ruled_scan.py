"""The check of a release with `--rules`: an object that they change is judged by what they make of it."""

from collections.abc import Sequence
from dataclasses import replace

from restow.check.checked_crd import CheckedCrd
from restow.check.comparing import compare
from restow.check.crd_change import CrdChange
from restow.check.harms import Effect
from restow.check.object_scan import ObjectScan
from restow.check.object_trials import unproven_rules
from restow.engine.job import Job
from restow.engine.views import Views
from restow.kube import errors
from restow.kube.client import METADATA_LIST
from restow.kube.retries import retrying
from restow.migrate.by_rules.moves import Moves
from restow.migrate.by_rules.reshaping import Reshaped, Reshaper
from restow.migrate.by_rules.sweep import showing_all
from restow.migrate.by_rules.trial import RuleTrial
from restow.model.crd import Crd
from restow.model.facts import Again, Fact, Notice
from restow.model.findings import Finding, blocks
from restow.model.ownership import entries_of, owns_fields
from restow.model.reasons import Reason
from restow.model.scaffold import is_scaffold, taken_down
from restow.model.values import object_name

_MOST_PATIENCE_SECONDS = 15


async def rules_stand_in(job: Job, checked: CheckedCrd, upgrade: CrdChange) -> bool:
    """Says whether the rules replace a dead webhook that the release takes away. No object can be tried."""
    present = upgrade.present
    reshaper = Reshaper.of(job.rules, present, upgrade.release, job.allow_loss)
    if not (reshaper and upgrade.converted_to and await _is_dead(job, present)):
        return False
    if reshaper.shared:  # no read tells which version an object is stored in
        checked.block(
            [Notice(Reason.WEBHOOK_UNAVAILABLE, Fact("live.in-place", paths=tuple(reshaper.shared)))]
        )
    else:
        checked.moves = Moves(reshaper.target, job.rules, stands_in=True)
        checked.problems.append(Notice(Reason.STILL_STORED, Fact("live.webhook-must-go")))
        checked.notices.append(Notice(Reason.CONVERSION_NOT_CHECKED, Fact("live.stands-in")))
    return True


async def _is_dead(job: Job, crd: Crd) -> bool:
    async def convert_one() -> None:
        for version in crd.served:
            await job.api.get(crd.resource(version).path(), {"limit": 1}, accept=METADATA_LIST)

    try:
        await retrying(
            convert_one, on=(errors.WebhookDown,), patience=min(job.patience, _MOST_PATIENCE_SECONDS)
        )
    except errors.WebhookDown:
        return True
    return False


class RuledScan(ObjectScan):
    async def run(self) -> None:
        job, checked, upgrade = self._job, self._checked, self._losses.upgrade
        self._ruled: dict[Views, Reshaped | None] = {}
        self._trial: RuleTrial | None = None
        reshaper = Reshaper.of(job.rules, upgrade.present, upgrade.release, job.allow_loss)
        if reshaper and not upgrade.present.webhook:  # while it lives, objects are migrated through it
            self._trial = RuleTrial(job.api, reshaper, self._trials.sandbox)
            checked.moves = Moves(reshaper.target, job.rules)
            others = () if is_scaffold(self._crd) else self._versions
            self._versions = list(dict.fromkeys([*showing_all(self._crd), *others]))
            if is_scaffold(self._crd):  # the places that it has lent are no change of the release's
                compare(checked, CrdChange(taken_down(self._crd), upgrade.release))
        await super().run()
        checked.problems += unproven_rules([self._trial.validator] if self._trial else [])
        checked.notices += checked.moves.warnings() if checked.moves else []
        if checked.moves and checked.moves.clients and "Writers" not in job.skip_checks:
            stopped = Again(adding=("--skip-check", "Writers"))
            checked.problems.append(replace(checked.moves.erasers(), remedies=(stopped,)))

    async def preview(self, batch: Sequence[Views]) -> None:
        await super().preview(batch)
        if self._trial:
            stored = showing_all(self._crd)
            page = [{k: view for k, view in self._page[views][0].items() if k in stored} for views in batch]
            self._ruled = dict(zip(batch, await self._trial.results(page), strict=True))

    async def visit(self, views: Views) -> list[Finding]:
        reshaped, moves = self._ruled.pop(views, None), self._checked.moves
        # Under a scaffold each version shows the new fields, as if an old one were storing them.
        if not (moves and (is_scaffold(self._crd) or (reshaped and reshaped.by_rules))):
            return await super().visit(views)
        self._observe(views.metadata)
        findings = reshaped.findings if reshaped else []
        moves.unfinished += owns_fields(entries_of({"metadata": views.metadata}))
        if reshaped and not blocks(findings):
            moves.record(reshaped)
        effects = (Effect(**vars(item), version=moves.target) for item in findings)
        return self._checked.count(object_name(views.namespace, views.name), effects)
