"""Tells a value that a conversion webhook moves from one that it drops.

A webhook does not say what it did, so a value is followed by equality. Chance must not pass for a move: each
copy of a value has to be accounted for, and a `true` or a number that the object also holds elsewhere shows
nothing by itself.
"""

import contextlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from restow.engine.proof.losses import is_default
from restow.model.findings import Finding
from restow.model.paths import Path, covers, format_path, generalise
from restow.model.reasons import Reason
from restow.model.schema.claims import holds
from restow.model.schema.tree import Schema
from restow.model.values import Deep, Json, children, content, decode, differences, dig

_ANNOTATIONS = ("metadata", "annotations")
_COMMONPLACE = ("", None, 0, 1)  # and so False and True


def with_moves(
    findings: Sequence[Finding], before: Json, after: Json, stored: Json, new: Schema
) -> list[Finding]:
    """Revises the findings on a round trip, which took `before` by way of `stored` to `after`."""
    findings = [item for item in findings if not _is_bookkeeping(item.path, after, stored)]
    lost = [item.path for item in findings if item.reason == Reason.DATA_LOSS and not holds(after, item.path)]
    if not lost and _annotations(stored).items() <= _annotations(before).items():
        return findings
    trail = _Trail(content(before), content(stored), new)
    homes = {path: home for path in lost if (home := trail.new_home(path))}

    def is_explained(item: Finding) -> bool:
        arrives = item.reason == Reason.VALUE_ADDED and any(
            covers(item.path, home) for home in homes.values()
        )
        return arrives or item.path in homes

    findings = [item for item in findings if not is_explained(item)]
    # What comes back whole is no news, unless only an annotation will show it once the old version has gone.
    for path in (path for path in trail.dropped if holds(after, path)):
        home = trail.new_home(path) or trail.opaque_annotation
        if home and covers(_ANNOTATIONS, home):
            homes[path] = home
    for path, home in homes.items():
        reason = Reason.ONLY_IN_ANNOTATION if covers(_ANNOTATIONS, home) else Reason.VALUE_MOVED
        findings.append(Finding(reason, path, format_path(generalise(home))))
    return findings


def _annotations(obj: Json) -> Json:
    return dig(obj, *_ANNOTATIONS) or {}


def _is_bookkeeping(path: Path, after: Json, stored: Json) -> bool:
    """Tells whether it is an annotation that the webhook writes afresh whenever it shows the old version."""
    if not covers(_ANNOTATIONS, path) or not holds(after, path):
        return False
    return _annotations(stored).keys().isdisjoint(path[2:] or _annotations(after))


def _leaves(value: Any, path: Path) -> Iterator[tuple[Path, Hashable]]:
    """Yields each scalar in a form that tells True from 1."""
    if isinstance(value, dict | list):
        for step, item in children(value):
            yield from _leaves(item, (*path, step))
    else:
        yield path, (value.text if isinstance(value, Deep) else value, isinstance(value, bool))


def _last_key(path: Path) -> str:
    return next(step for step in reversed(path) if isinstance(step, str))


class _Trail:
    """Follows the values that left their place in a conversion to those that appeared."""

    def __init__(self, before: Json, stored: Json, new: Schema) -> None:
        old_leaves, new_leaves = dict(_leaves(before, ())), dict(_leaves(stored, ()))
        self._before = before
        self._copies = Counter((path[0], leaf) for path, leaf in old_leaves.items())
        self._departed = Counter(leaf for path, leaf in old_leaves.items() if new_leaves.get(path) != leaf)
        self._arrived: defaultdict[Hashable, list[Path]] = defaultdict(list)
        gained = {
            path: leaf
            for path, leaf in new_leaves.items()
            if old_leaves.get(path) != leaf and not is_default(stored, path, new)
        }
        for path, leaf in gained.items():
            self._arrive(path, leaf, dig(stored, *path))
        self.dropped = [
            item.path
            for item in differences(before, stored)
            if item.kind == "dropped" and item.path[0] != "metadata"
        ]
        # If no field has gained anything, an annotation holds what came back, in whatever encoding.
        only_annotations = all(covers(_ANNOTATIONS, path) for path in gained)
        self.opaque_annotation = next(iter(gained), None) if only_annotations else None

    def _arrive(self, path: Path, leaf: Hashable, value: Any) -> None:
        self._arrived[leaf].append(path)
        if covers(_ANNOTATIONS, path):
            with contextlib.suppress(ValueError, TypeError):
                for inner_path, inner in _leaves(decode(value), path):
                    self._arrived[inner].append(inner_path)

    def new_home(self, path: Path) -> Path | None:
        """Returns where all that was at `path` is now, if that is beyond doubt."""
        leaves = dict(_leaves(dig(self._before, *path), path))
        copies = Counter(leaves.values())
        if any(len(self._arrived[leaf]) < max(1, self._departed[leaf]) for leaf in copies):
            return None
        homes = []
        for old, leaf in leaves.items():
            namesakes = [new for new in self._arrived[leaf] if _last_key(new) == _last_key(old)]
            # Under another name, only a value that is rare, and that is nowhere else, shows a move.
            is_rare = dig(self._before, *old) not in _COMMONPLACE
            if namesakes or (is_rare and self._copies[path[0], leaf] == copies[leaf]):
                places = namesakes + self._arrived[leaf]
                homes.append(min(places, key=lambda place: covers(_ANNOTATIONS, place)))
        if not homes:
            return None
        shared = _shared_start(homes)
        return shared[:3] if covers(_ANNOTATIONS, shared) else shared or homes[0]


def _shared_start(paths: list[Path]) -> Path:
    alike = itertools.takewhile(lambda steps: len(set(steps)) == 1, zip(*paths, strict=False))
    return tuple(steps[0] for steps in alike)
