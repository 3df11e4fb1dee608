"""Says what blocks objects, and gives the command that comes next."""

from dataclasses import dataclass, replace
from typing import Self

from restow.model.facts import Fact, Notice, Remedy, kubectl, repeated, restow
from restow.model.findings import BLOCKING, OTHER_CAUSES, BlockedObject, Group, Tally
from restow.model.outcome import Outcome
from restow.model.paths import Path, format_path
from restow.model.reasons import Reason
from restow.model.values import Json
from restow.report.wording import NOWHERE, fill, words
from restow.report.words.engine import particulars

_MENDED_BY_AN_EDIT = (Reason.INVALID_IN_TARGET, Reason.OBJECT_FROZEN, Reason.APPLY_BROKEN)


@dataclass(frozen=True)
class Advice:
    """A command with words or remedies of its own overrides `fact`, `remedy` or `warnings`."""

    crd: str
    sources: tuple[str, ...]
    target: str
    moves_flag: bool = False
    allow_loss: tuple[Path, ...] = ()

    @classmethod
    def of(cls, outcome: Outcome) -> Self:
        return cls(outcome.name, outcome.sources, outcome.target, outcome.before_flip, outcome.allow_loss)

    def blockers(self, tally: Tally) -> list[tuple[Group, Notice]]:
        """Gives a notice for each cause that blocks objects, the most common first."""
        groups = [group for group in tally.groups.values() if group.reason in BLOCKING]
        return [
            (
                group,
                Notice(group.reason, self.fact(_named(group, tally)), remedies=(self.remedy(group, tally),)),
            )
            for group in sorted(groups, key=lambda group: (-group.count, group.subject))
        ]

    def findings(self, tally: Tally) -> list[Json]:
        """Gives the blockers as JSON has them."""
        return [
            {
                "reason": group.reason,
                "subject": _subject(group),
                "count": group.count,
                "example": group.example,
                "message": words(notice),
                "command": NOWHERE.spell(notice.remedies[0]),
            }
            for group, notice in self.blockers(tally)
        ]

    def blocked_object(self, blocked: BlockedObject) -> Json:
        subject = ", ".join(blocked.paths) or blocked.detail
        group = Group(
            reason=blocked.reason,
            subject=subject,
            count=0,
            example="",
            cause=blocked.cause,
            detail=blocked.detail,
        )
        return {
            "namespace": blocked.namespace,
            "name": blocked.name,
            "reason": blocked.reason,
            "paths": list(blocked.paths),
            "message": words(self.fact(group)),
        }

    def warnings(self, tally: Tally) -> list[Notice]:
        return tally.warnings(self.target)

    def fact(self, group: Group) -> Fact:
        back = self._must_turn_back(group)
        return Fact("engine.blocked", group=group, target=self.target, sources=self.sources, turn_back=back)

    def remedy(self, group: Group, tally: Tally) -> Remedy:
        namespace, _, name = group.example.rpartition("/")
        plural, _, api_group = self.crd.partition(".")
        unconvertible = group.reason == Reason.CONVERSION_FAILED and bool(self.sources)
        resource = f"{plural}.{self.sources[-1] if unconvertible else self.target}.{api_group}"
        example = [resource, name, *(["-n", namespace] if namespace else [])]
        if group.reason == Reason.DATA_LOSS:
            losses = repeated("--allow-loss", [*map(format_path, self.allow_loss), *tally.lost_paths])
            if not self.sources:  # there is nothing to migrate, and no read shows the values
                return restow("rewrite", self.crd, *losses)
            moving = ["--to", self.target] if self.moves_flag else []
            return restow("migrate", self.crd, *moving, "--backup", "backup", *losses)
        if group.reason == Reason.NAMESPACE_MISSING:
            return kubectl("create", "namespace", namespace)
        if self._must_turn_back(group):
            return restow("migrate", self.crd, "--to", self.sources[-1])
        if unconvertible or group.reason in _MENDED_BY_AN_EDIT:
            return kubectl("edit", *example)
        if group.reason == Reason.INVALID_CONVERSION:  # this shows what the conversion makes of it
            return kubectl("get", *example, "-o", "yaml")
        return kubectl(
            "patch", *example, "--type=merge", "-p", "{}", "--dry-run=server"
        )  # for the full message

    def _must_turn_back(self, group: Group) -> bool:
        """Once the flag has moved, every write converts the object, so it cannot even be edited."""
        return group.reason == Reason.CONVERSION_FAILED and bool(self.sources) and not self.moves_flag


def _named(group: Group, tally: Tally) -> Group:
    """Names the lost paths that have no group of their own."""
    if (group.reason, group.subject) == (Reason.DATA_LOSS, OTHER_CAUSES) and tally.other_losses:
        return replace(group, subject=fill("{:list}", tally.other_losses))
    return group


def _subject(group: Group) -> str:
    """A lost path stays a path, which programs pass to --allow-loss."""
    as_it_is = group.reason == Reason.DATA_LOSS or group.subject == OTHER_CAUSES
    return group.subject if as_it_is else particulars(group.subject, group.cause, group.detail)
