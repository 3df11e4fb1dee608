"""Holds what Helm itself has said of one command, so that the check need not guess it from files."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from restow.check.checked_crd import CheckedCrd
from restow.check.deletions import Deletion, helm_release_of
from restow.check.waivers import Waiver
from restow.kube.client import Api
from restow.model.facts import Notice
from restow.model.ownership import entries_in, manager_of, version_of
from restow.model.values import Json, name_of
from restow.retire.checks.helm_releases import Releases, find_releases
from restow.retire.checks.writers import Writers
from restow.retire.search import Search, Shared


@dataclass(frozen=True, kw_only=True)
class Foreseen:
    releases: frozenset[str]  # with their namespaces
    spares_record: bool = True  # or Helm reads objects through their recorded versions after the CRD's change
    deletions: Sequence[Deletion] = ()
    problems: Mapping[str, Sequence[Notice]] = field(default_factory=dict)  # by CRD
    warnings: Mapping[str, Sequence[Notice]] = field(default_factory=dict)

    def search(self, api: Api) -> Search:
        """The command replaces its own release's record, whichever versions that names."""

        async def other_releases() -> Releases:
            found = await find_releases(api)
            words = {key: named for key, named in found.words.items() if key[0] not in self.releases}
            return Releases(found.unread, words)

        search = Search(api)
        if self.spares_record:
            search.releases = Shared(other_releases, math.inf)
        return search

    def add_findings(self, results: dict[str, CheckedCrd], waivers: Sequence[Waiver]) -> None:
        for name in {**self.problems, **self.warnings}:
            checked = results.setdefault(name, CheckedCrd(name=name, change="unchanged", waivers=waivers))
            checked.problems += self.problems.get(name, ())
            checked.notices += self.warnings.get(name, ())

    def observe(self, writers: Writers, version: str, metadata: Json) -> None:
        """Helm stops writing the release's own objects through an old version, though its entry names it."""
        entries = entries_in(metadata)
        ours = helm_release_of(metadata) in self.releases
        own = [entry for entry in entries if ours and manager_of(entry) == "helm"]
        writers.observe(metadata | {"managedFields": [entry for entry in entries if entry not in own]})
        if version in map(version_of, own):
            writers.labelled.count(["helm"], name_of(metadata))
