"""Asks Helm what a command would apply, and which revision it would start from."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from restow.helm.arguments import RENDERING, VALUES, HelmCommand, Verb, Word
from restow.helm.program import Answer, Helm
from restow.helm.rendering import Rendered, crds_in, rendered
from restow.kube.client import Api
from restow.kube.discovery import api_versions
from restow.model.facts import Fact, Problem, restow
from restow.model.reasons import Reason
from restow.model.values import Json, decode

_UNKNOWN_KIND = re.compile(r'no matches for kind "(\w+)" in version "([\w./-]+)"')
_EARLIER_VALUES = "earlier values"  # in place of a path


@dataclass(frozen=True, kw_only=True)
class Forecast:
    verb: Verb  # INSTALL also for an upgrade that installs
    namespace: str
    recorded: Sequence[tuple[str, Rendered]] = ()  # the objects that Helm starts from, after their release
    manifest: Sequence[Rendered] = ()
    hooks: Sequence[Rendered] = ()  # those that this command runs
    idle_hooks: Sequence[Rendered] = ()
    folder: Sequence[Rendered] = ()  # crds/, of the chart and of its enabled subcharts
    server_side: bool = False
    moves_owners: bool = False  # Helm 4 does so on a change to server-side apply, and in each such rollback
    revision: int = 0  # to which a rollback goes

    @property
    def applied(self) -> list[Rendered]:
        return [*self.manifest, *self.hooks]

    @property
    def crd_names(self) -> list[str]:
        items = [*self.applied, *self.folder, *(item for _, item in self.recorded)]
        return list(dict.fromkeys(item.name for item in items if item.is_crd))

    def runs_first(self, hook: Rendered) -> bool:
        return f"pre-{self.verb}" in hook.events


async def foresee(api: Api, helm: Helm) -> Forecast:
    command = helm.command
    namespace, major = await asyncio.gather(helm.namespace(), helm.major_version())
    histories = {name: await helm.history(name) for name in command.releases}
    forecast = Forecast(verb=command.verb, namespace=namespace)
    if command.verb in (Verb.UPGRADE, Verb.INSTALL):
        return await _from_chart(api, helm, major, forecast, next(iter(histories.values()), []))
    may_be_absent = command.verb is Verb.UNINSTALL and command.has("--ignore-not-found")
    if not all(histories.values()) and not may_be_absent:
        raise Problem(Reason.HELM_FAILED, Fact("helm.no-such-release", namespace=namespace))
    recorded = []
    for name, history in histories.items():
        if history and history[-1]["status"] != "uninstalled":
            recorded += await _recorded(helm, name, history[-1]["revision"])
    forecast = replace(forecast, recorded=recorded)
    if command.verb is Verb.ROLLBACK:
        return await _from_record(helm, major, forecast, histories[command.releases[0]])
    return forecast


async def _from_record(helm: Helm, major: int, forecast: Forecast, history: Sequence[Json]) -> Forecast:
    """Adds what a rollback would apply."""
    name, *given = helm.command.operands
    revision = int(given[0] if given else 0) or history[-1]["revision"] - 1
    if all(item["revision"] != revision for item in history):
        raise Problem(Reason.HELM_FAILED, Fact("helm.no-such-revision", release=name, revision=revision))
    manifest, hooks, was_server_side = await asyncio.gather(
        helm.get("manifest", name, revision),
        helm.get("hooks", name, revision),
        _was_server_side(helm, major, revision),
    )
    server_side = _is_server_side(helm.command, major, by_default=was_server_side)
    forecast = replace(forecast, revision=revision, server_side=server_side, moves_owners=server_side)
    return _with_objects(forecast, helm.command, rendered(manifest), rendered(hooks))


async def _from_chart(
    api: Api, helm: Helm, major: int, forecast: Forecast, history: Sequence[Json]
) -> Forecast:
    """Adds what an upgrade or an install would apply. The dry run shows all but the crds/ of subcharts."""
    command, verb, was_server_side = helm.command, Verb.INSTALL, False
    templater = helm
    if start := _starting_revision(command, forecast.namespace, history):
        recorded, was_server_side, templater = await asyncio.gather(
            _recorded(helm, command.releases[0], start),
            _was_server_side(helm, major, history[-1]["revision"]),
            _with_earlier_values(helm, start),
        )
        verb, forecast = Verb.UPGRADE, replace(forecast, recorded=recorded)
    server_side = _is_server_side(command, major, by_default=was_server_side or not start)
    moves_owners = server_side and not was_server_side
    forecast = replace(forecast, verb=verb, server_side=server_side, moves_owners=moves_owners)

    words = [Word("--dry-run", "server"), Word("--output", "json")]
    words += command.without("--dry-run", "--output", "--hide-secret", "--debug").words
    version = f"--kube-version={api.server_version}"
    if command.has("--dependency-update"):  # the dry run rewrites the chart's folder
        answer, offline = await helm.run(command.verb, words), await _template(templater, verb, version)
    else:
        answer, offline = await asyncio.gather(
            helm.run(command.verb, words), _template(templater, verb, version)
        )
    if answer.status and _UNKNOWN_KIND.search(answer.complaint):
        return await _without_dry_run(api, templater, major, forecast, answer.complaint)
    # Helm may first print what it has downloaded.
    release = decode([line for line in answer.require().split("\n") if line.startswith("{")][-1])
    if offline.status:  # the chart insists on something that only the cluster shows
        offline = await _template(templater, verb, "--dry-run=server", *(["--validate"] if major < 4 else []))
    hooks = [f"\n---\n# Source: {hook['path']}\n{hook['manifest']}" for hook in release.get("hooks") or ()]
    forecast = replace(forecast, folder=rendered(offline.require(), folder=True))
    return _with_objects(forecast, command, rendered(release.get("manifest") or ""), rendered("".join(hooks)))


async def _without_dry_run(api: Api, helm: Helm, major: int, forecast: Forecast, complaint: str) -> Forecast:
    """A dry run fails on a version that the cluster does not serve yet, even if the same chart adds it."""
    unknown = sorted(set(_UNKNOWN_KIND.findall(complaint)))
    if "current release manifest" in complaint:
        fact = Fact("helm.record-unserved", kinds=unknown)
        raise Problem(Reason.HELM_FAILED, fact, restow("repair", "--all", "--helm"))
    flags = [f"--kube-version={api.server_version}"]
    for version, items in (await api_versions(api)).items():  # as .Capabilities.APIVersions has them
        names = {version, *(f"{version}/{item['kind']}" for item in items or ())}
        flags += (f"--api-versions={name}" for name in sorted(names))
    if major < 4:  # it can look objects up without checking the kinds. Helm 4 does both or neither.
        flags.append("--dry-run=server")
    text = (await _template(helm, forecast.verb, *flags)).require()
    objects, folder = rendered(text), rendered(text, folder=True)
    defined = {(crd.kind, crd.group) for crd in crds_in([*objects, *folder])}
    if lacking := [(kind, name) for kind, name in unknown if (kind, name.partition("/")[0]) not in defined]:
        raise Problem(Reason.HELM_FAILED, Fact("helm.unknown-kinds", kinds=lacking))
    manifest, hooks = [item for item in objects if not item.events], [item for item in objects if item.events]
    return _with_objects(replace(forecast, folder=folder), helm.command, manifest, hooks)


def _with_objects(
    forecast: Forecast, command: HelmCommand, manifest: list[Rendered], hooks: list[Rendered]
) -> Forecast:
    events = set() if command.has("--no-hooks") else {f"pre-{forecast.verb}", f"post-{forecast.verb}"}
    running = [hook for hook in hooks if hook.events & events]
    idle = [hook for hook in hooks if not hook.events & events]
    return replace(forecast, manifest=manifest, hooks=running, idle_hooks=idle)


def _starting_revision(command: HelmCommand, namespace: str, history: Sequence[Json]) -> int:
    """Returns the revision whose objects an upgrade replaces, or 0 if the command installs."""
    name, status = "".join(command.releases), history[-1]["status"] if history else ""
    if status.startswith("pending"):
        undoing = ("rollback" if history[1:] else "uninstall", name, f"--namespace={namespace}")
        fact = Fact("helm.pending", release=name, status=status)
        raise Problem(Reason.HELM_RELEASE_BUSY, fact, restow("upgrade", "--", "helm", *undoing))
    if command.verb is Verb.INSTALL:
        if history and not (command.has("--replace") and status in ("uninstalled", "failed")):
            raise Problem(Reason.HELM_FAILED, Fact("helm.installed-already", release=name))
        return 0
    if status in ("", "uninstalled"):
        return 0
    deployed = [item for item in history if item["status"] == "deployed"]
    return int((deployed or history)[-1]["revision"])


async def _template(helm: Helm, verb: Verb, *flags: str) -> Answer:
    flags += ("--include-crds", "--is-upgrade") if verb is Verb.UPGRADE else ("--include-crds",)
    return await helm.run("template", [*map(Word, flags), *helm.command.only((*RENDERING, ""))])


async def _with_earlier_values(helm: Helm, revision: int) -> Helm:
    """An upgrade may keep the release's values, of which `helm template` knows nothing."""
    command = helm.command
    keeps = command.has("--reuse-values", "--reset-then-reuse-values") or not command.only(VALUES)
    if not keeps or command.has("--reset-values"):
        return helm
    with_defaults = ["--all"] if command.has("--reuse-values") else []
    values = await helm.get("values", command.releases[0], revision, "--output=json", *with_defaults)
    command = replace(command, words=(Word("--values", _EARLIER_VALUES), *command.words))
    return replace(helm, command=command, pipes={**helm.pipes, _EARLIER_VALUES: values.encode()})


def _is_server_side(command: HelmCommand, major: int, *, by_default: bool) -> bool:
    told = command.value("--server-side") not in (None, "auto")
    return major >= 4 and (command.has("--server-side") if told else by_default)


async def _was_server_side(helm: Helm, major: int, revision: int) -> bool:
    if major < 4:
        return False
    metadata = await helm.get("metadata", helm.command.releases[0], revision, "--output=json")
    return bool(decode(metadata).get("applyMethod") == "ssa")


async def _recorded(helm: Helm, name: str, revision: int) -> list[tuple[str, Rendered]]:
    return [(name, item) for item in rendered(await helm.get("manifest", name, revision))]
