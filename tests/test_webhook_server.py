"""`restow webhook --crd`, as a process with no cluster."""

import base64
import contextlib
import http.client
import json
import shutil
import socket
import ssl

import pytest

from restow.sandbox.authority import Authority
from tests.conversions import example, read, widget
from tests.support.command import run_restow
from tests.support.ruled import EXAMPLE, RuledWebhook, example_file, review_of

FILES = ("--rules", EXAMPLE / "rules.yaml", "--crd", EXAMPLE / "crd.yaml")
V1 = "example.com/v1"
OLD = widget("v1alpha1", {"size": 2}, "Server")


@pytest.fixture(scope="module")
def webhook(tmp_path_factory):
    webhook = RuledWebhook(Authority(tmp_path_factory.mktemp("tls")))
    process = webhook.start(*FILES, "--max-review-mib=1")
    yield webhook
    assert process.terminate() == 0
    assert "Traceback" not in process.log.read_text()


def answer(webhook, objects, api_version=V1):
    review = review_of(objects, api_version)
    status, body = webhook.call("/convert", review)
    response = json.loads(body)["response"]
    assert (status, response["uid"]) == (200, review["request"]["uid"])
    return response


def assert_still_converts(webhook):
    assert answer(webhook, [OLD])["convertedObjects"] == [widget("v1", {"replicas": 2}, "Server")]


