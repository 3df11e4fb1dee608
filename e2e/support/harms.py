"""What a real API server does to a world's objects once it has the release, and which reasons name that."""

import json
import re
from dataclasses import dataclass, field

from e2e.support.worlds import FIRST
from restow.model.versions import ranked
from restow.sandbox.etcd import prefix_of

_MERGE = "application/merge-patch+json"
_INVALID = {
    *("FailsValidation", "MissingRequired", "EditsRestricted", "ValidationTightened", "NewRequiredField"),
    *("FieldRetyped", "InvalidInTarget", "ObjectFrozen", "ApplyBroken"),
}
_UNTRACKABLE = {"OwnershipLost", "NextApplyFails", "ApplyBroken", "InvalidInTarget", "FieldRetyped"}
_DROPPED = {"FieldDropped", "FieldRenamed", "ConversionRemoved", "ConversionNotChecked"}
NAMED_BY = {
    "lost": set(),  # no warning will do
    "unreadable": set(),
    "lost by a client that nobody has": _DROPPED,
    "reads differently": _DROPPED | {"DefaultChanged", "DefaultDropped", "ValueAdded"},
    "refused": _INVALID | {"ConversionRemoved", "ConversionNotChecked"},
    "apply fails": _UNTRACKABLE | _DROPPED,
    "owners erased": _UNTRACKABLE,
    "status ignored": {"SubresourceChanged", "SubresourceDiffers"},
}
_ABOUT_ANY_PATH = {"ConversionRemoved", "ConversionNotChecked"}


@dataclass(frozen=True, order=True)
class Harm:
    kind: str
    name: str = ""
    path: str = ""  # where that is known
    write: str = "read"
    version: str = ""
    said: str = field(default="", compare=False)

    def is_named_by(self, notice):
        def steps(path):
            return re.findall(r"[a-zA-Z]+", path)

        def overlaps(other):
            return all(ours == theirs for ours, theirs in zip(steps(self.path), steps(other), strict=False))

        paths = [path for path in notice.get("paths", ()) if re.match(r"spec|status", path)]
        anywhere = not paths or notice["reason"] in _ABOUT_ANY_PATH
        return notice["reason"] in NAMED_BY[self.kind] and (anywhere or any(map(overlaps, paths)))


def leaves(value, path=""):
    if isinstance(value, dict) and value:
        return {
            key: leaf for name, item in value.items() for key, leaf in leaves(item, f"{path}.{name}").items()
        }
    if isinstance(value, list) and value:
        return {
            key: leaf for at, item in enumerate(value) for key, leaf in leaves(item, f"{path}[{at}]").items()
        }
    return {} if path.endswith(".note") else {path[1:]: json.dumps(value)}


