"""With manifests and no cluster, a difference between two CRDs fails only if a manifest meets it."""

from collections.abc import Iterable, Iterator

from restow.check.checked_crd import CheckedCrd
from restow.check.schema_changes import LOSSES, Change
from restow.convert.folders import notice_at
from restow.convert.mentions import Mention
from restow.convert.trees import has, leaves
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice
from restow.model.paths import Path, allowed, covers, format_path
from restow.model.reasons import Reason


def met_differences(checked: CheckedCrd, manifests: Iterable[Mention]) -> Iterator[Notice]:
    """Finds what harms a manifest that the API server accepts. One that it refuses is named already."""
    assert checked.release
    release = checked.release
    changes = [item for item in checked.differences if item.reason in (*LOSSES, Reason.DEFAULT_CHANGED)]
    for manifest in manifests if changes else ():
        met = {path: change for change in changes for path in _meetings(change, manifest, release)}
        for path, change in met.items():
            if change.reason == Reason.DEFAULT_CHANGED:
                fact = Fact("render.meets-default", what=manifest.label, path=path)
            elif not allowed(checked.allow_loss, path):
                version = change.through or change.stored_as or change.version
                fact = Fact("render.meets-loss", what=manifest.label, path=path, version=version)
            else:
                continue
            yield notice_at(manifest.place(path), change.reason, fact, paths=(format_path(path),))


def _meetings(change: Change, manifest: Mention, release: Crd) -> Iterator[Path]:
    obj = {key: value for key, value in manifest.known.items() if key != "status"}
    is_own = change.version == manifest.version
    if change.reason == Reason.DEFAULT_CHANGED:
        applies = is_own or (change.version == release.storage and not change.stored_as)
        for parent in _held(obj, change.path[:-1]) if applies and manifest.is_whole else ():
            if isinstance(change.path[-1], str) and not has(obj, path := (*parent, change.path[-1])):
                yield path
    elif change.through or (is_own if change.stored_as else not is_own and change.version == release.storage):
        schema = release.schema(change.through or change.stored_as or change.version)
        held = _held(obj, change.path)
        yield from (path for path in held if change.reason != Reason.SCHEMA_ADDED or schema.at(path) is None)


def _held(obj: object, pattern: Path) -> list[Path]:
    return [*dict.fromkeys(leaf[: len(pattern)] for leaf in leaves(obj) if covers(pattern, leaf))]
