"""Keeps track of the mentions that must move together or not at all."""

from restow.convert.kustomize.overlays import Overlays
from restow.convert.kustomize.resources import Members
from restow.convert.kustomize.uses import Use
from restow.convert.mentions import Mention, Role
from restow.convert.spots import Spot
from restow.model.crd import Crd
from restow.model.facts import Fact
from restow.model.reasons import Reason


class Ties:
    """It is made once each manifest has been decided by itself."""

    def __init__(self, overlays: Overlays) -> None:
        self.overlays, self.resources, self.mentions = overlays, overlays.resources, overlays.finder.mentions
        self.changing = self.resources.changing()
        self._groups: dict[Members | Use, list[Mention]] = {}

    def tie(self, mention: Mention, resources: Members) -> None:
        """Ties a mention to those of some resources that should change."""
        if resources := resources & self.changing:
            if resources not in self._groups:
                self._groups[resources] = self.resources.manifests(resources)
            self._groups[resources].append(mention)

    def tie_patches(self, use: Use) -> None:
        """Ties a selector that must change to the patches that it applies."""
        if use.spot in self.mentions:
            spots = (use.spot, *use.patches)
            self._groups[use] = [self.mentions[spot] for spot in spots if spot in self.mentions]

    def join(self, spot: Spot, role: Role, resources: Members, crd: Crd | None = None) -> Mention:
        """Returns the mention at a spot, new if need be, and tied to some resources."""
        if spot not in self.mentions:
            crd = crd or next(sort.crd for sort in self.resources.sorts_in(resources) if sort.crd)
            self.overlays.finder.add(spot, role, crd)
        self.tie(self.mentions[spot], resources)
        return self.mentions[spot]

    def refuse(self, spot: Spot, role: Role, fact: Fact, resources: Members, crd: Crd | None = None) -> None:
        """Names a spot, and holds back some resources for it. With none, it takes a CRD to be named under."""
        if resources or crd:
            mention = self.join(spot, role, resources, crd)
            if not mention.problems:
                mention.refuse(Reason.PATCH_UNPROVEN, fact)

    def hold(self) -> None:
        """Leaves alone whatever is tied to something that is left alone."""
        free, count = list(self._groups.values()), None
        while len(free) != count:
            count = len(free)
            free = [group for group in free if not _held_back(group)]


def _held_back(group: list[Mention]) -> bool:
    """Leaves a whole group alone if one of it is, and tells whether that is so."""
    # What need not change holds nothing back, whatever the faults of the manifest that it is in.
    obstacles = (each.obstacle for each in group if each.must_change or each.problems)
    obstacle = next(filter(None, obstacles), None)
    if obstacle is None:
        return False
    cause = obstacle.held_by or obstacle.problems[0].place
    for mention in group:
        if mention.changes:
            mention.refuse(Reason.HELD_WITH_PATCH, Fact("convert.held", what=mention.label, by=cause))
            mention.held_by = cause
    return True
