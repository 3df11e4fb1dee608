"""What lies below the limit of nesting is carried along unread, and comes out as it went in."""

import json
import random

import pytest

from restow.model.facts import Problem
from restow.model.nesting import DEEPEST, decode_reply, is_too_deep
from restow.model.schema.tree import compile_schema
from restow.model.values import decode, encode, same

TRICKY = ["", "]]]}}", "[[{{", '"', "\\", '\\"]', "-0.00E0", 1.5, None]


def nested(source, depth):
    text = "1"
    for _ in range(depth):
        other = json.dumps(source.choice(TRICKY))
        key = json.dumps(f"k{source.choice(TRICKY)}")
        text = source.choice([f"[{other},{text}]", f"[{text},{other}]", f'{{{key}:{text},"z":{other}}}'])
    return text.encode()


@pytest.mark.parametrize("depth", [1, DEEPEST - 1, DEEPEST, DEEPEST + 1, 260, 1100, 3000])
def test_any_depth_comes_out_as_it_went_in_and_spares_its_neighbours(depth):
    for seed in range(3):
        text = nested(random.Random(seed), depth)
        page = decode_reply(b'{"items":[{"a":0.5},%s,{"b":[]}]}' % text)

        assert is_too_deep(text) == (depth > DEEPEST)
        assert [*map(encode, page["items"])] == [b'{"a":0.5}', text, b'{"b":[]}']
        assert same(page["items"][1], decode_reply(text))
        assert not same(
            page["items"][1],
            decode_reply(text.replace(b":1,", b":2,").replace(b"1]", b"2]").replace(b"[1,", b"[2,")),
        )


@pytest.mark.parametrize("read", [decode, decode_reply])
@pytest.mark.parametrize(
    "text", [b"[" * 100_000, b"]" * 5000 + b"[" * 5000, b'{"a":"' + b"[" * 300, b""], ids=len
)
def test_broken_json_is_a_value_error(read, text):
    with pytest.raises(ValueError):
        read(text)


def test_a_schema_that_cannot_be_read_to_its_end_proves_nothing():
    for wrapper in (b"%s", b'{"items":%s}'):
        text = wrapper % (b'{"properties":{"a":' * 100 + b"{}" + b"}}" * 100)
        with pytest.raises(Problem):
            compile_schema(decode_reply(text))
