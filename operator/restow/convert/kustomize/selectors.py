"""Keeps each selector on the resources that it selects, or holds those back if it cannot."""

from collections import defaultdict
from collections.abc import Iterable

from restow.convert.kustomize.builds import Build
from restow.convert.kustomize.patching import touched
from restow.convert.kustomize.resources import UNKNOWN, Members, Sort, selects
from restow.convert.kustomize.ties import Ties
from restow.convert.kustomize.uses import Use
from restow.convert.mentions import Mention, Role
from restow.convert.spots import Spot
from restow.convert.trees import Keys
from restow.model.facts import Fact
from restow.model.reasons import Reason


def follow_selectors(ties: Ties) -> None:
    overlays = ties.overlays
    # Several builds may take a selector from one file, which can have only one new version for all of them.
    first: dict[Spot, Use] = {}
    candidates: dict[Spot, Members] = defaultdict(int)
    for use in overlays.uses:
        _hold_unprovable(ties, use)
        first.setdefault(use.spot, use)
        candidates[use.spot] |= use.candidates
    for spot, use in first.items():
        if use.version and use.by_name:
            _follow_patch(ties, use, candidates[spot])
        elif use.version:
            _follow_selector(ties, use, candidates[spot])
    for use in overlays.uses:
        ties.tie_patches(use)
    for entry, file in overlays.data_files:
        for mention in overlays.finder.search(file):
            if mention.must_change:
                mention.refuse(
                    Reason.PATCH_UNPROVEN, Fact("convert.used-as-data", what=mention.label, by=entry.place)
                )
    _keep_twins_apart(ties)


def _hold_unprovable(ties: Ties, use: Use) -> None:
    """Holds back what a use does something unknown to, or reaches into a reference of."""
    reached = [keys for patch in use.patches for keys in touched(patch.value)]
    reached += [each.keys for each in use.fields]
    if use.is_opaque:
        ties.refuse(use.spot, Role.STEP, Fact("convert.opaque"), use.selected & ties.changing)
    elif use.retypes or ("apiVersion",) in reached:
        ties.refuse(use.spot, Role.STEP, Fact("convert.retypes"), use.selected & ties.changing)
    for holder in ties.resources.members(use.selected & ties.resources.holders):
        for at, inner in holder.inside:
            if inner.changes and any(_disturbs(keys, inner, at) for keys in reached):
                inner.refuse(
                    Reason.PATCH_UNPROVEN, Fact("convert.reached-into", what=inner.label, by=use.spot.place)
                )


def _disturbs(keys: Keys, inner: Mention, at: Keys) -> bool:
    """Tells whether a field lies in what changes of a mention, which stands `at` some keys of a resource."""
    if keys[: len(at)] != at or len(keys) == len(at):
        return False
    return bool(inner.moves) or keys[len(at)] in ("apiVersion", "group", "version", "kind")


def _follow_patch(ties: Ties, use: Use, candidates: Members) -> None:
    """Checks a patch that names its resource, and whose own version is therefore its selector's."""
    patch, moving = ties.mentions.get(use.spot), candidates & ties.changing
    sorts = ties.resources.sorts_in(candidates)
    target, crd = (patch.target, patch.crd) if patch else (use.version, None)
    is_outdated = patch is not None and patch.is_outdated
    if is_outdated and candidates & UNKNOWN:
        ties.refuse(use.spot, Role.PATCH, Fact("convert.patches-unknown"), moving, crd)
    elif is_outdated and not any(use.matches(sort.version) for sort in sorts):
        pass  # the build fails as it is
    elif not _keeps_matches(use, sorts, target):
        ties.refuse(use.spot, Role.PATCH, Fact("convert.patches-others"), moving, crd)
    if patch:
        ties.tie(patch, moving)


def _follow_selector(ties: Ties, use: Use, candidates: Members) -> None:
    """Gives a selector the version with which it matches the same resources afterwards, if there is one."""
    sorts, moving = ties.resources.sorts_in(candidates), candidates & ties.changing
    matched = [sort for sort in sorts if use.matches(sort.version)]
    options = (use.version, *(sort.target for sort in matched))
    wanted = next((each for each in options if _keeps_matches(use, sorts, each)), None)
    if wanted == use.version:
        _note_if_stale(ties, use, matched, may_match_unknown=bool(candidates & UNKNOWN))
    elif not use.is_written:
        ties.refuse(use.spot, Role.STEP, Fact("convert.core-kind"), moving)
    elif wanted is None or (use.takes_patterns is None and not use.version.isalnum()):
        ties.refuse(use.spot, Role.SELECTOR, Fact("convert.selects-others"), moving)
    elif candidates & UNKNOWN or not use.is_narrow:
        ties.refuse(use.spot, Role.SELECTOR, Fact("convert.selects-unknown", version=use.version), moving)
    else:
        selector = ties.join(use.spot, Role.SELECTOR, moving)
        selector.version, selector.target = use.version, wanted
        if (written := use.spot / "apiVersion").text:
            selector.after = selector.value | {
                written.at[-1]: f"{use.selector['group']}/{wanted}".lstrip("/")
            }
        else:
            selector.after = selector.value | {(use.spot / "version").at[-1]: wanted}


def _keeps_matches(use: Use, sorts: Iterable[Sort], written: str) -> bool:
    """Tells whether a selector, with a version written in it, matches afterwards just what it matches now."""
    return all(use.matches(sort.version) == use.matches(sort.target, written=written) for sort in sorts)


def _note_if_stale(ties: Ties, use: Use, matched: list[Sort], *, may_match_unknown: bool) -> None:
    """Names a selector that stays behind in an old version, though no manifest here holds it there."""
    targets, group, kind = ties.overlays.finder.targets, use.selector.get("group"), use.selector.get("kind")
    if not (use.is_written and use.spot.file.is_given and use.version.isalnum() and (group or kind)):
        return
    if (may_match_unknown and not use.is_narrow) or any(
        (sort.group, sort.kind) not in targets.crds for sort in matched
    ):
        return  # it may be meant for other kinds
    crds = [crd for crd in targets.crds.values() if selects(group, crd.group) and selects(kind, crd.kind)]
    if crds and all(targets.destination(crd, use.version) != use.version for crd in crds):
        fact = Fact(
            "convert.selects-unknown" if matched or may_match_unknown else "convert.stale",
            version=use.version,
        )
        ties.refuse(use.spot, Role.SELECTOR, fact, 0, crds[0])


def _keep_twins_apart(ties: Ties) -> None:
    """Holds back an object that a build has in two versions, as kustomize refuses it twice in one."""
    twins = list(ties.resources.twins())
    as_written: dict[Build, Members] = {}  # what a build passes on under its first name
    for build in ties.overlays.builds:
        gathered = build.own
        for part in build.parts:
            gathered |= as_written.get(part, 0)
        renames = (build.spec / key for key in ("namespace", "namePrefix", "nameSuffix") if build.spec)
        as_written[build] = 0 if any(spot.value for spot in renames) else gathered
        for together in (each & gathered for each in twins if (each & gathered).bit_count() > 1):
            for manifest in ties.resources.manifests(together):
                if manifest.changes:
                    manifest.refuse(Reason.PATCH_UNPROVEN, Fact("convert.twin", what=manifest.label))
