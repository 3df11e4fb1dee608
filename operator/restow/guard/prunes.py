"""Judges a prune of `status.storedVersions`: is some object certainly still stored in a version that goes?"""

import contextlib
from collections.abc import Sequence

from restow.engine.job import Job
from restow.engine.scan import Scan, Visitor
from restow.engine.views import Views
from restow.guard.history import Span
from restow.guard.review import Review, Verdict
from restow.kube import errors
from restow.kube.client import Api
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice, restow
from restow.model.findings import Finding
from restow.model.outcome import Outcome
from restow.model.reasons import Reason
from restow.model.resources import CRDS
from restow.model.schema.tree import keeps_all
from restow.model.values import object_name


async def judge_prune(job: Job, review: Review, spans: Sequence[Span]) -> Verdict:
    crd = review.present
    going = [version for version in crd.stored if version not in review.proposed.stored]
    versions = [version for version in dict.fromkeys([*going, *crd.served]) if version in crd.served]
    spans = [span for span in spans if span.version in going]
    census, migrate = _Census(crd, going, spans), (restow("migrate", crd.name),)
    await Scan(job, [*map(crd.resource, versions)], Outcome(name=crd.name), webhook=crd.webhook).run(census)
    if not census.left and census.oldest:
        revision, name = census.oldest
        if (stored_in := await _storage_at(job.api, crd, revision)) in going:
            census.left, census.example = 1, name
        elif stored_in is None and not any(span.first <= revision for span in spans):
            doubt = Fact("guard.prune-unproven", versions=going)
            return Verdict(doubts=(Notice(Reason.FOREIGN_PRUNE, doubt, remedies=migrate),))
    if not census.left:
        return Verdict()  # a later write is stored in the storage version, so this cannot go stale
    fact = Fact("guard.still-stored", count=census.left, example=census.example, versions=going)
    return Verdict(harms=(Notice(Reason.STILL_STORED, fact, remedies=migrate),))


class _Census(Visitor):
    """Counts the objects that are certainly stored in a version that goes."""

    def __init__(self, crd: Crd, going: Sequence[str], spans: Sequence[Span]) -> None:
        self.left, self.example = 0, ""
        self.oldest: tuple[int, str] | None = None  # the object that was written longest ago
        self._crd = crd
        self._going = going
        self._spans = spans

    async def visit(self, views: Views) -> list[Finding]:
        revision, name = int(views.metadata["resourceVersion"]), object_name(views.namespace, views.name)
        self.oldest = min(self.oldest or (revision, name), (revision, name))
        if any(span.first <= revision <= span.last for span in self._spans) or self._shows_its_age(views):
            self.left, self.example = self.left + 1, self.example or name
        return []

    def _shows_its_age(self, views: Views) -> bool:
        """Without a webhook, a field that no remaining version has can only be stored in one that goes."""
        crd, (version, view) = self._crd, next(iter(views.read.items()))
        staying = [crd.schema(name) for name in crd.stored if name not in self._going]
        shown = crd.webhook is None and version in self._going
        return shown and not any(keeps_all(view, schema) for schema in staying)


async def _storage_at(api: Api, crd: Crd, revision: int) -> str | None:
    """Returns the storage version at a revision, if etcd still has that. It keeps about five minutes."""
    then = {"resourceVersion": str(revision), "resourceVersionMatch": "Exact"}
    with contextlib.suppress(errors.Expired):
        listing = await api.get(CRDS.path(), then | {"fieldSelector": f"metadata.name={crd.name}"})
        return next((Crd(item).storage for item in listing["items"]), None)
    return None
