"""Says what blocks objects, and gives the command that comes next."""

from dataclasses import dataclass, replace

from restow.model.facts import Fact, Notice, Remedy, kubectl, repeated, restow
from restow.model.findings import BLOCKING, OTHER_CAUSES, BlockedObject, Group, Tally
from restow.model.outcome import Outcome
from restow.model.paths import format_path
from restow.model.reasons import Reason
from restow.model.resources import kubectl_object, through_version
from restow.model.values import Json
from restow.report.wording import NOWHERE, fill, words
from restow.report.words.engine import particulars

_MENDED_BY_AN_EDIT = (Reason.INVALID_IN_TARGET, Reason.OBJECT_FROZEN, Reason.APPLY_BROKEN)


@dataclass(frozen=True)
class Advice:
    """Words what blocks the objects of one outcome."""

    outcome: Outcome

    def blockers(self) -> list[tuple[Group, Notice]]:
        """Gives a notice for each cause that blocks objects, the most common first."""
        tally = self.outcome.tally
        groups = [group for group in tally.groups.values() if group.reason in BLOCKING]
        return [
            (
                group,
                Notice(group.reason, self.fact(_named(group, tally)), remedies=(self.remedy(group),)),
            )
            for group in sorted(groups, key=lambda group: (-group.count, group.subject))
        ]

    def findings(self) -> list[Json]:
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
            for group, notice in self.blockers()
        ]

    def blocked_object(self, blocked: BlockedObject) -> Json:
        return blocked_json(blocked, self.fact(blocked.as_group(count=0, example="")))

    def fact(self, group: Group) -> Fact:
        target, sources, back = self.outcome.target, self.outcome.sources, self._must_turn_back(group)
        return Fact("engine.blocked", group=group, target=target, sources=sources, turn_back=back)

    def remedy(self, group: Group) -> Remedy:
        outcome = self.outcome
        unconvertible = group.reason == Reason.CONVERSION_FAILED and bool(outcome.sources)
        version = outcome.sources[-1] if unconvertible else outcome.target
        example = kubectl_object(through_version(outcome.name, version), group.example)
        if group.reason == Reason.DATA_LOSS:
            paths = [*map(format_path, outcome.allow_loss), *outcome.tally.lost_paths]
            losses = repeated("--allow-loss", paths)
            if not outcome.sources:  # there is nothing to migrate, and no read shows the values
                return restow("rewrite", outcome.name, *losses)
            moving = ["--to", outcome.target] if outcome.before_flip else []
            return restow("migrate", outcome.name, *moving, "--backup", "backup", *losses)
        if group.reason == Reason.NAMESPACE_MISSING:
            return kubectl("create", "namespace", group.example.rpartition("/")[0])
        if self._must_turn_back(group):
            return restow("migrate", outcome.name, "--to", outcome.sources[-1])
        if unconvertible or group.reason in _MENDED_BY_AN_EDIT:
            return kubectl("edit", *example)
        if group.reason == Reason.INVALID_CONVERSION:  # this shows what the conversion makes of it
            return kubectl("get", *example, "-o", "yaml")
        # This shows the server's full message.
        return kubectl("patch", *example, "--type=merge", "-p", "{}", "--dry-run=server")

    def _must_turn_back(self, group: Group) -> bool:
        """Once the flag has moved, every write converts the object, so it cannot even be edited."""
        flag_has_moved = bool(self.outcome.sources) and not self.outcome.before_flip
        return group.reason == Reason.CONVERSION_FAILED and flag_has_moved


def blocked_json(blocked: BlockedObject, why: Fact) -> Json:
    return {
        "namespace": blocked.namespace,
        "name": blocked.name,
        "reason": blocked.reason,
        "paths": list(blocked.paths),
        "message": words(why),
    }


def _named(group: Group, tally: Tally) -> Group:
    """Names the lost paths that have no group of their own."""
    if (group.reason, group.subject) == (Reason.DATA_LOSS, OTHER_CAUSES) and tally.other_losses:
        return replace(group, subject=fill("{:list}", tally.other_losses))
    return group


def _subject(group: Group) -> str:
    """A lost path stays a path, which programs pass to --allow-loss."""
    as_it_is = group.reason == Reason.DATA_LOSS or group.subject == OTHER_CAUSES
    return group.subject if as_it_is else particulars(group.subject, group.cause, group.detail)
