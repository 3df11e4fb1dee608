"""The live objects of the manifests, whose managedFields can fail an apply of a sound manifest."""

from collections import defaultdict
from collections.abc import Iterable

from restow.convert.kustomize.patching import patched
from restow.convert.mentions import Mention, Role
from restow.convert.repository import Repository
from restow.kube import errors
from restow.kube.client import Api
from restow.kube.crds import find_crd
from restow.kube.paging import objects
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice, restow
from restow.model.next_apply import failing_entries, relabelling, risky_versions
from restow.model.reasons import Reason
from restow.model.values import dig, object_name


async def failing_applies(api: Api, repository: Repository) -> dict[Crd, list[Notice]]:
    manifests: dict[Crd, list[Mention]] = defaultdict(list)
    for mention in repository.named:
        is_there = mention.changes or mention.version == repository.targets.of(mention.crd)
        if mention.role is Role.MANIFEST and is_there:
            manifests[mention.crd].append(mention)
    found = {}
    for crd, own in manifests.items():
        try:
            found[crd] = await _of_kind(api, crd.name, repository.targets.of(crd) or crd.storage, own)
        except errors.ApiError as error:
            fact = Fact("convert.not-listed", code=error.code)
            found[crd] = [
                Notice(Reason.LIVE_OBJECTS_NOT_CHECKED, fact, remedies=(restow("status", crd.name),))
            ]
    return found


async def _of_kind(api: Api, name: str, version: str, manifests: Iterable[Mention]) -> list[Notice]:
    crd = await find_crd(api, name)
    if crd is None or version not in crd.served:
        fact = Fact("convert.not-served-yet", version=version)
        return [Notice(Reason.LIVE_OBJECTS_NOT_CHECKED, fact, remedies=(restow("status"),))] if crd else []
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
