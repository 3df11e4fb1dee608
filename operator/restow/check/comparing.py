"""All that two releases say with no cluster: `check -f --against`."""

from collections.abc import Iterator, Sequence

from restow.check.apply_risks import name_clashes, untrusted_webhook
from restow.check.change_notices import place_in
from restow.check.checked_crd import CheckedCrd
from restow.check.crd_change import CrdChange, cautions, migrate_first, non_structural, refusals
from restow.check.definition_changes import definition_changes, uneven_subresources
from restow.check.deletions import chart_of, departure, in_crds_folder, marked_to_keep
from restow.check.request import Request
from restow.check.schema_changes import schema_changes
from restow.check.waivers import Waiver
from restow.files.reading import helm_source
from restow.model.allowances import Allowance, allowed_for
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice, restow
from restow.model.reasons import Reason

# These neither refuse an object that was valid, nor change a value that it has.
_MILD = (Reason.VALUE_ADDED, Reason.MERGE_CHANGED, Reason.NAME_REMOVED)
# These do not depend on what a manifest holds.
_CERTAIN = (Reason.RELEASE_REFUSED, Reason.UNCLASSIFIED, Reason.STILL_STORED)


def paired(present: Crd | None, release: Crd, waivers: Sequence[Waiver] = ()) -> CheckedCrd:
    """Begins the check of a CRD, with the refusals that need no dry run."""
    upgrade = CrdChange(present, release) if present else None
    return CheckedCrd(
        name=release.name,
        sources=upgrade.sources if upgrade else (),
        target=release.storage,
        change="added" if upgrade is None else "changed" if upgrade.changes else "unchanged",
        written=release,
        release=release,
        upgrade=upgrade,
        waivers=waivers,
        problems=[*(refusals(upgrade) if upgrade else non_structural(release))],
        notices=[*untrusted_webhook(release, present)],
    )


def compare(checked: CheckedCrd, upgrade: CrdChange) -> None:
    """Adds what the two definitions say, whether the earlier one is from a cluster or from a file."""
    checked.notices += cautions(upgrade)
    checked.differences = [
        *(schema_changes(upgrade) if upgrade.changes else ()),
        *definition_changes(upgrade),
    ]


def compare_releases(
    earlier: Sequence[Crd], request: Request, allowances: Sequence[Allowance] = ()
) -> list[CheckedCrd]:
    unmatched, results = {crd.name: crd for crd in earlier}, []
    for release in request.files.crds:
        present = unmatched.pop(release.name, None)
        checked = paired(present, release, request.waivers)
        checked.allow_loss = allowed_for(allowances, release.name)
        checked.problems += name_clashes(release, present, request.files.crds)
        if upgrade := checked.upgrade:
            compare(checked, upgrade)
            grave = [item for item in checked.differences if _fails(item.reason, request)]
            checked.report(grave, checked.problems)
            checked.report(
                (item for item in checked.differences if not _fails(item.reason, request)), checked.notices
            )
            for notice in (*_hazards(upgrade), *uneven_subresources(upgrade)):
                (checked.problems if _fails(notice.reason, request) else checked.notices).append(notice)
            checked.problems += _moves(upgrade, request)
            checked.notices += _left_open(upgrade)
        results.append(checked)
    return results + [_removed(crd, request) for crd in unmatched.values()]


def _fails(reason: str, request: Request) -> bool:
    """Given manifests, the verdict is about them, and `check_manifests` names those that are harmed."""
    return reason in _CERTAIN if request.manifests else reason not in _MILD


def _hazards(upgrade: CrdChange) -> Iterator[Notice]:
    """What would harm a cluster that has the earlier release, and any object or client at all."""
    for version in upgrade.removed:
        if version in upgrade.present.served:
            yield Notice(Reason.REMOVED_WHILE_SERVED, Fact("check.removed-while-served", version=version))
    if upgrade.converted_to:
        yield still_converted(upgrade)


def still_converted(upgrade: CrdChange) -> Notice:
    target = upgrade.converted_to
    cause = Fact("check.still-converted", versions=tuple(v for v in upgrade.stored if v != target))
    return migrate_first(Reason.STILL_STORED, cause, upgrade.present, target)


def _left_open(upgrade: CrdChange) -> Iterator[Notice]:
    """What only a cluster or a running webhook can settle."""
    release = upgrade.release
    for version in upgrade.withdrawn:
        fact = Fact("check.withdrawn", version=version, removed=version in upgrade.removed)
        yield Notice(Reason.VERSION_WITHDRAWN, fact)
    if release.webhook and len(release.versions) > 1 and upgrade.changes:
        testing = restow("roundtrip", release.name)
        yield Notice(Reason.CONVERSION_NOT_CHECKED, Fact("check.versions-not-compared"), remedies=(testing,))


def _moves(upgrade: CrdChange, request: Request) -> Iterator[Notice]:
    """Finds a move into or out of a chart's templates, where helm template has rendered both releases."""
    present, release = upgrade.present, upgrade.release
    if not (helm_source(present) and helm_source(release)):
        return
    was_out = departure(present, "", set())
    cause = departure(release, chart_of(present), request.files.charts)
    if was_out and not cause:
        yield Notice(Reason.HELM_WILL_NOT_ADOPT, Fact("check_apply.moved-to-templates", cause=was_out))
    elif cause and not was_out and not marked_to_keep(present.metadata):
        yield Notice(Reason.CRD_WOULD_BE_DELETED, Fact("check_apply.left-the-templates", cause=cause))


def _removed(crd: Crd, request: Request) -> CheckedCrd:
    checked = CheckedCrd(name=crd.name, change="removed", waivers=request.waivers)
    if marked_to_keep(crd.metadata) or in_crds_folder(helm_source(crd)):
        checked.notices.append(
            Notice(Reason.CRD_REMOVED, Fact("check_apply.left-behind"), place=place_in(crd))
        )
    else:
        fact = Fact("check_apply.left-out")
        checked.problems.append(Notice(Reason.CRD_WOULD_BE_DELETED, fact, place=place_in(crd)))
        checked.deleted = crd
    return checked
