"""Finds what a HelmRelease or a Kustomization of Flux installs."""

import base64
import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from restow.model.facts import Fact, Place
from restow.model.paths import Path
from restow.model.values import Json, dig, encode
from restow.render.charts import Chart, Local, Remote, local_chart, setting, values_file, values_in
from restow.render.fields import items, mapping, text
from restow.render.kustomizations import Folder
from restow.render.objects import VARIABLE, Catalog, Object
from restow.render.programs import Unfollowed, without_login

_LONGEST = 4096  # of a variable, which Kustomizations that include each other could double without end
_OVERLAY = ("patches", "components", "images", "namePrefix", "nameSuffix")


def chart_of(release: Object, catalog: Catalog) -> tuple[Chart, Place]:
    """Returns a HelmRelease's chart, and the line of its version, which may be in another object."""
    spec = release.spec
    if reference := mapping(spec, "chartRef"):
        origin, files, place = _pinned(_referred(reference, release, catalog), ("spec",), catalog)
    else:
        origin, files, place = _pinned(release, ("spec", "chart", "spec"), catalog)
    if isinstance(origin, Remote) and (variable := VARIABLE.search(repr(origin))):
        # The origin is not shown. It makes the fact differ if the rest of the pin has changed.
        raise Unfollowed(Fact("render.variable", name=variable[0], origin=origin))
    target, on_upgrade = text(spec, "targetNamespace"), text(spec, "upgrade", "crds")
    skips_crds = text(spec, "install", "crds") == "Skip" or dig(spec, "install", "skipCRDs") is True
    chart = Chart(
        origin=origin,
        release=text(spec, "releaseName") or (f"{target}-{release.name}" if target else release.name),
        namespace=target or release.namespace or "default",
        values=files,
        with_crds=on_upgrade.startswith("Create") or not skips_crds,
        upgrades_crds=on_upgrade == "CreateReplace",
    )
    return _with_values(chart, release, catalog), place


def _pinned(holder: Object, at: Path, catalog: Catalog) -> tuple[Remote | Local, Sequence[Json | str], Place]:
    """Returns the chart that an object names at a path, its files of values, and the line of its version."""
    wanted, revision = mapping(holder.value, *at), catalog.revision
    if holder.kind == "OCIRepository":
        return _artifact(wanted), [], holder.place((*at, "ref", next(iter(mapping(wanted, "ref")), "")))
    reference, name = mapping(wanted, "sourceRef"), text(wanted, "chart")
    place = holder.place((*at, "version"))
    source, files = _referred(reference, holder, catalog), list(map(str, items(wanted, "valuesFiles")))
    if source.kind == "HelmRepository":
        url, insecure = text(source.spec, "url"), source.spec.get("insecure") is True
        return Remote(url, name, text(wanted, "version"), plain_http=insecure), files, place
    origin = local_chart(revision, _own_path(reference, holder, name, catalog))
    optional = wanted.get("ignoreMissingValuesFiles") is True
    return origin, [values_file(revision, "", path, optional=optional) for path in files], place


def _artifact(spec: Json) -> Remote:
    """Returns an OCIRepository's chart. A digest counts before a range, and a range before a tag."""
    repository, _, name = text(spec, "url").rpartition("/")
    digest, versions, tag = (text(spec, "ref", key) for key in ("digest", "semver", "tag"))
    reference = "" if versions else f":{tag or 'latest'}"
    return Remote(
        repository, name, versions or tag, f"@{digest}" if digest else reference, spec.get("insecure") is True
    )


def _with_values(chart: Chart, release: Object, catalog: Catalog) -> Chart:
    values, settings, unknown = [*chart.values], [], []
    for reference in items(release.spec, "valuesFrom"):
        key, name = text(reference, "valuesKey") or "values.yaml", _label(reference)
        if (found := _data(reference, release, catalog).get(key)) is None:
            unknown.append(name)
        elif path := text(reference, "targetPath"):
            settings.append(setting(path, found))
        else:
            values.append(values_in(found.encode(), name))
    values.append(mapping(release.spec, "values"))
    unknown += sorted({f"${{{name}}}" for name, _ in VARIABLE.findall(encode(values).decode())})
    return replace(chart, values=values, settings=settings, unknown=unknown)


