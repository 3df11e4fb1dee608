"""Decides what a forecast means for each CRD: who applies it and when, and whether Helm deletes it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from restow.check.crd_change import CrdChange
from restow.check.deletions import HELM, POLICY, Cause, Deletion, Owner, helm_release_of
from restow.check.foreseen import Foreseen
from restow.convert.fitting import invalid, undeclared
from restow.helm.arguments import HelmCommand, Verb
from restow.helm.forecast import Forecast
from restow.helm.rendering import Rendered, crds_in
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice
from restow.model.installers import Installer, Tool, managed_by
from restow.model.paths import format_path
from restow.model.reasons import Reason


@dataclass(frozen=True, kw_only=True)
class Effects:
    by_helm: Mapping[str, Crd]
    by_restow: Mapping[str, Crd]  # those of crds/
    first: Sequence[str]  # those of Helm's that the chart's own objects need before Helm begins
    foreseen: Foreseen
    left: Mapping[str, Crd] = field(default_factory=dict)  # those of crds/ that nobody applies


def crd_names(forecast: Forecast) -> list[str]:
    items = [*forecast.manifest, *forecast.hooks, *forecast.folder, *(item for _, item in forecast.recorded)]
    return list(dict.fromkeys(item.name for item in items if item.is_crd))


def effects_of(command: HelmCommand, forecast: Forecast, live: Mapping[str, Crd], *, helped: bool) -> Effects:
    """With `helped`, restow applies what Helm would leave out or apply too late."""
    releases = frozenset(f"{forecast.namespace}/{name}" for name in command.releases)
    folder = {crd.name: crd for crd in crds_in(() if command.has("--skip-crds") else forecast.folder)}
    # An install creates those that are missing. By server-side apply, it overwrites the others too.
    ahead = {
        name: crd
        for name, crd in folder.items()
        if forecast.verb is Verb.INSTALL and (name not in live or forecast.server_side)
    }
    by_helm = ahead | {crd.name: crd for crd in crds_in([*forecast.manifest, *forecast.hooks])}
    rest = {name: crd for name, crd in folder.items() if name not in by_helm}
    by_restow = {name: crd for name, crd in rest.items() if helped and not _other(live.get(name), releases)}
    left = {name: crd for name, crd in rest.items() if name not in by_restow}

    problems: defaultdict[str, list[Notice]] = defaultdict(list)
    for hook in forecast.hooks:  # Helm never deletes a CRD to make room for a hook
        if hook.is_crd and hook.name in live and not forecast.server_side:
            problems[hook.name].append(Notice(Reason.HELM_FAILED, Fact("helm.hook-exists")))
    first, hooked = [], {hook.name for hook in forecast.hooks if hook.is_crd}
    for name, crd in (left | by_restow | by_helm).items():
        present = live.get(name)
        objects = [item for item in (*forecast.manifest, *forecast.hooks) if item.is_of(crd)]
        # Helm 3 drops an unknown field with a warning. One that it dropped before is no news.
        known = {
            path for _, item in forecast.recorded if item.is_of(crd) for path in _refused_paths(item, present)
        }
        problems[name] += _misfits(objects, present if name in left else crd, known, left=name in left)
        if name in ahead or name not in by_helm or problems[name]:
            continue
        # Helm looks the manifest's kinds up before it applies anything, and a hook's when its time comes.
        early = [item for item in objects if not item.events or f"pre-{forecast.verb}" in item.events]
        unserved = [item for item in early if not present or item.version not in present.served]
        if name in hooked:
            unserved = [item for item in unserved if not item.events]
        may_edit = not present or helm_release_of(present.metadata) in releases or name in hooked
        if helped and releases and (may_edit or command.has("--take-ownership")):
            first += (
                [name] if unserved or any(_refused_paths(item, present) - known for item in early) else []
            )
        elif unserved:
            fact = Fact("helm.crd-first", objects=_names(unserved), version=unserved[0].version)
            problems[name].append(Notice(Reason.MANIFEST_WOULD_NOT_APPLY, fact))
    warnings = {
        name: [Notice(Reason.HELM_WILL_NOT_UPGRADE, Fact("helm.left", installer=_other(present, releases)))]
        for name, crd in left.items()
        if (present := live.get(name)) is None or CrdChange(present, crd).changes
    }
    foreseen = Foreseen(
        releases=releases,
        spares_record=not forecast.moves_owners,
        deletions=list(_deletions(forecast, live)),
        problems={name: found for name, found in problems.items() if found},
        warnings=warnings,
    )
    return Effects(by_helm=by_helm, by_restow=by_restow, first=first, left=left, foreseen=foreseen)


def _other(present: Crd | None, releases: frozenset[str]) -> Installer | None:
    """Returns the installer to which a CRD of crds/ belongs, unless that is this release."""
    installer = managed_by(present) if present else None
    ours = installer and installer.tool is Tool.HELM and installer.name in ("", *releases)
    return None if ours else installer


def _deletions(forecast: Forecast, live: Mapping[str, Crd]) -> Iterator[Deletion]:
    staying = {item.name for item in forecast.manifest if item.is_crd}
    causes = {item.name: Cause.CRDS_FOLDER for item in forecast.folder if item.is_crd}
    causes |= {item.name: Cause.HOOK for item in (*forecast.hooks, *forecast.idle_hooks) if item.is_crd}
    for release, item in forecast.recorded:
        if item.is_crd and item.name in live and item.name not in staying:
            uninstalls = forecast.verb is Verb.UNINSTALL
            # An uninstall goes by the record alone, and spares whatever has a policy.
            kept = (
                item.annotation(POLICY) is not None if uninstalls else _kept(forecast, item, live[item.name])
            )
            if not kept:
                owner = Owner(HELM, f"{forecast.namespace}/{release}", to_keep=("annotate", f"{POLICY}=keep"))
                cause = Cause.UNINSTALL if uninstalls else causes.get(item.name, Cause.NOT_RENDERED)
                yield Deletion(item.name, owner, cause, related=True)


def _kept(forecast: Forecast, recorded: Rendered, present: Crd) -> bool:
    """Helm goes by the cluster's CRD, as it is after the hooks that run first."""
    for hook in forecast.hooks if forecast.server_side else ():
        runs_first = hook.is_crd and hook.name == present.name and f"pre-{forecast.verb}" in hook.events
        if runs_first and (hook.annotation(POLICY) or recorded.annotation(POLICY)):
            return hook.annotation(POLICY) == "keep"
    return present.annotations.get(POLICY) == "keep"


