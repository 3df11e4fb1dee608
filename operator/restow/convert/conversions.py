"""The three ways to carry a manifest to another version: under strategy None, by rules, or by a webhook."""

import contextlib
import functools
from collections import defaultdict

from restow.convert.carried import Carried, Refused, is_respelled
from restow.convert.fitting import undeclared
from restow.convert.request import Request, Targets
from restow.convert.tracing import Tracer
from restow.convert.trees import without
from restow.kube.conversion_webhook import WebhookClient, WebhookRefused, WebhookUnreachable, reach
from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact, RestowError, quoted
from restow.model.paths import Moves, Path
from restow.model.redaction import redact
from restow.model.schema.object_meta import malformed
from restow.model.values import Json, differences, dig, has
from restow.rules.accounting import Refusal, Transferred
from restow.rules.conversion import Transfer
from restow.rules.kept.annotation import KEPT_PREFIX
from restow.rules.rule import RuleSet
from restow.rules.syntax import rules_for


class NoConversion(RestowError):
    """A CRD needs a conversion, and restow has none that works."""


class Conversion:
    """This is strategy None, under which only the apiVersion changes. The others may raise Refused."""

    def __init__(self, crd: Crd) -> None:
        self.crd = crd

    async def convert(self, obj: Json, target: str) -> Json:
        return obj | {"apiVersion": self.crd.api_version(target)}

    async def carry(self, obj: Json, source: str, target: str) -> Carried:
        """Converts a manifest, and finds out what that does to each of its values."""
        dropped = list(undeclared(obj, self.crd.schema(target)))
        lost = [path for path in dropped if dig(obj, *path) is not None]
        return Carried(
            await self.convert(without(obj, dropped), target), {path: [] for path in dropped}, lost
        )

    def _tidied(self, obj: Json, result: Json, target: str) -> Json:
        """Removes what belongs in etcd and not in a manifest: the kept record, and what Go's structs add."""
        had = dig(obj, "metadata", "annotations") or {}
        kept = [key for key in dig(result, "metadata", "annotations") or () if key.startswith(KEPT_PREFIX)]
        result = without(result, [("metadata", "annotations", key) for key in kept if key not in had])
        result = without(result, undeclared(result, self.crd.schema(target)))
        for path in (("status",), ("metadata", "annotations"), ("metadata",)):
            if not has(obj, path) and (path == ("status",) or not dig(result, *path)):
                result = without(result, [path])
        return result


class _ByRules(Conversion):
    def __init__(self, crd: Crd, rules: RuleSet) -> None:
        super().__init__(crd)
        self._transfer = Transfer(rules, crd)

    async def convert(self, obj: Json, target: str) -> Json:
        return self._tidied(obj, self._applied(obj, target).obj, target)

    async def carry(self, obj: Json, source: str, target: str) -> Carried:
        result = self._applied(obj, target)
        carried = Carried(self._tidied(obj, result.obj, target), result.moves, result.lost)
        for change in result.changes:
            if not change.targets:
                carried.dropped += change.sources
            elif not change.sources:
                carried.constants += change.targets
        with contextlib.suppress(Refused):
            back = self._applied(result.obj, source).obj
            carried.lost = [path for top in result.lost for path in _not_back(top, obj, back)]
            kept = [path for path, heirs in carried.moves.items() if heirs]
            carried.rewritten = [path for path in kept if is_respelled(dig(obj, *path), dig(back, *path))]
        return carried

    def _applied(self, obj: Json, target: str) -> Transferred:
        result = self._transfer.apply(_with_metadata(obj), target)
        if isinstance(result, Refusal):
            raise Refused(result.fact, result.path)
        return result


class _ByWebhook(Conversion):
    """It has a client, or else the fact that says why not. Then it raises NoConversion."""

    def __init__(self, crd: Crd, client: WebhookClient | Fact) -> None:
        super().__init__(crd)
        self._client = client
        self._heirs: dict[tuple[str, str], Moves] = defaultdict(dict)  # for each pair of versions

    async def convert(self, obj: Json, target: str) -> Json:
        return self._tidied(obj, await self._asked(obj, target), target)

    async def carry(self, obj: Json, source: str, target: str) -> Carried:
        result, back = await self.convert(obj, target), Json()
        with contextlib.suppress(Refused):
            back = await self._asked(result, source)
        ask = functools.partial(self._asked, target=target)
        return await Tracer(
            obj, result, back, ask, self.crd.schema(target), self._heirs[source, target]
        ).trace()

    async def _asked(self, obj: Json, target: str) -> Json:
        if isinstance(self._client, Fact):
            raise NoConversion(self._client)
        obj, api_version = _with_metadata(obj), self.crd.api_version(target)
        try:
            return await self._client.convert(obj, api_version) | {
                "apiVersion": api_version,
                "kind": self.crd.kind,
            }
        except WebhookRefused as error:
            raise Refused(quoted(redact(error.said, [obj])) if error.said else error.fact) from None
        except WebhookUnreachable as error:
            self._client = Fact("convert.webhook-unreachable", error=error)
            raise NoConversion(self._client) from None


async def conversion_for(
    crd: Crd, request: Request, targets: Targets, stack: contextlib.AsyncExitStack
) -> Conversion:
    """Chooses the user's rules first, then --url, then the CRD's own rules, and then its webhook."""
    if rules := request.rules.get((crd.group, crd.kind)):
        return _ByRules(crd, rules_for(crd, rules) or rules)
    if crd.webhook is None:
        # A release that has dropped the old version has dropped the webhook too, so then --url is for any.
        if not request.url or any(each.webhook for each in targets.crds.values()):
            return Conversion(crd)
    elif not request.url:
        try:
            if rules := rules_for(crd, None):
                return _ByRules(crd, rules)
        except BadInput as error:
            return _ByWebhook(crd, Fact("convert.bad-own-rules", error=error))
        if not (crd.uid or dig(crd.webhook, "url")):
            return _ByWebhook(crd, Fact("convert.has-webhook", kind=crd.kind))
    access = reach(crd, url=request.url, ca_file=request.ca_file, server_name=request.tls_server_name)
    return _ByWebhook(crd, await stack.enter_async_context(access))


def _with_metadata(obj: Json) -> Json:
    metadata = obj.get("metadata", {})
    if not isinstance(metadata, dict) or malformed(
        {"metadata": {"annotations": metadata.get("annotations")}}
    ):
        raise Refused(Fact("convert.malformed-metadata"))
    return {"metadata": {}} | obj


def _not_back(path: Path, obj: Json, back: Json) -> list[Path]:
    """Narrows a loss to the parts that do not convert back, such as all items of a list but the first."""
    found = differences(dig(obj, *path), dig(back, *path), path)
    return [item.path for item in found if item.kind != "added"] or [path]
