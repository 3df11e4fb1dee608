"""The check Traffic from end to end, on recorded forms of metrics and a server that answers as told."""

import copy
from dataclasses import dataclass, field

import pytest

from restow.kube import errors
from restow.kube.apiservers import Attendance
from restow.model.crd import Crd
from restow.model.durations import format_time
from restow.report.wording import words
from restow.retire.traffic.check import Traffic
from restow.retire.traffic.counters import Counters, Page
from restow.retire.traffic.watch_events import Listener

FRAME = 372
OWNER = {"manager": "helm", "fieldsV1": {"f:spec": {"f:size": {}}}}
WIDGET = {"metadata": {"name": "a", "resourceVersion": "7", "managedFields": [OWNER]}, "spec": {"size": 1}}


def widgets(pruner="restow", storage="v1"):
    versions = [{"name": name, "served": True, "storage": name == storage} for name in ("v1beta1", "v1")]
    entries = [
        {"manager": "helm", "time": format_time(500), "fieldsV1": {"f:spec": {"f:versions": {}}}},
        {"manager": pruner, "fieldsV1": {"f:status": {"f:storedVersions": {}}}},
    ]
    metadata = {"name": "widgets.example.com", "uid": "1", "generation": 2, "managedFields": entries}
    spec = {"group": "example.com", "names": {"kind": "Widget", "plural": "widgets"}, "versions": versions}
    return Crd({"metadata": metadata, "spec": spec, "status": {"storedVersions": [storage]}})


@dataclass
class Server:
    sizes: list  # of a change, as each open watch gets it
    everything: int = 1  # the watches on PodTemplates
    items: list = field(default_factory=lambda: [copy.deepcopy(WIDGET)])
    server_version: str = "v1.36.1"
    mutates: bool = False
    changes: int = 0
    calls: int = 0  # to v1beta1
    polled_after_a_change: bool = False
    slow_replays: int = 0  # so many end before their first event
    replayed: int = 0
    bookmarks: list = field(default_factory=list)

    async def get(self, path, params=None, **_):
        return self.items[0] if path.endswith("/a") else {"items": self.items}

    async def patch(self, path, body, *, dry_run=False):
        (old,) = self.items
        self.calls += "/v1beta1/" in path
        new = old | {"metadata": old["metadata"] | body["metadata"]} | ({"spec": {}} if self.mutates else {})
        if not dry_run:
            self.items, self.changes = [new], self.changes + 1
        return new

    async def read_at_most(self, *_, **__):
        self.slow_replays -= 1
        if self.slow_replays >= 0:
            self.replayed = self.changes
            return b""
        return ((FRAME - 4).to_bytes(4) + bytes(FRAME - 4)) * (self.changes - self.replayed)

    def counters(self, time):
        ours = 'group="example.com",resource="widgets",version="v1beta1"'
        self.calls += self.polled_after_a_change and self.changes > 0
        events = self.sizes * self.changes + self.bookmarks
        page, wide = Page(), 'scope="cluster",verb="WATCH"'
        for line in (
            "process_start_time_seconds 100",
            f'apiserver_longrunning_requests{{group="",resource="podtemplates",{wide}}} {self.everything}',
            f"apiserver_longrunning_requests{{{ours},{wide}}} {len(self.sizes)}",
            f'apiserver_request_total{{{ours},verb="PATCH"}} {self.calls}',
            f"apiserver_watch_events_total{{{ours}}} {len(events)}",
            f"apiserver_watch_events_sizes_count{{{ours}}} {len(events)}",
            f"apiserver_watch_events_sizes_sum{{{ours}}} {sum(events)}",
        ):
            page.add(f"{line}\n".encode())
        attendance = Attendance(servers=1, doubtful=0, clock=time)
        return Counters(pages=[page], attendance=attendance, term=format_time(200), revision="263", time=time)


@pytest.fixture(autouse=True)
def past_is_hidden(monkeypatch):
    def refused(*_, **__):
        raise errors.error_from(403, b"", {}, "GET /apis")

    monkeypatch.setattr("restow.retire.traffic.watch_history.objects", refused)


async def verdict(server, *, may_touch=True, crd=None, bookmark=None):
    traffic = Traffic(
        api=server,
        crd=crd or widgets(),
        version="v1beta1",
        successor="v1",
        quiet=5,
        listener=Listener(),
        baselines=(),
        audit_log=None,
        may_touch=may_touch,
    )
    for time in range(1000, 1200, 5):
        server.bookmarks += [bookmark] * (bookmark is not None and time == 1030)
        if (check := await traffic.check(server.counters(time))).result != "watching":
            return check
    raise AssertionError("it never ends")


@pytest.mark.parametrize(
    ("sizes", "everything", "result"),
    [
        ([FRAME - 20], 1, "passed"),
        ([FRAME - 4, FRAME - 4], 2, "passed"),
        ([640], 1, "failed"),
        ([FRAME, 640], 2, "failed"),  # the second watcher of everything leaves this kind alone
        ([FRAME, FRAME], 1, "failed"),
        ([FRAME], 0, "failed"),
    ],
)
async def test_a_touch_shows_whose_the_watches_are_and_leaves_nothing(sizes, everything, result):
    server = Server(sizes, everything)
    assert ((await verdict(server)).result, server.items) == (result, [WIDGET])


@pytest.mark.parametrize(
    ("size", "polled", "result"),
    [(FRAME, False, "passed"), (FRAME, True, "failed"), (640, False, "unreadable")],
)
async def test_a_touch_through_the_version_itself_is_no_call_and_hides_no_client(size, polled, result):
    server = Server([size - 20], polled_after_a_change=polled)
    assert ((await verdict(server, crd=widgets(storage="v1beta1"))).result, server.calls > 0) == (
        result,
        True,
    )


@pytest.mark.parametrize(("size", "result"), [(FRAME - 20, "passed"), (640, "failed")])
async def test_a_change_that_a_busy_server_does_not_replay_is_not_taken_for_a_bookmark(size, result):
    assert (await verdict(Server([size], slow_replays=1))).result == result


@pytest.mark.parametrize(
    ("size", "result"), [(91, "passed"), (87, "passed"), (120, "failed"), (None, "unreadable")]
)
async def test_a_run_that_only_reads_waits_for_a_bookmark(size, result):
    server = Server([FRAME])
    assert ((await verdict(server, may_touch=False, bookmark=size)).result, server.changes) == (result, 0)


@pytest.mark.parametrize(
    ("server", "crd"),
    [
        (Server([FRAME], mutates=True), widgets()),
        (Server([FRAME], items=[WIDGET | {"spec": {}}]), widgets()),  # etcd holds a size that no schema has
        (Server([FRAME]), widgets(pruner="kubectl")),
        (Server([FRAME], server_version="v1.38.0"), widgets()),
    ],
    ids=["admission", "hidden field", "foreign prune", "newer server"],
)
async def test_nothing_is_touched_where_that_could_do_harm_or_prove_nothing(server, crd):
    assert ((await verdict(server, crd=crd)).result, server.changes) == ("unreadable", 0)


async def test_with_no_objects_one_watch_passes_and_says_so_but_two_do_not():
    check = await verdict(Server([FRAME], items=[]))
    assert (check.result, "has no objects" in words(check.fact)) == ("passed", True)
    assert (await verdict(Server([FRAME, 640], everything=2, items=[]))).result == "unreadable"
