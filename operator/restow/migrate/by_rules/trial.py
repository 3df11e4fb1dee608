"""Tries the rules on a page of objects, and the results on the target version's validation."""

from collections.abc import Mapping, Sequence

from restow.engine.validation.validator import Validator
from restow.kube.client import Api
from restow.migrate.by_rules.reshaping import Reshaped, Reshaper
from restow.model.crd import Crd
from restow.model.findings import Cause, Finding, blocks
from restow.model.paths import Path
from restow.model.reasons import Reason
from restow.model.scaffold import is_scaffold
from restow.model.schema.tree import mistyped, prune
from restow.model.values import Json


def showing_all(crd: Crd) -> list[str]:
    """Returns the versions that between them show every value of an object."""
    stored = [version for version in crd.stored if version in crd.served]
    return stored[:1] if is_scaffold(crd) else stored


class RuleTrial:
    def __init__(self, api: Api, reshaper: Reshaper, sandbox: Api | None = None) -> None:
        self.reshaper = reshaper
        self.validator = Validator(api, reshaper.release, reshaper.target, (), sandbox)
        self._schema = reshaper.release.schema(reshaper.target)

    async def results(self, page: Sequence[Mapping[str, Json]]) -> list[Reshaped | None]:
        """Returns what the rules make of each object of a page, given its views by version."""
        results = [self._reshaped(views) for views in page]
        changed = [item for item in results if item and item.changes and not blocks(item.findings)]
        for item in changed:
            item.findings += map(_invalid, mistyped(item.after, self._schema))
        typed = [item for item in changed if not blocks(item.findings)]
        verdicts = await self.validator.findings([prune(item.after, self._schema) for item in typed])
        for item, faults in zip(typed, verdicts, strict=True):
            item.findings += (_invalid(x.path) for x in faults if x.reason != Reason.EDITS_RESTRICTED)
        return results

    def _reshaped(self, views: Mapping[str, Json]) -> Reshaped | None:
        try:
            return self.reshaper.reshape(views) if views else None
        except RecursionError:
            obj = next(iter(views.values()))
            return Reshaped(obj, obj, [Finding(Reason.LEFT_BY_RULES, cause=Cause.TOO_DEEP)])


def _invalid(path: Path) -> Finding:
    return Finding(Reason.LEFT_BY_RULES, path, cause=Cause.INVALID_AFTERWARDS)
