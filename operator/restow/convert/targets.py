"""Which CRD a manifest belongs to, and which version it should be in."""

from collections.abc import Iterable
from typing import Any

from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact
from restow.model.versions import precedes, ranked


class Targets:
    def __init__(self, crds: Iterable[Crd], to: str | None = None) -> None:
        self.crds = {(crd.group, crd.kind): crd for crd in crds}
        self.groups = {group for group, _ in self.crds}
        self._to = to
        if to and not any(to in crd.served for crd in self.crds.values()):
            raise BadInput(Fact("convert.not-served", version=to))

    def identify(self, api_version: Any, kind: Any) -> tuple[Crd, str] | None:
        if not isinstance(api_version, str) or not isinstance(kind, str):
            return None
        group, _, version = api_version.partition("/")
        crd = self.crds.get((group, kind))
        return (crd, version) if crd and version else None

    def of(self, crd: Crd) -> str | None:
        if self._to:
            return self._to if self._to in crd.served else None
        return crd.storage if crd.storage in crd.served else next(iter(ranked(crd.served)), None)

    def destination(self, crd: Crd, version: str) -> str:
        """The same version if it stays. Only --to moves a manifest back to an earlier one."""
        target = self.of(crd)
        return version if target is None or (precedes(target, version) and not self._to) else target
