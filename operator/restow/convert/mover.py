"""Decides what each mention of a version becomes, or why it must be left alone."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence

from restow.convert.carrying import Carried, Converter, Heirs, Refused, relabelled, traced, transferred
from restow.convert.fitting import directives, invalid
from restow.convert.mentions import Mention, Role
from restow.convert.request import Request
from restow.convert.targets import Targets
from restow.convert.templates import fits_whatever_fills, holes
from restow.convert.trees import leaves, moved, put, without
from restow.files.parsing import parse_documents
from restow.kube.conversion_webhook import WebhookClient, WebhookRefused, WebhookUnreachable
from restow.kube.webhook_access import reach
from restow.model.allowances import allowed_for
from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact, RestowError, quoted
from restow.model.paths import Path, allowed, generalise
from restow.model.reasons import Reason
from restow.model.redaction import redact
from restow.model.schema.object_meta import malformed
from restow.model.values import Json, dig, same
from restow.rules.syntax import rules_for
from restow.rules.transfer import Transfer


class NoConversion(RestowError):
    """A CRD needs a conversion, and restow has none that works."""


class Mover:
    def __init__(self, targets: Targets, request: Request, stack: contextlib.AsyncExitStack) -> None:
        self.targets, self._request, self._stack = targets, request, stack
        self._converters: dict[Crd, Transfer | Converter | None] = {}
        self._heirs: dict[tuple[Crd, str, str], Heirs] = defaultdict(dict)
        self._lacking: dict[Crd, Fact] = {}

    async def decide(self, mention: Mention) -> None:
        if mention.target != self.targets.of(mention.crd):
            self._leave_ahead(mention)
        elif mention.role is Role.REFERENCE:
            mention.after = mention.relabelled if mention.is_outdated else None
        elif mention.is_outdated or (mention.role is not Role.EMBEDDED and not mention.file.is_template):
            await self._move(mention, mention.target)

    async def carry(self, obj: Json, crd: Crd, source: str, target: str) -> Carried:
        """Raises Refused or NoConversion."""
        converter = await self._converter(crd) if source != target else None
        if converter is None:
            return relabelled(obj, crd, source, target)
        metadata = obj.get("metadata", {})
        if not isinstance(metadata, dict) or malformed(
            {"metadata": {"annotations": metadata.get("annotations")}}
        ):
            raise Refused(Fact("convert.malformed-metadata"))
        aside = list(directives(obj))  # no conversion knows them
        if isinstance(converter, Transfer):
            carried = transferred(without(obj, aside), crd, source, target, converter)
        else:
            heirs = self._heirs[crd, source, target]
            carried = await traced(without(obj, aside), crd, source, target, converter, heirs)
        for path in aside:
            if not isinstance(dig(carried.obj, *(now := moved(path, carried.moves))[:-1]), dict):
                raise Refused(Fact("convert.directive", path=path))
            carried.obj = put(carried.obj, now, dig(obj, *path))
        return carried

    def only_relabels(self, crd: Crd) -> bool:
        """Whether the CRD's manifests have been found to need neither rules nor a webhook."""
        return self._converters.get(crd) is None and crd not in self._lacking

    def unallowed(self, crd: Crd, obj: Json, lost: Sequence[Path]) -> list[Path]:
        patterns = allowed_for(self._request.allowances, crd.name) if lost else ()
        return [
            path
            for path in lost
            if not all(allowed(patterns, leaf) for leaf in leaves(dig(obj, *path), path))
        ]

    def _leave_ahead(self, mention: Mention) -> None:
        crd, version, target = mention.crd, mention.version, self.targets.of(mention.crd)
        if version not in crd.served:
            fact = Fact("convert.ahead-unserved", version=version, kind=crd.kind, target=target)
            mention.refuse(Reason.MANIFEST_WOULD_NOT_APPLY, fact)
        elif target or version != crd.storage:
            fact = Fact(
                "convert.ahead" if target else "convert.nowhere-to-go", version=version, target=target
            )
            mention.warnings.append((Reason.MANIFEST_AHEAD, fact, ()))

    async def _move(self, mention: Mention, target: str) -> None:
        crd, label, is_template = mention.crd, mention.label, mention.file.is_template
        obj = mention.known
        try:
            carried = await self.carry(obj, crd, mention.version, target)
        except NoConversion as error:
            fact = Fact("convert.conversion-needed", what=label, version=mention.version, why=error)
            return mention.refuse(Reason.CONVERSION_NEEDED, fact)
        except Refused as error:
            fact = Fact("convert.conversion-failed", what=label, target=target, why=error)
            return mention.refuse(Reason.CONVERSION_FAILED, fact, error.path)
        if mention.role is Role.PATCH:
            carried.obj = _without_constants(carried, obj)
        for path in carried.lost if is_template else self.unallowed(crd, obj, carried.lost):
            kind = "convert.template-loses" if is_template else "convert.loses"
            reason = Reason.TEMPLATE_UNPROVEN if is_template else Reason.MANIFEST_LOSES_FIELD
            mention.refuse(reason, Fact(kind, what=label, path=path, target=target), path)
        unknown = list(holes(mention.value)) if is_template else []
        whole = mention.is_whole and all(hole[:1] == ("metadata",) for hole in unknown)
        for path, fault in invalid(carried.obj, crd.schema(target), whole=whole).items():
            origin = next((was for was, heirs in carried.moves.items() if path in heirs), path)
            fact = Fact("convert.invalid", what=label, target=target, fault=fault)
            mention.refuse(Reason.MANIFEST_INVALID, fact, origin)
        if is_template:
            self._prove_template(mention, carried, unknown, target)
        elif not same(carried.obj, obj):
            mention.after, mention.moves = carried.obj, carried.moves
        self._warn(mention, carried, target)
        return None

    def _prove_template(self, mention: Mention, carried: Carried, unknown: list[Path], target: str) -> None:
        crd = mention.crd
        old = crd.schema(mention.version) if mention.version in crd.versions else None
        if self._converters[crd] is None:
            doubts = [hole for hole in unknown if not fits_whatever_fills(hole, old, crd.schema(target))]
        else:
            doubts = [*(hole for hole in unknown if hole[:1] != ("metadata",)), *carried.moves]
            doubts = doubts or (
                [] if same(carried.obj, mention.known | {"apiVersion": crd.api_version(target)}) else [()]
            )
        for path in doubts[:1] if not mention.problems else ():
            fact = Fact("convert.template-unproven", what=mention.label, path=path, target=target)
            mention.refuse(Reason.TEMPLATE_UNPROVEN, fact, path)
        mention.after = mention.relabelled

    def _warn(self, mention: Mention, carried: Carried, target: str) -> None:
        is_moved = mention.role is Role.MANIFEST and mention.is_outdated
        for reason, kind, paths in (
            (Reason.ALLOWED_LOSS, "convert.removed", carried.lost),
            (Reason.ALLOWED_LOSS, "convert.dropped", carried.dropped),
            (Reason.VALUE_REWRITTEN, "convert.rewritten", carried.rewritten),
            (Reason.DEFAULT_CHANGED, "convert.other-default", carried.other_defaults if is_moved else []),
        ):
            for path in map(generalise, paths):
                fact = Fact(kind, path=path, version=mention.version, target=target)
                mention.warnings.append((reason, fact, path))

    async def _converter(self, crd: Crd) -> Transfer | Converter | None:
        """None under strategy None."""
        if crd not in self._converters:
            self._converters[crd] = await self._choose(crd)
        if crd in self._lacking:
            raise NoConversion(self._lacking[crd])
        return self._converters[crd]

    async def _choose(self, crd: Crd) -> Transfer | Converter | None:
        request = self._request
        from_file = request.rules.get((crd.group, crd.kind))
        try:
            wants_rules = from_file or (crd.webhook and not request.url)
            if wants_rules and (rules := rules_for(crd, from_file, parse_documents)):
                return Transfer(rules, crd)
        except BadInput as error:
            if from_file:
                raise
            self._lacking[crd] = Fact("convert.bad-own-rules", error=error)
            return None
        # A release that has dropped the old version has dropped the webhook too, so then --url is for any.
        if crd.webhook is None and (
            not request.url or any(each.webhook for each in self.targets.crds.values())
        ):
            return None
        if not (request.url or crd.uid or dig(crd.webhook, "url")):
            self._lacking[crd] = Fact("convert.has-webhook", kind=crd.kind)
            return None
        access = reach(crd, url=request.url, ca_file=request.ca_file, server_name=request.tls_server_name)
        return self._by_webhook(crd, await self._stack.enter_async_context(access))

    def _by_webhook(self, crd: Crd, client: WebhookClient) -> Converter:
        async def convert(obj: Json, api_version: str) -> Json:
            try:
                return await client.convert(obj, api_version) | {"apiVersion": api_version, "kind": crd.kind}
            except WebhookRefused as error:
                raise Refused(quoted(redact(error.said, [obj])) if error.said else error.fact) from None
            except WebhookUnreachable as error:
                self._lacking[crd] = Fact("convert.webhook-unreachable", error=error)
                raise NoConversion(self._lacking[crd]) from None

        return convert


def _without_constants(carried: Carried, patch: Json) -> Json:
    """In a patch, what a rule fills in would override the manifest's own value."""
    result = carried.obj
    for path in carried.constants:
        result = without(result, [path])
        while (path := path[:-1]) and dig(result, *path) == {} and dig(patch, *path) != {}:
            result = without(result, [path])
    return result
