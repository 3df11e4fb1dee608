"""No review and no object can make the webhook's memory, or its work, grow without bound."""

import json
import tracemalloc

import pytest

from restow.authoring.webhook.review import Answer
from restow.model.values import decode, encode
from restow.report.wording import words
from restow.rules.kept import items
from tests.conversions import conversion_of, example, listed, read, widget
from tests.support.ruled import review_of
from tests.support.schemas import INTEGER, OPEN, STRING, fields

SERVERS = {("example.com", "Server"): example()}
KEPT = "kept.restow.dev/v1"


def body_of(*specs):
    return encode(review_of([widget("v1alpha1", spec, "Server") for spec in specs], "example.com/v1"))


def answer_review(body, conversions):
    answer = Answer(words)
    assert json.loads(b"".join(answer.parts(body, conversions)))
    return answer


def test_only_one_object_of_a_review_is_in_memory_at_a_time():
    body, answer = body_of(*[{"volumes": [{}] * 300}] * 300), Answer(words)

    def peak(work):
        tracemalloc.start()
        try:
            work()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(lambda: sum(map(len, answer.parts(body, SERVERS)))) < len(body)
    assert answer.converted == 300
    assert peak(lambda: decode(body)) > 10 * len(body)


def test_an_object_that_no_api_server_would_store_is_not_parsed():
    assert "larger than any object" in answer_review(body_of({"volumes": [0] * 2_000_000}), SERVERS).failure
    assert answer_review(body_of({"image": "x" * 4_000_000}), SERVERS).converted == 1


@pytest.mark.parametrize(
    "node",
    [
        {"keys": ["name"] * 100_000, "items": []},
        {"sums": [[1]], "items": [{"at": 0, "fields": {"ports": {"sums": [], "items": []}}}] * 1000},
    ],
    ids=["endless keys", "one item over and over"],
)
def test_an_edited_record_cannot_multiply_the_work(node, monkeypatch):
    spec = fields(hosts=listed(fields(name=STRING, ports=listed(INTEGER))))
    record = json.dumps({"format": 1, "fields": {"spec": {"fields": {"hosts": node}}}})
    obj = widget("v1alpha1", {"hosts": [{"name": "a", "ports": [1] * 100}]}, annotations={KEPT: record})
    seen, damaged = [], []
    monkeypatch.setattr(items, "fingerprint", lambda item: seen.append(item) or [1])

    assert read(conversion_of(spec, spec), obj, "v1", damaged)["spec"] == obj["spec"]
    assert (len(seen), damaged) == ((0, [KEPT]) if "keys" in node else (101, []))


def test_text_whose_aliases_explode_is_kept_as_it_is():
    text = "a0: &a0 [x, x, x, x, x, x, x, x]\n" + "".join(
        f"a{level + 1}: &a{level + 1} [{', '.join([f'*a{level}'] * 8)}]\n" for level in range(5)
    )
    conversion = conversion_of(fields(a=STRING), fields(a=OPEN), "toObject: {from: spec.a}")

    converted = read(conversion, widget("v1alpha1", {"a": text}), "v1")

    assert converted["spec"] == {}
    assert read(conversion, converted, "v1alpha1")["spec"] == {"a": text}
