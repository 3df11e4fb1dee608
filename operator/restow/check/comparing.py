"""Compares two releases with no cluster: `check -f --against`."""

from collections.abc import Iterator, Sequence

from restow.check.apply.rehearsal import rehearse_in_sandbox, sandbox_for
from restow.check.apply.risks import name_clashes
from restow.check.checked_crd import CheckedCrd, paired
from restow.check.crd_change import CrdChange
from restow.check.deletions import chart_of, departure, marked_to_keep
from restow.check.differences.definitions import uneven_subresources
from restow.check.differences.notices import notices_of, place_in
from restow.check.differences.schemas import refused_keywords
from restow.check.differences.versions import still_converted
from restow.check.manifests import check_manifests
from restow.check.request import Request
from restow.files.helm_output import in_crds_folder
from restow.files.reading import helm_source
from restow.model.allowances import Allowance, allowed_for
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice, restow
from restow.model.reasons import Reason

# These neither refuse an object that was valid, nor change a value that it has.
_MILD = (Reason.VALUE_ADDED, Reason.MERGE_CHANGED, Reason.NAME_REMOVED)
# These do not depend on what a manifest holds.
_CERTAIN = (Reason.RELEASE_REFUSED, Reason.UNCLASSIFIED, Reason.STILL_STORED)


async def compare_releases(
    earlier: Sequence[Crd], request: Request, allowances: Sequence[Allowance]
) -> list[CheckedCrd]:
    """Returns the release's CRDs in their order, then those that only the earlier one has."""
    unmatched, results = {crd.name: crd for crd in earlier}, []
    async with sandbox_for(request) as sandbox:
        for release in request.files.crds:
            present = unmatched.pop(release.name, None)
            checked = paired(present, release, request.waivers)
            checked.allow_loss = allowed_for(allowances, release.name)
            checked.problems += name_clashes(release, present, request.files.crds)
            if checked.upgrade:
                _compare(checked, checked.upgrade, request)
            else:
                checked.problems += notices_of(list(refused_keywords(release)), release, live=False)
            if sandbox and checked.change != "unchanged" and not checked.refusals:
                checked.add(*(await rehearse_in_sandbox(sandbox, release, present)).notices)
            results.append(checked)
        results += (_removed(crd, request) for crd in unmatched.values())
        if request.manifests:
            await check_manifests(results, request, sandbox)
    for checked in results:
        checked.apply_waivers()
    return results


def _compare(checked: CheckedCrd, upgrade: CrdChange, request: Request) -> None:
    def fails(reason: str) -> bool:
        """Given manifests, the verdict is about them, and `check_manifests` names those that are harmed."""
        return reason in _CERTAIN if request.manifests else reason not in _MILD

    checked.compare(upgrade)
    checked.add_changes([item for item in checked.differences if fails(item.reason)], checked.problems)
    checked.add_changes([item for item in checked.differences if not fails(item.reason)], checked.notices)
    for notice in _hazards(upgrade):
        (checked.problems if fails(notice.reason) else checked.notices).append(notice)
    checked.problems += _moves_in_the_chart(upgrade, request.files.charts)
    checked.notices += _left_open(upgrade)


def _hazards(upgrade: CrdChange) -> Iterator[Notice]:
    """Says what would harm a cluster that has the earlier release, and any object or client at all."""
    for version in upgrade.removed:
        if version in upgrade.present.served:
            yield Notice(Reason.REMOVED_WHILE_SERVED, Fact("check.removed-while-served", version=version))
    if upgrade.converted_to:
        yield still_converted(upgrade)
    yield from uneven_subresources(upgrade)


def _left_open(upgrade: CrdChange) -> Iterator[Notice]:
    """Says what only a cluster or a running webhook can settle."""
    release = upgrade.release
    for version in upgrade.withdrawn:
        kind = "check.removed" if version in upgrade.removed else "check.unserved"
        yield Notice(Reason.VERSION_WITHDRAWN, Fact(kind, version=version))
    if release.webhook and len(release.versions) > 1 and upgrade.changes:
        testing = restow("roundtrip", release.name)
        yield Notice(Reason.CONVERSION_NOT_CHECKED, Fact("check.versions-not-compared"), remedies=(testing,))


def _moves_in_the_chart(upgrade: CrdChange, charts: set[str]) -> Iterator[Notice]:
    """Finds a move into or out of a chart's templates, where helm template has rendered both releases."""
    present, release = upgrade.present, upgrade.release
    if not (helm_source(present) and helm_source(release)):
        return
    was_out = departure(present, "", set())
    cause = departure(release, chart_of(present), charts)
    if was_out and not cause:
        yield Notice(Reason.HELM_WILL_NOT_ADOPT, Fact("check_apply.moved-to-templates", cause=was_out))
    elif cause and not was_out and not marked_to_keep(present.metadata):
        yield Notice(Reason.CRD_WOULD_BE_DELETED, Fact("check_apply.left-the-templates", cause=cause))


def _removed(crd: Crd, request: Request) -> CheckedCrd:
    checked = CheckedCrd(name=crd.name, change="removed", waivers=request.waivers)
    if marked_to_keep(crd.metadata) or in_crds_folder(helm_source(crd)):
        checked.add(Notice(Reason.CRD_REMOVED, Fact("check_apply.left-behind"), place=place_in(crd)))
    else:
        checked.add(Notice(Reason.CRD_WOULD_BE_DELETED, Fact("check_apply.left-out"), place=place_in(crd)))
        checked.deleted = crd
    return checked
