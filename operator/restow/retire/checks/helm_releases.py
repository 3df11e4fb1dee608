"""This finds the Helm releases whose manifest names an old version.

`helm upgrade` first builds every object of the release's current manifest, and fails on one whose
version is not served.
"""

import base64
import gzip
import re
import zlib
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from typing import Any

from restow.files.parsing import parse_documents
from restow.kube import errors
from restow.kube.client import Api
from restow.kube.paging import objects
from restow.model import values
from restow.model.checks import Check, Result, first_few
from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact
from restow.model.paths import Path
from restow.model.resources import CONFIG_MAPS, SECRETS, Resource
from restow.model.values import Json, object_name
from restow.retire.old_versions import repair_command

_RECORDS = {"labelSelector": "owner=helm,name,version"}
_MOST_BYTES = 128 << 20
_DAMAGED = (errors.NotFound, KeyError, ValueError, zlib.error)
_API_VERSION = re.compile(r"(?<![a-z0-9.-])[a-z0-9.-]++/[a-z][a-z0-9-]*+")


@dataclass(frozen=True, kw_only=True)
class Release:
    name: str  # with its namespace
    resource: Resource  # Helm keeps its records in Secrets, or in ConfigMaps
    record: Json
    content: Json  # the decoded record, which holds the release's values
    newest: Json  # the labels of its last revision, which may have failed or be under way


async def current_releases(api: Api, unread: list[str]) -> AsyncIterator[Release]:
    """Yields the revision of each release that an upgrade starts from. A damaged one goes to `unread`."""
    for resource in (SECRETS, CONFIG_MAPS):
        histories: defaultdict[str, list[Json]] = defaultdict(list)
        async for obj in objects(api, resource, metadata_only=True, selectors=_RECORDS):
            metadata = {key: obj["metadata"][key] for key in ("namespace", "name", "labels")}
            histories[object_name(metadata["namespace"], metadata["labels"]["name"])].append(metadata)
        for name, history in histories.items():
            history.sort(key=lambda item: revision_of(item["labels"]), reverse=True)
            newest = history[0]["labels"]
            if newest.get("status") == "uninstalled":
                continue
            deployed = [item for item in history if item["labels"].get("status") == "deployed"]
            current = (deployed or history)[0]
            try:
                path = resource.path(current["namespace"], current["name"])
                record, content = await _read_record(api, resource, path)
            except _DAMAGED:
                unread.append(name)
            else:
                yield Release(name=name, resource=resource, record=record, content=content, newest=newest)


async def _read_record(api: Api, resource: Resource, path: str) -> tuple[Json, Json]:
    record = await api.get(path)
    return record, _decode(record["data"]["release"], twice=resource is SECRETS)


def revision_of(labels: Json) -> int:
    return int(labels["version"]) if labels["version"].isdecimal() else 0


def encode(content: Json, resource: Resource) -> str:
    text = base64.b64encode(gzip.compress(values.encode(content), mtime=0))
    return (base64.b64encode(text) if resource is SECRETS else text).decode()


def _decode(text: str, *, twice: bool) -> Json:
    packed = base64.b64decode(base64.b64decode(text) if twice else text)
    content = values.decode(zlib.decompressobj(wbits=31).decompress(packed, _MOST_BYTES))
    if not isinstance(content, dict):
        raise ValueError("not a release")
    return content


def _names_version(name: str, content: Json, crd: Crd, version: str) -> bool:
    """Tells whether a record's manifest has an object in `version`. Raises BadInput if it does not parse."""
    manifest = str(content.get("manifest") or "")
    if crd.kind not in manifest:
        return False
    documents = [document.value for document in parse_documents(manifest.encode(), name)]
    return any(obj["apiVersion"] == crd.api_version(version) for _, obj in objects_in(documents, crd))


def objects_in(documents: list[Any], crd: Crd, path: Path = ()) -> Iterator[tuple[Path, Json]]:
    """Yields the CRD's objects among a manifest's documents, also those inside a List."""
    for index, value in enumerate(documents):
        if not isinstance(value, dict):
            continue
        if (str(value.get("apiVersion")).rpartition("/")[0], value.get("kind")) == (crd.group, crd.kind):
            yield (*path, index), value
        elif isinstance(value.get("items"), list):
            yield from objects_in(value["items"], crd, (*path, index, "items"))


@dataclass
class Releases:
    """Parsing is slow, so a manifest is kept only as the words in it that could be a CRD's apiVersion."""

    unread: list[str] = field(default_factory=list)
    words: dict[tuple[str, Resource, str], set[str]] = field(default_factory=dict)  # by name, kind and path


async def find_releases(api: Api) -> Releases:
    found = Releases()
    async for release in current_releases(api, found.unread):
        metadata = release.record["metadata"]
        path = release.resource.path(metadata["namespace"], metadata["name"])
        manifest = str(release.content.get("manifest") or "").replace("\\/", "/")
        found.words[release.name, release.resource, path] = set(_API_VERSION.findall(manifest))
    return found


async def check_helm_releases(api: Api, found: Releases, crd: Crd, version: str, successor: str) -> Check:
    naming: list[str] = []
    unread = list(found.unread)
    for (name, resource, path), words in found.words.items():
        if crd.api_version(version) not in words:
            continue
        try:
            _, content = await _read_record(api, resource, path)
            if _names_version(name, content, crd, version):
                naming.append(name)
        except (BadInput, *_DAMAGED):  # the message may quote the manifest
            unread.append(name)
    if naming:
        fact = Fact("retire.releases", version=version, successor=successor, releases=naming)
        mend = repair_command(crd, version, "--helm")
        return Check("HelmReleases", Result.FAILED, fact, first_few(naming), (mend,))
    if unread:
        return Check("HelmReleases", Result.UNREADABLE, Fact("retire.releases-unread", releases=unread))
    return Check("HelmReleases", Result.PASSED, Fact("retire.no-release", version=version))
