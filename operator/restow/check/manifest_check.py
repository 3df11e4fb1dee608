"""The manifests in Git that a release would stop from applying: `--manifests`."""

from collections import defaultdict
from collections.abc import Sequence

from restow.check.checked_crd import CheckedCrd
from restow.check.met_differences import met_differences
from restow.check.object_trials import unproven_rules
from restow.check.request import Request
from restow.convert.applicability import Applicability
from restow.engine.validation.validator import Validator
from restow.kube.client import Api
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice, Place
from restow.model.paths import format_path
from restow.model.reasons import Reason
from restow.model.schema.tree import as_stored
from restow.model.values import Json, encode


async def check_manifests(results: Sequence[CheckedCrd], request: Request, bench: Api | None) -> None:
    """`bench` judges CEL rules and formats."""
    found = Applicability(
        request.manifests,
        [checked.release for checked in results if checked.release and not checked.deleted],
        crd_paths=request.files.paths,
        removed=[checked.deleted for checked in results if checked.deleted],
        releases=request.releases,
    )
    sound: dict[tuple[str, str], list[tuple[Json, Place]]] = defaultdict(list)
    for crd, manifest, place in found.sound:
        if b"${" not in encode(manifest):  # Flux and envsubst fill these in later
            sound[crd.name, manifest["apiVersion"].rpartition("/")[2]].append((manifest, place))
    # A file that cannot be read may hold manifests of any CRD.
    for checked in [checked for checked in results if checked.change != "unchanged"] or results:
        checked.problems += found.problems.get("", ())
        checked.notices += found.warnings
    for checked in results:
        checked.problems += found.problems.get(checked.name, ())
        if (release := checked.release) and not checked.stopped_by(Reason.RELEASE_REFUSED):
            if checked.upgrade and not checked.upgrade.live:
                checked.problems += met_differences(checked, (m for m in found.served if m.crd is release))
            versions = [version for version in release.served if (checked.name, version) in sound]
            judges = [await _judged(checked, release, v, sound[checked.name, v], bench) for v in versions]
            checked.problems += unproven_rules(judges, manifests=True)


async def _judged(
    checked: CheckedCrd, release: Crd, version: str, manifests: list[tuple[Json, Place]], bench: Api | None
) -> Validator:
    present = checked.upgrade and checked.upgrade.present
    earlier = [present.schema(version)] if present and version in present.served else []
    judge, ignored = Validator(None, release, version, earlier, bench), "status" * release.has_status(version)
    objects: list[Json] = [
        {"metadata": {}} | as_stored({k: v for k, v in item.items() if k != ignored}, release.schema(version))
        for item, _ in manifests
    ]
    for obj, (_, place), findings in zip(objects, manifests, await judge.findings(objects), strict=True):
        refusing = (finding for finding in findings if finding.reason != Reason.EDITS_RESTRICTED)
        if paths := tuple(dict.fromkeys(format_path(finding.path) for finding in refusing)):
            name = obj["metadata"].get("name", "")
            fact = Fact(
                "check.manifest-refused",
                place=place,
                kind=release.kind,
                name=name,
                version=version,
                paths=paths,
            )
            named = tuple(filter(None, paths))
            checked.problems.append(Notice(Reason.MANIFEST_WOULD_NOT_APPLY, fact, named, place=place))
    return judge
