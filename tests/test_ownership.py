import random

import pytest

from restow.model.ownership import identity, moves_with_conversion, relabel


def field_set(source, depth=3):
    keys = source.sample("abc", source.randint(0, 2)) if depth else []
    below = {f"f:{key}": field_set(source, depth - 1) for key in keys}
    return below | ({".": {}} if below and source.random() < 0.3 else {})


def owned(fields, path=()):
    own = {path} if not fields or "." in fields else set()
    return own.union(*(owned(below, (*path, step)) for step, below in fields.items() if step != "."))


def claims(entries):
    return {
        (entry["manager"], entry["operation"], entry.get("subresource"), path)
        for entry in entries
        for path in owned(entry["fieldsV1"])
    }


def test_relabelling_keeps_every_claim_and_leaves_no_twins():
    source, merges = random.Random(0), 0
    for _ in range(500):
        made = (
            {
                "manager": source.choice("mn"),
                "operation": source.choice(["Apply", "Update"]),
                "apiVersion": source.choice(["g/old", "g/other", "g/new"]),
                "time": f"202{source.randint(0, 9)}-01-01T00:00:00Z",
                "fieldsV1": {"f:spec": field_set(source)},
            }
            | source.choice([{}, {}, {"subresource": "status"}])
            for _ in range(6)
        )
        entries = list({identity(entry): entry for entry in made}.values())
        moving = [index for index, entry in enumerate(entries) if entry["apiVersion"] == "g/old"]
        untouched = repr(entries)

        result = relabel(entries, moving, "g/new")

        assert claims(result) == claims(entries)
        assert len({identity(entry) for entry in result}) == len(result)
        assert "g/old" not in {entry["apiVersion"] for entry in result}
        assert max(entry["time"] for entry in result) == max(entry["time"] for entry in entries)
        assert repr(entries) == untouched
        merges += len(result) < len(entries)
    assert merges > 50


PORT = {"f:ports": {'k:{"name":"web"}': {".": {}, "f:port": {}}}}


@pytest.mark.parametrize(
    ("fields", "before", "after", "moves"),
    [
        ({"f:a": {}}, {"a": 1}, {"a": "1"}, False),
        ({"f:a": {}}, {"a": 1}, {"b": 1}, True),
        ({"f:a": {}}, {"a": 1}, {"a": {"value": 1}}, True),
        ({"f:a": {}}, {"a": 1}, {"a": [1]}, True),
        ({"f:gone": {}}, {"a": 1}, {"b": 1}, False),
        ({"f:set": {'v:"x"': {}}}, {"set": ["x"]}, {"set": ["X"]}, True),
        (PORT, {"ports": [{"name": "web", "port": 1}]}, {"ports": [{}, {"name": "web", "port": 1}]}, False),
        (PORT, {"ports": [{"name": "web", "port": 1}]}, {"ports": [{"name": "web", "number": 1}]}, True),
    ],
)
def test_whether_conversion_takes_a_value_from_its_owner(fields, before, after, moves):
    assert moves_with_conversion(fields, before, after) == moves
