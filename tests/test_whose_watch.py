"""Telling the control plane's watches from a client's: by the cluster's past, and by the size of events."""

import pytest

from restow.model.crd import Crd
from restow.model.durations import format_time
from restow.model.facts import Problem
from restow.retire.traffic.counters import Page
from restow.retire.traffic.touch import shows_all
from restow.retire.traffic.watch_events import Heard, bookmarks_are_packed, changes_are_packed, frames_of
from restow.retire.traffic.watch_history import History

CREATED, UPGRADED, NOW = 1000, 5000, 9000


def crd(*names, generation=2, changed=UPGRADED):
    versions = [{"name": name, "served": True, "storage": name == names[-1]} for name in names]
    owner = {"manager": "helm", "time": format_time(changed), "fieldsV1": {"f:spec": {"f:versions": {}}}}
    metadata = {"name": "ws.g", "generation": generation, "creationTimestamp": format_time(CREATED)}
    spec = {"group": "g", "names": {"kind": "W", "plural": "ws"}, "versions": versions}
    return Crd({"metadata": metadata | {"managedFields": [owner]}, "spec": spec})


def past(v1, *, alone=True):
    return {"served_since": {"v1beta1": CREATED, "v1": v1}, "alone": alone}


@pytest.mark.parametrize(
    ("widgets", "dates", "leader", "verdict"),
    [
        (crd("v1beta1", "v1"), past(UPGRADED), 0, "surely"),
        (crd("v1beta1", "v1"), past(UPGRADED, alone=False), 0, "surely"),
        (crd("v1beta1"), {}, None, "surely"),  # it is still the preferred one
        (crd("v1beta1", changed=NOW - 5), {}, 0, "maybe"),
        (crd("v1beta1", "v1"), past(CREATED + 20), 0, "maybe"),  # too short a time to be noticed
        (crd("v1beta1", "v1"), past(UPGRADED), UPGRADED - 20, "maybe"),
        (crd("v1beta1", "v1"), past(UPGRADED), None, "maybe"),
        (crd("v1beta1", "v1"), {}, 0, "maybe"),
        (crd("v1beta1", "v1"), past(CREATED, alone=False), 0, "maybe"),  # a sibling had v1 first
        (crd("v1alpha1", "v1beta1", "v1"), past(UPGRADED, alone=False), 0, "maybe"),
        (crd("v1beta1", "v1"), past(CREATED), 0, "never"),  # only the storage flag moved later
        (crd("v1beta1", "v1", generation=1), {}, 0, "never"),
        (crd("v1beta1", "v1"), {}, UPGRADED + 9, "absent"),
        (crd("v1beta1", "v1", changed=NOW), past(UPGRADED), UPGRADED + 9, "absent"),
    ],
)
def test_the_past_shows_whether_the_collector_watches(widgets, dates, leader, verdict):
    history = History(widgets, "v1beta1", **dates)
    found = {
        "never": history.never_preferred(),
        "absent": history.why_not_watching(leader),
        "surely": history.surely_watching(leader, NOW),
    }
    assert ([name for name, holds in found.items() if holds] or ["maybe"]) == [verdict]


@pytest.mark.parametrize(
    ("watches", "events", "size", "frames", "packed"),
    [
        (1, 1, 352, [372], True),
        (1, 1, 368, [372], True),  # newer servers count the frame
        (2, 4, 400, [372, 460], True),
        (1, 1, 640, [372], False),
        (2, 2, 496, [372], False),  # one of the two gets whole objects
        (2, 2, 352, [372, 372], None),  # one of the two gets nothing
        (1, 1, 640, [372, 900], None),
        (1, 1, 101, [372], None),
        (1, 2, 500, [372], None),  # the replay missed a larger change
    ],
)
def test_changes_are_told_by_their_size(watches, events, size, frames, packed):
    assert changes_are_packed(Heard(watches=watches, events=events, mean_size=size), frames) is packed


