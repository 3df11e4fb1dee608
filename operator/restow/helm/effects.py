"""Decides what a forecast means for each CRD: who applies it and when, and whether Helm deletes it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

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
    forecast: Forecast
    by_helm: dict[str, Crd]
    by_restow: dict[str, Crd]  # those of crds/
    first: list[str]  # those of Helm's that the chart's own objects need before Helm begins
    foreseen: Foreseen


def effects_of(command: HelmCommand, forecast: Forecast, live: Mapping[str, Crd], *, helped: bool) -> Effects:
    """Says what a command does. With `helped`, restow applies what Helm would leave out or apply too late."""
    releases = frozenset(f"{forecast.namespace}/{name}" for name in command.releases)
    templated = {crd.name: crd for crd in crds_in(forecast.applied)}
    hooked = {hook.name for hook in forecast.hooks if hook.is_crd}
    installed, by_restow, left = {}, {}, {}  # those of crds/, by who applies them
    for crd in crds_in(() if command.has("--skip-crds") else forecast.folder):
        # An install creates those that are missing. By server-side apply, it overwrites the others too.
        if forecast.verb is Verb.INSTALL and (crd.name not in live or forecast.server_side):
            installed[crd.name] = crd
        elif crd.name in templated:
            continue
        elif helped and not _other(live.get(crd.name), releases):
            by_restow[crd.name] = crd
        else:
            left[crd.name] = crd

    first, problems = [], {}
    for name, crd in (left | by_restow | installed | templated).items():
        present = live.get(name)
        objects = _OwnObjects(forecast, crd, present, hooked=name in hooked)
        found = problems[name] = objects.misfits(present if name in left else crd, left=name in left)
        if present and name in hooked and not forecast.server_side:  # Helm deletes no CRD to make room
            found.insert(0, Notice(Reason.HELM_FAILED, Fact("helm.hook-exists")))
        if found or name in installed or name not in templated:
            continue
        ours = not present or helm_release_of(present.metadata) in releases or name in hooked
        if helped and releases and (ours or command.has("--take-ownership")):
            if objects.need_it_first:
                first.append(name)
        elif unserved := objects.unserved:
            fact = Fact("helm.crd-first", objects=_names(unserved), version=unserved[0].version)
            found.append(Notice(Reason.MANIFEST_WOULD_NOT_APPLY, fact))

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
    by_helm = installed | templated
    return Effects(forecast=forecast, by_helm=by_helm, by_restow=by_restow, first=first, foreseen=foreseen)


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
        goes = item.is_crd and item.name in live and item.name not in staying
        if goes and not _kept(forecast, item, live[item.name]):
            owner = Owner(HELM, f"{forecast.namespace}/{release}", to_keep=("annotate", f"{POLICY}=keep"))
            otherwise = Cause.UNINSTALL if forecast.verb is Verb.UNINSTALL else Cause.NOT_RENDERED
            yield Deletion(item.name, owner, causes.get(item.name, otherwise), related=True)


def _kept(forecast: Forecast, recorded: Rendered, present: Crd) -> bool:
    """Says whether Helm spares a CRD that leaves the release."""
    if forecast.verb is Verb.UNINSTALL:  # it goes by the record alone, and spares whatever has a policy
        return recorded.annotation(POLICY) is not None
    # The other commands go by the cluster's CRD, as it is after the hooks that run first.
    for hook in forecast.hooks:
        overwrites = forecast.server_side and hook.is_crd and hook.name == present.name
        if (
            overwrites
            and forecast.runs_first(hook)
            and (hook.annotation(POLICY) or recorded.annotation(POLICY))
        ):
            return hook.annotation(POLICY) == "keep"
    return present.annotations.get(POLICY) == "keep"


class _OwnObjects:
    """Holds the chart's own objects of one CRD. With `hooked`, that CRD is itself a hook."""

    def __init__(self, forecast: Forecast, crd: Crd, present: Crd | None, *, hooked: bool) -> None:
        self._all = [item for item in forecast.applied if item.is_of(crd)]
        # Helm 3 drops an unknown field with a warning. One that it dropped before is no news.
        recorded = (item for _, item in forecast.recorded if item.is_of(crd))
        self._known = {path for item in recorded for path in _refused_paths(item, present)}
        # Helm looks the manifest's kinds up before it applies anything, and a hook's when its time comes.
        early = [item for item in self._all if not item.events or forecast.runs_first(item)]
        served = present.served if present else []
        self.unserved = [
            item for item in early if item.version not in served and not (hooked and item.events)
        ]
        self.need_it_first = bool(self.unserved) or any(self._refused(item, present) for item in early)

    def misfits(self, crd: Crd | None, *, left: bool) -> list[Notice]:
        """Finds those that the CRD will not take whole."""
        alike: defaultdict[tuple[str, tuple[str, ...]], list[Rendered]] = defaultdict(list)
        for item in self._all:
            paths = self._refused(item, crd)
            if paths or crd is None or item.version not in crd.served:
                alike[item.version, paths].append(item)
        notices = []
        for (version, paths), items in alike.items():
            fact = Fact("helm.misfit", objects=_names(items), version=version, paths=paths, left=left)
            notices.append(Notice(Reason.MANIFEST_WOULD_NOT_APPLY, fact, paths))
        return notices

    def _refused(self, item: Rendered, crd: Crd | None) -> tuple[str, ...]:
        return tuple(sorted(_refused_paths(item, crd) - self._known))


def _refused_paths(item: Rendered, crd: Crd | None) -> set[str]:
    if crd is None or item.version not in crd.served:
        return set()
    schema, obj = crd.schema(item.version), {key: part for key, part in item.raw.items() if key != "status"}
    # An admission webhook may fill in what is required.
    return {*map(format_path, (*undeclared(obj, schema), *invalid(obj, schema, whole=False)))}


def _names(objects: Sequence[Rendered]) -> tuple[str, ...]:
    return tuple(f"{item.raw['kind']} {item.name}" for item in objects)
