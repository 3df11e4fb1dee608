"""A command notes on the CRD which values --allow-loss lets it lose, for as long as it migrates.

A running operator sees those values go, and would put that down to another client. The note allows the
operator no loss of its own, as the command may have a backup to make first.
"""

import contextlib
from collections.abc import Iterable
from dataclasses import replace

from restow.model.crd import Crd
from restow.model.durations import format_time
from restow.model.facts import BadInput
from restow.model.findings import path_of
from restow.model.outcome import Outcome
from restow.model.paths import Path, allowed, format_path, parse_path, split_paths
from restow.model.reasons import Reason
from restow.model.values import Json

GIVEN_UP = "restow.dev/LossAllowed"


def given_up_condition(crd: Crd, paths: Iterable[Path], now: float) -> Json:
    """Returns the note, as a condition for the CRD's status. It keeps what earlier commands have given up."""
    listed = ", ".join(map(format_path, dict.fromkeys([*given_up(crd), *paths])))
    return {
        "type": GIVEN_UP,
        "status": "True",
        "reason": "MigrationUnfinished",
        "message": f"{_subject(crd.storage, crd.revision.generation)}: {listed}",
        "lastTransitionTime": format_time(now),
    }


def given_up(crd: Crd) -> tuple[Path, ...]:
    """Returns the paths in the CRD's note. One that is left over from another migration has none."""
    # Two changes could be the storage flag moving away and back again.
    current = [_subject(crd.storage, crd.revision.generation - changes) for changes in (0, 1)]
    for condition in crd.conditions:
        subject, _, paths = condition.get("message", "").partition(": ")
        if condition["type"] == GIVEN_UP and subject in current:
            with contextlib.suppress(BadInput):
                return tuple(map(parse_path, split_paths(paths)))
    return ()


def _subject(storage: str, generation: int) -> str:
    return f"{storage} at generation {generation}"


def without_given_up(outcome: Outcome, crd: Crd) -> Outcome:
    """Returns the outcome without the losses that a command was allowed, and has reported itself."""
    paths, tally = given_up(crd), outcome.tally.copy()
    for reason, subject in outcome.tally.groups:
        if reason == Reason.LOST_TO_ANOTHER_WRITER and allowed(paths, path_of(subject) or ()):
            del tally.groups[reason, subject]
    return replace(outcome, tally=tally)
