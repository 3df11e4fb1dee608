"""Holds the rules that a command was given for live objects, and picks the version that they lead to."""

from collections.abc import Mapping
from dataclasses import dataclass

from restow.model.crd import Crd
from restow.model.ordinary_writes import preferred_version
from restow.rules.rule import RuleSet


@dataclass(frozen=True)
class Rulebook:
    by_kind: Mapping[tuple[str, str], RuleSet]
    to_storage: bool = False  # the user has named the storage version, or is going back to it
    files: tuple[str, ...] = ()

    def target(self, present: Crd, release: Crd) -> str:
        """Where the storage version stays, values move to the fields of the one that kubectl prefers."""
        stays = present.stored == [release.storage] and not self.to_storage
        return (stays and preferred_version(release)) or release.storage
