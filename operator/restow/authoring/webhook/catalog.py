"""Keeps a conversion for each kind that the webhook serves, in step with its CRD."""

import contextlib
import functools
import math
from collections.abc import Iterable, Mapping, Sequence

import msgspec
import structlog

from restow.kube.client import Api
from restow.kube.crds import find_crd
from restow.kube.errors import KubeError
from restow.kube.paging import Pager
from restow.kube.retries import logged, retrying
from restow.kube.watching import watch
from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact
from restow.model.resources import CRDS
from restow.model.values import Json, dig
from restow.rules.conversion import Conversion
from restow.rules.rule import RuleSet
from restow.rules.syntax import RULES_ANNOTATION, rules_for

log = structlog.get_logger(__name__)


class Catalog:
    def __init__(self, from_files: Mapping[tuple[str, str], RuleSet]) -> None:
        self.conversions: dict[tuple[str, str], Conversion] = {}
        self.errors: dict[str, list[BadInput]] = {}  # by the CRD's name
        self._from_files = from_files

    def start(self, crds: Iterable[Crd], files: Sequence[str] = ()) -> None:
        """Takes the first CRDs, and refuses rules that do not fit.

        Without `files` they are a cluster's, where one faulty annotation must not make the rest unreadable.
        """
        found = {(crd.group, crd.kind): crd for crd in crds}
        for key, rules in self._from_files.items():
            if key not in found:
                raise BadInput(Fact("authoring.no-such-crd", rules=rules, files=files))
        faulty = {key: errors for key, crd in found.items() if (errors := self.update(crd))}
        for key, errors in faulty.items():
            if files or key in self._from_files or not self.conversions:
                raise errors[0]

    def update(self, crd: Crd) -> list[BadInput]:
        """Takes a CRD's new schemas, always: the API server prunes by them, so old ones would lose fields.

        If the new rules are faulty the earlier ones stay, less any that no longer fit.
        """
        key = crd.group, crd.kind
        earlier = self.conversions[key].rules if key in self.conversions else None
        conversion, errors = None, []
        try:
            if rules := rules_for(crd, self._from_files.get(key)):
                conversion = Conversion(crd, rules)
                errors = conversion.errors
        except BadInput as error:
            errors = [error]
        if conversion and not errors:
            self.conversions[key] = conversion
        elif earlier:
            del self.conversions[key]  # better unreadable than converted by old schemas
            with contextlib.suppress(BadInput):
                self.conversions[key] = Conversion(crd, earlier)
        if errors or key in self.conversions or crd.name in self.errors:
            self.errors[crd.name] = errors
        return errors

    def log_errors(self, crd_name: str) -> None:
        for error in self.errors.get(crd_name, ()):
            log.error("rules do not fit", crd=crd_name, error=error)

    async def wanted(self, api: Api) -> tuple[list[Crd], str]:
        """Reads the cluster's CRDs that may have rules. Also returns the revision from which to watch."""
        pages = [page async for page in Pager(api, [CRDS], metadata_only=True).pages()]
        names = [raw["metadata"]["name"] for page in pages for raw in page.items if self._may_want(raw)]
        return [crd for name in names if (crd := await find_crd(api, name))], pages[0].revision

    async def follow(self, api: Api, revision: str) -> None:
        """Watches the CRDs for ever. While the API server is away, the catalog keeps what it last saw."""

        def seen(raw: Json | None) -> None:
            if raw and self._may_want(raw):
                self.update(crd := Crd(raw))
                self.log_errors(crd.name)
                if (crd.group, crd.kind) in self.conversions:
                    log.info("read the CRD", crd=crd.name, generation=crd.metadata["generation"])

        async def catch_up(since: str) -> str:
            if not since:
                crds, since = await self.wanted(api)
                for crd in crds:
                    seen(crd.raw)
            return since

        warn = logged(log.warning, "cannot watch CRDs")
        retry = functools.partial(
            retrying, on=(KubeError, msgspec.DecodeError), patience=math.inf, before_retry=warn
        )
        await watch(api, CRDS, catch_up=catch_up, seen=seen, retry=retry, revision=revision)

    def _may_want(self, crd: Json) -> bool:
        """Judges by metadata alone, which is cheap to list."""
        groups = {group for group, _ in (*self._from_files, *self.conversions)}
        is_annotated = RULES_ANNOTATION in (dig(crd, "metadata", "annotations") or {})
        return is_annotated or crd["metadata"]["name"].partition(".")[2] in groups
