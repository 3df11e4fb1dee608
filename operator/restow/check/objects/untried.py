"""Says what is left to say of a release's differences once they have been tried on a cluster's objects."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from restow.check.checked_crd import CheckedCrd
from restow.check.crd_change import CrdChange
from restow.check.differences.definitions import uneven_subresources
from restow.check.differences.schemas import ABOUT_THE_NODE, KEEP_VALUES, LOSSES, Change, erasures
from restow.check.objects.clients import Clients
from restow.model.facts import Fact, Notice, restow
from restow.model.installers import Tool, tool_of
from restow.model.paths import format_path
from restow.model.reasons import Reason

_INVALID = (Reason.FAILS_VALIDATION, Reason.MISSING_REQUIRED)


def add_untried(checked: CheckedCrd, upgrade: CrdChange, tried: Collection[str], clients: Clients) -> None:
    """Warns of what no object can settle. `tried` are the versions whose writes were tried."""
    untried, unknown = [], []
    for change in (*checked.differences, *_erased_by_clients(upgrade, clients)):
        if change.reason == Reason.SUBRESOURCE_CHANGED:
            managers = clients.of_subresource(change.version, str(change.path[-1]))
            untried.append(replace(change, managers=managers))
        elif change.reason in ABOUT_THE_NODE:
            unknown.append(change)
        elif _is_told(change, checked) if change.through else _was_tried(change, upgrade, tried):
            checked.waiver_for(
                change.reason, change.path
            )  # it counts as used: the same file serves --against
        else:
            untried.append(change)
    checked.add_changes(untried, checked.notices)
    if not checked.refusals:
        checked.add_changes(unknown, checked.problems)
    checked.notices += [*uneven_subresources(upgrade), *_untried_conversion(upgrade)]
    invalid = tuple(path for harm in checked.harms if harm.reason in _INVALID for path in harm.paths)
    if invalid and tool_of(upgrade.present) is Tool.OLM:
        checked.add(Notice(Reason.REFUSED_BY_OLM, Fact("check.olm", paths=invalid), invalid))


def _erased_by_clients(upgrade: CrdChange, clients: Clients) -> Iterator[Change]:
    for version in upgrade.release.served:
        if upgrade.changes and version != upgrade.preferred and (managers := clients.through(version)):
            yield from (replace(item, managers=managers) for item in erasures(upgrade, version))


def _was_tried(change: Change, upgrade: CrdChange, tried: Collection[str]) -> bool:
    present, version = upgrade.present, change.version
    holds_objects = version in upgrade.stored and version in present.served
    if change.reason in (*KEEP_VALUES, Reason.NEW_REQUIRED_FIELD):
        on_its_way = holds_objects and upgrade.flips if change.stored_as else version in present.versions
        return (change.stored_as or version) in tried and on_its_way
    if change.reason not in LOSSES or not holds_objects:
        return False
    # No object has a field that the version gains only now, and the next write may well have it.
    return not change.stored_as or (upgrade.flips and present.schema(version).at(change.path) is not None)


def _is_told(erasure: Change, checked: CheckedCrd) -> bool:
    """Says whether objects are blocked, or named for this field. If not, a later one may still hold it."""
    harms = [harm for harms in (checked.harms, *checked.waived_harms.values()) for harm in harms]
    # A default that fills the field, or costs owners, says nothing of its erasure.
    grave = [harm for harm in harms if harm.blocks or harm.reason == Reason.ALLOWED_LOSS]
    subjects = [path for harm in grave for path in harm.paths]
    subjects += (path for problem in checked.problems for path in problem.paths)
    own = format_path(erasure.path).partition(".*")[0]
    named = any(not own or item == own or item.startswith((f"{own}.", f"{own}[")) for item in subjects)
    return named or checked.tally.blocked > 0


def _untried_conversion(upgrade: CrdChange) -> Iterator[Notice]:
    present, release = upgrade.present, upgrade.release
    known = {release.storage, *(present.served if upgrade.same_webhook else ())}
    fresh = tuple(version for version in release.served if version not in known)
    if release.webhook and fresh and not upgrade.sources:
        fact = Fact("check.conversion-not-asked", versions=fresh)
        yield Notice(Reason.CONVERSION_NOT_CHECKED, fact, remedies=(restow("roundtrip", release.name),))
