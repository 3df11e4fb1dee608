"""Saves copies of the objects that are at risk, which `restow restore` puts back."""

import asyncio
import hashlib
import itertools
import os
import re
import tempfile
from pathlib import Path
from urllib.parse import quote

import yaml

from restow.kube.client import Api
from restow.kube.paging import objects
from restow.model.crd import Crd
from restow.model.facts import Fact, Problem
from restow.model.nesting import is_too_deep
from restow.model.ownership import entries_of, version_of
from restow.model.reasons import Reason
from restow.model.schema.comparison import lossy_paths
from restow.model.values import Json, content, differences, dig, encode

# An annotation in JSON: the object's `uid` and `owners`, and the paths that the write has `dropped`,
# `changed` or `added`, the last two with the value that it left. `deleted` says that all of the object went.
NOTE = "restow.dev/backup"

_SET_BY_SERVER = frozenset(
    {"uid", "resourceVersion", "generation", "managedFields", "selfLink", "creationTimestamp"}
    | {"deletionTimestamp", "deletionGracePeriodSeconds"}
)
_LONGEST_STEM = 200  # file names end at 255 bytes


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _string(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    # kubectl reads y, n, 1e3 and 0o7 as booleans and numbers, though PyYAML would leave them bare.
    plain = re.fullmatch(r"[A-Za-z][\w./-]+", text)
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style=None if plain else '"')


_Dumper.add_representer(str, _string)


def save(folder: Path, crd_name: str, obj: Json, after: Json) -> None:
    """Saves an object that is about to lose values. `after` is what its version will then show of it."""
    _save(folder, crd_name, obj, _losses(obj, after))


def save_before_change(folder: Path, crd_name: str, obj: Json, after: Json) -> None:
    """Saves an object that is about to become `after`. A restore also takes away what the change adds."""
    found = differences(content(obj), content(after))
    added = [item.path for item in found if item.kind == "added" and isinstance(item.path[-1], str)]
    note = _losses(obj, after) | {"added": [[path, dig(after, *path)] for path in added]}
    _save(folder, crd_name, obj, note)


async def save_before_deletion(api: Api, folder: Path, crd: Crd) -> None:
    """Saves a CRD and all its objects, which a restore creates again."""
    manifest = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    manifest |= {key: crd.raw[key] for key in ("metadata", "spec")}
    _write_into(folder, crd_file(folder, crd.name), _portable(manifest, {}))
    for version in _fullest_versions(crd):
        async for obj in objects(api, crd.resource(version)):
            note = {"dropped": [], "changed": [], "deleted": True}
            await asyncio.to_thread(_save, folder, crd.name, obj, note)


def crd_file(folder: Path, crd_name: str) -> Path:
    """Names a saved CRD's file. It has no .yaml, so that nothing takes it for a part of a release."""
    return folder / f"{crd_name[:_LONGEST_STEM]}.crd"


def _fullest_versions(crd: Crd) -> list[str]:
    """Returns the served versions that between them show every value."""
    fuller = [
        version
        for version in crd.stale
        if version in crd.served
        and (crd.webhook or lossy_paths(crd.schema(version), crd.schema(crd.storage)))
    ]
    return [crd.storage, *fuller] if crd.storage in crd.served else crd.served


def _losses(obj: Json, after: Json) -> Json:
    found = list(differences(content(obj), content(after)))
    changed = [item.path for item in found if item.kind == "changed"]
    # A list that grew counts as changed as a whole.
    changed += dict.fromkeys(i.path[:-1] for i in found if i.kind == "added" and isinstance(i.path[-1], int))
    return {
        "dropped": [item.path for item in found if item.kind == "dropped"],
        "changed": [[path, dig(after, *path)] for path in changed],
    }


def _save(folder: Path, crd_name: str, obj: Json, note: Json) -> None:
    metadata = obj["metadata"]
    note = {"uid": metadata["uid"]} | note | {"owners": entries_of(obj)}
    parts = (crd_name, metadata.get("namespace"), metadata["name"], version_of(obj))
    stem = "_".join(quote(part, safe="") for part in parts if part)
    if len(stem) > _LONGEST_STEM:
        stem = f"{stem[:_LONGEST_STEM]}_{hashlib.sha256(stem.encode()).hexdigest()[:16]}"
    _write_into(folder, folder / f"{stem}.yaml", _portable(obj, {NOTE: encode(note).decode()}))


def _portable(obj: Json, annotations: Json) -> bytes:
    """Returns YAML that `kubectl create` takes."""
    metadata = {key: value for key, value in obj["metadata"].items() if key not in _SET_BY_SERVER}
    metadata["annotations"] = (metadata.get("annotations") or {}) | annotations
    obj = obj | {"metadata": metadata}
    if is_too_deep(as_json := encode(obj)):
        return as_json  # which is YAML too, and holds the parts that were carried along unread
    text: bytes = yaml.dump(obj, Dumper=_Dumper, encoding="utf-8", allow_unicode=True)
    return text


def _write_into(folder: Path, file: Path, text: bytes) -> None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        _write(file, text)
    except OSError as error:
        fact = Fact("restore.backup-failed", folder=str(folder), cause=error.strerror)
        raise Problem(Reason.BACKUP_FAILED, fact) from error


def _write(file: Path, text: bytes) -> None:
    if file.exists():
        if file.read_bytes() == text:
            return
        # The earlier copy may be the only one with a value that has since gone. kubectl skips this name.
        names = (file.with_name(f"{file.name}.{number}") for number in itertools.count(1))
        file.rename(next(name for name in names if not name.exists()))
    with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as partial:  # readable by its owner only
        partial.write(text)
        partial.flush()
        os.fsync(partial.fileno())
    os.replace(partial.name, file)
