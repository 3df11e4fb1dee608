"""What a HelmRelease or a Kustomization of Flux installs."""

import base64
import contextlib
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from restow.model.facts import Fact, Place
from restow.model.values import Json, dig, encode
from restow.render.charts import Chart, Local, Remote, local_chart, setting, values_file, values_in
from restow.render.parts import Unfollowed, items, mapping, text
from restow.render.pins import Folder, Object, Surroundings
from restow.render.programs import without_login

_VARIABLE = re.compile(r"(?<!\$)\$\{(\w+)(?::?[=-]([^}]*))?\}")
_LONGEST = 4096  # of a variable, which Kustomizations that include each other could double without end
_OVERLAY = ("patches", "components", "images", "namePrefix", "nameSuffix")


def chart_of(release: Object, around: Surroundings) -> tuple[Chart, Place]:
    """The place is the line of the version, which may be in another object."""
    spec, holder, at = release.spec, release, tuple[str, ...](("spec", "chart", "spec"))
    if reference := mapping(spec, "chartRef"):
        holder, at = _referred(reference, release, around), ("spec",)
    wanted = mapping(holder.value, *at)
    files: list[Json | str] = [*map(str, items(wanted, "valuesFiles"))]
    origin: Remote | Local
    if holder.kind == "OCIRepository":
        origin, place = _artifact(wanted), holder.place((*at, "ref", next(iter(mapping(wanted, "ref")), "")))
    else:
        source = _referred(mapping(wanted, "sourceRef"), holder, around)
        name, place = text(wanted, "chart"), holder.place((*at, "version"))
        if source.kind == "HelmRepository":
            insecure = source.spec.get("insecure") is True
            origin = Remote(text(source.spec, "url"), name, text(wanted, "version"), plain_http=insecure)
        else:
            origin = local_chart(
                around.revision, _own_path(mapping(wanted, "sourceRef"), holder, name, around)
            )
            optional = wanted.get("ignoreMissingValuesFiles") is True
            files = [values_file(around.revision, "", str(path), optional=optional) for path in files]
    if isinstance(origin, Remote) and (variable := _VARIABLE.search(repr(origin))):
        raise Unfollowed(Fact("render.variable", name=variable[0]))
    target, upgrades = text(spec, "targetNamespace"), text(spec, "upgrade", "crds").startswith("Create")
    skips = text(spec, "install", "crds") == "Skip" or dig(spec, "install", "skipCRDs") is True
    chart = Chart(
        origin=origin,
        release=text(spec, "releaseName") or "-".join(filter(None, (target, release.name))),
        namespace=target or release.namespace or "default",
        values=files,
        with_crds=upgrades or not skips,
        upgrades_crds=text(spec, "upgrade", "crds") == "CreateReplace",
    )
    return _with_values(chart, release, around), place


def _artifact(spec: Json) -> Remote:
    repository, _, name = text(spec, "url").rpartition("/")
    digest, versions, tag = (text(spec, "ref", key) for key in ("digest", "semver", "tag"))
    reference = f"@{digest}" if digest else "" if versions else f":{tag or 'latest'}"
    return Remote(repository, name, versions or tag, reference, spec.get("insecure") is True)


def _with_values(chart: Chart, release: Object, around: Surroundings) -> Chart:
    values, settings, unknown = [*chart.values], [], []
    for reference in items(release.spec, "valuesFrom"):
        key, name = text(reference, "valuesKey") or "values.yaml", _label(reference)
        if (found := _data(reference, release, around).get(key)) is None:
            unknown.append(name)
        elif path := text(reference, "targetPath"):
            settings.append(setting(path, found))
        else:
            values.append(values_in(found.encode(), name))
    values.append(mapping(release.spec, "values"))
    unknown += sorted({f"${{{name}}}" for name, _ in _VARIABLE.findall(encode(values).decode())})
    return replace(chart, values=values, settings=settings, unknown=unknown)


