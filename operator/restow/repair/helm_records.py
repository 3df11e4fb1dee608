"""Gives a Helm release a new revision whose manifest names the storage version. Its history stays."""

import contextlib
import copy
import re
from collections.abc import Callable, Sequence
from typing import Any

from restow.files.source import Source
from restow.files.splicing import Entangled, spliced
from restow.kube import errors
from restow.kube.client import Api
from restow.model.crd import Crd
from restow.model.durations import format_time
from restow.model.facts import BadInput, Fact, Notice
from restow.model.findings import Finding
from restow.model.outcome import Outcome
from restow.model.ownership import version_of
from restow.model.paths import Path, format_path, generalise
from restow.model.reasons import Reason
from restow.model.schema.tree import mistyped, prune
from restow.model.values import Json, differences, dig
from restow.repair.result import CrdRepair, Part
from restow.retire.checks.helm_releases import Release, current_releases, encode, objects_in, revision_of

_DOCUMENT_START = re.compile(r"^(?=---\s)", re.MULTILINE)


async def mend_releases(api: Api, repairs: Sequence[CrdRepair]) -> None:
    """Mends each release with one revision, however many of the CRDs it names."""
    unread: list[str] = []
    for repair in repairs:
        repair.part(Part.RELEASES)
    async for release in current_releases(api, unread):
        try:
            await _mend(api, release, repairs)
        except BadInput:  # its message may quote the manifest
            unread.append(release.name)
    for repair in repairs:
        for name in unread:
            _block(repair, name, Reason.HELM_RELEASE_UNREADABLE)


async def _mend(api: Api, release: Release, repairs: Sequence[CrdRepair]) -> None:
    original = manifest = str(release.content.get("manifest") or "")
    named = []
    for repair in repairs:
        if (changed := relabelled(manifest, repair.crd, repair.is_old)) != manifest:
            manifest = changed
            named.append(repair)
    if not named:
        return
    number, dry_run = revision_of(release.newest) + 1, named[0].wishes.dry_run
    changes = ", ".join(f"{repair.crd.kind} is now {repair.crd.storage}" for repair in named)
    record = _revision(release, number, manifest, f"restow repair: {changes}", api.now())
    added = await _add_revision(api, release, record, dry_run=dry_run)
    for repair in named:
        repair.part(Part.RELEASES).add(release.name)
        if not added:
            _block(repair, release.name, Reason.HELM_RELEASE_BUSY)
            continue
        if not dry_run:
            repair.part(Part.RELEASES).mended += 1
        if paths := misfits(original, repair.crd, repair.is_old):
            storage = repair.crd.storage
            fact = Fact("repair.misfits", release=release.name, paths=paths, storage=storage, revision=number)
            repair.outcome.notices.append(Notice(Reason.HELM_MANIFEST_DIFFERS, fact))


def _block(repair: CrdRepair, release: str, reason: Reason) -> None:
    namespace, _, name = release.partition("/")
    outcome = Outcome(name="release")
    outcome.tally.record(namespace, name, [Finding(reason)])
    repair.take(outcome)


def relabelled(manifest: str, crd: Crd, is_old: Callable[[str], bool]) -> str:
    """Changes the apiVersion of the CRD's old objects in a manifest, and not one other character."""
    documents = _DOCUMENT_START.split(manifest)
    return "".join(_relabelled(text, crd, is_old) if crd.kind in text else text for text in documents)


def _relabelled(document: str, crd: Crd, is_old: Callable[[str], bool]) -> str:
    source = Source(document.encode(), "the manifest")
    values = copy.deepcopy(source.values)
    if not (old := _old_objects(values, crd, is_old)):
        return document
    for obj in old:
        obj["apiVersion"] = crd.api_version(crd.storage)
    versions = re.compile(rf"{re.escape(crd.group)}/[a-z0-9-]+")
    with contextlib.suppress(Entangled):
        changed = spliced(source, values, {}).decode()
        if versions.split(changed) == versions.split(document):
            return changed
    # With anchors and merge keys, one piece of text stands in several places, and more would have to change.
    raise BadInput(Fact("repair.release-unreadable"))


def misfits(manifest: str, crd: Crd, is_old: Callable[[str], bool]) -> list[str]:
    """Returns the paths in the manifest's old objects that the storage version would drop or refuse."""
    own = "".join(text for text in _DOCUMENT_START.split(manifest) if crd.kind in text)
    schema, paths = crd.schema(crd.storage), set[Path]()
    for obj in _old_objects(Source(own.encode(), "the manifest").values, crd, is_old):
        dropped = (item.path for item in differences(obj, prune(obj, schema)))
        paths.update(path for path in (*dropped, *mistyped(obj, schema)) if dig(obj, *path) is not None)
    return sorted({format_path(generalise(path)) for path in paths})


def _old_objects(documents: list[Any], crd: Crd, is_old: Callable[[str], bool]) -> list[Json]:
    return [obj for _, obj in objects_in(documents, crd) if is_old(version_of(obj))]


def _revision(release: Release, number: int, manifest: str, description: str, now: float) -> Json:
    record, labels = release.record, release.record["metadata"]["labels"]
    news = {"description": description, "last_deployed": format_time(now)}
    info = (release.content.get("info") or {}) | news
    content = release.content | {"version": number, "manifest": manifest, "info": info}
    return {key: record[key] for key in ("apiVersion", "kind", "type") if key in record} | {
        "metadata": {
            "name": f"sh.helm.release.v1.{labels['name']}.v{number}",
            "namespace": record["metadata"]["namespace"],
            "labels": labels | {"version": str(number), "modifiedAt": str(int(now))},
        },
        "data": {"release": encode(content, release.resource)},
    }


async def _add_revision(api: Api, release: Release, record: Json, *, dry_run: bool) -> bool:
    """Stores the new record and supersedes the current one. Returns False if Helm is at work."""
    if release.newest.get("status") not in ("deployed", "failed", "superseded"):
        return False
    current = release.record["metadata"]
    try:
        # Helm names its next record the same, so only one of the two can create it.
        await api.create(release.resource.path(current["namespace"]), record, dry_run=dry_run)
        # Until the earlier record is superseded, Helm takes the later of the two.
        if not dry_run and dig(release.content, "info", "status") == "deployed":
            superseded = {"status": "superseded"}
            content = release.content | {"info": release.content["info"] | superseded}
            patch = {
                "metadata": {"resourceVersion": current["resourceVersion"], "labels": superseded},
                "data": {"release": encode(content, release.resource)},
            }
            await api.patch(release.resource.path(current["namespace"], current["name"]), patch)
    except errors.Conflict:
        return False
    return True
