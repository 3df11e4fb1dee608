"""A chart as an installer pins it, with all that it takes from the repository."""

from __future__ import annotations

import functools
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from restow.files.parsing import parse_documents
from restow.model.facts import BadInput, Fact
from restow.model.values import Json
from restow.render.fields import items, text
from restow.render.programs import Unfollowed
from restow.render.revisions import Revision

_EXACT = re.compile(r"v?\d+\.\d+\.\d+(?:[-+_][\w.+-]+)?")
_LOCKS = ("Chart.lock", "requirements.lock")
_MOST_LEVELS = 8


@dataclass(frozen=True)
class Remote:
    """A chart in a repository of charts, or in a registry."""

    repository: str  # a URL, or @name for one that the user has added to helm
    name: str
    version: str = ""
    reference: str = ""  # :tag or @digest, which a registry takes in place of a version
    plain_http: bool = False

    @property
    def is_range(self) -> bool:
        return not (self.reference.startswith("@") or _EXACT.fullmatch(self.version))


@dataclass(frozen=True)
class Local:
    """A chart in a folder of the Git repository."""

    folder: str
    files: Mapping[str, bytes]
    needs: Sequence[tuple[str, Remote]]  # what must be fetched, each with the folder that it goes into
    folders: Sequence[str] = field(compare=False)  # its own, and those of the local charts that it includes


@dataclass(frozen=True, kw_only=True)
class Chart:
    """A chart with all that `helm template` needs to render it as its installer would."""

    origin: Remote | Local
    release: str = "release"
    namespace: str = "default"
    values: Sequence[Json | str] = ()  # each over those before it. Text names a file of a remote chart.
    settings: Sequence[str] = ()  # helm's --set flags
    unknown: Sequence[str] = ()  # the names of values that the repository does not hold
    with_crds: bool = True
    upgrades_crds: bool = True
    by_helm: bool = True  # Argo CD and kustomize apply what helm prints, and make no release

    @property
    def name(self) -> str:
        return self.origin.name if isinstance(self.origin, Remote) else self.origin.folder or "."

    @property
    def version(self) -> str:
        return (self.origin.version or self.origin.reference[1:20]) if isinstance(self.origin, Remote) else ""


def local_chart(revision: Revision, folder: str, level: int = 0) -> Local:
    """Reads a chart and its local dependencies, as `helm dependency build` would. It fetches nothing."""
    files, needs, folders = revision.contents(folder), list[tuple[str, Remote]](), [folder]
    if "Chart.yaml" not in files or level > _MOST_LEVELS:
        raise Unfollowed(Fact("render.missing", path=posixpath.join(folder, "Chart.yaml")))

    def dependencies(*names: str) -> list[Any]:
        return [item for name in names for item in items(values_in(files.get(name), name), "dependencies")]

    locked = {text(item, "name"): text(item, "version") for item in reversed(dependencies(*_LOCKS))}
    for index, wanted in enumerate(dependencies("Chart.yaml", "requirements.yaml")):
        name, repository, version = (text(wanted, key) for key in ("name", "repository", "version"))
        if not _EXACT.fullmatch(version):
            version = locked.get(name, version)
        is_local, home = repository.startswith("file://"), f"charts/dependency-{index}"
        unpacked = values_in(files.get(f"charts/{name}/Chart.yaml"), name)
        is_vendored = f"charts/{name}-{version}.tgz" in files or text(unpacked, "version") == version
        if not repository or (is_vendored and not is_local):
            continue
        stale = re.compile(rf"charts/{re.escape(name)}(?:/.*|-v?\d[^/]*\.tgz)")
        files = {path: data for path, data in files.items() if not stale.fullmatch(path)}
        if is_local:
            inner = local_chart(revision, revision.existing(folder, repository[len("file://") :]), level + 1)
            files |= {f"{home}/{path}": data for path, data in inner.files.items()}
            needs += ((f"{home}/{path}", remote) for path, remote in inner.needs)
            folders += inner.folders
        else:
            needs.append((home, Remote(repository.replace("alias:", "@", 1), name, version)))
    return Local(folder, files, needs, folders)


def values_in(data: bytes | None, name: str) -> Json:
    """Parses values, and merges their documents."""
    try:
        return merged(item.value for item in parse_documents(data or b"", name) if type(item.value) is dict)
    except BadInput:  # its words may quote a value
        raise Unfollowed(Fact("render.bad-values", name=name)) from None


def values_file(revision: Revision, folder: str, path: str, *, optional: bool = False) -> Json:
    if optional and not revision.is_file(revision.resolve(folder, path)):
        return {}
    return values_in(revision.read(revision.existing(folder, path)), path)


def merged(layers: Iterable[Json]) -> Json:
    def over(below: Any, above: Any) -> Any:
        if type(below) is not dict or type(above) is not dict:
            return above
        return below | {key: over(below.get(key), value) for key, value in above.items()}

    return functools.reduce(over, layers, {})


def setting(path: str, value: str, *, as_text: bool = False) -> str:
    """Returns helm's flag that sets one value."""
    if not (value.startswith("{") and value.endswith("}")):  # outside a list, a comma would begin another
        value = re.sub(r"(?<!\\),", r"\\,", value)
    return f"{'--set-string' if as_text else '--set'}={path}={value}"
