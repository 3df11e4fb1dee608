"""How a field set follows a value into a version that divides it otherwise among its owners."""

import pytest

from restow.model.paths import Wildcard
from restow.model.schema.merging import may_be_redivided, redivided, translated
from restow.model.schema.tree import compile_schema
from tests.support.schemas import INTEGER, STRING, fields

PORTS = {"type": "array", "items": fields(name=STRING, port=INTEGER | {"default": 80})}
VALUE = {"ports": [{"name": "web", "port": 8080}]}


def keyed(*keys):
    return PORTS | {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": list(keys)}


def schema(ports):
    return compile_schema(fields(ports=ports))


ITEM = {".": {}, "f:name": {}, "f:port": {}}
WHOLE = {"f:ports": {}}
BY_NAME = {"f:ports": {'k:{"name":"web"}': ITEM}}


@pytest.mark.parametrize(
    ("old", "new", "before", "after"),
    [
        (PORTS, keyed("name"), WHOLE, {"f:ports": {".": {}, 'k:{"name":"web"}': ITEM}}),
        (keyed("name"), PORTS, BY_NAME, WHOLE),
        (keyed("name"), keyed("port", "name"), BY_NAME, {"f:ports": {'k:{"name":"web","port":8080}': ITEM}}),
    ],
    ids=["atomic to keyed", "keyed to atomic", "other keys"],
)
def test_an_owner_keeps_all_that_it_had_of_a_list(old, new, before, after):
    old, new = schema(old), schema(new)

    assert may_be_redivided(old, new)
    assert [*redivided(before, VALUE, old, new)] == [("ports",)]
    assert translated(before, VALUE, old, new) == after


def test_each_member_of_a_list_that_becomes_a_set_is_owned():
    words = {"type": "array", "items": STRING}
    old, new = schema(words), schema(words | {"x-kubernetes-list-type": "set"})

    assert translated(WHOLE, {"ports": ["a", "b"]}, old, new) == {
        "f:ports": {".": {}, 'v:"a"': {}, 'v:"b"': {}}
    }


def test_a_change_inside_the_items_is_found_there():
    atomic = keyed("name") | {"items": PORTS["items"] | {"x-kubernetes-map-type": "atomic"}}
    old, new = schema(keyed("name")), schema(atomic)

    assert [*redivided(BY_NAME, VALUE, old, new)] == [("ports", Wildcard.ITEM)]
    assert translated(BY_NAME, VALUE, old, new) == {"f:ports": {'k:{"name":"web"}': {}}}


def test_versions_that_divide_alike_leave_a_field_set_as_it_is():
    old, new = schema(keyed("name")), schema(keyed("name") | {"maxItems": 3})

    assert not may_be_redivided(old, new)
    assert ([*redivided(BY_NAME, VALUE, old, new)], translated(BY_NAME, VALUE, old, new)) == ([], BY_NAME)
