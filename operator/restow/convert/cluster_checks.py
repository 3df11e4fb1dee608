"""Asks an API server whether CEL takes converted manifests, and whether an apply of them will work."""

from collections import defaultdict
from collections.abc import Iterable

from restow.convert.kustomize.patching import patched
from restow.convert.mentions import Mention, Role
from restow.convert.repository import Repository
from restow.convert.trees import without
from restow.engine.validation.validator import Validator
from restow.kube import errors
from restow.kube.client import Api
from restow.kube.crds import find_crd
from restow.kube.paging import objects
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice, restow
from restow.model.next_apply import failing_entries, relabelling, risky_versions
from restow.model.paths import Path
from restow.model.reasons import Reason
from restow.model.schema.tree import as_stored
from restow.model.values import Json, dig, object_name


async def try_cel_rules(api: Api | None, mentions: Iterable[Mention]) -> dict[Crd, list[Notice]]:
    """Refuses the manifests that break a new CEL rule or format. Returns warnings of what went untried."""
    moving: dict[tuple[Crd, str, str], list[Mention]] = defaultdict(list)
    for mention in mentions:
        if mention.changes and mention.is_final and "${" not in repr(mention.after):
            moving[mention.crd, mention.version, mention.target].append(mention)
    untried: dict[Crd, list[Notice]] = defaultdict(list)
    for (crd, source, target), manifests in moving.items():
        judge = Validator(
            None, crd, target, [crd.schema(source)] if source in crd.versions else [], bench=api
        )
        if judge.idle:
            continue
        broken = await broken_rules(judge, crd, target, [each.after for each in manifests])
        for manifest, paths in zip(manifests, broken, strict=True):
            for path in paths:
                fault = Fact("convert.breaks-cel", path=path)
                fact = Fact("convert.invalid", what=manifest.label, target=target, fault=fault)
                manifest.refuse(Reason.MANIFEST_INVALID, fact, path)
        untried[crd] += [notice for notice in judge.not_checked() if notice not in untried[crd]]
    return untried


async def broken_rules(
    judge: Validator, crd: Crd, version: str, manifests: Iterable[Json]
) -> list[list[Path]]:
    """Returns for each manifest the paths at which the API server would refuse to create it."""
    dropped = [("status",)] if crd.has_status(version) else []
    sent: list[Json] = [
        {"metadata": {}} | as_stored(without(each, dropped), crd.schema(version)) for each in manifests
    ]
    return [
        list(dict.fromkeys(each.path for each in findings if each.reason != Reason.EDITS_RESTRICTED))
        for findings in await judge.findings(sent)
    ]


async def check_live_objects(api: Api, repository: Repository, warnings: dict[Crd, list[Notice]]) -> None:
    """Adds a warning for the live objects whose managedFields would fail the apply of a sound manifest."""
    manifests: dict[tuple[Crd, str], list[Mention]] = defaultdict(list)
    for mention in repository.named:
        is_there = mention.changes or mention.version == repository.targets.of(mention.crd)
        if mention.role is Role.MANIFEST and is_there:
            manifests[mention.crd, mention.target].append(mention)
    for (crd, version), own in manifests.items():
        try:
            warnings[crd] += await _failing_applies(api, crd.name, version, own)
        except errors.ApiError as error:
            fact = Fact("convert.not-listed", code=error.code)
            warnings[crd].append(
                Notice(Reason.LIVE_OBJECTS_NOT_CHECKED, fact, remedies=(restow("status", crd.name),))
            )


async def _failing_applies(api: Api, name: str, version: str, manifests: Iterable[Mention]) -> list[Notice]:
    crd = await find_crd(api, name)
    if crd is None:
        return []
    if version not in crd.served:
        fact = Fact("convert.not-served-yet", version=version)
        return [Notice(Reason.LIVE_OBJECTS_NOT_CHECKED, fact, remedies=(restow("status"),))]
    by_name = {(dig(each.value, "metadata", "namespace") or None, each.name): each for each in manifests}
    names, versions = [], set[str]()
    async for obj in objects(api, crd.resource(version), metadata_only=not risky_versions(crd, version)):
        namespace, own = obj["metadata"].get("namespace"), obj["metadata"]["name"]
        # Kustomize and Helm set the namespace that a manifest leaves out.
        if manifest := by_name.get((namespace, own)) or by_name.get((None, own)):
            applied, _ = patched(obj, manifest.after or manifest.value)
            if entries := failing_entries(crd, applied, version):
                names.append(object_name(namespace, own))
                versions |= {named for _, named in entries}
    fact = Fact("convert.next-apply-fails", names=names, count=len(names), versions=sorted(versions))
    return [Notice(Reason.NEXT_APPLY_FAILS, fact, remedies=(relabelling(crd, versions),))] if names else []