def folder_of(kustomization: Object, around: Surroundings) -> Folder:
    spec = kustomization.spec
    overlay = {key: spec[key] for key in _OVERLAY if spec.get(key)}
    if namespace := text(spec, "targetNamespace"):
        overlay["namespace"] = namespace
    variables: dict[str, str] = {}
    for reference in items(spec, "postBuild", "substituteFrom"):
        variables |= _data(reference, kustomization, around)
    variables |= {name: str(value) for name, value in mapping(spec, "postBuild", "substitute").items()}
    known = {name: value for name, value in variables.items() if len(value) < _LONGEST and "${" not in value}
    path = _own_path(mapping(spec, "sourceRef"), kustomization, text(spec, "path"), around)
    return Folder(path, overlay, known)


def substituted(value: Any, variables: Mapping[str, str]) -> Any:
    """A variable that has neither a value nor a default stays, to be named as unknown."""
    if isinstance(value, dict):
        return {key: substituted(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [substituted(item, variables) for item in value]
    if not isinstance(value, str) or "${" not in value:
        return value
    filled = _VARIABLE.sub(lambda use: variables.get(use[1], use[0] if use[2] is None else use[2]), value)
    return {"true": True, "false": False}.get(filled, filled)


def _label(reference: Any) -> str:
    return f"{text(reference, 'kind')} {text(reference, 'name')}"


def _referred(reference: Json, by: Object, around: Surroundings) -> Object:
    kind, name = text(reference, "kind"), text(reference, "name")
    if found := around.find(kind, name, text(reference, "namespace") or by.namespace, by):
        return found
    if kind == "GitRepository":  # the one that bootstraps a cluster is often not in the files
        return replace(by, value={"kind": kind})
    raise Unfollowed(Fact("render.no-source", source=_label(reference), by=by.kind))


def _copied_from(generator: Object, artifact: str, path: str, around: Surroundings) -> tuple[Object, str]:
    """Traces a path in an artifact back to the folder of a source that is copied there."""
    sources = {f"@{text(item, 'alias')}": item for item in items(generator.spec, "sources")}
    wanted = PurePosixPath("@artifact", path.lstrip("/"))
    for item in (item for item in items(generator.spec, "artifacts") if text(item, "name") == artifact):
        for rule in reversed(items(item, "copy")):
            alias, _, folder = text(rule, "from").partition("/")
            if alias in sources and folder.endswith("**") and wanted.is_relative_to(to := text(rule, "to")):
                below = f"{folder.removesuffix('**')}{wanted.relative_to(to)}"
                return _referred(sources[alias], generator, around), below
    raise Unfollowed(Fact("render.no-source", source=f"ExternalArtifact {artifact}", by=generator.kind))


def _own_path(reference: Json, by: Object, path: str, around: Surroundings) -> str:
    if (source := _referred(reference, by, around)).kind == "ArtifactGenerator":
        source, path = _copied_from(source, text(reference, "name"), path, around)
    url, ref = text(source.spec, "url"), mapping(source.spec, "ref")
    fixed = [text(ref, key) for key in ("commit", "digest", "semver", "tag") if key in ref]
    fixed += re.findall("^refs/tags/(.*)", text(ref, "name"))
    is_own = not url or source.name == "flux-system" or around.is_here(url)
    if source.kind != "GitRepository" or fixed or not is_own:
        at = next(iter(fixed), text(ref, "branch"))
        raise Unfollowed(Fact("render.elsewhere", source=without_login(url) or source.name, ref=at))
    return around.revision.existing("", path.lstrip("/"))


def _data(reference: Any, by: Object, around: Surroundings) -> dict[str, str]:
    """The keys of a ConfigMap or a Secret, if the repository holds it and it is not encrypted."""
    found = around.find(text(reference, "kind"), text(reference, "name"), by.namespace, by)
    if found is None or "sops" in found.value:
        return {}
    data = {key: str(value) for key, value in mapping(found.value, "data").items()}
    if found.kind == "Secret":
        encoded, data = data, {}
        for key, value in encoded.items():
            with contextlib.suppress(ValueError):
                data[key] = base64.b64decode(value).decode()
    return data | {key: str(value) for key, value in mapping(found.value, "stringData").items()}
