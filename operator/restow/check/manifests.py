"""The manifests in Git that a release would harm, or stop from applying: `--manifests`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from restow.check.checked_crd import CheckedCrd
from restow.check.differences.schemas import LOSSES, Change
from restow.check.objects.writes import unproven_rules
from restow.check.request import Request
from restow.convert.applicability import Applicability
from restow.convert.cluster_checks import broken_rules
from restow.convert.mentions import Mention
from restow.engine.validation.validator import Validator
from restow.kube.client import Api
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice, Place
from restow.model.ownership import version_of
from restow.model.paths import Path, allowed, format_path
from restow.model.reasons import Reason
from restow.model.schema.claims import holds, values_at
from restow.model.values import Json, dig, encode


async def check_manifests(results: Sequence[CheckedCrd], request: Request, bench: Api | None) -> None:
    """Adds what the release does to the manifests. `bench` judges CEL rules and formats."""
    found = Applicability(
        request.manifests,
        [checked.release for checked in results if checked.release and not checked.deleted],
        crd_paths=request.files.paths,
        removed=[checked.deleted for checked in results if checked.deleted],
        releases=request.releases,
    )
    sound: dict[tuple[str, str], list[tuple[Json, Place]]] = defaultdict(list)
    for crd, manifest, place in found.sound:
        if b"${" not in encode(manifest):  # Flux and envsubst fill these in later
            sound[crd.name, version_of(manifest)].append((manifest, place))
    # A file that cannot be read may hold manifests of any CRD.
    for checked in [checked for checked in results if checked.change != "unchanged"] or results:
        checked.problems += found.problems.get("", ())
        checked.notices += found.warnings
    for checked in results:
        checked.problems += found.problems.get(checked.name, ())
        release = checked.release
        if release is None or checked.stopped_by(Reason.RELEASE_REFUSED):
            continue
        if checked.upgrade and not checked.upgrade.live:
            for mention in (item for item in found.served if item.crd is release):
                checked.problems += _differences_met(checked, release, mention)
        versions = [version for version in release.served if (checked.name, version) in sound]
        judges = [await _validate(checked, release, v, sound[checked.name, v], bench) for v in versions]
        checked.problems += unproven_rules(judges, manifests=True)


async def _validate(
    checked: CheckedCrd, release: Crd, version: str, manifests: list[tuple[Json, Place]], bench: Api | None
) -> Validator:
    """Adds a problem for each manifest that the version's new rules refuse."""
    present = checked.present
    earlier = [present.schema(version)] if present and version in present.served else []
    judge = Validator(None, release, version, earlier, bench)
    broken = await broken_rules(judge, release, version, [manifest for manifest, _ in manifests])
    for (manifest, place), own in zip(manifests, broken, strict=True):
        if paths := tuple(map(format_path, own)):
            what = f"{release.kind} {dig(manifest, 'metadata', 'name') or ''}"
            fact = Fact("check.manifest-refused", place=place, what=what, version=version, paths=paths)
            checked.add(
                Notice(Reason.MANIFEST_WOULD_NOT_APPLY, fact, tuple(filter(None, paths)), place=place)
            )
    return judge


def _differences_met(checked: CheckedCrd, release: Crd, manifest: Mention) -> Iterator[Notice]:
    """With no cluster, a difference between two CRDs fails only if it harms a manifest that is accepted."""
    met = {path: change for change in checked.differences for path in _meetings(change, manifest, release)}
    for path, change in met.items():
        if change.reason == Reason.DEFAULT_CHANGED:
            fact = Fact("render.meets-default", what=manifest.label, path=path)
        elif allowed(checked.allow_loss, path):
            continue
        else:
            fact = Fact("render.meets-loss", what=manifest.label, path=path, version=change.culprit)
        yield manifest.notice(change.reason, fact, path)


def _meetings(change: Change, manifest: Mention, release: Crd) -> Iterator[Path]:
    """Yields the paths at which a manifest would lose a value by the change, or get another default."""
    obj = {key: value for key, value in manifest.known.items() if key != "status"}
    is_own = change.version == manifest.version
    in_storage = change.version == release.storage and not change.stored_as
    defaults_a_field = change.reason == Reason.DEFAULT_CHANGED and change.path  # the root is never absent
    if defaults_a_field and manifest.is_whole and (is_own or in_storage):
        for parent, value in values_at(obj, change.path[:-1]):
            if isinstance(change.path[-1], str) and not holds(value, change.path[-1:]):
                yield (*parent, change.path[-1])
    # What a manifest's own version drops, the API server refuses, so that manifest is named already.
    on_its_way = is_own if change.stored_as else in_storage and not is_own
    if change.reason in LOSSES and (change.through or on_its_way):
        for path, _ in values_at(obj, change.path):
            if change.reason != Reason.SCHEMA_ADDED or release.schema(change.culprit).at(path) is None:
                yield path
