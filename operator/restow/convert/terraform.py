"""The manifests in Terraform's files. Restow reads them as templates, and edits none.

Both kubernetes_manifest and kubectl_manifest destroy an object when its apiVersion changes.
"""

import functools
import os
import re
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

from restow.convert.templates import HOLE, read_template
from restow.files.parsing import BadFile
from restow.files.source import Source
from restow.model.facts import Command, Fact, Place
from restow.model.paths import Path
from restow.model.values import Json, dig

SUFFIXES = (".tf", ".tofu")
APPLIES_MANIFESTS = re.compile(r"\b(?:kubernetes|kubectl)_manifest\b")
NAMES_FILES = re.compile(r'\.(?:ya?ml|json|tftpl|tpl|tmpl)\}?"|\bfileset\(|\bpattern\b')

Tree = Any  # lark's, as python-hcl2 returns it

_INTERPOLATION = re.compile(r"\$\{(?:[^{}\n]|\{[^{}\n]*\})*\}")
_DIRECTIVE = re.compile(r"%\{.*?\}")
_LITERALS = {"true": True, "false": False, "null": None}


class Configuration(Source):
    """Its documents are the objects that have an apiVersion, and the YAML in heredocs that names one."""

    def __init__(self, data: bytes, name: str) -> None:
        import hcl2  # it takes a while to load, and few repositories need it
        from lark import LarkError

        super().__init__(b"", name)
        self.data = data
        self.addresses: list[str] = []  # of each document's resource, if it has just one instance
        self._lines: list[Callable[[Path], int]] = []
        try:
            self._tree = hcl2.parses_to_tree(self.text.replace("\r\n", "\n"))
            for block in _parts(self._tree.children[0]):
                self._collect(block, _address(block))
        except (LarkError, RecursionError) as error:
            raise BadFile(Place(name, max(1, getattr(error, "line", 1))), Fact("convert.not-hcl")) from None

    def line(self, path: Path) -> int:
        return int(dig(self._lines, path[0])(path[1:]))

    def _collect(self, node: Tree, address: str) -> None:
        """Adds the documents that are at or below a node."""
        if node.data == "object" and "apiVersion" in (keys := _entries(node)):
            at: Path = () if "metadata" in keys or "spec" in keys else ("reference",)
            lines: dict[Path, int] = {(): node.meta.line}
            value = self._value(node, at, lines)
            self._add({"reference": value} if at else value, address, functools.partial(_nearest, lines))
        elif node.data.startswith("heredoc") and "apiVersion" in (text := str(node.children[0])):
            body = textwrap.dedent("\n".join(text.rstrip().split("\n")[1:-1]))
            body = _DIRECTIVE.sub("{{ if }}", _INTERPOLATION.sub("{{ . }}", body))
            source = read_template(body, self.name, in_chart=True)
            for index, value in enumerate(source.values):
                self._add(value, address, functools.partial(_below, node.meta.line, source, index))
        else:
            for part in _parts(node):
                self._collect(part, address)

    def _add(self, value: Any, address: str, line: Callable[[Path], int]) -> None:
        self.values.append(value)
        self.addresses.append(address)
        self._lines.append(line)

    def _value(self, node: Tree, path: Path, lines: dict[Path, int]) -> Any:
        """Returns a node's value, with a hole for whatever Terraform computes, and notes its lines."""
        node = _bare(node)
        lines[path] = node.meta.line
        if node.data == "object":
            return {key: self._value(item, (*path, key), lines) for key, item in _entries(node).items()}
        if node.data == "tuple":
            return [self._value(item, (*path, index), lines) for index, item in enumerate(_parts(node))]
        if node.data == "string":
            return _text(node)
        word = str(node.children[0])
        return int(word) if node.data == "int_lit" and word.isdecimal() else _LITERALS.get(word, HOLE)

    def file_patterns(self, folder: str) -> Iterator[re.Pattern[str]]:
        """Yields patterns for the real paths of the files that it may read."""
        globs = [
            glob for glob in map(_glob, self._tree.find_data("string")) if NAMES_FILES.search(f'{glob}"')
        ]
        for name, *arguments in map(_parts, self._tree.find_data("function_call")):
            if _key(name) == "fileset" and arguments:
                globs.append("/".join(map(_glob, _parts(arguments[0]))))
        for name, value, *_ in map(_parts, self._tree.find_data("attribute")):
            if _key(name) == "pattern":  # of kubectl_path_documents
                globs.append(_glob(value))
        for glob in globs:
            path = os.path.normpath(os.path.join(folder, re.sub(r"\{.*?\}|\[.*?\]|\?", "*", glob)))
            yield re.compile(re.sub(r"(?:\\\*)+", "[^/]*", re.escape(path).replace(r"\*\*/", "(?:.*/)?")))


