"""Gives a Helm release a new revision whose manifest names the storage version. Its history stays."""

import itertools
from collections.abc import Sequence

from restow.kube import errors
from restow.kube.client import Api
from restow.model.durations import format_time
from restow.model.facts import BadInput, Fact, Notice
from restow.model.reasons import Reason
from restow.model.values import Json, dig
from restow.repair.helm_manifests import misfits, relabelled
from restow.repair.result import CrdRepair, Patient
from restow.retire.checks.helm_releases import Release, current_releases, encode, revision_of


async def mend_releases(api: Api, patients: Sequence[Patient], *, dry_run: bool) -> None:
    """A release gets one revision, however many of the CRDs it names."""
    damage = {patient.crd.name: patient.result.begin("HelmReleases") for patient in patients}
    unread: list[str] = []
    async for release in current_releases(api, unread):
        try:
            manifest, named = _mended_manifest(release, patients)
        except BadInput:  # its message may quote the manifest
            unread.append(release.name)
            continue
        for patient in named:
            damage[patient.crd.name].add(release.name)
        if named and await _revise(api, release, manifest, named, dry_run=dry_run):
            for patient in named:
                damage[patient.crd.name].mended += not dry_run
                _warn_of_misfits(release, patient)
        else:
            for patient in named:
                _block(patient.result, release.name, Reason.HELM_RELEASE_BUSY, Fact("repair.release-busy"))
    for patient, name in itertools.product(patients, unread):
        _block(patient.result, name, Reason.HELM_RELEASE_UNREADABLE, Fact("repair.release-unreadable"))


def _block(result: CrdRepair, release: str, reason: str, why: Fact) -> None:
    namespace, _, name = release.partition("/")
    result.block("release", namespace, name, reason, why)


def _manifest(release: Release) -> str:
    return str(release.content.get("manifest") or "")


def _mended_manifest(release: Release, patients: Sequence[Patient]) -> tuple[str, list[Patient]]:
    manifest, named = _manifest(release), []
    for patient in patients:
        before, manifest = manifest, relabelled(manifest, patient.crd, patient.is_old)
        named += [patient] if manifest != before else []
    return manifest, named


def _warn_of_misfits(release: Release, patient: Patient) -> None:
    storage, number = patient.crd.storage, revision_of(release.newest) + 1
    if paths := misfits(_manifest(release), patient.crd, patient.is_old):
        fact = Fact(
            "repair.manifest-differs",
            release=release.name,
            paths=tuple(paths),
            storage=storage,
            revision=number,
        )
        patient.result.outcome.notices.append(Notice(Reason.HELM_MANIFEST_DIFFERS, fact))


async def _revise(api: Api, release: Release, manifest: str, named: list[Patient], *, dry_run: bool) -> bool:
    """Returns False if Helm is at work on the release."""
    if release.newest.get("status") not in ("deployed", "failed", "superseded"):
        return False
    changes = ", ".join(f"{patient.crd.kind} is now {patient.crd.storage}" for patient in named)
    number = revision_of(release.newest) + 1
    record = _revision(release, number, manifest, f"restow repair: {changes}", api.now())
    namespace = record["metadata"]["namespace"]
    try:
        # Helm names its next record the same, so only one of the two can create it.
        await api.create(release.resource.path(namespace), record, dry_run=dry_run)
        # Until the earlier record is superseded, Helm takes the later of the two.
        if not dry_run and dig(release.content, "info", "status") == "deployed":
            path = release.resource.path(namespace, release.record["metadata"]["name"])
            await api.patch(path, _superseded(release))
    except errors.Conflict:
        return False
    return True


def _revision(release: Release, number: int, manifest: str, description: str, now: float) -> Json:
    record, labels = release.record, release.record["metadata"]["labels"]
    info = (release.content.get("info") or {}) | {
        "description": description,
        "last_deployed": format_time(now),
    }
    content = release.content | {"version": number, "manifest": manifest, "info": info}
    return {key: record[key] for key in ("apiVersion", "kind", "type") if key in record} | {
        "metadata": {
            "name": f"sh.helm.release.v1.{labels['name']}.v{number}",
            "namespace": record["metadata"]["namespace"],
            "labels": labels | {"version": str(number), "modifiedAt": str(int(now))},
        },
        "data": {"release": encode(content, release.resource)},
    }


def _superseded(release: Release) -> Json:
    content = release.content | {"info": release.content["info"] | {"status": "superseded"}}
    return {
        "metadata": {
            "resourceVersion": release.record["metadata"]["resourceVersion"],
            "labels": {"status": "superseded"},
        },
        "data": {"release": encode(content, release.resource)},
    }
