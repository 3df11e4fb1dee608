"""The operator makes Migrations by itself, and keeps them in line with their CRDs and its flags."""

import itertools
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from restow.model.crd import Crd
from restow.model.durations import parse_duration
from restow.model.facts import BadInput, Fact, Notice
from restow.model.guard import ALLOW_LOSS
from restow.model.migration.resource import AUTOMATIC, Migration, open_retirements
from restow.model.paths import parse_path, split_paths
from restow.model.reasons import Reason
from restow.model.resources import MIGRATIONS
from restow.model.values import Json, decode, encode

NEVER = "never"
_CHOICE = "restow.dev/auto"
_WINDOW = "restow.dev/rollback-window"
# What the CRD's annotations last said, so that a change of theirs can be told from a user's own edit.
_TAKEN = "restow.dev/taken-from-crd"
_FLAGGED = "restow.dev/taken-from-flags"  # the same for the operator's flags
_CONTROLS = ("upTo", "pace", "maintenance")
_LONGEST_STEM = 240
_MOST_PATHS, _LONGEST_PATH = 100, 400  # the Migration's own limits


@dataclass(frozen=True, kw_only=True)
class Policy:
    """The operator's flags say which CRDs get a Migration, and what is in it."""

    auto: str = "all"
    window: str = "14d"
    controls: Json = field(default_factory=dict)  # fields of the spec, where they differ from its defaults

    def chooses(self, crd: Crd) -> bool:
        label = crd.labels.get(_CHOICE)
        return label == "true" if self.auto == "opt-in" else self.auto == "all" and label != "false"


def settings_of(crd: Crd) -> tuple[str | None, ...]:
    """Returns the label and the annotations by which a CRD steers its automatic Migration."""
    return crd.labels.get(_CHOICE), *_annotated(crd)


def _annotated(crd: Crd) -> tuple[str | None, str | None]:
    return crd.annotations.get(_WINDOW), crd.annotations.get(ALLOW_LOSS)


def check_window(text: str) -> str:
    if text != NEVER:
        parse_duration(text)
    return text


def _losses(crd: Crd) -> list[str]:
    paths = list(dict.fromkeys(split_paths(crd.annotations.get(ALLOW_LOSS, ""))))
    if len(paths) > _MOST_PATHS or any(len(path) > _LONGEST_PATH for path in paths):
        raise BadInput(Fact("migration.too-many-paths", most=_MOST_PATHS, longest=_LONGEST_PATH))
    for path in paths:
        parse_path(path)
    return paths


def _asked(crd: Crd, policy: Policy) -> tuple[str, list[str], list[Notice]]:
    """Reads the rollback window and the allowed losses from the CRD's annotations, and names their faults.

    One that cannot be read gets the cautious meaning: keep serving, and lose nothing.
    """
    window, losses, faults = NEVER, [], []
    try:
        window = check_window(crd.annotations.get(_WINDOW, policy.window).strip())
    except BadInput as error:
        faults.append(Fact("migration.bad-window-annotation", key=_WINDOW, error=error))
    try:
        losses = _losses(crd)
    except BadInput as error:
        faults.append(Fact("migration.bad-loss-annotation", key=ALLOW_LOSS, error=error))
    return window, losses, [Notice(Reason.INVALID_ANNOTATION, fault) for fault in faults]


def annotation_faults(crd: Crd, policy: Policy) -> list[Notice]:
    return _asked(crd, policy)[2]


def _older(crd: Crd, versions: Iterable[str]) -> list[str]:
    """Picks the versions that precede the storage version, so that a rollback retires nothing."""
    return [item for item in dict.fromkeys(versions) if item in crd.older]


def new_migration(crd: Crd, policy: Policy, taken_names: Collection[str], spec: Json, metadata: Json) -> Json:
    stem = f"{crd.name}-{crd.storage}"[:_LONGEST_STEM].rstrip(".-")
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    if policy.controls:
        marks = metadata.get("annotations", {}) | {_FLAGGED: _as_text(policy.controls)}
        metadata = metadata | {"annotations": marks}
    return {
        "apiVersion": MIGRATIONS.api_version,
        "kind": "Migration",
        "metadata": {"name": next(name for name in names if name not in taken_names)} | metadata,
        "spec": {"crd": crd.name} | policy.controls | spec,
    }


def automatic_migration(
    crd: Crd, policy: Policy, predecessors: Iterable[Migration], taken_names: Collection[str]
) -> Json:
    window, losses, _ = _asked(crd, policy)
    spec: Json = {"storageVersion": crd.storage}
    if losses:
        spec["allowLoss"] = losses
    if window != NEVER:
        pending = [item.version for item in open_retirements(predecessors, crd)]
        spec |= {"rollbackWindow": window, "retire": _older(crd, [*pending, *crd.stale])}
    metadata = {"labels": {AUTOMATIC: "true"}, "annotations": {_TAKEN: _as_text(_annotated(crd))}}
    return new_migration(crd, policy, taken_names, spec, metadata)


def why_paused(migration: Migration, crd: Crd, policy: Policy) -> Notice | None:
    if migration.suspend:
        return Notice(Reason.SUSPENDED, Fact("migration.suspended"))
    if migration.automatic and not policy.chooses(crd):
        return Notice(Reason.OPTED_OUT, Fact("migration.opted-out"))
    return None


def follow_annotations(migration: Migration, crd: Crd, policy: Policy) -> Json | None:
    """Gives the patch that brings an automatic Migration up to a change in its CRD's annotations."""
    try:
        window_was, losses_were = decode(migration.annotations[_TAKEN].encode())
    except (KeyError, ValueError, TypeError):
        return None
    if not migration.automatic or (window_was, losses_were) == _annotated(crd):
        return None
    window, losses, _ = _asked(crd, policy)
    spec: Json = {}
    if losses_were != crd.annotations.get(ALLOW_LOSS):
        spec["allowLoss"] = losses
    if window_was != crd.annotations.get(_WINDOW):
        retire = migration.retire or _older(crd, [*migration.status.sources, *crd.stale])
        spec |= {"retire": []} if window == NEVER else {"rollbackWindow": window, "retire": retire}
    return migration.patch({_TAKEN: _as_text(_annotated(crd))}, spec)


def follow_flags(migration: Migration, _: Crd, policy: Policy) -> Json | None:
    """Gives the patch that brings the operator's own Migration up to its flags. A person's edit stands."""
    try:
        taken = dict(decode(migration.annotations.get(_FLAGGED, "{}").encode()))
    except (ValueError, TypeError):
        return None
    unedited = [key for key in _CONTROLS if migration.spec.get(key) == taken.get(key)]
    spec = {key: policy.controls.get(key) for key in unedited if policy.controls.get(key) != taken.get(key)}
    if not spec or not (migration.automatic or migration.requested):
        return None
    marks = {_FLAGGED: _as_text(taken | spec)}
    if maintenance := spec.get("maintenance"):
        spec["maintenance"] = {"timeZone": None} | maintenance  # or a merge patch would keep the old zone
    return migration.patch(marks, spec)


def _as_text(value: object) -> str:
    return encode(value).decode()
