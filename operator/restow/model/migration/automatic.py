"""The operator makes Migrations by itself, and keeps them in line with their CRDs and its flags."""

import itertools
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from restow.model.crd import Crd
from restow.model.durations import parse_duration
from restow.model.facts import BadInput, Fact, Notice
from restow.model.migration.resource import AUTOMATIC, Migration
from restow.model.paths import parse_path, split_paths
from restow.model.reasons import Reason
from restow.model.resources import MIGRATIONS
from restow.model.values import Json, decode, encode
from restow.model.versions import precedes

NEVER = "never"
_CHOICE = "restow.dev/auto"
_WINDOW, _ALLOW_LOSS = "restow.dev/rollback-window", "restow.dev/allow-loss"
# What the CRD's annotations last said, so that a change of theirs can be told from a user's own edit.
_TAKEN = "restow.dev/taken-from-crd"
_FLAGGED = "restow.dev/taken-from-flags"  # the same for the operator's flags
_CONTROLS = ("upTo", "pace", "maintenance")
_LONGEST_STEM = 240
_MOST_PATHS, _LONGEST_PATH = 100, 400  # the Migration's own limits


@dataclass(frozen=True, kw_only=True)
class Policy:
    auto: str = "all"
    window: str = "14d"
    controls: Json = field(default_factory=dict)  # fields of the spec, where they differ from its defaults

    def chooses(self, crd: Crd) -> bool:
        label = crd.labels.get(_CHOICE)
        return self.auto != "off" and (label == "true" if self.auto == "opt-in" else label != "false")


def settings_of(crd: Crd) -> tuple[str | None, ...]:
    return crd.labels.get(_CHOICE), crd.annotations.get(_WINDOW), crd.annotations.get(_ALLOW_LOSS)


def check_window(text: str) -> str:
    if text != NEVER:
        parse_duration(text)
    return text


def _window(crd: Crd, policy: Policy) -> str:
    return check_window(crd.annotations.get(_WINDOW, policy.window).strip())


def _losses(crd: Crd) -> list[str]:
    paths = list(dict.fromkeys(split_paths(crd.annotations.get(_ALLOW_LOSS, ""))))
    if len(paths) > _MOST_PATHS or any(len(path) > _LONGEST_PATH for path in paths):
        raise BadInput(Fact("migration.too-many-paths", most=_MOST_PATHS, longest=_LONGEST_PATH))
    for path in paths:
        parse_path(path)
    return paths


def _asked(crd: Crd, policy: Policy) -> tuple[str, list[str], list[Notice]]:
    """An annotation that cannot be read gets the cautious meaning: keep serving, and lose nothing."""
    window, losses, faults = NEVER, [], []
    try:
        window = _window(crd, policy)
    except BadInput as error:
        faults.append(Fact("migration.bad-window-annotation", key=_WINDOW, error=error))
    try:
        losses = _losses(crd)
    except BadInput as error:
        faults.append(Fact("migration.bad-loss-annotation", key=_ALLOW_LOSS, error=error))
    return window, losses, [Notice(Reason.INVALID_ANNOTATION, fault) for fault in faults]


def annotation_faults(crd: Crd, policy: Policy) -> list[Notice]:
    return _asked(crd, policy)[2]


def _taken(crd: Crd) -> str:
    return encode(settings_of(crd)[1:]).decode()


def _older(crd: Crd, versions: Iterable[str]) -> list[str]:
    """A rollback retires nothing."""
    return [item for item in dict.fromkeys(versions) if item in crd.versions and precedes(item, crd.storage)]


def new_migration(crd: Crd, policy: Policy, taken_names: Collection[str], spec: Json, metadata: Json) -> Json:
    stem = f"{crd.name}-{crd.storage}"[:_LONGEST_STEM].rstrip(".-")
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    if policy.controls:
        marks = metadata.get("annotations", {}) | {_FLAGGED: encode(policy.controls).decode()}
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
    spec: Json = {"storageVersion": crd.storage} | ({"allowLoss": losses} if losses else {})
    if window != NEVER:
        pending = [
            item.version
            for earlier in predecessors
            if earlier.status.crd_uid == crd.uid
            for item in earlier.status.retirements
            if item.open
        ]
        spec |= {"rollbackWindow": window, "retire": _older(crd, [*pending, *crd.stale])}
    metadata = {"labels": {AUTOMATIC: "true"}, "annotations": {_TAKEN: _taken(crd)}}
    return new_migration(crd, policy, taken_names, spec, metadata)


def follow_annotations(migration: Migration, crd: Crd, policy: Policy) -> Json | None:
    """Gives the patch that brings an automatic Migration up to a change in its CRD's annotations."""
    taken = migration.annotations.get(_TAKEN)
    if not migration.automatic or taken in (None, _taken(crd)):
        return None
    try:
        window_was, losses_were = decode(taken.encode())
    except (ValueError, TypeError):
        return None
    window, losses, _ = _asked(crd, policy)
    spec: Json = {}
    if losses_were != crd.annotations.get(_ALLOW_LOSS):
        spec["allowLoss"] = losses
    if window_was != crd.annotations.get(_WINDOW):
        retire = migration.retire or _older(crd, [*migration.status.sources, *crd.stale])
        spec |= {"retire": []} if window == NEVER else {"rollbackWindow": window, "retire": retire}
    metadata = {
        "resourceVersion": migration.metadata["resourceVersion"],
        "annotations": {_TAKEN: _taken(crd)},
    }
    return {"metadata": metadata, "spec": spec}


def follow_flags(migration: Migration, _: Crd, policy: Policy) -> Json | None:
    """Gives the patch that brings the operator's own Migration up to its flags. A person's edit stands."""
    try:
        taken = dict(decode(migration.annotations.get(_FLAGGED, "{}").encode()))
    except (ValueError, TypeError):
        return None
    spec: Json = {
        key: policy.controls.get(key)
        for key in _CONTROLS
        if migration.spec.get(key) == taken.get(key) != policy.controls.get(key)
    }
    if not spec or not (migration.automatic or migration.requested):
        return None
    metadata = {
        "resourceVersion": migration.metadata["resourceVersion"],
        "annotations": {_FLAGGED: encode(taken | spec).decode()},
    }
    if spec.get("maintenance"):
        spec["maintenance"] = {"timeZone": None} | spec["maintenance"]
    return {"metadata": metadata, "spec": spec}
