"""Decides what each mention of a version becomes, or why it must be left alone."""

import contextlib

from restow.convert.carried import Carried, Refused
from restow.convert.conversions import Conversion, NoConversion, conversion_for
from restow.convert.fitting import directives, invalid
from restow.convert.mentions import Mention, Role
from restow.convert.request import Request, Targets
from restow.convert.templates import fits_whatever_fills, holes
from restow.convert.trees import leaves, moved, put, without
from restow.model.allowances import allowed_for
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice
from restow.model.paths import Path, allowed, format_path, generalise
from restow.model.reasons import Reason
from restow.model.schema.tree import as_stored, with_defaults
from restow.model.values import Json, differences, dig, same


class Mover:
    def __init__(self, targets: Targets, request: Request, stack: contextlib.AsyncExitStack) -> None:
        self._targets, self._request, self._stack = targets, request, stack
        self._conversions: dict[Crd, Conversion] = {}

    async def decide(self, mention: Mention) -> None:
        """Gives a mention its new value, its problems or both. A manifest that stays is checked too."""
        if obstacle := _untouchable(mention):
            if mention.is_outdated:
                mention.problems.append(obstacle)
        elif mention.target != self._targets.of(mention.crd):
            self._leave_ahead(mention)
        elif mention.role is Role.REFERENCE:
            mention.after = mention.relabelled if mention.is_outdated else None
        elif mention.is_outdated or (mention.role is not Role.EMBEDDED and not mention.file.is_template):
            try:
                await self._move(mention)
            except NoConversion as error:
                fact = Fact(
                    "convert.conversion-needed", what=mention.label, version=mention.version, why=error
                )
                mention.refuse(Reason.CONVERSION_NEEDED, fact)
            except Refused as error:
                fact = Fact("convert.conversion-failed", what=mention.label, target=mention.target, why=error)
                mention.refuse(Reason.CONVERSION_FAILED, fact, error.path)

    async def carry(self, obj: Json, like: Mention) -> Carried:
        """Converts an object between the versions of a mention, or raises Refused or NoConversion."""
        conversion = await self._conversion(like.crd) if like.is_outdated else Conversion(like.crd)
        aside = [] if type(conversion) is Conversion else list(directives(obj))  # no other knows them
        carried = await conversion.carry(without(obj, aside), like.version, like.target)
        for path in aside:
            now = moved(path, carried.moves)
            if not isinstance(dig(carried.obj, *now[:-1]), dict):
                raise Refused(Fact("convert.directive", path=path))
            carried.obj = put(carried.obj, now, dig(obj, *path))
        return carried

    def only_relabels(self, crd: Crd) -> bool:
        """Tells whether none of a CRD's manifests has needed rules or a webhook."""
        return crd not in self._conversions or type(self._conversions[crd]) is Conversion

    def unallowed(self, crd: Crd, obj: Json, lost: list[Path]) -> list[Path]:
        """Returns the losses that --allow-loss does not cover in full."""
        patterns = allowed_for(self._request.allowances, crd.name)
        return [
            path
            for path in lost
            if not all(allowed(patterns, leaf) for leaf in leaves(dig(obj, *path), path))
        ]

    async def _conversion(self, crd: Crd) -> Conversion:
        if crd not in self._conversions:
            self._conversions[crd] = await conversion_for(crd, self._request, self._targets, self._stack)
        return self._conversions[crd]

    def _leave_ahead(self, mention: Mention) -> None:
        """Says why a mention does not go to the version that its CRD's manifests should be in."""
        crd, version, target = mention.crd, mention.version, self._targets.of(mention.crd)
        if version not in crd.served:
            fact = Fact("convert.ahead-unserved", version=version, kind=crd.kind, target=target)
            mention.refuse(Reason.MANIFEST_WOULD_NOT_APPLY, fact)
        elif target or version != crd.storage:
            fact = Fact(
                "convert.ahead" if target else "convert.nowhere-to-go", version=version, target=target
            )
            mention.warnings.append(Notice(Reason.MANIFEST_AHEAD, fact))

    async def _move(self, mention: Mention) -> None:
        """Converts a manifest or a patch, and refuses it if it would lose a value or be invalid."""
        obj, crd, target, is_template = mention.known, mention.crd, mention.target, mention.file.is_template
        carried = await self.carry(obj, mention)
        if mention.role is Role.PATCH:
            carried.obj = _without_constants(carried, obj)
        for path in carried.lost if is_template else self.unallowed(crd, obj, carried.lost):
            kind = "convert.template-loses" if is_template else "convert.loses"
            reason = Reason.TEMPLATE_UNPROVEN if is_template else Reason.MANIFEST_LOSES_FIELD
            mention.refuse(reason, Fact(kind, what=mention.label, path=path, target=target), path)
        unknown = list(holes(mention.value)) if is_template else []
        whole = mention.is_whole and all(hole[:1] == ("metadata",) for hole in unknown)
        faults = invalid(carried.obj, crd.schema(target), whole=whole, has_status=crd.has_status(target))
        for path, fault in faults.items():
            origin = next((was for was, heirs in carried.moves.items() if path in heirs), path)
            fact = Fact("convert.invalid", what=mention.label, target=target, fault=fault)
            mention.refuse(Reason.MANIFEST_INVALID, fact, origin)
        if is_template:
            mention.after = mention.relabelled
            if not mention.problems and (doubts := self._doubts(mention, carried, unknown)):
                fact = Fact("convert.template-unproven", what=mention.label, path=doubts[0], target=target)
                mention.refuse(Reason.TEMPLATE_UNPROVEN, fact, doubts[0])
        elif not same(carried.obj, obj):
            mention.after, mention.moves = carried.obj, carried.moves
        is_moved = mention.role is Role.MANIFEST and mention.is_outdated
        defaults = await self._other_defaults(mention, carried.obj) if is_moved else []
        for reason, kind, paths in (
            (Reason.ALLOWED_LOSS, "convert.removed", carried.lost),
            (Reason.ALLOWED_LOSS, "convert.dropped", carried.dropped),
            (Reason.VALUE_REWRITTEN, "convert.rewritten", carried.rewritten),
            (Reason.DEFAULT_CHANGED, "convert.other-default", defaults),
        ):
            for path in map(generalise, paths):
                fact = Fact(kind, path=path, version=mention.version, target=target)
                mention.warnings.append(Notice(reason, fact, (format_path(path),)))

    def _doubts(self, template: Mention, carried: Carried, unknown: list[Path]) -> list[Path]:
        """Returns the paths at which a template may need more than a new apiVersion."""
        crd, new = template.crd, template.crd.schema(template.target)
        if self.only_relabels(crd):
            old = crd.schema(template.version) if template.version in crd.versions else None
            return [hole for hole in unknown if not fits_whatever_fills(hole, old, new)]
        doubts = [hole for hole in unknown if hole[:1] != ("metadata",)] + list(carried.moves)
        is_alike = same(carried.obj, template.known | {"apiVersion": crd.api_version(template.target)})
        return doubts if is_alike else [*doubts, ()]

    async def _other_defaults(self, mention: Mention, converted: Json) -> list[Path]:
        """Returns the fields that a manifest leaves unset, and that the new version fills in otherwise."""
        crd, obj = mention.crd, mention.known
        if mention.version not in crd.versions:
            return []
        old, new = crd.schema(mention.version), crd.schema(mention.target)
        if not (old.has_defaults or new.has_defaults):
            return []
        try:  # the API server fills in the old defaults before it converts
            before = await self._conversions[crd].convert(with_defaults(obj, old), mention.target)
        except Refused:
            return []
        after = as_stored(converted, new)
        paths = [item.path for item in differences(before, after) if item.path[0] != "status"]
        unset = [path for path in paths if dig(obj, *path) is None]
        return [path for path in unset if dig(before, *path) is not None or dig(after, *path) is not None]


def _untouchable(mention: Mention) -> Notice | None:
    """Says why a mention may not be edited: Terraform applies it, it is encrypted, or has a key twice."""
    if mention.file.is_terraform and mention.is_outdated:
        fault = Fact("convert.outdated", what=mention.label, version=mention.version, target=mention.target)
        return mention.terraform_notice(Reason.MANIFEST_UNEDITABLE, fault)
    if mention.file.is_encrypted:
        return mention.notice(Reason.MANIFEST_UNEDITABLE, Fact("convert.encrypted", what=mention.label))
    document = dig(mention.file.source.documents, mention.spot.at[0])
    if document and document.repeated_key:
        fact = Fact("convert.ambiguous", what=mention.label, error=document.repeated_key)
        return mention.notice(Reason.MANIFEST_UNEDITABLE, fact)
    return None


def _without_constants(carried: Carried, patch: Json) -> Json:
    """Removes from a patch what a rule has filled in, as that would override the manifest's own value."""
    result = carried.obj
    for path in carried.constants:
        result = without(result, [path])
        while (path := path[:-1]) and dig(result, *path) == {} and dig(patch, *path) != {}:
            result = without(result, [path])
    return result
