"""The check of a release with `--rules`: an object that they change is judged by what they make of it."""

from collections.abc import Mapping
from dataclasses import replace

from restow.check.checked_crd import CheckedCrd
from restow.check.crd_change import CrdChange
from restow.check.objects.conversion import SKIPPING_WRITERS, is_dead
from restow.check.objects.harms import Effect
from restow.check.objects.writes import unproven_rules
from restow.engine.job import Job
from restow.engine.views import Views
from restow.kube.client import Api
from restow.migrate.by_rules.reshaping import Reshaped, Reshaper
from restow.migrate.by_rules.summary import Moves
from restow.migrate.by_rules.trial import RuleTrial, showing_all
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice
from restow.model.findings import blocks
from restow.model.ownership import owns_fields
from restow.model.reasons import Reason
from restow.model.scaffold import is_scaffold, taken_down
from restow.model.values import Json


class Rules:
    def __init__(self, job: Job, crd: Crd, trial: RuleTrial, moves: Moves) -> None:
        self._job = job
        self._trial = trial
        self._moves = moves
        self._stored = showing_all(crd)
        # Under a scaffold each version shows the new fields, as if an old one were storing them.
        self._alone = is_scaffold(crd)
        self._page: dict[Views, Reshaped | None] = {}

    def versions(self, others: list[str]) -> list[str]:
        """Returns the versions to read objects through, given those that the rest of the check wants."""
        return [*self._stored] if self._alone else [*self._stored, *others]

    async def preview(self, page: Mapping[Views, Mapping[str, Json]]) -> None:
        stored = [{key: shown[key] for key in shown if key in self._stored} for shown in page.values()]
        self._page = dict(zip(page, await self._trial.results(stored), strict=True))

    def decide(self, views: Views) -> bool:
        """Says whether the object is judged by the rules alone."""
        reshaped = self._page[views]
        return self._alone or bool(reshaped and reshaped.by_rules)

    def effects(self, views: Views) -> list[Effect]:
        self._moves.unfinished += owns_fields(views.entries)
        if (reshaped := self._page[views]) is None:
            return []
        if not blocks(reshaped.findings):
            self._moves.record(reshaped)
        return [Effect(**vars(item), version=self._moves.target) for item in reshaped.findings]

    def add_findings(self, checked: CheckedCrd) -> None:
        checked.problems += unproven_rules([self._trial.validator])
        checked.notices += self._moves.warnings()
        if self._moves.clients and "Writers" not in self._job.skip_checks:
            checked.problems.append(replace(self._moves.erasers(), remedies=(SKIPPING_WRITERS,)))


def rules_for(job: Job, checked: CheckedCrd, upgrade: CrdChange, sandbox: Api | None) -> Rules | None:
    """Returns None if no rule is about the CRD, or if it has a webhook to migrate its objects through."""
    present = upgrade.present
    reshaper = Reshaper.of(job.rules, present, upgrade.release, job.allow_loss)
    if reshaper is None or present.webhook:
        return None
    checked.moves = Moves(reshaper.target, job.rules)
    if is_scaffold(present):  # the places that it has lent are no change of the release's
        checked.compare(CrdChange(taken_down(present), upgrade.release))
    return Rules(job, present, RuleTrial(job.api, reshaper, sandbox), checked.moves)


async def rules_stand_in(job: Job, checked: CheckedCrd, upgrade: CrdChange) -> bool:
    """Says whether the rules replace a dead webhook that the release takes away. No object can be tried."""
    reshaper = Reshaper.of(job.rules, upgrade.present, upgrade.release, job.allow_loss)
    if not (reshaper and upgrade.converted_to and await is_dead(job, upgrade.present)):
        return False
    if reshaper.shared:  # no read tells which version an object is stored in
        fact = Fact("live.in-place", paths=tuple(reshaper.shared))
        checked.block([Notice(Reason.WEBHOOK_UNAVAILABLE, fact)])
    else:
        checked.moves = Moves(reshaper.target, job.rules, stands_in=True)
        checked.add(Notice(Reason.STILL_STORED, Fact("live.webhook-must-go")))
        checked.add(Notice(Reason.CONVERSION_NOT_CHECKED, Fact("live.stands-in")))
    return True
