"""Tells from two schemas alone what a move from one to the other does under strategy None."""

from collections.abc import Iterator

from restow.model.paths import Path, Step, Wildcard
from restow.model.schema.tree import ANYTHING, UNSPECIFIED, Schema
from restow.model.schema.validation import constraints

_OPEN_ENDED = (ANYTHING, UNSPECIFIED)


def pairs(old: Schema, new: Schema, path: Path = ()) -> Iterator[tuple[Path, Schema, Schema | None]]:
    """Yields every place where `old` can hold a value, with the schema that `new` has for it, if any."""
    yield path, old, new
    if new is ANYTHING or old is UNSPECIFIED:
        return
    steps: list[Step] = []
    if old.type in ("object", None):
        steps += [*(old.properties | new.properties), Wildcard.KEY]
    if old.type in ("array", None) and not (old in _OPEN_ENDED and new.items in _OPEN_ENDED):
        steps.append(Wildcard.ITEM)
    for step in steps:
        before, after = old.child(step), new.child(step)
        if step == "metadata":  # embedded metadata is kept whatever its declared schema says
            before = ANYTHING if old.embedded else before
            after = ANYTHING if new.embedded else after
        if before is not None and after is not None:
            yield from pairs(before, after, (*path, step))
        elif before is not None:
            yield (*path, step), before, None


def lossy_paths(old: Schema, new: Schema) -> list[Path]:
    """Returns the paths at which an object of `old` can hold something that `new` drops or replaces."""
    found: list[Path] = []
    for path, before, after in pairs(old, new):
        if after is None or (before.nullable and not after.nullable):
            found.append(path)
        elif after.embedded and not before.embedded and before.child("metadata"):
            found.append((*path, "metadata"))
    return found


def needs_comparison(old: Schema, new: Schema) -> bool:
    """Tells whether an object can lose or gain a value, or fail a rule that it passed before."""
    return bool(lossy_paths(old, new)) or any(
        after is not None and _is_stricter(before, after) for _, before, after in pairs(old, new)
    )


def gains_defaults(old: Schema, new: Schema) -> bool:
    return any(after is not None and _gains_default(before, after) for _, before, after in pairs(old, new))


def _gains_default(old: Schema, new: Schema) -> bool:
    return any(
        child.default is not None and (old.child(key) or UNSPECIFIED).default is None
        for key, child in new.properties.items()
    )


def _is_stricter(old: Schema, new: Schema) -> bool:
    retyped = new.type not in (old.type, None) or (new.embedded and not old.embedded)
    return _gains_default(old, new) or retyped or bool(constraints(old, new))
