"""Writes straight into etcd, for the states that no request to an API server can make."""

import base64
import itertools

from restow.sandbox.etcd import Etcd, key_range

MOST_OPERATIONS = 128  # etcd's limit for one transaction


class WritableEtcd(Etcd):
    def put(self, items):
        encoded = (
            [base64.b64encode(part).decode() for part in (key.encode(), value)] for key, value in items
        )
        puts = ({"request_put": {"key": key, "value": value}} for key, value in encoded)
        while operations := list(itertools.islice(puts, MOST_OPERATIONS)):
            self.call("kv/txn", {"success": operations})

    def delete(self, prefix):
        self.call("kv/deleterange", key_range(prefix))

    def compact(self):
        self.call("kv/compaction", {"revision": self.revision(), "physical": True})