class Clients:
    """The objects' owner, who applies them, and their controller."""

    def __init__(self, kind, world):
        self._kind, self._world, self._cluster = kind, world, kind.cluster
        self._status = "/status" * ("status" in world.first["spec"]["versions"][0]["subresources"])

    def apply(self, version, name):
        spec = self._world.in_version(self._world.contents[name][0], version)
        body = self._kind.body(version, name, spec, finalizers=["example.com/hold"])
        return self._cluster.try_apply(self._kind.path(version, name), body, "owner", force="true")

    def patch(self, version, name, body, subresource=""):
        path = self._kind.path(version, name) + subresource
        return self._cluster.request("PATCH", path, body, content_type=_MERGE, fieldManager="controller")

    def set_status(self, version, name, status):
        return self.patch(version, name, {"status": status}, self._status)

    def look(self):
        """Notes what the objects show before the release."""
        self._before = self._views([FIRST])[FIRST]

    def _views(self, versions):
        """`{version: {name: leaves}}`, in the terms of the first version. None if a list fails."""
        replies = {version: self._cluster.request("GET", self._kind.path(version)) for version in versions}
        if not all(reply.ok for reply in replies.values()):
            return None
        return {
            version: {obj["metadata"]["name"]: self._leaves(obj, version) for obj in reply.json()["items"]}
            for version, reply in replies.items()
        }

    def _leaves(self, obj, version):
        spec = self._world.in_first_version(obj.get("spec") or {}, version)
        return leaves({"spec": spec | {"note": ""}, "status": (obj.get("status") or {}) | {"note": ""}})

    def harms(self, *, writing=True):
        """Each served version gets the objects as the release has found them."""
        self._served, self._storage = self._kind.served(), self._kind.storage()
        if FIRST not in self._served:  # a new controller comes with the release
            (version,) = (item for item in self._world.release["spec"]["versions"] if item["storage"])
            self._status = "/status" * ("status" in version["subresources"])
        found, raw = set(self._changes("read", "")), self._kind.raw()
        if not writing or Harm("unreadable") in found:
            return found
        for index, version in enumerate(self._served):
            prefix = f"{prefix_of(self._kind.name)}default/"
            if index:
                self._cluster.etcd.put((prefix + name, value) for name, value in raw.items())
            found |= set(self._write_through(version))
        return found

    def _write_through(self, version):
        writes = {
            "label": lambda name: self.patch(version, name, {"metadata": {"labels": {"a": "b"}}}),
            "edit": lambda name: self.patch(version, name, {"spec": {"note": "second"}}),
            "status": lambda name: self.set_status(version, name, {"note": "second"}),
            "apply": lambda name: self.apply(version, name),
        }
        for write, send in writes.items():
            for name in self._world.contents:
                yield from _harms_of(send(name), name, write, version)
            yield from self._changes(write, version) if write in ("status", "apply") else ()
        for name in self._world.contents:
            self._cluster.request("DELETE", self._kind.path(version, name))
            write, reply = "delete", self.patch(version, name, {"metadata": {"finalizers": None}})
            if reply.ok:
                write, reply = "create", self.apply(version, name)
            yield from _harms_of(reply, name, write, version)
            if write == "create" and reply.ok:  # a default may have changed
                old, new = self._before[name], self._leaves(reply.json(), version)
                paths = (path for path in old.keys() | new.keys() if old.get(path) != new.get(path))
                specs = (path for path in paths if path.startswith("spec"))
                yield from (Harm("reads differently", name, path, write, version) for path in specs)

    def _changes(self, write, version):
        views = self._views(self._served)
        if views is None:
            yield Harm("unreadable")
            return
        # kubectl patches through the version that it prefers. Only the owner applies.
        ordinary = version in ("", FIRST) or (version == ranked(self._served)[0] and write != "apply")
        for name, (spec, status) in self._world.contents.items():
            before, given = self._before[name], leaves({"spec": spec, "status": status})
            shown = {through: view[name] for through, view in views.items()}
            for path in sorted({*before, *(path for view in shown.values() for path in view)}):
                old, now = before.get(path), {through: view.get(path) for through, view in shown.items()}
                gone = old not in now.values() or now.get(self._storage) not in (old, None)
                filled = old in ("{}", "[]") and any(key.startswith(path) for key in shown[self._storage])
                if gone and path in given and not filled and not self._may_be_a_default(path, old):
                    kind = "lost" if ordinary else "lost by a client that nobody has"
                    yield Harm(kind, name, path, write, version)
                elif now.get(FIRST, now[self._storage]) != old:
                    yield Harm("reads differently", name, path, write, version)

    def _may_be_a_default(self, path, value):
        """Nothing tells such a value from a default, unless an apply owns it."""
        node = self._world.first["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        for step in re.findall(r"\w+", path):
            node = (
                node.get("properties", {}).get(step)
                or node.get("items")
                or node.get("additionalProperties")
                or {}
            )
        by_itself = path.startswith("spec") and "[" not in path  # a list may be owned as a whole
        return not by_itself and "default" in node and json.dumps(node["default"]) == value


def _harms_of(reply, name, write, version):
    said = "" if reply.ok else reply.text[:400]
    return [Harm(kind, name, path, write, version, said) for kind, path in _faults(write, reply)]


def _faults(write, reply):
    body = reply.json() if reply.text.startswith("{") else {}
    if write == "status" and (reply.status_code == 404 or (reply.ok and body["status"]["note"] != "second")):
        yield "status ignored", ""
    elif reply.status_code == 422:
        places = (cause.get("field", "") for cause in body["details"].get("causes", ()))
        paths = [place for place in places if re.match(r"spec|status", place)]
        yield from (("refused", path) for path in paths or [""])
    elif not reply.ok:
        yield "apply fails" if write in ("apply", "create") else "refused", ""
    elif "owner" not in {entry["manager"] for entry in body["metadata"].get("managedFields", ())}:
        yield from [("owners erased", "")] * (write != "delete")