def folder_of(kustomization: Object, catalog: Catalog) -> Folder:
    """Returns the folder that a Kustomization applies, with its patches and variables."""
    spec = kustomization.spec
    overlay = {key: spec[key] for key in _OVERLAY if spec.get(key)}
    if namespace := text(spec, "targetNamespace"):
        overlay["namespace"] = namespace
    variables: dict[str, str] = {}
    for reference in items(spec, "postBuild", "substituteFrom"):
        variables |= _data(reference, kustomization, catalog)
    variables |= {name: str(value) for name, value in mapping(spec, "postBuild", "substitute").items()}
    known = {name: value for name, value in variables.items() if len(value) < _LONGEST and "${" not in value}
    path = _own_path(mapping(spec, "sourceRef"), kustomization, text(spec, "path"), catalog)
    return Folder(path, overlay, known)


def values_for(installer: Object, catalog: Catalog) -> list[dict[str, str]]:
    """Returns the data of the ConfigMaps and Secrets that a HelmRelease or a Kustomization reads."""
    references = items(installer.spec, "valuesFrom") + items(installer.spec, "postBuild", "substituteFrom")
    return [_data(reference, installer, catalog) for reference in references]


def _label(reference: Any) -> str:
    return f"{text(reference, 'kind')} {text(reference, 'name')}"


def _referred(reference: Json, by: Object, catalog: Catalog) -> Object:
    kind, name = text(reference, "kind"), text(reference, "name")
    if found := catalog.find(kind, name, text(reference, "namespace") or by.namespace, by):
        return found
    if kind == "GitRepository":  # the one that bootstraps a cluster is often not in the files
        return replace(by, value={"kind": kind})
    raise Unfollowed(Fact("render.no-source", source=_label(reference), by=by.kind))


def _copied_from(generator: Object, artifact: str, path: str, catalog: Catalog) -> tuple[Object, str]:
    """Traces a path in an artifact back to the folder of a source that is copied there."""
    sources = {f"@{text(item, 'alias')}": item for item in items(generator.spec, "sources")}
    wanted = PurePosixPath("@artifact", path.lstrip("/"))
    for item in (item for item in items(generator.spec, "artifacts") if text(item, "name") == artifact):
        for rule in reversed(items(item, "copy")):
            alias, _, folder = text(rule, "from").partition("/")
            if alias in sources and folder.endswith("**") and wanted.is_relative_to(to := text(rule, "to")):
                below = f"{folder.removesuffix('**')}{wanted.relative_to(to)}"
                return _referred(sources[alias], generator, catalog), below
    raise Unfollowed(Fact("render.no-source", source=f"ExternalArtifact {artifact}", by=generator.kind))


def _own_path(reference: Json, by: Object, path: str, catalog: Catalog) -> str:
    """Returns where a path in a source lies in this repository, or raises Unfollowed if it is elsewhere."""
    if (source := _referred(reference, by, catalog)).kind == "ArtifactGenerator":
        source, path = _copied_from(source, text(reference, "name"), path, catalog)
    url, ref = text(source.spec, "url"), mapping(source.spec, "ref")
    fixed = [text(ref, key) for key in ("commit", "digest", "semver", "tag") if key in ref]
    fixed += re.findall("^refs/tags/(.*)", text(ref, "name"))
    is_own = not url or source.name == "flux-system" or catalog.revision.is_checkout_of(url)
    if source.kind != "GitRepository" or fixed or not is_own:
        at = next(iter(fixed), text(ref, "branch"))
        raise Unfollowed(Fact("render.elsewhere", source=without_login(url) or source.name, ref=at))
    return catalog.revision.existing("", path.lstrip("/"))


def _data(reference: Any, by: Object, catalog: Catalog) -> dict[str, str]:
    """Returns the data of a ConfigMap or a Secret, if the repository holds it and it is not encrypted."""
    found = catalog.find(text(reference, "kind"), text(reference, "name"), by.namespace, by)
    if found is None or "sops" in found.value:
        return {}
    data = {key: str(value) for key, value in mapping(found.value, "data").items()}
    if found.kind == "Secret":
        encoded, data = data, {}
        for key, value in encoded.items():
            with contextlib.suppress(ValueError):
                data[key] = base64.b64decode(value).decode()
    return data | {key: str(value) for key, value in mapping(found.value, "stringData").items()}
