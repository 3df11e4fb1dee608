"""Decides which proof a migration needs."""

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from restow.model.crd import Crd
from restow.model.facts import Fact, Notice, restow
from restow.model.paths import Path, allowed, format_path
from restow.model.reasons import Reason
from restow.model.schema.comparison import lossy_paths, needs_comparison


@dataclass(frozen=True, kw_only=True)
class ProofPlan:
    crd: Crd
    target: str
    sources: tuple[str, ...]  # the other versions in which objects may be stored
    witnesses: tuple[str, ...]  # the sources through which each object is compared
    allow_loss: tuple[Path, ...]
    warnings: tuple[Notice, ...]
    obstacles: tuple[Notice, ...] = ()  # to proving any object that may be in an unserved source
    trusts_conversion: bool = False  # the check Conversion is skipped
    leaving: Collection[str] = ()  # served versions that entries must leave, as if they were unserved
    staying: Collection[str] = ()  # sources that are only proven, and that keep their entries while served
    writes_all: bool = False  # even the objects that are known to be in the target

    @property
    def loses_unseen(self) -> bool:
        """Tells whether an unserved version may hold values that are given up with no object named."""
        return any(warning.reason == Reason.ALLOWED_LOSS for warning in self.warnings)

    @property
    def before_flip(self) -> bool:
        return self.crd.storage != self.target

    @property
    def sees_every_source(self) -> bool:
        return bool(self.witnesses) and self.witnesses == self.sources

    @functools.cached_property
    def target_holds_more(self) -> bool:
        """Tells whether an object can show that it is in the target, by a field that no source has."""
        if self.crd.webhook or self.before_flip or self.writes_all or not self.sources:
            return False
        return all(lossy_paths(self.crd.schema(self.target), self.crd.schema(old)) for old in self.sources)


def plan_proof(
    crd: Crd,
    target: str,
    allow_loss: Sequence[Path],
    *,
    unlikely: Collection[str] = (),
    trusts_conversion: bool = False,
) -> ProofPlan:
    """Plans the move to `target`. An `unlikely` source shows no sign of use, so it may be unserved."""
    crd.require_served_storage(target)
    sources = tuple(version for version in crd.stored if version != target)
    served = tuple(version for version in sources if version in crd.served)
    notices = [
        notice
        for version in sources
        if version not in served and version not in unlikely
        if (notice := _unserved(crd, version, target, allow_loss, trusts_conversion))
    ]
    compare = crd.webhook or any(needs_comparison(crd.schema(old), crd.schema(target)) for old in served)
    return ProofPlan(
        crd=crd,
        target=target,
        sources=sources,
        witnesses=served if compare else (),
        allow_loss=tuple(allow_loss),
        warnings=tuple(notice for notice in notices if not notice.remedies),
        obstacles=tuple(notice for notice in notices if notice.remedies),
        trusts_conversion=trusts_conversion,
    )


def _unserved(crd: Crd, version: str, target: str, allow_loss: Sequence[Path], trusts: bool) -> Notice | None:
    """Weighs a version that no read shows. It returns an obstacle, which has a remedy, or a warning."""
    serve = (restow("retire", crd.name, version, "--undo"),)
    if crd.webhook and trusts:
        return Notice(Reason.CONVERSION_TRUSTED, Fact("migrate.unserved-trusted", version=version))
    if crd.webhook:
        return Notice(Reason.UNPROVEN, Fact("migrate.unserved-webhook", version=version), remedies=serve)
    lossy = tuple(lossy_paths(crd.schema(version), crd.schema(target)))
    if paths := tuple(format_path(path) for path in lossy if not allowed(allow_loss, path)):
        fact = Fact("migrate.unserved-paths", version=version, paths=paths, target=target)
        return Notice(Reason.UNPROVABLE, fact, paths, remedies=serve)
    if lossy:
        return Notice(Reason.ALLOWED_LOSS, Fact("migrate.unserved-given-up", version=version, paths=lossy))
    return None
