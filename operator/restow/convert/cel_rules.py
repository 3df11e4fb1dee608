"""The CEL rules and formats that a manifest newly comes under. Only an API server can try them."""

from collections import defaultdict

from restow.convert.mentions import Mention
from restow.convert.repository import Repository
from restow.engine.validation.validator import Validator
from restow.kube.client import Api
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice
from restow.model.reasons import Reason
from restow.model.schema.tree import as_stored
from restow.model.values import Json


async def try_cel_rules(api: Api | None, repository: Repository) -> dict[Crd, list[Notice]]:
    """Refuses the manifests that break one, and says which rules went untried."""
    moving: dict[tuple[Crd, str], list[Mention]] = defaultdict(list)
    for mention in repository.named:
        is_final = mention.is_whole and not mention.file.is_template
        if mention.changes and is_final and "${" not in repr(mention.after):
            moving[mention.crd, mention.version].append(mention)
    untried: dict[Crd, list[Notice]] = defaultdict(list)
    for (crd, source), manifests in moving.items():
        target = manifests[0].target
        judge = Validator(
            None, crd, target, [crd.schema(source)] if source in crd.versions else [], bench=api
        )
        if judge.idle:
            continue
        objects: list[Json] = [
            {"metadata": {}} | as_stored(each.after, crd.schema(target)) for each in manifests
        ]
        for manifest, findings in zip(manifests, await judge.findings(objects), strict=True):
            for path in dict.fromkeys(
                each.path for each in findings if each.reason != Reason.EDITS_RESTRICTED
            ):
                fault = Fact("convert.breaks-cel", path=path)
                fact = Fact("convert.invalid", what=manifest.label, target=target, fault=fault)
                manifest.refuse(Reason.MANIFEST_INVALID, fact, path)
        untried[crd] += [notice for notice in judge.not_checked() if notice not in untried[crd]]
    return untried
