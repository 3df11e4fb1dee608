"""A whole run of `convert`: decide, prove, render, and only then write."""

import contextlib
from dataclasses import dataclass

from restow.convert.cel_rules import try_cel_rules
from restow.convert.kustomize.field_proof import prove_fields
from restow.convert.kustomize.patch_proof import PatchProof
from restow.convert.live_objects import failing_applies
from restow.convert.mentions import Mention
from restow.convert.mover import Mover
from restow.convert.rendering import Renderer, Rewrite
from restow.convert.repository import Repository
from restow.convert.request import Request
from restow.convert.targets import Targets
from restow.files.writing import can_replace, replace_file
from restow.kube.client import Api
from restow.kube.crds import all_crds
from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact, Notice
from restow.model.reasons import Reason
from restow.model.values import dig


@dataclass(frozen=True)
class Converted:
    """What became of each mention stands in the repository's `mentions`."""

    repository: Repository
    rewrites: list[Rewrite]
    warnings: dict[Crd, list[Notice]]
    read_cluster: bool


async def convert_files(request: Request, api: Api | None) -> Converted:
    crds = request.crds or ([crd async for crd in all_crds(api)] if api else [])
    repository = Repository(request.paths, Targets(crds, request.to), request.root)
    async with contextlib.AsyncExitStack() as stack:
        mover = Mover(repository.targets, request, stack)
        for mention in repository.named:
            if _may_be_decided(mention):
                await mover.decide(mention)
        repository.ties.follow()
        await (patches := PatchProof(repository.ties, mover)).run()
        await prove_fields(repository.ties, patches, mover)
    warnings = await try_cel_rules(api, repository)
    rewrites = _rewrites(repository, write=request.write)
    for crd, notices in (await failing_applies(api, repository) if api else {}).items():
        warnings[crd] += notices
    if request.write:
        rewrites = list(filter(_write, rewrites))
    return Converted(repository, rewrites, warnings, read_cluster=api is not None)


def _rewrites(repository: Repository, *, write: bool) -> list[Rewrite]:
    for mention in repository.mentions:
        if mention.changes and not mention.file.is_given:
            mention.refuse(Reason.PATCH_UNPROVEN, Fact("convert.not-given", what=mention.label))
        elif write and mention.changes and not can_replace(mention.file.path):
            mention.refuse(Reason.MANIFEST_UNEDITABLE, Fact("convert.read-only"))
        elif mention.changes and mention.file.is_encrypted:
            _refuse_encrypted(mention)
    renderer, rewrites = Renderer(repository.mentions), None
    while rewrites is None:
        repository.ties.hold()
        rewrites = renderer.render()
    return rewrites


def _may_be_decided(mention: Mention) -> bool:
    """Refuses what Terraform would destroy, what is encrypted, and what has a key twice."""
    if mention.file.is_terraform and mention.is_outdated:
        fault = Fact("convert.outdated", what=mention.label, version=mention.version, target=mention.target)
        fact = Fact("convert.terraform", fault=fault)
        mention.refuse(Reason.MANIFEST_UNEDITABLE, fact, remedies=mention.terraform_commands())
        return False
    if mention.file.is_encrypted:
        if mention.is_outdated:
            _refuse_encrypted(mention)
        return False
    try:
        if document := dig(mention.file.source.documents, mention.at[0]):
            document.require_distinct_keys()
    except BadInput as error:
        if mention.is_outdated:
            mention.refuse(
                Reason.MANIFEST_UNEDITABLE, Fact("convert.ambiguous", what=mention.label, error=error)
            )
        return False
    return not mention.problems


def _refuse_encrypted(mention: Mention) -> None:
    mention.refuse(Reason.MANIFEST_UNEDITABLE, Fact("convert.encrypted", what=mention.label))


def _write(rewrite: Rewrite) -> bool:
    try:
        replace_file(rewrite.file.path, rewrite.file.data, rewrite.data)
    except OSError as error:
        for mention in rewrite.mentions:
            mention.refuse(Reason.MANIFEST_UNEDITABLE, Fact("convert.not-written", why=error.strerror))
        return False
    return True