def test_a_batch_keeps_its_order_and_its_objects_apart(webhook):
    objects = [
        widget("v1alpha1", {"size": 0, "debug": True}, "Server"),
        widget("v1", {"replicas": 1}, "Server"),
        widget("v1alpha1", {"size": 2}, "Server", annotations={"kept.restow.dev/v1": "{"}),
        widget("v1alpha1", {"size": 3}, "Server"),
    ]
    counted, damaged = webhook.metric("objects_total"), webhook.metric("damaged_annotations_total")

    together = answer(webhook, objects)["convertedObjects"]

    assert [obj["spec"] for obj in together] == [{"replicas": index} for index in range(4)]
    assert webhook.metric("objects_total") == counted + 4
    assert webhook.metric("damaged_annotations_total") == damaged + 1
    assert together == [answer(webhook, [obj])["convertedObjects"][0] for obj in objects]


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        (b"", "not JSON"),
        (b"\xff", "not JSON"),
        (b"[" * 100_000, "not JSON"),
        (
            json.dumps(review_of([OLD | {"spec": 0}], V1))
            .replace(": 0", ": " + "[" * 5000 + "]" * 5000)
            .encode(),
            "too deeply",
        ),
        (json.dumps(review_of([OLD | {"spec": "\ud800"}], V1)).encode(), "not JSON"),
        (b"[]", "not a ConversionReview"),
        (review_of([], V1) | {"request": None}, "request.uid"),
        (review_of({}, V1), "request.objects must be a list"),
        (review_of([], 1), "request.desiredAPIVersion"),
        *[
            (review_of([OLD, obj], V1), "request.objects[1]")
            for obj in (None, "x", {}, OLD | {"kind": []}, OLD | {"apiVersion": {}}, OLD | {"metadata": [1]})
        ],
        (review_of([OLD | {"metadata": {"annotations": "x"}}], V1), "request.objects[0]"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_review_gets_a_clean_error(webhook, body, fault):
    status, reply = webhook.call("/convert", body)

    assert status == 400
    assert fault in json.loads(reply)["message"]
    assert_still_converts(webhook)


@pytest.mark.parametrize(
    ("obj", "api_version", "fault"),
    [
        (OLD, "example.com/v9", "w: there is no conversion from example.com/v1alpha1 to example.com/v9"),
        (OLD | {"kind": "Other"}, V1, "w: the webhook has no rules for the kind Other"),
        (OLD | {"spec": {"debug": json.loads("[" * 300 + "]" * 300)}}, V1, "w: it is nested more than"),
    ],
    ids=["version", "kind", "depth"],
)
def test_an_object_that_cannot_be_converted_fails_its_review(webhook, obj, api_version, fault):
    result = answer(webhook, [obj], api_version)["result"]

    assert result["status"] == "Failure"
    assert fault in result["message"]


@pytest.mark.parametrize("chunked", [False, True])
def test_an_oversized_review_gets_a_clean_error(webhook, chunked):
    body = json.dumps(review_of([OLD] * 20_000, V1)).encode()
    before = webhook.metric('reviews_total{result="oversized"}')

    status, reply = webhook.call("/convert", iter([body]) if chunked else body)

    assert status == 413
    assert "--max-review-mib" in json.loads(reply)["message"]
    assert webhook.metric('reviews_total{result="oversized"}') == before + 1
    assert_still_converts(webhook)


def test_a_long_reply_is_sent_in_parts_and_can_still_fail(webhook):
    inflating = read(example(), widget("v1", {"tier": "x" * 600_000}, "Server"), "v1alpha1")

    whole = answer(webhook, [inflating] * 5)
    failed = [
        answer(webhook, [inflating] * 5 + [OLD | bad]) for bad in ({"kind": "Other"}, {"metadata": [1]})
    ]

    assert [len(obj["spec"]["tier"]) for obj in whole["convertedObjects"]] == [600_000] * 5
    assert [response["result"]["status"] for response in (whole, *failed)] == [
        "Success",
        "Failure",
        "Failure",
    ]
    assert "request.objects[5]" in failed[1]["result"]["message"]


def test_callers_that_stop_sending_hold_up_no_other(webhook):
    tls = ssl.create_default_context(cafile=webhook.authority.certificate)
    abandoned = webhook.metric('reviews_total{result="abandoned"}')
    with contextlib.ExitStack() as stack:
        for sent in (1, 100_000) * 20:
            connection = http.client.HTTPSConnection("127.0.0.1", webhook.port, context=tls)
            stack.callback(connection.close)
            connection.request("POST", "/convert", b" " * sent, {"Content-Length": "1000000"})

        assert_still_converts(webhook)
        assert webhook.metric('reviews_total{result="abandoned"}') == abandoned

    assert len(answer(webhook, [OLD] * 2000)["convertedObjects"]) == 2000


def test_at_its_limit_of_connections_it_still_explains_a_refusal(webhook):
    full = RuledWebhook(webhook.authority)
    tls = ssl.create_default_context(cafile=full.authority.certificate)
    with contextlib.ExitStack() as stack:
        stack.callback(full.start(*FILES).kill)
        connection = http.client.HTTPSConnection("127.0.0.1", full.port, context=tls)
        stack.callback(connection.close)
        connection.connect()
        for _ in range(770):
            last = stack.enter_context(socket.create_connection(("127.0.0.1", full.port)))
        assert last.recv(1) == b""  # closed at once

        connection.request("POST", "/convert", b"[]")

        assert "not a ConversionReview" in json.loads(connection.getresponse().read())["message"]


def test_a_caller_that_hangs_up_does_no_harm(webhook):
    tls = ssl.create_default_context(cafile=webhook.authority.certificate)
    connection = http.client.HTTPSConnection("127.0.0.1", webhook.port, context=tls)
    connection.request("POST", "/convert", b"{", {"Content-Length": "1000"})
    connection.close()

    assert webhook.call("/healthz") == (200, "ok\n")
    assert_still_converts(webhook)


def test_roundtrip_reaches_it_as_through_a_port_forward(webhook, tmp_path):
    (crd,) = example_file("crd.yaml")
    bundle = base64.b64encode(webhook.authority.certificate.read_bytes()).decode()
    crd["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"] = bundle
    command = ("roundtrip", "-f", "-", "--url", webhook.url, "--count=100")

    as_the_service = run_restow(*command, stdin=json.dumps(crd))
    renamed = run_restow(*command, "--tls-server-name=localhost", stdin=json.dumps(crd))

    assert as_the_service.code == 1
    assert "not valid for 'restow-webhook.restow-webhook.svc'" in as_the_service.said
    assert (renamed.code, "nothing was lost" in renamed.stdout) == (0, True)


def test_a_rotated_certificate_is_served_once_both_files_have_changed(webhook, tmp_path):
    expiry = webhook.metric("certificate_expiry_timestamp_seconds")
    authority = Authority(tmp_path)
    pair = authority.issue("next", days=700)
    with pytest.raises(OSError, match="CERTIFICATE_VERIFY_FAILED"):
        webhook.call("/healthz", trusting=authority)

    shutil.copy(pair.certificate, webhook.pair.certificate)
    assert_still_converts(webhook)
    webhook.pair.key.unlink()
    assert_still_converts(webhook)
    shutil.copy(pair.key, webhook.pair.key)
    webhook.authority = authority

    assert_still_converts(webhook)
    assert webhook.metric("certificate_expiry_timestamp_seconds") > expiry


def test_it_refuses_to_start_on_bad_input(webhook, tmp_path):
    rules = tmp_path / "rules.yaml"
    rules.write_text((EXAMPLE / "rules.yaml").read_text().replace("spec.zones", "spec.areas"))
    for arguments, fault in (
        (("--rules", rules, *FILES[2:]), "rule 3 of v1alpha1 (toList): v1 has no spec.areas"),
        (FILES[2:], "There are no rules"),
        ((*FILES, "--tls-key", rules), "not a certificate and its key"),
        (FILES, "Address already in use"),
    ):
        result = run_restow(*webhook.arguments, *arguments)

        assert result.code == 2
        assert fault in result.stderr
