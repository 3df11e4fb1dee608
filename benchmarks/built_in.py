"""Secrets after a new key: `restow rewrite` against a bare loop of empty patches, then `restow keys`."""

import base64
import json
import statistics
import sys
import uuid

from benchmarks.arena import OBJECT_BYTES, await_idle
from benchmarks.contestants import timed
from e2e.support.encryption import encrypted_plane, provider
from tests.support.command import RESTOW
from tests.support.etcd import WritableEtcd

_TURNS = 3


def _seed(plane, count):
    """Not encrypted, so that each needs a write just as it would under an old key."""
    data = {"token": base64.b64encode(bytes(OBJECT_BYTES // 2)).decode()}
    head = {"apiVersion": "v1", "kind": "Secret", "type": "Opaque", "data": data}
    names = [f"s{number:06}" for number in range(count)]
    metadata = ({"name": name, "namespace": "default", "uid": str(uuid.uuid4())} for name in names)
    WritableEtcd(plane.etcd.url).put(
        (f"/registry/secrets/default/{own['name']}", json.dumps(head | {"metadata": own}).encode())
        for own in metadata
    )
    await_idle(plane.apiserver)


def _bare_loop(plane):
    collection = "/api/v1/namespaces/default/secrets"
    arguments = [plane.server, plane.authority.certificate, plane.token, collection, "16"]
    return [sys.executable, "-m", "benchmarks.loop", *arguments]


def _rewrite(plane):
    return [*RESTOW, "rewrite", "secrets", "--pace=full"]


def _keys(plane):
    return [*RESTOW, "keys", "secrets"]


def _measure(encrypted, count, contestant):
    plane = encrypted.plane
    if contestant is not _keys:
        _seed(plane, count)
    figures = timed(plane, contestant(plane))
    assert list(encrypted.keys_in_etcd("secrets").values()) == ["new"] * count
    seconds = figures.pop("seconds")
    return {"objects": count, "seconds": round(seconds, 1), "per_second": round(count / seconds, 1)} | figures


def secrets(scale):
    count, rivals = round(10_000 * scale), {"bare loop": _bare_loop, "restow rewrite": _rewrite}
    with encrypted_plane(secrets=[provider("aescbc", "new")]) as encrypted:
        turns = [
            {name: _measure(encrypted, count, who) for name, who in rivals.items()} for _ in range(_TURNS)
        ]
        for name in rivals:
            yield name, {key: statistics.median(turn[name][key] for turn in turns) for key in turns[0][name]}
        yield "restow keys", _measure(encrypted, count, _keys)
        yield "restow rewrite, five times as many", _measure(encrypted, 5 * count, _rewrite)