def moving_commands(source: Source, at: Path, obj: Json, api_version: str) -> tuple[Command, ...]:
    """Returns the commands that make Terraform adopt an object in another version, if it is spelled out."""
    address = dig(source.addresses, at[0]) if isinstance(source, Configuration) and len(at) == 1 else ""
    identity = {"apiVersion": api_version, "kind": obj.get("kind")}
    identity |= {key: dig(obj, "metadata", key) for key in ("name", "namespace") if dig(obj, "metadata", key)}
    if not address or "name" not in identity or HOLE in repr(identity):
        return ()
    if address.startswith("kubectl"):
        named = "//".join(map(str, identity.values()))
    else:
        named = ",".join(f"{key}={value}" for key, value in identity.items())
    return Command("terraform", ("state", "rm", address)), Command("terraform", ("import", address, named))


def _parts(node: Tree) -> list[Tree]:
    """Returns a node's children, without punctuation and comments."""
    return [
        part for part in node.children if getattr(part, "data", None) not in (None, "new_line_or_comment")
    ]


def _bare(node: Tree) -> Tree:
    while node.data in ("expr_term", "object_elem_key") and len(parts := _parts(node)) == 1:
        node = parts[0]
    return node


def _text(string: Tree) -> str:
    pieces = (part.children[0] for part in _parts(string))
    return "".join(
        each if getattr(each, "type", "") == "STRING_CHARS" and "\\" not in each else HOLE for each in pieces
    )


def _key(node: Tree) -> str:
    node = _bare(node)
    if node.data == "string":
        return _text(node)
    return str(node.children[0]) if node.data in ("identifier", "keyword") else HOLE


def _entries(node: Tree) -> dict[str, Tree]:
    pairs = map(_parts, _parts(node))
    return {HOLE if key.children[0].children[0] == "(" else _key(key): value for key, value in pairs}


def _address(block: Tree) -> str:
    """Returns the address of a block that is one resource with a manifest, or else nothing."""
    if block.data != "block":
        return ""
    *labels, body = _parts(block)
    names = list(map(_key, labels))
    if len(names) != 3 or names[0] != "resource" or not APPLIES_MANIFESTS.fullmatch(names[1]):
        return ""
    is_many = any(_key(_parts(each)[0]) in ("count", "for_each") for each in _parts(body))
    return "" if is_many else ".".join(names[1:])


def _glob(node: Tree) -> str:
    """Returns a glob for a path. A computed beginning may be any folder, unless it is the module's own."""
    node = _bare(node)
    text = _text(node) if node.data == "string" else HOLE
    rest = text.removeprefix(HOLE).replace(HOLE, "*")
    if not text.startswith(HOLE):
        return rest
    words = [str(token) for token in node.scan_values(lambda token: token not in ('"', "${", "}", None))]
    if words[:3] == ["path", ".", "module"]:
        return f".{rest}"
    return f"**{rest}" if rest[:1] in ("", "/") else f"**/*{rest}"


def _nearest(lines: dict[Path, int], path: Path) -> int:
    return next(lines[path[:depth]] for depth in range(len(path), -1, -1) if path[:depth] in lines)


def _below(first: int, source: Source, index: int, path: Path) -> int:
    return first + source.line((index, *path))
