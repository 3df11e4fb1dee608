"""What the cluster's Helm releases have installed from their templates."""

import contextlib
from collections.abc import Collection
from dataclasses import dataclass

from restow.files.parsing import parse_documents
from restow.kube import errors
from restow.kube.client import Api
from restow.model.facts import BadInput
from restow.model.values import Json, dig
from restow.retire.checks.helm_releases import current_releases

_CRD = "CustomResourceDefinition"


@dataclass(frozen=True)
class Installed:
    chart: str
    crds: set[str]  # the names of those in the current revision


def helm_release_of(metadata: Json) -> str | None:
    """Returns namespace/name. Helm marks what comes from templates/, and not what comes from crds/."""
    marks = metadata.get("annotations") or {}
    name = marks.get("meta.helm.sh/release-name")
    return f"{marks.get('meta.helm.sh/release-namespace', '')}/{name}" if name else None


async def installed_charts(api: Api, names: Collection[str], charts: Collection[str]) -> dict[str, Installed]:
    """The releases of these names or of these charts. It is empty if Helm's records may not be read."""
    found: dict[str, Installed] = {}
    with contextlib.suppress(errors.MissingPermission):
        async for release in current_releases(api, []):
            chart = str(dig(release.content, "chart", "metadata", "name"))
            if release.name in names or chart in charts:
                with contextlib.suppress(BadInput):
                    documents = parse_documents(str(release.content.get("manifest")).encode(), release.name)
                    crds = [item.value for item in documents if dig(item.value, "kind") == _CRD]
                    found[release.name] = Installed(chart, {dig(crd, "metadata", "name") for crd in crds})
    return found
