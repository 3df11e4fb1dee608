"""A release's validation and defaults, tried on a CRD's live objects through each version that changes."""

from collections.abc import Iterator, Mapping, Sequence

from restow.check.crd_change import CrdChange
from restow.check.harms import Effect
from restow.check.object_effects import plan_writes
from restow.check.schema_changes import Change
from restow.engine.validation.validator import Validator
from restow.kube.client import Api
from restow.model.facts import Fact, Notice
from restow.model.paths import format_path
from restow.model.reasons import Reason
from restow.model.schema.tree import mistyped
from restow.model.values import Json


class ObjectTrials:
    def __init__(self, api: Api, sandbox: Api | None, upgrade: CrdChange, changes: Sequence[Change]) -> None:
        planned = list(plan_writes(upgrade, changes)) if upgrade.changes else []
        self.tried = {writes.version for writes in planned}
        self.sandbox = sandbox
        self._release = upgrade.release
        judges = (
            (item, Validator(api, upgrade.release, item.version, item.earlier, sandbox)) for item in planned
        )
        trials = [
            (item, judge, not judge.idle or item.changes or item.scale or item.retypes)
            for item, judge in judges
        ]
        self.idle = not any(
            stricter for _, _, stricter in trials
        )  # every object stays valid, and reads the same
        self._trials = [(item, judge) for item, judge, stricter in trials if stricter or item.narrower]

    @property
    def versions(self) -> list[str]:
        """The objects must be read through these."""
        return [writes.through for writes, _ in self._trials]

    async def findings(self, page: Sequence[Mapping[str, Json]]) -> list[list[Effect]]:
        """`page` has each object's views, by version."""
        found: list[list[Effect]] = [[] for _ in page]
        for writes, judge in self._trials:
            schema = self._release.schema(writes.version)
            shown = {
                index: views[writes.through] for index, views in enumerate(page) if writes.through in views
            }
            held = {index: writes.holds(view) for index, view in shown.items()}
            # A wrong type is reported with the losses, and no rule can be tried on it.
            typed = {index: obj for index, obj in held.items() if not mistyped(obj, schema)}
            verdicts = dict(zip(typed, await judge.findings(list(typed.values())), strict=True))
            for index, view in shown.items():
                obj = held[index]
                own = (*verdicts.get(index, ()), *writes.effects(view, obj), *writes.wrong_types(view, obj))
                found[index] += (
                    *(writes.weighed(item, view) for item in own),
                    *writes.lost_owners(view, obj),
                )
        return found

    def unproven(self) -> Iterator[Notice]:
        yield from unproven_rules([judge for _, judge in self._trials])


def unproven_rules(judges: Sequence[Validator], *, manifests: bool = False) -> Iterator[Notice]:
    if stuck := [judge for judge in judges if judge.unjudged]:
        paths = tuple(sorted({format_path(path) for judge in stuck for path in judge.unjudged}))
        obstacle, can_ask = stuck[0].obstacle, stuck[0].can_ask
        fact = Fact(
            "check.rules-unproven", paths=paths, obstacle=obstacle, can_ask=can_ask, manifests=manifests
        )
        yield Notice(Reason.RULES_UNPROVEN, fact, tuple(filter(None, paths)))
