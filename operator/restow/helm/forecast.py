"""Asks Helm what a command would apply, and which revision it would start from."""

import asyncio
import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from restow.helm.arguments import RENDERING, VALUES, HelmCommand, Verb, Word
from restow.helm.program import Answer, Helm
from restow.helm.rendering import Rendered, crds_in, rendered
from restow.kube import errors
from restow.kube.client import Api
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
    # The kinds and apiVersions on which Helm's dry run failed. With any, `helm template` has stood in for it.
    unknown: set[tuple[str, str]] = field(default_factory=set)


async def foresee(api: Api, helm: Helm) -> Forecast:
    command = helm.command
    if command.verb in (Verb.UPGRADE, Verb.INSTALL):
        return await _from_chart(api, helm)
    namespace, histories = await _namespace(helm), [await _history(helm, name) for name in command.releases]
    if not all(histories) and not command.has("--ignore-not-found"):
        raise Problem(Reason.HELM_FAILED, Fact("helm.no-such-release", namespace=namespace))
    recorded = [
        item
        for name, history in zip(command.releases, histories, strict=True)
        if history and history[-1]["status"] != "uninstalled"
        for item in await _recorded(helm, name, history[-1]["revision"])
    ]
    forecast = Forecast(verb=command.verb, namespace=namespace, recorded=recorded)
    return await _from_record(helm, forecast, histories[0]) if command.verb is Verb.ROLLBACK else forecast


async def _from_record(helm: Helm, forecast: Forecast, history: Sequence[Json]) -> Forecast:
    name, *given = helm.command.operands
    revision = int(given[0] if given else 0) or history[-1]["revision"] - 1
    if all(item["revision"] != revision for item in history):
        raise Problem(Reason.HELM_FAILED, Fact("helm.no-such-revision", release=name, revision=revision))
    major = await _major(helm)
    *texts, was = await asyncio.gather(
        _get(helm, "manifest", name, revision),
        _get(helm, "hooks", name, revision),
        _was_server_side(helm, major, revision),
    )
    server_side = _is_server_side(helm.command, major, by_default=bool(was))
    forecast = replace(forecast, revision=revision, server_side=server_side, moves_owners=server_side)
    return _with_objects(forecast, helm.command, *(rendered(str(text)) for text in texts))


async def _from_chart(api: Api, helm: Helm) -> Forecast:
    command = helm.command
    words = [Word("--dry-run", "server"), Word("--output", "json")]
    words += command.without("--dry-run", "--output", "--hide-secret", "--debug").words
    dry_run = asyncio.create_task(helm.capture(command.verb, words))
    try:
        name = "".join(command.releases)
        namespace, major, history = await asyncio.gather(_namespace(helm), _major(helm), _history(helm, name))
        start = _starting_revision(command, namespace, history)
        recorded, was, helm = await asyncio.gather(
            _recorded(helm, name, start),
            _was_server_side(helm, major, start and history[-1]["revision"]),
            _with_earlier_values(helm, start),
        )
        verb = Verb.UPGRADE if start else Verb.INSTALL
        server_side = _is_server_side(command, major, by_default=was or not start)
        forecast = Forecast(
            verb=verb,
            namespace=namespace,
            recorded=recorded,
            server_side=server_side,
            moves_owners=server_side and not was,
        )
        if command.has("--dependency-update"):  # it rewrites the chart's folder
            await asyncio.wait([dry_run])
        offline = await _template(helm, verb, f"--kube-version={api.server_version}")
        answer = await dry_run
    finally:
        dry_run.cancel()
    if answer.status and _UNKNOWN_KIND.search(answer.complaint):
        return await _without_dry_run(api, helm, forecast, answer, major)
    # Helm may first print what it has downloaded.
    release = decode(next(line for line in answer.require().splitlines()[::-1] if line.startswith(b"{")))
    if offline.status:  # the chart insists on something that only the cluster shows
        offline = await _template(helm, verb, "--dry-run=server", *["--validate"] * (major < 4))
    hooks = "".join(
        f"\n---\n# Source: {hook['path']}\n{hook['manifest']}" for hook in release.get("hooks") or ()
    )
    forecast = replace(forecast, folder=rendered(offline.require().decode(errors="replace"), folder=True))
    return _with_objects(forecast, command, rendered(release.get("manifest") or ""), rendered(hooks))


