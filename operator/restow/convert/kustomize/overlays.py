"""Works out which resources each step of each kustomization may reach."""

from collections import defaultdict

from restow.convert.finding import Finder
from restow.convert.folders import Folders
from restow.convert.kustomize.patching import touched
from restow.convert.kustomize.reading import Reader
from restow.convert.kustomize.resources import UNKNOWN, Members, Resources
from restow.convert.kustomize.uses import Access, Field, Use
from restow.convert.mentions import Role
from restow.convert.spots import Spot

_TYPE = ((), ("apiVersion",), ("kind",))
_NAME = (("metadata",), ("metadata", "name"))


class Overlays:
    """It also corrects the finder, as some of what looked like manifests are patches, or will be patched."""

    def __init__(self, folders: Folders, finder: Finder) -> None:
        self.finder, self.resources = finder, Resources(finder)
        reader = Reader(folders, finder, self.resources)
        for uses in reader.uses.values():
            for use in uses:
                self._note_effects(use)
        self.builds = reader.builds.settle()
        self.uses = [use for build in self.builds for use in reader.uses[build]]
        self.data_files = reader.data_files
        # The resources that each is applied to, by all the uses that share its text.
        self.patches: dict[Spot, Members] = defaultdict(int)  # in the order in which they are applied
        self.fields: dict[Field, Members] = defaultdict(int)
        self._correct_roles()
        self._doubt_names()
        completed = 0
        for use in self.uses:
            self._note_reach(use)
            if use.patches or any(each.access is Access.CREATE for each in use.fields):
                completed |= use.selected
        for manifest in self.resources.manifests(completed):
            manifest.patched = True

    def _note_effects(self, use: Use) -> None:
        """Notes whether a use may change a name or a kind, and so what later ones select."""
        sets = [
            keys for patch in use.patches if isinstance(patch.value, list) for keys in touched(patch.value)
        ]
        sets += [each.keys for each in use.fields if each.access is not Access.READ]
        use.renames |= use.is_opaque or any(keys in _NAME for keys in sets)
        use.retypes |= any(keys in _TYPE for keys in sets)
        if use.retypes:
            text, targets = repr([use.selector, *(patch.value for patch in use.patches)]), self.finder.targets
            if use.fields or any(word in text for word in targets.kinds | targets.groups):
                use.build.own |= UNKNOWN  # anything may turn into one of these kinds

    def _correct_roles(self) -> None:
        mentions = self.finder.mentions
        for use in self.uses:
            if use.is_written:  # a selector looks like a reference
                mentions.pop(use.spot, None)
            for patch in use.patches:
                if patch in mentions:
                    mentions[patch].role = Role.PATCH
        self.resources.add_unplaced(mentions.values())

    def _doubt_names(self) -> None:
        resources = self.resources
        for build in self.builds:
            if build.spec:
                resources.add_affixes(
                    (build.spec / "namePrefix").text, (build.spec / "nameSuffix").text, build.reach
                )
        for use in self.uses:
            if use.renames:
                resources.renamed |= self._candidates(use)

    def _candidates(self, use: Use) -> Members:
        found = self.resources.selected(use.selector, use.build.whole if use.is_global else use.build.reach)
        if use.by_name and found & UNKNOWN:  # it matches just one resource, so perhaps that one is known
            identity = use.selector["name"], (use.spot / "metadata" / "namespace").value
            known = self.resources.members(self._in_its_version(use, found) & use.build.reach)
            if any((each.name, each.namespace) == identity for each in known):
                return found & ~UNKNOWN
        return found

    def _in_its_version(self, use: Use, candidates: Members) -> Members:
        return sum(
            found for sort, found in self.resources.sorts_in(candidates).items() if use.matches(sort.version)
        )

    def _note_reach(self, use: Use) -> None:
        targets, selector = self.finder.targets, use.selector
        use.candidates = self._candidates(use)
        use.selected = self._in_its_version(use, use.candidates)
        use.is_narrow = selector.get("kind") in targets.kinds or selector.get("group") in targets.groups
        # The resources of other kinds are not kept track of, so a wide selector may match any of them.
        unknown = use.candidates & UNKNOWN if use.by_name or use.is_narrow else UNKNOWN
        for patch in use.patches:
            self.patches[patch] |= use.selected | unknown
        for each in use.fields:
            self.fields[each] |= use.selected | unknown
