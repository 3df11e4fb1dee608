"""What is left to say of a release's differences once they have been tried on a cluster's objects."""

from collections.abc import Iterator
from dataclasses import replace

from restow.check.checked_crd import CheckedCrd
from restow.check.clients import Clients
from restow.check.crd_change import CrdChange
from restow.check.definition_changes import uneven_subresources
from restow.check.schema_changes import LOSSES, Change, erasures
from restow.model.facts import Fact, Notice, restow
from restow.model.installers import Tool, tool_of
from restow.model.ordinary_writes import preferred_version
from restow.model.paths import format_path
from restow.model.reasons import Reason

_ON_WRITES = (
    *(Reason.VALIDATION_TIGHTENED, Reason.NEW_REQUIRED_FIELD),
    *(Reason.DEFAULT_CHANGED, Reason.VALUE_ADDED, Reason.MERGE_CHANGED),
)
_FOR_THE_SERVER = (Reason.UNCLASSIFIED, Reason.RELEASE_REFUSED)
_INVALID = (Reason.FAILS_VALIDATION, Reason.MISSING_REQUIRED)


def report_differences(checked: CheckedCrd, tried: set[str], clients: Clients) -> None:
    """What no object can settle is a warning. `tried` are the versions whose writes were tried."""
    upgrade = checked.upgrade
    assert upgrade
    settled, open_, unknown = list[Change](), list[Change](), list[Change]()
    for change in (*checked.differences, *_erased_by_clients(upgrade, clients)):
        if change.reason == Reason.SUBRESOURCE_CHANGED:
            managers = clients.of_subresource(change.version, str(change.path[-1]))
            open_.append(replace(change, managers=tuple(sorted(managers))))
        elif change.reason in _FOR_THE_SERVER:
            unknown.append(change)
        elif change.through:  # an object that is written later may hold the field, though none does today
            (settled if checked.tally.blocked or _is_met(change, checked) else open_).append(change)
        else:
            (settled if _was_tried(change, upgrade, tried) else open_).append(change)
    checked.report(open_, checked.notices)
    checked.report([] if checked.refused else unknown, checked.problems)
    checked.notices += [*uneven_subresources(upgrade), *_untried_conversion(upgrade)]
    invalid = tuple(path for harm in checked.harms if harm.reason in _INVALID for path in harm.paths)
    if invalid and tool_of(upgrade.present) is Tool.OLM:
        checked.problems.append(Notice(Reason.REFUSED_BY_OLM, Fact("check.olm", paths=invalid), invalid))
    for change in settled:
        checked.waiver_for(change.reason, change.path)  # the same file serves --against
    if unmet := {change.path for change in settled if not _is_met(change, checked)}:
        checked.notes.append(Fact("check.unaffected", fields=len(unmet)))


def _erased_by_clients(upgrade: CrdChange, clients: Clients) -> Iterator[Change]:
    for version in upgrade.release.served if upgrade.changes else ():
        if version != preferred_version(upgrade.release) and (managers := clients.through(version)):
            yield from (
                replace(item, managers=tuple(sorted(managers))) for item in erasures(upgrade, version)
            )


def _was_tried(change: Change, upgrade: CrdChange, tried: set[str]) -> bool:
    present, version = upgrade.present, change.version
    holds_objects = version in upgrade.stored and version in present.served
    if change.reason in _ON_WRITES:
        on_its_way = holds_objects and upgrade.flips if change.stored_as else version in present.versions
        return (change.stored_as or version) in tried and on_its_way
    if change.reason not in LOSSES or not holds_objects:
        return False
    # No object has a field that the version gains only now, and the next write may well have it.
    return not change.stored_as or (upgrade.flips and present.schema(version).at(change.path) is not None)


def _is_met(change: Change, checked: CheckedCrd) -> bool:
    harms = [harm for harms in (checked.harms, *checked.waived_harms.values()) for harm in harms]
    if change.through:  # a default that fills the field, or costs owners, says nothing of its erasure
        harms = [harm for harm in harms if harm.blocks or harm.reason == Reason.ALLOWED_LOSS]
    subjects = [path for harm in harms for path in harm.paths]
    subjects += (path for problem in checked.problems for path in problem.paths)
    own = format_path(change.path).partition(".*")[0]
    return any(
        not own or subject == own or subject.startswith((f"{own}.", f"{own}[")) for subject in subjects
    )


def _untried_conversion(upgrade: CrdChange) -> Iterator[Notice]:
    present, release = upgrade.present, upgrade.release
    known = {release.storage, *(present.served if upgrade.same_webhook else ())}
    fresh = tuple(version for version in release.served if version not in known)
    if release.webhook and fresh and not upgrade.sources:
        fact = Fact("check.conversion-not-asked", versions=fresh)
        yield Notice(Reason.CONVERSION_NOT_CHECKED, fact, remedies=(restow("roundtrip", release.name),))
