"""Reads the sandbox's etcd directly: no API reply tells which version an object is stored in."""

import base64
import urllib.error
import urllib.request
from collections import Counter
from collections.abc import Iterator

from restow.model.values import Json, decode, encode

_REPLY_TOO_LARGE = 429  # its JSON gateway passes on 4 MiB at most


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def key_range(prefix: str) -> Json:
    return {"key": _base64(prefix.encode()), "range_end": _base64(prefix.encode() + b"\xff")}


def prefix_of(crd_name: str) -> str:
    plural, _, group = crd_name.partition(".")
    return f"/registry/{group}/{plural}/"


class Etcd:
    def __init__(self, url: str) -> None:
        self.url = url
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(self, method: str, request: Json) -> Json:
        with self._opener.open(f"{self.url}/v3/{method}", encode(request), timeout=120) as response:
            reply: Json = decode(response.read())
            return reply

    def revision(self) -> int:
        return int(self.call("kv/range", {"key": _base64(b"/")})["header"]["revision"])

    def items(self, prefix: str) -> Iterator[tuple[str, bytes]]:
        """Yields the keys below a prefix, without it, and their values."""
        request = key_range(prefix) | {"limit": 500}
        while True:
            try:
                reply = self.call("kv/range", request)
            except urllib.error.HTTPError as error:
                if error.code != _REPLY_TOO_LARGE or request["limit"] == 1:
                    raise
                request["limit"] = max(1, request["limit"] // 8)
                continue
            for item in reply.get("kvs", ()):
                key = base64.b64decode(item["key"])
                request["key"] = _base64(key + b"\0")
                yield key.decode().removeprefix(prefix), base64.b64decode(item["value"])
            if not reply.get("more"):
                return

    def versions(self, crd_name: str) -> Counter[str]:
        """Counts a CRD's objects by the version in which they are stored."""
        values = (decode(value) for _, value in self.items(prefix_of(crd_name)))
        return Counter(value["apiVersion"].rpartition("/")[2] for value in values)