async def _without_dry_run(api: Api, helm: Helm, forecast: Forecast, failed: Answer, major: int) -> Forecast:
    """A dry run fails on a version that the cluster does not serve yet, even if the same chart adds it."""
    unknown = set(_UNKNOWN_KIND.findall(failed.complaint))
    if "current release manifest" in failed.complaint:
        fact = Fact("helm.record-unserved", kinds=sorted(unknown))
        raise Problem(Reason.HELM_FAILED, fact, restow("repair", "--all", "--helm"))
    offered = await _capabilities(api)
    flags = [f"--kube-version={api.server_version}", *(f"--api-versions={name}" for name in sorted(offered))]
    # Helm 3 can look objects up without checking the kinds. Helm 4 does both or neither.
    answer = await _template(helm, forecast.verb, *flags, *["--dry-run=server"] * (major < 4))
    text = answer.require().decode(errors="replace")
    objects = rendered(text)
    forecast = replace(forecast, folder=rendered(text, folder=True), unknown=unknown)
    defined = {(crd.kind, crd.group) for crd in crds_in([*objects, *forecast.folder])}
    if lacking := sorted(item for item in unknown if (item[0], item[1].partition("/")[0]) not in defined):
        raise Problem(Reason.HELM_FAILED, Fact("helm.unknown-kinds", kinds=lacking))
    manifest, hooks = ([item for item in objects if bool(item.events) == hook] for hook in (False, True))
    return _with_objects(forecast, helm.command, manifest, hooks)


async def _capabilities(api: Api) -> set[str]:
    """Returns what a chart finds in .Capabilities.APIVersions: each API version, alone and with each kind."""

    async def kinds(version: str) -> list[str]:
        with contextlib.suppress(errors.ApiError):  # Helm, too, goes on without a server that is down
            listing = await api.get(f"/apis/{version}" if "/" in version else f"/api/{version}", patience=0)
            return [version, *(f"{version}/{item['kind']}" for item in listing["resources"])]
        return [version]

    groups = (await api.get("/apis"))["groups"]
    versions = ["v1", *(item["groupVersion"] for group in groups for item in group["versions"])]
    return {name for names in await asyncio.gather(*map(kinds, versions)) for name in names}


def _with_objects(
    forecast: Forecast, command: HelmCommand, manifest: list[Rendered], hooks: list[Rendered]
) -> Forecast:
    events = set() if command.has("--no-hooks") else {f"pre-{forecast.verb}", f"post-{forecast.verb}"}
    run, idle = ([item for item in hooks if bool(item.events & events) == runs] for runs in (True, False))
    return replace(forecast, manifest=manifest, hooks=run, idle_hooks=idle)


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
    """Only this shows the crds/ of subcharts."""
    flags += ("--include-crds", *["--is-upgrade"] * (verb is Verb.UPGRADE))
    return await helm.capture("template", [*map(Word, flags), *helm.command.only((*RENDERING, ""))])


async def _with_earlier_values(helm: Helm, revision: int) -> Helm:
    """An upgrade may keep the release's values, of which `helm template` knows nothing."""
    command = helm.command
    keeps = command.has("--reuse-values", "--reset-then-reuse-values") or not command.only(VALUES)
    if not revision or not keeps or command.has("--reset-values"):
        return helm
    flags = ["--output=json", *["--all"] * command.has("--reuse-values")]
    values = await _get(helm, "values", command.releases[0], revision, *flags)
    command = replace(command, words=(Word("--values", _EARLIER_VALUES), *command.words))
    return Helm(command, {**helm.pipes, _EARLIER_VALUES: values.encode()})


def _is_server_side(command: HelmCommand, major: int, *, by_default: bool) -> bool:
    told = command.value("--server-side") not in (None, "auto")
    return major >= 4 and (command.has("--server-side") if told else by_default)


async def _was_server_side(helm: Helm, major: int, revision: int) -> bool:
    if major < 4 or not revision:
        return False
    metadata = await _get(helm, "metadata", helm.command.releases[0], revision, "--output=json")
    return bool(decode(metadata.encode()).get("applyMethod") == "ssa")


async def _history(helm: Helm, name: str) -> list[Json]:
    answer = await helm.ask("history", name, "--output=json") if name else None
    if answer is None or (answer.status and "release: not found" in answer.complaint):
        return []
    return sorted(decode(answer.require()), key=lambda item: item["revision"])


async def _recorded(helm: Helm, name: str, revision: int) -> list[tuple[str, Rendered]]:
    text = await _get(helm, "manifest", name, revision) if revision else ""
    return [(name, item) for item in rendered(text)]


async def _get(helm: Helm, part: str, name: str, revision: int, *flags: str) -> str:
    answer = await helm.ask("get", part, name, f"--revision={revision}", *flags)
    return answer.require().decode(errors="replace")


async def _namespace(helm: Helm) -> str:
    return (await helm.ask("env", "HELM_NAMESPACE")).require().decode().strip()


async def _major(helm: Helm) -> int:
    version = re.search(rb"\d+", (await helm.ask("version", "--short")).require())
    return int(version[0]) if version else 3
