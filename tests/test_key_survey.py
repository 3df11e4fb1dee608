"""Whole runs of `restow keys`, on a stand-in that counts decryptions as an API server does."""

from collections import Counter

import pytest

from restow.keys.survey import survey_keys
from restow.model.resources import SECRETS, Resource
from restow.report.keys import key_report
from tests.support.standin import Refusal, StandIn
from tests.test_keys import AESCBC, line

CONFIG_MAPS = Resource("", "v1", "configmaps")


class Encrypted(StandIn):
    """`keys` has the key of each object, by its resource and name. The key `new` writes."""

    def __init__(self, **keys):
        super().__init__()
        self.built_in[Resource("apiregistration.k8s.io", "v1", "apiservices")] = "APIService"
        self.keys, self.hash = keys, "a"
        self.counts = Counter({("from", "secrets", "old"): 1, ("to", "secrets", "new"): 1})
        for plural, objects in keys.items():
            for name in objects:
                self.create(Resource("", "v1", plural).path("default"), {"metadata": {"name": name}})
        self.hook = self.count

    def count(self, request):
        *_, plural, name = request.path.split("/")
        if request.method == "GET" and name in self.keys.get(plural, ()):
            self.counts["from", plural, self.keys[plural][name]] += 1

    def _metrics(self):
        lines = ["", "process_start_time_seconds 1"]
        lines += [f'apiserver_encryption_config_controller_last_config_info{{hash="{self.hash}"}} 1']
        for (direction, plural, key), count in self.counts.items():
            lines += [line(direction, prefix, count, plural) for prefix in (f"{key}:", AESCBC)]
        return "\n".join(lines).encode()

    def ask(self, *names, key="old", probe=False):
        return key_report(self.run(survey_keys(self.job(), names, key, probe=probe)))


def secrets(count, *under_old):
    return {f"s{index:02}": "old" if index in under_old else "new" for index in range(count)}


def reasons(report):
    return [notice.reason for holder in (report, *report.entries) for notice in holder.problems]


@pytest.mark.parametrize("noisy", [False, True])
def test_exactly_the_objects_under_the_key_are_named(noisy):
    cluster = Encrypted(secrets=secrets(40, 3, 17, 39))

    def with_another_reader(request):
        cluster.count(request)
        if noisy and request.path == "/metrics":
            cluster.counts["from", "secrets", "old"] += 1

    cluster.hook = with_another_reader

    report = cluster.ask("secrets")

    assert (report.data["verdict"], reasons(report)) == ("in-use", ["KeyInUse"])
    assert report.entries[0].data["objectsUnderKey"] == ["default/s03", "default/s17", "default/s39"]
    assert report.entries[0].data["keys"]["old"] in ((3, 4) if noisy else (3,))


def test_a_key_can_go_once_no_resource_holds_it_whether_named_or_not():
    cluster = Encrypted(secrets=secrets(3), configmaps={"a": "old"})

    held = cluster.ask("secrets")

    assert held.answer == "old cannot go: it holds 1 object."
    assert {entry.name: entry.verdict for entry in held.entries} == {
        "secrets": "encrypted",
        "configmaps": "in-use",
    }
    cluster.keys["configmaps"]["a"] = "new"
    cluster.counts["to", "configmaps", "new"] += 1
    assert cluster.ask("secrets").answer.startswith("old can go: it holds none of 4 objects")


def test_a_resource_outside_the_configuration_is_unencrypted():
    cluster = Encrypted(secrets=secrets(1))
    cluster.create(CONFIG_MAPS.path("default"), {"metadata": {"name": "a"}})

    (entry,) = cluster.ask("configmaps", key=None).entries

    assert (entry.verdict, entry.data["keys"]) == ("unencrypted", {"identity": 1})


def test_only_a_probe_shows_the_key_of_a_resource_that_nobody_writes():
    cluster = Encrypted(secrets=secrets(2))
    del cluster.counts["to", "secrets", "new"]

    assert reasons(cluster.ask("secrets")) == ["WriteKeyUnknown"]
    assert cluster.ask("secrets", probe=True).data["verdict"] == "removable"


@pytest.mark.parametrize(
    ("trouble", "reason"),
    [("uncounted", "ReadsUnaccounted"), ("unreadable", "ReadsUnaccounted"), ("reloaded", "ServersDisagree")],
)
def test_a_key_stays_if_the_counters_do_not_account_for_every_object(trouble, reason):
    cluster = Encrypted(secrets=secrets(3, 1))

    def hide_the_old_object(request):
        if request.path != SECRETS.path("default", "s01"):
            return cluster.count(request)
        cluster.hash = "b" if trouble == "reloaded" else "a"
        return Refusal(400, "no") if trouble == "unreadable" else None

    cluster.hook = hide_the_old_object

    report = cluster.ask("secrets")

    assert (report.data["verdict"], set(reasons(report))) == ("unproven", {reason})
