"""A whole run of `convert`: find the mentions, decide each, prove the kustomizations, and only then write."""

import contextlib
from dataclasses import dataclass

from restow.convert.cluster_checks import check_live_objects, try_cel_rules
from restow.convert.editing import Edit, edits_for
from restow.convert.kustomize.proofs import Proofs
from restow.convert.kustomize.selectors import follow_selectors
from restow.convert.kustomize.ties import Ties
from restow.convert.mentions import Mention, Stray
from restow.convert.mover import Mover
from restow.convert.repository import Repository
from restow.convert.request import Request, Targets
from restow.files.writing import can_replace, replace_file
from restow.kube.client import Api
from restow.kube.crds import all_crds
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice
from restow.model.reasons import Reason


@dataclass(frozen=True)
class Converted:
    """The result of a run. What became of each mention stands in the repository's `mentions`."""

    repository: Repository
    edits: list[Edit]
    warnings: dict[Crd, list[Notice]]
    strays: list[Stray]  # those that name a version that should go
    read_cluster: bool


async def convert_files(request: Request, api: Api | None) -> Converted:
    crds = request.crds or ([crd async for crd in all_crds(api)] if api else [])
    targets = Targets(crds, request.to)
    repository = Repository(request.paths, targets, request.root)
    async with contextlib.AsyncExitStack() as stack:
        mover = Mover(targets, request, stack)
        for mention in repository.named:
            await mover.decide(mention)
        ties = Ties(repository.overlays)
        follow_selectors(ties)
        await Proofs(ties, mover).run()
    warnings = await try_cel_rules(api, repository.named)
    for mention in repository.mentions:
        if mention.changes:
            _require_writable(mention, now=request.write)
    edits = None
    while edits is None:
        ties.hold()
        edits = edits_for(repository.mentions)
    if api:
        await check_live_objects(api, repository, warnings)
    if request.write:
        edits = [edit for edit in edits if _write(edit)]
    strays = [
        each for each in repository.strays if targets.destination(each.crd, each.version) != each.version
    ]
    return Converted(repository, edits, warnings, strays, read_cluster=api is not None)


def _require_writable(mention: Mention, *, now: bool) -> None:
    if not mention.file.is_given:
        mention.refuse(Reason.PATCH_UNPROVEN, Fact("convert.not-given", what=mention.label))
    elif now and not can_replace(mention.file.path):
        mention.refuse(Reason.MANIFEST_UNEDITABLE, Fact("convert.read-only"))
    elif mention.file.is_encrypted:
        mention.refuse(Reason.MANIFEST_UNEDITABLE, Fact("convert.encrypted", what=mention.label))


def _write(edit: Edit) -> bool:
    try:
        replace_file(edit.file.path, edit.file.data, edit.data)
    except OSError as error:
        for mention in edit.mentions:
            mention.refuse(Reason.MANIFEST_UNEDITABLE, Fact("convert.not-written", why=error.strerror))
        return False
    return True
