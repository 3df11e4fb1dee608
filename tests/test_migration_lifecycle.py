"""Which Migration works, what it retires, and how its status is stored."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from restow.model.crd import Crd
from restow.model.migration import lifecycle
from restow.model.migration.automatic import Policy, automatic_migration
from restow.model.migration.precedence import arbitrate
from restow.model.migration.resource import AUTOMATIC, Migration
from restow.model.migration.status import Fate, Phase, Retirement, Status
from restow.model.migration.stored_form import read_status, write_status
from restow.model.values import differences
from restow.report.migration import columns, conditions

VERSIONS = ["v1alpha1", "v1beta1", "v1", "v2beta1", "v2"]
seeded = settings(derandomize=True, deadline=None, database=None)
version = st.sampled_from(VERSIONS)


def crd(storage="v1", stored=("v1alpha1", "v1"), *, uid="crd", generation=5, unserved=()):
    versions = [{"name": v, "served": v not in unserved, "storage": v == storage} for v in VERSIONS]
    return Crd(
        {
            "metadata": {"name": "widgets.example.com", "uid": uid, "generation": generation},
            "spec": {
                "group": "example.com",
                "names": {"kind": "Widget", "plural": "widgets"},
                "versions": versions,
            },
            "status": {"storedVersions": list(stored)},
        }
    )


def migration(name="m", *, automatic=False, created=0, status=None, **spec):
    metadata = {
        "name": name,
        "uid": name,
        "generation": 1,
        "creationTimestamp": f"2025-01-01T00:00:0{created}Z",
    }
    return Migration(
        {
            "metadata": metadata | {"labels": {AUTOMATIC: "true"} if automatic else {}},
            "spec": {"crd": "widgets.example.com", "rollbackWindow": "100s"} | spec,
            "status": write_status(status or Status()),
        }
    )


statuses = st.builds(
    Status,
    phase=st.sampled_from(Phase),
    observed_generation=st.integers(0, 1),
    crd_uid=st.sampled_from(["", "crd", "earlier"]),
    target=version,
    flag_moved=st.booleans(),
    moving_generation=st.none() | st.integers(2, 5),
    pruned_at=st.none() | st.integers(1, 10**9),
    retirements=st.lists(
        st.builds(
            Retirement, version=version, fate=st.sampled_from(Fate), after=st.none() | st.integers(1, 10**9)
        ),
        max_size=2,
    ),
)
migrations = st.lists(st.tuples(st.booleans(), st.integers(0, 2), statuses, version), max_size=4).map(
    lambda rows: [
        migration(f"m{n}", automatic=automatic, created=created, status=status, storageVersion=target)
        for n, (automatic, created, status, target) in enumerate(rows)
    ]
)


@seeded
@given(migrations, version)
def test_each_live_migration_gets_one_fate_whatever_the_order(found, storage):
    ruling = arbitrate(crd(storage), found)
    ended = [item for item, _ in ruling.superseded + ruling.refused]
    working = [ruling.active] if ruling.active and ruling.active.live else []
    assert sorted(item.name for item in ended + working) == [item.name for item in found if item.live]
    if working:
        assert arbitrate(crd(storage), found[::-1]).active is ruling.active
        assert ruling.active.status.crd_uid != "earlier"
        replaced = [item for item, cause in ruling.superseded if cause.reason == "Replaced"]
        assert not ruling.active.automatic or all(item.automatic for item in replaced)


@pytest.mark.parametrize(
    ("stored", "storage", "retired"),
    [
        (["v1alpha1", "v1beta1", "v1"], "v1", ["v1alpha1", "v1beta1"]),
        (["v1", "v1beta1"], "v1beta1", []),  # a rollback
        (["v1", "v2beta1"], "v2beta1", []),  # Kubernetes ranks v1 first
        (["v2beta1", "v1"], "v1", []),  # a rollback, by number
        (["v1", "v2"], "v2", ["v1"]),
    ],
)
def test_an_automatic_migration_retires_only_what_is_older_in_both_senses(stored, storage, retired):
    assert automatic_migration(crd(storage, stored), Policy(), [], set())["spec"]["retire"] == retired


@seeded
@given(st.floats(1, 2e9), st.floats(0, 1e7))
def test_a_window_never_ends_early_and_a_later_look_does_not_move_it(now, window):
    status = Status(window=window, retirements=[Retirement(version="v1alpha1")])
    lifecycle.start_windows(status, crd(), now)
    deadline = status.retire_after
    restarted = read_status(write_status(status))
    lifecycle.start_windows(restarted, crd(), now + 1000)
    assert restarted.retire_after == deadline >= now + window


def test_a_version_that_is_stored_again_starts_its_window_afresh():
    running = Retirement(version="v1alpha1", pruned_at=10, after=110)
    status = Status(crd_uid="crd", target="v1", pruned_at=10, window=100, retirements=[running])
    begun = lifecycle.begin(migration(status=status, retire=["v1alpha1"]), crd(), [])
    assert (begun.pruned_at, begun.retire_after, begun.sources) == (None, None, ("v1alpha1",))


@pytest.mark.parametrize(("generation", "fate"), [(5, Fate.PENDING), (7, Fate.SERVED_AGAIN)])
def test_an_unserving_that_a_crash_hid_is_not_repeated(generation, fate):
    status = Status(retirements=[Retirement(version="v1alpha1", unserving_generation=5)])
    lifecycle.note_serving(status, crd(generation=generation))
    assert status.retirements[0].fate is fate


@seeded
@given(statuses)
def test_conditions_never_contradict_each_other_and_keep_their_times(status):
    first = conditions(status, [], 100)
    holding = {item["type"] for item in first if item["status"] == "True"}
    assert len(holding & {"Ready", "Reconciling", "Stalled"}) == 1
    assert conditions(status, first, 200) == first
    assert read_status(write_status(status)) == status


@pytest.mark.parametrize(
    "file", sorted((Path(__file__).parent / "stored").glob("*.json")), ids=lambda f: f.name
)
def test_a_status_that_a_release_stored_opens_whole(file):
    """Add files here. Never change one: clusters hold its like."""
    stored = json.loads(file.read_text())
    status = Migration(stored).status
    written = write_status(status) | {
        "columns": columns(status),
        "conditions": conditions(
            status, stored["status"]["conditions"], 0, checking=stored["spec"].get("upTo") == "Check"
        ),
    }
    assert [item for item in differences(stored["status"], written) if item.kind != "added"] == []
