"""Reads the cluster and the user that kubectl would take from a kubeconfig. No error here quotes a value."""

import base64
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import yaml

from restow.model.facts import Fact, RestowError
from restow.model.values import Json

T = TypeVar("T")

_TYPES: dict[str, type] = {
    **dict.fromkeys(("insecure-skip-tls-verify", "disable-compression"), bool),
    **dict.fromkeys(("exec", "auth-provider", "as-user-extra"), dict),
    **dict.fromkeys(("as-groups", "extensions"), list),
    **dict.fromkeys(("cluster", "user", "server", "tls-server-name", "proxy-url"), str),
    **dict.fromkeys(("token", "tokenFile", "username", "password", "as", "as-uid"), str),
    **dict.fromkeys(("certificate-authority", "client-certificate", "client-key"), str),
    **dict.fromkeys(("certificate-authority-data", "client-certificate-data", "client-key-data"), str),
}
_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
# kubectl refuses each of these pairs, as it cannot tell which was meant.
_RIVALS = (
    ("certificate-authority", "certificate-authority-data"),
    ("certificate-authority", "insecure-skip-tls-verify"),
    ("certificate-authority-data", "insecure-skip-tls-verify"),
    ("client-certificate", "client-certificate-data"),
    ("client-key", "client-key-data"),
    ("token", "username"),
    ("tokenFile", "username"),
    ("exec", "auth-provider"),
)
# Each way to log in, best first, with the keys that go with it. A client certificate goes with any.
_WAYS = (("token", "tokenFile"), ("username", "password"), ("auth-provider",), ("exec",))
_CERTIFICATE = ("client-certificate", "client-certificate-data")
_KEY = ("client-key", "client-key-data")
_IMPERSONATION = ("as", "as-uid", "as-groups", "as-user-extra")


class Unusable(RestowError):
    """Something is wrong with a kubeconfig. The login adds which one."""


@dataclass(frozen=True)
class Entry:
    """This is one context. Its paths are absolute, no value is empty, and the user has one way to log in."""

    context: str
    cluster: Json = field(repr=False)
    user: Json = field(repr=False)


class Kubeconfig:
    """Several files merge by name, and the first to have a name or a current context wins."""

    def __init__(self, files: list[Path]) -> None:
        self.current_context = ""
        self._named: dict[str, dict[str, tuple[Any, Path]]] = {"context": {}, "cluster": {}, "user": {}}
        for file in files:
            document = _parse(file)
            self.current_context = self.current_context or str(document.get("current-context") or "")
            for kind, merged in self._named.items():
                for name, body in _by_name(document, kind).items():
                    merged.setdefault(name, (body, file.absolute().parent))

    @property
    def contexts(self) -> list[str]:
        return sorted(self._named["context"])

    def entry(self, name: str) -> Entry:
        context = self._body("context", name)
        cluster = self._body("cluster", context.get("cluster", ""))
        user = self._body("user", context["user"]) if context.get("user") in self._named["user"] else {}
        if "server" not in cluster:
            raise Unusable(Fact("kube.no-server", name=context["cluster"]))
        if "://" not in cluster["server"]:
            cluster["server"] = f"http://{cluster['server']}"
        kept = list(_IMPERSONATION)
        if cluster["server"].lower().startswith("https:"):  # kubectl sends no credential in the clear
            kept += _credentials(user)
        return Entry(name, cluster, {key: user[key] for key in kept if key in user})

    def _body(self, kind: str, name: str) -> Json:
        if name not in self._named[kind]:
            raise Unusable(Fact("kube.no-entry", kind=kind, name=name))
        raw, folder = self._named[kind][name]
        where = f"{kind}s[{name!r}].{kind}"
        body: Json = {
            key: _typed(value, _TYPES[key], f"{where}.{key}")
            for key, value in _typed(raw, dict, where).items()
            if value and key in _TYPES
        }
        for key, values in body.get("as-user-extra", {}).items():
            _typed(values, list, f"{where}.as-user-extra[{key!r}]")
        for one, other in _RIVALS:
            if one in body and other in body:
                raise Unusable(Fact("kube.entry-has-both", kind=kind, name=name, keys=(one, other)))
        body |= {key: str(folder / body[key]) for key in _PATHS if key in body}
        if os.sep in (command := str(body.get("exec", {}).get("command"))):
            body["exec"] = body["exec"] | {"command": str(folder / command)}
        return body


def pem_of(body: Json, key: str) -> bytes:
    """Reads the file that `key` names, or its inline twin. With neither, the result is empty."""
    if key not in body:
        return base64.b64decode("".join(body.get(f"{key}-data", "").split()), validate=True)
    if not (content := Path(body[key]).read_bytes()):
        raise Unusable(Fact("kube.file-empty", file=body[key]))
    return content


def _credentials(user: Json) -> list[str]:
    """Returns the keys by which kubectl would log this user in."""
    way = next((keys for keys in _WAYS if user.keys() & keys), ())
    if user.keys().isdisjoint(_CERTIFICATE):
        return list(way)
    if user.keys().isdisjoint(_KEY):
        raise Unusable(Fact("kube.no-client-key"))
    return [*_CERTIFICATE, *_KEY, *(key for key in way if key != "exec")]


def _parse(file: Path) -> Json:
    try:
        document = next(yaml.load_all(file.read_bytes(), yaml.CSafeLoader), None)
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        raise Unusable(Fact("kube.no-yaml", file=file.name, line=mark and mark.line + 1)) from None
    return _typed(document, dict, file.name)


def _by_name(document: Json, kind: str) -> Json:
    bodies: Json = {}
    for index, item in enumerate(_typed(document.get(f"{kind}s"), list, f"{kind}s")):
        entry = _typed(item, dict, f"{kind}s[{index}]")
        name = _typed(entry.get("name"), str, f"{kind}s[{index}].name")
        if name in bodies:
            raise Unusable(Fact("kube.entry-twice", kind=kind, name=name))
        bodies[name] = entry.get(kind)
    return bodies


def _typed(value: Any, wanted: type[T], path: str) -> T:
    """Refuses a value of another type. One that is missing becomes an empty one."""
    if value and not isinstance(value, wanted):
        raise Unusable(Fact("kube.mistyped", path=path, wanted=wanted))
    return value or wanted()
