"""Builds the CRDs that stand between the cluster's and the release's. Each works if it stays."""

from collections.abc import Collection

from restow.check.crd_change import CrdChange
from restow.check.installer_apply import as_merged
from restow.migrate.by_rules.summary import Moves
from restow.model.crd import Crd
from restow.model.scaffold import borrowing, is_scaffold, scaffold, taken_down


def while_migrating(release: Crd, present: Crd | None) -> Crd:
    """Returns the release as it is applied first, while objects are still stored in other versions.

    Those stay served, as only a served version shows what its objects would lose.
    """
    if present is None:
        return release
    old = [name for name in present.stored if name != release.storage]
    interim = still_serving(release, present, release.versions.keys() & old)
    left = as_merged(present, release)
    if left.webhook or left.spec.get("preserveUnknownFields"):
        return interim
    return borrowing(interim, old, release.storage)


def still_serving(crd: Crd, present: Crd, names: Collection[str]) -> Crd:
    """Returns `crd` with these versions of the cluster's still listed, and served if they are now."""
    versions = dict(crd.versions)
    for name, version in present.versions.items():
        if name in names:
            versions.setdefault(name, version | {"storage": False})
            if name in present.served:
                versions[name] = versions[name] | {"served": True}
    return crd.with_spec(versions=list(versions.values()))


def bridge(present: Crd, release: Crd) -> Crd:
    """Returns the cluster's CRD with the release's storage version added, served and not yet stored.

    A conversion webhook does not know that version. So it goes, and what it converted is unserved.
    """
    crd = present
    if present.webhook:
        versions = [item if item["storage"] else item | {"served": False} for item in crd.spec["versions"]]
        crd = crd.with_spec(versions=versions, conversion={"strategy": "None"})
    added = release.versions[release.storage] | {"served": True, "storage": False}
    return borrowing(crd.with_spec(versions=[*crd.spec["versions"], added]), present.stored, release.storage)


def scaffold_for(moves: Moves | None, present: Crd, release: Crd) -> Crd | None:
    """Returns the CRD under which rules move values, if they have any to move or a run was cut short."""
    if moves is None:
        return None
    cut_short = is_scaffold(present) and (present.stale or left_by_a_move(present, release) is not present)
    needed = moves.objects or moves.unfinished or moves.stands_in or cut_short
    return scaffold(present, release, moves.target) if needed else None


def left_by_a_move(scaffolded: Crd, release: Crd) -> Crd:
    """The scaffold protects the objects until the release is applied over it, unless no apply is due."""
    plain = taken_down(scaffolded)
    return scaffolded if CrdChange(plain, release).changes else plain