@pytest.mark.parametrize("length", range(12, 60))
@pytest.mark.parametrize(("framed", "packed_size", "frame"), [(False, 72, 0), (True, 87, 30), (True, 91, 30)])
def test_a_bookmark_is_told_whatever_the_length_of_the_names(length, framed, packed_size, frame):
    def judged(size, watches=1):
        heard = Heard(watches=watches, events=watches, mean_size=size)
        return bookmarks_are_packed(
            heard, {"apiVersion": "g" * (length - 1), "kind": "W"}, "263", framed=framed
        )

    whole, metadata = 62 + length + 3 + frame, 100 + frame
    assert judged(packed_size)
    assert not any([judged(whole), judged(metadata), judged((packed_size + whole) / 2, watches=2)])


def test_a_watch_that_failed_or_was_cut_has_no_frames():
    added, failed = b"\0\0\0\x07\n\x05ADDED", b"\0\0\0\x07\n\x05ERROR"
    assert [frames_of(stream) for stream in (added * 2, added + failed, added[:-1])] == [[11, 11], None, None]


def test_an_object_with_a_field_that_the_schema_hides_is_not_touched():
    owned = {"f:spec": {"f:ports": {'k:{"name":"a"}': {".": {}, "f:legacy": {}}}}}
    assert shows_all({"spec": {"ports": [{"name": "a", "legacy": 1}]}}, owned)
    assert not shows_all({"spec": {"ports": [{"name": "a"}]}}, owned)
    assert not shows_all({"spec": {}}, owned)


OURS = 'group="g",resource="ws",scope="cluster",version="v1beta1"'
OF_CRDS = 'group="apiextensions.k8s.io",resource="customresourcedefinitions",version="v1"'
METRICS = f"""\
process_start_time_seconds 1.7e+09
apiserver_longrunning_requests{{{OF_CRDS}}} 1
apiserver_longrunning_requests{{group="",resource="podtemplates",scope="cluster",verb="WATCH"}} 2
apiserver_longrunning_requests{{{OURS},verb="WATCH"}} 1
apiserver_request_total{{group="coordination.k8s.io",resource="leases",version="v1"}} 9
apiserver_request_total{{dry_run="",{OURS},verb="WATCH"}} 7
apiserver_request_total{{dry_run="invalid",{OURS},verb="WATCH"}} 100
apiserver_request_total{{dry_run="",{OURS},verb="STREAM"}} 1
apiserver_request_duration_seconds_bucket{{dry_run="",{OURS},verb="WATCH",le="30"}} 2
apiserver_request_duration_seconds_bucket{{dry_run="",{OURS},verb="WATCH",le="60"}} 3
apiserver_watch_list_duration_seconds_count{{{OURS}}} 4
"""


def read(text):
    page = Page()
    for line in text.encode(errors="surrogateescape").splitlines(keepends=True):
        page.add(line)
    page.require_counting()
    return page.sample(crd("v1beta1", "v1"), "v1beta1"), page.watchers_of_everything


def test_streaming_lists_and_unknown_verbs_count_and_restows_probes_do_not():
    sample, everything = read(METRICS)
    assert (sample.requests, sample.ended, sample.brief, sample.lists) == (12, 7, 2, 4)
    assert (sample.wide_watches, everything) == (1, 2)
    assert read(METRICS.replace('le="30"', 'le="31"'))[0].brief == 7  # none is known to have lasted


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("apiserver_request_total", "apiserver_requests_total"),
        ("apiserver_longrunning_requests", "apiserver_open_requests"),
        ("version=", "api_version="),
        ("process_start", "start"),
        ("1.7e+09", "soon"),
        ("1.7e+09", "1e+300"),
        ("} 7", "} NaN"),
        ("} 7", "} +Inf"),
        ("STREAM", "\udcff"),
    ],
)
def test_metrics_that_restow_cannot_interpret_are_never_quiet(old, new):
    with pytest.raises(Problem):
        assert read(METRICS.replace(old, new))[0].server
