"""Holds what the user asked of `convert`, and so which version each manifest should be in."""

import pathlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from restow.model.allowances import Allowance
from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact
from restow.model.versions import precedes, ranked
from restow.rules.rule import RuleSet


@dataclass(frozen=True, kw_only=True)
class Request:
    paths: Sequence[str]
    crds: Sequence[Crd] | None  # None for the cluster's
    root: str | None = None  # of the repository, if no file outside it may be read
    to: str | None = None
    write: bool = False
    allowances: Sequence[Allowance] = ()
    # What there is to convert with.
    rules: Mapping[tuple[str, str], RuleSet] = field(default_factory=dict)
    url: str | None = None
    ca_file: pathlib.Path | None = None
    tls_server_name: str | None = None


class Targets:
    def __init__(self, crds: Iterable[Crd], to: str | None = None) -> None:
        self.crds = {(crd.group, crd.kind): crd for crd in crds}
        self.groups = {group for group, _ in self.crds}
        self.kinds = {kind for _, kind in self.crds}
        self._to = to
        if to and not any(to in crd.served for crd in self.crds.values()):
            raise BadInput(Fact("convert.not-served", version=to))

    def of(self, crd: Crd) -> str | None:
        """Returns the version that a CRD's manifests should be in, if it serves that."""
        if self._to:
            return self._to if self._to in crd.served else None
        return crd.storage if crd.storage in crd.served else next(iter(ranked(crd.served)), None)

    def destination(self, crd: Crd, version: str) -> str:
        """Returns where a manifest goes from a version. Only --to moves it back to an earlier one."""
        target = self.of(crd)
        return version if target is None or (precedes(target, version) and not self._to) else target
