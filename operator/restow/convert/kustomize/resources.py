"""The resources that kustomizations build, and those of them that a selector may match.

"May" errs on the side of more: namespaces and labels are not looked at, and a name is doubted once it can
change. That can hold a manifest back for nothing, but it never lets a patch go astray.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from restow.convert.finding import Finder
from restow.convert.mentions import Mention, Role
from restow.convert.spots import File, Spot
from restow.convert.templates import HOLE
from restow.convert.trees import Keys, keys_of
from restow.files.reading import objects_in
from restow.model.crd import Crd
from restow.model.schema.validation import matches
from restow.model.values import Json, dig

Members = int  # a set of resources, with one bit for each, so that an overlay does not copy its base's lists

UNKNOWN = 1  # this member stands for whatever comes from a remote base, a chart or a plugin
_LONGEST_NAME = 253


class Sort(NamedTuple):
    """Resources that no selector can tell apart but by name."""

    group: str
    kind: str
    version: str
    target: str
    crd: Crd | None  # None if restow does not convert them


@dataclass(frozen=True)
class Resource:
    name: str
    namespace: object
    manifest: Mention | None
    inside: list[tuple[Keys, Mention]]  # the references and manifests that it holds, each at its keys


class Resources:
    """Holds only those that matter: they name a version, or share a kind or a group with one of the CRDs."""

    def __init__(self, finder: Finder) -> None:
        self._finder = finder
        self._all = [Resource("", None, None, [])]  # UNKNOWN
        self._sorts: dict[Sort, Members] = defaultdict(int)
        self._by_name: dict[str, list[int]] = defaultdict(list)
        self._by_file: dict[File, range] = {}
        self.holders: Members = 0  # those with a reference or a manifest inside
        self.renamed: Members = 0  # those that may have any name
        self._affixed: Members = 0  # those that may have a prefix or a suffix
        self._unplaced: Members = 0  # those that a chart renders
        self._prefixes: set[str] = set()
        self._suffixes: set[str] = set()  # each is reversed

    def of_file(self, file: File) -> Members:
        if file not in self._by_file:
            first, objects = len(self._all), dict(objects_in(file.source.values, ()))
            inside = defaultdict(list)
            for mention in self._finder.search(file):
                at = mention.spot.at
                if top := next((at[:end] for end in range(len(at)) if at[:end] in objects), None):
                    inside[top].append((keys_of(at[len(top) :]), mention))
            for at, obj in objects.items():
                self._add(obj, self._finder.mentions.get(Spot(file, at)), inside[at])
            self._by_file[file] = range(first, len(self._all))
        return _set_of(self._by_file[file])

    def add_unplaced(self, mentions: Iterable[Mention]) -> None:
        """Adds what charts render from their templates and values, which may be in any build's unknown."""
        for mention in mentions:
            is_rendered = mention.role is Role.MANIFEST and mention.file.is_template
            if (is_rendered or mention.role is Role.EMBEDDED) and not mention.file.is_terraform:
                self._unplaced |= 1 << len(self._all)
                self._add(mention.value, mention, [])

    def add_affixes(self, prefix: str, suffix: str, scope: Members) -> None:
        if prefix or suffix:
            self._prefixes.add(prefix)
            self._suffixes.add(suffix[::-1])
            self._affixed |= self.selected({}, scope)

    def _add(self, obj: Json, manifest: Mention | None, inside: list[tuple[Keys, Mention]]) -> None:
        group, _, version = str(obj.get("apiVersion")).rpartition("/")
        kind, name, bit = str(obj.get("kind")), str(dig(obj, "metadata", "name")), 1 << len(self._all)
        if not (inside or kind in self._finder.targets.kinds or group in self._finder.targets.groups):
            return
        target, crd = (manifest.target, manifest.crd) if manifest else (version, None)
        self._sorts[Sort(group, kind, version, target, crd)] |= bit
        if inside:
            self.holders |= bit
        if HOLE in name or "${" in name:
            self.renamed |= bit
        self._by_name[name].append(len(self._all))
        self._all.append(Resource(name, dig(obj, "metadata", "namespace"), manifest, inside))

    def selected(self, selector: Mapping[str, str], scope: Members) -> Members:
        """Returns those in a scope that a selector may match, if its version is left aside."""
        if scope & UNKNOWN:
            scope |= self._unplaced
        found = 0
        for sort, members in self._sorts.items():
            if selects(selector.get("group"), sort.group) and selects(selector.get("kind"), sort.kind):
                found |= members & scope
        if found and (name := selector.get("name")):
            found &= self.renamed | self._named(name, found)
        return found | (scope & UNKNOWN)

    def _named(self, name: str, among: Members) -> Members:
        """Returns those that may have a name, or one that fits a pattern, with any prefixes and suffixes."""
        if not _is_plain(name):
            bare = _bits(among & ~self._affixed)
            return self._affixed | _set_of(index for index in bare if selects(name, self._all[index].name))
        ends = [len(name) - cut for cut in _cuts(name[::-1], self._suffixes)]
        cores = (name[start:end] for start in _cuts(name, self._prefixes) for end in ends)
        with_core = _set_of(index for core in cores for index in self._by_name.get(core, ()))
        return _set_of(self._by_name.get(name, ())) | (self._affixed & with_core)

    def members(self, resources: Members) -> Iterator[Resource]:
        return (self._all[index] for index in _bits(resources & ~UNKNOWN))

    def manifests(self, resources: Members) -> list[Mention]:
        return [each.manifest for each in self.members(resources) if each.manifest]

    def sorts_in(self, resources: Members) -> dict[Sort, Members]:
        return {sort: found for sort, members in self._sorts.items() if (found := members & resources)}

    def changing(self) -> Members:
        """Returns those that should change, whether or not they can."""
        manifests = enumerate(each.manifest for each in self._all)
        return _set_of(index for index, manifest in manifests if manifest and manifest.must_change)

    def twins(self) -> Iterator[Members]:
        """Yields sets of manifests that only their versions tell apart."""
        for indexes in self._by_name.values():
            alike: dict[object, list[int]] = defaultdict(list)
            for index in indexes:
                if manifest := self._all[index].manifest:
                    alike[manifest.crd, manifest.target, str(self._all[index].namespace)].append(index)
            yield from (found for found in map(_set_of, alike.values()) if len(self.sorts_in(found)) > 1)


def selects(pattern: str | None, text: str) -> bool:
    """Tells whether a part of a selector, which is a regular expression, matches all of a text."""
    return not pattern or pattern == text or (not _is_plain(pattern) and matches(f"^(?:{pattern})$", text))


def _is_plain(pattern: str) -> bool:
    return re.fullmatch(r"[\w:-]+", pattern) is not None


def _cuts(name: str, prefixes: set[str]) -> list[int]:
    """Returns the lengths of the beginnings of a name that consist of prefixes."""
    cuts = [0]
    for end in range(1, len(name)):
        if any(name[cut:end] in prefixes for cut in reversed(cuts[-_LONGEST_NAME:])):
            cuts.append(end)
    return cuts


def _set_of(indexes: Iterable[int]) -> Members:
    return sum(1 << index for index in set(indexes))


def _bits(resources: Members) -> Iterator[int]:
    return (match.start() for match in re.finditer("1", f"{resources:b}"[::-1]))