def _misfits(
    objects: Sequence[Rendered], crd: Crd | None, known: set[str], *, left: bool
) -> Iterator[Notice]:
    """Finds the chart's own objects that the CRD will not take whole."""
    alike: defaultdict[tuple[str, tuple[str, ...]], list[Rendered]] = defaultdict(list)
    for item in objects:
        if crd is None or item.version not in crd.served:
            alike[item.version, ()].append(item)
        elif paths := tuple(sorted(_refused_paths(item, crd) - known)):
            alike[item.version, paths].append(item)
    for (version, paths), items in alike.items():
        fact = Fact("helm.misfit", objects=_names(items), version=version, paths=paths, left=left)
        yield Notice(Reason.MANIFEST_WOULD_NOT_APPLY, fact, paths)


def _refused_paths(item: Rendered, crd: Crd | None) -> set[str]:
    if crd is None or item.version not in crd.served:
        return set()
    schema, obj = crd.schema(item.version), {key: part for key, part in item.raw.items() if key != "status"}
    # An admission webhook may fill in what is required.
    return {*map(format_path, (*undeclared(obj, schema), *invalid(obj, schema, whole=False)))}


def _names(objects: Sequence[Rendered]) -> tuple[str, ...]:
    return tuple(f"{item.raw['kind']} {item.name}" for item in objects)
