"""Finds what the sources of an Argo CD Application install."""

import contextlib
import re
from collections.abc import Iterator

from restow.model.facts import BadInput, Fact
from restow.model.paths import Path
from restow.model.values import Json, dig
from restow.render.charts import Chart, Local, Remote, local_chart, setting, values_file, values_in
from restow.render.fields import items, mapping, text
from restow.render.kustomizations import Folder
from restow.render.objects import Object
from restow.render.programs import Unfollowed, without_login
from restow.render.revisions import Revision

_TAG_OR_COMMIT = re.compile(r"\d+\.[\dx*]|^[0-9a-f]{7,40}$|^v\d+$|^refs/tags/")
_OVERLAY = ("patches", "components", "namePrefix", "nameSuffix", "namespace")


def sources_of(application: Json) -> Iterator[tuple[Path, Json]]:
    """Yields the sources that install something, each with its path. One with only a `ref` lends values."""
    count = len(items(application, "spec", "sources"))
    paths: list[Path] = [("spec", "sources", index) for index in range(count)] or [("spec", "source")]
    for at in paths:
        source = mapping(application, *at)
        if source and (source.keys() & {"chart", "path"} or "ref" not in source):
            yield at, source


def installed_by(application: Object, source: Json, revision: Revision) -> Chart | Folder:
    url, version, name = (text(source, key) for key in ("repoURL", "targetRevision", "chart"))
    origin: Remote | Local
    if "plugin" in source:
        raise Unfollowed(Fact("render.plugin", kind=text(source, "plugin", "name")))
    if name or url.startswith("oci://"):
        if not name:
            url, _, name = url.rpartition("/")
        digest = f"@{version}" if version.startswith("sha256:") else ""
        origin = Remote(url if "://" in url else f"oci://{url}", name, version, digest)
    elif _TAG_OR_COMMIT.search(version) or not revision.is_checkout_of(url):
        raise Unfollowed(Fact("render.elsewhere", source=without_login(url), ref=version))
    else:
        folder = revision.existing("", text(source, "path"))
        if not revision.find(folder, "Chart.yaml"):
            overlay = {key: value for key, value in mapping(source, "kustomize").items() if key in _OVERLAY}
            return Folder(folder, overlay, recursive=dig(source, "directory", "recurse") is True)
        origin = local_chart(revision, folder)
    return _chart(application, origin, mapping(source, "helm"), revision)


def values_for(source: Json, revision: Revision) -> list[bytes]:
    """Returns this repository's files that a source names as `$ref/path`, as they are written."""
    found = []
    for path in map(str, items(source, "helm", "valueFiles")):
        with contextlib.suppress(Unfollowed, BadInput):
            if path.startswith("$") and revision.is_file(
                file := revision.resolve("", path.partition("/")[2])
            ):
                found.append(revision.read(file))
    return found


def _chart(application: Object, origin: Remote | Local, helm: Json, revision: Revision) -> Chart:
    values: list[Json | str] = []
    unknown = [text(item, "path") for item in items(helm, "fileParameters")]
    optional = helm.get("ignoreMissingValueFiles") is True
    named = {f"${text(source, 'ref')}": source for source in items(application.spec, "sources")}
    for path in map(str, items(helm, "valueFiles")):
        first, _, rest = path.partition("/")
        if "://" in path or (first in named and not revision.is_checkout_of(text(named[first], "repoURL"))):
            unknown.append(without_login(path))
        elif first in named or (not first and isinstance(origin, Local)):
            values.append(values_file(revision, "", rest, optional=optional))
        elif isinstance(origin, Local):
            values.append(values_file(revision, origin.folder, path, optional=optional))
        else:
            values.append(path)
    values.append(mapping(helm, "valuesObject") or values_in(text(helm, "values").encode(), "helm.values"))
    return Chart(
        origin=origin,
        release=text(helm, "releaseName") or application.name,
        namespace=text(helm, "namespace") or text(application.spec, "destination", "namespace") or "default",
        values=values,
        settings=[
            setting(text(item, "name"), text(item, "value"), as_text=dig(item, "forceString") is True)
            for item in items(helm, "parameters")
        ],
        unknown=unknown,
        with_crds=helm.get("skipCrds") is not True,
        by_helm=False,
    )
