"""Tells each cause once, however many CRDs share it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from restow.model.facts import Again, Notice, Remedy
from restow.model.reasons import Reason
from restow.report.commands import merged
from restow.report.report import Entry, Step
from restow.report.wording import parts

_MANY = 5


@dataclass(frozen=True)
class Cause:
    reason: str
    particulars: list[tuple[list[str], str]]  # the names, and what is said of them alone
    shared: str  # what is said of them all
    remedies: list[Remedy]
    waivers: list[str]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for names, _ in self.particulars for name in names))


def causes(notices: Iterable[tuple[str, Notice]]) -> list[Cause]:
    """Takes notices with the names of their entries. Many that share a fix stand apart, to say it once."""
    keyed = [((notice.reason, *parts(notice.fact)[1:]), name, notice) for name, notice in notices]
    counts = Counter(key for key, _, _ in keyed)
    groups: defaultdict[tuple[str, ...], list[tuple[str, Notice]]] = defaultdict(list)
    for key, name, notice in keyed:
        groups[key if counts[key] >= _MANY else key[:1]].append((name, notice))
    found = [_cause(reason, named) for (reason, *_), named in groups.items()]
    # The command that accepts every cause stands under the last. If it gives up values, that must be theirs.
    return sorted(found, key=_gives_up_values)


def _gives_up_values(cause: Cause) -> bool:
    return cause.reason == Reason.DATA_LOSS and any(isinstance(item, Again) for item in cause.remedies)


def _cause(reason: str, named: list[tuple[str, Notice]]) -> Cause:
    told = [parts(notice.fact) for _, notice in named]
    shared: list[str] = []
    while len(told) > 1 and all(told) and len({own[-1] for own in told}) == 1:
        shared.insert(0, told[0][-1])
        told = [own[:-1] for own in told]
    alike: defaultdict[str, list[str]] = defaultdict(list)
    for (name, _), own in zip(named, told, strict=True):
        alike[" ".join(own)].append(name)
    remedies = merged((name, remedy) for name, notice in named for remedy in notice.remedies)
    particulars = [(list(dict.fromkeys(names)), words) for words, names in alike.items()]
    waivers = list(dict.fromkeys(line for _, notice in named for line in notice.waivers))
    return Cause(reason, particulars, " ".join(shared), remedies, waivers)


def next_steps(entries: Sequence[Entry], own: Sequence[Step]) -> dict[str, list[Remedy]]:
    """Gives the commands for each purpose."""
    by_purpose: defaultdict[str, list[tuple[str, Remedy]]] = defaultdict(list)
    for name, steps in (*((entry.name, entry.steps) for entry in entries), ("", own)):
        for step in steps:
            by_purpose[step.why] += [(name, step.command)] if step.command else []
    return {why: merged(commands) for why, commands in by_purpose.items()}
