"""Changes the apiVersion of a CRD's objects in a Helm manifest, and not one other character."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import yaml

from restow.files.parsing import parse_documents
from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact
from restow.model.paths import Path, format_path, generalise
from restow.model.schema.tree import mistyped, prune
from restow.model.values import Json, differences, dig
from restow.retire.checks.helm_releases import objects_in

_DOCUMENT_START = re.compile(r"^(?=---\s)", re.MULTILINE)


def _values(text: str) -> list[Any]:
    return [document.value for document in parse_documents(text.encode(), "the manifest")]


def _old(text: str, crd: Crd, is_old: Callable[[str], bool]) -> Iterator[tuple[Path, Json]]:
    found = objects_in(_values(text), crd) if crd.kind in text else ()
    return ((path, obj) for path, obj in found if is_old(obj["apiVersion"].rpartition("/")[2]))


def relabelled(manifest: str, crd: Crd, is_old: Callable[[str], bool]) -> str:
    """Raises BadInput if the manifest does not parse, or cannot be changed in those places alone."""
    return "".join(_relabelled(text, crd, is_old) for text in _DOCUMENT_START.split(manifest))


def _relabelled(text: str, crd: Crd, is_old: Callable[[str], bool]) -> str:
    old = dict(_old(text, crd, is_old))
    if not old:
        return text
    wanted, changed = crd.api_version(crd.storage), text
    try:  # only the loader in Python counts positions in characters
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError:
        raise BadInput(Fact("repair.release-unreadable")) from None
    nodes = {_node_at(root, (*path[1:], "apiVersion")) for path in old}
    for node in sorted(filter(None, nodes), key=lambda node: -node.start_mark.index):
        start, end = node.start_mark.index, node.end_mark.index
        changed = changed[:start] + text[start:end].replace(node.value, wanted) + changed[end:]
    # With anchors and aliases, one piece of text stands in several places.
    after, paths = _values(changed), {(*path, "apiVersion") for path in old}
    if {item.path for item in differences(_values(text), after)} != paths or any(
        dig(after, *path) != wanted for path in paths
    ):
        raise BadInput(Fact("repair.release-unreadable"))
    return changed


def _node_at(node: Any, path: Path) -> Any:
    for step in path:
        if isinstance(node, yaml.MappingNode):
            node = {key.value: value for key, value in node.value}.get(step)
        else:
            node = node.value[step] if isinstance(node, yaml.SequenceNode) else None
    return node


def misfits(manifest: str, crd: Crd, is_old: Callable[[str], bool]) -> list[str]:
    """Returns the paths in the manifest's old objects that the storage version would drop or refuse."""
    schema, paths = crd.schema(crd.storage), set[Path]()
    for _, obj in _old(manifest, crd, is_old):
        dropped = (item.path for item in differences(obj, prune(obj, schema)))
        paths |= {path for path in (*dropped, *mistyped(obj, schema)) if dig(obj, *path) is not None}
    return sorted({format_path(generalise(path)) for path in paths})
